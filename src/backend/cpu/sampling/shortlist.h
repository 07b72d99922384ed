/* The shortlist: the tokens of a row that pass a threshold, by rising id, with keys and weights. */
#ifndef LK_CPU_SAMPLING_SHORTLIST_H
#define LK_CPU_SAMPLING_SHORTLIST_H

#include "backend/cpu/sampling/radix_select.h"
#include "backend/cpu/sampling/scores.h"

typedef struct lk_shortlist {
    size_t count;
    uint32_t *ids;
    uint32_t *keys;
    uint64_t *weights; /* valid after lk_shortlist_weigh() */
    uint32_t *spare;
    lk_select_scratch scratch;
} lk_shortlist;

/* The least raw score that normalises to `threshold` or more, and is not banned. Subnormals
 * normalise to 0, and 0x807fffff is the most negative one. */
static inline float lk_raw_threshold(float threshold)
{
    if (threshold <= LK_BANNED)
        return lk_bits_float(lk_float_bits(LK_BANNED) - 1);
    return fabsf(threshold) < FLT_MIN ? lk_bits_float(0x807fffff) : threshold;
}

/* These fill the list, after lk_scores_stats(). Banned tokens never enter it. */

/* The tokens that score `threshold` or more. */
void lk_shortlist_above(lk_shortlist *list, const lk_scores *scores, float threshold);
/* The same, of the maxima, each of which stands for one token; ids mean nothing. */
void lk_shortlist_maxima(lk_shortlist *list, const lk_scores *scores, float threshold);
/* The first id of each chunk that holds such a token, and no keys. */
void lk_shortlist_chunks(lk_shortlist *list, const lk_scores *scores, float threshold);
/* All the tokens of one chunk. */
void lk_shortlist_chunk(lk_shortlist *list, const lk_scores *scores, size_t chunk);
/* The first token in rank order. There must be one. */
void lk_shortlist_best(lk_shortlist *list, const lk_scores *scores);
/* The first k in rank order, and unless `exact` those that tie with the k-th. Of those, only the
 * ones that score `least` or more. */
void lk_shortlist_top_k(lk_shortlist *list, const lk_scores *scores, size_t k, int exact,
                        float least);

size_t lk_count_maxima(const lk_scores *scores, float threshold);

/* A threshold that the first k tokens reach, and few others. Overwrites the list. */
float lk_top_threshold(lk_shortlist *list, const lk_scores *scores, size_t k);

/* Returns the sum of the weights. */
uint64_t lk_shortlist_weigh(lk_shortlist *list, const lk_scores *scores, const lk_weigher *weigher);
uint64_t lk_shortlist_mass(const lk_shortlist *list);

/* The cutoff that keeps `count` entries by `keys`, or all if there are no more. */
lk_cutoff lk_count_cutoff(const lk_shortlist *list, const uint32_t *keys, size_t count);

/* The cutoff at which the weights reach `goal`, which lies from 1 to their sum. */
static inline lk_cutoff lk_mass_cutoff(const lk_shortlist *list, const uint32_t *keys,
                                       uint64_t goal)
{
    return lk_radix_select(keys, list->weights, list->count, goal, &list->scratch);
}

/* Keeps the entries whose `keys` pass the cutoff. */
void lk_shortlist_keep(lk_shortlist *list, const uint32_t *keys, lk_cutoff cutoff);

/* Puts the list in rank order, which overwrites the weights. */
void lk_shortlist_sort(lk_shortlist *list);

#endif
