/* The successor drafter (token recycling): the model's likeliest tokens after each n-gram that the
 * engine has lately seen, in any request. So it also holds the engine's recent outputs. */
#ifndef LK_ENGINE_DRAFT_SUCCESSORS_H
#define LK_ENGINE_DRAFT_SUCCESSORS_H

#include "engine/draft/ngrams.h"

#define LK_SUCCESSORS 10
#define LK_SUCCESSOR_ORDERS 5
#define LK_SUCCESSOR_BUCKETS ((size_t)1 << 17)

/* A cache line. A new n-gram takes the place of any other. */
typedef struct lk_successors {
    uint32_t check;
    int32_t tokens[LK_SUCCESSORS];
    uint16_t shares[LK_SUCCESSORS]; /* mean probabilities, in 1/65535 and falling; 0 if unused */
} lk_successors;

/* Both take a table of LK_SUCCESSOR_BUCKETS, which starts zeroed. */
const lk_successors *lk_successors_find(const lk_successors *table, uint64_t hash);

/* Blends the model's best tokens after that n-gram into what is known of it. */
void lk_successors_add(lk_successors *table, uint64_t hash, const int32_t *tokens,
                       const float *probabilities, size_t count);

#endif
