/* References within one document: JSON pointers, anchors, and the URIs of embedded schemas. */
#ifndef LK_GRAMMAR_JSON_SCHEMA_REFERENCE_H
#define LK_GRAMMAR_JSON_SCHEMA_REFERENCE_H

#include "grammar/json_schema/scope.h"

typedef struct lk_target {
    json_t *json;
    lk_scope scope;
} lk_target;

/* Set the first two fields and zero the rest, which is filled when a reference needs it. */
typedef struct lk_resolver {
    const lk_document *document;
    json_t *root;
    json_t *names; /* URIs and anchors, each with its index in `targets`, or -1 if it has two */
    json_t *uris;  /* of each resource, by its address */
    lk_target *targets;
    size_t count, capacity;
} lk_resolver;

/* Moves `at` from a schema to the target of its $ref, $dynamicRef or $recursiveRef, a string. */
lk_status lk_resolve(lk_resolver *resolver, const char *keyword, lk_target *at);
void lk_resolver_free(lk_resolver *resolver);

#endif
