/* A beam search step in two kernels. In `rank_candidates` a cluster turns one beam's logits into
 * its best tokens and their log-probabilities. In `select` a block chooses an item's next beams. */
#include "backend/cuda/beam/select.cuh"
#include "backend/cuda/sampling/few.cuh"
#include "backend/cuda/sampling/jobs.cuh"
#include "backend/cuda/sampling/penalties.cuh"

namespace lk
{
namespace
{

/* With a batch, a row's sequence has its parameters and names its search, which has the rules. Else
 * all rows are of `search`, and have the parameters of their item, or `params` if it has
 * no state. */
struct BeamJob : lk_beam_job {
    Batch batch;
    uint32_t *searches;
    lk_sample_params params;
    char *scratch;
    bool starts_early; /* scan_row() starts before it is known whether the row runs unpenalised */

    template <class T> __host__ __device__ void relocate(T *&pointer) const
    {
        /* NOLINTNEXTLINE(performance-no-int-to-ptr): from the host's memory to the GPU's. */
        pointer = (T *)((uintptr_t)pointer + shift);
    }

    /* With a batch: the header at a sequence's `search`, and where that puts a
     * beam's candidates. */
    __device__ lk_search_header *header_at(uint32_t at) const
    {
        return (lk_search_header *)(searches + at);
    }

