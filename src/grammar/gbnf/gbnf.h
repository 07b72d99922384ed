/* GBNF, llama.cpp's notation for context-free grammars: its syntax tree, the check for left
 * recursion, and its translation to the NFA. */
#ifndef LK_GRAMMAR_GBNF_GBNF_H
#define LK_GRAMMAR_GBNF_GBNF_H

#include "base/span.h"
#include "grammar/regex/charset.h"

#define LK_GBNF_MAX_SIZE ((size_t)4 << 20) /* bytes */
#define LK_GBNF_MAX_DEPTH 256              /* of groups, as in llama.cpp */

typedef enum lk_gbnf_kind {
    LK_GBNF_TEXT,
    LK_GBNF_SET,
    LK_GBNF_SEQUENCE,
    LK_GBNF_CHOICE,
    LK_GBNF_REPEAT,
    LK_GBNF_RULE, /* its one child is its body */
    LK_GBNF_REFERENCE
} lk_gbnf_kind;

/* Terms are numbered from 1, and 0 is none. */
typedef struct lk_gbnf_term {
    lk_gbnf_kind kind;
    uint32_t parent, child, sibling; /* its last child, and the one before itself */
    uint32_t min, max;               /* of a repeat */
    uint32_t first, count; /* a text's bytes, a set's ranges, or a rule's name in the source */
    uint32_t rule;         /* that a reference names */
    uint32_t use;          /* a rule's first reference, or a reference's next */
} lk_gbnf_term;

typedef struct lk_gbnf {
    lk_span source; /* borrowed */
    lk_gbnf_term *terms;
    size_t count, capacity;
    lk_bytes texts;
    lk_range_list sets;
    uint32_t root;
} lk_gbnf;

/* Free `grammar` even if this fails. */
lk_status lk_gbnf_parse(lk_span source, lk_gbnf *grammar);
void lk_gbnf_free(lk_gbnf *grammar);

static inline lk_span lk_gbnf_name(const lk_gbnf *grammar, uint32_t rule)
{
    const lk_gbnf_term *term = &grammar->terms[rule];
    return (lk_span){grammar->source.data + term->first, term->count};
}

/* LK_ERR_UNSUPPORTED, with its name, if a rule can reach itself before it has taken a character. */
lk_status lk_gbnf_check_recursion(const lk_gbnf *grammar);

/* The texts of the rule `root`. */
lk_node lk_nfa_gbnf(lk_nfa *nfa, const lk_gbnf *grammar);

#endif
