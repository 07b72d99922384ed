/* RMSNorm, and the rounding of a matmul's inputs to f16. A block of THREADS takes an input, and
 * each of its warps the k-tiles of a K split. The block first measures the whole input. */
#ifndef LK_CUDA_MATMUL_PACK_CUH
#define LK_CUDA_MATMUL_PACK_CUH

#include "backend/cuda/matmul/matmul.cuh"

namespace lk
{

/* A lane's columns of a k-tile. Lane 4j + t has the columns 4t to 4t + 3 of both MMA steps of group
 * j. ALIGNED rows start and end at multiples of 16 bytes. */
struct LaneValues {
    static constexpr unsigned COUNT = TILE_K / WARP;
    alignas(16) float x[COUNT];

    __device__ static unsigned column(unsigned k_tile, unsigned i)
    {
        return k_tile * TILE_K + threadIdx.x % WARP / 4 * LK_GROUP + threadIdx.x % 4 * 4 +
               i / 4 * STEP_K + i % 4;
    }

    /* Columns past the row's end are 0. */
    template <bool ALIGNED>
    __device__ static LaneValues load(const float *row, unsigned columns, unsigned k_tile)
    {
        LaneValues own = {};
        for (unsigned i = 0; i < COUNT; i += ALIGNED ? 4 : 1)
            if (column(k_tile, i) < columns)
                copy<ALIGNED>(own.x + i, row + column(k_tile, i));
        return own;
    }

    template <bool ALIGNED>
    __device__ void store(float *row, unsigned columns, unsigned k_tile) const
    {
        for (unsigned i = 0; i < COUNT; i += ALIGNED ? 4 : 1)
            if (column(k_tile, i) < columns)
                copy<ALIGNED>(row + column(k_tile, i), x + i);
    }

  private:
    template <bool ALIGNED> __device__ static void copy(float *to, const float *from)
    {
        using Unit = std::conditional_t<ALIGNED, float4, float>;
        *(Unit *)to = *(const Unit *)from;
    }
};

struct InputStatistics {
    float squares, largest;

    /* Takes a k-tile, and multiplies it by the norm's weights if there are any. */
    __device__ void add(LaneValues &own, bool has_norm, const LaneValues &weights)
    {
        for (unsigned i = 0; i < LaneValues::COUNT; i++) {
            if (has_norm) {
                squares = fmaf(own.x[i], own.x[i], squares);
                own.x[i] *= weights.x[i];
            }
            largest = fmaxf(largest, fabsf(own.x[i]));
        }
    }
};

struct InputFactors {
    float norm;
    /* The power of two that brings the largest magnitude into [2^9, 2^10), and its inverse. A
     * group's sum, which the mins of Q4_K and Q5_K need, is then at most 32 * 2^10, which f16
     * holds. */
    float to_f16, scale;
};

/* A block of WARPS calls this once, when each warp has added its k-tiles in order. With a norm,
 * only the first K_SPLITS warps may have any. */
template <unsigned WARPS = K_SPLITS>
__device__ InputFactors input_factors(InputStatistics own, unsigned columns, const Norm &norm,
                                      bool has_norm)
{
    alignas(16) __shared__ float squares[WARPS];
    __shared__ uint32_t magnitudes[WARPS]; /* their bits, which sort as they do */
    const unsigned warp = threadIdx.x / WARP;
    const uint32_t bits = __float_as_uint(own.largest),
                   own_largest = __reduce_max_sync(ALL_LANES, bits);
    if (has_norm)
        own.squares = warp_reduce(own.squares, Sum());
    if (threadIdx.x % WARP == 0)
        squares[warp] = own.squares, magnitudes[warp] = own_largest;
    __syncthreads();
    const float largest =
        __uint_as_float(__reduce_max_sync(ALL_LANES, magnitudes[threadIdx.x % WARPS]));
    float factor = 1;
    if (has_norm) {
        static_assert(K_SPLITS == 8);
        const float *s = squares;
        const float sum = ((s[0] + s[1]) + (s[2] + s[3])) + ((s[4] + s[5]) + (s[6] + s[7]));
        factor = norm.scale * rsqrtf(fmaf(sum, fast_reciprocal((float)columns), norm.epsilon));
    }
    /* The exponent is at least 10 - 9, so that both powers are normal floats. */
    const unsigned exponent = max(__float_as_uint(fabsf(largest * factor)) >> 23, 10) - 9;
    return {factor, __uint_as_float((254 - exponent) << 23), __uint_as_float(exponent << 23)};
}

struct PackedGroup {
    uint4 values;
    uint2 sums;
};

/* A lane's words of an InputTile. The sums are those of its group and the next. */
__device__ inline PackedGroup pack_f16(const LaneValues &own, float to_f16)
{
    uint32_t words[4];
    float sum = 0;
    for (unsigned i = 0; i < 4; i++) {
        const float *first = own.x + i / 2 * 4 + i % 2;
        const __half2 two = __floats2half2_rn(first[0] * to_f16, first[2] * to_f16);
        words[i] = as_word(two);
        sum += __low2float(two) + __high2float(two);
    }
    sum = quad_reduce(sum, Sum());
    const float next = __shfl_down_sync(ALL_LANES, sum, 4);
    const __half2 high = __floats2half2_rn(sum, next);
    const __half2 low = __floats2half2_rn(sum - __low2float(high), next - __high2float(high));
    return {{words[0], words[1], words[2], words[3]}, {as_word(high), as_word(low)}};
}

} // namespace lk

#endif
