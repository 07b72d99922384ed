/* Format strings: those of %, of str.format() and of strftime(), without widths and precisions. */
#include "chat/jinja/text.h"

#include <locale.h>

/* Appends the format from *at up to the next of two characters, and moves *at there. */
static lk_status copy_plain(lk_jinja_run *run, lk_jinja_value format, const char stops[2],
                            size_t *at, lk_jinja_value *text)
{
    if (format.is_markup)
        return lk_jinja_refuse(run, "markup as a format");
    const size_t start = *at;
    while (*at < format.size && format.data[*at] != stops[0] && format.data[*at] != stops[1])
        ++*at;
    LK_TRY(lk_jinja_spend(run, *at - start));
    return lk_jinja_append(run, text, lk_jinja_cut(format, start, *at));
}

/* NUL past the end. */
static char character_at(lk_jinja_value format, size_t at)
{
    return (char)(at < format.size ? format.data[at] : 0);
}

static lk_status refuse_format(const lk_jinja_run *run, lk_jinja_value format, size_t at)
{
    return lk_jinja_refuse(run, "the format \"%.*s\"",
                           LK_QUOTE(lk_span_from(lk_jinja_span(format), at)));
}

lk_status lk_jinja_format_percent(lk_jinja_run *run, lk_jinja_value format, lk_jinja_value values,
                                  lk_jinja_value *out)
{
    const lk_jinja_value all =
        values.type == JINJA_TUPLE ? values : lk_jinja_sequence(JINJA_TUPLE, &values, 1);
    size_t used = 0;
    *out = JINJA_TEXT("");
    for (size_t at = 0;; at += 2) {
        LK_TRY(copy_plain(run, format, "%%", &at, out));
        if (at == format.size)
            break;
        const char letter = character_at(format, at + 1);
        if (letter == '%') {
            LK_TRY(lk_jinja_append(run, out, lk_jinja_cut(format, at, at + 1)));
            continue;
        }
        if (used == all.size)
            return lk_jinja_error(run, "a format has more fields than values");
        if (letter != 's' && (letter != 'd' || all.items[used].type != JINJA_INTEGER))
            return refuse_format(run, format, at);
        LK_TRY(lk_jinja_print(run, out, all.items[used++]));
    }
    return used == all.size ? LK_OK
                            : lk_jinja_refuse(run, "a format with fewer fields than values");
}

/* A format either numbers its fields or leaves them empty. */
typedef struct fields {
    lk_jinja_value positional;
    const lk_jinja_dict *named;
    size_t next;
    bool has_numbers;
} fields;

/* *out is JINJA_ABSENT if the field names no value. */
static lk_status find_field(lk_jinja_run *run, fields *all, lk_jinja_value field,
                            lk_jinja_value *out)
{
    size_t index;
    if (field.size == 1 && lk_jinja_digit(*field.data) < 10) {
        index = lk_jinja_digit(*field.data);
        all->has_numbers = true;
    } else if (!field.size) {
        index = all->next++;
    } else {
        return lk_jinja_dict_get(run, all->named, field, out);
    }
    const bool exists = index < all->positional.size && !(all->next && all->has_numbers);
    *out = exists ? all->positional.items[index] : lk_jinja_of(JINJA_ABSENT);
    return LK_OK;
}

lk_status lk_jinja_format_braces(lk_jinja_run *run, lk_jinja_value format,
                                 lk_jinja_value positional, const lk_jinja_dict *named,
                                 lk_jinja_value *out)
{
    fields all = {.positional = positional, .named = named};
    *out = JINJA_TEXT("");
    for (size_t at = 0, end;; at = end + 1) {
        LK_TRY(copy_plain(run, format, "{}", &at, out));
        if (at == format.size)
            return LK_OK;
        end = at + 1;
        lk_jinja_value value = lk_jinja_cut(format, at, end);
        if (character_at(format, end) != format.data[at]) {
            LK_TRY(lk_jinja_find(run, lk_jinja_span(format), at, LK_SPAN("}"), &end));
            if (end == at || end == SIZE_MAX)
                return lk_jinja_error(run, "a format has a lone brace");
            LK_TRY(find_field(run, &all, lk_jinja_cut(format, at + 1, end), &value));
        }
        if (value.type == JINJA_ABSENT)
            return refuse_format(run, format, at);
        LK_TRY(lk_jinja_print(run, out, value));
    }
}

static lk_status format_time_in(lk_jinja_run *run, locale_t locale, lk_jinja_value format,
                                lk_jinja_value *out)
{
    *out = JINJA_TEXT("");
    for (size_t at = 0, size;; at += size) {
        LK_TRY(copy_plain(run, format, "%%", &at, out));
        if (at == format.size)
            return LK_OK;
        size = character_at(format, at + 1) == '-' ? 3 : 2;
        const char letter = character_at(format, at + size - 1);
        if (!letter || !strchr("aAbBcCdDeFgGhHIjklmMnpRStTuUVwWxXyY%", letter))
            return refuse_format(run, format, at);
        char field[4] = "", text[64];
        memcpy(field, format.data + at, size);
        const lk_span spelled = {text, strftime_l(text, sizeof text, field, &run->now, locale)};
        LK_TRY(lk_jinja_append_bytes(run, out, spelled, true)); /* the date is the caller's */
    }
}

lk_status lk_jinja_format_time(lk_jinja_run *run, lk_jinja_value format, lk_jinja_value *out)
{
    locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    if (!plain)
        return lk_fail(LK_ERR_MEMORY, "out of memory");
    const lk_status status = format_time_in(run, plain, format, out);
    freelocale(plain);
    return status;
}
