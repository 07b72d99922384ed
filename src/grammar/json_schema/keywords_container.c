/* The keywords of arrays and objects. */
#include "grammar/json_schema/keywords.h"

static lk_status read_size(const lk_reading *r)
{
    return lk_read_size(r, r->keyword->types, 0);
}

static lk_status add_schema(const lk_reading *r, json_t *json, const lk_schema **field)
{
    lk_schemas parts = {0};
    LK_TRY(lk_add_part(r, json, &parts));
    *field = parts.at;
    return LK_OK;
}

static lk_status read_prefix_items(const lk_reading *r)
{
    json_t *items = lk_sibling(r, "items");
    if (json_is_array(items))
        return lk_unsupported(r, " beside a list in items");
    if (lk_is_in(r, LK_DRAFTS_TO_2019) && (json_is_false(items) || json_object_size(items)))
        return lk_unsupported(r, " beside items before draft 2020-12, where items holds for every "
                                 "item; declare 2020-12 in $schema");
    LK_TRY(lk_add_parts(r, &r->schema->prefix));
    return lk_add_assertion(r, (lk_assertion){.kind = LK_ASSERT_ITEMS}, 0);
}

/* Before draft 2020-12 a list in items is the prefix, and only then does additionalItems count. */
static lk_status read_items(const lk_reading *r)
{
    const int is_list = json_is_array(r->value);
    json_t *rest = is_list ? lk_sibling(r, "additionalItems") : r->value;
    if (is_list)
        LK_TRY(lk_add_parts(r, &r->schema->prefix));
    if (rest)
        LK_TRY(add_schema(r, rest, &r->schema->items));
    if (lk_sibling(r, "prefixItems"))
        return LK_OK;
    return lk_add_assertion(r, (lk_assertion){.kind = LK_ASSERT_ITEMS},
                            is_list ? LK_DRAFTS_FROM_2020 : 0);
}

static lk_status read_unique_items(const lk_reading *r)
{
    if (!json_is_boolean(r->value))
        return lk_expected(r, "true or false");
    if (json_is_false(r->value))
        return LK_OK;
    return lk_add_assertion(r, (lk_assertion){.kind = LK_ASSERT_UNIQUE}, 0);
}

static lk_status read_sibling_count(const lk_reading *r, const char *name, size_t *count)
{
    const lk_reading sibling = {r->tree, r->schema, &(lk_keyword){.name = name},
                                lk_sibling(r, name)};
    return sibling.value ? lk_read_count(&sibling, count) : LK_OK;
}

static lk_status read_contains(const lk_reading *r)
{
    lk_assertion contains = {LK_ASSERT_CONTAINS, .limits = {1, SIZE_MAX}};
    LK_TRY(read_sibling_count(r, "minContains", &contains.limits.least));
    LK_TRY(read_sibling_count(r, "maxContains", &contains.limits.most));
    if (lk_is_in(r, LK_DRAFTS_TO_7)) /* which have neither */
        contains.limits.least = lk_max(contains.limits.least, 1);
    LK_TRY(lk_add_part(r, r->value, &contains.schemas));
    const int is_counted = contains.limits.least != 1 || contains.limits.most != SIZE_MAX;
    return lk_add_assertion(r, contains, is_counted ? LK_DRAFTS_TO_7 : 0);
}

static lk_status read_unevaluated(const lk_reading *r)
{
    r->tree->has_unevaluated = 1;
    return add_schema(r, r->value,
                      r->keyword->types == LK_JSON_ARRAY ? &r->schema->unevaluated_items
                                                         : &r->schema->unevaluated_properties);
}

/* These three keywords make one assertion, at the place of properties if there is one. */
static lk_status assert_members(const lk_reading *r)
{
    static const char *const names[] = {"properties", "patternProperties"};
    for (size_t i = 0; i < LK_COUNT(names) && strcmp(names[i], r->keyword->name) != 0; i++)
        if (lk_sibling(r, names[i]))
            return LK_OK;
    return lk_add_assertion(r, (lk_assertion){.kind = LK_ASSERT_MEMBERS}, 0);
}

static lk_status read_map(const lk_reading *r, json_t **names, lk_schemas *parts)
{
    if (!json_is_object(r->value))
        return lk_expected(r, "an object");
    const char *name;
    json_t *json;
    json_object_foreach (r->value, name, json) {
        LK_TRY(lk_add_name(r->tree, names, name, parts->count));
        LK_TRY(lk_add_part(r, json, parts));
    }
    return assert_members(r);
}

static lk_status read_properties(const lk_reading *r)
{
    return read_map(r, &r->schema->declared, &r->schema->properties);
}

static lk_status read_pattern_properties(const lk_reading *r)
{
    return read_map(r, &r->schema->patterns, &r->schema->patterned);
}

static lk_status read_additional(const lk_reading *r)
{
    LK_TRY(add_schema(r, r->value, &r->schema->additional));
    return assert_members(r);
}

