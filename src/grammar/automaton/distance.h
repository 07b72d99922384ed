/* *Distances*: how many tokens lead from a node to the end of its rule. A guard allows a token only
 * if the sum of the distances along the stack after it fits the tokens that are left.
 *
 * A distance need not be the least, but it is safe: from a sum above 0, some token leads to a lower
 * one. Each is counted when it is first asked for, and does not depend on what was asked before. */
#ifndef LK_GRAMMAR_AUTOMATON_DISTANCE_H
#define LK_GRAMMAR_AUTOMATON_DISTANCE_H

#include "base/map.h"
#include "grammar/automaton/shortest.h"

/* Set the first three fields, which are borrowed, and zero the others. */
typedef struct lk_distances {
    const lk_nfa *nfa;
    const lk_vocabulary *vocabulary;
    const lk_shortest *shortest;

    uint32_t *along; /* [nodes]: along the shortest path, or 0 if that is not known yet */
    uint32_t *exact; /* [nodes], if there are no calls: lk_count_exactly()'s */
    int is_exact;    /* that search got everywhere */
    lk_map spans;    /* from a repeated rule to its place in `span_sets` */
    uint64_t *span_sets;
    size_t span_capacity;
    lk_ids pending;
} lk_distances;

void lk_distances_free(lk_distances *distances);

lk_status lk_distance_of_node(lk_distances *distances, lk_node node, uint32_t *tokens);

/* A token may spell several turns of a repeated rule, but only from its *head*: the byte node that
 * begins its shortest path, behind tail calls at most. LK_NFA_DEAD if it has none. */
lk_node lk_head_of(const lk_distances *distances, lk_node rule);

/* The turns that follow the current one. Unless that is at its head, the next is counted alone. */
lk_status lk_distance_of_turns(lk_distances *distances, lk_node rule, uint32_t turns, int at_head,
                               uint32_t *tokens);

#endif
