/* From messages as OpenAI's API writes them to messages as chat templates take them. */
#ifndef LK_COMPLETION_MESSAGES_H
#define LK_COMPLETION_MESSAGES_H

#include "completion/json_field.h"

/* Starts zeroed. */
typedef struct lk_messages {
    json_t *list;    /* each has a role of the four, and a string as its content */
    bool uses_tools; /* one has tool calls, or is a tool's */
} lk_messages;

/* Free the list also after a failure, here and below. */
lk_status lk_messages_read(const lk_json_field *field, lk_messages *messages);

/* Adds a message that has only a text, as the first. */
lk_status lk_messages_prepend(lk_messages *messages, const char *role, lk_span text);

bool lk_messages_have_system(const lk_messages *messages);

/* For a template that has no form for tools. The calls become the assistant's text, and the results
 * the user's. The `description` of the tools, unless it is empty, joins the system message, or
 * without `shows_system` the user's first. The `reminder` follows results. */
lk_status lk_messages_flatten(const json_t *list, lk_span description, lk_span reminder,
                              bool shows_system, json_t **flat);

#endif
