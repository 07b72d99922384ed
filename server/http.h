/* HTTP connections on libevent: their limits and deadlines, and the sending of replies. Nothing
 * here waits, and all of it belongs to the event loop's thread. */
#ifndef SERVER_HTTP_H
#define SERVER_HTTP_H

#include "http_reader.h"
#include "server.h"

#include <event2/event.h>

#define MAX_STATUS 600
#define MAX_REPLY_BYTES (128 << 20) /* of a whole reply, or of a stream's unsent events */

/* Bodies above the first size may together have the second, at each stage that holds them. */
#define SMALL_BODY_BYTES (256 << 10)
#define LARGE_BODIES_BYTES (64 << 20)

typedef struct http_server http_server;
typedef struct connection connection;

typedef struct http_handlers {
    void *user;
    /* The first comes before the body is read. Unless it replies, the second follows, which may
     * take the body, and must reply or call http_defer(). */
    void (*on_head)(void *user, connection *c, const http_request *r);
    void (*on_request)(void *user, connection *c, http_request *r);
    void (*on_leave)(void *work); /* the connection of a deferred reply is gone */
    void (*on_close)(void *user); /* of any connection */
} http_handlers;

typedef struct http_stats {
    size_t connections;
    size_t replies[MAX_STATUS];
} http_stats;

/* Listens on the socket, and takes it over. NULL: it did neither; see errno. */
http_server *http_create(struct event_base *base, int descriptor, const server_params *params,
                         http_handlers handlers);
void http_destroy(http_server *h);

/* Stops listening. Each connection closes once the reply that it is waiting for is out. */
void http_drain(http_server *h);

const http_stats *http_get_stats(const http_server *h);

/* For the next reply. */
void http_add_header(connection *c, const char *name, const char *value);

/* The reply will come later, unless on_leave() gets `work` first. */
void http_defer(connection *c, void *work);

/* After any of these three the connection is no longer the caller's. */
void http_reply(connection *c, int status, const char *type, const buffer *body);
void http_refuse(connection *c, const fault *f); /* in a stream, as its last event */
void http_end_events(connection *c);

/* Sends server-sent events, behind a head if they are the first. */
void http_send_events(connection *c, const buffer *events);

#endif
