/* The model drafter: a smaller model goes on from a task's tokens, with its settings, seed and
 * stream, and so its random bits. Each run is a request to that model's own engine, whose prefix
 * cache keeps what it has read. */
#include "base/clock.h"
#include "base/memory.h"
#include "engine/draft/drafter.h"
#include "engine/engine.h"

#include <math.h>

/* It runs for its first steps, and then now and again, even if it does not seem to pay. */
#define TRIAL_RUNS 8
#define TRIAL_SHARE 0.01 /* of the time, for those later trials */
#define TRIAL_LENGTH 2
#define MEMORY 0.95 /* of its cost and its hits, from one run to the next */

#define PAYBACK_STEPS 32 /* in which catching up, as on a new prompt, must pay for itself */

static double cost_to_catch_up(const lk_drafter *d, const lk_task *tasks)
{
    size_t unread = 0;
    for (const lk_task *task = tasks; task; task = task->next)
        if (lk_task_is_guessed_for(task))
            unread += task->id_count - task->draft->model_read;
    return (double)unread * d->cost.slope * d->model_cost;
}

size_t lk_draft_model_length(lk_drafter *d, const lk_task *tasks, size_t rows, double rate)
{
    const double catch_up = cost_to_catch_up(d, tasks);
    const double hit = (d->model_hits + 1) / (d->model_tries + 2);
    double tokens = 1, reached = 1;
    size_t best = 0;
    for (size_t length = 1; length <= LK_MAX_MODEL_DRAFTS && rows * (length + 1) <= d->max_inputs;
         length++) {
        const double cost = lk_cost_of(&d->cost, rows * (length + 1), 0) +
                            (double)length * d->model_cost + catch_up / PAYBACK_STEPS;
        tokens += reached *= hit;
        if ((double)rows * tokens > rate * cost) {
            rate = (double)rows * tokens / cost;
            best = length;
        }
    }
    const double trial = catch_up + TRIAL_LENGTH * d->model_cost;
    if (d->model_runs < TRIAL_RUNS ||
        (!best && (double)++d->steps_without_model * TRIAL_SHARE >= trial))
        best = TRIAL_LENGTH;
    return best;
}

/* Makes the request's one task go on where `task` stands. */
static lk_status resume(lk_request *copy, const lk_task *task, const lk_decoder *model)
{
    lk_task *own = copy->tasks;
    if (task->generated >= copy->max_tokens)
        return LK_ERR_LIMIT; /* its context is shorter */
    LK_TRY(lk_decoder_check_ids(model, task->ids, task->id_count));
    LK_TRY(lk_reserve(&own->ids, &own->id_room, task->id_count, sizeof *own->ids));
    memcpy(own->ids, task->ids, task->id_count * sizeof *own->ids);
    own->id_count = task->id_count;
    own->generated = task->generated;
    if (!task->guard || model->vocab != task->request->vocab)
        return LK_OK;
    copy->window = 1;
    return lk_guard_fork(task->guard, &copy->guard);
}

static lk_request *ask(lk_engine *engine, const lk_task *task, size_t length)
{
    const lk_request *r = task->request;
    lk_sample_params sampling = r->sampling;
    lk_generate_params params = LK_GENERATE_PARAMS_INIT;
    lk_prompt prompt = LK_PROMPT_INIT;
    lk_request *copy = NULL;
    sampling.stream += task->sample;
    params.sampling = &sampling;
    params.max_tokens = lk_min(task->generated + length, r->max_tokens);
    params.flags = LK_GENERATE_LOGPROBS | LK_GENERATE_NO_DRAFTS;
    prompt.ids = r->source_count ? r->source : r->ids;
    prompt.count = r->source_count ? r->source_count : r->id_count;
    prompt.forced = r->ids + 1;
    prompt.forced_count = r->source_count ? r->id_count - 1 : 0;
    if (lk_engine_add(engine, &prompt, &params, &copy) == LK_OK &&
        resume(copy, task, engine->decoder) != LK_OK)
        lk_request_cancel(copy);
    return copy;
}

static void take_tokens(const lk_task *task, const lk_request *request)
{
    lk_draft *draft = task->draft;
    const lk_result *result = lk_results_get(request->results, 0);
    for (size_t i = 0; i < result->count; i++) {
        draft->model_tokens[i] = result->tokens[i];
        draft->model_logprobs[i] = result->logprobs[i];
    }
    draft->model_count = result->count;
    draft->model_read = task->id_count;
}

static void note_cost(lk_drafter *d, size_t length)
{
    const double unit = lk_cost_unit(&d->cost);
    const double cost = unit > 0 ? d->model_seconds / (double)length / unit : 0;
    /* A run that had to read a prompt or catch up counts for no more than twice the usual. */
    d->model_cost = d->model_runs++ < TRIAL_RUNS && (d->model_cost == 0 || cost < d->model_cost)
                        ? cost
                        : MEMORY * d->model_cost + (1 - MEMORY) * fmin(cost, 2 * d->model_cost);
    d->model_hits *= MEMORY;
    d->model_tries *= MEMORY;
    d->steps_without_model = 0;
}

void lk_draft_model_run(lk_drafter *d, lk_task *tasks, size_t length)
{
    const double start = lk_seconds();
    lk_request *requests[LK_MAX_DRAFT_INPUTS] = {0};
    lk_engine *engine;
    lk_status status = lk_engine_of(d->model, &engine);
    size_t count = 0;
    for (const lk_task *task = tasks; task && status == LK_OK; task = task->next, count++)
        if (lk_task_is_guessed_for(task))
            requests[count] = ask(engine, task, length);
    lk_task *task = tasks;
    for (size_t i = 0; i < count; i++, task = task->next) {
        while (requests[i] && !lk_request_done(requests[i]) && status == LK_OK)
            status = lk_engine_step(engine);
        if (requests[i])
            take_tokens(task, requests[i]);
        lk_request_destroy(requests[i]);
    }
    d->model_seconds = lk_seconds() - start;
    note_cost(d, length);
}
