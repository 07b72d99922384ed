/* Runs a text request's prompts on the engine, and reports their results as texts: samples as they
 * grow, and searches once they have ended, in the order of their prompts. */
#include "completion/request.h"

#include "completion/ranking.h"

static size_t prompt_of(const lk_job *job)
{
    return (size_t)(job - job->owner->jobs);
}

/* Numbers a result among those of the request, and hands it to the caller. */
static void report(const lk_job *job, lk_result_text *t, size_t ranks, double probability)
{
    lk_text_request *r = job->owner;
    const lk_text_config *c = r->config;
    lk_result *result = &t->result;
    result->prompt = prompt_of(job);
    result->index =
        c->info.beams > 1 ? r->reported++ : result->prompt * c->info.results + result->rank;
    if (result->status != LK_OK && (r->fault == LK_OK || result->prompt < r->faulty_prompt)) {
        r->fault = result->status;
        r->faulty_prompt = result->prompt;
        memcpy(r->message, result->message,
               lk_min(strlen(result->message) + 1, LK_MESSAGE_SIZE - 1));
    }
    const lk_span text = lk_bytes_span(&t->text);
    lk_completion out = {result,      result->rank,           ranks,   text.data, text.size,
                         probability, {text.data, text.size}, {"", 0}, NULL,      0};
    if (c->given.reply)
        lk_reply_show(&t->reply, &out);
    r->cancelled |= c->given.on_completion(c->given.user, &out) != 0;
    if (result->finish != LK_FINISH_NONE)
        lk_result_text_clear(t);
}

/* Keeps the thread's message. */
static void fail_job(lk_job *job, lk_status status)
{
    if (job->fault != LK_OK)
        return;
    job->fault = status;
    job->message = strdup(lk_last_error());
}

/* For a job that failed, or was cancelled before it had results. */
static void report_nothing(const lk_job *job, size_t ranks)
{
    for (uint32_t rank = 0; rank < ranks; rank++) {
        lk_result_text t = {.result = {.finish = LK_FINISH_CANCELLED, .rank = rank}};
        if (job->fault != LK_OK) {
            t.result.finish = LK_FINISH_ERROR;
            t.result.status = job->message ? job->fault : LK_ERR_MEMORY;
            t.result.message = job->message ? job->message : "out of memory";
        }
        report(job, &t, ranks, NAN);
    }
}

static void release(lk_job *job)
{
    while (job->started)
        lk_request_destroy(job->parts[--job->started]);
    for (size_t i = 0; job->texts && i < job->owner->config->info.results; i++)
        lk_result_text_clear(&job->texts[i]);
    free(job->texts);
    free(job->parts);
    free(job->message);
    job->texts = NULL;
    job->parts = NULL;
    job->message = NULL;
}

/* ---- Samples ---- */

static void update(const lk_job *job, const lk_result *result)
{
    const lk_text_config *c = job->owner->config;
    lk_result_text *t = &job->texts[result->rank];
    t->result = *result;
    if (lk_result_text_update(t, c, &job->prompt) != LK_OK) {
        t->result.finish = LK_FINISH_ERROR;
        t->result.status = LK_ERR_MEMORY;
        t->result.message = "out of memory";
    }
    report(job, t, c->info.results, NAN);
}

static lk_action on_sample(void *user, const lk_result *result)
{
    const lk_job *job = user;
    if (!job->owner->cancelled)
        update(job, result);
    if (job->owner->cancelled)
        return LK_ACTION_CANCEL;
    const bool ended_here = job->texts[result->rank].result.finish != result->finish;
    return ended_here ? LK_ACTION_STOP : LK_ACTION_CONTINUE;
}

static void close_samples(lk_job *job)
{
    const size_t samples = job->owner->config->info.results;
    if (!job->started)
        report_nothing(job, samples);
    for (size_t i = 0; job->started && i < samples; i++)
        if (job->texts[i].result.finish == LK_FINISH_NONE)
            update(job, lk_results_get(lk_request_results(*job->parts), i));
}

/* ---- Searches ---- */

static int ends_at_stop(void *user, size_t prompt, const int32_t *tokens, size_t count)
{
    lk_job *job = user;
    const lk_text_config *c = job->owner->config;
    const lk_text_stream_params stream = lk_stream_for(c, &job->prompt);
    bool found;
    (void)prompt;
    const lk_status status = lk_find_stop(c->tokenizer, &stream, tokens, count, &found);
    if (status != LK_OK)
        fail_job(job, status);
    return job->fault != LK_OK || found;
}

static void close_search(lk_job *job)
{
    const lk_text_config *c = job->owner->config;
    lk_ranking best = {0};
    if (job->fault == LK_OK && job->started == c->parts) {
        const lk_status status = lk_rank(c, &job->prompt, job->parts, &best);
        if (status != LK_OK)
            fail_job(job, status);
    }
    if (job->fault != LK_OK || !best.count)
        report_nothing(job, 1);
    for (size_t i = 0; job->fault == LK_OK && i < best.count; i++)
        report(job, &best.texts[i], best.count, exp(best.texts[i].result.total - best.log_sum));
    lk_ranking_free(&best);
}

/* ---- Jobs ---- */

