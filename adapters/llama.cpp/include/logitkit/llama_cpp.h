/* logitkit in llama.cpp: a sampler, and a decoder for batching, beams and guards. Link
 * liblogitkit-llama. docs/llama-cpp.md has examples. */
#ifndef LOGITKIT_LLAMA_CPP_H
#define LOGITKIT_LLAMA_CPP_H

#include <logitkit/engine.h>
#include <logitkit/text_guard.h>

#include <llama.h>

LK_BEGIN_DECLS

/* ---- Sampling ---- */

/* The order of llama.cpp's own chain: penalties, exactly top-k, typical-p, top-p, min-p, and only
 * then the temperature. As there, min_keep does not widen top-k, and the frequency and presence
 * penalties count the prompt. Without it the rules are those of sample.h. */
#define LK_LLAMA_TEMPERATURE_LAST 1u

/* Makes a sampler for one sequence, which stands at the end of a chain, in place of all from the
 * penalties to `dist`. Free it as any other. `params` are copied as by lk_slot_open().
 *
 * llama.cpp's values mean what they do there: the seed LLAMA_DEFAULT_SEED is random, and a min_keep
 * of 0 is off. A minimum length holds back every
 * token of llama_vocab_is_eog(), beside `eos_ids`. The model's suppressed tokens are banned.
 *
 * Tokens that it accepts before it first chooses are the prompt. Later ones count as generated.
 * Without a seed, a clone that is made before that first choice gets a random seed of its own. Any
 * other clone chooses what the original would. */
LK_API lk_status lk_llama_sampler_create(const struct llama_vocab *vocab,
                                         const lk_sample_params *params, uint32_t flags,
                                         struct llama_sampler **sampler);

/* As llama_sampler_sample() on such a sampler alone, with the same token, but straight from
 * llama_get_logits_ith(context, index). On failure *token is -1, and nothing is accepted. */
LK_API lk_status lk_llama_sample(struct llama_sampler *sampler, struct llama_context *context,
                                 int32_t index, llama_token *token);

/* A chain cannot fail, so a sampler that has nothing to choose selects an end token, or
 * LLAMA_TOKEN_NULL if the model has none. This returns the latest such failure, once. */
LK_API lk_status lk_llama_sampler_status(struct llama_sampler *sampler);

/* The sampler's seed, which the system has chosen if none was given. It is then below
 * LLAMA_DEFAULT_SEED, and a reset takes a new one. LK_SEED_RANDOM if the sampler is of another
 * kind. */
LK_API uint64_t lk_llama_sampler_seed(const struct llama_sampler *sampler);

/* ---- Batching, beams and guards ---- */

/* Makes a decoder for lk_generate() and lk_engine_create(). It must not outlive the context. It
 * takes those of its sequences that are empty now, gives them back empty when it is destroyed, and
 * leaves the others alone. Each row is one of them, so their number must be at least `beams`. With
 * kv_unified, beams and prefixes share their cells, and no keys or values are copied. The model's
 * suppressed tokens have the logit minus infinity.
 *
 * A sequence keeps its tokens for later requests with the same prefix, within one lk_generate() or
 * one engine. After a change to the model, such as another LoRA adapter, make a new engine.
 *
 * LK_ERR_UNSUPPORTED: the model has an encoder, or a cache that cannot copy and trim sequences.
 * LK_ERR_LIMIT: no sequence is empty. */
LK_API lk_status lk_llama_decoder(struct llama_context *context, lk_decoder **decoder);

/* Writes the first `capacity` of the tokens at which llama.cpp ends a text, for `eos_ids`, and
 * returns how many there are. Models have more than llama_vocab_eos(), like <|file_sep|>. */
LK_API size_t lk_llama_end_tokens(const struct llama_vocab *vocab, llama_token *ids,
                                  size_t capacity);

/* The tokens that can be part of a text, for the guards of text_guard.h. `flags` are those of
 * lk_vocabulary_create(). */
LK_API lk_status lk_llama_vocabulary(const struct llama_vocab *vocab, uint32_t flags,
                                     lk_vocabulary **vocabulary);

LK_END_DECLS
#endif
