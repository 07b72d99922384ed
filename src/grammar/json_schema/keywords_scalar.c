/* The keywords of numbers and strings. */
#include "grammar/json_schema/format.h"
#include "grammar/json_schema/keywords.h"

static lk_status read_bound(const lk_reading *r, unsigned bound, unsigned unchecked_drafts)
{
    if (!json_is_integer(r->value))
        return lk_expected(r, "a number");
    const lk_assertion assertion = {LK_ASSERT_BOUND, .types = LK_JSON_NUMBER, .bound = bound,
                                    .value = r->value};
    return lk_add_assertion(r, assertion, unchecked_drafts);
}

/* Up to draft 4, exclusiveMinimum is a flag of minimum. */
static lk_status read_flagged(const lk_reading *r, unsigned bound, const json_t *flag)
{
    if (!lk_is_in(r, LK_DRAFTS_TO_4) || !flag || json_is_false(flag))
        return read_bound(r, bound, 0);
    return read_bound(r, bound | LK_BOUND_EXCLUSIVE, json_is_true(flag) ? 0 : LK_DRAFTS_ALL);
}

static lk_status read_minimum(const lk_reading *r)
{
    return read_flagged(r, 0, lk_sibling(r, "exclusiveMinimum"));
}

static lk_status read_maximum(const lk_reading *r)
{
    return read_flagged(r, LK_BOUND_UPPER, lk_sibling(r, "exclusiveMaximum"));
}

static lk_status read_exclusive(const lk_reading *r)
{
    const int is_upper = !strcmp(r->keyword->name, "exclusiveMaximum");
    if (!json_is_boolean(r->value))
        return read_bound(r, LK_BOUND_EXCLUSIVE | (is_upper ? LK_BOUND_UPPER : 0), 0);
    if (lk_is_in(r, LK_DRAFTS_FROM_6))
        return lk_expected(r, "a number, unless $schema declares draft 3 or 4");
    return LK_OK;
}

/* ge, gt, le or lt. On a date or another string, Pydantic writes the bound as a string. */
static lk_status read_pydantic_bound(const lk_reading *r)
{
    const char *name = r->keyword->name;
    if (json_is_string(r->value))
        return lk_unsupported(r, " with a string for a bound");
    if (!(r->schema->types & LK_JSON_NUMBER))
        return LK_OK;
    return read_bound(
        r, (name[0] == 'l' ? LK_BOUND_UPPER : 0) | (name[1] == 't' ? LK_BOUND_EXCLUSIVE : 0), 0);
}

static lk_status read_multiple(const lk_reading *r)
{
    if (!json_is_integer(r->value) ||
        lk_decimal_of(lk_document_number(&r->tree->document, r->value)).sign <= 0)
        return lk_expected(r, "a number above 0");
    return lk_add_assertion(r, (lk_assertion){LK_ASSERT_MULTIPLE, .value = r->value}, 0);
}

static lk_status read_divisible(const lk_reading *r)
{
    return lk_is_in(r, LK_DRAFT_3 | LK_DRAFT_UNDECLARED) ? read_multiple(r) : LK_OK;
}

/* Pydantic writes minLength for len() of a list or dictionary which is in a union or has a
 * validator. */
static lk_status read_container_length(const lk_reading *r, const json_t *json)
{
    const json_t *type = json_object_get(json, "type");
    if (lk_is_named(type, "array"))
        return lk_read_size(r, LK_JSON_ARRAY, LK_DRAFTS_ALL);
    if (lk_is_named(type, "object") && !json_object_get(json, "properties"))
        return lk_read_size(r, LK_JSON_OBJECT, LK_DRAFTS_ALL);
    return LK_OK;
}

static lk_status read_length(const lk_reading *r)
{
    if (r->schema->types & LK_JSON_STRING)
        LK_TRY(lk_read_size(r, LK_JSON_STRING, 0));
    if (!lk_is_in(r, LK_DRAFT_UNDECLARED) || !json_is_integer(r->value)) /* not from Pydantic */
        return LK_OK;
    const json_t *branches = lk_sibling(r, "anyOf");
    for (size_t i = 0; i < json_array_size(branches); i++)
        LK_TRY(read_container_length(r, json_array_get(branches, i)));
    return read_container_length(r, r->schema->json);
}

/* A keyword of Pydantic's own, which another schema may have as an annotation. */
static lk_status read_pydantic_length(const lk_reading *r)
{
    return json_is_integer(r->value) && lk_is_in(r, LK_DRAFT_UNDECLARED) ? read_length(r) : LK_OK;
}

