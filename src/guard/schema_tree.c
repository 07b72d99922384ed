#include "guard/schema_tree.h"

#include <stddef.h>

#define YEAR "(?:[1-9][0-9]{3}|0[1-9][0-9]{2}|00[1-9][0-9]|000[1-9])"
#define FOURTH "(?:0[48]|[2468][048]|[13579][26])" /* 04 to 96 */
#define LEAP_DAY "(?:[0-9]{2}" FOURTH "|" FOURTH "00)-02-29"
#define EARLY_DAY "(?:0[1-9]|1[0-2])-(?:0[1-9]|1[0-9]|2[0-8])"
#define LATE_DAY "(?:0[13-9]|1[0-2])-(?:29|30)|(?:0[13578]|1[02])-31"
#define DATE "(?:" YEAR "-(?:" EARLY_DAY "|" LATE_DAY ")|" LEAP_DAY ")"
#define CLOCK "(?:[01][0-9]|2[0-3]):[0-5][0-9]"
#define TIME CLOCK ":[0-5][0-9](?:\\.[0-9]{1,9})?(?:Z|[+-]" CLOCK ")"
#define HEX "[0-9a-fA-F]"
#define UUID(version, variant) \
    HEX "{8}-" HEX "{4}-" version HEX "{3}-" variant HEX "{3}-" HEX "{12}"

static const struct {
    const char *name, *regex;
} formats[] = {
    {"date", DATE},
    {"time", TIME},
    {"date-time", DATE "T" TIME},
    {"uuid", UUID(HEX, HEX)},
    {"uuid4", UUID("4", "[89abAB]")},
};

static const struct {
    const char *name;
    unsigned types;
} type_names[] = {
    {"null", LK_JSON_NULL},     {"boolean", LK_JSON_BOOLEAN}, {"integer", LK_JSON_WHOLE},
    {"number", LK_JSON_NUMBER}, {"string", LK_JSON_STRING},   {"array", LK_JSON_ARRAY},
    {"object", LK_JSON_OBJECT},
};

/* One keyword of one schema. */
typedef struct reading {
    lk_schema_tree *tree;
    lk_schema *schema;
    const char *name;
    json_t *value;
    void *field; /* of the schema, where the table of keywords names one */
} reading;

static lk_status expected(const reading *r, const char *what)
{
    return lk_fail_at(&r->tree->document, r->schema->json, LK_ERR_FORMAT, "%s must be %s", r->name,
                      what);
}

static int is_name(const json_t *value)
{
    return json_is_string(value) && strlen(json_string_value(value)) == json_string_length(value);
}

static int is_named(const json_t *value, const char *name)
{
    return is_name(value) && !strcmp(json_string_value(value), name);
}

static lk_schema blank(json_t *json)
{
    const lk_limits none = {0, SIZE_MAX};
    return (lk_schema){.json = json,
                       .types = json_is_false(json) ? 0 : LK_JSON_ANY,
                       .length = none,
                       .item_count = none,
                       .property_count = none};
}

/* Queues a schema to be read. */
static lk_status add_part(const reading *r, json_t *json)
{
    lk_schema_tree *tree = r->tree;
    if (!json_is_object(json) && !json_is_boolean(json))
        return lk_fail_at(&tree->document, r->schema->json, LK_ERR_FORMAT,
                          "%s needs an object, true or false for a schema", r->name);
    if (tree->count == LK_SCHEMA_MAX_PARTS)
        return lk_fail(LK_ERR_LIMIT, "the schema has more than %d subschemas", LK_SCHEMA_MAX_PARTS);
    tree->parts[tree->count++] = blank(json);
    return LK_OK;
}

static lk_status index_part(json_t *table, const char *name, size_t index)
{
    if (json_object_set_new_nocheck(table, name, json_integer((json_int_t)index)))
        return lk_fail(LK_ERR_MEMORY, "out of memory while reading the schema");
    return LK_OK;
}

static lk_status read_schema(const reading *r)
{
    *(const lk_schema **)r->field = r->tree->parts + r->tree->count;
    return add_part(r, r->value);
}

static lk_status read_schemas(const reading *r)
{
    if (!json_array_size(r->value))
        return expected(r, "a list of one or more schemas");
    *(lk_schemas *)r->field =
        (lk_schemas){r->tree->parts + r->tree->count, json_array_size(r->value)};
    for (size_t i = 0; i < json_array_size(r->value); i++)
        LK_TRY(add_part(r, json_array_get(r->value, i)));
    return LK_OK;
}

