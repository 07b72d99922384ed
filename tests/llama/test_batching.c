/* Continuous batching and reused prefixes. Each result is checked against plain llama_decode() on
 * its own tokens, so the runtime need not know the model, which may have a sliding window. */
#include "harness.h"

#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

enum { PROMPTS = 9, MAX_PROMPT = 400, CELLS = 256 /* llama.cpp's fewest */ };

#define LOGPROB_BOUND 2e-4

typedef struct workload {
    int32_t ids[PROMPTS][MAX_PROMPT];
    lk_prompt prompts[PROMPTS];
    size_t count;
    lk_generate_params params;
} workload;

/* Prompts that start with the same `shared` tokens, and go on for about `own` more. */
static workload make_workload(size_t count, size_t shared, size_t own, size_t max_tokens)
{
    workload w = {.count = count, .params = LK_GENERATE_PARAMS_INIT};
    uint64_t random = 7;
    for (size_t i = 0; i < count; i++) {
        w.prompts[i] = (lk_prompt){sizeof(lk_prompt), .count = shared + own - i % 3 * own / 4};
        for (size_t at = 0; at < w.prompts[i].count; at++)
            w.ids[i][at] = i && at < shared ? w.ids[0][at] : (int32_t)random_below(&random, 256);
    }
    w.params.max_tokens = max_tokens;
    w.params.flags = LK_GENERATE_LOGPROBS;
    return w;
}

static const float *decode(struct llama_context *context, llama_token token)
{
    assert_int_equal(llama_decode(context, llama_batch_get_one(&token, 1)), 0);
    return llama_get_logits(context);
}

static void expect_plain_logprobs(struct llama_context *plain, const lk_prompt *prompt,
                                  const lk_result *result)
{
    llama_memory_clear(llama_get_memory(plain), false);
    for (size_t at = 0, count; (count = prompt->count - 1 - at); at += count) {
        count = count < llama_n_batch(plain) ? count : llama_n_batch(plain);
        const struct llama_batch batch =
            llama_batch_get_one((llama_token *)prompt->ids + at, (int32_t)count);
        assert_int_equal(llama_decode(plain, batch), 0);
    }
    for (size_t i = 0; i < result->count; i++) {
        const float *logits =
            decode(plain, i ? result->tokens[i - 1] : prompt->ids[prompt->count - 1]);
        double sum = 0;
        for (size_t id = 0; id < tokens; id++)
            sum += exp((double)logits[id]);
        expect_near(result->logprobs[i], logits[result->tokens[i]] - log(sum), LOGPROB_BOUND);
    }
}

/* All results but that of the prompt `failing` must be whole and right. */
static lk_timings run(lk_decoder *decoder, workload *w, size_t failing)
{
    for (size_t i = 0; i < w->count; i++)
        w->prompts[i].ids = w->ids[i];
    lk_results *results;
    const lk_status status = lk_generate(decoder, w->prompts, w->count, &w->params, &results);
    if (failing < w->count)
        expect_error(status, LK_ERR_LIMIT, "raise n_ctx");
    else
        expect_ok(status);
    struct llama_context *plain = open_context(1, 2 * CELLS, true);
    assert_int_equal(lk_results_count(results), w->count * w->params.n_best);
    for (size_t i = 0; i < lk_results_count(results); i++) {
        const lk_result *result = lk_results_get(results, i);
        assert_int_equal(result->finish,
                         result->prompt == failing ? LK_FINISH_ERROR : LK_FINISH_LENGTH);
        expect_plain_logprobs(plain, &w->prompts[result->prompt], result);
    }
    const lk_timings timings = *lk_results_timings(results);
    llama_free(plain);
    lk_results_destroy(results);
    return timings;
}

static lk_decoder *decoder_of(struct llama_context *context)
{
    lk_decoder *decoder;
    expect_ok(lk_llama_decoder(context, &decoder));
    return decoder;
}

