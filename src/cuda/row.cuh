/* One block takes one row, from its logits to the outputs, as cpu/row.c does. The row is the first
 * of each array. */
#ifndef LK_CUDA_ROW_CUH
#define LK_CUDA_ROW_CUH

#include "cuda/choose.cuh"

namespace lk
{

struct Row {
    Scores scores;
    List list;
    int32_t repeated_id;

    __device__ explicit Row(const RowSpace &space)
    {
        u64 *own = (u64 *)(space.data + blockIdx.x * space.vocab * RowSpace::TOKEN_SIZE);
        list = {own, own + space.vocab, 0};
        scores.values = (float *)(own + 2 * space.vocab);
        scores.tally = (uint32_t *)(scores.values + space.vocab);
    }

    __device__ lk_status open(const lk_logits &logits)
    {
        list.count = 0;
        scores.nan = false;
        repeated_id = scores.open(logits);
        return repeated_id < 0 ? LK_OK : LK_ERR_ARGUMENT;
    }

    /* Leaves the first k candidates in the list, in rank order. */
    __device__ __noinline__ void rank(size_t k)
    {
        list.gather_top(scores, k, true);
        list.sort();
    }

    __device__ int32_t first() const
    {
        return list.count ? (int32_t)id_of(list.entries[0]) : -1;
    }

    /* The values are (score - best) - shift. */
    __device__ void write_ranked(float best, double shift, size_t width, int32_t *ids,
                                 float *values) const
    {
        EACH_OF_BLOCK (i, width) {
            if (ids)
                ids[i] = i < list.count ? (int32_t)id_of(list.entries[i]) : -1;
            if (values)
                values[i] = i < list.count
                                ? (float)((double)score_of(list.entries[i]) - best - shift)
                                : -INFINITY;
        }
    }

    /* The tally marks the kept tokens, and each thread then lists those of one range of ids. */
    __device__ void write_kept(const Weight &weight, bool greedy, const lk_sample_output &out) const
    {
        const size_t width = out.kept_ids || out.kept_probs ? out.kept_capacity : 0;
        if (out.kept_counts && threadIdx.x == 0)
            *out.kept_counts = list.count;
        if (!width)
            return;
        const auto write = [&](size_t place, int32_t id, float probability) {
            if (place < width && out.kept_ids)
                out.kept_ids[place] = id;
            if (place < width && out.kept_probs)
                out.kept_probs[place] = probability;
        };
        const double total = greedy ? 0 : (double)list.sum(weight);
        EACH_OF_BLOCK (i, list.count)
            scores.tally[id_of(list.entries[i])] = 1;
        const size_t range = lk_div_up(scores.vocab, ROW_THREADS), start = threadIdx.x * range;
        list.histogram([&](u64 entry) { return id_of(entry) / range; }, One());
        for (size_t id = start, place = shared_before(threadIdx.x);
             id < lk_min(start + range, scores.vocab); id++) {
            if (scores.tally[id])
                write(place++, (int32_t)id,
                      greedy ? 1 : (float)((double)weight(entry_of(scores[id], id)) / total));
            scores.tally[id] = 0;
        }
        for (size_t place = list.count + threadIdx.x; place < width; place += ROW_THREADS)
            write(place, -1, 0);
    }

    __device__ void write_logprobs(int32_t token, const lk_sample_output &out)
    {
        const size_t top_count = out.top_ids || out.top_logprobs ? out.top_count : 0;
        double shift = 0, logprob = -INFINITY;
        list.count = 0;
        if (token >= 0 && (out.logprobs || top_count)) {
            scores.unmask();
            if (out.logprobs || out.top_logprobs)
                shift = scores.log_sum();
            logprob = (double)scores[(size_t)token] - scores.best - shift;
            if (top_count)
                rank(top_count);
        }
        if (out.logprobs && threadIdx.x == 0)
            *out.logprobs = (float)logprob;
        write_ranked(scores.best, shift, top_count, out.top_ids, out.top_logprobs);
    }

    static __device__ double uniform_of(const lk_sample_params &p)
    {
        __shared__ lk_mt mt;
        if (p.draw == LK_DRAW_STABLE)
            return -1;
        if (threadIdx.x == 0)
            mt.end = 0;
        return block_max(threadIdx.x ? 0 : lk_draw_uniform(&p, &mt));
    }

