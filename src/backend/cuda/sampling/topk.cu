/* Kernels from logits to a masked top-k (with a window's step), or to a token's log-probability. */
#include "backend/cuda/sampling/few.cuh"
#include "backend/cuda/sampling/jobs.cuh"
#include "backend/cuda/sampling/penalties.cuh"

namespace lk
{
namespace
{

struct TopKJob : lk_topk_job {
    int32_t *repeated_id;
    char *scratch;
};

/* The argmax of a row in which every score is banned: the raw values still have an order. */
__device__ __noinline__ int32_t best_banned(const lk_logits logits)
{
    const Scores given = Scores::of(logits);
    u64 best = 0;
    EACH_OF_BLOCK (i, logits.ids ? logits.candidates : logits.vocab) {
        const int32_t id = logits.ids ? logits.ids[i] : (int32_t)i;
        const float value =
            (size_t)id < logits.vocab ? given[i] + (logits.bias ? logits.bias[id] : 0) : NAN;
        if (!isnan(value))
            best = max(best, entry_of(value + 0.0f, id));
    }
    best = block_max(best);
    return best ? id_of(best) : -1;
}

__device__ __forceinline__ void rank_row(const TopKJob &job, size_t row)
{
    const lk_topk_output &out = job.output;
    const bool reports = is_leader() && threadIdx.x == WARP;
    if (threadIdx.x == 0)
        request_top(out.k, job.logits.vocab, out.best_raw ? RAW_ID : 0);
    lk_logits logits = job.logits;
    const bool valid = select_row(logits, row);
    logits.masks = lk_window_masks(&job.window, row) ? logits.masks : nullptr;
    int32_t repeated = -1;
    const Scores scores = valid ? open_row(logits, false, job.scratch, repeated) : Scores{};
    const bool scanned = valid && repeated < 0 &&
                         scan_row(
                             scores, [] { return true; }, [] {});
    const bool all_banned = scanned && out.best_raw && score_of(stats.raw_best) <= LK_BANNED;
    if (reports) {
        put(job.repeated_id, 0, repeated);
        put(out.flags, row, scanned && stats.nan ? LK_FLAG_NAN : 0);
        put(out.best_raw, row, scanned && out.best_raw ? id_of(stats.raw_best) : -1);
    }
    const unsigned count = scanned ? sort_top((unsigned)out.k) : 0;
    if (!is_leader())
        return;
    for (unsigned rank = threadIdx.x; rank < out.k; rank += ROW_THREADS) {
        put(out.ids, row * out.k + rank, rank < count ? id_of(ranked(rank)) : -1);
        put(out.values, row * out.k + rank, rank < count ? score_of(ranked(rank)) : -INFINITY);
    }
    if (reports) {
        const int32_t first = count ? id_of(ranked(0)) : -1;
        put(out.counts, row, count);
        put(out.best_allowed, row, first);
        lk_window_record(&job.window, row, first);
    }
    if (all_banned)
        if (const int32_t id = best_banned(logits); reports)
            out.best_raw[row] = id;
}

ROW_KERNEL topk(const __grid_constant__ TopKJob job)
{
    wait_for_dependencies();
    launch_dependents();
    EACH_ROW (row, job.logits.rows) {
        rank_row(job, row);
        __syncthreads();
    }
}

ROW_KERNEL score(lk_logits logits, const int32_t *tokens, float *out)
{
    wait_for_dependencies();
    launch_dependents();
    EACH_ROW (row, logits.rows) {
        const Scores scores = {(const float *)logits.data + row * logits.stride, nullptr, 0,
                               (int)logits.vocab, LK_TYPE_F32};
        scan_for_top(scores, 0, LOG_SUM);
        if (!is_leader() || threadIdx.x)
            continue;
        const double logprob =
            (double)sanitized(scores[(size_t)tokens[row]]) - stats.best - stats.log_sum;
        out[row] = stats.nan ? NAN : stats.best > LK_BANNED ? (float)logprob : -INFINITY;
    }
}

} // namespace

cudaError_t prepare_topk(const Gpu &)
{
    return load_kernels(topk);
}

/* Few rows get large clusters, to spread their loads, but no larger than gives each warp a chunk. A
 * cluster must fit one GPC: only pairs can put two blocks on every multiprocessor, and clusters of
 * 8 leave some multiprocessors out. */
Shape row_shape(const lk_logits &logits, const Gpu &gpu)
{
    const size_t clusters = cluster_count(logits.rows, gpu);
    unsigned size = gpu.hopper ? MAX_CLUSTER : 1;
    const auto fit = [&] {
        return (size == 2 ? 16 : size < MAX_CLUSTER ? 8 : 7) * gpu.multiprocessors / 8;
    };
    while (size > 1 && (size / 2 * ROW_WARPS * CHUNK >= logits.vocab || clusters * size > fit()))
        size /= 2;
    return {(unsigned)clusters * size, ROW_THREADS, 0, size};
}

void launch_topk(const lk_topk_job &job, int32_t *repeated_id, const Launch &l)
{
    enqueue(topk, row_shape(job.logits, l.gpu), l, TopKJob{job, repeated_id, l.scratch});
}

void launch_score(const lk_op &general, const Launch &l)
{
    const lk_score_op &op = general.score;
    const lk_logits logits = logits_of(op.logits, op.vocab, l);
    enqueue(score, row_shape(logits, l.gpu), l, logits, address<int32_t>(op.tokens),
            address<float>(op.out));
}

} // namespace lk
