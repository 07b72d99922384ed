/* Reading the keywords of JSON Schema into a tree's parts, or refusing them by name. keywords.c
 * drives it, and each keywords_*.c has the table for one kind. */
#ifndef LK_GRAMMAR_JSON_SCHEMA_KEYWORDS_H
#define LK_GRAMMAR_JSON_SCHEMA_KEYWORDS_H

#include "grammar/json_schema/tree.h"

/* One keyword of one schema. */
typedef struct lk_reading {
    lk_schema_tree *tree;
    lk_schema *schema;
    const struct lk_keyword *keyword;
    json_t *value;
} lk_reading;

typedef struct lk_keyword {
    const char *name;
    unsigned types;  /* to which it applies */
    unsigned drafts; /* whose validators check it */
    lk_status (*read)(const lk_reading *r);
} lk_keyword;

/* Every assertion of drafts 3 to 2020-12, and those that Pydantic writes under its own names. Any
 * other keyword is an annotation. Each table ends with a NULL name. */
extern const lk_keyword lk_general_keywords[], lk_scalar_keywords[], lk_container_keywords[];

static inline int lk_is_in(const lk_reading *r, unsigned drafts)
{
    return (r->schema->scope.drafts & drafts) != 0;
}

static inline json_t *lk_sibling(const lk_reading *r, const char *name)
{
    return json_object_get(r->schema->json, name);
}

static inline int lk_is_name(const json_t *value)
{
    return json_is_string(value) && strlen(json_string_value(value)) == json_string_length(value);
}

static inline int lk_is_named(const json_t *value, const char *name)
{
    return lk_is_name(value) && !strcmp(json_string_value(value), name);
}

/* Failures that name the keyword and its place. */
#define lk_expected(r, what)                                                            \
    lk_fail_at(&(r)->tree->document, (r)->schema->json, LK_ERR_FORMAT, "%s must be %s", \
               (r)->keyword->name, what)
#define lk_unsupported(r, rest)                                             \
    lk_fail_at(&(r)->tree->document, (r)->schema->json, LK_ERR_UNSUPPORTED, \
               "%s is not supported%s", (r)->keyword->name, rest)

/* Adds an assertion to the schema. Unless it has `types`, they are the keyword's. It is checked if
 * the keyword is, and the schema's draft is none of `unchecked_drafts`. */
lk_status lk_add_assertion(const lk_reading *r, lk_assertion assertion, unsigned unchecked_drafts);

/* Queue schemas to be read. `parts` is empty, or has those that were added last. */
lk_status lk_add_part(const lk_reading *r, json_t *json, lk_schemas *parts);
lk_status lk_add_parts(const lk_reading *r, lk_schemas *parts); /* the keyword's list */

/* The part for the target of a reference, which is added only once. */
lk_status lk_add_target(const lk_reading *r, json_t *json, lk_scope scope, const lk_schema **part);

/* Adds a name to a set, which the tree makes and owns if it is NULL. */
lk_status lk_add_name(lk_schema_tree *tree, json_t **set, const char *name, size_t index);

/* The keyword's value as a count. It saturates. */
lk_status lk_read_count(const lk_reading *r, size_t *count);

/* Reads a keyword such as minItems or maxItems, as a limit on values of these types. */
lk_status lk_read_size(const lk_reading *r, unsigned types, unsigned unchecked_drafts);

/* It comes before the other keywords, as it decides which of them apply. */
lk_status lk_read_type(const lk_reading *r);

#endif
