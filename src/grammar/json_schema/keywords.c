#include "grammar/json_schema/keywords.h"

#include <stdio.h>

lk_status lk_add_assertion(const lk_reading *r, lk_assertion assertion, unsigned unchecked_drafts)
{
    lk_schema_tree *tree = r->tree;
    if (assertion.kind != LK_ASSERT_REFERENCE && lk_sibling(r, "$ref"))
        unchecked_drafts |= LK_DRAFTS_TO_7; /* in which it hides the keywords beside it */
    assertion.is_checked = !lk_is_in(r, unchecked_drafts | ~r->keyword->drafts);
    if (!assertion.types && assertion.kind != LK_ASSERT_TYPE)
        assertion.types = r->keyword->types;
    LK_TRY(lk_reserve(&tree->assertions, &tree->assertion_capacity, tree->assertion_count + 1,
                      sizeof assertion));
    tree->assertions[tree->assertion_count++] = assertion;
    r->schema->count++;
    return LK_OK;
}

static lk_schema blank(json_t *json, lk_scope scope)
{
    return (lk_schema){
        .json = json, .scope = scope, .types = json_is_false(json) ? 0 : LK_JSON_ANY};
}

static lk_status add_part_in(const lk_reading *r, json_t *json, lk_scope scope)
{
    lk_schema_tree *tree = r->tree;
    if (!json_is_object(json) && !json_is_boolean(json))
        return lk_fail_at(&tree->document, r->schema->json, LK_ERR_FORMAT,
                          "%s needs an object, true or false for a schema", r->keyword->name);
    if (tree->count == LK_SCHEMA_MAX_PARTS)
        return lk_fail(LK_ERR_LIMIT, "the schema has more than %d subschemas", LK_SCHEMA_MAX_PARTS);
    tree->parts[tree->count++] = blank(json, scope);
    return LK_OK;
}

lk_status lk_add_part(const lk_reading *r, json_t *json, lk_schemas *parts)
{
    lk_scope scope = r->schema->scope;
    LK_TRY(lk_scope_enter(&r->tree->document, json, &scope));
    parts->at = r->tree->parts + r->tree->count - parts->count++;
    return add_part_in(r, json, scope);
}

lk_status lk_add_parts(const lk_reading *r, lk_schemas *parts)
{
    if (!json_is_array(r->value))
        return lk_expected(r, "a list of schemas");
    for (size_t i = 0; i < json_array_size(r->value); i++)
        LK_TRY(lk_add_part(r, json_array_get(r->value, i), parts));
    return LK_OK;
}

lk_status lk_add_name(lk_schema_tree *tree, json_t **set, const char *name, size_t index)
{
    if (!*set && json_array_append_new(tree->made, *set = json_object()))
        return lk_schema_out_of_memory();
    if (json_object_set_new_nocheck(*set, name, json_integer((json_int_t)index)))
        return lk_schema_out_of_memory();
    return LK_OK;
}

/* The index of the part that reads a target in this scope; tree->count if it is the first. */
static lk_status find_target(lk_schema_tree *tree, const json_t *target, const lk_scope *scope,
                             size_t *index)
{
    char key[64];
    (void)snprintf(key, sizeof key, "%p %p %x", (const void *)target, (void *)scope->resource,
                   scope->drafts);
    const json_t *known = json_object_get(tree->targets, key);
    *index = known ? (size_t)json_integer_value(known) : tree->count;
    return known ? LK_OK : lk_add_name(tree, &tree->targets, key, *index);
}

lk_status lk_add_target(const lk_reading *r, json_t *json, lk_scope scope, const lk_schema **part)
{
    size_t index;
    LK_TRY(find_target(r->tree, json, &scope, &index));
    *part = r->tree->parts + index;
    return index < r->tree->count ? LK_OK : add_part_in(r, json, scope);
}

lk_status lk_read_count(const lk_reading *r, size_t *count)
{
    if (!json_is_integer(r->value))
        return lk_expected(r, "a number");
    const lk_decimal number = lk_decimal_of(lk_document_number(&r->tree->document, r->value));
    if (number.sign < 0 || !lk_decimal_is_whole(&number))
        return lk_expected(r, "a whole number from 0 up");
    *count = 0;
    for (int i = 0; i < number.point; i++)
        *count = lk_add(lk_mul(*count, 10), (size_t)lk_decimal_digit(&number, i));
    return LK_OK;
}

lk_status lk_read_size(const lk_reading *r, unsigned types, unsigned unchecked_drafts)
{
    lk_assertion size = {LK_ASSERT_SIZE, .types = types, .limits = {0, SIZE_MAX}};
    const int is_least = !strncmp(r->keyword->name, "min", 3);
    LK_TRY(lk_read_count(r, is_least ? &size.limits.least : &size.limits.most));
    return lk_add_assertion(r, size, unchecked_drafts);
}

static const lk_keyword *find_keyword(const char *name)
{
    static const lk_keyword *const tables[] = {lk_general_keywords, lk_container_keywords,
                                               lk_scalar_keywords};
    for (size_t i = 0; i < LK_COUNT(tables); i++)
        for (const lk_keyword *k = tables[i]; k->name; k++)
            if (*name == *k->name && !strcmp(name, k->name))
                return k;
    return NULL;
}

int lk_keyword_asserts(const char *name)
{
    return find_keyword(name) != NULL;
}

static lk_status read_part(lk_schema_tree *tree, lk_schema *schema)
{
    const size_t first_child = tree->count;
    schema->first = tree->assertion_count;
    lk_reading r = {tree, schema, find_keyword("type"), json_object_get(schema->json, "type")};
    if (r.value)
        LK_TRY(lk_read_type(&r));
    const char *name;
    json_object_foreach (schema->json, name, r.value)
        if ((r.keyword = find_keyword(name)) && r.keyword->read && schema->types & r.keyword->types)
            LK_TRY(r.keyword->read(&r));
    schema->children = (lk_schemas){tree->parts + first_child, tree->count - first_child};
    return LK_OK;
}

/* Whether a property's schema says that it is required, as those of draft 3 do. Validators of that
 * draft take a list of names for true. */
static int is_marked_required(const lk_schema *property)
{
    for (int i = 0; property && i <= LK_SCHEMA_MAX_NESTING; i++, property = property->reference) {
        const json_t *mark = json_object_get(property->json, "required");
        if (json_is_true(mark) || (property->scope.drafts & LK_DRAFT_3 && json_array_size(mark)))
            return 1;
    }
    return 0;
}

static lk_status require_marked_properties(lk_schema_tree *tree, lk_schema *schema)
{
    const char *name;
    json_t *index;
    json_object_foreach (schema->declared, name, index)
        if (is_marked_required(schema->properties.at + json_integer_value(index)))
            LK_TRY(lk_add_name(tree, &schema->also_required, name, 0));
    return LK_OK;
}

lk_status lk_schema_read_keywords(lk_schema_tree *tree, json_t *root)
{
    lk_scope scope;
    size_t index;
    LK_TRY(lk_scope_of_root(&tree->document, root, &scope));
    LK_TRY(find_target(tree, root, &scope, &index));
    tree->parts[tree->count++] = blank(root, scope);
    for (size_t i = 0; i < tree->count; i++)
        LK_TRY(read_part(tree, &tree->parts[i]));
    for (size_t i = 0; i < tree->count; i++)
        LK_TRY(require_marked_properties(tree, &tree->parts[i]));
    return LK_OK;
}
