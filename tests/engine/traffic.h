/* Sends jobs through an engine at random times, cancels some, and holds each to what it gives
 * alone. All of that also happens between a submit and its collect, and inside callbacks. */
#ifndef TESTS_ENGINE_TRAFFIC_H
#define TESTS_ENGINE_TRAFFIC_H

#include "guessers.h"
#include "job.h"

/* What really happened, so that a test can tell that it was not idle. */
typedef struct traffic_counts {
    size_t results, tokens; /* that were compared */
    size_t cut;             /* results that were cancelled after a token */
    size_t forced, searches, scorings;
    size_t shared_tokens; /* that a callback got while several sequences ran */
    size_t cached_tokens, preemptions;
    size_t growths; /* of the cache, when it had tokens */
    size_t failed_steps;
    size_t drafts, accepted[GUESSERS]; /* fed, and accepted by the results that were compared */
    size_t accepted_under_guards, accepted_in_branches, spellings;
    size_t draft_model_steps[DRAFT_MODEL_KINDS];
} traffic_counts;

/* `oversized` is NULL, or the one job that may be too large for the cache. In a `rush` all jobs
 * arrive at once, few are cancelled and no step fails, so the cache is at its fullest. Adds to
 * `counts`. */
void traffic_run(const subject *s, rig_limits limits, draft_model_kind draft_model, const job *jobs,
                 size_t count, const job *oversized, bool rush, uint64_t random,
                 traffic_counts *counts);

#endif
