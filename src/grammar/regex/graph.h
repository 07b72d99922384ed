/* Thompson's construction for regexes, over characters rather than bytes: an NFA whose LK_NODE_TERM
 * nodes are sets of characters, anchors and lookarounds. */
#ifndef LK_GRAMMAR_REGEX_GRAPH_H
#define LK_GRAMMAR_REGEX_GRAPH_H

#include "grammar/regex/regex.h"

/* A *context* is what lookbehinds can ask of the last character: a bit for each set that holds it.
 * This one is the context before any character. */
#define LK_AT_BEGIN 1u
#define LK_MAX_BEHIND 30

/* What a term node tests. Its `other` numbers one of these. */
typedef struct lk_symbol {
    lk_term_kind kind;
    lk_charset set;
    uint32_t argument; /* the node at which a lookahead starts, or the bit of a context */
} lk_symbol;

typedef struct lk_regex_graph {
    lk_nfa nfa; /* it holds any failure */
    lk_symbol *symbols;
    size_t symbol_count, symbol_capacity;
    lk_node rest, any; /* any text up to the end, and the node for its characters */
    lk_charset behind[LK_MAX_BEHIND];
    size_t behind_count;
    uint32_t longest; /* no text has more characters, so greater counts need no limit */
    int may_count;    /* large repeats may become LK_NODE_CALL, whose rules hold only sets */
} lk_regex_graph;

void lk_graph_init(lk_regex_graph *graph, uint32_t longest, int may_count);
void lk_graph_free(lk_regex_graph *graph);

/* The node from which the regex's texts lead to LK_NFA_MATCH. The graph borrows its sets. */
lk_node lk_graph_add(lk_regex_graph *graph, const lk_regex *regex);

/* The symbol of a term node, or NULL for any other node. */
static inline const lk_symbol *lk_graph_symbol(const lk_regex_graph *graph, lk_node node)
{
    const lk_nfa_node *n = &graph->nfa.nodes[node];
    return n->kind == LK_NODE_TERM ? &graph->symbols[n->other] : NULL;
}

uint32_t lk_graph_context(const lk_regex_graph *graph, uint32_t code);

/* What can be told of a term's texts without building it. */
typedef struct lk_term_facts {
    uint32_t least, most; /* characters; `most` may be LK_UNBOUNDED */
    int has_anchors, has_lookaround;
} lk_term_facts;

lk_term_facts lk_term_facts_of(const lk_regex *regex, uint32_t index);

#endif
