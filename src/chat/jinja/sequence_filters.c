/* The filters that go through a sequence. */
#include "chat/jinja/builtins.h"

#include "chat/jinja/text.h"

static lk_status length(const lk_jinja_call *call, lk_jinja_value *out)
{
    lk_jinja_value items = call->self;
    if (items.type == JINJA_STRING) {
        *out = lk_jinja_integer((int64_t)lk_jinja_length(lk_jinja_span(items)), false);
        return lk_jinja_spend_bytes(call->run, items.size);
    }
    if (items.type == JINJA_ITERATOR)
        return lk_jinja_wrong_type(call->run, "length", items);
    LK_TRY(lk_jinja_iterate(call->run, items, &items));
    *out = lk_jinja_integer(items.size, false);
    return LK_OK;
}

static lk_status to_list(const lk_jinja_call *call, lk_jinja_value *out)
{
    lk_jinja_value items;
    LK_TRY(lk_jinja_iterate(call->run, call->self, &items));
    *out = items.type == JINJA_RANGE ? lk_jinja_of(JINJA_LIST) : items;
    out->type = JINJA_LIST;
    while (out->size < items.size)
        LK_TRY(lk_jinja_push(call->run, out, lk_jinja_at(items, out->size)));
    return LK_OK;
}

static lk_status first_or_last(const lk_jinja_call *call, lk_jinja_value *out)
{
    const int index = call->builtin->variant;
    lk_jinja_value items = call->self;
    if (index < 0 && items.type == JINJA_ITERATOR)
        return lk_jinja_wrong_type(call->run, "last", items);
    if (items.type != JINJA_STRING)
        LK_TRY(lk_jinja_iterate(call->run, items, &items));
    items.is_markup &= index < 0; /* an iteration gives plain strings, but an index does not */
    LK_TRY(lk_jinja_index(call->run, items, index, out));
    if (out->type == JINJA_ABSENT)
        *out = lk_jinja_undefined(LK_SPAN(""));
    return LK_OK;
}

static lk_status reverse(const lk_jinja_call *call, lk_jinja_value *out)
{
    if (call->self.type == JINJA_STRING)
        return lk_jinja_reverse(call->run, call->self, out);
    LK_TRY(to_list(call, out));
    LK_TRY(lk_jinja_reverse(call->run, *out, out));
    return call->self.type == JINJA_ITERATOR ? LK_OK : lk_jinja_make_iterator(call->run, out);
}

static lk_status list_pairs(const lk_jinja_call *call, lk_jinja_value *out)
{
    return call->self.type == JINJA_DICT
               ? lk_jinja_dict_items(call->run, call->self.dict, out)
               : lk_jinja_wrong_type(call->run, call->builtin->name, call->self);
}

static lk_status items_of(const lk_jinja_call *call, lk_jinja_value *out)
{
    *out = lk_jinja_of(JINJA_LIST);
    if (call->self.type != JINJA_UNDEFINED)
        LK_TRY(list_pairs(call, out));
    return lk_jinja_make_iterator(call->run, out);
}

/* Follows a path such as "function.name" or "calls.0" from *item. At each step `fallback`, if
 * given, takes the place of an undefined value. */
static lk_status follow(lk_jinja_run *run, lk_jinja_value path, lk_jinja_value fallback,
                        lk_jinja_value *item)
{
    for (bool more = lk_jinja_is_given(path); more;) {
        lk_jinja_value key = path, number;
        size_t dot = SIZE_MAX;
        if (path.type == JINJA_STRING) {
            LK_TRY(lk_jinja_find(run, lk_jinja_span(path), 0, LK_SPAN("."), &dot));
            key.size = (uint32_t)lk_min(dot, path.size);
            if (key.size && lk_jinja_read_number(lk_jinja_span(key), false, &number) == key.size &&
                number.type == JINJA_INTEGER && !memchr(key.data, '_', key.size))
                key = number;
        }
        LK_TRY(lk_jinja_get_item(run, *item, key, item));
        if (item->type == JINJA_UNDEFINED && lk_jinja_is_given(fallback))
            *item = fallback;
        more = dot != SIZE_MAX;
        if (more)
            path = lk_jinja_cut(path, dot + 1, path.size);
    }
    return LK_OK;
}

/* A list of what lies at `path` in each item, with strings in lower case if `folds_case`. */
static lk_status make_keys(lk_jinja_run *run, lk_jinja_value items, lk_jinja_value path,
                           bool folds_case, lk_jinja_value *keys)
{
    *keys = lk_jinja_of(JINJA_LIST);
    for (size_t i = 0; i < items.size; i++) {
        lk_jinja_value key = lk_jinja_at(items, i);
        LK_TRY(follow(run, path, lk_jinja_of(JINJA_ABSENT), &key));
        if (folds_case && key.type == JINJA_STRING)
            LK_TRY(lk_jinja_change_case(run, key, JINJA_LOWER, &key));
        LK_TRY(lk_jinja_push(run, keys, key));
    }
    return LK_OK;
}

