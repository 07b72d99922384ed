/* Three kinds of sorted lists name each other, as deeply as lookaheads nest:
 *
 * - A *thread* is a node of the graph that waits for a character or the end, and a condition.
 * - A *set* of threads matches the texts that any of them does.
 * - A condition lists sets that must match, as twice their number, or must not, as one more. */
#include "grammar/regex/conditions.h"

#include "base/utf8.h"

#define MAX_STEPS 6000000 /* a few tenths of a second */

#define NO_THREADS 0u /* the empty list, as LK_ALWAYS is */

void lk_conditions_free(lk_conditions *c)
{
    lk_lists_free(&c->lists);
    free(c->derived.buckets);
    free(c->scratch.data);
    free(c->marks);
}

lk_status lk_conditions_spend(lk_conditions *c, size_t steps)
{
    if ((c->steps += steps) <= MAX_STEPS)
        return LK_OK;
    return lk_fail(LK_ERR_LIMIT, "the regex is too large: its lookaheads, counts or lengths make "
                                 "too many states");
}

static size_t size_of(const lk_conditions *c, uint32_t list)
{
    return list ? c->lists.at[list].count : 0;
}

static uint32_t word_of(const lk_conditions *c, uint32_t list, size_t index)
{
    return lk_lists_words(&c->lists, list)[index];
}

static lk_status intern(lk_conditions *c, const uint32_t *words, size_t count, uint32_t *list)
{
    LK_TRY(lk_conditions_spend(c, 1 + count / 4));
    if (!c->lists.count)
        LK_TRY(lk_lists_add(&c->lists, NULL, 0, list));
    return lk_lists_add(&c->lists, words, count, list);
}

static lk_status push(lk_conditions *c, uint32_t word)
{
    return lk_ids_add(&c->scratch, (int32_t)word);
}

/* Interns and pops the stack's words from number `first` on. */
static lk_status pop_list(lk_conditions *c, size_t first, uint32_t *list)
{
    uint32_t *words = first < c->scratch.count ? (uint32_t *)c->scratch.data + first : NULL;
    const size_t count = lk_words_tidy(words, c->scratch.count - first);
    c->scratch.count = first;
    return intern(c, words, count, list);
}

static int matches_all(const lk_conditions *c, uint32_t set)
{
    return size_of(c, set) && word_of(c, word_of(c, set, 0), 0) == c->graph->any &&
           word_of(c, word_of(c, set, 0), 1) == LK_ALWAYS;
}

/* Pushes a set for a condition, unless it is decided already. Clears *holds if it fails. */
static lk_status push_set(lk_conditions *c, uint32_t set, uint32_t negated, int *holds)
{
    if (set != NO_THREADS && !matches_all(c, set))
        return push(c, 2 * set + negated);
    *holds &= (set == NO_THREADS) == negated;
    return LK_OK;
}

static lk_status pop_condition(lk_conditions *c, size_t first, int holds, lk_condition *condition)
{
    if (holds)
        return pop_list(c, first, condition);
    c->scratch.count = first;
    *condition = LK_NEVER;
    return LK_OK;
}

/* Pushes a thread, unless it has this mark already. */
static lk_status push_thread(lk_conditions *c, uint32_t mark, lk_node node, lk_condition condition)
{
    uint32_t thread;
    if (node == LK_NFA_DEAD || condition == LK_NEVER)
        return LK_OK;
    LK_TRY(intern(c, (const uint32_t[]){node, condition}, 2, &thread));
    LK_TRY(lk_reserve(&c->marks, &c->mark_capacity, c->lists.count, sizeof *c->marks));
    while (c->mark_count < c->lists.count)
        c->marks[c->mark_count++] = 0;
    if (c->marks[thread] == mark)
        return LK_OK;
    c->marks[thread] = mark;
    return push(c, thread);
}

/* NOLINTBEGIN(misc-no-recursion): LK_REGEX_MAX_DEPTH bounds it. */

