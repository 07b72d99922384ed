/* One task's drafts in a step: a tree of guessed tokens below its last known one. Each is an input
 * that is chosen from as plain decoding would, with its own position, history and mask. The first
 * branch is the task's own row, and each other is a row that shares its slots. */
#ifndef LK_ENGINE_DRAFT_TREE_H
#define LK_ENGINE_DRAFT_TREE_H

#include "engine/draft/mixer.h"
#include "engine/step.h"

typedef struct lk_draft_node {
    int32_t token; /* -1 if it may not be accepted after all */
    uint32_t parent, depth;
    float probability;     /* that the task gets this far */
    lk_guard_state *guard; /* after its token, until the next step; NULL at the root */
    uint32_t row, output;  /* once the tree is placed; `output` counts from the task's first */

    lk_ngrams ngrams;
    uint64_t mask_hashes[2]; /* under a guard: of its mask, and of that with its token */
    int follows_model;       /* its path is the start of the draft model's tokens */
    uint32_t tried;          /* a bit for each guess */
    lk_guesses guesses;      /* at its children */
} lk_draft_node;

#define LK_MAX_MODEL_DRAFTS 8

typedef struct lk_draft {
    struct lk_drafter *drafter; /* if it learns from this step; else NULL */
    lk_suffix_table suffixes;
    lk_draft_node *nodes; /* lent for a step: the root, and then each after its parent */
    size_t count, room;

    int32_t model_tokens[LK_MAX_MODEL_DRAFTS];
    float model_logprobs[LK_MAX_MODEL_DRAFTS];
    size_t model_count;
    size_t model_read; /* the task's tokens when the draft model last ran */
} lk_draft;

/* Leaves a tree only its root, with no guesses. */
void lk_tree_reset(lk_draft *draft);

/* Drops all but the first `count` nodes. */
void lk_tree_truncate(lk_draft *draft, size_t count);

void lk_tree_destroy(lk_task *task);

static inline lk_guard_state *lk_tree_guard(const lk_task *task, size_t node)
{
    return node ? task->draft->nodes[node].guard : task->guard;
}

/* Whether the engine's drafters guess for it in this step, and so learn from it. */
static inline int lk_task_is_guessed_for(const lk_task *task)
{
    return task->draft && task->draft->drafter;
}

/* Whether its step results have their best tokens, for the successor drafter. */
static inline int lk_task_lists_best(const lk_task *task)
{
    return lk_task_is_guessed_for(task) && !task->request->guard;
}

/* Whether the task could take that token after the node. */
int lk_tree_allows(const lk_task *task, size_t node, int32_t token);

/* Adds a token that is allowed, unless it would end the task. Returns whether it did. */
int lk_tree_add(lk_task *task, size_t parent, int32_t token, float probability);

/* Gives the nodes their slots and rows, from *spare_row on, and makes them a part of the step.
 * Without room it drops them. */
void lk_tree_place(lk_task *task, lk_step *step, uint32_t *spare_row);

/* Writes the nodes' inputs and sequences, after the root's. */
void lk_tree_stage(const lk_task *task, lk_step *step, lk_sequence *sequences);

/* The node's child that has that token, or 0. */
size_t lk_tree_child(const lk_draft *draft, size_t node, int32_t token);

/* Gives the task's row the node's slot, after those of its ancestors. */
void lk_tree_keep(const lk_task *task, const lk_step *step, size_t node);

#endif
