/* The product of a k-tile on tensor cores, which gemv() and gemm() share. The MMA multiplies
 * unscaled quants by f16 inputs, and scales are applied to its f32 sums, so no weight is rounded.
 */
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

/* sums + values * (a factor for row g, and one for row g + 8) */
__device__ inline float4 add_scaled(float4 sums, float4 values, float side0, float side1)
{
    return {fmaf(values.x, side0, sums.x), fmaf(values.y, side0, sums.y),
            fmaf(values.z, side1, sums.z), fmaf(values.w, side1, sums.w)};
}

/* Adds to sums[n] the product of a k-tile of weights with the InputTile<LANES> at x(n), n < N. */
template <unsigned LANES, unsigned N, lk_type TYPE, class InputAt>
__device__ __forceinline__ void multiply(KTile<TYPE> a, InputAt x, float4 *sums)
{
    const unsigned lane = a.lane % LANES, t = a.lane % 4;
    const auto operand = [&](unsigned step) {
        return uint4{a.pair(step, 0, 0), a.pair(step, 1, 0), a.pair(step, 0, 1),
                     a.pair(step, 1, 1)};
    };
    const auto scaled = [&](float4 to, float4 values, unsigned step) {
        return add_scaled(to, values, a.scale(step, 0), a.scale(step, 1));
    };

    float4 acc[N] = {};
#pragma unroll
    for (unsigned step = 0; step < STEPS; step += 2) { /* a group of 32 columns */
        const uint4 a0 = operand(step), a1 = operand(step + 1);
#pragma unroll
        for (unsigned n = 0; n < N; n++) {
            const uint4 b = x(n)->values[step / 2][lane];
            if (lk_type_is_float(TYPE))
                acc[n] = mma<TYPE>(a1, b.z, b.w, mma<TYPE>(a0, b.x, b.y, acc[n]));
            else if (TYPE == LK_TYPE_Q6_K) /* it has a scale for every 16 columns */
                acc[n] = scaled(scaled(acc[n], mma<TYPE>(a0, b.x, b.y, {}), step),
                                mma<TYPE>(a1, b.z, b.w, {}), step + 1);
            else
                acc[n] = scaled(acc[n], mma<TYPE>(a1, b.z, b.w, mma<TYPE>(a0, b.x, b.y, {})), step);
        }
    }

#pragma unroll
    for (unsigned n = 0; n < N; n++) {
        float4 y = add_scaled({}, acc[n], a.super_scale(0), a.super_scale(1));
        if (has_mins(TYPE)) { /* y -= dmin * sum of min * input sum over the groups, by an MMA */
            const uint32_t mins[2] = {a.six_bit_pair(0, true, t), a.six_bit_pair(1, true, t)};
            const uint2 b = x(n)->sums[lane];
            y = add_scaled(y, mma<TYPE>({mins[0], mins[1], mins[0], mins[1]}, b.x, b.y, {}),
                           -a.super_min(0), -a.super_min(1));
        }
        const float2 scales = x(n)->scales[lane % 4];
        sums[n] = {fmaf(y.x, scales.x, sums[n].x), fmaf(y.y, scales.y, sums[n].y),
                   fmaf(y.z, scales.x, sums[n].z), fmaf(y.w, scales.y, sums[n].w)};
    }
}

template <unsigned LANES, unsigned N, class InputAt>
__device__ __forceinline__ void multiply(lk_type type, const char *weights, InputAt x, float4 *sums)
{
    with_k_tile(type, weights, threadIdx.x % WARP, [&](auto a) {
        if constexpr (!std::is_same_v<decltype(a), KTile<LK_TYPE_F32>>)
            multiply<LANES, N>(a, x, sums);
    });
}

/* As many stages as fit `budget` bytes of shared memory, up to `most`. */
inline PipelineShape fit_pipeline(size_t budget, size_t warps, unsigned stage_size, size_t most,
                                  const Gpu &gpu)
{
    const size_t fit = (budget - PipelineShape::BARRIERS_SIZE) / (warps * stage_size);
    most = lk_min(most, PipelineShape::BARRIERS / lk_max(warps, K_SPLITS));
    return {(unsigned)lk_min(fit, most), stage_size, gpu.hopper};
}

} // namespace lk

#endif
