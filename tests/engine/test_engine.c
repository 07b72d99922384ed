/* test_engine [PATTERN]: what engine.h says, sentence by sentence. test_mixes has the promise. */
#include "job.h"

static const rig_limits defaults = {0};

static lk_prompt random_prompt(const subject *s, int32_t *ids, size_t count, uint64_t random)
{
    for (size_t i = 0; i < count; i++)
        ids[i] = (int32_t)random_below(&random, s->vocab);
    return prompt_of(ids, count);
}

/* Greedy, without an EOS, and a token a step. */
static lk_generate_params greedy(size_t max_tokens)
{
    lk_generate_params params = LK_GENERATE_PARAMS_INIT;
    params.max_tokens = max_tokens;
    params.flags = LK_GENERATE_LOGPROBS | LK_GENERATE_NO_DRAFTS;
    params.window = 1;
    return params;
}

static lk_request *add(const rig *r, lk_prompt prompt, lk_generate_params params)
{
    lk_request *request;
    expect_ok(lk_engine_add(r->engine, &prompt, &params, &request));
    return request;
}

static const lk_result *result_of(const lk_request *request)
{
    return lk_results_get(lk_request_results(request), 0);
}

static const lk_engine_stats *stats_of(const rig *r)
{
    return lk_engine_get_stats(r->engine);
}

/* Steps until the request has that many tokens. */
static void step_to(const rig *r, const lk_request *request, size_t count)
{
    for (size_t steps = 0; result_of(request)->count < count; steps++) {
        assert_true(steps < 1000);
        expect_ok(lk_engine_step(r->engine));
    }
}

/* Destroys the request, which must have ended as it does alone. */
static void expect_as_alone(const subject *s, lk_request *request, lk_prompt prompt,
                            lk_generate_params params)
{
    rig cold = rig_open(s, defaults);
    lk_results *want;
    expect_ok(lk_generate(cold.decoder, &prompt, 1, &params, &want));
    assert_true(lk_request_done(request));
    expect_same_results(lk_request_results(request), want);
    lk_results_destroy(want);
    lk_request_destroy(request);
    rig_close(&cold);
}

/* ---- The engine's life ---- */

static void an_idle_engine_does_nothing(void **state)
{
    rig r = rig_open(*state, defaults);
    int collected;
    expect_ok(lk_engine_submit(r.engine));
    expect_ok(lk_engine_collect(r.engine));
    expect_ok(lk_engine_try_collect(r.engine, &collected));
    expect_ok(lk_engine_step(r.engine));
    assert_true(collected && engine_is_idle(r.engine) && stats_of(&r)->max_rows);
    assert_int_equal(stats_of(&r)->timings->steps, 0);
    rig_close(&r);
    lk_engine_destroy(NULL);
    lk_request_destroy(NULL);
}

static void a_decoder_has_one_engine(void **state)
{
    int32_t ids[20];
    const lk_prompt prompt = random_prompt(*state, ids, COUNT(ids), 1);
    const lk_generate_params params = greedy(4);
    rig r = rig_open(*state, defaults);
    lk_engine *second;
    expect_error(lk_engine_create(r.decoder, NULL, &second), LK_ERR_ARGUMENT, "engine");
    assert_null(second);

    /* lk_generate() then makes its own, which the next one replaces. */
    lk_engine_destroy(r.engine);
    lk_results *results;
    expect_ok(lk_generate(r.decoder, &prompt, 1, &params, &results));
    expect_ok(lk_engine_create(r.decoder, NULL, &r.engine));
    lk_request *request = add(&r, prompt, params);
    engine_drain(r.engine);
    expect_same_results(lk_request_results(request), results);
    lk_request_destroy(request);
    lk_results_destroy(results);
    rig_close(&r);
}

