/* Reading a row of scores, and the one pass over it that every call begins with.
 *
 * A thread reads *quads* of four neighbouring tokens. A warp takes *chunks* of 1,024 tokens, in
 * which each lane has every 32nd quad. */
#ifndef LK_CUDA_SCORES_CUH
#define LK_CUDA_SCORES_CUH

#include "cuda/team.cuh"

#include <cuda_fp16.h>

namespace lk
{
namespace
{

constexpr int CHUNK_QUADS = 8, QUAD_STRIDE = 4 * WARP, CHUNK = CHUNK_QUADS * QUAD_STRIDE;
static_assert(LK_MAX_VOCAB / CHUNK <= ROW_THREADS);

/* An *entry* is a score's key above the inverted id, so entries compare as their tokens rank. */
constexpr unsigned ID_BITS = 19;
constexpr u64 ID_MASK = LK_MAX_VOCAB - 1;
static_assert(LK_MAX_VOCAB == 1 << ID_BITS);

__device__ inline u64 entry_of(float score, int id)
{
    return (u64)lk_score_key(score) << ID_BITS | (ID_MASK - (unsigned)id);
}

__device__ inline float score_of(u64 entry)
{
    return lk_key_score((uint32_t)(entry >> ID_BITS));
}

__device__ inline int id_of(u64 entry)
{
    return (int)(~entry & ID_MASK);
}

/* Normalised, with NaN as minus infinity. */
__device__ inline float candidate(float score)
{
    return lk_score_normalize(fmaxf(score, -INFINITY));
}

/* The least entry of a candidate with that score or more. */
__device__ inline u64 least_entry(float score)
{
    return entry_of(fmaxf(score, LK_BANNED), (int)ID_MASK);
}

/* The first chunk of a block's warp, and the distance to its next, in tokens. */
__device__ inline int first_chunk(unsigned warp_index)
{
    return (int)(member() * ROW_WARPS + warp_index) * CHUNK;
}

__device__ inline int chunk_stride()
{
    return (int)(team_size() * ROW_WARPS) * CHUNK;
}

/* Where a warp goes on after that many quads a lane. */
__device__ inline int next_run(int run, int quads)
{
    run += quads * QUAD_STRIDE;
    return run & (CHUNK - 1) ? run : run + chunk_stride() - CHUNK;
}

struct Scores {
    const void *data;
    const uint32_t *mask; /* or NULL */
    uint32_t flip;
    int vocab;
    lk_type type;

    /* The first row, if it has neither bias nor ids. */
    static __device__ Scores of(const lk_logits &l)
    {
        return {l.data, l.mask_mode == LK_MASK_NONE ? nullptr : l.masks,
                l.mask_mode == LK_MASK_BAN ? UINT32_MAX : 0, (int)l.vocab, l.type};
    }

    __device__ float widen(uint32_t bits) const
    {
        return type == LK_TYPE_F16 ? __half2float(__ushort_as_half((uint16_t)bits))
                                   : lk_bf16_float((uint16_t)bits);
    }

    /* Neither masked nor normalised. */
    __device__ float operator[](size_t i) const
    {
        return type == LK_TYPE_F32 ? ((const float *)data)[i] : widen(((const uint16_t *)data)[i]);
    }

