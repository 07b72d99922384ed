/* What the other folders put into the back end's table of calls. */
#ifndef LK_WEBGPU_OPS_H
#define LK_WEBGPU_OPS_H

#include "backend/webgpu/runtime/plan.h"

/* These two are also the `Job` of the shaders in matmul/, and of attend and rope_kv. */
typedef struct lk_matmul_job {
    uint32_t inputs, columns, rows, first_output, out_stride;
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
} lk_attention_job;

/* Each adds the dispatches of an op. */
typedef void lk_add_fn(lk_plan *plan, const lk_op *op);
lk_add_fn lk_add_embed, lk_add_norm, lk_add_matmul, lk_add_gated, lk_add_rope_kv, lk_add_attend,
    lk_add_reorder, lk_add_sample, lk_add_advance, lk_add_beam, lk_add_score;

extern const lk_row_calls lk_gpu_row_calls;
extern const lk_webgpu_calls lk_gpu_api_calls;

lk_status lk_gpu_wrap(WGPUDevice given, size_t threads, lk_error_fn *set_error, lk_device **device);

#endif
