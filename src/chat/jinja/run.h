/* One rendering: its memory, its budgets and its errors. */
#ifndef LK_CHAT_JINJA_RUN_H
#define LK_CHAT_JINJA_RUN_H

#include "chat/jinja/region.h"

#include <time.h>

#define JINJA_MAX_DEPTH 1000 /* of expressions, statements, macros and values, all together */

typedef struct lk_jinja_run {
    lk_jinja_region region; /* holds every value; nothing is freed before the end */
    size_t input_size, max_size;
    uint64_t steps, max_steps;
    unsigned depth;
    uint32_t line; /* of what is being evaluated; 0 before the template starts */
    struct tm now; /* for strftime_now() */

    /* A loop or its frame can outlast its `for` only inside a value that is put in a namespace. */
    uint64_t kept_values; /* how many were put there that can hold others */
    struct lk_jinja_loop *spare_loops;
} lk_jinja_run;

/* The budgets grow with `input_size`, the bytes that the template is given. */
lk_jinja_run lk_jinja_run_start(size_t input_size);

/* Sets the message for LK_ERR_FORMAT (the template is wrong), LK_ERR_UNSUPPORTED (the format names
 * what we lack), LK_ERR_LIMIT, or LK_ERR_ARGUMENT (Python would raise an exception). */
void lk_jinja_explain(lk_status status, uint32_t line, const char *format, ...) LK_PRINTF(3, 4);
#define lk_jinja_fail(status, line, ...) \
    (lk_jinja_explain(status, line, __VA_ARGS__), (lk_status)(status))
#define lk_jinja_error(run, ...) lk_jinja_fail(LK_ERR_ARGUMENT, (run)->line, __VA_ARGS__)
#define lk_jinja_refuse(run, ...) lk_jinja_fail(LK_ERR_UNSUPPORTED, (run)->line, __VA_ARGS__)

/* A step is one node of the template, one item of a list, or one character that is looked at. */
static inline lk_status lk_jinja_spend(lk_jinja_run *run, size_t steps)
{
    if ((run->steps += steps) <= run->max_steps)
        return LK_OK;
    return lk_jinja_fail(LK_ERR_LIMIT, run->line, "%llu steps", (unsigned long long)run->max_steps);
}

/* Or it is this many bytes that are copied, compared or searched. */
static inline lk_status lk_jinja_spend_bytes(lk_jinja_run *run, size_t size)
{
    return lk_jinja_spend(run, 1 + size / 16);
}

/* Takes a step one level down. Come back with lk_jinja_leave(), unless the rendering has failed. */
static inline lk_status lk_jinja_enter(lk_jinja_run *run)
{
    if (++run->depth > JINJA_MAX_DEPTH)
        return lk_jinja_fail(LK_ERR_LIMIT, run->line, "%d levels of nesting", JINJA_MAX_DEPTH);
    return lk_jinja_spend(run, 1);
}

static inline lk_status lk_jinja_leave(lk_jinja_run *run, lk_status status)
{
    run->depth--;
    return status;
}

/* Sets the pointer at `place` to `count` elements, which are not zeroed. */
lk_status lk_jinja_take(lk_jinja_run *run, size_t count, size_t size, void *place);

#endif
