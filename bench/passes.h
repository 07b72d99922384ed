/* The loops behind the floors. passes.c is compiled once for each vector width. */
#ifndef BENCH_PASSES_H
#define BENCH_PASSES_H

#include <stddef.h>
#include <stdint.h>

/* Data starts on a multiple of 64 bytes, and its size is a multiple of this. */
#define PASS_UNIT_BYTES 512

typedef struct passes {
    float (*max_f32)(const void *data, size_t size_bytes);
    /* The sum of exp(x - max), with a relative error below 1e-6 in each term that matters. */
    float (*exp_sum_f32)(const void *data, size_t size_bytes, float max);
    float (*exp_sum_bf16)(const void *data, size_t size_bytes, float max);
    /* The exclusive or of all words. The data is read as 1, 2, 4 or 8 parts side by side, each
     * prefetched `ahead_bytes` in advance unless that is 0. */
    uint32_t (*read)(const void *data, size_t size_bytes, size_t streams, size_t ahead_bytes);
} passes;

extern const passes passes_baseline, passes_avx2, passes_avx512;

#endif
