/* Beam selection, as lk_search_select() where no guard acts, by a block for each item. In: each
 * beam's best candidates. Out: the next beams, their back-pointers and the finished hypotheses. It
 * finds a threshold, lists the candidates that reach it and ranks them all at once. A candidate
 * *ends* if it joins the finished hypotheses, and otherwise stays *alive*. */
#ifndef LK_CUDA_BEAM_SELECT_CUH
#define LK_CUDA_BEAM_SELECT_CUH

#include "backend/cuda/sampling/histogram.cuh"

extern "C" {
#include "rules/beam.c" /* NOLINT(bugprone-suspicious-include) */
}

namespace lk
{
namespace
{

/* Loads through L2, for reads before the wait for earlier kernels, when L1 may be stale. */
template <class T> __device__ T load_from_l2(const T &from)
{
    uint32_t words[sizeof from / 4];
    for (size_t i = 0; i < sizeof from / 4; i++)
        words[i] = __ldcg((const uint32_t *)&from + i);
    T value;
    memcpy(&value, words, sizeof value);
    return value;
}

/* The maxima of groups are different candidates, so at least k candidates reach the k-th
 * largest maximum. That makes it a safe top-k threshold, and a tight one while k is well below the
 * number of groups: FEW_GROUPS, or for a larger k one group for each thread. */
constexpr unsigned FEW_GROUPS = ROW_THREADS / 4, FEW_GROUPS_MAX_K = 80;

/* One warp. Bisects for a key that k of the groups' maxima reach, and but for ties few more. */
template <unsigned COUNT> __device__ uint32_t top_k_threshold(const uint32_t *groups, unsigned k)
{
    uint32_t keys[COUNT / WARP], low = UINT32_MAX, high = 0;
    for (unsigned i = 0; i < COUNT / WARP; i++) {
        keys[i] = groups[i * WARP + lane()];
        low = min(low, keys[i]);
        high = max(high, keys[i]);
    }
    high = __reduce_max_sync(ALL_LANES, high);
    low = k == 1 ? high : __reduce_min_sync(ALL_LANES, low);
    /* Each iteration halves the range, then shrinks it to the keys that lie in it. */
    for (unsigned reached = COUNT; low < high && reached > k + k / 16;) {
        const uint32_t middle = high - (high - low) / 2;
        uint32_t count = 0, above = UINT32_MAX, below = 0; /* distances from `middle`; they wrap */
        for (const uint32_t key : keys) {
            count += key >= middle;
            above = min(above, key - middle);
            below = max(below, key - middle);
        }
        count = __reduce_add_sync(ALL_LANES, count);
        above = middle + __reduce_min_sync(ALL_LANES, above);
        below = middle + __reduce_max_sync(ALL_LANES, below);
        low = count >= k ? above : low;
        high = count >= k ? high : below;
        reached = count >= k ? count : reached;
    }
    return low;
}

/* One item's candidates. A key packs the value, the inverted parent and token, and `ends`. */
struct Selection {
    const lk_search_rules &rules;
    uint32_t max_tokens;
    const lk_beam_hypothesis *beams;
    void *candidates;
    double divisor;

    static constexpr int VALUE_SHIFT = 8 + 19 + 1, KEY_BITS = 32 + VALUE_SHIFT;
    static_assert(LK_MAX_BEAMS == 1 << 8 && LK_MAX_VOCAB == 1 << 19);

    __device__ unsigned size() const
    {
        return rules.beams * rules.candidates;
    }

    __device__ lk_candidate candidate(unsigned parent, unsigned rank) const
    {
        const lk_beam_hypothesis &beam = beams[parent];
        return beam.finish ? finished_candidate(&beam)
                           : lk_candidates_at(&rules, candidates, parent)->list[rank];
    }

    /* Under a diversity rate, a beam's candidates compete only up to its `beams`-th alive one. */
    __device__ bool is_surplus(const lk_candidates &list, unsigned rank) const
    {
        if (rules.diversity_rate == 0 || rank < rules.beams)
            return false;
        unsigned alive = rank;
        for (unsigned i = 0; has_pool(&rules) && i < rank; i++)
            alive -= list.list[i].is_eos != 0;
        return alive >= rules.beams;
    }

