/* Thompson's construction for GBNF. Each of its rules is a rule of the NFA, and references are
 * calls. */
#include "grammar/gbnf/gbnf.h"

typedef struct subtree {
    const lk_gbnf *grammar;
    const lk_node *rules; /* [terms]: the node of each one that is a rule */
    uint32_t index;
} subtree;

/* NOLINTNEXTLINE(misc-no-recursion): LK_GBNF_MAX_DEPTH bounds it. */
static lk_node build_term(lk_nfa *nfa, void *user, lk_node next)
{
    const subtree *tree = user;
    const lk_gbnf *g = tree->grammar;
    const lk_gbnf_term *term = &g->terms[tree->index];
    subtree child = {g, tree->rules, term->child};
    lk_node entry = LK_NFA_DEAD;
    switch (term->kind) {
    case LK_GBNF_TEXT:
        return lk_nfa_text(nfa, lk_bytes_span(&g->texts).data + term->first, term->count, next);
    case LK_GBNF_SET:
        if (!term->count)
            return LK_NFA_DEAD;
        return lk_nfa_utf8(nfa, (lk_charset){g->sets.ranges + term->first, term->count}, 0,
                           LK_MAX_CODE, next);
    case LK_GBNF_REFERENCE:
        return lk_nfa_call(nfa, tree->rules[term->rule], next);
    case LK_GBNF_REPEAT:
        return lk_nfa_repeat(nfa, build_term, &child, term->min, term->max, next);
    case LK_GBNF_CHOICE:
        for (; child.index; child.index = g->terms[child.index].sibling)
            entry = lk_nfa_either(nfa, build_term(nfa, &child, next), entry);
        return entry;
    default: /* a sequence, or a rule with its body */
        for (; child.index; child.index = g->terms[child.index].sibling)
            next = build_term(nfa, &child, next);
        return next;
    }
}

lk_node lk_nfa_gbnf(lk_nfa *nfa, const lk_gbnf *g)
{
    lk_node *rules = nfa->status == LK_OK ? lk_alloc(g->count, sizeof *rules) : NULL;
    if (!rules) {
        nfa->status = nfa->status == LK_OK ? LK_ERR_MEMORY : nfa->status;
        return LK_NFA_DEAD;
    }
    for (uint32_t i = 1; i < g->count; i++)
        if (g->terms[i].kind == LK_GBNF_RULE)
            rules[i] = lk_nfa_hole(nfa);
    for (uint32_t i = 1; i < g->count; i++)
        if (rules[i])
            lk_nfa_patch(nfa, rules[i], build_term(nfa, &(subtree){g, rules, i}, LK_NFA_MATCH));
    const lk_node root = rules[g->root];
    free(rules);
    return root;
}