static lk_status read_items(const reading *r)
{
    if (json_is_array(r->value))
        return lk_fail_at(&r->tree->document, r->schema->json, LK_ERR_UNSUPPORTED,
                          "items as a list is not supported; use prefixItems");
    return read_schema(r);
}

static lk_status read_properties(const reading *r)
{
    if (!json_is_object(r->value))
        return expected(r, "an object");
    lk_schemas *properties = &r->schema->properties;
    properties->at = r->tree->parts + r->tree->count;
    r->schema->declared = json_object();
    const char *name;
    json_t *json;
    json_object_foreach (r->value, name, json) {
        LK_TRY(index_part(r->schema->declared, name, properties->count++));
        LK_TRY(add_part(r, json));
    }
    return LK_OK;
}

static lk_status read_required(const reading *r)
{
    size_t names = 0;
    while (is_name(json_array_get(r->value, names)))
        names++;
    r->schema->required = r->value;
    return json_is_array(r->value) && names == json_array_size(r->value)
               ? LK_OK
               : expected(r, "a list of names");
}

static lk_status read_reference(const reading *r)
{
    lk_schema_tree *tree = r->tree;
    if (!is_name(r->value))
        return expected(r, "a string");
    const char *reference = json_string_value(r->value);
    if (reference[0] != '#' || (reference[1] && reference[1] != '/'))
        return lk_fail_at(&tree->document, r->schema->json, LK_ERR_UNSUPPORTED,
                          "$ref \"%s\" is not supported; expected \"#\" or \"#/...\"", reference);
    const json_t *known = json_object_get(tree->targets, reference);
    r->schema->reference = tree->parts + (known ? (size_t)json_integer_value(known) : tree->count);
    if (known)
        return LK_OK;

    json_t *target;
    LK_TRY(lk_document_resolve(&tree->document, reference, &target));
    if (!target)
        return lk_fail_at(&tree->document, r->schema->json, LK_ERR_FORMAT,
                          "$ref \"%s\" points at nothing", reference);
    LK_TRY(index_part(tree->targets, reference, tree->count));
    return add_part(r, target);
}

static unsigned types_named(const json_t *name)
{
    for (size_t i = 0; i < LK_COUNT(type_names); i++)
        if (is_named(name, type_names[i].name))
            return type_names[i].types;
    return 0;
}

static lk_status read_type(const reading *r)
{
    const int is_list = json_is_array(r->value);
    r->schema->types = 0;
    for (size_t i = 0; i < (is_list ? json_array_size(r->value) : 1); i++) {
        const unsigned types = types_named(is_list ? json_array_get(r->value, i) : r->value);
        if (!types)
            return expected(r, "null, boolean, integer, number, string, array or object, as a "
                               "string or in a list");
        r->schema->types |= types;
    }
    return LK_OK;
}

static lk_status read_const(const reading *r)
{
    r->schema->constant = r->value;
    return LK_OK;
}

static lk_status read_enum(const reading *r)
{
    r->schema->options = r->value;
    return json_is_array(r->value) ? LK_OK : expected(r, "a list");
}

static lk_status read_discriminator(const reading *r)
{
    const json_t *tag = json_object_get(r->value, "propertyName");
    if (is_name(tag) && json_object_get(r->schema->json, "oneOf"))
        r->schema->tag = tag;
    return LK_OK;
}

static lk_status read_number(const reading *r, lk_decimal *number)
{
    if (!json_is_integer(r->value))
        return expected(r, "a number");
    *number = lk_decimal_of(lk_document_number(&r->tree->document, r->value));
    return LK_OK;
}

static lk_status read_count(const reading *r)
{
    lk_decimal number;
    LK_TRY(read_number(r, &number));
    if (number.sign < 0 || !lk_decimal_is_whole(&number))
        return expected(r, "a whole number from 0 up");
    size_t count = 0;
    for (int i = 0; i < number.point; i++)
        count = lk_add(lk_mul(count, 10), (size_t)lk_decimal_digit(&number, i));
    *(size_t *)r->field = count;
    return LK_OK;
}

