#include "output.h"

#include "console.h"

#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define PATIENCE_SECONDS 3

FILE *output;
static char *pending;
static size_t pending_size;
static bool on_terminal, broken;
static bool holds_return; /* the text so far ends with a CR that has not been sent */

/* Whoever has sent SIGTERM may never read again, and be waiting for the process to end. */
static bool wait_for_room(int descriptor)
{
    for (int patience = PATIENCE_SECONDS; patience; patience -= terminated())
        if (poll(&(struct pollfd){descriptor, POLLOUT, 0}, 1, 1000) > 0)
            return true;
    errno = ETIMEDOUT;
    return false;
}

/* A pipe that has room takes PIPE_BUF bytes without blocking. */
static bool write_all(int descriptor, const char *bytes, size_t size)
{
    while (size) {
        if (!wait_for_room(descriptor))
            return false;
        const ssize_t written = write(descriptor, bytes, size < PIPE_BUF ? size : PIPE_BUF);
        if (written < 0 && errno != EAGAIN && errno != EINTR)
            return false;
        bytes += written > 0 ? written : 0;
        size -= written > 0 ? (size_t)written : 0;
    }
    return true;
}

/* The bytes of the control character that UTF-8 `text` starts with: 1 for C0 and DEL, 2 for C1, or
 * 0. Its last byte is its code point. */
static size_t control_size(const char *text)
{
    const unsigned char *bytes = (const unsigned char *)text;
    if (bytes[0] == 0xc2)
        return bytes[1] >= 0x80 && bytes[1] < 0xa0 ? 2 : 0;
    return bytes[0] < ' ' || bytes[0] == 0x7f;
}

/* Spells control characters as JSON does, but for tabs and line breaks. A CR that no LF follows
 * would let the next text hide the line. */
static void make_visible(FILE *shown, const char *text, size_t size)
{
    for (size_t i = 0; i < size; i++) {
        const size_t control = text[i] == '\t' || text[i] == '\n' ? 0 : control_size(text + i);
        if (holds_return && text[i] != '\n')
            fputs("\\u000d", shown);
        holds_return = text[i] == '\r';
        i += control == 2;
        if (!control)
            fputc(text[i], shown);
        else if (!holds_return)
            fprintf(shown, "\\u%04x", (unsigned char)text[i]);
    }
}

static bool write_visibly(const char *text, size_t size)
{
    char *bytes = NULL;
    size_t count = 0;
    FILE *shown = open_memstream(&bytes, &count);
    if (!shown)
        return false;
    make_visible(shown, text, size);
    const bool written = fclose(shown) == 0 && write_all(STDOUT_FILENO, bytes, count);
    free(bytes);
    return written;
}

outcome output_open(void)
{
    on_terminal = isatty(STDOUT_FILENO);
    output = open_memstream(&pending, &pending_size);
    return output ? SUCCESS : fail("out of memory");
}

void output_close(void)
{
    (void)fclose(output);
    free(pending);
}

outcome flush_output(void)
{
    if (!broken) {
        broken = fflush(output) != 0 || ferror(output) ||
                 !(on_terminal ? write_visibly(pending, pending_size)
                               : write_all(STDOUT_FILENO, pending, pending_size));
        if (broken && errno != EPIPE)
            complain("cannot write the output: %s", strerror(errno));
    }
    (void)fseek(output, 0, SEEK_SET);
    return broken ? FAILURE : SUCCESS;
}

static outcome set_style(const char *sequence)
{
    const char *kind = getenv("TERM"), *plain = getenv("NO_COLOR");
    TRY(flush_output());
    if (on_terminal && !(plain && *plain) && !(kind && strcmp(kind, "dumb") == 0))
        (void)write_all(STDOUT_FILENO, sequence, strlen(sequence));
    return SUCCESS;
}

outcome print_faintly(const char *text, size_t size)
{
    TRY(set_style("\033[2m"));
    fwrite(text, 1, size, output);
    return set_style("\033[22m");
}

void inform(const char *format, ...)
{
    char text[4096] = "";
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    (void)write_all(STDERR_FILENO, text, strlen(text));
}

void complain(const char *format, ...)
{
    char line[2048] = "";
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    for (char *at = line; *at; at++)
        memset(at, ' ', control_size(at));
    inform("logitkit: %s\n", line);
}
