/* A decoder over the first form of callbacks, with static batching: the rows that are opened before
 * a step make one prefill, and no others join until all of them are closed. */
#include "base/memory.h"
#include "engine/callbacks.h"

typedef struct batch_decoder {
    lk_host_decoder host;
    lk_opening *openings; /* of the batch's rows 0, width, 2 * width and so on */
    lk_prefix *prefixes;  /* scratch space for as many */
    uint8_t *open;        /* [count * width] */
    size_t count, width, open_count;
    size_t opening_room, prefix_room, open_room;
    int started;
} batch_decoder;

static lk_status open_row(lk_decoder *decoder, uint32_t row, lk_opening *opening)
{
    batch_decoder *b = (batch_decoder *)decoder;
    if (opening->reorders && !b->host.callbacks.reorder)
        return lk_fail(LK_ERR_UNSUPPORTED,
                       "this decoder has no reorder callback, which beams need");
    if (!b->open_count)
        b->started = 0, b->count = 0, b->width = opening->width;
    if (b->started || opening->width != b->width)
        return lk_fail(LK_ERR_LIMIT, "a batch of other rows is running");
    const size_t count = row / b->width + 1;
    LK_TRY(lk_reserve(&b->openings, &b->opening_room, count, sizeof *b->openings));
    LK_TRY(lk_reserve(&b->prefixes, &b->prefix_room, count, sizeof *b->prefixes));
    LK_TRY(lk_reserve(&b->open, &b->open_room, count * b->width, sizeof *b->open));
    opening->length = opening->prefix.count;
    b->openings[count - 1] = *opening;
    b->count = count;
    memset(b->open + row, 1, b->width);
    b->open_count += b->width;
    return LK_OK;
}

static lk_status fork_row(lk_decoder *decoder, uint32_t row, uint32_t parent, size_t length)
{
    (void)decoder, (void)row, (void)parent, (void)length; /* the prefill makes the copies */
    return LK_OK;
}

static lk_status reserve(lk_decoder *decoder, uint32_t row, size_t length)
{
    (void)decoder, (void)row, (void)length; /* the prefill is told the most steps */
    return LK_OK;
}

/* Before the batch starts, only its last rows are closed. */
static void close_row(lk_decoder *decoder, uint32_t row)
{
    batch_decoder *b = (batch_decoder *)decoder;
    if (row >= b->count * b->width || !b->open[row])
        return;
    b->open[row] = 0;
    b->open_count--;
}

/* The most rows in succession that always have one prefix, as the samples of a prompt do. */
static size_t common_copies(const batch_decoder *b, size_t count)
{
    size_t copies = count;
    for (size_t i = 1; i < count; i++) {
        for (size_t other = b->openings[i].copies_last ? 0 : i; other;) { /* Euclid's algorithm */
            const size_t rest = copies % other;
            copies = other;
            other = rest;
        }
    }
    return lk_max(copies, 1);
}

static lk_status prefill(lk_decoder *decoder)
{
    batch_decoder *b = (batch_decoder *)decoder;
    if (b->started)
        return LK_OK;
    const size_t count = b->open_count / b->width, copies = common_copies(b, count);
    size_t max_steps = 0;
    for (size_t i = 0; i < count; i++) {
        const lk_opening *opening = &b->openings[i];
        b->prefixes[i / copies] = opening->prefix;
        max_steps = lk_max(max_steps, opening->max_length - opening->length);
    }
    b->started = 1;
    return b->host.callbacks.prefill(b->host.callbacks.user, b->prefixes, count / copies,
                                     copies * b->width, max_steps);
}

static lk_status fetch(lk_host_decoder *host, lk_memory from, void *to, size_t count)
{
    LK_TRY(lk_host_fetch(host, from, to, count));
    for (size_t i = 0; i < count; i++)
        host->rows[i] = host->cursors[i].row;
    return LK_OK;
}

static lk_status step(lk_decoder *decoder, size_t inputs, size_t outputs)
{
    lk_host_decoder *host = (lk_host_decoder *)decoder;
    const float *logits = NULL;
    LK_TRY(fetch(host, decoder->tokens, host->tokens, inputs));
    LK_TRY(host->callbacks.step(host->callbacks.user, host->rows, host->tokens, inputs, &logits));
    return lk_host_write_logits(host, logits, outputs);
}

static lk_status reorder(lk_decoder *decoder, size_t count)
{
    lk_host_decoder *host = (lk_host_decoder *)decoder;
    if (!host->callbacks.reorder)
        return lk_fail(LK_ERR_UNSUPPORTED, "this decoder has no reorder callback");
    LK_TRY(fetch(host, decoder->parents, host->parents, count));
    for (size_t i = 0; i < count; i++)
        host->parents[i] = host->rows[host->parents[i]];
    return host->callbacks.reorder(host->callbacks.user, host->rows, host->parents, count);
}

static lk_status rewind_row(lk_decoder *decoder, uint32_t row, size_t length)
{
    const batch_decoder *b = (batch_decoder *)decoder;
    const lk_decoder_callbacks *callbacks = &b->host.callbacks;
    if (!callbacks->rewind)
        return lk_fail(LK_ERR_UNSUPPORTED, "this decoder has no rewind callback");
    return callbacks->rewind(callbacks->user, row, length - b->openings[row / b->width].length);
}

static void destroy(lk_decoder *decoder)
{
    batch_decoder *b = (batch_decoder *)decoder;
    free(b->openings);
    free(b->prefixes);
    free(b->open);
    lk_host_destroy(decoder);
}

static const lk_decoder_ops ops = {.open = open_row,
                                   .fork = fork_row,
                                   .reserve = reserve,
                                   .close = close_row,
                                   .prepare = lk_host_prepare,
                                   .start = prefill,
                                   .forward = step,
                                   .reorder = reorder,
                                   .rewind = rewind_row,
                                   .destroy = destroy};

lk_status lk_batch_decoder_create(const lk_decoder_callbacks *callbacks, lk_host_decoder **host)
{
    LK_TRY(LK_NEED(callbacks->prefill));
    LK_TRY(LK_NEED(callbacks->step));
    batch_decoder *b = lk_alloc(1, sizeof *b);
    if (!b)
        return LK_ERR_MEMORY;
    b->host.base =
        (lk_decoder){.ops = &ops, .max_rows = LK_MAX_ROWS, .rewinds = callbacks->rewind != NULL};
    *host = &b->host;
    return LK_OK;
}
