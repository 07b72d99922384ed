/* An HTTP server for OpenAI's API over one text engine; docs/server.md is its manual. This is all
 * that the command line sees of it. A failure leaves its message for lk_last_error(). */
#ifndef SERVER_SERVER_H
#define SERVER_SERVER_H

#include <logitkit/json_request.h>
#include <logitkit/text_engine.h>

/* All that these two point to must outlive the server. */
typedef struct server_params {
    const char *host;
    size_t port;                /* 0: any that is free */
    const char *key;            /* or NULL, which only a loopback address allows */
    const char *const *origins; /* whose web pages may use it; "*" is all */
    size_t origin_count;
    size_t max_connections, max_requests;
    size_t timeout_seconds; /* for a whole request to arrive, or for a reply to make progress */
    size_t grace_seconds;   /* for running requests to finish after a signal */
} server_params;

#define SERVER_PARAMS_INIT                                 \
    {                                                      \
        "127.0.0.1", 8080, NULL, NULL, 0, 1024, 256, 60, 5 \
    }

typedef struct served_model {
    const char *name, *device; /* as replies give them */
    const lk_model_info *info;
    const lk_tokenizer *tokenizer;
    lk_text_engine *engine;
    /* For requests that do not say otherwise. All but the options, which have the style of flags,
     * apply only to chats. */
    lk_json_request_params defaults;
} served_model;

typedef struct server server;

/* Checks the parameters and takes the address, so a mistake shows before a model is loaded.
 * LK_ERR_ARGUMENT: a parameter is wrong. Destroy *out whatever the status. */
lk_status server_create(const server_params *params, server **out);
void server_destroy(server *s);

/* Starts to listen. From now on SIGINT, SIGTERM and SIGHUP are the server's, and so is the engine,
 * until the server is destroyed. */
lk_status server_start(server *s, const served_model *model);

/* Such as http://127.0.0.1:8080, with the port that it got. */
const char *server_url(const server *s);

/* Serves until one of those signals has come and the last reply is out. */
lk_status server_run(server *s);

#endif
