/* Row statistics: the one pass over a row's scores with which every kernel here begins. A sample of
 * the row suggests a threshold, and the pass lists the tokens above it, the row's *head*. It also
 * gives the maximum and a NaN flag, and on request an online softmax: of the unmasked row for
 * log-probabilities, and of the masked row as f32 estimates of each chunk's mass. */
#ifndef LK_CUDA_SAMPLING_ROW_STATS_CUH
#define LK_CUDA_SAMPLING_ROW_STATS_CUH

#include "backend/cuda/sampling/list.cuh"

#include "rules/weight.h"

namespace lk
{
namespace
{

/* Optional statistics of the unmasked row: its argmax, and its log-sum-exp. */
enum Wanted : unsigned { RAW_ID = 1, LOG_SUM = 2 };

/* What the pass is to find. Warps below FIRST_SAMPLER may fill it in while the others load. */
__shared__ struct {
    unsigned rank;   /* threshold_rank() */
    unsigned wanted; /* Wanted bits */
    float temperature;
    lk_rate rate;
    float scale_log2; /* log2(e) / temperature if the masses are to be estimated, else 0 */
} request;

__shared__ struct {
    Scores scores;
    float best; /* the highest score that the mask allows, made finite */
    lk_weigher weigher;
    float threshold; /* the head has all tokens above it. FLT_MAX if there is no head */
    unsigned ties;   /* at least so many tokens have exactly that score */
    float mass;      /* if estimated and there is a head: in units of the best token's weight */
    bool nan;        /* whether a token that the mask allows is NaN */

    /* Of the unmasked row, and set only if `wanted` is not 0. */
    u64 raw_best;  /* the best token's entry; its id is valid only with RAW_ID */
    float log_sum; /* ln(sum(exp(score - the score of raw_best))), with LOG_SUM */
} stats;

/* With estimates: the maximum (x) and sum_exp() (y) of each masked chunk that the block reads,
 * or of all if no head is wanted. */
__shared__ float2 chunk_softmax[BINS];

/* The passes over the row so far, which the sampling kernel reports for tests. */
__shared__ unsigned passes;

/* ---- The threshold ---- */

constexpr unsigned FIRST_SAMPLER = ROW_WARPS / 2, GROUP_TOKENS = 32, NO_HEAD = UINT32_MAX;

/* The sample is GROUPS groups of tokens, and the threshold is the maximum of the group of this
 * rank. The head lacks one of the best k tokens only if more groups than that hold one of them.
 * Their number is about binomial, and the margin leaves such a miss to one row in 10,000. A miss
 * costs time, but changes no result. From GROUPS on, the head is the whole row. */
__device__ inline unsigned threshold_rank(size_t k, size_t vocab)
{
    if (!k || vocab <= LIST_CAPACITY)
        return k ? GROUPS : NO_HEAD;
    const float missed =
        fast_exp2(__fdividef((float)k, (float)vocab) * (GROUP_TOKENS * -(float)M_LOG2E));
    const float mean = GROUPS * (1 - missed), variance = fmaxf(mean * missed, 1e-6f);
    const float rank = mean + 3.7f * variance * rsqrtf(variance) + 2.7f * missed;
    return min((unsigned)rank, GROUPS - 1);
}

/* For the warps from FIRST_SAMPLER on. Two lanes take a group: 8 neighbouring tokens, which is one
 * sector of memory, from each quarter of the row. So tokens that cluster do not skew the sample. */
__device__ __forceinline__ void sample_groups(const Scores &scores)
{
    const unsigned group = (threadIdx.x - FIRST_SAMPLER * WARP) / 2;
    int first[4];
    for (unsigned j = 0; j < 4; j++)
        first[j] =
            (int)((2 * (j * GROUPS + group) + 1) * (unsigned)scores.vocab / (64 * GROUPS) * 8 +
                  lane() % 2 * 4);
    alignas(16) float x[4][4];
    scores.load_masked(first, x);
    float most = -INFINITY;
    for (int i = 0; i < 16; i++)
        most = fmaxf(most, x[i / 4][i % 4]);
    most = fmaxf(most, __shfl_xor_sync(ALL_LANES, most, 1));
    if (lane() % 2 == 0)
        smem.setup.groups[group] = lk_score_normalize(most);
}

/* Every block has the same sample, and so finds the same threshold. */
__device__ __forceinline__ void find_threshold(unsigned rank)
{
    /* A saturated difference is 1 for a greater group, and twice as fast as a comparison. */
    constexpr float STEEP = 0x1p20f;
    const float own = smem.setup.groups[threadIdx.x / 4], offset = own * -STEEP;
    float above[2] = {};
    for (unsigned i = 0; i < GROUPS / 16; i++) {
        const float4 other = ((const float4 *)smem.setup.groups)[4 * i + lane() % 4];
        above[0] +=
            __saturatef(fmaf(other.x, STEEP, offset)) + __saturatef(fmaf(other.y, STEEP, offset));
        above[1] +=
            __saturatef(fmaf(other.z, STEEP, offset)) + __saturatef(fmaf(other.w, STEEP, offset));
    }
    const uint32_t key =
        quad_reduce(above[0] + above[1], Sum()) <= (float)rank ? ~lk_score_key(own) : 0;
    if (const uint32_t most = __reduce_max_sync(ALL_LANES, key); lane() == 0)
        atomicMax(&found.inverted_threshold, most);
    __syncthreads();
}

__device__ inline float pass_threshold()
{
    const float drawn = lk_key_score(~found.inverted_threshold);
    return request.rank < GROUPS ? drawn : request.rank == NO_HEAD ? FLT_MAX : -INFINITY;
}

/* ---- The pass ---- */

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
            const float least = least_logit(best);
            int offset = (int)ID_MASK;
            for (int j = CHUNK_QUADS; j--;)
                for (int i = 4; i--;)
                    offset = x[j][i] >= least ? j * QUAD_STRIDE + i : offset;
            id = min(id, __reduce_min_sync(ALL_LANES, first + offset));
        }
        return {entry_of(best, id), wanted & LOG_SUM ? sum_exp(x, best, (float)M_LOG2E) : 0};
    }
};

