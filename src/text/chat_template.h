/* Telling a chat template's format from its text, without running it. */
#ifndef LK_TEXT_CHAT_TEMPLATE_H
#define LK_TEXT_CHAT_TEMPLATE_H

#include "text/span.h"

#define LK_CHATML_START "<|im_start|>"
#define LK_CHATML_END "<|im_end|>"

typedef struct lk_chat_format {
    char refusal[256]; /* why there is no chat; empty if there is */
    int starts_with_bos;
    int has_default_system;
    lk_bytes default_system; /* the system message of a conversation that opens without one */
    lk_bytes opening;        /* what follows the start marker of the answer to come */
    int reasons; /* Qwen3: only answers to the latest question keep their <think> part */
} lk_chat_format;

/* A template that is not understood is no failure, as plain text still works: see `refusal`. */
lk_status lk_chat_format_init(lk_chat_format *format, lk_span template);
void lk_chat_format_free(lk_chat_format *format);

#endif
