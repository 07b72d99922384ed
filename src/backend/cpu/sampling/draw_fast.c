/* The fast path of the stable draw, without a pass of integer weights over the row. Each chunk's
 * mass is approximated in f32, with an error bound. A filter's cutoff is only bracketed, by the
 * tokens that are surely kept and those that are possibly kept. Nearly always both give one token.
 */
#include "backend/cpu/sampling/approx.h"

#include "base/memory.h"

/* These affect only speed. A row is *peaked*, and its kept set is listed, if each token that is
 * kept weighs at least 1 / PEAKED_RATIO of all that is dropped. */
#define PEAKED_RATIO 2048
#define BISECTIONS 4
#define MAX_PASSES 8
#define SAMPLE_STRIDE 8

/* Top-p keeps the scores from a threshold up. Typical-p keeps those within a distance of their
 * mean, and its threshold is the lower end of that range. */
typedef struct search {
    lk_approx approx;
    const lk_spread *typical; /* or NULL */
    lk_score_set all;         /* the tokens that have a weight */
    lk_interval goal;         /* the mass at the cutoff */
} search;

/* The sums of up to 5 sets share the list's spare array. */
static lk_score_set set_at(const lk_row_draw *d, size_t index, float threshold)
{
    return (lk_score_set){
        {threshold, INFINITY}, (float *)d->list->spare + index * d->scores->chunks, 0};
}

/* ---- Peaked rows ---- */

static lk_key_range top_p_range(const lk_shortlist *list, uint64_t goal)
{
    return (lk_key_range){lk_mass_cutoff(list, list->keys, goal), UINT32_MAX};
}

static int32_t draw_top_p_from_list(const search *s, float threshold)
{
    const lk_row_draw *d = s->approx.draw;
    lk_shortlist_above(d->list, d->scores, threshold);
    if (lk_shortlist_weigh(d->list, d->scores, &d->weigher) < s->goal.most)
        return LK_UNDECIDED;
    const lk_key_range sure = top_p_range(d->list, s->goal.least);
    return lk_draw_between_keys(d, sure, top_p_range(d->list, s->goal.most));
}

/* What typical-p keeps of a list whose keys are its inverted gaps, if `mean` is such a key too. */
static lk_key_range typical_range(const lk_shortlist *list, uint32_t mean, uint64_t goal)
{
    for (size_t i = 0; i < list->count; i++)
        list->spare[i] = lk_nearness(list->keys[i], mean);
    const uint32_t distance = ~lk_mass_cutoff(list, list->spare, goal).key;
    return (lk_key_range){{mean - (uint32_t)lk_min(distance, mean), SIZE_MAX},
                          mean + (uint32_t)lk_min(distance, ~mean)};
}

static uint32_t inverted_gap(const search *s, double score)
{
    const double gap = (s->approx.draw->scores->best - score) * s->approx.rate;
    return ~(uint32_t)ldexp(fmax(gap, 0), 25);
}

/* Both ends of the kept range move one way with the mean. So its two extremes bound the kept set.
 */
static int32_t draw_typical_from_list(const search *s, float threshold)
{
    const lk_row_draw *d = s->approx.draw;
    lk_shortlist *list = d->list;
    lk_shortlist_above(list, d->scores, threshold);
    if (lk_shortlist_weigh(list, d->scores, &d->weigher) < s->goal.most)
        return LK_UNDECIDED;
    for (size_t i = 0; i < list->count; i++)
        list->keys[i] = ~lk_gap_q25(&d->weigher, lk_key_score(list->keys[i]));
    const uint32_t low = inverted_gap(s, s->typical->mean - s->typical->error),
                   high = inverted_gap(s, s->typical->mean + s->typical->error);
    lk_key_range sure = typical_range(list, high, s->goal.least),
                 possible = typical_range(list, low, s->goal.most);
    sure.top = typical_range(list, low, s->goal.least).top;
    possible.top = typical_range(list, high, s->goal.most).top;
    return lk_draw_between_keys(d, sure, possible);
}

