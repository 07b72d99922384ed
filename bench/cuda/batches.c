#include "batches.h"

#include "../support.h"

#include <stdlib.h>

#define CACHED_ROWS 16

static size_t rotation(const row_source *s, size_t index)
{
    return index * 7919 % s->vocab;
}

/* In elements, from the start of the patterns. */
static size_t pattern_offset(const row_source *s, size_t index)
{
    return index % PATTERNS * 2 * s->vocab + rotation(s, index);
}

static void make_patterns(row_source *s)
{
    s->element_bytes = s->type == LK_TYPE_BF16 ? 2 : 4;
    s->patterns = allocate((size_t)PATTERNS * 2 * s->vocab, s->element_bytes);
    for (size_t i = 0; i < PATTERNS; i++) {
        row r = row_create(s->kind, s->vocab, s->type, 1 + i);
        memcpy(s->patterns + 2 * i * r.size_bytes, r.data, r.size_bytes);
        memcpy(s->patterns + (2 * i + 1) * r.size_bytes, r.data, r.size_bytes);
        memcpy(s->histories[i], r.history, sizeof r.history);
        row_destroy(&r);
    }
}

static void make_device_rows(row_source *s, size_t rows)
{
    const size_t row_bytes = s->vocab * s->element_bytes;
    char *patterns = gpu_upload(s->patterns, (size_t)PATTERNS * 2, row_bytes);
    gpu_free(s->device);
    s->device = gpu_allocate(rows, row_bytes);
    s->device_rows = rows;
    for (size_t i = 0; i < rows; i++)
        must_cuda(cudaMemcpy(s->device + i * row_bytes,
                             patterns + pattern_offset(s, i) * s->element_bytes, row_bytes,
                             cudaMemcpyDeviceToDevice));
    gpu_free(patterns);
}

batches batches_take(row_source *source, size_t rows)
{
    if (!source->patterns)
        make_patterns(source);
    const size_t size_bytes = rows * source->vocab * source->element_bytes;
    const size_t cycle = rows <= CACHED_ROWS ? 1 : (PAST_CACHE_BYTES - 1) / size_bytes + 1;
    if (source->device_rows < cycle * rows)
        make_device_rows(source, cycle * rows);
    return (batches){source, rows, cycle, size_bytes};
}

void row_source_destroy(row_source *source)
{
    gpu_free(source->device);
    free(source->patterns);
}

static lk_logits describe(const row_source *s, const void *data, size_t rows)
{
    lk_logits logits = LK_LOGITS_INIT;
    logits.data = data;
    logits.rows = rows;
    logits.vocab = s->vocab;
    logits.type = s->type;
    return logits;
}

lk_logits batches_logits(const batches *b, size_t call)
{
    return describe(b->source, b->source->device + call % b->cycle * b->size_bytes, b->rows);
}

lk_logits batches_host_row(const batches *b, size_t index)
{
    const row_source *s = b->source;
    return describe(s, s->patterns + pattern_offset(s, index) * s->element_bytes, 1);
}

float batches_host_logit(const batches *b, size_t index, int32_t id)
{
    const row r = {.data = (void *)batches_host_row(b, index).data, .type = b->source->type};
    return row_logit(&r, (size_t)id);
}

void batches_history(const batches *b, size_t index, int32_t history[ROW_HISTORY])
{
    const row_source *s = b->source;
    for (size_t i = 0; i < ROW_HISTORY; i++) {
        const size_t id = (size_t)s->histories[index % PATTERNS][i];
        history[i] = (int32_t)((id + s->vocab - rotation(s, index)) % s->vocab);
    }
}
