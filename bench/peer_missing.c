#include "peers.h"

#include <stdio.h>

/* NOLINTBEGIN(readability-non-const-parameter): the real functions write their outputs. */

size_t peer_llama_enter_sampler(bench_case *c, const sample_task *task, kept_token *kept)
{
    (void)c, (void)task, (void)kept;
    return 0;
}

bool peer_ggml_enter_gate_up(bench_case *c, const gate_up_task *task, peer_layout layout, float *y)
{
    (void)c, (void)task, (void)layout, (void)y;
    return false;
}

struct llama_model *peer_llama_load(const char *path, bool repacks)
{
    (void)path, (void)repacks;
    return NULL;
}

void peer_llama_unload(struct llama_model *model)
{
    (void)model;
}

int32_t peer_llama_enter_model(bench_case *c, struct llama_model *model, const model_task *task,
                               unsigned settings, float *logits)
{
    (void)c, (void)model, (void)task, (void)settings, (void)logits;
    return -1;
}

void peer_llama_enter_start(bench_case *c, const char *path, const model_task *task)
{
    (void)c, (void)path, (void)task;
}

void peer_llama_enter_batch(bench_case *c, struct llama_model *model, const batch_task *task,
                            unsigned settings)
{
    (void)c, (void)model, (void)task, (void)settings;
}

peer_weights *peer_ggml_cuda_load(const gate_up_task *task)
{
    (void)task;
    return NULL;
}

void peer_ggml_cuda_unload(peer_weights *weights)
{
    (void)weights;
}

void peer_ggml_cuda_enter(bench_case *c, const char *name, const peer_weights *weights,
                          const gate_up_task *task, float *y)
{
    (void)c, (void)name, (void)weights, (void)task, (void)y;
}

/* NOLINTEND(readability-non-const-parameter) */

void peer_ggml_describe(void)
{
    puts("llama.cpp and ggml: SKIPPED, as are the checks against them; run `make bench-peers`");
}

bool peer_ggml_open_cuda(void)
{
    peer_ggml_describe();
    return false;
}

bool peer_ggml_open_vulkan(void)
{
    return peer_ggml_open_cuda();
}
