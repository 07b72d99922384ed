/* The text engine: requests with different options, side by side, give what each gives alone on a
 * cold engine, whatever its guard cache holds. */
#include "support/check.h"
#include "support/random.h"

#include <logitkit/json_request.h>
#include <logitkit/text_engine.h>

#include <stdio.h>

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define MANY_LABELS 300 /* more than one search holds */

/* Neighbours differ in one of the things that a compiled guard or the vocabulary depends on. */
static const char *lines[] = {
    "\"max_tokens\": 9",
    "\"max_tokens\": 7, \"samples\": 5, \"seed\": 3, \"temperature\": 2, \"stop\": [\"e\"]",
    "\"max_tokens\": 5, \"n_best\": 3, \"stop\": \"t\"",
    "\"max_tokens\": 8, \"regex\": \"[a-e]{4}\"",
    "\"max_tokens\": 8, \"regex\": \"[a-e]{5}\"",
    "\"max_tokens\": 8, \"regex\": \"[a-e]{4}\", \"n_best\": 2",
    "\"max_tokens\": 8, \"regex\": \"[0-9]{2}\"",
    "\"max_tokens\": 8, \"regex\": \"[0-9]{2}\", \"eos\": [21, 22]",
    "\"max_tokens\": 8, \"regex\": \"[0-9]{2}\", \"allow_ids\": [19, 20, 21, 22]",
    "\"max_tokens\": 8, \"regex\": \"[0-9]{2}\", \"allow_ids\": [23, 24]",
    "\"max_tokens\": 8, \"regex\": \"true\"",
    "\"max_tokens\": 8, \"json_schema\": true",
    "\"max_tokens\": 24, \"json_schema\": {\"const\": [1, 2, 3, 4]}, \"json_spaces\": 0",
    "\"max_tokens\": 24, \"json_schema\": {\"const\": [1, 2, 3, 4]}, \"json_spaces\": 9",
    "\"choices\": [\"ab\", \"c\"], \"n_best\": 2",
    "\"choices\": [\"a\", \"bc\"], \"n_best\": 2",
    "\"choices\": [\"a\", \"bc\"], \"beams\": 1",
    NULL, /* the many labels */
};

static lk_device *device;
static lk_model *model;
static lk_tokenizer *tokenizer;

typedef struct call {
    lk_json_request *parsed;
    lk_text_request *request;
    uint64_t digest; /* of its finished results, in any order */
    size_t finished, cancelled;
} call;

static void mix(uint64_t *hash, const void *bytes, size_t size)
{
    for (size_t i = 0; i < size; i++)
        *hash = (*hash ^ ((const uint8_t *)bytes)[i]) * 0x100000001b3;
}

static int on_completion(void *user, const lk_completion *c)
{
    call *k = user;
    const lk_result *r = c->result;
    if (r->finish == LK_FINISH_NONE)
        return 0;
    uint64_t hash = 1 + c->rank;
    mix(&hash, c->text, c->text_size);
    mix(&hash, r->tokens, r->count * sizeof *r->tokens);
    mix(&hash, r->logprobs, r->count * sizeof *r->logprobs);
    mix(&hash, &r->finish, sizeof r->finish);
    mix(&hash, &c->probability, isnan(c->probability) ? 0 : sizeof c->probability);
    k->digest += hash;
    k->finished++;
    k->cancelled += r->finish == LK_FINISH_CANCELLED;
    return 0;
}

static lk_status add(lk_text_engine *engine, const char *fields, call *k)
{
    char json[4096];
    const int size = snprintf(json, sizeof json, "{\"ids\": [5, 9, 7, 11, 3], %s}", fields);
    *k = (call){0};
    expect_ok(lk_json_request_parse((lk_text){json, (size_t)size}, tokenizer, NULL, &k->parsed));
    lk_completer_params params = LK_COMPLETER_PARAMS_INIT;
    params.options = k->parsed->options;
    params.flags = LK_COMPLETE_LOGPROBS;
    params.on_completion = on_completion;
    params.user = k;
    return lk_text_engine_add(engine, &params, k->parsed->prompt, 1, &k->request);
}

static void drop(call *k)
{
    lk_text_request_destroy(k->request);
    lk_json_request_destroy(k->parsed);
    *k = (call){0};
}

static lk_text_engine *open_engine(size_t idle_guards, size_t max_rows)
{
    lk_engine_params core = LK_ENGINE_PARAMS_INIT;
    core.max_rows = max_rows;
    lk_text_engine *engine;
    expect_ok(lk_text_engine_create(
        model, tokenizer,
        &(lk_text_engine_params){sizeof(lk_text_engine_params), &core, .idle_guards = idle_guards},
        &engine));
    return engine;
}

