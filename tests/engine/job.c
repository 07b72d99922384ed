#include "job.h"

#define ONE_IN(n) (random_below(random, n) == 0)

static void link_input(job_input *in)
{
    in->prompt.ids = in->ids;
    in->prompt.forced = in->forced;
    in->prompt.sampling = &in->sampling;
    in->sampling.eos_ids = in->eos;
    in->sampling.biased.ids = in->biased;
    in->sampling.biased.lengths = in->biased_lengths;
    in->sampling.biases = in->biases;
    in->sampling.banned.ids = in->banned;
    in->sampling.banned.lengths = in->banned_lengths;
}

/* Appends as many as keep *count within `most`. NULL for `ids` appends random ones. */
static void extend(const subject *s, int32_t *list, size_t *count, size_t most, const int32_t *ids,
                   size_t more, uint64_t *random)
{
    for (size_t i = 0; i < more && *count < most; i++)
        list[(*count)++] = ids ? ids[i] : (int32_t)random_below(random, s->vocab);
}

static void draw_ids(const subject *s, int32_t *ids, size_t count, uint64_t *random)
{
    extend(s, ids, &(size_t){0}, count, NULL, count, random);
}

static void make_prompt(const subject *s, job_input *in, const job *earlier, uint64_t *random)
{
    const size_t fresh = 1 + random_below(random, ONE_IN(12) ? s->context : ONE_IN(2) ? 50 : 8);
    if (earlier) {
        *in = earlier->input;
    } else {
        in->prompt = (lk_prompt)LK_PROMPT_INIT;
        extend(s, in->ids, &in->prompt.count, s->context, NULL, fresh, random);
    }

    /* The decoder's input goes on from a result, or leaves the earlier one somewhere. */
    int32_t *ids = s->encodes ? in->forced : in->ids;
    size_t *count = s->encodes ? &in->prompt.forced_count : &in->prompt.count;
    const size_t most = s->context - s->encodes;
    const lk_result *result = earlier && earlier->want ? lk_results_get(earlier->want, 0) : NULL;
    if (result && ONE_IN(2))
        extend(s, ids, count, most, result->tokens, result->count, random);
    else if (earlier && *count && ONE_IN(2))
        *count = 1 + random_below(random, *count);
    if (!ONE_IN(3))
        extend(s, ids, count, most, NULL, fresh % 20, random);

    /* A source that starts like an earlier one has nothing in common with it. */
    if (s->encodes && earlier && ONE_IN(4))
        in->prompt.count = 1 + random_below(random, in->prompt.count);
    if (!s->model && *count && ONE_IN(30))
        ids[*count - 1] = POISON;
}

static void make_filters(lk_sample_params *p, uint64_t *random)
{
    static const lk_draw draws[] = {LK_DRAW_STABLE, LK_DRAW_STABLE, LK_DRAW_PHILOX,
                                    LK_DRAW_MT19937};
    p->temperature = ONE_IN(2) ? 0 : 2 * (float)random_uniform(random);
    p->top_k = ONE_IN(3) ? (int32_t)random_below(random, 30) : 0;
    p->top_k_exact = ONE_IN(2);
    p->top_p = ONE_IN(3) ? (float)random_uniform(random) : 1;
    p->min_p = ONE_IN(4) ? (float)random_uniform(random) : 0;
    p->typical_p = ONE_IN(6) ? (float)random_uniform(random) : 1;
    p->min_keep = ONE_IN(6) ? 3 : 1;
    p->draw = draws[random_below(random, COUNT(draws))];
    p->order = ONE_IN(2) ? LK_ORDER_ID : LK_ORDER_RANK;
    p->seed = random_below(random, 4);
    p->stream = (uint32_t)random_below(random, 3);
}

static void make_sampling(const subject *s, job_input *in, uint64_t *random)
{
    lk_sample_params *p = &in->sampling;
    *p = (lk_sample_params)LK_SAMPLE_PARAMS_INIT;
    make_filters(p, random);
    if (ONE_IN(2)) {
        p->repetition_penalty = ONE_IN(2) ? 1.4f : 1;
        p->frequency_penalty = ONE_IN(2) ? 0.6f : 0;
        p->presence_penalty = ONE_IN(3) ? -0.5f : 0;
        p->penalty_window = ONE_IN(3) ? 1 + random_below(random, 20) : 0;
        p->no_repeat_ngram = ONE_IN(3) ? 1 + (int32_t)random_below(random, 3) : 0;
        p->min_new_tokens = ONE_IN(3) ? (int32_t)random_below(random, 10) : 0;
        p->min_length = ONE_IN(4) ? (int32_t)random_below(random, 40) : 0;
    }
    draw_ids(s, in->eos, COUNT(in->eos), random);
    draw_ids(s, in->biased, COUNT(in->biased), random);
    draw_ids(s, in->banned, COUNT(in->banned), random);
    p->eos_count = random_below(random, COUNT(in->eos) + 1);

    /* A bias makes an EOS likely. The pairs match once their first token is chosen. */
    in->biased[0] = in->eos[0];
    in->biased[2] = in->banned[1] = in->biased[1];
    memcpy(in->biased_lengths, (uint32_t[]){1, 1, 2}, sizeof in->biased_lengths);
    memcpy(in->banned_lengths, (uint32_t[]){1, 2}, sizeof in->banned_lengths);
    for (size_t i = 0; i < COUNT(in->biases); i++)
        in->biases[i] = 4 * (float)random_uniform(random);
    p->biased.count = ONE_IN(2) ? random_below(random, COUNT(in->biases) + 1) : 0;
    p->banned.count = ONE_IN(4) ? COUNT(in->banned_lengths) : 0;
}

