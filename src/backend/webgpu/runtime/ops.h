/* What the other folders put into the back end's table of calls. */
#ifndef LK_WEBGPU_OPS_H
#define LK_WEBGPU_OPS_H

#include "backend/webgpu/runtime/plan.h"

/* The tiles of the shaders in matmul/, and the bytes of a span of int8 inputs (parts/span.wgsl). */
#define LK_GEMV_INPUTS 4
#define LK_GEMM_TILE 64
#define LK_SPAN 64
#define LK_SPAN_SIZE 80

/* See attention/parts/partials.wgsl. */
#define LK_KV_SPLITS 4
#define LK_PARTIAL_VALUES 2

/* The columns of a workgroup in which each thread takes a quad. */
#define LK_QUAD_COLUMNS ((size_t)4 * LK_THREADS)

#define LK_NO_MATRIX 255   /* as a type */
#define LK_NO_ACTIVATION 3 /* as an lk_activation */

/* These two are also the `Job` of the shaders in matmul/, and of attend and rope_kv. */
typedef struct lk_matmul_job {
    uint32_t inputs, columns, rows, second_rows, third_rows, first_output, out_stride;
    uint32_t has_bias, accumulates, activation;
    float alpha, limit;
} lk_matmul_job;

typedef struct lk_attention_job {
    uint32_t inputs, cache_type, kv_heads, head_size, padded_size, capacity, table_stride;
    uint32_t query_heads, stride;                /* `stride` floats lie between inputs */
    uint32_t norms_queries, norms_keys, rotates; /* these and epsilon are for rope_kv */
    float epsilon;
    uint32_t has_lengths, has_bias, reach; /* these and scale are for attend */
    float scale;
    uint32_t first_input, rounds; /* for attend and merge */
} lk_attention_job;

/* Each adds the dispatches of an op. */
typedef void lk_add_fn(lk_plan *plan, const lk_op *op);
lk_add_fn lk_add_embed, lk_add_norm, lk_add_product, lk_add_rope_kv, lk_add_attend, lk_add_reorder,
    lk_add_sample, lk_add_advance, lk_add_beam, lk_add_score;

/* Where the present op is to write its `out` rounded to int8, if the next op multiplies that so.
 * Else the memory has no buffer. */
lk_memory lk_rounded_output(lk_plan *plan, lk_memory out, size_t columns);

extern const lk_row_calls lk_gpu_row_calls;
extern const lk_webgpu_calls lk_gpu_api_calls;

lk_status lk_gpu_wrap(WGPUDevice given, size_t threads, lk_error_fn *set_error, lk_device **device);

#endif
