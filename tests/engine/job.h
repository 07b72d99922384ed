/* A random piece of work for an engine, and what it gives alone on a cold one. */
#ifndef TESTS_ENGINE_JOB_H
#define TESTS_ENGINE_JOB_H

#include "subject.h"

enum { MAX_SCORED = 40, MAX_RESULTS = 6 };

/* All that lk_engine_add() must copy. */
typedef struct job_input {
    lk_prompt prompt;
    lk_sample_params sampling;
    int32_t ids[MODEL_CONTEXT], forced[MODEL_CONTEXT];
    int32_t eos[4], biased[4], banned[3];
    uint32_t biased_lengths[3], banned_lengths[2];
    float biases[3];
} job_input;

typedef enum job_kind { JOB_REQUEST, JOB_GENERATE, JOB_SCORE } job_kind;

typedef struct job {
    job_kind kind;
    job_input input;
    lk_generate_params params; /* without `on_result`, `cancelled` and `user` */
    lk_guard *guards[2];
    const char *pattern; /* of the first guard, or NULL */
    size_t stop_after;   /* tokens, at which a callback stops the first result; or 0 */
    int32_t scored[MAX_SCORED];
    size_t scored_count;

    lk_status want_status;
    lk_results *want; /* NULL for a scoring */
    float want_scores[MAX_SCORED];
} job;

/* Makes jobs[index], often from the prompt or a result of an earlier one, and runs it alone. */
void job_make(const subject *s, job *jobs, size_t index, uint64_t *random);
void job_free(job *j);

/* Replaces its guard on the text with one that has learnt nothing. */
void job_renew_guard(const subject *s, job *j);

/* What its on_result returns, unless that cancels. */
lk_action job_action(const job *j, const lk_result *result);

/* Its parameters, with an on_result that only returns that. */
lk_generate_params job_params(const job *j);

/* Adds a copy of its input, which is then overwritten. */
lk_status job_add(const job *j, lk_engine *engine, const lk_generate_params *params,
                  lk_request **request);

lk_status job_score(const job *j, lk_decoder *decoder, float scores[MAX_SCORED]);

/* The least cache, from `cache` up, in which it runs alone. See rig_limits. */
size_t job_least_cache(const subject *s, const job *j, size_t cache);

/* The tokens and log-probabilities of `got` are the first of `want`, bit for bit. */
void expect_prefix(const lk_result *got, const lk_result *want);

void expect_same_results(const lk_results *got, const lk_results *want);

#endif
