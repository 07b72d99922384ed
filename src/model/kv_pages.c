#include "model/kv_pages.h"

#include "base/memory.h"

/* The first size of the cache, so that a short request makes it grow just once. */
#define FIRST_PAGES (2048 / LK_PAGE_SLOTS)
/* Without a budget from the caller, the cache grows to this size only to keep old prefixes. */
#define KEPT_PAGES (16384 / LK_PAGE_SLOTS)
/* The default budget on a device that cannot tell what is free. */
#define BLIND_BUDGET ((size_t)1 << 30)

/* The pages that nobody holds are in a ring: the empty ones, then the least recently used first.
 * Entry 0 is the ring's head, and entry p is the page at slot (p - 1) * LK_PAGE_SLOTS. */
typedef struct lk_page {
    uint32_t references; /* one for each of its slots in a list */
    uint32_t previous, next;
    uint32_t indexed;
} page;

static uint32_t page_of(uint32_t slot)
{
    return slot / LK_PAGE_SLOTS + 1;
}

static void link_page(lk_kv_pages *kv, uint32_t number)
{
    page *pages = kv->pages, *p = &pages[number];
    p->previous = p->indexed ? pages->previous : 0;
    p->next = pages[p->previous].next;
    pages[p->previous].next = pages[p->next].previous = number;
    kv->unheld++;
    kv->empty += !p->indexed;
}

/* The list has room for it. */
static void hold(lk_kv_pages *kv, lk_slot_list *list, uint32_t slot)
{
    page *p = &kv->pages[page_of(slot)];
    list->slots[list->count++] = slot;
    if (p->references++)
        return;
    kv->pages[p->previous].next = p->next;
    kv->pages[p->next].previous = p->previous;
    kv->unheld--;
    kv->empty -= !p->indexed;
}

static lk_status make_room(lk_slot_list *list, size_t count)
{
    return lk_reserve(&list->slots, &list->capacity, count, sizeof *list->slots);
}

/* ---- Growth ---- */

static size_t page_bytes(const lk_kv_pages *kv)
{
    lk_cache one = *kv->layers;
    one.capacity = LK_PAGE_SLOTS;
    return 2 * kv->layer_count * lk_cache_size(&one);
}

size_t lk_kv_pages_bytes(const lk_kv_pages *kv)
{
    return kv->count * page_bytes(kv);
}

static void free_layer(lk_device *device, lk_cache *layer)
{
    lk_memory_free(device, &layer->keys);
    lk_memory_free(device, &layer->values);
    layer->capacity = 0;
}

static lk_status grow_layer(lk_device *device, lk_cache *layer, size_t capacity)
{
    lk_cache grown = *layer;
    grown.capacity = capacity;
    grown.keys = grown.values = (lk_memory){0};
    const size_t size = lk_cache_size(&grown) / grown.heads;
    lk_status status =
        lk_memory_widened(device, layer->keys, grown.heads, grown.heads, size, &grown.keys);
    if (status == LK_OK)
        status =
            lk_memory_widened(device, layer->values, grown.heads, grown.heads, size, &grown.values);
    free_layer(device, status == LK_OK ? layer : &grown);
    if (status == LK_OK)
        *layer = grown;
    return status;
}

/* One layer at a time, so that the old buffers and the new are never all there together. */
static lk_status grow_to(lk_kv_pages *kv, size_t count)
{
    const size_t slots = count * LK_PAGE_SLOTS;
    LK_TRY(lk_reserve(&kv->pages, &kv->page_capacity, count + 1, sizeof(page)));
    LK_TRY(lk_prefix_index_grow(&kv->index, slots));
    kv->epoch++;
    for (size_t i = 0; i < kv->layer_count; i++)
        if (kv->layers[i].capacity < slots)
            LK_TRY(grow_layer(kv->device, &kv->layers[i], slots));
    if (!kv->count)
        *kv->pages = (page){0};
    for (size_t number = count; number > kv->count; number--) {
        kv->pages[number] = (page){0};
        link_page(kv, (uint32_t)number);
    }
    kv->count = count;
    return LK_OK;
}

static size_t pages_in(const lk_kv_pages *kv, size_t bytes)
{
    return lk_min(bytes / page_bytes(kv), LK_NO_SLOT / LK_PAGE_SLOTS);
}

/* By default the cache leaves half of the free memory to others, unless one request needs more. */
static void set_limits(lk_kv_pages *kv)
{
    kv->limit = kv->lone_limit = kv->kept = pages_in(kv, kv->budget);
    if (kv->budget)
        return;
    const size_t bytes = kv->device->backend->free_memory(kv->device);
    kv->limit = pages_in(kv, bytes == SIZE_MAX ? BLIND_BUDGET : bytes / 2);
    kv->lone_limit = pages_in(kv, bytes - bytes / 8);
    kv->kept = lk_min(kv->limit, KEPT_PAGES);
}

