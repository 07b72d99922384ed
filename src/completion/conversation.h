/* From a chat's messages and tools to the ids of its prompt and the format of its reply. */
#ifndef LK_COMPLETION_CONVERSATION_H
#define LK_COMPLETION_CONVERSATION_H

#include "completion/messages.h"
#include "completion/tools.h"

typedef struct lk_chat_input {
    const lk_tokenizer *tokenizer;
    const lk_messages *messages;
    const lk_tool_list *tools;
    lk_span tools_json, variables, schema; /* `data` is NULL if there are none */
    const char *date;                      /* or NULL */
} lk_chat_input;

/* `reply` has the choice of tools, and gets the rest. free() the prompt's ids. */
lk_status lk_chat_input_encode(const lk_chat_input *chat, lk_ids *prompt, lk_reply_format *reply);

#endif