static void requests_outlive_their_engine(void **state)
{
    int32_t ids[10];
    const lk_prompt prompt = random_prompt(*state, ids, COUNT(ids), 1);
    rig r = rig_open(*state, (rig_limits){.max_rows = 1});
    lk_request *requests[] = {add(&r, prompt, greedy(2)), add(&r, prompt, greedy(9)),
                              add(&r, prompt, greedy(9))};
    step_to(&r, requests[1], 3);
    expect_ok(lk_engine_submit(r.engine));
    rig_close(&r);
    for (size_t i = 0; i < COUNT(requests); i++) {
        assert_true(lk_request_done(requests[i]));
        assert_int_equal(result_of(requests[i])->finish,
                         i ? LK_FINISH_CANCELLED : LK_FINISH_LENGTH);
        assert_int_equal(result_of(requests[i])->count, ((size_t[]){2, 3, 0})[i]);
        lk_request_cancel(requests[i]);
        lk_request_destroy(requests[i]);
    }
}

static void bad_requests_are_refused(void **state)
{
    const subject *s = *state;
    int32_t ids[MODEL_CONTEXT + 1];
    lk_prompt prompt = random_prompt(s, ids, s->context + 1, 1);
    lk_generate_params params = greedy(3);
    rig r = rig_open(s, defaults);
    lk_request *request;
    expect_error(lk_engine_add(r.engine, &prompt, &params, &request), LK_ERR_LIMIT, "context");
    prompt.count = 0;
    expect_error(lk_engine_add(r.engine, &prompt, &params, &request), LK_ERR_ARGUMENT, "empty");
    prompt.count = 2;
    params.batch_rows = 1;
    expect_error(lk_engine_add(r.engine, &prompt, &params, &request), LK_ERR_ARGUMENT,
                 "batch_rows");
    params = greedy(0);
    expect_error(lk_engine_add(r.engine, &prompt, &params, &request), LK_ERR_ARGUMENT,
                 "max_tokens");
    assert_true(!request && engine_is_idle(r.engine));

    expect_ok(lk_engine_add(r.engine, &prompt, NULL, &request));
    engine_drain(r.engine);
    expect_as_alone(s, request, prompt, (lk_generate_params)LK_GENERATE_PARAMS_INIT);
    rig_close(&r);
}

static void own_loops_wait_for_the_engine(void **state)
{
    const subject *s = *state;
    int32_t ids[5];
    const lk_prompt prompt = random_prompt(s, ids, COUNT(ids), 1);
    const lk_prefix prefix = {ids, 2, ids, s->encodes ? 3 : 0};
    float *logits = must_alloc(s->vocab + 1, sizeof *logits);
    rig r = rig_open(s, defaults);
    expect_ok(lk_decoder_prefill(r.decoder, &prefix, 1, 1, 4));
    lk_request *request = add(&r, prompt, greedy(3));
    expect_error(lk_decoder_prefill(r.decoder, &prefix, 1, 1, 4), LK_ERR_ARGUMENT, "request");
    engine_drain(r.engine);
    expect_as_alone(s, request, prompt, greedy(3));
    assert_int_equal(lk_decoder_step(r.decoder, &(uint32_t){0}, ids, 1, logits), LK_ERR_ARGUMENT);
    expect_ok(lk_decoder_prefill(r.decoder, &prefix, 1, 1, 4));
    expect_ok(lk_decoder_step(r.decoder, &(uint32_t){0}, ids, 1, logits));
    free(logits);
    rig_close(&r);
}

/* ---- Steps ---- */

static void tokens_come_with_the_collect(void **state)
{
    int32_t ids[3];
    rig r = rig_open(*state, defaults);
    lk_request *request = add(&r, random_prompt(*state, ids, COUNT(ids), 1), greedy(9));
    step_to(&r, request, 1);
    const size_t steps = stats_of(&r)->timings->steps;
    for (size_t i = 0; i < 3; i++)
        expect_ok(lk_engine_submit(r.engine));
    assert_int_equal(result_of(request)->count, 1);
    for (int collected = 0; !collected;)
        expect_ok(lk_engine_try_collect(r.engine, &collected));
    expect_ok(lk_engine_collect(r.engine));
    assert_int_equal(result_of(request)->count, 2);
    assert_int_equal(result_of(request)->finish, LK_FINISH_NONE);
    assert_false(lk_request_done(request));
    assert_int_equal(stats_of(&r)->timings->steps, steps + 1);
    lk_request_destroy(request);
    assert_true(engine_is_idle(r.engine));
    rig_close(&r);
}

