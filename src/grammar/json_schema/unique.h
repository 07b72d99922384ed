/* Unique keys in JSON objects, and the items of uniqueItems, which count as open names. The
 * automaton keeps declared names apart, but an open name (see nfa.h) could equal an earlier one. Of
 * the tokens that the automaton allows, these calls refuse those that repeat a name, or begin one
 * that cannot become a new name within the budget. */
#ifndef LK_GRAMMAR_JSON_SCHEMA_UNIQUE_H
#define LK_GRAMMAR_JSON_SCHEMA_UNIQUE_H

#include "grammar/automaton/dfa.h"
#include "grammar/json_schema/json_reader.h"

typedef struct lk_unique lk_unique;

/* It borrows both arguments, and adds to the DFA's arena, but never flushes it. */
lk_status lk_unique_create(lk_dfa *dfa, const lk_vocabulary *vocabulary, lk_unique **unique);
void lk_unique_destroy(lk_unique *unique);

typedef struct lk_unique_query {
    lk_state state; /* of the text so far */
    const lk_json_reader *reader;
    uint32_t limit; /* the greatest distance that a token may lead to */
} lk_unique_query;

lk_status lk_unique_allows(lk_unique *unique, const lk_unique_query *query, uint32_t token,
                           int *allowed);

/* Clears the refused tokens in mask[vocabulary->words]. */
lk_status lk_unique_filter(lk_unique *unique, const lk_unique_query *query, uint32_t *mask);

#endif