void job_renew_guard(const subject *s, job *j)
{
    if (!j->pattern)
        return;
    lk_guard_destroy(j->guards[0]);
    expect_ok(lk_guard_from_regex(s->vocabulary, (lk_text){j->pattern, strlen(j->pattern)}, NULL,
                                  j->guards));
}

static void make_guards(const subject *s, job *j, uint64_t *random)
{
    static const char *const patterns[] = {"([ab]{1,4},){1,4}c", "a{0,9}(b{7}|c{2,9})",
                                           "[abc,]{3,60}", "([abc]+,){6}",
                                           "[ab]{1,3},cabbc,[ab]{0,9}ca,b"};
    size_t *count = &j->params.guard_count;
    j->params.guards = j->guards;
    if (ONE_IN(4)) {
        j->pattern = patterns[random_below(random, COUNT(patterns))];
        job_renew_guard(s, j);
        ++*count;
        j->params.max_tokens = 2 + random_below(random, 14);
        j->params.flags |= ONE_IN(3) ? LK_GENERATE_RESERVE_EOS : 0;
    }
    if (ONE_IN(5)) {
        int32_t ids[30];
        draw_ids(s, ids, COUNT(ids), random);
        const lk_mask_mode mode = !*count && ONE_IN(2) ? LK_MASK_ALLOW : LK_MASK_BAN;
        expect_ok(lk_guard_from_ids(mode, ids, 1 + random_below(random, COUNT(ids)),
                                    &j->guards[(*count)++]));
    }
}

static int ends_at_a_seventh(void *user, size_t prompt, const int32_t *tokens, size_t count)
{
    (void)user, (void)prompt;
    return tokens[count - 1] % 7 == 0;
}

/* The device selects the beams, unless there is a guard, `ends` or one of the two flags. */
static void make_search(lk_generate_params *p, uint64_t *random)
{
    p->beams = 2 + random_below(random, MAX_RESULTS - 1);
    p->n_best = 1 + random_below(random, p->beams);
    p->ends = ONE_IN(5) ? ends_at_a_seventh : NULL;
    p->early_stopping = (lk_early_stopping)random_below(random, 3);
    p->flags |= ONE_IN(6) ? LK_GENERATE_GREEDY_FIRST : ONE_IN(6) ? LK_GENERATE_ANY_EOS : 0;
    const bool plain = p->flags & LK_GENERATE_GREEDY_FIRST;
    p->length_penalty = plain ? 0 : (float)random_below(random, 5) / 2;
    p->diversity_rate = plain || !ONE_IN(4) ? 0 : 0.3f;
}

static void make_params(const subject *s, job *j, uint64_t *random)
{
    static const size_t windows[] = {0, 0, 1, 2, 5, 32};
    lk_generate_params *p = &j->params;
    *p = (lk_generate_params)LK_GENERATE_PARAMS_INIT;
    p->max_tokens = 1 + random_below(random, ONE_IN(3) ? 50 : 12);
    p->max_length = ONE_IN(12) ? 1 + random_below(random, 60) : 0;
    p->window = windows[random_below(random, COUNT(windows))];
    p->flags = (ONE_IN(8) ? 0 : LK_GENERATE_LOGPROBS) | (ONE_IN(10) ? LK_GENERATE_NO_REUSE : 0);
    p->flags |= ONE_IN(2) ? LK_GENERATE_NO_DRAFTS : 0;
    if (s->searches && ONE_IN(4))
        make_search(p, random);
    else if (ONE_IN(4))
        p->samples = 2 + random_below(random, MAX_RESULTS - 1);
    if (p->beams == 1 && ONE_IN(5))
        p->top_logprobs = 1 + random_below(random, LK_MAX_TOP_LOGPROBS);
    j->stop_after = ONE_IN(5) ? 1 + random_below(random, p->max_tokens) : 0;
    make_guards(s, j, random);
}

lk_action job_action(const job *j, const lk_result *result)
{
    return j->stop_after && result->count == j->stop_after + result->rank ? LK_ACTION_STOP
                                                                          : LK_ACTION_CONTINUE;
}

