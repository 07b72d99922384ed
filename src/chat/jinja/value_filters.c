/* The filters that take one value, mostly as a string or a number. */
#include "chat/jinja/builtins.h"

#include "chat/jinja/text.h"

#include <math.h>

static lk_status or_default(const lk_jinja_call *call, lk_jinja_value *out)
{
    const bool is_missing = call->self.type == JINJA_UNDEFINED ||
                            (lk_jinja_is_true(call->given[1]) && !lk_jinja_is_true(call->self));
    *out = !is_missing ? call->self : call->given[0].type ? call->given[0] : JINJA_TEXT("");
    return LK_OK;
}

enum { PLAIN, SAFE, ESCAPED };

static lk_status to_string(const lk_jinja_call *call, lk_jinja_value *out)
{
    LK_TRY(lk_jinja_to_string(call->run, call->self, out));
    out->is_markup |= call->builtin->variant == SAFE;
    return call->builtin->variant == ESCAPED ? lk_jinja_escape_html(call->run, *out, out) : LK_OK;
}

static lk_status change_case(const lk_jinja_call *call, lk_jinja_value *out)
{
    LK_TRY(lk_jinja_to_string(call->run, call->self, out));
    return lk_jinja_change_case(call->run, *out, (lk_jinja_case)call->builtin->variant, out);
}

static lk_status trim(const lk_jinja_call *call, lk_jinja_value *out)
{
    LK_TRY(lk_jinja_to_string(call->run, call->self, out));
    return lk_jinja_strip(call->run, *out, call->given[0], JINJA_START | JINJA_END, out);
}

static lk_status replace(const lk_jinja_call *call, lk_jinja_value *out)
{
    const lk_jinja_value count = call->given[2];
    lk_jinja_value before, after;
    if (lk_jinja_is_given(count) && !lk_jinja_is_whole(count))
        return lk_jinja_wrong_type(call->run, "replace", count);
    LK_TRY(lk_jinja_to_string(call->run, call->self, out));
    LK_TRY(lk_jinja_to_string(call->run, call->given[0], &before));
    LK_TRY(lk_jinja_to_string(call->run, call->given[1], &after));
    return lk_jinja_replace(call->run, *out, before, after,
                            lk_jinja_is_given(count) ? count.integer : -1, out);
}

static lk_status format(const lk_jinja_call *call, lk_jinja_value *out)
{
    const lk_jinja_arguments *arguments = call->arguments;
    if (arguments->named)
        return lk_jinja_refuse(call->run, "format with named arguments");
    LK_TRY(lk_jinja_to_string(call->run, call->self, out));
    return lk_jinja_format_percent(
        call->run, *out, lk_jinja_sequence(JINJA_TUPLE, arguments->values, arguments->count), out);
}

/* An indent is a string, or a number of spaces. */
static lk_status spell_indent(lk_jinja_run *run, lk_jinja_value width, lk_jinja_value *out)
{
    *out = width;
    return width.type == JINJA_STRING
               ? LK_OK
               : lk_jinja_operate(run, JINJA_MULTIPLY, JINJA_TEXT(" "), width, out);
}

static lk_status indent(const lk_jinja_call *call, lk_jinja_value *out)
{
    lk_jinja_run *run = call->run;
    lk_jinja_value prefix, lines, text = call->self;
    if (text.type != JINJA_STRING)
        return lk_jinja_wrong_type(run, "indent", text);
    LK_TRY(spell_indent(run, call->given[0].type ? call->given[0] : JINJA_TEXT("    "), &prefix));
    if (prefix.is_markup)
        return lk_jinja_refuse(run, "markup as an indent");
    LK_TRY(lk_jinja_append(run, &text, JINJA_TEXT("\n")));
    LK_TRY(lk_jinja_split_lines(run, text, false, &lines));
    *out = lk_jinja_cut(text, 0, 0);
    for (size_t i = 0; i < lines.size; i++) {
        if (i)
            LK_TRY(lk_jinja_append(run, out, JINJA_TEXT("\n")));
        if (i ? lines.items[i].size || lk_jinja_is_true(call->given[2])
              : lk_jinja_is_true(call->given[1]))
            LK_TRY(lk_jinja_append(run, out, prefix));
        LK_TRY(lk_jinja_append(run, out, lines.items[i]));
    }
    return LK_OK;
}

/* transformers' own, which is json.dumps(). */
static lk_status to_json(const lk_jinja_call *call, lk_jinja_value *out)
{
    const lk_jinja_value *given = call->given, separators = given[2];
    lk_jinja_json_style style = {.ensure_ascii = lk_jinja_is_true(given[0]),
                                 .sort_keys = lk_jinja_is_true(given[3]),
                                 .comma = lk_jinja_is_given(given[1]) ? JINJA_TEXT(",")
                                                                      : JINJA_TEXT(", "),
                                 .colon = JINJA_TEXT(": ")};
    if (lk_jinja_is_given(given[1]))
        LK_TRY(spell_indent(call->run, given[1], &style.indent));
    if (lk_jinja_is_given(separators)) {
        if (!lk_jinja_is_list_or_tuple(separators) || separators.size != 2 ||
            separators.items[0].type != JINJA_STRING || separators.items[1].type != JINJA_STRING)
            return lk_jinja_error(call->run, "the separators of tojson must be two strings");
        style.comma = separators.items[0];
        style.colon = separators.items[1];
    }
    if (style.indent.is_markup || style.comma.is_markup || style.colon.is_markup)
        return lk_jinja_refuse(call->run, "markup as an option of tojson");
    *out = JINJA_TEXT("");
    return lk_jinja_print_json(call->run, out, call->self, &style);
}

