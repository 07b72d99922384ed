/* A guard's automaton run together with that of the phrases. Their product has dead ends, and no
 * distances. So a state of it counts as live only with a *witness*: tokens that lead from it to a
 * match, past all phrases. Its witness is a function of the state alone. */
#ifndef LK_GRAMMAR_COMPOSE_WITNESS_H
#define LK_GRAMMAR_COMPOSE_WITNESS_H

#include "base/map.h"
#include "grammar/automaton/dfa.h"
#include "grammar/automaton/heap.h"
#include "grammar/compose/phrases.h"
#include "grammar/compose/spelling.h"

#define LK_MAX_WITNESS 65536 /* bytes: a state that is further from a match has none */

/* The text has left the guard for a stop string once `state` is dead and `stop` is not the root. */
typedef struct lk_pair {
    lk_state state;
    lk_phrase_state phrase;
    lk_phrase_state stop; /* the start of a stop string that has come after a match */
} lk_pair;

static inline int lk_pair_is_dead(lk_pair pair)
{
    return pair.state == LK_STATE_DEAD && pair.stop == LK_PHRASE_ROOT;
}

static inline uint32_t lk_pair_phrases(lk_pair pair)
{
    return (uint32_t)pair.phrase << 16 | pair.stop;
}

static inline int lk_pair_equals(lk_pair a, lk_pair b)
{
    return a.state == b.state && lk_pair_phrases(a) == lk_pair_phrases(b);
}

typedef struct lk_witnesses {
    lk_dfa *dfa;
    const lk_phrases *phrases;
    int may_stop;       /* a stop string may follow a match; or else it is banned */
    uint8_t order[256]; /* the bytes that tokens have, as they are tried */
    size_t order_count;

    lk_map index; /* from a pair to its node */
    struct lk_pair_node *nodes;
    size_t node_capacity;
    uint32_t search; /* the number of the latest */

    lk_heap heap;
    lk_ids way; /* nodes, in the order of a witness's bytes */
    lk_bytes text;
    lk_spelling_step *steps;
    size_t step_capacity;
} lk_witnesses;

void lk_witnesses_init(lk_witnesses *w, lk_dfa *dfa, const lk_phrases *phrases, int may_stop);
void lk_witnesses_free(lk_witnesses *w);

/* Forgets all pairs. Call it after the DFA has been flushed, which nothing here does. */
void lk_witnesses_clear(lk_witnesses *w);

/* A stop string is whole. What follows it is no part of the text. */
static inline int lk_pair_has_stopped(const lk_witnesses *w, lk_pair pair)
{
    return w->phrases->nodes[pair.stop].stop_size != 0;
}

static inline int lk_pair_is_too_far(const lk_witnesses *w, lk_pair pair)
{
    const uint32_t bytes =
        pair.state == LK_STATE_DEAD ? 0 : lk_dfa_at(w->dfa, pair.state)->distance;
    return bytes != LK_FAR && bytes > LK_MAX_WITNESS;
}

lk_status lk_pair_step_slowly(const lk_witnesses *w, uint8_t byte, lk_pair *pair);

/* Takes one byte from a pair that is not dead. */
static inline lk_status lk_pair_step(const lk_witnesses *w, uint8_t byte, lk_pair *pair)
{
    const lk_phrase_state phrase = lk_phrases_step(w->phrases, pair->phrase, byte);
    if (phrase != LK_PHRASE_ROOT || pair->stop != LK_PHRASE_ROOT)
        return lk_pair_step_slowly(w, byte, pair);
    pair->phrase = phrase;
    return lk_dfa_step(w->dfa, pair->state, byte, &pair->state);
}

typedef struct lk_witness {
    uint32_t count; /* of its tokens, or LK_NO_SPELLING if none was found */
    /* Its first token, if the rest of it is the witness of the pair after that; or else -1. */
    int32_t first;
    int has_few_names; /* it starts in an open name that has few ways to go on */
} lk_witness;

lk_status lk_witness_find(lk_witnesses *w, lk_pair pair, lk_witness *witness);

/* Adds the bytes of the witness of a pair that has one. */
lk_status lk_witness_add_text(lk_witnesses *w, lk_pair pair, lk_bytes *text);

#endif
