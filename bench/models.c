/* Whole models from GGUF files, through the public calls: generating, with beams too, reading a
 * prompt, and starting. */
#include "beam_search.h"
#include "floors.h"
#include "model_file.h"
#include "peers.h"
#include "support.h"

#include <logitkit/model.h>

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define BEAMS 4
#define MOST_SEQUENCES 256
#define MOST_THREADS 16
#define LONG_PROMPT 4096

typedef struct ours {
    const model_task *task;
    lk_model *model;
    lk_decoder *decoder;
    lk_sampler *sampler;
    beam_search *beams; /* or NULL */
    float *logits;
    size_t steps;
    uint32_t rows[MOST_SEQUENCES];
    int32_t tokens[MOST_SEQUENCES];
} ours;

static void step(ours *o)
{
    lk_sample_params greedy = LK_SAMPLE_PARAMS_INIT;
    greedy.temperature = 0;
    const size_t vocab = o->task->vocab;
    must(lk_decoder_step(o->decoder, o->rows, o->tokens, o->task->sequences, o->logits));
    for (size_t i = 0; i < o->task->sequences; i++)
        must(lk_sample(o->sampler, o->logits + i * vocab, vocab, &greedy, &o->tokens[i]));
}

/* Each sequence has a prefix of its own, so they share no keys or values. */
static void prefill(ours *o)
{
    const model_task *task = o->task;
    lk_prefix prefixes[MOST_SEQUENCES];
    for (size_t i = 0; i < task->sequences; i++) {
        prefixes[i] = (lk_prefix){.ids = task->ids, .count = task->prompt_count - 1};
        o->tokens[i] = task->ids[task->prompt_count - 1];
    }
    must(lk_decoder_prefill(o->decoder, prefixes, task->sequences, 1, 1 + task->steps));
    step(o);
}

static void generate(const ours *o, const lk_generate_params *params)
{
    const lk_prompt prompt = {sizeof prompt, o->task->ids, .count = o->task->prompt_count};
    lk_results *results;
    must(lk_generate(o->decoder, &prompt, 1, params, &results));
    lk_results_destroy(results);
}

static void run_prompt(void *state, size_t calls)
{
    lk_generate_params params = LK_GENERATE_PARAMS_INIT;
    params.max_tokens = 1;
    params.flags |= LK_GENERATE_NO_REUSE;
    while (calls--)
        generate(state, &params);
}

static void run_steps(void *state, size_t calls)
{
    for (ours *o = state; calls--; o->steps++) {
        for (uint32_t i = 0; o->steps % o->task->steps == 0 && i < o->task->sequences; i++)
            must(lk_decoder_rewind(o->decoder, i, 1));
        step(o);
    }
}

/* The prompt is read again now and then, in too few turns to move their median. */
static void run_beams(void *state, size_t calls)
{
    ours *o = state;
    const lk_prefix prefix = {.ids = o->task->ids, .count = o->task->prompt_count};
    for (; calls--; o->steps++) {
        if (o->steps % o->task->steps == 0)
            must(lk_decoder_prefill(o->decoder, &prefix, 1, BEAMS, o->task->steps));
        must(lk_decoder_step(o->decoder, o->rows, o->beams->tokens, BEAMS, o->logits));
        beam_search_step(o->beams, o->logits, o->task->vocab);
        must(lk_decoder_reorder(o->decoder, o->rows, o->beams->parents, BEAMS));
    }
}

static void destroy_ours(void *state)
{
    ours *o = state;
    beam_search_destroy(o->beams);
    lk_sampler_destroy(o->sampler);
    lk_decoder_destroy(o->decoder);
    lk_model_destroy(o->model);
    free(o->logits);
    free(o);
}

