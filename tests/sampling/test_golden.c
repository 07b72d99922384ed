/* The worked examples of docs/specification.md. Users store seeds and expect the same text again,
 * so a change that needs other numbers here is a breaking change. */
#include "inputs.h"
#include "outputs.h"

static const float example[] = {1, 3, -0.5F, 2.5F, -30, 2};

static lk_sample_params example_params(void)
{
    lk_sample_params p = LK_SAMPLE_PARAMS_INIT;
    p.temperature = 0.7F;
    p.seed = 42;
    return p;
}

static void check_token(const float *values, size_t vocab, const lk_sample_params *p, int32_t want)
{
    for (size_t i = 0; i < engine_count; i++) {
        int32_t token;
        CHECK_OK(lk_sample(engines[i].sampler, values, vocab, p, &token));
        CHECK(token == want, "%s, draw %d, position %d: token %d, want %d", engines[i].name,
              p->draw, (int)p->position, token, want);
    }
}

static void golden_weights(void **state)
{
    (void)state;
    static const uint64_t weights[] = {
        1010365321728, 17592186044416, 118535198976, 8612108660736, 0, 4215985975296};
    const lk_logits logits = single_row(example, COUNT(example));
    const lk_sample_params p = example_params();
    ref_row want = ref_sample(&logits, 0, &p);
    for (size_t i = 0; i < COUNT(weights); i++)
        assert_int_equal(want.kept[i].weight, weights[i]);
    const lk_sample_output out = full_output(1, 0, COUNT(example));
    CHECK_OK(lk_sample_batch(engines[0].sampler, &logits, &p, 1, &out));
    check_reference(engines[0].name, &out, 0, &want);
    ref_free(&want);
}

static void golden_filters(void **state)
{
    (void)state;
    static const struct {
        float top_p, min_p, typical_p;
        int32_t kept[4];
    } cases[] = {
        {0.9F, 0, 1, {1, 3, 5, -1}},
        {1, 0.25F, 1, {1, 3, -1, -1}},
        {1, 0, 0.25F, {3, -1, -1, -1}},
    };
    const lk_logits logits = single_row(example, COUNT(example));
    const lk_sample_output out = full_output(1, 0, 4);
    for (size_t i = 0; i < COUNT(cases); i++) {
        lk_sample_params p = example_params();
        p.top_p = cases[i].top_p;
        p.min_p = cases[i].min_p;
        p.typical_p = cases[i].typical_p;
        CHECK_OK(lk_sample_batch(engines[0].sampler, &logits, &p, 1, &out));
        assert_memory_equal(out.kept_ids, cases[i].kept, sizeof cases[i].kept);
    }
}

static void golden_draws(void **state)
{
    (void)state;
    static const struct {
        lk_draw draw;
        lk_order order;
        uint32_t stream;
        double uniform;
        const char *tokens;
    } cases[] = {
        {LK_DRAW_STABLE, LK_ORDER_ID, 0, -1, "1111115531111111"},
        {LK_DRAW_STABLE, LK_ORDER_ID, 1, -1, "5153313151311311"},
        {LK_DRAW_PHILOX, LK_ORDER_ID, 0, 0x1.39d5ep-1, "3011113111153111"},
        {LK_DRAW_PHILOX, LK_ORDER_RANK, 1, 0x1.021cd8p-3, "1133153111531313"},
        {LK_DRAW_MT19937, LK_ORDER_ID, 0, 0x1.82a3befaddcbcp-1, "3331511111013335"},
        {LK_DRAW_MT19937, LK_ORDER_RANK, 1, 0x1.7ef5bd872bfd6p-1, "3115111111313111"},
    };
    const lk_logits logits = single_row(example, COUNT(example));
    const lk_sample_output out = full_output(1, 0, 0);
    for (size_t i = 0; i < COUNT(cases); i++) {
        lk_sample_params p = example_params();
        p.draw = cases[i].draw;
        p.order = cases[i].order;
        p.stream = cases[i].stream;
        CHECK_OK(lk_sample_batch(engines[0].sampler, &logits, &p, 1, &out));
        CHECK(out.uniforms[0] == cases[i].uniform, "case %zu: uniform %a", i, out.uniforms[0]);
        for (; cases[i].tokens[p.position]; p.position++)
            check_token(example, COUNT(example), &p, cases[i].tokens[p.position] - '0');
    }
}

static void golden_large_row(void **state)
{
    (void)state;
    static const struct {
        float temperature;
        int32_t top_k;
        float top_p, min_p, typical_p;
        uint32_t kept;
        int32_t tokens[4];
    } cases[] = {
        {1, 0, 1, 0, 1, 50257, {633, 26144, 15586, 24083}},
        {0.8F, 42, 1, 0, 1, 45, {2080, 26254, 16247, 24174}},
        {0.8F, 0, 0.9F, 0, 1, 4738, {580, 26144, 15600, 24083}},
        {1.5F, 0, 1, 0.05F, 1, 11557, {633, 26144, 15586, 24069}},
        {1, 0, 1, 0, 0.5F, 3269, {580, 26144, 15586, 24064}},
        {0.7F, 1000, 0.95F, 0.02F, 0.9F, 829, {556, 26163, 15600, 24083}},
    };
    const size_t vocab = 50257;
    float *values = scratch(vocab, sizeof *values);
    for (size_t id = 0; id < vocab; id++)
        values[id] = (float)(id * 7919 % 10007) / 512 - 10;
    const lk_logits logits = single_row(values, vocab);
    const lk_sample_output out = full_output(1, 0, 0);
    for (size_t i = 0; i < COUNT(cases); i++) {
        lk_sample_params p = LK_SAMPLE_PARAMS_INIT;
        p.seed = 0x123456789ABCDEF;
        p.stream = 3;
        p.temperature = cases[i].temperature;
        p.top_k = cases[i].top_k;
        p.top_p = cases[i].top_p;
        p.min_p = cases[i].min_p;
        p.typical_p = cases[i].typical_p;
        CHECK_OK(lk_sample_batch(engines[0].sampler, &logits, &p, 1, &out));
        assert_int_equal(out.kept_counts[0], cases[i].kept);
        for (; p.position < COUNT(cases[i].tokens); p.position++)
            check_token(values, vocab, &p, cases[i].tokens[p.position]);
    }
}

int run_golden_tests(void)
{
    const struct CMUnitTest golden[] = {
        TEST(golden_weights),
        TEST(golden_filters),
        TEST(golden_draws),
        TEST(golden_large_row),
    };
    return cmocka_run_group_tests(golden, NULL, NULL);
}
