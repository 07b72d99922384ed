/* The second form of lk_decoder_callbacks, on a toy whose logits are a hash of a row's tokens. The
 * toy fails the test if it is asked for more than it has offered. */
#include "support/check.h"
#include "support/random.h"

#include <logitkit/engine.h>

enum { VOCAB = 23, CONTEXT = 96, ROWS = 6, INPUTS = 64, REQUESTS = 14, SHARED = 40, EOS = 0 };

typedef struct row {
    int32_t tokens[CONTEXT];
    size_t cells[CONTEXT]; /* each token that is fed gets a new number, which its copies keep */
    size_t length;
} row;

typedef struct toy {
    int trims, copies;
    size_t max_rows, max_inputs, cache_tokens;
    size_t real_tokens; /* if not 0, the cache is full beyond this, which it has not told */
    int forgets;        /* `trim` and `copy` fail */
    size_t failing;     /* the number of the call of `feed` that fails halfway, from 1 */

    row rows[ROWS];
    float logits[INPUTS][VOCAB];
    size_t fed, feeds, copied, refusals;
    lk_decoder *decoder;
} toy;

static void logits_of(const int32_t *tokens, size_t count, float *logits)
{
    uint64_t hash = 0;
    for (size_t i = 0; i < count; i++)
        hash = random_bits(&hash) + (uint64_t)tokens[i];
    for (size_t i = 0; i < VOCAB; i++)
        logits[i] = (float)(4 * random_uniform(&hash));
}

static size_t cells_in_use(const toy *t)
{
    size_t used = 0;
    for (size_t i = 0; i < ROWS; i++)
        for (size_t at = 0; at < t->rows[i].length; at++) {
            size_t first = 0;
            while (t->rows[first].length <= at || t->rows[first].cells[at] != t->rows[i].cells[at])
                first++;
            used += first == i;
        }
    return used;
}

static row *row_at(toy *t, uint32_t number)
{
    assert_in_range(number, 0, t->max_rows - 1);
    return &t->rows[number];
}

static lk_status feed(void *user, const uint32_t *rows, const int32_t *tokens, size_t count,
                      size_t outputs, const float **logits)
{
    toy *t = user;
    assert_in_range(count, outputs ? outputs : 1, t->max_inputs);
    if (t->cache_tokens)
        assert_in_range(cells_in_use(t) + count, 1, t->cache_tokens);
    if (t->real_tokens && cells_in_use(t) + count > t->real_tokens) {
        t->refusals++;
        lk_set_error("the toy is full");
        return LK_ERR_LIMIT;
    }
    t->feeds++;
    for (size_t i = 0; i < count; i++) {
        row *r = row_at(t, rows[i]);
        assert_in_range(r->length, 0, CONTEXT - 1);
        r->cells[r->length] = t->fed++;
        r->tokens[r->length++] = tokens[i];
        if (i >= count - outputs)
            logits_of(r->tokens, r->length, t->logits[i - (count - outputs)]);
        if (t->feeds == t->failing && i == count / 2) {
            lk_set_error("the toy broke");
            return LK_ERR_DEVICE;
        }
    }
    *logits = t->logits[0];
    return LK_OK;
}

static void clear(void *user, uint32_t number)
{
    row_at(user, number)->length = 0;
}

static lk_status trim(void *user, uint32_t number, size_t length)
{
    toy *t = user;
    assert_in_range(length, 1, row_at(t, number)->length);
    row_at(t, number)->length = length;
    return t->forgets ? LK_ERR_UNSUPPORTED : LK_OK;
}

static lk_status copy(void *user, uint32_t number, uint32_t from, size_t length)
{
    toy *t = user;
    const row *original = row_at(t, from);
    assert_int_equal(row_at(t, number)->length, 0);
    assert_in_range(length, t->trims ? 1 : original->length, original->length);
    *row_at(t, number) = *original;
    row_at(t, number)->length = length;
    t->copied++;
    return t->forgets ? LK_ERR_UNSUPPORTED : LK_OK;
}

