/* Strings as Python, JSON and HTML spell them. An escape has the origin of its character. */
#include "chat/jinja/text.h"

#include <stdio.h>

#define ESCAPE_SIZE sizeof "\\U0010ffff\\U0010ffff"

/* Returns a character's escape, or NULL if it stands for itself. */
typedef const char *escape_fn(int32_t code, int option, char buffer[ESCAPE_SIZE]);

static const char *escape_common(int32_t code)
{
    switch (code) {
    case '\\':
        return "\\\\";
    case '\n':
        return "\\n";
    case '\r':
        return "\\r";
    case '\t':
        return "\\t";
    default:
        return NULL;
    }
}

static bool is_printable(int32_t code)
{
    if (code < 0x80)
        return code >= ' ' && code != 0x7f;
    const utf8proc_category_t category = utf8proc_category(code);
    return category != UTF8PROC_CATEGORY_CN && category < UTF8PROC_CATEGORY_ZS;
}

static const char *escape_python(int32_t code, int quote, char buffer[ESCAPE_SIZE])
{
    if (code == quote)
        return "\\'"; /* a string in double quotes holds none */
    if (escape_common(code) || is_printable(code))
        return escape_common(code);
    snprintf(buffer, ESCAPE_SIZE,
             code < 0x100     ? "\\x%02x"
             : code < 0x10000 ? "\\u%04x"
                              : "\\U%08x",
             (unsigned)code);
    return buffer;
}

static const char *escape_json(int32_t code, int ascii_only, char buffer[ESCAPE_SIZE])
{
    if (code == '"' || code == '\b' || code == '\f')
        return code == '"' ? "\\\"" : code == '\b' ? "\\b" : "\\f";
    if (escape_common(code) || (code >= ' ' && (code < 0x7f || !ascii_only)))
        return escape_common(code);
    const unsigned beyond = (unsigned)code - 0x10000;
    if (code < 0x10000)
        snprintf(buffer, ESCAPE_SIZE, "\\u%04x", (unsigned)code);
    else
        snprintf(buffer, ESCAPE_SIZE, "\\u%04x\\u%04x", 0xd800 + (beyond >> 10),
                 0xdc00 + (beyond & 0x3ff));
    return buffer;
}

static const char *escape_html(int32_t code, int unused, char buffer[ESCAPE_SIZE])
{
    (void)unused;
    if (code != '"' && code != '\'')
        return code == '&' ? "&amp;" : code == '<' ? "&lt;" : code == '>' ? "&gt;" : NULL;
    snprintf(buffer, ESCAPE_SIZE, "&#%d;", (int)code);
    return buffer;
}

static inline lk_status append_escaped(lk_jinja_run *run, lk_jinja_value *text,
                                       lk_jinja_value string, escape_fn *escape, int option)
{
    size_t done = 0;
    for (size_t at = 0; at < string.size;) {
        const size_t start = at;
        char buffer[ESCAPE_SIZE];
        const char *escaped = escape(lk_utf8_next(lk_jinja_span(string), &at), option, buffer);
        if (!escaped)
            continue;
        LK_TRY(lk_jinja_append(run, text, lk_jinja_cut(string, done, start)));
        LK_TRY(lk_jinja_append_bytes(run, text, lk_span_of(escaped),
                                     lk_jinja_is_foreign_at(string, start)));
        done = at;
    }
    LK_TRY(lk_jinja_spend(run, string.size));
    return lk_jinja_append(run, text, lk_jinja_cut(string, done, string.size));
}

lk_status lk_jinja_quote(lk_jinja_run *run, lk_jinja_value *text, lk_jinja_value string,
                         lk_jinja_quoting quoting)
{
    const bool as_python = quoting == JINJA_AS_PYTHON;
    const bool is_single = as_python && (!memchr(string.data, '\'', string.size) ||
                                         memchr(string.data, '"', string.size));
    const lk_jinja_value quote =
        lk_jinja_string(is_single ? LK_SPAN("'") : LK_SPAN("\""), lk_jinja_has_foreign(string));
    LK_TRY(lk_jinja_append(run, text, quote));
    LK_TRY(as_python
               ? append_escaped(run, text, string, escape_python, *quote.data)
               : append_escaped(run, text, string, escape_json, quoting == JINJA_AS_ASCII_JSON));
    return lk_jinja_append(run, text, quote);
}

lk_status lk_jinja_escape_html(lk_jinja_run *run, lk_jinja_value string, lk_jinja_value *out)
{
    *out = string;
    if (string.is_markup)
        return LK_OK;
    *out = JINJA_TEXT("");
    out->is_markup = true;
    return append_escaped(run, out, string, escape_html, 0);
}
