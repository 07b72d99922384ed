/* The fast path of the stable draw, without a pass of integer weights over the row. Each chunk's
 * mass is approximated in f32, with an error bound. Top-p's cutoff is only bracketed, by the tokens
 * that are surely kept and those that are possibly kept. Nearly always both give the same token. */
#include "backend/cpu/sampling/draw.h"

#include "base/memory.h"

/* An approximate mass is within 2^-ERROR_BITS = 1.22e-4 of the integer weights' sum, relatively. An
 * exponent that is off by d makes a term off by d ln 2, and the errors add up to 9.1e-5:
 * - 7.5e-5 from the cubic of lk_exp2_rough().
 * - 1.1e-5 from the weights' fixed point. It truncates the score and the best score, each by less
 *   than 2^(shift - 25) in the exponent: 2^(MAX_SHIFT - 24) ln 2 in all.
 * - 3.2e-6 from the f32 exponent, which lies from -47 to -2. Rounding `rate` moves it by up to
 *   45 * 2^-24, and rounding the FMA by 2^-19. The rounding of `offset` cancels in `unit`.
 * - 1.2e-6 from a chunk's sum, in which a term passes 15 + 4 additions of error 2^-24.
 * - 2e-7 from the weights' own polynomial, gap and rate. */
#define ERROR_BITS 13
#define MAX_SHIFT 8

/* These affect only speed. A row is *peaked*, and its top-p is listed, if each token that is kept
 * weighs at least 1 / PEAKED_RATIO of all that is dropped. */
#define PEAKED_RATIO 2048
#define BISECTIONS 4
#define MAX_PASSES 6

typedef struct approximation {
    const lk_row_draw *draw;
    float rate, offset; /* a score's term is 2^(score * rate + offset) */
    double unit;        /* the weight of a term of 1 */
} approximation;

/* The tokens that score `threshold` or more, and their approximate mass. */
typedef struct top_set {
    float threshold;
    float *sums; /* [chunks], of terms */
    double mass;
} top_set;

typedef struct interval {
    uint64_t least, most;
} interval;

static approximation approximation_of(const lk_row_draw *d)
{
    const float rate = (float)(M_LOG2E / lk_temperature_clamp(d->params->temperature));
    const double top = (double)d->scores->best * rate;
    const float offset = (float)(-2 - top); /* exponents stay below -1 after rounding */
    return (approximation){d, rate, offset, (double)LK_WEIGHT_ONE / exp2(top + offset)};
}

static float approx_mass(const approximation *a, const float *values, size_t count, float threshold)
{
    return a->draw->scores->kernels->approx_mass(values, count, lk_raw_threshold(threshold),
                                                 a->rate, a->offset);
}

static void approx_top_set(const approximation *a, float threshold, top_set *s)
{
    const lk_scores *scores = a->draw->scores;
    lk_shortlist *list = a->draw->list;
    double sum = 0;
    lk_shortlist_chunks(list, scores, threshold);
    memset(s->sums, 0, scores->chunks * sizeof *s->sums);
    for (size_t i = 0; i < list->count; i++) {
        _Alignas(LK_CACHE_LINE) float buffer[LK_CHUNK];
        const size_t chunk = list->ids[i] / LK_CHUNK;
        s->sums[chunk] =
            approx_mass(a, lk_scores_chunk(scores, chunk, buffer), LK_CHUNK, threshold);
        sum += s->sums[chunk];
    }
    *s = (top_set){threshold, s->sums, sum * a->unit};
}

/* Bounds on the exact mass. Each weight, `approx` and its error term are truncated by less
 * than 1. */
static interval bounds(uint64_t approx, size_t tokens)
{
    const uint64_t error = (approx >> ERROR_BITS) + tokens + 2;
    return (interval){approx > error ? approx - error : 0, approx + error};
}

static interval chunk_bounds(const approximation *a, float sum)
{
    return bounds((uint64_t)(int64_t)(sum * a->unit), LK_CHUNK);
}

static interval set_bounds(const approximation *a, const top_set *s)
{
    return bounds((uint64_t)s->mass, a->draw->scores->vocab);
}

/* The draw from a weighed list, whose cutoff lies between these two. */
static int32_t draw_between_cutoffs(const lk_row_draw *d, lk_cutoff sure, lk_cutoff possible)
{
    const lk_shortlist list = *d->list;
    interval sum = {0, 0};
    for (size_t i = 0; i < list.count; i++) {
        const uint64_t weight = list.weights[i];
        list.scratch.weights[i] = sum.least +=
            weight * (uint64_t)lk_cutoff_admits(&sure, list.keys[i]);
        list.weights[i] = sum.most += weight * (uint64_t)lk_cutoff_admits(&possible, list.keys[i]);
    }
    return lk_stable_draw(d, list.scratch.weights, list.weights);
}

static lk_cutoff cutoff_of(const top_set *s)
{
    return (lk_cutoff){lk_score_key(lk_score_normalize(s->threshold)), SIZE_MAX};
}

