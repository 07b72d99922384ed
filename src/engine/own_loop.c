/* The public calls for an application's own loop: a static batch of a decoder's rows. */
#include "base/memory.h"
#include "engine/decoder.h"

/* Positions of a row. */
typedef struct row_state {
    size_t prefix, length, max_length;
    size_t shared; /* those that a reorder may have given to other rows */
} row_state;

typedef struct lk_own_loop {
    size_t row_count, copies;
    row_state *rows;
    /* Scratch space for a step's inputs. */
    lk_cursor *cursors;
    int32_t *tokens;
    uint32_t *parents;
} own_loop;

void lk_decoder_drop_loop(lk_decoder *decoder)
{
    own_loop *loop = decoder->loop;
    if (!loop)
        return;
    for (size_t row = loop->row_count; row--;)
        decoder->ops->close(decoder, (uint32_t)row);
    free(loop->rows);
    free(loop->cursors);
    free(loop->tokens);
    free(loop->parents);
    free(loop);
    decoder->loop = NULL;
}

/* Runs the inputs in the scratch space, if there are any. */
static lk_status run(lk_decoder *decoder, const int32_t *tokens, size_t inputs, size_t outputs)
{
    LK_TRY(lk_decoder_prepare(decoder, inputs, outputs));
    LK_TRY(lk_decoder_start(decoder));
    if (!inputs)
        return LK_OK;
    LK_TRY(lk_decoder_write_inputs(decoder, tokens, decoder->loop->cursors, inputs));
    return lk_decoder_run(decoder, inputs, outputs, NULL, 0);
}

static lk_status open_rows(lk_decoder *decoder, const lk_prefix *prefixes, size_t max_steps)
{
    const own_loop *loop = decoder->loop;
    for (uint32_t row = 0; row < loop->row_count; row += (uint32_t)loop->copies) {
        const lk_prefix *prefix = &prefixes[row / loop->copies];
        lk_opening opening = {*prefix, loop->copies,
                              .max_length =
                                  lk_min(lk_add(prefix->count, max_steps), decoder->context)};
        LK_TRY(decoder->ops->open(decoder, row, &opening));
        LK_TRY(decoder->ops->reserve(decoder, row, prefix->count));
        loop->rows[row] =
            (row_state){prefix->count, opening.length, opening.max_length, prefix->count};
    }
    return LK_OK;
}

/* Reads each prefix once, as its first row, in chunks that span prefixes. */
static lk_status read_prefixes(lk_decoder *decoder, const lk_prefix *prefixes, size_t chunk)
{
    const own_loop *loop = decoder->loop;
    size_t count = 0;
    for (uint32_t row = 0; row < loop->row_count; row += (uint32_t)loop->copies) {
        for (row_state *r = &loop->rows[row]; r->length < r->prefix; r->length++, count++) {
            if (count == chunk) {
                LK_TRY(run(decoder, loop->tokens, count, 0));
                count = 0;
            }
            loop->tokens[count] = prefixes[row / loop->copies].ids[r->length];
            loop->cursors[count] = (lk_cursor){row, (uint32_t)r->length};
        }
    }
    return count ? run(decoder, loop->tokens, count, 0) : LK_OK;
}

static lk_status prefill(lk_decoder *decoder, const lk_prefix *prefixes, size_t rows, size_t copies,
                         size_t max_steps)
{
    own_loop *loop = decoder->loop = lk_alloc(1, sizeof *loop);
    const size_t chunk = lk_decoder_step_tokens(decoder);
    const size_t room = decoder->max_inputs ? lk_max(rows, chunk) : rows;
    if (!loop || !(loop->rows = lk_alloc(rows, sizeof *loop->rows)) ||
        !(loop->cursors = lk_alloc(room, sizeof *loop->cursors)) ||
        !(loop->tokens = lk_alloc(room, sizeof *loop->tokens)) ||
        !(loop->parents = lk_alloc(rows, sizeof *loop->parents)))
        return LK_ERR_MEMORY;
    loop->row_count = rows;
    loop->copies = copies;
    decoder->alone = 1;
    LK_TRY(open_rows(decoder, prefixes, max_steps));
    LK_TRY(read_prefixes(decoder, prefixes, chunk));
    for (uint32_t row = 0; row < rows; row++) {
        const uint32_t first = (uint32_t)(row - row % copies);
        loop->rows[row] = loop->rows[first];
        if (row != first)
            LK_TRY(decoder->ops->fork(decoder, row, first, loop->rows[row].prefix));
    }
    for (uint32_t row = 0; row < rows; row++)
        LK_TRY(decoder->ops->reserve(decoder, row, loop->rows[row].prefix + 1));
    LK_TRY(lk_decoder_prepare(decoder, rows, rows));
    return lk_decoder_start(decoder);
}

