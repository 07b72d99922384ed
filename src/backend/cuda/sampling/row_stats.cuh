/* Row statistics: the one pass over a row's scores with which every kernel here begins. It gives
 * the maximum, a top-k threshold and a NaN flag, and on request an online softmax: of the unmasked
 * row for log-probabilities, and of the masked row as f32 estimates of each chunk's mass. */
#ifndef LK_CUDA_SAMPLING_ROW_STATS_CUH
#define LK_CUDA_SAMPLING_ROW_STATS_CUH

#include "backend/cuda/sampling/scores.cuh"

#include "rules/weight.h"

namespace lk
{
namespace
{

/* Optional statistics of the unmasked row: its argmax, and its log-sum-exp. */
enum Wanted : unsigned { RAW_ID = 1, LOG_SUM = 2 };

/* A thread keeps PARTS maxima. Its 32 tokens of its nth chunk belong to its *part* n % PARTS. */
constexpr int PARTS = 8;

/* Shared memory that the stages of a kernel use one after another, with a barrier between. */
__shared__ union {
    float maxima[PARTS][ROW_THREADS]; /* of the parts; a list overwrites them */
    u64 entries[4 * ROW_THREADS];
    uint32_t bins[8 * ROW_THREADS];
    uint4 quads[2 * ROW_THREADS];
    lk_mt mt;
} smem;

/* For list.cuh: the entries that this block has put in smem.entries, and its parts whose maximum
 * reaches the threshold. row_stats() resets both to 0. */
__shared__ unsigned listed_count, hot_count;

struct RowStats {
    float best;      /* the highest score that the mask allows, made finite */
    float threshold; /* the k-th best token has at least this score */
    float own_best;  /* the highest score among this thread's tokens */
    bool nan;        /* whether a token that the mask allows is NaN */

    /* Of the unmasked row, and set only if `wanted` is not 0. */
    u64 raw_best;  /* the best token's entry; its id is valid only with RAW_ID */
    float log_sum; /* ln(sum(exp(score - the score of raw_best))), with LOG_SUM */
};

/* The last result of row_stats(), without `own_best`. Reloading it is cheaper than a spill. */
__shared__ RowStats last_stats;

using Chunk = float[CHUNK_QUADS][4];

__device__ inline float lane_best(const Chunk &x)
{
    float most[2] = {-INFINITY, -INFINITY};
    for (int j = 0; j < CHUNK_QUADS; j++)
        most[j % 2] = fmaxf(most[j % 2], fmaxf(fmaxf(x[j][0], x[j][1]), fmaxf(x[j][2], x[j][3])));
    return fmaxf(most[0], most[1]);
}

__device__ inline float warp_best(float score)
{
    return lk_key_score(__reduce_max_sync(ALL_LANES, lk_score_key(score)));
}

/* The warp's sum of 2^((score - best) * scale_log2), for a finite best; infinity counts 1,
 * NaN 0. */
__device__ inline float sum_exp(const Chunk &x, float best, float scale_log2)
{
    if (best <= LK_BANNED)
        return 0;
    float sums[4] = {};
    for (int j = 0; j < CHUNK_QUADS; j++)
        for (int i = 0; i < 4; i++)
            sums[i] += __saturatef(fast_exp2((x[j][i] - best) * scale_log2));
    return warp_reduce((sums[0] + sums[1]) + (sums[2] + sums[3]), Sum());
}

/* A chunk's best entry and sum_exp(). Sums by chunk do not depend on the cluster's size. */
struct ChunkSummary {
    u64 best;
    float sum;

