/* What a request's parameters ask of lk_guard_compose(): banned text, thinking, a marker that
 * switches the guard on, and stop strings beside those. */
#ifndef LK_COMPLETION_COMPOSITION_H
#define LK_COMPLETION_COMPOSITION_H

#include "completion/config.h"

/* Fills all of `params` but the guard. Without a tokenizer the markers are left out. free() its
 * `stops`, even if this fails. */
lk_status lk_plan_composition(const lk_completer_params *p, const lk_tokenizer *tokenizer,
                              lk_compose_params *params);

/* Leaves out the choices that hold a banned phrase or a stop string. Labels have no other guard
 * that could. */
lk_status lk_config_drop_choices(lk_text_config *c);

#endif
