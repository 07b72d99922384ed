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

bool peer_llama_enter_model(bench_case *c, const model_task *task, bool flash, float *logits)
{
    (void)c, (void)task, (void)flash, (void)logits;
    return false;
}

/* NOLINTEND(readability-non-const-parameter) */

void peer_ggml_describe(void)
{
    puts("llama.cpp and ggml: SKIPPED, as are the checks against them; run `make bench-peers`");
}
