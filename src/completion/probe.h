/* Learning a chat template's habits from how it renders conversations that are made up. */
#ifndef LK_COMPLETION_PROBE_H
#define LK_COMPLETION_PROBE_H

#include "base/span.h"
#include "completion/reply.h"

/* In these, `real` is the request's conversation. The made-up ones take its variables and its date,
 * and have a tool if it has any. */

/* Gives the plain form unless the template has one that a guard can hold. */
lk_status lk_probe_call_form(const lk_tokenizer *tokenizer, const lk_conversation *real,
                             lk_call_form *form);

/* Whether a system message reaches the model. */
lk_status lk_probe_system(const lk_tokenizer *tokenizer, const lk_conversation *real, bool *shown);

/* Whether the template gives thoughts between <think> and </think> a treatment of their own. */
lk_status lk_probe_thoughts(const lk_tokenizer *tokenizer, const lk_conversation *real,
                            bool *treated);

#endif
