/* The results of a request or of lk_generate(), which grow as tokens arrive. */
#ifndef LK_ENGINE_RESULTS_H
#define LK_ENGINE_RESULTS_H

#include "rules/sequence.h"

/* A public result with the arrays that it owns. */
typedef struct lk_owned_result {
    lk_result result;
    int32_t *tokens;
    float *logprobs;
    int32_t *top_ids;
    float *top_logprobs;
    size_t token_capacity, logprob_capacity, top_id_capacity, top_logprob_capacity;
    char *message;
} lk_owned_result;

struct lk_results {
    lk_timings timings;
    size_t count; /* that the caller sees */
    size_t room, per_prompt;
    int sparse;        /* beam search: results after a prompt's first are dropped unless filled */
    size_t visited;    /* there, those that lk_results_next() has passed */
    size_t unfinished; /* requests that have yet to fill theirs */
    int cancelled;     /* so no callback is to hear of them */
    lk_owned_result owned[];
};

/* Makes the running results of that many prompts. NULL when out of memory. */
lk_results *lk_results_create(size_t prompts, const lk_generate_params *params);

/* Valid until lk_results_next() reaches the prompt. */
static inline lk_owned_result *lk_results_at(lk_results *results, size_t prompt, size_t index)
{
    return &results->owned[prompt * results->per_prompt + index];
}

/* For searches: moves the next result in order over any dropped ones, and shows it to the caller.
 * NULL if there is none, or its search has not ended. */
lk_result *lk_results_next(lk_results *results);

/* Passes a sample's result to the callback, and applies the action that it returns. For searches it
 * passes the results that are next in order instead. */
void lk_results_report(lk_results *results, lk_result *result, const lk_generate_params *params);

/* Gives a result `count` tokens and log-probabilities, to be filled in. */
lk_status lk_result_resize(lk_owned_result *owned, size_t count);

/* Appends the token, as many alternatives as the result keeps, and if `logprobs` its own. */
lk_status lk_result_append(lk_owned_result *owned, const lk_step_result *chosen, int logprobs);

/* Ends a result with `status` and the thread's message. */
void lk_result_fail(lk_owned_result *owned, lk_status status);

/* Ends what still runs, and gives the call's status: `status` if that is an error, else that of the
 * first result that failed. */
lk_status lk_results_close(lk_results *results, lk_status status);

#endif
