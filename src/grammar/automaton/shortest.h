/* What one pass over an NFA learns of each node, mostly from a shortest path to its rule's end. */
#ifndef LK_GRAMMAR_AUTOMATON_SHORTEST_H
#define LK_GRAMMAR_AUTOMATON_SHORTEST_H

#include "grammar/automaton/nfa.h"
#include "grammar/automaton/vocabulary.h"

#define LK_FAR UINT32_MAX /* the distance of what reaches no match */

/* Sums and multiples of distances. Only LK_FAR leads to LK_FAR. */
static inline uint32_t lk_distance_add(uint32_t a, uint32_t b)
{
    return a == LK_FAR || b == LK_FAR ? LK_FAR : (uint32_t)lk_min(lk_add(a, b), LK_FAR - 1);
}

static inline uint32_t lk_distance_times(uint32_t count, uint32_t distance)
{
    return count && distance == LK_FAR ? LK_FAR
                                       : (uint32_t)lk_min(lk_mul(count, distance), LK_FAR - 1);
}

typedef struct lk_shortest {
    /* The path's first byte node or call that takes text, or else LK_NFA_MATCH: the node then
     * matches the empty text. LK_NFA_DEAD if every path has a detour, or there is none. */
    lk_node via;
    uint32_t bytes; /* its length, or LK_FAR unless each of its bytes is a token */
    uint32_t ticks; /* that it passes */
    uint32_t rank; /* of a rule: above that of each rule which it can call before it takes a byte */
} lk_shortest;

/* The reversed edges: the nodes that name node n are sources[starts[n]] up to starts[n + 1]. */
typedef struct lk_reversed {
    uint32_t *starts;
    lk_node *sources;
} lk_reversed;

/* Free it even if this fails. */
lk_status lk_reversed_init(lk_reversed *reversed, const lk_nfa *nfa);
void lk_reversed_free(lk_reversed *reversed);

/* Fills a zeroed shortest[nfa->count]. It cuts off the nodes that reach no end, or only by a byte
 * that no token has, and lets a rule that matches the empty text be repeated 0 times.
 * LK_ERR_EMPTY: nothing is left of `start`. LK_ERR_UNSUPPORTED: left recursion. */
lk_status lk_find_shortest(lk_nfa *nfa, const lk_vocabulary *vocabulary, lk_node start,
                           lk_shortest *shortest);

#endif
