/* Why a request gets no result, and that as an error object of OpenAI's API. */
#ifndef SERVER_FAULT_H
#define SERVER_FAULT_H

#include "buffer.h"

typedef struct fault {
    int status;       /* of HTTP; 0 while there is no fault */
    const char *code; /* a constant, or NULL */
    char param[64];   /* the field at fault, or empty */
    char message[1024];
} fault;

/* The first fault stays. */
void fault_set(fault *f, int status, const char *code, const char *format, ...) LK_PRINTF(4, 5);

/* For a function that returns whether it went well. */
#define refuse(...) (fault_set(__VA_ARGS__), false)
#define out_of_memory(f) refuse(f, 503, NULL, "the server is out of memory")

int http_status_of(lk_status status);

/* Takes the status of a library call, with its message. */
static inline bool went_well(fault *f, lk_status status)
{
    return status == LK_OK || refuse(f, http_status_of(status), NULL, "%s", lk_last_error());
}

void put_fault(buffer *b, const fault *f);

#endif