static lk_status read_pattern(const lk_reading *r)
{
    if (!json_is_string(r->value))
        return lk_expected(r, "a string");
    return lk_add_assertion(r, (lk_assertion){LK_ASSERT_PATTERN, .value = r->value}, 0);
}

static lk_status add_format(const lk_reading *r, const lk_format *format)
{
    const lk_assertion size = {LK_ASSERT_SIZE, .limits = {0, format->max_length}};
    if (format->max_length)
        LK_TRY(lk_add_assertion(r, size, 0));
    return lk_add_assertion(r, (lk_assertion){LK_ASSERT_FORMAT, .regex = format->regex}, 0);
}

static int sibling_is(const lk_reading *r, const char *name, const char *number)
{
    const json_t *value = lk_sibling(r, name);
    const char *text = json_is_integer(value) ? lk_document_number(&r->tree->document, value) : "";
    return lk_span_equals((lk_span){text, lk_number_size(text)}, lk_span_of(number));
}

static lk_status read_format(const lk_reading *r)
{
    if (!lk_is_name(r->value))
        return lk_expected(r, "a string");
    const char *name = json_string_value(r->value);
    if (!strcmp(name, "uri") && lk_is_in(r, LK_DRAFT_UNDECLARED) &&
        sibling_is(r, "minLength", "1") && sibling_is(r, "maxLength", "2083"))
        name = "http-url"; /* as Pydantic writes its HttpUrl */
    const lk_format *format = lk_format_find(name, r->schema->scope.drafts);
    if (format && !format->regex)
        return lk_fail_at(&r->tree->document, r->schema->json, LK_ERR_UNSUPPORTED,
                          "format \"%s\" is not supported; use a pattern or an enum", name);
    return format ? add_format(r, format) : LK_OK;
}

static lk_status read_encoding(const lk_reading *r)
{
    if (!lk_is_named(r->value, "base64"))
        return LK_OK;
    return add_format(r, lk_format_find("base64", r->schema->scope.drafts));
}

/* Validators of draft 7 may check this, and Pydantic's Json does. */
static lk_status read_media_type(const lk_reading *r)
{
    if (lk_is_named(r->value, "application/json") && lk_is_in(r, LK_DRAFT_7 | LK_DRAFT_UNDECLARED))
        return lk_unsupported(r, " for JSON inside a string");
    return LK_OK;
}

static lk_status refuse(const lk_reading *r)
{
    return lk_unsupported(r, "");
}

#define SIZED (LK_JSON_STRING | LK_JSON_ARRAY | LK_JSON_OBJECT)
#define ORDERED (LK_JSON_NUMBER | LK_JSON_STRING)

const lk_keyword lk_scalar_keywords[] = {
    {"minimum", LK_JSON_NUMBER, LK_DRAFTS_ALL, read_minimum},
    {"maximum", LK_JSON_NUMBER, LK_DRAFTS_ALL, read_maximum},
    {"exclusiveMinimum", LK_JSON_NUMBER, LK_DRAFTS_FROM_6, read_exclusive},
    {"exclusiveMaximum", LK_JSON_NUMBER, LK_DRAFTS_FROM_6, read_exclusive},
    {"multipleOf", LK_JSON_NUMBER, LK_DRAFTS_FROM_4, read_multiple},
    {"divisibleBy", LK_JSON_NUMBER, LK_DRAFT_3, read_divisible},

    {"minLength", SIZED, LK_DRAFTS_ALL, read_length},
    {"maxLength", SIZED, LK_DRAFTS_ALL, read_length},
    {"pattern", LK_JSON_STRING, LK_DRAFTS_ALL, read_pattern},
    {"format", LK_JSON_STRING, 0, read_format}, /* validators need not check these three */
    {"contentEncoding", LK_JSON_STRING, 0, read_encoding},
    {"contentMediaType", LK_JSON_STRING, 0, read_media_type},

    /* Pydantic writes these beside a union, and on a type that has a validator. */
    {"ge", ORDERED, 0, read_pydantic_bound},
    {"gt", ORDERED, 0, read_pydantic_bound},
    {"le", ORDERED, 0, read_pydantic_bound},
    {"lt", ORDERED, 0, read_pydantic_bound},
    {"min_length", SIZED, 0, read_pydantic_length},
    {"max_length", SIZED, 0, read_pydantic_length},
    {"multiple_of", LK_JSON_NUMBER, 0, read_multiple},
    {"max_digits", ORDERED, 0, refuse},
    {"decimal_places", ORDERED, 0, refuse},
    {NULL, 0, 0, NULL},
};
