/* Bad arguments, the seeds that calls pick for themselves, and structs from older programs. */
#include "inputs.h"
#include "outputs.h"

#include <math.h>
#include <string.h>

static const lk_sample_params defaults = LK_SAMPLE_PARAMS_INIT;
static const float three_rows[] = {0, 99, 0, 0, 99, 0, 0, 0, 99};

static void check_refusal(lk_status status, const char *name)
{
    CHECK(status == LK_ERR_ARGUMENT || status == LK_ERR_LIMIT, "bad %s: status %d", name, status);
    CHECK(strstr(lk_last_error(), name), "\"%s\" does not name %s", lk_last_error(), name);
    lk_set_error("no error");
}

/* Every entry point refuses the parameters by name, and in a batch only their row fails. */
static void check_bad_params(const lk_sample_params *p, const char *name)
{
    check_refusal(lk_sample_params_check(p), name);
    lk_slot *slot;
    check_refusal(lk_slot_open(p, &slot), name);
    int32_t token = 0;
    check_refusal(lk_sample(engines[0].sampler, three_rows, 3, p, &token), name);
    assert_int_equal(token, -1);

    lk_logits logits = single_row(three_rows, 3);
    logits.rows = 3;
    const lk_sample_params batch[] = {defaults, *p, defaults};
    const lk_sample_output out = full_output(3, 1, 1);
    check_refusal(lk_sample_batch(engines[1].sampler, &logits, batch, 3, &out), name);
    assert_memory_equal(out.tokens, ((const int32_t[]){1, -1, 2}), 3 * sizeof(int32_t));
    assert_memory_equal(out.top_ids, out.tokens, 3 * sizeof(int32_t));
    assert_true(!out.statuses[0] && out.statuses[1] && !out.statuses[2]);
    assert_true(out.logprobs[1] == -INFINITY && !out.kept_counts[1] && out.kept_ids[1] == -1);
}

#define BAD_PARAMS(name, ...)          \
    do {                               \
        lk_sample_params p = defaults; \
        __VA_ARGS__;                   \
        check_bad_params(&p, name);    \
    } while (0)
#define BAD_FIELD(field, value) BAD_PARAMS(#field, p.field = (value))

static void bad_numbers_are_refused(void **state)
{
    (void)state;
    static const float bad_shares[] = {NAN, -1e-30F, 1.0000001F, INFINITY};
    for (size_t i = 0; i < COUNT(bad_shares); i++) {
        BAD_FIELD(top_p, bad_shares[i]);
        BAD_FIELD(min_p, bad_shares[i]);
        BAD_FIELD(typical_p, bad_shares[i]);
        BAD_PARAMS("uniform", p.draw = LK_DRAW_UNIFORM, p.uniform = bad_shares[i]);
    }
    BAD_PARAMS("top_p", p.temperature = 0, p.top_p = NAN);
    BAD_FIELD(temperature, NAN);
    BAD_FIELD(min_keep, 0);
    BAD_FIELD(repetition_penalty, NAN);
    BAD_FIELD(repetition_penalty, 0);
    BAD_FIELD(repetition_penalty, -1);
    BAD_FIELD(frequency_penalty, NAN);
    BAD_FIELD(presence_penalty, NAN);
    BAD_FIELD(repetition_penalty, INFINITY);
    BAD_FIELD(frequency_penalty, INFINITY);
    BAD_FIELD(presence_penalty, -INFINITY);
    BAD_FIELD(no_repeat_ngram, -1);
    BAD_FIELD(draw, (lk_draw)4);
    BAD_FIELD(order, (lk_order)2);
    BAD_PARAMS("position", p.draw = LK_DRAW_MT19937, p.position = LK_MAX_HISTORY + 1);
}

static void bad_lists_are_refused(void **state)
{
    (void)state;
    static const int32_t ids[] = {1};
    static const uint32_t one[] = {1}, none[] = {0}, endless[] = {UINT32_MAX};
    static const float nan[] = {NAN};
    BAD_PARAMS("history", p.history_count = 1);
    BAD_PARAMS("history", p.history = ids, p.history_count = LK_MAX_HISTORY + 1);
    BAD_FIELD(prompt_count, 1);
    BAD_PARAMS("eos", p.eos_count = 1);
    BAD_FIELD(banned, ((lk_sequences){NULL, one, 1}));
    BAD_FIELD(banned, ((lk_sequences){ids, NULL, 1}));
    BAD_FIELD(banned, ((lk_sequences){ids, none, 1}));
    BAD_FIELD(banned, ((lk_sequences){ids, endless, 1}));
    BAD_PARAMS("bias", p.biased = (lk_sequences){ids, one, 1});
    BAD_PARAMS("bias", p.biased = (lk_sequences){ids, one, 1}, p.biases = nan);
}

