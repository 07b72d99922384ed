#ifndef TESTS_LLAMA_HARNESS_H
#define TESTS_LLAMA_HARNESS_H

#include "support/check.h"
#include "support/random.h"

#include <logitkit/llama_cpp.h>

extern const char *model_path;
extern struct llama_model *model;
extern const struct llama_vocab *vocab;
extern size_t tokens; /* of the vocabulary */

/* With an f32 cache and plain attention, so that it rounds as little as the runtime. */
struct llama_context_params context_params(uint32_t sequences, uint32_t cells, bool unified);
struct llama_context *open_context(uint32_t sequences, uint32_t cells, bool unified);

struct llama_sampler *create(const lk_sample_params *params, uint32_t flags);

/* The caller frees what these two return. */
float *random_logits(uint64_t *random);
llama_token_data_array list_of(const float *logits);

/* What the sampler selects, without accepting it. */
llama_token choose(struct llama_sampler *sampler, const float *logits);

/* They return the number of failures. */
int run_batching_tests(void);
int run_convention_tests(void);
int run_decoder_tests(void);
int run_sampler_tests(void);

#endif
