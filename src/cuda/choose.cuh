/* The filters and draws of docs/specification.md, on a list. */
#ifndef LK_CUDA_CHOOSE_CUH
#define LK_CUDA_CHOOSE_CUH

#include "cuda/list.cuh"

#include "exact/draw.h"
#include "exact/weight.h"

namespace lk
{

struct Weight {
    lk_weigher weigher;

    __device__ uint32_t gap(u64 entry) const
    {
        return lk_gap_q25(&weigher, score_of(entry));
    }

    __device__ u64 operator()(u64 entry) const
    {
        return lk_gap_weight(gap(entry));
    }
};

__device__ inline void apply_typical_p(List &list, const Weight &weight, const lk_sample_params &p)
{
    const u64 total = list.sum(weight);
    lk_moment moment = {0, 0};
    EACH_OF_BLOCK (i, list.count)
        lk_moment_add(&moment, weight(list.entries[i]), weight.gap(list.entries[i]));
    moment = {block_sum<u64>(moment.high), block_sum<u64>(moment.low)};
    const uint32_t mean = lk_moment_mean(moment, total);
    const auto nearness = [&](u64 entry) -> u64 {
        const uint32_t gap = weight.gap(entry);
        return ~(gap > mean ? gap - mean : mean - gap);
    };

    const u64 pivot = list.cut(nearness, weight, lk_share_of_mass(p.typical_p, total));
    const u64 edge = p.min_keep > 1 ? list.cut(nearness, One(), (u64)p.min_keep) : pivot;
    if (edge >= pivot) {
        list.keep([&](u64 entry) { return nearness(entry) >= pivot; });
        return;
    }
    /* The first min_keep reach farther. Among those at their edge, rank decides. */
    const auto order = [&](u64 entry) {
        return nearness(entry) > edge ? 1ull << 60 : nearness(entry) == edge ? entry : 0;
    };
    const u64 least = list.cut(order, One(), (u64)p.min_keep);
    list.keep([&](u64 entry) { return order(entry) >= least; });
}

/* Leaves the kept set in the list. */
__device__ inline void filter(List &list, const Scores &scores, const Weight &weight,
                              const lk_sample_params &p)
{
    const size_t min_keep = (size_t)p.min_keep;
    if (p.top_k > 0)
        list.gather_top(scores, lk_max((size_t)p.top_k, min_keep), p.top_k_exact);
    else
        list.gather(scores, -INFINITY);
    if (p.top_p < 1) {
        u64 least = list.cut(Itself(), weight, lk_share_of_mass(p.top_p, list.sum(weight)));
        if (min_keep > 1)
            least = min(least, list.kth(min_keep));
        list.keep([&](u64 entry) { return entry >= least; });
    }
    if (p.min_p > 0) {
        const u64 least = min_keep > 1 ? list.kth(min_keep) : ~0ull,
                  least_weight = lk_min_p_weight(p.min_p);
        list.keep([&](u64 entry) { return entry >= least || weight(entry) >= least_weight; });
    }
    if (p.typical_p < 1)
        apply_typical_p(list, weight, p);
}

/* Walks the tree of `bits` bits of the id, from `low_bit` up, whose leaves are in shared_weights.
 */
__device__ inline unsigned walk_stable(const lk_sample_params &p, unsigned low_bit, unsigned bits)
{
    unsigned first = 0;
    for (unsigned bit = bits; bit--;) {
        const u64 before = shared_before(first), left = shared_before(first + (1u << bit)) - before;
        const u64 mass = shared_before(first + (2u << bit)) - before;
        if (!left || (left < mass &&
                      lk_draw_goes_right(p.seed, p.position, p.stream, low_bit + bit, left, mass)))
            first += 1u << bit;
    }
    return first;
}

/* Settles the id's upper bits from one histogram, and the rest from another. */
__device__ inline int32_t draw(const List &list, const Weight &weight, const lk_sample_params &p,
                               double uniform)
{
    constexpr unsigned LOW_BITS = ID_BITS - 10;
    const bool stable = p.draw == LK_DRAW_STABLE;
    u64 goal = stable ? 0 : lk_draw_goal(uniform, list.sum(weight));
    if (!stable && p.order == LK_ORDER_RANK)
        return (int32_t)id_of(list.cut(Itself(), weight, goal));

    const auto settle = [&](unsigned low_bit, unsigned bits) {
        return block_max(threadIdx.x ? 0
                         : stable    ? walk_stable(p, low_bit, bits)
                                     : shared_search(goal));
    };
    list.histogram([](u64 entry) { return id_of(entry) >> LOW_BITS; }, weight);
    const unsigned first = settle(LOW_BITS, 10) << LOW_BITS;
    list.histogram(
        [&](u64 entry) {
            return id_of(entry) - first < 1u << LOW_BITS ? id_of(entry) - first : ROW_THREADS;
        },
        weight);
    return (int32_t)(first + settle(0, LOW_BITS));
}

} // namespace lk

#endif
