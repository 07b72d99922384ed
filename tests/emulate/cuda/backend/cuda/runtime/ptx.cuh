/* Takes the place of src/backend/cuda/runtime/ptx.cuh, which says what these do. */
#ifndef LK_CUDA_RUNTIME_PTX_CUH
#define LK_CUDA_RUNTIME_PTX_CUH

#include "builtins.h"

#include <cuda_fp16.h>
#include <float.h>

namespace lk
{

using emulator::wait_for_dependencies, emulator::launch_dependents, emulator::dynamic_shared,
    emulator::cp_async_commit, emulator::Mbarrier, emulator::Reads;
constexpr auto cluster_sync = emulator::sync_cluster, cluster_sync_shared = cluster_sync,
               cluster_arrive = emulator::arrive_in_cluster,
               cluster_wait = emulator::wait_in_cluster;

inline unsigned lane()
{
    return OWN_LANE;
}

inline uint4 load_128(const void *from)
{
    return *(const uint4 *)from;
}

inline bool elect_one()
{
    return OWN_LANE == 0;
}

inline unsigned cluster_size()
{
    return emulator::ids->cluster_size;
}

template <class T> T *map_shared_rank(T *own, unsigned block)
{
    return (T *)emulator::map_shared_rank(own, block);
}

inline unsigned shared_address(const void *pointer)
{
    return (unsigned)(uintptr_t)pointer;
}

inline void cp_async(void *to, const void *from, bool exists = true, Reads = Reads::AGAIN)
{
    emulator::cp_async(to, from, exists);
}

template <int PENDING> void cp_async_wait()
{
    emulator::cp_async_wait(PENDING);
}

/* Rows are read before the exchange, so that none can have been overwritten since. */
template <class Words, bool TRANSPOSED> UNCHECKED Words load_matrices(const uint16_t *row)
{
    struct MatrixRow {
        uint16_t halves[8];
    } own = {};
    constexpr unsigned COUNT = sizeof(Words) / 4;
    const unsigned g = OWN_LANE / 4, t = OWN_LANE % 4;
    if (OWN_LANE < 8 * COUNT) {
        if ((uintptr_t)row % sizeof own)
            emulator::fault("a matrix's row is not aligned");
        emulator::access(row, sizeof own, emulator::READ);
        own = *(const MatrixRow *)row;
    }
    const auto rows = OF_LANES(own);
    uint16_t result[COUNT][2];
    for (unsigned m = 0; m < COUNT; m++)
        for (unsigned i = 0; i < 2; i++)
            result[m][i] =
                TRANSPOSED ? rows[8 * m + 2 * t + i].halves[g] : rows[8 * m + g].halves[2 * t + i];
    return *(Words *)result;
}

template <bool TRANSPOSED = false> uint4 ldmatrix_x4(const uint16_t *row)
{
    return load_matrices<uint4, TRANSPOSED>(row);
}

template <bool TRANSPOSED> constexpr auto ldmatrix_x2 = load_matrices<uint2, TRANSPOSED>;

struct MmaOperands {
    uint2 rows[2], column;
};

/* widen() turns two words into four floats. column(n, t) is lane 4n + t's part of B. */
template <class Column, class Widen>
UNCHECKED float4 add_products(emulator::Lanes<MmaOperands> lanes, Column column, float4 sums,
                              Widen widen)
{
    const unsigned g = OWN_LANE / 4, t = OWN_LANE % 4;
    for (unsigned i = 0; i < 4; i++) {
        __m128 sum = {};
        for (unsigned k = 0; k < 4; k++)
            sum += widen(lanes[4 * g + k].rows[i / 2]) * widen(column(2 * t + i % 2, k));
        (&sums.x)[i] += (sum[0] + sum[1]) + (sum[2] + sum[3]);
    }
    return sums;
}

template <class Widen> UNCHECKED float4 mma_with(uint4 a, uint2 b, float4 sums, Widen widen)
{
    const auto lanes = OF_LANES((MmaOperands{{{a.x, a.z}, {a.y, a.w}}, b}));
    const auto column = [&](unsigned n, unsigned t) UNCHECKED { return lanes[4 * n + t].column; };
    return add_products(lanes, column, sums, widen);
}

constexpr auto widen_halves = [](uint2 words) UNCHECKED {
    return _mm_cvtph_ps((__m128i)__v4su{words.x, words.y});
};

inline float4 mma_f16(uint4 a, uint2 b, float4 sums)
{
    return mma_with(a, b, sums, widen_halves);
}

inline float4 mma_tf32(uint4 a, uint2 b, float4 sums)
{
    return mma_with(a, b, sums, [](uint2 words) UNCHECKED {
        return (__m128)(__v4su{words.x, words.y} & ~0x1fffu);
    });
}

constexpr bool HAS_WGMMA = true;

struct SharedMatrix {
    uintptr_t start;
    unsigned stride;
    bool swizzles;

