/* The sampling kernel, logits to tokens: penalties, row statistics, the fast path, then if needed
 * the top-p bracket and the exact path. `advance` appends the tokens to their sequences. */
#include "backend/cuda/sampling/outputs.cuh"
#include "backend/cuda/sampling/top_p_bracket.cuh"
#include "backend/cuda/sampling/verify.cuh"

namespace lk
{
namespace
{

/* Checks the row, and copies and penalises it if needed. Returns false after reporting an error. */
__device__ __noinline__ bool open_task(const SampleJob &job)
{
    const lk_sample_params &p = task.params;
    Outcome o = {{}, {}, -1, task.status};
    if (o.status == LK_OK && (p.biased.count || p.banned.count))
        o.status = check_sequences(p);
    o.params_are_valid = o.status == LK_OK;
    if (o.status == LK_OK &&
        (!task.mask_is_valid ||
         (o.repeated = open_row(task.logits, task.penalized, job.scratch)) >= 0))
        o.status = LK_ERR_ARGUMENT;
    if (o.status != LK_OK)
        fail(job, o);
    else if (task.penalized)
        ScratchRow(job.scratch, task.logits.vocab).apply_penalties(p, task.counts, 0);
    return o.status == LK_OK;
}

__device__ __noinline__ void take_exact_path(const SampleJob &job, float own_best)
{
    RowStats stats = last_stats;
    stats.own_best = own_best;
    const lk_sample_params &p = task.params;
    const Scores scores = scores_of(task.logits, task.penalized, job.scratch);
    if (task.status != LK_OK) /* prepare_draw() has refused the seed */
        return fail(job, {{}, {}, -1, task.status, false});
    /* The fast path may have gathered a list. If all tokens are banned, bans yield one by one. */
    bool listed = task.fast_path.kind == FastPath::TOP_K;
    for (; stats.best <= LK_BANNED; listed = false) {
        if (!task.yields || !yield_bans(task.params))
            return fail(job, {{}, stats, -1, LK_ERR_EMPTY});
        open_task(job);
        stats = stats_of_row(scores, top_count(p), wanted_for(task.output));
    }
    const bool suits = can_draw_listed(p) && !wants_kept(task.output),
               by_min_p = task.fast_path.exceeds_head(stats);
    if (task.fast_path.kind == FastPath::HEAD)
        stats.threshold = by_min_p ? stats.best - task.fast_path.reach : -INFINITY;
    const size_t k = top_count(p);
    List list;
    if (listed)
        list = join_lists();
    else if (by_min_p || is_worth_listing(scores, p))
        list = shortlist(scores, stats);
    else if (suits && k && k <= LIST_MAX_K)
        list = list_top_k(scores, stats, k, p.temperature, task.rate);
    if (suits && list.exists() && list.count > TINY) {
        const int32_t token =
            is_leader() ? draw_listed(scores, stats, list, p, task.rate, task.uniform) : 0;
        return report(job, {scores, stats, token});
    }
    Row row(scores, stats, list);
    const u64 mass = filter(row, p, task.rate);
    const int32_t token = draw(row, mass, p, task.uniform);
    if (is_leader() && wants_kept(task.output))
        write_kept(row, task.output);
    report(job, {scores, stats, token});
}

/* After the fast path has failed, tries the top-p bracket and then the exact path. The bracket is
 * skipped if the threshold is the best score, as so many ties would keep it wide. */
__device__ __noinline__ void retry(const SampleJob &job, float own_best)
{
    const auto scores = [&] { return scores_of(task.logits, task.penalized, job.scratch); };
    const lk_weigher weigher = lk_weigher_at(task.rate, last_stats.best);
    const bool brackets = task.status == LK_OK && task.fast_path.brackets &&
                          last_stats.best > fmaxf(last_stats.threshold, LK_BANNED) &&
                          ErrorBound::is_small(weigher);
    const int32_t token =
        brackets ? draw_by_bracket({scores(), last_stats.best, task.fast_path.scale_log2}, row_mass,
                                   task.params.top_p, weigher)
                 : UNDECIDED;
    if (token == UNDECIDED)
        take_exact_path(job, own_best);
    else
        report(job, {scores(), last_stats, token});
}

/* In a `plain` job the pass over the row starts as soon as the earlier kernels are done. */
__device__ __forceinline__ void sample_row(const SampleJob &job, size_t row)
{
    if (threadIdx.x == 0 && !job.batch.sequences)
        load_job(job, row);
    lk_logits logits = job.logits;
    select_row(logits, row);
    Scores scores = Scores::of(logits);
    FastPath fast_path = job.fast_path;
    unsigned wanted = job.wanted;
    wait_for_dependencies();
    launch_dependents();
    if (!job.plain) {
        complete_task(job, row);
        const bool plain = task.status == LK_OK && task.mask_is_valid && !task.penalized &&
                           !needs_copy(task.logits);
        if (task.skipped || (!plain && !open_task(job)))
            return;
        scores = scores_of(task.logits, task.penalized, job.scratch);
        fast_path = task.fast_path;
        wanted = wanted_for(task.output);
    }

    const RowStats stats = row_stats(scores, fast_path.k, wanted, fast_path.scale_log2,
                                     [&] { prepare_draw(job, row); });
    const bool goes_on = stats.best > LK_BANNED && task.status == LK_OK;
    const int32_t token =
        goes_on ? try_fast_path(task.fast_path, scores, stats, task.params, task.rate, task.uniform)
                : UNDECIDED;
    if (token == UNDECIDED)
        retry(job, stats.own_best);
    else /* keeping `scores` until now would spill registers */
        report(job, {scores_of(task.logits, task.penalized, job.scratch), last_stats, token});
}

ROW_KERNEL sample(const __grid_constant__ SampleJob job)
{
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

SampleJob job_of(const lk_sample_job &given, int32_t *repeated_id, const Launch &l)
{
    const lk_cuda_params &own = given.params;
    const lk_sample_params &p = given.shared;
    const lk_logits &logits = given.logits;
    SampleJob job = {given, {}, 0, repeated_id, l.scratch, check_params(&p)};
    job.rare_arrays = own.typical_ps || own.repetition_penalties || own.frequency_penalties ||
                      own.presence_penalties || own.no_repeat_ngrams || own.prompt_counts ||
                      own.history_stride;
    const bool varies = job.rare_arrays || own.rows || own.temperatures || own.top_ks ||
                        own.top_ps || own.min_ps || logits.mask_modes || p.min_new_tokens;
    job.plain = !varies && job.status == LK_OK && p.draw == LK_DRAW_STABLE && !has_penalties(p) &&
                !needs_copy(logits) && (unsigned)logits.mask_mode <= LK_MASK_ALLOW;
    job.fast_path = FastPath::of(p, logits.vocab, !wants_kept(job.output));
    job.wanted = wanted_for(job.output);
    return job;
}

} // namespace

cudaError_t prepare_sample(const Gpu &)
{
    return load_kernels(sample, spread, accept);
}

void launch_sample(const lk_sample_job &given, int32_t *repeated_id, const Launch &l)
{
    enqueue(sample, row_shape(given.logits, l.gpu), l, job_of(given, repeated_id, l));
}

void launch_verify(const lk_verify_job &job, const Launch &l)
{
    const Shape each_sequence = {(unsigned)job.drafts.sequences, 256};
    lk_sample_job rows = {job.sample.logits, LK_SAMPLE_PARAMS_INIT, LK_CUDA_PARAMS_INIT,
                          job.sample.output};
    rows.params.rows = job.row_params;
    enqueue(spread, each_sequence, l, job_of(job.sample, nullptr, l), job);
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
