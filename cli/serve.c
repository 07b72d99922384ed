/* `logitkit serve`: loads a model, and hands it to the server of server/. */
#include "commands.h"
#include "file.h"
#include "prompts.h"
#include "setup.h"

#include <string.h>
#include <unistd.h>

#define WHITE_SPACE " \t\r\n"

typedef struct service {
    char *key_file, *name;
    prompts given; /* only for what its chats share */
    runtime runtime;
    lk_text_engine *engine;
    server *server;
} service;

static outcome open_server(service *s, const options *o)
{
    server_params params = o->server;
    params.origins = o->origins.items;
    params.origin_count = o->origins.count;
    if (o->key_file) {
        TRY(file_read(o->key_file, &s->key_file));
        char *key = s->key_file + byte_order_mark_size(s->key_file);
        key += strspn(key, WHITE_SPACE);
        for (char *end = key + strlen(key); end > key && strchr(WHITE_SPACE, end[-1]);)
            *--end = '\0';
        params.key = key;
    }
    return check_usage(server_create(&params, &s->server));
}

static int ignore(void *user, const lk_completion *completion)
{
    (void)user, (void)completion;
    return 0;
}

/* So that a default which no request could use is refused now. */
static outcome check_defaults(const service *s, const options *o)
{
    lk_completer_params params = LK_COMPLETER_PARAMS_INIT;
    lk_text_request *request;
    params.on_completion = ignore;
    const outcome result = add_request(s->engine, o, params, NULL, 0, &request);
    lk_text_request_destroy(request);
    return result;
}

/* Clients see a name on the hub whole, but of a path only its last part. */
static outcome name_model(service *s, const options *o, const char **name)
{
    if (!(*name = s->name = strdup(o->model)))
        return fail("out of memory");
    for (char *slash; access(o->model, F_OK) == 0 && (slash = strrchr(*name, '/'));) {
        *slash = '\0';
        *name = slash[1] ? slash + 1 : *name;
    }
    return SUCCESS;
}

static outcome serve(service *s, const options *o)
{
    TRY(prompts_read_shared(&s->given, o));
    TRY(prepare_options(o));
    TRY(open_server(s, o));
    TRY(runtime_open(&s->runtime, o, true));
    TRY(runtime_load(&s->runtime, o));
    TRY(open_engine(&s->runtime, o, &s->engine));
    TRY(check_defaults(s, o));

    served_model model = {.device = o->device.name ? o->device.name : "cpu",
                          .info = lk_model_get_info(s->runtime.model),
                          .tokenizer = s->runtime.tokenizer,
                          .engine = s->engine,
                          .defaults = prompts_defaults(&s->given, o)};
    model.defaults.options = o->generation;
    TRY(name_model(s, o, &model.name));
    TRY(check(server_start(s->server, &model)));
    if (interrupted()) /* before the server took the signals over */
        return SUCCESS;
    if (!o->quiet) {
        print_model(&s->runtime);
        inform("%-10s %s\n", "listening:", server_url(s->server));
    }
    return check(server_run(s->server));
}

outcome run_serve(const options *o)
{
    service s = {0};
    const outcome result = serve(&s, o);
    server_destroy(s.server);
    lk_text_engine_destroy(s.engine);
    runtime_close(&s.runtime);
    prompts_free(&s.given);
    free(s.key_file);
    free(s.name);
    return result;
}
