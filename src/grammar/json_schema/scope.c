#include "grammar/json_schema/scope.h"

/* The draft that a meta-schema's URI stands for, or 0. */
static unsigned draft_of(lk_span uri)
{
    static const struct {
        const char *start;
        unsigned draft;
    } dialects[] = {
        {"json-schema.org/draft-03/", LK_DRAFT_3},
        {"json-schema.org/draft-04/", LK_DRAFT_4},
        {"json-schema.org/draft-05/", LK_DRAFT_4}, /* which changed no keyword */
        {"json-schema.org/draft-06/", LK_DRAFT_6},
        {"json-schema.org/draft-07/", LK_DRAFT_7},
        {"json-schema.org/draft/2019-09/schema", LK_DRAFT_2019},
        {"json-schema.org/draft/2019-09/hyper-schema", LK_DRAFT_2019},
        {"json-schema.org/draft/2020-12/schema", LK_DRAFT_2020},
        {"json-schema.org/draft/2020-12/hyper-schema", LK_DRAFT_2020},
        {"json-schema.org/schema", LK_DRAFT_UNDECLARED}, /* whichever was the latest */
        {"json-schema.org/hyper-schema", LK_DRAFT_UNDECLARED},
        {"spec.openapis.org/oas/3.1/dialect/", LK_DRAFT_2020},
        {"spec.openapis.org/oas/3.2/dialect/", LK_DRAFT_2020},
        {"iglucentral.com/schemas/com.snowplowanalytics.self-desc/schema/", LK_DRAFT_4},
    };
    static const char *const optional[] = {"http://", "https://", "www."};
    for (size_t i = 0; i < LK_COUNT(optional); i++)
        if (lk_span_starts(uri, lk_span_of(optional[i])))
            uri = lk_span_from(uri, strlen(optional[i]));
    for (size_t i = 0; i < LK_COUNT(dialects); i++)
        if (lk_span_starts(uri, lk_span_of(dialects[i].start)))
            return dialects[i].draft;
    return 0;
}

static lk_span string_at(const json_t *object, const char *name)
{
    const json_t *value = json_object_get(object, name);
    return (lk_span){json_is_string(value) ? json_string_value(value) : "",
                     json_string_length(value)};
}

static lk_status read_dialect(const lk_document *document, const json_t *schema, lk_scope *scope)
{
    const json_t *value = json_object_get(schema, "$schema");
    if (!value)
        return LK_OK;
    if (!json_is_string(value))
        return lk_fail_at(document, schema, LK_ERR_FORMAT, "$schema must be a string");
    scope->drafts = draft_of(string_at(schema, "$schema"));
    if (!scope->drafts)
        return lk_fail_at(document, schema, LK_ERR_UNSUPPORTED,
                          "$schema \"%.200s\" is not supported; expected the URI of draft 3, 4, 6, "
                          "7, 2019-09 or 2020-12",
                          json_string_value(value));
    return LK_OK;
}

static lk_span without_fragment(lk_span uri)
{
    return lk_span_cut(uri, 0, lk_span_find(uri, LK_SPAN("#")));
}

lk_span lk_scope_id(const json_t *schema, unsigned drafts)
{
    if (drafts & LK_DRAFTS_TO_7 && json_object_get(schema, "$ref"))
        return LK_SPAN("");
    return string_at(schema, drafts & LK_DRAFTS_TO_4 ? "id" : "$id");
}

/* Whether a schema's id gives it a URI of its own, rather than a name within its resource. */
static int starts_resource(const json_t *schema, const lk_scope *scope)
{
    const lk_span id = lk_scope_id(schema, scope->drafts), uri = without_fragment(id);
    const char *keyword = scope->drafts & LK_DRAFTS_TO_4 ? "id" : "$id";
    if (uri.size + 1 < id.size &&
        lk_span_equals(uri, without_fragment(string_at(scope->resource, keyword))))
        return 0;
    return uri.size > 0;
}