static lk_decoder_callbacks callbacks_of(toy *t)
{
    lk_decoder_callbacks callbacks = LK_DECODER_CALLBACKS_INIT;
    callbacks.user = t;
    callbacks.vocab = VOCAB;
    callbacks.context = CONTEXT;
    callbacks.feed = feed;
    callbacks.clear = clear;
    callbacks.trim = t->trims ? trim : NULL;
    callbacks.copy = t->copies ? copy : NULL;
    callbacks.exact = 1;
    callbacks.max_rows = t->max_rows = t->max_rows ? t->max_rows : ROWS;
    callbacks.max_inputs = t->max_inputs = t->max_inputs ? t->max_inputs : INPUTS;
    callbacks.cache_tokens = t->cache_tokens;
    return callbacks;
}

static lk_decoder *start(toy *t)
{
    const lk_decoder_callbacks callbacks = callbacks_of(t);
    expect_ok(lk_decoder_create(NULL, &callbacks, &t->decoder));
    return t->decoder;
}

/* ---- Requests ---- */

typedef struct job {
    int32_t ids[CONTEXT];
    lk_prompt prompt;
    lk_sample_params sampling;
    lk_generate_params params;
} job;

/* Greedy, with `shared` tokens that all jobs have, and then `own` ones that depend on the seed. */
static job *make_job(job *j, size_t shared, size_t own, uint64_t seed, size_t max_tokens)
{
    *j = (job){.prompt = LK_PROMPT_INIT,
               .sampling = LK_SAMPLE_PARAMS_INIT,
               .params = LK_GENERATE_PARAMS_INIT};
    for (size_t i = 0; i < shared; i++)
        j->ids[i] = (int32_t)(i * i % VOCAB);
    for (size_t i = 0; i < own; i++)
        j->ids[shared + i] = (int32_t)(i ? random_below(&seed, VOCAB) : seed % VOCAB);
    j->prompt.ids = j->ids;
    j->prompt.count = shared + own;
    j->sampling.temperature = 0;
    j->sampling.seed = seed >> 1;
    j->params.sampling = &j->sampling;
    j->params.max_tokens = max_tokens;
    j->params.flags = LK_GENERATE_LOGPROBS;
    return j;
}

static void make_random_job(job *j, uint64_t *random, size_t max_beams, lk_guard *const *guard)
{
    static const int32_t eos = EOS;
    const size_t shared = random_below(random, 3) * SHARED / 2, own = 1 + random_below(random, 9),
                 seed = random_below(random, 5);
    make_job(j, shared, own, seed, 1 + random_below(random, 12));
    j->sampling.eos_ids = &eos;
    j->sampling.eos_count = 1;
    j->params.window = 1 + random_below(random, 5);
    j->params.guard_count = random_below(random, 4) == 0;
    j->params.guards = j->params.guard_count ? guard : NULL;
    j->params.flags |= random_below(random, 8) ? 0 : LK_GENERATE_NO_REUSE;
    const size_t kind = random_below(random, 3);
    if (kind == 1) {
        j->sampling.temperature = 1;
        j->params.samples = 1 + random_below(random, 3);
    } else if (kind == 2) {
        j->params.beams = j->params.n_best = 1 + random_below(random, max_beams);
    }
}

/* Its log-probabilities must be those of its own tokens, worked out here in float64. */
static void expect_own_logprobs(const job *j, const lk_result *result)
{
    int32_t tokens[CONTEXT];
    memcpy(tokens, j->ids, sizeof tokens);
    for (size_t i = 0; i < result->count; i++) {
        float logits[VOCAB];
        double sum = 0;
        logits_of(tokens, j->prompt.count + i, logits);
        for (size_t id = 0; id < VOCAB; id++)
            sum += exp((double)logits[id]);
        expect_near(result->logprobs[i], logits[result->tokens[i]] - log(sum), 1e-5);
        tokens[j->prompt.count + i] = result->tokens[i];
    }
}

static void expect_as_alone(const job *j, const lk_results *results)
{
    toy alone = {.copies = 1};
    lk_results *wanted;
    expect_ok(lk_generate(start(&alone), &j->prompt, 1, &j->params, &wanted));
    assert_int_equal(lk_results_count(results), lk_results_count(wanted));
    for (size_t i = 0; i < lk_results_count(wanted); i++) {
        const lk_result *got = lk_results_get(results, i), *want = lk_results_get(wanted, i);
        if (got->status != LK_OK)
            FAIL("%s", got->message);
        assert_int_equal(got->finish, want->finish);
        assert_int_equal(got->count, want->count);
        assert_memory_equal(got->tokens, want->tokens, got->count * sizeof *got->tokens);
        assert_memory_equal(got->logprobs, want->logprobs, got->count * sizeof *got->logprobs);
        if (!j->params.guard_count)
            expect_own_logprobs(j, got);
    }
    lk_results_destroy(wanted);
    lk_decoder_destroy(alone.decoder);
}

