/* Filtering a row of scores (top-k, top-p, min-p, typical-p), and drawing a token from the rest. */
#ifndef LK_CPU_SAMPLING_DRAW_H
#define LK_CPU_SAMPLING_DRAW_H

#include "backend/cpu/sampling/shortlist.h"

#define LK_UNDECIDED (-2) /* in place of a token */

typedef struct lk_row_draw {
    const lk_scores *scores;
    lk_shortlist *list;
    const lk_sample_params *params;
    lk_weigher weigher;
    size_t min_keep;
} lk_row_draw;

/* A score below which every weight is less than `weight`. */
float lk_weight_threshold(const lk_row_draw *d, uint64_t weight);
/* A score from which on every weight is `weight` or more. That is from 1 to LK_WEIGHT_ONE. */
float lk_sure_threshold(const lk_row_draw *d, uint64_t weight);

/* The key by which typical-p ranks a gap. */
static inline uint32_t lk_nearness(uint32_t gap, uint32_t mean)
{
    return ~(gap > mean ? gap - mean : mean - gap);
}

/* The stable draw among the list's ids, or among chunks, which are subtrees of the id tree. Each
 * entry's mass lies between two bounds, given as inclusive prefix sums. LK_UNDECIDED if masses
 * within those bounds could give different ids. */
int32_t lk_stable_draw(const lk_row_draw *d, const uint64_t *least, const uint64_t *most);

/* The fast path, for a stable draw with no top-k and a min_keep of 1. Gives the exact
 * path's token, or LK_UNDECIDED if its error bounds allow two. Overwrites the list. */
int32_t lk_draw_fast(const lk_row_draw *d);

/* Draws from scores with statistics and an allowed token, at a temperature above 0. `uniform`
 * serves the inverse CDFs. With `want_kept`, the list then holds the kept tokens and weights. */
int32_t lk_draw_token(const lk_scores *scores, lk_shortlist *list, const lk_sample_params *params,
                      double uniform, int want_kept);

#endif
