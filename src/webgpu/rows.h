/* The work on rows of logits. It leads from each row's *task* to its *result*:
 *
 *   survey          many workgroups a row: the scores, their maxima, and a summary of each chunk
 *   edit, survey    only for rows with penalties or bans
 *   weigh           many workgroups a row: only for a draw without top-k
 *   draw, rank      a workgroup a row: the token, and the best tokens in their order
 *
 * Who wants it writes the tasks and takes the results: a plan's ops, the calls on host memory, or
 * those of an engine. shaders/parts/sequence.wgsl has the same two structs. */
#ifndef LK_WEBGPU_ROWS_H
#define LK_WEBGPU_ROWS_H

#include "device/lists.h"
#include "webgpu/plan.h"

/* All zeros ask for the row as it stands. */
typedef struct lk_task {
    lk_sequence sequence;
    uint64_t position;
    double uniform;
    lk_status status; /* unless LK_OK, the row is not read */
    lk_mask_mode mask_mode;
    uint32_t mask;   /* its first word */
    uint32_t yields; /* as in lk_yield_bans() */
    uint32_t top_count;
    lk_status fault; /* an engine's row has this status whatever its mask mode */
} lk_task;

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

#define LK_ABSENT UINT32_MAX   /* in a sparse row of f32, a token that is not listed */
#define LK_NOT_KEPT UINT64_MAX /* as a weight */

typedef struct lk_rows {
    lk_memory logits, bias, masks, pool; /* all but the first are optional */
    lk_type type;
    size_t vocab, stride, bias_stride;
    size_t top; /* room for ranked tokens */
    int sparse;
    int edits;      /* a task may have penalties or bans */
    int wants_raw;  /* best_raw, log-probabilities or alternatives */
    int normalizes; /* ranked values are log-probabilities from before the edits */
    int lists_kept;

    /* lk_rows_allocate() fills these in, for the plan's inputs. */
    lk_memory tasks, results, scores, maxima, summaries, tallies;
    size_t result_words;
} lk_rows;

/* `tasks` may be NULL. */
void lk_rows_allocate(lk_plan *plan, lk_rows *rows, const lk_task *tasks);

/* Each adds all the dispatches from the survey on. The first draws a token, and ranks any
 * alternatives. The last is LK_OP_SCORE. */
void lk_rows_draw(lk_plan *plan, const lk_rows *rows);
void lk_rows_rank(lk_plan *plan, const lk_rows *rows);
void lk_rows_score(lk_plan *plan, const lk_rows *rows, lk_memory tokens, lk_memory out);

/* The words that a task's lists take in the pool, and its history if it reads that. */
size_t lk_task_words(const lk_sample_params *params);

/* Writes those words, which go to word `base` of the pool, and fills in the task's parameters. */
lk_status lk_task_set(lk_gpu *gpu, lk_task *task, const lk_sample_params *params, lk_memory pool,
                      size_t base);

#endif
