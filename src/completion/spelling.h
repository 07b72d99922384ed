/* How a tokenizer spells text, for choices and for drafts. */
#ifndef LK_COMPLETION_SPELLING_H
#define LK_COMPLETION_SPELLING_H

#include "base/span.h"

#include <logitkit/engine.h>
#include <logitkit/text_guard.h>
#include <logitkit/tokenizer.h>

/* For a tokenizer that puts a space in front of a text: the tokens without it. free() them, also
 * after a failure. */
lk_status lk_encode_behind_break(const lk_tokenizer *tokenizer, lk_text text, lk_ids *encoded);

/* *id is the one token, special or not, whose whole name this is; or -1. */
lk_status lk_find_whole_token(const lk_tokenizer *tokenizer, lk_span name, int32_t *id);

/* Its `user` is the tokenizer. */
lk_spell_fn lk_spell_with_tokenizer;

/* The first id that is text to one of them, and not the same to the other; or -1. Special tokens
 * may differ, as they often do between a base model and one for chats. */
int32_t lk_first_disagreement(const lk_tokenizer *a, const lk_tokenizer *b);

#endif
