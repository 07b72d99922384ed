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

lk_status lk_message_insert(json_t *list, size_t index, const char *role, lk_span content);

#endif
