/* The route of the usual rows, whose kept set is among the best FEW tokens. In: a row's head. Out:
 * the token, or UNDECIDED. A histogram of the head raises the threshold, the tokens that are left
 * are ranked by all pairs, and one warp filters and draws. */
#ifndef LK_CUDA_SAMPLING_FEW_CUH
#define LK_CUDA_SAMPLING_FEW_CUH

#include "backend/cuda/sampling/estimates.cuh"

namespace lk
{
namespace
{

/* One block. Two scores around the list's token at which amount(score), best first, adds up to the
 * goal. The histogram that finds them affects only speed. */
template <class Amount>
__device__ __forceinline__ Bounds scores_reaching(uint32_t goal, Amount amount)
{
    constexpr unsigned LAST = 4 * WARP - 1;
    __shared__ unsigned result;
    const float best = stats.best, span = fminf(best - stats.threshold, 32);
    const float scale = __fdividef(LAST, span);
    each_listed([&](u64 entry) {
        const float score = score_of(entry);
        atomicAdd(&histogram.low[min(__float2uint_rz((best - score) * scale), LAST)],
                  amount(score));
    });
    __syncthreads();
    if (warp() == 0) {
        uint4 &own = ((uint4 *)histogram.low)[lane()];
        const uint4 bins = own;
        own = {};
        const uint32_t end = warp_prefix_sum(bins.x + bins.y + bins.z + bins.w);
        const unsigned bin = __reduce_add_sync(
            ALL_LANES, 0u + (end < goal) + (end - bins.w < goal) + (end - bins.w - bins.z < goal) +
                           (end - bins.w - bins.z - bins.y < goal));
        if (lane() == 0)
            result = bin;
    }
    __syncthreads();
    const float bin = (float)result, step = span * (1.0f / LAST);
    return {best - (bin - 0.01f) * step, bin < LAST ? best - (bin + 1.01f) * step : -INFINITY};
}

__device__ __forceinline__ Bounds scores_of_top(unsigned k)
{
    return k == 1 ? Bounds{INFINITY, stats.best} : scores_reaching(k, [](float) { return 1u; });
}

/* One block. Bounds the mass of the best k tokens by those above two scores, in units of the best
 * token's weight. A score that has too many or too few tokens above it gives a useless bound. */
__device__ __forceinline__ Bounds mass_of_top(unsigned k, Bounds scores)
{
    constexpr unsigned COUNT_SHIFT = 51; /* so the sums of 4,096 tokens fit */
    const lk_weigher weigher = stats.weigher;
    u64 sure = 0, possible = 0;
    each_listed([&](u64 entry) {
        const Token t(weigher, entry);
        const u64 amount = (1ull << COUNT_SHIFT) + (t.weight() >> 6);
        sure += t.score >= scores.sure ? amount : 0;
        possible += t.score >= scores.possible ? amount : 0;
    });
    sure = warp_sum<true>(sure);
    possible = warp_sum<true>(possible);
    if (lane() < 2)
        stage.few.before[2 * warp() + lane()] = lane() ? possible : sure;
    __syncthreads();
    const u64 own = stage.few.before[lane()];
    sure = warp_sum<true>(lane() % 2 ? 0 : own);
    possible = warp_sum<true>(lane() % 2 ? own : 0);
    const auto mass = [](u64 sum) { return (float)(sum & ((1ull << COUNT_SHIFT) - 1)) * 0x1p-38f; };
    return {sure >> COUNT_SHIFT <= k ? mass(sure) : 0,
            possible >> COUNT_SHIFT >= k ? mass(possible) : LK_MAX_VOCAB};
}

/* One block. Copies the list's tokens from that score up to stage.few.keys, as far as they fit,
 * calls also(place, score) for those, and returns their number. Once after scan_row(). */
template <class Also> __device__ __forceinline__ unsigned gather_few(float least, Also also)
{
    each_listed([&](u64 entry) {
        if (score_of(entry) < least)
            return;
        if (const unsigned place = atomicAdd(&found.gathered, 1); place < 2 * FEW) {
            stage.few.keys[place] = entry;
            also(place, score_of(entry));
        }
    });
    __syncthreads();
    return found.gathered;
}

/* Right after scan_row(). Leaves the best k unbanned tokens in ranked(), and returns how many. */
__device__ __forceinline__ unsigned sort_top(unsigned k)
{
    const bool suits = k < 2 * FEW && list_size && (list_size >= k || stats.threshold <= LK_BANNED);
    const unsigned count =
        suits ? gather_few(scores_of_top(k).possible, [](unsigned, float) {}) : 0;
    if (count < min(k, max(list_size, 1u)) || count > 2 * FEW || !suits)
        return sort_top_exactly(k);
    sort_keys(stage.few.keys, count);
    return min(count, k);
}

constexpr unsigned GUESSES = 4;

/* One warp. Filters the `size` sorted tokens, and draws. No token that is left out weighs more than
 * `beyond`. If top-p sums such tokens too, `total` estimates its sum, which may allow several
 * cutoffs. This draws with the one of number `guess`, or with the last. */
__device__ __forceinline__ int32_t draw_sorted(unsigned size, u64 beyond, Bounds total,
                                               const lk_sample_params &p, double uniform,
                                               unsigned guess)
{
    constexpr unsigned N = FEW / WARP;
    const auto &few = stage.few;
    const auto count_if = [&](auto holds) {
        unsigned own = 0;
        for (unsigned j = 0, i = lane(); j < N; j++, i += WARP)
            own += (i < size) & holds(i);
        return __reduce_add_sync(ALL_LANES, own);
    };
    const unsigned k = top_count(p);
    const bool closed = !beyond || (k && size >= k); /* all tokens that top-p sums are here */
    if (k && k < size) {
        const u64 least = few.entries[k - 1] & (p.top_k_exact ? ~0ull : ~ID_MASK);
        size = few.entries[k] < least
                   ? k
                   : count_if([&](unsigned i) { return few.entries[i] >= least; });
    }
    const u64 mass = few.before[size - 1] + few.weights[size - 1];
    const u64 least_weight = lk_min_p_weight(p.min_p);
    const auto kept_for = [&](u64 goal) {
        return max(min((unsigned)p.min_keep, size), count_if([&](unsigned i) {
                       return (few.before[i] < goal) & (few.weights[i] >= least_weight);
                   }));
    };
    const auto goal_for = [&](u64 total) {
        return p.top_p < 1 ? lk_share_of_mass(p.top_p, total) : ~0ull;
    };
    unsigned kept;
    if (closed) {
        kept = kept_for(goal_for(mass));
    } else {
        const ErrorBound error = ErrorBound::at(stats.weigher);
        const u64 most = goal_for((u64)(error.upper(total.possible, LK_MAX_VOCAB) * 0x1p44f));
        const unsigned last = kept_for(most);
        kept = kept_for(goal_for((u64)(fmaxf(error.lower(total.sure, LK_MAX_VOCAB), 0) * 0x1p44f)));
        const bool ends = last < size || mass >= most || beyond < least_weight;
        if ((k && k <= FEW) || !ends || size < (unsigned)p.min_keep || last - kept >= GUESSES)
            return UNDECIDED;
        kept = min(kept + guess, last);
    }

    const u64 kept_mass = few.before[kept - 1] + few.weights[kept - 1];
    const u64 goal = uniform < 0 ? 0 : lk_draw_goal(uniform, kept_mass);
    if (draws_by_rank(p))
        return id_of(few.entries[count_if([&](unsigned i) { return few.before[i] < goal; }) - 1]);
    unsigned ids[N];
    u64 weights[N];
    for (unsigned j = 0, i = lane(); j < N; j++, i += WARP) {
        ids[j] = i < kept ? (unsigned)id_of(few.entries[i]) : 0;
        weights[j] = i < kept ? few.weights[i] : 0;
    }
    return kept <= WARP ? draw_in_warp<1>(ids, weights, kept_mass, goal)
                        : draw_in_warp<N>(ids, weights, kept_mass, goal);
}

/* Right after scan_row(), for a row with a head and without typical-p. */
__device__ __forceinline__ int32_t draw_from_few(const lk_sample_params &p, double uniform)
{
    constexpr unsigned RANK_SHIFT = 52; /* FEW weights add up to 2^51 at most */
    __shared__ int32_t tokens[GUESSES];
    const unsigned k = top_count(p);
    /* The second test guesses that top-p keeps many, as its goal is far above the best weight. */
    if (p.min_p <= 0 && (k ? k > FEW && p.top_p >= 1 : p.top_p * stats.mass > FEW / 4.0f))
        return UNDECIDED;
    const float best = stats.best;
    float least = next_score(stats.threshold);
    Bounds total = {};
    const Bounds top = k ? scores_of_top(k) : Bounds{};
    if (k && k <= FEW) {
        least = fmaxf(least, top.possible);
    } else {
        const float scale_log2 = __fdividef((float)M_LOG2E, p.temperature);
        if (p.min_p > 0)
            least = fmaxf(least, best + __fdividef(log2f(p.min_p) - 0.01f, scale_log2));
        if (p.top_p < 1) {
            total = k ? mass_of_top(k, top) : Bounds{stats.mass, INFINITY};
            total.possible =
                request.scale_log2 > 0 ? fminf(total.possible, stats.mass) : total.possible;
            const float scale = __fdividef(0x1p30f, total.possible);
            const auto weight = [&](float score) {
                return __float2uint_rz(fast_exp2((score - best) * scale_log2) * scale);
            };
            const auto goal = (uint32_t)(p.top_p * 1.001f * 0x1p30f) + 1;
            least = fmaxf(least, scores_reaching(goal, weight).possible);
        }
    }
    least = fminf(least, best);
    auto &few = stage.few;
    const auto weight_of = [](float score) { return Token(stats.weigher, score, 0).weight(); };
    const unsigned size = gather_few(least, [&](unsigned place, float score) {
        if (place < FEW && p.temperature > 0)
            few.amounts[place] = weight_of(score) + (1ull << RANK_SHIFT);
    });
    if (size > FEW)
        return UNDECIDED;
    if (p.temperature <= 0)
        return size == 1 ? id_of(few.keys[0]) : UNDECIDED;

    constexpr u64 MASS = (1ull << RANK_SHIFT) - 1;
    rank_each(
        few.keys, size, [&](unsigned i) { return few.amounts[i]; },
        [&](unsigned i, u64 entry, u64 sum) {
            few.entries[sum >> RANK_SHIFT] = entry;
            few.weights[sum >> RANK_SHIFT] = few.amounts[i] & MASS;
            few.before[sum >> RANK_SHIFT] = sum & MASS;
        });
    __syncthreads();
    if (warp() < GUESSES) {
        const int32_t token = draw_sorted(size, weight_of(least), total, p, uniform, warp());
        if (lane() == 0)
            tokens[warp()] = token;
    }
    __syncthreads();
    return __any_sync(ALL_LANES, tokens[lane() % GUESSES] != tokens[0]) ? UNDECIDED : tokens[0];
}

} // namespace
} // namespace lk

#endif
