/* A product construction. A *place* is a node of the graph, with all that the text before it has
 * left to remember. Each place that can be reached becomes a node of the result. */
#include "grammar/regex/places.h"

#define IN_RULE (1u << 31) /* in a context: the place is in a counted repeat */
#define PLACE_STEPS 4

typedef struct place {
    lk_node node;
    lk_condition condition;
    uint32_t context, length;
} place;

#define PLACE_WORDS (sizeof(place) / sizeof(uint32_t))

/* Some characters, and the node that they lead to. */
typedef struct edge {
    lk_node to;
    lk_code_range range;
} edge;

typedef struct resolver {
    lk_conditions *conditions;
    uint32_t min;
    lk_char_nfa *result;
    lk_lists places;
    lk_ids holes; /* of each place */
    lk_ids cuts;
    edge *edges;
    size_t edge_count, edge_capacity;
    lk_range_list ranges;
} resolver;

lk_status lk_char_nfa_intern(lk_char_nfa *nfa, lk_charset ranges, uint32_t *set)
{
    return lk_lists_add(&nfa->sets, (const uint32_t *)ranges.ranges, 2 * ranges.count, set);
}

static lk_status reach(resolver *r, place p, lk_node *node)
{
    *node = LK_NFA_DEAD;
    if (p.node == LK_NFA_DEAD || p.condition == LK_NEVER)
        return LK_OK;
    uint32_t number;
    LK_TRY(lk_lists_add(&r->places, (const uint32_t *)&p, PLACE_WORDS, &number));
    if (number == r->holes.count)
        LK_TRY(lk_ids_add(&r->holes, (int32_t)lk_nfa_hole(&r->result->nfa)));
    *node = (lk_node)r->holes.data[number];
    return r->result->nfa.status;
}

static lk_status add_branch(resolver *r, lk_charset ranges, lk_node to, lk_node *entry)
{
    lk_nfa *nfa = &r->result->nfa;
    lk_nfa_node node = {to, .kind = LK_NODE_TERM};
    if (!ranges.count || to == LK_NFA_DEAD)
        return LK_OK;
    LK_TRY(lk_conditions_spend(r->conditions, ranges.count / 16));
    LK_TRY(lk_char_nfa_intern(r->result, ranges, &node.other));
    *entry = lk_nfa_either(nfa, *entry, lk_nfa_add(nfa, node));
    return LK_OK;
}

static int compare_edges(const void *first, const void *second)
{
    const edge *a = first, *b = second;
    return (a->to > b->to) - (a->to < b->to);
}

/* Cuts a set into the ranges that a place's condition and the lookbehinds treat alike. */
static lk_status find_edges(resolver *r, lk_charset set, place after)
{
    const lk_condition before = after.condition;
    r->cuts.count = r->edge_count = 0;
    LK_TRY(lk_condition_cuts(r->conditions, before, set.ranges[0].low,
                             set.ranges[set.count - 1].high, &r->cuts));
    LK_TRY(lk_ids_add(&r->cuts, LK_MAX_CODE + 1));
    const uint32_t *cut = (uint32_t *)r->cuts.data;
    (void)lk_words_tidy((uint32_t *)r->cuts.data, r->cuts.count);
    for (const lk_code_range *range = set.ranges; range < set.ranges + set.count; range++)
        for (uint32_t low = range->low; low <= range->high; low = *cut) {
            while (*cut <= low)
                cut++;
            edge e = {.range = {low, (uint32_t)lk_min(*cut - 1, range->high)}};
            after.condition = before;
            after.context = lk_graph_context(r->conditions->graph, low);
            LK_TRY(lk_conditions_spend(r->conditions, 1));
            LK_TRY(lk_condition_step(r->conditions, low, &after.condition));
            LK_TRY(reach(r, after, &e.to));
            LK_TRY(lk_reserve(&r->edges, &r->edge_capacity, r->edge_count + 1, sizeof e));
            r->edges[r->edge_count++] = e;
        }
    qsort(r->edges, r->edge_count, sizeof *r->edges, compare_edges);
    return LK_OK;
}

