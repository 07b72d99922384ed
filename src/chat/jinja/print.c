/* Values as text: Python's str() and repr(), and json.dumps(). */
#include "chat/jinja/text.h"

#include <math.h>
#include <stdio.h>

typedef struct printer {
    lk_jinja_run *run;
    lk_jinja_value *text;
    const lk_jinja_json_style *json; /* NULL for repr() */
    size_t level;
} printer;

/* Adds a part of the spelling of `owner`. */
static lk_status put(const printer *p, const char *part, lk_jinja_value owner)
{
    return lk_jinja_append_bytes(p->run, p->text, lk_span_of(part), owner.foreign);
}

/* NULL if it is no number, boolean or none. */
static const char *spell_scalar(lk_jinja_value value, bool as_json, char buffer[JINJA_NUMBER_SIZE])
{
    static const char *const truths[2][2] = {{"False", "True"}, {"false", "true"}};
    switch (value.type) {
    case JINJA_NONE:
        return as_json ? "null" : "None";
    case JINJA_BOOLEAN:
        return truths[as_json][value.integer];
    case JINJA_INTEGER:
        snprintf(buffer, JINJA_NUMBER_SIZE, "%lld", (long long)value.integer);
        return buffer;
    case JINJA_FLOAT:
        if (as_json && !isfinite(value.real))
            return isnan(value.real) ? "NaN" : value.real < 0 ? "-Infinity" : "Infinity";
        return lk_jinja_spell_float(value.real, buffer).data;
    default:
        return NULL;
    }
}

static lk_status break_line(const printer *p, lk_jinja_value owner)
{
    if (!p->json || p->json->indent.type == JINJA_ABSENT)
        return LK_OK;
    LK_TRY(put(p, "\n", owner));
    for (size_t i = 0; i < p->level; i++)
        LK_TRY(lk_jinja_append(p->run, p->text, p->json->indent));
    return LK_OK;
}

/* NOLINTBEGIN(misc-no-recursion): JINJA_MAX_DEPTH deep at the most */
static lk_status put_value(printer *p, lk_jinja_value value);

/* JSON puts a key that is no string in quotes. */
static lk_status put_key(printer *p, lk_jinja_value key, lk_jinja_value owner)
{
    const bool needs_quotes = p->json && key.type != JINJA_STRING;
    if (needs_quotes && key.type != JINJA_NONE && !lk_jinja_is_number(key))
        return lk_jinja_wrong_type(p->run, "a key in JSON", key);
    LK_TRY(put(p, needs_quotes ? "\"" : "", key));
    LK_TRY(put_value(p, key));
    LK_TRY(put(p, needs_quotes ? "\"" : "", key));
    return p->json ? lk_jinja_append(p->run, p->text, p->json->colon) : put(p, ": ", owner);
}

static lk_status put_items(printer *p, lk_jinja_value owner, const lk_jinja_value *keys,
                           lk_jinja_value items)
{
    const bool is_tuple = owner.type == JINJA_TUPLE && !p->json;
    LK_TRY(lk_jinja_enter(p->run));
    LK_TRY(put(p, keys ? "{" : is_tuple ? "(" : "[", owner));
    p->level++;
    for (size_t i = 0; i < items.size; i++) {
        if (i)
            LK_TRY(p->json ? lk_jinja_append(p->run, p->text, p->json->comma)
                           : put(p, ", ", owner));
        LK_TRY(break_line(p, owner));
        if (keys)
            LK_TRY(put_key(p, keys->items[i], owner));
        LK_TRY(put_value(p, items.items[i]));
    }
    p->level--;
    if (items.size)
        LK_TRY(break_line(p, owner));
    const char *end = keys ? "}" : !is_tuple ? "]" : items.size == 1 ? ",)" : ")";
    return lk_jinja_leave(p->run, put(p, end, owner));
}

static lk_status put_dict(printer *p, lk_jinja_value dict)
{
    lk_jinja_value keys = dict.dict->keys, values = dict.dict->values;
    if (p->json && p->json->sort_keys) {
        LK_TRY(lk_jinja_sort(p->run, values, keys.items, false, &values));
        LK_TRY(lk_jinja_sort(p->run, keys, keys.items, false, &keys));
    }
    return put_items(p, dict, &keys, values);
}

static lk_status put_value(printer *p, lk_jinja_value value)
{
    enum { FLOAT_STEPS = 256 }; /* it is printed and read up to 17 times */
    char buffer[JINJA_NUMBER_SIZE];
    const char *scalar = spell_scalar(value, p->json != NULL, buffer);
    if (scalar) {
        LK_TRY(lk_jinja_spend(p->run, value.type == JINJA_FLOAT ? FLOAT_STEPS : 1));
        return put(p, scalar, value);
    }
    if (value.type == JINJA_HUGE)
        return lk_jinja_append_bytes(p->run, p->text, lk_jinja_span(value), value.foreign);
    if (value.type == JINJA_DICT)
        return put_dict(p, value);
    if (lk_jinja_is_list_or_tuple(value))
        return put_items(p, value, NULL, value);
    if (p->json && value.type != JINJA_STRING)
        return lk_jinja_wrong_type(p->run, "tojson", value);
    if (p->json)
        return lk_jinja_quote(p->run, p->text, value,
                              p->json->ensure_ascii ? JINJA_AS_ASCII_JSON : JINJA_AS_JSON);
    if (value.type == JINJA_UNDEFINED)
        return put(p, "Undefined", value);
    if (value.type != JINJA_STRING) /* most of these hold an address in Python */
        return lk_jinja_refuse(p->run, "the printed form of %s", lk_jinja_type_name(value));
    LK_TRY(put(p, value.is_markup ? "Markup(" : "", value));
    LK_TRY(lk_jinja_quote(p->run, p->text, value, JINJA_AS_PYTHON));
    return put(p, value.is_markup ? ")" : "", value);
}
/* NOLINTEND(misc-no-recursion) */

lk_status lk_jinja_print(lk_jinja_run *run, lk_jinja_value *text, lk_jinja_value value)
{
    if (value.type == JINJA_STRING)
        return lk_jinja_append(run, text, value);
    return value.type == JINJA_UNDEFINED ? LK_OK : put_value(&(printer){run, text, NULL, 0}, value);
}

lk_status lk_jinja_to_string(lk_jinja_run *run, lk_jinja_value value, lk_jinja_value *out)
{
    *out = JINJA_TEXT("");
    out->is_markup = value.is_markup;
    return lk_jinja_print(run, out, value);
}

lk_status lk_jinja_join(lk_jinja_run *run, lk_jinja_value items, lk_jinja_value separator,
                        lk_jinja_value *out)
{
    *out = JINJA_TEXT("");
    for (size_t i = 0; i < items.size; i++) {
        if (i)
            LK_TRY(lk_jinja_append(run, out, separator));
        LK_TRY(lk_jinja_print(run, out, lk_jinja_at(items, i)));
    }
    return LK_OK;
}

lk_status lk_jinja_print_json(lk_jinja_run *run, lk_jinja_value *text, lk_jinja_value value,
                              const lk_jinja_json_style *style)
{
    return put_value(&(printer){run, text, style, 0}, value);
}
