/* The filters and draws of docs/specification.md. */
#ifndef LK_CUDA_CHOOSE_CUH
#define LK_CUDA_CHOOSE_CUH

#include "cuda/cut.cuh"

namespace lk
{
namespace
{

__device__ __noinline__ Kept apply_typical_p(Row row, const lk_sample_params &p)
{
    u64 total = 0;
    lk_moment moment = {0, 0};
    row.each([&](const Weighed<4> &w) {
        for (int i = 0; i < 4; i++) {
            total += w.weights[i];
            lk_moment_add(&moment, w.weights[i], w.gaps[i]);
        }
    });
    total = row.reduce(total, Sum());
    moment = {row.reduce(moment.high, Sum()), row.reduce(moment.low, Sum())};
    Kept &kept = row.kept;
    kept.further = true;
    kept.mean = lk_moment_mean(moment, total);

    const Goal enough = Goal::count((size_t)p.min_keep);
    const u64 pivot = cut(row, BY_NEARNESS, {Goal::SHARE, 0, p.typical_p});
    const u64 edge = p.min_keep > 1 ? cut(row, BY_NEARNESS, enough) : pivot;
    kept.edge = (uint32_t)min(edge, pivot);
    if (edge < pivot) /* the first min_keep reach farther, and at their edge rank decides */
        kept.least_at_edge = cut(row, BY_RANK_AT_EDGE, enough);
    return kept;
}

/* The k that a row's survey is for. */
__device__ inline size_t survey_size(const lk_sample_params &p)
{
    return p.temperature <= 0 ? 1 : p.top_k > 0 ? (size_t)max(p.top_k, p.min_keep) : 0;
}

/* Whether to try shortlist(). A short row always has a list. */
__device__ inline bool is_worth_listing(const Scores &scores, const lk_sample_params &p)
{
    return (survey_size(p) && survey_size(p) <= THRESHOLD_LIMIT) ||
           scores.vocab <= (int)LIST_CAPACITY;
}

__device__ inline void filter(Row &row, const lk_sample_params &p)
{
    const bool greedy = p.temperature <= 0;
    const size_t k = survey_size(p), min_keep = (size_t)p.min_keep;
    Kept &kept = row.kept;
    row.weigher = lk_weigher_make(greedy ? 1 : p.temperature, row.best);

    const bool exact = greedy || p.top_k_exact;
    if (k && (exact || score_of(kept.least) < row.best)) {
        kept.least = max(kept.least, kth(row, k) & (exact ? ~0ull : ~ID_MASK));
        if (!greedy && !row.list.exists() && k <= LIST_CAPACITY)
            row.list = gather_kept(row, {}, BINS);
    }
    if (greedy)
        return;
    if (p.top_p < 1) {
        const u64 least = cut(row, BY_RANK, {Goal::SHARE, 0, p.top_p});
        kept.least = max(kept.least, min_keep > 1 ? min(least, kth(row, min_keep)) : least);
    }
    if (p.min_p > 0) {
        kept.spared = min_keep > 1 ? kth(row, min_keep) : ~0ull;
        kept.least_weight = lk_min_p_weight(p.min_p);
        kept.further = true;
    }
    if (!row.list.exists() && (p.top_p < 1 || p.min_p > 0))
        row.list = gather_kept(row, {}, BINS);
    if (p.typical_p < 1)
        kept = apply_typical_p(row, p);
}

/* One warp's way down the tree of ids, for the stable draw and for an inverse CDF alike. */
struct Walk {
    bool stable;
    u64 random; /* for the bit of this lane's number */
    u64 goal;

    Walk() = default;

    __device__ explicit Walk(const lk_sample_params &p)
        : stable(p.draw == LK_DRAW_STABLE),
          random(lk_draw_bits(p.seed, p.position, p.stream, lane())), goal()
    {
    }

    __device__ void start(double uniform, u64 total)
    {
        goal = stable ? 0 : lk_draw_goal(uniform, total);
    }

    __device__ bool goes_right(int bit, u64 left, u64 mass)
    {
        if (stable)
            return lk_draw_goes_right(__shfl_sync(ALL_LANES, random, bit), left, mass);
        const bool right = goal > left;
        goal -= right ? left : 0;
        return right;
    }
};

__device__ inline int id_bits(const Scores &scores)
{
    return 32 - __clz(scores.vocab - 1);
}

__device__ inline bool draws_by_rank(const lk_sample_params &p)
{
    return p.draw != LK_DRAW_STABLE && p.order == LK_ORDER_RANK;
}

/* A list of FEW, as one warp holds it. */
struct Handful {
    static constexpr unsigned OWN = FEW / WARP;
    unsigned ids[OWN];
    u64 weights[OWN];

    __device__ u64 own_mass() const
    {
        return (weights[0] + weights[1]) + (weights[2] + weights[3]);
    }

