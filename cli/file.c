#include "file.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <unistd.h>

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

bool is_standard_input(const char *path)
{
    return path && strcmp(path, "-") == 0;
}

const char *file_name(const char *path)
{
    return is_standard_input(path) ? "standard input" : path;
}

static outcome copy_text(int descriptor, const char *name, FILE *to)
{
    char block[16384];
    for (ssize_t size; (size = read(descriptor, block, sizeof block)) != 0;) {
        if (size < 0 && (errno == EAGAIN || errno == EINTR)) { /* it may be non-blocking */
            (void)poll(&(struct pollfd){descriptor, POLLIN, 0}, 1, -1);
            continue;
        }
        if (size < 0)
            return fail("cannot read %s: %s", name, strerror(errno));
        if (memchr(block, 0, (size_t)size))
            return fail("%s holds a zero byte, as UTF-16 does; save it as UTF-8 text", name);
        if (fwrite(block, (size_t)size, 1, to) != 1)
            return fail("out of memory");
    }
    return SUCCESS;
}

static outcome read_text(int descriptor, const char *name, char **text)
{
    size_t size;
    FILE *to = open_memstream(text, &size);
    if (!to)
        return fail("out of memory");
    const outcome result = copy_text(descriptor, name, to);
    return (fclose(to) == 0 && *text) || result != SUCCESS ? result : fail("out of memory");
}

outcome file_open(const char *path, int *descriptor)
{
    *descriptor = is_standard_input(path) ? STDIN_FILENO : open(path, O_RDONLY);
    return *descriptor < 0 ? fail("cannot open %s: %s", path, strerror(errno)) : SUCCESS;
}

void file_close(int descriptor)
{
    if (descriptor > STDIN_FILENO)
        (void)close(descriptor);
}

outcome file_read(const char *path, char **text)
{
    int descriptor;
    *text = NULL;
    TRY(file_open(path, &descriptor));
    const outcome result = read_text(descriptor, file_name(path), text);
    file_close(descriptor);
    return result;
}

size_t byte_order_mark_size(const char *text)
{
    const size_t size = strlen(BYTE_ORDER_MARK);
    return strncmp(text, BYTE_ORDER_MARK, size) == 0 ? size : 0;
}
