/* String views (spans), and growing arrays of bytes, strings and ids. Zeroed arrays are empty. */
#ifndef LK_BASE_SPAN_H
#define LK_BASE_SPAN_H

#include "base/memory.h"

typedef struct lk_span {
    const char *data;
    size_t size;
} lk_span;

#define LK_SPAN(literal) ((lk_span){"" literal, sizeof(literal) - 1})

/* The arguments of "%.*s" that quote the start of a span in a message. */
#define LK_QUOTE(span) (int)lk_min((span).size, 60), (span).size ? (span).data : ""

static inline lk_span lk_span_of(const char *string)
{
    return (lk_span){string, strlen(string)};
}

static inline lk_span lk_span_cut(lk_span text, size_t start, size_t end)
{
    return (lk_span){text.data + start, end - start};
}

static inline lk_span lk_span_from(lk_span text, size_t start)
{
    return lk_span_cut(text, start, text.size);
}

static inline int lk_span_starts(lk_span text, lk_span start)
{
    return text.size >= start.size && (!start.size || !memcmp(text.data, start.data, start.size));
}

static inline int lk_span_ends(lk_span text, lk_span end)
{
    return text.size >= end.size && lk_span_starts(lk_span_from(text, text.size - end.size), end);
}

static inline int lk_span_equals(lk_span a, lk_span b)
{
    return a.size == b.size && lk_span_starts(a, b);
}

/* Where `part` first occurs, or text.size. */
static inline size_t lk_span_find(lk_span text, lk_span part)
{
    size_t at = 0;
    while (at < text.size && !lk_span_starts(lk_span_from(text, at), part))
        at++;
    return at;
}

static inline int lk_span_has(lk_span text, lk_span part)
{
    return lk_span_find(text, part) < text.size;
}

/* White space, as JSON has it. */
static inline int lk_is_blank(char byte)
{
    return byte == ' ' || byte == '\t' || byte == '\r' || byte == '\n';
}

static inline int lk_is_listed(const char *key, const char *const *keys, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (strcmp(key, keys[i]) == 0)
            return 1;
    return 0;
}

typedef struct lk_bytes {
    char *data; /* followed by a NUL, once anything has been added */
    size_t size, capacity;
} lk_bytes;

static inline lk_status lk_bytes_add(lk_bytes *bytes, lk_span text)
{
    if (bytes->capacity - bytes->size <= text.size)
        LK_TRY(lk_reserve(&bytes->data, &bytes->capacity, lk_add(bytes->size + 1, text.size), 1));
    if (text.size)
        memcpy(bytes->data + bytes->size, text.data, text.size);
    bytes->size += text.size;
    bytes->data[bytes->size] = 0;
    return LK_OK;
}

static inline lk_span lk_bytes_span(const lk_bytes *bytes)
{
    return (lk_span){bytes->data ? bytes->data : "", bytes->size};
}

/* Adds `text` with `after` in place of every `before`. */
static inline lk_status lk_bytes_add_replaced(lk_bytes *bytes, lk_span text, lk_span before,
                                              lk_span after)
{
    for (size_t at; (at = lk_span_find(text, before)) < text.size;) {
        LK_TRY(lk_bytes_add(bytes, lk_span_cut(text, 0, at)));
        LK_TRY(lk_bytes_add(bytes, after));
        text = lk_span_from(text, at + before.size);
    }
    return lk_bytes_add(bytes, text);
}

/* Strings that share one buffer, each followed by a NUL. */
typedef struct lk_strings {
    lk_bytes bytes;
    size_t *ends; /* [count]: the offset of each string's NUL */
    size_t count, capacity;
} lk_strings;

/* Adds a string: what has been added to `bytes` since the last one, and then `text`. */
static inline lk_status lk_strings_add(lk_strings *list, lk_span text)
{
    LK_TRY(lk_reserve(&list->ends, &list->capacity, list->count + 1, sizeof *list->ends));
    LK_TRY(lk_bytes_add(&list->bytes, text));
    list->ends[list->count++] = list->bytes.size++;
    return LK_OK;
}

static inline lk_span lk_strings_at(const lk_strings *list, size_t index)
{
    const size_t start = index ? list->ends[index - 1] + 1 : 0;
    return (lk_span){list->bytes.data + start, list->ends[index] - start};
}

static inline void lk_strings_clear(lk_strings *list)
{
    list->count = list->bytes.size = 0;
}

static inline void lk_strings_free(lk_strings *list)
{
    free(list->bytes.data);
    free(list->ends);
}

typedef struct lk_ids {
    int32_t *data;
    size_t count, capacity;
} lk_ids;

static inline int lk_has_id(const int32_t *ids, size_t count, int32_t id)
{
    for (size_t i = 0; i < count; i++)
        if (ids[i] == id)
            return 1;
    return 0;
}

static inline lk_status lk_ids_add(lk_ids *ids, int32_t id)
{
    LK_TRY(lk_reserve(&ids->data, &ids->capacity, ids->count + 1, sizeof id));
    ids->data[ids->count++] = id;
    return LK_OK;
}

#endif
