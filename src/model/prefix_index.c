#include "model/prefix_index.h"

#include "base/map.h"
#include "base/memory.h"

static uint32_t *bucket_of(const lk_prefix_index *index, uint64_t parent, int32_t token)
{
    const uint64_t hash = lk_hash(index->buckets, lk_hash(NULL, parent) + (uint32_t)token);
    return &index->buckets[hash & (index->bucket_count - 1)];
}

static void link_node(const lk_prefix_index *index, uint32_t slot)
{
    lk_prefix_node *node = &index->nodes[slot];
    uint32_t *bucket = bucket_of(index, node->parent, node->token);
    node->next = *bucket;
    *bucket = slot;
}

lk_status lk_prefix_index_grow(lk_prefix_index *index, size_t slots)
{
    if (slots <= index->slots)
        return LK_OK;
    lk_prefix_index grown = {.slots = slots, .bucket_count = 1, .last_id = index->last_id};
    while (grown.bucket_count < slots)
        grown.bucket_count *= 2;
    if (!(grown.nodes = lk_alloc(slots, sizeof *grown.nodes)) ||
        !(grown.buckets = lk_alloc(grown.bucket_count, sizeof *grown.buckets))) {
        free(grown.nodes);
        return LK_ERR_MEMORY;
    }
    for (size_t i = 0; i < grown.bucket_count; i++)
        grown.buckets[i] = LK_NO_SLOT;
    for (uint32_t slot = 0; slot < index->slots; slot++)
        if ((grown.nodes[slot] = index->nodes[slot]).id)
            link_node(&grown, slot);
    lk_prefix_index_free(index);
    *index = grown;
    return LK_OK;
}

void lk_prefix_index_free(lk_prefix_index *index)
{
    free(index->nodes);
    free(index->buckets);
    *index = (lk_prefix_index){0};
}

uint32_t lk_prefix_find(const lk_prefix_index *index, uint64_t parent, int32_t token)
{
    uint32_t slot = index->slots ? *bucket_of(index, parent, token) : LK_NO_SLOT;
    while (slot != LK_NO_SLOT &&
           (index->nodes[slot].parent != parent || index->nodes[slot].token != token))
        slot = index->nodes[slot].next;
    return slot;
}

uint32_t lk_prefix_add(lk_prefix_index *index, uint64_t parent, int32_t token, uint32_t slot)
{
    const uint32_t found = lk_prefix_find(index, parent, token);
    if (found != LK_NO_SLOT)
        return found;
    index->nodes[slot] = (lk_prefix_node){++index->last_id, parent, token, LK_NO_SLOT};
    link_node(index, slot);
    return slot;
}

void lk_prefix_remove(lk_prefix_index *index, uint32_t slot)
{
    lk_prefix_node *node = &index->nodes[slot];
    if (!node->id)
        return;
    uint32_t *link = bucket_of(index, node->parent, node->token);
    while (*link != slot)
        link = &index->nodes[*link].next;
    *link = node->next;
    node->id = 0;
}
