/* Lookahead, by derivatives. A *condition* is what the lookaheads and ends that a text has passed
 * ask of the rest of it. Conditions are interned, and each character leads from one to another. */
#ifndef LK_GRAMMAR_REGEX_CONDITIONS_H
#define LK_GRAMMAR_REGEX_CONDITIONS_H

#include "base/map.h"
#include "grammar/automaton/lists.h"
#include "grammar/regex/graph.h"

typedef uint32_t lk_condition;

#define LK_ALWAYS 0u
#define LK_NEVER UINT32_MAX

/* Set the first two fields, and zero the others. */
typedef struct lk_conditions {
    const lk_regex_graph *graph;
    size_t steps; /* taken so far, which are limited */

    lk_lists lists;
    lk_map derived; /* from a set of threads and a character */
    lk_ids scratch; /* a stack */
    uint32_t *marks, mark;
    size_t mark_count, mark_capacity;
} lk_conditions;

void lk_conditions_free(lk_conditions *conditions);

/* Counts work of about a hash table's look-up each. LK_ERR_LIMIT: it has been too much. */
lk_status lk_conditions_spend(lk_conditions *conditions, size_t steps);

/* Narrows *condition by an anchor or a lookaround, in this context. */
lk_status lk_condition_pass(lk_conditions *conditions, const lk_symbol *symbol, uint32_t context,
                            lk_condition *condition);

/* Turns *condition into what it asks after a character. */
lk_status lk_condition_step(lk_conditions *conditions, uint32_t code, lk_condition *condition);

/* Whether the text may end here. */
int lk_condition_may_end(lk_conditions *conditions, lk_condition condition);

/* Adds to `cuts` the code points from `low` + 1 to `high` at which the step, or the context after
 * it, may change. */
lk_status lk_condition_cuts(lk_conditions *conditions, lk_condition condition, uint32_t low,
                            uint32_t high, lk_ids *cuts);

#endif
