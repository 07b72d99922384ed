/* The automaton does not know which open names (see nfa.h) a text has used. Where few are possible,
 * as in a set of enum values, a witness may repeat one, and phrases may ban all the others. */
#ifndef LK_GRAMMAR_COMPOSE_NEW_NAME_H
#define LK_GRAMMAR_COMPOSE_NEW_NAME_H

#include "grammar/compose/witness.h"

/* Scratch space. It starts zeroed; free() both arrays. */
typedef struct lk_name_search {
    struct lk_name_prefix *prefixes;
    size_t capacity;
    lk_bytes text; /* the result */
} lk_name_search;

/* Finds a witness that the guard's `matcher` accepts after `piece`, which leads to `pair`. */
lk_status lk_find_new_name(lk_name_search *search, lk_witnesses *w, const lk_guard_callbacks *guard,
                           const void *matcher, lk_span piece, lk_pair pair, int *found);

#endif