static ours *open_ours(lk_device *device, const char *path, const model_task *task)
{
    ours *o = allocate(1, sizeof *o);
    o->task = task;
    o->logits = allocate((BEAMS + task->sequences) * task->vocab, sizeof *o->logits);
    for (uint32_t i = 0; i < MOST_SEQUENCES; i++)
        o->rows[i] = i;
    lk_model_params params = LK_MODEL_PARAMS_INIT;
    params.precision = LK_PRECISION_FAST;
    must(lk_model_load(device, path, &params, &o->model));
    must(lk_model_decoder(o->model, &o->decoder));
    must(lk_sampler_create(NULL, task->vocab, &o->sampler));
    return o;
}

/* Leaves the prompt's logits in the result. */
static ours *load(lk_device *device, const char *path, const model_task *task)
{
    ours *o = open_ours(device, path, task);
    prefill(o);
    return o;
}

/* The floor is our own greedy step. */
static void run_beam_case(const bench *b, const char *isa, size_t threads)
{
    const model_shape *shape = &model_600m;
    bench_case c;
    if (!bench_begin(b, &c, "beams=4/%s/Q4_K_M/threads=%zu/%s", shape->name, threads, isa))
        return;
    c.turn_seconds = 60e-3;
    int32_t ids[64];
    model_random_prompt(shape, ids, COUNT(ids));
    char *path = model_file_write(shape, &format_q4_k_m);
    const model_task task = {shape->vocab, ids, COUNT(ids), 64, threads, 1};
    lk_device *device = open_cpu(isa, threads);
    ours *wide = load(device, path, &task);
    wide->beams = beam_search_create(device, BEAMS, shape->vocab, task.steps);
    bench_enter(&c, (contender){ROLE_OURS, "logitkit", run_beams, destroy_ours, wide, NULL});
    bench_enter(&c, (contender){ROLE_FLOOR, "greedy", run_steps, destroy_ours,
                                load(device, path, &task), NULL});
    remove(path);
    free(path);
    bench_run(b, &c);
    lk_device_close(device);
}

typedef struct starter {
    const char *isa, *path;
    const model_task *task;
} starter;

static double time_start(void *state)
{
    const starter *s = state;
    usleep((useconds_t)(OPENMP_SPIN_SECONDS * 1e6));
    const double began = now_seconds();
    lk_device *device = open_cpu(s->isa, s->task->threads);
    ours *o = open_ours(device, s->path, s->task);
    run_prompt(o, 1);
    const double seconds = now_seconds() - began;
    destroy_ours(o);
    lk_device_close(device);
    return seconds;
}

/* A file that we write with random weights, or the user's. */
typedef struct subject {
    const model_shape *shape;
    const model_format *format;
    const char *path; /* or NULL */
} subject;

static char *open_subject(const subject *s)
{
    return s->path ? strdup(s->path) : model_file_write(s->shape, s->format);
}

static void close_subject(const subject *s, char *path)
{
    if (!s->path)
        remove(path);
    free(path);
}

/* From a file in the page cache to the first token of a short prompt's answer. */
static void run_start_case(const bench *b, const char *isa, const subject *s, size_t threads)
{
    bench_case c;
    if (!bench_begin(b, &c, "first-token/%s/%s/threads=%zu/%s", s->shape->name, s->format->name,
                     threads, isa))
        return;
    c.max_rounds = 11;
    int32_t ids[32];
    model_random_prompt(s->shape, ids, COUNT(ids));
    char *path = open_subject(s);
    const model_task task = {s->shape->vocab, ids, COUNT(ids), 0, threads, 1};
    starter start = {isa, path, &task};
    bench_enter(&c, (contender){ROLE_OURS, "logitkit", .state = &start, .time = time_start});
    peer_llama_enter_start(&c, path, &task);
    bench_run(b, &c);
    close_subject(s, path);
}

#define TIMED_PASSES 16

typedef struct drafter {
    ours *o;
    size_t drafts;
    double began, seconds;
} drafter;

