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

/* One thread. Returns whether the row runs. */
__device__ bool take_params(const Job &job, size_t input, lk_sample_params &p)
{
    const lk_beam_search &search = job.search;
    if (!search.state.items) {
        p = job.params;
        return true;
    }
    if (job.batch.rows) {
        p = lk_sequence_params(&job.batch.sequence(input), job.batch.pool);
    } else {
        p = search.sampling[(unsigned)input / search.state.rules.beams];
        p.history = search.histories + input * search.stride;
        job.move(p.eos_ids);
        job.move(p.biases);
        for (lk_sequences *list : {&p.biased, &p.banned}) {
            job.move(list->ids);
            job.move(list->lengths);
        }
    }
    return lk_search_prepare(&search.state, job.row_of(input), &p,
                             leads() ? const_cast<int32_t *>(p.history) : nullptr);
}

/* Penalties act on log-probabilities, so a row that has any is surveyed before them and after. */
__device__ void offer_row(const Job &job, const lk_logits &logits, lk_sample_params &p,
                          lk_offers *offers)
{
    const lk_search_rules &rules = job.search.state.rules;
    const bool normalizes = !(rules.flags & LK_BEAM_LOGPROBS);
    lk_status status = (unsigned)logits.mask_mode <= LK_MASK_ALLOW ? LK_OK : LK_ERR_ARGUMENT;
    Scores scores;
    Survey found;
    double origin = 0;
    for (bool edited = false; status == LK_OK;) {
        if (!edited && open_row(logits, has_edits(p), job.scratch, scores) >= 0) {
            status = LK_ERR_ARGUMENT;
            break;
        }
        found = survey(scores, rules.offers, normalizes && !edited ? LOG_SUM : 0);
        if (normalizes && !edited && score_of(found.raw_best) > LK_BANNED)
            origin = (double)score_of(found.raw_best) + found.log_sum;
        if ((edited = !edited && has_edits(p)))
            Copy(job.scratch, logits.vocab).edit(p, origin);
        else if (found.nan)
            status = LK_ERR_NAN;
        else if (found.best > LK_BANNED || !scores.mask || !yield_bans(p))
            break;
    }
    const auto write = [&](unsigned rank, u64 entry) {
        offers->list[rank] = {id_of(entry), (float)(score_of(entry) - origin),
                              (uint32_t)lk_is_eos(&p, id_of(entry)), 0};
    };
    const unsigned count = status == LK_OK ? rank_top(scores, found, rules.offers, write) : 0;
    if (leads() && threadIdx.x == ROW_THREADS - 1) {
        offers->count = count;
        offers->status = status;
    }
}

ROW_KERNEL offer(const __grid_constant__ Job job)
{
    __shared__ lk_logits logits;
    __shared__ lk_sample_params params;
    await_earlier_kernels();
    admit_next_kernel();
    EACH_ROW (input, job.logits.rows) {
        if (threadIdx.x == WARP) {
            lk_logits own = job.logits;
            select_row(own, input);
            if (job.batch.rows && job.batch.sequence(input).frontier != LK_UNGUARDED)
                own.masks = job.batch.mask(input, own.vocab);
            logits = own;
        }
        if (__syncthreads_or(threadIdx.x == 0 && take_params(job, input, params)))
            offer_row(job, logits, params,
                      lk_offers_at(&job.search.state.rules, job.search.offers, input));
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