static lk_status join(const lk_jinja_call *call, lk_jinja_value *out)
{
    lk_jinja_value items, separator = JINJA_TEXT("");
    if (call->given[0].type != JINJA_ABSENT)
        LK_TRY(lk_jinja_to_string(call->run, call->given[0], &separator));
    LK_TRY(lk_jinja_iterate(call->run, call->self, &items));
    if (lk_jinja_is_given(call->given[1]))
        LK_TRY(make_keys(call->run, items, call->given[1], false, &items));
    return lk_jinja_join(call->run, items, separator, out);
}

static lk_status sum(const lk_jinja_call *call, lk_jinja_value *out)
{
    lk_jinja_value items;
    *out = call->given[1].type == JINJA_ABSENT ? lk_jinja_integer(0, false) : call->given[1];
    if (out->type == JINJA_STRING)
        return lk_jinja_wrong_type(call->run, "sum", *out);
    LK_TRY(lk_jinja_iterate(call->run, call->self, &items));
    LK_TRY(make_keys(call->run, items, call->given[0], false, &items));
    for (size_t i = 0; i < items.size; i++)
        LK_TRY(lk_jinja_operate(call->run, JINJA_ADD, *out, items.items[i], out));
    return LK_OK;
}

/* For the filters whose parameters from `first` on are case_sensitive and attribute. */
static lk_status list_with_keys(const lk_jinja_call *call, size_t first, lk_jinja_value *items,
                                lk_jinja_value *keys)
{
    LK_TRY(lk_jinja_iterate(call->run, call->self, items));
    return make_keys(call->run, *items, call->given[first + 1],
                     !lk_jinja_is_true(call->given[first]), keys);
}

static lk_status sort(const lk_jinja_call *call, lk_jinja_value *out)
{
    const lk_jinja_value path = call->given[2];
    if (path.type == JINJA_STRING && memchr(path.data, ',', path.size))
        return lk_jinja_refuse(call->run, "sort by several attributes");
    lk_jinja_value items, keys, *tuples;
    LK_TRY(list_with_keys(call, 1, &items, &keys));
    /* Jinja wraps each key, so those that are equal need have no order. */
    LK_TRY(lk_jinja_take(call->run, keys.size, sizeof *tuples, &tuples));
    for (size_t i = 0; i < keys.size; i++)
        tuples[i] = lk_jinja_sequence(JINJA_TUPLE, keys.items + i, 1);
    return lk_jinja_sort(call->run, items, tuples, lk_jinja_is_true(call->given[0]), out);
}

static lk_status sort_dict(const lk_jinja_call *call, lk_jinja_value *out)
{
    const lk_span by =
        call->given[1].type == JINJA_STRING ? lk_jinja_span(call->given[1]) : LK_SPAN("key");
    const bool by_value = lk_span_equals(by, LK_SPAN("value"));
    if (!by_value && !lk_span_equals(by, LK_SPAN("key")))
        return lk_jinja_error(call->run, "dictsort sorts by key or by value");
    lk_jinja_value items, keys;
    LK_TRY(list_pairs(call, &items));
    LK_TRY(make_keys(call->run, items, lk_jinja_integer(by_value, false),
                     !lk_jinja_is_true(call->given[0]), &keys));
    return lk_jinja_sort(call->run, items, keys.items, lk_jinja_is_true(call->given[2]), out);
}

static lk_status extreme(const lk_jinja_call *call, lk_jinja_value *out)
{
    lk_jinja_value items, keys;
    size_t best = 0;
    LK_TRY(list_with_keys(call, 0, &items, &keys));
    for (size_t i = 1; i < keys.size; i++) {
        bool is_better;
        LK_TRY(lk_jinja_compare(call->run, (lk_jinja_comparison)call->builtin->variant,
                                keys.items[i], keys.items[best], &is_better));
        best = is_better ? i : best;
    }
    *out = items.size ? lk_jinja_at(items, best) : lk_jinja_undefined(LK_SPAN(""));
    return LK_OK;
}

static lk_status unique(const lk_jinja_call *call, lk_jinja_value *out)
{
    lk_jinja_value items, keys, seen;
    LK_TRY(list_with_keys(call, 0, &items, &keys));
    LK_TRY(lk_jinja_dict_create(call->run, JINJA_DICT, 0, &seen));
    *out = lk_jinja_of(JINJA_LIST);
    for (size_t i = 0; i < keys.size; i++) {
        LK_TRY(lk_jinja_dict_set(call->run, seen.dict, keys.items[i], keys.items[i]));
        if (seen.dict->keys.size > out->size)
            LK_TRY(lk_jinja_push(call->run, out, lk_jinja_at(items, i)));
    }
    return lk_jinja_make_iterator(call->run, out);
}

