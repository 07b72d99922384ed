/* The inside of lk_engine. engine.c has its calls, scheduler.c decides what runs, and step.c runs
 * that on the device. */
#ifndef LK_ENGINE_ENGINE_H
#define LK_ENGINE_ENGINE_H

#include "engine/draft/drafter.h"

typedef struct lk_task_list {
    lk_task *first, *last;
} lk_task_list;

struct lk_engine {
    lk_decoder *decoder;
    int implicit; /* lk_generate() or lk_score() made it */
    size_t step_tokens;
    lk_engine_stats stats;
    lk_timings timings;

    lk_task_list waiting, running; /* each with the oldest first */
    uint8_t *rows;                 /* whether each row is in use */
    size_t row_room, rows_in_use;
    size_t row_cap; /* below max_rows after a step was too large for the device */

    lk_drafter drafter;
    lk_step step;
    int submitted; /* the step is being made, is on the device, or is being collected */
    int in_call;   /* so a callback is running, if anything calls the engine */
};

/* engine.c */

/* The decoder's engine, which is made if there is none. Refuses a call from a callback. */
lk_status lk_engine_of(lk_decoder *decoder, lk_engine **engine);

/* Queues the tasks of a request whose results are set. */
void lk_engine_queue(lk_engine *engine, lk_request *request);

/* lk_engine_of(), at the start of lk_generate() or lk_score(). */
lk_status lk_engine_enter(lk_decoder *decoder, lk_engine **engine);

/* Ends a call that has come to `status`: cancels the requests that have its results, and returns
 * the status with its message. */
lk_status lk_engine_leave(lk_engine *engine, const lk_results *results, lk_status status);

/* scheduler.c */

void lk_scheduler_queue(lk_engine *engine, lk_task *task);

/* Gives the running tasks their chunks, admits others, and sets the step's counts. It leaves the
 * step without inputs only if there is no task left. It fails only if the decoder does. */
lk_status lk_scheduler_plan(lk_engine *engine);

/* After a step that did not run: all tasks wait again. If it was `too_large`, the next one is
 * smaller, or a task that was alone in it fails with `status`. */
void lk_scheduler_abandon(lk_engine *engine, lk_status status, int too_large);

/* Removes an ended task, whose request may then be freed. */
void lk_scheduler_remove(lk_engine *engine, lk_task *task);

#endif
