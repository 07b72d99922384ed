/* The tokens of a row that are still in the running. Their order depends on timing, but no result
 * does: entries are distinct, and weights are integers. */
#ifndef LK_CUDA_LIST_CUH
#define LK_CUDA_LIST_CUH

#include "cuda/scores.cuh"

namespace lk
{

using u64 = unsigned long long;

/* An entry is a score's key above the inverted id, so entries compare as their tokens rank. */
constexpr unsigned ID_BITS = 19;
static_assert(LK_MAX_VOCAB == 1 << ID_BITS && LK_MAX_TOP <= ROW_THREADS);

__device__ inline u64 entry_of(float score, size_t id)
{
    return (u64)lk_score_key(score) << ID_BITS | (LK_MAX_VOCAB - 1 - id);
}

__device__ inline float score_of(u64 entry)
{
    return lk_key_score((uint32_t)(entry >> ID_BITS));
}

__device__ inline uint32_t id_of(u64 entry)
{
    return ~(uint32_t)entry % LK_MAX_VOCAB;
}

struct Itself {
    __device__ u64 operator()(u64 entry) const
    {
        return entry;
    }
};

struct One {
    __device__ u64 operator()(u64) const
    {
        return 1;
    }
};

/* Shared memory for one step at a time: a value and a weight for each thread. */
__shared__ u64 shared_keys[ROW_THREADS], shared_weights[ROW_THREADS];

/* Turns shared_weights into its running sums. */
__device__ inline void accumulate_shared()
{
    __shared__ u64 warp_sums[WARP];
    const unsigned lane = threadIdx.x % WARP;
    __syncthreads();
    u64 sum = shared_weights[threadIdx.x];
    for (unsigned step = 1; step < WARP; step *= 2) {
        const u64 below = __shfl_up_sync(ALL_LANES, sum, step);
        sum += lane >= step ? below : 0;
    }
    if (lane == WARP - 1)
        warp_sums[threadIdx.x / WARP] = sum;
    __syncthreads();
    for (unsigned warp = 0; warp < threadIdx.x / WARP; warp++)
        sum += warp_sums[warp];
    shared_weights[threadIdx.x] = sum;
    __syncthreads();
}

/* The running sum before that place. */
__device__ inline u64 shared_before(unsigned place)
{
    return place ? shared_weights[place - 1] : 0;
}

/* The first place whose running sum reaches the goal, which becomes the goal within it. */
__device__ inline unsigned shared_search(u64 &goal)
{
    unsigned place = 0;
    for (unsigned step = ROW_THREADS / 2; step; step /= 2)
        place += shared_weights[place + step - 1] < goal ? step : 0;
    goal -= shared_before(place);
    return place;
}

struct List {
    u64 *entries, *spare; /* [vocab] each */
    unsigned count;

    /* Lists make(i) for each i below `total`, unless that is 0. */
    template <class Make> __device__ void fill(size_t total, Make make)
    {
        __shared__ unsigned used;
        __syncthreads();
        if (threadIdx.x == 0)
            used = 0;
        __syncthreads();
        for (size_t first = 0; first < total; first += ROW_THREADS) {
            const u64 entry = first + threadIdx.x < total ? make(first + threadIdx.x) : 0;
            const unsigned lane = threadIdx.x % WARP, found = __ballot_sync(ALL_LANES, entry != 0);
            const unsigned start = found && !lane ? atomicAdd(&used, __popc(found)) : 0;
            const unsigned place =
                __shfl_sync(ALL_LANES, start, 0) + __popc(found & ((1u << lane) - 1));
            if (entry)
                spare[place] = entry;
        }
        __syncthreads();
        *this = {spare, entries, used};
    }

    template <class Test> __device__ void keep(Test test)
    {
        fill(count, [&](size_t i) { return test(entries[i]) ? entries[i] : 0; });
    }

    template <class Weigh> __device__ u64 sum(Weigh weigh) const
    {
        u64 total = 0;
        EACH_OF_BLOCK (i, count)
            total += weigh(entries[i]);
        return block_sum(total);
    }

