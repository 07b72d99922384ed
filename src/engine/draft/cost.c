#include "engine/draft/cost.h"

#include <math.h>

/* The shares of an error that each term takes up, and that a step takes back toward the prior. They
 * change only how soon the drafts find their best length. */
#define LEVEL_RATE 0.25
#define RESIDUAL_RATE 0.05
#define DRIFT 0.002
/* A larger error is a new plan, another process or a caller that was away. */
#define LARGEST_ERROR 0.2

static double smooth_cost(const lk_step_cost *cost, size_t inputs)
{
    return 1 + cost->slope * (double)(inputs - 1);
}

double lk_cost_of(const lk_step_cost *cost, size_t inputs, int windowed)
{
    return smooth_cost(cost, inputs) *
           exp(cost->residuals[inputs] + (windowed ? cost->residuals[0] : 0));
}

double lk_cost_break_even(const lk_step_cost *cost, size_t rows)
{
    return (double)rows * cost->slope / smooth_cost(cost, rows);
}

double lk_cost_unit(const lk_step_cost *cost)
{
    return cost->has_level ? exp(cost->level) : 0;
}

void lk_cost_drift(lk_step_cost *cost)
{
    cost->slope = fmin(cost->slope * pow(cost->prior_slope / cost->slope, DRIFT), 1);
    for (size_t i = 0; i <= LK_MAX_DRAFT_INPUTS; i++)
        cost->residuals[i] *= 1 - DRIFT;
}

void lk_cost_observe(lk_step_cost *cost, size_t inputs, int windowed, double seconds)
{
    if (!(seconds > 0))
        return;
    /* The derivative of the log cost by the log slope. Its mean goes into the level. */
    const double leverage = 1 - 1 / smooth_cost(cost, inputs);
    const double whole_error = log(seconds / lk_cost_of(cost, inputs, windowed)) - cost->level;
    if (!cost->has_level || whole_error < -4 * LARGEST_ERROR) { /* the first steps are cold */
        cost->level += whole_error;
        cost->mean_leverage = leverage;
        cost->has_level = 1;
        return;
    }
    const double error = fmax(fmin(whole_error, LARGEST_ERROR), -LARGEST_ERROR);
    cost->level += LEVEL_RATE * error;
    if (!cost->learns)
        return;
    cost->slope *= exp(error * (leverage - cost->mean_leverage));
    cost->mean_leverage += LEVEL_RATE * (leverage - cost->mean_leverage);
    cost->residuals[windowed ? 0 : inputs] += RESIDUAL_RATE * error;
}
