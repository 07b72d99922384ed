/* Guards in the generation loop, and that no result depends on the window. */
#include "toy.h"

#include <logitkit/model.h>

/* ---- A guard with state: the sum of the tokens so far decides. ---- */

typedef struct sums {
    int32_t modulus; /* a token must bring the sum to a multiple of this, or one more */
    int live;        /* states */
    size_t fills_left;
} sums;

static int sum_allows(const sums *rule, int32_t sum, int32_t token)
{
    return (sum + token) % rule->modulus < 2;
}

static lk_status sum_fill(void *user, void *state, size_t left, size_t vocab, uint32_t *mask)
{
    sums *rule = user;
    assert_true(left > 0);
    if (!rule->fills_left--)
        return lk_set_error("the guard is tired"), LK_ERR_IO;
    for (size_t id = 0; id < vocab; id++)
        mask[id / 32] |= (uint32_t)sum_allows(rule, *(int32_t *)state, (int32_t)id) << id % 32;
    return LK_OK;
}

static lk_status sum_fork(void *user, const void *state, void **copy)
{
    ((sums *)user)->live++;
    *copy = memcpy(must_alloc(1, sizeof(int32_t)), state, sizeof(int32_t));
    return LK_OK;
}

static lk_status sum_start(void *user, size_t left, void **state)
{
    (void)left;
    return sum_fork(user, &(int32_t){0}, state);
}

static lk_status sum_advance(void *user, void *state, int32_t token)
{
    assert_true(sum_allows(user, *(int32_t *)state, token));
    *(int32_t *)state += token;
    return LK_OK;
}

static void sum_release(void *user, void *state)
{
    ((sums *)user)->live--;
    free(state);
}

static int sum_may_end(void *user, const void *state)
{
    (void)user;
    return *(const int32_t *)state % 2;
}

static uint64_t sum_hash(void *user, const void *state)
{
    (void)user;
    return (uint64_t) * (const int32_t *)state;
}

static lk_guard *sum_guard(sums *rule)
{
    const lk_guard_callbacks callbacks = {sizeof callbacks,
                                          rule,
                                          sum_fill,
                                          sum_start,
                                          sum_fork,
                                          sum_advance,
                                          sum_release,
                                          .may_end = sum_may_end,
                                          .text_hash = sum_hash};
    lk_guard *guard;
    expect_ok(lk_guard_create(&callbacks, &guard));
    return guard;
}

static lk_guard *list_guard(lk_mask_mode mode, const int32_t *ids, size_t count)
{
    lk_guard *guard;
    expect_ok(lk_guard_from_ids(mode, ids, count, &guard));
    return guard;
}

/* ---- Tests ---- */

/* Replays a result with one masked call for each token. */
static void expect_as_plain_loop(const toy *m, const lk_result *result, const lk_prompt *prompt,
                                 const lk_generate_params *params)
{
    lk_sample_params p = *params->sampling;
    int32_t history[CONTEXT + 1], token;
    float row[VOCAB], logprob;
    uint32_t mask[LK_MASK_WORDS(VOCAB)];
    p.history = memcpy(history, prompt->ids, prompt->count * sizeof *history);
    p.history_count = p.prompt_count = prompt->count;
    const size_t room = CONTEXT + 1 - prompt->count;
    const lk_guard_params start = {sizeof start,
                                   prompt->guards,
                                   prompt->guard_count,
                                   VOCAB,
                                   params->max_tokens < room ? params->max_tokens : room,
                                   p.eos_ids,
                                   p.eos_count,
                                   0};
    const lk_logits logits = {sizeof logits, row,           1,
                              VOCAB,         .masks = mask, .mask_mode = LK_MASK_ALLOW};
    const lk_sample_output output = {sizeof output, &token, .logprobs = &logprob};
    lk_sampler *sampler;
    lk_guard_state *guard;
    expect_ok(lk_sampler_create(m->device, VOCAB, &sampler));
    expect_ok(lk_guard_start(&start, &guard));
    for (; p.position < result->count; p.position++) {
        toy_hash(history, p.history_count, row);
        expect_ok(lk_guard_fill(guard, mask));
        lk_sample_params tries[] = {p, p, p};
        tries[1].no_repeat_ngram = tries[2].no_repeat_ngram = tries[2].min_new_tokens = 0;
        for (size_t i = 0; lk_sample_batch(sampler, &logits, &tries[i], 1, &output) != LK_OK; i++)
            assert_true(i < 2);
        assert_int_equal(result->tokens[p.position], token);
        expect_near(result->logprobs[p.position], logprob, 0);
        expect_ok(lk_guard_advance(guard, history[p.history_count++] = token));
    }
    lk_guard_release(guard);
    lk_sampler_destroy(sampler);
}

/* Some rows get a NaN, which a guard may or may not block. */
static void sometimes_nan(const int32_t *tokens, size_t count, float logits[VOCAB])
{
    toy_hash(tokens, count, logits);
    if (logits[0] > 2)
        logits[tokens[count - 1] % POISON] = NAN;
}

