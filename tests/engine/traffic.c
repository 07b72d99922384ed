#include "traffic.h"

#define ONE_IN(n) (random_below(&t->random, n) == 0)

typedef struct traffic traffic;

/* A job on its way through the engine. */
typedef struct client {
    traffic *traffic;
    const job *job;
    lk_request *request; /* NULL before it arrives, and once it is destroyed */
    bool listens;        /* it has an on_result */
    guesser guesser;
    bool cancelled;
    bool silent; /* no callback may come any more */
    size_t streamed[MAX_RESULTS], ended;
} client;

struct traffic {
    const subject *subject;
    rig rig;
    client *clients;
    size_t count, arrived;
    const job *oversized;
    uint64_t random;
    size_t arrival_odds, cancel_odds, failure_odds; /* one in this many chances is taken */
    size_t cache_bytes;                             /* after the last step */
    traffic_counts *counts;
};

/* A guard may refuse the wrong first draft, and so leave the task's own row to the right ones. */
static void check_passes(const client *c, const lk_result *result)
{
    traffic_counts *counts = c->traffic->counts;
    const bool guarded = c->job->params.guard_count;
    const size_t accepted = result->count - result->passes;
    assert_in_range(result->passes, result->count > 0, result->count);
    if (c->guesser == GUESS_NOTHING || c->guesser == GUESS_WRONG)
        assert_int_equal(accepted, 0);
    counts->accepted[c->guesser] += accepted;
    counts->accepted_under_guards += guarded ? accepted : 0;
    counts->accepted_in_branches += c->guesser == GUESS_BRANCH && !guarded ? accepted : 0;
}

static void check_results(const client *c, const lk_results *results)
{
    traffic_counts *counts = c->traffic->counts;
    const lk_results *alone = c->job->want;
    const bool searches = c->job->params.beams > 1;
    const bool refused = c->job == c->traffic->oversized && lk_results_count(results) &&
                         lk_results_get(results, 0)->status == LK_ERR_LIMIT;
    if (searches && (c->cancelled || refused))
        return; /* its running beams compete, which no whole search shows */
    assert_int_equal(lk_results_count(results), lk_results_count(alone));
    counts->searches += searches;
    for (size_t i = 0; i < lk_results_count(alone); i++) {
        const lk_result *got = lk_results_get(results, i), *want = lk_results_get(alone, i);
        const bool cut = c->cancelled && got->finish == LK_FINISH_CANCELLED;
        const bool too_large = c->job == c->traffic->oversized && got->status == LK_ERR_LIMIT;
        if (!cut && !too_large && got->status != want->status)
            FAIL("job %td: status %d, \"%s\"; alone it is %d", c - c->traffic->clients, got->status,
                 got->message ? got->message : "", want->status);
        expect_prefix(got, want);
        if (!cut && !too_large)
            expect_same_result(got, want);
        if (c->listens && !searches)
            assert_int_equal(c->streamed[i], got->count);
        if (!searches)
            check_passes(c, got);
        assert_int_equal(got->rank, want->rank);
        assert_true(got->cached <
                    c->job->input.prompt.count + c->job->input.prompt.forced_count + 2);
        if (c->job->params.flags & LK_GENERATE_NO_REUSE && !i)
            assert_int_equal(got->cached, 0);
        counts->results++;
        counts->tokens += got->count;
        counts->cut += cut && got->count;
        counts->forced += got->forced != 0;
        counts->cached_tokens += got->cached;
    }
}

static void cancel(client *c)
{
    if (!lk_request_done(c->request))
        c->cancelled = c->silent = true;
    lk_request_cancel(c->request);
    assert_true(lk_request_done(c->request));
}

static void destroy(client *c)
{
    if (lk_request_done(c->request))
        check_results(c, lk_request_results(c->request));
    lk_request_destroy(c->request);
    c->request = NULL;
    c->silent = true;
}

static void meddle(traffic *t, bool in_callback);

