#include "bench.h"
#include "peers.h"
#include "report.h"
#include "support.h"

#include <getopt.h>
#include <stdlib.h>
#include <string.h>

#define CPU_ROUNDS 41
#define GPU_ROUNDS 11
#define BENCH_JSON BENCH_FOLDER "/bench.json"

static void (*const suites[])(const bench *, const char *isa) = {bench_sampling, bench_beam_step,
                                                                 bench_gate_up};

static _Noreturn void usage(FILE *stream, int status)
{
    fprintf(stream,
            "usage: logitkit-bench [OPTION...] [WORD...]\n"
            "Times logitkit beside its peers and the machine's floors, in the cases whose names\n"
            "hold every WORD. Exits 1 if outputs disagree.\n\n"
            "  --device NAME  cpu, cuda or webgpu (default: the CPU, and each GPU that opens;\n"
            "                 with --isa, the CPU)\n"
            "  --isa NAME     one instruction set (default: the best; for the CPU's kernels every\n"
            "                 SIMD level)\n"
            "  --rounds N     turns of each contender, 1 to %d (default: %d; on a GPU %d)\n"
            "  --verbose      list every peer and floor that ran, not only the fastest\n"
            "  --schemas FILE JSON Lines of schemas and instances, for \"masks corpus\"\n"
            "  --json FILE    where the results go (default: %s)\n",
            MAX_ROUNDS, CPU_ROUNDS, GPU_ROUNDS, BENCH_JSON);
    exit(status);
}

static size_t parse_rounds(const char *text)
{
    char *end;
    const long rounds = strtol(text, &end, 10);
    if (*end || rounds < 1 || rounds > MAX_ROUNDS)
        usage(stderr, 2);
    return (size_t)rounds;
}

static void run_suites(const bench *b, const char *isa)
{
    for (size_t i = 0; i < COUNT(suites); i++)
        suites[i](b, isa);
}

static void bench_cpu(const bench *b, const char *isa)
{
    if (!isa && !lk_isa_name(1))
        isa = lk_isa_name(0); /* a CPU without SIMD kernels */
    peer_ggml_describe();
    report_heading();
    if (isa)
        run_suites(b, isa);
    else
        for (size_t level = 1; lk_isa_name(level); level++)
            run_suites(b, isa = lk_isa_name(level));
    bench_other_rows(b, isa);
#ifdef BENCH_MODELS
    bench_masks(b);
    bench_mask_bans(b);
    bench_mask_corpus(b);
    bench_models(b, isa);
    bench_engine(b, isa);
#endif
#ifdef BENCH_LLAMA_ADAPTER
    bench_llama_adapter(b);
#endif
}

/* A driver that runs on the CPU would take hours. */
static bool is_gpu_here(const char *name)
{
    lk_device *device;
    if (lk_device_open(&(lk_device_params){sizeof(lk_device_params), name, NULL, 1}, &device)) {
        printf("\n%s: SKIPPED: %s\n", name, lk_last_error());
        return false;
    }
    const bool is_gpu = !strstr(lk_device_describe(device), "in software");
    if (!is_gpu)
        printf("\n%s: SKIPPED: %s\n", name, lk_device_describe(device));
    lk_device_close(device);
    return is_gpu;
}

static void bench_device(bench b, const char *name, const char *isa)
{
    const bool on_cpu = !strcmp(name, "cpu");
    b.device = name;
    if (!b.rounds)
        b.rounds = on_cpu ? CPU_ROUNDS : GPU_ROUNDS;
    printf("\nlogitkit %s on %s, %zu rounds\n", lk_version(), name, b.rounds);
    if (on_cpu)
        bench_cpu(&b, isa);
#ifdef BENCH_CUDA
    if (!strcmp(name, "cuda"))
        bench_cuda(&b, isa);
#endif
#ifdef BENCH_WEBGPU
    if (!strcmp(name, "webgpu"))
        bench_webgpu(&b, isa);
#endif
}

int main(int argc, char **argv)
{
    static const struct option options[] = {
        {"device", required_argument, NULL, 'd'},  {"isa", required_argument, NULL, 'i'},
        {"rounds", required_argument, NULL, 'r'},  {"json", required_argument, NULL, 'j'},
        {"schemas", required_argument, NULL, 's'}, {"verbose", no_argument, NULL, 'v'},
        {"help", no_argument, NULL, 'h'},          {0}};
    report results;
    bench b = {.report = &results};
    const char *isa = NULL, *json_path = BENCH_JSON;
    for (int option; (option = getopt_long(argc, argv, "h", options, NULL)) != -1;) {
        if (option == 'd')
            b.device = optarg;
        else if (option == 'i')
            isa = optarg;
        else if (option == 'r')
            b.rounds = parse_rounds(optarg);
        else if (option == 'j')
            json_path = optarg;
        else if (option == 's')
            b.schemas = optarg;
        else if (option == 'v')
            b.verbose = true;
        else if (option == 'h')
            usage(stdout, 0);
        else
            usage(stderr, 2);
    }
    b.words = argv + optind;
    b.word_count = (size_t)(argc - optind);
    const char *first = b.device ? b.device : "cpu";
    if (strcmp(first, "cpu") != 0 && strcmp(first, "cuda") != 0 && strcmp(first, "webgpu") != 0)
        usage(stderr, 2);
    lk_device_close(open_device(first, isa, 1)); /* fails before the last results are lost */

    setvbuf(stdout, NULL, _IOLBF, BUFSIZ);
    report_open(&results, json_path);
    bench_device(b, first, isa);
    for (size_t i = 1; !b.device && !isa && lk_device_name(i); i++)
        if (is_gpu_here(lk_device_name(i)))
            bench_device(b, lk_device_name(i), NULL);
    report_close(&results);
    if (!results.cases)
        die("no case's name holds all of those words");
    return results.disagreed > 0;
}
