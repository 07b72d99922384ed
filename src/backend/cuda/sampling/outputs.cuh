/* The sampling kernel's outputs: a row's token, status, log-probabilities and kept set. */
#ifndef LK_CUDA_SAMPLING_OUTPUTS_CUH
#define LK_CUDA_SAMPLING_OUTPUTS_CUH

#include "backend/cuda/sampling/task.cuh"

namespace lk
{
namespace
{

/* The leader alone. Writes the kept tokens by rising id, with their probabilities. */
__device__ __noinline__ void write_kept(const Scores scores, const Kept kept)
{
    const lk_sample_output &out = task.output;
    u64 total = 0, count = 0;
    for (int writes = 0; writes < 2; writes++) {
        for (int first = 0; first < scores.vocab; first += 4 * ROW_THREADS) {
            const int id = first + 4 * (int)threadIdx.x;
            alignas(16) float x[1][4];
            scores.load_masked({id}, x);
            u64 weights[4];
            unsigned own = 0;
            for (int i = 0; i < 4; i++) {
                const Token t(stats.weigher, lk_score_normalize(x[0][i]), id + i);
                own |= (unsigned)kept.has(t) << i;
                weights[i] = kept.weight(t);
                total += writes ? 0 : weights[i];
            }
            if (!writes)
                continue;
            const PrefixSums sums = PrefixSums::of((u64)__popc(own));
            u64 place = count + sums.own() - (u64)__popc(own);
            for (int i = 0; i < 4; i++) {
                if (!(own >> i & 1) || place >= out.kept_capacity)
                    continue;
                put(out.kept_ids, place, id + i);
                put(out.kept_probs, place++, (float)((double)weights[i] / (double)total));
            }
            count += sums.total;
        }
        total = writes ? total : block_sum(total);
    }
    for (size_t place = count + threadIdx.x; place < out.kept_capacity; place += ROW_THREADS) {
        put(out.kept_ids, place, -1);
        put(out.kept_probs, place, 0);
    }
    if (threadIdx.x == 0)
        put(out.kept_counts, 0, (uint32_t)count);
}

__device__ float logprob_of(float score)
{
    return (float)((double)score - score_of(stats.raw_best) - stats.log_sum);
}

/* An unmasked row's head serves if the filters have left it. Otherwise the row is read again. */
__device__ __noinline__ void write_alternatives(Scores scores)
{
    const lk_sample_output &out = task.output;
    const auto k = (unsigned)out.top_count;
    if (scores.vocab && (scores.mask || passes > 1 || list_size < k)) {
        scores.mask = nullptr;
        scan_for_top(scores, k, 0);
    }
    __syncthreads();
    if (threadIdx.x == 0)
        found.gathered = 0;
    __syncthreads();
    const unsigned count = scores.vocab ? sort_top(k) : 0;
    for (unsigned rank = threadIdx.x; is_leader() && rank < k; rank += ROW_THREADS) {
        const bool exists = rank < count;
        put(out.top_ids, rank, exists ? id_of(ranked(rank)) : -1);
        put(out.top_logprobs, rank, exists ? logprob_of(score_of(ranked(rank))) : -INFINITY);
    }
}

enum Route { NO_ROUTE, FEW_TOKENS, ESTIMATES, EXACT };

struct Outcome {
    lk_status status;
    bool params_are_valid = true, nan = false;
    int32_t token = -1, repeated = -1;
    Route route = NO_ROUTE;
};

/* For tests, the last word of the row's scratch gets its route, and in the second byte
 * the number of its first and its exact passes. */
__device__ __forceinline__ void report(const SampleJob &job, const Outcome &o)
{
    const lk_sample_params &p = task.params;
    const lk_sample_output &out = task.output;
    const bool drew = o.token >= 0;
    const unsigned thread = is_leader() ? threadIdx.x : 1; /* three warps share the stores */
    if (thread == 0) {
        *out.tokens = o.token;
        if (out.logprobs)
            *out.logprobs = drew ? logprob_of(sanitized(stats.scores[(size_t)o.token])) : -INFINITY;
        put(out.statuses, 0, o.status);
        put(out.flags, 0, o.nan ? LK_FLAG_NAN : 0);
    } else if (thread == WARP) {
        put(out.seeds, 0, o.params_are_valid ? p.seed : LK_SEED_RANDOM);
        put(out.uniforms, 0, drew && p.temperature > 0 ? task.uniform : -1);
        put(job.repeated_id, 0, o.repeated);
    } else if (thread == 2 * WARP) {
        const ScratchRow row(job.scratch, job.logits.vocab);
        row.counts[lk_round_up(row.vocab, 4) - 1] = passes << 8 | o.route;
    }
    if (!drew && is_leader() && task.shows_kept)
        write_kept({}, {});
    if (task.shows_top)
        write_alternatives(drew ? stats.scores : Scores{});
}

} // namespace
} // namespace lk

#endif
