/* Radix selection, on which every filter rests. In: the kept set, an order and a goal. Out: the
 * *cutoff*, the key of the token at which the running count or mass reaches the goal. Each round
 * fills a histogram and descends into the bin that crosses the goal. On the row a round takes two
 * passes, the second of which lists that bin; the list then gives the cutoff. */
#ifndef LK_CUDA_SAMPLING_CUTOFF_CUH
#define LK_CUDA_SAMPLING_CUTOFF_CUH

#include "backend/cuda/sampling/kept_set.cuh"

#include "rules/draw.h"

namespace lk
{
namespace
{

/* Tokens are taken in the order of falling keys, which are distinct and end in the inverted id. */
enum Order {
    BY_RANK,
    BY_NEARNESS,
    BY_RANK_IF_TIED /* typical-p: the tokens that are nearer than its cutoff come first */
};

struct Goal {
    enum Kind { COUNT, MASS, SHARE, UNIFORM } kind;
    u64 amount;      /* a COUNT of tokens, or a MASS */
    double fraction; /* a SHARE of the total mass, or an inverse CDF's UNIFORM number */

    /* Makes it a COUNT or a MASS. Returns whether the total reaches it. */
    __device__ bool settle(u64 total)
    {
        if (kind > MASS)
            *this = {MASS, kind == SHARE ? lk_share_of_mass((float)fraction, total)
                                         : lk_draw_goal(fraction, total)};
        return total >= amount;
    }
};

/* The least and the greatest of some keys. */
struct Extent {
    u64 inverted_low = 0, high = 0;

    __device__ void add(u64 key)
    {
        inverted_low = max(inverted_low, ~key);
        high = max(high, key);
    }
};

/* Maps tokens onto the bins, earlier tokens to lower bins. The first round's bins are linear in the
 * score or the nearness, which spreads tokens more evenly than their bits do; the last bin takes
 * all that are farther. Later rounds shift the keys of a range. */
struct Axis {
    Order order;
    bool linear;
    float origin, scale;
    u64 low, high;
    unsigned shift;

    /* All tokens lie in bin 0, and so before NO_BIN. */
    static constexpr int NO_BIN = BINS + 1;

    static __device__ Axis of_one_bin()
    {
        return {BY_RANK, true};
    }

    __device__ u64 key(const Kept &kept, const Token &t) const
    {
        const u64 id = ID_MASK - (unsigned)t.id, nearness = kept.nearness(t.gap);
        if (order == BY_NEARNESS)
            return nearness << ID_BITS | id;
        return order == BY_RANK_IF_TIED && nearness > kept.least_nearness
                   ? (u64)UINT32_MAX << ID_BITS | id
                   : t.entry();
    }

    /* -1 before the range, and BINS behind it. */
    __device__ int bin(const Kept &kept, const Token &t) const
    {
        if (linear) {
            const float place = order == BY_RANK ? t.score : -(float)~kept.nearness(t.gap);
            return (int)min(__float2uint_rz((origin - place) * scale), BINS - 1);
        }
        const u64 own = key(kept, t);
        return own > high ? -1 : own < low ? (int)BINS : (int)((high >> shift) - (own >> shift));
    }

    /* Tokens that tie stay in one bin, unless all do. */
    static __device__ Axis between(Order order, u64 low, u64 high, int least_shift)
    {
        const int shift = 64 - __clzll((long long)(high - low)) - (int)(BIN_BITS - 1);
        least_shift = (low ^ high) >> ID_BITS ? (int)ID_BITS : least_shift;
        return {order, false, 0, 0, low, high, (unsigned)max(shift, least_shift)};
    }

    /* The axis for the tokens of one bin. */
    __device__ Axis within(int bin) const
    {
        if (linear)
            return {order, true, origin - __fdividef((float)bin, scale), scale * BINS};
        const u64 least = ((high >> shift) - (unsigned)bin) << shift;
        return between(order, least, least + (1ull << shift) - 1, 0);
    }