/* Returns the tokens that the toy was fed for it. */
static size_t run_job(toy *t, const job *j)
{
    const size_t fed = t->fed;
    lk_results *results;
    expect_ok(lk_generate(t->decoder, &j->prompt, 1, &j->params, &results));
    expect_as_alone(j, results);
    lk_results_destroy(results);
    return t->fed - fed;
}

typedef struct crowd {
    lk_engine *engine;
    job jobs[REQUESTS];
    lk_request *requests[REQUESTS];
    size_t count;
} crowd;

static void add(crowd *c)
{
    const job *j = &c->jobs[c->count];
    expect_ok(lk_engine_add(c->engine, &j->prompt, &j->params, &c->requests[c->count++]));
}

static void run_all(crowd *c)
{
    const lk_engine_stats *stats;
    for (size_t steps = 0; stats = lk_engine_get_stats(c->engine), stats->waiting + stats->running;
         steps++) {
        assert_in_range(steps, 0, 10000);
        expect_ok(lk_engine_step(c->engine));
    }
}

/* Checks and destroys the requests that are left, and then the engine and the decoder. */
static void finish(crowd *c, toy *t)
{
    run_all(c);
    for (size_t i = 0; i < c->count; i++) {
        if (c->requests[i])
            expect_as_alone(&c->jobs[i], lk_request_results(c->requests[i]));
        lk_request_destroy(c->requests[i]);
    }
    lk_engine_destroy(c->engine);
    lk_decoder_destroy(t->decoder);
}

static void drop(crowd *c, size_t index)
{
    lk_request_destroy(c->requests[index]);
    c->requests[index] = NULL;
}

static void expect_failure(crowd *c, size_t index, lk_status status, const char *words)
{
    const lk_result *result = lk_results_get(lk_request_results(c->requests[index]), 0);
    assert_int_equal(result->status, status);
    if (!strstr(result->message, words))
        FAIL("\"%s\" lacks \"%s\"", result->message, words);
    drop(c, index);
}

/* ---- Tests ---- */

static void any_mix_gives_what_each_request_gives_alone(void **state)
{
    (void)state;
    const int32_t odd[] = {1, 3, 5, 7, 9, 11, 13, 15};
    lk_guard *guard;
    expect_ok(lk_guard_from_ids(LK_MASK_BAN, odd, sizeof odd / sizeof *odd, &guard));
    size_t preemptions = 0, refusals = 0, cached = 0;
    for (uint64_t seed = 0; seed < (getenv("LK_FULL") ? 6000 : 120); seed++) {
        uint64_t random = seed;
        toy t = {.trims = (seed & 1) != 0, .copies = (seed & 2) != 0};
        t.max_rows = 1 + random_below(&random, ROWS);
        t.max_inputs = t.max_rows + random_below(&random, seed & 4 ? 3 : INPUTS - ROWS);
        /* The longest prompt fits, with the tokens of each beam. */
        const size_t max_beams = t.copies ? t.max_rows : 1,
                     tight = SHARED + 9 + 12 * max_beams + random_below(&random, 30);
        t.cache_tokens = seed % 3 == 1 ? tight : 0;
        t.real_tokens = seed % 3 == 2 ? tight : 0;

        crowd c = {0};
        expect_ok(lk_engine_create(start(&t), NULL, &c.engine));
        while (c.count < REQUESTS) {
            make_random_job(&c.jobs[c.count], &random, max_beams, &guard);
            add(&c);
            while (random_below(&random, 2))
                expect_ok(lk_engine_step(c.engine));
            if (!random_below(&random, 6))
                drop(&c, random_below(&random, c.count));
        }
        run_all(&c);
        preemptions += lk_engine_get_stats(c.engine)->preemptions;
        cached += lk_engine_get_stats(c.engine)->timings->cached_tokens;
        refusals += t.refusals;
        if (!t.trims)
            assert_int_equal(cells_in_use(&t), 0);
        finish(&c, &t);
    }
    assert_true(preemptions > 0 && refusals > 0 && cached > 0);
    lk_guard_destroy(guard);
}

