/* The calls on a caller's own CUDA stream. They change nothing in the Device, so take no lock. */
#include "backend/cuda/sampling/jobs.cuh"

namespace lk
{
namespace
{

size_t rows_workspace(const lk_device *device, size_t rows, size_t vocab)
{
    return cluster_count(rows, static_cast<const Device *>(device)->gpu) * row_scratch_size(vocab);
}

size_t op_workspace(const lk_device *device, const lk_op *op, size_t inputs)
{
    return scratch_of(*op, inputs, static_cast<const Device *>(device)->gpu);
}

/* Calls work(launch), unless there are no inputs. */
template <class Work> lk_status submit(const lk_cuda_queue *queue, size_t inputs, Work work)
{
    const Device &d = of(queue->device);
    int current = 0;
    LK_TRY(d.check(cudaGetDevice(&current), "launching"));
    if (current != d.index) {
        d.set_error("GPU %d is current, but the device was opened on GPU %d", current, d.index);
        return LK_ERR_DEVICE;
    }
    (void)cudaGetLastError(); /* clears an earlier call's error */
    if (inputs)
        work(
            Launch{(cudaStream_t)queue->stream, (unsigned)inputs, (char *)queue->workspace, d.gpu});
    return d.check(cudaGetLastError(), "launching");
}

lk_status sample(const lk_cuda_queue *queue, const lk_sample_job *job)
{
    return submit(queue, job->logits.rows,
                  [&](const Launch &l) { launch_sample(*job, nullptr, l); });
}

lk_status verify(const lk_cuda_queue *queue, const lk_verify_job *job)
{
    return submit(queue, job->drafts.sequences, [&](const Launch &l) { launch_verify(*job, l); });
}

lk_status topk(const lk_cuda_queue *queue, const lk_topk_job *job)
{
    return submit(queue, job->logits.rows, [&](const Launch &l) { launch_topk(*job, nullptr, l); });
}

lk_status beam_step(const lk_cuda_queue *queue, const lk_beam_job *job)
{
    return submit(queue, job->logits.rows, [&](const Launch &l) { launch_beam_step(*job, l); });
}

lk_status move_ids(const lk_cuda_queue *queue, const lk_ids_job *job)
{
    return submit(queue, job->shape.items, [&](const Launch &l) { launch_move_ids(*job, l); });
}

lk_status tile(const lk_cuda_queue *queue, const void *from, size_t items, size_t size,
               size_t beams, void *to)
{
    return submit(queue, items,
                  [&](const Launch &l) { launch_tile(from, items, size, beams, to, l); });
}

lk_status copy(const lk_cuda_queue *queue, void *to, const void *from, size_t size)
{
    return submit(queue, 1, [&](const Launch &l) {
        (void)cudaMemcpyAsync(to, from, size, cudaMemcpyDefault, l.stream);
    });
}

lk_status gated(const lk_cuda_queue *queue, const lk_gated_op *given, const float *x, size_t count,
                float *y)
{
    lk_buffer in = {(char *)x}, out = {(char *)y};
    lk_op op = {LK_OP_GATED};
    op.gated = *given;
    op.gated.in = {&in, 0, count * given->gate->columns * sizeof *x};
    op.gated.out = {&out, 0, count * given->gate->rows * sizeof *y};
    return submit(queue, count, [&](const Launch &l) { launch_gated(op, l); });
}

} // namespace

const lk_cuda_calls cuda_calls = {rows_workspace, op_workspace, sample, topk,  beam_step,
                                  move_ids,       tile,         copy,   gated, verify};

} // namespace lk
