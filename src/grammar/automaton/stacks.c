#include "grammar/automaton/stacks.h"

#define FRAME_WORDS (sizeof(lk_frame) / sizeof(uint32_t))

lk_status lk_stacks_init(lk_stacks *s, lk_distances *distances)
{
    *s = (lk_stacks){.distances = distances};
    for (size_t i = 0; i < distances->nfa->count; i++)
        s->max_ticks = (uint32_t)lk_max(s->max_ticks, distances->shortest[i].ticks);
    LK_TRY(lk_reserve(&s->at, &s->capacity, 1, sizeof *s->at));
    s->at[LK_STACK_EMPTY] = (lk_stack_data){.has_tokens = 1};
    return lk_lists_add(&s->lists, NULL, 0, &(lk_call_stack){LK_STACK_EMPTY});
}

void lk_stacks_free(lk_stacks *s)
{
    lk_lists_free(&s->lists);
    free(s->at);
    free(s->scratch.at);
    free(s->pending.data);
}

static const lk_nfa_node *node_of(const lk_stacks *s, const lk_frame *frame)
{
    return &s->distances->nfa->nodes[frame->node];
}

static int is_metered(const lk_stacks *s, const lk_frame *frame)
{
    return frame->count && node_of(s, frame)->kind == LK_NODE_METER;
}

/* What a frame still requires after the return: turns of a repeat, and then a node. */
static uint32_t turns_left(const lk_stacks *s, const lk_frame *frame)
{
    const uint32_t min = node_of(s, frame)->min;
    return frame->count && frame->count < min ? min - frame->count : 0;
}

static lk_node continuation(const lk_stacks *s, const lk_frame *frame)
{
    return frame->count ? node_of(s, frame)->next : frame->node;
}

lk_call_stack lk_stack_common_base(const lk_stacks *s, lk_call_stack a, lk_call_stack b)
{
    while (a != b && a != LK_STACK_EMPTY && b != LK_STACK_EMPTY) {
        if (s->at[a].depth > s->at[b].depth)
            a = s->at[a].base;
        else
            b = s->at[b].base;
    }
    return a == b ? a : LK_STACK_EMPTY;
}

static int compare_frames(const void *first, const void *second)
{
    const lk_frame *a = first, *b = second;
    if (a->node != b->node)
        return a->node < b->node ? -1 : 1;
    if (a->below != b->below)
        return a->below < b->below ? -1 : 1;
    return (a->count > b->count) - (a->count < b->count);
}

/* Sorts the frames, and drops each whose count allows no more than another's. */
static size_t tidy(const lk_stacks *s, lk_frame *frames, size_t count)
{
    size_t kept = 1;
    if (count > 1)
        qsort(frames, count, sizeof *frames, compare_frames);
    for (const lk_frame *frame = frames + 1; frame < frames + count; frame++) {
        lk_frame *last = &frames[kept - 1];
        const lk_nfa_node *node = node_of(s, frame);
        const int is_alike = last->node == frame->node && last->below == frame->below &&
                             !last->count == !frame->count;
        if (is_alike && (node->kind == LK_NODE_METER || node->max == LK_UNBOUNDED))
            *last = *frame;
        else if (!is_alike || (last->count != frame->count && last->count < node->min))
            frames[kept++] = *frame;
    }
    return kept;
}

lk_status lk_stack_of(lk_stacks *s, lk_frame *frames, size_t count, lk_call_stack *stack)
{
    const lk_shortest *shortest = s->distances->shortest;
    const size_t known = s->lists.count;
    count = tidy(s, frames, count);
    LK_TRY(lk_reserve(&s->at, &s->capacity, known + 1, sizeof *s->at));
    LK_TRY(lk_lists_add(&s->lists, (const uint32_t *)frames, count * FRAME_WORDS, stack));
    if (*stack < known)
        return LK_OK;
    lk_stack_data data = {.bytes = LK_FAR, .base = frames[0].below};
    for (const lk_frame *frame = frames; frame < frames + count; frame++) {
        const uint32_t turns =
            lk_distance_times(turns_left(s, frame), shortest[node_of(s, frame)->other].bytes);
        const uint32_t own = lk_distance_add(turns, shortest[continuation(s, frame)].bytes);
        data.bytes = (uint32_t)lk_min(data.bytes, lk_distance_add(own, s->at[frame->below].bytes));
        data.base = lk_stack_common_base(s, data.base, frame->below);
        data.needs_turns = data.needs_turns || turns_left(s, frame);
        data.is_metered = data.is_metered || is_metered(s, frame);
    }
    data.depth = s->at[data.base].depth + 1;
    s->at[*stack] = data;
    return LK_OK;
}

lk_status lk_stack_tick(lk_stacks *s, lk_call_stack stack, uint32_t needed, lk_call_stack *after)
{
    s->scratch.count = 0;
    for (size_t i = 0; i < lk_stack_size(s, stack); i++) {
        lk_frame frame = lk_stack_frames(s, stack)[i];
        if (frame.count-- > needed)
            LK_TRY(lk_frames_add(&s->scratch, frame));
    }
    *after = LK_STACK_EMPTY;
    return s->scratch.count ? lk_stack_of(s, s->scratch.at, s->scratch.count, after) : LK_OK;
}

