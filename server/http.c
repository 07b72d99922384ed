#include "http.h"

#include "metrics.h"

#include <event2/bufferevent.h>
#include <event2/listener.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define MAX_TURNED_AWAY 64 /* connections past the limit that are waiting to read their 429 */
#define EVICT_SECONDS 1.0  /* at the limit, one that has taken this long to ask gives way */
#define LINGER_SECONDS 5
#define MAX_PIPELINED_BYTES 65536
#define WRITE_BYTES (1 << 20)

typedef enum phase {
    READING,   /* a request, or waiting for one */
    WORKING,   /* its reply is deferred */
    STREAMING, /* and has begun */
    SENDING,   /* the reply is whole, but not all out */
    /* Closing with unread input would reset the connection, and the client might lose the reply. So
     * its input is thrown away until it closes too. */
    LINGERING,
    DROPPED /* it closes at the loop's next turn */
} phase;

struct connection {
    http_server *server;
    struct bufferevent *socket;
    struct event *deadline;
    phase phase;
    bool turned_away;
    double since; /* that it has been waiting for this request */
    http_request request;
    size_t large_bytes; /* its share of the server's */
    buffer headers;
    void *work;
    connection *previous, *next;
};

struct http_server {
    struct event_base *base;
    struct evconnlistener *listener; /* NULL once it drains */
    struct event *resume;
    server_params params;
    http_handlers handlers;
    connection *connections;
    size_t turned_away; /* those of them that do not count against the limit */
    size_t large_bytes; /* of the large bodies that are arriving */
    http_stats stats;
};

static void forget_request(connection *c)
{
    c->server->large_bytes -= c->large_bytes;
    c->large_bytes = 0;
    http_request_free(&c->request);
    buffer_free(&c->headers);
}

static void close_connection(http_server *h, connection *c)
{
    if (c->work)
        h->handlers.on_leave(c->work);
    if (h->connections == c)
        h->connections = c->next;
    if (c->previous)
        c->previous->next = c->next;
    if (c->next)
        c->next->previous = c->previous;
    h->turned_away -= c->turned_away;
    forget_request(c);
    if (c->deadline)
        event_free(c->deadline);
    bufferevent_free(c->socket);
    free(c);
    h->stats.connections--;
    h->handlers.on_close(h->handlers.user);
}

/* For where a caller still holds the connection. */
static void drop(connection *c)
{
    c->phase = DROPPED;
    event_active(c->deadline, EV_TIMEOUT, 0);
}

static void set_deadline(connection *c, size_t seconds)
{
    if (evtimer_add(c->deadline, &(struct timeval){.tv_sec = (time_t)seconds}) != 0)
        drop(c);
}

/* ---- Replies ---- */

static const char *reason_for(int status)
{
    static const char *const reasons[MAX_STATUS] = {
        [200] = "OK",
        [400] = "Bad Request",
        [401] = "Unauthorized",
        [403] = "Forbidden",
        [404] = "Not Found",
        [405] = "Method Not Allowed",
        [408] = "Request Timeout",
        [413] = "Content Too Large",
        [415] = "Unsupported Media Type",
        [417] = "Expectation Failed",
        [429] = "Too Many Requests",
        [431] = "Request Header Fields Too Large",
        [500] = "Internal Server Error",
        [501] = "Not Implemented",
        [503] = "Service Unavailable",
    };
    return reasons[status] ? reasons[status] : "";
}

static void send_text(connection *c, lk_text text)
{
    if (c->phase != DROPPED && bufferevent_write(c->socket, text.data, text.size) != 0)
        drop(c);
}

static void send_buffer(connection *c, const buffer *b)
{
    if (b->failed)
        drop(c);
    send_text(c, buffer_text(b));
}

static void enter(connection *c, phase next)
{
    if (c->phase != DROPPED) {
        c->phase = next;
        (void)evtimer_del(c->deadline);
    }
}

void http_add_header(connection *c, const char *name, const char *value)
{
    put_format(&c->headers, "%s: %s\r\n", name, value);
}

static void send_head(connection *c, int status, const char *type)
{
    http_request *r = &c->request;
    buffer head = {0};
    char date[40] = "";
    struct tm utc;
    if (gmtime_r(&(time_t){time(NULL)}, &utc))
        (void)strftime(date, sizeof date, "%a, %d %b %Y %H:%M:%S GMT", &utc);
    r->closes |= r->next != PART_NONE || !c->server->listener;
    put_format(&head,
               "HTTP/1.1 %d %s\r\nDate: %s\r\nContent-Type: %s\r\nCache-Control: no-store\r\n"
               "X-Content-Type-Options: nosniff\r\n%s",
               status, reason_for(status), date, type, r->closes ? "Connection: close\r\n" : "");
    buffer_move(&head, &c->headers);
    put(&head, "\r\n");
    send_buffer(c, &head);
    buffer_free(&head);
    c->server->stats.replies[status]++;
}

void http_defer(connection *c, void *work)
{
    c->work = work;
    enter(c, WORKING);
}

