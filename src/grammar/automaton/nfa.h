/* Thompson NFAs over bytes that call each other: a recursive transition network. A *rule* is any
 * node, and its texts are those that lead from it to LK_NFA_MATCH.
 *
 * They are built backwards: each function takes the node that follows, and returns the node to
 * enter by, so alternatives share their continuation. A failure is kept in `status`, and every
 * later function returns LK_NFA_DEAD: check once, at the end. */
#ifndef LK_GRAMMAR_AUTOMATON_NFA_H
#define LK_GRAMMAR_AUTOMATON_NFA_H

#include "base/memory.h"

#define LK_NFA_MAX_NODES 2000000u /* more is LK_ERR_LIMIT */
#define LK_MAX_INDENT 40          /* spaces and tabs: ten levels of four */
#define LK_UNBOUNDED UINT32_MAX

typedef uint32_t lk_node;

#define LK_NFA_DEAD 0u  /* matches nothing */
#define LK_NFA_MATCH 1u /* the rule returns, or the text may end */

typedef enum lk_node_kind {
    LK_NODE_SPLIT, /* an epsilon move to `next` and to `other` */
    LK_NODE_BYTE,  /* takes a byte from `low` to `high` */
    LK_NODE_CALL,  /* `min` to `max` texts of the rule `other`, and then `next` */
    LK_NODE_METER, /* one text of the rule `other` that passes at most `max` ticks */
    LK_NODE_TICK,  /* an epsilon move to `next` that the meter around it counts */
    LK_NODE_TERM   /* a regex's set or anchor, numbered `other`, that has yet to become bytes */
} lk_node_kind;

/* What JSON needs beyond a regular language. */
typedef enum lk_node_role {
    LK_ROLE_NONE,
    LK_ROLE_BREAK,  /* lk_nfa_space_or_break() */
    LK_ROLE_DETOUR, /* lk_nfa_detour() */
    LK_ROLE_NAME    /* lk_nfa_mark_name() */
} lk_node_role;

typedef struct lk_nfa_node {
    lk_node next, other;
    uint8_t kind, low, high, role;
    uint32_t min, max;
} lk_nfa_node;

typedef struct lk_nfa {
    lk_nfa_node *nodes;
    size_t count, capacity;
    lk_status status;
    int has_names;      /* some node has LK_ROLE_NAME */
    size_t regex_steps; /* the work that its regexes have taken, which is limited too */
    int has_calls;
} lk_nfa;

/* The bytes around `byte` that all the nodes so far treat alike, so that one step of a subset
 * construction serves them all. */
typedef struct lk_byte_run {
    uint8_t byte, low, high;
} lk_byte_run;

/* Whether the run's byte is from `low` to `high`. Narrows the run to the bytes that agree. */
static inline int lk_run_is_within(lk_byte_run *run, uint8_t low, uint8_t high)
{
    if (high < run->byte) {
        run->low = (uint8_t)lk_max(run->low, high + 1u);
        return 0;
    }
    if (low > run->byte) {
        run->high = (uint8_t)lk_min(run->high, low - 1u);
        return 0;
    }
    run->low = (uint8_t)lk_max(run->low, low);
    run->high = (uint8_t)lk_min(run->high, high);
    return 1;
}

static inline int lk_node_calls(const lk_nfa_node *node)
{
    return node->kind == LK_NODE_CALL || node->kind == LK_NODE_METER;
}

void lk_nfa_init(lk_nfa *nfa);
void lk_nfa_free(lk_nfa *nfa);

lk_node lk_nfa_add(lk_nfa *nfa, lk_nfa_node node);
lk_node lk_nfa_range(lk_nfa *nfa, uint8_t low, uint8_t high, lk_node next);
lk_node lk_nfa_text(lk_nfa *nfa, const char *text, size_t size, lk_node next);
lk_node lk_nfa_either(lk_nfa *nfa, lk_node first, lk_node second); /* free if one is dead */

/* A space, or a line break and up to LK_MAX_INDENT spaces and tabs. It is one node, as the DFA
 * counts the indentation. Where it may come next, no other node may take white space, nor may one
 * after it. */
lk_node lk_nfa_space_or_break(lk_nfa *nfa, lk_node next);

/* An epsilon move that the text may take, but that distances to a match ignore. So another path
 * must lead to a match from wherever this one starts. Each open name that could be a duplicate is
 * behind one, as the automaton cannot tell whether an unused name is left. */
lk_node lk_nfa_detour(lk_nfa *nfa, lk_node next);

/* The nodes from number `first` on spell an *open name* with its quotes: an object's key that the
 * schema does not list, as with additionalProperties. unique.h keeps it from repeating. */
void lk_nfa_mark_name(lk_nfa *nfa, size_t first);

/* For loops: a node that leads nowhere until it is patched, which can be done twice. */
lk_node lk_nfa_hole(lk_nfa *nfa);
void lk_nfa_patch(lk_nfa *nfa, lk_node hole, lk_node target);

/* One text of `rule`, which may be a hole that is patched later: that is how a rule calls itself.
 * Rules may be ambiguous, and may match the empty text or nothing, but not be left-recursive. A
 * call that is followed by LK_NFA_MATCH takes no room on the stack. Masks are cached by rule, so
 * what takes most tokens, as a string does, is best built once and called. */
lk_node lk_nfa_call(lk_nfa *nfa, lk_node rule, lk_node next);

/* `min` to `max` texts of `rule`, in one node: the stack counts them. */
lk_node lk_nfa_count(lk_nfa *nfa, lk_node rule, uint32_t min, uint32_t max, lk_node next);

/* A limit on a length that no repeat expresses. The text of a metered rule passes at most `max`
 * ticks, which are nodes of that rule itself and of no other. Each stands before what it counts,
 * which takes a byte at least and has one continuation. */
lk_node lk_nfa_meter(lk_nfa *nfa, lk_node rule, uint32_t max, lk_node next);
lk_node lk_nfa_tick(lk_nfa *nfa, lk_node next);

/* A piece that is built once and copied: the nodes after the hole `exit`, up to `end`. */
typedef struct lk_nfa_piece {
    lk_node entry, exit, end;
} lk_nfa_piece;

lk_node lk_nfa_copy(lk_nfa *nfa, lk_nfa_piece piece, lk_node next);

/* `min` to `max` turns of a piece that has not been used yet. It is copied, unless that takes many
 * nodes and it may be counted as a rule. */
lk_node lk_nfa_repeat_piece(lk_nfa *nfa, lk_nfa_piece piece, uint32_t min, uint32_t max,
                            int may_count, lk_node next);

typedef lk_node lk_nfa_builder(lk_nfa *nfa, void *user, lk_node next);

/* The same of what `build` makes, which is called at most once. */
lk_node lk_nfa_repeat(lk_nfa *nfa, lk_nfa_builder *build, void *user, uint32_t min, uint32_t max,
                      lk_node next);

#endif
