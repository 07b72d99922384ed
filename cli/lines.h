/* Reads a file or a pipe line by line, in bounded memory, and waits only when it is told to. */
#ifndef CLI_LINES_H
#define CLI_LINES_H

#include "file.h"

#include <logitkit/text_guard.h>

typedef struct line_reader {
    const char *path;
    int descriptor;
    size_t limit;

    char *bytes;
    size_t capacity;
    size_t start, scanned, end; /* the next line has no break before `scanned` */
    bool after_return;          /* the last break was a CR, to which an LF may belong */
    bool skipping;              /* the rest of a line that was too long */
    bool drained;               /* the file has no more bytes */

    size_t number; /* of the line that was given last, from 1 */
    bool ended;    /* all lines have been given */
} line_reader;

/* Call lines_close() whatever the outcome. */
outcome lines_open(line_reader *r, const char *path, size_t limit);
void lines_close(line_reader *r);

/* Gives the next line that is not blank, without its LF, CRLF or CR and any byte-order mark. It
 * lasts until the next call. Of a line that is too long, it gives a start that is longer than the
 * limit. `line->data` is NULL if there is none yet: at once, or if it `waits`, after a moment. */
outcome lines_next(line_reader *r, bool waits, lk_text *line);

#endif
