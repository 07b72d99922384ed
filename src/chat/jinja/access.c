/* Attributes and items, as Jinja's immutable sandbox gives them. Python's attributes matter even
 * where nothing calls them: in a JSON schema without that key, schema.items is a true value. */
#include "chat/jinja/builtins.h"

/* Python's names that we lack, with a space on both sides of each. */
#define STRING_METHODS                                                                          \
    " capitalize casefold center count encode endswith expandtabs find format format_map index" \
    " isalnum isalpha isascii isdecimal isdigit isidentifier islower isnumeric isprintable "    \
    "isspace"                                                                                   \
    " istitle isupper join ljust lower lstrip maketrans partition removeprefix removesuffix "   \
    "replace"                                                                                   \
    " rfind rindex rjust rpartition rsplit rstrip split splitlines startswith strip swapcase "  \
    "title"                                                                                     \
    " translate upper zfill "
#define NUMBER_ATTRIBUTES                                                                      \
    " as_integer_ratio bit_count bit_length conjugate denominator from_bytes fromhex hex imag" \
    " is_integer numerator real to_bytes "
#define OTHER_ATTRIBUTES                                                                     \
    " arguments caller catch_kwargs catch_varargs changed close count explicit_caller index" \
    " isdisjoint mapping name send start step stop throw "
#define GLOBAL_FUNCTIONS " cycler joiner lipsum "

/* Those that change their object, which the sandbox hides. */
#define DICT_MUTATORS " clear pop popitem setdefault update "
#define LIST_MUTATORS " append clear extend insert pop remove reverse sort "

static bool is_among(lk_span name, const char *words)
{
    for (const char *word = words + 1; *word; word = strchr(word, ' ') + 1)
        if (name.size && *word == *name.data && strcspn(word, " ") == name.size &&
            !memcmp(word, name.data, name.size))
            return true;
    return false;
}

/* Without a builtin, `self` is the name by which a call is refused. */
static lk_status make_function(lk_jinja_run *run, const lk_jinja_builtin *builtin,
                               lk_jinja_value self, lk_jinja_value *out)
{
    lk_jinja_value *kept;
    LK_TRY(lk_jinja_take(run, 1, sizeof *kept, &kept));
    *kept = self;
    *out = (lk_jinja_value){.type = JINJA_FUNCTION, .builtin = builtin, .self = kept};
    return LK_OK;
}

static bool lacks_method(lk_jinja_value owner, lk_span name)
{
    if (owner.type == JINJA_STRING)
        return is_among(name, STRING_METHODS);
    return (owner.type == JINJA_DICT && is_among(name, " copy fromkeys ")) ||
           (owner.type == JINJA_LIST && is_among(name, " copy "));
}

static bool lacks_attribute(lk_jinja_value owner, lk_span name)
{
    if (lk_span_starts(name, LK_SPAN("__")) && lk_span_ends(name, LK_SPAN("__")))
        return true;
    if (lk_jinja_is_number(owner))
        return is_among(name, NUMBER_ATTRIBUTES);
    return owner.type >= JINJA_RANGE && owner.type != JINJA_DICT && owner.type != JINJA_NAMESPACE &&
           owner.type != JINJA_FUNCTION && is_among(name, OTHER_ATTRIBUTES);
}

/* *out is JINJA_ABSENT if Python has no such attribute. */
static lk_status find_attribute(lk_jinja_run *run, lk_jinja_value owner, lk_jinja_value key,
                                lk_jinja_value *out)
{
    const lk_span name = lk_jinja_span(key);
    const lk_jinja_builtin *method = lk_jinja_find_method(owner, name);
    *out = lk_jinja_of(JINJA_ABSENT);
    if (method || lacks_method(owner, name))
        return make_function(run, method, method ? owner : key, out);
    if (owner.type == JINJA_LOOP)
        LK_TRY(lk_jinja_loop_attribute(run, owner.loop, name, out));
    else if (owner.type == JINJA_NAMESPACE && !lk_span_starts(name, LK_SPAN("_")))
        LK_TRY(lk_jinja_dict_get(run, owner.dict, key, out));
    else if ((owner.type == JINJA_DICT && is_among(name, DICT_MUTATORS)) ||
             (owner.type == JINJA_LIST && is_among(name, LIST_MUTATORS)))
        *out = lk_jinja_undefined(name);
    if (out->type == JINJA_ABSENT && lacks_attribute(owner, name))
        return lk_jinja_refuse(run, "the attribute \"%.*s\" of %s", LK_QUOTE(name),
                               lk_jinja_type_name(owner));
    return LK_OK;
}

/* *out is JINJA_ABSENT if there is no such item. */
static lk_status find_item(lk_jinja_run *run, lk_jinja_value owner, lk_jinja_value key,
                           lk_jinja_value *out)
{
    *out = lk_jinja_of(JINJA_ABSENT);
    if (owner.type == JINJA_DICT && key.type != JINJA_LIST && key.type != JINJA_DICT)
        return lk_jinja_dict_get(run, owner.dict, key, out);
    if (owner.type >= JINJA_STRING && owner.type <= JINJA_RANGE && lk_jinja_is_whole(key))
        return lk_jinja_index(run, owner, key.integer, out);
    return LK_OK;
}

static lk_status look_up(lk_jinja_run *run, lk_jinja_value owner, lk_jinja_value key,
                         bool attribute_first, lk_jinja_value *out)
{
    const bool is_name = key.type == JINJA_STRING;
    if (owner.type == JINJA_UNDEFINED)
        return lk_jinja_wrong_type(run, "a subscript or attribute", owner);
    LK_TRY(attribute_first ? find_attribute(run, owner, key, out)
                           : find_item(run, owner, key, out));
    if (out->type == JINJA_ABSENT && is_name)
        LK_TRY(attribute_first ? find_item(run, owner, key, out)
                               : find_attribute(run, owner, key, out));
    if (out->type == JINJA_ABSENT)
        *out = lk_jinja_undefined(is_name ? lk_jinja_span(key) : LK_SPAN(""));
    return LK_OK;
}

lk_status lk_jinja_get_attribute(lk_jinja_run *run, lk_jinja_value owner, lk_jinja_value name,
                                 lk_jinja_value *out)
{
    return look_up(run, owner, name, true, out);
}

lk_status lk_jinja_get_item(lk_jinja_run *run, lk_jinja_value owner, lk_jinja_value key,
                            lk_jinja_value *out)
{
    return look_up(run, owner, key, false, out);
}

lk_status lk_jinja_get_global(lk_jinja_run *run, lk_span name, lk_jinja_value *out)
{
    const lk_jinja_builtin *function = lk_jinja_find_builtin(lk_jinja_functions, name);
    *out = lk_jinja_undefined(name);
    if (!function && !is_among(name, GLOBAL_FUNCTIONS))
        return LK_OK;
    return make_function(run, function, lk_jinja_string(name, false), out);
}
