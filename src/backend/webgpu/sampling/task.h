/* What the shaders are to do with rows of logits, and their results. WGSL's structs are generated
 * from these; parts/sequence.wgsl has the offsets of lk_row_result. A page that runs the shaders
 * writes jobs and tasks itself, so no field of theirs may move. */
#ifndef LK_WEBGPU_TASK_H
#define LK_WEBGPU_TASK_H

#include "rules/lists.h"

#include <assert.h>
#include <stddef.h>

/* What is the same for all rows of a dispatch. */
typedef struct lk_rows_job {
    uint32_t inputs, vocab, logit_stride, bias_stride;
    uint32_t sparse;      /* see LK_ABSENT */
    uint32_t wants_raw;   /* best_raw, log-probabilities or alternatives */
    uint32_t takes_beams; /* make_tasks.wgsl serves LK_OP_BEAM, and not LK_OP_SAMPLE */
    uint32_t top;         /* the most tokens that a row ranks */
    uint32_t result_words;
    uint32_t lists_kept;
} lk_rows_job;

/* The start of an lk_sequence: all that decides its next token. */
typedef struct lk_task_sequence {
#define LK_DECLARE(type, name) type name;
    LK_SEQUENCE_SETTINGS(LK_DECLARE)
#undef LK_DECLARE
    lk_packed_list biased, banned;
    uint32_t biases, eos_ids, eos_count, history, prompt_count, max_tokens, generated;
    uint32_t penalty_window, counts, counted;
} lk_task_sequence;

/* A whole lk_sequence, as the shaders of a step read it. */
typedef struct lk_input {
    lk_task_sequence sequence;
    uint32_t dropped, frontier;
    lk_finish finish;
    uint32_t step_result, search, beam, lists_best;
} lk_input;

static_assert(sizeof(lk_input) == sizeof(lk_sequence) &&
                  offsetof(lk_input, step_result) == offsetof(lk_sequence, step_result) &&
                  offsetof(lk_input, beam) == offsetof(lk_sequence, beam),
              "lk_input follows lk_sequence");

#define LK_TASK_YIELDS 1           /* as in lk_yield_bans() */
#define LK_TASK_NORMALIZES 2       /* it ranks log-probabilities from before the penalties */
#define LK_TASK_PENALIZES_LOGITS 4 /* even so: see LK_BEAM_PENALIZE_LOGITS */

/* All zeros ask for the row as it stands. */
typedef struct lk_task {
    lk_task_sequence sequence;
    uint64_t position;
    double given_uniform;
    lk_status status; /* unless LK_OK, the row is not read */
    lk_mask_mode mask_mode;
    uint32_t mask;  /* the offset of its mask, in words */
    uint32_t flags; /* LK_TASK_ bits. To normalize needs the job's wants_raw */
    uint32_t top_count;
    lk_status fault; /* what choose_masks.wgsl resets `status` to, for a valid mask mode */
} lk_task;

static_assert(sizeof(lk_task) == 192, "its layout is public");

/* The ranked ids follow, then their values, then for a kept set each token's weight. */
typedef struct lk_row_result {
    int32_t token; /* these three and `uniform` are the draw's */
    lk_status status;
    uint32_t flags;
    float logprob;
    uint32_t count;
    int32_t best_raw;
    double uniform;
    int32_t ids[];
} lk_row_result;

#define LK_BUCKET_PLANES 26 /* of a chunk; see parts/buckets.wgsl */

#define LK_ABSENT UINT32_MAX   /* in a sparse row of f32, a token that is not listed */
#define LK_NOT_KEPT UINT64_MAX /* as a weight */

static inline uint32_t lk_result_words(const lk_rows_job *job)
{
    const uint32_t pairs = job->top + (job->lists_kept ? job->vocab : 0);
    return (uint32_t)(sizeof(lk_row_result) / sizeof(uint32_t)) + 2 * pairs;
}

/* The words that a task takes in the token buffer: its lists, and its history if it reads that. */
static inline size_t lk_task_words(const lk_sample_params *p)
{
    return lk_params_list_words(p) + (lk_reads_history(p) ? p->history_count : 0);
}

/* Fills in the task's parameters, and `words`, which belong at word `base` of the token buffer. */
static inline void lk_task_describe(lk_task *task, const lk_sample_params *p, int32_t *words,
                                    size_t base)
{
    const size_t lists = lk_params_list_words(p);
    const lk_sequence sequence = lk_sequence_make(*p, words, base);
    memcpy(&task->sequence, &sequence, sizeof task->sequence);
    task->sequence.history = (uint32_t)(base + lists);
    task->sequence.prompt_count = (uint32_t)p->prompt_count;
    task->sequence.generated = (uint32_t)(p->history_count - p->prompt_count);
    task->position = p->position;
    task->given_uniform = p->uniform;
    if (lk_reads_history(p) && p->history_count)
        memcpy(words + lists, p->history, p->history_count * sizeof *words);
}

#endif
