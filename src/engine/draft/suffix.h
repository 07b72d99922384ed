/* The suffix drafter (prompt lookup): what followed each n-gram earlier in a task's own tokens. */
#ifndef LK_ENGINE_DRAFT_SUFFIX_H
#define LK_ENGINE_DRAFT_SUFFIX_H

#include "engine/draft/ngrams.h"

typedef struct lk_suffix {
    uint32_t check; /* 0 in a free bucket */
    int32_t token;  /* that followed it the last time */
    int32_t other;  /* the last different one, or -1 */
    uint16_t run;   /* the times in succession that `token` has followed */
    uint16_t count; /* the times that the n-gram has occurred. Both stop at their most */
} lk_suffix;

/* A hash table with linear probing. Zeroed means empty. */
typedef struct lk_suffix_table {
    lk_suffix *buckets;
    size_t capacity, used;
    size_t length; /* the tokens that it has taken in */
} lk_suffix_table;

/* Takes in those of the task's tokens that it lacks. */
lk_status lk_suffix_update(lk_suffix_table *table, const int32_t *ids, size_t count);

/* NULL if the n-gram has not occurred with a token after it. */
const lk_suffix *lk_suffix_find(const lk_suffix_table *table, uint64_t hash);

#endif
