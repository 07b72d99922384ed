#include "jobs.h"

#include "reply.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

#define MAX_COMPILATIONS 16   /* at once, as each may take over 100 MB */
#define STACK_BYTES (8 << 20) /* a main thread's, for which the library's limits are made */

typedef struct job {
    jobs *all;
    connection *client; /* the event loop's; NULL once it has left */
    pthread_t thread;
    atomic_bool abandoned;
    double arrival;

    /* These belong to the thread that has the job. */
    bool chat;
    buffer body;
    size_t large_bytes;
    request request;
    reply reply;
    lk_text_request *stages[2]; /* the one that runs first; scoring comes before generation */
    double first_token;         /* 0 until then */
    fault fault;
    struct job *next; /* among those that are ready, or that run */

    /* Under the lock. */
    buffer outbox;
    bool streams, ended, posted;
    struct job *next_posted;
} job;

struct jobs {
    const served_model *model;
    size_t max_requests;
    struct event *mail;
    pthread_t thread;
    bool has_thread;
    atomic_bool cancelled;
    atomic_size_t large_bytes; /* of the large bodies that are being read */
    job *running;              /* the engine's thread's */

    pthread_mutex_t lock;
    pthread_cond_t for_engine, for_compiler, for_loop;
    job *ready, **ready_tail;
    job *posted, **posted_tail;
    size_t compilations;
    bool quits;
    job_stats stats;
};

static bool start_thread(pthread_t *thread, void *(*run)(void *), void *argument)
{
    pthread_attr_t attributes;
    if (pthread_attr_init(&attributes) != 0)
        return false;
    const bool started = pthread_attr_setstacksize(&attributes, STACK_BYTES) == 0 &&
                         pthread_create(thread, &attributes, run, argument) == 0;
    (void)pthread_attr_destroy(&attributes);
    return started;
}

/* Sets the job's fault if it is not. */
static bool is_wanted(job *j)
{
    if (j->abandoned || j->all->cancelled)
        fault_set(&j->fault, 503, "shutting_down", "the server is shutting down");
    return !j->fault.status;
}

/* Hands what the job has written to the event loop. Once it has ended, the loop owns it. */
static void post(job *j, bool ended)
{
    jobs *all = j->all;
    const bool streams = j->request.shape.stream;
    buffer out = {0};
    buffer_move(&out, &j->reply.out);
    if (ended) {
        lk_text_request_destroy(j->stages[0]);
        lk_text_request_destroy(j->stages[1]);
        reply_free(&j->reply);
        request_free(&j->request);
    }
    pthread_mutex_lock(&all->lock);
    buffer_move(&j->outbox, &out);
    j->streams = streams;
    j->ended = ended;
    if (!j->posted) {
        j->posted = true;
        j->next_posted = NULL;
        *all->posted_tail = j;
        all->posted_tail = &j->next_posted;
    }
    pthread_mutex_unlock(&all->lock);
}

static void wake_loop(jobs *all)
{
    event_active(all->mail, EV_READ, 0);
    pthread_cond_signal(&all->for_loop);
}

/* ---- The job's own thread ---- */

static int on_completion(void *user, const lk_completion *c)
{
    job *j = user;
    if (j->first_token == 0)
        j->first_token = monotonic_seconds();
    return reply_add_completion(&j->reply, c);
}

static bool prepare_stages(job *j)
{
    request *q = &j->request;
    lk_text_engine *engine = j->all->model->engine;
    lk_text_request **generation = &j->stages[q->score_prompts != NULL];
    q->params.on_completion = on_completion;
    q->params.user = j;
    q->score_params.on_completion = reply_add_score;
    q->score_params.user = &j->reply;
    return is_wanted(j) &&
           (!q->score_prompts ||
            went_well(&j->fault, lk_text_engine_prepare(engine, &q->score_params, q->score_prompts,
                                                        q->count, &j->stages[0]))) &&
           went_well(&j->fault,
                     lk_text_engine_prepare(engine, &q->params, q->prompts,
                                            q->shape.only_echo ? 0 : q->count, generation)) &&
           reply_open(&j->reply, q, j->all->model, lk_text_request_get_info(*generation)->results,
                      &j->fault);
}

