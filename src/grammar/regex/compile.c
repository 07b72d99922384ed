/* From regexes to bytes, in three stages: a graph over characters (graph.h), the same without
 * anchors and lookarounds (places.h), and here its spelling. That goes backwards from the end, so
 * it leaves out what reaches no match. */
#include "grammar/automaton/shortest.h"
#include "grammar/regex/places.h"

/* How many nodes a regex may have before its sets are called rather than copied. A guard that is
 * one regex has exact distances only without calls, and a schema has calls anyway. */
#define MAX_COPIED_ALONE 100000
#define MAX_COPIED_IN_SCHEMA 500

/* What is spelled of a set besides its characters that are their own spelling. */
typedef struct spelled_set {
    int is_known;
    uint32_t others;    /* those characters, as another set */
    lk_nfa_piece piece; /* of such a set: the first that was built */
    lk_node rule;
} spelled_set;

typedef struct speller {
    lk_nfa *nfa;
    lk_char_nfa *from;
    lk_spelling *spell;
    int ticks;
    size_t copy_end; /* the node from which sets are called */
    lk_reversed reversed;
    lk_node *nodes; /* what each node of `from` has become, or LK_NFA_DEAD */
    lk_ids live;    /* those, in order of the characters that they need */
    lk_ids later;   /* term nodes that need one character more */
    spelled_set *sets;
    lk_map known; /* from such other characters and their continuation, to their node */
    lk_range_list ranges;
} speller;

/* The printable ASCII that JSON does not escape. */
static const lk_code_range plain[] = {{' ', '!'}, {'#', '['}, {']', '~'}};

static lk_status find_others(speller *s, uint32_t set)
{
    s->ranges.count = 0;
    LK_TRY(lk_ranges_append(&s->ranges, lk_char_nfa_set(s->from, set)));
    LK_TRY(lk_ranges_invert(&s->ranges));
    LK_TRY(lk_ranges_append(&s->ranges, (lk_charset){plain, LK_COUNT(plain)}));
    LK_TRY(lk_ranges_invert(&s->ranges));
    s->sets[set].is_known = 1;
    return lk_char_nfa_intern(s->from, lk_ranges_tidy(&s->ranges), &s->sets[set].others);
}

static lk_node spell_anew(const speller *s, uint32_t set, lk_node next)
{
    const lk_charset ranges = lk_char_nfa_set(s->from, set);
    return s->spell ? s->spell(s->nfa, ranges, next)
                    : lk_nfa_utf8(s->nfa, ranges, 0, LK_MAX_CODE, next);
}

static lk_node spell_others(speller *s, uint32_t set, lk_node next)
{
    lk_nfa_piece *piece = &s->sets[set].piece;
    if (!piece->exit) {
        piece->exit = lk_nfa_hole(s->nfa);
        piece->entry = spell_anew(s, set, piece->exit);
        piece->end = (lk_node)s->nfa->count;
        lk_nfa_patch(s->nfa, piece->exit, next);
        return piece->entry;
    }
    if (s->nfa->count + (piece->end - piece->exit) < s->copy_end)
        return lk_nfa_copy(s->nfa, *piece, next);
    if (s->sets[set].rule == LK_NFA_DEAD)
        s->sets[set].rule = lk_nfa_copy(s->nfa, *piece, LK_NFA_MATCH);
    return lk_nfa_call(s->nfa, s->sets[set].rule, next);
}

/* Sets often differ only in plain characters, as after each letter of a name that is excluded, and
 * those are cheap. So the others are spelled apart, once for each continuation. */
static lk_status spell_set(speller *s, uint32_t set, lk_node next, lk_node *entry)
{
    if (!s->sets[set].is_known)
        LK_TRY(find_others(s, set));
    const uint32_t others = s->sets[set].others;
    *entry = LK_NFA_DEAD;
    if (lk_char_nfa_set(s->from, others).count) {
        lk_map_entry *known;
        LK_TRY(lk_map_add(&s->known, others, next, &known));
        if (known->id < 0)
            known->id = (int32_t)spell_others(s, others, next);
        *entry = (lk_node)known->id;
    }
    const lk_charset all = lk_char_nfa_set(s->from, set);
    for (const lk_code_range *r = all.ranges; r < all.ranges + all.count && r->low <= '~'; r++)
        for (const lk_code_range *p = plain; p < plain + LK_COUNT(plain); p++)
            *entry = lk_nfa_either(s->nfa, *entry,
                                   lk_nfa_range(s->nfa, (uint8_t)lk_max(r->low, p->low),
                                                (uint8_t)lk_min(r->high, p->high), next));
    *entry = s->ticks ? lk_nfa_tick(s->nfa, *entry) : *entry;
    return LK_OK;
}

static lk_status add_live(speller *s, lk_node index, lk_node spelled)
{
    s->nodes[index] = spelled;
    return spelled == LK_NFA_DEAD ? s->nfa->status : lk_ids_add(&s->live, (int32_t)index);
}

