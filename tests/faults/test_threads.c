/* Threads with their own handles, on one model, tokenizer and device. `make tsan` looks
 * for races. */
#include "session.h"

#include "support/check.h"

#include <logitkit/text_engine.h>

#include <pthread.h>
#include <stdio.h>

enum { THREADS = 4 };

typedef struct work {
    lk_device *device;
    const lk_model *model;
    const lk_tokenizer *tokenizer;
    uint64_t digest;
    lk_status status;
} work;

static void *serve(void *given)
{
    work *w = given;
    for (int style = 0; style < STYLES && !w->status; style++)
        w->status = session_generate(w->model, w->tokenizer, style, &w->digest);
    w->status = w->status ? w->status : session_score(w->model, &w->digest);
    w->status = w->status ? w->status : session_tokenize(w->tokenizer, &w->digest);
    w->status = w->status ? w->status : session_serve(w->device, 50, &w->digest);
    return NULL;
}

static void share(const char *path, lk_device *device)
{
    lk_model *model;
    lk_tokenizer *tokenizer;
    lk_model_params params = LK_MODEL_PARAMS_INIT;
    params.quantize = LK_QUANTIZE_Q4_K;
    expect_ok(lk_model_load(device, path, &params, &model));
    expect_ok(lk_tokenizer_load(TOKENIZER("bpe"), &tokenizer));
    work works[THREADS], alone = {device, model, tokenizer, 0, LK_OK};
    pthread_t threads[THREADS];
    for (size_t i = 0; i < THREADS; i++) {
        works[i] = alone;
        assert_int_equal(pthread_create(&threads[i], NULL, serve, &works[i]), 0);
    }
    for (size_t i = 0; i < THREADS; i++)
        assert_int_equal(pthread_join(threads[i], NULL), 0);
    serve(&alone);
    expect_ok(alone.status);
    for (size_t i = 0; i < THREADS; i++)
        assert_true(works[i].status == LK_OK && works[i].digest == alone.digest);
    lk_tokenizer_destroy(tokenizer);
    lk_model_destroy(model);
}

static void each_thread_gets_what_one_gets_alone(void **state)
{
    (void)state;
    lk_device *device = open_tested(NULL, 3);
    share(LLAMA, NULL);
    share(LLAMA, device);
    share(T5, device);
    lk_device_close(device);
}

enum { KINDS = 6, ORDERS = 10 * KINDS };

typedef struct order {
    lk_text_engine *engine;
    size_t kind;
    lk_text_request *request;
    lk_status status;
    char text[64];
} order;

static int keep_text(void *user, const lk_completion *c)
{
    order *o = user;
    (void)snprintf(o->text, sizeof o->text, "%.*s", (int)c->text_size, c->text_size ? c->text : "");
    return 0;
}

/* The kinds share patterns, with and without a composition around them. The last pattern is bad. */
static void *prepare(void *given)
{
    static const char *const patterns[] = {"[a-e]{6}", "[0-9]{3}", "(unclosed"};
    static const int32_t ids[] = {5, 9, 7};
    static const lk_text banned = {"aa", 2};
    order *o = given;
    lk_prompt prompt = LK_PROMPT_INIT;
    prompt.ids = ids;
    prompt.count = 3;
    lk_completer_params params = LK_COMPLETER_PARAMS_INIT;
    params.regex = (lk_text){patterns[o->kind / 2], strlen(patterns[o->kind / 2])};
    params.banned_texts = &banned;
    params.banned_text_count = o->kind % 2;
    params.on_completion = keep_text;
    params.user = o;
    o->status = lk_text_engine_prepare(o->engine, &params, &prompt, 1, &o->request);
    return NULL;
}

static void guards_compile_while_the_engine_steps(void **state)
{
    static order orders[ORDERS];
    pthread_t threads[ORDERS];
    lk_model *model;
    lk_tokenizer *tokenizer;
    lk_text_engine *engine;
    lk_text_engine_params params = LK_TEXT_ENGINE_PARAMS_INIT;
    (void)state;
    params.idle_guards = 1;
    expect_ok(lk_model_load(NULL, LLAMA, NULL, &model));
    expect_ok(lk_tokenizer_load(TOKENIZER("bpe"), &tokenizer));
    expect_ok(lk_text_engine_create(model, tokenizer, &params, &engine));
    for (size_t next = 0, i = 0; i < ORDERS; i++) {
        for (; next < ORDERS && next < i + 2 * KINDS; next++) {
            orders[next].engine = engine;
            orders[next].kind = next % KINDS;
            assert_int_equal(pthread_create(&threads[next], NULL, prepare, &orders[next]), 0);
        }
        order *o = &orders[i];
        assert_int_equal(pthread_join(threads[i], NULL), 0);
        assert_int_equal(o->status, o->kind < 4 ? LK_OK : LK_ERR_FORMAT);
        if (!o->request)
            continue;
        expect_ok(lk_text_engine_start(engine, o->request));
        expect_error(lk_text_engine_start(engine, o->request), LK_ERR_ARGUMENT, "has started");
        while (!lk_text_request_done(o->request))
            expect_ok(lk_text_engine_step(engine));
        lk_text_request_destroy(o->request);
        assert_int_equal(strlen(o->text), o->kind < 2 ? 6 : 3);
        assert_string_equal(o->text, orders[o->kind].text);
    }
    lk_text_engine_destroy(engine);
    lk_tokenizer_destroy(tokenizer);
    lk_model_destroy(model);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(each_thread_gets_what_one_gets_alone),
                                       cmocka_unit_test(guards_compile_while_the_engine_steps)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
