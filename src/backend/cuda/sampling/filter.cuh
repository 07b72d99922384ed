/* The exact route, which serves any row: top-k, top-p, min-p and typical-p (docs/specification.md),
 * each of which tightens the kept set, and then the draw. */
#ifndef LK_CUDA_SAMPLING_FILTER_CUH
#define LK_CUDA_SAMPLING_FILTER_CUH

#include "backend/cuda/sampling/draw.cuh"

namespace lk
{
namespace
{

/* The number of tokens that top-k keeps, ties aside; 0 for all. */
__device__ inline unsigned top_count(const lk_sample_params &p)
{
    return (unsigned)(p.temperature <= 0 ? 1 : p.top_k > 0 ? max(p.top_k, p.min_keep) : 0);
}

__device__ inline bool draws_by_rank(const lk_sample_params &p)
{
    return p.draw != LK_DRAW_STABLE && p.order == LK_ORDER_RANK;
}

/* One warp. The least entry that min-p keeps. Weights never rise as scores fall, so the lanes
 * search the scores' keys, five bits a round. */
__device__ __noinline__ u64 min_p_cutoff(float min_p)
{
    const uint32_t best = lk_score_key(stats.best), most = best - lk_score_key(LK_BANNED);
    const u64 least_weight = lk_min_p_weight(min_p);
    u64 down = 0;
#pragma unroll 1
    for (int shift = 30; shift >= 0; shift -= 5) {
        const u64 own = down + ((u64)lane() << shift);
        const Token t(stats.weigher, lk_key_score(best - (uint32_t)min(own, (u64)most)), 0);
        const unsigned kept = __ballot_sync(ALL_LANES, own <= most && t.weight() >= least_weight);
        down += (u64)(__popc(kept) - 1) << shift;
    }
    return (best - down) << ID_BITS;
}

__device__ __noinline__ Row apply_typical_p(Row row, const lk_sample_params &p)
{
    u64 sums[3] = {};
    lk_moment moment = {0, 0};
    const auto add = [&](int, const Token &t, bool keeps) {
        sums[0] += t.weight(keeps);
        lk_moment_add(&moment, t.weight(keeps), t.gap);
    };
    if (row.is_listed())
        each_in_list(row.kept, [&](const Token &t) { add(0, t, true); });
    else if (is_plain(row.kept))
        each_in_row<true>(
            row.kept, add, [](int) {}, [](unsigned) {});
    else
        each_in_row<false>(
            row.kept, add, [](int) {}, [](unsigned) {});
    sums[1] = moment.high;
    sums[2] = moment.low;
    for (unsigned i = 0; i < 3; i++)
        if (const u64 sum = warp_sum<true>(sums[i]); lane() == 0)
            histogram.add(i, sum);
    const PrefixSums all =
        PrefixSums::of(row.is_listed() ? histogram.take() : histogram.take_from_cluster());
    Kept &kept = row.kept;
    kept.mean = lk_moment_mean({all.at(1), all.at(2)}, all.at(0));
    const Goal share = {Goal::MASS, lk_share_of_mass(p.typical_p, all.at(0))};

    /* A cutoff in the head is the row's if all other tokens lie farther from the mean. */
    const auto cut = [&](Order order, const Goal &goal) {
        const u64 ties = order == BY_NEARNESS ? ID_MASK : 0;
        if (row.is_listed() || (row.has_head() && p.min_keep <= 1)) {
            const u64 key = cut_head(row, order, goal).key & ~ties;
            const uint32_t gap = lk_gap_q25(&stats.weigher, stats.threshold);
            if (key >> ID_BITS > kept.nearness(max(gap, kept.mean)) && p.min_keep <= 1)
                row.listed_from = 0;
            if (row.is_listed())
                return Cutoff{key};
        }
        row.listed_from = ~0ull;
        return cut_row(kept, order, goal, ties != 0);
    };
    const Goal enough = {Goal::COUNT, (u64)p.min_keep};
    const Cutoff pivot = cut(BY_NEARNESS, share);
    const u64 last = p.min_keep > 1 ? cut(BY_NEARNESS, enough).key : pivot.key;
    kept.least_nearness = (uint32_t)(min(last, pivot.key) >> ID_BITS);
    row.own_mass = last < pivot.key ? UNWEIGHED : pivot.own_mass;
    if (last && last < pivot.key) /* min_keep reaches farther, and rank breaks its ties */
        kept.least_tied = cut(BY_RANK_IF_TIED, enough).key;
    return row;
}

struct Choice {
    int32_t token;
    Kept kept;
};

/* Right after scan_row(). Unless `shows_kept`, the kept set may lack tokens of weight 0. */
__device__ __noinline__ Choice draw_exactly(const lk_sample_params &p, double uniform,
                                            bool shows_kept)
{
    Row row;
    /* As in a row that is masked with a large negative score. */
    if (row.has_head() && !shows_kept && p.min_keep <= 1 &&
        !Token(stats.weigher, stats.threshold, 0).weight())
        row.keep_from(row.listed_from);
    if (const unsigned k = top_count(p))
        keep_top(row, k, !p.top_k_exact && p.temperature > 0);
    if (p.temperature <= 0)
        return {id_of(row.kept.least), row.kept};

    const bool spares = p.min_keep > 1 && (p.top_p < 1 || p.min_p > 0);
    const u64 spared = spares ? cut_by_rank(row, {Goal::COUNT, (u64)p.min_keep}).key : ~0ull;
    if (p.top_p < 1) {
        const Cutoff cutoff = cut_by_rank(row, {Goal::SHARE, 0, p.top_p});
        row.keep_from(min(cutoff.key, spared), cutoff.key <= spared ? cutoff.own_mass : UNWEIGHED);
    }
    if (p.min_p > 0)
        row.keep_from(min(min_p_cutoff(p.min_p), spared));
    if (p.typical_p < 1)
        row = apply_typical_p(row, p);
    if (draws_by_rank(p))
        return {id_of(cut_by_rank(row, {Goal::UNIFORM, 0, uniform}).key), row.kept};
    if (row.own_mass == UNWEIGHED)
        row.own_mass = row.is_listed()
                           ? weigh_list(row.kept)
                           : split_row(row.kept, Axis::of_one_bin(), Axis::NO_BIN).own_mass;
    return {draw(row.kept, row.own_mass, uniform), row.kept};
}

} // namespace
} // namespace lk

#endif
