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

static void release(lk_lru *cache, lk_lru_entry *entry)
{
    leave(cache, entry, ++cache->clock);
    evict(cache);
}

/* Lets go of the lock meanwhile. The new entry takes over the key's bytes, and the caller's hold on
 * its base. */
static lk_status insert(lk_lru *cache, const lk_lru_kind *kind, lk_bytes *key, const void *context,
                        lk_lru_entry **held)
{
    lk_lru_entry *e = lk_alloc(1, sizeof *e);
    if (!e)
        return LK_ERR_MEMORY;
    *e = (lk_lru_entry){NULL, kind, *held, *key, .users = 1, .next = cache->entries};
    cache->entries = e;
    cache->misses++;

    void *value = NULL;
    pthread_mutex_unlock(&cache->lock);
    const lk_status status = kind->make(context, lk_bytes_span(key), &value);
    if (status != LK_OK)
        kind->destroy(value);
    pthread_mutex_lock(&cache->lock);
    pthread_cond_broadcast(&cache->made);

    if (status == LK_OK) {
        e->value = value;
        *key = (lk_bytes){0};
        *held = e;
        return LK_OK;
    }
    lk_lru_entry **link = &cache->entries;
    while (*link != e)
        link = &(*link)->next;
    *link = e->next;
    free(e);
    return status;
}

lk_status lk_lru_take(lk_lru *cache, const lk_lru_kind *kind, lk_lru_key *key, const void *context,
                      lk_lru_entry **held)
{
    lk_status status = key->status;
    lk_lru_entry *e = NULL;
    pthread_mutex_lock(&cache->lock);
    while (status == LK_OK && (e = find(cache, kind, *held, lk_bytes_span(&key->bytes))) &&
           !e->value)
        pthread_cond_wait(&cache->made, &cache->lock);
    if (e) {
        cache->idle -= !e->users++;
        release(cache, *held);
        *held = e;
    } else if (status == LK_OK) {
        status = insert(cache, kind, &key->bytes, context, held);
    }
    pthread_mutex_unlock(&cache->lock);
    free(key->bytes.data);
    return status;
}

void lk_lru_release(lk_lru *cache, lk_lru_entry *entry)
{
    pthread_mutex_lock(&cache->lock);
    release(cache, entry);
    pthread_mutex_unlock(&cache->lock);
}

void lk_lru_free(lk_lru *cache)
{
    cache->capacity = 0;
    evict(cache);
    pthread_cond_destroy(&cache->made);
    pthread_mutex_destroy(&cache->lock);
}
