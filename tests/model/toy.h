/* A model of callbacks, whose logits are a hash of all that a row has seen. */
#ifndef TESTS_MODEL_TOY_H
#define TESTS_MODEL_TOY_H

#include "support/check.h"
#include "support/random.h"

#include <logitkit/logitkit.h>

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))

enum { VOCAB = 50, CONTEXT = 30, MAX_ROWS = 256, POISON = 49 };

typedef struct toy_row {
    int32_t tokens[CONTEXT];
    size_t count, prefix;
} toy_row;

typedef void toy_fn(const int32_t *tokens, size_t count, float logits[VOCAB]);

/* The token POISON is never chosen, and makes a NaN when it is fed. */
toy_fn toy_hash;

typedef struct toy {
    toy_fn *logits_of; /* toy_hash, unless a test replaces it */
    toy_row rows[MAX_ROWS];
    float logits[MAX_ROWS][VOCAB];
    size_t inputs; /* stepped so far */
    size_t most_rows;
    lk_device *device;
    lk_decoder *decoder;
} toy;

/* cmocka's set-up and tear-down. */
int open_model(void **state);
int close_model(void **state);
#define TOY_TEST(name) cmocka_unit_test_setup_teardown(name, open_model, close_model)

lk_prompt prompt_of(const int32_t *tokens, size_t count);

/* In float64. */
void toy_logprobs(toy_fn *logits_of, const int32_t *tokens, size_t count, double logprobs[VOCAB]);

/* Bit for bit, but for the index and the prompt. */
void expect_same_result(const lk_result *got, const lk_result *want);

#endif
