/* A graph-structured stack, interned. A *stack* is the set of frames to which a rule may return,
 * and each frame names the stack below it. All calls of one rule at one place in the text share a
 * stack, as in Earley's parser, so ambiguity does not multiply states. */
#ifndef LK_GRAMMAR_AUTOMATON_STACKS_H
#define LK_GRAMMAR_AUTOMATON_STACKS_H

#include "grammar/automaton/distance.h"
#include "grammar/automaton/lists.h"

typedef uint32_t lk_call_stack; /* above that of each stack below it */

#define LK_STACK_EMPTY 0u

/* If `count` is 0, the text goes on at `node`. Otherwise that node made the call. For a repeat,
 * `count` turns have then begun, and a meter has `count` - 1 ticks left. */
typedef struct lk_frame {
    lk_node node;
    lk_call_stack below;
    uint32_t count;
} lk_frame;

typedef struct lk_stack_data {
    uint32_t bytes;         /* the distance to a match in tokens of one byte */
    uint32_t tokens;        /* in any tokens, if `has_tokens` */
    lk_call_stack base;     /* the nearest that every way down passes: its immediate dominator */
    uint32_t depth;         /* the number of bases down to LK_STACK_EMPTY */
    lk_call_stack survivor; /* lk_stacks_collect()'s */
    uint8_t has_tokens, is_metered, needs_turns;
} lk_stack_data;

typedef struct lk_frames {
    lk_frame *at;
    size_t count, capacity;
} lk_frames;

static inline lk_status lk_frames_add(lk_frames *frames, lk_frame frame)
{
    if (frames->count == frames->capacity)
        LK_TRY(lk_reserve(&frames->at, &frames->capacity, frames->count + 1, sizeof frame));
    frames->at[frames->count++] = frame;
    return LK_OK;
}

typedef struct lk_stacks {
    lk_distances *distances;
    lk_lists lists;
    lk_stack_data *at;
    size_t capacity;
    uint32_t max_ticks; /* on any shortest path */
    lk_frames scratch;
    lk_ids pending;
} lk_stacks;

/* Free `stacks` even if this fails. It borrows `distances`. */
lk_status lk_stacks_init(lk_stacks *stacks, lk_distances *distances);
void lk_stacks_free(lk_stacks *stacks);

static inline size_t lk_stacks_words(const lk_stacks *stacks)
{
    const size_t each = (sizeof(lk_stack_data) + sizeof(lk_list)) / sizeof(uint32_t) + 1;
    return stacks->lists.word_count + each * stacks->lists.count;
}

static inline size_t lk_stack_size(const lk_stacks *stacks, lk_call_stack stack)
{
    return stacks->lists.at[stack].count / (sizeof(lk_frame) / sizeof(uint32_t));
}

/* The pointer lasts until a stack is added. */
static inline lk_frame *lk_stack_frames(const lk_stacks *stacks, lk_call_stack stack)
{
    return (lk_frame *)lk_lists_words(&stacks->lists, stack);
}

/* The stack of one or more frames, which it reorders. */
lk_status lk_stack_of(lk_stacks *stacks, lk_frame *frames, size_t count, lk_call_stack *stack);

/* A metered stack after a tick, without the frames that have fewer than `needed` ticks left before
 * it. LK_STACK_EMPTY if none remains. */
lk_status lk_stack_tick(lk_stacks *stacks, lk_call_stack stack, uint32_t needed,
                        lk_call_stack *after);

/* The distance to a match in any tokens, from a byte node on a stack. */
lk_status lk_stack_tokens(lk_stacks *stacks, lk_node node, lk_call_stack stack, uint32_t *tokens);

/* The nearest stack that every way down from either passes, which may be one of them. */
lk_call_stack lk_stack_common_base(const lk_stacks *stacks, lk_call_stack a, lk_call_stack b);

/* Copies the part of a stack above `base` onto the empty stack. Counts that no one token can tell
 * apart become equal, in a way that lowers no distance. Each frame uses up one of *steps, and the
 * result is void if that ends at 0. */
lk_status lk_stack_cut(lk_stacks *stacks, lk_call_stack stack, lk_call_stack base, size_t *steps,
                       lk_call_stack *top);

/* Keeps only the stacks whose `survivor` is set and those below them, and calls `renumber` while
 * each old number's `survivor` is the new one. It allocates nothing. */
void lk_stacks_collect(lk_stacks *stacks, void (*renumber)(void *user), void *user);

#endif
