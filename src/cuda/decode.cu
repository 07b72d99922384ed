/* The ops that move a batch from one step to the next. */
#include "cuda/row.cuh"

/* The rules of a beam step, here as device code. */
extern "C" {
#include "device/search.c"
}

namespace lk
{
namespace
{

/* lk_batch, as kernels take it. */
struct Batch {
    const uint32_t *rows, *masks;
    lk_sequence *sequences;
    int32_t *pool;
    lk_pick *picks;
    size_t window, count;

    static Batch of(const lk_batch &b, const Launch &l)
    {
        return {address<uint32_t>(b.rows),
                address<uint32_t>(b.masks),
                address<lk_sequence>(b.sequences),
                address<int32_t>(b.pool),
                address<lk_pick>(b.picks),
                b.window,
                l.inputs};
    }

    __device__ lk_sequence &sequence(size_t input) const
    {
        return sequences[rows[input]];
    }

    __device__ lk_pick &next_pick(size_t input) const
    {
        return picks[input * window + sequence(input).generated % window];
    }

    __device__ lk_logits logits(const float *all, size_t vocab, size_t input, bool masked) const
    {
        lk_logits logits = LK_LOGITS_INIT;
        logits.data = all + input * vocab;
        logits.vocab = vocab;
        logits.masks = masked ? masks + rows[input] * LK_MASK_WORDS(vocab) : nullptr;
        return logits;
    }
};

#define ROW_KERNEL __global__ __launch_bounds__(ROW_THREADS) void
#define EACH_OF_GRID(i, count) for (size_t i = blockIdx.x; i < (count); i += gridDim.x)

ROW_KERNEL sample(RowSpace space, Batch batch, const float *all, size_t vocab, int logprobs)
{
    Row row(space);
    EACH_OF_GRID (i, batch.count) {
        const lk_sequence &sequence = batch.sequence(i);
        if (sequence.finish != LK_FINISH_NONE)
            continue;
        const bool masked = sequence.generated == sequence.frontier;
        const lk_logits logits = batch.logits(all, vocab, i, masked);
        const lk_sample_output output = lk_pick_output(&sequence, &batch.next_pick(i), logprobs);
        lk_sample_params params = lk_sequence_params(&sequence, batch.pool);
        while (row.sample(logits, params, output) != LK_OK && masked && lk_yield_bans(&params))
            continue;
    }
}

__global__ void advance(Batch batch, int32_t *tokens)
{
    EACH_OF_BLOCK (i, batch.count)
        tokens[i] = lk_sequence_advance(&batch.sequence(i), batch.pool, &batch.next_pick(i));
}

ROW_KERNEL offer(RowSpace space, Batch batch, const float *all, size_t vocab, lk_search search,
                 void *offers)
{
    Row row(space);
    EACH_OF_GRID (i, batch.count) {
        const lk_sequence &sequence = batch.sequence(i);
        lk_sample_params params = lk_sequence_params(&sequence, batch.pool);
        if (lk_search_prepare(&search, batch.rows[i], &params,
                              threadIdx.x ? nullptr : batch.pool + sequence.history))
            row.offer(batch.logits(all, vocab, i, sequence.frontier != LK_UNGUARDED), params,
                      search.rules, lk_offers_at(&search.rules, offers, i));
    }
}

/* One thread for each item. */
__global__ void select(const uint32_t *rows, lk_search search, void *offers, int32_t *tokens,
                       uint32_t *parents)
{
    const size_t first = (size_t)blockIdx.x * search.rules.beams;
    lk_search_advance(&search, rows[first], lk_offers_at(&search.rules, offers, first),
                      tokens + first, parents + first);
}

ROW_KERNEL score(RowSpace space, size_t count, const float *all, size_t vocab,
                 const int32_t *tokens, float *out)
{
    Row row(space);
    Scores &scores = row.scores;
    EACH_OF_GRID (i, count) {
        row.open(Batch().logits(all, vocab, i, false));
        scores.scan();
        const double logprob = (double)scores[(size_t)tokens[i]] - scores.best - scores.log_sum();
        if (threadIdx.x == 0)
            out[i] = scores.nan ? NAN : scores.best > LK_BANNED ? (float)logprob : -INFINITY;
    }
}

ROW_KERNEL run_job(RowSpace space, RowJob job)
{
    Row row(space);
    lk_status status = LK_OK;
    if (job.kind == RowJob::SAMPLE)
        status = row.sample(job.logits, job.params, job.sampled);
    else if (job.kind == RowJob::TOPK)
        status = row.topk(job.logits, job.ranked, &job.outcome->first_candidate);
    else
        row.offer(job.logits, job.params, job.rules, job.offers);
    if (threadIdx.x == 0) {
        job.outcome->status = status;
        job.outcome->repeated_id = row.repeated_id;
    }
}

unsigned row_blocks(const Launch &l)
{
    return (unsigned)lk_min(l.inputs, l.rows.blocks);
}

} // namespace

void launch_sample(const lk_op &general, const Launch &l)
{
    const lk_sample_op &op = general.sample;
    sample<<<row_blocks(l), ROW_THREADS, 0, l.stream>>>(
        l.rows, Batch::of(op.batch, l), address<float>(op.logits), op.vocab, op.logprobs);
}

void launch_advance(const lk_op &op, const Launch &l)
{
    advance<<<1, 256, 0, l.stream>>>(Batch::of(op.advance.batch, l),
                                     address<int32_t>(op.advance.tokens));
}

void launch_beam(const lk_op &general, const Launch &l)
{
    const lk_beam_op &op = general.beam;
    const Batch batch = Batch::of(op.batch, l);
    const lk_search search = lk_search_at(&op.rules, address<void>(op.state));
    void *offers = address<void>(op.offers);
    offer<<<row_blocks(l), ROW_THREADS, 0, l.stream>>>(l.rows, batch, address<float>(op.logits),
                                                       op.vocab, search, offers);
    if (op.selects)
        select<<<l.inputs / op.rules.beams, 1, 0, l.stream>>>(
            batch.rows, search, offers, address<int32_t>(op.tokens), address<uint32_t>(op.parents));
}

void launch_score(const lk_op &general, const Launch &l)
{
    const lk_score_op &op = general.score;
    score<<<row_blocks(l), ROW_THREADS, 0, l.stream>>>(l.rows, l.inputs, address<float>(op.logits),
                                                       op.vocab, address<int32_t>(op.tokens),
                                                       address<float>(op.out));
}

void launch_row(const RowJob &job, const Launch &l)
{
    run_job<<<1, ROW_THREADS, 0, l.stream>>>(l.rows, job);
}

} // namespace lk