static lk_status take_character(resolver *r, lk_charset set, place after, lk_node *entry)
{
    if (!set.count)
        return LK_OK;
    after.length += after.length < r->min;
    after.context &= IN_RULE;
    if (after.condition == LK_ALWAYS && !r->conditions->graph->behind_count) {
        lk_node to;
        LK_TRY(reach(r, after, &to));
        return add_branch(r, set, to, entry);
    }
    LK_TRY(find_edges(r, set, after));
    for (size_t i = 0; i < r->edge_count;) {
        const lk_node to = r->edges[i].to;
        for (r->ranges.count = 0; i < r->edge_count && r->edges[i].to == to; i++)
            LK_TRY(lk_ranges_add(&r->ranges, r->edges[i].range.low, r->edges[i].range.high));
        LK_TRY(add_branch(r, lk_ranges_tidy(&r->ranges), to, entry));
    }
    return LK_OK;
}

/* A graph counts only if it has no lookaround, so a condition can only be that the text
 * has ended. */
static lk_status take_repeat(resolver *r, const lk_nfa_node *node, place after, lk_node *entry)
{
    lk_nfa *nfa = &r->result->nfa;
    lk_node rule, next;
    if (!node->min)
        LK_TRY(reach(r, after, entry));
    if (after.condition != LK_ALWAYS)
        return LK_OK;
    after.context &= IN_RULE;
    LK_TRY(reach(r, (place){node->other, .context = IN_RULE}, &rule));
    LK_TRY(reach(r, after, &next));
    const uint32_t min = (uint32_t)lk_max(node->min, 1);
    *entry = lk_nfa_either(nfa, *entry, lk_nfa_count(nfa, rule, min, node->max, next));
    return LK_OK;
}

static lk_status expand(resolver *r, place p, lk_node hole)
{
    const lk_nfa_node *node = &r->conditions->graph->nfa.nodes[p.node];
    const lk_symbol *symbol = lk_graph_symbol(r->conditions->graph, p.node);
    place after = {node->next, p.condition, p.context, p.length};
    lk_node entry = LK_NFA_DEAD;
    if (p.node == LK_NFA_MATCH) {
        if (p.length >= r->min && lk_condition_may_end(r->conditions, p.condition))
            entry = p.context & IN_RULE ? LK_NFA_MATCH : r->result->exit;
    } else if (node->kind == LK_NODE_CALL) {
        LK_TRY(take_repeat(r, node, after, &entry));
    } else if (!symbol) {
        p.node = node->other;
        LK_TRY(reach(r, p, &entry));
        lk_nfa_patch(&r->result->nfa, hole, entry);
        LK_TRY(reach(r, after, &entry));
    } else if (symbol->kind == LK_TERM_SET) {
        LK_TRY(take_character(r, symbol->set, after, &entry));
    } else {
        LK_TRY(lk_condition_pass(r->conditions, symbol, p.context, &after.condition));
        LK_TRY(reach(r, after, &entry));
    }
    lk_nfa_patch(&r->result->nfa, hole, entry);
    return lk_conditions_spend(r->conditions, PLACE_STEPS);
}

lk_status lk_resolve_places(lk_conditions *conditions, lk_node start, lk_condition condition,
                            uint32_t min, lk_char_nfa *result)
{
    *result = (lk_char_nfa){0};
    lk_nfa_init(&result->nfa);
    result->exit = lk_nfa_hole(&result->nfa);
    lk_nfa_patch(&result->nfa, result->exit, LK_NFA_MATCH);
    resolver r = {conditions, min, .result = result};
    lk_status status = reach(&r, (place){start, condition, LK_AT_BEGIN, 0}, &result->start);
    for (uint32_t i = 0; status == LK_OK && i < r.holes.count; i++) {
        place p;
        memcpy(&p, lk_lists_words(&r.places, i), sizeof p);
        status = expand(&r, p, (lk_node)r.holes.data[i]);
    }
    lk_lists_free(&r.places);
    free(r.holes.data);
    free(r.cuts.data);
    free(r.edges);
    free(r.ranges.ranges);
    return status == LK_OK ? result->nfa.status : status;
}

void lk_char_nfa_free(lk_char_nfa *nfa)
{
    lk_nfa_free(&nfa->nfa);
    lk_lists_free(&nfa->sets);
}
