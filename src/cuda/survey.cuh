/* The one pass over a row that every call begins with. */
#ifndef LK_CUDA_SURVEY_CUH
#define LK_CUDA_SURVEY_CUH

#include "cuda/scores.cuh"

#include "exact/weight.h"

namespace lk
{
namespace
{

/* What a survey may also find out about the row without its mask. */
enum Wanted : unsigned { RAW_ID = 1, LOG_SUM = 2 };

/* A thread's nth chunk is in its *part* n % PARTS. */
constexpr int PARTS = 8;

/* Shared memory that serves in turn, with a barrier between. */
__shared__ union {
    float bests[PARTS][ROW_THREADS]; /* during a survey */
    u64 entries[4 * ROW_THREADS];
    lk_mt mt;
} room;

struct Survey {
    float best, own_best; /* normalised; the second is of this thread's tokens */
    float threshold;      /* the k-th best candidate has at least this score */
    unsigned own_parts;   /* a bit for each that has a candidate at the threshold or above */
    bool nan;             /* a token that the mask allows is */

    /* Without the mask, and only if anything was wanted. */
    u64 raw_best;  /* an entry, with its id under RAW_ID */
    float log_sum; /* ln(sum(exp(score - that score))) */

    u64 own_mass; /* given a sharpness, an estimate of the weights in chunk threadIdx.x */
};

using Chunk = float[CHUNK_QUADS][4];

__device__ inline float largest(const Chunk &x)
{
    float most[2] = {-INFINITY, -INFINITY};
    for (int j = 0; j < CHUNK_QUADS; j++)
        most[j % 2] = fmaxf(most[j % 2], fmaxf(fmaxf(x[j][0], x[j][1]), fmaxf(x[j][2], x[j][3])));
    return fmaxf(most[0], most[1]);
}

/* The largest of the warp's normalised scores. */
__device__ inline float warp_best(float score)
{
    return lk_key_score(__reduce_max_sync(ALL_LANES, lk_score_key(score)));
}

/* The warp's sum of 2^((score - best) sharpness), in which infinity counts 1, and NaN 0. */
__device__ inline float sum_powers(const Chunk &x, float best, float sharpness)
{
    if (best <= LK_BANNED)
        return 0;
    float sums[4] = {};
    for (int j = 0; j < CHUNK_QUADS; j++)
        for (int i = 0; i < 4; i++)
            sums[i] += __saturatef(fast_exp2((x[j][i] - best) * sharpness));
    return warp_reduce((sums[0] + sums[1]) + (sums[2] + sums[3]), Sum());
}

/* Each chunk is summed on its own, so that the size of the team changes no bit. */
struct ChunkSummary {
    u64 best;
    float sum;

