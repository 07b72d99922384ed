/* The format of a chat's reply: how its thoughts are marked, and how it may call tools. */
#ifndef LK_COMPLETION_REPLY_H
#define LK_COMPLETION_REPLY_H

#include <logitkit/json_request.h>

#include <stdbool.h>

#define LK_MAX_TAG_SIZE 64

/* What Llama 3 often writes in place of LK_TOOL_CALL_START. */
#define LK_TYPED_CALL_START "{\"type\":\"function\",\"name\""

/* How a call is written: {"name": NAME, KEY: OBJECT}, between any tags. */
typedef struct lk_call_form {
    char open_tag[LK_MAX_TAG_SIZE], close_tag[LK_MAX_TAG_SIZE]; /* empty if there are none */
    const char *key;
    bool is_native;   /* the template shows the tools, the calls and their results itself */
    bool is_parallel; /* a message may have several */
} lk_call_form;

struct lk_reply_format {
    lk_thinking thinking;
    const char *think_start, *think_end; /* the model's, also if it will not think */

    lk_call_form form;
    const lk_tool *tools; /* those that it may call */
    size_t tool_count;
    bool must_call, calls_once;
};

#endif