/* One warp. Merges the cluster's ChunkSummary values into `raw_best` and `log_sum`. */
__device__ __noinline__ void merge_summaries(int vocab)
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
                chunks[j] = {at_rank(stage.chunks.bests[i], owner_of(i)),
                             at_rank(stage.chunks.sums[i], owner_of(i))};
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
        stats.raw_best = best;
        stats.log_sum = logf(sum);
    }
}

/* A partial softmax's sum, rescaled from its own maximum to `best`. */
__device__ inline float rescaled(float2 partial, float best, float scale_log2)
{
    return partial.y > 0 ? partial.y * fast_exp2((partial.x - best) * scale_log2) : 0;
}

/* One warp. Merges the cluster's chunk_softmax into stats.mass. The loop runs at most 4 times, so a
 * term meets 36 more roundings than in its chunk: 16 additions, 3 further rescalings of 5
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
        stats.mass = mass;
}

/* A chunk on its way from memory. */
struct LoadedChunk {
    alignas(16) Chunk x;
    uint32_t mask_word;

    __device__ __forceinline__ void load(const Scores &scores, int chunk)
    {
        int first[CHUNK_QUADS];
        for (int j = 0; j < CHUNK_QUADS; j++)
            first[j] = chunk + j * QUAD_STRIDE + 4 * (int)lane();
        scores.load(first, x);
        mask_word = scores.mask_word(chunk + 32 * (int)lane());
    }

    __device__ __forceinline__ void apply_mask(const Scores &scores)
    {
        if (scores.mask)
            for (int j = 0; j < CHUNK_QUADS; j++)
                scores.apply_mask(__shfl_sync(ALL_LANES, mask_word, 4 * j + (int)lane() / 8),
                                  4 * (int)lane(), x[j]);
    }

    /* Adds the chunk to `found` and `stage`, and its tokens above the threshold to the list. */
    __device__ __forceinline__ void take(const Scores &scores, int chunk)
    {
        const int first = chunk + 4 * (int)lane();
        if (const unsigned wanted = request.wanted) {
            const ChunkSummary summary = ChunkSummary::of(x, first, wanted);
            if (lane() == 0) {
                stage.chunks.bests[chunk / CHUNK] = summary.best;
                stage.chunks.sums[chunk / CHUNK] = summary.sum;
            }
        }
        apply_mask(scores);
        float most = -INFINITY;
        for (int j = 0; j < CHUNK_QUADS; j++)
            most = max_or_nan(
                most, max_or_nan(max_or_nan(x[j][0], x[j][1]), max_or_nan(x[j][2], x[j][3])));
        if (isnan(most)) {
            atomicOr(&found.totals.nan, 1);
            for (int i = 0; i < 4 * CHUNK_QUADS; i++)
                x[i / 4][i % 4] = fmaxf(x[i / 4][i % 4], -INFINITY);
            most = lane_best(x);
        }
        most = lk_score_normalize(most);
        const float best = warp_best(most), threshold = pass_threshold();
        if (const float scale_log2 = request.scale_log2; scale_log2 > 0)
            if (const float sum = sum_exp(x, best, scale_log2); lane() == 0)
                chunk_softmax[chunk / CHUNK] = {best, sum};
        const unsigned ties = __ballot_sync(ALL_LANES, most == threshold);
        if (lane() == 0) {
            atomicMax(&found.totals.best_key, lk_score_key(best));
            if (ties)
                atomicAdd(&found.totals.ties, (unsigned)__popc(ties));
        }
        if (most <= threshold)
            return;
        /* The sign of a difference marks a token above the threshold. Subnormals count as 0. */
        const float bar = threshold == 0 ? -least_logit(0) : fmaxf(threshold, LK_BANNED);
        unsigned hits = 0;
#pragma unroll
        for (int i = 4 * CHUNK_QUADS; i--;)
            hits = __funnelshift_r(__float_as_uint(bar - x[i / 4][i % 4]), hits, 31);
        const unsigned count = (unsigned)__popc(hits);
#pragma unroll 1
        for (unsigned place = atomicAdd(&found.totals.count, count); hits && place < LIST_CAPACITY;
             hits &= hits - 1)
            smem.entries[place++] =
                entry_of(count > 1 ? lk_score_normalize(at(lowest_bit(hits))) : most,
                         id_of_hit(first, hits));
    }

