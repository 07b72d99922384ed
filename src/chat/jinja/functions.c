/* The global functions, Jinja's and transformers', and the methods of dicts, lists and loops. */
#include "chat/jinja/builtins.h"

#include "chat/jinja/text.h"

#define MAX_RANGE 100000 /* that of Jinja's sandbox */

static lk_status make_range(const lk_jinja_call *call, lk_jinja_value *out)
{
    const lk_jinja_value *given = call->given;
    const bool has_start = lk_jinja_is_given(given[1]);
    const int64_t start = has_start ? given[0].integer : 0;
    const int64_t step = lk_jinja_is_given(given[2]) ? given[2].integer : 1;
    if (!step)
        return lk_jinja_error(call->run, "a range has a step of 0");
    const uint64_t size = lk_jinja_range_size(start, given[has_start].integer, step);
    if (size > MAX_RANGE)
        return lk_jinja_fail(LK_ERR_LIMIT, call->run->line, "%d numbers in a range", MAX_RANGE);
    *out = (lk_jinja_value){.type = JINJA_RANGE,
                            .foreign = (has_start && given[0].foreign) || given[2].foreign,
                            .size = (uint32_t)size,
                            .integer = start,
                            .step = step};
    return LK_OK;
}

/* From a dict, or from a sequence of pairs. */
static lk_status add_pairs(lk_jinja_run *run, lk_jinja_value pairs, lk_jinja_dict *dict)
{
    if (pairs.type == JINJA_UNDEFINED)
        return lk_jinja_wrong_type(run, "a dict", pairs);
    LK_TRY(pairs.type == JINJA_DICT ? lk_jinja_dict_items(run, pairs.dict, &pairs)
                                    : lk_jinja_iterate(run, pairs, &pairs));
    for (size_t i = 0; i < pairs.size; i++) {
        lk_jinja_value pair;
        LK_TRY(lk_jinja_iterate(run, lk_jinja_at(pairs, i), &pair));
        if (pair.size != 2)
            return lk_jinja_error(run, "a dict is made of pairs");
        LK_TRY(lk_jinja_dict_set(run, dict, lk_jinja_at(pair, 0), lk_jinja_at(pair, 1)));
    }
    return LK_OK;
}

static lk_status make_dict(const lk_jinja_call *call, lk_jinja_value *out)
{
    const lk_jinja_arguments *arguments = call->arguments;
    if (arguments->count > 1)
        return lk_jinja_error(call->run, "%s takes one argument without a name",
                              call->builtin->name);
    LK_TRY(lk_jinja_dict_create(call->run, (lk_jinja_type)call->builtin->variant,
                                lk_jinja_argument_count(arguments), out));
    if (arguments->count)
        LK_TRY(add_pairs(call->run, arguments->values[0], out->dict));
    return lk_jinja_collect_named(call->run, arguments, out->dict);
}

static lk_status raise_exception(const lk_jinja_call *call, lk_jinja_value *out)
{
    enum { MAX_SIZE = 400 };
    LK_TRY(lk_jinja_to_string(call->run, call->given[0], out));
    return lk_jinja_error(call->run, "%.*s", (int)lk_min(out->size, MAX_SIZE), out->data);
}

static lk_status strftime_now(const lk_jinja_call *call, lk_jinja_value *out)
{
    return lk_jinja_format_time(call->run, call->given[0], out);
}

const lk_jinja_builtin lk_jinja_functions[] = {
    {"range", make_range, 0, "iII", {0}},
    {"dict", make_dict, JINJA_DICT, NULL, {0}},
    {"namespace", make_dict, JINJA_NAMESPACE, NULL, {0}},
    {"raise_exception", raise_exception, 0, "v", {"message"}},
    {"strftime_now", strftime_now, 0, "s", {"format"}},
    {0}};

static lk_status get_value(const lk_jinja_call *call, lk_jinja_value *out)
{
    LK_TRY(lk_jinja_dict_get(call->run, call->self.dict, call->given[0], out));
    if (out->type == JINJA_ABSENT)
        *out = lk_jinja_is_given(call->given[1]) ? call->given[1] : lk_jinja_of(JINJA_NONE);
    return LK_OK;
}

enum { KEYS, VALUES, ITEMS };

static lk_status make_view(const lk_jinja_call *call, lk_jinja_value *out)
{
    const lk_jinja_dict *dict = call->self.dict;
    *out = call->builtin->variant == KEYS ? dict->keys : dict->values;
    if (call->builtin->variant == ITEMS)
        LK_TRY(lk_jinja_dict_items(call->run, dict, out));
    out->type = JINJA_VIEW;
    return LK_OK;
}

const lk_jinja_builtin lk_jinja_dict_methods[] = {{"get", get_value, 0, "vV", {0}},
                                                  {"keys", make_view, KEYS, "", {0}},
                                                  {"values", make_view, VALUES, "", {0}},
                                                  {"items", make_view, ITEMS, "", {0}},
                                                  {0}};

enum { COUNT, INDEX };

static lk_status search_list(const lk_jinja_call *call, lk_jinja_value *out)
{
    const bool counts = call->builtin->variant == COUNT;
    *out = lk_jinja_integer(0, false);
    for (size_t i = 0; i < call->self.size; i++) {
        bool equal;
        LK_TRY(
            lk_jinja_compare(call->run, JINJA_EQUAL, call->self.items[i], call->given[0], &equal));
        if (equal && !counts)
            return LK_OK;
        out->integer += equal == counts;
    }
    return counts ? LK_OK : lk_jinja_error(call->run, "index finds no such item");
}

const lk_jinja_builtin lk_jinja_list_methods[] = {
    {"count", search_list, COUNT, "v", {0}}, {"index", search_list, INDEX, "v", {0}}, {0}};

static lk_status cycle(const lk_jinja_call *call, lk_jinja_value *out)
{
    const lk_jinja_arguments *arguments = call->arguments;
    if (!arguments->count || arguments->named)
        return lk_jinja_error(call->run, "cycle needs values without names");
    *out = arguments->values[lk_jinja_loop_index(call->self.loop) % arguments->count];
    return LK_OK;
}

const lk_jinja_builtin lk_jinja_loop_methods[] = {{"cycle", cycle, 0, NULL, {0}}, {0}};
