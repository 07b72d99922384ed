/* Masses in f32, with an error bound, and the stable draw from a kept set that is known only to lie
 * between two others: the tokens that are surely kept, and those that are possibly kept. */
#ifndef LK_CPU_SAMPLING_APPROX_H
#define LK_CPU_SAMPLING_APPROX_H

#include "backend/cpu/sampling/draw.h"

/* An approximate mass is within 2^-LK_ERROR_BITS = 1.22e-4 of the integer weights' sum, relatively.
 * An exponent that is off by d makes a term off by d ln 2, and the errors add up to 9.1e-5:
 * - 7.5e-5 from the cubic of lk_exp2_rough().
 * - 1.1e-5 from the weights' fixed point. It truncates the score and the best score, each by less
 *   than 2^(shift - 25) in the exponent: 2^(LK_MAX_SHIFT - 24) ln 2 in all.
 * - 3.2e-6 from the f32 exponent, which lies from -47 to -2. Rounding `rate` moves it by up to
 *   45 * 2^-24, and rounding the FMA by 2^-19. The rounding of `offset` cancels in `unit`.
 * - 1.2e-6 from a chunk's sum, in which a term passes 15 + 4 additions of error 2^-24.
 * - 2e-7 from the weights' own polynomial, gap and rate. */
#define LK_ERROR_BITS 13
#define LK_MAX_SHIFT 8

typedef struct lk_approx {
    const lk_row_draw *draw;
    float rate, offset; /* a score's term is 2^(score * rate + offset) */
    double unit;        /* the weight of a term of 1 */
} lk_approx;

/* The tokens whose scores lie in a range, and their approximate mass. */
typedef struct lk_score_set {
    lk_score_range range;
    float *sums; /* [chunks], of terms */
    double mass;
} lk_score_set;

typedef struct lk_interval {
    uint64_t least, most;
} lk_interval;

/* The entries of a list that pass a cutoff, and have no greater key than `top`. */
typedef struct lk_key_range {
    lk_cutoff cutoff;
    uint32_t top;
} lk_key_range;

/* Of the scores of a row, by their weights. */
typedef struct lk_spread {
    double mean, deviation;
    double error; /* the mean, and any score's distance from it, are off by less than this */
} lk_spread;

lk_approx lk_approx_of(const lk_row_draw *d);

/* The sum of the terms of values[count] from `threshold` up. */
float lk_approx_sum(const lk_approx *a, const float *values, size_t count, float threshold);

/* Each of these is one pass over the row, and overwrites the list. They fill in the sums and the
 * mass of a set, whose range is given. The first two need one that is open above. With a `stride`
 * above 1, the second takes only a sample of the chunks. The last takes a set, and then one that
 * holds it. */
void lk_approx_set(const lk_approx *a, lk_score_set *set);
lk_spread lk_approx_spread(const lk_approx *a, lk_score_set *all, size_t stride);
void lk_approx_pair(const lk_approx *a, lk_score_set sets[2]);

/* Bounds on the exact mass of up to that many tokens. */
lk_interval lk_mass_bounds(double approx, size_t tokens);

static inline lk_interval lk_set_bounds(const lk_approx *a, const lk_score_set *set)
{
    return lk_mass_bounds(set->mass, a->draw->scores->vocab);
}

/* The draw from a weighed list, or LK_UNDECIDED. */
int32_t lk_draw_between_keys(const lk_row_draw *d, lk_key_range sure, lk_key_range possible);

/* Draws a chunk by the approximate masses, then a token in it by exact weights. */
int32_t lk_draw_between_sets(const lk_approx *a, const lk_score_set *sure,
                             const lk_score_set *possible);

#endif
