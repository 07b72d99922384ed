/* The paged KV cache: its buffers, which grow as they are used, and which pages are free.
 *
 * A page is LK_PAGE_SLOTS consecutive slots, which one sequence fills. Others may share any of
 * them, and go on in a page of their own, so a prefix is reused to the token and nothing is copied.
 * A page that nobody holds stays in the prefix index until it is the least recently used. */
#ifndef LK_MODEL_KV_PAGES_H
#define LK_MODEL_KV_PAGES_H

#include "backend/arena.h"
#include "model/prefix_index.h"

/* Enough for attention to read keys in runs, and few enough that a short sequence wastes little. */
#define LK_PAGE_SLOTS 16

/* The slots of a sequence's positions. It holds their pages. Zeroed means empty. */
typedef struct lk_slot_list {
    uint32_t *slots;
    size_t count, capacity;
} lk_slot_list;

/* The first three fields are set by the owner, and the others start as 0. */
typedef struct lk_kv_pages {
    lk_device *device;
    lk_cache *layers; /* with their shape set, and no buffers */
    size_t layer_count;

    size_t budget; /* in bytes; 0 for the default */
    /* The most pages, once the first is asked for: in all; for a request that runs alone; and to
     * grow to while some could be evicted. */
    size_t limit, lone_limit, kept;
    size_t count;         /* of pages */
    size_t unheld, empty; /* those that no list holds; those of them that are not in the index */
    struct lk_page *pages;
    size_t page_capacity;
    lk_prefix_index index;
    uint64_t epoch; /* counts the changes of `layers` */
} lk_kv_pages;

/* With no page held: frees the memory, and sets the budget, where 0 is the default. */
void lk_kv_pages_reset(lk_kv_pages *kv, size_t budget);

size_t lk_kv_pages_bytes(const lk_kv_pages *kv);

/* Appends new pages to the list until it has `length` slots or more. If it fails, nothing is
 * evicted. LK_ERR_LIMIT: the budget has no room beside the other lists. */
lk_status lk_kv_extend(lk_kv_pages *kv, lk_slot_list *list, size_t length, int alone);

/* Gives an empty list the first `count` slots of another. */
lk_status lk_kv_share(lk_kv_pages *kv, lk_slot_list *list, const lk_slot_list *from, size_t count);

/* Gives an empty list the slots of as many of `ids` as the index has below *node, and moves *node
 * to the last of them. */
lk_status lk_kv_match(lk_kv_pages *kv, lk_slot_list *list, uint64_t *node, const int32_t *ids,
                      size_t count);

/* Puts the list's positions `first` to `end` into the index below *node, which it moves. */
void lk_kv_record(lk_kv_pages *kv, const lk_slot_list *list, uint64_t *node, const int32_t *ids,
                  size_t first, size_t end);

void lk_kv_release(lk_kv_pages *kv, lk_slot_list *list);

/* Empties the index. */
void lk_kv_forget(lk_kv_pages *kv);

#endif
