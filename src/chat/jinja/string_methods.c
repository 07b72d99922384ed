/* The methods of Python's strings. */
#include "chat/jinja/builtins.h"

#include "chat/jinja/text.h"

static lk_status change_case(const lk_jinja_call *call, lk_jinja_value *out)
{
    return lk_jinja_change_case(call->run, call->self, (lk_jinja_case)call->builtin->variant, out);
}

static lk_status strip(const lk_jinja_call *call, lk_jinja_value *out)
{
    return lk_jinja_strip(call->run, call->self, call->given[0], call->builtin->variant, out);
}

static int64_t limit_of(lk_jinja_value count)
{
    return lk_jinja_is_given(count) ? count.integer : -1;
}

static lk_status replace(const lk_jinja_call *call, lk_jinja_value *out)
{
    const lk_jinja_value *given = call->given;
    return lk_jinja_replace(call->run, call->self, given[0], given[1], limit_of(given[2]), out);
}

static lk_status find_affix(const lk_jinja_call *call, lk_jinja_value affix, bool *found)
{
    if (affix.type != JINJA_STRING)
        return lk_jinja_wrong_type(call->run, call->builtin->name, affix);
    const lk_span text = lk_jinja_span(call->self);
    *found = call->builtin->variant == JINJA_START ? lk_span_starts(text, lk_jinja_span(affix))
                                                   : lk_span_ends(text, lk_jinja_span(affix));
    return lk_jinja_spend_bytes(call->run, affix.size);
}

static lk_status has_affix(const lk_jinja_call *call, lk_jinja_value *out)
{
    const lk_jinja_value affixes = call->given[0].type == JINJA_TUPLE
                                       ? call->given[0]
                                       : lk_jinja_sequence(JINJA_TUPLE, call->given, 1);
    bool found = false;
    for (size_t i = 0; i < affixes.size && !found; i++)
        LK_TRY(find_affix(call, affixes.items[i], &found));
    *out = lk_jinja_boolean(found);
    return LK_OK;
}

static lk_status remove_affix(const lk_jinja_call *call, lk_jinja_value *out)
{
    bool found;
    LK_TRY(find_affix(call, call->given[0], &found));
    const size_t size = found ? call->given[0].size : 0;
    const size_t start = call->builtin->variant == JINJA_START ? size : 0;
    *out = lk_jinja_cut(call->self, start, start + call->self.size - size);
    return LK_OK;
}

/* Searches from that side; *at is SIZE_MAX if there is no such part. */
static lk_status find_from(const lk_jinja_call *call, lk_span text, size_t *at)
{
    const lk_span part = lk_jinja_span(call->given[0]);
    return call->builtin->variant == JINJA_START ? lk_jinja_find(call->run, text, 0, part, at)
                                                 : lk_jinja_find_last(call->run, text, part, at);
}

static lk_status find(const lk_jinja_call *call, lk_jinja_value *out)
{
    size_t at;
    LK_TRY(find_from(call, lk_jinja_span(call->self), &at));
    *out = lk_jinja_integer(-1, false);
    if (at == SIZE_MAX)
        return LK_OK;
    out->integer = (int64_t)lk_jinja_length((lk_span){call->self.data, at});
    return lk_jinja_spend_bytes(call->run, at);
}

static lk_status count(const lk_jinja_call *call, lk_jinja_value *out)
{
    const lk_span text = lk_jinja_span(call->self), part = lk_jinja_span(call->given[0]);
    *out = lk_jinja_integer(part.size ? 0 : (int64_t)lk_jinja_length(text) + 1, false);
    for (size_t start = 0, at; part.size; start = at + part.size, out->integer++) {
        LK_TRY(lk_jinja_find(call->run, text, start, part, &at));
        if (at == SIZE_MAX)
            break;
    }
    return lk_jinja_spend_bytes(call->run, text.size);
}

static int is_no_space(int32_t code)
{
    return !lk_jinja_is_space(code);
}

