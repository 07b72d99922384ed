#include "backend/cpu/sampling/scores.h"

#include "backend/cpu/simd/math_scalar.h"
#include "base/memory.h"

static void fill_banned(float *scores, size_t count)
{
    for (size_t i = 0; i < count; i++)
        scores[i] = -INFINITY;
}

/* Where the scores from `chunk` on come from, for as long as `copied` stays the same. */
static lk_logits_view view_at(const lk_scores *scores, size_t chunk)
{
    const size_t first = chunk * LK_CHUNK;
    lk_logits_view view = scores->view;
    if (view.mask)
        view.mask = chunk + 1 == scores->chunks ? scores->last_mask : view.mask + first / 32;
    if (scores->copied[chunk])
        return (lk_logits_view){scores->copies + first, NULL, view.mask, view.flip, LK_TYPE_F32};
    if (view.logits)
        view.logits = (const char *)view.logits + first * lk_float_size(view.type);
    if (view.bias)
        view.bias += first;
    return view;
}

float *lk_scores_modify(lk_scores *scores, size_t id)
{
    const size_t chunk = id / LK_CHUNK, first = chunk * LK_CHUNK;
    if (!scores->copied[chunk]) {
        lk_logits_view view = view_at(scores, chunk);
        const size_t count = view.logits ? lk_min(LK_CHUNK, scores->vocab - first) : 0;
        view.mask = NULL;
        scores->kernels->load(&view, count, scores->copies + first);
        fill_banned(scores->copies + first + count, LK_CHUNK - count);
        scores->copied[chunk] = 1;
    }
    scores->modified = 1;
    return scores->copies + id;
}

static lk_status scatter(lk_scores *scores, const void *logits, const int32_t *ids, size_t count)
{
    lk_status status = LK_OK;
    for (size_t i = 0; i < count && status == LK_OK; i++) {
        const size_t id = (size_t)ids[i];
        if (id >= scores->vocab)
            continue;
        if (scores->tally[id]++)
            status = lk_fail(LK_ERR_ARGUMENT, LK_REPEATED_CANDIDATE, id);
        const float logit = lk_float_at(scores->view.type, logits, i), *bias = scores->view.bias;
        *lk_scores_modify(scores, id) = bias ? lk_score_add(logit, bias[id]) : logit;
    }
    for (size_t i = 0; i < count; i++)
        if ((size_t)ids[i] < scores->vocab)
            scores->tally[ids[i]] = 0;
    return status;
}

lk_status lk_scores_open(lk_scores *scores, const lk_logits *logits, size_t row)
{
    const lk_mask_mode mode = lk_row_mask_mode(logits, row);
    const void *data =
        (const char *)logits->data + row * logits->stride * lk_float_size(logits->type);

    scores->vocab = logits->vocab;
    scores->floor = -INFINITY;
    scores->chunks = lk_div_up(logits->vocab, LK_CHUNK);
    scores->view = (lk_logits_view){.logits = logits->ids ? NULL : data, .type = logits->type};
    if (logits->bias)
        scores->view.bias = logits->bias + row * logits->bias_stride;
    if (logits->masks && mode != LK_MASK_NONE) {
        const size_t last = (scores->chunks - 1) * LK_CHUNK / 32;
        scores->view.mask = logits->masks + row * logits->mask_stride;
        scores->view.flip = mode == LK_MASK_BAN ? UINT32_MAX : 0;
        memcpy(scores->last_mask, scores->view.mask + last,
               (LK_MASK_WORDS(logits->vocab) - last) * sizeof(uint32_t));
    }

    memset(scores->copied, 0, scores->chunks);
    if (logits->vocab % LK_CHUNK) /* so that kernels see whole chunks only */
        (void)lk_scores_modify(scores, logits->vocab - 1);
    if (logits->ids)
        return scatter(scores, data, logits->ids + row * logits->stride, logits->candidates);
    return LK_OK;
}

/* Regions are closed in order. */
static void close_region(lk_scores *scores, size_t region, const float top[LK_MAXIMA])
{
    float best = -INFINITY;
    for (size_t i = 0; i < LK_MAXIMA; i++)
        best = lk_greater(top[i], best);
    scores->region_best[region] = best;
    scores->best = lk_greater(lk_score_normalize(best), region ? scores->best : -INFINITY);
}

static void ban_maxima(lk_scores *scores, size_t first, size_t end)
{
    fill_banned(scores->maxima + first, end - first);
    if (scores->view.mask)
        fill_banned(scores->raw_maxima + first, end - first);
}

/* The end of the chunks from `chunk` on that one view covers, `limit` at most. */
static size_t run_end(const lk_scores *scores, size_t chunk, size_t limit)
{
    const size_t end = lk_min(scores->chunks - 1, limit);
    const uint8_t *change = memchr(scores->copied + chunk, !scores->copied[chunk], end - chunk);
    return change ? (size_t)(change - scores->copied) : lk_max(end, chunk + 1);
}

void lk_scores_stats(lk_scores *scores, int summing)
{
    lk_row_stats stats = {.maxima = scores->maxima,
                          .raw_maxima = scores->raw_maxima,
                          .summing = summing,
                          .raw_max = LK_BANNED};
    for (size_t first = 0; first < scores->chunks; first += LK_REGION) {
        const size_t limit = lk_min(first + LK_REGION, scores->chunks);
        fill_banned(stats.top, LK_MAXIMA);
        for (size_t chunk = first, end; chunk < limit; chunk = end) {
            const lk_logits_view view = view_at(scores, chunk);
            end = run_end(scores, chunk, limit);
            if (view.logits)
                scores->kernels->stats(&view, chunk, end - chunk, &stats);
            else
                ban_maxima(scores, chunk * LK_MAXIMA, end * LK_MAXIMA);
        }
        close_region(scores, first / LK_REGION, stats.top);
    }
    scores->maxima_count = lk_round_up(scores->chunks * LK_MAXIMA, 64);
    ban_maxima(scores, scores->chunks * LK_MAXIMA, scores->maxima_count);
    scores->nan = stats.nan;
    scores->raw_max = stats.raw_max;
    scores->log_sum = lk_stats_log_sum(&stats);
}

void lk_scores_unmask(lk_scores *scores)
{
    if (!scores->view.mask)
        return;
    float *masked = scores->maxima, top[LK_MAXIMA];
    scores->view.mask = NULL;
    scores->maxima = scores->raw_maxima;
    scores->raw_maxima = masked;
    for (size_t first = 0; first < scores->maxima_count; first += LK_REGION_MAXIMA) {
        const size_t count = lk_min(LK_REGION_MAXIMA, scores->maxima_count - first);
        scores->kernels->fold(scores->maxima + first, count, LK_MAXIMA, top);
        close_region(scores, first / LK_REGION_MAXIMA, top);
    }
}

const float *lk_scores_chunk(const lk_scores *scores, size_t chunk, float *buffer)
{
    const lk_logits_view view = view_at(scores, chunk);
    if (!view.logits)
        fill_banned(buffer, LK_CHUNK);
    else if (view.type != LK_TYPE_F32 || view.bias || view.mask)
        scores->kernels->load(&view, LK_CHUNK, buffer);
    else
        return view.logits;
    return buffer;
}
