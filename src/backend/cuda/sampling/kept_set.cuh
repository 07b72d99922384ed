/* The kept set: the tokens that the filters have left so far. A filter moves no data, but tightens
 * the test in Kept, which applies to the list if that has all of them, and else to the row. */
#ifndef LK_CUDA_SAMPLING_KEPT_SET_CUH
#define LK_CUDA_SAMPLING_KEPT_SET_CUH

#include "backend/cuda/sampling/row_stats.cuh"

namespace lk
{
namespace
{

struct Token {
    float score; /* normalised, or NaN */
    int id;
    uint32_t gap;

    __device__ Token(const lk_weigher &weigher, float normalized, int number)
        : score(normalized), id(number), gap(lk_gap_q25(&weigher, normalized))
    {
    }

    __device__ Token(const lk_weigher &weigher, u64 entry)
        : Token(weigher, score_of(entry), id_of(entry))
    {
    }

    __device__ u64 entry() const
    {
        return entry_of(score, id);
    }

    __device__ u64 weight(bool counts = true) const
    {
        return lk_gap_weight(counts ? gap : UINT32_MAX);
    }

    /* Whether its entry is `least` or more. */
    __device__ bool reaches(u64 least) const
    {
        return (score > score_of(least)) | ((score == score_of(least)) & (id <= id_of(least)));
    }
};

struct Kept {
    u64 least;                     /* top-k, top-p and min-p: the least entry that is kept */
    uint32_t mean, least_nearness; /* typical-p: the mean gap, and the cutoff in nearness or 0 */
    u64 least_tied;                /* the least entry that is kept at exactly that nearness */

    __device__ uint32_t nearness(uint32_t gap) const
    {
        return ~(gap > mean ? gap - mean : mean - gap);
    }

    __device__ bool has(const Token &t) const
    {
        const uint32_t own = nearness(t.gap);
        return t.reaches(least) &
               (!least_nearness | (own > least_nearness) |
                ((own == least_nearness) & (!least_tied | t.reaches(least_tied))));
    }

    __device__ u64 weight(const Token &t) const
    {
        return t.weight(has(t));
    }
};

/* The test of Kept where it is a plain threshold of the score. */
__device__ inline bool is_plain(const Kept &kept)
{
    return !kept.least_nearness && !(kept.least & ID_MASK);
}

/* A pass. Whole warps call visit(i, token, whether it is kept) for 8 tokens i, then end_run(the
 * first one's id), and after each chunk end_chunk(its number). So the unrolled loop needs no
 * branch. With PLAIN, which needs is_plain(), a score of 0 may be a subnormal. */
template <bool PLAIN, class Visit, class EndRun, class EndChunk>
__device__ __forceinline__ void each_in_row(const Kept &kept, Visit visit, EndRun end_run,
                                            EndChunk end_chunk)
{
    const Scores scores = stats.scores;
    const lk_weigher weigher = stats.weigher;
    const float best = stats.best,
                least = least_logit(fmaxf(score_of(kept.least), next_score(LK_BANNED)));
    if (threadIdx.x == MAX_CLUSTER * WARP)
        passes++;
#pragma unroll 1
    for (int chunk = first_chunk(); chunk < scores.vocab; chunk += chunk_stride()) {
#pragma unroll 1
        for (int id = chunk + 4 * (int)lane(); id < chunk + CHUNK; id += 2 * QUAD_STRIDE) {
            const int first[2] = {id, id + QUAD_STRIDE};
            alignas(16) float x[2][4];
            scores.load_masked(first, x);
#pragma unroll
            for (int i = 0; i < 8; i++) {
                const float logit = x[i / 4][i % 4];
                const Token t(weigher, PLAIN ? fminf(logit, best) : lk_score_normalize(logit),
                              first[i / 4] + i % 4);
                visit(i, t, PLAIN ? logit >= least : kept.has(t));
            }
            end_run(id);
        }
        end_chunk((unsigned)chunk / CHUNK);
    }
}

/* One block. Calls visit(token) for the kept tokens of the list. */
template <class Visit> __device__ void each_in_list(const Kept &kept, Visit visit)
{
    const lk_weigher weigher = stats.weigher;
    each_listed([&](u64 entry) {
        if (const Token t(weigher, entry); kept.has(t))
            visit(t);
    });
}

constexpr u64 UNWEIGHED = ~0ull;

struct Row {
    Kept kept;
    u64 listed_from;          /* the list has every entry from this one up that matters */
    u64 own_mass = UNWEIGHED; /* the kept mass of chunk threadIdx.x */

    /* Right after scan_row(). */
    __device__ Row() : kept{least_entry(LK_BANNED)}, listed_from(kept.least)
    {
        if (stats.threshold > LK_BANNED)
            listed_from = least_entry(next_score(stats.threshold));
    }

    __device__ bool has_head() const
    {
        return listed_from < entry_of(INFINITY, (int)ID_MASK);
    }

    __device__ bool is_listed() const
    {
        return kept.least >= listed_from;
    }

    __device__ void keep_from(u64 least, u64 mass = UNWEIGHED)
    {
        own_mass = least > kept.least ? mass : own_mass;
        kept.least = max(kept.least, least);
    }
};

} // namespace
} // namespace lk

#endif
