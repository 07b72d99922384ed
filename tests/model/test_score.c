/* lk_score() on the runtime, which takes many positions a step, and on callbacks. */
#include "support/check.h"
#include "support/random.h"

#include <logitkit/engine.h>
#include <logitkit/model.h>
#include <logitkit/score.h>

enum { CONTEXT = 600, VOCAB = 4, BANNED = 2, POISON = 3 };

typedef struct fixture {
    lk_device *device;
    lk_model *model;
    lk_decoder *decoder;
} fixture;

static fixture open_fixture(const char *path, lk_quantize quantize)
{
    fixture f = {.device = open_tested(NULL, 2)};
    lk_model_params params = LK_MODEL_PARAMS_INIT;
    params.quantize = quantize;
    params.context = CONTEXT;
    expect_ok(lk_model_load(f.device, path, &params, &f.model));
    expect_ok(lk_model_decoder(f.model, &f.decoder));
    return f;
}

static void close_fixture(const fixture *f)
{
    lk_decoder_destroy(f->decoder);
    lk_model_destroy(f->model);
    lk_device_close(f->device);
}

static lk_score_params params_of(const int32_t *prompt, size_t prompt_count, const int32_t *tokens,
                                 size_t count)
{
    return (lk_score_params){sizeof(lk_score_params), prompt, prompt_count, tokens, .count = count};
}

typedef struct watcher {
    size_t calls, done, cancel_at;
    size_t prompt_calls;
} watcher;

static int watch(void *user, const char *what, uint64_t done, uint64_t total)
{
    watcher *w = user;
    (void)what;
    if (!done && !w->done)
        return ++w->prompt_calls == w->cancel_at;
    assert_in_range(done, w->done + 1, total);
    w->done = (size_t)done;
    return ++w->calls == w->cancel_at;
}

/* Scores the result's tokens as a request, whose alternatives must be those of generation. */
static void expect_alternatives(const fixture *f, lk_prompt prompt, const lk_result *want)
{
    lk_generate_params params = LK_GENERATE_PARAMS_INIT;
    params.flags = LK_GENERATE_SCORE;
    params.top_logprobs = want->top_count;
    prompt.forced = want->tokens;
    prompt.forced_count = want->count;
    lk_results *results;
    expect_ok(lk_generate(f->decoder, &prompt, 1, &params, &results));
    const lk_result *got = lk_results_get(results, 0);
    const size_t count = want->count * want->top_count;
    assert_int_equal(got->count, want->count);
    assert_memory_equal(got->logprobs, want->logprobs, want->count * sizeof(float));
    assert_memory_equal(got->top_ids, want->top_ids, count * sizeof(int32_t));
    assert_memory_equal(got->top_logprobs, want->top_logprobs, count * sizeof(float));
    for (size_t i = 0; i < count; i++) {
        if (want->top_ids[i] == want->tokens[i / want->top_count])
            assert_true(want->top_logprobs[i] == want->logprobs[i / want->top_count]);
        if (i % want->top_count)
            assert_true(want->top_logprobs[i] <= want->top_logprobs[i - 1]);
    }
    lk_results_destroy(results);
}

static void expect_as_generated(const fixture *f, size_t prompt_count, size_t count)
{
    int32_t ids[CONTEXT];
    uint64_t seed = prompt_count;
    for (size_t i = 0; i < prompt_count; i++)
        ids[i] = (int32_t)random_below(&seed, lk_model_get_info(f->model)->vocab);
    const lk_prompt prompt = {sizeof prompt, ids, .count = prompt_count};
    lk_sample_params sampling = LK_SAMPLE_PARAMS_INIT;
    sampling.seed = 1;
    sampling.temperature = 3;
    lk_generate_params generate = LK_GENERATE_PARAMS_INIT;
    generate.sampling = &sampling;
    generate.max_tokens = count;
    generate.top_logprobs = 1 + (count + 18) % LK_MAX_TOP_LOGPROBS;
    lk_results *results;
    expect_ok(lk_generate(f->decoder, &prompt, 1, &generate, &results));
    const lk_result *result = lk_results_get(results, 0);
    assert_int_equal(result->count, count);

    float logprobs[CONTEXT];
    watcher w = {0};
    lk_score_params params = params_of(ids, prompt_count, result->tokens, count);
    params.on_progress = watch;
    params.user = &w;
    expect_ok(lk_score(f->decoder, &params, logprobs));
    assert_memory_equal(logprobs, result->logprobs, count * sizeof *logprobs);
    assert_int_equal(w.done, count);
    assert_int_equal(w.calls, (count + 63) / 64);
    expect_alternatives(f, prompt, result);
    lk_results_destroy(results);
}

static void scores_are_the_bits_of_generation(void **state)
{
    static const size_t shapes[][2] = {{1, 1}, {1, CONTEXT}, {2, 63}, {7, 64}, {300, 65}};
    for (lk_quantize quantize = LK_QUANTIZE_NONE; quantize <= LK_QUANTIZE_Q4_K; quantize++) {
        const fixture f = open_fixture(*state, quantize);
        for (size_t i = 0; i < sizeof shapes / sizeof shapes[0]; i++)
            expect_as_generated(&f, shapes[i][0], shapes[i][1]);
        close_fixture(&f);
    }
}

static int cancel_at_once(void *user)
{
    (void)user;
    return 1;
}

