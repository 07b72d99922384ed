/* FlashAttention-2's online softmax over one KV split. In: queries in shared memory, and the KV
 * cache. Out, for each query, a partial result: the largest score, the sum of the weights
 * 2^(score - largest), and the weighted values. A score is the scaled and biased q.k times log2(e).
 *
 * A masked position has weight 0, and so has a masked tile or split, which changes no bit. So a
 * query's result does not depend on the others in its block. */
#ifndef LK_CUDA_ATTENTION_PARTIAL_SOFTMAX_CUH
#define LK_CUDA_ATTENTION_PARTIAL_SOFTMAX_CUH

#include "backend/cuda/attention/kv_loader.cuh"

namespace lk::attention
{

constexpr float LOG2_E = (float)M_LOG2E;

/* The state of an online softmax. The maximum starts finite, so that a masked -infinity minus it is
 * not NaN. */
struct alignas(8) Softmax {
    float maximum = -FLT_MAX, sum = 0;

    /* The factors that bring two weighted sums to their common maximum, and their addition. */
    struct Rescale {
        float own, other;

        __device__ float operator()(float own_sum, float other_sum) const
        {
            return fmaf(own_sum, own, other_sum * other);
        }
    };

    __device__ Rescale merge(Softmax other)
    {
        const float larger = fmaxf(maximum, other.maximum);
        const Rescale rescale = {fast_exp2(maximum - larger), fast_exp2(other.maximum - larger)};
        *this = {larger, rescale(sum, other.sum)};
        return rescale;
    }

