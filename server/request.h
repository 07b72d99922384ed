/* A request of OpenAI's API, read and encoded. This can take seconds, and needs no engine. */
#ifndef SERVER_REQUEST_H
#define SERVER_REQUEST_H

#include "server.h"
#include "translate.h"

#define MAX_PROMPTS 2048

typedef struct request_prompt {
    lk_json_request *parsed; /* the first one has the options */
    buffer text;             /* if the reply echoes it, or counts its characters */
} request_prompt;

typedef struct request {
    reply_shape shape;
    bool compiles; /* it has a guard, which may take long */
    size_t count;
    request_prompt *items;

    /* For the text engine, without the callback. Those that score the prompts are there only if the
     * reply echoes them with their log-probabilities. */
    lk_completer_params params, score_params;
    lk_prompt *prompts, *score_prompts;
} request;

/* `r` starts zeroed. Call request_free() whatever the outcome. */
bool request_read(request *r, const served_model *model, bool chat, lk_text body, fault *f);
void request_free(request *r);

#endif
