/* The scalar definition of the score kernels. */
#include "backend/cpu/runtime/kernels.h"
#include "backend/cpu/simd/math_scalar.h"

void lk_stats_raise(lk_row_stats *stats, const float tops[LK_MAXIMA])
{
    float top = stats->raw_max;
    for (size_t lane = 0; lane < LK_MAXIMA; lane++)
        top = lk_greater(lk_lesser(FLT_MAX, tops[lane]), top);
    /* Below 2^20 the offset stays under 2^21, so f32 holds it exactly without a base. */
    const float base = fabsf(top) < 0x1p20f || top == LK_BANNED ? 0 : top;
    const float offset = top == LK_BANNED ? 0 : (float)(-1 - ceil((double)(top - base) * LK_LOG2E));
    if (stats->sum > 0 && (base != stats->base || offset != stats->offset))
        stats->sum *= exp2(((double)stats->base - base) * LK_LOG2E + offset - stats->offset);
    stats->raw_max = top;
    stats->base = base;
    stats->offset = offset;
}

void lk_stats_sum(lk_logits_view view, size_t chunk, lk_row_stats *stats)
{
    float parts[16] = {0};
    for (size_t i = chunk * LK_CHUNK; i < (chunk + 1) * LK_CHUNK; i++) {
        const float score = lk_lesser(FLT_MAX, lk_view_raw(&view, i));
        parts[i % 16] += lk_exp2(fmaf(score - stats->base, LK_LOG2E, stats->offset));
        stats->nan |= isnan(lk_view_score(&view, i)) != 0;
    }
    stats->sum += lk_sum16(parts);
}

double lk_stats_log_sum(const lk_row_stats *stats)
{
    if (!(stats->sum > 0))
        return 0;
    return fmax((log2(stats->sum) - stats->offset) / LK_LOG2E - (stats->raw_max - stats->base), 0);
}

static void stats(const lk_logits_view *view, size_t first, size_t count, lk_row_stats *out)
{
    for (size_t chunk = 0; chunk < count; chunk++) {
        for (size_t lane = 0; lane < LK_MAXIMA; lane++) {
            float top = -INFINITY, raw_top = -INFINITY;
            for (size_t i = chunk * LK_CHUNK + lane; i < (chunk + 1) * LK_CHUNK; i += LK_MAXIMA) {
                const float score = lk_view_score(view, i);
                out->nan |= isnan(score) != 0;
                top = lk_greater(score, top);
                raw_top = lk_greater(lk_view_raw(view, i), raw_top);
            }
            out->top[lane] = lk_greater(top, out->top[lane]);
            out->maxima[(first + chunk) * LK_MAXIMA + lane] = top;
            if (view->mask)
                out->raw_maxima[(first + chunk) * LK_MAXIMA + lane] = raw_top;
        }
        if (out->summing) {
            lk_stats_raise(out, (view->mask ? out->raw_maxima : out->maxima) +
                                    (first + chunk) * LK_MAXIMA);
            lk_stats_sum(*view, chunk, out);
        }
    }
}

static void load(const lk_logits_view *view, size_t count, float *out)
{
    for (size_t i = 0; i < count; i++)
        out[i] = lk_view_score(view, i);
}

static void penalize(float *scores, const uint32_t *generated, size_t count,
                     const lk_sample_params *params)
{
    for (size_t i = 0; i < count; i++)
        scores[i] = lk_penalize_repeat(params, scores[i], generated[i], 0);
}

static void fold(const float *values, size_t count, size_t groups, float *out)
{
    for (size_t group = 0; group < groups; group++) {
        out[group] = -INFINITY;
        for (size_t i = group; i < count; i += groups)
            out[group] = lk_greater(values[i], out[group]);
    }
}

static void mark(const float *values, size_t count, float threshold, uint64_t *bits)
{
    memset(bits, 0, count / 8);
    for (size_t i = 0; i < count; i++)
        bits[i / 64] |= (uint64_t)(values[i] >= threshold) << i % 64;
}

static uint64_t mass(const float *scores, const lk_weigher *weigher)
{
    uint64_t sum = 0;
    for (size_t i = 0; i < LK_CHUNK; i++)
        sum += lk_gap_weight(lk_gap_q25(weigher, lk_score_normalize(scores[i])));
    return sum;
}

static float approx_mass(const float *scores, size_t count, float threshold, float rate,
                         float offset)
{
    float parts[16] = {0};
    for (size_t i = 0; i < count; i++)
        if (scores[i] >= threshold)
            parts[i % 16] += lk_exp2_rough(fmaf(scores[i], rate, offset));
    return lk_sum16(parts);
}

static void approx_moments(const float *scores, float threshold, float rate, float offset,
                           float out[3])
{
    float parts[3][16] = {0};
    for (size_t i = 0; i < LK_CHUNK; i++) {
        if (!(scores[i] >= threshold))
            continue;
        const float t = fmaf(scores[i], rate, offset), term = lk_exp2_rough(t);
        parts[0][i % 16] += term;
        parts[1][i % 16] += term * t;
        parts[2][i % 16] = fmaf(term * t, t, parts[2][i % 16]);
    }
    for (size_t n = 0; n < 3; n++)
        out[n] = lk_sum16(parts[n]);
}

static void approx_ranges(const float *scores, const lk_score_range ranges[2], float rate,
                          float offset, float out[2])
{
    for (size_t n = 0; n < 2; n++) {
        float parts[16] = {0};
        for (size_t i = 0; i < LK_CHUNK; i++)
            if (scores[i] >= ranges[n].low && scores[i] <= ranges[n].high)
                parts[i % 16] += lk_exp2_rough(fmaf(scores[i], rate, offset));
        out[n] = lk_sum16(parts);
    }
}

static void weigh(const uint32_t *keys, size_t count, const lk_weigher *weigher, uint64_t *weights)
{
    for (size_t i = 0; i < count; i++)
        weights[i] = lk_gap_weight(lk_gap_q25(weigher, lk_key_score(keys[i])));
}

const lk_score_kernels lk_scores_scalar = {
    stats, load, penalize, fold, mark, mass, approx_mass, approx_moments, approx_ranges, weigh};
