/* Resolves a graph's anchors and lookarounds, and counts characters up to a least length. */
#ifndef LK_GRAMMAR_REGEX_PLACES_H
#define LK_GRAMMAR_REGEX_PLACES_H

#include "grammar/regex/conditions.h"

/* An NFA over characters: the `other` of a term node numbers a list of `sets`, whose words are
 * those of its ranges. The texts lead from `start` to `exit`, and rules to LK_NFA_MATCH. It may
 * have dead ends. */
typedef struct lk_char_nfa {
    lk_nfa nfa;
    lk_lists sets;
    lk_node start, exit;
} lk_char_nfa;

/* The texts that lead from `start` of the conditions' graph to its match, meet `condition`, and
 * have at least `min` characters, each of which takes nodes. Free `result` in any
 * case. */
lk_status lk_resolve_places(lk_conditions *conditions, lk_node start, lk_condition condition,
                            uint32_t min, lk_char_nfa *result);
void lk_char_nfa_free(lk_char_nfa *nfa);

static inline lk_charset lk_char_nfa_set(const lk_char_nfa *nfa, uint32_t set)
{
    return (lk_charset){(const lk_code_range *)lk_lists_words(&nfa->sets, set),
                        nfa->sets.at[set].count / 2};
}

lk_status lk_char_nfa_intern(lk_char_nfa *nfa, lk_charset ranges, uint32_t *set);

#endif