static void a_later_request_reads_only_what_is_new(void **state)
{
    (void)state;
    for (int i = 0; i < 4; i++) {
        toy t = {.trims = i & 1, .copies = i >> 1};
        job j;
        start(&t);
        assert_int_equal(run_job(&t, make_job(&j, SHARED, 5, 1, 1)), SHARED + 5);
        assert_int_equal(run_job(&t, make_job(&j, SHARED, 5, 2, 1)), t.trims ? 5 : SHARED + 5);
        assert_int_equal(run_job(&t, &j), t.trims ? 1 : SHARED + 5);
        assert_int_equal(t.copied, 0);
        j.params.flags |= LK_GENERATE_NO_REUSE;
        assert_int_equal(run_job(&t, &j), SHARED + 5);
        lk_decoder_destroy(t.decoder);
    }
}

static void the_least_recently_used_prefix_goes_first(void **state)
{
    (void)state;
    for (size_t by_cells = 0; by_cells < 2; by_cells++) {
        toy t = {.trims = 1, .max_rows = 2 + by_cells, .cache_tokens = by_cells * 50};
        const size_t order[] = {1, 2, 1, 3, 1, 2}, fed[] = {20, 20, 1, 20, 1, 20};
        job j;
        start(&t);
        for (size_t i = 0; i < 6; i++)
            assert_int_equal(run_job(&t, make_job(&j, 0, 20, order[i], 1)), fed[i]);
        lk_decoder_destroy(t.decoder);
    }
}

static void a_long_row_is_copied_rather_than_cut_short(void **state)
{
    (void)state;
    toy t = {.trims = 1, .copies = 1};
    job chat, other;
    start(&t);
    (void)run_job(&t, make_job(&chat, 20, 50, 1, 1));
    assert_int_equal(run_job(&t, make_job(&other, 20, 3, 2, 1)), 3);
    assert_int_equal(run_job(&t, &chat), 1);
    lk_decoder_destroy(t.decoder);
}

static void requests_that_arrive_together_read_their_prefix_once(void **state)
{
    (void)state;
    toy t = {.trims = 1, .copies = 1};
    crowd c = {0};
    expect_ok(lk_engine_create(start(&t), NULL, &c.engine));
    for (size_t i = 0; i < ROWS; i++) {
        make_job(&c.jobs[i], SHARED, 2, i, 30);
        add(&c);
    }
    run_all(&c);
    const lk_timings *timings = lk_engine_get_stats(c.engine)->timings;
    assert_int_equal(t.fed - timings->drafts + timings->accepted_drafts, SHARED + ROWS * (2 + 29));
    assert_in_range(t.feeds, 1, 1 + 30); /* the others have waited for one step */
    finish(&c, &t);
}

static void a_prefix_that_the_application_has_lost_is_read_again(void **state)
{
    (void)state;
    toy t = {.trims = 1, .copies = 1, .forgets = 1};
    job j;
    start(&t);
    (void)run_job(&t, make_job(&j, 20, 50, 1, 1));
    assert_int_equal(run_job(&t, &j), 70);
    assert_int_equal(run_job(&t, make_job(&j, 20, 3, 2, 1)), 23);
    assert_int_equal(t.copied, 1);
    lk_decoder_destroy(t.decoder);
}

static void a_request_that_cannot_run_fails_alone(void **state)
{
    (void)state;
    for (size_t told = 0; told < 2; told++) {
        toy t = {.trims = 1, .cache_tokens = told * 30, .real_tokens = 30};
        crowd c = {0};
        expect_ok(lk_engine_create(start(&t), NULL, &c.engine));
        make_job(&c.jobs[0], 0, 5, 1, 8)->params.beams = 2;
        make_job(&c.jobs[1], 0, 31, 2, 8);
        make_job(&c.jobs[2], 0, 23, 3, 8); /* it fills the cache to the last token */
        make_job(&c.jobs[3], 0, 24, 4, 8);
        make_job(&c.jobs[4], 0, 5, 5, 8);
        while (c.count < 5)
            add(&c);
        run_all(&c);
        expect_failure(&c, 0, LK_ERR_UNSUPPORTED, "no copy callback");
        expect_failure(&c, 1, LK_ERR_LIMIT, told ? "holds 30" : "the toy is full");
        expect_failure(&c, 3, LK_ERR_LIMIT, told ? "holds 30" : "the toy is full");
        finish(&c, &t);
    }
}

