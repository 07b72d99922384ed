/* Log-probabilities in OpenAI's two shapes: an object for each token of a chat, and four lists for
 * a completion. */
#ifndef SERVER_LOGPROBS_H
#define SERVER_LOGPROBS_H

#include "buffer.h"

#include <logitkit/generate.h>
#include <logitkit/tokenizer.h>

/* Those of a result's tokens from `first` up to `end`. */
void put_chat_logprobs(buffer *b, const lk_tokenizer *tokenizer, const lk_result *result,
                       size_t first, size_t end);

/* The insides of a completion's lists. Starts zeroed. */
typedef struct logprob_lists {
    buffer tokens, logprobs, alternatives, offsets;
} logprob_lists;

void logprob_lists_copy(logprob_lists *to, const logprob_lists *from);
void logprob_lists_free(logprob_lists *lists);

/* Adds a prompt: its first token, which has no log-probability, and the scored ones behind it. */
void logprob_lists_add_prompt(logprob_lists *lists, const lk_tokenizer *tokenizer, lk_text text,
                              const lk_prompt *prompt, const lk_result *scored);

/* Adds generated tokens, the first of which starts at the character *offset, and moves that on. */
void logprob_lists_add(logprob_lists *lists, const lk_tokenizer *tokenizer, const lk_result *result,
                       size_t first, size_t end, size_t *offset);

void put_logprob_lists(buffer *b, const logprob_lists *lists);

#endif