static lk_status read_property_names(const lk_reading *r)
{
    lk_assertion names = {.kind = LK_ASSERT_NAMES};
    LK_TRY(lk_add_part(r, r->value, &names.schemas));
    return lk_add_assertion(r, names, 0);
}

static int is_list_of_names(const json_t *value)
{
    size_t names = 0;
    while (lk_is_name(json_array_get(value, names)))
        names++;
    return json_is_array(value) && names == json_array_size(value);
}

static lk_status read_required(const lk_reading *r)
{
    if (json_is_boolean(r->value)) /* draft 3's; see require_marked_properties() */
        return LK_OK;
    if (!is_list_of_names(r->value))
        return lk_expected(r, "a list of names");
    json_t *set = NULL;
    for (size_t i = 0; i < json_array_size(r->value); i++)
        LK_TRY(lk_add_name(r->tree, &set, json_string_value(json_array_get(r->value, i)), 0));
    return set ? lk_add_assertion(r, (lk_assertion){LK_ASSERT_REQUIRED, .value = set}, 0) : LK_OK;
}

static lk_status read_discriminator(const lk_reading *r)
{
    const json_t *tag = json_object_get(r->value, "propertyName");
    if (!lk_is_name(tag) || !lk_sibling(r, "oneOf"))
        return LK_OK;
    return lk_add_name(r->tree, &r->schema->also_required, json_string_value(tag), 0);
}

/* The schema that a dependency stands for. In draft 3 it may be a single name. */
static lk_status dependent_schema(const lk_reading *r, json_t *value, json_t **schema)
{
    *schema = value;
    if (!lk_is_name(value) && !json_is_array(value))
        return LK_OK;
    if (json_is_array(value) && !is_list_of_names(value))
        return lk_expected(r, "an object of schemas or lists of names");
    *schema = json_pack(json_is_array(value) ? "{sO}" : "{s[O]}", "required", value);
    return json_array_append_new(r->tree->made, *schema) ? lk_schema_out_of_memory() : LK_OK;
}

static lk_status read_dependencies(const lk_reading *r)
{
    if (!json_is_object(r->value))
        return lk_expected(r, "an object");
    const char *name;
    json_t *value;
    json_object_foreach (r->value, name, value) {
        json_t *trigger = NULL, *schema;
        LK_TRY(lk_add_name(r->tree, &trigger, name, 0));
        LK_TRY(dependent_schema(r, value, &schema));
        lk_assertion dependency = {LK_ASSERT_DEPENDENCY, .value = trigger};
        LK_TRY(lk_add_part(r, schema, &dependency.schemas));
        LK_TRY(lk_add_assertion(r, dependency, 0));
    }
    return LK_OK;
}

const lk_keyword lk_container_keywords[] = {
    {"properties", LK_JSON_OBJECT, LK_DRAFTS_ALL, read_properties},
    {"required", LK_JSON_OBJECT, LK_DRAFTS_FROM_4, read_required},
    {"additionalProperties", LK_JSON_OBJECT, LK_DRAFTS_ALL, read_additional},
    {"patternProperties", LK_JSON_OBJECT, LK_DRAFTS_ALL, read_pattern_properties},
    {"unevaluatedProperties", LK_JSON_OBJECT, 0, read_unevaluated},
    {"propertyNames", LK_JSON_OBJECT, LK_DRAFTS_FROM_6, read_property_names},
    {"minProperties", LK_JSON_OBJECT, LK_DRAFTS_FROM_4, read_size},
    {"maxProperties", LK_JSON_OBJECT, LK_DRAFTS_FROM_4, read_size},
    {"dependencies", LK_JSON_OBJECT, LK_DRAFTS_TO_7, read_dependencies},
    {"dependentRequired", LK_JSON_OBJECT, LK_DRAFTS_FROM_2019, read_dependencies},
    {"dependentSchemas", LK_JSON_OBJECT, LK_DRAFTS_FROM_2019, read_dependencies},
    {"discriminator", LK_JSON_OBJECT, 0, read_discriminator},

    {"items", LK_JSON_ARRAY, LK_DRAFTS_ALL, read_items},
    {"prefixItems", LK_JSON_ARRAY, LK_DRAFTS_FROM_2020, read_prefix_items},
    {"additionalItems", LK_JSON_ARRAY, 0, NULL}, /* read_items() */
    {"unevaluatedItems", LK_JSON_ARRAY, 0, read_unevaluated},
    {"minItems", LK_JSON_ARRAY, LK_DRAFTS_ALL, read_size},
    {"maxItems", LK_JSON_ARRAY, LK_DRAFTS_ALL, read_size},
    {"uniqueItems", LK_JSON_ARRAY, LK_DRAFTS_ALL, read_unique_items},
    {"contains", LK_JSON_ARRAY, LK_DRAFTS_FROM_6, read_contains}, /* with its two counts */
    {NULL, 0, 0, NULL},
};
