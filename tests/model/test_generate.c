/* The generation loop, without beams or guards. */
#include "toy.h"

static const int32_t ids[CONTEXT + 1] = {3, 1, 4, 1, 5, 9, 2, 6, 5, 3, 5, 8, 9, 7};

/* Replays a result through a slot. */
static void expect_as_slot(const toy *m, const lk_result *result, const lk_prompt *prompt,
                           lk_sample_params p)
{
    lk_sampler *sampler;
    lk_slot *slot;
    float row[VOCAB], logprob;
    p.history = prompt->ids;
    p.history_count = p.prompt_count = prompt->count;
    expect_ok(lk_sampler_create(m->device, VOCAB, &sampler));
    expect_ok(lk_slot_open(&p, &slot));

    int32_t token = -1;
    lk_logits logits = LK_LOGITS_INIT;
    lk_sample_output output = LK_SAMPLE_OUTPUT_INIT;
    logits.data = row;
    logits.vocab = VOCAB;
    output.tokens = &token;
    output.logprobs = &logprob;
    double score = 0;
    for (size_t i = 0; i < result->count; i++) {
        assert_int_not_equal(token, p.eos_ids[0]);
        toy_hash(lk_slot_params(slot)->history, prompt->count + i, row);
        expect_ok(lk_sample_slots(sampler, &logits, &slot, &output));
        assert_int_equal(result->tokens[i], token);
        expect_near(result->logprobs[i], logprob, 0);
        score += logprob;
    }
    expect_near(result->score, score, 0);
    assert_int_equal(result->finish, token == p.eos_ids[0] ? LK_FINISH_EOS : LK_FINISH_LENGTH);
    lk_slot_close(slot);
    lk_sampler_destroy(sampler);
}

static void results_are_those_of_a_slot(void **state)
{
    toy *m = *state;
    lk_sample_params shared = LK_SAMPLE_PARAMS_INIT;
    shared.top_p = 0.9f;
    shared.repetition_penalty = 1.3f;
    shared.frequency_penalty = 0.5f;
    shared.min_new_tokens = 2;
    shared.eos_ids = (int32_t[]){7};
    shared.eos_count = 1;
    shared.biased = (lk_sequences){(int32_t[]){7, 1, 2}, (uint32_t[]){1, 2}, 2};
    shared.biases = (float[]){2, 5};
    shared.banned = (lk_sequences){(int32_t[]){11, 12}, (uint32_t[]){1, 1}, 2};
    lk_sample_params own = shared;
    own.draw = LK_DRAW_MT19937;
    own.seed = 5;

    lk_prompt prompts[7];
    for (size_t i = 0; i < 7; i++)
        prompts[i] = prompt_of(ids + i, 1 + i);
    prompts[4].sampling = &own;
    prompts[5].seed = &(uint64_t){6};
    lk_generate_params params = LK_GENERATE_PARAMS_INIT;
    params.sampling = &shared;
    params.max_tokens = 20;
    params.samples = 3;
    params.batch_rows = 10;
    params.window = 1;
    params.flags = LK_GENERATE_LOGPROBS;
    lk_results *results;
    expect_ok(lk_generate(m->decoder, prompts, 7, &params, &results));

    assert_int_equal(lk_results_count(results), 21);
    assert_null(lk_results_get(results, 21));
    size_t tokens = 0;
    for (size_t i = 0; i < 21; i++) {
        const lk_result *result = lk_results_get(results, i);
        lk_sample_params p = i / 3 == 4 ? own : shared;
        p.stream = (uint32_t)(i % 3);
        assert_int_equal(result->prompt, i / 3);
        assert_int_equal(result->rank, i % 3);
        p.seed = i / 3 == 4 ? 5 : i / 3 == 5 ? 6 : lk_results_get(results, i - i % 3)->seed;
        assert_int_equal(result->seed, p.seed);
        for (size_t other = 0; other < i - i % 3; other++)
            assert_int_not_equal(lk_results_get(results, other)->seed, result->seed);
        expect_as_slot(m, result, &prompts[i / 3], p);
        tokens += result->count;
    }
    assert_int_equal(m->most_rows, 9);
    assert_int_equal(m->inputs, tokens); /* finished rows cost nothing */
    assert_int_equal(lk_results_timings(results)->generated_tokens, tokens);
    lk_results_destroy(results);
}

