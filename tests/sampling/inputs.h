/* Random valid inputs that lean towards the awkward. All of their memory is scratch(). */
#ifndef TESTS_SAMPLING_INPUTS_H
#define TESTS_SAMPLING_INPUTS_H

#include "harness.h"

#define PICK(random, ...) \
    ((const float[]){__VA_ARGS__})[random_below(random, COUNT(((const float[]){__VA_ARGS__})))]

static inline float random_unit(uint64_t *random)
{
    return (float)random_uniform(random);
}

static inline bool one_in(uint64_t *random, size_t n)
{
    return random_below(random, n) == 0;
}

/* Up to `max_rows` rows, fewer if the vocabulary is large. */
lk_logits random_logits(uint64_t *random, size_t max_rows);

/* The same with a given type and shape. */
lk_logits sized_logits(uint64_t *random, lk_type type, size_t rows, size_t vocab);
lk_type random_type(uint64_t *random);

/* Gives the batch new masks, and modes for them. */
void add_masks(uint64_t *random, lk_logits *logits);

/* One seeded entry for each row, whose lists favour the ids that the row is likely to choose. */
lk_sample_params *random_params(uint64_t *random, const lk_logits *logits);

/* Gives `params` new filters and a new draw. Its penalties and lists stay. */
void vary_params(uint64_t *random, size_t vocab, lk_sample_params *params);

/* The rows of `logits` that `order` lists, as a new batch without gaps. */
lk_logits gather_rows(const lk_logits *logits, const size_t *order, size_t count);

/* One f32 row, borrowed. */
lk_logits single_row(const float *values, size_t vocab);

#endif