static void a_request_joins_one_that_runs(void **state)
{
    int32_t ids[2][6];
    rig r = rig_open(*state, defaults);
    lk_request *slow = add(&r, random_prompt(*state, ids[0], 6, 1), greedy(30));
    step_to(&r, slow, 5);
    lk_request *quick = add(&r, random_prompt(*state, ids[1], 6, 2), greedy(3));
    step_to(&r, quick, 3);
    assert_true(lk_request_done(quick));
    assert_int_equal(result_of(slow)->count, 8);
    assert_int_equal(lk_results_timings(lk_request_results(quick))->generated_tokens, 3);
    assert_int_equal(stats_of(&r)->timings->generated_tokens, 11);
    assert_true(stats_of(&r)->host_seconds > 0);
    lk_request_destroy(slow);
    lk_request_destroy(quick);
    rig_close(&r);
}

static int count_call(void *calls)
{
    ++*(size_t *)calls;
    return 0;
}

static void a_long_prompt_holds_up_nobody(void **state)
{
    int32_t ids[2][64];
    size_t calls = 0;
    lk_generate_params asking = greedy(1);
    asking.cancelled = count_call;
    asking.user = &calls;
    rig r = rig_open(*state, (rig_limits){.max_rows = 2, .step_tokens = 9});
    lk_request *running = add(&r, random_prompt(*state, ids[0], 2, 1), greedy(30));
    step_to(&r, running, 1);
    lk_request *reading = add(&r, random_prompt(*state, ids[1], 64, 2), asking);
    step_to(&r, reading, 1);
    assert_int_equal(result_of(running)->count, 1 + 64 / 8);
    assert_in_range(calls, 7, 8);
    lk_request_destroy(running);
    lk_request_destroy(reading);
    rig_close(&r);
}

static void rows_are_limited_and_a_wider_search_runs_alone(void **state)
{
    int32_t ids[4];
    const lk_prompt prompt = random_prompt(*state, ids, COUNT(ids), 1);
    lk_generate_params samples = greedy(4), search = greedy(4);
    samples.samples = 5;
    search.n_best = search.beams = 4;
    rig r = rig_open(*state, (rig_limits){.max_rows = 3});
    lk_request *first = add(&r, prompt, samples), *second = add(&r, prompt, search);
    assert_int_equal(stats_of(&r)->waiting, 6);
    assert_int_equal(stats_of(&r)->max_rows, 3);
    step_to(&r, first, 2);
    assert_int_equal(stats_of(&r)->running, 3);
    assert_int_equal(stats_of(&r)->waiting, 3);
    while (!lk_request_done(second)) {
        assert_int_equal(lk_results_count(lk_request_results(second)), 0);
        assert_in_range(stats_of(&r)->running, 0, stats_of(&r)->waiting ? 3 : 1);
        expect_ok(lk_engine_step(r.engine));
    }
    expect_as_alone(*state, first, prompt, samples);
    expect_as_alone(*state, second, prompt, search);
    rig_close(&r);
}

static void lk_generate_runs_beside_requests(void **state)
{
    int32_t ids[2][5];
    const lk_prompt prompts[] = {random_prompt(*state, ids[0], 5, 1),
                                 random_prompt(*state, ids[1], 5, 2)};
    const lk_generate_params params = greedy(6);
    rig r = rig_open(*state, defaults);
    lk_request *request = add(&r, prompts[0], greedy(20));
    lk_results *results;
    expect_ok(lk_generate(r.decoder, &prompts[1], 1, &params, &results));
    assert_int_equal(lk_results_timings(results)->generated_tokens, 6);
    assert_int_equal(result_of(request)->count, 6);
    lk_results_destroy(results);
    engine_drain(r.engine);
    expect_as_alone(*state, request, prompts[0], greedy(20));
    rig_close(&r);
}

/* ---- Cancelling ---- */

typedef struct listener {
    size_t calls, cancel_at;
} listener;

static lk_action count_and_cancel(void *user, const lk_result *result)
{
    listener *l = user;
    (void)result;
    return ++l->calls == l->cancel_at ? LK_ACTION_CANCEL : LK_ACTION_CONTINUE;
}