    /* The same for the quads that start at those ids, with all loads in flight at once. Past the
     * end of the row there is minus infinity. */
    template <int N> __device__ void load(const int (&first)[N], float (&x)[N][4]) const
    {
        bool whole = (uintptr_t)data % (type == LK_TYPE_F32 ? 16 : 8) == 0;
        for (int j = 0; j < N; j++)
            whole &= first[j] + 4 <= vocab;
        if (type == LK_TYPE_F32) {
            const float *floats = (const float *)data;
            if (whole)
                for (int j = 0; j < N; j++)
                    (float4 &)x[j] = __ldca((const float4 *)(floats + first[j]));
            else
                for (int j = 0; j < N; j++)
                    for (int i = 0; i < 4; i++)
                        x[j][i] = first[j] + i < vocab ? __ldca(floats + first[j] + i) : -INFINITY;
            return;
        }
        const uint16_t *halves = (const uint16_t *)data;
        const uint32_t none = type == LK_TYPE_F16 ? 0xfc00 : 0xff80;
        const auto half = [&](int id) -> uint32_t {
            return id < vocab ? __ldca(halves + id) : none;
        };
        uint2 pairs[N];
        if (whole)
            for (int j = 0; j < N; j++)
                pairs[j] = __ldca((const uint2 *)(halves + first[j]));
        else
            for (int j = 0; j < N; j++)
                pairs[j] = {half(first[j]) | half(first[j] + 1) << 16,
                            half(first[j] + 2) | half(first[j] + 3) << 16};
        const auto unpack = [&](Scores as) {
            for (int j = 0; j < N; j++)
                for (int i = 0; i < 4; i++)
                    x[j][i] = as.widen((i < 2 ? pairs[j].x : pairs[j].y) >> i % 2 * 16);
        };
        if (type == LK_TYPE_F16) /* one branch for all */
            unpack({nullptr, nullptr, 0, 0, LK_TYPE_F16});
        else
            unpack({nullptr, nullptr, 0, 0, LK_TYPE_BF16});
    }

    __device__ uint32_t mask_word(int id) const
    {
        return mask && id < vocab ? __ldca(mask + (id >> 5)) : 0;
    }

    __device__ void apply_mask(uint32_t word, int first, float (&x)[4]) const
    {
        const uint32_t allowed = (word ^ flip) >> (first & 31);
        for (int i = 0; i < 4; i++)
            x[i] = allowed >> i & 1 ? x[i] : -INFINITY;
    }

    template <int N> __device__ void load_masked(const int (&first)[N], float (&x)[N][4]) const
    {
        uint32_t words[N];
        for (int j = 0; j < N; j++)
            words[j] = mask_word(first[j]);
        load(first, x);
        if (mask)
            for (int j = 0; j < N; j++)
                apply_mask(words[j], first[j], x[j]);
    }
};

/* What a survey may also find out about the row without its mask. */
enum Wanted : unsigned { RAW_ID = 1, LOG_SUM = 2 };

/* A thread's nth chunk is in its *part* n % PARTS. */
constexpr int PARTS = 8;

struct Survey {
    float best, own_best; /* normalised; the second is of this thread's tokens */
    float threshold;      /* the k-th best candidate has at least this score */
    unsigned own_parts;   /* a bit for each that has a candidate at the threshold or above */
    bool nan;             /* a token that the mask allows is */

    /* Without the mask, and only if anything was wanted. */
    u64 raw_best;  /* an entry, with its id under RAW_ID */
    float log_sum; /* ln(sum(exp(score - that score))) */
};

using Chunk = float[CHUNK_QUADS][4];

__device__ inline float largest(const Chunk &x)
{
    float most[2] = {-INFINITY, -INFINITY};
    for (int j = 0; j < CHUNK_QUADS; j++)
        most[j % 2] = fmaxf(most[j % 2], fmaxf(fmaxf(x[j][0], x[j][1]), fmaxf(x[j][2], x[j][3])));
    return fmaxf(most[0], most[1]);
}

/* Each chunk is summed on its own, so that the size of the team changes no bit. */
struct ChunkSummary {
    u64 best;
    float sum;

