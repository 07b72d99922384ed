/* A request as one JSON object, as in a line of `logitkit generate --requests`: "prompt",
 * "messages" or "ids", and any option by its name in snake case. docs/cli.md has the fields, and
 * docs/chat.md those of a chat, such as "tools". Link liblogitkit-model.
 *
 *     lk_completer_params params = *request->params;
 *     params.on_completion = print;
 *     lk_text_engine_add(engine, &params, request->prompt, 1, &running);
 */
#ifndef LOGITKIT_JSON_REQUEST_H
#define LOGITKIT_JSON_REQUEST_H

#include "complete.h"
#include "json_members.h"

LK_BEGIN_DECLS

#define LK_MAX_REQUEST_BYTES 16777216

/* What holds for a request that does not say otherwise. */
typedef struct lk_json_request_params {
    size_t size;
    const lk_options *options; /* or NULL. They must outlive the request, and stay as they are */
    const char *system, *date; /* of a chat; or NULL */
    uint64_t flags;            /* LK_COMPLETE_CHAT makes a "prompt" a user's message */
    /* Fields for a request that lacks them: "messages", "tools", "tool_choice",
     * "parallel_tool_calls" or "chat_template_kwargs". Only `name` and `json` are read. */
    const lk_json_member *fields;
    size_t field_count;
} lk_json_request_params;

#define LK_JSON_REQUEST_PARAMS_INIT                                  \
    {                                                                \
        sizeof(lk_json_request_params), NULL, NULL, NULL, 0, NULL, 0 \
    }

typedef enum lk_thinking {
    LK_THINKING_NONE = 0,     /* the model has no markers for it, or the prompt has closed it */
    LK_THINKING_OPTIONAL = 1, /* the reply may open it */
    LK_THINKING_OPENED = 2    /* by the prompt */
} lk_thinking;

/* The arguments for lk_text_engine_add(), which it must outlive. The library may add fields at the
 * end. */
typedef struct lk_json_request {
    const lk_prompt *prompt;
    const lk_options *options;
    uint64_t flags;   /* LK_COMPLETE_CHAT, if it is one */
    const char *date; /* of its chat, if one was given or the format holds today's; else NULL */
    const char *id;   /* the JSON text of its "id", a string or a number; or NULL */
    const lk_completer_params *params; /* has those options and flags, and a chat's reply format */
    /* An lk_thinking. Chats that agree in it, and differ only in what their messages say, can share
     * one's `params`. */
    uint64_t thinking;
} lk_json_request;

/* Checks a request and encodes its prompt, on any thread. `tokenizer` and `params` may be NULL. The
 * message of a failure names the field. *request is NULL only if the text is no JSON object or
 * memory ran out, so destroy it also after a failure. Just its `id` is of use then. */
LK_API lk_status lk_json_request_parse(lk_text json, const lk_tokenizer *tokenizer,
                                       const lk_json_request_params *params,
                                       lk_json_request **request);
LK_API void lk_json_request_destroy(lk_json_request *request);

LK_END_DECLS
#endif