    /* Keys are distinct, greater for better candidates, and odd for those that end; 0 for none. */
    __device__ u64 key(unsigned parent, unsigned rank) const
    {
        if (parent >= rules.beams || rank >= rules.candidates || !in_use(&beams[parent]))
            return 0;
        const lk_beam_hypothesis &beam = beams[parent];
        const lk_candidates &list = *lk_candidates_at(&rules, candidates, parent);
        const lk_candidate own = candidate(parent, rank);
        if (beam.finish ? rank > 0 : rank >= list.count || is_surplus(list, rank))
            return 0;
        const float value =
            beam.finish ? own.key : candidate_key(&rules, &beam, &own, rank, divisor);
        const bool ends = has_pool(&rules) && (own.is_eos || beam.length + 1 == max_tokens);
        return (u64)lk_score_key(value + 0.0f) << VALUE_SHIFT | (LK_MAX_BEAMS - 1 - parent) << 20 |
               (unsigned)(LK_MAX_VOCAB - 1 - own.token) << 1 | ends;
    }

    /* A key that the best `beams` alive candidates reach, and as a rule few others. Each thread
     * brings one of a beam's first candidates. The odd stride spreads both one beam's candidates
     * and all beams' best ones over different groups. The histogram must be clear. */
    __device__ u64 quick_threshold(unsigned parent, unsigned rank, u64 own) const
    {
        constexpr unsigned STRIDE = 49;
        uint32_t *const groups = histogram.low;
        __shared__ uint32_t threshold;
        const unsigned count = rules.beams <= FEW_GROUPS_MAX_K ? FEW_GROUPS : ROW_THREADS;
        if (!(own & 1))
            atomicMax(&groups[(STRIDE * parent + rank) & (count - 1)],
                      (uint32_t)(own >> VALUE_SHIFT));
        __syncthreads();
        if (warp() == 0)
            if (const uint32_t key = count == FEW_GROUPS
                                         ? top_k_threshold<FEW_GROUPS>(groups, rules.beams)
                                         : top_k_threshold<ROW_THREADS>(groups, rules.beams);
                lane() == 0)
                threshold = key;
        __syncthreads();
        return max((u64)threshold << VALUE_SHIFT, 1ull);
    }

    /* Radix-selects a key that the best `beams` candidates reach, and fewer than SLACK others.
     * Those that end count only if `ending` is 1. At the last shift, 6, a bin spans 32 tokens. */
    static constexpr unsigned SLACK = 32;

