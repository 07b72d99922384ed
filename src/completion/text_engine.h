/* What a completer, which keeps one configuration for all of its calls, needs of a text engine. */
#ifndef LK_COMPLETION_TEXT_ENGINE_H
#define LK_COMPLETION_TEXT_ENGINE_H

#include "completion/config.h"

#include <logitkit/text_engine.h>

/* With lk_config_check_budget() between them, these do what lk_text_engine_add() does. The
 * configuration stays the caller's. */
lk_status lk_text_engine_configure(lk_text_engine *engine, const lk_completer_params *params,
                                   lk_text_config **config);
lk_status lk_text_engine_queue(lk_text_engine *engine, const lk_text_config *config,
                               const lk_prompt *prompts, size_t count, lk_text_request **request);

#endif
