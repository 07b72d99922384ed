/* A text guard whose matches avoid banned phrases and stop strings. */
#ifndef LK_GRAMMAR_COMPOSE_AVOID_H
#define LK_GRAMMAR_COMPOSE_AVOID_H

#include "grammar/compose/phrases.h"

/* Wraps the callbacks of a text guard, and borrows them and the phrases. With `may_stop`, a stop
 * string may follow a match, and no token follows that. In place of start(), which is NULL, there
 * is the function below. */
lk_status lk_avoid_create(const lk_guard_callbacks *guard, const lk_phrases *phrases, int may_stop,
                          lk_guard_callbacks *wrapper);

/* Starts a match after a text that has left the phrases in the state `after`. */
lk_status lk_avoid_start(void *user, lk_phrase_state after, size_t left, void **state);

/* The least `left` with which that succeeds, or LK_NO_SPELLING. */
lk_status lk_avoid_need(void *user, lk_phrase_state after, uint32_t *need);

#endif
