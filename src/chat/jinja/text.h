/* Strings: building, searching, and printing values into them. Offsets count bytes.
 *
 * A function that takes `lk_jinja_value *text` appends to that string. */
#ifndef LK_CHAT_JINJA_TEXT_H
#define LK_CHAT_JINJA_TEXT_H

#include "base/utf8.h"
#include "chat/jinja/value.h"

static inline lk_jinja_value lk_jinja_cut(lk_jinja_value string, size_t start, size_t end)
{
    string.data += start;
    string.size = (uint32_t)(end - start);
    return string;
}

/* `part` lies within the string. */
static inline lk_jinja_value lk_jinja_part(lk_jinja_value string, lk_span part)
{
    const size_t start = (size_t)(part.data - string.data);
    return lk_jinja_cut(string, start, start + part.size);
}

static inline bool lk_jinja_is_foreign_at(lk_jinja_value string, size_t at)
{
    return string.buffer ? string.data[string.buffer->capacity + at] : string.foreign;
}

/* Python's white space has the four ASCII separators too. */
static inline int lk_jinja_is_space(int32_t code)
{
    if (code < 0x80)
        return (code >= '\t' && code <= '\r') || (code >= 0x1c && code <= ' ');
    return lk_is_space(code);
}

/* text.c */

/* In characters. */
size_t lk_jinja_length(lk_span text);

/* Writes a byte for each of the string's: 1 if it is foreign. */
void lk_jinja_copy_origins(lk_jinja_value string, char *origins);
bool lk_jinja_has_foreign(lk_jinja_value string);

lk_status lk_jinja_append(lk_jinja_run *run, lk_jinja_value *text, lk_jinja_value more);

/* Copies `more`, which may be short-lived. */
lk_status lk_jinja_append_bytes(lk_jinja_run *run, lk_jinja_value *text, lk_span more,
                                bool foreign);

/* Where `part` first occurs from `start` on, or SIZE_MAX. */
lk_status lk_jinja_find(lk_jinja_run *run, lk_span text, size_t start, lk_span part, size_t *at);

/* Where it last occurs, or SIZE_MAX. */
lk_status lk_jinja_find_last(lk_jinja_run *run, lk_span text, lk_span part, size_t *at);

enum { JINJA_START = 1, JINJA_END = 2 };

/* Strips white space, or the characters of a string if one is given, from those `sides`. */
lk_status lk_jinja_strip(lk_jinja_run *run, lk_jinja_value string, lk_jinja_value characters,
                         int sides, lk_jinja_value *out);

/* A negative `count` sets no limit. */
lk_status lk_jinja_replace(lk_jinja_run *run, lk_jinja_value string, lk_jinja_value before,
                           lk_jinja_value after, int64_t count, lk_jinja_value *out);

lk_status lk_jinja_split_lines(lk_jinja_run *run, lk_jinja_value string, bool keep_ends,
                               lk_jinja_value *list);

/* case.c */

typedef enum lk_jinja_case {
    JINJA_LOWER,
    JINJA_UPPER,
    JINJA_CAPITALIZED,
    JINJA_TITLE,      /* Python's: a word is a run of letters */
    JINJA_TITLE_WORDS /* Jinja's: words start after white space, hyphens and opening brackets */
} lk_jinja_case;

lk_status lk_jinja_change_case(lk_jinja_run *run, lk_jinja_value string, lk_jinja_case wanted,
                               lk_jinja_value *out);

/* number.c; none of it depends on the locale */

#define JINJA_NUMBER_SIZE 32

/* As Python's repr() does, with the fewest digits that give the number back. */
lk_span lk_jinja_spell_float(double real, char buffer[JINJA_NUMBER_SIZE]);

/* Reads the unsigned number at the start of `text`, whose digits may have single underscores
 * between them. Returns the size of its spelling, which is 0 if there is none. *number is an
 * integer, a float, or JINJA_HUGE without its text. `lone_point` allows "1." and ".5". */
size_t lk_jinja_read_number(lk_span text, bool lone_point, lk_jinja_value *number);

/* The value of a hexadecimal digit, or 16. */
unsigned lk_jinja_digit(char character);

/* print.c */

/* Python's str(). */
lk_status lk_jinja_print(lk_jinja_run *run, lk_jinja_value *text, lk_jinja_value value);

/* The value itself if it is a string, and otherwise its printed form. */
lk_status lk_jinja_to_string(lk_jinja_run *run, lk_jinja_value value, lk_jinja_value *out);

/* Prints the items of a sequence, with `separator` between them. */
lk_status lk_jinja_join(lk_jinja_run *run, lk_jinja_value items, lk_jinja_value separator,
                        lk_jinja_value *out);

/* The arguments of Python's json.dumps(). */
typedef struct lk_jinja_json_style {
    bool ensure_ascii, sort_keys;
    lk_jinja_value indent; /* a string, or absent */
    lk_jinja_value comma, colon;
} lk_jinja_json_style;

lk_status lk_jinja_print_json(lk_jinja_run *run, lk_jinja_value *text, lk_jinja_value value,
                              const lk_jinja_json_style *style);

/* escape.c */

typedef enum lk_jinja_quoting {
    JINJA_AS_PYTHON,
    JINJA_AS_JSON,
    JINJA_AS_ASCII_JSON
} lk_jinja_quoting;

lk_status lk_jinja_quote(lk_jinja_run *run, lk_jinja_value *text, lk_jinja_value string,
                         lk_jinja_quoting quoting);

/* Gives markup, and leaves markup as it is. */
lk_status lk_jinja_escape_html(lk_jinja_run *run, lk_jinja_value string, lk_jinja_value *out);

/* format.c */

/* format % values */
lk_status lk_jinja_format_percent(lk_jinja_run *run, lk_jinja_value format, lk_jinja_value values,
                                  lk_jinja_value *out);

/* format.format(*positional, **named) */
lk_status lk_jinja_format_braces(lk_jinja_run *run, lk_jinja_value format,
                                 lk_jinja_value positional, const lk_jinja_dict *named,
                                 lk_jinja_value *out);

/* strftime() of the run's time, in the C locale. */
lk_status lk_jinja_format_time(lk_jinja_run *run, lk_jinja_value format, lk_jinja_value *out);

#endif
