/* What the generation loop asks of a guarded sequence, beyond the public calls. */
#ifndef LK_GUARD_STATE_H
#define LK_GUARD_STATE_H

#include <logitkit/guard.h>

/* Whether any of its guards tells texts apart, and if so the text's hash. */
int lk_guard_text_hash(const lk_guard_state *state, uint64_t *hash);

/* Whether the text is complete with no token left to take, not even an EOS. */
lk_status lk_guard_check_complete(lk_guard_state *state, int *complete);

#endif