    /* Registers cannot be indexed, so a tree of selections finds the lane's token i. */
    template <int FIRST = 0, int HALF = 2 * CHUNK_QUADS> __device__ float at(unsigned i) const
    {
        if constexpr (HALF == 0) {
            return x[FIRST / 4][FIRST % 4];
        } else {
            const float low = at<FIRST, HALF / 2>(i), high = at<FIRST + HALF, HALF / 2>(i);
            return i & HALF ? high : low;
        }
    }
};

/* Brings the blocks' results together, in one exchange. Each warp has a job of its own, as an
 * instruction that all 16 run takes as long as four. One thread calls idle_work(). */
template <class IdleWork>
__device__ __forceinline__ void merge_blocks(int vocab, IdleWork idle_work)
{
    cluster_barrier();
    if (warp() < cluster_size()) {
        join_lists();
    } else if (warp() == MAX_CLUSTER) {
        const Totals theirs = all_totals();
        const float best = lk_key_score(
            max(__reduce_max_sync(ALL_LANES, theirs.best_key), lk_score_key(-INFINITY)));
        const bool fits = __reduce_add_sync(ALL_LANES, theirs.count) <= LIST_CAPACITY;
        const unsigned ties = __reduce_add_sync(ALL_LANES, theirs.ties);
        if (const bool nan = __any_sync(ALL_LANES, theirs.nan != 0); lane() == 0) {
            stats.best = best;
            stats.weigher = lk_weigher_at(request.rate, best);
            stats.threshold = fits ? pass_threshold() : FLT_MAX;
            stats.ties = fits ? ties : 0;
            stats.nan = nan;
            passes++;
        }
    } else if (warp() == MAX_CLUSTER + 1 && request.wanted) {
        merge_summaries(vocab);
    } else if (warp() == MAX_CLUSTER + 2 && request.scale_log2 > 0 && request.rank != NO_HEAD) {
        merge_softmax(vocab, request.scale_log2);
    } else if (threadIdx.x == (MAX_CLUSTER + 3) * WARP) {
        idle_work();
    }
    if (request.rank == NO_HEAD && request.scale_log2 > 0 && (int)threadIdx.x * CHUNK < vocab &&
        owner_of(threadIdx.x) != cluster_rank())
        chunk_softmax[threadIdx.x] = at_rank(chunk_softmax[threadIdx.x], owner_of(threadIdx.x));
    end_exchange();
}

/* Fills `stats` and the list. The first loads start before the block's first barrier, so before
 * `request` is known. After that barrier, the pass is given up unless goes_on(). */
template <class GoesOn, class IdleWork>
__device__ __forceinline__ bool scan_row(const Scores &scores, GoesOn goes_on, IdleWork idle_work)
{
    if (threadIdx.x == ROW_THREADS - 1) {
        stats.scores = scores;
        found = {};
    }
    histogram.set(threadIdx.x, 0);
    if (warp() >= FIRST_SAMPLER)
        sample_groups(scores);
#pragma unroll 1
    for (int chunk = first_chunk(); chunk < max(scores.vocab, chunk_stride());
         chunk += chunk_stride()) {
        LoadedChunk loaded;
        loaded.load(scores, chunk);
        if (chunk < chunk_stride()) {
            __syncthreads();
            if (!goes_on())
                return false;
            if (request.rank < GROUPS)
                find_threshold(request.rank);
        }
        if (chunk < scores.vocab)
            loaded.take(scores, chunk);
    }
    merge_blocks(scores.vocab, idle_work);
    return true;
}

/* One thread. Requests a head with the best k tokens. */
__device__ inline void request_top(size_t k, size_t vocab, unsigned wanted)
{
    request = {threshold_rank(k, vocab), wanted, 1, lk_rate_make(1), 0};
}

__device__ __noinline__ void scan_for_top(const Scores scores, size_t k, unsigned wanted)
{
    __syncthreads();
    if (threadIdx.x == 0)
        request_top(k, (size_t)scores.vocab, wanted);
    scan_row(
        scores, [] { return true; }, [] {});
}

} // namespace
} // namespace lk

#endif
