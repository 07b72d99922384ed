/* Small inputs on which other samplers have gone wrong. Each runs on every engine. */
#include "inputs.h"
#include "outputs.h"

#include <math.h>

static const lk_sample_params defaults = LK_SAMPLE_PARAMS_INIT;

/* Samples a row under many seeds, and returns the set of the ids that came up. */
static uint32_t ids_drawn(const lk_logits *logits, lk_sample_params p, uint32_t flags)
{
    lk_sample_output out = LK_SAMPLE_OUTPUT_INIT;
    int32_t token;
    uint32_t got_flags, drawn = 0;
    out.tokens = &token;
    out.flags = &got_flags;
    for (p.seed = 0; p.seed < 100 * engine_count; p.seed++) {
        CHECK_OK(lk_sample_batch(engines[p.seed / 100].sampler, logits, &p, 1, &out));
        assert_int_equal(got_flags, flags);
        assert_in_range(token, 0, logits->vocab - 1);
        drawn |= 1U << token;
    }
    return drawn;
}

static void check_always(const float *values, size_t vocab, const lk_sample_params *p, int id)
{
    const lk_logits logits = single_row(values, vocab);
    assert_int_equal(ids_drawn(&logits, *p, 0), 1U << id);
}

static void nan_and_infinity_leave_the_softmax_whole(void **state)
{
    (void)state;
    const lk_logits logits = single_row((const float[]){1, NAN, 3}, 3);
    assert_int_equal(ids_drawn(&logits, defaults, LK_FLAG_NAN), 1 << 0 | 1 << 2);
    check_always((const float[]){1, INFINITY, 3}, 3, &defaults, 1);
}

static void an_empty_row_fails_alone(void **state)
{
    (void)state;
    lk_logits logits = single_row((const float[]){-INFINITY, -INFINITY, -INFINITY, 0, 5, 0}, 3);
    logits.rows = 2;
    lk_sample_params p = defaults;
    p.top_p = 0.9F;
    for (size_t i = 0; i < engine_count; i++) {
        const lk_sample_output out = full_output(2, 0, 0);
        assert_int_equal(lk_sample_batch(engines[i].sampler, &logits, &p, 1, &out), LK_ERR_EMPTY);
        assert_int_equal(out.tokens[0], -1);
        assert_int_equal(out.statuses[0], LK_ERR_EMPTY);
        assert_int_equal(out.tokens[1], 1);
        assert_int_equal(out.statuses[1], LK_OK);
        assert_int_equal(lk_sample(engines[i].sampler, logits.data, 3, &p, &out.tokens[1]),
                         LK_ERR_EMPTY);
        assert_int_equal(out.tokens[1], -1);
    }
}

static void a_uniform_of_0_or_1_draws_no_banned_token(void **state)
{
    (void)state;
    lk_sample_params p = defaults;
    p.draw = LK_DRAW_UNIFORM;
    for (int i = 0; i < 4; i++) {
        p.uniform = i & 1;
        p.order = (lk_order)(i >> 1);
        check_always((const float[]){-INFINITY, 0, -INFINITY}, 3, &p, 1);
    }
}

static void a_tiny_temperature_does_not_overflow(void **state)
{
    (void)state;
    lk_logits logits = single_row(NULL, 3);
    logits.data = (const uint16_t[]){0x4900, 0x4A00, 0x4980}; /* 10, 12, 11 */
    logits.type = LK_TYPE_F16;
    lk_sample_params p = defaults;
    p.temperature = 1e-4F;
    assert_int_equal(ids_drawn(&logits, p, 0), 1 << 1);
}

static void a_tiny_top_p_keeps_one_token(void **state)
{
    (void)state;
    lk_sample_params p = defaults;
    p.top_p = 1e-8F;
    check_always((const float[]){1, 3, 2}, 3, &p, 1);
}

