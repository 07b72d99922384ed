/* The keywords that apply to a value of any type: types, constants, references and logic. */
#include "grammar/json_schema/keywords.h"

static unsigned types_named(const lk_reading *r, const json_t *name)
{
    static const struct {
        const char *name;
        unsigned types;
    } type_names[] = {
        {"null", LK_JSON_NULL},     {"boolean", LK_JSON_BOOLEAN}, {"integer", LK_JSON_WHOLE},
        {"number", LK_JSON_NUMBER}, {"string", LK_JSON_STRING},   {"array", LK_JSON_ARRAY},
        {"object", LK_JSON_OBJECT},
    };
    for (size_t i = 0; i < LK_COUNT(type_names); i++)
        if (lk_is_named(name, type_names[i].name))
            return type_names[i].types;
    if (r->schema == r->tree->parts && lk_is_named(r->value, "json_object")) /* a response format */
        return LK_JSON_OBJECT;
    return lk_is_in(r, LK_DRAFT_3) && lk_is_named(name, "any") ? LK_JSON_ANY : 0;
}

lk_status lk_read_type(const lk_reading *r)
{
    const int is_list = json_is_array(r->value);
    unsigned all = 0;
    for (size_t i = 0; i < (is_list ? json_array_size(r->value) : 1); i++) {
        const json_t *name = is_list ? json_array_get(r->value, i) : r->value;
        if (lk_is_in(r, LK_DRAFT_3) && json_is_object(name))
            return lk_unsupported(r, " with a schema in it; use anyOf of a later draft");
        const unsigned types = types_named(r, name);
        if (!types)
            return lk_expected(r, "null, boolean, integer, number, string, array or object, as a "
                                  "string or in a list");
        all |= types;
    }
    r->schema->types = all;
    LK_TRY(lk_add_assertion(r, (lk_assertion){LK_ASSERT_TYPE, .types = all}, 0));
    if (!lk_is_in(r, LK_DRAFTS_TO_4) || (all & LK_JSON_NUMBER) != LK_JSON_WHOLE)
        return LK_OK;
    /* Up to draft 4, 1.0 is not an integer. */
    return lk_add_assertion(r, (lk_assertion){LK_ASSERT_INTEGER, .types = LK_JSON_NUMBER},
                            LK_DRAFTS_ALL);
}

static lk_status read_const(const lk_reading *r)
{
    return lk_add_assertion(r, (lk_assertion){LK_ASSERT_CONST, .value = r->value}, 0);
}

static lk_status read_enum(const lk_reading *r)
{
    if (!json_is_array(r->value))
        return lk_expected(r, "a list");
    return lk_add_assertion(r, (lk_assertion){LK_ASSERT_ENUM, .value = r->value}, 0);
}

static lk_status follow(const lk_reading *r, const lk_schema **part)
{
    if (!lk_is_name(r->value))
        return lk_expected(r, "a string");
    lk_target target = {r->schema->json, r->schema->scope};
    LK_TRY(lk_resolve(&r->tree->resolver, r->keyword->name, &target));
    LK_TRY(lk_add_target(r, target.json, target.scope, part));
    return lk_add_assertion(r, (lk_assertion){LK_ASSERT_REFERENCE, .schemas = {*part, 1}}, 0);
}

static lk_status read_reference(const lk_reading *r)
{
    return follow(r, &r->schema->reference);
}

static lk_status read_dynamic_reference(const lk_reading *r)
{
    const lk_schema *part;
    return follow(r, &part);
}

static lk_status read_branches(const lk_reading *r, lk_assertion_kind kind)
{
    lk_assertion assertion = {.kind = kind};
    if (!json_array_size(r->value))
        return lk_expected(r, "a list of one or more schemas");
    LK_TRY(lk_add_parts(r, &assertion.schemas));
    return lk_add_assertion(r, assertion, 0);
}

static lk_status read_all_of(const lk_reading *r)
{
    return read_branches(r, LK_ASSERT_ALL_OF);
}

static lk_status read_any_of(const lk_reading *r)
{
    return read_branches(r, LK_ASSERT_ANY_OF);
}

static lk_status read_one_of(const lk_reading *r)
{
    return read_branches(r, LK_ASSERT_ONE_OF);
}

/* Draft 3's allOf. */
static lk_status read_extends(const lk_reading *r)
{
    const int is_list = json_is_array(r->value);
    if (!lk_is_in(r, LK_DRAFT_3) &&
        !(lk_is_in(r, LK_DRAFT_UNDECLARED) &&
          json_is_object(is_list ? json_array_get(r->value, 0) : r->value)))
        return LK_OK;
    lk_assertion all = {.kind = LK_ASSERT_ALL_OF};
    LK_TRY(is_list ? lk_add_parts(r, &all.schemas) : lk_add_part(r, r->value, &all.schemas));
    return lk_add_assertion(r, all, 0);
}

static lk_status read_not(const lk_reading *r)
{
    lk_assertion negation = {.kind = LK_ASSERT_NOT};
    LK_TRY(lk_add_part(r, r->value, &negation.schemas));
    return lk_add_assertion(r, negation, 0);
}

static lk_status read_if(const lk_reading *r)
{
    json_t *const parts[] = {r->value, lk_sibling(r, "then"), lk_sibling(r, "else")};
    lk_assertion condition = {.kind = LK_ASSERT_IF};
    for (size_t i = 0; i < LK_COUNT(parts); i++)
        LK_TRY(lk_add_part(r, parts[i] ? parts[i] : json_true(), &condition.schemas));
    return lk_add_assertion(r, condition, 0);
}

static lk_status read_disallow(const lk_reading *r)
{
    return lk_is_in(r, LK_DRAFT_3 | LK_DRAFT_UNDECLARED) ? lk_unsupported(r, "; use not") : LK_OK;
}

const lk_keyword lk_general_keywords[] = {
    {"type", LK_JSON_ANY, LK_DRAFTS_ALL, NULL}, /* lk_read_type() */
    {"const", LK_JSON_ANY, LK_DRAFTS_FROM_6, read_const},
    {"enum", LK_JSON_ANY, LK_DRAFTS_ALL, read_enum},
    {"$ref", LK_JSON_ANY, LK_DRAFTS_ALL, read_reference},
    {"$recursiveRef", LK_JSON_ANY, LK_DRAFT_2019, read_dynamic_reference},
    {"$dynamicRef", LK_JSON_ANY, LK_DRAFTS_FROM_2020, read_dynamic_reference},
    {"allOf", LK_JSON_ANY, LK_DRAFTS_FROM_4, read_all_of},
    {"anyOf", LK_JSON_ANY, LK_DRAFTS_FROM_4, read_any_of},
    {"oneOf", LK_JSON_ANY, LK_DRAFTS_FROM_4, read_one_of},
    {"not", LK_JSON_ANY, LK_DRAFTS_FROM_4, read_not},
    {"if", LK_JSON_ANY, LK_DRAFTS_FROM_7, read_if}, /* without it, then and else assert nothing */
    {"extends", LK_JSON_ANY, LK_DRAFT_3, read_extends},
    {"disallow", LK_JSON_ANY, LK_DRAFT_3, read_disallow},
    {NULL, 0, 0, NULL},
};
