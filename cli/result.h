/* What `generate` says of one result. */
#ifndef CLI_RESULT_H
#define CLI_RESULT_H

#include <logitkit/complete.h>

#include <stdio.h>

/* Writes the object of --jsonl, and leaves it open. `date` and `error` may be NULL. */
void print_result(FILE *out, const lk_completion *c, size_t prompt, const char *date,
                  const char *error);

/* `which` starts the line. */
void complain_of_forced(const char *which);

#endif