static void a_cancelled_request_leaves_its_row(void **state)
{
    int32_t ids[3];
    const lk_prompt prompt = random_prompt(*state, ids, COUNT(ids), 1);
    listener heard[] = {{0, 0}, {0, 3}};
    lk_generate_params params = greedy(20);
    params.on_result = count_and_cancel;
    rig r = rig_open(*state, (rig_limits){.max_rows = 1});
    lk_request *requests[2];
    for (size_t i = 0; i < 2; i++) {
        params.user = &heard[i];
        requests[i] = add(&r, prompt, params);
    }
    lk_request *last = add(&r, prompt, greedy(5));
    step_to(&r, requests[0], 2);
    lk_request_cancel(requests[0]);
    assert_true(lk_request_done(requests[0]));
    expect_ok(lk_engine_step(r.engine));
    assert_int_equal(result_of(requests[1])->count, 1);
    engine_drain(r.engine);
    for (size_t i = 0; i < 2; i++) {
        assert_int_equal(result_of(requests[i])->finish, LK_FINISH_CANCELLED);
        assert_int_equal(result_of(requests[i])->count, 2 + i);
        assert_int_equal(heard[i].calls, 2 + i);
        lk_request_destroy(requests[i]);
    }
    expect_as_alone(*state, last, prompt, greedy(5));
    rig_close(&r);
}

/* ---- The cache ---- */

/* Room for 64 tokens: the tiny Llama's take half a KiB each. */
static rig_limits small_cache(const subject *s)
{
    return (rig_limits){.cache = s->model ? 32 : 64};
}

static void what_cannot_fit_alone_fails_alone(void **state)
{
    const subject *s = *state;
    const size_t lengths[] = {20, 70, 20, 50, 21}; /* the fourth outgrows the cache */
    int32_t ids[COUNT(lengths)][70];
    lk_prompt prompts[COUNT(lengths)];
    lk_request *requests[COUNT(lengths)];
    rig r = rig_open(s, small_cache(s));
    for (size_t i = 0; i < COUNT(lengths); i++)
        requests[i] = add(&r, prompts[i] = random_prompt(s, ids[i], lengths[i], i), greedy(30));
    engine_drain(r.engine);
    assert_true(stats_of(&r)->preemptions > 0);
    assert_in_range(stats_of(&r)->cache_bytes, 0, s->model ? 32 << 10 : 0);
    for (size_t i = 0; i < COUNT(lengths); i++) {
        if (i % 2 == 0) {
            expect_as_alone(s, requests[i], prompts[i], greedy(30));
            continue;
        }
        assert_int_equal(result_of(requests[i])->finish, LK_FINISH_ERROR);
        assert_int_equal(result_of(requests[i])->status, LK_ERR_LIMIT);
        assert_non_null(strstr(result_of(requests[i])->message, "cache"));
        lk_request_destroy(requests[i]);
    }
    rig_close(&r);
}

static void a_thousand_samples_fit_where_one_does(void **state)
{
    int32_t ids[30];
    const lk_prompt prompt = random_prompt(*state, ids, COUNT(ids), 1);
    lk_sample_params sampling = LK_SAMPLE_PARAMS_INIT;
    sampling.seed = 1;
    lk_generate_params params = greedy(2);
    params.sampling = &sampling;
    params.samples = getenv("LK_DEVICE") && !getenv("LK_FULL") ? 30 : 1000;
    rig r = rig_open(*state, small_cache(*state));
    lk_request *request = add(&r, prompt, params);
    engine_drain(r.engine);
    expect_as_alone(*state, request, prompt, params);
    rig_close(&r);
}

static void the_cache_is_taken_as_it_is_used(void **state)
{
    int32_t ids[MODEL_CONTEXT];
    lk_request *requests[20];
    rig r = rig_open(*state, (rig_limits){.cache = 1 << 20});
    lk_request *endless = add(&r, random_prompt(*state, ids, 3, 0), greedy(LK_MAX_HISTORY));
    step_to(&r, endless, 2);
    const size_t first = stats_of(&r)->cache_bytes;
    assert_in_range(first, 1, 1 << 20);
    for (size_t i = 0; i < COUNT(requests); i++)
        requests[i] = add(&r, random_prompt(*state, ids, MODEL_CONTEXT - 20, i + 1), greedy(20));
    step_to(&r, requests[COUNT(requests) - 1], 1);
    assert_in_range(stats_of(&r)->cache_bytes, first + 1,
                    3 * COUNT(requests) * MODEL_CONTEXT * 512);
    for (size_t i = 0; i < COUNT(requests); i++)
        lk_request_destroy(requests[i]);
    lk_request_destroy(endless);
    rig_close(&r);
}

