/* A *team* is the blocks that work on one row of logits: a cluster on Hopper, else a single block.
 * Unless a comment says otherwise, all its threads call each function and get the same result. */
#ifndef LK_CUDA_TEAM_CUH
#define LK_CUDA_TEAM_CUH

#include "cuda/backend.cuh"

namespace lk
{

using u64 = unsigned long long;

constexpr unsigned ROW_THREADS = 512, ROW_WARPS = ROW_THREADS / WARP, MAX_TEAM = 8;

/* Two blocks fit a multiprocessor, so one can stream while the other waits. */
#define ROW_KERNEL __global__ __launch_bounds__(ROW_THREADS, 2) void

__device__ inline unsigned lane()
{
    return threadIdx.x % WARP;
}

__device__ inline unsigned warp()
{
    return threadIdx.x / WARP;
}

__device__ inline unsigned team_size()
{
    return cluster_size();
}

/* This block's number in its team. Block 0 *leads*: it alone writes results. */
__device__ inline unsigned member()
{
    return blockIdx.x & (team_size() - 1);
}

__device__ inline bool leads()
{
    return member() == 0;
}

__device__ inline unsigned team_index()
{
    return blockIdx.x >> lowest_bit(team_size());
}

/* Where there are more rows than teams, a team is a single block. */
#define EACH_ROW(row, count) for (size_t row = team_index(); row < (count); row += gridDim.x)

/* A member's copy of a shared variable. */
template <class T> __device__ T &of_member(T &own, unsigned index)
{
    return team_size() > 1 ? *in_block(&own, index) : own;
}

__device__ inline void team_sync()
{
    if (team_size() > 1)
        cluster_sync();
    else
        __syncthreads();
}

/* A block says that it has read what it needs of the others' memory, and later waits until they
 * have all said so. Only then may it overwrite its own, or end. */
__device__ inline void team_release()
{
    if (team_size() > 1)
        cluster_arrive();
}

__device__ inline void team_rejoin()
{
    if (team_size() > 1)
        cluster_wait();
}

template <class T, class Combine> __device__ T team_reduce(T value, Combine combine)
{
    __shared__ T partial;
    value = block_reduce(value, combine);
    if (threadIdx.x == 0)
        partial = value;
    team_sync();
    value = of_member(partial, 0);
    for (unsigned i = 1; i < team_size(); i++)
        value = combine(value, of_member(partial, i));
    team_sync();
    return value;
}

/* Of values below 2^51. */
__device__ inline u64 warp_sum(u64 value)
{
    return __reduce_add_sync(ALL_LANES, (unsigned)value & 0xffffff) +
           ((u64)__reduce_add_sync(ALL_LANES, (unsigned)(value >> 24)) << 24);
}

template <class T> __device__ T warp_running_sum(T value)
{
    for (unsigned step = 1; step < WARP; step *= 2) {
        const T below = __shfl_up_sync(ALL_LANES, value, step);
        value += lane() >= step ? below : 0;
    }
    return value;
}

/* Ranks distinct keys in shared memory by counting, which for a few hundred is faster than sorting.
 * Calls visit(index, key, n) in one thread of the block for each, where n is the sum of count()
 * over the greater keys. The first warp is the last to get work. */
template <class Count, class Visit>
__device__ void rank_each(const u64 *keys, unsigned size, Count count, Visit visit)
{
    const unsigned start = (ROW_WARPS - 1 - warp()) * (WARP / 4);
    for (unsigned first = start; first < size; first += ROW_THREADS / 4) {
        const unsigned index = first + lane() / 4;
        const u64 own = keys[min(index, size - 1)];
        unsigned sum = 0;
#pragma unroll 4
        for (unsigned i = lane() % 4; i < size; i += 4)
            sum += keys[i] > own ? count(keys[i]) : 0;
        sum = four_lanes(sum, Sum());
        if (index < size && lane() % 4 == 0)
            visit(index, own, sum);
    }
}

} // namespace lk

#endif
