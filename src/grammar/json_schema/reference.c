#include "grammar/json_schema/reference.h"

#include <stdio.h>

#define MAX_URI 1000 /* bytes; each embedded schema keeps its own */
#define KEY_SIZE (MAX_URI + 32)
#define AMBIGUOUS (-1)

/* The size of "scheme:", or 0. */
static size_t scheme_size(const char *uri)
{
    const size_t size = strcspn(uri, ":/?#");
    return uri[size] == ':' ? size + 1 : 0;
}

static size_t path_start(const char *uri)
{
    const size_t at = scheme_size(uri);
    return strncmp(uri + at, "//", 2) ? at : at + 2 + strcspn(uri + at + 2, "/?");
}

static void remove_dot_segments(char *path)
{
    char *const start = path + (*path == '/'), *kept = start;
    const char *next = start;
    while (*next && *next != '?') {
        const size_t size = strcspn(next, "/?"), step = size + (next[size] == '/');
        if (size == 2 && !strncmp(next, "..", 2)) {
            for (kept -= kept > start; kept > start && kept[-1] != '/';)
                kept--;
        } else if (size != 1 || *next != '.') {
            kept = (char *)memmove(kept, next, step) + step;
        }
        next += step;
    }
    memmove(kept, next, strlen(next) + 1);
}

/* Resolves a reference against `base` as RFC 3986 does, and drops its fragment. */
static lk_status join(const char *base, const char *reference, char uri[KEY_SIZE])
{
    const size_t size = strcspn(reference, "#"), path = path_start(base);
    size_t kept = size ? strcspn(base, "?") : strlen(base);
    if (scheme_size(reference))
        kept = 0;
    else if (*reference == '/')
        kept = reference[1] == '/' ? scheme_size(base) : path;
    else
        while (size && *reference != '?' && kept > path && base[kept - 1] != '/')
            kept--;
    const int lacks_slash = size && kept == path && path > scheme_size(base) && *reference != '/';
    if (kept + size >= MAX_URI)
        return lk_fail(LK_ERR_LIMIT, "the schema has a URI of %d bytes or more", MAX_URI);
    (void)snprintf(uri, KEY_SIZE, "%.*s%s%.*s", (int)kept, base, lacks_slash ? "/" : "", (int)size,
                   reference);
    remove_dot_segments(uri + path_start(uri));
    return LK_OK;
}

/* A URI has no "#", so these keys differ from all. A dynamic anchor's resource is NULL. */
static const char *anchor_key(const json_t *resource, const char *anchor, char key[KEY_SIZE])
{
    (void)snprintf(key, KEY_SIZE, "%p#%s", (const void *)resource, anchor);
    return key;
}

static const char *uri_of(const lk_resolver *r, const json_t *resource)
{
    char key[KEY_SIZE];
    const char *uri = json_string_value(json_object_get(r->uris, anchor_key(resource, "", key)));
    return uri ? uri : "";
}

static lk_status add_name(lk_resolver *r, const char *name, lk_target target)
{
    const json_t *known = json_object_get(r->names, name);
    const json_int_t index = json_integer_value(known);
    if (known && (index == AMBIGUOUS || r->targets[index].json == target.json))
        return LK_OK;
    LK_TRY(lk_reserve(&r->targets, &r->capacity, r->count + 1, sizeof target));
    if (json_object_set_new_nocheck(r->names, name,
                                    json_integer(known ? AMBIGUOUS : (json_int_t)r->count)))
        return lk_schema_out_of_memory();
    r->targets[r->count++] = target;
    return LK_OK;
}

static lk_status add_anchors(lk_resolver *r, lk_target at)
{
    char key[KEY_SIZE];
    const char *fragment = strchr(lk_scope_id(at.json, at.scope.drafts).data, '#');
    const char *dynamic = json_string_value(json_object_get(at.json, "$dynamicAnchor"));
    const char *const anchors[] = {fragment ? fragment + 1 : NULL, dynamic,
                                   json_string_value(json_object_get(at.json, "$anchor"))};
    for (size_t i = 0; i < LK_COUNT(anchors); i++)
        if (anchors[i])
            LK_TRY(add_name(r, anchor_key(at.scope.resource, anchors[i], key), at));
    if (json_is_true(json_object_get(at.json, "$recursiveAnchor")))
        LK_TRY(add_name(r, anchor_key(NULL, "", key), at));
    return dynamic ? add_name(r, anchor_key(NULL, dynamic, key), at) : LK_OK;
}

static lk_status add_resource(lk_resolver *r, const json_t *outer, lk_target at)
{
    char uri[KEY_SIZE], key[KEY_SIZE];
    LK_TRY(join(uri_of(r, outer), lk_scope_id(at.json, at.scope.drafts).data, uri));
    if (json_object_set_new_nocheck(r->uris, anchor_key(at.json, "", key),
                                    json_string_nocheck(uri)))
        return lk_schema_out_of_memory();
    return add_name(r, uri, at);
}

