/* test_engine_memory [PATTERN]: an engine's memory stays flat however many requests it serves, and
 * an allocation that fails costs at most one of them. LK_FULL=1 serves a million. */
#include "heap.h"

#include "engine/job.h"

/* ---- Each allocation fails in turn ---- */

enum { JOBS = 14 };

typedef struct trial {
    const subject *subject;
    rig_limits limits;
    job jobs[JOBS];
    size_t failing;          /* the allocation */
    size_t lost, recoveries; /* jobs of this run; runs that lost none */
} trial;

static void expect_no_memory(const trial *t, lk_status status, const char *message)
{
    if (status != LK_ERR_MEMORY || !strstr(message, "out of memory"))
        FAIL("allocation %zu: status %d, \"%s\"", t->failing, status, message);
}

static void check_results(trial *t, const job *j, const lk_results *results)
{
    bool lost = false;
    assert_true(lk_results_count(results) > 0);
    for (size_t i = 0; i < lk_results_count(results); i++) {
        const lk_result *got = lk_results_get(results, i), *want = lk_results_get(j->want, i);
        assert_non_null(want);
        if (got->status == want->status) {
            expect_same_result(got, want);
            continue;
        }
        lost = true;
        expect_no_memory(t, got->status, got->message);
        if (j->params.beams == 1)
            expect_prefix(got, want);
    }
    if (!lost)
        assert_int_equal(lk_results_count(results), lk_results_count(j->want));
    t->lost += lost;
}

static lk_request *start(trial *t, const rig *r, const job *j)
{
    const lk_generate_params params = job_params(j);
    lk_request *request = NULL;
    lk_results *results = NULL;
    float scores[MAX_SCORED];
    const lk_status status = j->kind == JOB_SCORE ? job_score(j, r->decoder, scores)
                             : j->kind == JOB_REQUEST
                                 ? job_add(j, r->engine, &params, &request)
                                 : lk_generate(r->decoder, &j->input.prompt, 1, &params, &results);
    if (results) {
        check_results(t, j, results);
    } else if (!request && status != j->want_status) {
        expect_no_memory(t, status, lk_last_error());
        t->lost++;
    } else if (j->kind == JOB_SCORE && status == LK_OK) {
        assert_memory_equal(scores, j->want_scores, j->scored_count * sizeof *scores);
    }
    lk_results_destroy(results);
    return request;
}

/* Returns how many allocations there were. A step never fails for lack of memory. */
static size_t serve_jobs(trial *t, size_t failing)
{
    const size_t before = heap_in_use();
    lk_request *requests[JOBS];
    for (size_t i = 0; i < JOBS; i++) /* what a guard learns would look like a leak */
        job_renew_guard(t->subject, &t->jobs[i]);
    rig r = rig_open(t->subject, t->limits);
    const size_t outgrown = r.callbacks || t->limits.cache ? 0 : rig_add_ballast(&r);
    t->failing = failing;
    t->lost = 0;
    heap_fail_at(failing);
    for (size_t i = 0; i < JOBS; i++) {
        requests[i] = start(t, &r, &t->jobs[i]);
        if (i % 2)
            expect_ok(lk_engine_step(r.engine));
    }
    engine_drain(r.engine);
    const size_t allocations = heap_allocations();
    heap_fail_at(0);
    assert_true(failing || !outgrown || lk_engine_get_stats(r.engine)->cache_bytes > outgrown);

    for (size_t i = 0; i < JOBS; i++) {
        if (requests[i])
            check_results(t, &t->jobs[i], lk_request_results(requests[i]));
        lk_request_destroy(requests[i]);
    }
    rig_close(&r);
    for (job *j = t->jobs; j < t->jobs + JOBS; j++)
        if (j->pattern) {
            lk_guard_destroy(j->guards[0]);
            j->guards[0] = NULL;
        }
    if (t->lost > (failing > 0) || (failing && heap_in_use() != before))
        FAIL("allocation %zu: %zu jobs are lost, and %td bytes", failing, t->lost,
             (ptrdiff_t)(heap_in_use() - before));
    t->recoveries += failing && !t->lost;
    return allocations;
}

static void fail_each(trial *t)
{
    const size_t count = serve_jobs(t, 0);
    t->recoveries = 0;
    for (size_t failing = 1; failing <= count; failing++)
        serve_jobs(t, failing);
    print_message("%zu allocations, of which %zu can fail at no request's cost\n", count,
                  t->recoveries);
    assert_true(t->recoveries < count);
}

static int fail_no_more(void **state)
{
    heap_fail_at(0);
    return subject_unload(state);
}