/* Pops the threads from number `first` on, as the set of their epsilon closure. One that takes any
 * text stands for them all. */
static lk_status pop_closure(lk_conditions *c, size_t first, uint32_t mark, uint32_t context,
                             uint32_t *set)
{
    size_t kept = first;
    for (size_t i = first; i < c->scratch.count; i++) {
        const uint32_t thread = (uint32_t)c->scratch.data[i];
        const lk_node index = word_of(c, thread, 0);
        const lk_nfa_node *node = &c->graph->nfa.nodes[index];
        const lk_symbol *symbol = lk_graph_symbol(c->graph, index);
        lk_condition condition = word_of(c, thread, 1);
        if (index == c->graph->any && condition == LK_ALWAYS) {
            c->scratch.count = first;
            return intern(c, &thread, 1, set);
        }
        if (index == LK_NFA_MATCH || (symbol && symbol->kind == LK_TERM_SET)) {
            c->scratch.data[kept++] = (int32_t)thread;
            continue;
        }
        if (symbol)
            LK_TRY(lk_condition_pass(c, symbol, context, &condition));
        else
            LK_TRY(push_thread(c, mark, node->other, condition));
        LK_TRY(push_thread(c, mark, node->next, condition));
    }
    c->scratch.count = kept;
    return pop_list(c, first, set);
}

lk_status lk_condition_pass(lk_conditions *c, const lk_symbol *symbol, uint32_t context,
                            lk_condition *condition)
{
    if (symbol->kind != LK_TERM_END && symbol->kind != LK_TERM_AHEAD &&
        symbol->kind != LK_TERM_NOT_AHEAD) {
        if (!(context & symbol->argument) != (symbol->kind == LK_TERM_NOT_BEHIND))
            *condition = LK_NEVER;
        return LK_OK;
    }
    const size_t first = c->scratch.count;
    const uint32_t mark = ++c->mark;
    uint32_t set;
    int holds = 1;
    LK_TRY(push_thread(c, mark, symbol->kind == LK_TERM_END ? LK_NFA_MATCH : symbol->argument,
                       LK_ALWAYS));
    LK_TRY(pop_closure(c, first, mark, context, &set));
    LK_TRY(push_set(c, set, symbol->kind == LK_TERM_NOT_AHEAD, &holds));
    for (size_t i = 0; i < size_of(c, *condition); i++)
        LK_TRY(push(c, word_of(c, *condition, i)));
    return pop_condition(c, first, holds, condition);
}

static lk_status step_set(lk_conditions *c, uint32_t set, uint32_t code, uint32_t *after)
{
    const lk_map_entry *known = lk_map_find(&c->derived, set, code);
    if (known) {
        *after = known->index;
        return LK_OK;
    }
    const size_t first = c->scratch.count;
    const uint32_t mark = ++c->mark;
    LK_TRY(lk_conditions_spend(c, 1 + size_of(c, set) / 4));
    for (size_t i = 0; i < size_of(c, set); i++) {
        const lk_node node = word_of(c, word_of(c, set, i), 0);
        lk_condition condition = word_of(c, word_of(c, set, i), 1);
        if (node == LK_NFA_MATCH || !lk_charset_has(lk_graph_symbol(c->graph, node)->set, code))
            continue;
        LK_TRY(lk_condition_step(c, code, &condition));
        LK_TRY(push_thread(c, mark, c->graph->nfa.nodes[node].next, condition));
    }
    LK_TRY(pop_closure(c, first, mark, lk_graph_context(c->graph, code), after));
    lk_map_entry *entry;
    LK_TRY(lk_map_add(&c->derived, set, code, &entry));
    entry->index = *after;
    return LK_OK;
}

lk_status lk_condition_step(lk_conditions *c, uint32_t code, lk_condition *condition)
{
    if (*condition == LK_ALWAYS)
        return LK_OK;
    const size_t first = c->scratch.count;
    int holds = 1;
    for (size_t i = 0; holds && i < size_of(c, *condition); i++) {
        const uint32_t word = word_of(c, *condition, i);
        uint32_t set;
        LK_TRY(step_set(c, word / 2, code, &set));
        LK_TRY(push_set(c, set, word % 2, &holds));
    }
    return pop_condition(c, first, holds, condition);
}

