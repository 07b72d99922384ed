/* Drafters for the mixes: callbacks that know what a job gives alone, and the engine's own with
 * random parameters. */
#ifndef TESTS_ENGINE_GUESSERS_H
#define TESTS_ENGINE_GUESSERS_H

#include "subject.h"

typedef enum guesser {
    GUESS_NOTHING,
    GUESS_ENGINE, /* the engine's own drafters */
    GUESS_RIGHT,
    GUESS_WRONG,
    GUESS_RANDOM, /* right, wrong and bad tokens, with any parents */
    GUESS_TREE,   /* the right path, among wrong and bad nodes */
    GUESS_BRANCH, /* the same, behind a wrong first draft that takes the task's own row */
    GUESSERS
} guesser;

/* What a callback may know. */
typedef struct guess_context {
    const subject *subject;
    const lk_sample_params *sampling;
    const lk_result *want;
    uint64_t *random;
} guess_context;

/* As lk_draft_fn, after `count` tokens, for GUESS_RIGHT and those after it. */
size_t guess(guesser kind, const guess_context *c, size_t count, int32_t *tokens, int32_t *parents,
             size_t most);

typedef enum draft_model_kind {
    DRAFT_NO_MODEL,
    DRAFT_SAME_MODEL,
    DRAFT_OTHER_PRECISION, /* only of a model of the runtime */
    DRAFT_UNRELATED_MODEL, /* with a shorter context, and often another number of tokens */
    DRAFT_MODEL_KINDS
} draft_model_kind;

/* The drafting of one engine. */
typedef struct drafting {
    const subject *subject;
    lk_engine_params params;
    draft_model_kind kind;
    lk_model *model; /* or NULL */
    rig rig;         /* of the draft model */
    size_t spellings;
} drafting;

/* It must stay where it is, and outlive the engine that takes its parameters. */
void drafting_open(const subject *s, draft_model_kind kind, uint64_t *random, drafting *d);
void drafting_close(drafting *d);

#endif