static lk_action on_result(void *user, const lk_result *result)
{
    client *c = user;
    traffic *t = c->traffic;
    assert_false(c->silent);
    t->counts->shared_tokens += lk_engine_get_stats(t->rig.engine)->running > 1;
    lk_action action = job_action(c->job, result);
    c->ended += result->finish != LK_FINISH_NONE;
    if (c->job->params.beams == 1) {
        expect_prefix(result, lk_results_get(c->job->want, result->rank));
        c->streamed[result->rank] += result->finish != LK_FINISH_ERROR;
        assert_int_equal(result->count, c->streamed[result->rank]);
        if (c->request && c->ended == c->job->params.samples)
            assert_true(lk_request_done(c->request));
    }
    if (action == LK_ACTION_CONTINUE && ONE_IN(8 * t->cancel_odds)) {
        c->cancelled = true;
        action = LK_ACTION_CANCEL;
    }
    if (action == LK_ACTION_CONTINUE && c->request &&
        ONE_IN(result->finish ? 4 : 8 * t->cancel_odds))
        destroy(c);
    if (action == LK_ACTION_CONTINUE && ONE_IN(6))
        meddle(t, true);
    return action;
}

static int is_cancelled(void *user)
{
    client *c = user;
    traffic *t = c->traffic;
    assert_false(c->silent);
    if (!ONE_IN(8 * t->cancel_odds))
        return 0;
    c->cancelled = true;
    return 1;
}

static size_t draft(void *user, const lk_result *result, int32_t *tokens, int32_t *parents,
                    size_t most)
{
    const client *c = user;
    const guess_context context = {c->traffic->subject, &c->job->input.sampling,
                                   lk_results_get(c->job->want, result->rank), &c->traffic->random};
    assert_false(c->silent);
    assert_int_equal(c->job->params.beams, 1);
    expect_prefix(result, context.want);
    return guess(c->guesser, &context, result->count, tokens, parents, most);
}

static void arrive(traffic *t)
{
    client *c = &t->clients[t->arrived++];
    const job *j = c->job;
    c->listens = j->stop_after || ONE_IN(2);
    lk_generate_params params = j->params;
    params.on_result = c->listens ? on_result : NULL;
    params.cancelled = ONE_IN(4) ? is_cancelled : NULL;
    params.user = c;
    params.draft = c->guesser >= GUESS_RIGHT ? draft : NULL;
    params.flags &= ~(uint64_t)LK_GENERATE_NO_DRAFTS;
    params.flags |= c->guesser == GUESS_NOTHING ? LK_GENERATE_NO_DRAFTS : 0;
    if (j->kind != JOB_REQUEST && t->rig.callbacks)
        hash_model_fail_at(t->rig.callbacks, 0); /* that would end the call */

    lk_status status;
    if (j->kind == JOB_REQUEST) {
        status = job_add(j, t->rig.engine, &params, &c->request);
        if (status == LK_OK)
            return;
        assert_null(c->request);
    } else if (j->kind == JOB_GENERATE) {
        lk_results *results;
        params.batch_rows = random_below(&t->random, 3);
        status = lk_generate(t->rig.decoder, &j->input.prompt, 1, &params, &results);
        assert_non_null(results);
        check_results(c, results);
        lk_results_destroy(results);
    } else {
        float scores[MAX_SCORED];
        status = job_score(j, t->rig.decoder, scores);
        if (status == LK_OK)
            assert_memory_equal(scores, j->want_scores, j->scored_count * sizeof *scores);
        t->counts->scorings += status == LK_OK;
    }
    c->silent = true;
    if (status != j->want_status && !c->cancelled && !(j == t->oversized && status == LK_ERR_LIMIT))
        FAIL("job %td: status %d, \"%s\"; alone it is %d", c - t->clients, status, lk_last_error(),
             j->want_status);
}

/* A callback may not step, so lk_generate() and lk_score() wait for a later chance. */
static void meddle(traffic *t, bool in_callback)
{
    while (t->arrived < t->count && ONE_IN(t->arrival_odds) &&
           (!in_callback || t->clients[t->arrived].job->kind == JOB_REQUEST))
        arrive(t);
    client *c = &t->clients[random_below(&t->random, t->count)];
    if (c->request && ONE_IN(t->cancel_odds))
        cancel(c);
    if (c->request && ONE_IN(lk_request_done(c->request) ? 2 : 4 * t->cancel_odds))
        destroy(c);
}

