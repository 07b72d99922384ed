#include "file.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

bool is_standard_input(const char *path)
{
    return path && strcmp(path, "-") == 0;
}

const char *file_name(const char *path)
{
    return is_standard_input(path) ? "standard input" : path;
}

static outcome read_stream(FILE *file, const char *name, char **text)
{
    size_t capacity = 0;
    const ssize_t size = getdelim(text, &capacity, '\0', file); /* text has no NUL: reads it all */
    if (ferror(file) || (size < 0 && !feof(file)))
        return fail("cannot read %s: %s", name, strerror(errno));
    if (size > 0 && (*text)[size - 1] == '\0')
        return fail("%s holds a zero byte, as UTF-16 does; save it as UTF-8 text", name);
    if (size > 0)
        return SUCCESS;
    free(*text);
    *text = strdup("");
    return *text ? SUCCESS : fail("out of memory");
}

outcome file_read(const char *path, char **text)
{
    *text = NULL;
    if (strcmp(path, "-") == 0)
        return read_stream(stdin, file_name(path), text);
    FILE *file = fopen(path, "rb");
    if (!file)
        return fail("cannot open %s: %s", path, strerror(errno));
    const outcome result = read_stream(file, path, text);
    (void)fclose(file);
    return result;
}

size_t byte_order_mark_size(const char *text)
{
    const size_t size = strlen(BYTE_ORDER_MARK);
    return strncmp(text, BYTE_ORDER_MARK, size) == 0 ? size : 0;
}