static lk_status read_bound(const reading *r, int direction, int exclusive)
{
    lk_decimal bound;
    LK_TRY(read_number(r, &bound));
    if (++r->tree->bound_count > LK_SCHEMA_MAX_BOUNDS)
        return lk_fail(LK_ERR_LIMIT, "the schema has more than %d bounds", LK_SCHEMA_MAX_BOUNDS);
    if (!r->schema->bounds) {
        if (!(r->schema->bounds = lk_alloc(1, sizeof(lk_bounds))))
            return LK_ERR_MEMORY;
        lk_bounds_open(r->schema->bounds);
    }
    const char *text = lk_document_number(&r->tree->document, r->value);
    lk_bounds_add(r->schema->bounds, &bound, lk_number_notation(text), direction, exclusive);
    return LK_OK;
}

static lk_status read_minimum(const reading *r)
{
    return read_bound(r, 1, !strcmp(r->name, "exclusiveMinimum") || !strcmp(r->name, "gt"));
}

static lk_status read_maximum(const reading *r)
{
    return read_bound(r, -1, !strcmp(r->name, "exclusiveMaximum") || !strcmp(r->name, "lt"));
}

static lk_status read_pattern(const reading *r)
{
    r->schema->pattern = r->value;
    return json_is_string(r->value) ? LK_OK : expected(r, "a string");
}

static lk_status read_format(const reading *r)
{
    if (!is_name(r->value))
        return expected(r, "a string");
    for (size_t i = 0; i < LK_COUNT(formats); i++)
        if (is_named(r->value, formats[i].name)) {
            r->schema->format = formats[i].regex;
            return LK_OK;
        }
    return lk_fail_at(&r->tree->document, r->schema->json, LK_ERR_UNSUPPORTED,
                      "format \"%s\" is not supported; expected date, time, date-time, uuid or "
                      "uuid4, or else a pattern",
                      json_string_value(r->value));
}

static lk_status refuse(const reading *r)
{
    return lk_fail_at(&r->tree->document, r->schema->json, LK_ERR_UNSUPPORTED,
                      "%s is not supported", r->name);
}

static lk_status refuse_unless_false(const reading *r)
{
    return json_is_false(r->value) ? LK_OK : refuse(r);
}

static lk_status refuse_unless_root(const reading *r)
{
    return r->schema->json == r->tree->document.root ? LK_OK : refuse(r);
}

#define FIELD(name) offsetof(lk_schema, name)

/* Every assertion of drafts 4 to 2020-12. Any other keyword is an annotation. */
static const struct keyword {
    const char *name;
    unsigned types; /* to which it applies */
    lk_status (*read)(const reading *r);
    size_t field;
} keywords[] = {
    {"type", LK_JSON_ANY, read_type, 0}, /* first, as it decides which others apply */
    {"const", LK_JSON_ANY, read_const, 0},
    {"enum", LK_JSON_ANY, read_enum, 0},
    {"$ref", LK_JSON_ANY, read_reference, 0},
    {"allOf", LK_JSON_ANY, read_schemas, FIELD(all_of)},
    {"anyOf", LK_JSON_ANY, read_schemas, FIELD(any_of)},
    {"oneOf", LK_JSON_ANY, read_schemas, FIELD(one_of)},
    {"discriminator", LK_JSON_OBJECT, read_discriminator, 0},
    {"not", LK_JSON_ANY, refuse, 0},
    {"if", LK_JSON_ANY, refuse, 0}, /* without it, then and else assert nothing */
    {"$id", LK_JSON_ANY, refuse_unless_root, 0},
    {"$dynamicRef", LK_JSON_ANY, refuse, 0},
    {"$recursiveRef", LK_JSON_ANY, refuse, 0},

    {"minimum", LK_JSON_NUMBER, read_minimum, 0},
    {"maximum", LK_JSON_NUMBER, read_maximum, 0},
    {"exclusiveMinimum", LK_JSON_NUMBER, read_minimum, 0},
    {"exclusiveMaximum", LK_JSON_NUMBER, read_maximum, 0},
    {"ge", LK_JSON_NUMBER, read_minimum, 0}, /* Pydantic writes these four beside a union */
    {"le", LK_JSON_NUMBER, read_maximum, 0},
    {"gt", LK_JSON_NUMBER, read_minimum, 0},
    {"lt", LK_JSON_NUMBER, read_maximum, 0},
    {"multipleOf", LK_JSON_NUMBER, refuse, 0},

    {"minLength", LK_JSON_STRING, read_count, FIELD(length.least)},
    {"maxLength", LK_JSON_STRING, read_count, FIELD(length.most)},
    {"pattern", LK_JSON_STRING, read_pattern, 0},
    {"format", LK_JSON_STRING, read_format, 0},

    {"minItems", LK_JSON_ARRAY, read_count, FIELD(item_count.least)},
    {"maxItems", LK_JSON_ARRAY, read_count, FIELD(item_count.most)},
    {"prefixItems", LK_JSON_ARRAY, read_schemas, FIELD(prefix)},
    {"items", LK_JSON_ARRAY, read_items, FIELD(items)},
    {"additionalItems", LK_JSON_ARRAY, refuse, 0},
    {"unevaluatedItems", LK_JSON_ARRAY, refuse, 0},
    {"uniqueItems", LK_JSON_ARRAY, refuse_unless_false, 0},
    {"contains", LK_JSON_ARRAY, refuse, 0}, /* and with it, minContains and maxContains */

    {"minProperties", LK_JSON_OBJECT, read_count, FIELD(property_count.least)},
    {"maxProperties", LK_JSON_OBJECT, read_count, FIELD(property_count.most)},
    {"properties", LK_JSON_OBJECT, read_properties, 0},
    {"required", LK_JSON_OBJECT, read_required, 0},
    {"additionalProperties", LK_JSON_OBJECT, read_schema, FIELD(additional)},
    {"propertyNames", LK_JSON_OBJECT, read_schema, FIELD(names)},
    {"patternProperties", LK_JSON_OBJECT, refuse, 0},
    {"unevaluatedProperties", LK_JSON_OBJECT, refuse, 0},
    {"dependencies", LK_JSON_OBJECT, refuse, 0},
    {"dependentRequired", LK_JSON_OBJECT, refuse, 0},
    {"dependentSchemas", LK_JSON_OBJECT, refuse, 0},
};

