/* Rows of logits.
 *
 * A flat row is normal, with deviation 2. A peaked row has a Zipf head over that bulk: 1,000 tokens
 * at random ids, the one of rank r at 17 - 1.5 ln r. Among 128,256 tokens the best then has 39% of
 * the mass and the bulk 1.5%, like a model that has a few good ways to go on. */
#ifndef BENCH_ROWS_H
#define BENCH_ROWS_H

#include <logitkit/logits.h>

#include <stdbool.h>
#include <string.h>

#define USUAL_VOCAB 128256
#define ROW_HISTORY 64 /* llama.cpp's default window for penalties */

typedef enum row_kind {
    ROWS_PEAKED,
    ROWS_FLAT,
    ROWS_TIED, /* flat, but cut off at a value that a sixth of the tokens then have */
    ROWS_EQUAL,
    ROWS_WIDE,         /* flat, but with deviation 1 */
    ROWS_MASKED,       /* peaked, but all except its best 5 tokens are -1e9 */
    ROWS_REAL_TYPICAL, /* these two from real_model.h; their histories are of their best tokens */
    ROWS_REAL_WIDEST
} row_kind;

typedef struct row {
    void *data; /* [vocab] of F32 or BF16, in a huge page so that it maps evenly onto the cache */
    lk_type type;
    size_t vocab, size_bytes;
    int32_t history[ROW_HISTORY]; /* ids of the head, with repeats, the likelier ones more often */
    uint32_t *mask;               /* allows a random half of the tokens, but not the head's best */
} row;

const char *row_kind_name(row_kind kind);

/* The size of that kind's rows: `wanted`, but for a real one the model's, or 0 if there is none. */
size_t row_vocab(row_kind kind, size_t wanted);

/* `vocab` is from row_vocab(). */
row row_create(row_kind kind, size_t vocab, lk_type type, uint64_t seed);
void row_destroy(row *r);

static inline float bf16_value(uint16_t bits)
{
    const uint32_t wide = (uint32_t)bits << 16;
    float value;
    memcpy(&value, &wide, sizeof value);
    return value;
}

static inline float row_logit(const row *r, size_t id)
{
    return r->type == LK_TYPE_BF16 ? bf16_value(((const uint16_t *)r->data)[id])
                                   : ((const float *)r->data)[id];
}

#endif
