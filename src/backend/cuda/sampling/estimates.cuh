/* The route of rows that keep many tokens, without a filter or under top-p: the stable draw from
 * f32 estimates of the masses. In: a row and its statistics. Out: the exact token, or UNDECIDED.
 *
 * For top-p, a histogram suggests a *bracket*: two score thresholds around the cutoff. A second
 * pass sums the mass above each, to prove that all tokens from `sure` up are kept, and none below
 * `possible`. The two sums bound the kept mass of each branch of the draw, which as a rule decides
 * every fork. */
#ifndef LK_CUDA_SAMPLING_ESTIMATES_CUH
#define LK_CUDA_SAMPLING_ESTIMATES_CUH

#include "backend/cuda/sampling/filter.cuh"

namespace lk
{
namespace
{

constexpr unsigned FINE_BINS = 4096, RUN_QUADS = WARP;
static_assert(FINE_BINS == WARP * RUN_QUADS * 4 && FINE_BINS == 2 * ROW_THREADS * 4);

/* The bracket's two thresholds, or the masses above them in units of the best token's weight. */
struct Bounds {
    float sure, possible;
};

/* The most by which an estimated mass differs from the sum of the integer weights. The relative
 * error, in units of 2^-23, of which one f32 rounding is a half, is 58 + 2^shift; 66 is used:
 * - 25: the gap g has 4 roundings (log2(e), the division, the difference, the product). They change
 *   2^-g by ln(2) * 4 * g / 2 units, which is counted here up to g = 18.
 * - 4: two fast_exp2().
 * - 27: 53 roundings for stats.mass: 14 in sum_exp(), 1 in rescaled(), 36 in merge_softmax() and 2
 *   for the goals. A branch has at most 51: 45 additions (31 in a lane, 5 in the warp, 9 over the
 *   chunks), 1 for the bound, 4 for the odds and 1 for their product.
 * - 2: the polynomial of the integer weights (1e-7), and the truncations in lk_gap_q25().
 * - 2^shift: two scores in the weigher's fixed point, each off by under 2^(shift - 25).
 * The absolute error is under 8 a token, or 2^-41 of the best token's weight. The gap past 18 adds
 * 2^(44 - g) * ln(2) * 4 * (g - 18) * 2^-24, at most 16 / e < 6; truncating to integers adds 2. */
struct ErrorBound {
    float relative;

    static __device__ ErrorBound at(const lk_weigher &weigher)
    {
        return {(float)(66 + (1u << weigher.shift)) * 0x1p-23f};
    }

    static __device__ bool is_small(const lk_weigher &weigher)
    {
        return weigher.shift <= 16; /* under 1%, so first-order terms suffice */
    }

    __device__ float lower(float mass, unsigned tokens) const
    {
        return fmaf(mass, 1 - relative, (float)tokens * -0x1p-41f);
    }

    __device__ float upper(float mass, unsigned tokens) const
    {
        return fmaf(mass, 1 + relative, (float)tokens * 0x1p-41f);
    }
};

/* The stable draw on bounded masses. lk_draw_goes_right() means odds * right >= left, where odds is
 * r / (2^64 - r). A branch surely wins if its lower bound beats the other's upper bound. */
struct BracketWalk {
    ErrorBound error;
    float odds; /* lane b has those for bit b of the id */

    static __device__ BracketWalk with(ErrorBound error)
    {
        const u64 bits = draw_bits[lane()];
        return {error, (float)bits / ((float)~bits + 1)};
    }

    __device__ bool beats(Bounds own, Bounds other, bool is_right, float factor, int bit) const
    {
        const float least = error.lower(own.sure, 1u << bit);
        const float most = error.upper(other.possible, 1u << bit);
        return is_right ? factor * least > most : least > factor * most;
    }

