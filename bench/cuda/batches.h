/* Batches of distinct rows of logits on the GPU. Each row is one of a few from rows.h, rotated by a
 * distance of its own, so the host can point to any of them without holding them all. */
#ifndef BENCH_CUDA_BATCHES_H
#define BENCH_CUDA_BATCHES_H

#include "../rows.h"
#include "gpu.h"

#define PATTERNS 8

/* Set `kind`, `type` and `vocab`, and zero the rest. It makes rows when they are first
 * asked for. */
typedef struct row_source {
    row_kind kind;
    lk_type type;
    size_t vocab, element_bytes;
    char *patterns; /* [PATTERNS][2][vocab]: each stands twice, so a rotation is an offset */
    int32_t histories[PATTERNS][ROW_HISTORY];
    char *device; /* [device_rows][vocab] */
    size_t device_rows;
} row_source;

/* Up to 16 rows stay in the L2 cache, as logits do that have just been computed. With more, each
 * call takes the next of `cycle` batches, and so reads them from memory. */
typedef struct batches {
    const row_source *source;
    size_t rows, cycle, size_bytes; /* of one batch */
} batches;

/* Voids those taken from the source before, unless they had as many rows. */
batches batches_take(row_source *source, size_t rows);
void row_source_destroy(row_source *source);

/* A call's batch, in device memory. */
lk_logits batches_logits(const batches *b, size_t call);
/* One row of the first batch, in host memory; a logit of it; a history of its likely tokens. */
lk_logits batches_host_row(const batches *b, size_t index);
float batches_host_logit(const batches *b, size_t index, int32_t id);
void batches_history(const batches *b, size_t index, int32_t history[ROW_HISTORY]);

#endif