static void reading_a_long_prompt_can_be_cancelled(void **state)
{
    static const int32_t ids[CONTEXT - 1];
    const fixture f = open_fixture(*state, LK_QUANTIZE_NONE);
    const lk_prompt prompt = {sizeof prompt, ids, .count = CONTEXT - 1},
                    prompts[] = {prompt, prompt};
    lk_generate_params generate = LK_GENERATE_PARAMS_INIT;
    const int encodes = lk_model_get_info(f.model)->start_token >= 0; /* a source is never split */
    lk_engine *engine;
    expect_ok(lk_engine_create(
        f.decoder, &(lk_engine_params){sizeof(lk_engine_params), .step_tokens = CONTEXT / 2},
        &engine));
    generate.window = 1;
    generate.cancelled = cancel_at_once;
    generate.flags = LK_GENERATE_NO_REUSE;
    for (; generate.beams <= 2; generate.beams++) {
        lk_results *results;
        expect_error(lk_generate(f.decoder, prompts, 2, &generate, &results), LK_ERR_CANCELLED,
                     "cancelled");
        assert_int_equal(lk_results_timings(results)->steps, encodes);
        assert_int_equal(lk_results_count(results), 2);
        assert_int_equal(lk_results_get(results, 1)->finish, LK_FINISH_CANCELLED);
        lk_results_destroy(results);
    }
    if (!encodes) {
        static const int32_t other_ids[CONTEXT - 1] = {1};
        float logprob;
        watcher w = {.cancel_at = 1};
        lk_score_params params = params_of(other_ids, CONTEXT - 1, ids, 1);
        params.on_progress = watch;
        params.user = &w;
        expect_error(lk_score(f.decoder, &params, &logprob), LK_ERR_CANCELLED, "cancelled");
        assert_int_equal(w.done, 0);
    }
    expect_as_generated(&f, 300, 2);
    lk_engine_destroy(engine);
    close_fixture(&f);
}

static void bad_requests_are_refused(void **state)
{
    static const int32_t ids[CONTEXT + 1], outside = -1;
    const struct {
        lk_score_params params;
        lk_status status;
        const char *words;
    } cases[] = {
        {params_of(ids, 0, ids, 1), LK_ERR_ARGUMENT, "prompt is empty"},
        {params_of(ids, 1, ids, 0), LK_ERR_ARGUMENT, "no token"},
        {params_of(NULL, 1, ids, 1), LK_ERR_ARGUMENT, "NULL"},
        {params_of(&outside, 1, ids, 1), LK_ERR_ARGUMENT, "vocabulary"},
        {params_of(ids, 1, &outside, 1), LK_ERR_ARGUMENT, "vocabulary"},
        {params_of(ids, 1, ids, CONTEXT + 1), LK_ERR_LIMIT, "602 tokens"},
        {params_of(ids, CONTEXT + 1, ids, 1), LK_ERR_LIMIT, "holds 600"},
    };
    const fixture f = open_fixture(*state, LK_QUANTIZE_NONE);
    float logprobs[CONTEXT + 1];
    for (size_t i = 0; i < sizeof cases / sizeof cases[0]; i++)
        expect_error(lk_score(f.decoder, &cases[i].params, logprobs), cases[i].status,
                     cases[i].words);
    close_fixture(&f);
}

static lk_status prefill(void *user, const lk_prefix *prefixes, size_t count, size_t copies,
                         size_t max_steps)
{
    (void)user, (void)prefixes, (void)count, (void)copies, (void)max_steps;
    return LK_OK;
}

/* The token that was fed comes again with probability 3/4, and the other of 0 and 1 with 1/4. */
static lk_status step(void *user, const uint32_t *rows, const int32_t *tokens, size_t count,
                      const float **out)
{
    float *logits = user;
    assert_int_equal(count, 1);
    assert_int_equal(rows[0], 0);
    logits[0] = tokens[0] == 0 ? logf(3) : 0;
    logits[1] = tokens[0] == 1 ? logf(3) : 0;
    logits[BANNED] = -INFINITY;
    logits[POISON] = tokens[0] == POISON ? NAN : -INFINITY;
    *out = logits;
    return LK_OK;
}

static void callbacks_get_a_step_for_each_token(void **state)
{
    (void)state;
    static const int32_t ids[] = {0, 1, 1, 0, BANNED, POISON, 0};
    float logits[VOCAB], logprobs[5];
    const lk_decoder_callbacks callbacks = {sizeof callbacks, logits,      VOCAB, CONTEXT, -1,
                                            prefill,          .step = step};
    lk_decoder *decoder;
    expect_ok(lk_decoder_create(NULL, &callbacks, &decoder));
    lk_score_params params = params_of(ids, 2, ids + 2, 3);
    expect_ok(lk_score(decoder, &params, logprobs));
    expect_near(logprobs[0], log(0.75), 1e-6);
    expect_near(logprobs[1], log(0.25), 1e-6);
    assert_true(logprobs[2] == -INFINITY);

    params.count = 5;
    expect_error(lk_score(decoder, &params, logprobs), LK_ERR_NAN, "step 5");
    watcher w = {.cancel_at = 2};
    params.on_progress = watch;
    params.user = &w;
    expect_error(lk_score(decoder, &params, logprobs), LK_ERR_CANCELLED, "cancelled");
    assert_int_equal(w.done, 2);
    lk_decoder_destroy(decoder);
}

int main(void)
{
    static char llama[] = TEST_DATA "/vectors/models/llama", t5[] = TEST_DATA "/vectors/models/t5";
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_prestate(scores_are_the_bits_of_generation, llama),
        cmocka_unit_test_prestate(scores_are_the_bits_of_generation, t5),
        cmocka_unit_test_prestate(bad_requests_are_refused, llama),
        cmocka_unit_test_prestate(bad_requests_are_refused, t5),
        cmocka_unit_test_prestate(reading_a_long_prompt_can_be_cancelled, llama),
        cmocka_unit_test_prestate(reading_a_long_prompt_can_be_cancelled, t5),
        cmocka_unit_test(callbacks_get_a_step_for_each_token),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
