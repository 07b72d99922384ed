/* Whole models' steps and prompts, beside llama.cpp on Vulkan and our own CUDA back end, where
 * those open. */
#include "../large_model.h"
#include "../model_file.h"
#include "../peers.h"
#include "../support.h"
#include "gpu.h"

#include <stdlib.h>

/* One model on each side. The first case that runs loads them. */
typedef struct suite {
    const webgpu *gpu;
    large_model ours, cuda;
    struct llama_model *peer;
} suite;

static void enter_llama(bench_case *c, suite *s, const model_task *task)
{
    if (!s->gpu->has_ggml)
        return;
    if (!s->peer)
        s->peer = peer_llama_load(s->ours.path, true);
    float *logits = allocate(task->vocab, sizeof *logits);
    peer_llama_enter_model(c, s->peer, task, PEER_FLASH, logits);
    bench_check_near(c, s->ours.logits, logits, task->vocab, MODEL_TOLERANCE);
    peer_llama_enter_model(c, s->peer, task, task->steps ? PEER_FLASH | PEER_DEVICE_GREEDY : 0,
                           logits);
    free(logits);
}

static void run_case(suite *s, size_t steps)
{
    const model_shape *shape = s->ours.shape;
    bench_case c;
    if (!bench_begin(s->gpu->bench, &c, "model/%s/%s/%s/%s", steps ? "generate" : "prompt",
                     shape->name, format_q4_k_m.name, s->gpu->label))
        return;
    c.turn_seconds = 0.1;
    large_model_enter(&c, &s->ours, ROLE_OURS, "logitkit", steps, 1);
    const model_task task = {shape->vocab, s->ours.ids, LARGE_PROMPT, steps, 1, 1};
    enter_llama(&c, s, &task);

    const lk_device_params params = {sizeof params, "cuda", NULL, 0};
    if (s->cuda.device || lk_device_open(&params, &s->cuda.device) == LK_OK) {
        s->cuda.path = s->ours.path;
        large_model_enter(&c, &s->cuda, ROLE_FLOOR, "logitkit on CUDA", steps, 1);
        bench_check_near(&c, s->ours.logits, s->cuda.logits, shape->vocab, MODEL_TOLERANCE);
    }
    bench_run(s->gpu->bench, &c);
}

/* On a device that the library opens itself, with the adapter's limits. */
void webgpu_bench_models(webgpu *g, const char *isa)
{
    static const model_shape *const shapes[] = {&model_1b, &model_8b};
    lk_device *device = open_device("webgpu", isa, 0);
    g->has_ggml = peer_ggml_open_vulkan();
    for (size_t i = 0; i < COUNT(shapes); i++) {
        suite s = {g, .ours = {device, .shape = shapes[i]}, .cuda = {.shape = shapes[i]}};
        run_case(&s, LARGE_STEPS);
        run_case(&s, 0);
        peer_llama_unload(s.peer);
        large_model_destroy(&s.cuda);
        lk_device_close(s.cuda.device);
        large_model_destroy(&s.ours);
    }
    lk_device_close(device);
}
