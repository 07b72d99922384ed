/* The passes over rows of logits, which lead from each row's *task* to its *result*:
 *
 *   row_stats              many workgroups a row: the scores, their maxima, each chunk's statistics
 *   penalties, row_stats   only for rows with penalties or bans
 *   weigh                  many workgroups a row: weights and buckets, unless top-k is small
 *   draw, rank             a workgroup a row: the token, and the best tokens in their order
 *
 * The callers write the tasks and take the results: ops.c for plans, staging.c for host memory, and
 * runtime/work.c for an application's buffers. */
#ifndef LK_WEBGPU_ROWS_H
#define LK_WEBGPU_ROWS_H

#include "backend/webgpu/runtime/plan.h"
#include "backend/webgpu/sampling/task.h"

typedef struct lk_rows {
    lk_memory logits, bias, masks, words; /* all but the first are optional */
    lk_type type;
    int penalties; /* a task may have penalties or bans */
    lk_rows_job job;

    /* lk_rows_allocate() fills these in, for the plan's inputs, and the job's result_words. */
    lk_memory tasks, results, scores, maxima, summaries;
    lk_memory tallies; /* the passes add this if they need it */
} lk_rows;

/* `tasks` may be NULL. */
void lk_rows_allocate(lk_plan *plan, lk_rows *rows, const lk_task *tasks);

/* Each adds all its passes. The first draws a token, and ranks any alternatives. The second is
 * top-k. The last is LK_OP_SCORE. */
void lk_rows_draw(lk_plan *plan, lk_rows *rows);
void lk_rows_rank(lk_plan *plan, lk_rows *rows);
void lk_rows_score(lk_plan *plan, lk_rows *rows, lk_memory tokens, lk_memory out);

/* As lk_task_describe(), and uploads the lists to the token buffer `words`. */
lk_status lk_task_set(lk_gpu *gpu, lk_task *task, const lk_sample_params *params, lk_memory words,
                      size_t base);

#endif