static lk_results *generate(lk_decoder *decoder, const lk_prompt *prompts, size_t count,
                            const lk_generate_params *params)
{
    lk_results *results;
    const lk_status status = lk_generate(decoder, prompts, count, params, &results);
    assert_true(status == LK_OK || status == LK_ERR_NAN || status == LK_ERR_EMPTY);
    return results;
}

/* `m` is NULL unless the decoder is the toy's. */
static void window_case(lk_decoder *decoder, toy *m, uint64_t random)
{
    int32_t ids[CONTEXT];
    for (size_t i = 0; i < CONTEXT; i++)
        ids[i] = (int32_t)random_below(&random, POISON);
    sums rule = {2 + (int32_t)random_below(&random, 20), 0, SIZE_MAX};
    lk_guard *guards[] = {list_guard(LK_MASK_ALLOW, ids, 1 + random_below(&random, 4)),
                          list_guard(LK_MASK_BAN, ids + 8, random_below(&random, 20)),
                          sum_guard(&rule)};
    lk_prompt prompts[4];
    for (size_t i = 0; i < COUNT(prompts); i++) {
        const size_t first = random_below(&random, 4);
        prompts[i] = prompt_of(ids + i, 1 + random_below(&random, 20));
        prompts[i].guards = guards + first;
        prompts[i].guard_count = first == 3 ? 0 : first == 1 ? 1 + random_below(&random, 2) : 1;
    }

    lk_sample_params sampling = LK_SAMPLE_PARAMS_INIT;
    sampling.temperature = random_below(&random, 4) ? 0 : 1;
    sampling.seed = 1;
    sampling.repetition_penalty = random_below(&random, 2) ? 1 : 1.5f;
    sampling.frequency_penalty = random_below(&random, 2) ? 0 : 0.7f;
    sampling.no_repeat_ngram = (int32_t)random_below(&random, 3);
    sampling.min_new_tokens = (int32_t)random_below(&random, 6);
    sampling.eos_ids = ids + 3;
    sampling.eos_count = random_below(&random, 6);
    lk_generate_params params = LK_GENERATE_PARAMS_INIT;
    params.sampling = &sampling;
    params.flags = LK_GENERATE_LOGPROBS;
    params.max_tokens = 1 + random_below(&random, 40);
    params.n_best = params.beams = random_below(&random, 2) ? 1 : 2 + random_below(&random, 5);
    params.early_stopping = (lk_early_stopping)random_below(&random, 3);
    if (params.beams > 1 && random_below(&random, 2)) /* so that the device selects */
        for (size_t i = 0; i < COUNT(prompts); i++)
            prompts[i].guard_count = 0;
    if (m)
        m->logits_of = random_below(&random, 4) ? toy_hash : sometimes_nan;

    static const size_t windows[] = {1, 2, 8, 32};
    lk_results *want = generate(decoder, prompts, COUNT(prompts), &params);
    for (size_t w = is_small_run() ? 3 : 0; w < COUNT(windows); w++) {
        params.window = windows[w];
        params.batch_rows = w ? 64 : 1; /* each prompt gives what it gives alone */
        lk_results *got = generate(decoder, prompts, COUNT(prompts), &params);
        assert_int_equal(lk_results_count(got), lk_results_count(want));
        for (size_t i = 0; i < lk_results_count(want); i++)
            expect_same_result(lk_results_get(got, i), lk_results_get(want, i));
        lk_results_destroy(got);
    }
    const bool can_replay = params.beams == 1 && m && m->logits_of == toy_hash;
    for (size_t i = 0; can_replay && i < COUNT(prompts); i++)
        if (prompts[i].guard_count && lk_results_get(want, i)->count)
            expect_as_plain_loop(m, lk_results_get(want, i), &prompts[i], &params);
    lk_results_destroy(want);
    assert_int_equal(rule.live, 0);
    for (size_t i = 0; i < COUNT(guards); i++)
        lk_guard_destroy(guards[i]);
}

static void windows_change_nothing(void **state)
{
    toy *m = *state;
    const size_t quick = is_small_run() ? 6 : getenv("LK_DEVICE") ? 40 : 200;
    for (uint64_t seed = 0; seed < (getenv("LK_FULL") ? 5000 : quick); seed++)
        window_case(m->decoder, m, seed);
}

/* A model's steps stay on its device for a whole window, and the wrong ones are rewound there. */
static void a_model_gives_the_same_at_every_window(void **state)
{
    static const char *const paths[] = {TEST_DATA "/vectors/models/llama",
                                        TEST_DATA "/vectors/models/t5"};
    const toy *m = *state;
    const size_t cases = getenv("LK_FULL") ? 50 : 4;
    if (!getenv("LK_DEVICE") && !getenv("LK_FULL"))
        skip(); /* the tests of the command line hold the CPU to this */
    for (size_t i = 0; i < 2 * COUNT(paths); i++) {
        lk_model_params params = LK_MODEL_PARAMS_INIT;
        params.quantize = i % 2 ? LK_QUANTIZE_Q4_K : LK_QUANTIZE_NONE;
        params.context = CONTEXT;
        lk_model *model;
        lk_decoder *decoder;
        expect_ok(lk_model_load(m->device, paths[i / 2], &params, &model));
        expect_ok(lk_model_decoder(model, &decoder));
        for (size_t n = 0; n < cases; n++)
            window_case(decoder, NULL, i * cases + n);
        lk_decoder_destroy(decoder);
        lk_model_destroy(model);
    }
}