static void top_p_keeps_the_crossing_token_and_renormalises(void **state)
{
    (void)state;
    const lk_logits logits = single_row((const float[]){logf(0.45F), logf(0.35F), logf(0.2F)}, 3);
    lk_sample_params p = defaults;
    p.top_p = 0.6F;
    assert_int_equal(ids_drawn(&logits, p, 0), 1 << 0 | 1 << 1);
    for (size_t i = 0; i < engine_count; i++) {
        const lk_sample_output out = full_output(1, 0, 3);
        CHECK_OK(lk_sample_batch(engines[i].sampler, &logits, &p, 1, &out));
        assert_memory_equal(out.kept_ids, ((const int32_t[]){0, 1, -1}), 3 * sizeof(int32_t));
        assert_true(fabs(out.kept_probs[0] - 0.5625) < 1e-6);
        assert_true(fabs(out.kept_probs[1] - 0.4375) < 1e-6);
    }
}

static void top_k_runs_before_top_p(void **state)
{
    (void)state;
    lk_sample_params p = defaults;
    p.top_k = 2;
    p.top_p = 0.5F;
    check_always((const float[]){logf(0.35F), logf(0.3F), logf(0.2F), logf(0.15F)}, 4, &p, 0);
}

static void a_long_faint_tail_keeps_its_mass(void **state)
{
    (void)state;
    const size_t tail = 150000;
    float *values = scratch(tail + 1, sizeof *values);
    for (size_t i = 0; i <= tail; i++)
        values[i] = i ? -16.1F : 0;
    const lk_logits logits = single_row(values, tail + 1);
    lk_sample_params p = defaults;
    p.top_p = 0.995F;
    const double faint = exp((double)values[1]);
    const double want = 1 + (p.top_p * (1 + (double)tail * faint) - 1) / faint; /* about 100,000 */
    for (size_t i = 0; i < engine_count; i++) {
        const lk_sample_output out = full_output(1, 0, 0);
        CHECK_OK(lk_sample_batch(engines[i].sampler, &logits, &p, 1, &out));
        CHECK(fabs(out.kept_counts[0] - want) < 2, "%u kept, want %.0f", out.kept_counts[0], want);
    }
}

static void the_batch_row_stays_out_of_the_random_stream(void **state)
{
    (void)state;
    static const float equal[4 * 100];
    lk_logits logits = single_row(equal, 100);
    logits.rows = 4;
    const lk_sample_output out = full_output(4, 0, 0);
    for (size_t i = 0; i < 2 * engine_count; i++) {
        lk_sampler *sampler = engines[i / 2].sampler;
        lk_sample_params p[4] = {defaults, defaults, defaults, defaults};
        for (size_t row = 0; row < 4; row++)
            p[row].seed = i % 2 ? 4 - row : 1 + row;
        CHECK_OK(lk_sample_batch(sampler, &logits, p, 4, &out));
        for (size_t row = 0; row < 4; row++) {
            int32_t alone;
            CHECK_OK(lk_sample(sampler, equal, 100, &p[row], &alone));
            assert_int_equal(out.tokens[row], alone);
        }
        assert_int_not_equal(out.tokens[0], out.tokens[3]);
    }
}

static void greedy_rows_are_penalised_whatever_the_sign(void **state)
{
    (void)state;
    lk_sample_params p = defaults;
    p.temperature = 0;
    p.history = (const int32_t[]){0, 2};
    p.history_count = 1;
    p.repetition_penalty = 1.5F;
    check_always((const float[]){-1, -1.2F}, 2, &p, 1);
    p.history_count = 2;
    p.repetition_penalty = 2;
    check_always((const float[]){4, 3, 0}, 3, &p, 1);
}

int run_fault_tests(void)
{
    const struct CMUnitTest faults[] = {
        TEST(nan_and_infinity_leave_the_softmax_whole),
        TEST(an_empty_row_fails_alone),
        TEST(a_uniform_of_0_or_1_draws_no_banned_token),
        TEST(a_tiny_temperature_does_not_overflow),
        TEST(a_tiny_top_p_keeps_one_token),
        TEST(top_p_keeps_the_crossing_token_and_renormalises),
        TEST(top_k_runs_before_top_p),
        TEST(a_long_faint_tail_keeps_its_mass),
        TEST(the_batch_row_stays_out_of_the_random_stream),
        TEST(greedy_rows_are_penalised_whatever_the_sign),
    };
    return cmocka_run_group_tests(faults, NULL, NULL);
}
