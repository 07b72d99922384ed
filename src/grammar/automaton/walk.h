/* Finding the tokens that a DFA state allows, without a cache. */
#ifndef LK_GRAMMAR_AUTOMATON_WALK_H
#define LK_GRAMMAR_AUTOMATON_WALK_H

#include "grammar/automaton/dfa.h"

#define LK_WALK_LISTED 1024 /* tokens */
#define LK_WALK_EXITS 2048

/* The same tokens are allowed under every limit from the first distance to below the second. */
typedef struct lk_mask_info {
    uint32_t max_allowed, min_refused; /* the second is LK_FAR if no limit would allow more */
    uint32_t meets_name;               /* the state is in an open name, or some token gets to one */
} lk_mask_info;

typedef struct lk_walk {
    lk_dfa *dfa;
    lk_state *path; /* [2 * (vocabulary->longest + 1)]: path[0] is the state to start from */
    uint32_t *mask; /* the tokens are added to it */
    uint32_t limit; /* the greatest distance that a token may lead to */
    lk_mask_info info;
    const lk_token_slice *slice; /* whose tokens are left out of the walk, or NULL */

    size_t count; /* of the tokens added or removed, or any number from LK_WALK_LISTED on */
    uint32_t listed[LK_WALK_LISTED]; /* those, if there are fewer */

    /* For a state that is cut off its stack: the nodes of the forward trie, in order, at which
     * longer tokens may return. */
    int finds_exits, gave_up; /* it gives up where most tokens would return */
    size_t exit_count;
    uint32_t exits[LK_WALK_EXITS], old_exits[LK_WALK_EXITS];
} lk_walk;

/* Starts a new list of tokens, and new `info`. */
void lk_walk_begin(lk_walk *walk, uint32_t limit, int finds_exits);

/* A state that most tokens soon share with path[0], as a key that may be any but a few soon is just
 * any key. LK_STATE_DEAD if there is none, or if slices make a walk quick anyway. */
lk_status lk_walk_find_similar(lk_walk *walk, lk_state *similar);

/* These may flush the DFA. The first starts from an empty mask. The second turns the mask, exits
 * and `info` of a similar state in path[1] into those of path[0]. The third walks on from the
 * exits, where the state is path[0]. */
lk_status lk_walk_tokens(lk_walk *walk);
lk_status lk_walk_differences(lk_walk *walk);
lk_status lk_walk_exits(lk_walk *walk);

#endif