static uint64_t run(lk_text_engine *engine, const char *fields)
{
    call k;
    expect_ok(add(engine, fields, &k));
    while (!lk_text_request_done(k.request))
        expect_ok(lk_text_engine_step(engine));
    expect_ok(lk_text_request_status(k.request));
    const uint64_t digest = k.digest;
    drop(&k);
    return digest;
}

static void run_mix(uint64_t seed, const uint64_t *alone)
{
    lk_text_engine *engine = open_engine(seed % 3 * 2, seed % 2 ? 4 : 0);
    call calls[6] = {0};
    size_t kinds[COUNT(calls)];
    for (size_t compared = 0; compared < 40;) {
        const size_t at = random_below(&seed, COUNT(calls));
        call *k = &calls[at];
        if (!k->request) {
            kinds[at] = random_below(&seed, COUNT(lines));
            expect_ok(add(engine, lines[kinds[at]], k));
        } else if (lk_text_request_done(k->request)) {
            if (k->digest != alone[kinds[at]])
                FAIL("in a mix, another result for %.200s", lines[kinds[at]]);
            compared++;
            drop(k);
        } else if (random_below(&seed, 8) == 0) {
            if (random_below(&seed, 2)) {
                lk_text_request_cancel(k->request);
                assert_true(lk_text_request_done(k->request) && k->cancelled);
                expect_error(lk_text_request_status(k->request), LK_ERR_CANCELLED, "cancelled");
            }
            drop(k);
        }
        /* So requests also come and go between the two halves of a step. */
        expect_ok(
            (random_below(&seed, 2) ? lk_text_engine_submit : lk_text_engine_collect)(engine));
    }
    for (size_t i = 0; i < COUNT(calls); i++)
        drop(&calls[i]);
    assert_int_equal(lk_text_engine_get_stats(engine)->requests, 0);
    lk_text_engine_destroy(engine);
}

static void any_mix_gives_what_each_gives_alone(void **state)
{
    (void)state;
    uint64_t alone[COUNT(lines)];
    lk_text_engine *warm = open_engine(99, 0);
    for (size_t i = 0; i < COUNT(lines); i++) {
        lk_text_engine *cold = open_engine(0, 0);
        alone[i] = run(cold, lines[i]);
        lk_text_engine_destroy(cold);
        if (run(warm, lines[i]) != alone[i])
            FAIL("after the others, another result for %.200s", lines[i]);
    }
    lk_text_engine_destroy(warm);
    for (uint64_t seed = 1; seed <= 6; seed++)
        run_mix(seed, alone);
}

static size_t compilations(lk_text_engine *engine, const char *fields)
{
    const size_t before = lk_text_engine_get_stats(engine)->compilations;
    (void)run(engine, fields);
    return lk_text_engine_get_stats(engine)->compilations - before;
}

static void the_least_recently_used_guard_goes(void **state)
{
    (void)state;
    lk_text_engine *engine = open_engine(2, 0);
    assert_int_equal(compilations(engine, "\"regex\": \"a\""), 2); /* with the vocabulary */
    assert_int_equal(compilations(engine, "\"choices\": [\"a\", \"b\"]"), 1);
    assert_int_equal(compilations(engine, "\"regex\": \"a\", \"top_k\": 3, \"max_tokens\": 4"), 0);
    assert_int_equal(compilations(engine, "\"regex\": \"c\""), 1);
    assert_int_equal(compilations(engine, "\"regex\": \"a\""), 0);
    assert_int_equal(compilations(engine, "\"choices\": [\"a\", \"b\"]"), 1);
    assert_int_equal(compilations(engine, "\"choices\": [\"a\", \"b\"]"), 0);
    lk_text_engine_destroy(engine);
}

static void a_cached_guard_is_refused_as_a_new_one_is(void **state)
{
    (void)state;
    static const char *const guards[] = {"\"regex\": \"0{9}\"", "\"choices\": [\"0+0+0\", \"1\"]"};
    lk_text_engine *engine = open_engine(9, 0);
    for (size_t i = 0; i < COUNT(guards); i++) {
        char tight[100];
        call k;
        (void)run(engine, guards[i]);
        (void)snprintf(tight, sizeof tight, "%s, \"max_tokens\": 2", guards[i]);
        expect_error(add(engine, tight, &k), LK_ERR_EMPTY, "max_tokens is 2");
        drop(&k);
    }
    lk_text_engine_destroy(engine);
}

static void a_short_request_passes_a_long_one(void **state)
{
    (void)state;
    lk_text_engine *engine = open_engine(0, 0);
    call slow;
    expect_ok(
        add(engine, "\"max_tokens\": 40, \"eos\": [], \"draft\": \"none\", \"window\": 1", &slow));
    expect_ok(lk_text_engine_step(engine));
    (void)run(engine, "\"max_tokens\": 3, \"beams\": 2");
    assert_false(lk_text_request_done(slow.request));
    (void)run(engine, lines[COUNT(lines) - 1]); /* with more beams than the engine has rows */
    assert_false(lk_text_request_done(slow.request));
    drop(&slow);
    lk_text_engine_destroy(engine);
}

