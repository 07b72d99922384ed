#include "engine/row_cache.h"

#include "base/memory.h"

/* A copy may move a whole row's keys and values, and a wait holds up the queue for a step. Neither
 * is done to spare fewer tokens than this. */
enum { MIN_GAIN = 16 };

void lk_row_cache_free(lk_row_cache *cache)
{
    for (size_t i = 0; i < cache->callbacks->max_rows; i++)
        free(cache->rows[i].tokens);
    free(cache->cells);
}

/* ---- Cells ---- */

static void set_extent(lk_row_cache *cache, lk_cached_row *row, size_t length, size_t reserved)
{
    cache->promised -= lk_max(row->reserved, row->length) - row->length;
    cache->promised += lk_max(reserved, length) - length;
    row->length = length;
    row->reserved = reserved;
}

void lk_row_cache_push(lk_row_cache *cache, lk_cached_row *row, int32_t id)
{
    uint32_t cell = cache->free_cell;
    if (cache->used++ < cache->cell_count)
        cache->free_cell = cache->cells[cell];
    else
        cell = (uint32_t)cache->cell_count++;
    cache->cells[cell] = 1;
    row->tokens[row->length] = (lk_cached_token){id, cell};
    set_extent(cache, row, row->length + 1, row->reserved);
}

void lk_row_cache_pop(lk_row_cache *cache, lk_cached_row *row)
{
    const uint32_t cell = row->tokens[row->length - 1].cell;
    if (!--cache->cells[cell]) {
        cache->cells[cell] = cache->free_cell;
        cache->free_cell = cell;
        cache->used--;
    }
    set_extent(cache, row, row->length - 1, row->reserved);
}

/* ---- The application's calls ---- */

static void drop_tail(lk_row_cache *cache, lk_cached_row *row, size_t length)
{
    const size_t reserved = row->reserved, used = cache->used, dropped = row->length - length;
    while (row->length > length)
        lk_row_cache_pop(cache, row);
    /* A cell that another row still has is no room for this one. */
    const size_t shared = dropped - (used - cache->used);
    set_extent(cache, row, length, reserved - lk_min(shared, reserved));
    row->announced = 0;
}

static void wipe(lk_row_cache *cache, lk_cached_row *row)
{
    drop_tail(cache, row, 0);
    cache->callbacks->clear(cache->callbacks->user, lk_row_cache_number(cache, row));
}

void lk_row_cache_clear(lk_row_cache *cache, lk_cached_row *row)
{
    if (row->length)
        wipe(cache, row);
}

lk_status lk_row_cache_trim(lk_row_cache *cache, lk_cached_row *row, size_t length)
{
    if (!length) {
        lk_row_cache_clear(cache, row);
        return LK_OK;
    }
    const lk_status status =
        cache->callbacks->trim(cache->callbacks->user, lk_row_cache_number(cache, row), length);
    if (status == LK_OK)
        drop_tail(cache, row, length);
    else
        wipe(cache, row);
    return status;
}

lk_status lk_row_cache_copy(lk_row_cache *cache, lk_cached_row *row, const lk_cached_row *from,
                            size_t length)
{
    const size_t reserved = row->reserved;
    lk_row_cache_clear(cache, row);
    if (!length)
        return LK_OK;
    LK_TRY(lk_reserve(&row->tokens, &row->capacity, length, sizeof *row->tokens));
    const lk_status status =
        cache->callbacks->copy(cache->callbacks->user, lk_row_cache_number(cache, row),
                               lk_row_cache_number(cache, from), length);
    if (status != LK_OK) {
        wipe(cache, row);
        return status;
    }
    for (size_t i = 0; i < length; i++) {
        row->tokens[i] = from->tokens[i];
        cache->cells[row->tokens[i].cell]++;
    }
    set_extent(cache, row, length, reserved);
    return LK_OK;
}

/* ---- Room ---- */

/* The closed row with tokens that was closed first, or NULL. */
static lk_cached_row *least_recent(const lk_row_cache *cache)
{
    lk_cached_row *found = NULL;
    for (size_t i = 0; i < cache->callbacks->max_rows; i++) {
        lk_cached_row *row = &cache->rows[i];
        if (!row->open && row->length && (!found || row->closed_at < found->closed_at))
            found = row;
    }
    return found;
}

/* The closed row that is best to overwrite. */
static lk_status find_vacant(const lk_row_cache *cache, lk_cached_row **vacant)
{
    for (size_t i = 0; i < cache->callbacks->max_rows; i++)
        if (!cache->rows[i].open && !cache->rows[i].length) {
            *vacant = &cache->rows[i];
            return LK_OK;
        }
    if (!(*vacant = least_recent(cache)))
        return lk_fail(LK_ERR_LIMIT, "all of the decoder's %zu rows are in use",
                       cache->callbacks->max_rows);
    return LK_OK;
}