    __device__ float normalize(float weighted_sum) const
    {
        return weighted_sum * fast_reciprocal(sum);
    }
};

/* A thread's share of the partial results of its two queries, r = 0 and r = 1. */
template <class Tiles> struct Partial {
    static constexpr unsigned COLUMNS =
        Tiles::COLUMNS / Tiles::BAND_WARPS; /* a warp's, of a slab */
    Softmax states[2];
    float4 sums[Tiles::SLABS][COLUMNS / 8] = {};

    static __device__ unsigned query(unsigned r)
    {
        return Tiles::band() + fragment_row() + 8 * r;
    }

    /* Calls visit(column, query r's two sums from that column on, those of `other`). */
    template <class Visit> __device__ void each(unsigned r, Partial &other, Visit visit)
    {
#pragma unroll
        for (unsigned slab = 0; slab < Tiles::SLABS; slab++)
#pragma unroll
            for (unsigned f = 0; f < COLUMNS / 8; f++)
                visit(slab * Tiles::COLUMNS + Tiles::warp_in_band() * COLUMNS + 8 * f +
                          fragment_column(),
                      &element(sums[slab][f], r, 0), &element(other.sums[slab][f], r, 0));
    }

    template <class Visit> __device__ void each(unsigned r, Visit visit)
    {
        each(r, *this, [&](unsigned column, float *own, const float *) { visit(column, own); });
    }
};

/* For each tile of a split: Q K^T, the online softmax, then weights times V. A band's rows past the
 * block's last query reach no result. The whole block makes each call. */
template <class Tiles> class Mainloop
{
    using Scores = float4[TILE / 8];

    const Attention &job;
    const Work &work;
    unsigned positions[2], lengths[2]; /* of the thread's queries */

    __device__ unsigned query(unsigned r) const
    {
        return min(Partial<Tiles>::query(r), work.queries() - 1);
    }

    /* Calls visit(offset from the thread's first position in the tile, query r's score there). */
    template <class Visit> static __device__ void each(Scores &scores, unsigned r, Visit visit)
    {
#pragma unroll
        for (unsigned f = 0; f < TILE / 8; f++)
            for (unsigned c = 0; c < 2; c++)
                visit((int)(8 * f + c), element(scores[f], r, c));
    }

    __device__ void bias_and_mask(Scores &x, unsigned r, unsigned tile) const
    {
        const unsigned first = tile * TILE + fragment_column();
        if (job.bias) {
            const float *bias =
                job.bias + (size_t)work.head(query(r)) * (2 * job.reach + 1) + job.reach;
            each(x, r, [&](int offset, float &score) {
                const int distance = (int)(first - positions[r]) + offset;
                score = fmaf(bias[max(-job.reach, min(distance, job.reach))], LOG2_E, score);
            });
        }
        each(x, r, [&](int offset, float &score) {
            score = offset < (int)(lengths[r] - first) ? score : -INFINITY;
        });
    }

    /* Turns scores into weights. Until the split ends, a state has the sum of its own lane. */
    static __device__ void softmax(Scores &x, unsigned r, Partial<Tiles> &partial)
    {
        Softmax &state = partial.states[r];
        float maxima[2] = {state.maximum, state.maximum}, sums[2] = {}; /* two chains overlap */
        each(x, r, [&](int offset, float score) {
            maxima[offset % 2] = fmaxf(maxima[offset % 2], score);
        });
        const float maximum =
            quad_reduce(fmaxf(maxima[0], maxima[1]), [](float a, float b) { return fmaxf(a, b); });
        each(x, r, [&](int offset, float &score) {
            sums[offset % 2] += score = fast_exp2(score - maximum);
        });
        const float decay = fast_exp2(state.maximum - maximum);
        state = {maximum, fmaf(state.sum, decay, sums[0] + sums[1])};
        partial.each(r, [&](unsigned, float *own) { own[0] *= decay, own[1] *= decay; });
    }

    /* The softmax for ROWS of the thread's two queries. */
    template <unsigned ROWS>
    __device__ void weigh(Scores &x, unsigned tile, Partial<Tiles> &partial) const
    {
        if (job.bias || (tile + 1) * TILE > min(lengths[0], lengths[ROWS - 1])) {
#pragma unroll
            for (unsigned r = 0; r < ROWS; r++)
                bias_and_mask(x, r, tile);
        }
#pragma unroll
        for (unsigned r = 0; r < ROWS; r++)
            softmax(x, r, partial);
    }

    __device__ void add_tile(KvLoader<Tiles> &kv, unsigned tile, Partial<Tiles> &partial) const
    {
        constexpr unsigned FRAGMENTS = TILE / 8 / Tiles::BAND_WARPS;
        auto &shared = Tiles::shared();
        const unsigned first = Tiles::warp_in_band() * FRAGMENTS, lane = threadIdx.x % WARP;
        float4 own[FRAGMENTS] = {};
#pragma unroll
        for (unsigned slab = 0; slab < Tiles::SLABS; slab++)
            multiply_keys<Tiles::WGMMA>(own, shared.queries, Tiles::band(), slab * Tiles::COLUMNS,
                                        kv.wait(), 8 * first, [&] { kv.refill(slab); });
#pragma unroll
        for (unsigned f = 0; f < FRAGMENTS && Tiles::NARROW; f++)
            shared.scores[first + f][lane] = own[f];

        Scores x;
#pragma unroll
        for (unsigned slab = 0; slab < Tiles::SLABS; slab++) {
            auto &values = kv.wait();
            if (slab == 0) {
#pragma unroll
                for (unsigned f = 0; f < TILE / 8; f++)
                    x[f] = Tiles::NARROW ? shared.scores[f][lane] : own[f % FRAGMENTS];
                if (Tiles::NARROW && work.queries() <= BAND / 2)
                    weigh<1>(x, tile, partial);
                else
                    weigh<2>(x, tile, partial);
            }
            multiply_values<Tiles::WGMMA>(partial.sums[slab], x, values,
                                          Tiles::warp_in_band() * Partial<Tiles>::COLUMNS,
                                          [&] { kv.refill(Tiles::SLABS + slab); });
        }
    }

  public:
    /* It may run before wait_for_dependencies(). */
    __device__ Mainloop(const Attention &job, const Work &work) : job(job), work(work)
    {
        for (unsigned r = 0; r < 2; r++) {
            const lk_cursor at = job.cache.cursor(work.input(query(r)));
            positions[r] = at.position;
            lengths[r] = job.length(at);
        }
    }

    __device__ Partial<Tiles> run(KvLoader<Tiles> &kv, unsigned split) const
    {
        Partial<Tiles> partial;
        for (unsigned tile = split; tile < tiles_of(work.run.length); tile += SPLITS)
            add_tile(kv, tile, partial);
        for (Softmax &state : partial.states)
            state.sum = quad_reduce(state.sum, Sum());
        return partial;
    }
};

} // namespace lk::attention

#endif
