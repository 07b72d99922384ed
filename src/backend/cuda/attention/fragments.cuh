/* The two matmuls of attention, for a warp's 16 queries: Q K^T, and weights times V. A sum depends
 * on no other row or column, and its order not on N. F16 uses tensor cores, with the same bits from
 * mma and from wgmma. F32 cannot use them. */
#ifndef LK_CUDA_ATTENTION_FRAGMENTS_CUH
#define LK_CUDA_ATTENTION_FRAGMENTS_CUH

#include "backend/cuda/runtime/backend.cuh"

#include <cuda_fp16.h>

namespace lk::attention
{

/* Queries, keys or values in shared memory, one in each row. at() gives the address of an element.
 * Its constants `down`, a multiple of 8, and `right`, of 16, add to the row and the column; they
 * are apart so that they become an instruction's offset. Rows of f32 are padded against bank
 * conflicts. */
template <class T, unsigned ROWS, unsigned COLUMNS> struct SharedTile {
    T rows[ROWS][COLUMNS + 4];

    __device__ T *at(unsigned row, unsigned column, unsigned down = 0, unsigned right = 0)
    {
        return &rows[row][column] + down * (COLUMNS + 4) + right;
    }
};

/* F16 is in panels of 64 columns, each laid out as SharedMatrix::swizzled() has it. The bits of
 * `right` under 64 must not be among those of the column. */
constexpr unsigned PANEL = 64;

template <unsigned ROWS, unsigned COLUMNS> struct SharedTile<uint16_t, ROWS, COLUMNS> {
    uint16_t panels[COLUMNS / PANEL][ROWS][PANEL];

    __device__ uint16_t *at(unsigned row, unsigned column, unsigned down = 0, unsigned right = 0)
    {
        return &panels[column / PANEL][row][column % PANEL ^ row % 8 * 8 ^ right % PANEL] +
               (right / PANEL * ROWS + down) * PANEL;
    }

    /* As the operand of wgmma. */
    __device__ SharedMatrix from(unsigned row, unsigned column)
    {
        return SharedMatrix::swizzled(panels, 8 * sizeof panels[0][0]) +
               ((column / PANEL * ROWS + row) * PANEL + column % PANEL) * 2;
    }
};

/* An MMA's accumulators, 16 x 8, are a float4 in each lane. This is that of row fragment_row() + 8
 * r and column fragment_column() + c. */
__device__ inline float &element(float4 &fragment, unsigned r, unsigned c)
{
    return r ? (c ? fragment.w : fragment.z) : (c ? fragment.y : fragment.x);
}

__device__ inline unsigned fragment_row()
{
    return threadIdx.x % WARP / 4;
}

__device__ inline unsigned fragment_column()
{
    return threadIdx.x % 4 * 2;
}

/* sums[0] and sums[1] += a b, where b is 16 x 16. */
__device__ inline void mma_pair(float4 *sums, uint4 a, uint4 b)
{
    sums[0] = mma_f16(a, {b.x, b.y}, sums[0]);
    sums[1] = mma_f16(a, {b.z, b.w}, sums[1]);
}

/* Runs start(), which starts wgmma on these registers, and while that works, meanwhile(). */
template <unsigned N, unsigned K, class Start, class Meanwhile>
__device__ void run_wgmma(float4 (&sums)[N], uint4 (&a)[K], Start start, Meanwhile meanwhile)
{
    const auto pin = [&] {
        pin_registers(sums);
#pragma unroll
        for (uint4 &operand : a)
            pin_registers(operand);
    };
    pin();
    wgmma_fence();
    start();
    wgmma_commit();
    meanwhile();
    wgmma_wait<0>();
    pin();
}

/* sums += the dot products of the 16 queries from `band` on, from their column `slab` on, with the
 * 8 N keys from `first` on. It calls meanwhile() once, as early as that pays. */
template <bool WGMMA, unsigned N, class Queries, unsigned ROWS, unsigned COLUMNS, class Meanwhile>
__device__ void multiply_keys(float4 (&sums)[N], Queries &queries, unsigned band, unsigned slab,
                              SharedTile<uint16_t, ROWS, COLUMNS> &keys, unsigned first,
                              Meanwhile meanwhile)
{
    const unsigned lane = threadIdx.x % WARP;
    uint4 a[COLUMNS / 16];
#pragma unroll
    for (unsigned k = 0; k < COLUMNS; k += 16)
        a[k / 16] = ldmatrix_x4(queries.at(band + lane % 16, lane / 16 * 8, 0, slab + k));
    if constexpr (WGMMA) {
        const auto start = [&] {
#pragma unroll
            for (unsigned k = 0; k < COLUMNS; k += 16)
                wgmma_f16<8 * N>(sums, a[k / 16], keys.from(0, k));
        };
        run_wgmma(sums, a, start, meanwhile);
    } else {
        meanwhile();
#pragma unroll
        for (unsigned k = 0; k < COLUMNS; k += 16)
#pragma unroll
            for (unsigned f = 0; f < N; f += 2)
                mma_pair(
                    sums + f, a[k / 16],
                    ldmatrix_x4(keys.at(first + lane % 8 + lane / 16 * 8, lane & 8, 8 * f, k)));
    }
}

template <bool, unsigned N, class Queries, unsigned ROWS, unsigned COLUMNS, class Meanwhile>
__device__ void multiply_keys(float4 (&sums)[N], Queries &queries, unsigned band, unsigned slab,
                              SharedTile<float, ROWS, COLUMNS> &keys, unsigned first,
                              Meanwhile meanwhile)
{
    meanwhile();
#pragma unroll 4
    for (unsigned k = 0; k < COLUMNS; k += 4) {
        float4 x[2];
        for (unsigned r = 0; r < 2; r++)
            x[r] = *(const float4 *)queries.at(band + fragment_row(), k, 8 * r, slab);
#pragma unroll
        for (unsigned f = 0; f < N; f++) {
            for (unsigned c = 0; c < 2; c++) {
                const float4 y = *(const float4 *)keys.at(first + fragment_column() + c, k, 8 * f);
                for (unsigned r = 0; r < 2; r++) {
                    float &sum = element(sums[f], r, c);
                    sum = fmaf(x[r].y, y.y, fmaf(x[r].x, y.x, sum));
                    sum = fmaf(x[r].w, y.w, fmaf(x[r].z, y.z, sum));
                }
            }
        }
    }
}

/* sums += the weights times the 8 N columns of the values from `first` on, a multiple of 8 N. Two
 * fragments, rounded to f16, are laid out as an MMA's A operand, so the weights stay in registers.
 */
template <bool WGMMA, unsigned N, unsigned ROWS, unsigned COLUMNS, class Meanwhile>
__device__ void multiply_values(float4 (&sums)[N], float4 (&weights)[ROWS / 8],
                                SharedTile<uint16_t, ROWS, COLUMNS> &values, unsigned first,
                                Meanwhile meanwhile)
{
    const auto pair = [&](unsigned f, unsigned r) {
        const __half2 halves =
            __floats2half2_rn(element(weights[f], r, 0), element(weights[f], r, 1));
        return reinterpret_cast<const uint32_t &>(halves);
    };
    uint4 a[ROWS / 16];
#pragma unroll
    for (unsigned f = 0; f < ROWS / 8; f += 2)
        a[f / 2] = {pair(f, 0), pair(f, 1), pair(f + 1, 0), pair(f + 1, 1)};
    if constexpr (WGMMA) {
        const auto start = [&] {
#pragma unroll
            for (unsigned k = 0; k < ROWS; k += 16)
#pragma unroll
                for (unsigned c = 0; c < COLUMNS; c += PANEL)
                    wgmma_f16_transposed((float4(&)[PANEL / 8]) sums[c / 8], a[k / 16],
                                         values.from(k, c));
        };
        run_wgmma(sums, a, start, meanwhile);
    } else {
        meanwhile();
        const unsigned lane = threadIdx.x % WARP;
#pragma unroll
        for (unsigned k = 0; k < ROWS; k += 16)
#pragma unroll
            for (unsigned f = 0; f < N; f += 2)
                mma_pair(sums + f, a[k / 16],
                         ldmatrix_x4<true>(values.at(lane % 16, first + lane / 16 * 8, k, 8 * f)));
    }
}

/* The four lanes of a row take turns to share their weights. */
template <bool, unsigned N, unsigned ROWS, unsigned COLUMNS, class Meanwhile>
__device__ void multiply_values(float4 (&sums)[N], float4 (&weights)[ROWS / 8],
                                SharedTile<float, ROWS, COLUMNS> &values, unsigned first,
                                Meanwhile meanwhile)
{
    meanwhile();
#pragma unroll 1
    for (unsigned t = 0; t < 4; t++) {
#pragma unroll
        for (unsigned k = 0; k < ROWS / 4; k++) {
            const float *value = values.at(2 * t + k % 2, first + fragment_column(), k / 2 * 8);
            for (unsigned r = 0; r < 2; r++) {
                const float weight = __shfl_sync(ALL_LANES, element(weights[k / 2], r, k % 2),
                                                 (int)(4 * fragment_row() + t));
                for (unsigned f = 0; f < N; f++) {
                    const float2 y = *(const float2 *)(value + 8 * f);
                    element(sums[f], r, 0) = fmaf(weight, y.x, element(sums[f], r, 0));
                    element(sums[f], r, 1) = fmaf(weight, y.y, element(sums[f], r, 1));
                }
            }
        }
    }
}

} // namespace lk::attention

#endif
