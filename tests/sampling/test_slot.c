/* Slots, against plain parameters and a history that the test keeps for itself. */
#include "inputs.h"
#include "outputs.h"

#include <math.h>
#include <string.h>

#define SLOTS 5
#define STEPS 60
#define ROOM (600 + 3 * STEPS) /* the longest random history, and what the steps may add */

typedef struct mirror {
    lk_slot *slot;
    lk_sample_params params;
    int32_t history[ROOM];
} mirror;

static void mirror_set(mirror *m, const lk_sample_params *params)
{
    m->params = *params;
    if (params->history_count)
        memcpy(m->history, params->history, params->history_count * sizeof *m->history);
    m->params.history = m->history;
}

static void mirror_append(mirror *m, int32_t token)
{
    m->history[m->params.history_count++] = token;
    m->params.position++;
}

static void check_mirror(const mirror *m)
{
    const lk_sample_params *got = lk_slot_params(m->slot);
    assert_int_equal(got->seed, m->params.seed);
    assert_int_equal(got->stream, m->params.stream);
    assert_int_equal(got->position, m->params.position);
    assert_int_equal(got->prompt_count, m->params.prompt_count);
    assert_int_equal(got->history_count, m->params.history_count);
    if (got->history_count)
        assert_memory_equal(got->history, m->history, got->history_count * sizeof *m->history);
}

/* Closes the slot of `m`, and opens another in its place: a fork, or an edited copy. */
static void replace(uint64_t *random, mirror *m, const mirror *parent)
{
    lk_slot_close(m->slot);
    mirror_set(m, &parent->params);
    if (one_in(random, 2)) {
        m->params.stream = (uint32_t)random_bits(random);
        CHECK_OK(lk_slot_fork(parent->slot, m->params.stream, &m->slot));
    } else {
        lk_sample_params edited = *lk_slot_params(parent->slot);
        m->params.temperature = edited.temperature = random_unit(random);
        CHECK_OK(lk_slot_open(&edited, &m->slot));
    }
}

static void edit(uint64_t *random, mirror *m, const mirror *other, size_t vocab)
{
    const size_t kind = random_below(random, 4);
    if (kind == 0) {
        const int32_t tokens[] = {(int32_t)random_below(random, vocab), (int32_t)vocab - 1};
        const size_t count = random_below(random, COUNT(tokens) + 1);
        CHECK_OK(lk_slot_append(m->slot, tokens, count));
        for (size_t i = 0; i < count; i++)
            mirror_append(m, tokens[i]);
    } else if (kind == 1) {
        const size_t count =
            random_below(random, m->params.history_count - m->params.prompt_count + 1);
        CHECK_OK(lk_slot_rewind(m->slot, count));
        m->params.history_count -= count;
        m->params.position -= count;
    } else if (kind == 2) {
        m->params.seed = random_below(random, 100);
        m->params.stream = (uint32_t)random_below(random, 100);
        CHECK_OK(lk_slot_seed(m->slot, m->params.seed, m->params.stream));
    } else if (m != other) {
        replace(random, m, other);
    }
}

/* Gives the rows to the slots in turn, from a random one on. */
static void step(uint64_t *random, const lk_logits *logits, mirror *mirrors,
                 const lk_sample_output *got, const lk_sample_output *want)
{
    const size_t first = random_below(random, SLOTS);
    lk_slot *slots[SLOTS];
    lk_sample_params params[SLOTS];
    for (size_t row = 0; row < logits->rows; row++) {
        slots[row] = mirrors[(first + row) % SLOTS].slot;
        params[row] = mirrors[(first + row) % SLOTS].params;
    }
    const engine *e = &engines[random_below(random, engine_count)];
    const lk_status status = lk_sample_slots(e->sampler, logits, slots, got);
    CHECK(status == LK_OK || status == LK_ERR_EMPTY, "%s", lk_last_error());
    assert_int_equal(status, lk_sample_batch(e->sampler, logits, params, logits->rows, want));
    for (size_t row = 0; row < logits->rows; row++) {
        check_same_bits(e->name, got, row, want, row);
        if (got->tokens[row] >= 0)
            mirror_append(&mirrors[(first + row) % SLOTS], got->tokens[row]);
    }
}

