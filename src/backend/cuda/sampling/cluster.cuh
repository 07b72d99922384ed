/* The thread block cluster that works on one row of logits: its barriers, distributed shared memory
 * and reductions. Before Hopper a cluster is one block. Throughout this folder, all threads of the
 * cluster call each function and get the same result, unless its comment says otherwise. */
#ifndef LK_CUDA_SAMPLING_CLUSTER_CUH
#define LK_CUDA_SAMPLING_CLUSTER_CUH

#include "backend/cuda/runtime/backend.cuh"

namespace lk
{

using u64 = unsigned long long;

constexpr unsigned ROW_THREADS = 512, ROW_WARPS = ROW_THREADS / WARP, MAX_CLUSTER = 8;

/* Two blocks fit a multiprocessor, so one can load while the other waits at a barrier. */
#define ROW_KERNEL __global__ __launch_bounds__(ROW_THREADS, 2) void

__device__ inline unsigned warp()
{
    return threadIdx.x / WARP;
}

/* The block of rank 0 is the leader, which alone writes results. Sizes are powers of two. */
__device__ inline unsigned cluster_rank()
{
    return blockIdx.x & (cluster_size() - 1);
}

__device__ inline bool is_leader()
{
    return cluster_rank() == 0;
}

__device__ inline unsigned cluster_index()
{
    return blockIdx.x >> lowest_bit(cluster_size());
}

/* Where there are more rows than clusters, each cluster is a single block. */
#define EACH_ROW(row, count) for (unsigned row = cluster_index(); row < (count); row += gridDim.x)

/* The copy of a __shared__ variable in the block of that rank. */
template <class T> __device__ T &at_rank(T &own, unsigned rank)
{
    return cluster_size() > 1 ? *map_shared_rank(&own, rank) : own;
}

/* The copies of all blocks, with the loads in flight together. Ranks past the last give zeros. */
template <class T> __device__ void at_all_ranks(T &own, T (&copies)[MAX_CLUSTER])
{
    for (T &copy : copies)
        copy = {};
#pragma unroll
    for (unsigned rank = 0; rank < MAX_CLUSTER && rank < cluster_size(); rank++)
        copies[rank] = at_rank(own, rank);
}

/* A barrier after which each block sees the others' writes to shared memory. */
__device__ inline void cluster_barrier()
{
    if (cluster_size() > 1)
        cluster_sync_shared();
    else
        __syncthreads();
}

/* A barrier after which each block also sees the others' writes to global memory. */
__device__ inline void cluster_barrier_global()
{
    if (cluster_size() > 1)
        cluster_sync();
    else
        __syncthreads();
}

/* Ends an *exchange*: a cluster_barrier(), and reads of the other blocks' shared memory. A thread
 * must have used what it read, as this orders only the block's own memory. */
__device__ inline void end_exchange()
{
    if (cluster_size() > 1)
        cluster_arrive();
    __syncthreads();
    if (cluster_size() > 1)
        cluster_wait();
}

/* The same, after it has used a value that was read. */
__device__ inline void end_exchange(u64 read)
{
    (void)__syncthreads_or(read != 0);
    end_exchange();
}

template <class T> __device__ T cluster_max(T value)
{
    __shared__ T partial;
    value = block_max(value);
    if (threadIdx.x == 0)
        partial = value;
    cluster_barrier();
    value = warp_reduce(at_rank(partial, lane() & (cluster_size() - 1)), Max());
    end_exchange();
    return value;
}

/* Sums values below 2^51, or any if WIDE, in pieces whose sums over 32 lanes fit 32 bits. */
template <bool WIDE = false> __device__ u64 warp_sum(u64 value)
{
    const auto sum = [](u64 part) -> u64 { return __reduce_add_sync(ALL_LANES, (unsigned)part); };
    const u64 low = sum(value & 0xffffff);
    return WIDE ? low + (sum(value >> 24 & 0xffffff) << 24) + (sum(value >> 48) << 48)
                : low + (sum(value >> 24) << 24);
}

template <unsigned LANES = WARP, class T> __device__ T warp_prefix_sum(T value)
{
    for (unsigned step = 1; step < LANES; step *= 2) {
        const T below = __shfl_up_sync(ALL_LANES, value, step);
        value += lane() >= step ? below : 0;
    }
    return value;
}

/* One block. Ranks keys in shared memory by comparing all pairs, four lanes to a key; for a few
 * hundred that beats sorting. One thread calls visit(i, key, n) for each key i, where n is the sum
 * of amount(j) over the greater keys j. */
template <class Key, class Amount, class Visit>
__device__ void rank_each(const Key *keys, unsigned size, Amount amount, Visit visit)
{
    for (unsigned first = warp() * (WARP / 4); first < size; first += ROW_THREADS / 4) {
        const unsigned index = first + lane() / 4, self = min(index, size - 1);
        const Key own = keys[self];
        decltype(amount(0)) sum = 0;
#pragma unroll 1
        for (unsigned from = lane() % 4; from < size; from += 16) {
            for (unsigned j = 0; j < 16; j += 4) { /* past the end, it meets itself */
                const unsigned at = from + j < size ? from + j : self;
                const auto other = amount(at);
                sum += keys[at] > own ? other : 0;
            }
        }
        sum = quad_reduce(sum, Sum());
        if (index < size && lane() % 4 == 0)
            visit(index, own, sum);
    }
}

} // namespace lk

#endif