/* Python's int() or float() of a string. *out is JINJA_NONE if it is no number. */
static lk_status read_number(lk_jinja_run *run, lk_jinja_value string, lk_jinja_value *out)
{
    lk_span text = lk_trim_start(lk_trim_end(lk_jinja_span(string)));
    LK_TRY(lk_jinja_spend(run, string.size));
    for (size_t at = 0; at < text.size;) {
        const int32_t code = lk_utf8_next(text, &at);
        if (code >= 0x80 && utf8proc_category(code) == UTF8PROC_CATEGORY_ND)
            return lk_jinja_refuse(run, "a number whose digits are not ASCII");
    }
    const bool negative = lk_span_starts(text, LK_SPAN("-"));
    text = lk_span_from(text, negative || lk_span_starts(text, LK_SPAN("+")));
    if (!text.size || lk_jinja_read_number(text, true, out) < text.size) {
        LK_TRY(lk_jinja_change_case(run, lk_jinja_string(text, true), JINJA_LOWER, out));
        text = lk_jinja_span(*out);
        const bool is_nan = lk_span_equals(text, LK_SPAN("nan"));
        *out = lk_jinja_of(JINJA_NONE);
        if (!is_nan && !lk_span_equals(text, LK_SPAN("inf")) &&
            !lk_span_equals(text, LK_SPAN("infinity")))
            return LK_OK;
        *out = lk_jinja_float(is_nan ? NAN : INFINITY, false);
    }
    out->foreign = lk_jinja_has_foreign(string);
    return lk_jinja_sign(run, negative, *out, out);
}

static lk_status to_number(const lk_jinja_call *call, lk_jinja_value *out)
{
    const bool wants_float = call->builtin->variant == JINJA_FLOAT;
    lk_jinja_value number = call->self;
    if (number.type == JINJA_UNDEFINED)
        return lk_jinja_wrong_type(call->run, call->builtin->name, number);
    if (number.type == JINJA_STRING)
        LK_TRY(read_number(call->run, number, &number));
    const bool is_float = number.type == JINJA_FLOAT;
    if (!lk_jinja_is_number(number) || (is_float && !wants_float && !isfinite(number.real))) {
        *out = wants_float ? lk_jinja_float(0, false) : lk_jinja_integer(0, false);
        if (call->given[0].type != JINJA_ABSENT)
            *out = call->given[0];
        return LK_OK;
    }
    if (wants_float)
        return lk_jinja_operate(call->run, JINJA_MULTIPLY, number, lk_jinja_float(1, false), out);
    if (is_float && fabs(number.real) >= 0x1p63)
        return lk_jinja_refuse(call->run, "an integer of over 64 bits");
    return lk_jinja_sign(call->run, false,
                         is_float ? lk_jinja_integer((int64_t)number.real, number.foreign) : number,
                         out);
}

static lk_status absolute(const lk_jinja_call *call, lk_jinja_value *out)
{
    const lk_jinja_value self = call->self;
    const bool negative = self.type == JINJA_FLOAT ? signbit(self.real) != 0
                                                   : lk_jinja_is_whole(self) && self.integer < 0;
    return lk_jinja_sign(call->run, negative, self, out);
}

const lk_jinja_builtin lk_jinja_value_filters[] = {
    {"default", or_default, 0, "VV", {"default_value", "boolean"}},
    {"d", or_default, 0, "VV", {"default_value", "boolean"}},
    {"string", to_string, PLAIN, "", {0}},
    {"safe", to_string, SAFE, "", {0}},
    {"escape", to_string, ESCAPED, "", {0}},
    {"e", to_string, ESCAPED, "", {0}},
    {"lower", change_case, JINJA_LOWER, "", {0}},
    {"upper", change_case, JINJA_UPPER, "", {0}},
    {"capitalize", change_case, JINJA_CAPITALIZED, "", {0}},
    {"title", change_case, JINJA_TITLE_WORDS, "", {0}},
    {"trim", trim, 0, "S", {"chars"}},
    {"replace", replace, 0, "vvV", {"old", "new", "count"}},
    {"format", format, 0, NULL, {0}},
    {"indent", indent, 0, "VVV", {"width", "first", "blank"}},
    {"tojson", to_json, 0, "VVVV", {"ensure_ascii", "indent", "separators", "sort_keys"}},
    {"int", to_number, JINJA_INTEGER, "V", {"default"}},
    {"float", to_number, JINJA_FLOAT, "V", {"default"}},
    {"abs", absolute, 0, "", {0}},
    {0}};
