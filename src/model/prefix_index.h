/* The prefix cache's index: a trie of tokens whose nodes are the slots of the KV cache, as in
 * RadixAttention. An edge is found by its parent and its token, so a match compares every token.
 * A node's id is never used again, so the children of one that was removed cannot be reached. */
#ifndef LK_MODEL_PREFIX_INDEX_H
#define LK_MODEL_PREFIX_INDEX_H

#include <logitkit/base.h>

#define LK_NO_SLOT UINT32_MAX

typedef struct lk_prefix_node {
    uint64_t id; /* from 1, below 2^63; 0 if the slot is not in the trie */
    uint64_t parent;
    int32_t token;
    uint32_t next; /* in its hash bucket */
} lk_prefix_node;

/* Zeroed means empty. Any number that is no node's id can serve as a root. */
typedef struct lk_prefix_index {
    lk_prefix_node *nodes; /* [slots] */
    uint32_t *buckets;     /* [bucket_count], a power of two */
    size_t slots, bucket_count;
    uint64_t last_id;
} lk_prefix_index;

lk_status lk_prefix_index_grow(lk_prefix_index *index, size_t slots);
void lk_prefix_index_free(lk_prefix_index *index);

/* The slot of that child, or LK_NO_SLOT. */
uint32_t lk_prefix_find(const lk_prefix_index *index, uint64_t parent, int32_t token);

/* Makes `slot` that child, unless there is one. Returns the child's slot. */
uint32_t lk_prefix_add(lk_prefix_index *index, uint64_t parent, int32_t token, uint32_t slot);

/* Does nothing if the slot is not in the trie. */
void lk_prefix_remove(lk_prefix_index *index, uint32_t slot);

#endif