static void the_tenth_turn_reads_only_its_new_tokens(void **state)
{
    enum { ASKED = 5, ANSWERED = 4 };
    int32_t ids[10 * (ASKED + ANSWERED)];
    const lk_generate_params params = greedy(ANSWERED);
    rig r = rig_open(*state, defaults);
    for (size_t count = 0; count < COUNT(ids); count += ASKED + ANSWERED) {
        random_prompt(*state, ids + count, ASKED, count);
        const lk_prompt prompt = prompt_of(ids, count + ASKED);
        lk_results *results;
        expect_ok(lk_generate(r.decoder, &prompt, 1, &params, &results));

        /* The last token of an answer has not been fed. */
        const size_t known = count ? count - 1 : 0;
        assert_int_equal(lk_results_get(results, 0)->cached, known);
        assert_int_equal(lk_results_timings(results)->cached_tokens, known);
        assert_int_equal(lk_results_timings(results)->prompt_tokens, prompt.count - known);
        memcpy(ids + prompt.count, lk_results_get(results, 0)->tokens, ANSWERED * sizeof *ids);
        lk_results_destroy(results);
    }
    rig_close(&r);
}

static void a_repeated_prompt_is_read_only_on_demand(void **state)
{
    const subject *s = *state;
    int32_t ids[37];
    const lk_prompt prompt = random_prompt(s, ids, COUNT(ids), 1);
    rig r = rig_open(s, defaults);
    for (size_t turn = 0; turn < 3; turn++) {
        lk_generate_params params = greedy(3);
        params.flags |= turn == 2 ? LK_GENERATE_NO_REUSE : 0;
        lk_request *request = add(&r, prompt, params);
        engine_drain(r.engine);
        assert_int_equal(result_of(request)->cached, turn == 1 ? COUNT(ids) - !s->encodes : 0);
        expect_as_alone(s, request, prompt, params);
    }
    rig_close(&r);
}

static void those_that_arrive_together_read_their_prefix_once(void **state)
{
    enum { REQUESTS = 10, SHARED = 53, OWN = 4 };
    int32_t ids[REQUESTS][SHARED + OWN];
    lk_request *requests[REQUESTS];
    rig r = rig_open(*state, defaults);
    for (size_t i = 0; i < REQUESTS; i++) {
        const lk_prompt prompt = random_prompt(*state, ids[i], SHARED + OWN, 1);
        ids[i][SHARED] = (int32_t)i;
        requests[i] = add(&r, prompt, greedy(12));
    }
    engine_drain(r.engine);

    /* With callbacks, nobody waits for the last few tokens of another's prefix. */
    const lk_timings *timings = stats_of(&r)->timings;
    const size_t once = SHARED + REQUESTS * OWN;
    assert_in_range(timings->prompt_tokens, once, once + (r.callbacks ? 15 : 0));
    assert_int_equal(timings->prompt_tokens + timings->cached_tokens, REQUESTS * (SHARED + OWN));
    for (size_t i = 0; i < REQUESTS; i++)
        expect_as_alone(*state, requests[i], prompt_of(ids[i], SHARED + OWN), greedy(12));
    rig_close(&r);
}

/* ---- Faults ---- */

static void a_nan_ends_only_its_request(void **state)
{
    const lk_prompt good = prompt_of((int32_t[]){1, 2}, 2),
                    bad = prompt_of((int32_t[]){1, POISON}, 2);
    rig r = rig_open(*state, defaults);
    lk_request *failing = add(&r, bad, greedy(5)), *other = add(&r, good, greedy(5));
    engine_drain(r.engine);
    assert_int_equal(result_of(failing)->status, LK_ERR_NAN);
    lk_request_destroy(failing);
    expect_as_alone(*state, other, good, greedy(5));
    rig_close(&r);
}

