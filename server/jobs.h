/* A job is a completion request on its way through three threads, none of which waits for another:
 *
 * - a thread of its own reads it, encodes its prompts and compiles its guard;
 * - the engine's thread runs it in the common batch, and writes its reply into memory;
 * - the event loop sends what has been written after each step.
 *
 * These calls belong to the event loop. */
#ifndef SERVER_JOBS_H
#define SERVER_JOBS_H

#include "metrics.h"

typedef struct jobs jobs;

/* NULL: it lacked memory or a thread. */
jobs *jobs_create(struct event_base *base, const served_model *model, size_t max_requests);
void jobs_destroy(jobs *all); /* after the connections. It waits for the threads */

/* Whether a request with a body of that size would be taken now. */
bool jobs_have_room(const jobs *all, size_t body_bytes, fault *f);

/* Takes the body, and answers the connection in time. */
void jobs_add(jobs *all, connection *client, bool chat, buffer *body);

/* The on_leave() of the connections. The job's rows and cache are free for the next step. */
void job_abandon(void *work);

/* Ends every job with an error, also those that come later. */
void jobs_cancel(jobs *all);

job_stats jobs_get_stats(jobs *all);

#endif