static void a_request_passes_one_of_many_prompts(void **state)
{
    (void)state;
    lk_text_engine *engine = open_engine(0, 2);
    lk_prompt prompts[50];
    const int32_t id = 5;
    for (size_t i = 0; i < COUNT(prompts); i++)
        prompts[i] = (lk_prompt){sizeof *prompts, &id, .count = 1};
    call many = {0};
    lk_completer_params params = LK_COMPLETER_PARAMS_INIT;
    params.max_tokens = 3;
    params.flags = LK_COMPLETE_LOGPROBS;
    params.on_completion = on_completion;
    params.user = &many;
    expect_ok(lk_text_engine_add(engine, &params, prompts, COUNT(prompts), &many.request));
    expect_ok(lk_text_engine_step(engine));
    (void)run(engine, "\"max_tokens\": 3");
    assert_in_range(many.finished, 1, 10);
    lk_text_request_cancel(many.request);
    assert_int_equal(many.finished, COUNT(prompts));
    drop(&many);
    lk_text_engine_destroy(engine);
}

static int count_question(void *user)
{
    ++*(size_t *)user;
    return 0;
}

static int ignore_completion(void *user, const lk_completion *c)
{
    (void)user, (void)c;
    return 0;
}

static void a_step_does_not_visit_the_requests_that_wait(void **state)
{
    (void)state;
    lk_text_engine *engine = open_engine(0, 2);
    lk_text_request *requests[200];
    const lk_prompt prompt = {sizeof prompt, &(int32_t){5}, .count = 1};
    size_t questions = 0;
    lk_completer_params params = LK_COMPLETER_PARAMS_INIT;
    params.max_tokens = 1;
    params.on_completion = ignore_completion;
    params.cancelled = count_question;
    params.user = &questions;
    for (size_t i = 0; i < COUNT(requests); i++)
        expect_ok(lk_text_engine_add(engine, &params, &prompt, 1, &requests[i]));
    while (lk_text_engine_get_stats(engine)->requests)
        expect_ok(lk_text_engine_step(engine));
    assert_in_range(questions, COUNT(requests), 4 * COUNT(requests));
    for (size_t i = 0; i < COUNT(requests); i++) {
        expect_ok(lk_text_request_status(requests[i]));
        lk_text_request_destroy(requests[i]);
    }
    lk_text_engine_destroy(engine);
}

static void sizes_are_read_as_users_write_them(void **state)
{
    (void)state;
    static const struct {
        const char *text;
        size_t bytes;
    } cases[] = {{"4096", 4096},      {"2k", 2048},      {"500M", 500 << 20},
                 {"1.5GiB", 3 << 29}, {"1 GB", 1 << 30}, {".5mb", 1 << 19},
                 {"7B", 7},           {"", 0},           {"0", 0},
                 {"-1", 0},           {"G", 0},          {"1,5G", 0},
                 {"1.2.3", 0},        {"2Gb/s", 0},      {"1e9", 0},
                 {"99999999T", 0}};
    for (size_t i = 0, bytes; i < COUNT(cases); i++) {
        bytes = 0;
        const lk_status status = lk_size_parse("budget", cases[i].text, &bytes);
        assert_int_equal(bytes, cases[i].bytes);
        if (!cases[i].bytes)
            expect_error(status, LK_ERR_ARGUMENT, "budget is");
    }
}

static int set_up(void **state)
{
    static char labels[3000] = "\"n_best\": 4, \"choices\": [\"x\"";
    (void)state;
    for (size_t i = 1, size = strlen(labels); i < MANY_LABELS; i++)
        size += (size_t)snprintf(labels + size, sizeof labels - size, ", \"%zu\"%s", i,
                                 i + 1 < MANY_LABELS ? "" : "]");
    lines[COUNT(lines) - 1] = labels;
    device = open_tested(NULL, 1);
    expect_ok(lk_model_load(device, TEST_DATA "/vectors/models/llama", NULL, &model));
    expect_ok(lk_tokenizer_load(TEST_DATA "/text/bpe", &tokenizer));
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    lk_tokenizer_destroy(tokenizer);
    lk_model_destroy(model);
    lk_device_close(device);
    return 0;
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_mix_gives_what_each_gives_alone),
        cmocka_unit_test(the_least_recently_used_guard_goes),
        cmocka_unit_test(a_cached_guard_is_refused_as_a_new_one_is),
        cmocka_unit_test(a_short_request_passes_a_long_one),
        cmocka_unit_test(a_request_passes_one_of_many_prompts),
        cmocka_unit_test(a_step_does_not_visit_the_requests_that_wait),
        cmocka_unit_test(sizes_are_read_as_users_write_them)};
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