    static __device__ __noinline__ u64 radix_threshold(const Selection s, u64 ending)
    {
        u64 goal = s.rules.beams, prefix = 0;
        for (int shift = KEY_BITS - (int)BIN_BITS;; shift -= (int)BIN_BITS) {
            histogram.take();
            __syncthreads();
            for (unsigned i = threadIdx.x; i < s.size(); i += ROW_THREADS) {
                const u64 own = s.key(i / s.rules.candidates, i % s.rules.candidates);
                if (own && (own & 1) <= ending && own >> shift >> BIN_BITS == prefix)
                    histogram.add(BINS - 1 - (own >> shift & (BINS - 1)), 1);
            }
            const PrefixSums sums = PrefixSums::of(histogram.take());
            if (sums.total < goal)
                return 1;
            const unsigned bin = sums.search(goal);
            prefix = prefix << BIN_BITS | (BINS - 1 - bin);
            if (sums.at(bin) <= SLACK)
                return max(prefix << shift, 1ull);
        }
    }
};

/* Keeps the best of the `old` and the `fresh` hypotheses in `all`. Returns their number. */
__device__ inline unsigned keep_best(const lk_beam_hypothesis *all, unsigned old, unsigned fresh,
                                     unsigned capacity, lk_beam_hypothesis *finished)
{
    const unsigned own = threadIdx.x, count = old + fresh;
    if (fresh && own < count) {
        unsigned rank = 0;
        for (unsigned i = 0; i < count; i++)
            rank += i < own ? all[i].score >= all[own].score : all[i].score > all[own].score;
        if (rank < capacity)
            finished[rank] = all[own];
    }
    return min(count, capacity);
}

/* Takes a step, and has thread b call report(item, hypothesis, back-pointer) for beam b. It may
 * read the search's state before its wait, as the candidates' kernel lets this one start only after
 * waiting itself. */
template <class Report>
__device__ void select_item(const lk_search &search, size_t index, void *candidates, Report report)
{
    constexpr unsigned CAPACITY = 2 * (LK_MAX_BEAMS + Selection::SLACK);
    constexpr unsigned FEW_RANKED = 200, MOST_RANKED = 320;
    static_assert(2 * LK_MAX_BEAMS <= ROW_THREADS && MOST_RANKED <= CAPACITY);
    __shared__ lk_beam_hypothesis beams[LK_MAX_BEAMS], merged[2 * LK_MAX_BEAMS];
    __shared__ u64 keys[CAPACITY];
    __shared__ ushort2 places[CAPACITY]; /* parent and rank */
    __shared__ struct {
        unsigned fault, listed, alive, fresh, best_total;
    } counts;

    const lk_search_rules &rules = search.rules;
    const unsigned width = rules.beams, own = threadIdx.x;
    lk_beam_hypothesis *next = search.beams + index * width,
                       *finished = search.finished + index * width;
    lk_search_item item = load_from_l2(search.items[index]);
    if (own < width) {
        beams[own] = load_from_l2(next[own]);
        merged[own] = load_from_l2(finished[own]);
    }
    if (own == 0)
        counts = {0, 0, 0, 0, lk_score_key(-INFINITY)};
    const Selection s = {rules, item.max_tokens, beams, candidates,
                         lk_search_divisor(&rules, &item, item.steps + 1)};
    /* Each beam gets `stride` threads, which take its candidates round-robin. */
    const unsigned stride = ROW_THREADS / width, own_parent = own / stride, own_rank = own % stride;
    histogram.set(own, 0);
    __syncthreads();
    wait_for_dependencies();
    launch_dependents();
    const lk_status status =
        own < width ? lk_candidates_at(&rules, candidates, own)->status : LK_OK;
    const u64 own_key = s.key(own_parent, own_rank);
    if (status != LK_OK && in_use(&beams[own]) && !beams[own].finish)
        atomicMax(&counts.fault, (width - own) << 8 | status); /* the lowest beam's error wins */
    __syncthreads();
    if (item.done || item.status != LK_OK || counts.fault) {
        if (!item.done && item.status == LK_OK)
            item.status = (lk_status)(counts.fault & 0xff);
        item.done = 1;
        if (own == 0)
            search.items[index] = item;
        if (own < width)
            report(item, beams[own], unused_beam(own).last);
        return;
    }

    const auto list = [&](u64 least_alive, u64 least_ending) {
        /* A beam's later candidates are worth no more, unless a diversity rate above 0
         * lifts them. */
        const u64 hopeless =
            rules.diversity_rate > 0 ? 0 : min(least_alive, least_ending) >> Selection::VALUE_SHIFT;
        for (unsigned rank = own_rank; rank < rules.candidates; rank += stride) {
            const u64 key = rank == own_rank ? own_key : s.key(own_parent, rank);
            if (!key || key >> Selection::VALUE_SHIFT < hopeless)
                break;
            const bool reaches = key >= (key & 1 ? least_ending : least_alive);
            const unsigned place = reaches ? atomicAdd(&counts.listed, 1) : CAPACITY;
            if (place < CAPACITY) {
                keys[place] = key;
                places[place] = {(uint16_t)own_parent, (uint16_t)rank};
            }
        }
        __syncthreads();
    };
    /* One quick threshold serves both kinds of candidate, unless many end or tie. */
    const u64 least = s.size() > FEW_RANKED ? s.quick_threshold(own_parent, own_rank, own_key) : 1;
    list(least, least);
    if (__syncthreads_or(counts.listed > MOST_RANKED)) {
        if (own == 0)
            counts.listed = 0;
        list(Selection::radix_threshold(s, 0), Selection::radix_threshold(s, 1));
    }

    lk_backpointer *backptrs = search.backpointers + item.steps * row_count(&rules) + index * width;
    const auto take = [&](unsigned place, u64 key, unsigned better) {
        const unsigned alive = better & 0xffff, ending = better >> 16;
        if (alive + (key & 1 ? ending : 0) >= width)
            return;
        const unsigned parent = places[place].x;
        const lk_candidate taken = s.candidate(parent, places[place].y);
        const lk_beam_hypothesis chosen = extended(&item, beams[parent], parent, &taken, s.divisor);
        if (key & 1) {
            merged[item.finished_count + ending] = chosen;
            atomicAdd(&counts.fresh, 1);
            return;
        }
        next[alive] = chosen;
        backptrs[alive] = backpointer_of(&beams[parent], parent, &chosen);
        atomicAdd(&counts.alive, 1);
        if (!chosen.finish)
            atomicMax(&counts.best_total, lk_score_key(chosen.total));
    };
    rank_each(
        keys, counts.listed, [](unsigned i) { return keys[i] & 1 ? 1u << 16 : 1u; }, take);
    __syncthreads();

    lk_beam_hypothesis chosen = unused_beam(own);
    lk_backpointer backptr = chosen.last;
    if (own < counts.alive) {
        chosen = next[own];
        backptr = backptrs[own];
    } else if (own < width) {
        next[own] = chosen;
        backptrs[own] = backptr;
    }
    item.finished_count = keep_best(merged, item.finished_count, counts.fresh, width, finished);
    __syncthreads();
    if (own >= width)
        return;
    conclude(&rules, &item, finished, counts.alive, lk_key_score(counts.best_total), s.divisor);
    if (own == 0)
        search.items[index] = item;
    report(item, chosen, backptr);
}

} // namespace
} // namespace lk

#endif
