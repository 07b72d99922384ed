/* A decoder over the callbacks `feed`, `clear`, `trim` and `copy`, whose rows come and go at any
 * step. Each of the engine's rows is mapped to one of the application's, so that it can take over
 * a row that has its tokens: a closed row's prefix, or in a reorder its parent's. */
#include "base/memory.h"
#include "engine/callbacks.h"
#include "engine/row_cache.h"

typedef struct row_decoder {
    lk_host_decoder host;
    lk_row_cache cache;
    lk_cached_row **map; /* [map_count], by the engine's number; NULL unless that row is open */
    size_t map_count, map_capacity;
    lk_cached_row rows[];
} row_decoder;

static lk_status grow_map(row_decoder *d, uint32_t row)
{
    LK_TRY(lk_reserve((void *)&d->map, &d->map_capacity, (size_t)row + 1, sizeof(lk_cached_row *)));
    while (d->map_count <= row)
        d->map[d->map_count++] = NULL;
    return LK_OK;
}

static lk_status need_copy(const row_decoder *d)
{
    if (!d->host.callbacks.copy)
        return lk_fail(LK_ERR_UNSUPPORTED,
                       "this decoder has no copy callback, which beams and copies of a row need");
    return LK_OK;
}

/* Only a failed callback leaves a row shorter than its caller has counted. */
static lk_status check_length(const row_decoder *d, uint32_t row, size_t length)
{
    if (d->map[row]->length != length)
        return lk_fail(LK_ERR_ARGUMENT, "row %u has %zu tokens, not %zu, as a callback has failed",
                       row, d->map[row]->length, length);
    return LK_OK;
}

static lk_status open_row(lk_decoder *decoder, uint32_t row, lk_opening *opening)
{
    row_decoder *d = (row_decoder *)decoder;
    if (opening->width > 1)
        LK_TRY(need_copy(d));
    LK_TRY(grow_map(d, row));
    LK_TRY(lk_row_cache_open(&d->cache, &opening->prefix, opening->reuses, &d->map[row]));
    opening->length = opening->cached = d->map[row]->length;
    return LK_OK;
}

static lk_status fork_row(lk_decoder *decoder, uint32_t row, uint32_t parent, size_t length)
{
    row_decoder *d = (row_decoder *)decoder;
    LK_TRY(need_copy(d));
    LK_TRY(check_length(d, parent, length));
    LK_TRY(grow_map(d, row));
    return lk_row_cache_fork(&d->cache, d->map[parent], &d->map[row]);
}

static lk_status reserve(lk_decoder *decoder, uint32_t row, size_t length)
{
    row_decoder *d = (row_decoder *)decoder;
    return lk_row_cache_reserve(&d->cache, d->map[row], length);
}

static void close_row(lk_decoder *decoder, uint32_t row)
{
    row_decoder *d = (row_decoder *)decoder;
    if (row >= d->map_count || !d->map[row])
        return;
    lk_row_cache_close(&d->cache, d->map[row]);
    d->map[row] = NULL;
}

/* Lists the inputs for `feed`, and enters them in the account. The outputs move from the front to
 * the end, which puts each row's tokens in their order. */
static lk_status list_inputs(row_decoder *d, size_t inputs, size_t outputs, int32_t *tokens,
                             size_t *listed)
{
    for (*listed = 0; *listed < inputs; ++*listed) {
        const size_t input = (*listed + outputs) % inputs;
        const lk_cursor cursor = d->host.cursors[input];
        lk_cached_row *row = d->map[cursor.row];
        LK_TRY(check_length(d, cursor.row, cursor.position));
        LK_TRY(lk_row_cache_reserve(&d->cache, row, row->length + 1));
        lk_row_cache_push(&d->cache, row, d->host.tokens[input]);
        d->host.rows[*listed] = lk_row_cache_number(&d->cache, row);
        tokens[*listed] = d->host.tokens[input];
    }
    return LK_OK;
}

static lk_status forward(lk_decoder *decoder, size_t inputs, size_t outputs)
{
    row_decoder *d = (row_decoder *)decoder;
    lk_host_decoder *host = &d->host;
    int32_t *tokens = (int32_t *)host->parents;
    const float *logits = NULL;
    size_t listed;
    LK_TRY(lk_host_fetch(host, decoder->tokens, host->tokens, inputs));
    lk_status status = list_inputs(d, inputs, outputs, tokens, &listed);
    if (status == LK_OK)
        do
            status = host->callbacks.feed(host->callbacks.user, host->rows, tokens, inputs, outputs,
                                          &logits);
        while (status == LK_ERR_LIMIT && lk_row_cache_evict_all(&d->cache));
    if (status == LK_OK)
        return outputs ? lk_host_write_logits(host, logits, outputs) : LK_OK;

    /* A full cache has left the rows as they were. After other failures their state is unknown. */
    for (size_t i = 0; i < listed; i++)
        if (status == LK_ERR_LIMIT)
            lk_row_cache_pop(&d->cache, &d->rows[host->rows[i]]);
        else
            lk_row_cache_clear(&d->cache, &d->rows[host->rows[i]]);
    return status;
}