/* Draws a chunk by the approximate masses, then a token in it by exact weights. */
static int32_t draw_between_sets(const approximation *a, const top_set *sure,
                                 const top_set *possible)
{
    const lk_row_draw *d = a->draw;
    const lk_shortlist list = *d->list;
    interval sum = {0, 0};
    size_t count = 0;
    for (size_t chunk = 0, chunks = d->scores->chunks; chunk < chunks; chunk++) {
        if (possible->sums[chunk] == 0)
            continue;
        list.ids[count] = (uint32_t)(chunk * LK_CHUNK);
        list.scratch.weights[count] = sum.least += chunk_bounds(a, sure->sums[chunk]).least;
        list.weights[count++] = sum.most += chunk_bounds(a, possible->sums[chunk]).most;
    }
    d->list->count = count;
    const int32_t first = lk_stable_draw(d, list.scratch.weights, list.weights);
    if (first == LK_UNDECIDED)
        return first;
    lk_shortlist_chunk(d->list, d->scores, (size_t)first / LK_CHUNK);
    (void)lk_shortlist_weigh(d->list, d->scores, &d->weigher);
    return draw_between_cutoffs(d, cutoff_of(sure), cutoff_of(possible));
}

static int32_t draw_from_list(const lk_row_draw *d, float threshold, interval goal)
{
    lk_shortlist *list = d->list;
    lk_shortlist_above(list, d->scores, threshold);
    if (lk_shortlist_weigh(list, d->scores, &d->weigher) < goal.most)
        return LK_UNDECIDED;
    const lk_cutoff sure = lk_mass_cutoff(list, list->keys, goal.least);
    return draw_between_cutoffs(d, sure, lk_mass_cutoff(list, list->keys, goal.most));
}

/* The maxima are distinct tokens, so in a peaked row they give a close threshold cheaply. Their
 * long sum can exceed the error bound, which is safe: draw_from_list() checks exact weights. */
static int maxima_reach(const approximation *a, float threshold, uint64_t goal)
{
    const lk_scores *scores = a->draw->scores;
    const double mass = approx_mass(a, scores->maxima, scores->maxima_count, threshold) * a->unit;
    return bounds((uint64_t)mass, scores->maxima_count).least >= goal;
}

static float raise_by_maxima(const approximation *a, float low, uint64_t goal)
{
    float high = a->draw->scores->best;
    for (int turn = 0; turn < BISECTIONS; turn++) {
        const float middle = (low + high) / 2;
        *(maxima_reach(a, middle, goal) ? &low : &high) = middle;
    }
    return low;
}

/* The log-odds of lying below a threshold with `mass` above it; nearly linear in a flat row. */
static double log_odds(double mass, double total)
{
    return log((total - mass) / mass);
}

/* For a flat row: narrows the bracket around the cutoff by the secant method, until both of its
 * ends draw the same token. `possible` starts as the whole row. */
static int32_t draw_by_bracket(const approximation *a, top_set possible, float threshold,
                               interval goal)
{
    const lk_row_draw *d = a->draw;
    const size_t chunks = d->scores->chunks;
    const double total = possible.mass, nearest = ldexp(total, 2 - ERROR_BITS);
    top_set sure = {INFINITY, memset(possible.sums + chunks, 0, chunks * sizeof(float)), 0};
    top_set next = {.sums = sure.sums + chunks}, last = {0};
    double slope = 1 / (double)lk_temperature_clamp(d->params->temperature);

    for (int pass = 0; pass < MAX_PASSES; pass++) {
        approx_top_set(a, threshold, &next);
        const interval mass = set_bounds(a, &next);
        if (!pass && mass.least >= goal.most)
            return draw_from_list(d, threshold, goal);
        const double odds = log_odds(next.mass, total);
        if (pass)
            slope = (odds - log_odds(last.mass, total)) / (threshold - last.threshold);
        last = next;

        top_set *side = mass.most < goal.least ? &sure : mass.least >= goal.most ? &possible : NULL;
        if (side) {
            next = *side;
            *side = last;
        }
        const int32_t token = pass ? draw_between_sets(a, &sure, &possible) : LK_UNDECIDED;
        if (token != LK_UNDECIDED)
            return token;

        /* Aim just past the cutoff, on the bracket's farther side, by at least 4 error bounds. */
        const double below = (double)goal.least - sure.mass;
        const double above = possible.mass - (double)goal.most;
        const double aim = below > above ? (double)goal.least - fmax(below / 16, nearest)
                                         : (double)goal.most + fmax(above / 16, nearest);
        const float high = fminf(sure.threshold, d->scores->best);
        threshold += (float)((log_odds(aim, total) - odds) / slope);
        if (!(threshold > possible.threshold && threshold < high)) /* or NaN */
            threshold = (possible.threshold + high) / 2;
    }
    return LK_UNDECIDED;
}

int32_t lk_draw_fast(const lk_row_draw *d)
{
    if (d->weigher.shift > MAX_SHIFT)
        return LK_UNDECIDED;
    const approximation a = approximation_of(d);
    const float top_p = d->params->top_p;
    top_set all = {.sums = (float *)d->list->spare};
    approx_top_set(&a, lk_weight_threshold(d, 1), &all);
    if (top_p >= 1)
        return draw_between_sets(&a, &all, &all);

    const interval total = set_bounds(&a, &all);
    const interval goal = {lk_share_of_mass(top_p, total.least),
                           lk_share_of_mass(top_p, total.most)};
    const float low = lk_weight_threshold(d, (total.most - goal.most) / PEAKED_RATIO + 1);
    if (maxima_reach(&a, low, goal.most))
        return draw_from_list(d, raise_by_maxima(&a, low, goal.most), goal);
    return draw_by_bracket(&a, all, low, goal);
}
