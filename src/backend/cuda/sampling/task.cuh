/* The sampling kernel's inputs: from a launch's job to one row's *task*, in shared memory. */
#ifndef LK_CUDA_SAMPLING_TASK_CUH
#define LK_CUDA_SAMPLING_TASK_CUH

#include "backend/cuda/sampling/fast_path.cuh"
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

    /* What the host derives from the shared parameters. */
    lk_status status;
    bool plain;       /* no row needs a copy, or parameters of its own but its RngKey */
    bool rare_arrays; /* whether load_rare_params() has work */
    FastPath fast_path;
    unsigned wanted;
};

/* The current row. Its pointers are advanced, so that it is row 0 of each array. */
__shared__ struct {
    lk_logits logits;
    lk_sample_params params;
    lk_counts counts;
    lk_sample_output output;
    double uniform;
    lk_rate rate;
    FastPath fast_path;
    lk_status status; /* of the parameters, but for the contents of their lists */
    bool mask_is_valid, skipped, yields, penalized;
} task;

__host__ __device__ lk_status check_list(const void *list, size_t count)
{
    return count > LK_MAX_HISTORY ? LK_ERR_LIMIT : count && !list ? LK_ERR_ARGUMENT : LK_OK;
}

/* Checks all but the seed and the contents of the lists. */
__host__ __device__ __noinline__ lk_status check_params(const lk_sample_params *p)
{
    bool valid = true;
#define EXPECT(field, format, condition, expected) valid &= condition;
    LK_PARAMS_RANGES(EXPECT)
#undef EXPECT
    lk_status status = !valid ? LK_ERR_ARGUMENT : lk_position_is_too_far(p) ? LK_ERR_LIMIT : LK_OK;
#define EXPECT(list, count) status = status ? status : check_list(p->list, p->count);
    LK_PARAMS_LISTS(EXPECT)
#undef EXPECT
    return status;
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

__device__ __noinline__ double uniform_of(const lk_sample_params &p)
{
    smem.mt.end = 0;
    return lk_draw_uniform(&p, &smem.mt);
}

template <class T> __device__ T own_or(const T *array, size_t row, T otherwise)
{
    return array ? __ldca(array + row) : otherwise;
}

struct RngKey {
    uint64_t seed, position;
    uint32_t stream;

    static __device__ RngKey of(const lk_cuda_params &own, size_t row)
    {
        const lk_sample_params &p = task.params;
        return {own_or(own.seeds, row, p.seed), own_or(own.positions, row, p.position),
                own_or(own.streams, row, p.stream)};
    }

    __device__ void store() const
    {
        task.params.seed = seed;
        task.params.position = position;
        task.params.stream = stream;
    }

    __device__ void check() const
    {
        if (task.status == LK_OK && seed == LK_SEED_RANDOM && lk_params_use_seed(&task.params))
            task.status = LK_ERR_ARGUMENT;
    }
};

__device__ __noinline__ void load_rare_params(const lk_cuda_params &own, size_t row)
{
    lk_sample_params &p = task.params;
    p.typical_p = own_or(own.typical_ps, row, p.typical_p);
    p.repetition_penalty = own_or(own.repetition_penalties, row, p.repetition_penalty);
    p.frequency_penalty = own_or(own.frequency_penalties, row, p.frequency_penalty);
    p.presence_penalty = own_or(own.presence_penalties, row, p.presence_penalty);
    p.no_repeat_ngram = own_or(own.no_repeat_ngrams, row, p.no_repeat_ngram);
    p.prompt_count = own_or(own.prompt_counts, row, p.prompt_count);
    if (!own.rows && p.history)
        p.history += row * own.history_stride;
}

/* Warp 0. Puts the row's own parameters over the shared ones, and checks them if they differ. */
__device__ void load_params(const SampleJob &job, size_t row)
{
    const lk_cuda_params &own = job.params;
    lk_sample_params &p = task.params;
    if (own.rows) {
        const uint32_t *words = (const uint32_t *)own.rows + row * (own.row_size / 4);
        for (size_t i = lane(); i < own.row_size / 4; i += WARP)
            ((uint32_t *)&p)[i] = words[i];
        __syncwarp();
    }
    if (lane())
        return;
    const float temperature = own_or(own.temperatures, row, p.temperature),
                top_p = own_or(own.top_ps, row, p.top_p), min_p = own_or(own.min_ps, row, p.min_p);
    const int32_t top_k = own_or(own.top_ks, row, p.top_k);
    const RngKey key = RngKey::of(own, row);
    p.temperature = temperature;
    p.top_p = top_p;
    p.min_p = min_p;
    p.top_k = top_k;
    key.store();
    if (job.rare_arrays)
        load_rare_params(own, row);
    if (own.rows || own.temperatures || own.top_ps || own.min_ps || job.rare_arrays ||
        p.draw == LK_DRAW_MT19937)
        task.status = check_params(&p);
    key.check();
}

/* One thread. Reads only the kernel's arguments, so it may run before earlier kernels end. */
__device__ void load_job(const SampleJob &job, size_t row)
{
    task.params = job.shared;
    task.status = job.status;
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
    task.output = out;
    task.counts = {};
    task.skipped = task.yields = false;
}

/* One thread. */
__device__ __noinline__ void load_sequence(const SampleJob &job, size_t input)
{
    const lk_sequence &sequence = job.batch.sequences[input];
    task.params = lk_sequence_params(&sequence, job.batch.words);
    task.counts = lk_sequence_counts(&sequence, job.batch.words);
    task.output = lk_step_result_output(&sequence, job.batch.step_results + sequence.step_result,
                                        job.logprobs);
    task.status = LK_OK;
    task.skipped = !lk_sequence_samples(&sequence);
    task.yields = sequence.generated == sequence.frontier;
}

__host__ __device__ bool wants_kept(const lk_sample_output &out)
{
    return out.kept_counts || out.kept_ids || out.kept_probs;
}

__host__ __device__ unsigned wanted_for(const lk_sample_output &out)
{
    return out.logprobs || out.top_logprobs ? LOG_SUM : 0;
}

/* One thread. */
__device__ void load_logits(const SampleJob &job, size_t row)
{
    lk_logits logits = job.logits;
    task.mask_is_valid = select_row(logits, row);
    if (job.batch.sequences &&
        job.batch.sequences[row].generated == job.batch.sequences[row].frontier)
        logits.masks = job.batch.mask(row, logits.vocab);
    task.logits = logits;
}

/* Loads the task of a job that is not `plain`. Two warps share the work while the rest wait. */
__device__ void complete_task(const SampleJob &job, size_t row)
{
    if (warp() == 0) {
        __syncwarp();
        if (!job.batch.sequences)
            load_params(job, row);
        else if (lane() == 0)
            load_sequence(job, row);
        if (lane() == 0) {
            const lk_sample_params &p = task.params;
            task.uniform = task.status == LK_OK && p.draw != LK_DRAW_STABLE ? uniform_of(p) : -1;
            task.penalized = has_penalties(p);
            task.fast_path = FastPath::of(p, job.logits.vocab, !wants_kept(task.output));
        }
    } else if (threadIdx.x == WARP) {
        load_logits(job, row);
    }
    __syncthreads();
}

/* The idle_work() of row_stats(): prepares what only the draw needs. */
__device__ void prepare_draw(const SampleJob &job, size_t row)
{
    if (warp() == IDLE_WARP) {
        const RngKey key = RngKey::of(job.params, row);
        draw_bits[lane()] = lk_draw_bits(key.seed, key.position, key.stream, lane());
        __syncwarp();
        if (job.plain && lane() == 0) {
            key.store();
            key.check();
        }
    } else if (threadIdx.x == (IDLE_WARP + 1) * WARP) {
        task.rate = lk_rate_make(task.params.temperature > 0 ? task.params.temperature : 1);
    } else if (threadIdx.x == (IDLE_WARP + 2) * WARP && job.plain) {
        load_logits(job, row);
        task.uniform = -1;
        task.penalized = false;
        task.fast_path = job.fast_path;
    }
}

} // namespace
} // namespace lk

#endif
