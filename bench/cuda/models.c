/* The large model's cases, beside llama.cpp. They share one file, and one copy of it for
 * each side. */
#include "../engine.h"
#include "../model_file.h"
#include "../peers.h"
#include "../support.h"
#include "gpu.h"
#include "step_costs.h"

#include <stdlib.h>

typedef struct suite {
    const gpu *gpu;
    large_model ours;
    struct llama_model *peer; /* NULL until a case needs it */
} suite;

static void enter_peers(bench_case *c, suite *s, const model_task *task)
{
    if (!s->gpu->has_ggml)
        return;
    if (!s->peer)
        s->peer = peer_llama_load(s->ours.path, true);
    float *want = allocate(task->vocab, sizeof *want);
    for (unsigned flash = 0; flash <= PEER_FLASH; flash++) {
        const int32_t token = peer_llama_enter_model(c, s->peer, task, flash, want);
        bench_check_near(c, s->ours.logits, want, task->vocab, MODEL_TOLERANCE);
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
    large_model_enter(&c, &s->ours, ROLE_OURS, "logitkit", steps, 1);
    const model_task task = {model_8b.vocab, s->ours.ids, LARGE_PROMPT, steps, 1, 1};
    enter_peers(&c, s, &task);
    void *weights = NULL;
    if (steps) {
        const size_t size_bytes = model_step_bytes(&model_8b, &format_q4_k_m);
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
    large_model_enter(&c, &s->ours, ROLE_OURS, "logitkit", LARGE_STEPS, 4);
    large_model_enter(&c, &s->ours, ROLE_FLOOR, "greedy", LARGE_STEPS, 1);
    bench_run(g->bench, &c);
}

void gpu_bench_models(const gpu *g)
{
    suite s = {g, .ours = {g->device, .shape = &model_8b}};
    run_case(&s, LARGE_STEPS);
    run_beam_case(&s);
    run_case(&s, 0);
    gpu_bench_step_costs(g, &s.ours);
    peer_llama_unload(s.peer);
    bench_engine_cases(&(engine_suite){g->bench, g->label, &s.ours, true, g->has_ggml});
    large_model_destroy(&s.ours);

    /* A small model's steps are short, so the host's work shows most. */
    large_model small = {g->device, .shape = &model_135m};
    bench_engine_cases(&(engine_suite){g->bench, g->label, &small, true, g->has_ggml});
    large_model_destroy(&small);
}
