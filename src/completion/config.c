#include "completion/config.h"

#include "base/memory.h"
#include "model/model.h"

static lk_status check(const lk_text_config *c)
{
    const lk_completer_params *p = &c->given;
    LK_TRY(LK_NEED(p->on_completion));
    if (p->choice_count)
        LK_TRY(LK_NEED(p->choices));
    if (p->logit_bias_count)
        LK_TRY(LK_NEED(p->logit_biases));
    if (p->ignored_count)
        LK_TRY(LK_NEED(p->ignored_settings));
    if (p->banned_text_count)
        LK_TRY(LK_NEED(p->banned_texts));
    for (size_t i = 0; i < p->banned_text_count; i++)
        if (!p->banned_texts[i].size || !p->banned_texts[i].data)
            return lk_fail(LK_ERR_ARGUMENT, "a banned phrase is empty");
    if (lk_guards_text(p) > 1)
        return lk_fail(LK_ERR_ARGUMENT,
                       "give just one of these: choices, regex, schema or grammar");
    if ((p->stop_count || p->reply || lk_reads_text(p)) && !c->tokenizer)
        return lk_fail(LK_ERR_ARGUMENT, "stops and guards on the text need a tokenizer");
    if (p->flags & ~(LK_COMPLETE_LOGPROBS | LK_COMPLETE_CHAT | LK_COMPLETE_SCORE))
        return lk_fail(LK_ERR_ARGUMENT, "flags has bits that this version does not know");
    return LK_OK;
}

/* Scoring takes nothing from the model's defaults, and has no guards. */
static void set_up_scoring(lk_text_config *c)
{
    const lk_completer_params given = c->given;
    c->given = (lk_completer_params)LK_COMPLETER_PARAMS_INIT;
    c->given.on_completion = given.on_completion;
    c->given.cancelled = given.cancelled;
    c->given.user = given.user;
    c->seed_count = 0;
    c->info.results = c->info.beams = 1;
    c->params = (lk_generate_params)LK_GENERATE_PARAMS_INIT;
    c->params.flags = LK_GENERATE_SCORE;
    c->params.top_logprobs = given.top_logprobs;
    c->stream = (lk_text_stream_params)LK_TEXT_STREAM_PARAMS_INIT;
    c->stream.flags = c->model->start_token < 0 ? LK_STREAM_CONTINUES : 0;
}

static lk_status set_up(lk_text_config *c, const lk_model *model, const lk_completer_params *params)
{
    lk_option_fields f = {LK_COMPLETER_PARAMS_INIT, LK_SAMPLE_PARAMS_INIT,
                          LK_TEXT_GUARD_PARAMS_INIT, NULL, 0};
    LK_TRY(lk_adopt(&f.params, params, "lk_completer_params"));
    const lk_sample_params *sampling = f.params.sampling;
    LK_TRY(lk_adopt(&f.sampling, sampling ? sampling : &model->config.defaults.sampling,
                    "lk_sample_params"));
    LK_TRY(lk_adopt(&f.text_guard, f.params.text_guard, "lk_text_guard_params"));
    if (f.params.options)
        LK_TRY(lk_options_resolve(f.params.options, &f));
    c->given = f.params;
    c->sampling = f.sampling;
    c->text_guard = f.text_guard;
    c->seeds = f.seeds;
    c->seed_count = f.seed_count;
    LK_TRY(check(c));
    if (c->given.flags & LK_COMPLETE_SCORE)
        set_up_scoring(c);
    else
        LK_TRY(lk_config_apply_defaults(c, model));
    return lk_config_make_guards(c);
}

lk_status lk_config_create(const lk_model *model, const lk_tokenizer *tokenizer, lk_lru *cache,
                           const lk_completer_params *params, lk_text_config **config)
{
    lk_text_config *c = lk_alloc(1, sizeof *c);
    if (!c)
        return LK_ERR_MEMORY;
    c->model = lk_model_get_info(model);
    c->tokenizer = tokenizer;
    c->cache = cache;
    const lk_status status = set_up(c, model, params);
    if (status == LK_OK)
        *config = c;
    else
        lk_config_destroy(c);
    return status;
}

void lk_config_destroy(lk_text_config *c)
{
    if (!c)
        return;
    lk_config_release_guards(c);
    free(c->own_choices);
    free(c->own_banned_texts);
    free(c->own_eos_ids);
    free(c->own_biases);
    free(c);
}
