/* A shared-memory histogram of 64-bit amounts, one bin a thread, and searches in its prefix sums.
 */
#ifndef LK_CUDA_SAMPLING_HISTOGRAM_CUH
#define LK_CUDA_SAMPLING_HISTOGRAM_CUH

#include "backend/cuda/sampling/cluster.cuh"

namespace lk
{
namespace
{

constexpr unsigned BIN_BITS = 9, BINS = 1 << BIN_BITS, FEW = 128;
static_assert(BINS == ROW_THREADS);

/* Shared memory for the stages of a row, which follow each other. */
__shared__ union {
    struct { /* row_stats.cuh. A block fills in only the chunks that it reads */
        u64 bests[BINS];
        float sums[BINS];
    } chunks;
    struct { /* few.cuh: tokens as they come, and in rank order */
        u64 keys[2 * FEW], amounts[FEW], entries[FEW], weights[FEW], before[FEW];
    } few;
    struct { /* for each chunk or bin, in an exchange */
        u64 masses[BINS];
        uint32_t counts[BINS];
    } split;
    struct { /* estimates.cuh */
        float2 chunks[BINS];
        uint32_t runs[WARP];
        uint4 winners[ROW_WARPS];
    } bracket;
    struct {
        u64 running[BINS];           /* each warp's prefix sums */
        u64 keys[FEW], amounts[FEW]; /* the tokens of one bin, or the warps' draws */
    } exact;
} stage;

/* One warp. Returns the first lane whose prefix sum reaches the goal, and subtracts the earlier. */
__device__ inline unsigned search_lanes(u64 running, u64 &goal)
{
    const unsigned winner = (unsigned)__popc(__ballot_sync(ALL_LANES, running < goal));
    const u64 before = __shfl_sync(ALL_LANES, running, (int)((winner - 1) % WARP));
    goal -= winner ? before : 0;
    return winner;
}

/* The prefix sums of one value for each thread of a block, in two levels. They last until the next
 * ones are made. Whole warps call these, with the same arguments in all lanes. */
struct PrefixSums {
    u64 warps; /* in lane w: the sum of the warps up to w */
    u64 total;

    static __device__ __noinline__ PrefixSums of(u64 value)
    {
        __shared__ u64 sums[ROW_WARPS];
        value = warp_prefix_sum(value);
        __syncthreads();
        stage.exact.running[threadIdx.x] = value;
        if (lane() == WARP - 1)
            sums[warp()] = value;
        __syncthreads();
        const u64 warps = warp_prefix_sum<ROW_WARPS>(sums[lane() % ROW_WARPS]);
        const u64 total = __shfl_sync(ALL_LANES, warps, ROW_WARPS - 1);
        return {lane() < ROW_WARPS ? warps : total, total};
    }

    static __device__ u64 in_warp(unsigned index)
    {
        return stage.exact.running[index * WARP + lane()];
    }

    /* The sum up to this thread's value, which it includes. */
    __device__ u64 own() const
    {
        const u64 before = __shfl_sync(ALL_LANES, warps, (int)((warp() - 1) % WARP));
        return (warp() ? before : 0) + in_warp(warp());
    }

    static __device__ u64 at(unsigned bin)
    {
        return stage.exact.running[bin] - (bin % WARP ? stage.exact.running[bin - 1] : 0);
    }

    /* Returns the first bin whose prefix sum reaches the goal, and subtracts the earlier bins. */
    __device__ unsigned search(u64 &goal) const
    {
        const unsigned high = search_lanes(warps, goal);
        return high * WARP + search_lanes(in_warp(high), goal);
    }
};

/* It is empty between uses. */
struct Histogram {
    alignas(16) uint32_t low[BINS], high[BINS]; /* shared memory has atomic sums of only 32 bits */

    __device__ void set(unsigned bin, u64 amount)
    {
        low[bin] = (uint32_t)amount;
        high[bin] = (uint32_t)(amount >> 32);
    }

    __device__ void add(unsigned bin, u64 amount)
    {
        const u64 sum = atomicAdd(&low[bin], (uint32_t)amount) + amount;
        if (sum >> 32)
            atomicAdd(&high[bin], (uint32_t)(sum >> 32));
    }

    /* These return the thread's bin, of the block or summed over the cluster, and empty it. A
     * barrier must come before the next add(). */
    __device__ u64 take()
    {
        __syncthreads();
        const u64 own = (u64)high[threadIdx.x] << 32 | low[threadIdx.x];
        set(threadIdx.x, 0);
        return own;
    }

    /* Each block first sums a share of the bins, as remote reads are slow. */
    __device__ __noinline__ u64 take_from_cluster()
    {
        if (cluster_size() == 1)
            return take();
        const unsigned shift = lowest_bit(cluster_size()), share = BINS >> shift;
        const unsigned bin = cluster_rank() * share + (threadIdx.x >> shift);
        const unsigned source = lane() & (cluster_size() - 1);
        cluster_barrier();
        u64 sum = (u64)at_rank(high[bin], source) << 32 | at_rank(low[bin], source);
        for (unsigned step = 1; step < cluster_size(); step *= 2)
            sum += __shfl_xor_sync(ALL_LANES, sum, (int)step);
        if (source == 0)
            stage.split.masses[bin] = sum;
        cluster_barrier();
        set(threadIdx.x, 0);
        sum = at_rank(stage.split.masses[threadIdx.x], threadIdx.x / share);
        end_exchange(sum);
        return sum;
    }
};

__shared__ Histogram histogram;

} // namespace
} // namespace lk

#endif