    /* For tokens from `least` up. The reach of the linear bins affects only speed. */
    static __device__ Axis first(Order order, u64 least, const Goal &goal, int least_shift = 0)
    {
        constexpr float GAPS = 24 * 0x1p25f, SCORES = 32;
        const float best = stats.best, span = best - score_of(least);
        if (order == BY_NEARNESS)
            return {order, true, 0, BINS / GAPS};
        if (order == BY_RANK_IF_TIED || span <= 0)
            return between(order, order == BY_RANK ? least : 0,
                           order == BY_RANK ? entry_of(best, 0) : ~0ull >> (32 - ID_BITS),
                           least_shift);
        const float reach =
            goal.kind == Goal::COUNT ? SCORES : fminf(16 * request.temperature, SCORES);
        return {order, true, best, __fdividef(BINS - 1, fmaxf(fminf(span, reach), 0x1p-40f))};
    }
};

/* Calls work(plain, kept, axis), with constants in the usual cases, to shorten their code. */
template <class Work>
__device__ __forceinline__ void specialize(const Kept &kept, const Axis &axis, Work work)
{
    if (axis.linear && axis.order == BY_RANK && is_plain(kept))
        work(std::true_type(), Kept{kept.least & ~ID_MASK},
             Axis{BY_RANK, true, axis.origin, axis.scale});
    else if (axis.linear && is_plain(kept))
        work(std::true_type(), Kept{kept.least & ~ID_MASK, kept.mean},
             Axis{BY_NEARNESS, true, axis.origin, axis.scale});
    else
        work(std::false_type(), kept, axis);
}

struct Cutoff {
    u64 key;                  /* 0 if the kept tokens together fall short of the goal */
    u64 own_mass = UNWEIGHED; /* in chunk threadIdx.x, up to it; only of the row */
};

__device__ __forceinline__ Cutoff cut_list_along(const Kept &kept, Axis axis, Goal goal)
{
    __shared__ unsigned crossing;
    __shared__ u64 key;
    const auto amount = [&](const Token &t) { return goal.kind == Goal::COUNT ? 1 : t.weight(); };
    for (;;) {
        each_in_list(kept, [&](const Token &t) {
            if (const unsigned bin = (unsigned)axis.bin(kept, t); bin < BINS)
                histogram.add(bin, amount(t));
        });
        const u64 own = histogram.take();
        if (threadIdx.x == 0)
            crossing = 0;
        const PrefixSums sums = PrefixSums::of(own);
        if (!goal.settle(sums.total))
            return {};
        const int bin = (int)sums.search(goal.amount);
        Extent extent;
        each_in_list(kept, [&](const Token &t) {
            if (axis.bin(kept, t) != bin)
                return;
            extent.add(axis.key(kept, t));
            if (const unsigned place = atomicAdd(&crossing, 1); place < FEW) {
                stage.exact.keys[place] = axis.key(kept, t);
                stage.exact.amounts[place] = amount(t);
            }
        });
        __syncthreads();
        if (crossing <= FEW)
            break;
        axis =
            Axis::between(axis.order, ~block_max(extent.inverted_low), block_max(extent.high), 0);
    }
    const auto amount_at = [](unsigned i) { return stage.exact.amounts[i]; };
    rank_each(stage.exact.keys, crossing, amount_at, [&](unsigned i, u64 own, u64 before) {
        if (before < goal.amount && before + amount_at(i) >= goal.amount)
            key = own;
    });
    __syncthreads();
    return {key};
}

/* One block. The cutoff among the list's tokens. */
__device__ __noinline__ Cutoff cut_list(const Kept kept, const Axis axis, const Goal goal)
{
    Cutoff cutoff;
    specialize(kept, axis,
               [&](auto, const Kept &k, const Axis &a) { cutoff = cut_list_along(k, a, goal); });
    return cutoff;
}

__device__ inline Cutoff cut_head(const Row &row, Order order, const Goal &goal)
{
    return cut_list(row.kept, Axis::first(order, max(row.kept.least, row.listed_from), goal), goal);
}

/* One block. Returns the mass in chunk threadIdx.x of the list's kept tokens up to that key. */
__device__ inline u64 weigh_list(const Kept &kept, Order order = BY_RANK, u64 last = 0)
{
    each_in_list(kept, [&](const Token &t) {
        if (!last || Axis{order}.key(kept, t) >= last)
            histogram.add((unsigned)t.id / CHUNK, t.weight());
    });
    return histogram.take();
}

/* A pass that fills the cluster's histogram, and returns the thread's bin. Atomics on one address
 * take turns, so it counts in 8 copies of each bin, which overwrite the list. */
__device__ __noinline__ u64 bin_row(const Kept kept, const Axis axis, bool counts)
{
    constexpr unsigned COPIES = 8, HIGH = COPIES * BINS;
    __syncthreads();
    for (unsigned i = threadIdx.x; i < 2 * HIGH / 4; i += ROW_THREADS)
        smem.quads[i] = {};
    __syncthreads();
    uint32_t *const copy = smem.words + lane() % COPIES;
    specialize(kept, axis, [&](auto plain, const Kept &k, const Axis &a) {
        const auto each = [&](auto add) {
            each_in_row<plain.value>(
                k,
                [&](int, const Token &t, bool keeps) {
                    const unsigned bin = (unsigned)a.bin(k, t);
                    add(copy + bin % BINS * COPIES, t, keeps && bin < BINS);
                },
                [](int) {}, [](unsigned) {});
        };
        if (counts)
            return each([](uint32_t *low, const Token &, bool keeps) { atomicAdd(low, keeps); });
        each([](uint32_t *low, const Token &t, bool keeps) {
            const u64 weight = t.weight(keeps);
            atomicAdd(low + HIGH, (uint32_t)((atomicAdd(low, (uint32_t)weight) + weight) >> 32));
        });
    });
    __syncthreads();
    u64 sum = 0;
    for (unsigned i = 0; i < COPIES; i++) {
        const unsigned at = threadIdx.x * COPIES + (i + lane() / 4) % COPIES;
        sum += (u64)smem.words[HIGH + at] << 32 | smem.words[at];
    }
    histogram.set(threadIdx.x, sum);
    return histogram.take_from_cluster();
}

/* In an exchange. What the block that read chunk threadIdx.x has stored for it. */
template <class T> __device__ T of_own_chunk(T *results)
{
    const bool exists = (int)threadIdx.x * CHUNK < stats.scores.vocab;
    return exists ? at_rank(results[threadIdx.x], owner_of(threadIdx.x)) : T{};
}

struct Split {
    u64 own_mass;  /* in chunk threadIdx.x, of the kept tokens before the bin */
    Extent extent; /* of the keys in the bin if they overflow the list, else empty */
};

/* A pass that lists the kept tokens of one bin, and weighs those before it. */
__device__ __noinline__ Split split_row(const Kept kept, const Axis axis, int bin)
{
    if (threadIdx.x == 0)
        found.totals.count = 0;
    __syncthreads();
    Extent extent;
    u64 mass = 0;
    specialize(kept, axis, [&](auto plain, const Kept &k, const Axis &a) {
        float low = INFINITY, high = -INFINITY;
        unsigned hits = 0, place = 0;
        each_in_row<plain.value>(
            k,
            [&](int i, const Token &t, bool keeps) {
                const int own = a.bin(k, t);
                mass += t.weight(keeps && own < bin);
                if (!keeps || own != bin)
                    return;
                hits |= 1u << i;
                if (plain.value && a.order == BY_RANK) {
                    low = fminf(low, t.score);
                    high = fmaxf(high, t.score);
                } else {
                    extent.add(a.key(k, t));
                }
            },
            [&](int first) {
                if (hits && place < LIST_CAPACITY)
                    place = atomicAdd(&found.totals.count, (unsigned)__popc(hits));
                for (unsigned at = place; hits && at < LIST_CAPACITY; hits &= hits - 1)
                    smem.entries[at++] = (u64)id_of_hit(first, hits);
                hits = 0;
            },
            [&](unsigned chunk) {
                if (mass = warp_sum(mass); lane() == 0)
                    stage.split.masses[chunk] = mass;
                mass = 0;
            });
        if (low <= high)
            extent = {~least_entry(sanitized(low)), entry_of(sanitized(high), 0)};
    });
    __syncthreads(); /* the list has only ids so far */
    for (unsigned i = threadIdx.x; i < min(found.totals.count, LIST_CAPACITY); i += ROW_THREADS)
        smem.entries[i] = entry_of(sanitized(stats.scores[smem.entries[i]]), (int)smem.entries[i]);
    cluster_barrier();
    mass = of_own_chunk(stage.split.masses);
    if (warp() < cluster_size())
        join_lists();
    end_exchange(mass);
    if (list_size || bin == Axis::NO_BIN)
        return {mass};
    return {mass, {cluster_max(extent.inverted_low), cluster_max(extent.high)}};
}

/* The cutoff in rank order, if it has that score, and the goal counts only from its first token on.
 * Those tokens rank by id and weigh the same, so a pass that counts each chunk's finds it. */
__device__ __noinline__ Cutoff cut_ties(float score, Goal goal)
{
    const float above = next_score(score);
    const bool weighs = score < stats.best;
    u64 mass = 0;
    unsigned count = 0;
    const auto each = [&](auto visit) {
        each_in_row<true>(
            Kept{least_entry(score)}, visit, [](int) {},
            [&](unsigned chunk) {
                mass = warp_sum(mass);
                count = __reduce_add_sync(ALL_LANES, count);
                if (lane() == 0) {
                    stage.split.masses[chunk] = mass;
                    stage.split.counts[chunk] = count;
                }
                mass = count = 0;
            });
    };
    __syncthreads();
    if (weighs)
        each([&](int, const Token &t, bool keeps) {
            mass += t.weight(keeps && t.score >= above);
            count += keeps && t.score < above;
        });
    else
        each([&](int, const Token &, bool keeps) { count += keeps; });
    cluster_barrier();
    mass = of_own_chunk(stage.split.masses);
    const u64 own = of_own_chunk(stage.split.counts);
    end_exchange(mass + own);
    const u64 weight = Token(stats.weigher, score, 0).weight();
    const u64 amount = goal.kind == Goal::COUNT ? 1 : weight;
    const PrefixSums chunks = PrefixSums::of(own);
    if (!goal.settle(chunks.total * amount))
        return {};
    u64 nth = (goal.amount + amount - 1) / amount;
    const unsigned chunk = chunks.search(nth);
    mass += weight * (threadIdx.x < chunk ? own : threadIdx.x == chunk ? nth : 0);

    const int id = (int)(chunk * CHUNK + 2 * threadIdx.x);
    const float2 pair = stats.scores.pair_at(id);
    const unsigned thread = PrefixSums::of((u64)(pair.x == score) + (pair.y == score)).search(nth);
    const bool odd = __syncthreads_or(threadIdx.x == thread && nth > (pair.x == score));
    return {entry_of(score, (int)(chunk * CHUNK + 2 * thread + odd)), mass};
}

/* The cutoff among the row's tokens. If `keeps_ties`, the tokens that tie with it count as well,
 * and its key has no id. It overwrites the list. */
__device__ __noinline__ Cutoff cut_row(const Kept kept, Order order, Goal goal, bool keeps_ties)
{
    constexpr int LEAST_SHIFT = 10; /* so a thread's tokens share a bin, which fits the list */
    for (Axis axis = Axis::first(order, kept.least, goal, LEAST_SHIFT);;) {
        if (order == BY_RANK && is_plain(kept) && !axis.linear && axis.shift < ID_BITS)
            return keeps_ties ? Cutoff{axis.low & ~ID_MASK} : cut_ties(score_of(axis.low), goal);
        const PrefixSums sums = PrefixSums::of(bin_row(kept, axis, goal.kind == Goal::COUNT));
        if (!goal.settle(sums.total))
            return {};
        const int bin = (int)sums.search(goal.amount);
        const Split split = split_row(kept, axis, bin);
        if (!split.extent.high) {
            const u64 key =
                cut_list(kept, axis.within(bin), goal).key & (keeps_ties ? ~ID_MASK : ~0ull);
            if (keeps_ties && !axis.linear && axis.shift < ID_BITS)
                return {key};
            const u64 mass = split.own_mass + weigh_list(kept, order, key);
            __syncthreads();
            return {key, mass};
        }
        axis = Axis::between(order, ~split.extent.inverted_low, split.extent.high, LEAST_SHIFT);
        if (keeps_ties && axis.shift < ID_BITS)
            return {axis.low & ~ID_MASK};
    }
}

/* The cutoff in rank order. The head is a prefix of that order, so a cutoff in it is the row's. */
__device__ inline Cutoff cut_by_rank(Row &row, const Goal &goal, bool keeps_ties = false)
{
    if (row.is_listed() || (row.has_head() && goal.kind <= Goal::MASS)) {
        Cutoff cutoff = cut_head(row, BY_RANK, goal);
        cutoff.key &= keeps_ties ? ~ID_MASK : ~0ull;
        if (cutoff.key || row.is_listed())
            return cutoff;
    }
    row.listed_from = ~0ull;
    return cut_row(row.kept, BY_RANK, goal, keeps_ties);
}

/* Top-k, as the first filter. */
__device__ inline void keep_top(Row &row, size_t k, bool keeps_ties)
{
    if (list_size < k && list_size + stats.ties >= k) { /* the k-th score is the threshold */
        row.keep_from(least_entry(stats.threshold));
        if (keeps_ties)
            return;
    }
    const Cutoff cutoff = cut_by_rank(row, {Goal::COUNT, k}, keeps_ties);
    row.keep_from(cutoff.key, cutoff.own_mass);
}

/* As sort_top() in few.cuh, for any k and any ties. */
__device__ __noinline__ unsigned sort_top_exactly(size_t k)
{
    Row row;
    keep_top(row, k, false);
    if (!row.is_listed())
        split_row(row.kept, Axis::of_one_bin(), 0);
    __syncthreads();
    if (threadIdx.x == 0)
        found.gathered = 0;
#pragma unroll 1
    for (unsigned i = threadIdx.x; i - threadIdx.x < max(list_size, 1u); i += ROW_THREADS) {
        const u64 entry = i < list_size ? smem.entries[i] : 0;
        __syncthreads();
        if (entry >= row.kept.least)
            smem.entries[atomicAdd(&found.gathered, 1)] = entry;
    }
    __syncthreads();
    const unsigned count = found.gathered;
    sort_keys(smem.entries, count);
    return count;
}

} // namespace
} // namespace lk

#endif
