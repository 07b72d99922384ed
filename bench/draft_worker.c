/* Our side of drafts.py: several text engines on one loaded model.
 *
 *     logitkit-draft-worker MODEL THREADS [DRAFT-MODEL]
 *
 * A line "open ENGINE COST MODEL" replaces that engine with a new one, which has that draft_cost,
 * and the draft model if MODEL is 1. A line "run ENGINE COUNT" is followed by so many requests in
 * JSON, which run as one batch. The answer is a line of JSON: the seconds, tokens and passes from
 * when all requests have a token, and then each request's tokens. */
#include "support.h"

#include <logitkit/json_request.h>
#include <logitkit/text_engine.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MAX_ENGINES 16
#define MAX_BATCH 64

typedef struct worker {
    lk_model *model, *draft_model;
    lk_tokenizer *tokenizer;
    lk_text_engine *engines[MAX_ENGINES];
    char *line;
    size_t capacity;
} worker;

typedef struct job {
    lk_json_request *given;
    lk_text_request *request;
    size_t count, passes;
    int32_t *tokens; /* once it has ended */
} job;

typedef struct progress {
    double seconds;
    size_t tokens, passes, unstarted;
} progress;

static int on_completion(void *user, const lk_completion *completion)
{
    const lk_result *result = completion->result;
    job *j = user;
    if (result->status != LK_OK)
        die("%s", result->message);
    j->count = result->count;
    j->passes = result->passes;
    if (result->finish != LK_FINISH_NONE) {
        j->tokens = allocate(j->count, sizeof *j->tokens);
        memcpy(j->tokens, result->tokens, j->count * sizeof *j->tokens);
    }
    return 0;
}

static void start(worker *w, lk_text_engine *engine, job *j)
{
    if (getline(&w->line, &w->capacity, stdin) <= 0)
        die("a request is missing");
    must(lk_json_request_parse((lk_text){w->line, strlen(w->line)}, w->tokenizer, NULL, &j->given));
    lk_completer_params params = LK_COMPLETER_PARAMS_INIT;
    params.options = j->given->options;
    params.flags = (uint32_t)j->given->flags;
    params.on_completion = on_completion;
    params.user = j;
    must(lk_text_engine_add(engine, &params, j->given->prompt, 1, &j->request));
}

static progress progress_of(const job *jobs, size_t count)
{
    progress p = {.seconds = now_seconds()};
    for (const job *j = jobs; j < jobs + count; j++) {
        p.tokens += j->count;
        p.passes += j->passes;
        p.unstarted += !j->count;
    }
    return p;
}

static void run(worker *w, lk_text_engine *engine, size_t count)
{
    job jobs[MAX_BATCH] = {0};
    for (size_t i = 0; i < count; i++)
        start(w, engine, &jobs[i]);
    progress first;
    while ((first = progress_of(jobs, count)).unstarted)
        must(lk_text_engine_step(engine));
    while (lk_text_engine_get_stats(engine)->requests)
        must(lk_text_engine_step(engine));
    const progress last = progress_of(jobs, count);

    printf("[%.6f, %zu, %zu, [", last.seconds - first.seconds, last.tokens - first.tokens,
           last.passes - first.passes);
    for (job *j = jobs; j < jobs + count; j++) {
        fputs(j > jobs ? ", " : "", stdout);
        print_ids(j->tokens, j->count);
        free(j->tokens);
        lk_text_request_destroy(j->request);
        lk_json_request_destroy(j->given);
    }
    puts("]]");
}

static void reopen(const worker *w, lk_text_engine **engine, double cost, int with_model)
{
    lk_engine_params core = LK_ENGINE_PARAMS_INIT;
    lk_text_engine_params params = LK_TEXT_ENGINE_PARAMS_INIT;
    if (with_model && !w->draft_model)
        die("there is no draft model");
    core.max_rows = MAX_BATCH;
    core.draft_cost = cost;
    params.engine = &core;
    params.draft_model = with_model ? w->draft_model : NULL;
    lk_text_engine_destroy(*engine);
    must(lk_text_engine_create(w->model, w->tokenizer, &params, engine));
}

static void obey(worker *w)
{
    char *rest = w->line + strcspn(w->line, " ");
    const size_t index = strtoul(rest, &rest, 10);
    const double number = strtod(rest, &rest);
    if (index >= MAX_ENGINES)
        die("there are only %d engines", MAX_ENGINES);
    if (strncmp(w->line, "open ", 5) == 0)
        reopen(w, &w->engines[index], number, strtol(rest, NULL, 10) != 0);
    else if (strncmp(w->line, "run ", 4) == 0 && number >= 1 && number <= MAX_BATCH)
        run(w, w->engines[index], (size_t)number);
    else
        die("expected open, or run with 1 to %d requests: %s", MAX_BATCH, w->line);
}

int main(int argc, char **argv)
{
    if (argc != 3 && argc != 4)
        die("usage: logitkit-draft-worker MODEL THREADS [DRAFT-MODEL]");
    lk_device *device = open_cpu(NULL, strtoul(argv[2], NULL, 10));
    worker w = {0};
    must(lk_tokenizer_load(argv[1], &w.tokenizer));
    must(lk_model_load(device, argv[1], NULL, &w.model));
    if (argc == 4)
        must(lk_model_load(device, argv[3], NULL, &w.draft_model));

    setvbuf(stdout, NULL, _IOLBF, BUFSIZ);
    while (getline(&w.line, &w.capacity, stdin) > 0)
        obey(&w);
    for (size_t i = 0; i < MAX_ENGINES; i++)
        lk_text_engine_destroy(w.engines[i]);
    free(w.line);
    lk_model_destroy(w.draft_model);
    lk_model_destroy(w.model);
    lk_tokenizer_destroy(w.tokenizer);
    lk_device_close(device);
    return 0;
}
