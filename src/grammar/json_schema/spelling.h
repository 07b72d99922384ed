/* Characters as they are written inside a JSON string. */
#ifndef LK_GRAMMAR_JSON_SCHEMA_SPELLING_H
#define LK_GRAMMAR_JSON_SCHEMA_SPELLING_H

#include "base/span.h"
#include "grammar/regex/charset.h"

/* The plain spelling, of which each character has one: itself, unless JSON demands an escape, and
 * then the shortest in lower case. Adds valid UTF-8 in it, with quotes. */
lk_status lk_json_quote(lk_bytes *quoted, lk_span text);

/* One character of `set`, in the plain spelling. */
lk_node lk_nfa_plain_character(lk_nfa *nfa, lk_charset set, lk_node next);

/* Any character, in any spelling. It has the form of lk_nfa_builder. */
lk_node lk_nfa_any_escaped(lk_nfa *nfa, void *unused, lk_node next);

/* Any text in the plain spelling but the `excluded`, which it sorts, and then a closing quote. */
lk_node lk_nfa_text_except(lk_nfa *nfa, lk_span *excluded, size_t count, lk_node next);

/* One byte out of the ranges whose first and last bytes `pairs` lists. */
lk_node lk_nfa_ranges(lk_nfa *nfa, const char *pairs, lk_node next);

#endif
