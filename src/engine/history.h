/* What the device needs of a sample's history. Penalties need only how often each token has come,
 * so the host counts tokens as they grow old. A step then takes the counts and the last few tokens,
 * and its cost does not grow with the length of the text. */
#ifndef LK_ENGINE_HISTORY_H
#define LK_ENGINE_HISTORY_H

#include "base/map.h"
#include "rules/sequence.h"

/* Zeroed, it has dropped nothing. */
typedef struct lk_history {
    size_t dropped; /* the first tokens, which the device does not get */
    lk_token_count *counts;
    size_t count_room;
    lk_map places; /* by id: one more than its index in `counts` */
} lk_history;

/* Drops and counts all of ids[count] that nothing reads one by one. Their start is the history of
 * `params`, the prompt. A failure loses nothing. */
lk_status lk_history_update(lk_history *history, const lk_sample_params *params, const int32_t *ids,
                            size_t count);

/* Takes the dropped tokens out of a sequence's lengths. */
void lk_history_shorten(const lk_history *history, lk_sequence *sequence);

void lk_history_clear(lk_history *history);

#endif
