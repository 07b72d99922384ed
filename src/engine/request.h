/* Requests, and their tasks: what the scheduler runs. A task is one sample, one beam search or one
 * scoring. It has tokens that are known and tokens that are computed, and each step lets the second
 * catch up with the first. The logits of its last known token make a further one known. */
#ifndef LK_ENGINE_REQUEST_H
#define LK_ENGINE_REQUEST_H

#include "engine/decoder.h"
#include "engine/history.h"
#include "engine/results.h"
#include "rules/beam.h"

typedef struct lk_task lk_task;
typedef struct lk_step lk_step;

/* What differs between sampling, searching and scoring. A fault goes to lk_task_fail(). */
typedef struct lk_task_kind {
    /* Or NULL. Before each of its steps: allocates what it needs, such as its guard's state. */
    lk_status (*prepare)(lk_task *task);
    /* Describes its outputs to the device. */
    void (*stage)(lk_task *task, lk_step *step);
    /* Or NULL. Writes their masks, while the model runs. It fails only if the device does. */
    lk_status (*mask)(lk_task *task, lk_step *step);
    /* Takes what the device has chosen. */
    void (*take)(lk_task *task, lk_step *step);
    /* Or NULL. Gives up to `count` results what it has found so far, as it is cut short. */
    void (*conclude)(lk_task *task, size_t count);
    /* Or NULL. Drops what `prepare` has made; if `resumes`, only what cannot outlive its rows. */
    void (*release)(lk_task *task, int resumes);
} lk_task_kind;

extern const lk_task_kind lk_sampling_kind, lk_search_kind, lk_scoring_kind;

struct lk_task {
    lk_task *previous, *next; /* among those that wait, or those that run */
    lk_request *request;
    enum { LK_TASK_WAITS, LK_TASK_RUNS, LK_TASK_GONE } place;
    int ended; /* its results are final. It may still have rows, until its step is collected */
    uint32_t sample;  /* its number in the request */
    size_t generated; /* tokens, or steps of its search */
    int32_t *ids;     /* the known tokens, once it has run. A search has only its prompt here */
    size_t id_count, id_room;
    lk_history history;         /* a sample's */
    lk_guard_state *guard;      /* a sample's, or NULL */
    struct lk_searcher *search; /* a search's, while it runs */
    struct lk_draft *draft;     /* a sample's guesses, or NULL */
    int chooses_again;          /* from the logits of this step */

    int has_started;    /* it has had a part in a step */
    size_t lost_length; /* the most that it had computed when it was put back */

    /* While it runs. */
    int has_run;     /* the same, since it got these rows */
    uint32_t *rows;  /* [width] */
    size_t opened;   /* rows: a search opens all but the first once that has read the prompt */
    size_t computed; /* tokens in each of them */
    int frugal;      /* it did not fit alone, so it shares no page and runs no window */

    /* Its part in the step: tokens for each of its open rows, and those that get logits. */
    size_t chunk, outputs, first_output;
    size_t drafted; /* the outputs that are drafts, which follow the chunk */
};

struct lk_request {
    lk_engine *engine; /* NULL once no task is left in it */
    const lk_task_kind *kind;
    lk_generate_params params;
    lk_sample_params sampling; /* with the decoder's input, the prompt, as its history */
    lk_search_rules rules;
    int host_selects; /* a search's beams, as guards, `ends` or its flags must see them */
    int32_t *ids;     /* the prompt, any tokens to score, the source, and the lists of `sampling` */
    size_t id_count;  /* of those that the decoder is fed */
    const int32_t *source;
    size_t source_count, vocab;
    size_t max_tokens;     /* within the context and max_length */
    size_t window;         /* the most steps that it can take between two reads */
    lk_guard_state *guard; /* before the first token; or NULL */

    lk_results *results; /* a whole call's, or its own */
    size_t prompt;       /* its number there */
    int owns_results;
    int dropped; /* it has no owner, and is freed with its last task */
    lk_task *tasks;
    size_t task_count, unended, in_engine;
};

static inline size_t lk_task_width(const lk_task *task)
{
    return task->request->params.beams;
}

/* The position whose logits the task needs next. */
static inline size_t lk_task_wanted(const lk_task *task)
{
    return task->request->sampling.history_count - 1 + task->generated;
}

/* A sample's result, or the first of a search. */
static inline lk_owned_result *lk_task_result(const lk_task *task)
{
    return lk_results_at(task->request->results, task->request->prompt, task->sample);
}

/* Checks the parameters that hold for all prompts of a call. */
lk_status lk_request_params(lk_generate_params *params, const lk_generate_params *given);

/* Checks a prompt, and makes its request and tasks, but no results. Free it after a failure too. */
lk_status lk_request_make(const lk_decoder *decoder, const lk_prompt *given,
                          const lk_generate_params *params, lk_request **request);

/* Frees all but its results, and those too if it is dropped. It may be NULL. */
void lk_request_trim(lk_request *request);

/* Notes that the task's results are final, and lets go of its guards. */
void lk_task_end(lk_task *task);

/* Ends it with LK_FINISH_CANCELLED, and tells nobody. */
void lk_task_cancel(lk_task *task);

/* Ends it with that error and the thread's message, and tells the caller. */
void lk_task_fail(lk_task *task, lk_status status);

/* Passes a sample's result to the caller, or the searches' results that are next in order. */
void lk_task_report(lk_task *task);

#endif
