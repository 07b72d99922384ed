/* One row's scores, computed on the fly. The logits are read in place, and only the chunks that a
 * penalty touches are copied. One pass of row statistics then leaves each chunk's maxima, which
 * tell later passes what to skip. */
#ifndef LK_CPU_SAMPLING_SCORES_H
#define LK_CPU_SAMPLING_SCORES_H

#include "backend/cpu/runtime/kernels.h"

#define LK_REGION 64 /* chunks; a region's maximum lets a pass skip them all */
#define LK_REGION_MAXIMA ((size_t)LK_REGION * LK_MAXIMA)

/* The distinct tokens of a history, each array [vocab]. They share the memory of the shortlist. */
typedef struct lk_repeats {
    uint32_t *ids, *generated;
    float *scores;
} lk_repeats;

typedef struct lk_scores {
    const lk_score_kernels *kernels;
    size_t vocab, chunks;
    lk_logits_view view;               /* the whole row; no logits if it is a list of candidates */
    uint32_t last_mask[LK_CHUNK / 32]; /* the last chunk's, padded */
    float *copies;                     /* [chunks][LK_CHUNK]: unmasked scores, where `copied` */
    uint8_t *copied;                   /* [chunks] */
    int modified;                      /* set by each lk_scores_modify() */
    uint32_t *tally;                   /* [vocab]: scratch, all zero between uses */
    lk_repeats repeats;
    /* Penalties for repeats pass over tokens whose raw scores are below this. lk_scores_open() sets
     * it to minus infinity, and that of a list of candidates must stay so. */
    float floor;

    /* After lk_scores_stats(). */
    float *maxima, *raw_maxima; /* [maxima_count], as in lk_row_stats */
    size_t maxima_count;        /* padded with bans to a multiple of 64 */
    float best;                 /* normalised; minus infinity if no token is left */
    int nan;
    /* If `summing`, without the mask: the best score, and ln(sum(exp(score - raw_max))). */
    float raw_max;
    double log_sum;
    float region_best[LK_MAX_VOCAB / LK_CHUNK / LK_REGION]; /* not normalised */
} lk_scores;

/* Starts on a row of a batch whose strides are filled in. Fails for a repeated candidate. */
lk_status lk_scores_open(lk_scores *scores, const lk_logits *logits, size_t row);

/* The unmasked score of a token, to be changed before lk_scores_stats(). Copies its chunk. */
float *lk_scores_modify(lk_scores *scores, size_t id);

/* Applies the sequence biases, penalties and bans. The repetition penalty scales the distance from
 * `origin`. */
void lk_scores_penalize(lk_scores *scores, const lk_sample_params *params, lk_counts counts,
                        double origin);

void lk_scores_stats(lk_scores *scores, int summing);

/* Drops the mask, and switches to the unmasked statistics without another pass. */
void lk_scores_unmask(lk_scores *scores);

/* A chunk's scores, not normalised, and banned past the vocabulary. May use buffer[LK_CHUNK]. */
const float *lk_scores_chunk(const lk_scores *scores, size_t chunk, float *buffer);

#endif
