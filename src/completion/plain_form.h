/* Tools for a template that has no form for them: they are described in a message, the calls become
 * the assistant's text, and their results the user's. */
#ifndef LK_COMPLETION_PLAIN_FORM_H
#define LK_COMPLETION_PLAIN_FORM_H

#include "completion/messages.h"
#include "completion/tools.h"

/* One call a reply, as a model that would rather go on with text makes up further ones. */
#define LK_PLAIN_CALL_FORM ((lk_call_form){"", "", "arguments", false, false})

/* The description of `tools`, unless that is NULL, joins the system message, or without
 * `shows_system` the user's first. `schema` is the answer's, unless `data` is NULL. Free *flat also
 * after a failure. */
lk_status lk_plain_form_write(const lk_messages *messages, const lk_tool_list *tools,
                              lk_span schema, bool shows_system, json_t **flat);

#endif
