/* Reads HTTP/1.1 requests (RFC 9112) as their bytes arrive, and refuses any whose framing is in
 * doubt. libevent 2.1's evhttp will not do: it takes in a whole body before the key can be checked,
 * answers its own limits in HTML, and has no limit on connections or on the time of a request. */
#ifndef SERVER_HTTP_READER_H
#define SERVER_HTTP_READER_H

#include "fault.h"

#include <event2/buffer.h>
#include <logitkit/json_request.h>

#define MAX_HEAD_BYTES 32768
#define MAX_BODY_BYTES LK_MAX_REQUEST_BYTES

/* The header fields that the server reads. None may come twice. */
typedef enum http_field {
    FIELD_HOST,
    FIELD_ORIGIN,
    FIELD_AUTHORIZATION,
    FIELD_CORS_HEADERS,
    FIELD_LENGTH,
    FIELD_TRANSFER,
    FIELD_ENCODING,
    FIELD_EXPECT,
    FIELD_COUNT
} http_field;

typedef enum http_part {
    PART_START,
    PART_FIELDS,
    PART_BODY, /* or a chunk's data */
    PART_CHUNK_SIZE,
    PART_CHUNK_END,
    PART_TRAILER,
    PART_NONE /* the request is whole */
} http_part;

/* Starts zeroed. Its strings hold no control character but tabs. */
typedef struct http_request {
    char *method;              /* or NULL, until the first line is there */
    const char *path;          /* without the query */
    char *fields[FIELD_COUNT]; /* NULL if missing */
    bool is_http_1_0, closes;
    buffer body;

    http_part next;
    size_t head_bytes; /* trailers included */
    size_t left;       /* of the body or the chunk */
} http_request;

typedef enum http_progress { HTTP_MORE, HTTP_HEAD, HTTP_WHOLE, HTTP_BAD } http_progress;

/* Takes what it can use of `input`. It stops once behind the head, and at the request's end. */
http_progress http_read(http_request *r, struct evbuffer *input, fault *f);

void http_request_free(http_request *r); /* leaves it zeroed */

#endif