/* The maxima are distinct tokens, so in a peaked row they give a close threshold cheaply. Their
 * long sum can exceed the error bound, which is safe, as a list's exact weights are checked. */
static uint64_t mass_of_maxima(const search *s, float threshold)
{
    const lk_scores *scores = s->approx.draw->scores;
    const float sum = lk_approx_sum(&s->approx, scores->maxima, scores->maxima_count, threshold);
    return lk_mass_bounds(sum * s->approx.unit, scores->maxima_count).least;
}

static float raise_by_maxima(const search *s, float low)
{
    float high = s->approx.draw->scores->best;
    for (int turn = 0; turn < BISECTIONS; turn++) {
        const float middle = (low + high) / 2;
        *(mass_of_maxima(s, middle) >= s->goal.most ? &low : &high) = middle;
    }
    return low;
}

/* ---- Flat rows ---- */

/* Gives two sets, between which lies what the filter keeps for some goal. They differ under
 * typical-p, which has its range around the true mean. */
static void measure(const search *s, float threshold, lk_score_set sets[2])
{
    const lk_row_draw *d = s->approx.draw;
    sets[0] = sets[1] = set_at(d, 3, fmaxf(threshold, s->all.range.low));
    if (!s->typical) {
        lk_approx_set(&s->approx, &sets[0]);
        sets[1] = sets[0];
        return;
    }
    const double mean = s->typical->mean;
    sets[0].range.high = (float)(2 * mean - threshold);
    const double radius = fmax(mean - threshold, sets[0].range.high - mean) + 2 * s->typical->error;
    sets[1] = set_at(d, 4, fmaxf((float)(mean - radius), s->all.range.low));
    sets[1].range.high = (float)(mean + radius);
    lk_approx_pair(&s->approx, sets);
}

static void copy_set(const search *s, lk_score_set *to, const lk_score_set *from)
{
    memcpy(to->sums, from->sums, s->approx.draw->scores->chunks * sizeof *to->sums);
    to->range = from->range;
    to->mass = from->mass;
}

/* The log-odds of lying outside a set with that mass; in a flat row nearly linear in its threshold.
 */
static double log_odds(const search *s, double mass)
{
    return log((s->all.mass - mass) / mass);
}

/* Narrows the bracket around the cutoff by the secant method, until both of its ends draw the same
 * token. If `lists`, the tokens from the first threshold up are few. */
static int32_t draw_by_bracket(const search *s, float threshold, double slope, int lists)
{
    const lk_approx *a = &s->approx;
    const lk_row_draw *d = a->draw;
    const lk_interval goal = s->goal;
    const double nearest = ldexp(s->all.mass, 2 - LK_ERROR_BITS);
    lk_score_set sure = set_at(d, 1, INFINITY), possible = set_at(d, 2, 0), next[2];
    memset(sure.sums, 0, d->scores->chunks * sizeof *sure.sums);
    copy_set(s, &possible, &s->all);
    float low = possible.range.low, high = s->typical ? (float)s->typical->mean : d->scores->best;
    double last_odds = 0, last_threshold = 0;

    for (int pass = 0; pass < MAX_PASSES; pass++) {
        if (!(threshold > low && threshold < high)) /* or NaN */
            threshold = (low + high) / 2;
        measure(s, threshold, next);
        if (lk_set_bounds(a, &next[0]).least >= goal.most) {
            if (lists && !pass)
                return (s->typical ? draw_typical_from_list
                                   : draw_top_p_from_list)(s, next[1].range.low);
            copy_set(s, &possible, &next[1]);
            low = threshold;
        } else if (lk_set_bounds(a, &next[1]).most < goal.least) {
            copy_set(s, &sure, &next[0]);
            high = threshold;
        }
        const int32_t token = pass ? lk_draw_between_sets(a, &sure, &possible) : LK_UNDECIDED;
        if (token != LK_UNDECIDED)
            return token;

        /* Aim just past the cutoff, on the bracket's farther side, by at least 4 error bounds. */
        const double odds = log_odds(s, next[0].mass);
        const double margin =
            nearest + next[1].mass - next[0].mass + fabs(next[0].mass - (double)goal.least) / 5;
        const double below = (double)goal.least - sure.mass,
                     above = possible.mass - (double)goal.most;
        const double aim = below > above ? (double)goal.least - margin : (double)goal.most + margin;
        slope = pass ? (odds - last_odds) / (threshold - last_threshold) : slope;
        last_odds = odds;
        last_threshold = threshold;
        threshold += (float)((log_odds(s, aim) - odds) / slope);
    }
    return LK_UNDECIDED;
}

