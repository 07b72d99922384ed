/* The exact path, on integer weights. Those cost far more than comparisons, so the filters first
 * become a score threshold, and only the tokens above it are listed and weighed. A threshold may
 * admit too many, never too few: the specification's filters then run on the list. */
#include "backend/cpu/sampling/draw.h"

#include "base/memory.h"
#include "rules/draw.h"

/* ---- Thresholds ---- */

/* Lists each chunk's mass under the id of its first token, and returns the sum. */
static uint64_t weigh_chunks(const lk_row_draw *d)
{
    const lk_scores *scores = d->scores;
    lk_shortlist *list = d->list;
    lk_shortlist_chunks(list, scores, lk_weight_threshold(d, 1));
    for (size_t i = 0; i < list->count; i++) {
        _Alignas(LK_CACHE_LINE) float buffer[LK_CHUNK];
        const float *chunk = lk_scores_chunk(scores, list->ids[i] / LK_CHUNK, buffer);
        list->weights[i] = scores->kernels->mass(chunk, &d->weigher);
    }
    return lk_shortlist_mass(list);
}

/* A score such that the tokens from there up weigh at least `goal` of the row's `total`. */
static float mass_threshold(const lk_row_draw *d, uint64_t goal, uint64_t total)
{
    /* Tokens this light cannot make up the rest of the total, even all together. */
    const float safe = lk_weight_threshold(d, (total - goal) / d->scores->vocab + 1);
    /* In a peaked row the maxima alone reach the goal, which gives a much closer bound. */
    lk_shortlist *list = d->list;
    lk_shortlist_maxima(list, d->scores, safe);
    if (lk_shortlist_weigh(list, d->scores, &d->weigher) < goal)
        return safe;
    return lk_key_score(lk_mass_cutoff(list, list->keys, goal).key);
}

/* ---- Filters, on a weighed list ---- */

static void apply_top_p(const lk_row_draw *d, uint64_t goal)
{
    lk_cutoff cutoff = lk_mass_cutoff(d->list, d->list->keys, goal);
    if (d->min_keep > 1) {
        const lk_cutoff least = lk_count_cutoff(d->list, d->list->keys, d->min_keep);
        if (least.key < cutoff.key || (least.key == cutoff.key && least.ties > cutoff.ties))
            cutoff = least;
    }
    lk_shortlist_keep(d->list, d->list->keys, cutoff);
}

/* Keeps the entries whose `spare` is not 0. */
static void keep_flagged(lk_shortlist *list)
{
    lk_shortlist_keep(list, list->spare, (lk_cutoff){0, 0});
}

static void apply_min_p(const lk_row_draw *d)
{
    lk_shortlist *list = d->list;
    const uint64_t least_weight = lk_min_p_weight(d->params->min_p);
    lk_cutoff least = {UINT32_MAX, 0}; /* the best token passes by its weight */
    if (d->min_keep > 1)
        least = lk_count_cutoff(list, list->keys, d->min_keep);
    for (size_t i = 0; i < list->count; i++)
        list->spare[i] = (uint32_t)(lk_cutoff_admits(&least, list->keys[i]) |
                                    (list->weights[i] >= least_weight));
    keep_flagged(list);
}

static void apply_typical_p(const lk_row_draw *d)
{
    lk_shortlist *list = d->list;
    uint32_t *nearness = list->spare;
    const uint64_t total = lk_shortlist_mass(list);
    lk_moment moment = {0, 0};
    for (size_t i = 0; i < list->count; i++) {
        nearness[i] = lk_gap_q25(&d->weigher, lk_key_score(list->keys[i]));
        lk_moment_add(&moment, list->weights[i], nearness[i]);
    }
    const uint32_t mean = lk_moment_mean(moment, total);
    for (size_t i = 0; i < list->count; i++)
        nearness[i] = lk_nearness(nearness[i], mean);

    lk_cutoff cutoff =
        lk_mass_cutoff(list, nearness, lk_share_of_mass(d->params->typical_p, total));
    cutoff.ties = SIZE_MAX;
    const uint32_t edge =
        d->min_keep > 1 ? lk_count_cutoff(list, nearness, d->min_keep).key : cutoff.key;
    if (edge < cutoff.key) {
        /* min_keep reaches past the cutoff. Among the tokens at its edge, rank decides. */
        for (size_t i = 0; i < list->count; i++)
            nearness[i] = nearness[i] > edge ? UINT32_MAX : nearness[i] == edge ? list->keys[i] : 0;
        cutoff = lk_count_cutoff(list, nearness, d->min_keep);
    }
    lk_shortlist_keep(list, nearness, cutoff);
}