lk_status lk_scope_of_root(const lk_document *document, json_t *root, lk_scope *scope)
{
    *scope = (lk_scope){.drafts = LK_DRAFT_UNDECLARED, .resource = root};
    LK_TRY(read_dialect(document, root, scope));
    scope->resource_drafts = scope->drafts;
    return LK_OK;
}

lk_status lk_scope_enter(const lk_document *document, json_t *subschema, lk_scope *scope)
{
    LK_TRY(read_dialect(document, subschema, scope));
    if (starts_resource(subschema, scope)) {
        scope->resource = subschema;
        scope->resource_drafts = scope->drafts;
    }
    return LK_OK;
}

lk_holding lk_scope_holding(const json_t *schema, const json_t *member, unsigned drafts)
{
    static const char *const maps[] = {"definitions",  "properties",       "patternProperties",
                                       "dependencies", "dependentSchemas", NULL};
    static const char *const others[] = {"additionalItems",
                                         "additionalProperties",
                                         "allOf",
                                         "anyOf",
                                         "contains",
                                         "contentSchema",
                                         "else",
                                         "extends",
                                         "if",
                                         "items",
                                         "not",
                                         "oneOf",
                                         "prefixItems",
                                         "propertyNames",
                                         "then",
                                         "unevaluatedItems",
                                         "unevaluatedProperties",
                                         NULL};
    if (!(drafts & LK_DRAFTS_TO_7) && member == json_object_get(schema, "$defs"))
        return LK_HOLDS_SCHEMAS;
    for (const char *const *name = maps; *name; name++)
        if (member == json_object_get(schema, *name))
            return LK_HOLDS_SCHEMAS;
    for (const char *const *name = others; *name; name++)
        if (member == json_object_get(schema, *name))
            return json_is_array(member) ? LK_HOLDS_SCHEMAS : LK_HOLDS_SCHEMA;
    return LK_HOLDS_DATA;
}

/* The size of a pointer's first step. Percent escapes are undone first, so %2F starts one too. */
static size_t step_size(const char *pointer)
{
    size_t size = 1;
    for (const char *c = pointer + 1; *c && *c != '/'; c++, size++)
        if (c[0] == '%' && c[1] == '2' && (c[2] | 32) == 'f')
            break;
    return size;
}

/* `step` has room for "#" and the pointer. */
static lk_status walk(const lk_document *document, const char *pointer, char *step, lk_scope *scope,
                      json_t **target)
{
    lk_holding at = LK_HOLDS_SCHEMA;
    step[0] = '#';
    for (size_t size; *pointer; pointer += size) {
        size = step_size(pointer);
        memcpy(step + 1, pointer, size);
        step[size + 1] = 0;
        lk_document parent = *document;
        parent.root = *target;
        LK_TRY(lk_document_resolve(&parent, step, target));
        if (!*target)
            return LK_OK;
        if (at != LK_HOLDS_DATA)
            at = at == LK_HOLDS_SCHEMAS ? LK_HOLDS_SCHEMA
                                        : lk_scope_holding(parent.root, *target, scope->drafts);
        if (at == LK_HOLDS_SCHEMA)
            LK_TRY(lk_scope_enter(document, *target, scope));
    }
    return at == LK_HOLDS_SCHEMA ? LK_OK : read_dialect(document, *target, scope);
}

lk_status lk_scope_follow(const lk_document *document, const char *reference, lk_scope *scope,
                          json_t **target)
{
    char *step = lk_alloc(strlen(reference) + 1, 1);
    if (!step)
        return LK_ERR_MEMORY;
    const unsigned referring_drafts = scope->drafts;
    scope->drafts = scope->resource_drafts;
    *target = scope->resource;
    const lk_status status = walk(document, reference + 1, step, scope, target);
    free(step);
    if (!json_object_get(*target, "$schema"))
        scope->drafts |= referring_drafts;
    return status;
}