/* Lowers *least to a frame's distance. The stack below it is counted already. */
static lk_status count_frame(lk_stacks *s, const lk_frame *frame, int at_head, uint32_t *least)
{
    uint32_t turns, rest;
    LK_TRY(lk_distance_of_turns(s->distances, node_of(s, frame)->other, turns_left(s, frame),
                                at_head, &turns));
    LK_TRY(lk_distance_of_node(s->distances, continuation(s, frame), &rest));
    rest = lk_distance_add(rest, s->at[frame->below].tokens);
    *least = (uint32_t)lk_min(*least, lk_distance_add(turns, rest));
    return LK_OK;
}

static lk_status count_tokens(lk_stacks *s, lk_call_stack stack)
{
    uint32_t least = LK_FAR;
    for (size_t i = 0; i < lk_stack_size(s, stack); i++)
        LK_TRY(count_frame(s, &lk_stack_frames(s, stack)[i], 0, &least));
    s->at[stack].tokens = least;
    s->at[stack].has_tokens = 1;
    return LK_OK;
}

/* Counts the stacks below first. They may be too many for recursion. */
static lk_status count_all(lk_stacks *s, lk_call_stack stack)
{
    s->pending.count = 0;
    for (lk_call_stack top = stack; !s->at[stack].has_tokens;) {
        const size_t count = s->pending.count;
        for (size_t i = 0; !s->at[top].has_tokens && i < lk_stack_size(s, top); i++) {
            const lk_call_stack below = lk_stack_frames(s, top)[i].below;
            if (s->at[below].has_tokens)
                continue;
            if (s->pending.count == count)
                LK_TRY(lk_ids_add(&s->pending, (int32_t)top));
            LK_TRY(lk_ids_add(&s->pending, (int32_t)below));
        }
        if (s->pending.count == count && !s->at[top].has_tokens)
            LK_TRY(count_tokens(s, top));
        if (s->pending.count)
            top = (lk_call_stack)s->pending.data[--s->pending.count];
    }
    return LK_OK;
}

lk_status lk_stack_tokens(lk_stacks *s, lk_node node, lk_call_stack stack, uint32_t *tokens)
{
    LK_TRY(count_all(s, stack));
    uint32_t own, below = s->at[stack].tokens;
    for (size_t i = 0; s->at[stack].needs_turns && i < lk_stack_size(s, stack); i++) {
        const lk_frame *frame = &lk_stack_frames(s, stack)[i];
        if (turns_left(s, frame) && lk_head_of(s->distances, node_of(s, frame)->other) == node)
            LK_TRY(count_frame(s, frame, 1, &below));
    }
    LK_TRY(lk_distance_of_node(s->distances, node, &own));
    *tokens = lk_distance_add(own, below);
    return LK_OK;
}

/* A token adds at most its bytes to a count, and one more turn or tick may begin after it. */
static uint32_t typical_count(const lk_stacks *s, const lk_frame *frame)
{
    const lk_nfa_node *node = node_of(s, frame);
    const size_t reach = s->distances->vocabulary->longest + 2;
    if (!frame->count)
        return 0;
    if (node->kind == LK_NODE_METER)
        return (uint32_t)lk_min(frame->count, reach + s->max_ticks);
    if (turns_left(s, frame))
        return turns_left(s, frame) > reach ? 1 : frame->count;
    return node->max - frame->count > reach ? (uint32_t)lk_max(node->min, 1) : frame->count;
}

/* NOLINTNEXTLINE(misc-no-recursion): *steps bounds it. */
lk_status lk_stack_cut(lk_stacks *s, lk_call_stack stack, lk_call_stack base, size_t *steps,
                       lk_call_stack *top)
{
    *top = LK_STACK_EMPTY;
    if (stack == base)
        return LK_OK;
    const size_t first = s->scratch.count, size = lk_stack_size(s, stack);
    lk_status status = LK_OK;
    for (size_t i = 0; i < size && status == LK_OK && *steps && --*steps; i++) {
        lk_frame frame = lk_stack_frames(s, stack)[i];
        frame.count = typical_count(s, &frame);
        status = lk_stack_cut(s, frame.below, base, steps, &frame.below);
        if (status == LK_OK)
            status = lk_frames_add(&s->scratch, frame);
    }
    if (status == LK_OK && *steps)
        status = lk_stack_of(s, s->scratch.at + first, size, top);
    s->scratch.count = first;
    return status;
}

void lk_stacks_collect(lk_stacks *s, void (*renumber)(void *user), void *user)
{
    const lk_call_stack count = (lk_call_stack)s->lists.count;
    for (lk_call_stack stack = count; --stack;)
        for (size_t i = 0; s->at[stack].survivor && i < lk_stack_size(s, stack); i++)
            s->at[lk_stack_frames(s, stack)[i].below].survivor = 1;

    s->at[LK_STACK_EMPTY].survivor = LK_STACK_EMPTY;
    lk_lists_rewind(&s->lists);
    for (lk_call_stack stack = 0; stack < count; stack++) {
        lk_stack_data *data = &s->at[stack];
        if (stack != LK_STACK_EMPTY && !data->survivor)
            continue;
        lk_frame *frames = lk_stack_frames(s, stack);
        const size_t size = lk_stack_size(s, stack);
        for (size_t i = 0; i < size; i++)
            frames[i].below = s->at[frames[i].below].survivor;
        data->base = s->at[data->base].survivor;
        (void)lk_lists_add(&s->lists, (const uint32_t *)frames, size * FRAME_WORDS,
                           &data->survivor);
    }
    renumber(user);
    for (lk_call_stack stack = 1; stack < count; stack++) {
        const lk_call_stack survivor = s->at[stack].survivor;
        s->at[stack].survivor = 0;
        if (survivor)
            s->at[survivor] = s->at[stack];
    }
}
