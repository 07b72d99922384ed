/* A lazy DFA, as in RE2: the subset construction runs for a transition when it is first taken. A
 * state is a set of NFA nodes with their stacks, its *members*, and the indentation that may still
 * come before them. There may be no end of such states, so they and their cached masks live in an
 * arena that is flushed when it is full. A failure leaves all that exists as it was. */
#ifndef LK_GRAMMAR_AUTOMATON_DFA_H
#define LK_GRAMMAR_AUTOMATON_DFA_H

#include "grammar/automaton/closure.h"

typedef uint32_t lk_state; /* an offset in the arena */

#define LK_STATE_UNKNOWN 0u
#define LK_STATE_DEAD 1u

#define LK_BEFORE_TEXT UINT32_MAX /* as an indent: decoding would drop a space here */

/* A flush clears the fields from `masks` to the transitions. */
typedef struct lk_state_data {
    uint32_t hash, chain;
    lk_state following;               /* the next state in the arena, or 0 */
    uint32_t count;                   /* of its members */
    uint32_t indent;                  /* how many spaces and tabs may still follow a line break */
    uint32_t declared_distance;       /* the least of the members without LK_ROLE_NAME */
    uint32_t tokens, declared_tokens; /* the two distances in any tokens */
    uint32_t counted;                 /* budget.c: how well those are known */
    uint32_t distance;                /* to a match, in tokens of one byte: 0 if the text may end */
    uint32_t in_name;                 /* some member has LK_ROLE_NAME */
    uint32_t masks, inside[2], comma_tokens; /* arena offsets for masks.c and unique.c, or 0 */
    lk_state after_slice[LK_SLICES];         /* masks.c: the state after any character of a slice */
    lk_state next[];                         /* [class_count], and then the members */
} lk_state_data;

/* A state that outlasts flushes, which renumber it. Pins form a ring. */
typedef struct lk_pin {
    struct lk_pin *before, *after;
    lk_state state;
} lk_pin;

typedef struct lk_dfa {
    lk_nfa nfa;
    const lk_vocabulary *vocabulary;
    lk_shortest *shortest;
    lk_distances distances;
    lk_stacks stacks;
    lk_closure closure;
    /* Byte classes: runs of bytes that no node tells apart, and the first byte of each. */
    uint8_t classes[256], firsts[256];
    size_t class_count;

    uint32_t *arena;
    size_t used, capacity, limit, kept; /* in words; `kept` outlived the last flush */
    uint64_t epoch;                     /* counts the flushes */
    lk_state *buckets;                  /* a hash table of the states, linked by `chain` */
    size_t bucket_count, state_count;
    lk_state first, last; /* in the arena, or 0 */
    lk_pin start;         /* the state before any text, and the head of the ring */
} lk_dfa;

/* Takes over `nfa`, and borrows the vocabulary. Free `dfa` even if this fails, and do not move it.
 * Fails as lk_find_shortest() does. */
lk_status lk_dfa_init(lk_dfa *dfa, lk_nfa *nfa, lk_node start, const lk_vocabulary *vocabulary,
                      size_t cache_bytes);
void lk_dfa_free(lk_dfa *dfa);

/* These pointers last until something is added. */
static inline lk_state_data *lk_dfa_at(const lk_dfa *dfa, lk_state state)
{
    return (lk_state_data *)(dfa->arena + state);
}

static inline lk_item *lk_dfa_members(const lk_dfa *dfa, lk_state state)
{
    return (lk_item *)(lk_dfa_at(dfa, state)->next + dfa->class_count);
}

/* Takes uninitialised words from the arena. */
lk_status lk_dfa_allocate(lk_dfa *dfa, size_t words, uint32_t *offset);

void lk_dfa_pin(lk_dfa *dfa, lk_pin *pin, lk_state state);
void lk_dfa_unpin(lk_pin *pin);

/* Flushes the arena if it is full. Only pinned states and these survive, with new numbers. */
void lk_dfa_flush_if_full(lk_dfa *dfa, lk_state *states, size_t count);

lk_status lk_dfa_find_next(lk_dfa *dfa, lk_state from, uint8_t byte, lk_state *to);

static inline lk_status lk_dfa_step(lk_dfa *dfa, lk_state from, uint8_t byte, lk_state *to)
{
    *to = lk_dfa_at(dfa, from)->next[dfa->classes[byte]];
    return *to == LK_STATE_UNKNOWN ? lk_dfa_find_next(dfa, from, byte, to) : LK_OK;
}

/* The one byte that can follow, or -1 if there are several or the text may end. */
int lk_dfa_only_byte(const lk_dfa *dfa, lk_state state);

/* A distance to a match in tokens, to compare with `limit`. The count of one-byte tokens is at hand
 * and never too low, so the better one is worked out only if that is above the limit. The second
 * function leaves out the members in open names. Either may add states. */
lk_status lk_dfa_distance(lk_dfa *dfa, lk_state state, uint32_t limit, uint32_t *distance);
lk_status lk_dfa_declared_distance(lk_dfa *dfa, lk_state state, uint32_t limit, uint32_t *distance);

/* The nearest stack that lies below all members, or is theirs. */
lk_call_stack lk_dfa_base(const lk_dfa *dfa, lk_state state);

/* The state with its stacks cut off at such a base, as lk_stack_cut() does it, so that a match is a
 * return to the base. LK_STATE_DEAD if the stacks above the base are too large to bother. */
lk_status lk_dfa_cut(lk_dfa *dfa, lk_state state, lk_call_stack base, lk_state *top);

/* The state after a return to the frames of `stack`. */
lk_status lk_dfa_return(lk_dfa *dfa, lk_call_stack stack, lk_state *state);

#endif
