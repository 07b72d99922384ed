#include "harness.h"

static lk_logits_view random_span(run *r, size_t count)
{
    lk_logits_view view = {.type = all_types[below(r, 3)]};
    view.logits = narrowed(r, view.type, floats(r, count, 5, below(r, 2) == 0), count);
    if (below(r, 2))
        view.bias = floats(r, count, 1, below(r, 2) == 0);
    if (below(r, 2)) {
        uint32_t *mask = buffer(r, LK_MASK_WORDS(count), sizeof *mask);
        for (size_t i = 0; i < LK_MASK_WORDS(count); i++)
            mask[i] = below(r, 3) ? (uint32_t)random_bits(&r->random) : 0;
        view.mask = mask;
        view.flip = below(r, 2) ? UINT32_MAX : 0;
    }
    return view;
}

void check_stats(run *r)
{
    const size_t first = below(r, 3), chunks = 1 + below(r, 4),
                 maxima = (first + chunks) * LK_MAXIMA;
    const lk_logits_view view = random_span(r, chunks * LK_CHUNK);
    lk_row_stats stats = {.maxima = buffer(r, maxima, sizeof(float)),
                          .raw_maxima = buffer(r, maxima, sizeof(float))};
    for (size_t i = 0; i < LK_MAXIMA; i++)
        stats.top[i] = 10 * random_normal(&r->random);
    stats.summing = (int)below(r, 2);
    stats.raw_max = LK_BANNED;
    r->kernels->scores->stats(&view, first, chunks, &stats);
    record_floats(r, stats.top, LK_MAXIMA);
    record_floats(r, stats.maxima, maxima);
    record_floats(r, stats.raw_maxima, maxima);
    record_words(r, &stats.nan, sizeof stats.nan);
    record_floats(r, &stats.raw_max, 1);
    record_words(r, &stats.sum, sizeof stats.sum);
}

void check_load(run *r)
{
    const size_t count = 1 + below(r, LK_CHUNK);
    const lk_logits_view view = random_span(r, count);
    float *out = buffer(r, count, sizeof *out);
    r->kernels->scores->load(&view, count, out);
    record_floats(r, out, count);
}

void check_penalize(run *r)
{
    static const float values[] = {0, 0, 0.1f, -2, 1e-40f, 3e38f}, factors[] = {1, 1.3f, 1e-38f};
    lk_sample_params p = LK_SAMPLE_PARAMS_INIT;
    p.repetition_penalty = factors[below(r, LK_COUNT(factors))];
    p.frequency_penalty = values[below(r, LK_COUNT(values))];
    p.presence_penalty = values[below(r, LK_COUNT(values))];
    float *scores = floats(r, LK_CHUNK, 5, 1);
    uint32_t *generated = buffer(r, LK_CHUNK, sizeof *generated);
    for (size_t i = 0; i < LK_CHUNK; i++)
        generated[i] = (uint32_t)below(r, below(r, 2) ? 3 : LK_MAX_HISTORY + 1);
    r->kernels->scores->penalize(scores, generated, LK_CHUNK, &p);
    record_floats(r, scores, LK_CHUNK);
}

void check_fold(run *r)
{
    const size_t count = 16 * (1 + below(r, 40)), groups = 16 * (1 + below(r, count / 16));
    float *out = buffer(r, groups, sizeof *out);
    r->kernels->scores->fold(floats(r, count, 5, 1), count, groups, out);
    record_floats(r, out, groups);
}

void check_mark(run *r)
{
    const size_t words = 1 + below(r, 16);
    const float *values = floats(r, 64 * words, 5, 1);
    uint64_t *bits = buffer(r, words, sizeof *bits);
    r->kernels->scores->mark(values, 64 * words, values[below(r, 64)], bits);
    record_words(r, bits, words * sizeof *bits);
}

void check_approx_mass(run *r)
{
    const size_t count = LK_CHUNK + 64 * below(r, 5);
    float *scores = floats(r, count, 5, 1);
    for (size_t i = 0; i < count; i++)
        scores[i] = scores[i] > 20 ? 20 : scores[i];
    const float rate = 2 * (float)random_uniform(&r->random);
    const float threshold = 20 - 40 * (float)random_uniform(&r->random);
    const float offset = -2 - 20 * rate, top = 20 - 20 * (float)random_uniform(&r->random);
    const lk_score_range ranges[2] = {{threshold, top}, {threshold - 1, top + 1}};
    float sums[6] = {r->kernels->scores->approx_mass(scores, count, threshold, rate, offset)};
    r->kernels->scores->approx_moments(scores, threshold, rate, offset, sums + 1);
    r->kernels->scores->approx_ranges(scores, ranges, rate, offset, sums + 4);
    record_floats(r, sums, LK_COUNT(sums));
}

/* A chunk of any magnitude, and its best score. */
static float *random_chunk(run *r, float scale, float *best)
{
    float *scores = floats(r, LK_CHUNK, scale, below(r, 4) == 0);
    const float offset = below(r, 2) ? 0 : 100 * scale * random_normal(&r->random);
    *best = -4e29f;
    for (size_t i = 0; i < LK_CHUNK; i++) {
        scores[i] += offset;
        *best = fmaxf(*best, lk_score_normalize(scores[i]));
    }
    return scores;
}

void check_weights(run *r)
{
    const float scale = ldexpf(1, (int)below(r, 60) - 30);
    const float temperature =
        scale * ldexpf((float)random_uniform(&r->random), 3 - (int)below(r, 8));
    float best;
    const float *scores = random_chunk(r, scale, &best);
    const lk_weigher weigher = lk_weigher_make(temperature, best);
    const uint64_t mass = r->kernels->scores->mass(scores, &weigher);
    record_words(r, &mass, sizeof mass);

    const size_t count = 1 + below(r, LK_CHUNK), room = lk_round_up(count, 16);
    uint32_t *keys = buffer(r, room, sizeof *keys);
    uint64_t *weights = buffer(r, room, sizeof *weights);
    for (size_t i = 0; i < count; i++)
        keys[i] = lk_score_key(isnan(scores[i]) ? best : lk_score_normalize(scores[i]));
    r->kernels->scores->weigh(keys, count, &weigher, weights);
    record_words(r, weights, count * sizeof *weights);
}
