#include "decode/group.h"

#include "base/memory.h"
#include "decode/params.h"

static uint32_t offset_of(const void *list, const int32_t *start, size_t base)
{
    return (uint32_t)(base + (size_t)((const int32_t *)list - start));
}

/* `p` has its lists at `start`, which goes to word `base` of the pool. */
static lk_sequence describe(const lk_sample_params *p, const int32_t *start, size_t base)
{
    lk_sequence sequence = {0};
#define COPY(type, name) sequence.name = p->name;
    LK_SEQUENCE_SETTINGS(COPY)
#undef COPY
    sequence.biased =
        (lk_pool_list){offset_of(p->biased.ids, start, base),
                       offset_of(p->biased.lengths, start, base), (uint32_t)p->biased.count};
    sequence.banned =
        (lk_pool_list){offset_of(p->banned.ids, start, base),
                       offset_of(p->banned.lengths, start, base), (uint32_t)p->banned.count};
    sequence.biases = offset_of(p->biases, start, base);
    sequence.eos_ids = offset_of(p->eos_ids, start, base);
    sequence.eos_count = (uint32_t)p->eos_count;
    sequence.prompt_count = (uint32_t)p->history_count;
    return sequence;
}

static lk_status write_words(lk_device *device, lk_memory pool, size_t at, const int32_t *words,
                             size_t count)
{
    const size_t size = count * sizeof *words;
    return lk_write(device, lk_slice(pool, at * sizeof *words, size), words, size);
}

/* Writes a request's lists and its rows' histories to the pool, from word *used on. */
static lk_status write_request(lk_decoder *decoder, const lk_batch *batch, lk_sample_params p,
                               size_t first_row, size_t copies, size_t *used)
{
    lk_device *device = decoder->arena.device;
    const size_t list_words = lk_params_list_words(&p);
    int32_t *lists = lk_alloc(list_words, sizeof *lists);
    if (!lists)
        return LK_ERR_MEMORY;
    lk_params_move_lists(&p, lists);
    lk_sequence sequence = describe(&p, lists, *used);
    const lk_status status = write_words(device, batch->pool, *used, lists, list_words);
    free(lists);
    LK_TRY(status);
    *used += list_words;

    for (size_t row = first_row; row < first_row + copies; row++, sequence.stream++) {
        sequence.history = (uint32_t)*used;
        sequence.max_tokens = (uint32_t)decoder->limits[row];
        LK_TRY(write_words(device, batch->pool, *used, p.history, p.history_count));
        LK_TRY(lk_write(device, lk_slice(batch->sequences, row * sizeof sequence, sizeof sequence),
                        &sequence, sizeof sequence));
        *used += p.history_count + sequence.max_tokens;
    }
    return LK_OK;
}

lk_status lk_batch_create(lk_decoder *decoder, const lk_request *requests, size_t count,
                          size_t copies, lk_batch *batch)
{
    lk_arena *arena = &decoder->arena;
    size_t words = 0, used = 0;
    for (size_t i = 0; i < count; i++) {
        const size_t history = requests[i].sampling.history_count + decoder->limits[i * copies];
        words = lk_add(
            words, lk_add(lk_params_list_words(&requests[i].sampling), lk_mul(copies, history)));
    }
    if (words > UINT32_MAX)
        return lk_fail(LK_ERR_LIMIT,
                       "a batch is limited to 2^32 tokens; lower max_tokens or batch_rows");

    batch->rows = decoder->rows;
    batch->sequences = lk_arena_memory(arena, count * copies, sizeof(lk_sequence), NULL);
    batch->pool = lk_arena_memory(arena, words, sizeof(int32_t), NULL);
    batch->picks = lk_arena_memory(arena, count * copies, sizeof(lk_pick), NULL);
    LK_TRY(arena->status);
    for (size_t i = 0; i < count; i++)
        LK_TRY(write_request(decoder, batch, requests[i].sampling, i * copies, copies, &used));
    return LK_OK;
}