static void slot_case(uint64_t *random)
{
    lk_logits logits = random_logits(random, SLOTS);
    while (logits.vocab > 4000)
        logits = random_logits(random, SLOTS);
    const lk_sample_params *params = random_params(random, &logits);
    mirror *mirrors = scratch(SLOTS, sizeof *mirrors);
    for (size_t i = 0; i < SLOTS; i++) {
        lk_sample_params p = params[i % logits.rows];
        p.position = p.history_count - p.prompt_count;
        mirror_set(&mirrors[i], &p);
        CHECK_OK(lk_slot_open(&p, &mirrors[i].slot));
    }
    const lk_sample_output want = random_output(random, &logits);
    const lk_sample_output got = output_like(&want, logits.rows);
    for (size_t n = 0; n < STEPS; n++) {
        step(random, &logits, mirrors, &got, &want);
        mirror *m = &mirrors[random_below(random, SLOTS)];
        edit(random, m, &mirrors[random_below(random, SLOTS)], logits.vocab);
        for (size_t i = 0; i < SLOTS; i++)
            check_mirror(&mirrors[i]);
    }
    for (size_t i = 0; i < SLOTS; i++)
        lk_slot_close(mirrors[i].slot);
}

static void slots_behave_like_their_parameters(void **state)
{
    (void)state;
    run_cases(__func__, effort(40, 1000), slot_case);
}

/* Draws from 1,000 equal logits, so that two unrelated runs never agree. */
typedef struct run {
    int32_t tokens[8];
} run;

static run next_run(lk_slot *slot)
{
    static const float equal[1000];
    const lk_logits logits = single_row(equal, COUNT(equal));
    run result;
    for (size_t i = 0; i < COUNT(result.tokens); i++) {
        lk_sample_output out = LK_SAMPLE_OUTPUT_INIT;
        out.tokens = &result.tokens[i];
        CHECK_OK(lk_sample_slots(engines[0].sampler, &logits, &slot, &out));
    }
    return result;
}

static void unseeded_slots_differ_and_report_their_seeds(void **state)
{
    (void)state;
    lk_sample_params p = LK_SAMPLE_PARAMS_INIT;
    lk_slot *slots[3];
    CHECK_OK(lk_slot_open(&p, &slots[0]));
    CHECK_OK(lk_slot_open(&p, &slots[1]));
    p.seed = lk_slot_params(slots[0])->seed;
    assert_true(p.seed < (uint64_t)1 << 53);
    CHECK_OK(lk_slot_open(&p, &slots[2]));
    const run runs[] = {next_run(slots[0]), next_run(slots[1]), next_run(slots[2])};
    assert_memory_not_equal(&runs[0], &runs[1], sizeof(run));
    assert_memory_equal(&runs[0], &runs[2], sizeof(run));

    CHECK_OK(lk_slot_seed(slots[2], LK_SEED_RANDOM, 0));
    assert_true(lk_slot_params(slots[2])->seed < (uint64_t)1 << 53);
    assert_int_not_equal(lk_slot_params(slots[2])->seed, p.seed);
    for (size_t i = 0; i < COUNT(slots); i++)
        lk_slot_close(slots[i]);
}

static void rewinding_repeats_and_forking_diverges(void **state)
{
    (void)state;
    for (int draw = LK_DRAW_STABLE; draw <= LK_DRAW_MT19937; draw++) {
        if (draw == LK_DRAW_UNIFORM)
            continue;
        lk_sample_params p = LK_SAMPLE_PARAMS_INIT;
        p.draw = (lk_draw)draw;
        p.seed = 7;
        lk_slot *slot, *fork;
        CHECK_OK(lk_slot_open(&p, &slot));
        for (int i = 0; i < 38; i++) /* to where the Mersenne Twister refills its 312 words */
            next_run(slot);
        CHECK_OK(lk_slot_fork(slot, 1, &fork));
        const run first[] = {next_run(slot), next_run(slot)};
        CHECK_OK(lk_slot_rewind(slot, 2 * COUNT(first->tokens)));
        const run again = next_run(slot);
        lk_slot_close(slot);
        const run forked = next_run(fork);
        lk_slot_close(fork);
        assert_memory_equal(&again, &first[0], sizeof(run));
        assert_memory_not_equal(&forked, &first[0], sizeof(run));
    }
}

