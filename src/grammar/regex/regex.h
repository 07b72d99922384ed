/* Regular expressions: a tree over sets of code points, and its translation into bytes. */
#ifndef LK_GRAMMAR_REGEX_REGEX_H
#define LK_GRAMMAR_REGEX_REGEX_H

#include "grammar/regex/unicode.h"

#include <logitkit/text_guard.h>

#define LK_REGEX_MAX_SIZE 100000 /* bytes */
#define LK_REGEX_MAX_DEPTH 100   /* of groups */

typedef enum lk_term_kind {
    LK_TERM_SET,
    LK_TERM_BEGIN,
    LK_TERM_END,
    LK_TERM_SEQUENCE,
    LK_TERM_CHOICE,
    LK_TERM_REPEAT,
    LK_TERM_AHEAD,
    LK_TERM_NOT_AHEAD,
    LK_TERM_BEHIND, /* for one character of a set */
    LK_TERM_NOT_BEHIND,
    LK_TERM_REST /* any text, up to the end */
} lk_term_kind;

/* Terms are numbered from 1, and 0 is none. */
typedef struct lk_term {
    lk_term_kind kind;
    uint32_t child, sibling; /* its last child, and the one before itself */
    uint32_t min, max;       /* of a repeat */
    uint32_t first, count;   /* a set's ranges */
} lk_term;

typedef struct lk_regex {
    lk_term *terms;
    size_t count, capacity;
    lk_range_list sets;
    uint32_t root;
} lk_regex;

/* JSON Schema's meaning: a match anywhere in the text will do. Validators differ on what the dot
 * and the classes \d, \s and \w hold, so only characters on which they agree are matched. */
#define LK_REGEX_SCHEMA 1u

/* The texts that do not match. With LK_REGEX_SCHEMA, those in which no validator finds a match. */
#define LK_REGEX_NEGATED 2u

/* Free `regex` even if this fails. Patterns can share `unicode`, which takes milliseconds
 * to fill. */
lk_status lk_regex_parse(lk_text pattern, uint32_t flags, lk_unicode *unicode, lk_regex *regex);
void lk_regex_free(lk_regex *regex);

/* `text` is valid UTF-8. */
lk_status lk_regex_matches(const lk_regex *regex, lk_span text, int *matches);

/* Builds one character of `set`. Printable ASCII other than " and \ is always spelled as itself. */
typedef lk_node lk_spelling(lk_nfa *nfa, lk_charset set, lk_node next);

/* The texts that match all the regexes and have `min` to `max` characters, or LK_NFA_DEAD if there
 * are none. Without `spell`, they are in UTF-8. `max` is counted, but each character up to `min`
 * takes nodes. All regexes but the first are made deterministic, so the most intricate should be
 * first. */
lk_node lk_nfa_regexes(lk_nfa *nfa, const lk_regex *const *all, size_t count, lk_spelling *spell,
                       uint32_t min, uint32_t max, lk_node next);

static inline lk_node lk_nfa_regex(lk_nfa *nfa, const lk_regex *regex, lk_spelling *spell,
                                   uint32_t min, uint32_t max, lk_node next)
{
    return lk_nfa_regexes(nfa, &regex, 1, spell, min, max, next);
}

#endif
