/* The public calls on an engine and its requests. */
#include "engine/engine.h"

#include "base/clock.h"
#include "base/memory.h"

#define STATIC_BATCH_ROWS 64 /* the default for a decoder whose rows start together */

static size_t default_rows(const lk_decoder *decoder)
{
    if (!decoder->max_inputs)
        return STATIC_BATCH_ROWS;
    return decoder->ops->forward ? decoder->max_rows : decoder->device->backend->max_rows;
}

static lk_status check_outside_callback(const lk_engine *e)
{
    return e && e->in_call ? lk_fail(LK_ERR_ARGUMENT, "a request's callback cannot run its engine")
                           : LK_OK;
}

static void reset_cache(lk_decoder *decoder, size_t bytes)
{
    lk_decoder_drop_loop(decoder);
    if (decoder->ops->limit_cache)
        decoder->ops->limit_cache(decoder, bytes);
}

static lk_status check_drafts(const lk_decoder *decoder, const lk_engine_params *p)
{
    const lk_decoder *model = p->draft_model;
    if (!(p->draft_cost >= 0 && p->draft_cost <= 1))
        return lk_fail(LK_ERR_ARGUMENT, "draft_cost is %g; expected 0 to 1", p->draft_cost);
    if (model == decoder)
        return lk_fail(LK_ERR_ARGUMENT, "a decoder cannot be its own draft model");
    if (model && (model->start_token < 0) != (decoder->start_token < 0))
        return lk_fail(LK_ERR_ARGUMENT, "only one of the model and its draft model has an encoder");
    return LK_OK;
}

lk_status lk_engine_create(lk_decoder *decoder, const lk_engine_params *given, lk_engine **engine)
{
    lk_engine_params p = LK_ENGINE_PARAMS_INIT;
    LK_TRY(LK_CLEAR(engine));
    LK_TRY(LK_NEED(decoder));
    LK_TRY(lk_adopt(&p, given, "lk_engine_params"));
    if (p.max_rows)
        LK_TRY(lk_check_count("max_rows", p.max_rows, LK_MAX_ROWS));
    LK_TRY(check_drafts(decoder, &p));
    LK_TRY(check_outside_callback(decoder->engine));
    if (decoder->engine && !decoder->engine->implicit)
        return lk_fail(LK_ERR_ARGUMENT, "the decoder has an engine already");
    lk_engine *e = lk_alloc(1, sizeof *e);
    if (!e)
        return LK_ERR_MEMORY;
    lk_engine_destroy(decoder->engine);
    decoder->engine = e;
    e->decoder = decoder;
    e->row_cap = SIZE_MAX;
    e->step_tokens = p.step_tokens && decoder->max_inputs
                         ? lk_min(p.step_tokens, decoder->max_inputs)
                         : lk_decoder_step_tokens(decoder);
    e->stats.max_rows = lk_min(p.max_rows ? p.max_rows : default_rows(decoder), decoder->max_rows);
    e->stats.timings = &e->timings;
    lk_drafter_init(&e->drafter, decoder, &p, e->step_tokens);
    reset_cache(decoder, p.cache_bytes);
    const lk_status status = lk_step_create(&e->step, decoder, &e->timings);
    if (status == LK_OK)
        *engine = e;
    else
        lk_engine_destroy(e);
    return status;
}

lk_status lk_engine_of(lk_decoder *decoder, lk_engine **engine)
{
    if ((*engine = decoder->engine))
        return check_outside_callback(*engine);
    LK_TRY(lk_engine_create(decoder, NULL, engine));
    (*engine)->implicit = 1;
    return LK_OK;
}

/* Removes the running tasks that have ended. */
static void sweep(lk_engine *e)
{
    for (lk_task *task = e->running.first, *next; task; task = next) {
        next = task->next;
        if (task->ended)
            lk_scheduler_remove(e, task);
    }
}

/* Cancels the requests that have those results, or all if that is NULL. That can remove any of
 * their tasks, so the walk goes on from the last task that is another's. */