lk_status job_score(const job *j, lk_decoder *decoder, float scores[MAX_SCORED])
{
    lk_score_params params = LK_SCORE_PARAMS_INIT;
    params.prompt = j->input.ids;
    params.prompt_count = j->input.prompt.count;
    params.tokens = j->scored;
    params.count = j->scored_count;
    return lk_score(decoder, &params, scores);
}

static lk_action act_alone(void *user, const lk_result *result)
{
    return job_action(user, result);
}

lk_generate_params job_params(const job *j)
{
    lk_generate_params params = j->params;
    params.on_result = act_alone;
    params.user = (void *)j;
    return params;
}

/* In the plainest way: a token a step, and each step read before the next. */
static lk_status run_alone(const job *j, lk_decoder *decoder, lk_results **results, float *scores)
{
    lk_generate_params params = job_params(j);
    params.window = 1;
    params.flags |= LK_GENERATE_NO_DRAFTS;
    return j->kind == JOB_SCORE ? job_score(j, decoder, scores)
                                : lk_generate(decoder, &j->input.prompt, 1, &params, results);
}

void job_make(const subject *s, job *jobs, size_t index, uint64_t *random)
{
    job *j = &jobs[index];
    *j = (job){.kind = ONE_IN(10) ? JOB_SCORE : ONE_IN(10) ? JOB_GENERATE : JOB_REQUEST};
    make_prompt(s, &j->input, index && !ONE_IN(3) ? &jobs[random_below(random, index)] : NULL,
                random);
    make_sampling(s, &j->input, random);
    link_input(&j->input);
    make_params(s, j, random);
    j->scored_count = 1 + random_below(random, MAX_SCORED);
    draw_ids(s, j->scored, j->scored_count, random);

    rig cold = rig_open(s, (rig_limits){0});
    j->want_status = run_alone(j, cold.decoder, &j->want, j->want_scores);
    if (j->kind != JOB_SCORE && !j->want)
        FAIL("%s", lk_last_error());
    rig_close(&cold);
}

void job_free(job *j)
{
    lk_results_destroy(j->want);
    for (size_t i = 0; i < COUNT(j->guards); i++)
        lk_guard_destroy(j->guards[i]);
}

lk_status job_add(const job *j, lk_engine *engine, const lk_generate_params *params,
                  lk_request **request)
{
    static job_input copy; /* a local one's last store would be optimised away */
    copy = j->input;
    link_input(&copy);
    const lk_status status = lk_engine_add(engine, &copy.prompt, params, request);
    memset(&copy, 0x25, sizeof copy);
    return status;
}

static bool fits(const subject *s, const job *j, size_t cache)
{
    rig r;
    lk_results *results = NULL;
    float scores[MAX_SCORED];
    bool same = rig_try(s, (rig_limits){.cache = cache}, &r) &&
                run_alone(j, r.decoder, &results, scores) == j->want_status;
    for (size_t i = 0; same && results && i < lk_results_count(results); i++)
        same = lk_results_get(results, i)->status == lk_results_get(j->want, i)->status;
    lk_results_destroy(results);
    rig_close(&r);
    return same;
}

size_t job_least_cache(const subject *s, const job *j, size_t cache)
{
    size_t too_small = cache - 1;
    for (; !fits(s, j, cache); cache *= 2) {
        assert_true(cache < 1 << 20);
        too_small = cache;
    }
    while (too_small + 1 < cache) {
        const size_t middle = (too_small + cache) / 2;
        *(fits(s, j, middle) ? &cache : &too_small) = middle;
    }
    return cache;
}

void expect_prefix(const lk_result *got, const lk_result *want)
{
    assert_non_null(want);
    assert_in_range(got->count, 0, want->count);
    for (size_t i = 0; i < got->count; i++) {
        if (got->tokens[i] != want->tokens[i])
            FAIL("token %zu is %d; alone it is %d", i, got->tokens[i], want->tokens[i]);
        assert_true(!got->logprobs == !want->logprobs);
        if (got->logprobs && want->logprobs &&
            memcmp(&got->logprobs[i], &want->logprobs[i], sizeof(float)) != 0)
            FAIL("log-probability %zu is %a; alone it is %a", i, got->logprobs[i],
                 want->logprobs[i]);
    }
    const size_t alternatives = got->count * want->top_count;
    assert_memory_equal(got->top_ids, want->top_ids, alternatives * sizeof(int32_t));
    assert_memory_equal(got->top_logprobs, want->top_logprobs, alternatives * sizeof(float));
}

void expect_same_results(const lk_results *got, const lk_results *want)
{
    assert_int_equal(lk_results_count(got), lk_results_count(want));
    for (size_t i = 0; i < lk_results_count(want); i++)
        expect_same_result(lk_results_get(got, i), lk_results_get(want, i));
}
