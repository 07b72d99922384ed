/* One harness for all kernels. A check runs a kernel on seeded inputs and records what comes out.
 * It runs once for each level, and each must record what the scalar level did. */
#ifndef TESTS_KERNELS_HARNESS_H
#define TESTS_KERNELS_HARNESS_H

#include "backend/cpu/runtime/backend.h"
#include "base/memory.h"
#include "support/weights.h"

#define MAX_BUFFERS 16

typedef struct run {
    lk_device *device;
    const lk_kernels *kernels;
    uint64_t random;
    uint32_t *record;
    size_t record_count, record_capacity;
    struct {
        void *memory;
        size_t size;
    } buffers[MAX_BUFFERS];
    size_t buffer_count;
} run;

/* Zeroed, ends at a guard page, and lasts as long as the run. */
void *buffer(run *r, size_t count, size_t size);

static inline size_t below(run *r, size_t limit)
{
    return random_below(&r->random, limit);
}

/* Normal values times `scale`. With `wild`, some are zeros, subnormal, huge, infinite or NaN. */
float *floats(run *r, size_t count, float scale, int wild);

/* The same in a float type. */
void *narrowed(run *r, lk_type type, const float *values, size_t count);

void record_words(run *r, const void *words, size_t size);

/* The two zeros count as equal, and so do all NaNs. */
void record_floats(run *r, const float *values, size_t count);

typedef void check_fn(run *r);
check_fn check_stats, check_load, check_penalize, check_fold, check_mark, check_approx_mass,
    check_weights;
check_fn check_quantize, check_matmul, check_row, check_activate;
check_fn check_to_f16, check_attention;

#endif
