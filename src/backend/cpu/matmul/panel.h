/* The layout of packed weights. A strip of LK_STRIP rows is a run of panels, each of which
 * interleaves the rows of two vectors. So a lane is a row, inputs are broadcast, nothing is summed
 * across lanes, and a matmul reads memory from front to back.
 *
 * Columns are padded to whole *pairs* of groups of 32. F16 interleaves by element, and the other
 * types by 32-bit words. A quantised block is a header of scales, then its pairs that are in use:
 *
 *   type              pairs  header
 *   Q4_0, Q5_0, Q8_0    1    the two groups' f16 scales
 *   Q4_K, Q5_K          4    d and dmin; 3 words of scales and mins as in GGUF
 *   Q6_K                4    d and a gap; 4 words of scales as in GGUF
 *
 * A header's first word is interleaved as all rows' first 16 bits, then all rows' second.
 *
 * Byte b of a pair's word w is about column 4w + b of a group. Q8_0 has 8 words for each group,
 * offset by 128. The others have 8 words of nibbles, the first group's being the low ones. Where a
 * quant has n more bits, a word of those stands before each 4 / n words of nibbles. Its bytes have
 * fields of n bits: the two groups' for the first of those words, then for the next.
 *
 * A panel of one row, which the scalar kernels ask for, is simply that row in GGUF layout. */
#ifndef LK_CPU_MATMUL_PANEL_H
#define LK_CPU_MATMUL_PANEL_H

#include "quant/blocks.h"

#define LK_PAIR 64 /* columns: two groups */

/* How far ahead matmuls prefetch. That much must follow the last strip. */
#define LK_PREFETCH_BYTES 12288

#define LK_FLOAT_TYPES(X) X(F32) X(F16) X(BF16)
#define LK_BLOCK_TYPES(X) X(Q4_0) X(Q5_0) X(Q8_0) X(Q4_K) X(Q5_K) X(Q6_K)

static inline size_t lk_block_pairs(lk_type type)
{
    const int is_k = type == LK_TYPE_Q4_K || type == LK_TYPE_Q5_K || type == LK_TYPE_Q6_K;
    return is_k ? LK_K_BLOCK / LK_PAIR : 1;
}

static inline size_t lk_header_words(lk_type type)
{
    if (lk_block_pairs(type) == 1)
        return !lk_type_is_float(type);
    return type == LK_TYPE_Q6_K ? 5 : 4;
}

static inline size_t lk_pair_words(lk_type type)
{
    return lk_type_bits(type) * LK_PAIR / 32;
}

/* Where in a pair the w-th word of nibbles is, and the word with its higher bits. */
static inline size_t lk_nibble_word(lk_type type, size_t w)
{
    const size_t extra = lk_type_bits(type) - 4;
    return extra ? w + w * extra / 4 + 1 : w;
}

static inline size_t lk_high_word(lk_type type, size_t w)
{
    const size_t extra = lk_type_bits(type) - 4;
    return w * extra / 4 * (1 + 4 / extra);
}

static inline size_t lk_row_words(lk_type type, size_t columns)
{
    const size_t pairs = (columns + LK_PAIR - 1) / LK_PAIR;
    const size_t blocks = (pairs + lk_block_pairs(type) - 1) / lk_block_pairs(type);
    return blocks * lk_header_words(type) + pairs * lk_pair_words(type);
}

size_t lk_strip_size(lk_type type, size_t columns, size_t panel_rows);

/* Packs up to LK_STRIP rows in GGUF layout into a zeroed strip. */
void lk_strip_pack(lk_type type, size_t columns, size_t panel_rows, const void *rows, size_t count,
                   void *strip);

#endif
