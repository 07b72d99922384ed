/* Weights repacked as the A operand of mma.m16n8k16, and their dequantisation in registers.
 *
 * A matrix is [tiles][k-tiles], padded with zeros to the tiles of whole warpgroups. A tile is 16
 * rows; a k-tile is 256 columns of it (one super-block of each row), which a warp multiplies in 16
 * MMA steps. In each step, lane 4g + t holds the columns 4t + {0, 1, 2, 3} of row g ("side" 0) and
 * of row g + 8 (side 1). A lane's 32-bit words are indexed as follows, by the bits of a weight, for
 * p of 0 or 1:
 *
 *   32       word 8 step + 4 side + column
 *   16       word 4 step + 2 p + side has the columns p and p + 2
 *   8        word 2 step + side has a column in each byte
 *   4, 5, 6  word `step` has a column in each byte, side 0 in the low nibble; see also high_bit()
 *
 * Quants are unsigned. After them each row has a header of 16 bytes, as in GGUF: an f16 scale for
 * each group of 32 columns (Q4_0, Q5_0, Q8_0); d, dmin and 6-bit scales and mins (Q4_K, Q5_K); or
 * 16 int8 scales (Q6_K, whose d follow all headers). So packing adds no bytes. */
#ifndef LK_CUDA_MATMUL_MATRIX_CUH
#define LK_CUDA_MATMUL_MATRIX_CUH

#include "backend/cuda/runtime/backend.cuh"

#include <cuda_fp16.h>

