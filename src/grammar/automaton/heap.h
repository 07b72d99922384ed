/* A binary min-heap. A zeroed one is empty; free() its entries. */
#ifndef LK_GRAMMAR_AUTOMATON_HEAP_H
#define LK_GRAMMAR_AUTOMATON_HEAP_H

#include "base/memory.h"

typedef struct lk_heap_entry {
    uint64_t key;
    uint32_t first, second; /* the owner's */
} lk_heap_entry;

typedef struct lk_heap {
    lk_heap_entry *entries;
    size_t count, capacity;
} lk_heap;

static inline lk_status lk_heap_push(lk_heap *heap, lk_heap_entry entry)
{
    if (heap->count == heap->capacity)
        LK_TRY(lk_reserve(&heap->entries, &heap->capacity, heap->count + 1, sizeof entry));
    size_t at = heap->count++;
    for (; at && heap->entries[(at - 1) / 2].key > entry.key; at = (at - 1) / 2)
        heap->entries[at] = heap->entries[(at - 1) / 2];
    heap->entries[at] = entry;
    return LK_OK;
}

static inline lk_heap_entry lk_heap_pop(lk_heap *heap)
{
    lk_heap_entry *entries = heap->entries;
    const lk_heap_entry least = entries[0], last = entries[--heap->count];
    size_t at = 0;
    for (size_t child = 1; child < heap->count; at = child, child = 2 * at + 1) {
        child += child + 1 < heap->count && entries[child + 1].key < entries[child].key;
        if (entries[child].key >= last.key)
            break;
        entries[at] = entries[child];
    }
    entries[at] = last;
    return least;
}

#endif