void http_reply(connection *c, int status, const char *type, const buffer *body)
{
    c->work = NULL;
    enter(c, SENDING);
    put_format(&c->headers, "Content-Length: %zu\r\n", body->size);
    send_head(c, status, type);
    if (!c->request.method || strcmp(c->request.method, "HEAD") != 0)
        send_buffer(c, body);
}

/* A reply to HTTP/1.0 has no chunks, and ends when the connection closes. */
static void send_chunk(connection *c, const buffer *data)
{
    char size[24];
    const bool chunked = !c->request.is_http_1_0;
    (void)snprintf(size, sizeof size, "%zx\r\n", data->size);
    send_text(c, text_of(chunked ? size : ""));
    send_buffer(c, data);
    send_text(c, text_of(chunked ? "\r\n" : ""));
}

void http_send_events(connection *c, const buffer *events)
{
    if (c->phase == WORKING) {
        enter(c, STREAMING);
        if (!c->request.is_http_1_0)
            http_add_header(c, "Transfer-Encoding", "chunked");
        http_add_header(c, "X-Accel-Buffering", "no"); /* or nginx would hold the events back */
        send_head(c, 200, "text/event-stream");
    }
    if (evbuffer_get_length(bufferevent_get_output(c->socket)) > MAX_REPLY_BYTES)
        drop(c);
    if (events->size || events->failed)
        send_chunk(c, events);
}

void http_end_events(connection *c)
{
    c->work = NULL;
    enter(c, SENDING);
    send_chunk(c, &(buffer){0});
    bufferevent_trigger(c->socket, EV_WRITE, BEV_TRIG_DEFER_CALLBACKS); /* if all is out */
}

void http_refuse(connection *c, const fault *f)
{
    const bool streams = c->phase == STREAMING;
    buffer body = {0};
    put(&body, streams ? "data: " : "");
    put_fault(&body, f);
    put(&body, streams ? "\n\n" : "\n");
    if (streams) {
        http_send_events(c, &body);
        http_end_events(c);
    } else {
        if (f->status == 401)
            http_add_header(c, "WWW-Authenticate", "Bearer");
        if (f->status == 429 || f->status == 503)
            http_add_header(c, "Retry-After", "1");
        http_reply(c, f->status, "application/json", &body);
    }
    buffer_free(&body);
}

/* ---- Requests ---- */

static bool count_large_body(connection *c, fault *f)
{
    const size_t size = c->request.body.size > SMALL_BODY_BYTES ? c->request.body.size : 0;
    c->server->large_bytes += size - c->large_bytes;
    c->large_bytes = size;
    return !size || c->server->large_bytes <= LARGE_BODIES_BYTES ||
           refuse(f, 429, "server_busy", "too many large requests are arriving; try again soon");
}

static void read_request(connection *c)
{
    http_server *h = c->server;
    http_request *r = &c->request;
    while (c->phase == READING) {
        fault f = {0};
        const bool was_idle = !r->method;
        const http_progress progress = http_read(r, bufferevent_get_input(c->socket), &f);
        if (was_idle && r->method) {
            c->since = monotonic_seconds();
            set_deadline(c, h->params.timeout_seconds);
        }
        if (progress == HTTP_BAD || !count_large_body(c, &f)) {
            r->closes = true;
            http_refuse(c, &f);
        } else if (progress == HTTP_HEAD) {
            h->handlers.on_head(h->handlers.user, c, r);
            if (c->phase == READING && r->fields[FIELD_EXPECT] && !r->is_http_1_0)
                send_text(c, text_of("HTTP/1.1 100 Continue\r\n\r\n"));
        } else if (progress == HTTP_WHOLE) {
            h->handlers.on_request(h->handlers.user, c, r);
        } else {
            return;
        }
    }
    buffer_free(&r->body);
    (void)count_large_body(c, &(fault){0});
}

static void await_request(connection *c)
{
    forget_request(c);
    c->phase = READING;
    c->since = monotonic_seconds();
    set_deadline(c, c->server->params.timeout_seconds);
}

/* Reading goes on during a reply, as only that shows a client that leaves. */
static void on_input(struct bufferevent *socket, void *user)
{
    connection *c = user;
    struct evbuffer *input = bufferevent_get_input(socket);
    read_request(c);
    const size_t size = evbuffer_get_length(input);
    if (c->phase != READING && (c->request.closes || size > MAX_PIPELINED_BYTES)) {
        c->request.closes = true;
        (void)evbuffer_drain(input, size);
    }
}

/* The next request is read only now, so a client that reads no replies cannot pile them up. */
static void on_sent(struct bufferevent *socket, void *user)
{
    connection *c = user;
    if (c->phase != SENDING)
        return;
    if (!c->server->listener && !evbuffer_get_length(bufferevent_get_input(socket))) {
        close_connection(c->server, c);
    } else if (c->request.closes || !c->server->listener) {
        c->request.closes = true;
        c->phase = LINGERING;
        (void)shutdown(bufferevent_getfd(socket), SHUT_WR);
        set_deadline(c, LINGER_SECONDS);
    } else {
        await_request(c);
        on_input(socket, c);
    }
}

