/* Standard output and standard error. Writes wait for a reader that is slow, also if the descriptor
 * is non-blocking, and a terminal is never sent a text's control characters. */
#ifndef CLI_OUTPUT_H
#define CLI_OUTPUT_H

#include <logitkit/base.h>

#include <stdio.h>

/* Functions that return one of these have already said what went wrong. */
typedef enum outcome { SUCCESS = 0, FAILURE = 1, WRONG_USAGE = 2 } outcome;

/* Takes the place of stdout, between these two calls. */
extern FILE *output;
outcome output_open(void);
void output_close(void);

/* Writes to `output` go unchecked until this. It complains once, but never of a closed pipe. */
outcome flush_output(void);

/* Flushes, and prints a text that a terminal shows faint, unless NO_COLOR or TERM says not to. */
outcome print_faintly(const char *text, size_t size);

/* As fprintf() to stderr, for up to a few lines of our own text. */
void inform(const char *format, ...) LK_PRINTF(1, 2);

/* Prints one line on standard error, whatever characters the arguments hold. */
void complain(const char *format, ...) LK_PRINTF(1, 2);

#endif
