/* test_mixes [PATTERN]: in any mix of requests, under any limits of the engine and with any drafts,
 * each result has the tokens and log-probabilities that it has alone on a cold engine without
 * drafts, bit for bit.
 *
 * A case is one set of random jobs, which goes through several engines. PATTERN selects models by
 * name. LK_CASE=N runs only that case, and LK_FULL=1 or LK_SMALL=1 set their number. The engine
 * times its draft model, and sometimes its steps, so a failure may take several replays. */
#include "traffic.h"

enum { NO_CASE = -1, SMALL_CASE = 4 /* has drafts in branches and under guards */ };

static long running_case = NO_CASE;

static size_t case_count(const subject *s)
{
    if (is_small_run())
        return 1;
    const size_t quick = getenv("LK_DEVICE") ? 3 : s->model ? 6 : 30;
    return !getenv("LK_FULL") ? quick : getenv("LK_DEVICE") ? 50 : 25 * quick;
}

static size_t random_limit(uint64_t *random, size_t most)
{
    const size_t kind = random_below(random, 4);
    return kind < 2 ? kind : 1 + random_below(random, most);
}

static void run_case(const subject *s, size_t number, traffic_counts *counts)
{
    uint64_t random = number;
    const size_t count = is_small_run() ? 8 : number % 4 == 1 ? 40 : 16;
    job *jobs = must_alloc(count, sizeof *jobs);
    for (size_t i = 0; i < count; i++)
        job_make(s, jobs, i, &random);

    /* In some cases the cache takes no account of one job. */
    const job *oversized = number % 3 == 2 ? &jobs[random_below(&random, count)] : NULL;
    size_t least = s->has_cache;
    for (const job *j = jobs; least && j < jobs + count; j++)
        least = j == oversized ? least : job_least_cache(s, j, least);

    const size_t caches[] = {least, 0, least + random_below(&random, 2 * least + 1), least};
    for (size_t i = 0; i < (is_small_run() ? 2 : COUNT(caches)); i++) {
        rig_limits limits = {.cache = caches[i]};
        if (i >= 2) {
            limits.max_rows = random_limit(&random, 10);
            limits.step_tokens = random_limit(&random, 70);
        }
        traffic_run(s, limits, (draft_model_kind)((number + i) % DRAFT_MODEL_KINDS), jobs, count,
                    caches[i] ? oversized : NULL, i == 0, random_bits(&random), counts);
    }
    for (size_t i = 0; i < count; i++)
        job_free(&jobs[i]);
    free(jobs);
}

static void print_drafts(const traffic_counts *n)
{
    const size_t *accepted = n->accepted, *steps = n->draft_model_steps;
    print_message(
        "%zu drafts; accepted: %zu of the engine's, %zu right, %zu random and %zu of trees; "
        "%zu in branches, %zu under guards\n%zu spellings; steps of draft models: %zu of the same, "
        "%zu in another precision, %zu of an unrelated one\n",
        n->drafts, accepted[GUESS_ENGINE], accepted[GUESS_RIGHT], accepted[GUESS_RANDOM],
        accepted[GUESS_TREE] + accepted[GUESS_BRANCH], n->accepted_in_branches,
        n->accepted_under_guards, n->spellings, steps[DRAFT_SAME_MODEL],
        steps[DRAFT_OTHER_PRECISION], steps[DRAFT_UNRELATED_MODEL]);
}

/* Only the runtime has branches. A GPU's quick run is too short to meet all the rest. */
static void expect_drafts(const subject *s, const traffic_counts *n)
{
    const size_t *accepted = n->accepted, *steps = n->draft_model_steps;
    assert_true(accepted[GUESS_ENGINE] && accepted[GUESS_RIGHT]);
    assert_true(n->accepted_in_branches || !s->model);
    if (getenv("LK_DEVICE") && !getenv("LK_FULL"))
        return;
    assert_true(accepted[GUESS_RANDOM] && accepted[GUESS_TREE] && n->accepted_under_guards &&
                n->spellings);
    assert_true(steps[DRAFT_SAME_MODEL] && steps[DRAFT_UNRELATED_MODEL]);
    assert_true(steps[DRAFT_OTHER_PRECISION] || !s->model);
}

static void each_gives_what_it_gives_alone(void **state)
{
    const subject *s = *state;
    const char *chosen = getenv("LK_CASE");
    const size_t first = chosen ? strtoul(chosen, NULL, 10) : is_small_run() ? SMALL_CASE : 0;
    traffic_counts n = {0};
    for (size_t number = first; number < first + (chosen ? 1 : case_count(s)); number++) {
        running_case = (long)number;
        run_case(s, number, &n);
    }
    running_case = NO_CASE;
    print_message("%zu results (%zu cut short, %zu forced) with %zu tokens, %zu searches, %zu "
                  "scorings\n%zu shared tokens, %zu failed steps, %zu cached tokens, %zu "
                  "preemptions, %zu growths of the cache\n",
                  n.results, n.cut, n.forced, n.tokens, n.searches, n.scorings, n.shared_tokens,
                  n.failed_steps, n.cached_tokens, n.preemptions, n.growths);
    print_drafts(&n);
    assert_true(n.tokens && n.shared_tokens);
    assert_true(n.drafts || !s->reuses || chosen);
    if (chosen || is_small_run())
        return;
    assert_true(n.cut && n.forced && n.scorings);
    assert_true(n.searches || !s->searches);
    assert_true(n.cached_tokens || !s->reuses);
    if (s->reuses)
        expect_drafts(s, &n);
    assert_true(n.preemptions || !s->has_cache);
    assert_true(s->model ? n.growths : n.failed_steps);
}

static int print_replay_and_unload(void **state)
{
    if (running_case == NO_CASE)
        return subject_unload(state);
    print_error("replay, with the same LK_DEVICE and LK_SMALL: LK_CASE=%ld test_mixes %s\n",
                running_case, ((subject *)*state)->name);
    running_case = NO_CASE;
    return 0; /* a failed case has left its decoders open */
}

int main(int argc, char **argv)
{
    const subject subjects[] = {
        llama_fast,
        t5_f32,
        llama_f32,
        t5_fast,
        feeding_callbacks,
        stepping_callbacks,
        {"feed-plain", .abilities = HASH_FEEDS},
        {"feed-trim", .abilities = HASH_FEEDS | HASH_TRIMS},
        {"feed-copy", .abilities = HASH_FEEDS | HASH_COPIES},
        {"step-plain", .abilities = 0},
        {"step-encoder", .abilities = HASH_ENCODES | HASH_TRIMS | HASH_COPIES},
    };
    /* What callbacks can do is the host's affair, so a GPU takes one of each form. */
    const size_t count = is_small_run() ? 2 : getenv("LK_DEVICE") ? 6 : COUNT(subjects);
    if (argc > 1)
        cmocka_set_test_filter(argv[1]);
    struct CMUnitTest tests[COUNT(subjects)];
    for (size_t i = 0; i < count; i++)
        tests[i] = (struct CMUnitTest){subjects[i].name, each_gives_what_it_gives_alone,
                                       subject_load, print_replay_and_unload, (void *)&subjects[i]};
    return _cmocka_run_group_tests("mixes", tests, count, NULL, NULL);
}
