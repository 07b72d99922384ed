#include "harness.h"

#include <logitkit/model.h>

#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

enum { PROMPTS = 3, LONGEST = 45, ROWS = 8, CELLS = 2048 };

#define SCORE_BOUND 2e-4 /* as between the runtime and transformers */

static lk_results *generate(lk_decoder *decoder, const lk_generate_params *params)
{
    static const size_t counts[PROMPTS] = {7, 1, LONGEST};
    int32_t ids[PROMPTS][LONGEST];
    lk_prompt prompts[PROMPTS];
    uint64_t random = 5;
    for (size_t i = 0; i < PROMPTS; i++) {
        for (size_t at = 0; at < counts[i]; at++)
            ids[i][at] = (int32_t)random_below(&random, tokens < 2000 ? tokens : 2000);
        prompts[i] = (lk_prompt){sizeof(lk_prompt), ids[i], .count = counts[i]};
    }
    lk_results *results;
    expect_ok(lk_generate(decoder, prompts, PROMPTS, params, &results));
    lk_decoder_destroy(decoder);
    return results;
}

/* Returns the steps that llama.cpp took. */
static size_t expect_the_runtimes_results(lk_generate_params params, bool unified)
{
    lk_model *own;
    lk_decoder *decoder;
    params.flags = LK_GENERATE_LOGPROBS;
    expect_ok(lk_model_load(NULL, model_path, NULL, &own));
    expect_ok(lk_model_decoder(own, &decoder));
    lk_results *want = generate(decoder, &params);
    struct llama_context *context = open_context(ROWS, CELLS, unified);
    expect_ok(lk_llama_decoder(context, &decoder));
    lk_results *got = generate(decoder, &params);

    assert_int_equal(lk_results_count(got), PROMPTS * params.n_best * params.samples);
    assert_int_equal(lk_results_count(got), lk_results_count(want));
    double worst = 0;
    for (size_t i = 0; i < lk_results_count(got); i++) {
        const lk_result *a = lk_results_get(got, i), *b = lk_results_get(want, i);
        assert_int_equal(a->count, b->count);
        assert_memory_equal(a->tokens, b->tokens, a->count * sizeof *a->tokens);
        expect_near(a->total / (double)a->count, b->total / (double)b->count, SCORE_BOUND);
        worst = fmax(worst, fabs(a->total - b->total) / (double)a->count);
    }
    print_message("%zu results agree, their scores within %.1e\n", lk_results_count(got), worst);
    const size_t steps = lk_results_timings(got)->steps;
    lk_results_destroy(got);
    lk_results_destroy(want);
    llama_free(context);
    lk_model_destroy(own);
    return steps;
}

static void beams_agree_with_the_runtime(void **state)
{
    (void)state;
    lk_generate_params params = LK_GENERATE_PARAMS_INIT;
    params.max_tokens = 10;
    for (int i = 0; i < 4; i++) {
        params.beams = params.n_best = i / 2 ? 8 : 4;
        (void)expect_the_runtimes_results(params, i % 2);
    }
}

/* Half of all tokens are banned, so a window's guesses fail, and are taken back. */
static void guarded_windows_and_beams_agree_with_the_runtime(void **state)
{
    (void)state;
    int32_t *odd = must_alloc(tokens / 2, sizeof *odd);
    for (size_t i = 0; i < tokens / 2; i++)
        odd[i] = (int32_t)(2 * i + 1);
    lk_guard *guard;
    expect_ok(lk_guard_from_ids(LK_MASK_BAN, odd, tokens / 2, &guard));
    lk_generate_params params = LK_GENERATE_PARAMS_INIT;
    params.max_tokens = 10;
    params.guards = &guard;
    params.guard_count = 1;
    params.window = 4;
    assert_true(expect_the_runtimes_results(params, true) > params.max_tokens);
    params.beams = params.n_best = 3;
    (void)expect_the_runtimes_results(params, true);
    lk_guard_destroy(guard);
    free(odd);
}

static void a_context_that_is_too_small_is_named(void **state)
{
    (void)state;
    struct llama_context *context = open_context(2, 256, true);
    int32_t ids[200] = {0};
    const lk_prefix prefixes[] = {{ids, .count = 200}, {ids, .count = 200}};
    lk_decoder *decoder;
    expect_ok(lk_llama_decoder(context, &decoder));
    expect_error(lk_decoder_prefill(decoder, prefixes, 1, 3, 4), LK_ERR_LIMIT, "takes 2");
    expect_error(lk_decoder_prefill(decoder, prefixes, 2, 1, 4), LK_ERR_LIMIT, "holds 256");
    expect_ok(lk_decoder_prefill(decoder, prefixes, 1, 2, 4));
    lk_decoder_destroy(decoder);
    llama_free(context);
}

/* llama.cpp's logits for a sequence must be the same with and without a search in between. */
static void the_callers_sequences_stay(void **state)
{
    (void)state;
    llama_token ids[] = {5, 6, 7, 8};
    float logits[2];
    for (int searches = 0; searches < 2; searches++) {
        struct llama_context *context = open_context(3, 256, true);
        llama_memory_t cache = llama_get_memory(context);
        assert_int_equal(llama_decode(context, llama_batch_get_one(ids, 3)), 0);
        if (searches) {
            lk_decoder *decoder;
            lk_generate_params params = LK_GENERATE_PARAMS_INIT;
            params.max_tokens = 4;
            params.beams = params.batch_rows = 2;
            expect_ok(lk_llama_decoder(context, &decoder));
            lk_results_destroy(generate(decoder, &params));
        }
        for (llama_seq_id id = 0; id < 3; id++)
            assert_int_equal(llama_memory_seq_pos_max(cache, id), id ? -1 : 2);
        assert_int_equal(llama_decode(context, llama_batch_get_one(&ids[3], 1)), 0);
        logits[searches] = llama_get_logits_ith(context, -1)[9];
        llama_free(context);
    }
    expect_near(logits[1], logits[0], 1e-5);
}

int run_decoder_tests(void)
{
    const struct CMUnitTest decoder[] = {
        cmocka_unit_test(beams_agree_with_the_runtime),
        cmocka_unit_test(guarded_windows_and_beams_agree_with_the_runtime),
        cmocka_unit_test(the_callers_sequences_stay),
        cmocka_unit_test(a_context_that_is_too_small_is_named),
    };
    return cmocka_run_group_tests(decoder, NULL, NULL);
}
