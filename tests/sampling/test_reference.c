/* The library against the reference sampler, on random inputs. */
#include "inputs.h"
#include "outputs.h"

#include <math.h>

#define MAX_ROWS 6

/* Fewer outputs may take a shorter path, so each engine is also asked for the tokens alone. */
static void check_engine(const engine *e, const lk_logits *logits, const lk_sample_params *params,
                         size_t params_count, const lk_sample_output *model, const ref_row *want)
{
    const lk_sample_output bare = LK_SAMPLE_OUTPUT_INIT;
    for (int pass = 0; pass < 2; pass++) {
        const lk_sample_output out = output_like(pass ? &bare : model, logits->rows);
        const lk_status status = lk_sample_batch(e->sampler, logits, params, params_count, &out);
        CHECK(status == LK_OK || status == LK_ERR_EMPTY, "%s: %s", e->name, lk_last_error());
        bool any_empty = false;
        for (size_t row = 0; row < logits->rows; row++) {
            check_reference(e->name, &out, row, &want[row]);
            CHECK(!out.seeds || out.seeds[row] == params[row % params_count].seed,
                  "%s, row %zu: another seed is reported", e->name, row);
            any_empty |= want[row].token < 0;
        }
        CHECK(any_empty == (status == LK_ERR_EMPTY), "%s: status %d", e->name, status);
    }
}

static void check_batch(uint64_t *random, const lk_logits *logits, const lk_sample_params *params,
                        size_t params_count)
{
    ref_row want[MAX_ROWS];
    for (size_t row = 0; row < logits->rows; row++)
        want[row] = ref_sample(logits, row, &params[row % params_count]);
    const lk_sample_output model = random_output(random, logits);
    for (size_t i = 0; i < engine_count; i += 2) /* those with one thread */
        check_engine(&engines[i], logits, params, params_count, &model, want);

    engine tight = {.name = "a sampler with no room to spare"};
    CHECK_OK(lk_sampler_create(NULL, logits->vocab, &tight.sampler));
    check_engine(&tight, logits, params, params_count, &model, want);
    lk_sampler_destroy(tight.sampler);
    for (size_t row = 0; row < logits->rows; row++)
        ref_free(&want[row]);
}

static void mixed_case(uint64_t *random)
{
    const lk_logits logits = random_logits(random, MAX_ROWS);
    const lk_sample_params *params = random_params(random, &logits);
    check_batch(random, &logits, params, one_in(random, 8) ? 1 : logits.rows);
}

static void mixed_features_match_the_reference(void **state)
{
    (void)state;
    run_cases(__func__, effort(700, 30000), mixed_case);
}

/* The share, or the nearest float on either side of it. */
static float nudge(uint64_t *random, double share)
{
    const float rounded = (float)share;
    return nextafterf(rounded, PICK(random, 0, rounded, 1));
}

/* Moves a threshold to where it just keeps or just drops a token, or the uniform to the border of
 * two tokens. Random parameters almost never land there, and an approximate shortcut would err. */
static void make_close_call(uint64_t *random, ref_row *row, lk_sample_params *p)
{
    const size_t kind = random_below(random, 3);
    if (kind != 0 || p->order == LK_ORDER_RANK)
        qsort(row->kept, row->kept_count, sizeof *row->kept, ref_by_rank);
    const size_t last =
        random_below(random, one_in(random, 2) ? row->kept_count : row->kept_count / 8 + 1);
    uint64_t mass = 0;
    for (size_t i = 0; i <= last; i++)
        mass += row->kept[i].weight;
    const double share = (double)mass / (double)row->total;
    if (kind == 0) {
        p->draw = LK_DRAW_UNIFORM;
        p->uniform = one_in(random, 3) ? share : nextafter(share, PICK(random, 0, 1));
    } else if (kind == 1) {
        p->top_p = nudge(random, share);
    } else {
        p->min_p = nudge(random, (double)row->kept[last].weight * 0x1p-44);
    }
    if (kind != 0 && one_in(random, 2)) { /* draws the last token that is kept */
        p->draw = LK_DRAW_UNIFORM;
        p->order = LK_ORDER_RANK;
        p->uniform = 1;
    }
}

static void close_case(uint64_t *random)
{
    const lk_logits logits = random_logits(random, MAX_ROWS);
    lk_sample_params *params = random_params(random, &logits);
    for (size_t row = 0; row < logits.rows; row++) {
        params[row].top_p = params[row].typical_p = 1;
        params[row].min_p = 0;
        ref_row open = ref_sample(&logits, row, &params[row]);
        if (open.token >= 0)
            make_close_call(random, &open, &params[row]);
        ref_free(&open);
    }
    check_batch(random, &logits, params, logits.rows);
}

static void close_calls_match_the_reference(void **state)
{
    (void)state;
    run_cases(__func__, effort(250, 10000), close_case);
}

/* Asking for the kept tokens rules out estimates. */
static int32_t listed_token(const lk_logits *logits, const lk_sample_params *p)
{
    int32_t token;
    uint32_t count;
    lk_sample_output out = LK_SAMPLE_OUTPUT_INIT;
    out.tokens = &token;
    out.kept_counts = &count;
    CHECK_OK(lk_sample_batch(engines[engine_count - 1].sampler, logits, p, 1, &out));
    return token;
}