static lk_status step_somehow(traffic *t)
{
    lk_engine *engine = t->rig.engine;
    if (ONE_IN(3))
        return lk_engine_step(engine);
    lk_status status = lk_engine_submit(engine);
    meddle(t, false);
    if (status == LK_OK && ONE_IN(4))
        status = lk_engine_submit(engine);
    if (status == LK_OK && ONE_IN(2))
        return lk_engine_collect(engine);
    for (int collected = 0; status == LK_OK && !collected;)
        status = lk_engine_try_collect(engine, &collected);
    return status;
}

static void step(traffic *t, rig_limits limits)
{
    if (t->rig.callbacks && ONE_IN(t->failure_odds))
        hash_model_fail_at(t->rig.callbacks, 1 + random_below(&t->random, ONE_IN(2) ? 2 : 8));
    const lk_status status = step_somehow(t);
    if (status == LK_ERR_IO && t->rig.callbacks)
        t->counts->failed_steps++;
    else
        expect_ok(status);

    const lk_engine_stats *after = lk_engine_get_stats(t->rig.engine);
    t->counts->growths += t->cache_bytes && after->cache_bytes > t->cache_bytes;
    t->cache_bytes = after->cache_bytes;
    if (limits.cache)
        assert_in_range(after->cache_bytes, 0, limits.cache << 10);
}

/* Forced text takes a pattern, and check_passes() knows of a branch only without a guard. */
static guesser choose_guesser(traffic *t, const job *j)
{
    if (ONE_IN(j->pattern ? 3 : 6))
        return GUESS_ENGINE;
    return !j->params.guard_count && ONE_IN(6) ? GUESS_BRANCH
                                               : (guesser)random_below(&t->random, GUESSERS);
}

void traffic_run(const subject *s, rig_limits limits, draft_model_kind draft_model, const job *jobs,
                 size_t count, const job *oversized, bool rush, uint64_t random,
                 traffic_counts *counts)
{
    if (!count)
        FAIL("%s", "there are no jobs");
    drafting own;
    drafting_open(s, draft_model, &random, &own);
    limits.drafting = &own.params;
    traffic *t = &(traffic){s,
                            rig_open(s, limits),
                            must_alloc(count, sizeof(client)),
                            count,
                            .oversized = oversized,
                            .random = random,
                            .counts = counts};
    if (s->model && !limits.cache)
        t->cache_bytes = rig_add_ballast(&t->rig);
    t->arrival_odds = rush ? 1 : 1 + random_below(&t->random, 4);
    t->failure_odds = rush ? SIZE_MAX : ONE_IN(4) ? 60 : 4;
    t->cancel_odds = !rush && ONE_IN(2) ? 6 : 60;
    for (size_t i = 0; i < count; i++)
        t->clients[i] = (client){t, .job = &jobs[i], .guesser = choose_guesser(t, &jobs[i])};

    const size_t failed_before = counts->failed_steps;
    for (size_t steps = 0; t->arrived < count || !engine_is_idle(t->rig.engine); steps++) {
        if (steps > 100000)
            FAIL("%s", "the engine makes no progress");
        meddle(t, false);
        step(t, limits);
    }
    counts->drafts += lk_engine_get_stats(t->rig.engine)->timings->drafts;
    counts->spellings += own.spellings;
    if (own.rig.engine)
        counts->draft_model_steps[own.kind] += lk_engine_get_stats(own.rig.engine)->timings->steps;
    if (counts->failed_steps == failed_before) /* a failure puts all sequences back */
        counts->preemptions += lk_engine_get_stats(t->rig.engine)->preemptions;
    for (client *c = t->clients; c < t->clients + count; c++)
        if (c->request) {
            assert_true(lk_request_done(c->request));
            destroy(c);
        }
    rig_close(&t->rig);
    drafting_close(&own);
    free(t->clients);
}
