/* What a step costs by its number of inputs, learned from the steps that run.
 *
 *     log(seconds) = level + log(1 + slope * (inputs - 1)) + residuals[inputs]
 *
 * The level follows the machine's load and the contexts' length within a few steps, and no decision
 * depends on it. The slope carries over to sizes that have not run. The residuals learn the
 * kernels' tiles. Both drift back to the device's prior, so that a size that once was slow is tried
 * again. */
#ifndef LK_ENGINE_DRAFT_COST_H
#define LK_ENGINE_DRAFT_COST_H

#include <stddef.h>

#define LK_MAX_DRAFT_INPUTS 64 /* in a step with drafts; a larger batch has no room to spare */

typedef struct lk_step_cost {
    double prior_slope;
    int learns, has_level;
    double level, slope;
    double mean_leverage;
    double residuals[LK_MAX_DRAFT_INPUTS + 1]; /* the first is what a window saves */
} lk_step_cost;

/* In units of a step of one input. `windowed`: as one of a window of steps. */
double lk_cost_of(const lk_step_cost *cost, size_t inputs, int windowed);

/* The probability at which a draft about pays beside that many rows. */
double lk_cost_break_even(const lk_step_cost *cost, size_t rows);

/* That unit in seconds; 0 until a step has been observed. */
double lk_cost_unit(const lk_step_cost *cost);

/* For every step, also one that is not observed because drafts seem too dear. */
void lk_cost_drift(lk_step_cost *cost);

void lk_cost_observe(lk_step_cost *cost, size_t inputs, int windowed, double seconds);

#endif