static lk_status read_part(lk_schema_tree *tree, lk_schema *schema)
{
    for (const struct keyword *k = keywords; k < keywords + LK_COUNT(keywords); k++) {
        const reading r = {tree, schema, k->name, json_object_get(schema->json, k->name),
                           (char *)schema + k->field};
        if (r.value && schema->types & k->types)
            LK_TRY(k->read(&r));
    }
    return LK_OK;
}

lk_status lk_schema_tree_read(lk_schema_tree *tree, lk_text text)
{
    LK_TRY(lk_document_parse(&tree->document, text));
    json_t *root = tree->document.root;
    if (!json_is_object(root) && !json_is_boolean(root))
        return lk_fail(LK_ERR_FORMAT, "the schema must be an object, true or false");
    if (!(tree->parts = lk_pages_alloc(LK_SCHEMA_MAX_PARTS * sizeof *tree->parts, 0)))
        return LK_ERR_MEMORY;
    tree->parts[tree->count++] = blank(root);
    tree->targets = json_object();
    LK_TRY(index_part(tree->targets, "#", 0));
    for (size_t i = 0; i < tree->count; i++)
        LK_TRY(read_part(tree, &tree->parts[i]));
    return lk_schema_check_disjoint(tree);
}

void lk_schema_tree_free(lk_schema_tree *tree)
{
    for (size_t i = 0; i < tree->count; i++) {
        free(tree->parts[i].bounds);
        json_decref(tree->parts[i].declared);
    }
    lk_pages_free(tree->parts, LK_SCHEMA_MAX_PARTS * sizeof *tree->parts);
    json_decref(tree->targets);
    lk_document_free(&tree->document);
}

const lk_schema *lk_schema_property(const lk_schema *schema, const char *name)
{
    const json_t *index = json_object_get(schema->declared, name);
    return index ? schema->properties.at + json_integer_value(index) : schema->additional;
}

unsigned lk_schema_type_of(const lk_document *document, const json_t *value)
{
    if (json_is_number(value)) {
        const lk_decimal number = lk_decimal_of(lk_document_number(document, value));
        return lk_decimal_is_whole(&number) ? LK_JSON_WHOLE : LK_JSON_FRACTION;
    }
    if (json_is_array(value) || json_is_object(value))
        return json_is_array(value) ? LK_JSON_ARRAY : LK_JSON_OBJECT;
    if (json_is_string(value))
        return LK_JSON_STRING;
    return json_is_null(value) ? LK_JSON_NULL : LK_JSON_BOOLEAN;
}
