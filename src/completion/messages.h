/* A conversation, read from JSON as OpenAI's API writes it. */
#ifndef LK_COMPLETION_MESSAGES_H
#define LK_COMPLETION_MESSAGES_H

#include "completion/json_field.h"

/* Starts zeroed. The roles stay those of the JSON value. */
typedef struct lk_messages {
    lk_message *items; /* [count], with room for one before them */
    size_t count;
    lk_message *room;
    lk_strings texts;
} lk_messages;

/* Free them also after a failure. */
lk_status lk_messages_read(const lk_json_field *field, lk_messages *list);
void lk_messages_free(lk_messages *list);

#endif
