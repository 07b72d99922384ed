#include "completion/lru.h"

void lk_key_add(lk_lru_key *key, const void *data, size_t size)
{
    const size_t prefix = data ? size : SIZE_MAX;
    if (key->status == LK_OK)
        key->status = lk_bytes_add(&key->bytes, (lk_span){(const char *)&prefix, sizeof prefix});
    if (key->status == LK_OK && data)
        key->status = lk_bytes_add(&key->bytes, (lk_span){data, size});
}

static lk_lru_entry *find(const lk_lru *cache, const lk_lru_kind *kind, const lk_lru_entry *base,
                          lk_span key)
{
    lk_lru_entry *e = cache->entries;
    while (e &&
           !(e->kind == kind && e->base == base && lk_span_equals(lk_bytes_span(&e->key), key)))
        e = e->next;
    return e;
}

/* The new entry takes over the key's bytes, and the caller's hold on its base. */
static lk_status insert(lk_lru *cache, const lk_lru_kind *kind, lk_bytes *key, const void *context,
                        lk_lru_entry **held)
{
    void *value = NULL;
    cache->misses++;
    const lk_status status = kind->make(context, lk_bytes_span(key), &value);
    lk_lru_entry *e = status == LK_OK ? lk_alloc(1, sizeof *e) : NULL;
    if (!e) {
        kind->destroy(value);
        return status == LK_OK ? LK_ERR_MEMORY : status;
    }
    *e = (lk_lru_entry){value, kind, *held, *key, .users = 1, .next = cache->entries};
    *key = (lk_bytes){0};
    *held = cache->entries = e;
    return LK_OK;
}

lk_status lk_lru_take(lk_lru *cache, const lk_lru_kind *kind, lk_lru_key *key, const void *context,
                      lk_lru_entry **held)
{
    lk_status status = key->status;
    lk_lru_entry *e = status == LK_OK ? find(cache, kind, *held, lk_bytes_span(&key->bytes)) : NULL;
    if (e) {
        cache->idle -= !e->users++;
        lk_lru_release(cache, *held);
        *held = e;
    } else if (status == LK_OK) {
        status = insert(cache, kind, &key->bytes, context, held);
    }
    free(key->bytes.data);
    return status;
}

static void leave(lk_lru *cache, lk_lru_entry *e, uint64_t time)
{
    if (e && !--e->users) {
        e->released = time;
        cache->idle++;
    }
}

static void evict(lk_lru *cache)
{
    while (cache->idle > cache->capacity) {
        lk_lru_entry **oldest = NULL;
        for (lk_lru_entry **link = &cache->entries; *link; link = &(*link)->next)
            if (!(*link)->users && (!oldest || (*link)->released < (*oldest)->released))
                oldest = link;
        if (!oldest)
            return;
        lk_lru_entry *e = *oldest;
        *oldest = e->next;
        cache->idle--;
        e->kind->destroy(e->value);
        leave(cache, e->base, e->released);
        free(e->key.data);
        free(e);
    }
}

void lk_lru_release(lk_lru *cache, lk_lru_entry *entry)
{
    leave(cache, entry, ++cache->clock);
    evict(cache);
}

void lk_lru_free(lk_lru *cache)
{
    cache->capacity = 0;
    evict(cache);
}
