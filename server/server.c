/* The routes, and the server's life from its first connection to a signal. */
#include "server.h"

#include "access.h"
#include "jobs.h"
#include "listener.h"

#include <errno.h>
#include <event2/thread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define JSON "application/json"
#define FLUSH_SECONDS 2 /* for the errors of cancelled requests to get out */

static const int signals[] = {SIGINT, SIGTERM, SIGHUP};

typedef enum stage { SERVING, FINISHING, CANCELLING } stage;

struct server {
    server_params params;
    served_model model;
    int descriptor; /* -1 once `http` has it */
    char url[URL_SIZE];
    time_t started;
    stage stage;

    struct event_base *base;
    struct event *signals[COUNT(signals)], *timer;
    http_server *http;
    jobs *jobs;
};

/* ---- Routes ---- */

static void send_and_free(connection *c, int status, const char *type, buffer *body)
{
    http_reply(c, status, type, body);
    buffer_free(body);
}

static void serve_chat(server *s, connection *c, http_request *r)
{
    jobs_add(s->jobs, c, true, &r->body);
}

static void serve_completion(server *s, connection *c, http_request *r)
{
    jobs_add(s->jobs, c, false, &r->body);
}

static void put_model(buffer *b, const server *s)
{
    put(b, "{\"id\":");
    put_string(b, text_of(s->model.name));
    put_format(b,
               ",\"object\":\"model\",\"created\":%lld,\"owned_by\":\"logitkit\","
               "\"max_model_len\":%zu}",
               (long long)s->started, s->model.info->context);
}

static void serve_models(server *s, connection *c, http_request *r)
{
    buffer body = {0};
    (void)r;
    put(&body, "{\"object\":\"list\",\"data\":[");
    put_model(&body, s);
    put(&body, "]}\n");
    send_and_free(c, 200, JSON, &body);
}

/* Any name stands for the one model, as in a request. */
static void serve_model(server *s, connection *c, http_request *r)
{
    buffer body = {0};
    (void)r;
    put_model(&body, s);
    put(&body, "\n");
    send_and_free(c, 200, JSON, &body);
}

static void serve_health(server *s, connection *c, http_request *r)
{
    buffer body = {0};
    fault f = {0};
    (void)r;
    if (jobs_get_stats(s->jobs).failing) {
        fault_set(&f, 503, NULL, "the device failed in the latest step");
        http_refuse(c, &f);
    } else {
        put(&body, "{\"status\":\"ok\"}\n");
        send_and_free(c, 200, JSON, &body);
    }
}

static void serve_metrics(server *s, connection *c, http_request *r)
{
    const job_stats stats = jobs_get_stats(s->jobs);
    buffer body = {0};
    (void)r;
    put_metrics(&body, http_get_stats(s->http), &stats);
    send_and_free(c, 200, "text/plain; version=0.0.4; charset=utf-8", &body);
}

typedef struct route {
    const char *path; /* one that ends in a slash is a prefix */
    void (*serve)(server *s, connection *c, http_request *r);
    bool posts, needs_no_key;
} route;

static const route routes[] = {
    {"/v1/chat/completions", serve_chat, .posts = true},
    {"/v1/completions", serve_completion, .posts = true},
    {"/v1/models", serve_models, .posts = false},
    {"/v1/models/", serve_model, .posts = false},
    {"/health", serve_health, .needs_no_key = true},
    {"/metrics", serve_metrics, .posts = false},
};

static const route *find_route(const char *path)
{
    for (const route *r = routes; r < routes + COUNT(routes); r++) {
        const size_t size = strlen(r->path);
        if (strncmp(path, r->path, size + (r->path[size - 1] != '/')) == 0)
            return r;
    }
    return NULL;
}

static bool has_method(const http_request *r, const char *method)
{
    return strcmp(r->method, method) == 0;
}

static bool check_route(const server *s, connection *c, const http_request *r, fault *f)
{
    const route *to = find_route(r->path);
    if ((!to || !to->needs_no_key) && !access_check_key(&s->params, r, f))
        return false;
    if (!to)
        return refuse(f, 404, "unknown_url",
                      "there is no %.100s; expected /v1/chat/completions, /v1/completions, "
                      "/v1/models, /health or /metrics",
                      r->path);
    if (to->posts ? has_method(r, "POST") : has_method(r, "GET") || has_method(r, "HEAD"))
        return !to->posts || jobs_have_room(s->jobs, r->left, f);
    http_add_header(c, "Allow", to->posts ? "POST" : "GET, HEAD");
    return refuse(f, 405, NULL, "%.100s takes %s", r->path, to->posts ? "POST" : "GET");
}

