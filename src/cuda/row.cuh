/* The tokens of a row that are still in the running.
 *
 * Filters only tighten a test. It is applied to a short *list*, of which each block of the team has
 * a copy, or while the tokens are too many for that to the whole row. The list's order depends on
 * timing, but no result does: entries are distinct, and weights are integers. */
#ifndef LK_CUDA_ROW_CUH
#define LK_CUDA_ROW_CUH

#include "cuda/scores.cuh"

#include "exact/weight.h"

namespace lk
{
namespace
{

/* Up to FEW entries are compared each with each. */
constexpr unsigned LIST_CAPACITY = 4 * ROW_THREADS, FEW = ROW_THREADS / 4;
static_assert(LK_MAX_TOP <= LIST_CAPACITY);

/* Entry i is own[i / ROW_THREADS] of thread i % ROW_THREADS. Unused places hold 0. */
struct List {
    u64 own[4];
    unsigned count = LIST_CAPACITY + 1;

    __device__ bool exists() const
    {
        return count <= LIST_CAPACITY;
    }
};

__shared__ u64 listed[LIST_CAPACITY];

/* Joins what the members have in `listed`, which is then free again. */
__device__ inline List join_lists(unsigned &own_count)
{
    team_sync();
    const unsigned end = warp_running_sum(lane() < team_size() ? of_member(own_count, lane()) : 0);
    List list = {{}, __shfl_sync(ALL_LANES, end, MAX_TEAM - 1)};
    for (unsigned j = 0; j < 4; j++) {
        if (!list.exists() || j * ROW_THREADS + warp() * WARP >= list.count)
            continue;
        const unsigned i = j * ROW_THREADS + threadIdx.x;
        unsigned owner = 0, start = 0;
        for (int m = 0; m < MAX_TEAM - 1; m++) {
            const unsigned next = __shfl_sync(ALL_LANES, end, m);
            owner += next <= i;
            start = next <= i ? next : start;
        }
        if (i < list.count)
            list.own[j] = of_member(listed[i - start], owner);
    }
    /* The loads are complete once their values are used. */
    (void)__syncthreads_or((list.own[0] | list.own[1] | list.own[2] | list.own[3]) != 0);
    team_release();
    team_rejoin();
    return list;
}

/* The parts of a block's threads that are to be read again. */
__shared__ struct {
    uint16_t parts[2 * ROW_THREADS]; /* thread + ROW_THREADS * part */
    unsigned count, listed;
} hot;

/* Lists the entries that take(entries) leaves of each quad, unless they are too many. may(score)
 * says whether tokens whose best is that can hold any. Each thread's tokens are in SPLIT parts, of
 * which `own_parts` names those that may. Few do as a rule, and the block shares out their reading.
 */
template <int SPLIT, class May, class Take>
__device__ List gather(const Scores &scores, unsigned own_parts, May may, Take take)
{
    constexpr unsigned N = 2, MOST_PARTS = sizeof hot.parts / sizeof *hot.parts;
    if (threadIdx.x == 0)
        hot.count = hot.listed = 0;
    __syncthreads();
    for (; own_parts; own_parts &= own_parts - 1)
        if (const unsigned place = atomicAdd(&hot.count, 1); place < MOST_PARTS)
            hot.parts[place] = (uint16_t)(threadIdx.x + ROW_THREADS * lowest_bit(own_parts));
    __syncthreads();

    const unsigned parts = hot.count, stride = SPLIT * (unsigned)chunk_stride();
    const unsigned chunks = ((unsigned)scores.vocab + stride - 1) >> lowest_bit(stride);
    const unsigned quads = parts * chunks * CHUNK_QUADS;
    const float inverse = __fdividef(1, (float)parts);
    bool full = parts > MOST_PARTS;
    if (full && threadIdx.x == 0)
        hot.listed = LIST_CAPACITY + 1;
    for (unsigned start = threadIdx.x; start < quads && !full; start += N * ROW_THREADS) {
        int first[N];
        bool used[N];
        for (unsigned j = 0; j < N; j++) {
            const unsigned i = min(start + j * ROW_THREADS, quads - 1);
            const unsigned quad =
                (unsigned)(((float)i + 0.5f) * inverse); /* i / parts, below 257 */
            const unsigned part = hot.parts[i - quad * parts], thread = part % ROW_THREADS;
            const unsigned chunk = part / ROW_THREADS + quad / CHUNK_QUADS * SPLIT;
            first[j] = first_chunk(thread / WARP) + (int)chunk * chunk_stride() +
                       (int)(quad % CHUNK_QUADS * QUAD_STRIDE + 4 * (thread % WARP));
            used[j] = start + j * ROW_THREADS < quads && first[j] < scores.vocab;
            first[j] = used[j] ? first[j] : 0;
        }
        alignas(16) float x[N][4];
        scores.load_masked(first, x);
        for (unsigned j = 0; j < N; j++) {
            if (!used[j] ||
                !may(candidate(fmaxf(fmaxf(x[j][0], x[j][1]), fmaxf(x[j][2], x[j][3])))))
                continue;
            u64 entries[4];
            for (int i = 0; i < 4; i++)
                entries[i] = entry_of(candidate(x[j][i]), first[j] + i);
            take(entries);
            unsigned taken = 0;
            for (const u64 entry : entries)
                taken += entry != 0;
            unsigned place = taken ? atomicAdd(&hot.listed, taken) : 0;
            full |= place + taken > LIST_CAPACITY;
            for (const u64 entry : entries)
                if (entry && !full)
                    listed[place++] = entry;
        }
    }
    return join_lists(hot.listed);
}

/* Tries to list the tokens that reach the survey's threshold. */
__device__ inline List shortlist(const Scores &scores, const Survey &found)
{
    const u64 least = least_entry(found.threshold);
    const float threshold = score_of(least);
    return gather<PARTS>(
        scores, found.own_parts, [&](float score) { return score >= threshold; },
        [&](u64(&entries)[4]) {
            for (u64 &entry : entries)
                entry = entry >= least ? entry : 0;
        });
}

/* Has this block call visit(rank, entry) for each entry of a list. */
template <class Visit> __device__ void rank_list(const List &list, Visit visit)
{
    for (unsigned j = 0; j < 4; j++)
        if (list.own[j])
            listed[j * ROW_THREADS + threadIdx.x] = list.own[j];
    __syncthreads();
    rank_each(
        listed, list.count, [](u64) { return 1u; },
        [&](unsigned, u64 entry, unsigned rank) { visit(rank, entry); });
}

/* What the filters have left, in the order in which they set it. */
struct Kept {
    u64 least; /* entry */

