/* Reading the quantised blocks of cpu/panel.h into vectors: all that products know of a type.
 * `v` picks one of a panel's two vectors of rows. */
#include "cpu/panel.h"

#define PANEL_ROWS ((size_t)2 * LANES)
#define WORD_SIZE (4 * PANEL_ROWS) /* of one word of all rows */

/* As the fields of lk_group, for each part of a block that has its own. */
typedef struct block_scales {
    vf scale[16][2], offset[16][2];
} block_scales;

/* How many of those parts a group has. */
LK_INLINE size_t group_parts(lk_type type)
{
    return type == LK_TYPE_Q6_K ? 2 : 1;
}

LK_INLINE size_t quant_bits(lk_type type)
{
    if (type == LK_TYPE_Q4_0 || type == LK_TYPE_Q4_K)
        return 4;
    return type == LK_TYPE_Q8_0 ? 8 : type == LK_TYPE_Q6_K ? 6 : 5;
}

LK_INLINE vu word_at(const char *block, size_t index, size_t v)
{
    return vu_load(block + index * WORD_SIZE + v * sizeof(vu));
}

LK_INLINE vf half_at(const char *block, size_t which, size_t v)
{
    return vf_load_f16(block + 2 * (which * PANEL_ROWS + v * LANES));
}

LK_INLINE vf byte_of(vu word, size_t which)
{
    return vf_from_int((vi)(word >> (uint32_t)(8 * which) & 0xff));
}

LK_INLINE void unpack_scales(lk_type type, const char *block, size_t v, block_scales *out)
{
    const vf d = half_at(block, 0, v), second = half_at(block, 1, v);
    if (type == LK_TYPE_Q6_K) {
        LK_UNROLL
        for (size_t j = 0; j < 16; j++) {
            const vi top = (vi)(word_at(block, 49 + j / 4, v) << (uint32_t)(24 - 8 * (j % 4)));
            out->scale[j][v] = d * vf_from_int(top >> 24);
            out->offset[j][v] = -32 * out->scale[j][v];
        }
    } else if (lk_type_is_k(type)) {
        const vu a = word_at(block, 1, v), b = word_at(block, 2, v), c = word_at(block, 3, v);
        const vu scales[2] = {a & 0x3f3f3f3f, (c & 0x0f0f0f0f) | (a >> 2 & 0x30303030)};
        const vu mins[2] = {b & 0x3f3f3f3f, (c >> 4 & 0x0f0f0f0f) | (b >> 2 & 0x30303030)};
        LK_UNROLL
        for (size_t j = 0; j < 8; j++) {
            out->scale[j][v] = d * byte_of(scales[j / 4], j % 4);
            out->offset[j][v] = -second * byte_of(mins[j / 4], j % 4);
        }
    } else {
        const float zero = -(float)(1 << (quant_bits(type) - 1));
        out->scale[0][v] = d;
        out->scale[1][v] = second;
        out->offset[0][v] = zero * d;
        out->offset[1][v] = zero * second;
    }
}

LK_INLINE vu nibbles(vu word, size_t which)
{
    return word >> (uint32_t)(4 * which) & 0x0f0f0f0f;
}

/* Moves `bits` bits of each byte from bit `from` to bit 4. */
LK_INLINE vu high_bits(vu word, size_t from, size_t bits)
{
    const uint32_t mask = bits == 1 ? 0x10101010 : 0x30303030;
    if (__builtin_constant_p(from))
        return (from < 4 ? word << (uint32_t)(4 - from) : word >> (uint32_t)(from - 4)) & mask;
    return vu_shift_right(word, vu_set((uint32_t)from)) << 4 & mask;
}

/* The quants 4w to 4w + 3 of the block's group 2 * pair + odd, one to a byte. */
LK_INLINE vu unpack_quants(lk_type type, const char *block, size_t pair, size_t odd, size_t w,
                           size_t v)
{
    switch (type) {
    case LK_TYPE_Q4_0:
        return nibbles(word_at(block, 1 + 4 * odd + w % 4, v), w / 4);
    case LK_TYPE_Q5_0:
        return nibbles(word_at(block, 3 + 4 * odd + w % 4, v), w / 4) |
               high_bits(word_at(block, 1 + odd, v), w, 1);
    case LK_TYPE_Q4_K:
        return nibbles(word_at(block, 4 + 8 * pair + w, v), odd);
    case LK_TYPE_Q5_K:
        return nibbles(word_at(block, 12 + 8 * pair + w, v), odd) |
               high_bits(word_at(block, 4 + w, v), 2 * pair + odd, 1);
    case LK_TYPE_Q6_K:
        return nibbles(word_at(block, 1 + 16 * (pair / 2) + 8 * odd + w, v), pair % 2) |
               high_bits(word_at(block, 33 + 8 * (pair / 2) + w, v), 4 * (pair % 2) + 2 * odd, 2);
    default:
        return word_at(block, 1 + 8 * odd + w, v);
    }
}
