/* A runner's rows: their slots in the paged KV cache, the prefixes that they find there, and the
 * device's slot tables. An encoder's source takes slots too, for the keys and values of
 * cross-attention. */
#include "base/map.h"
#include "base/memory.h"
#include "model/runner.h"

#define TABLE_UNIT 64 /* positions: a tile of attention */

/* Gives a table at least that many rows and positions. It takes room to grow up to `longest`, but
 * not much past that, as kernels choose their shapes by the stride. */
static lk_status fit_table(lk_runner *runner, lk_slot_table *table, size_t row, size_t positions,
                           size_t longest)
{
    lk_device *device = runner->base.device;
    const size_t rows = table->stride ? table->slots.size / sizeof(uint32_t) / table->stride : 0;
    if (row < rows && positions <= table->stride)
        return LK_OK;
    lk_slot_table grown = *table;
    if (positions > table->stride) {
        const size_t roomy = lk_min(2 * positions + 2048, lk_max(longest, positions));
        grown.stride = lk_max(roomy, table->stride + table->stride / 4);
        grown.stride = longest > 1 ? lk_round_up(grown.stride, TABLE_UNIT) : grown.stride;
    }
    LK_TRY(lk_memory_widened(device, table->slots, rows, runner->row_count,
                             grown.stride * sizeof(uint32_t), &grown.slots));
    lk_memory_free(device, &table->slots);
    *table = grown;
    runner->table_epoch++;
    return LK_OK;
}

/* Writes positions `first` to `end` of a row. */
static lk_status write_table(lk_runner *runner, lk_slot_table *table, size_t row,
                             const uint32_t *words, size_t first, size_t end, size_t longest)
{
    if (first == end)
        return LK_OK;
    LK_TRY(fit_table(runner, table, row, end, longest));
    return lk_write_at(runner->base.device, table->slots,
                       (row * table->stride + first) * sizeof *words, words + first,
                       (end - first) * sizeof *words);
}

static lk_status write_source(lk_runner *runner, uint32_t row, const lk_runner_row *r)
{
    lk_graph *g = &runner->graph;
    const uint32_t length = (uint32_t)r->source_count;
    if (!length)
        return LK_OK;
    LK_TRY(write_table(runner, &g->source_table, row, r->source_slots.slots, 0, length, length));
    return write_table(runner, &g->source_lengths, row, &length, 0, 1, 1);
}

static lk_status add_row(lk_runner *runner, uint32_t row)
{
    const size_t before = runner->row_count;
    if (row < before)
        return LK_OK;
    LK_TRY(lk_reserve(&runner->rows, &runner->row_count, lk_max(row + 1, 8), sizeof *runner->rows));
    memset(runner->rows + before, 0, (runner->row_count - before) * sizeof *runner->rows);
    return LK_OK;
}

/* Each token of a source depends on all the others, so it is reused whole or not at all. Its root
 * in the index has its length, and its path never branches. The root also has a hash, so that
 * sources which start alike need not replace each other. */
static uint64_t source_root(const int32_t *ids, size_t count)
{
    uint64_t hash = 0;
    for (size_t i = 0; i < count; i++)
        hash = lk_hash(NULL, hash + (uint32_t)ids[i] + 1);
    return UINT64_C(1) << 63 | hash << 32 | count;
}

static lk_status open_source(lk_runner *runner, lk_runner_row *r, const lk_opening *opening)
{
    const int32_t *ids = opening->prefix.source;
    const size_t count = r->source_count;
    r->node = source_root(ids, count);
    LK_TRY(lk_kv_match(&runner->kv, &r->source_slots, &r->node, ids, opening->reuses ? count : 0));
    if (r->source_slots.count == count)
        return LK_OK;
    lk_kv_release(&runner->kv, &r->source_slots);
    r->unread_source = ids;
    r->node = 0;
    return lk_kv_extend(&runner->kv, &r->source_slots, count, runner->base.alone);
}

