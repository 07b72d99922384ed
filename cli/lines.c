#include "lines.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <unistd.h>

#define READ_SIZE 65536
#define MARK_SIZE 3
#define MOMENT_MS 100 /* another thread may take a signal, which then does not end a poll() */

outcome lines_open(line_reader *r, const char *path, size_t limit)
{
    *r = (line_reader){.path = path, .limit = limit};
    return file_open(path, &r->descriptor);
}

void lines_close(line_reader *r)
{
    file_close(r->descriptor);
    free(r->bytes);
}

/* Makes room for a read and a NUL behind it. */
static outcome make_room(line_reader *r)
{
    if (r->start) {
        memmove(r->bytes, r->bytes + r->start, r->end - r->start);
        r->scanned -= r->start;
        r->end -= r->start;
        r->start = 0;
    }
    if (r->capacity - r->end > READ_SIZE)
        return SUCCESS;
    const size_t capacity = 2 * (r->end + READ_SIZE);
    char *bytes = realloc(r->bytes, capacity);
    if (!bytes)
        return fail("out of memory");
    r->bytes = bytes;
    r->capacity = capacity;
    return SUCCESS;
}

static outcome fill(line_reader *r, bool waits, bool *filled)
{
    *filled = poll(&(struct pollfd){r->descriptor, POLLIN, 0}, 1, waits ? MOMENT_MS : 0) > 0;
    if (!*filled)
        return SUCCESS;
    TRY(make_room(r));
    const ssize_t size = read(r->descriptor, r->bytes + r->end, READ_SIZE);
    if (size < 0 && errno != EAGAIN && errno != EINTR)
        return fail("cannot read %s: %s", file_name(r->path), strerror(errno));
    r->end += size > 0 ? (size_t)size : 0;
    r->bytes[r->end] = '\0';
    r->drained = size == 0;
    *filled = size >= 0;
    return SUCCESS;
}

/* Takes the next line of those that were read, if it is whole or too long. It may be blank. */
static bool cut(line_reader *r, lk_text *line)
{
    if (r->after_return && r->start < r->end) {
        r->scanned = r->start += r->bytes[r->start] == '\n';
        r->after_return = false;
    }
    while (r->scanned < r->end && r->bytes[r->scanned] != '\n' && r->bytes[r->scanned] != '\r')
        r->scanned++;
    const size_t size = r->scanned - r->start;
    const bool broken = r->scanned < r->end;
    if (!broken && !(size && (r->drained || r->skipping || size > r->limit + MARK_SIZE)))
        return false;

    *line = (lk_text){r->bytes + r->start, r->skipping ? 0 : size};
    r->number += !r->skipping;
    r->skipping = !broken;
    r->after_return = broken && r->bytes[r->scanned] == '\r';
    r->start = r->scanned += broken;
    return true;
}

outcome lines_next(line_reader *r, bool waits, lk_text *line)
{
    /* Reads are counted, or endless blank lines would keep the caller from its other work. */
    for (size_t reads = 0; reads <= r->limit / READ_SIZE; reads++) {
        while (cut(r, line)) {
            /* On any line, since files get concatenated. */
            const size_t mark = line->size ? byte_order_mark_size(line->data) : 0;
            *line = (lk_text){line->data + mark, line->size - mark};
            if (line->size > r->limit || strspn(line->data, " \t") < line->size)
                return SUCCESS;
        }
        bool filled = false;
        r->ended = r->drained;
        if (!r->ended)
            TRY(fill(r, waits && !reads, &filled));
        if (!filled)
            break;
    }
    *line = (lk_text){NULL, 0};
    return SUCCESS;
}