static void cancel_all(lk_engine *e, const lk_results *results)
{
    const lk_task_list *const lists[] = {&e->waiting, &e->running};
    for (size_t i = 0; i < LK_COUNT(lists); i++) {
        for (lk_task *kept = NULL, *task; (task = kept ? kept->next : lists[i]->first);) {
            if (task->ended || (results && task->request->results != results))
                kept = task;
            else
                lk_request_cancel(task->request);
        }
    }
}

void lk_engine_destroy(lk_engine *e)
{
    if (!e)
        return;
    e->submitted = 0;
    sweep(e);
    cancel_all(e, NULL);
    lk_step_destroy(&e->step);
    lk_drafter_free(&e->drafter);
    reset_cache(e->decoder, 0);
    e->decoder->engine = NULL;
    free(e->rows);
    free(e);
}

const lk_engine_stats *lk_engine_get_stats(const lk_engine *e)
{
    return &e->stats;
}

/* ---- Requests ---- */

void lk_engine_queue(lk_engine *e, lk_request *r)
{
    r->engine = e;
    r->in_engine = r->task_count;
    r->results->unfinished++;
    for (size_t i = 0; i < r->results->per_prompt; i++)
        lk_results_at(r->results, r->prompt, i)->result.seed = r->sampling.seed;
    for (size_t i = 0; i < r->task_count; i++)
        lk_scheduler_queue(e, &r->tasks[i]);
}

lk_status lk_engine_add(lk_engine *engine, const lk_prompt *prompt, const lk_generate_params *given,
                        lk_request **request)
{
    lk_generate_params p;
    lk_request *r;
    LK_TRY(LK_CLEAR(request));
    LK_TRY(LK_NEED(engine));
    LK_TRY(LK_NEED(prompt));
    LK_TRY(lk_request_params(&p, given));
    if (p.batch_rows)
        return lk_fail(LK_ERR_ARGUMENT, "batch_rows is %zu; expected 0, as the engine has max_rows",
                       p.batch_rows);
    lk_status status = lk_request_make(engine->decoder, prompt, &p, &r);
    if (status == LK_OK && !(r->results = lk_results_create(1, &p)))
        status = LK_ERR_MEMORY;
    if (status != LK_OK) {
        lk_request_trim(r);
        return status;
    }
    r->owns_results = 1;
    r->dropped = 0;
    lk_engine_queue(engine, *request = r);
    return LK_OK;
}

int lk_request_done(const lk_request *r)
{
    return !r->unended;
}

const lk_results *lk_request_results(const lk_request *r)
{
    return r->results;
}

/* A task keeps its rows until its step is collected. The last removal may free the request. */
void lk_request_cancel(lk_request *r)
{
    lk_engine *e = r ? r->engine : NULL;
    if (!e)
        return;
    lk_task *const tasks = r->tasks, *const end = tasks + r->task_count;
    r->results->cancelled = 1;
    for (lk_task *task = tasks; task < end; task++)
        lk_task_cancel(task);
    while (lk_results_next(r->results))
        continue;
    size_t left = r->in_engine;
    for (lk_task *task = tasks; left && task < end; task++) {
        left -= task->place != LK_TASK_GONE;
        if (task->place == LK_TASK_WAITS || (task->place == LK_TASK_RUNS && !e->submitted))
            lk_scheduler_remove(e, task);
    }
}

void lk_request_destroy(lk_request *r)
{
    if (!r)
        return;
    r->dropped = 1;
    if (r->engine)
        lk_request_cancel(r);
    else
        lk_request_trim(r);
}

/* Between calls the application may have changed its model, as by a LoRA. */
lk_status lk_engine_enter(lk_decoder *decoder, lk_engine **engine)
{
    LK_TRY(lk_engine_of(decoder, engine));
    if ((*engine)->implicit && !decoder->exact)
        reset_cache(decoder, 0);
    return LK_OK;
}

lk_status lk_engine_leave(lk_engine *e, const lk_results *results, lk_status status)
{
    char message[LK_MESSAGE_SIZE];
    if (status == LK_OK)
        return LK_OK;
    lk_error_save(message);
    cancel_all(e, results);
    return lk_fail(status, "%s", message);
}

/* ---- Steps ---- */