    /* Leaves in shared_weights the running weight by bin(). Bins past the last are left out. */
    template <class Bin, class Weigh> __device__ void histogram(Bin bin, Weigh weigh) const
    {
        __syncthreads();
        shared_weights[threadIdx.x] = 0;
        __syncthreads();
        EACH_OF_BLOCK (i, count) {
            const u64 place = bin(entries[i]), weight = place < ROW_THREADS ? weigh(entries[i]) : 0;
            if (weight)
                atomicAdd(&shared_weights[place], weight);
        }
        accumulate_shared();
    }

    /* The key at which the weights, by falling key, first add up to `goal`; 0 if they never do. */
    template <class Key, class Weigh> __device__ u64 cut(Key key, Weigh weigh, u64 goal) const
    {
        if (count <= 4 * WARP) { /* each entry adds up those that do not follow it */
            const unsigned own = threadIdx.x;
            __syncthreads();
            if (own < count) {
                shared_keys[own] = key(entries[own]);
                shared_weights[own] = weigh(entries[own]);
            }
            __syncthreads();
            u64 mass = 0;
            for (unsigned i = 0; own < count && i < count; i++)
                mass += shared_keys[i] >= shared_keys[own] ? shared_weights[i] : 0;
            return block_max(mass >= goal ? shared_keys[own] : 0);
        }
        u64 high = 0, low = 0;
        EACH_OF_BLOCK (i, count) {
            high = max(high, key(entries[i]));
            low = max(low, ~key(entries[i]));
        }
        high = block_max(high);
        /* Each turn narrows the keys from `high` down by `range` to one of their bins. */
        for (u64 range = high - ~block_max(low);;) {
            const int shift = max(64 - __clzll((long long)range) - 10, 0);
            histogram(
                [&](u64 entry) {
                    return key(entry) <= high && high - key(entry) <= range
                               ? (high - key(entry)) >> shift
                               : ROW_THREADS;
                },
                weigh);
            if (shared_weights[ROW_THREADS - 1] < goal)
                return 0;
            const u64 skipped = (u64)shared_search(goal) << shift;
            high -= skipped;
            range = min(range - skipped, (1ull << shift) - 1);
            if (!shift)
                return high;
        }
    }

    /* The least of the first k entries; 0 if there are no more than that. */
    __device__ u64 kth(size_t k) const
    {
        return k < count ? cut(Itself(), One(), k) : 0;
    }

    /* The candidates that score `threshold` or more. */
    __device__ void gather(const Scores &scores, float threshold)
    {
        fill(scores.vocab, [&](size_t id) {
            const float score = scores[id];
            return score >= threshold && score > LK_BANNED ? entry_of(score, id) : 0;
        });
    }

    /* The first k in rank order, and unless `exact` those that tie with the k-th. Each thread's
     * best is another token, so the k-th largest of those is a safe threshold. */
    __device__ void gather_top(const Scores &scores, size_t k, bool exact)
    {
        float threshold = k == 1 ? scores.best : -INFINITY;
        if (k > 1 && k < ROW_THREADS) {
            fill(ROW_THREADS, [&](size_t) {
                return scores.own_best > LK_BANNED ? entry_of(scores.own_best, threadIdx.x) : 0;
            });
            if (const u64 least = kth(k))
                threshold = score_of(least);
        }
        gather(scores, threshold);
        if (const u64 least = kth(k))
            keep([&](u64 entry) {
                return exact ? entry >= least : entry >> ID_BITS >= least >> ID_BITS;
            });
    }

    /* Puts up to ROW_THREADS entries in rank order. */
    __device__ void sort()
    {
        const unsigned own = threadIdx.x;
        __syncthreads();
        if (own < count)
            shared_keys[own] = entries[own];
        __syncthreads();
        unsigned rank = 0;
        for (unsigned i = 0; own < count && i < count; i++)
            rank += shared_keys[i] > shared_keys[own];
        if (own < count)
            entries[rank] = shared_keys[own];
        __syncthreads();
    }
};

} // namespace lk

#endif