int lk_condition_may_end(lk_conditions *c, lk_condition condition)
{
    for (size_t i = 0; i < size_of(c, condition); i++) {
        const uint32_t word = word_of(c, condition, i), set = word / 2;
        uint32_t ends = 0;
        /* Past the limit the answer is void, as the next lk_conditions_spend() fails. */
        for (size_t k = 0; !ends && k < size_of(c, set) && ++c->steps <= MAX_STEPS; k++)
            ends = word_of(c, word_of(c, set, k), 0) == LK_NFA_MATCH &&
                   lk_condition_may_end(c, word_of(c, word_of(c, set, k), 1));
        if (ends == word % 2)
            return 0;
    }
    return 1;
}

static lk_status cut_at_set(lk_conditions *c, lk_charset set, uint32_t low, uint32_t high,
                            lk_ids *cuts)
{
    const size_t first = cuts->count;
    for (size_t i = 0; i < set.count && set.ranges[i].low <= high; i++) {
        if (set.ranges[i].low > low)
            LK_TRY(lk_ids_add(cuts, (int32_t)set.ranges[i].low));
        if (set.ranges[i].high >= low && set.ranges[i].high < high)
            LK_TRY(lk_ids_add(cuts, (int32_t)set.ranges[i].high + 1));
    }
    return lk_conditions_spend(c, 1 + cuts->count - first);
}

static lk_status cut_at_threads(lk_conditions *c, lk_condition condition, uint32_t low,
                                uint32_t high, lk_ids *cuts)
{
    for (size_t i = 0; i < size_of(c, condition); i++) {
        const uint32_t set = word_of(c, condition, i) / 2;
        for (size_t k = 0; k < size_of(c, set); k++) {
            const uint32_t thread = word_of(c, set, k);
            const lk_symbol *symbol = lk_graph_symbol(c->graph, word_of(c, thread, 0));
            if (!symbol)
                continue;
            LK_TRY(cut_at_set(c, symbol->set, low, high, cuts));
            LK_TRY(cut_at_threads(c, word_of(c, thread, 1), low, high, cuts));
        }
    }
    return LK_OK;
}
/* NOLINTEND(misc-no-recursion) */

lk_status lk_condition_cuts(lk_conditions *c, lk_condition condition, uint32_t low, uint32_t high,
                            lk_ids *cuts)
{
    for (size_t i = 0; i < c->graph->behind_count; i++)
        LK_TRY(cut_at_set(c, c->graph->behind[i], low, high, cuts));
    return cut_at_threads(c, condition, low, high, cuts);
}

static lk_status match(lk_conditions *c, lk_node start, lk_span text, int *matches)
{
    lk_condition condition = LK_ALWAYS;
    LK_TRY(c->graph->nfa.status);
    LK_TRY(lk_condition_pass(c, &(lk_symbol){LK_TERM_AHEAD, .argument = start}, LK_AT_BEGIN,
                             &condition));
    for (size_t at = 0; at < text.size && condition != LK_NEVER;)
        LK_TRY(lk_condition_step(c, (uint32_t)lk_utf8_next(text, &at), &condition));
    *matches = condition != LK_NEVER && lk_condition_may_end(c, condition);
    return lk_conditions_spend(c, 0);
}

lk_status lk_regex_matches(const lk_regex *regex, lk_span text, int *matches)
{
    lk_regex_graph graph;
    lk_graph_init(&graph, (uint32_t)lk_min(text.size, LK_UNBOUNDED), 0);
    lk_conditions conditions = {.graph = &graph};
    const lk_status status = match(&conditions, lk_graph_add(&graph, regex), text, matches);
    lk_conditions_free(&conditions);
    lk_graph_free(&graph);
    return status;
}
