/* Whole models, beside llama.cpp. A model's cases share one file, and one copy of it for each side.
 */
#include "../engine.h"
#include "../model_file.h"
#include "../peers.h"
#include "../support.h"
#include "gpu.h"
#include "step_costs.h"

#include <stdio.h>
#include <stdlib.h>

typedef struct suite {
    const gpu *gpu;
    large_model ours;
    struct llama_model *peer; /* NULL until a case needs it */
} suite;

/* Without flash attention, llama.cpp is near its best only for one short sequence. */
static void enter_peers(bench_case *c, suite *s, const model_task *task)
{
    if (!s->gpu->has_ggml)
        return;
    if (!s->peer)
        s->peer = peer_llama_load(s->ours.path, true);
    float *got = large_model_logits(&s->ours, task->prompt_count),
          *want = allocate(task->vocab, sizeof *want);
    const bool is_short = task->sequences * task->prompt_count == LARGE_PROMPT;
    for (unsigned flash = is_short ? 0 : PEER_FLASH; flash <= PEER_FLASH; flash++) {
        const unsigned spared = task->steps ? PEER_NO_CHOICE : 0;
        const int32_t token = peer_llama_enter_model(c, s->peer, task, flash | spared, want);
        bench_check_near(c, got, want, task->vocab, MODEL_TOLERANCE);
        if (!task->steps && !is_short)
            peer_llama_enter_model(c, s->peer, task, flash | PEER_LARGE_BATCH, want);
        if (!task->steps || task->sequences > 64) /* a third cache would not fit */
            continue;
        const int32_t picked =
            peer_llama_enter_model(c, s->peer, task, flash | PEER_DEVICE_GREEDY, NULL);
        if (want[picked] < want[token])
            bench_disagree(c, "llama.cpp picks token %d on the GPU, but %d on the host", picked,
                           token);
    }
    free(got);
    free(want);
}

/* Without sequences, the prompt is timed. The floor of a step reads the weights. */
static void run_case(suite *s, size_t prompt_count, size_t sequences)
{
    const gpu *g = s->gpu;
    const model_shape *shape = s->ours.shape;
    char job[40] = "prompt";
    if (sequences)
        snprintf(job, sizeof job, "generate/rows=%zu", sequences);
    bench_case c;
    if (!bench_begin(g->bench, &c, "model/%s/tokens=%zu/%s/%s/%s", job, prompt_count, shape->name,
                     format_q4_k_m.name, g->label))
        return;
    c.turn_seconds = 0.08;
    const size_t steps = sequences > 8 ? LARGE_STEPS / 4 : sequences ? LARGE_STEPS : 0;
    const model_task task = {shape->vocab, s->ours.ids, prompt_count,
                             steps,        1,           sequences + !sequences};
    large_model_enter_task(&c, &s->ours, &task);
    enter_peers(&c, s, &task);
    void *weights = NULL;
    if (steps) {
        const size_t size_bytes = model_step_bytes(shape, &format_q4_k_m);
        gpu_enter_read(g, &c, weights = gpu_allocate(size_bytes, 1), 1, size_bytes);
    }
    bench_run(g->bench, &c);
    gpu_free(weights);
}

static void run_sweep(suite *s)
{
    static const size_t sequences[] = {0, 1, 8, 32, 64, 256};
    for (size_t i = 0; i < COUNT(sequences); i++)
        run_case(s, LARGE_PROMPT, sequences[i]);
    run_case(s, LARGE_LONG_PROMPT, 0);
    run_case(s, LARGE_LONG_PROMPT, 1);
    peer_llama_unload(s->peer);
}

static void run_beam_case(suite *s)
{
    const gpu *g = s->gpu;
    bench_case c;
    if (!bench_begin(g->bench, &c, "model/beams=4/%s/%s/%s", model_8b.name, format_q4_k_m.name,
                     g->label))
        return;
    large_model_enter(&c, &s->ours, ROLE_OURS, "logitkit", LARGE_STEPS, 4);
    large_model_enter(&c, &s->ours, ROLE_FLOOR, "greedy", LARGE_STEPS, 1);
    bench_run(g->bench, &c);
}

void gpu_bench_models(const gpu *g)
{
    static const model_shape *const smaller[] = {&model_600m, &model_1b};
    for (size_t i = 0; i < COUNT(smaller); i++) {
        suite s = {g, .ours = {g->device, .shape = smaller[i]}};
        run_sweep(&s);
        large_model_destroy(&s.ours);
    }
    suite s = {g, .ours = {g->device, .shape = &model_8b}};
    run_sweep(&s);
    run_beam_case(&s);
    gpu_bench_step_costs(g, &s.ours);
    bench_engine_cases(&(engine_suite){g->bench, g->label, &s.ours, true, g->has_ggml});
    large_model_destroy(&s.ours);

    /* A small model's steps are short, so the host's work shows most. */
    large_model small = {g->device, .shape = &model_135m};
    bench_engine_cases(&(engine_suite){g->bench, g->label, &small, true, g->has_ggml});
    large_model_destroy(&small);
}