/* Tells the nodes that lead to a live one. A split's hole gets each of its two ways in turn. */
static lk_status spell_sources(speller *s, lk_node index)
{
    for (uint32_t k = s->reversed.starts[index]; k < s->reversed.starts[index + 1]; k++) {
        const lk_node source = s->reversed.sources[k];
        const lk_nfa_node *node = &s->from->nfa.nodes[source];
        if (node->kind == LK_NODE_TERM) {
            LK_TRY(lk_ids_add(&s->later, (int32_t)source));
        } else if (node->kind == LK_NODE_CALL) {
            const lk_node rule = s->nodes[node->other], next = s->nodes[node->next];
            if (s->nodes[source] == LK_NFA_DEAD)
                LK_TRY(add_live(s, source, lk_nfa_count(s->nfa, rule, node->min, node->max, next)));
        } else if (node->next == LK_NFA_DEAD || node->other == LK_NFA_DEAD) {
            if (s->nodes[source] == LK_NFA_DEAD)
                LK_TRY(add_live(s, source, s->nodes[index]));
        } else {
            if (s->nodes[source] == LK_NFA_DEAD)
                LK_TRY(add_live(s, source, lk_nfa_hole(s->nfa)));
            lk_nfa_patch(s->nfa, s->nodes[source], s->nodes[index]);
        }
    }
    return LK_OK;
}

/* Leaves *entry dead if a match needs more than `max` characters. */
static lk_status spell_all(speller *s, uint32_t max, lk_node next, lk_node *entry)
{
    const lk_char_nfa *from = s->from;
    LK_TRY(lk_reversed_init(&s->reversed, &from->nfa));
    if (!(s->nodes = lk_alloc(from->nfa.count, sizeof *s->nodes)) ||
        !(s->sets = lk_alloc(2 * from->sets.count, sizeof *s->sets)))
        return LK_ERR_MEMORY;
    LK_TRY(add_live(s, LK_NFA_MATCH, LK_NFA_MATCH));
    LK_TRY(add_live(s, from->exit, next));
    for (size_t i = 0, length = 0; i < s->live.count; length++) {
        for (; i < s->live.count; i++)
            LK_TRY(spell_sources(s, (lk_node)s->live.data[i]));
        if (length == max && s->nodes[from->start] == LK_NFA_DEAD)
            break;
        while (s->later.count) {
            const lk_node index = (lk_node)s->later.data[--s->later.count];
            const lk_nfa_node *node = &from->nfa.nodes[index];
            lk_node spelled;
            LK_TRY(spell_set(s, node->other, s->nodes[node->next], &spelled));
            LK_TRY(add_live(s, index, spelled));
        }
    }
    *entry = s->nodes[from->start];
    return s->nfa->status;
}

/* With a `max`, the characters are metered. */
static lk_status spell_chars(lk_nfa *nfa, lk_char_nfa *from, lk_spelling *spell, uint32_t max,
                             lk_node next, lk_node *entry)
{
    speller s = {nfa, from, spell, .ticks = max != LK_UNBOUNDED,
                 .copy_end = nfa->count + (spell ? MAX_COPIED_IN_SCHEMA : MAX_COPIED_ALONE)};
    const lk_status status = spell_all(&s, max, s.ticks ? LK_NFA_MATCH : next, entry);
    if (s.ticks)
        *entry = lk_nfa_meter(nfa, *entry, max, next);
    lk_reversed_free(&s.reversed);
    free(s.nodes);
    free(s.live.data);
    free(s.later.data);
    free(s.sets);
    free(s.known.buckets);
    free(s.ranges.ranges);
    return status;
}

/* The first regex is followed, and the others are lookaheads before it. */
static lk_status resolve(lk_regex_graph *graph, lk_conditions *conditions,
                         const lk_regex *const *all, size_t count, uint32_t min, lk_char_nfa *chars)
{
    const lk_node start = count ? lk_graph_add(graph, all[0]) : graph->rest;
    lk_symbol *ahead = lk_alloc(count, sizeof *ahead);
    if (!ahead)
        return LK_ERR_MEMORY;
    for (size_t i = 1; i < count; i++)
        ahead[i] = (lk_symbol){LK_TERM_AHEAD, .argument = lk_graph_add(graph, all[i])};
    lk_status status = graph->nfa.status;
    lk_condition condition = LK_ALWAYS;
    for (size_t i = 1; i < count && status == LK_OK && condition != LK_NEVER; i++)
        status = lk_condition_pass(conditions, &ahead[i], LK_AT_BEGIN, &condition);
    free(ahead);
    LK_TRY(status);
    LK_TRY(lk_conditions_spend(conditions, graph->nfa.count));
    return lk_resolve_places(conditions, start, condition, min, chars);
}

lk_node lk_nfa_regexes(lk_nfa *nfa, const lk_regex *const *all, size_t count, lk_spelling *spell,
                       uint32_t min, uint32_t max, lk_node next)
{
    if (nfa->status != LK_OK || min > max || next == LK_NFA_DEAD)
        return LK_NFA_DEAD;
    int may_count = count == 1;
    for (size_t i = 0; i < count; i++) { /* a regex may keep to the lengths by itself */
        const lk_term_facts facts = lk_term_facts_of(all[i], all[i]->root);
        min = facts.least >= min ? 0 : min;
        max = facts.most <= max ? LK_UNBOUNDED : max;
        may_count &= !facts.has_lookaround;
    }
    lk_regex_graph graph;
    lk_graph_init(&graph, max, may_count && !min && max == LK_UNBOUNDED);
    lk_conditions conditions = {.graph = &graph, .steps = nfa->regex_steps};
    lk_char_nfa chars = {0};
    lk_node entry = LK_NFA_DEAD;
    lk_status status = resolve(&graph, &conditions, all, count, min, &chars);
    if (status == LK_OK)
        status = spell_chars(nfa, &chars, spell, max, next, &entry);
    nfa->status = status == LK_OK ? nfa->status : status;
    nfa->regex_steps = conditions.steps;
    lk_char_nfa_free(&chars);
    lk_conditions_free(&conditions);
    lk_graph_free(&graph);
    return nfa->status == LK_OK ? entry : LK_NFA_DEAD;
}
