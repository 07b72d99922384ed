/* A text request. Each of its prompts is a job, which becomes one of the engine's requests for each
 * part of the configuration. */
#ifndef LK_COMPLETION_REQUEST_H
#define LK_COMPLETION_REQUEST_H

#include "completion/text.h"

#include <logitkit/text_engine.h>

typedef struct lk_job {
    lk_text_request *owner;
    lk_prompt prompt;
    lk_request **parts; /* [config->parts], of which `started` are there */
    size_t started;
    lk_result_text *texts; /* without beams: one for each sample */
    lk_status fault;       /* that ended it, if none of the engine's results tells of it */
    char *message;         /* of that fault; NULL if there was no memory for it */
    struct lk_job *next;   /* in `sampling` */
} lk_job;

struct lk_text_request {
    const lk_text_config *config;
    int32_t bos;
    size_t admitted;  /* jobs that have wholly started, or failed to */
    size_t closed;    /* jobs that have been reported. With beams they are the first ones */
    size_t reported;  /* with beams: their results */
    lk_job *sampling; /* without beams: the jobs that have started and are not closed */
    bool cancelled;

    lk_status fault; /* of the first prompt that failed */
    size_t faulty_prompt;
    char message[LK_MESSAGE_SIZE];

    /* These are the text engine's. */
    lk_text_engine *engine;     /* NULL once it is done */
    lk_text_config *own_config; /* or NULL */
    lk_text_request *previous, *next;

    size_t count;
    lk_job jobs[];
};

/* The configuration must outlive it. */
lk_status lk_text_request_create(const lk_text_config *c, const lk_prompt *prompts, size_t count,
                                 lk_text_request **request);
void lk_text_request_free(lk_text_request *r);

/* Gives the engine the next part of the next job, of which there must be one. */
void lk_text_request_admit(lk_text_request *r, lk_engine *engine);

/* Reports and closes the jobs that have ended, which after a cancellation are all. */
void lk_text_request_settle(lk_text_request *r);

#endif