static void falling(const int32_t *tokens, size_t count, float logits[VOCAB])
{
    (void)tokens, (void)count;
    for (size_t i = 0; i < VOCAB; i++)
        logits[i] = -(float)i;
}

/* The best token is right, then only among the best 16, then not even there. */
static void drafts_save_read_backs(void **state)
{
    static const struct {
        int32_t allowed;
        size_t read_backs;
    } cases[] = {{0, 3}, {19, 12}, {20, 24}};
    toy *m = *state;
    m->logits_of = falling;
    const lk_prompt prompt = prompt_of((int32_t[]){1}, 1);
    lk_generate_params params = LK_GENERATE_PARAMS_INIT;
    params.max_tokens = 24;
    params.window = 8;
    params.guard_count = 1;
    for (size_t i = 0; i < COUNT(cases); i++) {
        lk_guard *guard = list_guard(LK_MASK_ALLOW, &cases[i].allowed, 1);
        params.guards = &guard;
        lk_results *results = generate(m->decoder, &prompt, 1, &params);
        assert_int_equal(lk_results_get(results, 0)->count, 24);
        for (size_t at = 0; at < 24; at++)
            assert_int_equal(lk_results_get(results, 0)->tokens[at], cases[i].allowed);
        assert_int_equal(lk_results_timings(results)->read_backs, cases[i].read_backs);
        lk_results_destroy(results);
        lk_guard_destroy(guard);
    }
}

/* Under the sum guard, a text is its sum. */
static void beams_obey_the_guard_and_differ(void **state)
{
    sums rule = {5, 0, SIZE_MAX};
    lk_guard *guard = sum_guard(&rule);
    lk_sample_params sampling = LK_SAMPLE_PARAMS_INIT;
    sampling.eos_ids = (int32_t[]){7};
    sampling.eos_count = 1;
    const lk_prompt prompt = prompt_of((int32_t[]){1}, 1);
    lk_generate_params params = LK_GENERATE_PARAMS_INIT;
    params.sampling = &sampling;
    params.max_tokens = 4;
    params.n_best = params.beams = 24;
    params.guards = &guard;
    params.guard_count = 1;
    lk_results *results = generate(((toy *)*state)->decoder, &prompt, 1, &params);
    assert_int_equal(lk_results_count(results), 24);
    char seen[4 * VOCAB] = {0};
    for (size_t i = 0; i < 24; i++) {
        const lk_result *r = lk_results_get(results, i);
        int32_t sum = 0;
        for (size_t at = 0; at < r->count - (r->finish == LK_FINISH_EOS); sum += r->tokens[at++])
            assert_true(sum_allows(&rule, sum, r->tokens[at]));
        assert_true(r->finish == LK_FINISH_LENGTH || sum % 2);
        assert_false(seen[sum]++);
    }
    lk_results_destroy(results);
    lk_guard_destroy(guard);
}

static void a_failing_guard_fails_its_prompt_alone(void **state)
{
    const toy *m = *state;
    sums rule = {3, 0, 0};
    lk_guard *guards[] = {sum_guard(&rule), list_guard(LK_MASK_ALLOW, (int32_t[]){VOCAB, -1}, 2)};
    const int32_t first = 1;
    lk_prompt prompts[3];
    for (size_t i = 0; i < 3; i++) {
        prompts[i] = prompt_of(&first, 1);
        prompts[i].guards = guards + i;
        prompts[i].guard_count = i < 2;
    }
    lk_generate_params params = LK_GENERATE_PARAMS_INIT;
    params.max_tokens = 20;
    for (size_t fills = 0; fills < 24; fills++) {
        lk_results *results;
        rule.fills_left = fills / 2;
        params.beams = 1 + fills % 2;
        expect_error(lk_generate(m->decoder, prompts, 3, &params, &results), LK_ERR_IO,
                     "prompt 0: the guard is tired");
        assert_string_equal(lk_results_get(results, 1)->message, "the guard allows no token");
        assert_int_equal(lk_results_get(results, 2)->count, 20);
        assert_int_equal(rule.live, 0);
        lk_results_destroy(results);
    }
    lk_guard_destroy(guards[0]);
    lk_guard_destroy(guards[1]);

    lk_guard_callbacks callbacks = {sizeof callbacks, .fill = sum_fill, .start = sum_start};
    expect_error(lk_guard_create(&callbacks, guards), LK_ERR_ARGUMENT, "fork");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TOY_TEST(windows_change_nothing),
        TOY_TEST(a_model_gives_the_same_at_every_window),
        TOY_TEST(drafts_save_read_backs),
        TOY_TEST(beams_obey_the_guard_and_differ),
        TOY_TEST(a_failing_guard_fails_its_prompt_alone),
    };
    if (is_small_run())
        cmocka_set_test_filter("windows_*");
    return cmocka_run_group_tests(tests, NULL, NULL);
}