static void a_failed_allocation_loses_no_other_request(void **state)
{
    if (((subject *)*state)->encodes && !getenv("LK_FULL"))
        skip(); /* it is the slowest, and test_allocations has an encoder too */
    trial *t = must_alloc(1, sizeof *t);
    t->subject = *state;
    for (uint64_t seed = 0; seed < (getenv("LK_FULL") ? 6 : 1); seed++) {
        uint64_t random = seed;
        size_t least = t->subject->has_cache;
        for (size_t i = 0; i < JOBS; i++) {
            job_make(t->subject, t->jobs, i, &random);
            least = least ? job_least_cache(t->subject, &t->jobs[i], least) : 0;
        }
        t->limits = (rig_limits){.cache = seed % 2 ? least : 0};
        fail_each(t);
        for (size_t i = 0; i < JOBS; i++)
            job_free(&t->jobs[i]);
    }
    free(t);
}

/* ---- Many requests ---- */

enum { IN_FLIGHT = 32 };

/* Every prompt is new, but for a start of a few tokens, so the cache of prefixes keeps filling. */
static lk_request *add_small(const subject *s, const rig *r, lk_guard *const *guard, size_t number)
{
    uint64_t random = number;
    int32_t ids[6];
    for (size_t i = 0; i < COUNT(ids); i++)
        ids[i] = (int32_t)random_below(&random, i < 2 ? 3 : s->vocab);
    const lk_prompt prompt = prompt_of(ids, 4 + random_below(&random, 3));
    lk_sample_params sampling = LK_SAMPLE_PARAMS_INIT;
    sampling.seed = number;
    sampling.repetition_penalty = number % 3 ? 1 : 1.2f;
    lk_generate_params params = LK_GENERATE_PARAMS_INIT;
    params.sampling = &sampling;
    params.max_tokens = 1 + random_below(&random, 3);
    params.beams = number % 16 == 1 ? 2 : 1;
    params.samples = number % 16 == 2 ? 2 : 1;
    params.guards = guard;
    params.guard_count = number % 7 == 0;
    lk_request *request;
    expect_ok(lk_engine_add(r->engine, &prompt, &params, &request));
    return request;
}

/* The peak of the last four fifths must be that of the first. */
static void expect_flat_memory(const subject *s, rig_limits limits, size_t count)
{
    lk_guard *guard;
    expect_ok(lk_guard_from_regex(s->vocabulary, (lk_text){"[abc]+", 6}, NULL, &guard));
    lk_request *requests[IN_FLIGHT] = {0};
    size_t peaks[2] = {0};
    const size_t before = heap_in_use();
    rig r = rig_open(s, limits);
    for (size_t number = 0; number < count; number++) {
        lk_request **request = &requests[number % IN_FLIGHT];
        while (*request && number % 11 && !lk_request_done(*request))
            expect_ok(lk_engine_step(r.engine));
        if (*request && number % 11)
            assert_int_equal(lk_results_get(lk_request_results(*request), 0)->status, LK_OK);
        lk_request_destroy(*request);
        *request = add_small(s, &r, &guard, number);
        size_t *peak = &peaks[number >= count / 5];
        *peak = heap_in_use() - before > *peak ? heap_in_use() - before : *peak;
    }
    print_message("%zu requests: at most %zu bytes in the first fifth and %zu after it, with a "
                  "cache of %zu\n",
                  count, peaks[0], peaks[1], lk_engine_get_stats(r.engine)->cache_bytes);

    /* The slack is for the requests in flight, and is less than a leak of 4 bytes each. */
    assert_in_range(peaks[1], 1, peaks[0] + (16 << 10));
    for (size_t i = 0; i < IN_FLIGHT; i++)
        lk_request_destroy(requests[i]);
    rig_close(&r);
    lk_guard_destroy(guard);
    assert_in_range(heap_in_use(), 0, before);
}

static size_t request_count(void)
{
    return getenv("LK_FULL") ? 1000000 : 10000;
}

static void memory_stays_flat_in_a_given_cache(void **state)
{
    expect_flat_memory(*state, (rig_limits){.cache = 256}, request_count());
}

static void memory_stays_flat_in_the_default_cache(void **state)
{
    expect_flat_memory(*state, (rig_limits){0}, request_count());
}

#define ON(subject, test)                                                        \
    {                                                                            \
#test "/" #subject, test, subject_load, fail_no_more, (void *)&(subject) \
    }

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        ON(llama_fast, a_failed_allocation_loses_no_other_request),
        ON(t5_fast, a_failed_allocation_loses_no_other_request),
        ON(feeding_callbacks, a_failed_allocation_loses_no_other_request),
        ON(stepping_callbacks, a_failed_allocation_loses_no_other_request),
        ON(llama_fast, memory_stays_flat_in_a_given_cache),
        ON(llama_fast, memory_stays_flat_in_the_default_cache),
        ON(t5_fast, memory_stays_flat_in_a_given_cache),
        ON(feeding_callbacks, memory_stays_flat_in_the_default_cache),
        ON(stepping_callbacks, memory_stays_flat_in_the_default_cache),
    };
    if (argc > 1)
        cmocka_set_test_filter(argv[1]);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
