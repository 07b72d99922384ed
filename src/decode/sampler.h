/* Batches of host logits, for the calls that differ in where a row's parameters come from. */
#ifndef LK_DECODE_SAMPLER_H
#define LK_DECODE_SAMPLER_H

#include "device/backend.h"

/* What a row is served with. */
typedef struct lk_server {
    const lk_row_calls *calls;
    lk_row_space *space;
} lk_server;

/* A batch whose structs are checked and filled in. */
typedef struct lk_sample_call {
    lk_logits logits;
    lk_sample_output output;
    const void *source;
} lk_sample_call;

/* Serves one row, on any of the sampler's threads. */
typedef lk_status lk_row_fn(lk_server server, const void *call, size_t row);

/* The largest vocabulary that a sampler serves. Refuses NULL. */
lk_status lk_sampler_limit(const lk_sampler *sampler, size_t *max_vocab);

/* These check the caller's structs, and fill in their defaults and strides. */
lk_status lk_logits_adopt(lk_logits *logits, size_t max_vocab, const lk_logits *given);
lk_status lk_sample_output_adopt(lk_sample_output *output, const lk_sample_output *given);
lk_status lk_window_adopt(lk_window *window, const lk_window *given);
/* All of the job but its window. */
lk_status lk_topk_adopt(lk_topk_job *job, size_t max_vocab, const lk_logits *logits,
                        const lk_topk_output *output);

lk_status lk_sample_call_init(lk_sample_call *call, const lk_sampler *sampler,
                              const lk_logits *logits, const lk_sample_output *output);

/* Refuses a bad mask mode. */
lk_status lk_row_check(const lk_logits *logits, size_t row);

/* Samples a row with checked parameters, or if `status` is an error only marks it as failed. */
lk_status lk_sample_call_row(const lk_sample_call *call, lk_server server, size_t row,
                             lk_status status, const lk_sample_params *params, lk_mt *mt);

/* Serves all rows, and returns the first failure. */
lk_status lk_sampler_run(lk_sampler *sampler, size_t rows, lk_row_fn *serve, const void *call);

#endif
