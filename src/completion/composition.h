/* What a request's parameters ask of lk_guard_compose(): banned text, thinking, a marker that
 * switches the guard on, and stop strings beside those. */
#ifndef LK_COMPLETION_COMPOSITION_H
#define LK_COMPLETION_COMPOSITION_H

#include "completion/config.h"

/* Fills all of `params` but the guard. Without a tokenizer the markers are left out. free() its
 * `stops`, even if this fails. */
lk_status lk_plan_composition(const lk_completer_params *p, const lk_tokenizer *tokenizer,
                              lk_compose_params *params);

/* For parameters with tools to call. */
lk_tool_guard_params lk_plan_calls(const lk_completer_params *p);

/* Finds the special tokens among the markers of the reply, if there is one. */
lk_status lk_config_apply_reply(lk_text_config *c);

/* Leaves out the choices that hold a banned phrase or a stop string. Labels have no other guard
 * that could. */
lk_status lk_config_drop_choices(lk_text_config *c);

#endif
