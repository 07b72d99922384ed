/* Biases, repetition penalties and bans. A row that has any, or that comes as a list of ids, is
 * copied to its cluster's scratch and changed there. From then on it is a plain row of f32. */
#ifndef LK_CUDA_SAMPLING_PENALTIES_CUH
#define LK_CUDA_SAMPLING_PENALTIES_CUH

#include "backend/cuda/sampling/histogram.cuh"
#include "backend/cuda/sampling/row_stats.cuh"

namespace lk
{
namespace
{

__host__ __device__ inline bool needs_copy(const lk_logits &logits)
{
    return logits.ids || logits.bias;
}

__host__ __device__ inline bool has_penalties(const lk_sample_params &p)
{
    return lk_reads_history(&p) || (p.eos_count && lk_bans_eos(&p));
}

__device__ inline bool yield_bans(lk_sample_params &p)
{
    __syncthreads();
    return __syncthreads_or(threadIdx.x == 0 && lk_yield_bans(&p));
}

/* Up to this length of history the leader applies penalties alone, to spare cluster barriers. */
constexpr size_t LEADER_HISTORY = 2 * ROW_THREADS;

struct ScratchRow {
    float *values;    /* without the mask, and not normalised */
    uint32_t *counts; /* [vocab], never cleared whole: each use zeroes the ids that it needs */
    size_t vocab;

    __device__ ScratchRow(char *scratch, size_t size) : vocab(size)
    {
        values = (float *)(scratch + cluster_index() * row_scratch_size(vocab));
        counts = (uint32_t *)values + lk_round_up(vocab, 4);
    }

    __device__ bool has(int32_t id) const
    {
        return (size_t)id < vocab;
    }

    /* Copies the first row, with its bias. Returns the highest id that it lists twice, or -1. */
    __device__ __noinline__ int32_t fill(const lk_logits &logits) const
    {
        const Scores from = Scores::of(logits), bias = {logits.bias, nullptr, 0, from.vocab};
        for (int chunk = first_chunk(warp()); chunk < from.vocab; chunk += chunk_stride()) {
#pragma unroll 1
            for (int id = chunk + 4 * (int)lane(); id < chunk + CHUNK; id += CHUNK / 2) {
                const int first[4] = {id, id + QUAD_STRIDE, id + 2 * QUAD_STRIDE,
                                      id + 3 * QUAD_STRIDE};
                alignas(16) float x[4][4], terms[4][4];
                if (logits.ids) {
                    for (int i = 0; i < 16; i++)
                        x[i / 4][i % 4] = -INFINITY;
                } else {
                    from.load(first, x);
                }
                if (logits.bias) {
                    bias.load(first, terms);
                    for (int i = 0; i < 16; i++)
                        x[i / 4][i % 4] = lk_score_add(x[i / 4][i % 4], terms[i / 4][i % 4]);
                }
                for (int j = 0; j < 4; j++)
                    if (first[j] < from.vocab)
                        (float4 &)values[first[j]] = (float4 &)x[j];
            }
        }
        cluster_barrier_global();
        if (!logits.ids)
            return -1;
        const int32_t repeated = is_leader() ? scatter(logits) : -1;
        cluster_barrier_global();
        return cluster_reduce(repeated, Max());
    }

    __device__ __noinline__ void apply_penalties(const lk_sample_params &p, lk_counts dropped,
                                                 double origin) const
    {
        if (is_leader())
            add_biases(p);
        const bool together = lk_penalty_terms(&p, dropped) > LEADER_HISTORY;
        if (lk_penalizes_repeats(&p) && (together || is_leader())) {
            if (together && p.biased.count)
                cluster_barrier_global();
            penalize_repeats(p, dropped, origin, together ? cluster_size() : 1);
        }
        if (is_leader())
            apply_bans(p);
        cluster_barrier_global();
    }

    /* For the cluster's first `blocks`: one or all. Counts the history's tokens, and the thread
     * that swaps a token's count for 0 applies its penalties. */
    __device__ void penalize_repeats(const lk_sample_params &p, lk_counts dropped, double origin,
                                     unsigned blocks) const
    {
        constexpr uint32_t SEEN = 1u << 31;
        const size_t terms = lk_penalty_terms(&p, dropped);
        const auto each_token = [&](auto visit) {
#pragma unroll 1
            for (size_t i = cluster_rank() * ROW_THREADS + threadIdx.x; i < terms;
                 i += blocks * ROW_THREADS)
                if (const lk_token_count term = lk_penalty_term(&p, dropped, i); has(term.id))
                    visit(term.generated, term.id);
            if (blocks > 1)
                cluster_barrier_global();
            else
                __syncthreads();
        };
        each_token([&](uint32_t, int32_t id) { counts[id] = 0; });
        each_token([&](uint32_t generated, int32_t id) {
            if (!generated)
                atomicOr(&counts[id], SEEN);
            else
                atomicAdd(&counts[id], generated);
        });
        each_token([&](uint32_t, int32_t id) {
            if (const uint32_t count = atomicExch(&counts[id], 0))
                values[id] = lk_penalize_repeat(&p, values[id], count & ~SEEN, origin);
        });
    }

