/* A parsed schema, whose keywords have been checked, and the steps that parse one. */
#ifndef LK_GRAMMAR_JSON_SCHEMA_TREE_H
#define LK_GRAMMAR_JSON_SCHEMA_TREE_H

#include "grammar/json_schema/reference.h"

#define LK_SCHEMA_MAX_PARTS 50000

enum {
    LK_JSON_NULL = 1,
    LK_JSON_TRUE = 2,
    LK_JSON_FALSE = 4,
    LK_JSON_BOOLEAN = LK_JSON_TRUE | LK_JSON_FALSE,
    LK_JSON_WHOLE = 8,
    LK_JSON_FRACTION = 16,
    LK_JSON_NUMBER = LK_JSON_WHOLE | LK_JSON_FRACTION,
    LK_JSON_STRING = 32,
    LK_JSON_ARRAY = 64,
    LK_JSON_OBJECT = 128,
    LK_JSON_ANY = 255
};

typedef struct lk_limits {
    size_t least, most; /* SIZE_MAX: no limit */
} lk_limits;

typedef struct lk_schema lk_schema;

typedef struct lk_schemas {
    const lk_schema *at;
    size_t count;
} lk_schemas;

/* A *set of names* is a JSON object, of which only the keys matter. */
typedef enum lk_assertion_kind {
    LK_ASSERT_TYPE,       /* one of `types` */
    LK_ASSERT_CONST,      /* `value` */
    LK_ASSERT_ENUM,       /* one of the list `value` */
    LK_ASSERT_REFERENCE,  /* `schemas` has the target */
    LK_ASSERT_ALL_OF,     /* of `schemas` */
    LK_ASSERT_ANY_OF,     /* likewise */
    LK_ASSERT_ONE_OF,     /* likewise */
    LK_ASSERT_NOT,        /* `schemas` has one */
    LK_ASSERT_IF,         /* `schemas` has those of if, then and else */
    LK_ASSERT_DEPENDENCY, /* an object with the set of names `value` fits `schemas` */

    /* From here on they say nothing of a value that has none of `types`. */
    LK_ASSERT_INTEGER,  /* it is written without a point or an exponent */
    LK_ASSERT_BOUND,    /* the number `value`, with `bound` */
    LK_ASSERT_MULTIPLE, /* of the number `value` */
    LK_ASSERT_SIZE,     /* its characters, items or members are within `limits` */
    LK_ASSERT_PATTERN,  /* the string `value` */
    LK_ASSERT_FORMAT,   /* all of it matches `regex` */
    LK_ASSERT_ITEMS,    /* the schema's `prefix` and `items` */
    LK_ASSERT_UNIQUE,
    LK_ASSERT_CONTAINS,   /* the items that fit `schemas` are within `limits` */
    LK_ASSERT_REQUIRED,   /* the set of names `value` */
    LK_ASSERT_MEMBERS,    /* the schema's `properties`, `patterned` and `additional` */
    LK_ASSERT_NAMES,      /* they fit `schemas` */
    LK_ASSERT_UNEVALUATED /* only in formulas, as it depends on all else in the schema */
} lk_assertion_kind;

enum { LK_BOUND_UPPER = 1, LK_BOUND_EXCLUSIVE = 2 };

/* What a keyword, or a group of them, says about a value. */
typedef struct lk_assertion {
    lk_assertion_kind kind;
    /* Every validator of the schema's draft checks it. We enforce the others too, which only
     * narrows the schema; but `not` and oneOf cannot count on them to fail a value. */
    int is_checked;
    unsigned types, bound;
    const json_t *value;
    lk_schemas schemas;
    lk_limits limits;
    const char *regex;
} lk_assertion;

/* Pointers are NULL for keywords that are absent. */
struct lk_schema {
    json_t *json;
    lk_scope scope;
    unsigned types;
    size_t first, count; /* its assertions in the tree's, in the order of the document */
    lk_schemas children; /* the parts that reading it added */
    const lk_schema *reference;
    int is_finite; /* it leads to no recursion */

    lk_schemas prefix;
    const lk_schema *items, *unevaluated_items;

    lk_schemas properties, patterned;
    json_t *declared; /* the name of each of `properties`, in order, and its index */
    json_t *patterns; /* its keys are those of `patterned` */
    const lk_schema *additional, *unevaluated_properties;
    json_t *also_required; /* a set of names: a discriminator's, and those marked as in draft 3 */
};

typedef struct lk_schema_tree {
    lk_document document;
    lk_schema *parts; /* [count]: the root, and all that it leads to */
    size_t count;
    lk_assertion *assertions;
    size_t assertion_count, assertion_capacity;
    lk_resolver resolver;
    json_t *targets; /* each target of a $ref, and the index of its part */
    json_t *made;    /* a list that owns the values which are not the document's  */
    int has_unevaluated;
} lk_schema_tree;

/* Refuses the keywords that cannot be enforced. Call lk_schema_tree_free() after a failure too. */
lk_status lk_schema_tree_read(lk_schema_tree *tree, lk_text text);
void lk_schema_tree_free(lk_schema_tree *tree);

/* Takes the schema out of a response format or a tool's definition, and refuses what seems to be an
 * example, a bare map of properties, or only definitions. */
lk_status lk_schema_find_root(const lk_document *document, json_t **root);

/* Fills an empty tree with `root` and all that it leads to. */
lk_status lk_schema_read_keywords(lk_schema_tree *tree, json_t *root);

/* Whether this keyword can rule out a value, in any draft. */
int lk_keyword_asserts(const char *name);

#endif
