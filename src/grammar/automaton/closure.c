/* First all returns are followed. Calls wait, and are then made in the order of their rules' ranks,
 * so that each rule is entered once, with the frames of all its callers. Nothing returns from those
 * calls: a rule that matches the empty text is stepped over instead, as Aycock and Horspool do. */
#include "grammar/automaton/closure.h"

lk_status lk_closure_init(lk_closure *c, lk_stacks *stacks)
{
    *c = (lk_closure){.stacks = stacks};
    c->visits = lk_alloc(stacks->distances->nfa->count, sizeof *c->visits);
    return c->visits ? LK_OK : LK_ERR_MEMORY;
}

void lk_closure_free(lk_closure *c)
{
    free(c->found.at);
    free(c->unmerged.at);
    free(c->visits);
    free(c->more.buckets);
    free(c->pending.at);
    free(c->frames.at);
    free(c->merged.at);
    free(c->calls.entries);
}

void lk_closure_begin(lk_closure *c)
{
    if (!++c->mark) {
        memset(c->visits, 0, c->stacks->distances->nfa->count * sizeof *c->visits);
        c->mark = 1;
    }
    if (c->more.count && c->more.capacity > 16 * c->more.count + 64) {
        free(c->more.buckets); /* or clearing it would take most of the time */
        c->more = (lk_map){0};
    } else if (c->more.count) {
        memset(c->more.buckets, 0, c->more.capacity * sizeof *c->more.buckets);
    }
    c->more.count = c->found.count = c->pending.count = c->frames.count = c->calls.count = 0;
}

int lk_closure_has(const lk_closure *c, lk_item item)
{
    const lk_visit *visit = &c->visits[item.node];
    return visit->mark == c->mark &&
           (visit->stack == item.stack || lk_map_find(&c->more, item.node, item.stack));
}

static lk_status check_readings(size_t count)
{
    if (count < LK_MAX_READINGS)
        return LK_OK;
    return lk_fail(LK_ERR_LIMIT, "the guard is too ambiguous: the text has over %d readings here",
                   LK_MAX_READINGS);
}

lk_status lk_closure_visit(lk_closure *c, lk_item item)
{
    if (item.node == LK_NFA_DEAD || lk_closure_has(c, item))
        return LK_OK;
    lk_visit *visit = &c->visits[item.node];
    if (visit->mark == c->mark) {
        lk_map_entry *entry;
        LK_TRY(check_readings(c->more.count));
        LK_TRY(lk_map_add(&c->more, item.node, item.stack, &entry));
    } else {
        *visit = (lk_visit){c->mark, item.stack};
    }
    const int waits = c->stacks->distances->nfa->nodes[item.node].kind == LK_NODE_BYTE &&
                      (item.node != LK_NFA_MATCH || item.stack == LK_STACK_EMPTY);
    return lk_items_add(waits ? &c->found : &c->pending, item);
}

static lk_status add_call(lk_closure *c, lk_node rule, lk_frame frame)
{
    const uint32_t rank = c->stacks->distances->shortest[rule].rank;
    LK_TRY(check_readings(c->frames.count));
    LK_TRY(lk_frames_add(&c->frames, frame));
    return lk_heap_push(&c->calls, (lk_heap_entry){~rank, rule, (uint32_t)c->frames.count - 1});
}

/* A repeat that has finished `turns`: it may end, or begin another. Its last turn is a plain call,
 * and if nothing follows that, the rule returns to the caller's own frames. */
static lk_status take_turn(lk_closure *c, lk_node index, uint32_t turns, lk_call_stack below)
{
    const lk_stacks *stacks = c->stacks;
    const lk_nfa_node *node = &stacks->distances->nfa->nodes[index];
    if (turns >= node->min)
        LK_TRY(lk_closure_visit(c, (lk_item){node->next, below}));
    if (node->max == LK_UNBOUNDED)
        turns = (uint32_t)lk_min(turns, lk_max(node->min, 1) - 1);
    if (node->max == LK_UNBOUNDED || turns + 1 < node->max)
        return add_call(c, node->other, (lk_frame){index, below, turns + 1});
    if (node->next == LK_NFA_MATCH && below != LK_STACK_EMPTY) {
        for (size_t i = 0; i < lk_stack_size(stacks, below); i++)
            LK_TRY(add_call(c, node->other, lk_stack_frames(stacks, below)[i]));
        return LK_OK;
    }
    return add_call(c, node->other, (lk_frame){node->next, below, 0});
}

