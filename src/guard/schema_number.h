/* Automata for the JSON numbers within bounds. */
#ifndef LK_GUARD_SCHEMA_NUMBER_H
#define LK_GUARD_SCHEMA_NUMBER_H

#include "guard/nfa.h"
#include "guard/schema_decimal.h"

/* Without a point or an exponent. */
lk_node lk_nfa_integer(lk_nfa *nfa, const lk_interval *interval, lk_node next);

/* With a point, an exponent, or both. */
lk_node lk_nfa_real(lk_nfa *nfa, const lk_interval *interval, lk_node next);

#endif
