/* The epsilon closure, through calls and returns: from some places in an automaton, to the byte
 * nodes that may come next, each with its stack. */
#ifndef LK_GRAMMAR_AUTOMATON_CLOSURE_H
#define LK_GRAMMAR_AUTOMATON_CLOSURE_H

#include "grammar/automaton/heap.h"
#include "grammar/automaton/stacks.h"

/* How many frames, and how many further stacks at nodes that have one, a closure may meet. Only an
 * ambiguous grammar needs many. */
#define LK_MAX_READINGS 100000

typedef struct lk_item {
    lk_node node;
    lk_call_stack stack;
} lk_item;

typedef struct lk_items {
    lk_item *at;
    size_t count, capacity;
} lk_items;

static inline lk_status lk_items_add(lk_items *items, lk_item item)
{
    if (items->count == items->capacity)
        LK_TRY(lk_reserve(&items->at, &items->capacity, items->count + 1, sizeof item));
    items->at[items->count++] = item;
    return LK_OK;
}

typedef struct lk_visit {
    uint32_t mark;
    lk_call_stack stack;
} lk_visit;

typedef struct lk_closure {
    lk_stacks *stacks;
    lk_items found; /* the result: distinct byte nodes, and LK_NFA_MATCH on the empty stack */

    lk_visit *visits; /* [nodes]: the first stack at each node, if its mark is the current one */
    uint32_t mark;
    lk_map more; /* the other items that were visited */
    lk_items pending, unmerged;
    lk_frames frames, merged;
    lk_heap calls; /* each with its rule and its place in `frames` */
} lk_closure;

/* Free `closure` even if this fails. */
lk_status lk_closure_init(lk_closure *closure, lk_stacks *stacks);
void lk_closure_free(lk_closure *closure);

/* Begin, visit the places to start from, and run. */
void lk_closure_begin(lk_closure *closure);
lk_status lk_closure_visit(lk_closure *closure, lk_item item);
lk_status lk_closure_run(lk_closure *closure);

/* Whether the item has been visited since the beginning. */
int lk_closure_has(const lk_closure *closure, lk_item item);

#endif
