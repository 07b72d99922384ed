/* Sampling, verifying, top-k and the beam step on the memory and stream of a CUDA engine. */
#include "base/memory.h"
#include "quant/blocks.h"
#include "sampling/arguments.h"
#include "sampling/beam_step.h"
#include "sampling/params.h"

lk_status lk_cuda_workspace_size(const lk_device *device, size_t rows, size_t vocab,
                                 size_t *size_bytes)
{
    const lk_cuda_calls *calls;
    LK_TRY(lk_cuda_calls_of(device, &calls));
    LK_TRY(LK_NEED(size_bytes));
    LK_TRY(lk_check_count("vocab", vocab, LK_MAX_VOCAB));
    *size_bytes = calls->rows_workspace(device, rows, vocab);
    return LK_OK;
}

static lk_status adopt_for(lk_queue *queue, const lk_cuda_queue *given, const lk_logits *logits)
{
    LK_TRY(lk_queue_adopt(queue, given));
    if ((uintptr_t)logits->data % lk_float_size(logits->type))
        return lk_fail(LK_ERR_ARGUMENT, "the logits are not aligned to their type");
    return lk_queue_check_workspace(
        queue, queue->calls->rows_workspace(queue->given.device, logits->rows, logits->vocab));
}

static lk_status adopt_sample(lk_queue *queue, lk_sample_job *job, const lk_cuda_queue *given,
                              const lk_logits *logits, const lk_cuda_params *params,
                              const lk_sample_output *output)
{
    *job = (lk_sample_job){.shared = LK_SAMPLE_PARAMS_INIT, .params = LK_CUDA_PARAMS_INIT};
    LK_TRY(lk_logits_adopt(&job->logits, LK_MAX_VOCAB, logits));
    LK_TRY(adopt_for(queue, given, &job->logits));
    LK_TRY(lk_sample_output_adopt(&job->output, output));
    LK_TRY(LK_NEED(params));
    LK_TRY(lk_adopt(&job->params, params, "lk_cuda_params"));
    if (job->params.rows)
        return lk_check_size(sizeof job->shared, &job->params.row_size, "lk_sample_params");
    return lk_adopt(&job->shared, job->params.shared, "lk_sample_params");
}

lk_status lk_cuda_sample_batch(const lk_cuda_queue *given, const lk_logits *logits,
                               const lk_cuda_params *params, const lk_sample_output *output)
{
    lk_queue queue;
    lk_sample_job job;
    LK_TRY(adopt_sample(&queue, &job, given, logits, params, output));
    return queue.calls->sample(&queue.given, &job);
}

lk_status lk_cuda_verify_workspace_size(const lk_device *device, size_t sequences, size_t rows,
                                        size_t vocab, size_t max_history, size_t *size_bytes)
{
    LK_TRY(lk_drafts_check_shape(sequences, rows));
    if (max_history)
        LK_TRY(lk_check_count("max_history", max_history, LK_MAX_HISTORY));
    LK_TRY(lk_cuda_workspace_size(device, rows, vocab, size_bytes));
    *size_bytes +=
        rows * sizeof(lk_sample_params) + (sequences * max_history + rows) * sizeof(int32_t);
    return LK_OK;
}

lk_status lk_cuda_verify(const lk_cuda_queue *given, const lk_logits *logits,
                         const lk_drafts *drafts, const lk_cuda_params *params,
                         const lk_sample_output *output, uint32_t *counts)
{
    lk_queue queue;
    lk_verify_job job;
    LK_TRY(adopt_sample(&queue, &job.sample, given, logits, params, output));
    const size_t rows = job.sample.logits.rows, vocab = job.sample.logits.vocab;
    LK_TRY(lk_drafts_adopt(&job.drafts, drafts, rows, counts));
    const size_t sequences = job.drafts.sequences;
    if (!sequences)
        return LK_OK;

    const lk_device *device = queue.given.device;
    size_t least;
    LK_TRY(lk_cuda_verify_workspace_size(device, sequences, rows, vocab, 0, &least));
    LK_TRY(lk_queue_check_workspace(&queue, least));
    job.counts = counts;
    job.row_params = (lk_sample_params *)((char *)queue.given.workspace +
                                          queue.calls->rows_workspace(device, rows, vocab));
    job.histories = (int32_t *)(job.row_params + rows);
    job.max_history = (queue.given.workspace_bytes - least) / sizeof(int32_t) / sequences;
    return queue.calls->verify(&queue.given, &job);
}

static lk_status run_topk(const lk_cuda_queue *given, lk_topk_job *job, const lk_logits *logits,
                          const lk_topk_output *output)
{
    lk_queue queue;
    LK_TRY(lk_topk_adopt(job, LK_MAX_VOCAB, logits, output));
    LK_TRY(adopt_for(&queue, given, &job->logits));
    return queue.calls->topk(&queue.given, job);
}

lk_status lk_cuda_topk(const lk_cuda_queue *queue, const lk_logits *logits,
                       const lk_topk_output *output)
{
    LK_TRY(LK_NEED(output));
    return run_topk(queue, &(lk_topk_job){.window = LK_WINDOW_INIT}, logits, output);
}

lk_status lk_cuda_window_step(const lk_cuda_queue *queue, const lk_logits *logits,
                              const lk_window *window, const lk_topk_output *output)
{
    lk_topk_job job;
    LK_TRY(lk_window_adopt(&job.window, window));
    return run_topk(queue, &job, logits, output);
}

static lk_status check_search(const lk_beam_search *search, const void *state)
{
    LK_TRY(LK_NEED(search));
    LK_TRY(LK_NEED(state));
    if ((uintptr_t)state % sizeof(uint64_t))
        return lk_fail(LK_ERR_ARGUMENT, "the state is not aligned to 8 bytes");
    return LK_OK;
}

lk_status lk_cuda_beam_write(const lk_cuda_queue *given, const lk_beam_search *search, void *state)
{
    lk_queue queue;
    LK_TRY(lk_queue_adopt(&queue, given));
    LK_TRY(check_search(search, state));
    return queue.calls->copy(&queue.given, state, search, search->size);
}

lk_status lk_cuda_beam_step(const lk_cuda_queue *given, const lk_beam_search *search, void *state,
                            const lk_logits *logits, const lk_beam_output *output)
{
    lk_queue queue;
    lk_beam_job job;
    LK_TRY(check_search(search, state));
    LK_TRY(lk_beam_adopt(&job, LK_MAX_VOCAB, search, logits, output));
    LK_TRY(adopt_for(&queue, given, &job.logits));
    job.shift = (uintptr_t)state - (uintptr_t)search;
    return queue.calls->beam_step(&queue.given, &job);
}

/* Copies back only what steps change, which lies between the items and the candidates. */
lk_status lk_cuda_beam_read(const lk_cuda_queue *given, const void *state, lk_beam_search *search)
{
    lk_queue queue;
    LK_TRY(lk_queue_adopt(&queue, given));
    LK_TRY(check_search(search, state));
    char *start = (char *)search->state.items;
    return queue.calls->copy(&queue.given, start, (const char *)state + (start - (char *)search),
                             (size_t)((char *)search->candidates - start));
}
