/* The product of a k-tile on tensor cores. gemv() and gemm() both run accumulate(), which fixes
 * every rounding, so the choice between them changes no bit.
 *
 * A group's scale is folded into the f16 A operand, so that a k-tile is one chain of MMAs. What is
 * left of a row's scale is its `unit`: the sums are divided by that before the chain, and
 * multiplied after it. Q4_K and Q5_K weights are then exact, and those of other quantised types
 * round once. */
#ifndef LK_CUDA_MATMUL_MULTIPLY_CUH
#define LK_CUDA_MATMUL_MULTIPLY_CUH

#include "backend/cuda/matmul/matmul.cuh"
#include "backend/cuda/runtime/copy_pipeline.cuh"

namespace lk
{

constexpr size_t MAX_K_TILE = TILE_M * TILE_K * sizeof(uint16_t); /* that of 16-bit weights */

/* sums + a b, for 16 columns. BF16 weights and f16 inputs both fit TF32, whose MMA takes 8. */
template <lk_type TYPE> __device__ float4 mma(uint4 a, uint32_t b0, uint32_t b1, float4 sums)
{
    if constexpr (TYPE == LK_TYPE_BF16) {
        for (unsigned p = 0; p < 2; p++) {
            const uint32_t side0 = word_of(a, 2 * p), side1 = word_of(a, 2 * p + 1);
            const float2 b = __half22float2(as_halves(p ? b1 : b0));
            sums = mma_tf32({side0 << 16, side1 << 16, side0 & 0xffff0000, side1 & 0xffff0000},
                            {__float_as_uint(b.x), __float_as_uint(b.y)}, sums);
        }
        return sums;
    } else {
        return mma_f16(a, {b0, b1}, sums);
    }
}

/* A lane's weights of one row of a k-tile, in f16. A weight is pair() * unit + its min * min_unit.
 */
template <lk_type TYPE> class HalfRow
{
    static constexpr bool IS_K_QUANT = has_mins(TYPE) || TYPE == LK_TYPE_Q6_K;
    /* The f16 1024, whose last bit is worth 1. With an integer n < 1024 in its low bits it is 1024
     * + n. */
    static constexpr uint32_t MAGIC = 0x6400 * BOTH;

    const KTile<TYPE> &a;
    const unsigned side;
    __half2 factor, offset; /* of integer() */

    /* (n - zero) * factor, which is exact. */
    __device__ __half2 integer(uint32_t magic_n) const
    {
        return __hfma2(as_halves(magic_n), factor, offset);
    }

    __device__ void set_factor(bool condition, float if_true, float if_false, unsigned zero)
    {
        factor = condition ? __float2half2_rn(if_true) : __float2half2_rn(if_false);
        offset = __hmul2(factor, __float2half2_rn(-1024.0f - (float)zero));
    }

    __device__ static __half2 repeat(const __half2 &two, unsigned i)
    {
        return i ? __high2half2(two) : __low2half2(two);
    }

    /* The bytes 2i and 2i + 1, for integer(). */
    __device__ static uint32_t magic_bytes(uint32_t four, unsigned i)
    {
        return __byte_perm(four, MAGIC, i ? 0x5352 : 0x5150);
    }

  public:
    float unit = 1, min_unit = 1; /* never 0: a d or dmin of 0 makes the operand 0 instead */

    __device__ HalfRow(const KTile<TYPE> &a, unsigned side) : a(a), side(side)
    {
        const float shifted = (float)(1 << a.shift(side));
        if constexpr (IS_K_QUANT) { /* subnormal quants times 32 times their integer scales */
            const float d = a.super_scale(side);
            set_factor(d != 0, 32, 0, TYPE == LK_TYPE_Q6_K ? 128 : 0);
            unit = d != 0 ? d * (0x1p19f / shifted) : 1;
            if (has_mins(TYPE) && a.super_min(side) != 0)
                min_unit = a.super_min(side) * -0x1p9f;
        } else if (!lk_type_is_float(TYPE)) {
            /* A scale under 256 times a quant fits f16. Larger ones are those with an exponent
             * field of at least 23, which adding 9 carries into the sign. */
            uint32_t carries = 0;
            for (unsigned i = 0; i < 4; i++)
                carries |= (a.header(side, i) & 0x7c00 * BOTH) + 0x2400 * BOTH;
            const bool is_large = carries & 0x8000 * BOTH;
            set_factor(is_large, 0x1p-8f / shifted, 1 / shifted,
                       lk_zero_quant(TYPE) << a.shift(side));
            unit = is_large ? 0x1p8f : 1;
        }
    }

    __device__ uint32_t pair(unsigned step, unsigned p) const
    {
        const uint32_t quants = a.pair(step, side, p);
        const unsigned group = step / 2;
        if constexpr (has_mins(TYPE)) {
            const __half2 scales =
                integer(magic_bytes(a.six_bit_quad(side, false, group / 4), group / 2 % 2));
            return as_word(__hmul2(as_halves(quants), repeat(scales, group % 2)));
        } else if constexpr (TYPE == LK_TYPE_Q6_K) { /* it has a signed scale for each step */
            const __half2 scales =
                integer(magic_bytes(a.header(side, step / 4) ^ 0x80808080, group % 2));
            const __half2 zero = as_halves((0x8000 | lk_zero_quant(TYPE) << a.shift(side)) * BOTH);
            return as_word(__hfma2(as_halves(quants), repeat(scales, step % 2),
                                   repeat(__hmul2(scales, zero), step % 2)));
        } else if (!lk_type_is_float(TYPE)) {
            return as_word(__hmul2(integer(quants | MAGIC),
                                   repeat(as_halves(a.header(side, group / 2)), group % 2)));
        } else {
            return quants;
        }
    }

    /* Those of the groups 2t and 2t + 1, times 2^-9. */
    __device__ uint32_t mins() const
    {
        const unsigned t = a.lane % 4;
        const uint32_t two = __byte_perm(a.six_bit_quad(side, true, 0),
                                         a.six_bit_quad(side, true, 1), 0x0100 + 0x0202 * t) &
                             0xff * BOTH;
        const uint32_t times = a.super_min(side) != 0 ? 0x7800 * BOTH : 0; /* 2^15 */
        return as_word(__hmul2(as_halves(two), as_halves(times)));
    }
};

/* sums * (a factor for row g, and one for row g + 8) */
__device__ inline float4 scale_rows(float4 sums, float side0, float side1)
{
    return {sums.x * side0, sums.y * side0, sums.z * side1, sums.w * side1};
}

/* Adds the product of a k-tile to `sums`, which knows the inputs and has these members:
 *
 *   scale(side0, side1)    as scale_rows()
 *   add_mins(a)            an MMA with the inputs' group sums
 *   add<TYPE>(group, a)    the MMAs of a[0] and a[1] with that group of 32 columns of the inputs */
template <lk_type TYPE, class Sums>
__device__ __forceinline__ void accumulate(const char *weights, Sums &sums)
{
    KTile<TYPE> a(weights, threadIdx.x % WARP);
    a.load(0);
    a.load(1);
    const HalfRow<TYPE> top(a, 0), bottom(a, 1);
    if (has_mins(TYPE)) {
        const uint32_t mins[2] = {top.mins(), bottom.mins()};
        sums.scale(fast_reciprocal(top.min_unit), fast_reciprocal(bottom.min_unit));
        sums.add_mins({mins[0], mins[1], mins[0], mins[1]});
    }
    if (!lk_type_is_float(TYPE))
        sums.scale(top.min_unit * fast_reciprocal(top.unit),
                   bottom.min_unit * fast_reciprocal(bottom.unit));
#pragma unroll
    for (unsigned group = 0; group < GROUPS; group++) {
        a.load(2 * group + 2); /* a group ahead */
        a.load(2 * group + 3);
        uint4 operands[2];
#pragma unroll
        for (unsigned i = 0, step = 2 * group; i < 2; i++, step++)
            operands[i] = {top.pair(step, 0), bottom.pair(step, 0), top.pair(step, 1),
                           bottom.pair(step, 1)};
        sums.template add<TYPE>(group, operands);
    }
    sums.scale(top.unit, bottom.unit);
}

/* As with_type(), for the types that tensor cores multiply. */
template <class Function>
__device__ __forceinline__ void with_mma_type(lk_type type, Function function)
{
    with_type(type, [&](auto tag) {
        if constexpr (tag.value != LK_TYPE_F32)
            function(tag);
    });
}

/* The sums of one n-tile, whose inputs are x.values[group][lane] and x.sums[lane]. */
template <class Inputs> struct TileSums {
    const Inputs &x;
    unsigned lane;
    float4 sums;

    __device__ void scale(float side0, float side1)
    {
        sums = scale_rows(sums, side0, side1);
    }

    __device__ void add_mins(uint4 a)
    {
        sums = mma_f16(a, x.sums[lane], sums);
    }

    template <lk_type TYPE> __device__ void add(unsigned group, uint4 (&a)[2])
    {
        const uint4 b = x.values[group][lane];
        sums = mma<TYPE>(a[1], b.z, b.w, mma<TYPE>(a[0], b.x, b.y, sums));
    }
};

/* sums + the product of a k-tile of weights and one of inputs. */
template <class Inputs>
__device__ __forceinline__ float4 multiply(lk_type type, const char *weights, const Inputs &x,
                                           unsigned lane, float4 sums)
{
    TileSums<Inputs> tile = {x, lane, sums};
    with_mma_type(type, [&](auto tag) { accumulate<tag.value>(weights, tile); });
    return tile.sums;
}

} // namespace lk

#endif
