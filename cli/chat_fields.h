/* The options that stand for fields of a chat's JSON request: --tools and its kin. */
#ifndef CLI_CHAT_FIELDS_H
#define CLI_CHAT_FIELDS_H

#include "options.h"

#include <logitkit/json_request.h>

#define MAX_CHAT_FIELDS 5 /* those, and "messages" */

/* Starts zeroed. */
typedef struct chat_fields {
    lk_json_member items[MAX_CHAT_FIELDS];
    size_t count;
    char *tools, *tool_choice; /* their texts, if they had to be read or made */
} chat_fields;

/* The first of these options that was given, or NULL. */
const char *chat_field_given(const options *o);

/* Call chat_fields_free() whatever the outcome. */
outcome chat_fields_read(chat_fields *fields, const options *o);
void chat_fields_free(chat_fields *fields);

/* It borrows both texts. */
void chat_fields_add(chat_fields *fields, const char *name, const char *json);

#endif