static void batching_reads_a_shared_prefix_once(void **state)
{
    (void)state;
    for (int i = 0; i < 4; i++) {
        struct llama_context *context = open_context(4, 4 * CELLS, i % 2);
        lk_decoder *decoder = decoder_of(context);
        workload w = make_workload(PROMPTS, 90, 12, 6);
        w.params.beams = w.params.n_best = i / 2 ? 2 : 1;
        for (int call = 0; call < 2; call++) /* each reads the prefix anew */
            assert_in_range(run(decoder, &w, PROMPTS).cached_tokens, (PROMPTS - 1) * 90,
                            PROMPTS * 90 - 1);

        lk_engine *engine; /* the caller's own keeps its prefixes */
        expect_ok(lk_engine_create(decoder, NULL, &engine));
        (void)run(decoder, &w, PROMPTS);
        assert_in_range(run(decoder, &w, PROMPTS).cached_tokens, PROMPTS * 90, PROMPTS * 102);
        llama_memory_clear(llama_get_memory(context), true);
        w.count = 1;
        assert_int_equal(run(decoder, &w, PROMPTS).cached_tokens, 0);
        lk_engine_destroy(engine);
        lk_decoder_destroy(decoder);
        llama_free(context);
    }
}

/* The application's own sequence grows after the decoder is made, or stays at one token. */
static void batching_goes_on_in_a_full_cache(void **state)
{
    (void)state;
    for (size_t held = 1; held <= 101; held += 100) {
        struct llama_context *context = open_context(5, CELLS, true);
        (void)decode(context, 5);
        lk_decoder *decoder = decoder_of(context);
        for (size_t i = 1; i < held; i++)
            (void)decode(context, 5);
        workload w = make_workload(6, 0, 60, 40);
        (void)run(decoder, &w, PROMPTS);
        w.params.beams = w.params.n_best = 2;
        (void)run(decoder, &w, PROMPTS);
        w.params.beams = w.params.n_best = 1;
        w.prompts[2].count = CELLS - held - 10;
        (void)run(decoder, &w, 2);
        lk_decoder_destroy(decoder);
        assert_int_equal(llama_memory_seq_pos_max(llama_get_memory(context), 0), held - 1);
        llama_free(context);
    }
}

/* With two tokens to choose from, many guesses are right and many are wrong. */
static void batching_drafts_only_if_asked(void **state)
{
    (void)state;
    lk_guard *guard;
    expect_ok(lk_guard_from_ids(LK_MASK_ALLOW, (int32_t[]){97, 98}, 2, &guard));
    lk_sample_params sampling = LK_SAMPLE_PARAMS_INIT;
    sampling.temperature = 1;
    sampling.seed = 1;
    for (int unified = 0; unified < 2; unified++) {
        struct llama_context *context = open_context(2, 2 * CELLS, unified);
        lk_decoder *decoder = decoder_of(context);
        lk_engine *engine;
        const lk_engine_params cheap = {sizeof cheap, .draft_cost = 0.02};
        expect_ok(lk_engine_create(decoder, &cheap, &engine));
        workload w = make_workload(2, 0, 12, 40);
        w.params.sampling = &sampling;
        w.params.guards = &guard;
        w.params.guard_count = 1;
        assert_int_equal(run(decoder, &w, PROMPTS).drafts, 0);
        w.params.flags |= LK_GENERATE_INEXACT_DRAFTS;
        const lk_timings drafted = run(decoder, &w, PROMPTS);
        assert_in_range(drafted.accepted_drafts, 1, drafted.drafts - 1);
        lk_engine_destroy(engine);
        lk_decoder_destroy(decoder);
        llama_free(context);
    }
    lk_guard_destroy(guard);
}

/* Without swa_full, llama.cpp overwrites the tokens that have left a sliding window, but not while
 * sequences share them. The prompts are longer than that cache. */
static void batching_with_a_sliding_windows_small_cache(void **state)
{
    (void)state;
    if (!llama_model_n_swa(model))
        skip();
    for (int i = 0; i < 4; i++) {
        struct llama_context_params params = context_params(3, 6 * CELLS, i % 2);
        params.swa_full = false;
        struct llama_context *context = llama_init_from_model(model, params);
        lk_decoder *decoder = decoder_of(context);
        workload w = i / 2 ? make_workload(4, 40, 320, 5) : make_workload(4, 300, 20, 5);
        (void)run(decoder, &w, PROMPTS);
        w.count = 2;
        (void)run(decoder, &w, PROMPTS);
        lk_decoder_destroy(decoder);
        llama_free(context);
    }
}

int run_batching_tests(void)
{
    const struct CMUnitTest batching[] = {
        cmocka_unit_test(batching_reads_a_shared_prefix_once),
        cmocka_unit_test(batching_goes_on_in_a_full_cache),
        cmocka_unit_test(batching_drafts_only_if_asked),
        cmocka_unit_test(batching_with_a_sliding_windows_small_cache),
    };
    return cmocka_run_group_tests(batching, NULL, NULL);
}
