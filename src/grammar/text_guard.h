/* The lk_guard that choices, regexes and JSON schemas all become. */
#ifndef LK_GRAMMAR_TEXT_GUARD_H
#define LK_GRAMMAR_TEXT_GUARD_H

#include "grammar/automaton/dfa.h"

#include <logitkit/text_guard.h>

/* Checks the arguments that all text guards take, clears *guard and fills `params`. */
lk_status lk_text_guard_begin(const lk_vocabulary *vocabulary, const lk_text_guard_params *given,
                              lk_text_guard_params *params, lk_guard **guard);

/* For JSON, text_hash() hashes the value rather than the text, and no object repeats a name. */
typedef enum lk_text_kind { LK_TEXT_PLAIN, LK_TEXT_JSON } lk_text_kind;

/* Allows the texts that lead from `first` to LK_NFA_MATCH. Returns the failure that `nfa` holds, if
 * any, and frees it in every case. */
lk_status lk_guard_from_nfa(const lk_vocabulary *vocabulary, lk_nfa *nfa, lk_node first,
                            lk_text_kind kind, const lk_text_guard_params *params,
                            lk_guard **guard);

/* For guards that wrap a text guard. `callbacks` are any guard's, and the result is NULL unless it
 * is a text guard. */
lk_dfa *lk_text_guard_dfa(const lk_guard_callbacks *callbacks);

/* Where one of that guard's states is in the DFA. A flush renumbers it. */
lk_state lk_text_guard_state(const void *state);

/* Advances such a state by some text, or clears *is_allowed. It can then only be released. */
lk_status lk_text_guard_read(const lk_guard_callbacks *callbacks, void *state, lk_span text,
                             int *is_allowed);

#endif
