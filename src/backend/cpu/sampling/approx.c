#include "backend/cpu/sampling/approx.h"

#include "base/memory.h"

lk_approx lk_approx_of(const lk_row_draw *d)
{
    const float rate = (float)(M_LOG2E / lk_temperature_clamp(d->params->temperature));
    const double top = (double)d->scores->best * rate;
    const float offset = (float)(-2 - top); /* exponents stay below -1 after rounding */
    return (lk_approx){d, rate, offset, (double)LK_WEIGHT_ONE / exp2(top + offset)};
}

float lk_approx_sum(const lk_approx *a, const float *values, size_t count, float threshold)
{
    return a->draw->scores->kernels->approx_mass(values, count, lk_raw_threshold(threshold),
                                                 a->rate, a->offset);
}

/* Empties the sets, and lists the chunks that the last one reaches. Returns their number. */
static size_t start_pass(const lk_approx *a, lk_score_set *sets, size_t count)
{
    for (size_t i = 0; i < count; i++)
        memset(sets[i].sums, 0, a->draw->scores->chunks * sizeof(float));
    lk_shortlist_chunks(a->draw->list, a->draw->scores, sets[count - 1].range.low);
    return a->draw->list->count;
}

static void add_up(const lk_approx *a, lk_score_set *set)
{
    double sum = 0;
    for (size_t chunk = 0; chunk < a->draw->scores->chunks; chunk++)
        sum += set->sums[chunk];
    set->mass = sum * a->unit;
}

void lk_approx_set(const lk_approx *a, lk_score_set *set)
{
    const float threshold = set->range.low;
    _Alignas(LK_CACHE_LINE) float buffer[LK_CHUNK];
    for (size_t i = 0, count = start_pass(a, set, 1); i < count; i++) {
        const size_t chunk = a->draw->list->ids[i] / LK_CHUNK;
        const float *values = lk_scores_chunk(a->draw->scores, chunk, buffer);
        set->sums[chunk] = lk_approx_sum(a, values, LK_CHUNK, threshold);
    }
    add_up(a, set);
}

/* In bits: relative errors of 9.1e-5 in the weights move the mean by at most that share of the
 * deviation. The rest is less than 2^-LK_ERROR_BITS: rounding in the two sums adds 2.4e-6 of a mean
 * exponent, which is at least -21; a gap is off by 2.2e-5; and the deviation by 0.1. */
lk_spread lk_approx_spread(const lk_approx *a, lk_score_set *all, size_t stride)
{
    const lk_scores *scores = a->draw->scores;
    _Alignas(LK_CACHE_LINE) float buffer[LK_CHUNK];
    double first = 0, second = 0;
    for (size_t i = 0, count = start_pass(a, all, 1); i < count; i += stride) {
        const size_t chunk = a->draw->list->ids[i] / LK_CHUNK;
        float sums[3];
        scores->kernels->approx_moments(lk_scores_chunk(scores, chunk, buffer),
                                        lk_raw_threshold(all->range.low), a->rate, a->offset, sums);
        all->sums[chunk] = sums[0];
        first += sums[1];
        second += sums[2];
    }
    add_up(a, all);
    const double exponent = first * a->unit / all->mass, mean = (exponent - a->offset) / a->rate;
    const double deviation = sqrt(fmax(second * a->unit / all->mass - exponent * exponent, 0));
    return (lk_spread){mean, deviation / a->rate, ldexp(deviation + 1, -LK_ERROR_BITS) / a->rate};
}

void lk_approx_pair(const lk_approx *a, lk_score_set sets[2])
{
    const lk_scores *scores = a->draw->scores;
    const lk_score_range ranges[2] = {{lk_raw_threshold(sets[0].range.low), sets[0].range.high},
                                      {lk_raw_threshold(sets[1].range.low), sets[1].range.high}};
    _Alignas(LK_CACHE_LINE) float buffer[LK_CHUNK];
    for (size_t i = 0, count = start_pass(a, sets, 2); i < count; i++) {
        const size_t chunk = a->draw->list->ids[i] / LK_CHUNK;
        float sums[2];
        scores->kernels->approx_ranges(lk_scores_chunk(scores, chunk, buffer), ranges, a->rate,
                                       a->offset, sums);
        sets[0].sums[chunk] = sums[0];
        sets[1].sums[chunk] = sums[1];
    }
    add_up(a, &sets[0]);
    add_up(a, &sets[1]);
}

/* Each weight, `approx` and its error term are truncated by less than 1. */
lk_interval lk_mass_bounds(double approx, size_t tokens)
{
    const uint64_t mass = (uint64_t)approx, error = (mass >> LK_ERROR_BITS) + tokens + 2;
    return (lk_interval){mass > error ? mass - error : 0, mass + error};
}

static uint64_t weight_within(lk_key_range *range, uint32_t key, uint64_t weight)
{
    return weight * (uint64_t)(lk_cutoff_admits(&range->cutoff, key) & (key <= range->top));
}

int32_t lk_draw_between_keys(const lk_row_draw *d, lk_key_range sure, lk_key_range possible)
{
    const lk_shortlist list = *d->list;
    lk_interval sum = {0, 0};
    for (size_t i = 0; i < list.count; i++) {
        const uint64_t weight = list.weights[i];
        list.scratch.weights[i] = sum.least += weight_within(&sure, list.keys[i], weight);
        list.weights[i] = sum.most += weight_within(&possible, list.keys[i], weight);
    }
    return lk_stable_draw(d, list.scratch.weights, list.weights);
}

static lk_key_range keys_of(lk_score_range range)
{
    return (lk_key_range){{lk_score_key(lk_score_normalize(range.low)), SIZE_MAX},
                          lk_score_key(lk_score_normalize(range.high))};
}

int32_t lk_draw_between_sets(const lk_approx *a, const lk_score_set *sure,
                             const lk_score_set *possible)
{
    const lk_row_draw *d = a->draw;
    const lk_shortlist list = *d->list;
    lk_interval sum = {0, 0};
    size_t count = 0;
    for (size_t chunk = 0, chunks = d->scores->chunks; chunk < chunks; chunk++) {
        if (possible->sums[chunk] == 0)
            continue;
        list.ids[count] = (uint32_t)(chunk * LK_CHUNK);
        list.scratch.weights[count] = sum.least +=
            lk_mass_bounds(sure->sums[chunk] * a->unit, LK_CHUNK).least;
        list.weights[count++] = sum.most +=
            lk_mass_bounds(possible->sums[chunk] * a->unit, LK_CHUNK).most;
    }
    d->list->count = count;
    const int32_t first = lk_stable_draw(d, list.scratch.weights, list.weights);
    if (first == LK_UNDECIDED)
        return first;
    lk_shortlist_chunk(d->list, d->scores, (size_t)first / LK_CHUNK);
    (void)lk_shortlist_weigh(d->list, d->scores, &d->weigher);
    return lk_draw_between_keys(d, keys_of(sure->range), keys_of(possible->range));
}
