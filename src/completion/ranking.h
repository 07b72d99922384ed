/* Merges the searches of one prompt, one for each part, into its n-best list. */
#ifndef LK_COMPLETION_RANKING_H
#define LK_COMPLETION_RANKING_H

#include "completion/text.h"

#include <logitkit/engine.h>

typedef struct lk_ranking {
    lk_result_text *texts; /* [count], best first. Their tokens stay those of the searches */
    size_t count;
    double log_sum; /* of the probabilities of all choices; NaN if the results are not weighed */
} lk_ranking;

/* The searches must be done. `ranking` starts zeroed, and is to be freed also after a failure. */
lk_status lk_rank(const lk_text_config *c, const lk_prompt *prompt, lk_request *const *parts,
                  lk_ranking *ranking);
void lk_ranking_free(lk_ranking *ranking);

#endif
