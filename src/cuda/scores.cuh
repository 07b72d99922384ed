/* One row's scores, which a whole block builds in its own memory. All its threads call each
 * function, and get the same results. */
#ifndef LK_CUDA_SCORES_CUH
#define LK_CUDA_SCORES_CUH

#include "cuda/backend.cuh"

#include "exact/score.h"

namespace lk
{

constexpr unsigned ROW_THREADS = 1024;

struct Scores {
    float *values;   /* [vocab]: without the mask, and not normalised */
    uint32_t *tally; /* [vocab]: scratch, all zero between uses */
    size_t vocab;
    const uint32_t *mask; /* or NULL */
    uint32_t flip;

    /* After scan(). */
    float best, own_best; /* the second is of this thread's tokens */
    bool nan;

    __device__ bool has(int32_t id) const
    {
        return (size_t)id < vocab;
    }

    __device__ bool allows(size_t id) const
    {
        return !mask || (mask[id / 32] ^ flip) >> id % 32 & 1;
    }

    /* Normalised; minus infinity unless it is a candidate. */
    __device__ float operator[](size_t id) const
    {
        const float score = lk_score_normalize(values[id]);
        return allows(id) && !isnan(score) ? score : -INFINITY;
    }

    /* Takes the first row. Returns the highest id that a candidate list repeats, or -1. */
    __device__ int32_t open(const lk_logits &logits)
    {
        vocab = logits.vocab;
        mask = logits.mask_mode == LK_MASK_NONE ? nullptr : logits.masks;
        flip = logits.mask_mode == LK_MASK_BAN ? UINT32_MAX : 0;
        const auto biased = [&](size_t i, size_t id) {
            const float logit = logit_at(logits, i);
            return logits.bias ? lk_score_add(logit, logits.bias[id]) : logit;
        };
        __syncthreads();
        EACH_OF_BLOCK (id, vocab)
            values[id] = logits.ids ? -INFINITY : biased(id, id);
        __syncthreads();
        if (!logits.ids)
            return -1;

        int32_t repeated = -1;
        EACH_OF_BLOCK (i, logits.candidates) {
            const int32_t id = logits.ids[i];
            if (has(id) && atomicAdd(&tally[id], 1))
                repeated = max(repeated, id);
            else if (has(id))
                values[id] = biased(i, (size_t)id);
        }
        repeated = block_max(repeated);
        EACH_OF_BLOCK (i, logits.candidates)
            if (has(logits.ids[i]))
                tally[logits.ids[i]] = 0;
        __syncthreads();
        return repeated;
    }

    static __device__ float logit_at(const lk_logits &logits, size_t i)
    {
        if (logits.type == LK_TYPE_F32)
            return ((const float *)logits.data)[i];
        const uint16_t bits = ((const uint16_t *)logits.data)[i];
        return logits.type == LK_TYPE_F16 ? lk_half_float(bits) : lk_bf16_float(bits);
    }

    __device__ void scan()
    {
        bool found = false;
        own_best = -INFINITY;
        EACH_OF_BLOCK (id, vocab) {
            found |= isnan(values[id]) && allows(id);
            own_best = fmaxf(own_best, (*this)[id]);
        }
        nan = __syncthreads_or(found);
        best = block_max(own_best);
    }

    __device__ void unmask()
    {
        if (mask) {
            mask = nullptr;
            scan();
        }
    }

    /* ln(sum(exp(score - best))) */
    __device__ double log_sum() const
    {
        double sum = 0;
        EACH_OF_BLOCK (id, vocab)
            sum += expf((*this)[id] - best);
        return log(block_sum(sum));
    }

    __device__ void ban(int32_t id) const
    {
        if (has(id))
            values[id] = lk_score_ban(values[id]);
    }

    /* One thread, as the sums have an order. The first pass makes them, and the second adds them.
     */
    __device__ void add_biases(const lk_sample_params &p) const
    {
        for (int pass = 0; pass < 2; pass++) {
            const int32_t *ids = p.biased.ids;
            for (size_t i = 0; i < p.biased.count; ids += p.biased.lengths[i++]) {
                const int32_t id = lk_sequence_match(&p, ids, p.biased.lengths[i]);
                if (!has(id))
                    continue;
                const float sum = lk_bits_float(tally[id]);
                tally[id] = pass ? 0 : lk_float_bits(sum + p.biases[i]);
                if (pass)
                    values[id] = lk_score_add(values[id], sum);
            }
        }
    }

    /* Whoever takes a token's tally applies its penalties. */
    __device__ void penalize_repeats(const lk_sample_params &p, double origin) const
    {
        constexpr uint32_t SEEN = 1u << 31;
        EACH_OF_BLOCK (i, p.history_count) {
            if (has(p.history[i]) && i < p.prompt_count)
                atomicOr(&tally[p.history[i]], SEEN);
            else if (has(p.history[i]))
                atomicAdd(&tally[p.history[i]], 1);
        }
        __syncthreads();
        EACH_OF_BLOCK (i, p.history_count) {
            const int32_t id = p.history[i];
            if (const uint32_t count = has(id) ? atomicExch(&tally[id], 0) : 0)
                values[id] = lk_penalize_repeat(&p, values[id], count & ~SEEN, origin);
        }
        __syncthreads();
    }

    __device__ void penalize(const lk_sample_params &p, double origin) const
    {
        __syncthreads();
        if (threadIdx.x == 0)
            add_biases(p);
        __syncthreads();
        if (lk_penalizes_repeats(&p))
            penalize_repeats(p, origin);

        const size_t size = (size_t)p.no_repeat_ngram;
        EACH_OF_BLOCK (i, size && size <= p.history_count ? p.history_count - size + 1 : 0)
            if (lk_history_ends_with(&p, p.history + i, size - 1))
                ban(p.history[i + size - 1]);
        const int32_t *ids = p.banned.ids;
        for (size_t i = 0; threadIdx.x == 0 && i < p.banned.count; ids += p.banned.lengths[i++])
            if (p.banned.lengths[i] > 1 || !lk_is_eos(&p, ids[0]))
                ban(lk_sequence_match(&p, ids, p.banned.lengths[i]));
        EACH_OF_BLOCK (i, lk_bans_eos(&p) ? p.eos_count : 0)
            ban(p.eos_ids[i]);
        __syncthreads();
    }
};

} // namespace lk

#endif