static lk_status enter(lk_engine *e, double *start)
{
    LK_TRY(LK_NEED(e));
    LK_TRY(check_outside_callback(e));
    e->in_call = 1;
    e->step.model_seconds = 0;
    *start = lk_seconds();
    return LK_OK;
}

static lk_status leave(lk_engine *e, double start, lk_status status)
{
    e->in_call = 0;
    e->stats.cache_bytes = e->decoder->cache_bytes;
    e->stats.host_seconds += lk_seconds() - start - e->step.model_seconds;
    return status;
}

static lk_status give_up(lk_engine *e, lk_status status)
{
    char message[LK_MESSAGE_SIZE];
    lk_error_save(message);
    lk_scheduler_abandon(e, status, 0);
    e->submitted = 0;
    return lk_fail(status, "%s", message);
}

/* A model of callbacks whose rows come and go may find only now that its cache is full. */
static lk_status submit(lk_engine *e)
{
    lk_step *step = &e->step;
    lk_status status;
    while ((status = lk_scheduler_plan(e)) == LK_OK && step->inputs) {
        status = lk_step_prepare(step, e->running.first);
        int too_large = status == LK_ERR_MEMORY || status == LK_ERR_LIMIT;
        if (status == LK_OK) {
            status = lk_step_launch(step, e->running.first);
            too_large = status == LK_ERR_LIMIT && e->decoder->max_inputs;
        }
        if (!too_large)
            return status == LK_OK ? LK_OK : give_up(e, status);
        lk_scheduler_abandon(e, status, 1);
    }
    if (status != LK_OK)
        return give_up(e, status);
    e->submitted = 0;
    return LK_OK;
}

lk_status lk_engine_submit(lk_engine *e)
{
    double start;
    LK_TRY(enter(e, &start));
    if (e->submitted || !(e->running.first || e->waiting.first))
        return leave(e, start, LK_OK);
    lk_decoder_drop_loop(e->decoder);
    e->submitted = 1;
    e->step.start = start;
    return leave(e, start, submit(e));
}

static void share_out_time(lk_engine *e)
{
    const lk_step *step = &e->step;
    const double seconds = lk_seconds() - step->start;
    const double generated = (double)(step->outputs * step->window),
                 read = (double)step->prompt_tokens;
    const double all = (double)lk_max(step->inputs * step->window, step->prompt_tokens);
    e->timings.prompt_seconds += seconds * read / all;
    e->timings.generate_seconds += seconds * generated / all;
}

/* The list stays as it is while the step counts as submitted. */
static void ask_for_cancellations(const lk_engine *e)
{
    for (const lk_task *task = e->running.first; task; task = task->next) {
        lk_request *r = task->request;
        const int asks = r->params.cancelled && (!task->previous || task->previous->request != r);
        if (r->unended && (r->results->cancelled || (asks && r->params.cancelled(r->params.user))))
            lk_request_cancel(r);
    }
}

static lk_status collect(lk_engine *e, int waits, int *collected)
{
    double start;
    LK_TRY(enter(e, &start));
    *collected = 1;
    if (!e->submitted)
        return leave(e, start, LK_OK);
    lk_status status = lk_step_await(&e->step, waits, collected);
    if (status == LK_OK && !*collected)
        return leave(e, start, LK_OK);
    if (status == LK_OK) {
        lk_drafter_time(&e->drafter, &e->step, lk_seconds() - e->step.start);
        status = lk_step_deliver(&e->step, e->running.first);
    }
    if (status != LK_OK)
        return leave(e, start, give_up(e, status));
    share_out_time(e);
    ask_for_cancellations(e);
    e->submitted = 0;
    sweep(e);
    return leave(e, start, LK_OK);
}

lk_status lk_engine_collect(lk_engine *e)
{
    int collected;
    return collect(e, 1, &collected);
}

lk_status lk_engine_try_collect(lk_engine *e, int *collected)
{
    LK_TRY(LK_NEED(collected));
    return collect(e, 0, collected);
}

lk_status lk_engine_step(lk_engine *e)
{
    LK_TRY(lk_engine_submit(e));
    return lk_engine_collect(e);
}