static void a_search_that_the_decoder_cannot_run_fails_alone(void **state)
{
    subject plain = *(subject *)*state;
    plain.abilities &= HASH_FEEDS;
    const lk_prompt prompt = prompt_of((int32_t[]){1, 2}, 2);
    lk_generate_params params = greedy(5);
    params.beams = 3;
    rig r = rig_open(&plain, defaults);
    lk_request *search, *other = add(&r, prompt, greedy(5));
    const lk_status status = lk_engine_add(r.engine, &prompt, &params, &search);
    engine_drain(r.engine);
    assert_int_equal(search ? result_of(search)->status : status, LK_ERR_UNSUPPORTED);
    lk_request_destroy(search);
    expect_as_alone(&plain, other, prompt, greedy(5));
    rig_close(&r);
}

/* False if there were fewer calls. */
static bool survives_failure_of(const subject *s, size_t call)
{
    int32_t ids[30];
    random_prompt(s, ids, COUNT(ids), 1);
    lk_generate_params params[] = {greedy(6), greedy(5), greedy(4), greedy(3)};
    params[1].n_best = params[1].beams = 3;
    params[2].samples = 2;
    lk_request *requests[COUNT(params)];
    rig r = rig_open(s, (rig_limits){.max_rows = 4});
    hash_model_fail_at(r.callbacks, call);
    for (size_t i = 0; i < COUNT(params); i++)
        requests[i] = add(&r, prompt_of(ids, COUNT(ids) - i), params[i]);
    for (size_t steps = 0; !engine_is_idle(r.engine); steps++) {
        assert_true(steps < 1000);
        const lk_status status = lk_engine_step(r.engine);
        if (status != LK_OK)
            expect_error(status, LK_ERR_IO, "a bad day");
    }
    for (size_t i = 0; i < COUNT(params); i++)
        expect_as_alone(s, requests[i], prompt_of(ids, COUNT(ids) - i), params[i]);
    const bool failed = hash_model_fail_at(r.callbacks, 0) == 0;
    rig_close(&r);
    return failed;
}

static void a_callback_that_fails_loses_nothing(void **state)
{
    size_t call = 1;
    while (survives_failure_of(*state, call))
        call++;
    assert_true(call > 10);
}

#define ON(subject, test)                                                          \
    {                                                                              \
#test "/" #subject, test, subject_load, subject_unload, (void *)&(subject) \
    }
#define ON_DECODERS(test) ON(llama_f32, test), ON(feeding_callbacks, test)
#define ON_CALLBACKS(test) ON(feeding_callbacks, test), ON(stepping_callbacks, test)
#define ON_RAGGED(test) ON_DECODERS(test), ON(t5_f32, test)
#define ON_ALL(test) ON_RAGGED(test), ON(stepping_callbacks, test)

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        ON_ALL(an_idle_engine_does_nothing),
        ON_ALL(a_decoder_has_one_engine),
        ON_ALL(requests_outlive_their_engine),
        ON_ALL(bad_requests_are_refused),
        ON_ALL(own_loops_wait_for_the_engine),
        ON_ALL(tokens_come_with_the_collect),
        ON_RAGGED(a_request_joins_one_that_runs),
        ON_DECODERS(a_long_prompt_holds_up_nobody),
        ON_ALL(rows_are_limited_and_a_wider_search_runs_alone),
        ON_RAGGED(lk_generate_runs_beside_requests),
        ON_ALL(a_cancelled_request_leaves_its_row),
        ON_DECODERS(what_cannot_fit_alone_fails_alone),
        ON_DECODERS(a_thousand_samples_fit_where_one_does),
        ON(llama_f32, the_cache_is_taken_as_it_is_used),
        ON_DECODERS(the_tenth_turn_reads_only_its_new_tokens),
        ON_RAGGED(a_repeated_prompt_is_read_only_on_demand),
        ON_DECODERS(those_that_arrive_together_read_their_prefix_once),
        ON_CALLBACKS(a_nan_ends_only_its_request),
        ON_CALLBACKS(a_search_that_the_decoder_cannot_run_fails_alone),
        ON_CALLBACKS(a_callback_that_fails_loses_nothing),
    };
    if (argc > 1 || is_small_run())
        cmocka_set_test_filter(argc > 1 ? argv[1] : "requests_outlive_*");
    return cmocka_run_group_tests(tests, NULL, NULL);
}
