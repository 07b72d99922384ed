/* String and number literals, with Python's escapes and prefixes. */
#include "chat/jinja/lexer.h"

#include "chat/jinja/text.h"

/* Reads up to `most` digits from *at on, and returns their count. */
static size_t read_digits(lk_span text, size_t *at, unsigned base, size_t most, int64_t *value)
{
    size_t count = 0;
    *value = 0;
    for (; count < most && *at < text.size && lk_jinja_digit(text.data[*at]) < base; count++)
        *value = *value * base + lk_jinja_digit(text.data[(*at)++]);
    return count;
}

/* Reads what follows a backslash. *code is -1 where it joins two lines. */
static lk_status read_escape(lk_span text, uint32_t line, size_t *at, int64_t *code)
{
    static const char letters[] = "\\'\"abfnrtv", meanings[] = "\\'\"\a\b\f\n\r\t\v";
    const char letter = text.data[*at], *simple = letter ? strchr(letters, letter) : NULL;
    const size_t digits = letter == 'x' ? 2 : letter == 'u' ? 4 : letter == 'U' ? 8 : 0;
    if (letter == 'N' || (uint8_t)letter >= 0x80)
        return lk_jinja_fail(LK_ERR_UNSUPPORTED, line, "the escape \\%.*s",
                             (int)lk_utf8_size(letter), text.data + *at);
    if (simple || letter == '\n') {
        *code = simple ? meanings[simple - letters] : -1;
        ++*at;
    } else if (digits) {
        ++*at;
        if (read_digits(text, at, 16, digits, code) < digits || *code > 0x10ffff ||
            !utf8proc_codepoint_valid((int32_t)*code))
            return lk_jinja_fail(LK_ERR_FORMAT, line, "an escape \\%c names no character", letter);
    } else if (!read_digits(text, at, 8, 3, code)) {
        *code = '\\'; /* it is no escape, and stays */
    }
    return LK_OK;
}

lk_status lk_jinja_lex_string(lk_jinja_region *region, lk_span text, lk_jinja_token *token,
                              size_t *size)
{
    size_t end = 1;
    while (end < text.size && text.data[end] != *text.data)
        end += text.data[end] == '\\' ? 2 : 1;
    if (end >= text.size)
        return lk_jinja_fail(LK_ERR_FORMAT, token->line, "a string is not closed");
    const lk_span inside = lk_span_cut(text, 1, end);
    char *data;
    size_t used = 0; /* no escape is shorter than its character */
    LK_TRY(lk_jinja_region_take(region, inside.size, &data));
    for (size_t at = 0; at < inside.size;) {
        int64_t code = lk_utf8_next(inside, &at);
        if (code == '\\')
            LK_TRY(read_escape(inside, token->line, &at, &code));
        if (code >= 0)
            used += (size_t)utf8proc_encode_char((int32_t)code, (uint8_t *)data + used);
    }
    token->kind = TOKEN_STRING;
    token->value = lk_jinja_string((lk_span){data, used}, false);
    *size = end + 1;
    return LK_OK;
}

static unsigned prefixed_base(lk_span text)
{
    const int letter = text.size > 2 && *text.data == '0' ? text.data[1] | 0x20 : 0;
    const unsigned base = letter == 'x' ? 16 : letter == 'o' ? 8 : letter == 'b' ? 2 : 0;
    return base && lk_jinja_digit(text.data[2]) < base ? base : 0;
}

lk_status lk_jinja_lex_number(lk_span text, bool follows_point, lk_jinja_token *token, size_t *size)
{
    enum { MAX_DIGITS = 15 }; /* which fit in any base; the parser refuses what is left over */
    const unsigned base = prefixed_base(text);
    token->kind = TOKEN_NUMBER;
    token->value = lk_jinja_integer(0, false);
    *size = base ? 2 : 0;
    if (base || follows_point) /* the 0.1 of list.0.1 is no float */
        (void)read_digits(text, size, base ? base : 10, MAX_DIGITS, &token->value.integer);
    else
        *size = lk_jinja_read_number(text, false, &token->value);
    if (token->value.type == JINJA_HUGE)
        return lk_jinja_fail(LK_ERR_UNSUPPORTED, token->line, "an integer of over 64 bits");
    if (!base && *text.data == '0' && token->value.type == JINJA_INTEGER && token->value.integer)
        return lk_jinja_fail(LK_ERR_FORMAT, token->line, "an integer starts with 0");
    return LK_OK;
}
