/* One step on the device, or a window of them: a ragged batch goes through the model, and each of
 * its outputs through its task's choice. The host keeps all state, and writes it anew for each. */
#ifndef LK_ENGINE_STEP_H
#define LK_ENGINE_STEP_H

#include "engine/request.h"
#include "rules/sequence.h"

/* The operands of the choice; see backend/op.h. */
typedef enum lk_operand_name {
    /* The host writes these... */
    LK_SEQUENCES,
    LK_WORDS,
    LK_TARGETS,  /* the tokens to score */
    LK_SEARCHES, /* ...and from here on reads them back */
    LK_STEP_RESULTS,
    LK_SCORES,
    LK_CANDIDATES,
    LK_UNBUDGETED_CANDIDATES,
    /* These it writes one by one, while the model runs. */
    LK_MASKS,
    LK_UNBUDGETED_MASKS,
    LK_OPERANDS
} lk_operand_name;

typedef struct lk_step_operand {
    lk_memory memory;
    size_t size; /* that this step uses */
    char *staged;
    size_t staged_room;
    const void *read; /* once the step is collected */
} lk_step_operand;

/* What the tasks ask of a step, as bits. */
enum {
    LK_STEP_LOGPROBS = 1,
    LK_STEP_DRAFTS = 2,
    LK_STEP_SAMPLES = 4,
    LK_STEP_DEVICE_SELECTS = 8,
    LK_STEP_HOST_SELECTS = 16,
    LK_STEP_UNBUDGETED = 32,   /* a search's budget has narrowed a mask */
    LK_STEP_CHOOSES_AGAIN = 64 /* a sample's budget has ruled out its token */
};

struct lk_step {
    lk_decoder *decoder;
    lk_timings *timings;
    size_t inputs, outputs, window, prompt_tokens; /* the scheduler sets these */
    unsigned needs;
    lk_status status; /* the first failure to stage something */
    double start, model_seconds;

    /* [inputs], with the outputs first. */
    int32_t *tokens;
    lk_cursor *cursors;
    uint32_t *parents;
    size_t token_room, cursor_room, parent_room;
    uint32_t *mask, *other_mask; /* scratch space */
    lk_step_operand operands[LK_OPERANDS];
    lk_readback *readback;
    size_t readback_size;

    /* The plans, each made when it is first needed. */
    lk_arena arena;
    uint64_t epoch;
    size_t max_candidates;
    struct {
        lk_plan *sample[4]; /* by LK_STEP_LOGPROBS and LK_STEP_DRAFTS */
        lk_plan *beam[2], *unbudgeted, *score, *advance;
    } plans;
    lk_plan *choices[5];
};

lk_status lk_step_create(lk_step *step, lk_decoder *decoder, lk_timings *timings);
void lk_step_destroy(lk_step *step);

/* Lays out the tasks' chunks, and allocates all that the step needs. */
lk_status lk_step_prepare(lk_step *step, lk_task *tasks);

/* Queues it on the device, with a read-back at its end. */
lk_status lk_step_launch(lk_step *step, lk_task *tasks);

/* Sets *arrived, and if it has, the operands' `read`. */
lk_status lk_step_await(lk_step *step, int waits, int *arrived);

/* Gives the tasks what was chosen, and leaves the decoder's rows as they have accepted it. */
lk_status lk_step_deliver(lk_step *step, lk_task *tasks);

/* ---- For the kinds of task ---- */

/* Takes `size` more bytes of an operand, and returns their offset in 32-bit words. */
uint32_t lk_step_take(lk_step *step, lk_operand_name name, size_t size);

/* The same, and copies `count` bytes to their start. */
uint32_t lk_step_stage(lk_step *step, lk_operand_name name, size_t size, const void *from,
                       size_t count);

/* Stages the task's history with room for `more` tokens, and returns its offset. */
uint32_t lk_step_stage_history(lk_step *step, const lk_task *task, size_t more);

/* Stages a sequence for each of the task's rows, with lists and history. Returns the first. */
lk_sequence *lk_step_stage_sequences(lk_step *step, const lk_task *task);

/* Makes the step sample, and takes room for the results. */
void lk_step_need_samples(lk_step *step);

lk_status lk_step_write_mask(const lk_step *step, lk_operand_name name, size_t output,
                             const uint32_t *mask);

static inline void lk_step_count_tokens(const lk_step *step, const lk_task *task, size_t count)
{
    step->timings->generated_tokens += count;
    task->request->results->timings.generated_tokens += count;
}

#endif
