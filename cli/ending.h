/* Choices compare fairly only if each pays for an EOS, also one that fills the budget. */
#ifndef CLI_ENDING_H
#define CLI_ENDING_H

#include "console.h"

#include <logitkit/guard.h>
#include <logitkit/tokenizer.h>

#include <stdbool.h>

/* Replaces *guard with one that owns it, and keeps the budget's last token free for an EOS.
 * `drops_space`: a first space is no part of the text. */
outcome ending_reserve(lk_guard **guard, size_t vocab, const lk_tokenizer *tokenizer,
                       bool drops_space);

#endif