/* Takes the next piece from that side of *rest. *is_last tells that no separator followed it. */
static lk_status take_piece(const lk_jinja_call *call, lk_span *rest, lk_span *piece, bool *is_last)
{
    const bool from_start = call->builtin->variant == JINJA_START;
    const lk_span text = *rest;
    size_t start, end; /* of the separator */
    if (lk_jinja_is_given(call->given[0])) {
        LK_TRY(find_from(call, text, &start));
        *is_last = start == SIZE_MAX;
        end = *is_last ? start : start + call->given[0].size;
    } else {
        start = end = from_start ? text.size - lk_trim_start_if(text, is_no_space).size
                                 : lk_trim_end_if(text, is_no_space).size;
        *is_last = false;
    }
    *piece = text;
    if (!*is_last) {
        *(from_start ? piece : rest) = lk_span_cut(text, 0, start);
        *(from_start ? rest : piece) = lk_span_from(text, end);
    }
    return LK_OK;
}

static lk_status split(const lk_jinja_call *call, lk_jinja_value *out)
{
    const bool from_start = call->builtin->variant == JINJA_START;
    const bool at_spaces = !lk_jinja_is_given(call->given[0]);
    if (!at_spaces && !call->given[0].size)
        return lk_jinja_error(call->run, "%s has an empty separator", call->builtin->name);
    LK_TRY(lk_jinja_spend(call->run, at_spaces ? call->self.size : 0));
    *out = lk_jinja_of(JINJA_LIST);
    lk_span rest = lk_jinja_span(call->self);
    for (bool is_last = false; !is_last;) {
        if (at_spaces) {
            rest = (from_start ? lk_trim_start_if : lk_trim_end_if)(rest, lk_jinja_is_space);
            if (!rest.size)
                break;
        }
        lk_span piece = rest;
        is_last = out->size == limit_of(call->given[1]);
        if (!is_last)
            LK_TRY(take_piece(call, &rest, &piece, &is_last));
        LK_TRY(lk_jinja_push(call->run, out, lk_jinja_part(call->self, piece)));
    }
    return from_start ? LK_OK : lk_jinja_reverse(call->run, *out, out);
}

static lk_status split_lines(const lk_jinja_call *call, lk_jinja_value *out)
{
    return lk_jinja_split_lines(call->run, call->self, lk_jinja_is_true(call->given[0]), out);
}

static lk_status join(const lk_jinja_call *call, lk_jinja_value *out)
{
    lk_jinja_value items;
    LK_TRY(lk_jinja_iterate(call->run, call->given[0], &items));
    for (size_t i = 0; i < items.size; i++)
        if (lk_jinja_at(items, i).type != JINJA_STRING)
            return lk_jinja_wrong_type(call->run, "join", lk_jinja_at(items, i));
    return lk_jinja_join(call->run, items, call->self, out);
}

static lk_status format(const lk_jinja_call *call, lk_jinja_value *out)
{
    const lk_jinja_arguments *arguments = call->arguments;
    lk_jinja_value named;
    LK_TRY(lk_jinja_dict_create(call->run, JINJA_DICT, 0, &named));
    LK_TRY(lk_jinja_collect_named(call->run, arguments, named.dict));
    return lk_jinja_format_braces(
        call->run, call->self, lk_jinja_sequence(JINJA_TUPLE, arguments->values, arguments->count),
        named.dict, out);
}

const lk_jinja_builtin lk_jinja_string_methods[] = {
    {"split", split, JINJA_START, "SI", {"sep", "maxsplit"}},
    {"rsplit", split, JINJA_END, "SI", {"sep", "maxsplit"}},
    {"splitlines", split_lines, 0, "I", {"keepends"}},
    {"strip", strip, JINJA_START | JINJA_END, "S", {0}},
    {"lstrip", strip, JINJA_START, "S", {0}},
    {"rstrip", strip, JINJA_END, "S", {0}},
    {"startswith", has_affix, JINJA_START, "v", {0}},
    {"endswith", has_affix, JINJA_END, "v", {0}},
    {"removeprefix", remove_affix, JINJA_START, "s", {0}},
    {"removesuffix", remove_affix, JINJA_END, "s", {0}},
    {"find", find, JINJA_START, "s", {0}},
    {"rfind", find, JINJA_END, "s", {0}},
    {"count", count, 0, "s", {0}},
    {"replace", replace, 0, "ssI", {0}},
    {"join", join, 0, "v", {0}},
    {"format", format, 0, NULL, {0}},
    {"lower", change_case, JINJA_LOWER, "", {0}},
    {"upper", change_case, JINJA_UPPER, "", {0}},
    {"capitalize", change_case, JINJA_CAPITALIZED, "", {0}},
    {"title", change_case, JINJA_TITLE, "", {0}},
    {0}};
