/* Reading the text files that options name. The path "-" is standard input. */
#ifndef CLI_FILE_H
#define CLI_FILE_H

#include "console.h"

#include <stdbool.h>

/* `path` may be NULL. */
bool is_standard_input(const char *path);

/* What messages call the file. */
const char *file_name(const char *path);

outcome file_open(const char *path, int *descriptor);
void file_close(int descriptor);

/* Reads all of it as one string; free() *text whatever the outcome. */
outcome file_read(const char *path, char **text);

/* Of the mark at the start of `text`; 0 if there is none. */
size_t byte_order_mark_size(const char *text);

#endif
