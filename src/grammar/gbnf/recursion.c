/* Finds left recursion in linear time, with two passes of one kind. In each, a term waits for some
 * of its parts, and is settled when they are. The first settles the terms that match the empty
 * text. In the second, a term waits for all the parts that it can start with, so those that stay
 * unsettled lead to a cycle. */
#include "grammar/gbnf/gbnf.h"

#define NEVER UINT32_MAX

typedef struct progress {
    uint32_t waiting;   /* for so many parts */
    uint8_t is_awaited; /* by its parent */
    uint8_t is_nullable, is_visited;
} progress;

/* Settles all terms that can be. `queue` has room for every term. */
static void settle(const lk_gbnf *g, progress *all, uint32_t *queue)
{
    size_t count = 0;
    for (uint32_t i = 1; i < g->count; i++)
        if (!all[i].waiting)
            queue[count++] = i;
    while (count) {
        const uint32_t index = queue[--count];
        const lk_gbnf_term *term = &g->terms[index];
        progress *parent = &all[term->parent];
        if (term->parent && all[index].is_awaited && parent->waiting && !--parent->waiting)
            queue[count++] = term->parent;
        for (uint32_t use = term->kind == LK_GBNF_RULE ? term->use : 0; use;
             use = g->terms[use].use) {
            all[use].waiting = 0;
            queue[count++] = use;
        }
    }
}

/* How many of a term's parts must match the empty text for it to do so. */
static uint32_t empty_parts_needed(const lk_gbnf *g, const lk_gbnf_term *term)
{
    uint32_t count = 0;
    switch (term->kind) {
    case LK_GBNF_TEXT:
        return term->count ? NEVER : 0;
    case LK_GBNF_SET:
        return NEVER;
    case LK_GBNF_REPEAT:
        return term->min > 0;
    case LK_GBNF_SEQUENCE:
        for (uint32_t child = term->child; child; child = g->terms[child].sibling)
            count++;
        return count;
    default:
        return 1;
    }
}

/* Makes a term wait for the parts that it can start with. */
static void await_first_parts(const lk_gbnf *g, progress *all, uint32_t index)
{
    const lk_gbnf_term *term = &g->terms[index];
    uint32_t last = term->kind == LK_GBNF_REPEAT && !term->max ? 0 : term->child;
    for (uint32_t child = term->child; child; child = g->terms[child].sibling) {
        all[child].is_awaited = 0;
        if (term->kind == LK_GBNF_SEQUENCE && !all[child].is_nullable)
            last = child;
    }
    all[index].waiting = term->kind == LK_GBNF_REFERENCE;
    for (; last; last = g->terms[last].sibling, all[index].waiting++)
        all[last].is_awaited = 1;
}

/* From an unsettled rule, follows unsettled parts until a rule comes up again. */
static uint32_t find_cycle(const lk_gbnf *g, progress *all, uint32_t index)
{
    while (!all[index].is_visited) {
        all[index].is_visited = 1;
        const lk_gbnf_term *term = &g->terms[index];
        index = term->kind == LK_GBNF_REFERENCE ? term->rule : term->child;
        while (term->kind != LK_GBNF_REFERENCE && !(all[index].is_awaited && all[index].waiting))
            index = g->terms[index].sibling;
    }
    return index;
}

static lk_status check(const lk_gbnf *g, progress *all, uint32_t *queue)
{
    for (uint32_t i = 1; i < g->count; i++)
        all[i] = (progress){.waiting = empty_parts_needed(g, &g->terms[i]), .is_awaited = 1};
    settle(g, all, queue);
    for (uint32_t i = 1; i < g->count; i++)
        all[i].is_nullable = !all[i].waiting;
    for (uint32_t i = 1; i < g->count; i++)
        await_first_parts(g, all, i);
    settle(g, all, queue);

    for (uint32_t i = 1; i < g->count; i++) {
        if (g->terms[i].kind != LK_GBNF_RULE || !all[i].waiting)
            continue;
        const lk_span name = lk_gbnf_name(g, find_cycle(g, all, i));
        return lk_fail(LK_ERR_UNSUPPORTED,
                       "the grammar has left recursion, which is not supported: the rule '%.*s' "
                       "can start with itself; use a repeat, as in x (\"+\" x)*",
                       LK_QUOTE(name));
    }
    return LK_OK;
}

lk_status lk_gbnf_check_recursion(const lk_gbnf *grammar)
{
    progress *all = lk_alloc(grammar->count, sizeof *all);
    uint32_t *queue = all ? lk_alloc(grammar->count, sizeof *queue) : NULL;
    const lk_status status = queue ? check(grammar, all, queue) : LK_ERR_MEMORY;
    free(all);
    free(queue);
    return status;
}