    /* `first` is the id of x[0][0]. */
    __device__ static ChunkSummary of(const Chunk &x, int first, unsigned wanted)
    {
        const float best = warp_best(lk_score_normalize(lane_best(x)));
        int id = (int)ID_MASK;
        if (wanted & RAW_ID) {
            const float least = best == 0 ? lk_bits_float(0x807fffff) : best; /* subnormals are 0 */
            int offset = (int)ID_MASK;
            for (int j = CHUNK_QUADS; j--;)
                for (int i = 4; i--;)
                    offset = x[j][i] >= least ? j * QUAD_STRIDE + i : offset;
            id = min(id, __reduce_min_sync(ALL_LANES, first + offset));
        }
        return {entry_of(best, id), wanted & LOG_SUM ? sum_exp(x, best, (float)M_LOG2E) : 0};
    }
};

/* A block's partial results, which the other blocks read. It fills in only the chunks it owns. */
__shared__ struct {
    alignas(16) uint32_t keys[ROW_THREADS];
    uint32_t nan;
    union {
        u64 chunk_bests[LK_MAX_VOCAB / CHUNK];
        u64 chunk_masses[LK_MAX_VOCAB / CHUNK];    /* reused by top_p_exact.cuh */
        float2 chunk_bounds[LK_MAX_VOCAB / CHUNK]; /* reused by top_p_bracket.cuh */
    };
    float chunk_sums[LK_MAX_VOCAB / CHUNK];
} block_stats;

/* The maximum (x) and sum_exp() (y) of each masked chunk. If scale_log2 is not 0, row_stats()
 * leaves those of all chunks in every block. */
__shared__ float2 chunk_softmax[LK_MAX_VOCAB / CHUNK];

/* If k is not 0 either: the estimated mass of the row, in units of the best token's weight. */
__shared__ float row_mass;

/* Loads the lane's 32 scores of the chunk at that id, calls unmasked(), then applies the mask. */
template <class Unmasked>
__device__ __forceinline__ void load_chunk(const Scores &scores, int chunk, Chunk &x,
                                           Unmasked unmasked)
{
    int first[CHUNK_QUADS];
    for (int j = 0; j < CHUNK_QUADS; j++)
        first[j] = chunk + j * QUAD_STRIDE + 4 * (int)lane();
    const uint32_t word = scores.mask_word(chunk + 32 * (int)lane());
    scores.load(first, x);
    unmasked();
    if (scores.mask)
        for (int j = 0; j < CHUNK_QUADS; j++)
            scores.apply_mask(__shfl_sync(ALL_LANES, word, 4 * j + (int)lane() / 8),
                              4 * (int)lane(), x[j]);
}

/* The pass itself. Stores the maxima of this thread's parts and the sums of its warp's chunks.
 * Returns the thread's maximum, and sets `nan` if it meets one. */
__device__ __forceinline__ float read_row(const Scores &scores, unsigned wanted, float scale_log2,
                                          bool &nan)
{
    float own_best = -INFINITY;
    for (int chunk = first_chunk(warp()); chunk < scores.vocab; chunk += chunk_stride()) {
        alignas(16) Chunk x;
        load_chunk(scores, chunk, x, [&] {
            if (!wanted)
                return;
            const ChunkSummary summary = ChunkSummary::of(x, chunk + 4 * (int)lane(), wanted);
            if (lane() == 0) {
                block_stats.chunk_bests[chunk / CHUNK] = summary.best;
                block_stats.chunk_sums[chunk / CHUNK] = summary.sum;
            }
        });
        float most = -INFINITY;
        for (int j = 0; j < CHUNK_QUADS; j++)
            most = max_or_nan(
                most, max_or_nan(max_or_nan(x[j][0], x[j][1]), max_or_nan(x[j][2], x[j][3])));
        if (isnan(most)) {
            nan = true;
            most = lane_best(x);
        }
        most = lk_score_normalize(most);
        if (scale_log2 > 0) {
            const float best = warp_best(most), sum = sum_exp(x, best, scale_log2);
            if (lane() == 0)
                chunk_softmax[chunk / CHUNK] = {best, sum};
        }
        const int n = chunk >> lowest_bit((unsigned)chunk_stride());
        float &part = smem.maxima[n % PARTS][threadIdx.x];
        part = n < PARTS ? most : fmaxf(part, most);
        own_best = fmaxf(own_best, most);
    }
    return own_best;
}

/* The factor that turns a difference of scores into a *gap*: log2 of the ratio of their weights. */
__host__ __device__ inline float scale_log2_at(float temperature)
{
    return (float)M_LOG2E / lk_temperature_clamp(temperature);
}

/* A partial softmax's sum, rescaled from its own maximum to `best`. */
__device__ inline float rescaled(float2 partial, float best, float scale_log2)
{
    return partial.y > 0 ? partial.y * fast_exp2((partial.x - best) * scale_log2) : 0;
}

/* Estimates the sum of a chunk's integer weights, to within ErrorBound (draw.cuh). */
__device__ inline u64 estimate_mass(unsigned chunk, int vocab, float best, float scale_log2)
{
    const float2 partial = (int)chunk * CHUNK < vocab ? chunk_softmax[chunk] : float2{};
    return (u64)(rescaled(partial, best, scale_log2) * 0x1p44f);
}

/* One warp. Merges the cluster's ChunkSummary values into `raw_best` and `log_sum`. */
__device__ inline void merge_summaries(int vocab)
{
    constexpr unsigned N = 4;
    u64 best = 0;
    float sum = 0;
#pragma unroll 1
    for (unsigned first = 0; (int)first * CHUNK < vocab; first += N * WARP) {
        ChunkSummary chunks[N] = {};
        u64 own = best;
        for (unsigned j = 0, i = first + lane(); j < N; j++, i += WARP)
            if ((int)i * CHUNK < vocab)
                chunks[j] = {at_rank(block_stats.chunk_bests[i], owner_of(i)),
                             at_rank(block_stats.chunk_sums[i], owner_of(i))};
        for (const ChunkSummary &chunk : chunks)
            own = max(own, chunk.best);
        const auto own_key = (uint32_t)(own >> ID_BITS);
        const uint32_t key = __reduce_max_sync(ALL_LANES, own_key);
        const auto scaled = [&](ChunkSummary part) {
            const float gap = score_of(part.best) - lk_key_score(key);
            return part.sum > 0 ? part.sum * fast_exp2(gap * (float)M_LOG2E) : 0;
        };
        sum = scaled({best, sum});
        for (const ChunkSummary &chunk : chunks)
            sum += scaled(chunk);
        best = (u64)key << ID_BITS |
               __reduce_max_sync(ALL_LANES, own_key == key ? (uint32_t)(own & ID_MASK) : 0);
    }
    sum = warp_reduce(sum, Sum());
    if (lane() == 0) {
        last_stats.raw_best = best;
        last_stats.log_sum = logf(sum);
    }
}

/* One warp. Merges the cluster's chunk_softmax into row_mass. The loop runs at most 4 times, so a
 * term meets 36 more roundings than in estimate_mass(): 16 additions, 3 further rescalings of 5
 * each (4 for fast_exp2(), 1 for the product), and 5 additions across the warp. */
__device__ inline void merge_softmax(int vocab, float scale_log2)
{
    constexpr unsigned N = 4;
    float2 own = {-INFINITY, 0};
#pragma unroll 1
    for (unsigned first = 0; (int)first * CHUNK < vocab; first += N * WARP) {
        float2 chunks[N];
        for (unsigned j = 0, i = first + lane(); j < N; j++, i += WARP)
            chunks[j] = (int)i * CHUNK < vocab ? at_rank(chunk_softmax[i], owner_of(i))
                                               : float2{-INFINITY, 0};
        float best = own.x;
        for (const float2 &chunk : chunks)
            best = fmaxf(best, chunk.x);
        best = warp_best(best);
        own = {best, rescaled(own, best, scale_log2)};
        for (const float2 &chunk : chunks)
            own.y += rescaled(chunk, best, scale_log2);
    }
    if (const float mass = warp_reduce(own.y, Sum()); lane() == 0)
        row_mass = mass;
}

/* One warp. Stores the maxima over all blocks of FEW_GROUPS groups of threads, from group `first`
 * on. Returns the largest of the lane's four. */
__device__ inline uint32_t merge_groups(unsigned first, uint32_t *groups)
{
    first += 4 * lane();
    uint4 theirs[MAX_CLUSTER], most = {};
    at_all_ranks((uint4 &)block_stats.keys[first], theirs);
    for (const uint4 &k : theirs)
        most = {max(most.x, k.x), max(most.y, k.y), max(most.z, k.z), max(most.w, k.w)};
    (uint4 &)groups[first] = most;
    return max(max(most.x, most.y), max(most.z, most.w));
}

constexpr unsigned IDLE_WARP = 3; /* the first warp that always runs idle_work() */

/* After the pass, warps 0 to 2 each merge one kind of partial result: on all 16 warps, which share
 * 4 schedulers, that would take 4 times as long. Warps without a merge call idle_work(), whose
 * writes all see on return. The threshold is minus infinity for a k of 0 or
 * past THRESHOLD_MAX_K. */
template <class IdleWork>
__device__ __forceinline__ RowStats row_stats(const Scores &scores, unsigned k, unsigned wanted,
                                              float scale_log2, IdleWork idle_work)
{
    alignas(16) __shared__ uint32_t groups[ROW_THREADS];
    bool nan = false;
    const float own_best = read_row(scores, wanted, scale_log2, nan);
    uint32_t key = block_stats.keys[threadIdx.x] = lk_score_key(own_best);
    const bool block_nan = __syncthreads_or(nan);
    const bool few = k <= FEW_GROUPS_MAX_K || k > THRESHOLD_MAX_K;
    /* Threads that share a group are four warps apart, so even a short row fills all groups. */
    if (few && threadIdx.x < FEW_GROUPS) {
        for (unsigned i = FEW_GROUPS; i < ROW_THREADS; i += FEW_GROUPS)
            key = max(key, block_stats.keys[threadIdx.x + i]);
        block_stats.keys[threadIdx.x] = key;
    }
    if (threadIdx.x == ROW_THREADS - 1) {
        block_stats.nan = block_nan;
        listed_count = hot_count = 0;
    }
    cluster_barrier();

    if (warp() == 0) {
        uint32_t top = 0;
#pragma unroll 1
        for (unsigned first = 0; first < (few ? FEW_GROUPS : ROW_THREADS); first += FEW_GROUPS)
            top = max(top, merge_groups(first, groups));
        __syncwarp();
        cluster_barrier_arrive();
        top = __reduce_max_sync(ALL_LANES, top);
        const uint32_t threshold = max(top_k_threshold(groups, k), lk_score_key(-INFINITY));
        if (lane() == 0) {
            last_stats.best = lk_key_score(top);
            last_stats.threshold = lk_key_score(threshold);
        }
    } else {
        if (warp() == 1) {
            const uint32_t met = lane() < cluster_size() ? at_rank(block_stats.nan, lane()) : 0;
            if (wanted)
                merge_summaries(scores.vocab);
            if (const bool any = __any_sync(ALL_LANES, met != 0); lane() == 0)
                last_stats.nan = any;
        } else if (warp() == 2 && k && scale_log2 > 0) {
            merge_softmax(scores.vocab, scale_log2);
        } else {
            idle_work();
        }
        const auto copy_remote = [&](unsigned chunk) {
            if ((int)chunk * CHUNK < scores.vocab && owner_of(chunk) != cluster_rank())
                chunk_softmax[chunk] = at_rank(chunk_softmax[chunk], owner_of(chunk));
        };
        if (scale_log2 > 0 && threadIdx.x >= ROW_THREADS / 2) {
            copy_remote(threadIdx.x - ROW_THREADS / 2);
            copy_remote(threadIdx.x);
        }
        cluster_barrier_arrive();
    }
    __syncthreads();
    cluster_barrier_wait();
    RowStats s = last_stats;
    s.own_best = own_best;
    return s;
}

__device__ __forceinline__ RowStats row_stats(const Scores &scores, size_t k, unsigned wanted)
{
    return row_stats(scores, (unsigned)k, wanted, 0, [] {});
}

/* row_stats() as a real call, for paths on which the size of the code matters more than time. */
__device__ __noinline__ RowStats stats_of_row(const Scores scores, size_t k, unsigned wanted)
{
    __syncthreads();
    return row_stats(scores, k, wanted);
}

} // namespace
} // namespace lk

#endif
