/* A model's chat templates, and the prompts that they make of conversations. */
#ifndef LK_CHAT_CHAT_H
#define LK_CHAT_CHAT_H

#include "chat/jinja/template.h"

#include <logitkit/tokenizer.h>

/* As a model's files give them, in UTF-8. */
typedef struct lk_chat_spec {
    lk_span plain, tool_use; /* Jinja; the latter, if not empty, is for conversations with tools */
    lk_strings
        tokens; /* the variables that name tokens, such as bos_token, each followed by its text */
} lk_chat_spec;

typedef struct lk_chat_template {
    lk_jinja_template compiled;
    char refusal[256]; /* why it cannot be used; empty if it can */
} lk_chat_template;

/* It never changes, so threads may share one. */
typedef struct lk_chat {
    lk_chat_template plain, tool_use;
    bool has_tool_use;
    lk_strings tokens;
} lk_chat;

/* Fills a zeroed chat. A template that cannot be compiled is no failure, as plain text works. */
lk_status lk_chat_init(lk_chat *chat, const lk_chat_spec *spec);
void lk_chat_free(lk_chat *chat);

bool lk_chat_uses_today(const lk_chat *chat);

/* Zero it before a rendering, and free it afterwards, even after a failure. */
typedef struct lk_chat_prompt {
    lk_span text;
    const char *foreign; /* [text.size]: 1 for a byte that came from the conversation, else 0 */
    lk_jinja_run run;
} lk_chat_prompt;

lk_status lk_chat_render(const lk_chat *chat, const lk_conversation *conversation,
                         lk_chat_prompt *prompt);

/* The same for messages that have a role and valid text. `date` may be NULL. */
lk_status lk_chat_render_messages(const lk_chat *chat, const lk_message *messages, size_t count,
                                  const char *date, bool generation_prompt, lk_chat_prompt *prompt);

void lk_chat_prompt_free(lk_chat_prompt *prompt);

#endif