/* Leaves the kept tokens in the list, weighed; but perhaps not those that score below `least`. */
static void filter(const lk_row_draw *d, size_t top_k, float least)
{
    const lk_sample_params *p = d->params;
    uint64_t goal = 0, mass;
    if (top_k) {
        lk_shortlist_top_k(d->list, d->scores, top_k, p->top_k_exact, least);
        mass = lk_shortlist_weigh(d->list, d->scores, &d->weigher);
        if (p->top_p < 1)
            goal = lk_share_of_mass(p->top_p, mass);
    } else {
        float threshold = lk_weight_threshold(d, lk_min_p_weight(p->min_p));
        if (p->top_p < 1) {
            const uint64_t total = weigh_chunks(d);
            goal = lk_share_of_mass(p->top_p, total);
            threshold = fmaxf(threshold, mass_threshold(d, goal, total));
        }
        threshold = fminf(threshold, lk_top_threshold(d->list, d->scores, d->min_keep));
        lk_shortlist_above(d->list, d->scores, fmaxf(threshold, least));
        mass = lk_shortlist_weigh(d->list, d->scores, &d->weigher);
    }
    if (goal && goal <= mass) /* else min-p has already cut higher */
        apply_top_p(d, goal);
    if (p->min_p > 0)
        apply_min_p(d);
    if (p->typical_p < 1)
        apply_typical_p(d);
}

/* ---- Draws. The list may also hold chunks, which are subtrees of the id tree. ---- */

/* `goal` is that of an inverse CDF; it becomes the goal within the entry drawn. */
static uint32_t draw_by_id(const lk_row_draw *d, uint64_t *goal)
{
    const lk_shortlist *list = d->list;
    if (d->params->draw == LK_DRAW_STABLE) {
        uint64_t *running = list->scratch.weights, total = 0;
        for (size_t i = 0; i < list->count; i++)
            running[i] = total += list->weights[i];
        return (uint32_t)lk_stable_draw(d, running, running);
    }
    size_t i = 0;
    while (list->weights[i] < *goal)
        *goal -= list->weights[i++];
    return list->ids[i];
}

static uint32_t draw_by_rank(const lk_shortlist *list, uint64_t goal)
{
    lk_cutoff cutoff = lk_mass_cutoff(list, list->keys, goal);
    size_t i = 0;
    while (list->keys[i] != cutoff.key || --cutoff.ties)
        i++;
    return list->ids[i];
}

/* Listing those takes less time than estimating their mass, unless top-p needs the whole row's. */
static int min_p_keeps_few(const lk_row_draw *d)
{
    const lk_sample_params *p = d->params;
    return p->min_p > 0 && p->top_p >= 1 &&
           lk_count_maxima(d->scores, lk_weight_threshold(d, lk_min_p_weight(p->min_p))) <=
               d->scores->maxima_count / 4;
}

int32_t lk_draw_token(const lk_scores *scores, lk_shortlist *list, const lk_sample_params *p,
                      double uniform, int want_kept)
{
    const lk_row_draw d = {scores, list, p, lk_weigher_make(p->temperature, scores->best),
                           (size_t)p->min_keep};
    const int by_rank = p->draw != LK_DRAW_STABLE && p->order == LK_ORDER_RANK;
    size_t top_k = p->top_k > 0 ? lk_max((size_t)p->top_k, d.min_keep) : 0;
    if (top_k >= scores->vocab)
        top_k = 0;

    if (!top_k && !want_kept && p->draw == LK_DRAW_STABLE && d.min_keep <= 1 &&
        !min_p_keeps_few(&d)) {
        const int32_t token = lk_draw_fast(&d);
        if (token != LK_UNDECIDED)
            return token;
    }
    if (top_k || p->top_p < 1 || p->min_p > 0 || p->typical_p < 1 || want_kept) {
        /* Tokens without weight change no draw. A row that is masked by a large number has many. */
        filter(&d, top_k, want_kept ? -INFINITY : lk_weight_threshold(&d, 1));
        uint64_t goal = lk_draw_goal(uniform, lk_shortlist_mass(list));
        return (int32_t)(by_rank ? draw_by_rank(list, goal) : draw_by_id(&d, &goal));
    }

    /* With no filter, only the part of the row that the draw falls in is listed. */
    const uint64_t total = weigh_chunks(&d);
    uint64_t goal = lk_draw_goal(uniform, total);
    if (by_rank)
        lk_shortlist_above(list, scores, mass_threshold(&d, goal, total));
    else
        lk_shortlist_chunk(list, scores, draw_by_id(&d, &goal) / LK_CHUNK);
    (void)lk_shortlist_weigh(list, scores, &d.weigher);
    return (int32_t)(by_rank ? draw_by_rank(list, goal) : draw_by_id(&d, &goal));
}
