/* The *list*: a few thousand of a row's entries in shared memory. Each block appends those that it
 * finds, and then copies the other blocks'. The order depends on timing and on the block, but no
 * result does: entries are distinct, and weights are integers. */
#ifndef LK_CUDA_SAMPLING_LIST_CUH
#define LK_CUDA_SAMPLING_LIST_CUH

#include "backend/cuda/sampling/histogram.cuh"
#include "backend/cuda/sampling/scores.cuh"

namespace lk
{
namespace
{

constexpr unsigned LIST_CAPACITY = 4096, GROUPS = ROW_THREADS / 4;

/* The list, and what uses its memory before a row's pass. */
__shared__ union {
    u64 entries[LIST_CAPACITY];
    uint32_t words[2 * LIST_CAPACITY]; /* bins, while there is no list */
    uint4 quads[LIST_CAPACITY / 2];
    struct {
        alignas(16) float groups[GROUPS]; /* row_stats.cuh: the maxima of the sample */
        lk_mt mt;                         /* task.cuh */
    } setup;
} smem;

/* What this block has found in a pass. The other blocks read `totals`. */
struct alignas(16) Totals {
    unsigned count;               /* of the entries that it has appended, or would have */
    uint32_t best_key, ties, nan; /* for row_stats.cuh */
};

__shared__ struct {
    Totals totals;
    uint32_t inverted_threshold, gathered;
} found;

__shared__ unsigned list_size;

/* In an exchange. Lane r gets the totals of the block of rank r. */
__device__ inline Totals all_totals()
{
    Totals theirs = {};
    if (lane() < cluster_size())
        (uint4 &)theirs = load_128(&at_rank(found.totals, lane()));
    return theirs;
}

/* In an exchange, for each warp below the cluster's size. It appends the entries of the block of
 * its number to this block's. If all together do not fit, the list is empty. */
__device__ inline void join_lists()
{
    const unsigned own = cluster_rank(), source = warp(), counts = all_totals().count;
    const unsigned total = __reduce_add_sync(ALL_LANES, counts);
    const unsigned start =
        __reduce_add_sync(ALL_LANES, lane() < source || lane() == own ? counts : 0);
    const unsigned count = __shfl_sync(ALL_LANES, counts, (int)source);
    if (source == own && lane() == 0)
        list_size = total <= LIST_CAPACITY ? total : 0;
    if (source == own || total > LIST_CAPACITY)
        return;
    const u64 *theirs = &at_rank(smem.entries[0], source);
#pragma unroll 1
    for (unsigned i = lane(); i < count; i += 4 * WARP) {
        u64 entries[4]; /* with the loads in flight together */
        for (unsigned j = 0; j < 4; j++)
            entries[j] = i + j * WARP < count ? theirs[i + j * WARP] : 0;
        for (unsigned j = 0; j < 4; j++)
            if (i + j * WARP < count)
                smem.entries[start + i + j * WARP] = entries[j];
    }
}

/* One block. Each entry goes to one thread's visit(). */
template <class Visit> __device__ void each_listed(Visit visit)
{
    u64 entry = threadIdx.x < list_size ? smem.entries[threadIdx.x] : 0;
#pragma unroll 1
    for (unsigned next = threadIdx.x + ROW_THREADS, size = list_size; entry; next += ROW_THREADS) {
        const u64 own = entry;
        entry = next < size ? smem.entries[next] : 0;
        visit(own);
    }
}

/* The result of sort_keys(), best first. */
__device__ inline u64 &ranked(unsigned rank)
{
    static_assert(LK_MAX_TOP <= LIST_CAPACITY / 2);
    return smem.entries[LIST_CAPACITY / 2 + rank];
}

/* One block. */
__device__ inline void sort_keys(const u64 *keys, unsigned count)
{
    rank_each(
        keys, count, [](unsigned) { return 1u; },
        [](unsigned, u64 entry, unsigned rank) { ranked(rank) = entry; });
    __syncthreads();
}

} // namespace
} // namespace lk

#endif
