/* A JSON Schema as one rule of an automaton that has others. */
#ifndef LK_GRAMMAR_SCHEMA_H
#define LK_GRAMMAR_SCHEMA_H

#include "grammar/json_schema/build.h"

/* What a value must be, beside fitting its schema. */
typedef struct lk_value_rules {
    unsigned types;         /* of LK_JSON_ bits */
    const json_t *not_with; /* or NULL: a set of names, of which an object lacks at least one */
} lk_value_rules;

/* `steps` counts the work, so that one limit holds for all the schemas of an automaton. A failure
 * is kept in `nfa`. */
lk_node lk_schema_rule(lk_nfa *nfa, lk_text schema, lk_value_rules rules,
                       const lk_text_guard_params *params, size_t *steps);

#endif
