/* The text engine: a queue of text requests in front of the engine. It hands their prompts over as
 * the engine runs short of work, so that a prompt which waits takes next to no memory. */
#include "completion/text_engine.h"

#include "completion/request.h"
#include "completion/spelling.h"

struct lk_text_engine {
    const lk_model *model;
    const lk_tokenizer *tokenizer;
    lk_decoder *decoder, *draft_decoder;
    lk_engine *engine, *draft_engine;
    lk_lru cache;
    lk_text_request *first, *last; /* those that are not done, in the order of their arrival */
    lk_text_request *turn;         /* the next to hand a prompt over; NULL for the first */
    lk_text_engine_stats stats;
};

static lk_status check_draft_model(const lk_text_engine *e, const lk_text_engine_params *p)
{
    if (e->tokenizer && p->draft_tokenizer) {
        const int32_t id = lk_first_disagreement(e->tokenizer, p->draft_tokenizer);
        return id < 0
                   ? LK_OK
                   : lk_fail(
                         LK_ERR_ARGUMENT,
                         "the draft model's tokenizer is not the model's: they differ at token %d",
                         (int)id);
    }
    const size_t ours = lk_model_get_info(e->model)->vocab,
                 theirs = lk_model_get_info(p->draft_model)->vocab;
    return ours == theirs
               ? LK_OK
               : lk_fail(LK_ERR_ARGUMENT,
                         "the draft model has %zu tokens; expected the model's %zu", theirs, ours);
}

static lk_status open_draft_model(lk_text_engine *e, const lk_model *model,
                                  lk_engine_params *target)
{
    lk_engine_params params = LK_ENGINE_PARAMS_INIT;
    params.cache_bytes = target->cache_bytes;
    LK_TRY(lk_model_decoder(model, &e->draft_decoder));
    target->draft_model = e->draft_decoder;
    return lk_engine_create(e->draft_decoder, &params, &e->draft_engine);
}

static lk_status open_engine(lk_text_engine *e, const lk_text_engine_params *given)
{
    lk_engine_params params = LK_ENGINE_PARAMS_INIT;
    LK_TRY(lk_adopt(&params, given->engine, "lk_engine_params"));
    if (e->tokenizer && !params.spell) {
        params.spell = lk_spell_with_tokenizer;
        params.spell_user = (void *)e->tokenizer;
    }
    if (given->draft_model) {
        LK_TRY(check_draft_model(e, given));
        LK_TRY(open_draft_model(e, given->draft_model, &params));
    }
    LK_TRY(lk_model_decoder(e->model, &e->decoder));
    return lk_engine_create(e->decoder, &params, &e->engine);
}

lk_status lk_text_engine_create(const lk_model *model, const lk_tokenizer *tokenizer,
                                const lk_text_engine_params *given, lk_text_engine **engine)
{
    lk_text_engine_params params = LK_TEXT_ENGINE_PARAMS_INIT;
    LK_TRY(LK_CLEAR(engine));
    LK_TRY(LK_NEED(model));
    LK_TRY(lk_adopt(&params, given, "lk_text_engine_params"));
    lk_text_engine *e = lk_alloc(1, sizeof *e);
    if (!e)
        return LK_ERR_MEMORY;
    *e = (lk_text_engine){model, tokenizer, .cache = LK_LRU_INIT(params.idle_guards)};
    const lk_status status = open_engine(e, &params);
    if (status == LK_OK)
        *engine = e;
    else
        lk_text_engine_destroy(e);
    return status;
}

void lk_text_engine_destroy(lk_text_engine *e)
{
    if (!e)
        return;
    lk_engine_destroy(e->engine);
    lk_decoder_destroy(e->decoder);
    lk_engine_destroy(e->draft_engine);
    lk_decoder_destroy(e->draft_decoder);
    lk_lru_free(&e->cache);
    free(e);
}

const lk_text_engine_stats *lk_text_engine_get_stats(lk_text_engine *e)
{
    e->stats.compilations = e->cache.misses;
    e->stats.engine = lk_engine_get_stats(e->engine);
    return &e->stats;
}

/* ---- Requests ---- */

lk_status lk_text_engine_configure(lk_text_engine *e, const lk_completer_params *params,
                                   lk_text_config **config)
{
    return lk_config_create(e->model, e->tokenizer, &e->cache, params, config);
}

static void enqueue(lk_text_engine *e, lk_text_request *r)
{
    if (!r->count)
        return;
    r->engine = e;
    r->previous = e->last;
    *(e->last ? &e->last->next : &e->first) = r;
    e->last = r;
    e->stats.requests++;
}