/* The engine counts a history's old tokens, where a slot reads them all. */
static void penalties_are_those_of_the_whole_history(void **state)
{
    toy *m = *state;
    for (uint64_t seed = 0, random = 1; seed < 60; seed++) {
        lk_sample_params p = LK_SAMPLE_PARAMS_INIT;
        p.seed = seed;
        p.repetition_penalty = random_below(&random, 2) ? 1 : 0.6f;
        p.frequency_penalty = random_below(&random, 2) ? 0 : -0.4f;
        p.presence_penalty = random_below(&random, 2) ? 0 : 0.7f;
        p.penalty_window = random_below(&random, 2) ? 0 : random_below(&random, 12);
        p.min_length = (int32_t)random_below(&random, CONTEXT);
        p.eos_ids = (int32_t[]){7};
        p.eos_count = 1;
        p.biased = (lk_sequences){(int32_t[]){7, 1, 1, 1, 2}, (uint32_t[]){1, 1, 3},
                                  random_below(&random, 4)};
        p.biases = (float[]){3, 4, 9};
        const lk_prompt prompt = prompt_of(ids, 1 + random_below(&random, 10));
        lk_generate_params params = LK_GENERATE_PARAMS_INIT;
        params.sampling = &p;
        params.max_tokens = 20;
        params.window = 1 + random_below(&random, 4);
        params.flags = LK_GENERATE_LOGPROBS;
        lk_results *results;
        expect_ok(lk_generate(m->decoder, &prompt, 1, &params, &results));
        expect_as_slot(m, lk_results_get(results, 0), &prompt, p);
        lk_results_destroy(results);
    }
}

static void bad_prompts_fail_alone(void **state)
{
    const toy *m = *state;
    lk_sample_params bad = LK_SAMPLE_PARAMS_INIT;
    bad.top_p = 2;
    lk_prompt prompts[] = {prompt_of(ids, CONTEXT + 1),       prompt_of(ids, 0),
                           prompt_of((int32_t[]){VOCAB}, 1),  prompt_of(ids, 2),
                           prompt_of((int32_t[]){POISON}, 1), prompt_of(ids, CONTEXT - 2)};
    static const struct {
        lk_status status;
        const char *words;
    } want[] = {{LK_ERR_LIMIT, "context holds 30"},
                {LK_ERR_ARGUMENT, "empty"},
                {LK_ERR_ARGUMENT, "id 50"},
                {LK_ERR_ARGUMENT, "top_p"},
                {LK_ERR_NAN, "NaN"}};
    prompts[3].sampling = &bad;
    lk_results *results;
    expect_error(lk_generate(m->decoder, prompts, 6, NULL, &results), LK_ERR_LIMIT, "prompt 0: ");
    for (size_t i = 0; i < 5; i++) {
        const lk_result *result = lk_results_get(results, i);
        assert_int_equal(result->finish, LK_FINISH_ERROR);
        assert_int_equal(result->status, want[i].status);
        assert_non_null(strstr(result->message, want[i].words));
        assert_int_equal(result->count, 0);
    }
    assert_int_equal(lk_results_get(results, 5)->finish, LK_FINISH_LENGTH);
    assert_int_equal(lk_results_get(results, 5)->count, 3); /* the last is never fed */
    lk_results_destroy(results);
}

static lk_action stop_then_cancel(void *user, const lk_result *result)
{
    (void)user;
    if (result->index == 0 && result->count == 2)
        return LK_ACTION_STOP;
    return result->count == 5 ? LK_ACTION_CANCEL : LK_ACTION_CONTINUE;
}

static void the_callback_stops_and_cancels(void **state)
{
    const toy *m = *state;
    const lk_prompt prompts[] = {prompt_of(ids, 1), prompt_of(ids, 2), prompt_of(ids, 3)};
    lk_generate_params params = LK_GENERATE_PARAMS_INIT;
    params.on_result = stop_then_cancel;
    params.batch_rows = 2;
    lk_results *results;
    expect_error(lk_generate(m->decoder, prompts, 3, &params, &results), LK_ERR_CANCELLED,
                 "cancelled");
    static const size_t counts[] = {2, 5, 0};
    for (size_t i = 0; i < 3; i++) {
        assert_int_equal(lk_results_get(results, i)->count, counts[i]);
        assert_int_equal(lk_results_get(results, i)->finish,
                         i ? LK_FINISH_CANCELLED : LK_FINISH_STOP);
    }
    lk_results_destroy(results);

    params.max_tokens = 0;
    expect_error(lk_generate(m->decoder, prompts, 3, &params, &results), LK_ERR_ARGUMENT,
                 "max_tokens");
    assert_null(results);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TOY_TEST(results_are_those_of_a_slot),
        TOY_TEST(penalties_are_those_of_the_whole_history),
        TOY_TEST(bad_prompts_fail_alone),
        TOY_TEST(the_callback_stops_and_cancels),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
