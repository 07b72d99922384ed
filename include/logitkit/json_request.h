/* A request as one JSON object, as in a line of `logitkit generate --requests`: "prompt",
 * "messages" or "ids", and any option by its name in snake case. docs/cli.md has the fields. Link
 * liblogitkit-model. */
#ifndef LOGITKIT_JSON_REQUEST_H
#define LOGITKIT_JSON_REQUEST_H

#include "complete.h"

LK_BEGIN_DECLS

#define LK_MAX_REQUEST_BYTES 16777216

/* What holds for a request that does not say otherwise. */
typedef struct lk_json_request_params {
    size_t size;
    const lk_options *options; /* or NULL. They must outlive the request, and stay as they are */
    const char *system, *date; /* of a chat; or NULL */
    uint64_t flags;            /* LK_COMPLETE_CHAT makes a "prompt" a user's message */
} lk_json_request_params;

#define LK_JSON_REQUEST_PARAMS_INIT                         \
    {                                                       \
        sizeof(lk_json_request_params), NULL, NULL, NULL, 0 \
    }

/* The arguments for lk_text_engine_add(). The library may add fields at the end. */
typedef struct lk_json_request {
    const lk_prompt *prompt;
    const lk_options *options;
    uint64_t flags;   /* LK_COMPLETE_CHAT, if it is one */
    const char *date; /* of its chat, if one was given or the format holds today's; else NULL */
    const char *id;   /* the JSON text of its "id", a string or a number; or NULL */
} lk_json_request;

/* Checks a request and encodes its prompt. `tokenizer` and `params` may be NULL. The message of a
 * failure names the field. *request is NULL only if the text is no JSON object or memory ran out,
 * so destroy it also after a failure. Just its `id` is of use then. */
LK_API lk_status lk_json_request_parse(lk_text json, const lk_tokenizer *tokenizer,
                                       const lk_json_request_params *params,
                                       lk_json_request **request);
LK_API void lk_json_request_destroy(lk_json_request *request);

LK_END_DECLS
#endif
