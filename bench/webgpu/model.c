/* The large model's generation, beside our own CUDA back end where that opens. */
#include "../large_model.h"
#include "../model_file.h"
#include "../peers.h"
#include "gpu.h"

void webgpu_bench_model(webgpu *g)
{
    bench_case c;
    if (!bench_begin(g->bench, &c, "model/generate/%s/%s/%s", model_8b.name, format_q4_k_m.name,
                     g->label))
        return;
    large_model ours = {g->device, .shape = &model_8b};
    large_model_enter(&c, &ours, ROLE_OURS, "logitkit", LARGE_STEPS, 1);

    large_model cuda = {.shape = &model_8b, .path = ours.path};
    const lk_device_params params = {sizeof params, "cuda", NULL, 0};
    if (lk_device_open(&params, &cuda.device) == LK_OK) {
        large_model_enter(&c, &cuda, ROLE_PEER, "logitkit on CUDA", LARGE_STEPS, 1);
        bench_check_near(&c, ours.logits, cuda.logits, model_8b.vocab, MODEL_TOLERANCE);
    }
    bench_run(g->bench, &c);
    large_model_destroy(&cuda);
    lk_device_close(cuda.device);
    large_model_destroy(&ours);
}