static lk_status start_part(lk_job *job, lk_engine *engine)
{
    const lk_text_config *c = job->owner->config;
    const bool searches = c->info.beams > 1;
    if (!job->started &&
        (!(job->parts = lk_alloc(c->parts, sizeof(lk_request *))) ||
         (!searches && !(job->texts = lk_alloc(c->info.results, sizeof *job->texts)))))
        return LK_ERR_MEMORY;
    lk_prompt prompt = job->prompt;
    prompt.guards = c->parts > 1 ? NULL : prompt.guards;
    lk_generate_params params = c->params;
    params.guards = c->guards[job->started];
    params.guard_count = c->list_count + (params.guards[c->list_count] != NULL);
    params.max_tokens +=
        params.flags & LK_GENERATE_RESERVE_EOS && params.max_tokens < LK_MAX_HISTORY;
    params.user = job;
    params.on_result = searches ? NULL : on_sample;
    params.ends = searches && c->stream.stop_count ? ends_at_stop : NULL;
    LK_TRY(lk_engine_add(engine, &prompt, &params, &job->parts[job->started]));
    job->started++;
    return LK_OK;
}

void lk_text_request_admit(lk_text_request *r, lk_engine *engine)
{
    lk_job *job = &r->jobs[r->admitted];
    const lk_status status = start_part(job, engine);
    if (status != LK_OK)
        fail_job(job, status);
    r->admitted += status != LK_OK || job->started == r->config->parts;
    if (r->config->info.beams == 1) {
        job->next = r->sampling;
        r->sampling = job;
    }
}

static bool has_ended(const lk_job *job)
{
    for (size_t i = job->started; i--;)
        if (!lk_request_done(job->parts[i]))
            return false;
    return true;
}

static void close_job(lk_job *job)
{
    for (size_t i = 0; i < job->started; i++)
        lk_request_cancel(job->parts[i]);
    (job->owner->config->info.beams > 1 ? close_search : close_samples)(job);
    release(job);
    job->owner->closed++;
}

/* Closes the jobs that have ended, or all. */
static void close_jobs(lk_text_request *r, bool all)
{
    if (r->config->info.beams > 1) {
        while (r->closed < (all ? r->count : r->admitted) &&
               (all || has_ended(&r->jobs[r->closed])))
            close_job(&r->jobs[r->closed]);
    } else {
        lk_job *ended = NULL; /* reversed, so the earliest is first */
        for (lk_job **link = &r->sampling, *job; (job = *link);) {
            if (all || has_ended(job)) {
                *link = job->next;
                job->next = ended;
                ended = job;
            } else {
                link = &job->next;
            }
        }
        for (; ended; ended = ended->next)
            close_job(ended);
        for (size_t i = r->admitted; all && i < r->count; i++)
            close_job(&r->jobs[i]);
    }
    r->admitted = all ? r->count : r->admitted;
}

void lk_text_request_settle(lk_text_request *r)
{
    const lk_completer_params *p = &r->config->given;
    close_jobs(r, false);
    if (!r->cancelled && r->closed < r->count && p->cancelled)
        r->cancelled = p->cancelled(p->user) != 0;
    if (r->cancelled)
        close_jobs(r, true);
}

/* ---- The request ---- */

static lk_status adopt_prompts(lk_text_request *r, const lk_prompt *prompts)
{
    const lk_text_config *c = r->config;
    r->bos = (int32_t)c->model->bos_token;
    if (r->bos < 0 && c->tokenizer)
        r->bos = lk_tokenizer_bos(c->tokenizer);
    for (size_t i = 0; i < r->count; i++) {
        r->jobs[i] = (lk_job){r, .prompt = LK_PROMPT_INIT};
        lk_prompt *prompt = &r->jobs[i].prompt;
        LK_TRY(lk_adopt(prompt, lk_sized_at(prompts, i), "lk_prompt"));
        if (!prompt->seed && c->seed_count)
            prompt->seed = &c->seeds[i % c->seed_count];
        if (!prompt->count && r->bos >= 0 && c->model->start_token < 0) {
            prompt->ids = &r->bos;
            prompt->count = 1;
        }
    }
    return LK_OK;
}

lk_status lk_text_request_create(const lk_text_config *c, const lk_prompt *prompts, size_t count,
                                 lk_text_request **request)
{
    if (count)
        LK_TRY(LK_NEED(prompts));
    if (c->seed_count > 1)
        LK_TRY(lk_options_check(c->given.options, count));
    lk_text_request *r = lk_alloc(1, lk_add(sizeof *r, lk_mul(count, sizeof(lk_job))));
    if (!r)
        return LK_ERR_MEMORY;
    r->config = c;
    r->count = count;
    const lk_status status = adopt_prompts(r, prompts);
    if (status == LK_OK)
        *request = r;
    else
        free(r);
    return status;
}

void lk_text_request_free(lk_text_request *r)
{
    for (size_t i = 0; i < r->count; i++)
        release(&r->jobs[i]);
    free(r);
}

const lk_completer_info *lk_text_request_get_info(const lk_text_request *r)
{
    return &r->config->info;
}

int lk_text_request_done(const lk_text_request *r)
{
    return r->closed == r->count;
}

lk_status lk_text_request_status(const lk_text_request *r)
{
    LK_TRY(LK_NEED(r));
    if (r->cancelled)
        return lk_fail(LK_ERR_CANCELLED, "generation was cancelled");
    if (r->fault == LK_OK)
        return LK_OK;
    return r->count == 1 ? lk_fail(r->fault, "%s", r->message)
                         : lk_fail(r->fault, "prompt %zu: %s", r->faulty_prompt, r->message);
}
