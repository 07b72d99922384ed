/* Threads with their own handles, on one model, tokenizer and device. `make tsan` looks
 * for races. */
#include "session.h"

#include "support/check.h"

#include <pthread.h>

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

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(each_thread_gets_what_one_gets_alone)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