    /* Lane i brings the masses of the ids that have the value i in the five bits from `bit` up, and
     * gets the warp's sums. Returns the lane that surely wins all five of its forks, or -1. */
    __device__ int choose_bits(Bounds &own, int bit) const
    {
        bool wins = true;
#pragma unroll
        for (int level = 0; level < 5; level++) {
            const Bounds other = {__shfl_xor_sync(ALL_LANES, own.sure, 1 << level),
                                  __shfl_xor_sync(ALL_LANES, own.possible, 1 << level)};
            const float factor = __shfl_sync(ALL_LANES, odds, bit + level);
            wins &= beats(own, other, lane() >> level & 1, factor, bit + level);
            own = {own.sure + other.sure, own.possible + other.possible};
        }
        return __ffs((int)__ballot_sync(ALL_LANES, wins)) - 1;
    }

    /* Nine bits, by one block; thread t brings the masses for t, and a `low` id to add if it wins.
     * Every warp chooses five low bits, then warp 0 chooses among the warps. */
    __device__ int choose_in_block(Bounds masses, int bit, int low, Bounds &total) const
    {
        __shared__ uint4 chosen;
        uint4 *const winners = stage.bracket.winners;
        const auto pack = [](Bounds sums, int winner) {
            return uint4{__float_as_uint(sums.sure), __float_as_uint(sums.possible),
                         (uint32_t)winner};
        };
        const auto sums_of = [](uint4 packed) {
            return Bounds{__uint_as_float(packed.x), __uint_as_float(packed.y)};
        };
        const bool any = __any_sync(ALL_LANES, masses.possible > 0);
        const int winner = any ? choose_bits(masses, bit) : -1;
        const int id = low < 0 || winner < 0 ? UNDECIDED : ((int)threadIdx.x << bit) + low;
        if ((int)lane() == max(winner, 0))
            winners[warp()] = pack(masses, id);
        __syncthreads();
        if (warp() == 0) {
            const uint4 own = lane() < ROW_WARPS ? winners[lane()] : uint4{};
            Bounds sums = sums_of(own);
            const int high = choose_bits(sums, bit + 5);
            if ((int)lane() == max(high, 0))
                chosen = pack(sums, high < 0 ? UNDECIDED : (int)own.z);
        }
        __syncthreads();
        total = sums_of(chosen);
        return (int)chosen.z;
    }
};

__shared__ struct {
    Bounds thresholds;
    uint32_t above; /* the mass above `sure`, in the histogram's units */
} bracket;

struct BracketedRow {
    Scores scores;
    float best, scale_log2;

    __device__ float weight(float score) const
    {
        return fast_exp2((score - best) * scale_log2);
    }

    /* Adds the masses of the block's tokens in the bracket to smem.words, highest scores first.
     * Adding 2^23 to a float rounds it to an integer, which is then in its low bits. */
    __device__ void fill_bins(Bounds between, float density, float scale) const
    {
        constexpr float ROUNDER = 0x1p23f;
        for (int chunk = first_chunk(); chunk < scores.vocab; chunk += chunk_stride()) {
            if (chunk_softmax[chunk / CHUNK].x < between.possible)
                continue;
            LoadedChunk loaded;
            loaded.load(scores, chunk);
            loaded.apply_mask(scores);
#pragma unroll
            for (int i = 0; i < 4 * CHUNK_QUADS; i++) {
                const float score = loaded.x[i / 4][i % 4];
                const uint32_t bin = __float_as_uint(fmaf(between.sure - score, density, ROUNDER)) -
                                     __float_as_uint(ROUNDER);
                const uint32_t mass =
                    __float_as_uint(fmaf(weight(score), scale, ROUNDER)) - __float_as_uint(ROUNDER);
                const bool counts = bin < FINE_BINS; /* a branch would serialise the tokens */
                atomicAdd(&smem.words[counts ? bin : threadIdx.x], counts ? mass : 0);
            }
        }
    }

