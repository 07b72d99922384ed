/* Checking and copying sampling parameters. */
#ifndef LK_DECODE_PARAMS_H
#define LK_DECODE_PARAMS_H

#include "device/ranges.h"

/* Fills `params` from the caller's struct, and checks it. */
lk_status lk_params_adopt(lk_sample_params *params, const lk_sample_params *given);

/* Replaces LK_SEED_RANDOM. */
lk_status lk_seed_resolve(uint64_t *seed);

/* The 32-bit words that all lists but the history take. */
size_t lk_params_list_words(const lk_sample_params *params);

/* Copies those lists to `words`, and points `params` at the copies. */
void lk_params_move_lists(lk_sample_params *params, int32_t *words);

#endif