lk_status lk_decoder_prefill(lk_decoder *decoder, const lk_prefix *prefixes, size_t count,
                             size_t copies, size_t max_steps)
{
    const size_t rows = lk_mul(count, copies);
    LK_TRY(LK_NEED(decoder));
    LK_TRY(LK_NEED(prefixes));
    LK_TRY(lk_check_count("count * copies", rows, LK_MAX_ROWS));
    LK_TRY(lk_check_count("max_steps", max_steps, SIZE_MAX));
    LK_TRY(lk_decoder_check_rows(decoder, rows));
    for (size_t i = 0; i < count; i++)
        LK_TRY(lk_decoder_check_prefix(decoder, &prefixes[i]));
    LK_TRY(lk_decoder_check_idle(decoder));

    lk_decoder_drop_loop(decoder);
    const lk_status status = prefill(decoder, prefixes, rows, copies, max_steps);
    if (status != LK_OK)
        lk_decoder_drop_loop(decoder);
    return status;
}

static lk_status check_row(const lk_decoder *decoder, uint32_t row)
{
    const size_t count = decoder->loop ? decoder->loop->row_count : 0;
    if (row >= count)
        return lk_fail(LK_ERR_ARGUMENT, "there is no row %u: the decoder holds %zu", row, count);
    return LK_OK;
}

static lk_status check_rows(const lk_decoder *decoder, const uint32_t *rows, size_t count)
{
    LK_TRY(LK_NEED(decoder));
    LK_TRY(LK_NEED(rows));
    LK_TRY(lk_check_count("count", count, LK_MAX_ROWS));
    for (size_t i = 0; i < count; i++) {
        LK_TRY(check_row(decoder, rows[i]));
        if (i && rows[i] <= rows[i - 1])
            return lk_fail(LK_ERR_ARGUMENT, "row %u follows row %u; expected rising order", rows[i],
                           rows[i - 1]);
    }
    return LK_OK;
}

lk_status lk_decoder_step(lk_decoder *decoder, const uint32_t *rows, const int32_t *tokens,
                          size_t count, float *logits)
{
    LK_TRY(check_rows(decoder, rows, count));
    LK_TRY(lk_decoder_check_ids(decoder, tokens, count));
    LK_TRY(LK_NEED(logits));
    const own_loop *loop = decoder->loop;
    for (size_t i = 0; i < count; i++) {
        const row_state *r = &loop->rows[rows[i]];
        if (r->length == r->max_length)
            return lk_fail(LK_ERR_LIMIT, "row %u has taken all of its %zu steps", rows[i],
                           r->length - r->prefix);
        LK_TRY(decoder->ops->reserve(decoder, rows[i], r->length + 1));
        loop->cursors[i] = (lk_cursor){rows[i], (uint32_t)r->length};
    }
    LK_TRY(run(decoder, tokens, count, count));
    for (size_t i = 0; i < count; i++)
        loop->rows[rows[i]].length++;
    return lk_read(decoder->device, decoder->logits, logits,
                   count * decoder->vocab * sizeof *logits);
}

/* A parent need not be among `rows`, so every row is listed, and the others stay as they are. */
lk_status lk_decoder_reorder(lk_decoder *decoder, const uint32_t *rows, const uint32_t *parents,
                             size_t count)
{
    LK_TRY(check_rows(decoder, rows, count));
    LK_TRY(LK_NEED(parents));
    const own_loop *loop = decoder->loop;
    const size_t all = loop->row_count;
    for (uint32_t row = 0; row < all; row++) {
        loop->cursors[row] = (lk_cursor){row, (uint32_t)loop->rows[row].length};
        loop->parents[row] = row;
    }
    for (size_t i = 0; i < count; i++) {
        LK_TRY(check_row(decoder, parents[i]));
        if (rows[i] / loop->copies != parents[i] / loop->copies ||
            loop->rows[rows[i]].length != loop->rows[parents[i]].length)
            return lk_fail(LK_ERR_ARGUMENT,
                           "row %u cannot continue row %u: their prefix or step differs", rows[i],
                           parents[i]);
        loop->parents[rows[i]] = parents[i];
    }
    for (size_t i = 0; i < count; i++)
        loop->rows[rows[i]].shared = loop->rows[parents[i]].shared = loop->rows[rows[i]].length;
    LK_TRY(lk_decoder_prepare(decoder, all, all));
    LK_TRY(lk_write(decoder->device, decoder->cursors, loop->cursors, all * sizeof(lk_cursor)));
    LK_TRY(lk_write(decoder->device, decoder->parents, loop->parents, all * sizeof(uint32_t)));
    return lk_decoder_run(decoder, 0, all, NULL, 1);
}

lk_status lk_decoder_rewind(lk_decoder *decoder, uint32_t row, size_t steps)
{
    LK_TRY(LK_NEED(decoder));
    LK_TRY(check_row(decoder, row));
    row_state *r = &decoder->loop->rows[row];
    const size_t length = lk_add(r->prefix, steps);
    if (length < r->shared || length > r->length)
        return lk_fail(LK_ERR_ARGUMENT, "cannot rewind row %u to step %zu; expected %zu to %zu",
                       row, steps, r->shared - r->prefix, r->length - r->prefix);
    if (length < r->length)
        LK_TRY(decoder->ops->rewind(decoder, row, length));
    r->length = length;
    return LK_OK;
}
