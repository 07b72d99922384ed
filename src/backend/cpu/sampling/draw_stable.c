#include "backend/cpu/sampling/draw.h"

#include "rules/draw.h"

/* Solves weight = LK_WEIGHT_ONE * exp((score - best) / temperature), and moves to one `side` by
 * three margins: 1e-5 nats, far above the weights' error of 2e-7; a unit of fixed point for the
 * truncation of each of the two scores; and one ulp for the rounding to f32. */
static float score_beside(const lk_row_draw *d, uint64_t weight, int side)
{
    const double nats = log((double)LK_WEIGHT_ONE / (double)weight) - side * 1e-5;
    const double temperature = lk_temperature_clamp(d->params->temperature);
    const double score = d->scores->best - nats * temperature + side * 2.0 / d->weigher.scale;
    return lk_key_score(lk_score_key((float)score) + (uint32_t)side);
}

float lk_weight_threshold(const lk_row_draw *d, uint64_t weight)
{
    return weight ? score_beside(d, weight, -1) : -INFINITY;
}

float lk_sure_threshold(const lk_row_draw *d, uint64_t weight)
{
    return fminf(score_beside(d, weight, 1), d->scores->best);
}

static uint64_t sum_of(const uint64_t *running, size_t first, size_t end)
{
    return running[end - 1] - (first ? running[first - 1] : 0);
}

/* Descends the binary tree of ids; only a bit at which they differ takes a random number. More mass
 * on a side never turns the draw away from it, so if both extremes agree, all between do. */
int32_t lk_stable_draw(const lk_row_draw *d, const uint64_t *least, const uint64_t *most)
{
    const lk_sample_params *p = d->params;
    const uint32_t *ids = d->list->ids;
    size_t first = 0, end = d->list->count;
    while (end - first > 1) {
        const uint32_t bit = 31 - (uint32_t)__builtin_clz(ids[first] ^ ids[end - 1]);
        size_t split = first;
        for (size_t size = end - first; size > 1; size -= size / 2)
            split += ids[split + size / 2] >> bit & 1 ? 0 : size / 2;
        split++;
        const uint64_t random = lk_draw_bits(p->seed, p->position, p->stream, bit);
        const uint64_t light = sum_of(least, first, split), heavy = sum_of(most, first, split);
        const int right = lk_draw_goes_right(random, heavy, heavy + sum_of(least, split, end));
        if (right != lk_draw_goes_right(random, light, light + sum_of(most, split, end)))
            return LK_UNDECIDED;
        first = right ? split : first;
        end = right ? end : split;
    }
    return (int32_t)ids[first];
}
