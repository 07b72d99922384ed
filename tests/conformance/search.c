/* The search cases that the beam and models families share. */
#include "trial.h"

static void check_result(trial *t, const lk_result *got, const json_t *want, double tolerance)
{
    const id_list tokens = to_ids(t, json_object_get(want, "tokens"));
    for (size_t i = 0; i < lk_min(tokens.count, got->count); i++) {
        trial_note(t, got->tokens[i]);
        require_near(t, "tokens", i, got->tokens[i], tokens.ids[i], 0);
        const json_t *logprob = json_array_get(json_object_get(want, "token_logprobs"), i);
        require_near(t, "token_logprobs", i, got->logprobs[i], to_number(t, logprob), tolerance);
    }
    REQUIRE(t, got->count == tokens.count, "item %zu has %zu tokens; want %zu", got->prompt,
            got->count, tokens.count);
    const double score = to_number(t, json_object_get(want, "score"));
    require_near(t, "score", got->prompt, got->score, score, tolerance * fmax(1, fabs(score)));
}

static void check_results(trial *t, double tolerance)
{
    const json_t *items = get_list(t, "results");
    size_t index = 0;
    for (size_t item = 0; item < json_array_size(items); item++) {
        for (size_t i = 0; i < json_array_size(json_array_get(items, item)); i++) {
            const lk_result *result = lk_results_get(t->results, index++);
            REQUIRE(t, result && result->prompt == item, "item %zu has only %zu results", item, i);
            check_result(t, result, json_array_get(json_array_get(items, item), i), tolerance);
        }
    }
    REQUIRE(t, lk_results_count(t->results) == index, "%zu results; want %zu",
            lk_results_count(t->results), index);
}

static lk_prompt get_prompt(trial *t, size_t item, const id_list *source, int32_t start_token)
{
    const id_list given = to_ids(t, json_array_get(get_list(t, "prompts"), item));
    lk_prompt prompt = LK_PROMPT_INIT;
    prompt.ids = source ? source->ids : given.ids;
    prompt.count = source ? source->count : given.count;
    if (source) {
        REQUIRE(t, given.count && given.ids[0] == start_token, "a prompt lacks the start token");
        prompt.forced = given.ids + 1;
        prompt.forced_count = given.count - 1;
    }
    return prompt;
}

void check_search(trial *t, const id_list *sources, int32_t start_token, double tolerance)
{
    const size_t items = json_array_size(get_list(t, "prompts"));
    lk_prompt *prompts = trial_alloc(t, items, sizeof *prompts);
    for (size_t i = 0; i < items; i++)
        prompts[i] = get_prompt(t, i, sources ? &sources[i] : NULL, start_token);

    lk_sample_params sampling = get_penalties(t);
    sampling.temperature = 0;
    sampling.min_new_tokens = get_int(t, "min_new_tokens");
    lk_generate_params params = LK_GENERATE_PARAMS_INIT;
    params.sampling = &sampling;
    params.max_tokens = get_count(t, "max_new_tokens");
    params.flags = LK_GENERATE_LOGPROBS | LK_GENERATE_NO_DRAFTS; /* the cases count plain steps */
    params.batch_rows = LK_MAX_ROWS;
    params.beams = get_count(t, "num_beams");
    params.n_best = get_count(t, "num_return_sequences");
    params.length_penalty = get_float(t, "length_penalty");
    params.early_stopping = (lk_early_stopping)get_choice(
        t, "early_stopping", (const char *const[]){"false", "true", "never", NULL});

    for (params.window = 1; params.window <= 8; params.window += 7) {
        lk_results_destroy(t->results);
        REQUIRE_OK(t, lk_generate(t->decoder, prompts, items, &params, &t->results));
        check_results(t, tolerance);
        if (params.window == 1)
            require_near(t, "steps", 0, (double)lk_results_timings(t->results)->steps,
                         get_int(t, "steps"), 0);
    }
}