static size_t guess_zeros(void *user, const lk_result *result, int32_t *tokens, int32_t *parents,
                          size_t most)
{
    (void)result;
    const size_t count = ((const drafter *)user)->drafts;
    if (most < count)
        die("a pass has room for %zu of %zu drafts", most, count);
    for (size_t i = 0; i < count; i++) {
        tokens[i] = 0;
        parents[i] = (int32_t)i - 1;
    }
    return count;
}

/* The clock starts after the pass that reads the prompt. */
static lk_action clock_pass(void *user, const lk_result *result)
{
    drafter *d = user;
    if (result->passes == 1)
        d->began = now_seconds();
    d->seconds = now_seconds() - d->began;
    return result->passes > TIMED_PASSES ? LK_ACTION_STOP : LK_ACTION_CONTINUE;
}

static double time_passes(void *state)
{
    drafter *d = state;
    lk_generate_params params = LK_GENERATE_PARAMS_INIT;
    params.draft = guess_zeros;
    params.on_result = clock_pass;
    params.user = d;
    generate(d->o, &params);
    return d->seconds / TIMED_PASSES;
}

/* A pass over a sequence's next token and seven drafts. The floor is a pass without them. */
static void run_pass_case(const bench *b, const char *isa, const subject *s, size_t threads)
{
    bench_case c;
    if (!bench_begin(b, &c, "pass-8/%s/%s/threads=%zu/%s", s->shape->name, s->format->name, threads,
                     isa))
        return;
    c.max_rounds = 11;
    int32_t ids[64];
    model_random_prompt(s->shape, ids, COUNT(ids));
    const model_task task = {s->shape->vocab, ids, COUNT(ids), 0, threads, 1};
    char *path = open_subject(s);
    lk_device *device = open_cpu(isa, threads);
    ours *o = load(device, path, &task);
    close_subject(s, path);
    drafter eight = {o, .drafts = 7}, one = {o, .drafts = 0};
    bench_enter(&c, (contender){ROLE_OURS, "logitkit", .state = &eight, .time = time_passes});
    bench_enter(&c, (contender){ROLE_FLOOR, "one token", .state = &one, .time = time_passes});
    bench_run(b, &c);
    destroy_ours(o);
    lk_device_close(device);
}

typedef struct job {
    const char *name;
    size_t prompt_count, steps, sequences;
    size_t max_rounds;
} job;

static const job generating = {"generate", 64, 64, 1, 21}, prompting = {"prompt", 512, 0, 1, 5};
static const job jobs[] = {{"generate-4", 64, 64, 4, 21},
                           {"prompt-4096", LONG_PROMPT, 0, 1, 3},
                           {"generate-8", 16, 32, 8, 21},
                           {"generate-16", 16, 32, 16, 21},
                           {"generate-32", 16, 32, 32, 11}};
/* llama.cpp reserves 256 positions for each sequence, so only a small model takes these. */
static const job wide_jobs[] = {{"generate-64", 16, 32, 64, 11},
                                {"generate-128", 16, 32, 128, 5},
                                {"generate-256", 16, 32, MOST_SEQUENCES, 5}};

/* The floor of a batch of 8 or more is our own step of one sequence. That of a smaller one reads
 * the weights. */