/* Applies the filter or test that the argument at `index` names, with the arguments after it. */
static lk_status apply_named(const lk_jinja_call *call, size_t index, bool is_test,
                             lk_jinja_value *value)
{
    const lk_jinja_arguments *all = call->arguments;
    if (index >= all->count || all->values[index].type != JINJA_STRING)
        return lk_jinja_error(call->run, "%s needs a name", call->builtin->name);
    const lk_span name = lk_jinja_span(all->values[index]);
    const lk_jinja_builtin *builtin =
        is_test ? lk_jinja_find_builtin(lk_jinja_tests, name) : lk_jinja_find_filter(name);
    if (!builtin)
        return lk_jinja_refuse(call->run, JINJA_UNKNOWN_FILTER, LK_QUOTE(name));
    const lk_jinja_arguments rest = {all->values + index + 1, all->count - index - 1, all->named};
    return lk_jinja_invoke(call->run, builtin, *value, &rest, value);
}

static lk_status map_item(const lk_jinja_call *call, lk_jinja_value *item)
{
    const lk_jinja_arguments *arguments = call->arguments;
    if (arguments->count)
        return apply_named(call, 0, false, item);
    const lk_jinja_value *path = lk_jinja_find_argument(arguments, 0, LK_SPAN("attribute"));
    const lk_jinja_value *fallback = lk_jinja_find_argument(arguments, 1, LK_SPAN("default"));
    if (!path || lk_jinja_argument_count(arguments) > (fallback ? 2 : 1))
        return lk_jinja_error(call->run, "map takes a filter, or an attribute and a default");
    return follow(call->run, *path, fallback ? *fallback : lk_jinja_of(JINJA_ABSENT), item);
}

enum { MAPS = 1, REJECTS = 2, BY_ATTRIBUTE = 4 };

static lk_status is_selected(const lk_jinja_call *call, lk_jinja_value item, bool *selected)
{
    const lk_jinja_arguments *arguments = call->arguments;
    const size_t first = call->builtin->variant & BY_ATTRIBUTE ? 1 : 0;
    if (arguments->count < first)
        return lk_jinja_error(call->run, "%s needs an attribute", call->builtin->name);
    if (first)
        LK_TRY(follow(call->run, arguments->values[0], lk_jinja_of(JINJA_ABSENT), &item));
    if (arguments->count > first)
        LK_TRY(apply_named(call, first, true, &item));
    *selected = lk_jinja_is_true(item) == !(call->builtin->variant & REJECTS);
    return lk_jinja_spend(call->run, 1);
}

/* These take any false value, even none, for an empty sequence. */
static lk_status map_or_select(const lk_jinja_call *call, lk_jinja_value *out)
{
    lk_jinja_value items = lk_jinja_of(JINJA_LIST);
    if (lk_jinja_is_true(call->self))
        LK_TRY(lk_jinja_iterate(call->run, call->self, &items));
    *out = lk_jinja_of(JINJA_LIST);
    for (size_t i = 0; i < items.size; i++) {
        lk_jinja_value item = lk_jinja_at(items, i);
        bool selected = true;
        LK_TRY(call->builtin->variant == MAPS ? map_item(call, &item)
                                              : is_selected(call, item, &selected));
        if (selected)
            LK_TRY(lk_jinja_push(call->run, out, item));
    }
    return lk_jinja_make_iterator(call->run, out);
}

const lk_jinja_builtin lk_jinja_sequence_filters[] = {
    {"length", length, 0, "", {0}},
    {"count", length, 0, "", {0}},
    {"list", to_list, 0, "", {0}},
    {"first", first_or_last, 0, "", {0}},
    {"last", first_or_last, -1, "", {0}},
    {"reverse", reverse, 0, "", {0}},
    {"items", items_of, 0, "", {0}},
    {"join", join, 0, "VV", {"d", "attribute"}},
    {"sum", sum, 0, "VV", {"attribute", "start"}},
    {"sort", sort, 0, "IVV", {"reverse", "case_sensitive", "attribute"}},
    {"dictsort", sort_dict, 0, "VSI", {"case_sensitive", "by", "reverse"}},
    {"min", extreme, JINJA_LESS, "VV", {"case_sensitive", "attribute"}},
    {"max", extreme, JINJA_GREATER, "VV", {"case_sensitive", "attribute"}},
    {"unique", unique, 0, "VV", {"case_sensitive", "attribute"}},
    {"map", map_or_select, MAPS, NULL, {0}},
    {"select", map_or_select, 0, NULL, {0}},
    {"reject", map_or_select, REJECTS, NULL, {0}},
    {"selectattr", map_or_select, BY_ATTRIBUTE, NULL, {0}},
    {"rejectattr", map_or_select, REJECTS | BY_ATTRIBUTE, NULL, {0}},
    {0}};