static void check_bad_logits(const lk_logits *logits, const char *name)
{
    const lk_sample_output out = full_output(3, 0, 0);
    const lk_topk_output top = LK_TOPK_OUTPUT_INIT;
    check_refusal(lk_sample_batch(engines[0].sampler, logits, &defaults, 1, &out), name);
    check_refusal(lk_topk(engines[0].sampler, logits, &top), name);
}

#define BAD_LOGITS(name, ...)                    \
    do {                                         \
        lk_logits l = single_row(three_rows, 3); \
        l.rows = 3;                              \
        __VA_ARGS__;                             \
        check_bad_logits(&l, name);              \
    } while (0)

static void bad_logits_are_refused(void **state)
{
    (void)state;
    static const uint32_t masks[4];
    static const int32_t repeated[] = {0, 1, 2, 2, 0, 2, 0, 1, 2};
    BAD_LOGITS("size", l.size = 0);
    BAD_LOGITS("data", l.data = NULL);
    BAD_LOGITS("vocab", l.vocab = 0);
    BAD_LOGITS("vocab", l.vocab = LK_MAX_VOCAB + 1);
    BAD_LOGITS("stride", l.stride = 2);
    BAD_LOGITS("type", l.type = LK_TYPE_Q4_K);
    BAD_LOGITS("stride", l.bias = three_rows, l.bias_stride = 2);
    BAD_LOGITS("stride", l.vocab = 33, l.masks = masks, l.mask_stride = 1);
    BAD_LOGITS("mode", l.masks = masks, l.mask_mode = (lk_mask_mode)3);
    BAD_LOGITS("id", l.ids = repeated, l.candidates = 3);
}

static void bad_calls_are_refused(void **state)
{
    (void)state;
    lk_sampler *sampler = engines[0].sampler;
    check_refusal(lk_sampler_create(NULL, 0, &sampler), "vocab");
    assert_null(sampler);
    check_refusal(lk_sampler_create(NULL, LK_MAX_VOCAB + 1, &sampler), "vocab");
    lk_sampler_destroy(NULL);
    CHECK_OK(lk_sampler_create(NULL, 3, &sampler));

    int32_t token;
    check_refusal(lk_sample(sampler, three_rows, 4, &defaults, &token), "vocab");
    assert_int_equal(lk_sample(NULL, three_rows, 3, &defaults, &token), LK_ERR_ARGUMENT);
    assert_int_equal(lk_sample(sampler, NULL, 3, &defaults, &token), LK_ERR_ARGUMENT);
    assert_int_equal(lk_sample(sampler, three_rows, 3, &defaults, NULL), LK_ERR_ARGUMENT);

    lk_logits logits = single_row(three_rows, 3);
    logits.rows = 3;
    const lk_sample_params two[] = {defaults, defaults};
    lk_sample_output out = full_output(3, 0, 0);
    check_refusal(lk_sample_batch(sampler, &logits, two, 2, &out), "params");
    assert_int_equal(lk_sample_batch(sampler, NULL, two, 1, &out), LK_ERR_ARGUMENT);
    assert_int_equal(lk_sample_batch(sampler, &logits, two, 1, NULL), LK_ERR_ARGUMENT);
    out.top_count = LK_MAX_TOP + 1;
    check_refusal(lk_sample_batch(sampler, &logits, two, 1, &out), "top_count");
    out = (lk_sample_output)LK_SAMPLE_OUTPUT_INIT;
    check_refusal(lk_sample_batch(sampler, &logits, two, 1, &out), "tokens");

    lk_topk_output top = LK_TOPK_OUTPUT_INIT;
    assert_int_equal(lk_topk(sampler, &logits, NULL), LK_ERR_ARGUMENT);
    top.k = 0;
    check_refusal(lk_topk(sampler, &logits, &top), "k");
    top.k = LK_MAX_TOP + 1;
    check_refusal(lk_topk(sampler, &logits, &top), "k");
    lk_sampler_destroy(sampler);
}

