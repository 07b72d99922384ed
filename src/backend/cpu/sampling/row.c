/* Sampling, top-k and log-probabilities of one row, from its logits to the caller's outputs. */
#include "backend/cpu/sampling/draw.h"
#include "backend/cpu/sampling/workspace.h"
#include "base/memory.h"

/* Fills row `row` of two [rows][width] arrays from the list, with values (score - best) - shift. */
static void write_ranked(const lk_shortlist *list, float best, double shift, size_t row,
                         size_t width, int32_t *ids, float *values)
{
    for (size_t i = 0; i < width; i++) {
        const int used = i < list->count;
        if (ids)
            ids[row * width + i] = used ? (int32_t)list->ids[i] : -1;
        if (values)
            values[row * width + i] =
                used ? (float)((double)lk_key_score(list->keys[i]) - best - shift) : -INFINITY;
    }
}

static void write_kept(const lk_shortlist *list, size_t row, const lk_sample_output *out)
{
    const size_t width = out->kept_ids || out->kept_probs ? out->kept_capacity : 0;
    const double total = out->kept_probs ? (double)lk_shortlist_mass(list) : 0;
    if (out->kept_counts)
        out->kept_counts[row] = (uint32_t)list->count;
    for (size_t i = 0; i < width; i++) {
        const int used = i < list->count;
        if (out->kept_ids)
            out->kept_ids[row * width + i] = used ? (int32_t)list->ids[i] : -1;
        if (out->kept_probs)
            out->kept_probs[row * width + i] = used ? (float)((double)list->weights[i] / total) : 0;
    }
}

/* A token's score less the best. */
static double gap_of(const lk_scores *scores, int32_t token)
{
    _Alignas(LK_CACHE_LINE) float buffer[LK_CHUNK];
    const float score = lk_scores_chunk(scores, (size_t)token / LK_CHUNK, buffer)[token % LK_CHUNK];
    return (double)lk_score_normalize(score) - scores->best;
}

static void write_logprobs(lk_scores *scores, lk_shortlist *list, int32_t token, size_t row,
                           const lk_sample_output *out)
{
    const size_t top_count = out->top_ids || out->top_logprobs ? out->top_count : 0;
    double shift = 0, logprob = -INFINITY;
    list->count = 0;
    if (token >= 0 && (out->logprobs || top_count)) {
        lk_scores_unmask(scores);
        shift = scores->log_sum;
        logprob = gap_of(scores, token) - shift;
        if (top_count) {
            lk_shortlist_top_k(list, scores, top_count, 1, -INFINITY);
            lk_shortlist_sort(list);
        }
    }
    if (out->logprobs)
        out->logprobs[row] = (float)logprob;
    write_ranked(list, scores->best, shift, row, top_count, out->top_ids, out->top_logprobs);
}

/* The tokens that top-k keeps, if only those matter and the penalties are many and raise no score.
 * Else 0. */
static size_t few_that_matter(const lk_logits *logits, const lk_sample_params *p, lk_counts counts,
                              const lk_sample_output *out)
{
    const int lowers = p->repetition_penalty >= 1 && p->frequency_penalty >= 0 &&
                       p->presence_penalty >= 0 && !p->biased.count;
    if (!lowers || !lk_penalizes_repeats(p) ||
        lk_penalty_terms(p, counts) < logits->vocab / LK_CHUNK || logits->ids || out->logprobs ||
        out->top_count)
        return 0;
    return p->temperature <= 0 ? 1
           : p->top_k > 0      ? lk_max((size_t)p->top_k, (size_t)p->min_keep)
                               : 0;
}

/* Penalises only the best few times `k` tokens. That is enough if `k` of them stay above the rest.
 */
static int penalize_best(lk_workspace *space, const lk_sample_params *params, lk_counts counts,
                         size_t k)
{
    lk_scores *scores = &space->scores;
    lk_scores_stats(scores, 0);
    const float floor = lk_top_threshold(&space->list, scores, 3 * k + 32);
    scores->floor = floor > LK_BANNED ? lk_raw_threshold(floor) : -INFINITY;
    lk_scores_penalize(scores, params, counts, 0);
    lk_scores_stats(scores, 0);
    return floor <= LK_BANNED || lk_count_maxima(scores, floor) >= k;
}