/* Raises one logit by bisection, to the very float at which the stable draw changes its token. */
static void turning_case(uint64_t *random)
{
    const size_t vocab = 2 + random_below(random, one_in(random, 2) ? 600 : 12000);
    const float level = PICK(random, 0, 20, -100, 3000), spread = PICK(random, 0.3F, 1, 2, 6);
    float *values = scratch(vocab, sizeof *values);
    for (size_t id = 0; id < vocab; id++)
        values[id] = level + spread * random_normal(random);
    const lk_logits logits = single_row(values, vocab);
    lk_sample_params p = LK_SAMPLE_PARAMS_INIT;
    p.seed = random_bits(random) >> 1;
    p.temperature = PICK(random, 0.7F, 1, 1.5F);
    p.top_p = PICK(random, 1, 0.5F, 0.95F, 0.9999F);
    if (one_in(random, 3)) {
        p.typical_p = PICK(random, 0.2F, 0.9F, 0.999F);
        p.top_p = 1;
    } else if (one_in(random, 2)) {
        p.min_p = PICK(random, 1e-4F, 0.02F, 0.3F);
    }

    float *moved = &values[random_below(random, vocab)], low = *moved, high = level + 90;
    const int32_t before = listed_token(&logits, &p);
    for (int turn = 0; turn < 32; turn++) {
        *moved = (low + high) / 2;
        *(listed_token(&logits, &p) == before ? &low : &high) = *moved;
    }
    for (int side = 0; side < 2; side++) {
        *moved = side ? high : low;
        check_batch(random, &logits, &p, 1);
    }
    for (; p.position < 40; p.position++) { /* and draws that are not close */
        int32_t token;
        CHECK_OK(lk_sample(engines[engine_count - 1].sampler, values, vocab, &p, &token));
        CHECK(token == listed_token(&logits, &p), "position %d", (int)p.position);
    }
}

static void turning_points_of_the_stable_draw_match_the_reference(void **state)
{
    (void)state;
    run_cases(__func__, effort(80, 3000), turning_case);
}

/* A long history that holds many of the best tokens, so that penalties may sink them all. */
static void long_history_case(uint64_t *random)
{
    const size_t vocab = 3000 + random_below(random, 9000), count = random_below(random, 3000);
    float *values = scratch(vocab, sizeof *values);
    int32_t *history = scratch(count, sizeof *history);
    for (size_t id = 0; id < vocab; id++)
        values[id] = roundf(16 * random_normal(random)) / 8;
    for (size_t i = 0; i < count; i++) {
        history[i] = (int32_t)random_below(random, vocab);
        values[history[i]] += one_in(random, 8) ? 6 : 0;
    }
    const lk_logits logits = single_row(values, vocab);
    lk_sample_params p = LK_SAMPLE_PARAMS_INIT;
    p.seed = random_bits(random) >> 1;
    p.temperature = PICK(random, 0, 1, 9);
    p.top_k = 1 + (int32_t)random_below(random, 60);
    p.repetition_penalty = PICK(random, 1, 1.1F, 2);
    p.frequency_penalty = PICK(random, 0, 0.25F, 4);
    p.history = history;
    p.history_count = count;
    p.prompt_count = random_below(random, count + 1);
    check_batch(random, &logits, &p, 1);
}

static void long_histories_match_the_reference(void **state)
{
    (void)state;
    run_cases(__func__, effort(100, 5000), long_history_case);
}

/* The largest total there is: 2^19 weights of 2^44. */
static void the_largest_mass_does_not_overflow(void **state)
{
    (void)state;
    float *values = scratch(LK_MAX_VOCAB, sizeof *values); /* all equal */
    const lk_logits logits = single_row(values, LK_MAX_VOCAB);
    lk_sample_params p = LK_SAMPLE_PARAMS_INIT;
    p.draw = LK_DRAW_UNIFORM;
    p.uniform = 1 - 0x1p-53;
    const lk_sample_output out = full_output(1, 0, 0);
    for (size_t i = 0; i < 4 * engine_count; i++) {
        p.order = (lk_order)(i & 1);
        p.top_p = i & 2 ? 0.75F : 1;
        p.typical_p = i & 1 ? 0.5F : 1;
        CHECK_OK(lk_sample_batch(engines[i / 4].sampler, &logits, &p, 1, &out));
        const uint32_t kept = i & 2 ? LK_MAX_VOCAB / 4 * 3 : LK_MAX_VOCAB;
        assert_int_equal(out.kept_counts[0], kept);
        assert_int_equal(out.tokens[0], kept - 1);
        assert_true(fabs(out.logprobs[0] + log(LK_MAX_VOCAB)) <= 4e-6);
    }
}

int run_reference_tests(void)
{
    const struct CMUnitTest reference[] = {
        TEST(mixed_features_match_the_reference),
        TEST(close_calls_match_the_reference),
        TEST(long_histories_match_the_reference),
        TEST(turning_points_of_the_stable_draw_match_the_reference),
        TEST(the_largest_mass_does_not_overflow),
    };
    return cmocka_run_group_tests(reference, NULL, NULL);
}
