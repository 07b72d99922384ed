/* From formulas to an NFA. Each formula that some value must fit becomes a rule, once. */
#ifndef LK_GRAMMAR_JSON_SCHEMA_BUILD_H
#define LK_GRAMMAR_JSON_SCHEMA_BUILD_H

#include "grammar/json_schema/formula.h"

typedef struct lk_rule {
    lk_formula *formula;
    unsigned types;
    uint32_t free_depth; /* how many values of any type and shape hold it, under a max_depth */
    int is_unique;       /* its nodes have LK_ROLE_NAME */
    lk_node entry;
} lk_rule;

typedef struct lk_build {
    lk_logic *logic;
    lk_nfa *nfa;
    const lk_text_guard_params *params;
    lk_rule *rules; /* [rule_ids.count] */
    size_t rule_capacity;
    lk_map rule_ids;
    lk_rule rule; /* that is being built */
} lk_build;

/* The automaton of the values of these types that fit the root's formula. */
lk_node lk_build_root(lk_logic *logic, lk_formula *formula, unsigned types,
                      const lk_text_guard_params *params);

/* Calls the rule of a formula, which is built later. */
lk_node lk_build_value(lk_build *b, lk_formula *formula, lk_node next);

/* The same for a value of these types that unique.h keeps from repeating in its container. */
lk_node lk_build_unique(lk_build *b, lk_formula *formula, unsigned types, lk_node next);

/* The bodies of rules, for a formula that is restricted to the type. It is a conjunction of atoms,
 * except that an object's may have disjunctions too. */
lk_node lk_build_number(lk_build *b, lk_formula *formula);
lk_node lk_build_string(lk_build *b, lk_formula *formula);
lk_node lk_build_array(lk_build *b, lk_formula *formula);
lk_node lk_build_object(lk_build *b, lk_formula *formula);

/* One or more members with open names, which fit `no_key`, and then `close`. Unless the object
 * `is_open`, a pattern must declare each. */
lk_node lk_build_open_members(lk_build *b, lk_formula *formula, lk_formula *no_key, int is_open,
                              lk_node close);

/* `text` as a JSON string. */
lk_node lk_build_quoted(lk_build *b, lk_span text, lk_node next);

/* Fails with LK_ERR_UNSUPPORTED, at the place of an atom. */
lk_node lk_build_refuse(lk_build *b, const lk_formula *atom, const char *message);

/* If the automaton has just grown too large, says so at the place of an atom. */
void lk_build_blame(lk_build *b, const lk_formula *atom, const char *message);

static inline uint32_t lk_repeat_count(size_t count)
{
    return count == SIZE_MAX ? LK_UNBOUNDED : (uint32_t)lk_min(count, LK_UNBOUNDED - 1);
}

/* ---- container.c ---- */

/* White space, or none. */
lk_node lk_build_spaces(lk_build *b, lk_node next);

/* A bracket, comma or colon, and the white space after it. */
lk_node lk_build_mark(lk_build *b, char mark, lk_node next);

/* What follows an element: a comma and more `elements`, or `close`. Either may be dead. */
lk_node lk_build_after(lk_build *b, lk_node elements, lk_node close);

/* Items, or members with open names, that all fit the same formulas. */
typedef struct lk_series {
    lk_build *b;
    /* One of them, of which the item or the name also fits `filter`. */
    lk_node (*element)(const struct lk_series *series, lk_formula *filter, lk_node next);
    lk_formula *formula; /* for `element` */
    lk_formula *values;  /* that all the items or names fit */
    const void *user;
    int is_unique;
} lk_series;

#define LK_MAX_UNIQUE_LEAST 6 /* the most elements that a unique series can insist on */

/* One or more elements within `count`, and then `close`. It is dead if they are unique, and it
 * cannot make sure of count.least. */
lk_node lk_build_series(const lk_series *series, lk_limits count, lk_node close);

#endif