lk_status lk_runner_open(lk_decoder *decoder, uint32_t row, lk_opening *opening)
{
    lk_runner *runner = (lk_runner *)decoder;
    const lk_prefix *prefix = &opening->prefix;
    LK_TRY(add_row(runner, row));
    lk_runner_row *r = &runner->rows[row];
    *r = (lk_runner_row){.max_length = opening->max_length, .source_count = prefix->source_count};
    if (r->source_count)
        LK_TRY(open_source(runner, r, opening));
    if (opening->reuses && !r->unread_source)
        LK_TRY(lk_kv_match(&runner->kv, &r->slots, &r->node, prefix->ids, prefix->count));
    opening->length = r->recorded = r->slots.count;
    opening->cached = r->slots.count + (r->unread_source ? 0 : r->source_count);
    return write_source(runner, row, r);
}

lk_status lk_runner_fork(lk_decoder *decoder, uint32_t row, uint32_t parent, size_t length)
{
    lk_runner *runner = (lk_runner *)decoder;
    LK_TRY(add_row(runner, row));
    const lk_runner_row *from = &runner->rows[parent];
    lk_runner_row *r = &runner->rows[row];
    *r = (lk_runner_row){.max_length = from->max_length, .source_count = from->source_count};
    LK_TRY(lk_kv_share(&runner->kv, &r->source_slots, &from->source_slots, r->source_count));
    LK_TRY(lk_kv_share(&runner->kv, &r->slots, &from->slots, length));
    return write_source(runner, row, r);
}

/* Only new positions are written: a reorder changes the earlier ones on the device alone. */
lk_status lk_runner_reserve(lk_decoder *decoder, uint32_t row, size_t length)
{
    lk_runner *runner = (lk_runner *)decoder;
    lk_runner_row *r = &runner->rows[row];
    if (length <= r->written)
        return LK_OK;
    LK_TRY(lk_kv_extend(&runner->kv, &r->slots, length, decoder->alone));
    const size_t end = lk_min(r->slots.count, r->max_length);
    LK_TRY(write_table(runner, &runner->graph.table, row, r->slots.slots, r->written, end,
                       r->max_length));
    r->written = end;
    return LK_OK;
}

void lk_runner_record(lk_decoder *decoder, uint32_t row, const int32_t *ids, size_t length)
{
    lk_runner *runner = (lk_runner *)decoder;
    lk_kv_pages *kv = &runner->kv;
    lk_runner_row *r = &runner->rows[row];
    if (r->unread_source && !r->node) { /* a path that starts alike gives way */
        r->node = source_root(r->unread_source, r->source_count);
        const uint32_t other = lk_prefix_find(&kv->index, r->node, *r->unread_source);
        if (other != LK_NO_SLOT)
            lk_prefix_remove(&kv->index, other);
        lk_kv_record(kv, &r->source_slots, &r->node, r->unread_source, 0, r->source_count);
    }
    lk_kv_record(kv, &r->slots, &r->node, ids, r->recorded, length);
    r->recorded = lk_max(r->recorded, length);
}

/* A branch holds no page, and lives only in the device's tables. */
lk_status lk_runner_branch(lk_decoder *decoder, uint32_t row, uint32_t parent, size_t first,
                           const uint32_t *positions, size_t count)
{
    lk_runner *runner = (lk_runner *)decoder;
    lk_slot_table *table = &runner->graph.table;
    uint32_t slots[LK_MAX_DRAFTS];
    LK_TRY(add_row(runner, row));
    const lk_runner_row *r = &runner->rows[parent];
    for (size_t i = 0; i < count; i++)
        slots[i] = r->slots.slots[positions[i]];
    LK_TRY(write_source(runner, row, r));
    LK_TRY(write_table(runner, table, row, r->slots.slots, 0, first, r->max_length));
    return lk_write_at(decoder->device, table->slots, (row * table->stride + first) * sizeof *slots,
                       slots, count * sizeof *slots);
}

void lk_runner_swap(lk_decoder *decoder, uint32_t row, size_t position, size_t other)
{
    lk_runner_row *r = &((lk_runner *)decoder)->rows[row];
    const uint32_t slot = r->slots.slots[other];
    r->slots.slots[other] = r->slots.slots[position];
    r->slots.slots[position] = slot;
    r->written = lk_min(r->written, position);
}

void lk_runner_close(lk_decoder *decoder, uint32_t row)
{
    lk_runner *runner = (lk_runner *)decoder;
    if (row >= runner->row_count)
        return;
    lk_kv_release(&runner->kv, &runner->rows[row].slots);
    lk_kv_release(&runner->kv, &runner->rows[row].source_slots);
    runner->rows[row] = (lk_runner_row){0};
}