static void run_case(const bench *b, const char *isa, const subject *s, const job *j,
                     size_t threads)
{
    const bool generates = j->steps > 0, is_batch = j->sequences >= 8;
    const size_t vocab = s->shape->vocab;
    bench_case c;
    if (!bench_begin(b, &c, "%s/%s/%s/threads=%zu/%s", j->name, s->shape->name, s->format->name,
                     threads, isa))
        return;
    c.turn_seconds = generates ? 60e-3 : 0;
    c.pause_seconds = threads > 1 ? OPENMP_SPIN_SECONDS : 0;
    c.max_rounds = j->max_rounds;

    int32_t ids[LONG_PROMPT];
    model_random_prompt(s->shape, ids, j->prompt_count);
    char *path = open_subject(s);
    const model_task task = {vocab, ids, j->prompt_count, j->steps, threads, j->sequences};
    const model_task single = {vocab, ids, j->prompt_count, j->steps, threads, 1};

    lk_device *device = open_cpu(isa, threads);
    ours *o = load(device, path, &task);
    bench_enter(&c, (contender){ROLE_OURS, "logitkit", generates ? run_steps : run_prompt,
                                destroy_ours, o, NULL});
    if (is_batch)
        bench_enter(&c, (contender){ROLE_FLOOR, "one sequence", run_steps, destroy_ours,
                                    load(device, path, &single), NULL});
    float *want = allocate(vocab, sizeof *want);
    struct llama_model *peers[] = {peer_llama_load(path, true), peer_llama_load(path, false)};
    for (unsigned settings = 0; peers[0] && settings <= (PEER_FLASH | PEER_UNPACKED); settings++) {
        if (j->prompt_count == LONG_PROMPT && !(settings & PEER_FLASH))
            continue; /* far slower */
        peer_llama_enter_model(&c, peers[settings / PEER_UNPACKED], &task, settings, want);
        bench_check_near(&c, o->logits, want, vocab, MODEL_TOLERANCE);
    }
    close_subject(s, path);

    const size_t size = (size_t)lk_model_get_info(o->model)->weight_bytes & ~(size_t)0xffff;
    void *memory = generates && !is_batch ? memset(allocate_huge(size), 1, size) : NULL;
    if (memory)
        floor_enter_read(&c, isa, memory, 1, size, threads);
    bench_run(b, &c);

    peer_llama_unload(peers[0]);
    peer_llama_unload(peers[1]);
    lk_device_close(device);
    free(memory);
    free(want);
}

static void run_subject(const bench *b, const char *isa, const subject *s, size_t threads)
{
    run_case(b, isa, s, &generating, threads);
    run_case(b, isa, s, &prompting, threads);
    for (size_t i = 0; i < COUNT(jobs); i++)
        run_case(b, isa, s, &jobs[i], threads);
    for (size_t i = 0; s->shape == &model_135m && i < COUNT(wide_jobs); i++)
        run_case(b, isa, s, &wide_jobs[i], threads);
    run_pass_case(b, isa, s, threads);
    run_start_case(b, isa, s, threads);
}

static size_t vocab_of(const char *path)
{
    lk_model *model;
    must(lk_model_load(NULL, path, NULL, &model));
    const size_t vocab = lk_model_get_info(model)->vocab;
    lk_model_destroy(model);
    return vocab;
}

void bench_models(const bench *b, const char *isa)
{
    static const model_format formats[] = {
        {"Q4_0", LK_TYPE_Q4_0, false}, {"Q5_0", LK_TYPE_Q5_0, false}, {"Q8_0", LK_TYPE_Q8_0, false},
        {"Q5_K", LK_TYPE_Q5_K, false}, {"Q6_K", LK_TYPE_Q6_K, false}, {"F16", LK_TYPE_F16, false},
        {"BF16", LK_TYPE_BF16, false}, {"F32", LK_TYPE_F32, false}};
    const char *path = getenv("GGUF_MODEL");
    const model_shape own = {"file", .vocab = path ? vocab_of(path) : 0};
    const size_t cpus = (size_t)sysconf(_SC_NPROCESSORS_ONLN);
    for (size_t threads = 1; threads <= MOST_THREADS && threads <= cpus; threads *= 2) {
        run_subject(b, isa, &(subject){&model_135m, &format_q4_k_m, NULL}, threads);
        run_subject(b, isa, &(subject){&model_600m, &format_q4_k_m, NULL}, threads);
        if (path)
            run_subject(b, isa, &(subject){&own, &(model_format){.name = "GGUF"}, path}, threads);
        if (threads <= 2)
            run_beam_case(b, isa, threads);
    }
    for (size_t i = 0; i < COUNT(formats); i++) {
        const subject s = {&model_135m, &formats[i], NULL};
        run_case(b, isa, &s, &generating, 1);
        run_case(b, isa, &s, &prompting, 1);
    }
}
