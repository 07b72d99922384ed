/* Where a schema stands in its document: which draft gives its keywords their meaning, and what "#"
 * means in its references. */
#ifndef LK_GRAMMAR_JSON_SCHEMA_SCOPE_H
#define LK_GRAMMAR_JSON_SCHEMA_SCOPE_H

#include "base/span.h"
#include "grammar/json_schema/json.h"

enum {
    LK_DRAFT_3 = 1,
    LK_DRAFT_4 = 2,
    LK_DRAFT_6 = 4,
    LK_DRAFT_7 = 8,
    LK_DRAFT_2019 = 16,
    LK_DRAFT_2020 = 32,
    LK_DRAFT_UNDECLARED = 64, /* validators take it for 2020-12; its author may have meant any */

    LK_DRAFTS_TO_4 = LK_DRAFT_3 | LK_DRAFT_4,
    LK_DRAFTS_TO_7 = LK_DRAFTS_TO_4 | LK_DRAFT_6 | LK_DRAFT_7,
    LK_DRAFTS_TO_2019 = LK_DRAFTS_TO_7 | LK_DRAFT_2019,
    LK_DRAFTS_FROM_2020 = LK_DRAFT_2020 | LK_DRAFT_UNDECLARED,
    LK_DRAFTS_FROM_2019 = LK_DRAFT_2019 | LK_DRAFTS_FROM_2020,
    LK_DRAFTS_FROM_7 = LK_DRAFT_7 | LK_DRAFTS_FROM_2019,
    LK_DRAFTS_FROM_6 = LK_DRAFT_6 | LK_DRAFTS_FROM_7,
    LK_DRAFTS_FROM_4 = LK_DRAFT_4 | LK_DRAFTS_FROM_6,
    LK_DRAFTS_ALL = LK_DRAFT_3 | LK_DRAFTS_FROM_4
};

typedef struct lk_scope {
    /* One draft, unless a $ref led here from a schema of another. Validators differ on which of the
     * two then holds, so both do. */
    unsigned drafts;
    json_t *resource; /* the root, or the nearest schema around this one that has a URI */
    unsigned resource_drafts;
} lk_scope;

/* These read `$schema`, and refuse a dialect that they do not know. */
lk_status lk_scope_of_root(const lk_document *document, json_t *root, lk_scope *scope);
lk_status lk_scope_enter(const lk_document *document, json_t *subschema, lk_scope *scope);

/* A schema's $id, or its id up to draft 4. It is empty if there is none that counts. */
lk_span lk_scope_id(const json_t *schema, unsigned drafts);

/* What a schema's member holds. An id counts only in a schema that the draft's keywords lead to. */
typedef enum lk_holding { LK_HOLDS_SCHEMA, LK_HOLDS_SCHEMAS, LK_HOLDS_DATA } lk_holding;

lk_holding lk_scope_holding(const json_t *schema, const json_t *member, unsigned drafts);

/* Follows a reference of the form "#/a/b", and moves `scope` with it. *target is NULL if there is
 * nothing. */
lk_status lk_scope_follow(const lk_document *document, const char *reference, lk_scope *scope,
                          json_t **target);

#endif
