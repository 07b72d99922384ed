/* Token masks: the tokens that lead from a DFA state to one at most `limit` from a match. */
#ifndef LK_GRAMMAR_AUTOMATON_MASKS_H
#define LK_GRAMMAR_AUTOMATON_MASKS_H

#include "grammar/automaton/walk.h"

/* Fills a zeroed mask[vocabulary->words] and walk->info, from the cache if it can. `walk` is
 * scratch space, of which only `dfa` and `path` are set. It may flush the DFA. */
lk_status lk_fill_mask(lk_walk *walk, const lk_pin *state, uint32_t limit, uint32_t *mask);

#endif