    /* One warp. Counts the cluster's bins whose prefix sum is below the goal (x), and sums them
     * (y). It searches the sums of the 32 runs of 128 bins in stage.bracket.runs, then one run. */
    static __device__ uint2 search_bins(uint32_t goal)
    {
        uint32_t runs[MAX_CLUSTER], own = 0;
        at_all_ranks(stage.bracket.runs[lane()], runs);
        for (const uint32_t theirs : runs)
            own += theirs;
        uint32_t running = warp_prefix_sum(own);
        const unsigned run = min(__popc(__ballot_sync(ALL_LANES, running < goal)), (int)WARP - 1);
        const uint32_t before = __shfl_sync(ALL_LANES, running - own, (int)run);

        uint4 quads[MAX_CLUSTER], bins = {};
        at_all_ranks(smem.quads[run * RUN_QUADS + lane()], quads);
        for (const uint4 &q : quads)
            bins = {bins.x + q.x, bins.y + q.y, bins.z + q.z, bins.w + q.w};
        own = bins.x + bins.y + bins.z + bins.w;
        running = before + warp_prefix_sum(own) - own;
        uint32_t count = 0, passed = before;
        for (const uint32_t mass : {bins.x, bins.y, bins.z, bins.w}) {
            running += mass;
            count += running < goal;
            passed = running < goal ? running : passed;
        }
        return {run * RUN_QUADS * 4 + __reduce_add_sync(ALL_LANES, count),
                __reduce_max_sync(ALL_LANES, passed)};
    }

    /* Narrows the bracket to the bins that hold the goals. The caller checks the result, so it may
     * be wrong; but the bins are integers, so all blocks get the same. */
    __device__ void suggest(Bounds goals, float scale) const
    {
        smem.quads[threadIdx.x] = smem.quads[ROW_THREADS + threadIdx.x] = {};
        __syncthreads();
        const Bounds between = bracket.thresholds;
        const uint32_t above = bracket.above;
        const float density = (FINE_BINS - 1) / (between.sure - between.possible);
        fill_bins(between, density, scale);
        __syncthreads();
        for (unsigned run = warp(); run < WARP; run += ROW_WARPS) {
            const uint4 bins = smem.quads[run * RUN_QUADS + lane()];
            const uint32_t sum = __reduce_add_sync(ALL_LANES, bins.x + bins.y + bins.z + bins.w);
            if (lane() == 0)
                stage.bracket.runs[run] = sum;
        }
        cluster_barrier();
        if (warp() < 2) {
            const bool sure = warp() == 0;
            const auto goal = (uint32_t)((sure ? goals.sure : goals.possible) * scale);
            const uint2 found = search_bins(goal - min(goal, above));
            float score = between.sure - ((float)found.x + (sure ? -0.5f : 0.5f)) / density;
            if (fabsf(score) < FLT_MIN) /* zeros and subnormals are one score */
                score = sure ? FLT_MIN : -FLT_MIN;
            if (lane() == 0 && sure) {
                bracket.thresholds.sure = score;
                bracket.above = above + found.y;
            } else if (lane() == 0) {
                bracket.thresholds.possible = score;
            }
        }
        __syncthreads();
    }

    __device__ Bounds masses_of(float score, Bounds thresholds) const
    {
        return {score >= thresholds.sure ? weight(score) : 0,
                score >= thresholds.possible ? weight(score) : 0};
    }

    /* The second pass. Returns the masses of chunk threadIdx.x above the two thresholds. */
    __device__ Bounds weigh(Bounds thresholds) const
    {
        for (int chunk = first_chunk(); chunk < scores.vocab; chunk += chunk_stride()) {
            float2 sums = {};
            if (chunk_softmax[chunk / CHUNK].x >= thresholds.possible) {
                LoadedChunk loaded;
                loaded.load(scores, chunk);
                loaded.apply_mask(scores);
#pragma unroll
                for (int i = 0; i < 4 * CHUNK_QUADS; i++) {
                    const float score = loaded.x[i / 4][i % 4], mass = weight(score);
                    if (score >= thresholds.sure)
                        sums.x += mass;
                    if (score >= thresholds.possible)
                        sums.y += mass;
                }
                sums = {warp_reduce(sums.x, Sum()), warp_reduce(sums.y, Sum())};
            }
            if (lane() == 0)
                stage.bracket.chunks[chunk / CHUNK] = sums;
        }
        cluster_barrier();
        const float2 sums = of_own_chunk(stage.bracket.chunks);
        return {sums.x, sums.y};
    }

