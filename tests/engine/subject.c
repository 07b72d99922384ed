#include "subject.h"

#define MODELS TEST_DATA "/vectors/models/"

const subject llama_f32 = {"llama-f32", MODELS "llama", .precision = LK_PRECISION_F32},
              llama_fast = {"llama-fast", MODELS "llama", LK_PRECISION_FAST,
                            .quantize = LK_QUANTIZE_Q4_K},
              t5_f32 = {"t5-f32", MODELS "t5", .precision = LK_PRECISION_F32},
              t5_fast = {"t5-fast", MODELS "t5", LK_PRECISION_FAST, .quantize = LK_QUANTIZE_Q4_K},
              feeding_callbacks = {"feed", .abilities = HASH_FEEDS | HASH_TRIMS | HASH_COPIES},
              stepping_callbacks = {"step", .abilities = HASH_TRIMS | HASH_COPIES};

static lk_text *spell_tokens(size_t count)
{
    static const char letters[] = "abc,aabbccba,ca,,bcab";
    lk_text *pieces = must_alloc(count, sizeof *pieces);
    uint64_t random = 1;
    for (size_t id = 1; id < count; id++)
        pieces[id] = id < 5 ? (lk_text){letters + id - 1, 1}
                            : (lk_text){letters + random_below(&random, sizeof letters - 3),
                                        1 + random_below(&random, 3)};
    return pieces;
}

lk_model *subject_model(const subject *s, lk_device *device)
{
    lk_model_params params = LK_MODEL_PARAMS_INIT;
    lk_model *model;
    params.precision = s->precision;
    params.quantize = s->quantize;
    params.context = MODEL_CONTEXT;
    expect_ok(lk_model_load(device, s->folder, &params, &model));
    return model;
}

int subject_load(void **state)
{
    subject *s = *state = memcpy(must_alloc(1, sizeof *s), *state, sizeof *s);
    s->device = open_tested(NULL, 1);
    if (s->folder) {
        s->model = subject_model(s, s->device);
        s->context = MODEL_CONTEXT;
        s->vocab = lk_model_get_info(s->model)->vocab;
        s->encodes = lk_model_get_info(s->model)->start_token >= 0;
        s->searches = s->reuses = s->has_cache = true;
    } else {
        s->vocab = POISON;
        s->context = HASH_CONTEXT;
        s->encodes = s->abilities & HASH_ENCODES;
        s->searches = s->abilities & HASH_COPIES;
        s->has_cache = s->abilities & HASH_FEEDS;
        s->reuses = s->has_cache && s->abilities & HASH_TRIMS;
    }
    s->pieces = spell_tokens(s->vocab);
    expect_ok(lk_vocabulary_create(s->pieces, s->vocab, 0, &s->vocabulary));
    return 0;
}

int subject_unload(void **state)
{
    subject *s = *state;
    lk_vocabulary_destroy(s->vocabulary);
    free(s->pieces);
    lk_model_destroy(s->model);
    lk_device_close(s->device);
    free(s);
    return 0;
}

bool rig_try(const subject *s, rig_limits limits, rig *r)
{
    *r = (rig){0};
    if (s->model)
        expect_ok(lk_model_decoder(s->model, &r->decoder));
    else
        r->callbacks = hash_model_open(s->device, s->abilities, limits.cache, &r->decoder);
    /* A measured cost would make the drafts, and so a failure, depend on the clock. */
    lk_engine_params params = {sizeof params, .draft_cost = 0.02};
    params = limits.drafting ? *limits.drafting : params;
    params.cache_bytes = s->model ? limits.cache << 10 : 0;
    params.max_rows = limits.max_rows;
    params.step_tokens = limits.step_tokens;
    return lk_engine_create(r->decoder, &params, &r->engine) == LK_OK;
}

rig rig_open(const subject *s, rig_limits limits)
{
    rig r;
    if (!rig_try(s, limits, &r))
        FAIL("%s", lk_last_error());
    return r;
}

void rig_close(rig *r)
{
    lk_engine_destroy(r->engine);
    lk_decoder_destroy(r->decoder);
}

size_t rig_add_ballast(const rig *r)
{
    int32_t ids[120]; /* a page each, of the 128 that it starts with */
    lk_prompt prompts[COUNT(ids)];
    for (size_t i = 0; i < COUNT(ids); i++) {
        ids[i] = (int32_t)i;
        prompts[i] = prompt_of(&ids[i], 1);
    }
    lk_generate_params params = LK_GENERATE_PARAMS_INIT;
    params.max_tokens = 1;
    params.batch_rows = 2;
    lk_results *results;
    expect_ok(lk_generate(r->decoder, prompts, COUNT(prompts), &params, &results));
    lk_results_destroy(results);
    return lk_engine_get_stats(r->engine)->cache_bytes;
}

bool engine_is_idle(const lk_engine *engine)
{
    const lk_engine_stats *stats = lk_engine_get_stats(engine);
    return !stats->waiting && !stats->running;
}

void engine_drain(lk_engine *engine)
{
    for (size_t steps = 0; !engine_is_idle(engine); steps++) {
        assert_true(steps < 100000);
        expect_ok(lk_engine_step(engine));
    }
}
