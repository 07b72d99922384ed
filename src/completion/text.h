/* Incremental detokenisation: a result's tokens in, its text out, up to a stop string. */
#ifndef LK_COMPLETION_TEXT_H
#define LK_COMPLETION_TEXT_H

#include "completion/reply_reader.h"

/* It holds memory from the first token until it is cleared. */
typedef struct lk_result_text {
    lk_result result;
    lk_text_stream *stream;
    lk_bytes text;
    size_t tokens; /* taken in so far */
    lk_reply_reader reply;
} lk_result_text;

/* The configuration's stream, with the minimum length that holds for this prompt. */
lk_text_stream_params lk_stream_for(const lk_text_config *c, const lk_prompt *prompt);

/* Catches up with t->result, which a stop string ends. */
lk_status lk_result_text_update(lk_result_text *t, const lk_text_config *c,
                                const lk_prompt *prompt);
void lk_result_text_clear(lk_result_text *t);

/* For beams, whose candidates have no text stream of their own: whether one with `params` would
 * stop at the last of these tokens, given that it has not stopped before. */
lk_status lk_find_stop(const lk_tokenizer *tokenizer, const lk_text_stream_params *params,
                       const int32_t *tokens, size_t count, bool *found);

#endif
