/* The specification's "Random numbers". */
#include "reference.h"

#include "harness.h"

#include <math.h>

/* Words 0 and 1 of a Philox4x32-10 block whose counter is given as two halves. */
static uint64_t philox(uint64_t key, uint64_t low, uint64_t high)
{
    uint32_t c[4] = {(uint32_t)low, (uint32_t)(low >> 32), (uint32_t)high, (uint32_t)(high >> 32)};
    for (uint32_t round = 0; round < 10; round++) {
        const uint64_t a = (uint64_t)c[0] * 0xD2511F53;
        const uint64_t b = (uint64_t)c[2] * 0xCD9E8D57;
        c[0] = (uint32_t)(b >> 32) ^ c[1] ^ ((uint32_t)key + round * 0x9E3779B9);
        c[1] = (uint32_t)b;
        c[2] = (uint32_t)(a >> 32) ^ c[3] ^ ((uint32_t)(key >> 32) + round * 0xBB67AE85);
        c[3] = (uint32_t)a;
    }
    return c[0] | (uint64_t)c[1] << 32;
}

/* Output number `index`, from the recurrence written out in full. */
static uint64_t mt19937_64(uint64_t seed, size_t index)
{
    uint64_t *x = zeroed(index + 313, sizeof *x);
    x[0] = seed;
    for (size_t i = 1; i < 312; i++)
        x[i] = 6364136223846793005U * (x[i - 1] ^ x[i - 1] >> 62) + i;
    for (size_t i = 0; i <= index; i++) {
        const uint64_t y = (x[i] & 0xFFFFFFFF80000000) | (x[i + 1] & 0x7FFFFFFF);
        x[i + 312] = x[i + 156] ^ y >> 1 ^ (y & 1) * 0xB5026F5AA96619E9;
    }
    uint64_t z = x[index + 312];
    free(x);
    z ^= z >> 29 & 0x5555555555555555;
    z ^= z << 17 & 0x71D67FFFEDA60000;
    z ^= z << 37 & 0xFFF7EEE000000000;
    return z ^ z >> 43;
}

uint64_t ref_stable_bits(const lk_sample_params *params, unsigned bit)
{
    return philox(params->seed, params->position, params->stream | (uint64_t)bit << 32);
}

double ref_uniform(const lk_sample_params *params)
{
    if (params->draw == LK_DRAW_PHILOX) {
        uint64_t subsequence = params->subsequence;
        if (subsequence == LK_SUBSEQUENCE_PER_DRAW)
            subsequence = params->position + ((uint64_t)params->stream << 32);
        const uint32_t word = (uint32_t)philox(params->seed, params->offset, subsequence);
        return ((float)word + 0.5F) * 0x1p-32F;
    }
    if (params->draw == LK_DRAW_MT19937) {
        const uint64_t seed = params->seed + params->stream * 0x9E3779B97F4A7C15;
        return fmin((double)mt19937_64(seed, params->position) * 0x1p-64, 1 - 0x1p-53);
    }
    return params->uniform;
}
