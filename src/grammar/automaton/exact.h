/* The fewest tokens from each node to a match, in an automaton without calls. */
#ifndef LK_GRAMMAR_AUTOMATON_EXACT_H
#define LK_GRAMMAR_AUTOMATON_EXACT_H

#include "grammar/automaton/shortest.h"

/* Fills distances[nfa->count], nearest first, and leaves LK_FAR where it did not get to. It gives
 * up after `max_steps`, of a few nanoseconds each, and then clears *is_complete. */
lk_status lk_count_exactly(const lk_nfa *nfa, const lk_vocabulary *vocabulary, size_t max_steps,
                           uint32_t *distances, int *is_complete);

#endif
