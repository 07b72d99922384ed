#include "engine.h"

#include "peers.h"
#include "support.h"

#include <logitkit/engine.h>

#include <stdio.h>
#include <stdlib.h>

enum { ROUNDS = 3, CROWD = 256, TEXTS = 200, TEXT_TOKENS = 24, LABELS = 5, LABEL_TOKENS = 2 };

/* Requests with these mean lengths, which take `rows` rows in turn. If their lengths are mixed, the
 * mean prompt is at least as long as the mean answer. */
typedef struct traffic {
    size_t rows, count, prompt_tokens, new_tokens;
} traffic;

/* Lengths are equal, or spread evenly over up to 7/8 of the mean to either side. Mixed ones come in
 * fours, whose deviations cancel. A prompt is shorter by half of what its answer is longer, which
 * gives the generated tokens the mean context that they have with equal lengths. */
static batch_task make_task(const engine_suite *s, traffic t, bool mixed)
{
    const size_t vocab = s->model->shape->vocab;
    batch_task task = {vocab, allocate(t.count, sizeof *task.requests), t.count, t.rows,
                       .clock = s->on_gpu ? now_seconds : process_seconds};
    uint64_t random = 1;
    const size_t spread = mixed ? t.new_tokens : 0;
    size_t half = 0, more = 0;
    for (size_t i = 0; i < t.count; i++) {
        if (i % 4 == 0) {
            half = random_bits(&random) % (spread * 7 / 16 + 1);
            more = random_bits(&random) % (spread * 7 / 16 + 1);
        }
        batch_request r = {.prompt_count =
                               t.prompt_tokens + (i & 1 ? half : -half) + (i & 2 ? more : -more),
                           .new_tokens = t.new_tokens + 2 * (i & 1 ? -half : half)};
        r.ids = allocate(r.prompt_count, sizeof *r.ids);
        for (size_t at = 0; at < r.prompt_count; at++)
            r.ids[at] = (int32_t)(random_bits(&random) % vocab);

        const size_t place = random_bits(&random) % (i + 1); /* shuffles them */
        task.requests[i] = task.requests[place];
        task.requests[place] = r;
        task.new_tokens += r.new_tokens;
    }
    return task;
}

typedef struct server {
    batch_task task;
    lk_decoder *decoder;
    lk_engine *engine;
    lk_generate_params params;
    lk_request **requests;
    size_t instruction;        /* tokens at the start of every prompt, which a turn draws anew */
    uint64_t random;           /* for those */
    double host_share[ROUNDS]; /* of each turn */
    size_t turns;
} server;

static server *open_server(const engine_suite *s, batch_task task)
{
    server *v = allocate(1, sizeof *v);
    *v = (server){task, .params = LK_GENERATE_PARAMS_INIT};
    v->params.flags = LK_GENERATE_NO_REUSE | LK_GENERATE_NO_DRAFTS;
    v->requests = allocate(task.count, sizeof(lk_request *));
    lk_engine_params params = LK_ENGINE_PARAMS_INIT;
    params.max_rows = task.rows;
    must(lk_model_decoder(large_model_get(s->model), &v->decoder));
    must(lk_engine_create(v->decoder, &params, &v->engine));
    return v;
}

static void close_server(void *state)
{
    server *v = state;
    lk_engine_destroy(v->engine);
    lk_decoder_destroy(v->decoder);
    for (size_t i = 0; i < v->task.count; i++)
        free(v->task.requests[i].ids);
    free(v->task.requests);
    free(v->requests);
    free(v);
}

static void add_requests(server *v)
{
    for (size_t i = 0; i < v->task.count; i++) {
        const batch_request *r = &v->task.requests[i];
        const lk_prompt prompt = {sizeof prompt, r->ids, .count = r->prompt_count};
        v->params.max_tokens = r->new_tokens;
        must(lk_engine_add(v->engine, &prompt, &v->params, &v->requests[i]));
    }
}

/* From the first request to the last token, so with the steps at the end that are not full. */
static double serve_all(server *v)
{
    const double start = v->task.clock();
    add_requests(v);
    for (size_t i = 0; i < v->task.count; i++) {
        while (!lk_request_done(v->requests[i]))
            must(lk_engine_step(v->engine));
        const lk_result *result = lk_results_get(lk_request_results(v->requests[i]), 0);
        if (result->count != v->task.requests[i].new_tokens)
            die("request %zu ended after %zu tokens: %s", i, result->count,
                result->message ? result->message : "no error");
        v->task.requests[i].first_token = result->tokens[0];
        lk_request_destroy(v->requests[i]);
    }
    return v->task.clock() - start;
}

static double time_token(void *state)
{
    server *v = state;
    return serve_all(v) / (double)v->task.new_tokens;
}

static bool begin(const engine_suite *s, bench_case *c, const char *name)
{
    const bool runs = bench_begin(s->bench, c, "engine/%s/%s/%s/%s", name, s->model->shape->name,
                                  format_q4_k_m.name, s->label);
    c->max_rounds = ROUNDS;
    return runs;
}