/* NOLINTBEGIN(misc-no-recursion): as deep as the JSON, whose nesting is limited */

static lk_status index_members(lk_resolver *r, lk_target at);

static lk_status index_subschema(lk_resolver *r, json_t *json, lk_scope outer)
{
    lk_target at = {json, outer};
    if (!json_is_object(json))
        return LK_OK;
    LK_TRY(lk_scope_enter(r->document, json, &at.scope));
    if (at.scope.resource == json)
        LK_TRY(add_resource(r, outer.resource, at));
    return index_members(r, at);
}

static lk_status index_members(lk_resolver *r, lk_target at)
{
    const char *name, *inner_name;
    size_t index;
    json_t *member, *inner;
    LK_TRY(add_anchors(r, at));
    json_object_foreach (at.json, name, member) {
        if (!json_is_object(member) && !json_is_array(member))
            continue;
        const lk_holding holding = lk_scope_holding(at.json, member, at.scope.drafts);
        if (holding == LK_HOLDS_SCHEMA)
            LK_TRY(index_subschema(r, member, at.scope));
        if (holding != LK_HOLDS_SCHEMAS)
            continue;
        json_object_foreach (member, inner_name, inner)
            LK_TRY(index_subschema(r, inner, at.scope));
        json_array_foreach (member, index, inner)
            LK_TRY(index_subschema(r, inner, at.scope));
    }
    return LK_OK;
}

/* NOLINTEND(misc-no-recursion) */

static lk_status make_index(lk_resolver *r)
{
    if (r->names)
        return LK_OK;
    lk_target root = {.json = r->root};
    if (!(r->names = json_object()) || !(r->uris = json_object()))
        return lk_schema_out_of_memory();
    LK_TRY(lk_scope_of_root(r->document, r->root, &root.scope));
    LK_TRY(add_resource(r, NULL, root));
    return index_members(r, root);
}

static int is_ambiguous(const lk_resolver *r, const char *name)
{
    return json_integer_value(json_object_get(r->names, name)) == AMBIGUOUS;
}

/* Moves `at` to what has this name. Returns NULL, or else why it cannot. */
static const char *find(const lk_resolver *r, const char *name, lk_target *at, const char *missing)
{
    const json_t *index = json_object_get(r->names, name);
    if (!index || is_ambiguous(r, name))
        return index ? "two schemas have that name" : missing;
    const unsigned referring_drafts = at->scope.drafts;
    *at = r->targets[json_integer_value(index)];
    if (!json_object_get(at->json, "$schema"))
        at->scope.drafts |= referring_drafts;
    return NULL;
}

lk_status lk_resolve(lk_resolver *r, const char *keyword, lk_target *at)
{
    const json_t *from = at->json;
    const char *reference = json_string_value(json_object_get(from, keyword));
    const char *fragment = strchr(reference, '#') ? strchr(reference, '#') : "#", *obstacle = NULL;
    const int has_uri = *reference && *reference != '#', is_dynamic = strcmp(keyword, "$ref") != 0;
    const int has_anchor = fragment[1] && fragment[1] != '/';
    char key[KEY_SIZE];
    if (has_uri || has_anchor || is_dynamic)
        LK_TRY(make_index(r));
    if (has_uri) {
        LK_TRY(join(uri_of(r, at->scope.resource), reference, key));
        obstacle = find(r, key, at, "it is not in this document; embed it, with its $id");
    }
    if (!obstacle && has_anchor)
        obstacle = find(r, anchor_key(at->scope.resource, fragment + 1, key), at,
                        "no schema has that anchor");
    if (is_dynamic && is_ambiguous(r, anchor_key(NULL, fragment + 1, key)))
        obstacle = "its target depends on the way to it";
    if (obstacle)
        return lk_fail_at(r->document, from, LK_ERR_UNSUPPORTED, "cannot follow %s \"%.200s\": %s",
                          keyword, reference, obstacle);
    if (has_anchor)
        return LK_OK;
    const int is_embedded = !has_uri && at->scope.resource != r->root;
    LK_TRY(lk_scope_follow(r->document, fragment, &at->scope, &at->json));
    if (at->json)
        return LK_OK;
    return lk_fail_at(
        r->document, from, LK_ERR_FORMAT, "%s \"%s\" points at nothing%s", keyword, reference,
        is_embedded ? "; here \"#\" is the nearest schema with an $id or id of its own" : "");
}

void lk_resolver_free(lk_resolver *r)
{
    json_decref(r->names);
    json_decref(r->uris);
    free(r->targets);
}
