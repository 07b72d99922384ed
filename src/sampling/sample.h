/* Sampling from logits in host memory: what batches, slots and drafts share. */
#ifndef LK_SAMPLING_SAMPLE_H
#define LK_SAMPLING_SAMPLE_H

#include "sampling/sampler.h"

/* A batch whose structs are checked and filled in. */
typedef struct lk_sample_call {
    lk_logits logits;
    lk_sample_output output;
    const void *source; /* of the rows' parameters: an array of those, or of lk_slot pointers */
    int shared;         /* all rows use the first parameters */
} lk_sample_call;

lk_status lk_sample_call_init(lk_sample_call *call, const lk_sampler *sampler,
                              const lk_logits *logits, const lk_sample_output *output);

/* Takes `params` as the source: one entry for all, or one for each of the `count` of `noun`. */
lk_status lk_sample_call_take_params(lk_sample_call *call, const lk_sample_params *params,
                                     size_t params_count, size_t count, const char *noun);

/* That entry of the source, checked, and with a seed if it needs one. */
lk_status lk_sample_call_params(const lk_sample_call *call, size_t index, lk_sample_params *params);

/* Samples a row with checked parameters, or if `status` is an error only marks it as failed. */
lk_status lk_sample_call_row(const lk_sample_call *call, lk_row_worker worker, size_t row,
                             lk_status status, const lk_sample_params *params, lk_mt *mt);

#endif
