/* Random weights of every type, in GGUF layout. */
#ifndef TESTS_SUPPORT_WEIGHTS_H
#define TESTS_SUPPORT_WEIGHTS_H

#include "quant/blocks.h"
#include "support/random.h"

static const lk_type all_types[] = {LK_TYPE_F32,  LK_TYPE_F16,  LK_TYPE_BF16,
                                    LK_TYPE_Q4_0, LK_TYPE_Q5_0, LK_TYPE_Q8_0,
                                    LK_TYPE_Q4_K, LK_TYPE_Q5_K, LK_TYPE_Q6_K};

static inline void put_float(lk_type type, void *array, size_t index, float x)
{
    const uint16_t narrow =
        type == LK_TYPE_F16 ? lk_float_half(x) : (uint16_t)(lk_float_bits(x) >> 16);
    const size_t size = lk_float_size(type);
    memcpy((char *)array + index * size, size == 4 ? (const void *)&x : &narrow, size);
}

/* Quants are any bits, or with `extreme` all ones. Scales have both signs, and some
 * are subnormal. */
static inline void random_weights(uint64_t *state, lk_type type, int extreme, uint8_t *bytes,
                                  size_t size)
{
    const size_t block_size = lk_type_find(type)->block_size;
    for (uint8_t *block = bytes; block < bytes + size; block += block_size) {
        if (lk_type_is_float(type)) {
            put_float(type, block, 0, 0.1f * random_normal(state));
            continue;
        }
        for (size_t i = 0; i < block_size; i++)
            block[i] = extreme ? (type == LK_TYPE_Q8_0 ? 0x7f : 0xff) : (uint8_t)random_bits(state);
        put_float(LK_TYPE_F16, block, type == LK_TYPE_Q6_K ? 104 : 0, 2e-4f * random_normal(state));
        if (type == LK_TYPE_Q4_K || type == LK_TYPE_Q5_K)
            put_float(LK_TYPE_F16, block, 1, 1e-3f * random_normal(state));
    }
}

#endif
