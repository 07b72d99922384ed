/* Building, searching and cutting strings. */
#include "chat/jinja/text.h"

size_t lk_jinja_length(lk_span text)
{
    size_t length = 0;
    for (size_t i = 0; i < text.size; i++)
        length += ((uint8_t)text.data[i] & 0xc0) != 0x80;
    return length;
}

void lk_jinja_copy_origins(lk_jinja_value string, char *origins)
{
    if (string.buffer)
        memcpy(origins, string.data + string.buffer->capacity, string.size);
    else
        memset(origins, string.foreign, string.size);
}

bool lk_jinja_has_foreign(lk_jinja_value string)
{
    return string.buffer ? memchr(string.data + string.buffer->capacity, 1, string.size) != NULL
                         : string.foreign;
}

static lk_status append_copy(lk_jinja_run *run, lk_jinja_value *text, lk_jinja_value more)
{
    if (!more.size)
        return lk_jinja_spend(run, 1);
    LK_TRY(lk_jinja_reserve(run, text, more.size));
    lk_jinja_buffer *buffer = text->buffer;
    memcpy(buffer->end, more.data, more.size);
    lk_jinja_copy_origins(more, buffer->end + buffer->capacity);
    buffer->end += more.size;
    buffer->room -= more.size;
    text->size += more.size;
    return lk_jinja_spend_bytes(run, more.size);
}

lk_status lk_jinja_append(lk_jinja_run *run, lk_jinja_value *text, lk_jinja_value more)
{
    if (text->size || text->buffer)
        return append_copy(run, text, more);
    more.is_markup = text->is_markup;
    *text = more;
    return lk_jinja_spend(run, 1);
}

lk_status lk_jinja_append_bytes(lk_jinja_run *run, lk_jinja_value *text, lk_span more, bool foreign)
{
    return append_copy(run, text, lk_jinja_string(more, foreign));
}

lk_status lk_jinja_find(lk_jinja_run *run, lk_span text, size_t start, lk_span part, size_t *at)
{
    const char *found = memmem(text.data + start, text.size - start, part.data, part.size);
    *at = found ? (size_t)(found - text.data) : SIZE_MAX;
    return lk_jinja_spend_bytes(run, (found ? *at + part.size : text.size) - start);
}

lk_status lk_jinja_find_last(lk_jinja_run *run, lk_span text, lk_span part, size_t *at)
{
    for (size_t end = text.size + 1; end-- > part.size;) {
        *at = end - part.size;
        LK_TRY(lk_jinja_spend_bytes(run, part.size));
        if (lk_span_starts(lk_span_from(text, *at), part))
            return LK_OK;
    }
    *at = SIZE_MAX;
    return LK_OK;
}

/* Whether the character at `at` is one to strip. */
static lk_status is_stripped(lk_jinja_run *run, lk_span text, size_t at, lk_jinja_value characters,
                             bool *stripped)
{
    size_t end = at, found;
    *stripped = lk_jinja_is_space(lk_utf8_next(text, &end));
    if (!lk_jinja_is_given(characters))
        return lk_jinja_spend(run, 1);
    LK_TRY(lk_jinja_find(run, lk_jinja_span(characters), 0, lk_span_cut(text, at, end), &found));
    *stripped = found != SIZE_MAX;
    return LK_OK;
}

lk_status lk_jinja_strip(lk_jinja_run *run, lk_jinja_value string, lk_jinja_value characters,
                         int sides, lk_jinja_value *out)
{
    if (lk_jinja_is_given(characters) && characters.type != JINJA_STRING)
        return lk_jinja_wrong_type(run, "strip", characters);
    const lk_span text = lk_jinja_span(string);
    size_t start = 0, end = text.size;
    for (bool stripped = sides & JINJA_START; stripped && start < end;) {
        LK_TRY(is_stripped(run, text, start, characters, &stripped));
        start += stripped ? lk_utf8_size(text.data[start]) : 0;
    }
    for (bool stripped = sides & JINJA_END; stripped && start < end;) {
        size_t last = end;
        (void)lk_utf8_previous(text, &last);
        LK_TRY(is_stripped(run, text, last, characters, &stripped));
        end = stripped ? last : end;
    }
    *out = lk_jinja_cut(string, start, end);
    return LK_OK;
}

lk_status lk_jinja_replace(lk_jinja_run *run, lk_jinja_value string, lk_jinja_value before,
                           lk_jinja_value after, int64_t count, lk_jinja_value *out)
{
    *out = JINJA_TEXT("");
    size_t done = 0;
    for (size_t start = 0, at; count && start <= string.size; count -= count > 0) {
        LK_TRY(lk_jinja_find(run, lk_jinja_span(string), start, lk_jinja_span(before), &at));
        if (at == SIZE_MAX)
            break;
        LK_TRY(lk_jinja_append(run, out, lk_jinja_cut(string, done, at)));
        LK_TRY(lk_jinja_append(run, out, after));
        start = done = at + before.size;
        if (!before.size) /* it is found before each character, and at the end */
            start += at < string.size ? lk_utf8_size(string.data[at]) : 1;
    }
    return lk_jinja_append(run, out, lk_jinja_cut(string, done, string.size));
}

static bool breaks_line(int32_t code)
{
    return (code >= '\n' && code <= '\r') || (code >= 0x1c && code <= 0x1e) || code == 0x85 ||
           code == 0x2028 || code == 0x2029;
}

lk_status lk_jinja_split_lines(lk_jinja_run *run, lk_jinja_value string, bool keep_ends,
                               lk_jinja_value *list)
{
    const lk_span text = lk_jinja_span(string);
    *list = lk_jinja_of(JINJA_LIST);
    size_t start = 0;
    for (size_t at = 0; at < text.size;) {
        const size_t end = at;
        if (!breaks_line(lk_utf8_next(text, &at)))
            continue;
        at += lk_span_starts(lk_span_from(text, end), LK_SPAN("\r\n")) ? 1 : 0;
        LK_TRY(lk_jinja_push(run, list, lk_jinja_cut(string, start, keep_ends ? at : end)));
        start = at;
    }
    if (start < text.size)
        LK_TRY(lk_jinja_push(run, list, lk_jinja_cut(string, start, text.size)));
    return lk_jinja_spend(run, text.size);
}
