/* What one thread needs to sample rows, and the two things that it can do with a row. */
#ifndef LK_CPU_WORKSPACE_H
#define LK_CPU_WORKSPACE_H

#include "cpu/list.h"
#include "exact/mt19937.h"

#include <logitkit/topk.h>

typedef struct lk_workspace {
    lk_scores scores;
    lk_list list;
    lk_mt mt;
    int32_t first_candidate; /* of the latest lk_row_topk(); or -1 */
    size_t size;
} lk_workspace;

lk_status lk_workspace_create(const lk_kernels *kernels, size_t max_vocab, lk_workspace **out);
void lk_workspace_destroy(lk_workspace *space);

/* These take a row of a batch whose strides are filled in, and write that row of each output, but
 * for `statuses` and `seeds`. The thread is in the default floating-point mode. */

/* `params` are valid and have a seed. If they are NULL, the row is only marked as failed. `mt` is
 * the sequence's own generator, or NULL. */
lk_status lk_row_sample(lk_workspace *space, const lk_logits *logits, size_t row,
                        const lk_sample_params *params, lk_mt *mt, const lk_sample_output *output);

lk_status lk_row_topk(lk_workspace *space, const lk_logits *logits, size_t row,
                      const lk_topk_output *output);

/* The offers of the search's row `beam`, if it runs. `history` holds the prompt of `params`, and
 * has room for the beam's tokens. */
void lk_row_offer(lk_workspace *space, const lk_logits *logits, size_t row, const lk_search *search,
                  size_t beam, lk_sample_params params, int32_t *history, lk_offers *offers);

/* One token's log-probability; NaN if the row holds one. */
float lk_row_logprob(lk_workspace *space, const lk_logits *logits, size_t row, int32_t token);

#endif
