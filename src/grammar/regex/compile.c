/* Thompson's construction, in two stages. A regex first becomes an NFA whose edges are character
 * sets and anchors. That is unrolled into a layer for each number of characters taken, as far as it
 * matters, which resolves the anchors and enforces a range of lengths. */
#include "grammar/regex/regex.h"

typedef struct subtree {
    const lk_term *terms;
    uint32_t index;
} subtree;

/* NOLINTNEXTLINE(misc-no-recursion): LK_REGEX_MAX_DEPTH bounds it. */
static lk_node build_term(lk_nfa *nfa, void *user, lk_node next)
{
    const subtree *tree = user;
    const lk_term *term = &tree->terms[tree->index];
    subtree child = {tree->terms, term->child};
    lk_node entry = LK_NFA_DEAD;
    switch (term->kind) {
    case LK_TERM_REPEAT:
        return lk_nfa_repeat(nfa, build_term, &child, term->min, term->max, next);
    case LK_TERM_SEQUENCE:
        for (; child.index; child.index = tree->terms[child.index].sibling)
            next = build_term(nfa, &child, next);
        return next;
    case LK_TERM_CHOICE:
        for (; child.index; child.index = tree->terms[child.index].sibling)
            entry = lk_nfa_either(nfa, build_term(nfa, &child, next), entry);
        return entry;
    default:
        return lk_nfa_add(nfa, (lk_nfa_node){next, tree->index, .kind = LK_NODE_TERM});
    }
}

/* The places reached after one number of characters. A place is twice a node of the terms'
 * automaton, plus one once a $ has been passed. */
typedef struct layer {
    lk_node *holes; /* [places]: those below `first` are left from an earlier layer */
    lk_node first;
    lk_ids pending;
} layer;

typedef struct unroller {
    lk_nfa *nfa;
    const lk_regex *regex;
    lk_spelling *spell;
    uint32_t min, max;
    lk_node next;
    lk_nfa terms;
    lk_nfa_piece *pieces; /* [terms]: a set's spelling, once it has one */
    layer layers[2];
} unroller;

static lk_node reach(unroller *u, layer *l, lk_node node, uint32_t ended)
{
    const uint32_t place = node * 2 + ended;
    if (l->holes[place] < l->first && u->nfa->status == LK_OK) {
        u->nfa->status = lk_ids_add(&l->pending, (int32_t)place);
        l->holes[place] = lk_nfa_hole(u->nfa);
    }
    return l->holes[place];
}

static lk_node spell_set(unroller *u, uint32_t index, lk_node next)
{
    const lk_term *term = &u->regex->terms[index];
    lk_nfa_piece *piece = &u->pieces[index];
    if (piece->exit)
        return lk_nfa_copy(u->nfa, *piece, next);
    const lk_charset set = {u->regex->sets.ranges + term->first, term->count};
    piece->exit = lk_nfa_hole(u->nfa);
    piece->entry = u->spell ? u->spell(u->nfa, set, piece->exit)
                            : lk_nfa_utf8(u->nfa, set, 0, LK_MAX_CODE, piece->exit);
    piece->end = (lk_node)u->nfa->count;
    lk_nfa_patch(u->nfa, piece->exit, next);
    return piece->entry;
}

/* `after` is the layer that a character leads to, if there may be another. */
static void expand(unroller *u, uint32_t length, layer *here, layer *after, uint32_t place)
{
    const lk_nfa_node node = u->terms.nodes[place / 2];
    const uint32_t ended = place % 2;
    lk_node target = LK_NFA_DEAD;
    if (place / 2 == LK_NFA_MATCH) {
        target = length >= u->min ? u->next : LK_NFA_DEAD;
    } else if (node.kind == LK_NODE_SPLIT) {
        lk_nfa_patch(u->nfa, here->holes[place], reach(u, here, node.other, ended));
        target = reach(u, here, node.next, ended);
    } else {
        const lk_term *term = &u->regex->terms[node.other];
        if (term->kind == LK_TERM_END || (term->kind == LK_TERM_BEGIN && !length))
            target = reach(u, here, node.next, ended || term->kind == LK_TERM_END);
        else if (term->count && after && !ended)
            target = spell_set(u, node.other, reach(u, after, node.next, 0));
    }
    lk_nfa_patch(u->nfa, here->holes[place], target);
}

static lk_node unroll(unroller *u, lk_node start)
{
    layer *here = &u->layers[0], *after = &u->layers[1];
    const uint32_t last = u->max == LK_UNBOUNDED ? (uint32_t)lk_max(u->min, 1) : u->max;
    here->first = (lk_node)u->nfa->count;
    const lk_node entry = reach(u, here, start, 0);
    for (uint32_t length = 0; here->pending.count && u->nfa->status == LK_OK; length++) {
        layer *const finished = here;
        layer *const target = length < last ? after : u->max == LK_UNBOUNDED ? here : NULL;
        after->first = (lk_node)u->nfa->count;
        while (here->pending.count)
            expand(u, length, here, target, (uint32_t)here->pending.data[--here->pending.count]);
        here = after;
        after = finished;
    }
    return entry;
}

lk_node lk_nfa_regex(lk_nfa *nfa, const lk_regex *regex, lk_spelling *spell, uint32_t min,
                     uint32_t max, lk_node next)
{
    if (nfa->status != LK_OK || min > max)
        return LK_NFA_DEAD;
    unroller u = {.nfa = nfa, .regex = regex, .spell = spell, .min = min, .max = max, .next = next};
    lk_nfa_init(&u.terms);
    u.terms.unrolls = 1;
    const lk_node start = build_term(&u.terms, &(subtree){regex->terms, regex->root}, LK_NFA_MATCH);
    lk_node entry = LK_NFA_DEAD;
    if (u.terms.status != LK_OK)
        nfa->status = u.terms.status;
    else if ((u.pieces = lk_alloc(regex->count, sizeof *u.pieces)) &&
             (u.layers[0].holes = lk_alloc(u.terms.count * 2, sizeof(lk_node))) &&
             (u.layers[1].holes = lk_alloc(u.terms.count * 2, sizeof(lk_node))))
        entry = unroll(&u, start);
    else
        nfa->status = LK_ERR_MEMORY;
    for (size_t i = 0; i < LK_COUNT(u.layers); i++) {
        free(u.layers[i].holes);
        free(u.layers[i].pending.data);
    }
    free(u.pieces);
    lk_nfa_free(&u.terms);
    return nfa->status == LK_OK ? entry : LK_NFA_DEAD;
}