namespace lk
{

constexpr unsigned TILE_M = 16, TILE_K = LK_K_BLOCK, STEP_K = 16, STEPS = TILE_K / STEP_K,
                   HEADER_SIZE = 16;

constexpr unsigned WARPGROUP = 4;  /* in warps, each of which takes a tile */
constexpr uint32_t BOTH = 0x10001; /* repeats a constant in both halves of a word */

struct Matrix : lk_matrix {
    char *data;
};

__host__ __device__ constexpr bool has_mins(lk_type type)
{
    return type == LK_TYPE_Q4_K || type == LK_TYPE_Q5_K;
}

__host__ __device__ constexpr unsigned word_offset(unsigned lane, unsigned word)
{
    return (word / 4 * WARP + lane) * 16 + word % 4 * 4; /* lanes alternate every 16 bytes */
}

/* The bit index, in a lane's words, of the 1 or 2 `extra` bits of a 5- or 6-bit quant, for side 0
 * of column p. As with nibbles, side 1 is 4 bits on and column p + 2 is 16: one shift moves all. */
__host__ __device__ constexpr unsigned high_bit(unsigned extra, unsigned step, unsigned p)
{
    const unsigned field = (2 * step + p) * extra;
    return (STEPS + field / 8) * 32 + field % 8 / 4 * 8 + field % 4;
}

/* With `row` TILE_M, the end of the headers, where Q6_K has its d. */
__host__ __device__ inline unsigned header_offset(lk_type type, unsigned row)
{
    return (unsigned)lk_type_bits(type) * TILE_M * TILE_K / 8 + row * HEADER_SIZE;
}

__host__ __device__ inline unsigned k_tile_size(lk_type type)
{
    return header_offset(type, lk_type_is_float(type) ? 0 : TILE_M) +
           (type == LK_TYPE_Q6_K ? 2 * TILE_M : 0);
}

inline size_t tiles_of(size_t rows)
{
    return lk_round_up(lk_div_up(rows, TILE_M), WARPGROUP);
}

inline unsigned k_tiles_of(size_t columns)
{
    return (unsigned)lk_div_up(columns, TILE_K);
}

__device__ inline __half2 as_halves(uint32_t bits)
{
    __half2 halves;
    memcpy((void *)&halves, &bits, sizeof halves);
    return halves;
}

__device__ inline float half_of(uint32_t bits, unsigned i)
{
    return i ? __high2float(as_halves(bits)) : __low2float(as_halves(bits));
}

__device__ inline uint32_t as_word(const __half2 &halves)
{
    return reinterpret_cast<const uint32_t &>(halves);
}

__device__ inline uint32_t word_of(uint4 words, unsigned i)
{
    return i == 0 ? words.x : i == 1 ? words.y : i == 2 ? words.z : words.w;
}

/* One lane's part of a k-tile, in registers. Loops over its steps must be unrolled. */
template <lk_type TYPE> struct KTile {
    const char *data;
    unsigned lane;
    uint4 headers[2] = {}, words[STEPS * 2] = {};

    __device__ KTile(const char *data, unsigned lane) : data(data), lane(lane)
    {
        for (unsigned side = 0; side < 2 && !lk_type_is_float(TYPE); side++)
            headers[side] = load_128(data + header_offset(TYPE, lane / 4 + 8 * side));
    }

    /* Loads the words that this step is the first to use. Call it for each step, before the use. */
    __device__ __forceinline__ void load(unsigned step)
    {
        if (step >= STEPS)
            return;
        const unsigned bits = (unsigned)lk_type_bits(TYPE), each = bits / 4, extra = bits % 4;
#pragma unroll
        for (unsigned i = (step * each + 3) / 4; i < ((step + 1) * each + 3) / 4; i++)
            words[i] = load_128(data + word_offset(lane, 4 * i));
        if (const unsigned at = high_bit(extra, step, 0); extra && at % 128 == 0)
            words[at / 128] = load_128(data + word_offset(lane, at / 32));
    }

    __device__ uint32_t word(unsigned i) const
    {
        return word_of(words[i / 4], i % 4);
    }

    __device__ uint32_t header(unsigned side, unsigned i) const
    {
        return word_of(headers[side], i);
    }

    /* The bit at which pair() leaves its quants. */
    __device__ static unsigned shift(unsigned side)
    {
        return lk_type_bits(TYPE) < 8 ? 4 * side : 0;
    }

    /* The columns p and p + 2, as two 16-bit floats or unsigned quants. Quants need no conversion:
     * the bits of an integer q < 1024 are the subnormal f16 q * 2^-24. */
    __device__ uint32_t pair(unsigned step, unsigned side, unsigned p) const
    {
        const unsigned bits = (unsigned)lk_type_bits(TYPE);
        if (bits == 16)
            return word(4 * step + 2 * p + side);
        uint32_t quants = bits == 8 ? word(2 * step + side) >> 8 * p & 0xff * BOTH
                                    : word(step) >> 8 * p & 0xf * BOTH << shift(side);
        if (bits == 5 || bits == 6) {
            const unsigned at = high_bit(bits - 4, step, p);
            const uint32_t high = __funnelshift_r(word(at / 32), word(at / 32), at - 4);
            quants |= high & (bits == 5 ? 0x10 : 0x30) * BOTH << shift(side);
        }
        return quants;
    }

    /* The bytes of the 6-bit scales, or mins, of the groups 4i to 4i + 3. */
    __device__ uint32_t six_bit_quad(unsigned side, bool mins, unsigned i) const
    {
        const uint32_t own = header(side, 1 + mins);
        return i ? (header(side, 3) >> 4 * mins & 0x0f0f0f0f) | (own >> 2 & 0x30303030)
                 : own & 0x3f3f3f3f;
    }

    /* The d of a K-quant. */
    __device__ float super_scale(unsigned side) const
    {
        const __half *last = (const __half *)(data + header_offset(TYPE, TILE_M));
        return TYPE == LK_TYPE_Q6_K ? __half2float(last[lane / 4 + 8 * side])
                                    : half_of(header(side, 0), 0);
    }

    __device__ float super_min(unsigned side) const
    {
        return half_of(header(side, 0), 1);
    }

    __device__ float scale(unsigned step, unsigned side) const
    {
        const unsigned group = step / 2;
        if (TYPE == LK_TYPE_Q6_K)
            return super_scale(side) * (int8_t)(header(side, step / 4) >> step % 4 * 8);
        return has_mins(TYPE) ? super_scale(side) * six_bits(side, false, group)
                              : half_of(header(side, group / 2), group % 2);
    }

    __device__ float six_bits(unsigned side, bool mins, unsigned group) const
    {
        return (uint8_t)(six_bit_quad(side, mins, group / 4) >> group % 4 * 8);
    }

    /* What lk_dequantize() gives for that column of the lane's four. */
    __device__ float weight(unsigned step, unsigned side, unsigned column) const
    {
        if (TYPE == LK_TYPE_F32)
            return __uint_as_float(word(8 * step + 4 * side + column));
        uint32_t two = pair(step, side, column % 2);
        if (TYPE == LK_TYPE_BF16)
            return __uint_as_float(column / 2 ? two & 0xffff0000 : two << 16);
        if (const uint32_t zero = lk_zero_quant(TYPE) * BOTH << shift(side))
            two = as_word(__hsub2(as_halves(two), as_halves(zero)));
        const float value = half_of(two, column / 2);
        if (TYPE == LK_TYPE_F16)
            return value;
        const float factor = scale(step, side) * (shift(side) ? 0x1p20f : 0x1p24f);
        return has_mins(TYPE)
                   ? fmaf(value, factor, -six_bits(side, true, step / 2) * super_min(side))
                   : value * factor;
    }
};

template <lk_type TYPE> using TypeTag = std::integral_constant<lk_type, TYPE>;

/* Calls `function` with the tag of that type. Q4_K, the commonest, takes one branch. */
template <class Function> __device__ __forceinline__ void with_type(lk_type type, Function function)
{
    switch (__builtin_expect(type, LK_TYPE_Q4_K)) {
    case LK_TYPE_F32:
        return function(TypeTag<LK_TYPE_F32>());
    case LK_TYPE_F16:
        return function(TypeTag<LK_TYPE_F16>());
    case LK_TYPE_BF16:
        return function(TypeTag<LK_TYPE_BF16>());
    case LK_TYPE_Q4_0:
        return function(TypeTag<LK_TYPE_Q4_0>());
    case LK_TYPE_Q5_0:
        return function(TypeTag<LK_TYPE_Q5_0>());
    case LK_TYPE_Q8_0:
        return function(TypeTag<LK_TYPE_Q8_0>());
    case LK_TYPE_Q4_K:
        return function(TypeTag<LK_TYPE_Q4_K>());
    case LK_TYPE_Q5_K:
        return function(TypeTag<LK_TYPE_Q5_K>());
    case LK_TYPE_Q6_K:
        return function(TypeTag<LK_TYPE_Q6_K>());
    default:
        __builtin_unreachable();
    }
}

} // namespace lk

#endif
