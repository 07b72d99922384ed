/* A completer: a text engine of its own with one configuration, and a loop that runs a request. */
#include "completion/text_engine.h"

struct lk_completer {
    lk_text_engine *engine;
    lk_text_config *config;
    lk_timings timings; /* of the latest call... */
    bool started;       /* ...if it started anything */
};

lk_status lk_completer_create(const lk_model *model, const lk_tokenizer *tokenizer,
                              const lk_completer_params *params, lk_completer **completer)
{
    LK_TRY(LK_CLEAR(completer));
    lk_completer *c = lk_alloc(1, sizeof *c);
    if (!c)
        return LK_ERR_MEMORY;
    lk_status status = lk_text_engine_create(model, tokenizer, NULL, &c->engine);
    if (status == LK_OK)
        status = lk_text_engine_configure(c->engine, params, &c->config);
    if (status == LK_OK)
        status = lk_config_check_budget(c->config);
    if (status == LK_OK)
        *completer = c;
    else
        lk_completer_destroy(c);
    return status;
}

void lk_completer_destroy(lk_completer *c)
{
    if (!c)
        return;
    lk_config_destroy(c->config);
    lk_text_engine_destroy(c->engine);
    free(c);
}

const lk_completer_info *lk_completer_get_info(const lk_completer *c)
{
    return &c->config->info;
}

const lk_timings *lk_completer_timings(const lk_completer *c)
{
    return c->started ? &c->timings : NULL;
}

static lk_timings timings_since(lk_text_engine *engine, const lk_timings *before)
{
    const lk_timings *now = lk_text_engine_get_stats(engine)->engine->timings;
    return (lk_timings){now->prompt_tokens - before->prompt_tokens,
                        now->prompt_seconds - before->prompt_seconds,
                        now->generated_tokens - before->generated_tokens,
                        now->generate_seconds - before->generate_seconds,
                        now->steps - before->steps,
                        now->read_backs - before->read_backs,
                        now->cached_tokens - before->cached_tokens,
                        now->drafts - before->drafts,
                        now->accepted_drafts - before->accepted_drafts};
}

static lk_status run(lk_text_engine *engine, lk_text_request *request)
{
    while (!lk_text_request_done(request)) {
        const lk_status status = lk_text_engine_step(engine);
        if (status != LK_OK) {
            char message[LK_MESSAGE_SIZE];
            lk_error_save(message);
            lk_text_request_cancel(request);
            return lk_fail(status, "%s", message);
        }
    }
    return lk_text_request_status(request);
}

lk_status lk_complete(lk_completer *c, const lk_prompt *prompts, size_t count)
{
    lk_text_request *request;
    LK_TRY(LK_NEED(c));
    c->started = false;
    LK_TRY(lk_text_engine_queue(c->engine, c->config, prompts, count, &request));
    const lk_timings before = timings_since(c->engine, &(lk_timings){0});
    const lk_status status = run(c->engine, request);
    lk_text_request_destroy(request);
    c->timings = timings_since(c->engine, &before);
    c->started = true;
    return status;
}