/* An input that leaves its row makes that row spare. A parent's first child takes the parent's row
 * over if it is spare, and only the further children are copies, into the rows that are left. */
static lk_status reorder(lk_decoder *decoder, size_t count)
{
    row_decoder *d = (row_decoder *)decoder;
    LK_TRY(lk_host_fetch(&d->host, decoder->parents, d->host.parents, count));
    const lk_cursor *cursors = d->host.cursors;
    const uint32_t *parents = d->host.parents;
    uint32_t *next = d->host.rows; /* the application's row for each input */
    const uint32_t undecided = UINT32_MAX;

    for (size_t i = 0; i < count; i++)
        if (parents[i] != i)
            LK_TRY(need_copy(d));
    for (size_t i = 0; i < count; i++)
        d->map[cursors[i].row]->spare = parents[i] != i;
    for (size_t i = 0; i < count; i++) {
        lk_cached_row *parent = d->map[cursors[parents[i]].row];
        const int takes = parents[i] == i || parent->spare;
        next[i] = takes ? lk_row_cache_number(&d->cache, parent) : undecided;
        parent->spare = 0;
    }
    lk_status status = LK_OK;
    for (size_t i = 0, donor = 0; i < count; i++) {
        if (next[i] != undecided)
            continue;
        while (!d->map[cursors[donor].row]->spare)
            donor++;
        lk_cached_row *row = d->map[cursors[donor++].row];
        const lk_cached_row *parent = d->map[cursors[parents[i]].row];
        next[i] = lk_row_cache_number(&d->cache, row);
        if (status == LK_OK)
            status = lk_row_cache_copy(&d->cache, row, parent, parent->length);
        else
            lk_row_cache_clear(&d->cache, row);
    }
    for (size_t i = 0; i < count; i++)
        d->map[cursors[i].row] = &d->rows[next[i]];
    return status;
}

static lk_status rewind_row(lk_decoder *decoder, uint32_t row, size_t length)
{
    row_decoder *d = (row_decoder *)decoder;
    if (!decoder->rewinds)
        return lk_fail(LK_ERR_UNSUPPORTED, "this decoder has no trim callback");
    if (length > d->map[row]->length)
        return check_length(d, row, length);
    return lk_row_cache_trim(&d->cache, d->map[row], length);
}

static void limit_cache(lk_decoder *decoder, size_t bytes)
{
    (void)bytes; /* the memory is the application's */
    (void)lk_row_cache_evict_all(&((row_decoder *)decoder)->cache);
}

static void destroy(lk_decoder *decoder)
{
    row_decoder *d = (row_decoder *)decoder;
    lk_row_cache_free(&d->cache);
    free((void *)d->map);
    lk_host_destroy(decoder);
}

static const lk_decoder_ops ops = {.open = open_row,
                                   .fork = fork_row,
                                   .reserve = reserve,
                                   .close = close_row,
                                   .prepare = lk_host_prepare,
                                   .forward = forward,
                                   .reorder = reorder,
                                   .rewind = rewind_row,
                                   .limit_cache = limit_cache,
                                   .destroy = destroy};

static lk_status check_callbacks(const lk_decoder_callbacks *callbacks)
{
    LK_TRY(LK_NEED(callbacks->feed));
    LK_TRY(LK_NEED(callbacks->clear));
    if (callbacks->prefill || callbacks->step || callbacks->reorder || callbacks->rewind)
        return lk_fail(LK_ERR_ARGUMENT, "with feed, leave prefill, step, reorder and rewind NULL");
    if (callbacks->start_token >= 0)
        return lk_fail(LK_ERR_UNSUPPORTED, "start_token is set, but feed has no encoder's input; "
                                           "use prefill and step");
    LK_TRY(lk_check_count("max_rows", callbacks->max_rows, LK_MAX_ROWS));
    if (callbacks->max_inputs < callbacks->max_rows)
        return lk_fail(LK_ERR_ARGUMENT, "max_inputs is %zu; expected at least max_rows, %zu",
                       callbacks->max_inputs, callbacks->max_rows);
    return LK_OK;
}

lk_status lk_row_decoder_create(const lk_decoder_callbacks *callbacks, lk_host_decoder **host)
{
    LK_TRY(check_callbacks(callbacks));
    row_decoder *d = lk_alloc(1, sizeof *d + callbacks->max_rows * sizeof *d->rows);
    if (!d)
        return LK_ERR_MEMORY;
    d->host.callbacks = *callbacks;
    d->host.base = (lk_decoder){.ops = &ops,
                                .max_rows = callbacks->max_rows,
                                .max_inputs = callbacks->max_inputs,
                                .rewinds = callbacks->trim != NULL};
    d->cache = (lk_row_cache){.callbacks = &d->host.callbacks, .rows = d->rows};
    *host = &d->host;
    return LK_OK;
}