    /* `first` is the id of x[0][0]. */
    __device__ static ChunkSummary of(const Chunk &x, int first, unsigned wanted)
    {
        const float best = lk_key_score(
            __reduce_max_sync(ALL_LANES, lk_score_key(lk_score_normalize(largest(x)))));
        int id = (int)ID_MASK;
        if (wanted & RAW_ID) {
            const float least = best == 0 ? lk_bits_float(0x807fffff) : best; /* of subnormals */
            int offset = (int)ID_MASK;
            for (int j = CHUNK_QUADS; j--;)
                for (int i = 4; i--;)
                    offset = x[j][i] >= least ? j * QUAD_STRIDE + i : offset;
            id = min(id, __reduce_min_sync(ALL_LANES, first + offset));
        }
        float sum = 0;
        if (wanted & LOG_SUM && best > LK_BANNED) {
            float sums[4] = {};
            for (int j = 0; j < CHUNK_QUADS; j++)
                for (int i = 0; i < 4; i++) /* infinity counts 1, and NaN 0 */
                    sums[i] += __saturatef(fast_exp2((x[j][i] - best) * (float)M_LOG2E));
            sum = warp_reduce((sums[0] + sums[1]) + (sums[2] + sums[3]), Sum());
        }
        return {entry_of(best, id), sum};
    }

