/* The markers around a model's thoughts, and whether a prompt leaves it room to think. */
#ifndef LK_COMPLETION_THINKING_H
#define LK_COMPLETION_THINKING_H

#include "base/span.h"
#include "completion/reply.h"

typedef struct lk_think_markers {
    const char *start, *end;
} lk_think_markers;

/* The pair whose end is one token of the model; or if *found is cleared, <think> and </think>. */
lk_status lk_find_think_markers(const lk_tokenizer *tokenizer, lk_think_markers *markers,
                                bool *found);

/* Sets the reply's fields on thinking. `prompt` has the ids of `conversation`. */
lk_status lk_learn_thinking(const lk_tokenizer *tokenizer, const lk_conversation *conversation,
                            const lk_ids *prompt, lk_reply_format *reply);

#endif