/* ---- The filters ---- */

/* Sets the goal, and returns the threshold above which a peaked row has its cutoff. */
static float set_goal(search *s, float share)
{
    const lk_interval total = lk_set_bounds(&s->approx, &s->all);
    s->goal =
        (lk_interval){lk_share_of_mass(share, total.least), lk_share_of_mass(share, total.most)};
    return lk_weight_threshold(s->approx.draw, (total.most - s->goal.most) / PEAKED_RATIO + 1);
}

/* Starts from `low` if the maxima above it come near the goal, and else from a guess: the cutoff of
 * a logistic distribution with the row's mean and deviation. `odds` are that cutoff's. */
static int32_t draw_from_spread(const search *s, const lk_spread *spread, double odds, float low,
                                uint64_t maxima)
{
    const double scale = 0.56 * spread->deviation;
    const int peaked =
        maxima >= s->goal.most - s->goal.most / 8 && (!s->typical || low < spread->mean);
    return draw_by_bracket(s, peaked ? low : (float)(spread->mean - scale * log(odds)), 1.2 / scale,
                           peaked);
}

static int32_t draw_typical_p(search s, float share)
{
    const lk_spread spread = lk_approx_spread(&s.approx, &s.all, 1);
    const float low = set_goal(&s, share);
    s.typical = &spread;
    return draw_from_spread(&s, &spread, (1.0 + share) / (1.0 - share), low,
                            mass_of_maxima(&s, low));
}

static int32_t draw_top_p(const search *s, float share, float low)
{
    const uint64_t maxima = mass_of_maxima(s, low);
    if (maxima >= s->goal.most)
        return draw_top_p_from_list(s, raise_by_maxima(s, low));
    lk_score_set sample = set_at(s->approx.draw, 1, s->all.range.low);
    const lk_spread spread = lk_approx_spread(&s->approx, &sample, SAMPLE_STRIDE);
    return draw_from_spread(s, &spread, share / (1.0 - share), low, maxima);
}

int32_t lk_draw_fast(const lk_row_draw *d)
{
    const lk_sample_params *p = d->params;
    if (d->weigher.shift > LK_MAX_SHIFT || (p->typical_p < 1 && (p->top_p < 1 || p->min_p > 0)))
        return LK_UNDECIDED;
    search s = {lk_approx_of(d), .all = set_at(d, 0, lk_weight_threshold(d, 1))};
    if (p->typical_p < 1)
        return draw_typical_p(s, p->typical_p);
    if (p->top_p < 1 || p->min_p == 0)
        lk_approx_set(&s.approx, &s.all);
    const float low = p->top_p < 1 ? set_goal(&s, p->top_p) : 0;

    /* Min-p and top-p both keep the best tokens, so only the stricter one counts. */
    const uint64_t least = lk_min_p_weight(p->min_p);
    if (p->min_p > 0) {
        lk_score_set kept[2] = {set_at(d, 3, lk_sure_threshold(d, lk_max(least, 1))),
                                set_at(d, 4, lk_weight_threshold(d, lk_max(least, 1)))};
        lk_approx_pair(&s.approx, kept);
        if (p->top_p >= 1 || lk_set_bounds(&s.approx, &kept[1]).most < s.goal.least)
            return lk_draw_between_sets(&s.approx, &kept[0], &kept[1]);
        if (lk_set_bounds(&s.approx, &kept[0]).least < s.goal.most)
            return LK_UNDECIDED;
    }
    return p->top_p < 1 ? draw_top_p(&s, p->top_p, low)
                        : lk_draw_between_sets(&s.approx, &s.all, &s.all);
}
