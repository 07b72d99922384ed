/* A step of beam search: a team ranks each beam's tokens, then a block selects for each item. */
#include "cuda/cut.cuh"
#include "cuda/edits.cuh"
#include "cuda/jobs.cuh"
#include "cuda/select.cuh"

namespace lk
{
namespace
{

/* A row's parameters are those of its sequence if there is a batch, else those of its item, and
 * without a search's state `params`. */
struct Job : lk_beam_job {
    Batch batch;
    lk_sample_params params;
    char *scratch;

    template <class T> __host__ __device__ void move(T *&pointer) const
    {
        /* NOLINTNEXTLINE(performance-no-int-to-ptr): from the host's memory to the GPU's. */
        pointer = (T *)((uintptr_t)pointer + shift);
    }

    /* The search's row of an input. */
    __device__ size_t row_of(size_t input) const
    {
        return batch.rows ? past_cache(batch.rows[input]) : input;
    }
};

/* The row in hand. */
__shared__ struct {
    lk_logits logits;
    lk_sample_params params;
    double origin; /* what its scores lie above their log-probabilities */
    bool plain;    /* it has no edits at any step */
    Scores scores;
    unsigned wanted;
} task;

/* Whether any step of a search with those parameters has edits. */
__device__ bool ever_edits(const lk_sample_params &p)
{
    return lk_reads_history(&p) || p.min_length || p.min_new_tokens;
}

/* The first warp. Its first lane learns whether the row runs. */
__device__ bool take_params(const Job &job, size_t input)
{
    lk_sample_params &p = task.params;
    const lk_beam_search &search = job.search;
    if (!search.state.items) {
        if (lane() == 0) {
            p = job.params;
            task.plain = !has_edits(p);
        }
        return true;
    }
    /* The lanes' words of the parameters travel together with the state of the beam. */
    static_assert(sizeof p <= WARP * sizeof(u64));
    const bool copies = !job.batch.rows && lane() < sizeof p / sizeof(u64);
    const unsigned item = (unsigned)input / search.state.rules.beams;
    const u64 word = copies ? ((const u64 *)&search.sampling[item])[lane()] : 0;
    const size_t row = job.row_of(input);
    const bool runs = lk_search_row_runs(&search.state, row);
    if (copies)
        memcpy((u64 *)&p + lane(), &word, sizeof word);
    __syncwarp();
    if (lane() || !runs)
        return false;
    if (job.batch.rows)
        p = lk_sequence_params(&job.batch.sequence(input), job.batch.pool);
    else
        job.move(p.eos_ids);
    if ((task.plain = !ever_edits(p)))
        return true;
    if (!job.batch.rows) {
        p.history = search.histories + input * search.stride;
        job.move(p.biases);
        for (lk_sequences *list : {&p.biased, &p.banned}) {
            job.move(list->ids);
            job.move(list->lengths);
        }
    }
    return lk_search_prepare(&search.state, row, &p,
                             leads() ? const_cast<int32_t *>(p.history) : nullptr);
}

/* One thread. */
__device__ void take_logits(const Job &job, size_t input)
{
    lk_logits logits = job.logits;
    const bool valid = select_row(logits, input);
    if (job.batch.rows && job.batch.sequence(input).frontier != LK_UNGUARDED)
        logits.masks = job.batch.mask(input, logits.vocab);
    task.logits = logits;
    task.scores = valid && !needs_copy(logits) ? Scores::of(logits) : Scores{};
    task.wanted = job.search.state.rules.flags & LK_BEAM_LOGPROBS ? 0 : LOG_SUM;
    task.origin = 0;
}

__device__ void take_origin(const Survey &found)
{
    if (threadIdx.x == 0 && score_of(found.raw_best) > LK_BANNED)
        task.origin = (double)score_of(found.raw_best) + found.log_sum;
}

/* Checks the row, and makes its copy if it needs one. Penalties act on log-probabilities, so a row
 * that has any is surveyed before them too. Returns whether the row is valid. */
__device__ __noinline__ bool open_task(const Job &job)
{
    const lk_logits &logits = task.logits;
    const bool edited = has_edits(task.params);
    const bool normalizes = !(job.search.state.rules.flags & LK_BEAM_LOGPROBS);
    if ((unsigned)logits.mask_mode > LK_MASK_ALLOW || open_row(logits, edited, job.scratch) >= 0)
        return false;
    const Scores scores = scores_of(logits, edited, job.scratch);
    if (edited && normalizes)
        take_origin(survey_again(scores, 0, LOG_SUM));
    __syncthreads();
    if (edited)
        Copy(job.scratch, logits.vocab).edit(task.params, task.origin);
    if (threadIdx.x == 0) {
        task.scores = scores;
        task.wanted = normalizes && !edited ? LOG_SUM : 0;
    }
    __syncthreads();
    return true;
}

/* Returns the row's status, and the leader the number of its ranked() tokens. */
__device__ __forceinline__ lk_status rank_row(const Job &job, unsigned &count)
{
    const unsigned k = job.search.state.rules.offers;
    count = 0;
    for (bool is_open = task.plain && task.scores.data;; is_open = false) {
        if (!is_open && !open_task(job))
            return LK_ERR_ARGUMENT;
        const Scores scores = task.scores;
        const Survey found = survey(scores, k, task.wanted);
        if (found.nan)
            return LK_ERR_NAN;
        if (found.best <= LK_BANNED && scores.mask && yield_bans(task.params))
            continue;
        if (task.wanted)
            take_origin(found);
        count = sort_top(scores, found, k);
        return LK_OK;
    }
}

ROW_KERNEL offer(const __grid_constant__ Job job)
{
    await_earlier_kernels();
    admit_next_kernel();
    EACH_ROW (input, job.logits.rows) {
        if (threadIdx.x == WARP)
            take_logits(job, input);
        if (!__syncthreads_or(warp() == 0 && take_params(job, input)))
            continue;
        unsigned count;
        const lk_status status = rank_row(job, count);
        lk_offers &offers = *lk_offers_at(&job.search.state.rules, job.search.offers, input);
        for (unsigned rank = threadIdx.x; leads() && rank < count; rank += ROW_THREADS) {
            const int id = id_of(ranked(rank));
            offers.list[rank] = {id, (float)(score_of(ranked(rank)) - task.origin),
                                 (uint32_t)lk_is_eos(&task.params, id), 0};
        }
        if (leads() && threadIdx.x == ROW_THREADS - 1) {
            offers.count = count;
            offers.status = status;
        }
        __syncthreads();
    }
}

__global__ __launch_bounds__(ROW_THREADS) void select(const __grid_constant__ Job job)
{
    const lk_search &search = job.search.state;
    const size_t first = (size_t)blockIdx.x * search.rules.beams;
    const size_t item = (unsigned)job.row_of(first) / search.rules.beams;
    const size_t step =
        select_item(search, item, lk_offers_at(&search.rules, job.search.offers, first));
    __syncthreads();
    if (threadIdx.x < search.rules.beams)
        lk_search_report(&search, item, threadIdx.x, step, &job.output, blockIdx.x);
}

void launch(Job job, bool selects, const Launch &l)
{
    job.scratch = l.scratch;
    enqueue(offer, row_shape(job.logits, l.gpu), l, job);
    if (selects)
        enqueue(select, {(unsigned)job.logits.rows / job.search.state.rules.beams, ROW_THREADS}, l,
                job);
}

} // namespace

cudaError_t prepare_beam(const Gpu &)
{
    return load_kernels(offer, select);
}

void launch_beam_step(const lk_beam_job &given, const Launch &l)
{
    Job job = {given};
    lk_beam_search &search = job.search;
    job.move(search.state.items);
    search.state = lk_search_at(&search.state.rules, search.state.items);
    job.move(search.sampling);
    job.move(search.histories);
    job.move(search.offers);
    launch(job, true, l);
}

void launch_offer(const lk_logits &logits, const lk_sample_params &params,
                  const lk_search_rules &rules, lk_offers *offers, const Launch &l)
{
    Job job = {{logits}, {}, params};
    job.search.state.rules = rules;
    job.search.offers = offers;
    launch(job, false, l);
}

void launch_beam(const lk_op &general, const Launch &l)
{
    const lk_beam_op &op = general.beam;
    Job job = {{logits_of(op.logits, op.vocab, l)}, Batch::of(op.batch)};
    job.search.state = lk_search_at(&op.rules, address<void>(op.state));
    job.search.offers = address<void>(op.offers);
    job.output.tokens = address<int32_t>(op.tokens);
    job.output.parents = address<uint32_t>(op.parents);
    launch(job, op.selects, l);
}

} // namespace lk