    static SharedMatrix plain(const void *start, unsigned stride)
    {
        return {(uintptr_t)start, stride, false};
    }

    static SharedMatrix swizzled(const void *start, unsigned stride)
    {
        return {(uintptr_t)start, stride, true};
    }

    SharedMatrix operator+(unsigned bytes) const
    {
        return {start + bytes, stride, swizzles};
    }

    /* The first or the second 16 bytes of a row. The swizzle works on the bits of the address. */
    UNCHECKED const uint32_t *chunk(unsigned row, unsigned i) const
    {
        const uintptr_t at =
            start + row / 8 * stride + (swizzles ? row % 8 * 128 + i * 16 : row % 8 * 16 + i * 128);
        /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
        return (const uint32_t *)(swizzles ? at ^ at / 128 % 8 * 16 : at);
    }
};

/* Each warp multiplies its own rows at once, so the fences and waits have nothing to do. */
template <unsigned ROWS> UNCHECKED void wgmma_f16(float4 (&sums)[ROWS / 8], uint4 a, SharedMatrix b)
{
    for (unsigned i = OWN_LANE; i < 2 * ROWS; i += emulator::LANES)
        emulator::access(b.chunk(i / 2, i % 2), 16, emulator::READ);
    const auto lanes = OF_LANES((MmaOperands{{{a.x, a.z}, {a.y, a.w}}, {}}));
    for (unsigned first = 0; first < ROWS; first += 8) {
        const auto column = [&](unsigned n, unsigned t) UNCHECKED {
            return uint2{b.chunk(first + n, 0)[t], b.chunk(first + n, 1)[t]};
        };
        sums[first / 8] = add_products(lanes, column, sums[first / 8], widen_halves);
    }
}

inline UNCHECKED void wgmma_f16_transposed(float4 (&sums)[8], uint4 a, SharedMatrix b)
{
    const auto at = [&](unsigned row, unsigned column) UNCHECKED {
        return (const uint16_t *)(b + column / 8 * 16).chunk(row, 0) + column % 8;
    };
    for (unsigned i = OWN_LANE; i < 16 * 8; i += emulator::LANES)
        emulator::access(at(i / 8, i % 8 * 8), 16, emulator::READ);
    const auto lanes = OF_LANES((MmaOperands{{{a.x, a.z}, {a.y, a.w}}, {}}));
    for (unsigned first = 0; first < 64; first += 8) {
        const auto pair = [&](unsigned row, unsigned n) UNCHECKED {
            return *at(row, first + n) | (uint32_t)*at(row + 1, first + n) << 16;
        };
        const auto column = [&](unsigned n, unsigned t) UNCHECKED {
            return uint2{pair(2 * t, n), pair(2 * t + 8, n)};
        };
        sums[first / 8] = add_products(lanes, column, sums[first / 8], widen_halves);
    }
}

constexpr auto swizzled_shared = dynamic_shared;
constexpr auto fence_proxy_async = [] {};
constexpr auto pin_registers = [](const auto &) {};
constexpr auto wgmma_fence = [] {};
constexpr auto wgmma_commit = wgmma_fence;
template <int PENDING> constexpr auto wgmma_wait = wgmma_fence;
template <unsigned COUNT> constexpr auto release_registers = wgmma_fence;
template <unsigned COUNT> constexpr auto claim_registers = wgmma_fence;

inline float fast_reciprocal(float x)
{
    return 1 / x;
}

inline float max_or_nan(float a, float b)
{
    return isnan(a) || a > b ? a : b;
}

inline float fast_exp2(float x)
{
    return x < -126 ? 0 : exp2f(x);
}

inline uint16_t saturate_half(float x)
{
    return _cvtss_sh(isnan(x) ? x : std::clamp(x, -65504.0f, 65504.0f), 0);
}

inline uint32_t saturate_halves(float low, float high)
{
    return saturate_half(low) | (uint32_t)saturate_half(high) << 16;
}

} // namespace lk

#endif