/* A browser asks this before a request of an allowed page, and sends no key with it. */
static void answer_preflight(connection *c, const http_request *r)
{
    http_add_header(c, "Access-Control-Allow-Methods", "GET, POST");
    if (r->fields[FIELD_CORS_HEADERS])
        http_add_header(c, "Access-Control-Allow-Headers", r->fields[FIELD_CORS_HEADERS]);
    http_add_header(c, "Access-Control-Allow-Private-Network", "true");
    http_add_header(c, "Access-Control-Max-Age", "600");
    http_reply(c, 200, "text/plain", &(buffer){0});
}

static void on_head(void *user, connection *c, const http_request *r)
{
    const server *s = user;
    const char *origin = r->fields[FIELD_ORIGIN];
    fault f = {0};
    const bool allowed = access_check_caller(&s->params, r, &f);
    if (allowed && origin) {
        http_add_header(c, "Access-Control-Allow-Origin", origin);
        http_add_header(c, "Vary", "Origin");
    }
    if (allowed && origin && has_method(r, "OPTIONS"))
        answer_preflight(c, r);
    else if (!allowed || !check_route(s, c, r, &f))
        http_refuse(c, &f);
}

static void on_request(void *user, connection *c, http_request *r)
{
    find_route(r->path)->serve(user, c, r);
}

/* ---- Stopping ---- */

static void leave_if_done(void *user)
{
    const server *s = user;
    if (s->stage != SERVING && !http_get_stats(s->http)->connections)
        (void)event_base_loopbreak(s->base);
}

/* The first signal lets the running requests finish. The end of their time, or a second signal,
 * cancels them. Soon after that, clients that do not read are left behind. */
static void take_next_stage(server *s)
{
    if (s->stage == CANCELLING) {
        (void)event_base_loopbreak(s->base);
        return;
    }
    s->stage = s->stage == SERVING ? FINISHING : CANCELLING;
    const size_t seconds = s->stage == FINISHING ? s->params.grace_seconds : FLUSH_SECONDS;
    if (s->stage == CANCELLING)
        jobs_cancel(s->jobs);
    http_drain(s->http);
    if (evtimer_add(s->timer, &(struct timeval){.tv_sec = (time_t)seconds}) != 0)
        (void)event_base_loopbreak(s->base);
    leave_if_done(s);
}

/* timeout(1) sends SIGTERM twice, so only SIGINT hurries the server on. */
static void on_signal(evutil_socket_t number, short what, void *user)
{
    server *s = user;
    if (what & EV_TIMEOUT || number == SIGINT || s->stage == SERVING)
        take_next_stage(s);
}

static bool catch_signals(server *s)
{
    for (size_t i = 0; i < COUNT(signals); i++) {
        struct sigaction before;
        if (sigaction(signals[i], NULL, &before) == 0 && before.sa_handler == SIG_IGN) /* nohup */
            continue;
        if (!(s->signals[i] = evsignal_new(s->base, signals[i], on_signal, s)) ||
            evsignal_add(s->signals[i], NULL) != 0)
            return false;
    }
    return (s->timer = evtimer_new(s->base, on_signal, s)) != NULL;
}

/* ---- The server ---- */

lk_status server_create(const server_params *params, server **out)
{
    server *s = *out = calloc(1, sizeof *s);
    if (!s) {
        lk_set_error("out of memory");
        return LK_ERR_MEMORY;
    }
    s->params = *params;
    s->params.max_connections = listener_make_room(params->max_connections);
    s->descriptor = -1;
    const lk_status status = access_check_params(params);
    return status == LK_OK ? listener_bind(params, &s->descriptor, s->url) : status;
}

lk_status server_start(server *s, const served_model *model)
{
    const http_handlers handlers = {s, on_head, on_request, job_abandon, leave_if_done};
    s->model = *model;
    s->started = time(NULL);
    if (evthread_use_pthreads() != 0 || !(s->base = event_base_new()) || !catch_signals(s) ||
        !(s->jobs = jobs_create(s->base, &s->model, s->params.max_requests)) ||
        !(s->http = http_create(s->base, s->descriptor, &s->params, handlers))) {
        lk_set_error("cannot listen on %s: %s", s->url, strerror(errno));
        return LK_ERR_NETWORK;
    }
    s->descriptor = -1;
    return LK_OK;
}

const char *server_url(const server *s)
{
    return s->url;
}

lk_status server_run(server *s)
{
    if (event_base_dispatch(s->base) >= 0)
        return LK_OK;
    lk_set_error("the event loop failed: %s", strerror(errno));
    return LK_ERR_NETWORK;
}

void server_destroy(server *s)
{
    if (!s)
        return;
    http_destroy(s->http);
    jobs_destroy(s->jobs);
    for (size_t i = 0; i < COUNT(signals); i++)
        if (s->signals[i])
            event_free(s->signals[i]);
    if (s->timer)
        event_free(s->timer);
    if (s->base)
        event_base_free(s->base);
    if (s->descriptor >= 0)
        (void)evutil_closesocket(s->descriptor);
    libevent_global_shutdown();
    free(s);
}
