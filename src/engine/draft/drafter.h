/* Speculative decoding. Before a step, the drafters' guesses grow into a tree for each sampling
 * task, the likeliest first, and the controller keeps as many as give the most tokens a second. A
 * draft is accepted only where it equals the task's own choice, so no result changes. */
#ifndef LK_ENGINE_DRAFT_DRAFTER_H
#define LK_ENGINE_DRAFT_DRAFTER_H

#include "engine/draft/cost.h"
#include "engine/draft/tree.h"

typedef struct lk_drafter {
    lk_decoder *decoder;
    size_t max_inputs;
    lk_step_cost cost;
    int timed;          /* this step is one to learn its cost from */
    lk_mixer mixers[2]; /* for greedy tasks, and for those that sample */
    lk_successors *successors;
    lk_draft_node *nodes; /* of all trees */
    uint32_t *mask;       /* scratch space, which the step lends */
    lk_spell_fn *spell;   /* or NULL */
    void *spell_user;

    /* Only with a draft model. */
    lk_decoder *model;
    double model_seconds; /* that it has taken for this step */
    double model_cost;    /* of one of its steps, as lk_cost_of() */
    double model_hits, model_tries;
    size_t steps_without_model, model_runs;
} lk_drafter;

/* drafter.c */

void lk_drafter_init(lk_drafter *drafter, lk_decoder *decoder, const lk_engine_params *params,
                     size_t step_tokens);
void lk_drafter_free(lk_drafter *drafter);

/* Adds drafts to a step that is scheduled, in place of its window. Rows from `spare_row` on are
 * free. Whatever fails here only leaves a task without drafts. */
void lk_drafter_plan(lk_drafter *drafter, lk_step *step, lk_task *tasks, uint32_t spare_row);

/* Once the step has come back, that many seconds after it was begun. */
void lk_drafter_time(lk_drafter *drafter, const lk_step *step, double seconds);

/* guess.c */

/* Grows the task's tree anew, with drafts that are at least that likely. */
void lk_guess_tree(lk_drafter *drafter, lk_task *task, double least);

/* Learns from the choice that has just become the task's last token: that at a node, or for
 * SIZE_MAX that of a later step of a window. */
void lk_guess_learn(const lk_task *task, size_t index, const lk_step_result *chosen);

/* Learns from the choices at all of its drafts, of which most are wrong. */
void lk_guess_recycle(const lk_task *task, const lk_step_result *results);

/* model.c */

/* The tokens that the draft model should guess for each row, given the tokens for each unit of cost
 * that the step promises without it. Often 0. */
size_t lk_draft_model_length(lk_drafter *drafter, const lk_task *tasks, size_t rows, double rate);

/* Gives the tasks that have a tree that many of the draft model's tokens. */
void lk_draft_model_run(lk_drafter *drafter, lk_task *tasks, size_t length);

#endif
