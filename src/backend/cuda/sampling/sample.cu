/* The sampling kernel, logits to tokens: penalties, row statistics, filters and the draw. `advance`
 * appends the tokens to their sequences. */
#include "backend/cuda/sampling/outputs.cuh"
#include "backend/cuda/sampling/verify.cuh"

namespace lk
{
namespace
{

struct OpenedRow {
    Scores scores;
    lk_status status;
    bool params_are_valid;
    int32_t repeated;
};

/* Checks the row, and copies and penalises it as needed. */
__device__ __noinline__ OpenedRow open_task(const SampleJob &job, size_t row)
{
    const lk_sample_params &p = task.params;
    __syncthreads();
    if (threadIdx.x == 0)
        check_task(job);
    __syncthreads();
    lk_status status = task.status;
    if (status == LK_OK && (p.biased.count || p.banned.count))
        status = check_sequences(p);
    if (status != LK_OK)
        return {{}, status, false, -1};
    lk_logits logits;
    if (!load_logits(job, row, logits))
        return {{}, LK_ERR_ARGUMENT, true, -1};
    int32_t repeated;
    Scores scores = open_row(logits, p.biased.count != 0, job.scratch, repeated);
    if (repeated < 0 && task.penalized)
        scores = ScratchRow(job.scratch, logits.vocab).apply_penalties(scores, p, task.counts, 0);
    return {scores, repeated < 0 ? LK_OK : LK_ERR_ARGUMENT, true, repeated};
}

/* Tries the routes that suit the row, from the fastest on. */
__device__ __forceinline__ int32_t choose_token(Route &route)
{
    const lk_sample_params &p = task.params;
    const bool shows_kept = task.shows_kept, estimated = request.scale_log2 > 0;
    const bool suits = !shows_kept && (p.typical_p >= 1 || p.temperature <= 0) &&
                       ((!estimated && top_count(p) <= FEW) || ErrorBound::is_small(stats.weigher));
    int32_t token = UNDECIDED;
    route = FEW_TOKENS;
    if (suits && list_size)
        token = draw_from_few(p, task.uniform);
    if (token != UNDECIDED)
        return token;
    /* If the threshold is the best score, so many tokens tie that no bracket can separate them. */
    route = ESTIMATES;
    if (suits && estimated && !top_count(p) && p.draw == LK_DRAW_STABLE) {
        if (request.rank == NO_HEAD)
            token = draw_unfiltered();
        else if (p.min_p <= 0 && p.min_keep <= 1 && stats.threshold != stats.best &&
                 request.rank < GROUPS)
            token = draw_by_bracket(p.top_p);
    }
    if (token != UNDECIDED)
        return token;
    route = EXACT;
    const Choice choice = draw_exactly(p, task.uniform, shows_kept);
    if (shows_kept && is_leader())
        write_kept(stats.scores, choice.kept);
    return choice.token;
}

/* The pass starts on the logits as they stand, and is given up if the task turns out to change
 * them. It also starts again if all tokens are banned, while the bans yield one by one. */
__device__ __forceinline__ void sample_row(const SampleJob &job, size_t row)
{
    if (warp() < FIRST_SAMPLER)
        load_task(job, row);
    lk_logits logits;
    const bool stands = load_logits(job, row, logits) && !needs_copy(job.logits);
    Scores scores = Scores::of(logits);
    scores.vocab = stands ? scores.vocab : 0;
    Outcome outcome = {LK_OK};
    for (bool opened = false;; opened = true) {
        const auto goes_on = [&] { return opened || (stands && !task.penalized && !task.skipped); };
        if (scan_row(scores, goes_on, [&] { check_task(job); })) {
            if (task.status == LK_OK && stats.best > LK_BANNED) {
                outcome.nan = stats.nan;
                outcome.token = choose_token(outcome.route);
                break;
            }
            if (task.status == LK_OK && (!task.yields || !yield_bans(task.params))) {
                outcome = {LK_ERR_EMPTY, true, stats.nan};
                break;
            }
        } else if (task.skipped) {
            return;
        }
        const OpenedRow own = open_task(job, row);
        if (own.status != LK_OK) {
            outcome = {own.status, own.params_are_valid, false, -1, own.repeated};
            break;
        }
        scores = own.scores;
    }
    report(job, outcome);
}

ROW_KERNEL sample(const __grid_constant__ SampleJob job)
{
    wait_for_dependencies();
    launch_dependents();
    EACH_ROW (row, job.logits.rows) {
        sample_row(job, row);
        __syncthreads();
    }
}

__global__ void advance(Batch batch, size_t count, lk_cursor *cursors, int32_t *tokens)
{
    wait_for_dependencies();
    EACH_OF_BLOCK (i, count) {
        cursors[i].position++;
        lk_sequence_advance(batch.sequences + i, batch.words, batch.step_results, count,
                            tokens + i);
    }
    publish();
}

} // namespace

cudaError_t prepare_sample(const Gpu &)
{
    return load_kernels(sample, spread, accept);
}

void launch_sample(const lk_sample_job &given, int32_t *repeated_id, const Launch &l)
{
    enqueue(sample, row_shape(given.logits, l.gpu), l,
            SampleJob{given, {}, 0, repeated_id, l.scratch});
}

void launch_verify(const lk_verify_job &job, const Launch &l)
{
    const Shape each_sequence = {(unsigned)job.drafts.sequences, 256};
    lk_sample_job rows = {job.sample.logits, LK_SAMPLE_PARAMS_INIT, LK_CUDA_PARAMS_INIT,
                          job.sample.output};
    rows.params.rows = job.row_params;
    enqueue(spread, each_sequence, l, SampleJob{job.sample}, job);
    if (rows.logits.rows)
        launch_sample(rows, nullptr, l);
    enqueue(accept, each_sequence, l, job);
}

void launch_sample(const lk_op &general, const Launch &l)
{
    const lk_sample_op &op = general.sample;
    const SampleJob job = {
        {logits_of(op.logits, op.vocab, l)}, Batch::of(op.batch), op.logprobs, nullptr, l.scratch};
    enqueue(sample, row_shape(job.logits, l.gpu), l, job);
}

void launch_advance(const lk_op &op, const Launch &l)
{
    enqueue(advance, {1, 256}, l, Batch::of(op.advance.batch), (size_t)l.inputs,
            address<lk_cursor>(op.advance.cursors), address<int32_t>(op.advance.tokens));
}

} // namespace lk
