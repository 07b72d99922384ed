/* The layout of packed weights. A strip of LK_STRIP rows is a run of panels, each of which
 * interleaves the rows of two vectors. So a lane is a row, inputs are broadcast, nothing is summed
 * across lanes, and a product reads memory from front to back.
 *
 * Float types interleave element by element. The others do so by 32-bit words, a *block* at a time:
 *
 *   type  columns  words
 *   Q4_0     64    scales, 2 x 4 of nibbles
 *   Q5_0     64    scales, 2 of fifth bits, 2 x 4 of nibbles
 *   Q8_0     64    scales, 2 x 8 of bytes, offset by 128
 *   Q4_K    256    as in GGUF; a row's last block ends with its last 64 columns in use
 *   Q5_K    256    as in GGUF
 *   Q6_K    256    scales, then as in GGUF up to its scale
 *
 * Word 0 holds two halves, and is interleaved as all rows' first, then all rows' second. The fifth
 * bit of a Q5_0 quant 4w + b is bit 8b + w. Columns are padded to a multiple of 64.
 *
 * A panel of one row, which the scalar kernels ask for, is simply that row in GGUF layout. */
#ifndef LK_CPU_PANEL_H
#define LK_CPU_PANEL_H

#include "base/blocks.h"

#define LK_PAIR 64 /* columns: two groups */

/* How far ahead products prefetch. That much must follow the last strip. */
#define LK_PREFETCH_BYTES 4096

static inline int lk_type_is_k(lk_type type)
{
    return type == LK_TYPE_Q4_K || type == LK_TYPE_Q5_K || type == LK_TYPE_Q6_K;
}

static inline size_t lk_block_pairs(lk_type type)
{
    return lk_type_is_k(type) ? LK_K_BLOCK / LK_PAIR : 1;
}

static inline size_t lk_block_words(lk_type type)
{
    switch (type) {
    case LK_TYPE_Q4_0:
        return 9;
    case LK_TYPE_Q5_0:
        return 11;
    case LK_TYPE_Q8_0:
        return 17;
    case LK_TYPE_Q4_K:
        return 36;
    case LK_TYPE_Q5_K:
        return 44;
    case LK_TYPE_Q6_K:
        return 53;
    default:
        return LK_PAIR * lk_float_size(type) / 4;
    }
}

static inline size_t lk_row_words(lk_type type, size_t columns)
{
    const size_t pairs = (columns + LK_PAIR - 1) / LK_PAIR;
    const size_t blocks = (pairs + lk_block_pairs(type) - 1) / lk_block_pairs(type);
    const size_t unused = type == LK_TYPE_Q4_K ? 8 * (4 * blocks - pairs) : 0;
    return blocks * lk_block_words(type) - unused;
}

size_t lk_strip_size(lk_type type, size_t columns, size_t panel_rows);

/* Packs up to LK_STRIP rows in GGUF layout into a zeroed strip. */
void lk_strip_pack(lk_type type, size_t columns, size_t panel_rows, const void *rows, size_t count,
                   void *strip);

#endif
