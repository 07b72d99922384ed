/* The sampling kernel's inputs: from a launch's job to one row's *task*, in shared memory. */
#ifndef LK_CUDA_SAMPLING_TASK_CUH
#define LK_CUDA_SAMPLING_TASK_CUH

#include "backend/cuda/sampling/few.cuh"
#include "backend/cuda/sampling/jobs.cuh"
#include "backend/cuda/sampling/penalties.cuh"

#include "rules/ranges.h"

namespace lk
{
namespace
{

/* With a batch, its sequences supply the parameters and outputs in place of the job. */
struct SampleJob : lk_sample_job {
    Batch batch;
    int logprobs;
    int32_t *repeated_id;
    char *scratch;
};

/* The current row. Its pointers are advanced, so that it is row 0 of each array. */
__shared__ struct {
    lk_sample_params params;
    lk_counts counts;
    lk_sample_output output;
    double uniform;
    lk_status status; /* of the parameters, but for the contents of their lists */
    bool skipped, yields, penalized, shows_kept, shows_top;
} task;

__device__ lk_status check_list(const void *list, size_t count)
{
    return count > LK_MAX_HISTORY ? LK_ERR_LIMIT : count && !list ? LK_ERR_ARGUMENT : LK_OK;
}

/* Checks all but the contents of the lists. */
__device__ lk_status check_params(const lk_sample_params *p)
{
    bool valid = true;
#define EXPECT(field, format, condition, expected) valid &= condition;
    LK_PARAMS_RANGES(EXPECT)
#undef EXPECT
    lk_status status = !valid ? LK_ERR_ARGUMENT : lk_position_is_too_far(p) ? LK_ERR_LIMIT : LK_OK;
#define EXPECT(list, count) status = status ? status : check_list(p->list, p->count);
    LK_PARAMS_LISTS(EXPECT)
#undef EXPECT
    return !status && p->seed == LK_SEED_RANDOM && lk_params_use_seed(p) ? LK_ERR_ARGUMENT : status;
}

__device__ __noinline__ lk_status check_sequences(const lk_sample_params &p)
{
    for (const lk_sequences *list = &p.biased;; list = &p.banned) {
        u64 ids = 0;
        bool faulty = false;
        EACH_OF_BLOCK (i, list->count) {
            ids += list->lengths[i];
            faulty |= !list->lengths[i] || (list == &p.biased && isnan(p.biases[i]));
        }
        if (__syncthreads_or(faulty))
            return LK_ERR_ARGUMENT;
        LK_TRY(check_list(list->ids, block_sum(ids)));
        if (list == &p.banned)
            return LK_OK;
    }
}

/* The arrays of lk_cuda_params, and the fields that they replace. */
/* clang-format off */
#define LK_OVERRIDES(X)                                                                        \
    X(temperatures, temperature) X(top_ks, top_k) X(top_ps, top_p) X(min_ps, min_p)            \
    X(seeds, seed) X(positions, position) X(streams, stream) X(typical_ps, typical_p)          \
    X(repetition_penalties, repetition_penalty) X(frequency_penalties, frequency_penalty)      \
    X(presence_penalties, presence_penalty) X(no_repeat_ngrams, no_repeat_ngram)               \
    X(prompt_counts, prompt_count)
/* clang-format on */

/* The row's own parameters over the shared ones. A caller loads only the fields that it uses. */
__device__ __forceinline__ lk_sample_params params_of(const SampleJob &job, size_t row)
{
    if (job.batch.sequences)
        return lk_sequence_params(job.batch.sequences + row, job.batch.words);
    const lk_cuda_params &own = job.params;
    lk_sample_params p = job.shared;
    if (own.rows) {
        const auto *given = (const uint32_t *)own.rows + row * (own.row_size / 4);
        uint32_t words[sizeof p / 4];
        memcpy(words, &p, sizeof p);
#pragma unroll
        for (unsigned i = 0; i < sizeof p / 4; i++)
            if (i < (unsigned)own.row_size / 4)
                words[i] = __ldca(given + i);
        memcpy(&p, words, sizeof p);
    } else if (p.history) {
        p.history += row * own.history_stride;
    }
#define OVERRIDE(array, field) \
    if (own.array)             \
        p.field = __ldca(own.array + row);
    LK_OVERRIDES(OVERRIDE)
#undef OVERRIDE
    p.top_k = p.top_k < (int)job.logits.vocab ? p.top_k : 0; /* as some engines say "off" */
    return p;
}

__device__ __noinline__ double uniform_of(const SampleJob &job, size_t row)
{
    const lk_sample_params p = params_of(job, row);
    smem.setup.mt.end = 0;
    return lk_position_is_too_far(&p) ? 0 : lk_draw_uniform(&p, &smem.setup.mt);
}

/* All parameters at once would not fit the registers. */
template <int HALF> __device__ __forceinline__ void store_params(const SampleJob &job, size_t row)
{
    constexpr size_t CUT = offsetof(lk_sample_params, eos_ids), FIRST = HALF * CUT;
    const lk_sample_params p = params_of(job, row);
    memcpy((u64 *)&task.params + FIRST / 8, (const u64 *)&p + FIRST / 8,
           HALF ? sizeof p - CUT : CUT);
}

__device__ lk_sample_output output_of(const SampleJob &job, size_t row)
{
    if (job.batch.sequences) {
        const lk_sequence &sequence = job.batch.sequences[row];
        return lk_step_result_output(&sequence, job.batch.step_results + sequence.step_result,
                                     job.logprobs);
    }
    lk_sample_output out = job.output;
    const auto advance = [&](auto *&array, size_t width) {
        array = array ? array + row * width : nullptr;
    };
    advance(out.tokens, 1);
    advance(out.statuses, 1);
    advance(out.flags, 1);
    advance(out.seeds, 1);
    advance(out.uniforms, 1);
    advance(out.logprobs, 1);
    advance(out.top_ids, out.top_count);
    advance(out.top_logprobs, out.top_count);
    advance(out.kept_counts, 1);
    advance(out.kept_ids, out.kept_capacity);
    advance(out.kept_probs, out.kept_capacity);
    return out;
}

/* Sets `logits` to start at the row. Returns whether its mask mode is valid. */
__device__ bool load_logits(const SampleJob &job, size_t row, lk_logits &logits)
{
    logits = job.logits;
    const lk_sequence *sequence = job.batch.sequences ? job.batch.sequences + row : nullptr;
    const bool valid = select_row(logits, row);
    if (sequence && sequence->generated == sequence->frontier)
        logits.masks = job.batch.mask(row, logits.vocab);
    return valid;
}

/* The tokens that the head should have: top-k's, or as many as the other filters keep as a rule. */
__device__ unsigned head_for(const lk_sample_params &p)
{
    const unsigned k = top_count(p);
    if (k && k <= LIST_CAPACITY / 2)
        return k;
    return k || p.typical_p < 1 || p.min_p > 0 ? 8 * FEW : p.top_p < 1 ? FEW : 0;
}

/* Fills `task`, but for its status, and `request` and `draw_bits`, for the next barrier. The work
 * is a chain of latencies, so the warps that do not sample the row share it. */
__device__ __forceinline__ void load_task(const SampleJob &job, size_t row)
{
    const lk_sequence *sequence = job.batch.sequences ? job.batch.sequences + row : nullptr;
    if (warp() == 0) {
        const lk_sample_params p = params_of(job, row);
        draw_bits[lane()] = lk_draw_bits(p.seed, p.position, p.stream, lane());
    } else if (threadIdx.x == WARP) {
        request.rank = threshold_rank(head_for(params_of(job, row)), job.logits.vocab);
    } else if (threadIdx.x == 2 * WARP) {
        /* Top-p needs the mass of the row, and an unfiltered draw that of each chunk. */
        const lk_sample_params p = params_of(job, row);
        const bool estimates = !head_for(p) || (p.top_p < 1 && head_for(p) != top_count(p));
        request.scale_log2 = estimates ? (float)M_LOG2E / lk_temperature_clamp(p.temperature) : 0;
    } else if (threadIdx.x == 3 * WARP) {
        const float temperature = params_of(job, row).temperature;
        request.rate = lk_rate_make(request.temperature = temperature > 0 ? temperature : 1);
    } else if (threadIdx.x == 4 * WARP) {
        store_params<0>(job, row);
    } else if (threadIdx.x == 5 * WARP) {
        const lk_sample_output out = task.output = output_of(job, row);
        request.wanted = out.logprobs || out.top_logprobs ? LOG_SUM : 0;
        task.shows_kept = out.kept_counts || out.kept_ids || out.kept_probs;
        task.shows_top = out.top_count && (out.top_ids || out.top_logprobs);
    } else if (threadIdx.x == 6 * WARP) {
        const lk_sample_params p = params_of(job, row);
        task.penalized = has_penalties(p);
        task.uniform = p.draw == LK_DRAW_STABLE ? -1 : uniform_of(job, row);
    } else if (threadIdx.x == 7 * WARP) {
        task.skipped = sequence && !lk_sequence_samples(sequence);
        task.yields = sequence && sequence->generated == sequence->frontier;
        task.counts = sequence ? lk_sequence_counts(sequence, job.batch.words) : lk_counts{};
        passes = 0;
        store_params<1>(job, row);
    }
}

/* One thread. It may follow the pass, which is safe with any parameters. */
__device__ __noinline__ void check_task(const SampleJob &job)
{
    task.status = job.batch.sequences ? LK_OK : check_params(&task.params);
}

} // namespace
} // namespace lk

#endif
