/* A model of Llama 3 8B's shape on the GPU, through lk_generate(). The cases share one file, and
 * one copy of it for each side. */
#include "../model_file.h"
#include "../peers.h"
#include "../support.h"
#include "gpu.h"

#include <logitkit/model.h>

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>

#define PROMPT 512
#define STEPS 128
#define ROUNDS 5

typedef struct suite {
    const gpu *gpu;
    int32_t ids[PROMPT];
    lk_model *model;
    float *logits; /* ours, after the prompt */
    char *path;
    struct llama_model *peer; /* NULL until a case needs it */
} suite;

/* The file is unlinked at once, so that no crash leaves its 5 GB behind. */
static char *write_nameless_file(void)
{
    char *path = model_file_write(&model_8b, &format_q4_k_m);
    const int file = open(path, O_RDONLY);
    remove(path);
    free(path);
    if (file < 0 || asprintf(&path, "/proc/self/fd/%d", file) < 0)
        die("cannot open the model's file");
    return path;
}

static void load(suite *s)
{
    model_random_prompt(&model_8b, s->ids, PROMPT);
    s->path = write_nameless_file();
    must(lk_model_load(s->gpu->device, s->path, NULL, &s->model));

    lk_decoder *decoder;
    s->logits = allocate(model_8b.vocab, sizeof *s->logits);
    must(lk_model_decoder(s->model, &decoder));
    must(lk_decoder_prefill(decoder, &(lk_prefix){.ids = s->ids, .count = PROMPT - 1}, 1, 1, 1));
    must(lk_decoder_step(decoder, &(uint32_t){0}, &s->ids[PROMPT - 1], 1, s->logits));
    lk_decoder_destroy(decoder);
}

typedef struct ours {
    const int32_t *ids;
    lk_decoder *decoder;
    size_t steps, beams; /* without steps, the prompt is timed */
} ours;

static double time_generation(const ours *o, size_t tokens)
{
    const lk_prompt prompt = {sizeof prompt, o->ids, .count = PROMPT};
    lk_generate_params params = LK_GENERATE_PARAMS_INIT;
    params.max_tokens = tokens;
    params.beams = o->beams;
    lk_results *results;
    const double start = now_seconds();
    must(lk_generate(o->decoder, &prompt, 1, &params, &results));
    const double seconds = now_seconds() - start;
    const size_t generated = lk_results_timings(results)->generated_tokens;
    if (generated != tokens)
        die("the model made %zu of %zu tokens", generated, tokens);
    lk_results_destroy(results);
    return seconds;
}

/* The steps cost what they add to a call that yields only the first token. */
static double time_ours(void *state)
{
    const ours *o = state;
    const double prompt_seconds = time_generation(o, 1);
    return o->steps ? (time_generation(o, 1 + o->steps) - prompt_seconds) / (double)o->steps
                    : prompt_seconds;
}

static void destroy_ours(void *state)
{
    ours *o = state;
    lk_decoder_destroy(o->decoder);
    free(o);
}

static void enter_ours(bench_case *c, suite *s, role part, const char *name, ours settings)
{
    if (!s->model)
        load(s);
    ours *o = allocate(1, sizeof *o);
    *o = settings;
    o->ids = s->ids;
    must(lk_model_decoder(s->model, &o->decoder));
    c->max_rounds = ROUNDS;
    time_ours(o); /* to warm up */
    bench_enter(c, (contender){part, name, NULL, destroy_ours, o, time_ours});
}

static void enter_peers(bench_case *c, suite *s, const model_task *task)
{
    if (!s->gpu->has_ggml)
        return;
    if (!s->peer)
        s->peer = peer_llama_load(s->path);
    float *want = allocate(task->vocab, sizeof *want);
    for (unsigned flash = 0; flash <= PEER_FLASH; flash++) {
        const int32_t token = peer_llama_enter_model(c, s->peer, task, flash, want);
        bench_check_near(c, s->logits, want, task->vocab, MODEL_TOLERANCE);
        if (!task->steps)
            continue;
        const int32_t picked =
            peer_llama_enter_model(c, s->peer, task, flash | PEER_DEVICE_GREEDY, NULL);
        if (want[picked] < want[token])
            bench_disagree(c, "llama.cpp picks token %d on the GPU, but %d on the host", picked,
                           token);
    }
    free(want);
}

static void run_case(suite *s, size_t steps)
{
    const gpu *g = s->gpu;
    bench_case c;
    if (!bench_begin(g->bench, &c, "model/%s/%s/%s/%s", steps ? "generate" : "prompt",
                     model_8b.name, format_q4_k_m.name, g->label))
        return;
    c.turn_seconds = 0.1;
    enter_ours(&c, s, ROLE_OURS, "logitkit", (ours){.steps = steps, .beams = 1});
    const model_task task = {model_8b.vocab, s->ids, PROMPT, steps, 1};
    enter_peers(&c, s, &task);
    void *weights = NULL;
    if (steps) {
        const size_t size_bytes = model_step_bytes(&model_8b, &format_q4_k_m);
        c.target = (target){1 / 0.55, 0, 1.25};
        gpu_enter_read(g, &c, weights = gpu_allocate(size_bytes, 1), 1, size_bytes);
    }
    bench_run(g->bench, &c);
    gpu_free(weights);
}

static void run_beam_case(suite *s)
{
    const gpu *g = s->gpu;
    bench_case c;
    if (!bench_begin(g->bench, &c, "model/beams=4/%s/%s/%s", model_8b.name, format_q4_k_m.name,
                     g->label))
        return;
    c.target.max_over_floor = 1.25;
    enter_ours(&c, s, ROLE_OURS, "logitkit", (ours){.steps = STEPS, .beams = 4});
    enter_ours(&c, s, ROLE_FLOOR, "greedy", (ours){.steps = STEPS, .beams = 1});
    bench_run(g->bench, &c);
}

void gpu_bench_models(const gpu *g)
{
    suite s = {.gpu = g};
    run_case(&s, STEPS);
    run_beam_case(&s);
    run_case(&s, 0);
    peer_llama_unload(s.peer);
    lk_model_destroy(s.model);
    free(s.logits);
    free(s.path);
}