/* Mixed lengths have equal ones as their floor. */
static void run_token_case(const engine_suite *s, const char *name, traffic t, bool mixed)
{
    bench_case c;
    if (!begin(s, &c, name))
        return;
    server *v = open_server(s, make_task(s, t, mixed));
    bench_enter(&c, (contender){ROLE_OURS, "logitkit", NULL, close_server, v, time_token});
    if (mixed)
        bench_enter(&c, (contender){ROLE_FLOOR, "equal lengths", NULL, close_server,
                                    open_server(s, make_task(s, t, false)), time_token});
    struct llama_model *peer = s->has_peer ? peer_llama_load(s->model->path, true) : NULL;
    for (unsigned unified = 0; peer && unified <= (t.rows > 1 ? PEER_UNIFIED : 0);
         unified += PEER_UNIFIED) {
        peer_llama_enter_batch(&c, peer, &v->task, unified | PEER_FLASH);
        peer_llama_enter_batch(&c, peer, &v->task,
                               unified | (s->on_gpu ? PEER_FLASH | PEER_DEVICE_GREEDY : 0));
    }
    bench_run(s->bench, &c);
    peer_llama_unload(peer);
}

/* Only the steps count at which every row is taken and requests wait. */
static double time_full_step(void *state)
{
    server *v = state;
    const lk_engine_stats *stats;
    add_requests(v);
    do
        must(lk_engine_step(v->engine));
    while ((stats = lk_engine_get_stats(v->engine))->waiting > v->task.count - CROWD);

    const double start = now_seconds(), host_seconds = stats->host_seconds;
    const size_t steps = stats->timings->steps;
    do
        must(lk_engine_step(v->engine));
    while ((stats = lk_engine_get_stats(v->engine))->waiting);
    const double seconds = now_seconds() - start;
    v->host_share[v->turns++] = (stats->host_seconds - host_seconds) / seconds;
    const double step_seconds = seconds / (double)(stats->timings->steps - steps);
    for (size_t i = 0; i < v->task.count; i++)
        lk_request_destroy(v->requests[i]);
    return step_seconds;
}

static void run_scheduling_case(const engine_suite *s, const char *name, size_t window)
{
    bench_case c;
    if (!begin(s, &c, name))
        return;
    const size_t tokens = s->on_gpu ? 32 : 8;
    const traffic t = {CROWD, s->on_gpu ? 3 * CROWD : 3 * CROWD / 2, tokens, tokens};
    lk_sample_params sampling = LK_SAMPLE_PARAMS_INIT;
    sampling.seed = 1;
    sampling.top_k = 50;
    sampling.top_p = 0.9f;
    server *v = open_server(s, make_task(s, t, true));
    for (size_t i = 0; i < t.count; i++)
        v->task.requests[i].prompt_count = 1; /* long ones would hide the host's work */
    v->params.sampling = &sampling;
    v->params.window = window;
    bench_enter(&c, (contender){ROLE_OURS, "logitkit", .state = v, .time = time_full_step});
    bench_run(s->bench, &c);
    printf("    scheduling and collecting take %.2f%% of a step of %d sequences\n",
           bench_summarise(NULL, v->host_share, v->turns).median_us * 1e-4, CROWD);
    close_server(v);
}

/* No turn finds the instruction or a text of an earlier one in the cache. */
static double time_label(void *state)
{
    server *v = state;
    for (size_t at = 0; at < v->instruction; at++) {
        const int32_t id = (int32_t)(random_bits(&v->random) % v->task.vocab);
        for (size_t i = 0; i < v->task.count; i++)
            v->task.requests[i].ids[at] = id;
    }
    return serve_all(v) / (double)v->task.count;
}

static void run_label_case(const engine_suite *s)
{
    static const size_t instructions[] = {300, 1};
    bench_case c;
    if (!begin(s, &c, "labels"))
        return;
    lk_guard *guard;
    must(lk_guard_from_ids(LK_MASK_ALLOW, (int32_t[LABELS]){10, 20, 30, 40, 50}, LABELS, &guard));
    for (size_t i = 0; i < COUNT(instructions); i++) {
        const traffic t = {0, TEXTS, instructions[i] + TEXT_TOKENS, LABEL_TOKENS};
        server *v = open_server(s, make_task(s, t, false));
        v->instruction = instructions[i];
        v->params.flags = LK_GENERATE_NO_DRAFTS;
        v->params.guards = &guard;
        v->params.guard_count = 1;
        bench_enter(&c, (contender){i ? ROLE_FLOOR : ROLE_OURS, i ? "one word" : "logitkit", NULL,
                                    close_server, v, time_label});
    }
    bench_run(s->bench, &c);
    lk_guard_destroy(guard);
}

void bench_engine_cases(const engine_suite *s)
{
    run_token_case(s, "one-row", (traffic){1, 8, 4, 32}, false);
    run_token_case(s, "mixed", s->on_gpu ? (traffic){64, 512, 64, 64} : (traffic){16, 96, 24, 24},
                   true);
    run_scheduling_case(s, "scheduling", 0);
    if (s->on_gpu)
        run_scheduling_case(s, "scheduling/W=1", 1);
    run_label_case(s);
}

void bench_engine(const bench *b, const char *isa)
{
    char label[40];
    snprintf(label, sizeof label, "threads=1/%s", isa);
    large_model model = {open_cpu(isa, 1), .shape = &model_135m};
    bench_engine_cases(&(engine_suite){b, label, &model, false, true});
    large_model_destroy(&model);
    lk_device_close(model.device);
}