static void unseeded_rows_report_seeds_that_repeat_them(void **state)
{
    (void)state;
    static const float equal[3 * 1000];
    lk_logits logits = single_row(equal, 1000);
    logits.rows = 3;
    lk_sample_params p[] = {defaults, defaults, defaults};
    p[2].temperature = 0;
    const lk_sample_output first = full_output(3, 0, 0), again = full_output(3, 0, 0);
    CHECK_OK(lk_sample_batch(engines[1].sampler, &logits, p, 3, &first));
    assert_true(first.seeds[0] < (uint64_t)1 << 53 && first.seeds[1] < (uint64_t)1 << 53);
    assert_int_not_equal(first.seeds[0], first.seeds[1]);
    assert_int_equal(first.seeds[2], LK_SEED_RANDOM);
    for (size_t row = 0; row < 3; row++)
        p[row].seed = first.seeds[row];
    CHECK_OK(lk_sample_batch(engines[0].sampler, &logits, p, 3, &again));
    for (size_t row = 0; row < 3; row++)
        check_same_bits("with the reported seed", &again, row, &first, row);
}

/* An array of structs as a program would pass it that knew only their first `size` bytes. */
static void *shortened(const void *structs, size_t count, size_t full_size, size_t size)
{
    char *out = scratch(count, size);
    for (size_t i = 0; i < count; i++) {
        memcpy(out + i * size, (const char *)structs + i * full_size, size);
        memcpy(out + i * size, &size, sizeof size);
    }
    return out;
}

static void short_struct_case(uint64_t *random)
{
    static const size_t sizes[] = {
        offsetof(lk_sample_params, position), offsetof(lk_sample_params, history),
        offsetof(lk_sample_params, biased), offsetof(lk_sample_params, draw),
        offsetof(lk_sample_params, subsequence)};
    const size_t size = sizes[random_below(random, COUNT(sizes))];
    lk_logits logits = random_logits(random, 4);
    while (logits.type != LK_TYPE_F32) /* the fields that are cut off must hold their defaults */
        logits = random_logits(random, 4);
    logits.mask_mode = LK_MASK_ALLOW;
    const lk_sample_params *params = random_params(random, &logits);
    const lk_sample_params *old = shortened(params, logits.rows, sizeof *params, size);

    lk_sample_output out = LK_SAMPLE_OUTPUT_INIT;
    out = output_like(&out, logits.rows);
    lk_sample_batch(
        engines[1].sampler, shortened(&logits, 1, sizeof logits, offsetof(lk_logits, mask_mode)),
        old, logits.rows, shortened(&out, 1, sizeof out, offsetof(lk_sample_output, statuses)));
    for (size_t row = 0; row < logits.rows; row++) {
        lk_sample_params p = defaults;
        memcpy(&p, &params[row], size);
        ref_row want = ref_sample(&logits, row, &p);
        check_reference("short structs", &out, row, &want);
        ref_free(&want);
    }

    lk_slot *slot;
    CHECK_OK(lk_slot_open(old, &slot));
    assert_int_equal(lk_slot_params(slot)->seed, params->seed);
    assert_int_equal(lk_slot_params(slot)->subsequence, LK_SUBSEQUENCE_PER_DRAW);
    lk_slot_close(slot);

    lk_topk_output top = LK_TOPK_OUTPUT_INIT;
    top.ids = scratch(logits.rows * top.k, sizeof *top.ids);
    CHECK_OK(lk_topk(engines[0].sampler, &logits,
                     shortened(&top, 1, sizeof top, offsetof(lk_topk_output, values))));
}

static void fields_past_a_short_struct_take_their_defaults(void **state)
{
    (void)state;
    run_cases(__func__, effort(60, 1000), short_struct_case);
}

int run_argument_tests(void)
{
    const struct CMUnitTest arguments[] = {
        TEST(bad_numbers_are_refused),
        TEST(bad_lists_are_refused),
        TEST(bad_logits_are_refused),
        TEST(bad_calls_are_refused),
        TEST(unseeded_rows_report_seeds_that_repeat_them),
        TEST(fields_past_a_short_struct_take_their_defaults),
    };
    return cmocka_run_group_tests(arguments, NULL, NULL);
}
