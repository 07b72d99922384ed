/* Verifying drafts, in three kernels. `spread` gives each row parameters of its own, the sampling
 * kernel samples all rows at once, and `accept` cuts each sequence at its first wrong draft. The
 * first and the last take one block for each sequence. */
#ifndef LK_CUDA_SAMPLING_VERIFY_CUH
#define LK_CUDA_SAMPLING_VERIFY_CUH

#include "backend/cuda/sampling/task.cuh"

#include "rules/verify.h"

namespace lk
{
namespace
{

/* The block's sequence has the rows from `first` to `end`. The last one also owns the padding, up
 * to `padded_end`. If the starts are out of order, all rows are padding. */
struct SequenceRows {
    size_t first, end, padded_end;
    bool valid;

    static __device__ SequenceRows of(const lk_drafts &drafts, size_t rows)
    {
        bool faulty = false;
        EACH_OF_BLOCK (s, drafts.sequences + 1)
            faulty |= !lk_start_is_valid(&drafts, s, rows);
        const bool valid = !__syncthreads_or(faulty);
        const size_t first = valid ? drafts.starts[blockIdx.x] : 0,
                     end = valid ? drafts.starts[blockIdx.x + 1] : 0;
        return {first, end, blockIdx.x + 1 == drafts.sequences ? rows : end, valid};
    }
};

/* Parameters at which the sampling kernel fails with LK_ERR_LIMIT, or else LK_ERR_ARGUMENT. */
__device__ lk_sample_params failing_with(lk_status status)
{
    lk_sample_params p = LK_SAMPLE_PARAMS_INIT;
    (status == LK_ERR_LIMIT ? p.history_count : p.prompt_count) = SIZE_MAX;
    return p;
}

/* The job's parameters are those of the sequences. */
__global__ void spread(const __grid_constant__ SampleJob job,
                       const __grid_constant__ lk_verify_job verify)
{
    const lk_drafts &drafts = verify.drafts;
    wait_for_dependencies();
    const auto [first, end, padded_end, valid] = SequenceRows::of(drafts, job.logits.rows);
    if (threadIdx.x == 0)
        task.params = params_of(job, blockIdx.x);
    __syncthreads();

    const lk_sample_params &p = task.params;
    const bool copies = end > first + 1 && lk_reads_history(&p);
    lk_status status = check_params(&p);
    if (status == LK_OK && lk_rows_share_bits(&drafts, &p))
        status = LK_ERR_ARGUMENT;
    if (status == LK_OK && copies && p.history_count > verify.max_history)
        status = LK_ERR_LIMIT;
    int32_t *const history = verify.histories + blockIdx.x * verify.max_history + first;
    EACH_OF_BLOCK (i, status == LK_OK && copies ? p.history_count + end - first - 1 : 0)
        history[i] =
            i < p.history_count ? p.history[i] : drafts.inputs[first + 1 + i - p.history_count];
    EACH_OF_BLOCK (i, padded_end - first) {
        lk_sample_params &own = verify.row_params[first + i];
        if (status != LK_OK || first + i >= end) {
            own = failing_with(status);
            continue;
        }
        own = p;
        lk_params_skip_drafts(&own, &drafts, first + i, i);
        if (i) /* without a copy, only the history's length is read */
            own.history = history;
    }
}

__global__ void accept(const __grid_constant__ lk_verify_job verify)
{
    const lk_sample_output &out = verify.sample.output;
    wait_for_dependencies();
    const auto [first, end, padded_end, valid] =
        SequenceRows::of(verify.drafts, verify.sample.logits.rows);
    unsigned left = 0; /* the rows from the one that ends the sequence on */
    for (size_t row = first + threadIdx.x; row < end; row += blockDim.x)
        if (!lk_draft_holds(&verify.drafts, verify.row_params + row, row, end, out.tokens[row]))
            left = max(left, (unsigned)(end - row));
    left = block_max(left);
    const size_t reached = left ? end - left + 1 : first;
    if (threadIdx.x == 0)
        verify.counts[blockIdx.x] =
            (uint32_t)(reached - first) - (left && out.tokens[reached - 1] < 0);
    EACH_OF_BLOCK (i, padded_end - reached)
        lk_mark_unreached(&out, reached + i, valid ? LK_OK : LK_ERR_ARGUMENT);
}

} // namespace
} // namespace lk

#endif