    __device__ int32_t draw(Walk walk, double uniform, int bits)
    {
        u64 mass = warp_sum(own_mass());
        walk.start(uniform, mass);
        for (int bit = bits - 1;; bit--) {
            int alone = -1;
            u64 left = 0;
            for (unsigned i = 0; i < OWN; i++) {
                alone = weights[i] == mass ? (int)ids[i] : alone;
                left += ids[i] >> (bit & 31) & 1 ? 0 : weights[i];
            }
            left = warp_sum(left);
            if ((alone = __reduce_max_sync(ALL_LANES, alone)) >= 0 || bit < 0)
                return alone;
            const bool right = walk.goes_right(bit, left, mass);
            mass = right ? mass - left : left;
            for (unsigned i = 0; i < OWN; i++)
                weights[i] = (ids[i] >> bit & 1) == right ? weights[i] : 0;
        }
    }
};

/* Only the first warp gets the token. */
__device__ inline int32_t draw_few(const Row &row, const lk_sample_params &p, double uniform)
{
    __syncthreads();
    if (threadIdx.x < FEW) {
        const Weighed<1> w = row.weigh<1>({row.list.own[0]});
        few[threadIdx.x] = {(u64)id_of(w.entries[0]), w.weights[0]};
    }
    __syncthreads();
    if (warp())
        return 0;
    Handful tokens;
    for (unsigned i = 0; i < Handful::OWN; i++) {
        tokens.ids[i] = (unsigned)few[i * WARP + lane()].x;
        tokens.weights[i] = few[i * WARP + lane()].y;
    }
    return tokens.draw(Walk(p), uniform, id_bits(row.scores));
}

/* tally() by id. A bin must take whole runs. */
__device__ __noinline__ u64 tally_runs(const Dense row, int shift)
{
    histogram.clear();
    row.each([&](int run, const uint32_t(&)[4], const u64(&weights)[4]) {
        const u64 sum = warp_sum((weights[0] + weights[1]) + (weights[2] + weights[3]));
        if (lane() == 0 && sum)
            histogram.add_one((unsigned)run >> shift, sum);
    });
    return histogram.close_for_team();
}

/* Each histogram settles the next bits of the id. */
__device__ __noinline__ int32_t draw_many(Row row, const lk_sample_params &p, double uniform)
{
    __shared__ unsigned settled;
    Walk walk(p);
    for (int first = 0, bits = id_bits(row.scores);;) {
        const int least_shift = row.list.exists() ? 0 : (int)lowest_bit(QUAD_STRIDE);
        const int shift = max(bits - (int)BIN_BITS, least_shift);
        const Axis axis = {BY_ID, 0, ID_MASK - (unsigned)first, (unsigned)shift};
        const u64 total = row.is_dense() ? tally_runs(Dense(row), shift) : tally(row, axis, false);
        if (bits == id_bits(row.scores))
            walk.start(uniform, total);
        if (warp() == 0) {
            unsigned bin = 0;
            for (int bit = bits - shift; bit--;) {
                const u64 before = histogram.before(bin);
                if (walk.goes_right(shift + bit, histogram.before(bin + (1u << bit)) - before,
                                    histogram.before(bin + (2u << bit)) - before))
                    bin += 1u << bit;
            }
            if (lane() == 0)
                settled = bin;
        }
        __syncthreads();
        first += (int)settled << shift;
        if (!(bits = shift))
            return first;
        if (!row.list.exists()) {
            row.list = {{}, LIST_CAPACITY};
            if (4 * threadIdx.x < 1u << bits)
                row.load_entries(first + 4 * (int)threadIdx.x, row.list.own);
        }
    }
}

/* Only thread 0 is sure to get the token. */
__device__ inline int32_t draw(const Row &row, const lk_sample_params &p, double uniform)
{
    if (p.temperature <= 0)
        return id_of(row.kept.least);
    if (draws_by_rank(p))
        return id_of(cut(row, BY_RANK, {Goal::UNIFORM, 0, uniform}));
    return row.list.count <= FEW ? draw_few(row, p, uniform) : draw_many(row, p, uniform);
}

__device__ inline bool is_short(const List &list, const lk_sample_params &p)
{
    return list.count <= FEW && p.typical_p >= 1 && !draws_by_rank(p);
}

/* filter() and draw() in the usual case, where is_short(): a block sorts the list, and its first
 * warp does the rest with no further barrier. */
__device__ inline int32_t choose_few(const List &list, const Scores &scores, const Survey &found,
                                     const lk_sample_params &p, double uniform)
{
    u64 *sorted = (u64 *)few;
    rank_list(list, [&](unsigned rank, u64 entry) { sorted[rank] = entry; });
    lk_weigher weigher;
    Walk walk;
    if (warp() == 0 && p.temperature > 0) { /* while the others rank */
        weigher = lk_weigher_make(p.temperature, found.best);
        walk = Walk(p);
    }
    __syncthreads();
    if (warp() || p.temperature <= 0)
        return id_of(sorted[0]);

    const size_t k = survey_size(p);
    const u64 least = k && k < list.count ? sorted[k - 1] & (p.top_k_exact ? ~0ull : ~ID_MASK) : 1;
    const unsigned first = Handful::OWN * lane();
    Handful tokens;
    for (unsigned i = 0; i < Handful::OWN; i++) {
        const u64 entry = first + i < list.count ? sorted[first + i] : 0;
        tokens.ids[i] = (unsigned)id_of(entry);
        tokens.weights[i] =
            entry >= least ? lk_gap_weight(lk_gap_q25(&weigher, score_of(entry))) : 0;
    }
    const u64 running = warp_running_sum(tokens.own_mass());
    const u64 total = __shfl_sync(ALL_LANES, running, WARP - 1);
    const u64 goal = p.top_p < 1 ? lk_share_of_mass(p.top_p, total) : total;
    u64 before = running - tokens.own_mass();
    for (unsigned i = 0; i < Handful::OWN; i++) {
        const bool passes = before < goal && tokens.weights[i] >= lk_min_p_weight(p.min_p);
        before += tokens.weights[i];
        tokens.weights[i] = passes || first + i < (unsigned)p.min_keep ? tokens.weights[i] : 0;
    }
    return tokens.draw(walk, uniform, id_bits(scores));
}

} // namespace
} // namespace lk

#endif