    __device__ __noinline__ lk_status sample(const lk_logits &logits, const lk_sample_params &p,
                                             const lk_sample_output &out)
    {
        lk_status status = open(logits);
        if (status == LK_OK) {
            scores.penalize(p, 0);
            scores.scan();
            status = scores.best > LK_BANNED ? LK_OK : LK_ERR_EMPTY;
        }
        int32_t token = -1;
        double uniform = -1;
        Weight weight = {};
        const bool greedy = status != LK_OK || p.temperature <= 0;
        if (!greedy) {
            uniform = uniform_of(p);
            weight = {lk_weigher_make(p.temperature, scores.best)};
            filter(list, scores, weight, p);
            token = draw(list, weight, p, uniform);
        } else if (status == LK_OK) {
            rank(1);
            token = first();
        }
        if (threadIdx.x == 0) {
            *out.tokens = token;
            if (out.flags)
                *out.flags = scores.nan ? LK_FLAG_NAN : 0;
            if (out.uniforms)
                *out.uniforms = uniform;
        }
        write_kept(weight, greedy, out);
        write_logprobs(token, out);
        return status;
    }

    /* Where even the unmasked row has no candidate, its values still have an order. */
    __device__ int32_t best_banned(const lk_logits &logits) const
    {
        u64 best = 0;
        EACH_OF_BLOCK (i, logits.ids ? logits.candidates : logits.vocab) {
            const int32_t id = logits.ids ? logits.ids[i] : (int32_t)i;
            const float value =
                scores.has(id) ? Scores::logit_at(logits, i) + (logits.bias ? logits.bias[id] : 0)
                               : NAN;
            if (!isnan(value))
                best = max(best, entry_of(value + 0.0f, (size_t)id));
        }
        best = block_max(best);
        return best ? (int32_t)id_of(best) : -1;
    }

    __device__ lk_status topk(const lk_logits &logits, const lk_topk_output &out,
                              int32_t *first_candidate)
    {
        const lk_status status = open(logits);
        if (status == LK_OK) {
            scores.scan();
            rank(out.k);
        }
        write_ranked(0, 0, out.k, out.ids, out.values);
        write_ranked(0, 0, 1, out.best_allowed, nullptr);
        write_ranked(0, 0, 1, first_candidate, nullptr);
        if (out.counts && threadIdx.x == 0)
            *out.counts = list.count;
        if (out.flags && threadIdx.x == 0)
            *out.flags = scores.nan ? LK_FLAG_NAN : 0;
        int32_t raw = -1;
        if (out.best_raw && status == LK_OK) {
            scores.unmask();
            rank(1);
            raw = list.count ? first() : best_banned(logits);
        }
        if (out.best_raw && threadIdx.x == 0)
            *out.best_raw = raw;
        return status;
    }

    /* The log-sum-exp of the open row without its mask; 0 if it has no token. */
    __device__ double origin() const
    {
        Scores raw = scores;
        raw.mask = nullptr;
        raw.scan();
        return raw.best > LK_BANNED ? raw.best + raw.log_sum() : 0;
    }

    __device__ __noinline__ void offer(const lk_logits &logits, lk_sample_params p,
                                       const lk_search_rules &rules, lk_offers *offers)
    {
        lk_status status;
        double from = 0;
        do {
            if ((status = open(logits)) != LK_OK)
                break;
            from = rules.flags & LK_BEAM_LOGPROBS ? 0 : origin();
            scores.penalize(p, from);
            scores.scan();
            status = scores.nan ? LK_ERR_NAN : LK_OK;
        } while (status == LK_OK && scores.best <= LK_BANNED && scores.mask && lk_yield_bans(&p));
        if (status == LK_OK)
            rank(rules.offers);
        if (threadIdx.x == 0) {
            offers->count = list.count;
            offers->status = status;
        }
        EACH_OF_BLOCK (i, list.count) {
            const int32_t token = (int32_t)id_of(list.entries[i]);
            offers->list[i] = {token, (float)(score_of(list.entries[i]) - from),
                               (uint32_t)lk_is_eos(&p, token), 0};
        }
    }
};

} // namespace lk

#endif
