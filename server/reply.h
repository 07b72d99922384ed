/* Writes a request's results as OpenAI's API does: one object at the end, or events as they grow.
 */
#ifndef SERVER_REPLY_H
#define SERVER_REPLY_H

#include "logprobs.h"
#include "request.h"

#define MAX_CHOICES 4096

typedef struct choice choice;

typedef struct reply {
    const request *request;
    const served_model *model;
    fault *fault;
    buffer out; /* what is ready to be sent, for the caller to take */

    buffer start; /* of every object, up to its choices */
    choice *choices;
    size_t choice_count, opened; /* the first choices of a stream, whose role has been sent */
    logprob_lists *scores;       /* of each prompt, if the request scores them */
    size_t held_bytes;           /* in those and in the choices */
    size_t generated_tokens, cached_tokens;
} reply;

/* `r` starts zeroed, and `results` is the most for each prompt. Call reply_free() whatever the
 * outcome. A result that fails sets `f`, as does a reply that grows too large. */
bool reply_open(reply *r, const request *q, const served_model *model, size_t results, fault *f);
void reply_free(reply *r);

/* The callbacks of the text requests, with the reply as `user`. */
lk_completion_fn reply_add_score, reply_add_completion;

/* Follows the last of them. */
void reply_finish(reply *r);

#endif
