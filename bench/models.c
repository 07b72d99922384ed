/* Whole models from GGUF files, through the public calls: generating, with beams too, and reading a
 * prompt. */
#include "beam_search.h"
#include "floors.h"
#include "model_file.h"
#include "peers.h"
#include "support.h"

#include <logitkit/model.h>

#include <stdio.h>
#include <stdlib.h>

#define BEAMS 4

typedef struct ours {
    const model_task *task;
    lk_model *model;
    lk_decoder *decoder;
    lk_sampler *sampler;
    beam_search *beams; /* or NULL */
    float *logits;
    size_t steps;
    int32_t token;
} ours;

static void step(ours *o)
{
    lk_sample_params greedy = LK_SAMPLE_PARAMS_INIT;
    greedy.temperature = 0;
    must(lk_decoder_step(o->decoder, &(uint32_t){0}, &o->token, 1, o->logits));
    must(lk_sample(o->sampler, o->logits, o->task->vocab, &greedy, &o->token));
}

static void run_prompt(void *state, size_t calls)
{
    ours *o = state;
    const lk_prefix prefix = {.ids = o->task->ids, .count = o->task->prompt_count - 1};
    while (calls--) {
        must(lk_decoder_prefill(o->decoder, &prefix, 1, 1, 1 + o->task->steps));
        o->token = prefix.ids[prefix.count];
        step(o);
    }
}

static void run_steps(void *state, size_t calls)
{
    for (ours *o = state; calls--; o->steps++) {
        if (o->steps % o->task->steps == 0)
            must(lk_decoder_rewind(o->decoder, 0, 1));
        step(o);
    }
}

/* The prompt is read again now and then, in too few turns to move their median. */
static void run_beams(void *state, size_t calls)
{
    static const uint32_t rows[BEAMS] = {0, 1, 2, 3};
    ours *o = state;
    const lk_prefix prefix = {.ids = o->task->ids, .count = o->task->prompt_count};
    for (; calls--; o->steps++) {
        if (o->steps % o->task->steps == 0)
            must(lk_decoder_prefill(o->decoder, &prefix, 1, BEAMS, o->task->steps));
        must(lk_decoder_step(o->decoder, rows, o->beams->tokens, BEAMS, o->logits));
        beam_search_step(o->beams, o->logits, o->task->vocab);
        must(lk_decoder_reorder(o->decoder, rows, o->beams->parents, BEAMS));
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

/* Leaves the prompt's logits in the result. */
static ours *load(lk_device *device, const char *path, const model_task *task)
{
    ours *o = allocate(1, sizeof *o);
    o->task = task;
    o->logits = allocate(BEAMS * task->vocab, sizeof *o->logits);
    lk_model_params params = LK_MODEL_PARAMS_INIT;
    params.precision = LK_PRECISION_FAST;
    must(lk_model_load(device, path, &params, &o->model));
    must(lk_model_decoder(o->model, &o->decoder));
    must(lk_sampler_create(NULL, task->vocab, &o->sampler));
    run_prompt(o, 1);
    return o;
}

/* The floor is our own greedy step. */
static void run_beam_case(const bench *b, const char *isa, size_t threads)
{
    const model_shape *shape = &model_600m;
    bench_case c;
    if (!bench_begin(b, &c, "beams=4/%s/Q4_K_M/threads=%zu/%s", shape->name, threads, isa))
        return;
    c.target.max_over_floor = 1.5;
    c.turn_seconds = 60e-3;
    int32_t ids[64];
    model_random_prompt(shape, ids, COUNT(ids));
    char *path = model_file_write(shape, &format_q4_k_m);
    const model_task task = {shape->vocab, ids, COUNT(ids), 64, threads};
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

static void run_case(const bench *b, const char *isa, const model_shape *shape,
                     const model_format *format, bool generates, size_t threads)
{
    bench_case c;
    if (!bench_begin(b, &c, "%s/%s/%s/threads=%zu/%s", generates ? "generate" : "prompt",
                     shape->name, format->name, threads, isa))
        return;
    if (format == &format_q4_k_m)
        c.target.min_speedup = generates ? 1.25 : 0.8;
    c.turn_seconds = 60e-3;
    c.pause_seconds = threads > 1 ? OPENMP_SPIN_SECONDS : 0;
    c.max_rounds = generates ? 21 : 5;

    int32_t ids[512];
    model_random_prompt(shape, ids, COUNT(ids));
    char *path = model_file_write(shape, format);
    const model_task task = {shape->vocab, ids, generates ? 64 : COUNT(ids), generates ? 64 : 0,
                             threads};

    lk_device *device = open_cpu(isa, threads);
    ours *o = load(device, path, &task);
    bench_enter(&c, (contender){ROLE_OURS, "logitkit", generates ? run_steps : run_prompt,
                                destroy_ours, o, NULL});
    float *want = allocate(shape->vocab, sizeof *want);
    struct llama_model *peer = peer_llama_load(path);
    for (unsigned settings = 0; peer && settings <= PEER_FLASH; settings++) {
        peer_llama_enter_model(&c, peer, &task, settings, want);
        bench_check_near(&c, o->logits, want, shape->vocab, MODEL_TOLERANCE);
    }
    remove(path);

    const size_t size = (size_t)lk_model_get_info(o->model)->weight_bytes & ~(size_t)0xffff;
    void *memory = generates ? memset(allocate_huge(size), 1, size) : NULL;
    if (memory)
        floor_enter_read(&c, isa, memory, 1, size, threads);
    bench_run(b, &c);

    peer_llama_unload(peer);
    lk_device_close(device);
    free(memory);
    free(want);
    free(path);
}

void bench_models(const bench *b, const char *isa)
{
    static const model_shape *const shapes[] = {&model_135m, &model_600m};
    static const model_format formats[] = {
        {"Q4_0", LK_TYPE_Q4_0, false}, {"Q5_0", LK_TYPE_Q5_0, false}, {"Q8_0", LK_TYPE_Q8_0, false},
        {"Q5_K", LK_TYPE_Q5_K, false}, {"Q6_K", LK_TYPE_Q6_K, false}, {"F16", LK_TYPE_F16, false},
        {"BF16", LK_TYPE_BF16, false}, {"F32", LK_TYPE_F32, false}};
    for (size_t threads = 1; threads <= 2; threads++)
        run_beam_case(b, isa, threads);
    for (int generates = 1; generates >= 0; generates--) {
        for (size_t i = 0; i < COUNT(shapes); i++)
            for (size_t threads = 1; threads <= 2; threads++)
                run_case(b, isa, shapes[i], &format_q4_k_m, generates, threads);
        for (size_t i = 0; i < COUNT(formats); i++)
            run_case(b, isa, &model_135m, &formats[i], generates, 1);
    }
}
