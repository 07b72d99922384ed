/* The last tokens of a text, hashed as n-grams of several orders: the drafters' keys. */
#ifndef LK_ENGINE_DRAFT_NGRAMS_H
#define LK_ENGINE_DRAFT_NGRAMS_H

#include "base/map.h"

#define LK_ORDERS 6
#define LK_LONGEST_ORDER 10

/* A collision only makes a wrong guess. */
typedef struct lk_ngrams {
    uint64_t hashes[LK_ORDERS]; /* of the last 1, 2, 3, 4, 6 and 10 tokens */
    size_t count;               /* the orders that the text is long enough for */
} lk_ngrams;

static inline lk_ngrams lk_last_ngrams(const int32_t *ids, size_t count)
{
    static const uint8_t orders[LK_ORDERS] = {1, 2, 3, 4, 6, LK_LONGEST_ORDER};
    lk_ngrams ngrams = {{0}, 0};
    uint64_t hash = 0;
    for (size_t order = 1; order <= count && ngrams.count < LK_ORDERS; order++) {
        hash = lk_hash(NULL, hash + (uint32_t)ids[count - order] + 1);
        if (order == orders[ngrams.count])
            ngrams.hashes[ngrams.count++] = hash;
    }
    return ngrams;
}

/* What a table keeps to tell n-grams apart that share a bucket. It is never 0. */
static inline uint32_t lk_ngram_check(uint64_t hash)
{
    return (uint32_t)(hash >> 32) | 1;
}

#endif
