/* The syntax tree of a template. It does not change once the template has been compiled. */
#ifndef LK_CHAT_JINJA_SYNTAX_H
#define LK_CHAT_JINJA_SYNTAX_H

#include "chat/jinja/value.h"

/* With the fields that each kind uses. A field in brackets may be NULL. */
typedef enum lk_jinja_kind {
    NODE_CONSTANT,    /* value */
    NODE_NAME,        /* value; place */
    NODE_LIST,        /* list */
    NODE_TUPLE,       /* list */
    NODE_DICT,        /* list: keys and values by turns */
    NODE_ATTRIBUTE,   /* left.value */
    NODE_ITEM,        /* left[right] */
    NODE_SLICE,       /* left[list], which has three nodes */
    NODE_CALL,        /* left(list) */
    NODE_FILTER,      /* [left] | value(list), or `is` for a test; [builtin] */
    NODE_ARGUMENT,    /* value=left, in a call; left=[right], as a macro's parameter */
    NODE_NOT,         /* left */
    NODE_SIGN,        /* left; operation: whether it is - */
    NODE_AND,         /* left and right */
    NODE_OR,          /* left or right */
    NODE_OPERATOR,    /* left operation right */
    NODE_COMPARE,     /* left, then a list of links */
    NODE_LINK,        /* operation right */
    NODE_CONDITIONAL, /* left if test [else right] */

    NODE_PRINT,  /* left */
    NODE_IF,     /* list of branches */
    NODE_BRANCH, /* [test]; body */
    NODE_FOR,    /* in right [if test]; body; [otherwise]; the last three are scopes */
    NODE_SET,    /* left = right */
    NODE_MACRO,  /* left; body, a scope */
    NODE_BREAK,
    NODE_CONTINUE,

    /* An expression: the text of its body, a scope. If there is a left, then that chain of filters
     * is applied to it, whose innermost has no left. */
    NODE_CAPTURE,
    /* list: its parameters, which are targets or arguments; body, or else test; symbols */
    NODE_SCOPE
} lk_jinja_kind;

/* Where a variable lives: in the frame that is `hops` scopes further out. */
typedef struct lk_jinja_place {
    uint32_t hops, slot;
} lk_jinja_place;

/* A variable of a scope. It starts with the value of an outer one, or else undefined. */
typedef struct lk_jinja_symbol {
    struct lk_jinja_symbol *next;
    lk_span name;
    uint32_t slot;
    bool inherits;
    lk_jinja_place outer;

    /* While names are being resolved. */
    uint32_t id, level;
    struct lk_jinja_symbol *shadowed;
} lk_jinja_symbol;

typedef struct lk_jinja_node {
    uint8_t kind, operation;
    uint16_t height; /* of an expression's tree */
    uint32_t line;
    uint32_t count, symbol_count; /* of list and of symbols */
    lk_jinja_value value;
    union {
        lk_jinja_place place;
        const struct lk_jinja_builtin *builtin;
        lk_jinja_symbol *symbols;
    };
    struct lk_jinja_node *left, *right, *test, *list, *body, *otherwise;
    struct lk_jinja_node *next; /* in a list or body */
} lk_jinja_node;

#define JINJA_UNKNOWN_FILTER "the filter or test \"%.*s\""

/* parse_statement.c: gives the template's outermost scope. */
lk_status lk_jinja_parse(lk_jinja_region *region, lk_span source, lk_jinja_node **root);

/* scopes.c: gives each name its place. The symbols of `globals`, a scope around `root`, become
 * the names that the template may read from outside. */
lk_status lk_jinja_resolve(lk_jinja_region *region, lk_jinja_node *root, lk_jinja_node *globals);

#endif