    /* `first` is the id of x[0][0]. */
    __device__ static ChunkSummary of(const Chunk &x, int first, unsigned wanted)
    {
        const float best = warp_best(lk_score_normalize(largest(x)));
        int id = (int)ID_MASK;
        if (wanted & RAW_ID) {
            const float least = best == 0 ? lk_bits_float(0x807fffff) : best; /* of subnormals */
            int offset = (int)ID_MASK;
            for (int j = CHUNK_QUADS; j--;)
                for (int i = 4; i--;)
                    offset = x[j][i] >= least ? j * QUAD_STRIDE + i : offset;
            id = min(id, __reduce_min_sync(ALL_LANES, first + offset));
        }
        return {entry_of(best, id), wanted & LOG_SUM ? sum_powers(x, best, (float)M_LOG2E) : 0};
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
    uint32_t nan;
    union {
        u64 chunk_bests[LK_MAX_VOCAB / CHUNK];
        u64 chunk_masses[LK_MAX_VOCAB / CHUNK]; /* later, of a Census */
    };
    float chunk_sums[LK_MAX_VOCAB / CHUNK];
} findings;

/* With the mask: each chunk's best score, and its sum_powers(). */
__shared__ float2 chunk_powers[LK_MAX_VOCAB / CHUNK];

/* Reads this thread's tokens, for the best of each part. Returns the best of all, and sets `nan` if
 * it meets one. */
__device__ __forceinline__ float stream(const Scores &scores, unsigned wanted, float sharpness,
                                        bool &nan)
{
    float own_best = -INFINITY;
    for (int chunk = first_chunk(warp()), n = 0; chunk < scores.vocab;
         chunk += chunk_stride(), n++) {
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
        if (sharpness > 0) {
            const float best = warp_best(most), sum = sum_powers(x, best, sharpness);
            if (lane() == 0)
                chunk_powers[chunk / CHUNK] = {best, sum};
        }
        float &part = room.bests[n % PARTS][threadIdx.x];
        part = n < PARTS ? most : fmaxf(part, most);
        own_best = fmaxf(own_best, most);
    }
    return own_best;
}

/* What takes a difference of scores to bits. */
__device__ inline float sharpness_at(float temperature)
{
    return (float)M_LOG2E / lk_temperature_clamp(temperature);
}

/* For a k of 0, and past THRESHOLD_LIMIT, there is no threshold. `sharpness` may be 0. */
__device__ __forceinline__ Survey survey(const Scores &scores, size_t k, unsigned wanted,
                                         float sharpness = 0)
{
    __shared__ ChunkSummary of_warps[ROW_WARPS];
    Survey s = {};
    bool nan = false;
    s.own_best = stream(scores, wanted, sharpness, nan);
    uint32_t key = findings.keys[threadIdx.x] = lk_score_key(s.own_best);
    const bool block_nan = __syncthreads_or(nan), few = k <= FEW_GROUPS_LIMIT;
    /* Threads that share a group are four warps apart, so even a short row fills all groups. */
    if (few && threadIdx.x < FEW_GROUPS) {
        for (unsigned i = FEW_GROUPS; i < ROW_THREADS; i += FEW_GROUPS)
            key = max(key, findings.keys[threadIdx.x + i]);
        findings.keys[threadIdx.x] = key;
    }
    if (threadIdx.x == ROW_THREADS - 1)
        findings.nan = block_nan;
    team_sync();

    const unsigned last = team_size() - 1, owner = owner_of(threadIdx.x);
    const bool has_chunk = (int)threadIdx.x * CHUNK < scores.vocab;
    const uint32_t member_nan = lane() <= last ? of_member(findings.nan, lane()) : 0;
    const float2 powers =
        sharpness > 0 && has_chunk ? of_member(chunk_powers[threadIdx.x], owner) : float2{};
    ChunkSummary chunk = {};
    if (wanted && has_chunk)
        chunk = {of_member(findings.chunk_bests[threadIdx.x], owner),
                 of_member(findings.chunk_sums[threadIdx.x], owner)};
    if (few)
        key = max(of_member(findings.keys[threadIdx.x / 4], threadIdx.x % 4 & last),
                  of_member(findings.keys[threadIdx.x / 4], (threadIdx.x % 4 + 4) & last));
    else
#pragma unroll
        for (unsigned i = 0; i < MAX_TEAM; i++)
            key = max(key, of_member(findings.keys[threadIdx.x], i & last));
    if (wanted && (int)(warp() * WARP) * CHUNK < scores.vocab)
        chunk = chunk.joined(wanted);
    if (wanted && lane() == 0)
        of_warps[warp()] = chunk;
    s.nan = __any_sync(ALL_LANES, member_nan != 0);

    const Heights heights = heights_of(key, k);
    s.best = lk_key_score(heights.top);
    s.threshold = lk_key_score(max(heights.threshold, lk_score_key(-INFINITY)));
    if (powers.y > 0)
        s.own_mass = (u64)(powers.y * fast_exp2((powers.x - s.best) * sharpness) * 0x1p44f);
    team_release();
    if (wanted) {
        chunk = (lane() < ROW_WARPS ? of_warps[lane()] : ChunkSummary{}).joined(wanted);
        s.raw_best = chunk.best;
        s.log_sum = logf(chunk.sum);
    }
    const float least = fmaxf(s.threshold, LK_BANNED);
#pragma unroll
    for (int i = 0; i < PARTS && first_chunk(warp()) + i * chunk_stride() < scores.vocab; i++)
        s.own_parts |= (unsigned)(room.bests[i][threadIdx.x] >= least) << i;
    team_rejoin();
    return s;
}

/* The same as a call, for where time matters less than the size of the code. */
__device__ __noinline__ Survey survey_again(const Scores scores, size_t k, unsigned wanted)
{
    __syncthreads();
    return survey(scores, k, wanted);
}

} // namespace
} // namespace lk

#endif
