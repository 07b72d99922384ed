/* The names that an object has so far, as a persistent trie of their UTF-8. The strings and
 * integers of an array with uniqueItems count as its names. Copies share the nodes, and adding a
 * name copies only the shared nodes on the way to it. NULL is the empty set. */
#ifndef LK_GRAMMAR_JSON_SCHEMA_NAME_SET_H
#define LK_GRAMMAR_JSON_SCHEMA_NAME_SET_H

#include "grammar/json_schema/unescape.h"

/* What unique.c has learnt about a prefix. It is zeroed when a name with that prefix is added. */
typedef struct lk_name_memo {
    uint64_t epoch;
    uint32_t state;          /* it holds for this state of the DFA, in that epoch */
    uint32_t needed, enough; /* lower and upper bounds on the distance to a match */
    uint32_t subtree;        /* 1 + a token trie node, below which all was allowed */
    uint32_t subtree_enough; /* at this limit, and so at any greater one */
} lk_name_memo;

typedef struct lk_name_node {
    struct lk_name_node *child, *sibling; /* siblings come in falling order of their bytes */
    lk_name_memo memo;
    uint32_t owners;
    uint8_t byte;
} lk_name_node;

/* After a failure the set can only be released. */
lk_status lk_names_add(lk_name_node **names, lk_span name, int is_number);

/* Returns `names`, which now has one more owner. */
lk_name_node *lk_names_retain(lk_name_node *names);
void lk_names_release(lk_name_node *names);

/* Follows the text after a comma through a set, which it borrows. Set `node` to the set, and
 * `is_item` in an array. */
typedef struct lk_name_walk {
    lk_name_node *node; /* of the name so far. NULL once the name is sure to be new */
    lk_escape escape;
    uint8_t is_item, is_number;
    uint8_t begun;   /* its first byte has come */
    uint8_t repeats; /* the name has ended, and is in the set */
} lk_name_walk;

/* These need a walk that has a node. */
void lk_name_walk_step(lk_name_walk *walk, uint8_t byte);
int lk_name_walk_is_whole(const lk_name_walk *walk); /* the name so far is in the set */

#endif
