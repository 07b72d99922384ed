/* An account of an application's KV cache, kept by calling its `clear`, `trim` and `copy`: which
 * tokens each of its rows has, and how many cells they fill, as a copy shares the original's.
 * A closed row keeps its tokens as a prefix cache, and the least recently used goes first. */
#ifndef LK_ENGINE_ROW_CACHE_H
#define LK_ENGINE_ROW_CACHE_H

#include <logitkit/decoder.h>

typedef struct lk_cached_token {
    int32_t id;
    uint32_t cell;
} lk_cached_token;

typedef struct lk_cached_row {
    lk_cached_token *tokens; /* [capacity] */
    size_t capacity, length;
    size_t announced; /* ids up to here are known, though the row may have yet to read them */
    size_t reserved;  /* it has room to grow to this length; 0 once it is closed */
    uint64_t closed_at;
    int open;
    int spare; /* only within a reorder */
} lk_cached_row;

typedef struct lk_row_cache {
    const lk_decoder_callbacks *callbacks;
    lk_cached_row *rows; /* [callbacks->max_rows] */
    uint64_t clock;

    /* The cells below `cell_count`: each one's references, or else the next free cell. */
    uint32_t *cells;
    size_t cell_count, cell_capacity;
    uint32_t free_cell; /* if used < cell_count */
    size_t used;        /* cells with a reference */
    size_t promised;    /* cells that are reserved, and not used yet */
} lk_row_cache;

void lk_row_cache_free(lk_row_cache *cache);

/* Opens a row that has as much of `prefix` as the cache can give, and room for one token past it.
 * *opened is set whenever a row was opened, even on failure. LK_ERR_LIMIT also asks to wait for an
 * open row that is about to read the same tokens. */
lk_status lk_row_cache_open(lk_row_cache *cache, const lk_prefix *prefix, int reuses,
                            lk_cached_row **opened);
/* Opens a copy of `parent`, and sets *opened likewise. */
lk_status lk_row_cache_fork(lk_row_cache *cache, const lk_cached_row *parent,
                            lk_cached_row **opened);
void lk_row_cache_close(lk_row_cache *cache, lk_cached_row *row);

/* Makes room for an open row's first `length` tokens, and evicts closed rows for that. */
lk_status lk_row_cache_reserve(lk_row_cache *cache, lk_cached_row *row, size_t length);
/* Clears all closed rows. Returns whether any had tokens. */
int lk_row_cache_evict_all(lk_row_cache *cache);

/* These two change only the account, for tokens that are to be fed or were not after all. The room
 * for a push must be reserved. */
void lk_row_cache_push(lk_row_cache *cache, lk_cached_row *row, int32_t id);
void lk_row_cache_pop(lk_row_cache *cache, lk_cached_row *row);

/* These tell the application too. A failure leaves the row empty. */
void lk_row_cache_clear(lk_row_cache *cache, lk_cached_row *row);
lk_status lk_row_cache_trim(lk_row_cache *cache, lk_cached_row *row, size_t length);
lk_status lk_row_cache_copy(lk_row_cache *cache, lk_cached_row *row, const lk_cached_row *from,
                            size_t length);

/* The application's number for a row. */
static inline uint32_t lk_row_cache_number(const lk_row_cache *cache, const lk_cached_row *row)
{
    return (uint32_t)(row - cache->rows);
}

#endif
