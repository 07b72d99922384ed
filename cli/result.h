/* What `generate` says of one result. */
#ifndef CLI_RESULT_H
#define CLI_RESULT_H

#include <logitkit/complete.h>

#include <stdbool.h>
#include <stdio.h>

/* Writes the object of --jsonl, and leaves it open. `date` and `error` may be NULL. */
void print_result(FILE *out, const lk_completion *c, size_t prompt, bool is_chat, const char *date,
                  const char *error);

/* Adds "tool_calls" to an open object, as OpenAI's API writes it. */
void print_tool_calls(FILE *out, const lk_tool_call *calls, size_t count);

/* Each call on a line of its own, behind the content. The last has no line break. */
void print_call_lines(FILE *out, const lk_completion *c);

/* `which` starts the line. */
void complain_of_forced(const char *which);

#endif