static bool prepare_in_turn(job *j)
{
    jobs *all = j->all;
    pthread_mutex_lock(&all->lock);
    while (all->compilations == MAX_COMPILATIONS)
        pthread_cond_wait(&all->for_compiler, &all->lock);
    all->compilations++;
    pthread_mutex_unlock(&all->lock);

    const bool prepared = prepare_stages(j);

    pthread_mutex_lock(&all->lock);
    all->compilations--;
    pthread_mutex_unlock(&all->lock);
    pthread_cond_signal(&all->for_compiler);
    return prepared;
}

static void *prepare(void *given)
{
    job *j = given;
    jobs *all = j->all;
    const bool is_read =
        request_read(&j->request, all->model, j->chat, buffer_text(&j->body), &j->fault);
    buffer_free(&j->body);
    all->large_bytes -= j->large_bytes;
    if (!is_read || !(j->request.compiles ? prepare_in_turn : prepare_stages)(j)) {
        post(j, true);
        wake_loop(all);
        return NULL;
    }
    pthread_mutex_lock(&all->lock);
    *all->ready_tail = j;
    all->ready_tail = &j->next;
    pthread_mutex_unlock(&all->lock);
    pthread_cond_signal(&all->for_engine);
    return NULL;
}

/* ---- The engine's thread ---- */

static bool start_stage(job *j)
{
    return went_well(&j->fault, lk_text_engine_start(j->all->model->engine, j->stages[0]));
}

/* Waits while there is no work at all. False: there will be no more. */
static bool start_ready_jobs(jobs *all)
{
    pthread_mutex_lock(&all->lock);
    while (!all->ready && !all->running && !all->quits)
        pthread_cond_wait(&all->for_engine, &all->lock);
    job *ready = all->ready;
    all->ready = NULL;
    all->ready_tail = &all->ready;
    pthread_mutex_unlock(&all->lock);

    for (job *j = ready; j; j = ready) {
        ready = j->next;
        j->next = all->running;
        all->running = j;
        (void)(is_wanted(j) && start_stage(j));
    }
    return all->running != NULL;
}

/* False once the job has ended. */
static bool goes_on(job *j)
{
    while (is_wanted(j) && lk_text_request_done(j->stages[0])) {
        if (!j->stages[1]) {
            reply_finish(&j->reply);
            return false;
        }
        lk_text_request_destroy(j->stages[0]);
        j->stages[0] = j->stages[1];
        j->stages[1] = NULL;
        (void)start_stage(j);
    }
    return !j->fault.status;
}

static void publish_stats(jobs *all, bool failing)
{
    const lk_text_engine_stats *now = lk_text_engine_get_stats(all->model->engine);
    pthread_mutex_lock(&all->lock);
    all->stats.engine = *now->engine;
    all->stats.timings = *now->engine->timings;
    all->stats.compilations = now->compilations;
    all->stats.failing = failing;
    pthread_mutex_unlock(&all->lock);
}

/* A device that fails would fail again, so the jobs end with it. */
static void *run_engine(void *given)
{
    jobs *all = given;
    while (start_ready_jobs(all)) {
        const lk_status status = lk_text_engine_step(all->model->engine);
        bool has_mail = false;
        for (job *j = all->running; status != LK_OK && j; j = j->next)
            fault_set(&j->fault, 500, NULL, "%s", lk_last_error());
        for (job **link = &all->running, *j; (j = *link);) {
            const bool ended = !goes_on(j), posts = ended || j->reply.out.size;
            if (ended)
                *link = j->next;
            else
                link = &j->next;
            if (posts)
                post(j, ended);
            has_mail |= posts;
        }
        publish_stats(all, status != LK_OK);
        if (has_mail)
            wake_loop(all);
    }
    return NULL;
}

/* ---- The event loop ---- */

static void end_job(job *j)
{
    jobs *all = j->all;
    if (!j->fault.status && j->first_token > 0) {
        histogram_add(&all->stats.first_token, j->first_token - j->arrival);
        histogram_add(&all->stats.duration, monotonic_seconds() - j->arrival);
    }
    (void)pthread_join(j->thread, NULL); /* it has let go of the job, so it is at its end */
    free(j);
    all->stats.requests--;
}

/* A stream's head waits for its first event, so an early failure still gets its status. */
static void deliver(const job *j, const buffer *out, bool streams, bool ended)
{
    if (streams && (out->size || out->failed))
        http_send_events(j->client, out);
    if (ended && j->fault.status)
        http_refuse(j->client, &j->fault);
    else if (ended && streams)
        http_end_events(j->client);
    else if (ended)
        http_reply(j->client, 200, "application/json", out);
}