    /* The functions below run in the leader alone. */

    /* Puts listed logits at their ids. Returns the highest repeated id that this thread met. */
    __device__ int32_t scatter(const lk_logits &logits) const
    {
        const Scores from = Scores::of(logits);
        int32_t repeated = -1;
        EACH_OF_BLOCK (i, logits.candidates)
            if (has(logits.ids[i]))
                counts[logits.ids[i]] = 0;
        __syncthreads();
        EACH_OF_BLOCK (i, logits.candidates) {
            const int32_t id = logits.ids[i];
            if (has(id) && atomicAdd(&counts[id], 1))
                repeated = max(repeated, id);
            else if (has(id))
                values[id] = logits.bias ? lk_score_add(from[i], logits.bias[id]) : from[i];
        }
        return repeated;
    }

    /* All threads call visit(i, id) in rounds, each for one sequence i of the list. `id` is its
     * last token if the history ends with the tokens before that, else -1. */
    template <class Visit>
    __device__ void each_match(const lk_sample_params &p, const lk_sequences &list,
                               Visit visit) const
    {
        const int32_t *ids = list.ids;
        for (size_t first = 0; first < list.count; first += ROW_THREADS) {
            const size_t i = first + threadIdx.x, length = i < list.count ? list.lengths[i] : 0;
            const u64 total = histogram.accumulate(length);
            const int32_t id =
                length ? lk_sequence_match(&p, ids + histogram.before(threadIdx.x), length) : -1;
            visit(i, has(id) ? id : -1);
            ids += total;
            __syncthreads();
        }
    }

    /* In each round, the first thread that names a token sums its biases, in the list's order. */
    __device__ void add_biases(const lk_sample_params &p) const
    {
        int32_t *const named = (int32_t *)smem.bins; /* free: row_stats() runs after this */
        each_match(p, p.biased, [&](size_t, int32_t id) {
            if (id >= 0)
                counts[id] = 0;
        });
        each_match(p, p.biased, [&](size_t i, int32_t id) {
            const size_t first = i - threadIdx.x,
                         count = lk_min(ROW_THREADS, p.biased.count - first);
            named[threadIdx.x] = id;
            __syncthreads();
            bool sums = id >= 0;
            for (unsigned j = 0; sums && j < threadIdx.x; j++)
                sums = named[j] != id;
            for (unsigned j = threadIdx.x; sums && j < count; j++)
                if (named[j] == id)
                    counts[id] = lk_float_bits(lk_bits_float(counts[id]) + p.biases[first + j]);
        });
        each_match(p, p.biased, [&](size_t, int32_t id) {
            if (const uint32_t sum = id >= 0 ? atomicExch(&counts[id], 0) : 0)
                values[id] = lk_score_add(values[id], lk_bits_float(sum));
        });
    }

    /* Several threads may ban a token at once. */
    __device__ void ban(int32_t id) const
    {
        volatile float *shared = values;
        if (has(id))
            shared[id] = lk_score_ban(shared[id]);
    }

    __device__ void apply_bans(const lk_sample_params &p) const
    {
        const size_t size = (size_t)p.no_repeat_ngram;
        EACH_OF_BLOCK (i, size && size <= p.history_count ? p.history_count - size + 1 : 0)
            if (lk_history_ends_with(&p, p.history + i, size - 1))
                ban(p.history[i + size - 1]);
        each_match(p, p.banned, [&](size_t i, int32_t id) {
            if (id >= 0 && (p.banned.lengths[i] > 1 || !lk_is_eos(&p, id)))
                ban(id);
        });
        EACH_OF_BLOCK (i, lk_bans_eos(&p) ? p.eos_count : 0)
            ban(p.eos_ids[i]);
    }
};

/* Copies the first row to scratch if it needs that, or `always`. Returns fill()'s result or -1. */
__device__ inline int32_t open_row(const lk_logits &logits, bool always, char *scratch)
{
    return always || needs_copy(logits) ? ScratchRow(scratch, logits.vocab).fill(logits) : -1;
}

__device__ inline Scores scores_of(const lk_logits &logits, bool always, char *scratch)
{
    Scores scores = Scores::of(logits);
    if (always || needs_copy(logits)) {
        scores.data = ScratchRow(scratch, logits.vocab).values;
        scores.type = LK_TYPE_F32;
    }
    return scores;
}

} // namespace
} // namespace lk

#endif