    __device__ lk_candidates *candidates_of(const lk_search_header &header, size_t beam) const
    {
        return lk_candidates_at(&header.rules, (uint32_t *)search.candidates + header.candidates,
                                beam);
    }
};

__shared__ struct {
    lk_logits logits;
    lk_sample_params params;
    double origin;             /* score - log-probability: the row's log-sum-exp, or 0 */
    bool runs, plain;          /* whether the beam is live; whether no step has penalties */
    Scores scores;             /* without data unless the row can be read as it stands */
    unsigned k, flags;         /* of its search's rules */
    lk_candidates *candidates; /* NULL if the row is no beam */
} task;

__device__ bool ever_penalizes(const lk_sample_params &p)
{
    return lk_reads_history(&p) || p.min_length || p.min_new_tokens;
}

/* One thread. Completes the parameters of a running beam, and traces its history for penalties. */
__device__ void prepare_penalties(const lk_search &search, size_t row)
{
    lk_search_prepare(&search, row, &task.params,
                      is_leader() ? const_cast<int32_t *>(task.params.history) : nullptr);
}

/* One thread. */
__device__ __noinline__ void load_sequence(const BeamJob &job, size_t input)
{
    const lk_sequence &sequence = job.batch.sequences[input];
    if (!(task.runs = sequence.search != LK_NO_SEARCH))
        return;
    lk_search_header *header = job.header_at(sequence.search);
    const lk_search search = lk_search_at(&header->rules, header + 1);
    task.runs = lk_search_row_runs(&search, sequence.beam);
    task.params = lk_sequence_params(&sequence, job.batch.words);
    if (!(task.plain = !ever_penalizes(task.params)))
        prepare_penalties(search, sequence.beam);
}

/* One warp. Loads the row's parameters, and its beam's history if penalties need it. */
__device__ void load_params(const BeamJob &job, size_t input)
{
    lk_sample_params &p = task.params;
    const lk_beam_search &search = job.search;
    if (!search.state.items) {
        if (lane() == 0 && job.batch.sequences) {
            load_sequence(job, input);
        } else if (lane() == 0) {
            p = job.params;
            task.runs = true;
            task.plain = !ever_penalizes(p);
        }
        return;
    }
    /* Each lane loads one word of the parameters, in flight together with the beam's state. */
    static_assert(sizeof p <= WARP * sizeof(u64));
    const bool copies = lane() < sizeof p / sizeof(u64);
    const unsigned item = (unsigned)input / search.state.rules.beams;
    const u64 word = copies ? ((const u64 *)&search.sampling[item])[lane()] : 0;
    const bool runs = lk_search_row_runs(&search.state, input);
    if (copies)
        memcpy((u64 *)&p + lane(), &word, sizeof word);
    __syncwarp();
    if (lane() || !(task.runs = runs))
        return;
    job.relocate(p.eos_ids);
    if ((task.plain = !ever_penalizes(p)))
        return;
    p.history = search.histories + input * search.stride;
    job.relocate(p.biases);
    for (lk_sequences *list : {&p.biased, &p.banned}) {
        job.relocate(list->ids);
        job.relocate(list->lengths);
    }
    prepare_penalties(search.state, input);
}

__device__ void set_rules(const lk_search_rules &rules, size_t vocab, lk_candidates *candidates)
{
    task.k = rules.candidates;
    task.flags = rules.flags;
    request_top(task.k, vocab, rules.flags & LK_BEAM_LOGPROBS ? 0 : LOG_SUM);
    task.candidates = candidates;
}

/* One thread. Loads the row's logits and its search's rules. */
__device__ void load_row(const BeamJob &job, size_t input)
{
    lk_logits logits = job.logits;
    const bool valid = select_row(logits, input);
    if (!job.batch.sequences) {
        const lk_search_rules &rules = job.search.state.rules;
        set_rules(rules, logits.vocab, lk_candidates_at(&rules, job.search.candidates, input));
    } else if (const lk_sequence &own = job.batch.sequences[input]; own.search != LK_NO_SEARCH) {
        const lk_search_header &header = *job.header_at(own.search);
        set_rules(header.rules, logits.vocab, job.candidates_of(header, own.beam));
        logits.masks = own.frontier != LK_UNGUARDED ? job.batch.mask(input, logits.vocab) : nullptr;
    } else {
        task.candidates = nullptr;
    }
    task.logits = logits;
    task.scores = valid && !needs_copy(logits) ? Scores::of(logits) : Scores{};
    task.origin = 0;
}

__device__ void set_origin()
{
    if (threadIdx.x == 0 && score_of(stats.raw_best) > LK_BANNED)
        task.origin = (double)score_of(stats.raw_best) + stats.log_sum;
}

struct Ranking {
    lk_status status;
    unsigned count; /* of the leader's ranked() tokens */
};

/* For rows that are changed. The origin is that of the row without penalties, so it comes first. */
__device__ __noinline__ lk_status scan_changed_row(const BeamJob &job)
{
    const lk_sample_params &p = task.params;
    const bool raw = task.flags & LK_BEAM_PENALIZE_LOGITS;
    if ((unsigned)task.logits.mask_mode > LK_MASK_ALLOW)
        return LK_ERR_ARGUMENT;
    for (bool lacks_origin = !(task.flags & LK_BEAM_LOGPROBS);; lacks_origin = false) {
        const bool penalized = has_penalties(p);
        int32_t repeated;
        Scores scores = open_row(task.logits, p.biased.count != 0, job.scratch, repeated);
        if (repeated >= 0)
            return LK_ERR_ARGUMENT;
        if (lacks_origin) {
            scan_for_top(scores, penalized ? 0 : task.k, LOG_SUM);
            set_origin();
        }
        if (penalized) {
            cluster_barrier_global(); /* the leader has traced the history */
            scores = ScratchRow(job.scratch, task.logits.vocab)
                         .apply_penalties(scores, p, {}, raw ? 0 : task.origin);
        }
        if (penalized || !lacks_origin)
            scan_for_top(scores, task.k, 0);
        if (stats.nan || stats.best > LK_BANNED || !scores.mask || !yield_bans(task.params))
            return LK_OK;
    }
}

__device__ __forceinline__ Ranking rank_row(const BeamJob &job, size_t input)
{
    if (job.starts_early && warp() == 0)
        load_params(job, input);
    else if (!job.starts_early && !task.runs)
        return {};
    const Scores scores = task.scores;
    if (scan_row(
            scores, [&] { return task.runs && task.plain && scores.data; }, [] {})) {
        if (request.wanted)
            set_origin();
    } else if (!task.runs) {
        return {};
    } else if (const lk_status status = scan_changed_row(job); status != LK_OK) {
        return {status};
    }
    return stats.nan ? Ranking{LK_ERR_NAN} : Ranking{LK_OK, sort_top(task.k)};
}

ROW_KERNEL rank_candidates(const __grid_constant__ BeamJob job)
{
    EACH_ROW (input, job.logits.rows) {
        if (!job.starts_early)
            wait_for_dependencies();
        if (threadIdx.x == WARP)
            load_row(job, input);
        else if (warp() == 0 && !job.starts_early)
            load_params(job, input);
        __syncthreads();
        wait_for_dependencies();
        launch_dependents();
        const Ranking row = rank_row(job, input);
        for (unsigned rank = threadIdx.x; is_leader() && rank < row.count; rank += ROW_THREADS) {
            const int id = id_of(ranked(rank));
            task.candidates->list[rank] = {id, (float)(score_of(ranked(rank)) - task.origin),
                                           (uint32_t)lk_is_eos(&task.params, id), 0};
        }
        if (is_leader() && threadIdx.x == ROW_THREADS - 1 && task.candidates) {
            task.candidates->count = row.count;
            task.candidates->status = row.status;
        }
        __syncthreads();
    }
}

__global__ __launch_bounds__(ROW_THREADS) void select(const __grid_constant__ BeamJob job)
{
    const lk_search &search = job.search.state;
    const size_t width = search.rules.beams, index = blockIdx.x;
    select_item(
        search, index, lk_candidates_at(&search.rules, job.search.candidates, index * width),
        [&](const lk_search_item &item, const lk_beam_hypothesis &hyp, lk_backpointer back) {
            report_beam(width, index, &item, threadIdx.x, &hyp, back, &job.output, index);
        });
}

/* A block for each input of a batch. That of a search's first beam selects for it. */
__global__ __launch_bounds__(ROW_THREADS) void select_in_batch(const __grid_constant__ BeamJob job)
{
    __shared__ lk_search search;
    const lk_sequence &sequence = job.batch.sequences[blockIdx.x];
    const uint32_t at = load_from_l2(sequence.search), beam = load_from_l2(sequence.beam);
    const lk_search_header header =
        at != LK_NO_SEARCH && !beam ? load_from_l2(*job.header_at(at)) : lk_search_header{};
    if (!header.selects)
        return wait_for_dependencies();
    if (threadIdx.x == 0)
        search = lk_search_at(&header.rules, job.header_at(at) + 1);
    __syncthreads();
    select_item(search, 0, job.candidates_of(header, 0),
                [&](const lk_search_item &, const lk_beam_hypothesis &, lk_backpointer back) {
                    job.output.tokens[blockIdx.x + threadIdx.x] = back.token;
                    job.output.parents[blockIdx.x + threadIdx.x] = blockIdx.x + back.parent;
                });
}

void launch_ranking(BeamJob job, const Launch &l)
{
    job.scratch = l.scratch;
    /* While rows are few, it costs less to read one in vain than to wait. */
    const Shape shape = row_shape(job.logits, l.gpu);
    job.starts_early = shape.grid.x <= l.gpu.multiprocessors / 2 && !job.batch.sequences &&
                       !job.logits.mask_modes && (unsigned)job.logits.mask_mode <= LK_MASK_ALLOW &&
                       !needs_copy(job.logits);
    enqueue(rank_candidates, shape, l, job);
}

} // namespace

cudaError_t prepare_beam(const Gpu &)
{
    return load_kernels(rank_candidates, select);
}

void launch_beam_step(const lk_beam_job &given, const Launch &l)
{
    BeamJob job = {given};
    lk_beam_search &search = job.search;
    job.relocate(search.state.items);
    search.state = lk_search_at(&search.state.rules, search.state.items);
    job.relocate(search.sampling);
    job.relocate(search.histories);
    job.relocate(search.candidates);
    launch_ranking(job, l);
    enqueue(select, {(unsigned)job.logits.rows / search.state.rules.beams, ROW_THREADS}, l, job);
}

void launch_candidates(const lk_logits &logits, const lk_sample_params &params,
                       const lk_search_rules &rules, lk_candidates *candidates, const Launch &l)
{
    BeamJob job = {{logits}, {}, nullptr, params};
    job.search.state.rules = rules;
    job.search.candidates = candidates;
    launch_ranking(job, l);
}

void launch_beam(const lk_op &general, const Launch &l)
{
    const lk_beam_op &op = general.beam;
    BeamJob job = {
        {logits_of(op.logits, op.vocab, l)}, Batch::of(op.batch), address<uint32_t>(op.searches)};
    job.search.candidates = address<void>(op.candidates);
    job.output.tokens = address<int32_t>(op.tokens);
    job.output.parents = address<uint32_t>(op.parents);
    launch_ranking(job, l);
    if (op.selects)
        enqueue(select_in_batch, {l.inputs, ROW_THREADS}, l, job);
}

} // namespace lk