/* Sees to it that `wanted` pages can be taken. It grows rather than evict, up to `kept`. */
static lk_status provide(lk_kv_pages *kv, size_t wanted, int alone)
{
    if (wanted <= kv->empty)
        return LK_OK;
    if (!kv->count)
        set_limits(kv);
    const size_t least = lk_max(kv->count - kv->unheld + wanted, kv->count);
    const size_t most = least == kv->count           ? lk_max(kv->kept, least)
                        : least > kv->limit && alone ? kv->lone_limit
                                                     : kv->limit;
    if (least > most)
        return lk_fail(LK_ERR_LIMIT,
                       "the KV cache holds %zu tokens in %zu bytes, and this request needs %zu by "
                       "now; give a larger cache size",
                       most * LK_PAGE_SLOTS, most * page_bytes(kv), least * LK_PAGE_SLOTS);
    const size_t roomy = lk_max(lk_max(2 * kv->count, least + least / 2), FIRST_PAGES);
    for (size_t count = lk_min(roomy, most); count > kv->count; count = (count + least) / 2) {
        const lk_status status = grow_to(kv, count);
        if (status != LK_ERR_MEMORY || count == least)
            return status;
        kv->kept = kv->count; /* the device is full */
    }
    return LK_OK;
}

void lk_kv_pages_reset(lk_kv_pages *kv, size_t budget)
{
    for (size_t i = 0; i < kv->layer_count; i++)
        free_layer(kv->device, &kv->layers[i]);
    free(kv->pages);
    lk_prefix_index_free(&kv->index);
    *kv = (lk_kv_pages){kv->device, kv->layers, kv->layer_count, budget, .epoch = kv->epoch + 1};
}

/* ---- Lists ---- */

lk_status lk_kv_extend(lk_kv_pages *kv, lk_slot_list *list, size_t length, int alone)
{
    if (length <= list->count)
        return LK_OK;
    const size_t wanted = lk_div_up(length - list->count, LK_PAGE_SLOTS);
    LK_TRY(make_room(list, list->count + wanted * LK_PAGE_SLOTS));
    LK_TRY(provide(kv, wanted, alone));
    while (list->count < length) {
        const uint32_t number = kv->pages->next, first = (number - 1) * LK_PAGE_SLOTS;
        for (uint32_t slot = first; slot < first + LK_PAGE_SLOTS; slot++) {
            hold(kv, list, slot);
            lk_prefix_remove(&kv->index, slot);
        }
        kv->pages[number].indexed = 0;
    }
    return LK_OK;
}

lk_status lk_kv_share(lk_kv_pages *kv, lk_slot_list *list, const lk_slot_list *from, size_t count)
{
    LK_TRY(make_room(list, count));
    for (size_t i = 0; i < count; i++)
        hold(kv, list, from->slots[i]);
    return LK_OK;
}

lk_status lk_kv_match(lk_kv_pages *kv, lk_slot_list *list, uint64_t *node, const int32_t *ids,
                      size_t count)
{
    LK_TRY(make_room(list, count));
    for (size_t i = 0; i < count; i++) {
        const uint32_t slot = lk_prefix_find(&kv->index, *node, ids[i]);
        if (slot == LK_NO_SLOT)
            break;
        hold(kv, list, slot);
        *node = kv->index.nodes[slot].id;
    }
    return LK_OK;
}

/* Where the index has a token already, its slot has the same bits, and the path goes on from it. */
void lk_kv_record(lk_kv_pages *kv, const lk_slot_list *list, uint64_t *node, const int32_t *ids,
                  size_t first, size_t end)
{
    for (size_t i = first; i < end; i++) {
        const uint32_t slot = lk_prefix_add(&kv->index, *node, ids[i], list->slots[i]);
        kv->pages[page_of(slot)].indexed = 1;
        *node = kv->index.nodes[slot].id;
    }
}

/* From the end, so that a sequence's first pages, which others are likelier to share, go last. */
void lk_kv_release(lk_kv_pages *kv, lk_slot_list *list)
{
    while (list->count) {
        const uint32_t number = page_of(list->slots[--list->count]);
        if (!--kv->pages[number].references)
            link_page(kv, number);
    }
    free(list->slots);
    *list = (lk_slot_list){0};
}

void lk_kv_forget(lk_kv_pages *kv)
{
    for (uint32_t slot = 0; slot < kv->index.slots; slot++)
        lk_prefix_remove(&kv->index, slot);
}
