#include "buffer.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <utf8proc.h>

#define FIRST_CAPACITY 256

void buffer_free(buffer *b)
{
    free(b->data);
    *b = (buffer){0};
}

lk_text buffer_text(const buffer *b)
{
    return (lk_text){b->size ? b->data : "", b->size};
}

static bool reserve(buffer *b, size_t more)
{
    if (b->failed || (b->data && more <= b->capacity - b->size))
        return !b->failed;
    const size_t needed = b->size + more, doubled = 2 * b->capacity + FIRST_CAPACITY;
    const size_t capacity = needed > doubled ? needed : doubled;
    char *data = realloc(b->data, capacity);
    b->failed = !data;
    if (data) {
        b->data = data;
        b->capacity = capacity;
    }
    return data != NULL;
}

void put_bytes(buffer *b, const void *bytes, size_t size)
{
    if (size && reserve(b, size)) {
        memcpy(b->data + b->size, bytes, size);
        b->size += size;
    }
}

void buffer_copy(buffer *to, const buffer *from)
{
    put_bytes(to, from->data, from->size);
    to->failed |= from->failed;
}

void buffer_move(buffer *to, buffer *from)
{
    if (to->data || to->failed) {
        buffer_copy(to, from);
        buffer_free(from);
    } else {
        *to = *from;
        *from = (buffer){0};
    }
}

void put(buffer *b, const char *text)
{
    put_bytes(b, text, strlen(text));
}

void put_format(buffer *b, const char *format, ...)
{
    for (size_t room = 1; reserve(b, room);) {
        va_list arguments;
        va_start(arguments, format);
        const int size = vsnprintf(b->data + b->size, b->capacity - b->size, format, arguments);
        va_end(arguments);
        b->failed = size < 0;
        if (!b->failed && (room = (size_t)size + 1) <= b->capacity - b->size) {
            b->size += (size_t)size;
            return;
        }
    }
}

/* Of the character at that byte; 0 if there is none. */
static size_t character_size(lk_text text, size_t at)
{
    utf8proc_int32_t code;
    const utf8proc_ssize_t size = utf8proc_iterate((const utf8proc_uint8_t *)text.data + at,
                                                   (utf8proc_ssize_t)(text.size - at), &code);
    return size < 0 ? 0 : (size_t)size;
}

void put_escaped(buffer *b, lk_text text)
{
    for (size_t at = 0, size; at < text.size; at += size ? size : 1) {
        const unsigned char byte = (unsigned char)text.data[at];
        if (!(size = character_size(text, at)))
            put(b, "\xef\xbf\xbd");
        else if (byte == '\n')
            put(b, "\\n");
        else if (byte < ' ')
            put_format(b, "\\u%04x", byte);
        else if (byte == '"' || byte == '\\')
            put_bytes(b, (const char[]){'\\', (char)byte}, 2);
        /* Python's splitlines(), and so some readers of events, break a line at these three. */
        else if (size == 2 && memcmp(text.data + at, "\xc2\x85", 2) == 0)
            put(b, "\\u0085");
        else if (size == 3 && memcmp(text.data + at, "\xe2\x80\xa8", 3) == 0)
            put(b, "\\u2028");
        else if (size == 3 && memcmp(text.data + at, "\xe2\x80\xa9", 3) == 0)
            put(b, "\\u2029");
        else
            put_bytes(b, text.data + at, size);
    }
}

void put_string(buffer *b, lk_text text)
{
    put(b, "\"");
    put_escaped(b, text);
    put(b, "\"");
}

void put_logprob(buffer *b, double value)
{
    put_format(b, "%.9g", isfinite(value) ? value : -9999);
}

lk_text text_of(const char *string)
{
    return (lk_text){string, strlen(string)};
}

bool is_text(lk_text text, const char *string)
{
    return text.data && text.size == strlen(string) && memcmp(text.data, string, text.size) == 0;
}

bool is_utf8_text(lk_text text)
{
    size_t at = 0;
    for (size_t size; at < text.size && (size = character_size(text, at));)
        at += size;
    return at == text.size;
}

size_t character_count(lk_text text)
{
    size_t count = 0;
    for (size_t i = 0; i < text.size; i++)
        count += (text.data[i] & 0xc0) != 0x80;
    return count;
}