static void on_mail(evutil_socket_t unused, short what, void *user)
{
    jobs *all = user;
    (void)unused, (void)what;
    pthread_mutex_lock(&all->lock);
    job *next = all->posted;
    all->posted = NULL;
    all->posted_tail = &all->posted;
    pthread_mutex_unlock(&all->lock);

    for (job *j = next; j; j = next) {
        buffer out = {0};
        pthread_mutex_lock(&all->lock);
        const bool streams = j->streams, ended = j->ended;
        buffer_move(&out, &j->outbox);
        next = j->next_posted;
        j->posted = false;
        pthread_mutex_unlock(&all->lock);

        if (j->client)
            deliver(j, &out, streams, ended);
        buffer_free(&out);
        if (ended)
            end_job(j);
    }
}

bool jobs_have_room(const jobs *all, size_t body_bytes, fault *f)
{
    if (all->stats.requests >= all->max_requests)
        return refuse(f, 429, "server_busy", "the server has its %zu requests; try again soon",
                      all->max_requests);
    return body_bytes <= SMALL_BODY_BYTES || all->large_bytes + body_bytes <= LARGE_BODIES_BYTES ||
           refuse(f, 429, "server_busy", "too many large requests are being read; try again soon");
}

static bool start_job(jobs *all, connection *client, bool chat, buffer *body, fault *f)
{
    job *j = calloc(1, sizeof *j);
    if (!j)
        return out_of_memory(f);
    j->all = all;
    j->client = client;
    j->arrival = monotonic_seconds();
    j->chat = chat;
    buffer_move(&j->body, body);
    j->large_bytes = j->body.size > SMALL_BODY_BYTES ? j->body.size : 0;
    all->large_bytes += j->large_bytes;
    if (!start_thread(&j->thread, prepare, j)) {
        all->large_bytes -= j->large_bytes;
        buffer_free(&j->body);
        free(j);
        return refuse(f, 429, "server_busy", "the server can start no thread; try again soon");
    }
    all->stats.requests++;
    http_defer(client, j);
    return true;
}

void jobs_add(jobs *all, connection *client, bool chat, buffer *body)
{
    fault f = {0};
    if (!jobs_have_room(all, body->size, &f) || !start_job(all, client, chat, body, &f))
        http_refuse(client, &f);
}

void job_abandon(void *work)
{
    job *j = work;
    j->client = NULL;
    j->abandoned = true;
    j->all->stats.abandoned++;
}

void jobs_cancel(jobs *all)
{
    all->cancelled = true;
}

job_stats jobs_get_stats(jobs *all)
{
    pthread_mutex_lock(&all->lock);
    const job_stats stats = all->stats;
    pthread_mutex_unlock(&all->lock);
    return stats;
}

jobs *jobs_create(struct event_base *base, const served_model *model, size_t max_requests)
{
    jobs *all = malloc(sizeof *all);
    if (!all)
        return NULL;
    *all = (jobs){model,
                  max_requests,
                  event_new(base, -1, 0, on_mail, all),
                  .lock = PTHREAD_MUTEX_INITIALIZER,
                  .for_engine = PTHREAD_COND_INITIALIZER,
                  .for_compiler = PTHREAD_COND_INITIALIZER,
                  .for_loop = PTHREAD_COND_INITIALIZER,
                  .ready_tail = &all->ready,
                  .posted_tail = &all->posted};
    if (all->mail && (all->has_thread = start_thread(&all->thread, run_engine, all)))
        return all;
    jobs_destroy(all);
    return NULL;
}

void jobs_destroy(jobs *all)
{
    if (!all)
        return;
    while (all->stats.requests) {
        pthread_mutex_lock(&all->lock);
        while (!all->posted)
            pthread_cond_wait(&all->for_loop, &all->lock);
        pthread_mutex_unlock(&all->lock);
        on_mail(-1, 0, all);
    }
    pthread_mutex_lock(&all->lock);
    all->quits = true;
    pthread_mutex_unlock(&all->lock);
    pthread_cond_signal(&all->for_engine);
    if (all->has_thread)
        (void)pthread_join(all->thread, NULL);
    if (all->mail)
        event_free(all->mail);
    free(all);
}
