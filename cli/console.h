/* Failing with a message; signals; the clock. */
#ifndef CLI_CONSOLE_H
#define CLI_CONSOLE_H

#include "output.h"

#include <stdlib.h>

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))

#define fail(...) (complain(__VA_ARGS__), (outcome)FAILURE)
#define wrong_usage(...) (complain(__VA_ARGS__), (outcome)WRONG_USAGE)

/* Turns the status of a library call into an outcome. */
static inline outcome check(lk_status status)
{
    if (status == LK_OK)
        return SUCCESS;
    return fail("%s", status == LK_ERR_CANCELLED ? "interrupted" : lk_last_error());
}

/* The same for a call that judges the command line. */
static inline outcome check_usage(lk_status status)
{
    return status == LK_ERR_ARGUMENT ? wrong_usage("%s", lk_last_error()) : check(status);
}

/* Returns from the function if `call` fails. Only for code that holds nothing to release. */
#define TRY(call)                     \
    do {                              \
        const outcome tried = (call); \
        if (tried != SUCCESS)         \
            return tried;             \
    } while (0)

/* From now on Ctrl-C, SIGTERM and SIGHUP only make interrupted() true. A second Ctrl-C ends the
 * process. */
void catch_interrupt(void);
void forget_interrupt(void); /* so that the next Ctrl-C is a first one again */
int interrupted(void);
int terminated(void); /* by one of the last two */

/* Seconds since some moment. */
double now(void);

#endif
