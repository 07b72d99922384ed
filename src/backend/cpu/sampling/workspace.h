/* One thread's memory for sampling, and the calls on a row that use it. */
#ifndef LK_CPU_SAMPLING_WORKSPACE_H
#define LK_CPU_SAMPLING_WORKSPACE_H

#include "backend/cpu/sampling/shortlist.h"

typedef struct lk_row_workspace {
    lk_scores scores;
    lk_shortlist list;
    lk_mt mt;
    size_t size;
} lk_workspace;

/* The members of lk_row_calls. `device` may be NULL. */
lk_status lk_workspace_create(lk_device *device, size_t max_vocab, lk_workspace **out);
void lk_workspace_destroy(lk_workspace *space);
lk_status lk_row_sample(lk_workspace *space, const lk_logits *logits, size_t row,
                        const lk_sample_params *params, lk_mt *mt, const lk_sample_output *output);
lk_status lk_row_topk(lk_workspace *space, const lk_logits *logits, size_t row,
                      const lk_topk_output *output, int32_t *first_candidate);
lk_status lk_row_candidates(lk_workspace *space, const lk_logits *logits, size_t row,
                            const lk_sample_params *given, const lk_search_rules *rules,
                            lk_candidates *candidates);

/* lk_row_sample(), for a history that lacks the counted tokens. */
lk_status lk_row_sample_counted(lk_workspace *space, const lk_logits *logits, size_t row,
                                const lk_sample_params *params, lk_counts counts, lk_mt *mt,
                                const lk_sample_output *out);

/* One token's log-probability; NaN if the row holds one. */
float lk_row_logprob(lk_workspace *space, const lk_logits *logits, size_t row, int32_t token);

#endif
