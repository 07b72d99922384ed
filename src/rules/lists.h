/* Packs the lists of lk_sample_params (EOS ids, biases, bans) into one array of 32-bit words. */
#ifndef LK_RULES_LISTS_H
#define LK_RULES_LISTS_H

#include "base/memory.h"
#include "rules/sequence.h"

static inline size_t lk_sequences_id_count(const lk_sequences *sequences)
{
    size_t count = 0;
    for (size_t i = 0; i < sequences->count; i++)
        count = lk_add(count, sequences->lengths[i]);
    return count;
}

/* The words that all lists but the history take. */
size_t lk_params_list_words(const lk_sample_params *params);

/* Copies those lists to `words`, and points `params` at the copies. */
void lk_params_move_lists(lk_sample_params *params, int32_t *words);

/* Copies the lists to `words`, which will stand at offset `base` of a batch's token buffer, and
 * returns a sequence that refers to them there. The caller sets its `history` and `max_tokens`. */
lk_sequence lk_sequence_make(lk_sample_params params, int32_t *words, size_t base);

#endif
