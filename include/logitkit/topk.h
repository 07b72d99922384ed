/* Guarded top-k: the best tokens that a mask allows, and the best without it, in one pass. */
#ifndef LOGITKIT_TOPK_H
#define LOGITKIT_TOPK_H

#include "sample.h"

LK_BEGIN_DECLS

/* A token's value is its logit plus its bias. Tokens rank by falling value, then by rising id. A
 * *candidate* is a token that the mask allows, with a value above -5e29. Any array may be NULL. */
typedef struct lk_topk_output {
    size_t size;
    size_t k;              /* 1 to LK_MAX_TOP */
    int32_t *ids;          /* [rows][k]: the best candidates in rank order, then -1 */
    float *values;         /* [rows][k]: their values, then minus infinity */
    uint32_t *counts;      /* [rows]: how many of the k are candidates */
    int32_t *best_allowed; /* [rows]: the first candidate, or -1 */
    int32_t *best_raw;     /* [rows]: the first token without the mask; -1 if all are NaN */
    uint32_t *flags;       /* [rows], of LK_FLAG_ bits */
} lk_topk_output;

#define LK_TOPK_OUTPUT_INIT                                            \
    {                                                                  \
        sizeof(lk_topk_output), 16, NULL, NULL, NULL, NULL, NULL, NULL \
    }

/* Allocates nothing. A row without candidates is no error. A row with a bad mask mode or a repeated
 * id fails alone, with count 0 and ids of -1, and the first such row's status is returned. */
LK_API lk_status lk_topk(lk_sampler *sampler, const lk_logits *logits,
                         const lk_topk_output *output);

/* The speculative window runs greedy steps ahead of a guard that only the host can ask. A row's
 * *frontier* is its first step that is not verified, and the one that its mask is for. */
typedef struct lk_window {
    size_t size;
    size_t step;
    const size_t *frontiers; /* [rows] */
    int32_t *ring;           /* [rows][capacity]: step t's token stands at t % capacity */
    size_t capacity;
    int32_t *tokens; /* [rows]: what to feed next; 0 where the step has no candidate */
} lk_window;

#define LK_WINDOW_INIT                            \
    {                                             \
        sizeof(lk_window), 0, NULL, NULL, 0, NULL \
    }

/* As lk_topk(), but a row's mask applies only at its frontier. Before it the row's token is taken
 * from the ring. From there on it is the first candidate, or -1, and is written to the ring. */
LK_API lk_status lk_window_step(lk_sampler *sampler, const lk_logits *logits,
                                const lk_window *window, const lk_topk_output *output);

LK_END_DECLS
#endif