static void a_slot_copies_what_its_parameters_point_to(void **state)
{
    (void)state;
    struct {
        int32_t history[1], eos[1], biased[1], banned[1];
        uint32_t lengths[1];
        float biases[1];
    } lists = {{0}, {1}, {4}, {2}, {1}, {2.5F}};
    lk_sample_params p = LK_SAMPLE_PARAMS_INIT;
    p.temperature = 0;
    p.no_repeat_ngram = 1;
    p.min_length = 9;
    p.history = lists.history;
    p.eos_ids = lists.eos;
    p.history_count = p.prompt_count = p.eos_count = 1;
    p.biased = (lk_sequences){lists.biased, lists.lengths, 1};
    p.biases = lists.biases;
    p.banned = (lk_sequences){lists.banned, lists.lengths, 1};
    lk_slot *parent, *slot;
    CHECK_OK(lk_slot_open(&p, &parent));
    CHECK_OK(lk_slot_fork(parent, 0, &slot));
    lk_slot_close(parent);
    memset(&lists, 0xFF, sizeof lists);

    const lk_logits logits = single_row((const float[]){9, 8, 7, 6, 5}, 5);
    const lk_sample_output out = full_output(1, 0, 0);
    CHECK_OK(lk_sample_slots(engines[0].sampler, &logits, &slot, &out));
    assert_int_equal(out.tokens[0], 4);
    lk_slot_close(slot);
}

static void misused_slots_stay_as_they_were(void **state)
{
    (void)state;
    lk_sample_params p = LK_SAMPLE_PARAMS_INIT;
    p.history = (const int32_t[]){1, 0, 1};
    p.history_count = 3;
    p.prompt_count = 2;
    p.position = 1;
    lk_slot *slot;
    CHECK_OK(lk_slot_open(&p, &slot));
    lk_logits logits = single_row((const float[]){1, 2, 3, 4}, 2);
    logits.rows = 2;
    const lk_sample_output out = full_output(2, 0, 0);
    lk_sampler *sampler = engines[1].sampler;

    assert_int_equal(lk_slot_rewind(slot, 2), LK_ERR_ARGUMENT); /* into the prompt */
    assert_int_equal(lk_slot_append(slot, NULL, 1), LK_ERR_ARGUMENT);
    assert_int_not_equal(lk_slot_append(slot, p.history, SIZE_MAX), LK_OK);
    assert_int_equal(lk_sample_slots(sampler, &logits, NULL, &out), LK_ERR_ARGUMENT);
    assert_int_equal(lk_sample_slots(sampler, &logits, (lk_slot *[]){slot, slot}, &out),
                     LK_ERR_ARGUMENT);
    assert_int_equal(lk_slot_params(slot)->history_count, 3);
    assert_int_equal(lk_slot_params(slot)->position, 1);

    lk_slot *other;
    p.position = 0;
    CHECK_OK(lk_slot_open(&p, &other));
    assert_int_equal(lk_slot_rewind(other, 1), LK_ERR_ARGUMENT); /* to before position 0 */
    lk_slot_close(other);

    other = slot;
    p.top_p = NAN;
    assert_int_equal(lk_slot_open(&p, &other), LK_ERR_ARGUMENT);
    assert_null(other);
    other = slot;
    assert_int_equal(lk_slot_fork(NULL, 1, &other), LK_ERR_ARGUMENT);
    assert_null(other);
    lk_slot_close(other);
    lk_slot_close(slot);
}

int run_slot_tests(void)
{
    const struct CMUnitTest slots[] = {
        TEST(slots_behave_like_their_parameters),
        TEST(unseeded_slots_differ_and_report_their_seeds),
        TEST(rewinding_repeats_and_forking_diverges),
        TEST(a_slot_copies_what_its_parameters_point_to),
        TEST(misused_slots_stay_as_they_were),
    };
    return cmocka_run_group_tests(slots, NULL, NULL);
}