/* A client that has only closed its own side still gets a reply that is whole. */
static void on_trouble(struct bufferevent *socket, short what, void *user)
{
    connection *c = user;
    if (what & BEV_EVENT_EOF && c->phase == SENDING &&
        evbuffer_get_length(bufferevent_get_output(socket)))
        c->request.closes = true;
    else
        close_connection(c->server, c);
}

static void on_deadline(evutil_socket_t unused, short what, void *user)
{
    connection *c = user;
    fault f = {0};
    (void)unused, (void)what;
    if (c->phase != READING || !c->request.method) {
        close_connection(c->server, c);
        return;
    }
    fault_set(&f, 408, NULL, "the request took over %zu s to arrive",
              c->server->params.timeout_seconds);
    http_refuse(c, &f);
}

/* ---- New connections ---- */

static bool is_waiting(const connection *c)
{
    return c->phase == READING || c->phase == LINGERING;
}

/* So that idle connections and slow senders cannot keep the others out. */
static bool evict_one(http_server *h)
{
    connection *oldest = NULL;
    for (connection *c = h->connections; c; c = c->next)
        if (is_waiting(c) && !c->turned_away && (!oldest || c->since < oldest->since))
            oldest = c;
    if (!oldest || monotonic_seconds() - oldest->since < EVICT_SECONDS)
        return false;
    close_connection(h, oldest);
    return true;
}

static connection *open_connection(http_server *h, evutil_socket_t descriptor)
{
    connection *c = calloc(1, sizeof *c);
    if (!c || !(c->socket = bufferevent_socket_new(h->base, descriptor, BEV_OPT_CLOSE_ON_FREE))) {
        (void)evutil_closesocket(descriptor);
        free(c);
        return NULL;
    }
    c->server = h;
    if ((c->next = h->connections))
        c->next->previous = c;
    h->connections = c;
    h->stats.connections++;

    const struct timeval timeout = {.tv_sec = (time_t)h->params.timeout_seconds};
    (void)setsockopt(descriptor, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    (void)bufferevent_set_max_single_write(c->socket, WRITE_BYTES);
    bufferevent_setcb(c->socket, on_input, on_sent, on_trouble, c);
    if (!(c->deadline = evtimer_new(h->base, on_deadline, c)) ||
        bufferevent_set_timeouts(c->socket, NULL, &timeout) != 0 ||
        bufferevent_enable(c->socket, EV_READ) != 0) {
        close_connection(h, c);
        return NULL;
    }
    await_request(c);
    return c;
}

static void on_accept(struct evconnlistener *listener, evutil_socket_t descriptor,
                      struct sockaddr *address, int size, void *user)
{
    http_server *h = user;
    const size_t most = h->params.max_connections;
    (void)listener, (void)address, (void)size;
    const bool fits = h->stats.connections - h->turned_away < most || evict_one(h);
    if (!fits && h->turned_away == MAX_TURNED_AWAY) {
        (void)evutil_closesocket(descriptor);
        return;
    }
    connection *c = open_connection(h, descriptor);
    if (c && !fits) {
        c->turned_away = true;
        h->turned_away++;
        fault f = {0};
        fault_set(&f, 429, "server_busy", "the server has its %zu connections; try again soon",
                  most);
        http_refuse(c, &f);
    }
}

/* For want of descriptors or memory. Trying again at once would spin. */
static void on_accept_error(struct evconnlistener *listener, void *user)
{
    const http_server *h = user;
    if (evtimer_add(h->resume, &(struct timeval){.tv_usec = 100000}) == 0)
        (void)evconnlistener_disable(listener);
}

static void on_resume(evutil_socket_t unused, short what, void *user)
{
    const http_server *h = user;
    (void)unused, (void)what;
    if (h->listener)
        (void)evconnlistener_enable(h->listener);
}

http_server *http_create(struct event_base *base, int descriptor, const server_params *params,
                         http_handlers handlers)
{
    http_server *h = calloc(1, sizeof *h);
    if (!h)
        return NULL;
    *h = (http_server){base, .params = *params, .handlers = handlers};
    if (!(h->resume = evtimer_new(base, on_resume, h)) ||
        !(h->listener = evconnlistener_new(base, on_accept, h, LEV_OPT_CLOSE_ON_FREE, SOMAXCONN,
                                           descriptor))) {
        http_destroy(h);
        return NULL;
    }
    evconnlistener_set_error_cb(h->listener, on_accept_error);
    return h;
}

void http_drain(http_server *h)
{
    if (h->listener)
        evconnlistener_free(h->listener);
    h->listener = NULL;
    for (connection *c = h->connections; c; c = c->next)
        if (is_waiting(c))
            drop(c);
}

void http_destroy(http_server *h)
{
    if (!h)
        return;
    http_drain(h);
    for (connection *c = h->connections, *next; c; c = next) {
        next = c->next;
        close_connection(h, c);
    }
    if (h->resume)
        event_free(h->resume);
    free(h);
}

const http_stats *http_get_stats(const http_server *h)
{
    return &h->stats;
}