    /* Of the lanes' summaries. */
    __device__ ChunkSummary joined(unsigned wanted) const
    {
        const auto own_key = (uint32_t)(best >> ID_BITS);
        const uint32_t key = __reduce_max_sync(ALL_LANES, own_key);
        const uint32_t low =
            __reduce_max_sync(ALL_LANES, own_key == key ? (uint32_t)(best & ID_MASK) : 0);
        const float scaled = sum > 0 ? sum * expf(score_of(best) - lk_key_score(key)) : 0;
        return {(u64)key << ID_BITS | low, wanted & LOG_SUM ? warp_reduce(scaled, Sum()) : 0};
    }
};

/* What the members of a team show each other of a survey. */
__shared__ struct {
    uint32_t keys[ROW_THREADS];
    uint32_t nans[ROW_WARPS];
    u64 chunk_bests[LK_MAX_VOCAB / CHUNK];
    float chunk_sums[LK_MAX_VOCAB / CHUNK];
} findings;

/* Reads this thread's tokens, for the best of each part. Returns whether it met a NaN. */
__device__ inline bool stream(const Scores &scores, unsigned wanted, float (&bests)[PARTS])
{
    bool nan = false;
    for (float &best : bests)
        best = -INFINITY;
    for (int chunk = first_chunk(warp()), part = 0; chunk < scores.vocab;
         chunk += chunk_stride(), part = (part + 1) % PARTS) {
        int first[CHUNK_QUADS];
        for (int j = 0; j < CHUNK_QUADS; j++)
            first[j] = chunk + j * QUAD_STRIDE + 4 * (int)lane();
        const uint32_t word = scores.mask_word(chunk + 32 * (int)lane());
        alignas(16) Chunk x;
        scores.load(first, x);
        if (wanted) {
            const ChunkSummary summary = ChunkSummary::of(x, first[0], wanted);
            if (lane() == 0) {
                findings.chunk_bests[chunk / CHUNK] = summary.best;
                findings.chunk_sums[chunk / CHUNK] = summary.sum;
            }
        }
        if (scores.mask)
            for (int j = 0; j < CHUNK_QUADS; j++)
                scores.apply_mask(__shfl_sync(ALL_LANES, word, 4 * j + (int)lane() / 8),
                                  4 * (int)lane(), x[j]);
        float most = -INFINITY;
        for (int j = 0; j < CHUNK_QUADS; j++)
            most = max_or_nan(
                most, max_or_nan(max_or_nan(x[j][0], x[j][1]), max_or_nan(x[j][2], x[j][3])));
        if (isnan(most)) {
            nan = true;
            most = largest(x);
        }
        most = lk_score_normalize(most);
        for (int i = 0; i < PARTS; i++) /* an index would take them out of registers */
            bests[i] = i == part ? fmaxf(bests[i], most) : bests[i];
    }
    return nan;
}

/* The best scores of groups of threads are those of different tokens, so the k-th largest of them
 * is a safe threshold. It lets little more than k tokens pass while k is well below their number,
 * which is 128, or for a larger k 512. Past the second limit, and for k = 0, there is no threshold.
 */
constexpr unsigned FEW_GROUPS_LIMIT = 80, THRESHOLD_LIMIT = 400;

__device__ inline Survey survey(const Scores &scores, size_t k, unsigned wanted)
{
    __shared__ uint4 groups[ROW_THREADS / 4];
    __shared__ uint2 partial[ROW_WARPS];
    __shared__ ChunkSummary of_warps[ROW_WARPS];
    Survey s = {};
    float bests[PARTS];
    s.nan = stream(scores, wanted, bests);
    s.own_best = -INFINITY;
    for (const float best : bests)
        s.own_best = fmaxf(s.own_best, best);
    /* Threads that share a group of 128 are four warps apart, so even a short row fills all. */
    findings.keys[threadIdx.x % 128 * 4 + threadIdx.x / 128] = lk_score_key(s.own_best);
    const bool warp_nan = __any_sync(ALL_LANES, s.nan);
    if (lane() == 0)
        findings.nans[warp()] = warp_nan;
    team_sync();

    uint32_t key = 0;
#pragma unroll
    for (unsigned i = 0; i < MAX_TEAM; i++)
        key = max(key, of_member(findings.keys[threadIdx.x], i & (team_size() - 1)));
    const unsigned owner = threadIdx.x / ROW_WARPS & (team_size() - 1);
    const uint32_t nan = of_member(findings.nans[threadIdx.x % ROW_WARPS], owner);
    ChunkSummary chunk = {};
    if (wanted && (int)threadIdx.x * CHUNK < scores.vocab)
        chunk = {of_member(findings.chunk_bests[threadIdx.x], owner),
                 of_member(findings.chunk_sums[threadIdx.x], owner)};
    const unsigned sharers = k <= FEW_GROUPS_LIMIT ? 4 : 1;
    if (sharers > 1)
        key = four_lanes(key, Max());
    if (threadIdx.x % sharers == 0)
        ((uint32_t *)groups)[threadIdx.x / sharers] = key;
    if (wanted && (int)(warp() * WARP) * CHUNK < scores.vocab)
        chunk = chunk.joined(wanted);
    if (lane() == 0)
        of_warps[warp()] = chunk;
    s.nan = __syncthreads_or((int)nan);
    team_release();

    if (wanted) {
        chunk = (lane() < ROW_WARPS ? of_warps[lane()] : ChunkSummary{}).joined(wanted);
        s.raw_best = chunk.best;
        s.log_sum = logf(chunk.sum);
    }
    unsigned reached = k == 1;
    if (k > 1 && k <= THRESHOLD_LIMIT) {
#pragma unroll 8
        for (unsigned i = threadIdx.x % sharers; i < ROW_THREADS / 4 / sharers; i += sharers) {
            const uint4 four = groups[i];
            reached += (four.x >= key) + (four.y >= key) + (four.z >= key) + (four.w >= key);
        }
        if (sharers > 1)
            reached = four_lanes(reached, Sum());
    }
    const uint2 maxima = {
        __reduce_max_sync(ALL_LANES, key),
        __reduce_max_sync(ALL_LANES, k && reached >= k ? key : lk_score_key(-INFINITY))};
    if (lane() == 0)
        partial[warp()] = maxima;
    __syncthreads();
    s.best = lk_key_score(__reduce_max_sync(ALL_LANES, partial[lane() % ROW_WARPS].x));
    s.threshold = lk_key_score(__reduce_max_sync(ALL_LANES, partial[lane() % ROW_WARPS].y));
    for (int i = 0; i < PARTS; i++)
        s.own_parts |= (unsigned)(bests[i] >= fmaxf(s.threshold, LK_BANNED)) << i;
    team_rejoin();
    return s;
}

} // namespace
} // namespace lk

#endif
