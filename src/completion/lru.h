/* An LRU cache, with reference counts, of what is dear to compile: the vocabulary's index, guards
 * and labels. An entry is found by its kind, the entry that it was built on, and a key that holds
 * all else that it depends on. Keys are compared whole. Threads may share the cache: an entry is
 * made outside its lock, and only those who want that same entry wait for it. */
#ifndef LK_COMPLETION_LRU_H
#define LK_COMPLETION_LRU_H

#include "base/span.h"

#include <pthread.h>
#include <stdatomic.h>

/* Starts zeroed. A failure to grow it shows in lk_lru_take(). */
typedef struct lk_lru_key {
    lk_bytes bytes;
    lk_status status;
} lk_lru_key;

/* Adds a field. No two lists of fields give the same key, and NULL differs from an empty field. */
void lk_key_add(lk_lru_key *key, const void *data, size_t size);

typedef struct lk_lru_kind {
    /* After a failure *value, which starts as NULL, is destroyed. */
    lk_status (*make)(const void *context, lk_span key, void **value);
    void (*destroy)(void *value);
} lk_lru_kind;

typedef struct lk_lru_entry {
    void *value; /* NULL while it is being made */
    const lk_lru_kind *kind;
    struct lk_lru_entry *base; /* or NULL. This entry is one of its users */
    lk_bytes key;
    size_t users;
    uint64_t released; /* the cache's clock when its last user left */
    struct lk_lru_entry *next;
} lk_lru_entry;

typedef struct lk_lru {
    size_t capacity; /* the most entries without a user */
    size_t idle;
    atomic_size_t misses;
    uint64_t clock;
    lk_lru_entry *entries;
    pthread_mutex_t lock;
    pthread_cond_t made; /* an entry has got its value, or has failed and is gone */
} lk_lru;

#define LK_LRU_INIT(most)                                                                       \
    {                                                                                           \
        .capacity = (most), .lock = PTHREAD_MUTEX_INITIALIZER, .made = PTHREAD_COND_INITIALIZER \
    }

/* Finds or makes the entry that is built on *held, which may be NULL. On success the caller holds
 * that one in place of *held. Frees the key. */
lk_status lk_lru_take(lk_lru *cache, const lk_lru_kind *kind, lk_lru_key *key, const void *context,
                      lk_lru_entry **held);

/* `entry` may be NULL. */
void lk_lru_release(lk_lru *cache, lk_lru_entry *entry);

/* No entry may be held. */
void lk_lru_free(lk_lru *cache);

#endif