static lk_status take_returns(lk_closure *c, lk_call_stack stack)
{
    const lk_nfa_node *nodes = c->stacks->distances->nfa->nodes;
    for (size_t i = 0; i < lk_stack_size(c->stacks, stack); i++) {
        const lk_frame frame = lk_stack_frames(c->stacks, stack)[i];
        if (!frame.count)
            LK_TRY(lk_closure_visit(c, (lk_item){frame.node, frame.below}));
        else if (nodes[frame.node].kind == LK_NODE_METER)
            LK_TRY(lk_closure_visit(c, (lk_item){nodes[frame.node].next, frame.below}));
        else
            LK_TRY(take_turn(c, frame.node, frame.count, frame.below));
    }
    return LK_OK;
}

static lk_status follow(lk_closure *c, lk_item item, int returns)
{
    const lk_distances *distances = c->stacks->distances;
    const lk_nfa_node *node = &distances->nfa->nodes[item.node];
    lk_item next = {node->next, item.stack};
    switch (node->kind) {
    case LK_NODE_SPLIT:
        LK_TRY(lk_closure_visit(c, next));
        return lk_closure_visit(c, (lk_item){node->other, item.stack});
    case LK_NODE_CALL:
        return take_turn(c, item.node, 0, item.stack);
    case LK_NODE_METER:
        LK_TRY(add_call(c, node->other, (lk_frame){item.node, item.stack, node->max + 1}));
        return node->min ? LK_OK : lk_closure_visit(c, next);
    case LK_NODE_TICK:
        LK_TRY(lk_stack_tick(c->stacks, item.stack, distances->shortest[item.node].ticks,
                             &next.stack));
        return next.stack == LK_STACK_EMPTY ? LK_OK : lk_closure_visit(c, next);
    default: /* LK_NFA_MATCH */
        return returns ? take_returns(c, item.stack) : LK_OK;
    }
}

static lk_status follow_all(lk_closure *c)
{
    for (int returns = 1;; returns = 0) {
        while (c->pending.count)
            LK_TRY(follow(c, c->pending.at[--c->pending.count], returns));
        if (!c->calls.count)
            return LK_OK;
        lk_item entry = {.node = c->calls.entries[0].first};
        for (c->merged.count = 0; c->calls.count && c->calls.entries[0].first == entry.node;)
            LK_TRY(lk_frames_add(&c->merged, c->frames.at[lk_heap_pop(&c->calls).second]));
        LK_TRY(lk_stack_of(c->stacks, c->merged.at, c->merged.count, &entry.stack));
        LK_TRY(lk_closure_visit(c, entry));
    }
}

static int compare_items(const void *first, const void *second)
{
    const lk_item *a = first, *b = second;
    if (a->node != b->node)
        return a->node < b->node ? -1 : 1;
    return (a->stack > b->stack) - (a->stack < b->stack);
}

static int have_same_stacks(const lk_item *a, const lk_item *b, size_t count)
{
    while (count && a[count - 1].stack == b[count - 1].stack)
        count--;
    return !count;
}

static lk_status unite(lk_closure *c, const lk_item *items, size_t count, lk_call_stack *stack)
{
    c->merged.count = 0;
    for (const lk_item *item = items; item < items + count; item++) {
        LK_TRY(check_readings(c->merged.count));
        for (size_t i = 0; i < lk_stack_size(c->stacks, item->stack); i++)
            LK_TRY(lk_frames_add(&c->merged, lk_stack_frames(c->stacks, item->stack)[i]));
    }
    return lk_stack_of(c->stacks, c->merged.at, c->merged.count, stack);
}

/* Gives each node one stack with all its frames, so that a state does not remember where each of
 * its readings began. The empty stack has no frame to give, and stays apart. */
static lk_status merge_found(lk_closure *c)
{
    const lk_items found = c->found;
    qsort(found.at, found.count, sizeof *found.at, compare_items);
    c->found = c->unmerged;
    c->unmerged = found;
    lk_closure_begin(c);
    lk_call_stack stack = LK_STACK_EMPTY;
    for (size_t i = 0, count, last = 0; i < found.count; i += count, last = count) {
        const lk_item *items = found.at + i;
        for (count = 1; items->stack != LK_STACK_EMPTY && i + count < found.count &&
                        items[count].node == items->node;)
            count++;
        if (count == 1)
            stack = items->stack;
        else if (count != last || !have_same_stacks(items, items - last, count))
            LK_TRY(unite(c, items, count, &stack));
        LK_TRY(lk_closure_visit(c, (lk_item){items->node, stack}));
    }
    return LK_OK;
}

lk_status lk_closure_run(lk_closure *c)
{
    LK_TRY(follow_all(c));
    return c->more.count && c->found.count ? merge_found(c) : LK_OK;
}
