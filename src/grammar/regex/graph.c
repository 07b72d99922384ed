#include "grammar/regex/graph.h"

static const lk_code_range all_codes = {0, LK_MAX_CODE};

static uint32_t saturate(size_t count)
{
    return (uint32_t)lk_min(count, LK_UNBOUNDED);
}

/* NOLINTBEGIN(misc-no-recursion): LK_REGEX_MAX_DEPTH bounds it. */
lk_term_facts lk_term_facts_of(const lk_regex *regex, uint32_t index)
{
    const lk_term *term = &regex->terms[index];
    const int is_choice = term->kind == LK_TERM_CHOICE;
    if (term->kind == LK_TERM_SET)
        return (lk_term_facts){.least = 1, .most = 1};
    if (term->kind == LK_TERM_REST)
        return (lk_term_facts){.most = LK_UNBOUNDED};
    if (term->kind == LK_TERM_BEGIN || term->kind == LK_TERM_END)
        return (lk_term_facts){.has_anchors = 1};
    if (term->kind != LK_TERM_SEQUENCE && term->kind != LK_TERM_REPEAT && !is_choice)
        return (lk_term_facts){.has_lookaround = 1};
    lk_term_facts all = {.least = is_choice ? LK_UNBOUNDED : 0};
    for (uint32_t i = term->child; i; i = regex->terms[i].sibling) {
        const lk_term_facts one = lk_term_facts_of(regex, i);
        all.least =
            saturate(is_choice ? lk_min(all.least, one.least) : lk_add(all.least, one.least));
        all.most = saturate(is_choice ? lk_max(all.most, one.most) : lk_add(all.most, one.most));
        all.has_anchors |= one.has_anchors;
        all.has_lookaround |= one.has_lookaround;
    }
    if (term->kind == LK_TERM_REPEAT) {
        all.least = saturate(lk_mul(all.least, term->min));
        all.most = saturate(lk_mul(all.most, term->max));
    }
    return all;
}

static lk_node add_symbol(lk_regex_graph *g, lk_symbol symbol, lk_node next)
{
    if (g->nfa.status == LK_OK)
        g->nfa.status =
            lk_reserve(&g->symbols, &g->symbol_capacity, g->symbol_count + 1, sizeof symbol);
    if (g->nfa.status != LK_OK || next == LK_NFA_DEAD)
        return LK_NFA_DEAD;
    g->symbols[g->symbol_count] = symbol;
    return lk_nfa_add(&g->nfa,
                      (lk_nfa_node){next, (uint32_t)g->symbol_count++, .kind = LK_NODE_TERM});
}

static uint32_t context_bit(lk_regex_graph *g, lk_charset set)
{
    size_t i = 0;
    while (i < g->behind_count && (g->behind[i].count != set.count ||
                                   (set.count && memcmp(g->behind[i].ranges, set.ranges,
                                                        set.count * sizeof *set.ranges) != 0)))
        i++;
    if (i == LK_MAX_BEHIND) {
        g->nfa.status =
            lk_fail(LK_ERR_LIMIT, "the regex looks behind for more than %d classes", LK_MAX_BEHIND);
        return 0;
    }
    g->behind[i] = set;
    g->behind_count += i == g->behind_count;
    return 2u << i;
}

static lk_node build(lk_regex_graph *g, const lk_regex *regex, uint32_t index, lk_node next);

static lk_node build_repeat(lk_regex_graph *g, const lk_regex *regex, const lk_term *term,
                            lk_node next)
{
    const lk_term_facts body = lk_term_facts_of(regex, term->child);
    const int is_plain = !body.has_anchors && !body.has_lookaround;
    const uint32_t min = is_plain && !body.least ? 0 : term->min;
    if (body.least && min > g->longest)
        return LK_NFA_DEAD;
    const uint32_t max = term->max >= g->longest ? LK_UNBOUNDED : term->max;
    lk_nfa_piece piece = {.exit = lk_nfa_hole(&g->nfa)};
    piece.entry = build(g, regex, term->child, piece.exit);
    piece.end = (lk_node)g->nfa.count;
    return lk_nfa_repeat_piece(&g->nfa, piece, min, max, g->may_count && is_plain, next);
}

static lk_node build(lk_regex_graph *g, const lk_regex *regex, uint32_t index, lk_node next)
{
    const lk_term *term = &regex->terms[index];
    lk_symbol symbol = {
        term->kind, {term->count ? regex->sets.ranges + term->first : NULL, term->count}, 0};
    lk_node entry = LK_NFA_DEAD;
    switch (term->kind) {
    case LK_TERM_REST:
        return g->rest;
    case LK_TERM_REPEAT:
        return build_repeat(g, regex, term, next);
    case LK_TERM_SEQUENCE:
        for (uint32_t child = term->child; child; child = regex->terms[child].sibling)
            next = build(g, regex, child, next);
        return next;
    case LK_TERM_CHOICE:
        for (uint32_t child = term->child; child; child = regex->terms[child].sibling)
            entry = lk_nfa_either(&g->nfa, build(g, regex, child, next), entry);
        return entry;
    case LK_TERM_AHEAD:
    case LK_TERM_NOT_AHEAD:
        symbol.argument = build(g, regex, term->child, g->rest);
        break;
    case LK_TERM_BEHIND:
    case LK_TERM_NOT_BEHIND:
        symbol.argument = context_bit(g, symbol.set);
        break;
    default:
        symbol.argument = LK_AT_BEGIN;
    }
    return add_symbol(g, symbol, next);
}
/* NOLINTEND(misc-no-recursion) */

void lk_graph_init(lk_regex_graph *g, uint32_t longest, int may_count)
{
    *g = (lk_regex_graph){.longest = longest, .may_count = may_count};
    lk_nfa_init(&g->nfa);
    g->rest = lk_nfa_hole(&g->nfa);
    g->any = add_symbol(g, (lk_symbol){LK_TERM_SET, {&all_codes, 1}, 0}, g->rest);
    lk_nfa_patch(&g->nfa, g->rest, g->any);
    lk_nfa_patch(&g->nfa, g->rest, LK_NFA_MATCH);
}

void lk_graph_free(lk_regex_graph *g)
{
    lk_nfa_free(&g->nfa);
    free(g->symbols);
}

lk_node lk_graph_add(lk_regex_graph *g, const lk_regex *regex)
{
    return build(g, regex, regex->root, LK_NFA_MATCH);
}

uint32_t lk_graph_context(const lk_regex_graph *g, uint32_t code)
{
    uint32_t context = 0;
    for (size_t i = 0; i < g->behind_count; i++)
        context |= lk_charset_has(g->behind[i], code) ? 2u << i : 0;
    return context;
}
