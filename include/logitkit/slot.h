/* Slots: sampling for servers. A slot holds one sequence's parameters, history and generator, and
 * shares nothing with other slots, so they come and go in any order. */
#ifndef LOGITKIT_SLOT_H
#define LOGITKIT_SLOT_H

#include "sample.h"

LK_BEGIN_DECLS

typedef struct lk_slot lk_slot;

/* Copies `params` and all that it points to. For a new sequence, give the prompt as the history and
 * its length as prompt_count. LK_SEED_RANDOM is replaced by a seed, once. */
LK_API lk_status lk_slot_open(const lk_sample_params *params, lk_slot **slot);

/* Opens a copy of `parent` that draws from another stream from here on. */
LK_API lk_status lk_slot_fork(const lk_slot *parent, uint32_t stream, lk_slot **slot);

LK_API void lk_slot_close(lk_slot *slot);

/* The slot as it stands, with its seed, history and position. Valid until the slot next changes.
 * Opening a slot from an edited copy continues the sequence under other parameters. */
LK_API const lk_sample_params *lk_slot_params(const lk_slot *slot);

/* Replaces the seed, which may be LK_SEED_RANDOM, and the stream. History and position stay. */
LK_API lk_status lk_slot_seed(lk_slot *slot, uint64_t seed, uint32_t stream);

/* Records tokens that were generated elsewhere, as if the slot had chosen them. */
LK_API lk_status lk_slot_append(lk_slot *slot, const int32_t *tokens, size_t count);

/* Forgets the last `count` generated tokens; the same logits then yield them again. */
LK_API lk_status lk_slot_rewind(lk_slot *slot, size_t count);

/* As lk_sample_batch(), with slots[row] in place of parameters. Each token is appended to its slot;
 * a row that fails leaves its slot as it was. No slot may stand in the list twice. A history's room
 * doubles when it is full; nothing else is allocated. */
LK_API lk_status lk_sample_slots(lk_sampler *sampler, const lk_logits *logits,
                                 lk_slot *const *slots, const lk_sample_output *output);

LK_END_DECLS
#endif