    /* Each thread decides the last bit for a pair of neighbours. */
    __device__ int32_t draw_within(int chunk, Bounds thresholds, const BracketWalk &walk) const
    {
        const float2 pair = scores.pair_at(chunk + 2 * (int)threadIdx.x);
        const Bounds even = masses_of(pair.x, thresholds), odd = masses_of(pair.y, thresholds);
        const float factor = __shfl_sync(ALL_LANES, walk.odds, 0);
        const int low = walk.beats(even, odd, false, factor, 0)  ? 0
                        : walk.beats(odd, even, true, factor, 0) ? 1
                                                                 : UNDECIDED;
        Bounds total;
        const int token = walk.choose_in_block({even.sure + odd.sure, even.possible + odd.possible},
                                               1, low, total);
        return token < 0 ? token : chunk + token;
    }
};

/* These two follow a scan_row() with estimates, whose ErrorBound is small. */
__device__ __forceinline__ int32_t draw_unfiltered()
{
    const BracketedRow row = {stats.scores, stats.best, request.scale_log2};
    const BracketWalk walk = BracketWalk::with(ErrorBound::at(stats.weigher));
    const float mass = (int)threadIdx.x * CHUNK < row.scores.vocab
                           ? rescaled(chunk_softmax[threadIdx.x], row.best, row.scale_log2)
                           : 0;
    Bounds total;
    const int chunk = walk.choose_in_block({mass, mass}, CHUNK_BITS, 0, total);
    return chunk < 0 ? chunk : row.draw_within(chunk, {-FLT_MAX, -FLT_MAX}, walk);
}

/* Overwrites the head. */
__device__ __noinline__ int32_t draw_by_bracket(float top_p)
{
    const BracketedRow row = {stats.scores, stats.best, request.scale_log2};
    const float mass = stats.mass;
    const ErrorBound error = ErrorBound::at(stats.weigher);
    const BracketWalk walk = BracketWalk::with(error);
    const float share = truncf(top_p * 0x1p32f) * 0x1p-32f; /* as lk_share_of_mass() */
    const float least_goal = share * error.lower(mass, LK_MAX_VOCAB);
    const float most_goal = share * error.upper(mass, LK_MAX_VOCAB);
    /* Aim past the goals: one error bound for the check below, and half for the bins' rounding. */
    const Bounds aims = {least_goal * (1 - 1.5f * error.relative),
                         most_goal * (1 + 1.5f * error.relative)};
    const float scale = fminf(0x1p22f, 0x1p31f / mass); /* a token fits ROUNDER, a sum 32 bits */
    __syncthreads();
    if (threadIdx.x == 0) {
        /* All tokens beyond this gap together weigh less than top-p leaves out. */
        const float max_gap = log2f((float)row.scores.vocab / ((1 - share) * mass)) + 1;
        stats.threshold = FLT_MAX;
        list_size = stats.ties = 0;
        bracket = {{row.best, row.best - max_gap / row.scale_log2}, 0};
    }
    __syncthreads();

    Bounds thresholds = {};
    bool is_found = false; /* the bracket has closed on the exact cutoff */
#pragma unroll 1
    for (int round = 0; round < 2 || is_found; round++) {
        if (!is_found) {
            row.suggest(aims, scale);
            thresholds = bracket.thresholds;
        }
        Bounds total;
        const int chunk = walk.choose_in_block(row.weigh(thresholds), CHUNK_BITS, 0, total);
        end_exchange();
        const bool encloses = is_found || (error.upper(total.sure, LK_MAX_VOCAB) < least_goal &&
                                           error.lower(total.possible, LK_MAX_VOCAB) >= most_goal);
        const int32_t token =
            encloses && chunk >= 0 ? row.draw_within(chunk, thresholds, walk) : UNDECIDED;
        if (token != UNDECIDED || is_found || !encloses)
            return token;

        /* Two tokens in the bracket would weigh twice its lower threshold's weight (1.9 allows for
         * rounding). A lone one is the cutoff. Otherwise narrow the bracket once more. */
        const float between =
            error.upper(total.possible, LK_MAX_VOCAB) - error.lower(total.sure, LK_MAX_VOCAB);
        is_found = between < 1.9f * error.lower(row.weight(thresholds.possible), 1);
        if (is_found)
            thresholds.sure = thresholds.possible;
        else if (between > mass / 64) /* many ties, which no bracket can separate */
            break;
    }
    return UNDECIDED;
}

} // namespace
} // namespace lk

#endif