lk_status lk_row_cache_reserve(lk_row_cache *cache, lk_cached_row *row, size_t length)
{
    const size_t has = lk_max(row->reserved, row->length), limit = cache->callbacks->cache_tokens;
    if (length <= has)
        return LK_OK;
    const size_t wanted = cache->promised + length - has;
    while (cache->used + wanted > lk_min(limit ? limit : SIZE_MAX, UINT32_MAX)) {
        lk_cached_row *victim = least_recent(cache);
        if (!victim)
            return lk_fail(LK_ERR_LIMIT, "%zu tokens are to be cached, but the decoder holds %zu",
                           cache->used + wanted, limit ? limit : UINT32_MAX);
        wipe(cache, victim);
    }
    LK_TRY(lk_reserve(&row->tokens, &row->capacity, length, sizeof *row->tokens));
    LK_TRY(lk_reserve(&cache->cells, &cache->cell_capacity, cache->used + wanted,
                      sizeof *cache->cells));
    set_extent(cache, row, row->length, length);
    return LK_OK;
}

int lk_row_cache_evict_all(lk_row_cache *cache)
{
    int evicted = 0;
    for (size_t i = 0; i < cache->callbacks->max_rows; i++)
        if (!cache->rows[i].open && cache->rows[i].length) {
            wipe(cache, &cache->rows[i]);
            evicted = 1;
        }
    return evicted;
}

/* ---- Opening and closing ---- */

typedef struct match {
    lk_cached_row *row;
    size_t length;
} match;

/* The longest beginnings of a prefix that can be had. */
typedef struct matches {
    match taken;   /* by taking over a closed row */
    match copied;  /* by a copy */
    size_t coming; /* by a copy, once an open row has read on */
} matches;

static matches find_matches(const lk_row_cache *cache, const lk_prefix *prefix,
                            const lk_cached_row *vacant)
{
    const lk_decoder_callbacks *callbacks = cache->callbacks;
    matches best = {0};
    for (size_t i = 0; i < callbacks->max_rows; i++) {
        lk_cached_row *row = &cache->rows[i];
        const size_t end = lk_min(prefix->count, lk_max(row->length, row->announced));
        size_t known = 0;
        while (known < end && row->tokens[known].id == prefix->ids[known])
            known++;
        const size_t length = lk_min(known, row->length);

        /* A row that would lose most of its tokens stays for the request that may come back. */
        const int expendable =
            row == vacant || 2 * length >= row->length || (!callbacks->copy && length >= MIN_GAIN);
        if (!row->open && expendable && length > best.taken.length)
            best.taken = (match){row, length};
        if (callbacks->copy && (callbacks->trim || length == row->length) &&
            length > best.copied.length)
            best.copied = (match){row, length};
        if (callbacks->copy && callbacks->trim)
            best.coming = lk_max(best.coming, known);
    }
    return best;
}

lk_status lk_row_cache_open(lk_row_cache *cache, const lk_prefix *prefix, int reuses,
                            lk_cached_row **opened)
{
    lk_cached_row *row;
    LK_TRY(find_vacant(cache, &row));
    const matches best = reuses ? find_matches(cache, prefix, row) : (matches){0};
    const int copies = best.copied.length >= best.taken.length + MIN_GAIN;
    if (best.coming >= lk_max(best.copied.length, best.taken.length) + MIN_GAIN)
        return lk_fail(LK_ERR_LIMIT, "another row is about to read the same prefix");

    /* If the application cannot give the tokens after all, the row is empty and reads them. */
    if (copies) {
        (void)lk_row_cache_copy(cache, row, best.copied.row, best.copied.length);
    } else {
        row = best.taken.row ? best.taken.row : row;
        (void)lk_row_cache_trim(cache, row, best.taken.length);
    }
    row->open = 1;
    *opened = row;
    LK_TRY(lk_row_cache_reserve(cache, row, prefix->count + 1));
    for (size_t i = row->length; i < prefix->count; i++)
        row->tokens[i].id = prefix->ids[i];
    row->announced = prefix->count;
    return LK_OK;
}

lk_status lk_row_cache_fork(lk_row_cache *cache, const lk_cached_row *parent,
                            lk_cached_row **opened)
{
    lk_cached_row *row;
    LK_TRY(find_vacant(cache, &row));
    row->open = 1;
    *opened = row;
    return lk_row_cache_copy(cache, row, parent, parent->length);
}

void lk_row_cache_close(lk_row_cache *cache, lk_cached_row *row)
{
    set_extent(cache, row, row->length, 0);
    row->announced = 0;
    row->open = 0;
    row->closed_at = ++cache->clock;
    if (!cache->callbacks->trim)
        lk_row_cache_clear(cache, row);
}
