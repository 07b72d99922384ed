/* From a request of OpenAI's API to one for lk_json_request_parse(). Only the fields that OpenAI
 * spells otherwise, or that shape the reply, are read here. All others pass as they were written,
 * so the library's table checks them, and refuses by name those that it lacks. */
#ifndef SERVER_TRANSLATE_H
#define SERVER_TRANSLATE_H

#include "fault.h"

#include <logitkit/json_members.h>
#include <logitkit/options.h>

#define MAX_SAMPLES 128

/* What a request wants of its reply. */
typedef struct reply_shape {
    bool chat; /* the endpoint is that of chats */
    bool stream, usage, echo, logprobs;
    bool only_echo; /* max_tokens is 0 */
    size_t top_logprobs;
} reply_shape;

typedef struct translation {
    reply_shape shape;
    buffer fields;                /* for the library, each with a comma before it */
    const lk_json_member *prompt; /* of the endpoint of completions; it is not among them */
    bool has_tools;
} translation;

/* `t` starts zeroed but for shape.chat. Free its buffer whatever the outcome. */
bool translate(const lk_json_members *body, const lk_options *defaults, translation *t, fault *f);

/* The member of that name, unless it is missing or null. */
const lk_json_member *find_member(const lk_json_members *object, const char *name);

bool refuse_member(fault *f, const lk_json_member *m, const char *expected);

#endif