    bool further;             /* the rest is in use */
    u64 least_weight, spared; /* entries from `spared` on need no weight */
    uint32_t mean, edge;      /* of gaps; the least nearness to that */
    u64 least_at_edge;        /* entry */

    __device__ uint32_t nearness(uint32_t gap) const
    {
        return ~(gap > mean ? gap - mean : mean - gap);
    }
};

template <int N> struct Weighed {
    u64 entries[N], weights[N]; /* both 0 unless the token is kept */
    uint32_t gaps[N];
};

struct Row {
    Scores scores;
    float best, own_best;
    lk_weigher weigher;
    Kept kept;
    List list;

    __device__ Row(const Scores &s, const Survey &found, const List &l)
        : scores(s), best(found.best), own_best(found.own_best),
          weigher(), kept{least_entry(found.threshold)}, list(l)
    {
    }

    template <int N> __device__ Weighed<N> weigh(const u64 (&entries)[N]) const
    {
        Weighed<N> w;
        bool keeps[N];
        for (int i = 0; i < N; i++) {
            w.gaps[i] = lk_gap_q25(&weigher, score_of(entries[i]));
            w.weights[i] = lk_gap_weight(w.gaps[i]);
            keeps[i] = entries[i] >= kept.least;
        }
        if (kept.further) {
            for (int i = 0; i < N; i++) {
                const uint32_t nearness = kept.nearness(w.gaps[i]);
                keeps[i] &= (w.weights[i] >= kept.least_weight || entries[i] >= kept.spared) &&
                            (nearness > kept.edge ||
                             (nearness == kept.edge && entries[i] >= kept.least_at_edge));
            }
        }
        for (int i = 0; i < N; i++) {
            w.entries[i] = keeps[i] ? entries[i] : 0;
            w.weights[i] = keeps[i] ? w.weights[i] : 0;
        }
        return w;
    }

    __device__ void load_entries(int first, u64 (&entries)[4]) const
    {
        alignas(16) float x[1][4];
        scores.load_masked({first}, x);
        for (int i = 0; i < 4; i++)
            entries[i] = entry_of(candidate(x[0][i]), (first + i) & (int)ID_MASK);
    }

    /* Whole warps call visit(Weighed<4>). Between them a block's threads see all of the list, or
     * without one the team's see all of the row. */
    template <class Visit> __device__ void each(Visit visit) const
    {
        int first = list.exists() ? 0 : first_chunk(warp());
        while (first < scores.vocab) {
            u64 entries[4] = {list.own[0], list.own[1], list.own[2], list.own[3]};
            if (!list.exists())
                load_entries(first + 4 * (int)lane(), entries);
            visit(weigh(entries));
            if (list.exists())
                break;
            first = next_run(first, 1);
        }
    }

    /* Whether a Dense can stand for it. */
    __device__ bool is_dense() const
    {
        return !list.exists() && !kept.further;
    }

    /* Of what the threads found in each(). */
    template <class Combine> __device__ u64 reduce(u64 value, Combine combine) const
    {
        return list.exists() ? block_reduce(value, combine) : team_reduce(value, combine);
    }
};

/* Top-p alone and temperature alone weigh every token, which takes half the work without entries.
 */
struct Dense {
    Scores scores;
    lk_weigher weigher;
    float least;
    int last; /* the id up to which that score is kept */

    __device__ explicit Dense(const Row &row)
        : scores(row.scores), weigher(row.weigher), least(score_of(row.kept.least)),
          last(id_of(row.kept.least))
    {
    }

    /* Whole warps call visit(run, gaps, weights) for a quad each, of the run that starts at that
     * id. */
    template <class Visit> __device__ void each(Visit visit) const
    {
        constexpr int N = 2;
        for (int run = first_chunk(warp()); run < scores.vocab; run = next_run(run, N)) {
            const int first[N] = {run + 4 * (int)lane(), run + QUAD_STRIDE + 4 * (int)lane()};
            alignas(16) float x[N][4];
            scores.load_masked(first, x);
#pragma unroll
            for (int j = 0; j < N; j++) {
                uint32_t gaps[4];
                u64 weights[4];
                for (int i = 0; i < 4; i++) {
                    const float score = candidate(x[j][i]);
                    const bool keeps =
                        (score > least) | ((score == least) & (first[j] + i <= last));
                    gaps[i] = keeps ? lk_gap_q25(&weigher, score) : UINT32_MAX;
                    weights[i] = lk_gap_weight(gaps[i]);
                }
                visit(run + j * QUAD_STRIDE, gaps, weights);
            }
        }
    }
};

} // namespace
} // namespace lk

#endif