static lk_status prepare(lk_workspace *space, const lk_logits *logits, size_t row,
                         const lk_sample_params *params, lk_counts counts,
                         const lk_sample_output *out)
{
    lk_scores *scores = &space->scores;
    const size_t k = few_that_matter(logits, params, counts, out);
    if (k)
        LK_TRY(lk_scores_open(scores, logits, row));
    if (!k || !penalize_best(space, params, counts, k)) {
        LK_TRY(lk_scores_open(scores, logits, row));
        lk_scores_penalize(scores, params, counts, 0);
        lk_scores_stats(scores, out->logprobs || (out->top_count && out->top_logprobs));
    }
    if (scores->best > LK_BANNED)
        return LK_OK;
    return lk_fail(LK_ERR_EMPTY, LK_EMPTY_ROW);
}

lk_status lk_row_sample_counted(lk_workspace *space, const lk_logits *logits, size_t row,
                                const lk_sample_params *params, lk_counts counts, lk_mt *mt,
                                const lk_sample_output *out)
{
    lk_scores *scores = &space->scores;
    lk_shortlist *list = &space->list;
    scores->nan = 0;
    const lk_status status = prepare(space, logits, row, params, counts, out);

    int32_t token = -1;
    double uniform = -1;
    if (status != LK_OK) {
        list->count = 0;
    } else if (params->temperature > 0) {
        uniform = lk_draw_uniform(params, mt ? mt : &space->mt);
        token = lk_draw_token(scores, list, params, uniform,
                              out->kept_counts || out->kept_ids || out->kept_probs);
    } else {
        lk_shortlist_best(list, scores);
        list->weights[0] = LK_WEIGHT_ONE;
        token = (int32_t)list->ids[0];
    }

    out->tokens[row] = token;
    if (out->flags)
        out->flags[row] = scores->nan ? LK_FLAG_NAN : 0;
    if (out->uniforms)
        out->uniforms[row] = uniform;
    write_kept(list, row, out);
    write_logprobs(scores, list, token, row, out);
    return status;
}

lk_status lk_row_sample(lk_workspace *space, const lk_logits *logits, size_t row,
                        const lk_sample_params *params, lk_mt *mt, const lk_sample_output *out)
{
    return lk_row_sample_counted(space, logits, row, params, (lk_counts){0}, mt, out);
}

float lk_row_logprob(lk_workspace *space, const lk_logits *logits, size_t row, int32_t token)
{
    lk_scores *scores = &space->scores;
    if (lk_scores_open(scores, logits, row) != LK_OK)
        return NAN;
    lk_scores_stats(scores, 1);
    if (scores->nan)
        return NAN;
    return scores->best > LK_BANNED ? (float)(gap_of(scores, token) - scores->log_sum) : -INFINITY;
}

/* Where even the unmasked row has no candidate, its values still have an order. */
static int32_t best_banned(const lk_logits *logits, size_t row, const float *bias)
{
    int32_t best = -1;
    float best_value = 0;
    for (size_t i = 0; i < (logits->ids ? logits->candidates : logits->vocab); i++) {
        const size_t at = row * logits->stride + i;
        const int32_t id = logits->ids ? logits->ids[at] : (int32_t)i;
        if ((size_t)id >= logits->vocab)
            continue;
        const float value = lk_float_at(logits->type, logits->data, at) + (bias ? bias[id] : 0);
        if (best < 0 ? !isnan(value) : value > best_value || (value == best_value && id < best)) {
            best = id;
            best_value = value;
        }
    }
    return best;
}

static int32_t best_raw(lk_workspace *space, const lk_logits *logits, size_t row)
{
    lk_scores_unmask(&space->scores);
    if (space->scores.best <= LK_BANNED)
        return best_banned(logits, row, space->scores.view.bias);
    lk_shortlist_best(&space->list, &space->scores);
    return (int32_t)space->list.ids[0];
}

lk_status lk_row_topk(lk_workspace *space, const lk_logits *logits, size_t row,
                      const lk_topk_output *out, int32_t *first_candidate)
{
    lk_scores *scores = &space->scores;
    lk_shortlist *list = &space->list;
    const lk_status status = lk_scores_open(scores, logits, row);
    list->count = 0;
    if (status == LK_OK) {
        lk_scores_stats(scores, 0);
        lk_shortlist_top_k(list, scores, out->k, 1, -INFINITY);
        lk_shortlist_sort(list);
    }

    write_ranked(list, 0, 0, row, out->k, out->ids, out->values);
    write_ranked(list, 0, 0, row, 1, out->best_allowed, NULL);
    write_ranked(list, 0, 0, 0, 1, first_candidate, NULL);
    if (out->counts)
        out->counts[row] = (uint32_t)list->count;
    if (out->flags)
        out->flags[row] = status == LK_OK && scores->nan ? LK_FLAG_NAN : 0;
    if (out->best_raw)
        out->best_raw[row] = status == LK_OK ? best_raw(space, logits, row) : -1;
    return status;
}
