/* The last tokens of a text, hashed as n-grams of several orders: the drafters' keys. */
#ifndef LK_ENGINE_DRAFT_CONTEXT_H
#define LK_ENGINE_DRAFT_CONTEXT_H

#include "base/map.h"

#define LK_ORDERS 6
#define LK_LONGEST_ORDER 10

/* A collision only makes a wrong guess. */
typedef struct lk_context {
    uint64_t hashes[LK_ORDERS]; /* of the last 1, 2, 3, 4, 6 and 10 tokens */
    size_t count;               /* the orders that the text is long enough for */
} lk_context;

static inline lk_context lk_context_of(const int32_t *ids, size_t count)
{
    static const uint8_t orders[LK_ORDERS] = {1, 2, 3, 4, 6, LK_LONGEST_ORDER};
    lk_context context = {{0}, 0};
    uint64_t hash = 0;
    for (size_t order = 1; order <= count && context.count < LK_ORDERS; order++) {
        hash = lk_hash(NULL, hash + (uint32_t)ids[count - order] + 1);
        if (order == orders[context.count])
            context.hashes[context.count++] = hash;
    }
    return context;
}

/* What a table keeps to tell n-grams apart that share a bucket. It is never 0. */
static inline uint32_t lk_context_check(uint64_t hash)
{
    return (uint32_t)(hash >> 32) | 1;
}

#endif