static void requests_go_on_after_a_failed_step(void **state)
{
    (void)state;
    for (size_t failing = 1; failing < 10; failing++) {
        toy t = {.trims = 1, .copies = 1, .max_inputs = 16, .failing = failing};
        crowd c = {0};
        expect_ok(lk_engine_create(start(&t), NULL, &c.engine));
        for (size_t i = 0; i < 3; i++) {
            make_job(&c.jobs[i], SHARED, 3, i, 10)->params.beams = 1 + i;
            add(&c);
        }
        lk_status status = LK_OK;
        for (size_t i = 0; i < failing && status == LK_OK; i++)
            status = lk_engine_step(c.engine);
        expect_error(status, LK_ERR_DEVICE, "the toy broke");
        finish(&c, &t);
    }
}

static void an_own_loop_reorders_and_rewinds(void **state)
{
    (void)state;
    toy t = {.trims = 1, .copies = 1, .max_inputs = ROWS};
    job j;
    const lk_prefix prefix = {make_job(&j, 20, 0, 0, 1)->ids, .count = 20};
    const uint32_t rows[] = {0, 1, 2, 3}, parents[] = {1, 0, 1, 3};
    const int32_t first[] = {4, 5, 6, 7}, wrong[] = {1, 1, 1, 1}, second[] = {8, 9, 10, 11};
    float got[4][VOCAB], want[VOCAB];
    expect_ok(lk_decoder_prefill(start(&t), &prefix, 1, 4, 2));
    expect_ok(lk_decoder_step(t.decoder, rows, first, 4, got[0]));
    expect_ok(lk_decoder_reorder(t.decoder, rows, parents, 4));
    assert_int_equal(t.copied, 3 + 1); /* the swap has copied nothing */
    expect_ok(lk_decoder_step(t.decoder, rows, wrong, 4, got[0]));
    for (uint32_t i = 0; i < 4; i++)
        expect_ok(lk_decoder_rewind(t.decoder, i, 1));
    expect_ok(lk_decoder_step(t.decoder, rows, second, 4, got[0]));
    for (size_t i = 0; i < 4; i++) {
        j.ids[20] = first[parents[i]];
        j.ids[21] = second[i];
        logits_of(j.ids, 22, want);
        assert_memory_equal(got[i], want, sizeof want);
    }
    assert_int_equal(t.fed, 20 + 3 * 4);
    lk_decoder_destroy(t.decoder);
}

static void bad_callbacks_are_refused_by_name(void **state)
{
    (void)state;
    toy t = {0};
    lk_decoder_callbacks bad[4];
    for (size_t i = 0; i < 4; i++)
        bad[i] = callbacks_of(&t);
    bad[0].clear = NULL;
    bad[1].max_rows = 0;
    bad[2].max_inputs = ROWS - 1;
    bad[3].start_token = 1;
    expect_error(lk_decoder_create(NULL, &bad[0], &t.decoder), LK_ERR_ARGUMENT, "clear is NULL");
    expect_error(lk_decoder_create(NULL, &bad[1], &t.decoder), LK_ERR_ARGUMENT, "max_rows is 0");
    expect_error(lk_decoder_create(NULL, &bad[2], &t.decoder), LK_ERR_ARGUMENT, "max_inputs is 5");
    expect_error(lk_decoder_create(NULL, &bad[3], &t.decoder), LK_ERR_UNSUPPORTED, "start_token");
    assert_null(t.decoder);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_mix_gives_what_each_request_gives_alone),
        cmocka_unit_test(a_later_request_reads_only_what_is_new),
        cmocka_unit_test(the_least_recently_used_prefix_goes_first),
        cmocka_unit_test(a_long_row_is_copied_rather_than_cut_short),
        cmocka_unit_test(requests_that_arrive_together_read_their_prefix_once),
        cmocka_unit_test(a_prefix_that_the_application_has_lost_is_read_again),
        cmocka_unit_test(a_request_that_cannot_run_fails_alone),
        cmocka_unit_test(requests_go_on_after_a_failed_step),
        cmocka_unit_test(an_own_loop_reorders_and_rewinds),
        cmocka_unit_test(bad_callbacks_are_refused_by_name),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