lk_status lk_text_engine_queue(lk_text_engine *e, const lk_text_config *config,
                               const lk_prompt *prompts, size_t count, lk_text_request **request)
{
    LK_TRY(lk_text_request_create(config, prompts, count, request));
    enqueue(e, *request);
    return LK_OK;
}

lk_status lk_text_engine_prepare(lk_text_engine *engine, const lk_completer_params *params,
                                 const lk_prompt *prompts, size_t count, lk_text_request **request)
{
    lk_text_config *config;
    LK_TRY(LK_CLEAR(request));
    LK_TRY(LK_NEED(engine));
    LK_TRY(lk_text_engine_configure(engine, params, &config));
    const lk_status status = lk_text_request_create(config, prompts, count, request);
    if (status == LK_OK)
        (*request)->own_config = config;
    else
        lk_config_destroy(config);
    return status;
}

lk_status lk_text_engine_start(lk_text_engine *engine, lk_text_request *request)
{
    LK_TRY(LK_NEED(engine));
    LK_TRY(LK_NEED(request));
    if (request->config->cache != &engine->cache || request->engine || request->closed)
        return lk_fail(LK_ERR_ARGUMENT, "the request has started or ended, or is another engine's");
    LK_TRY(lk_config_check_budget(request->config));
    enqueue(engine, request);
    return LK_OK;
}

lk_status lk_text_engine_add(lk_text_engine *engine, const lk_completer_params *params,
                             const lk_prompt *prompts, size_t count, lk_text_request **request)
{
    LK_TRY(lk_text_engine_prepare(engine, params, prompts, count, request));
    const lk_status status = lk_text_engine_start(engine, *request);
    if (status != LK_OK) {
        lk_text_request_destroy(*request);
        *request = NULL;
    }
    return status;
}

static void dequeue(lk_text_request *r)
{
    lk_text_engine *e = r->engine;
    if (!e)
        return;
    *(r->previous ? &r->previous->next : &e->first) = r->next;
    *(r->next ? &r->next->previous : &e->last) = r->previous;
    e->turn = e->turn == r ? r->next : e->turn;
    e->stats.requests--;
    r->engine = NULL;
}

void lk_text_request_cancel(lk_text_request *r)
{
    if (!r || lk_text_request_done(r))
        return;
    r->cancelled = true;
    lk_text_request_settle(r);
    dequeue(r);
}

void lk_text_request_destroy(lk_text_request *r)
{
    if (!r)
        return;
    lk_text_config *config = r->own_config;
    dequeue(r);
    lk_text_request_free(r);
    lk_config_destroy(config);
}

/* ---- Steps ---- */

/* Requests get their first turn in the order of the list, so those that wait for it are its end. */
static void settle(const lk_text_engine *e)
{
    for (lk_text_request *r = e->first; r && (r->admitted || r->jobs->started); r = r->next) {
        lk_text_request_settle(r);
        if (lk_text_request_done(r))
            dequeue(r);
    }
}

/* With a sequence waiting for each row, the engine's next step cannot run short. */
static bool wants_work(const lk_text_engine *e)
{
    const lk_engine_stats *stats = lk_engine_get_stats(e->engine);
    return stats->waiting < stats->max_rows;
}

/* Round robin, so that a request of many prompts does not keep the others waiting. */
static void admit(lk_text_engine *e)
{
    for (size_t passed = 0; passed < e->stats.requests && wants_work(e);) {
        lk_text_request *r = e->turn ? e->turn : e->first;
        e->turn = r->next;
        const bool waits = r->admitted < r->count;
        if (waits)
            lk_text_request_admit(r, e->engine);
        passed = waits ? 0 : passed + 1;
    }
}

lk_status lk_text_engine_submit(lk_text_engine *e)
{
    LK_TRY(LK_NEED(e));
    admit(e);
    settle(e);
    return lk_engine_submit(e->engine);
}

lk_status lk_text_engine_collect(lk_text_engine *e)
{
    LK_TRY(LK_NEED(e));
    LK_TRY(lk_engine_collect(e->engine));
    settle(e);
    return LK_OK;
}

lk_status lk_text_engine_try_collect(lk_text_engine *e, int *collected)
{
    LK_TRY(LK_NEED(e));
    LK_TRY(lk_engine_try_collect(e->engine, collected));
    settle(e);
    return LK_OK;
}

lk_status lk_text_engine_step(lk_text_engine *engine)
{
    LK_TRY(lk_text_engine_submit(engine));
    return lk_text_engine_collect(engine);
}
