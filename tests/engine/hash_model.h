/* A model of callbacks in either form, with the toy's logits. It holds the engine to the limits
 * that it states, and fails on request. */
#ifndef TESTS_ENGINE_HASH_MODEL_H
#define TESTS_ENGINE_HASH_MODEL_H

#include "model/toy.h"

enum { HASH_CONTEXT = 100, HASH_ROWS = 12, HASH_INPUTS = 20 };

/* The first form has `prefill` and `step`, and the second has HASH_FEEDS. */
enum { HASH_FEEDS = 1, HASH_TRIMS = 2, HASH_COPIES = 4, HASH_ENCODES = 8 };

typedef struct hash_model hash_model;

/* It lasts as long as the decoder. */
hash_model *hash_model_open(lk_device *device, unsigned abilities, size_t cache_tokens,
                            lk_decoder **decoder);

/* That call of its callbacks from now on fails with LK_ERR_IO, and spoils its rows; 0 is none.
 * Returns what was left of the last such number, which is 0 once that call has come. */
size_t hash_model_fail_at(hash_model *model, size_t call);

#endif
