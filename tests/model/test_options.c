/* The calls of options.h, as a front end uses them. */
#include "support/check.h"

#include <logitkit/complete.h>

#include <string.h>

#define TEXT(literal) ((lk_text){literal, sizeof(literal) - 1})

static lk_options *create(lk_option_style style)
{
    lk_options *o;
    expect_ok(lk_options_create(style, &o));
    return o;
}

static void expect_refusal(lk_status status, const char *message)
{
    assert_int_equal(status, LK_ERR_ARGUMENT);
    assert_string_equal(lk_last_error(), message);
}

static void each_style_spells_names_and_messages(void **state)
{
    (void)state;
    static const char *const names[][4] = {
        {"top_p", "n_best", "ignore_settings",
         "top_p does not go with n_best; samples draws several results"},
        {"topP", "nBest", "ignoreSettings",
         "topP does not go with nBest; samples draws several results"},
        {"--top-p", "--n-best", "--ignore-setting",
         "--top-p does not go with --n-best; --samples draws several results"}};
    for (int style = LK_STYLE_SNAKE; style <= LK_STYLE_FLAG; style++) {
        lk_options *o = create((lk_option_style)style);
        const lk_option *row;
        for (size_t i = 0; (row = lk_options_row(o, i)); i++) {
            assert_ptr_equal(lk_options_find(o, row->name), row);
            assert_true(*row->placeholder && *row->help && *row->group);
            assert_null(lk_options_get(o, row->name, NULL));
        }
        assert_non_null(lk_options_find(o, names[style][2]));
        assert_null(lk_options_find(o, names[(style + 1) % 3][0]));
        expect_ok(lk_options_parse(o, names[style][0], "0.5"));
        expect_ok(lk_options_check(o, 0));
        expect_ok(lk_options_parse(o, names[style][1], "2"));
        expect_refusal(lk_options_check(o, 0), names[style][3]);
        lk_options_destroy(o);
    }
}

static void text_adds_and_typed_values_replace(void **state)
{
    (void)state;
    lk_options *o = create(LK_STYLE_SNAKE);
    size_t count;
    expect_ok(lk_options_parse(o, "ban_ids", "1, 2"));
    expect_ok(lk_options_parse(o, "ban_ids", "3"));
    assert_int_equal(lk_options_parse(o, "ban_ids", "4,x"), LK_ERR_ARGUMENT);
    const int32_t *ids = lk_options_get(o, "ban_ids", &count), want[] = {1, 2, 3};
    assert_int_equal(count, 3);
    assert_memory_equal(ids, want, sizeof want);
    expect_ok(lk_options_set(o, "ban_ids", LK_OPTION_IDS, NULL, 0));
    assert_non_null(lk_options_get(o, "ban_ids", &count));
    assert_int_equal(count, 0);

    expect_ok(lk_options_parse(o, "regex", "a"));
    expect_ok(lk_options_check_pattern(o));
    expect_refusal(lk_options_parse(o, "regex", "b"), "regex is given twice; expected just one");
    expect_ok(lk_options_set(o, "regex", LK_OPTION_TEXT, &TEXT("(a"), 1));
    assert_int_not_equal(lk_options_check_pattern(o), LK_OK);
    lk_options_destroy(o);
}

static void biases_are_pairs(void **state)
{
    (void)state;
    static const char *const bad[] = {"",     "7",    "7=",    "=1",   "-7=1",
                                      "7=1,", "7=1x", "7=inf", "7=nan"};
    lk_options *o = create(LK_STYLE_FLAG);
    expect_ok(lk_options_parse(o, "--logit-bias", "7=-1.5, 0=2"));
    for (size_t i = 0; i < sizeof bad / sizeof *bad; i++)
        assert_int_equal(lk_options_parse(o, "--logit-bias", bad[i]), LK_ERR_ARGUMENT);
    expect_ok(lk_options_parse(o, "--logit-bias", "9=-inf"));
    size_t count;
    const lk_logit_bias *got = lk_options_get(o, "--logit-bias", &count),
                        want[] = {{7, -1.5f}, {0, 2}, {9, -INFINITY}};
    assert_int_equal(count, 3);
    assert_memory_equal(got, want, sizeof want);
    lk_options_destroy(o);
}

static void a_bad_value_changes_nothing(void **state)
{
    (void)state;
    lk_options *o = create(LK_STYLE_SNAKE);
    expect_ok(lk_options_set(o, "top_p", LK_OPTION_NUMBER, &(double){0.25}, 1));
    expect_refusal(lk_options_set(o, "top_p", LK_OPTION_NUMBER, &(double){NAN}, 1),
                   "top_p is nan; expected a number from 0 to 1");
    expect_refusal(lk_options_set(o, "top_p", LK_OPTION_INTEGER, &(int64_t){1}, 1),
                   "top_p has another type or number of values");
    assert_true(*(const double *)lk_options_get(o, "top_p", NULL) == 0.25);
    expect_refusal(lk_options_set(o, "beams", LK_OPTION_INTEGER, &(int64_t){257}, 1),
                   "beams is 257; expected a whole number from 1 to 256");
    expect_refusal(lk_options_set(o, "stop", LK_OPTION_TEXTS, &TEXT("a\0b"), 1),
                   "a string in stop holds a NUL");
    expect_refusal(lk_options_parse(o, "early_stopping", "fals"),
                   "early_stopping is \"fals\"; expected false|true|never");
    expect_refusal(lk_options_parse(o, "topk", "1"), "there is no option topk");
    expect_refusal(lk_options_parse(NULL, "top_k", "1"), "options is NULL");
    assert_null(lk_options_get(o, "beams", NULL));
    expect_ok(lk_options_parse(o, "seed", "1,2"));
    expect_ok(lk_options_check(o, 2));
    expect_refusal(lk_options_check(o, 3),
                   "seed has 2 seeds for 3 prompts; expected one, or one for each");
    lk_options_destroy(o);
}

static void a_temperature_stops_choices_from_being_ranked(void **state)
{
    (void)state;
    const uint32_t guarded = LK_OPTIONS_NEED_TOKENIZER | LK_OPTIONS_GUARD_TEXT;
    lk_options *o = create(LK_STYLE_FLAG);
    assert_int_equal(lk_options_traits(o), 0);
    expect_ok(lk_options_parse(o, "--choice", "a"));
    assert_int_equal(lk_options_traits(o), guarded | LK_OPTIONS_CLASSIFY);
    expect_ok(lk_options_parse(o, "--temperature", "0"));
    assert_int_equal(lk_options_traits(o), guarded);
    lk_options_destroy(o);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_style_spells_names_and_messages),
        cmocka_unit_test(text_adds_and_typed_values_replace), cmocka_unit_test(biases_are_pairs),
        cmocka_unit_test(a_bad_value_changes_nothing),
        cmocka_unit_test(a_temperature_stops_choices_from_being_ranked)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
