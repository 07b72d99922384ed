/* What drafting asks of a guard: the text that it forces, and rolling back. */
#include "guard/harness.h"

#define CACHE (64 << 20)

static void take_text(lk_guard_state *state, const char *text)
{
    for (; *text; text++)
        expect_ok(lk_guard_advance(state, (uint8_t)*text));
}

static void expect_forced(lk_guard_state *state, size_t capacity, const char *want)
{
    char text[64] = "";
    size_t size;
    expect_ok(lk_guard_forced_text(state, text, capacity, &size));
    assert_int_equal(size, strlen(want));
    assert_string_equal(text, want);
}

static void test_forced_text(void **unused)
{
    static const char *const cases[][3] = {
        /* the pattern, the text so far, and what must follow */
        {"name: [a-z]+", "", "name: "},
        {"(abc|abd)e", "", "ab"},
        {"(abc|abd)e", "abd", "e"},
        {"ab(cd)?", "a", "b"},
        {"ab(cd)?", "ab", ""},
        {"[éè]", "", "\xc3"},
        {"(ab){900}", "a", "bababababa"},
    };
    (void)unused;
    tokens *t = index_tokens(new_tokens(1, NULL), 0);
    for (size_t i = 0; i < COUNT(cases); i++) {
        lk_guard *guard = must_regex(t, cases[i][0], i % 2 * CACHE);
        lk_guard_state *state = must_start(t, guard, 5000);
        take_text(state, cases[i][1]);
        expect_forced(state, 10, cases[i][2]);
        expect_forced(state, 10, cases[i][2]); /* it has not moved */
        lk_guard_release(state);
        lk_guard_destroy(guard);
    }
    free_tokens(t);
}

static void test_forced_text_of_a_schema_beside_a_list(void **unused)
{
    (void)unused;
    tokens *t = index_tokens(new_tokens(1, NULL), LK_VOCABULARY_DROPS_SPACE);
    lk_guard *guards[2];
    expect_ok(lk_guard_from_ids(LK_MASK_BAN, (int32_t[]){'z'}, 1, &guards[0]));
    expect_ok(lk_guard_from_schema(t->vocabulary, text_of("{\"const\":{\"name\":true}}"), NULL,
                                   &guards[1]));
    const lk_guard_params params = {sizeof params, guards, 2, t->count, 99, NULL, 0, 0};
    lk_guard_state *state;
    expect_ok(lk_guard_start(&params, &state));
    expect_forced(state, 60, ""); /* a space may come first */
    take_text(state, " ");
    expect_forced(state, 60, "{");
    take_text(state, "{\"");
    expect_forced(state, 60, "name\"");
    lk_guard_release(state);
    lk_guard_destroy(guards[0]);
    lk_guard_destroy(guards[1]);
    free_tokens(t);
}

/* One state guesses ahead and takes some guesses back; the other takes only what stays. */
static void test_rollback_equals_never_having_gone(void **unused)
{
    enum { BUDGET = 60, GUESSES = 5 };
    (void)unused;
    tokens *t = new_tokens(
        0, (const char *[]){"{", "}", "[", "]", "\"", ":", ",", "1", "a", "b", "\":", ",\"", NULL});
    lk_text_guard_params params = LK_TEXT_GUARD_PARAMS_INIT;
    params.cache_bytes = 0;
    lk_guard *guard;
    expect_ok(lk_guard_from_schema(
        index_tokens(t, 0)->vocabulary,
        text_of("{\"type\":\"object\",\"propertyNames\":{\"maxLength\":2}}"), &params, &guard));
    for (uint64_t round = 0, seed = 5; round < rounds(30); round++) {
        lk_guard_state *drafting = must_start(t, guard, BUDGET),
                       *plain = must_start(t, guard, BUDGET);
        expect_ok(lk_guard_reserve_rollback(drafting, GUESSES));
        for (size_t left = BUDGET; !lk_guard_may_end(plain);) {
            uint32_t masks[GUESSES] = {0}, mask = 0;
            size_t guesses[GUESSES], count = 0;
            for (; count < GUESSES && count < left && !lk_guard_may_end(drafting); count++) {
                expect_ok(lk_guard_fill(drafting, &masks[count]));
                guesses[count] = pick(&masks[count], t->count, &seed);
                expect_ok(lk_guard_advance(drafting, (int32_t)guesses[count]));
            }
            const size_t kept = random_below(&seed, count + 1);
            expect_ok(lk_guard_rollback(drafting, count - kept));
            for (size_t i = 0; i < kept; i++, left--) {
                expect_ok(lk_guard_fill(plain, &mask));
                assert_int_equal(mask, masks[i]);
                expect_ok(lk_guard_advance(plain, (int32_t)guesses[i]));
            }
            assert_int_equal(lk_guard_may_end(drafting), lk_guard_may_end(plain));
        }
        lk_guard_release(drafting);
        lk_guard_release(plain);
    }
    lk_guard_destroy(guard);
    free_tokens(t);
}

static void test_rollback_goes_only_as_far_as_reserved(void **unused)
{
    (void)unused;
    tokens *t = index_tokens(new_tokens(1, NULL), 0);
    lk_guard *guard = must_regex(t, "abcde", CACHE);
    lk_guard_state *state = must_start(t, guard, 5), *copy;
    take_text(state, "a");
    expect_error(lk_guard_rollback(state, 1), LK_ERR_ARGUMENT, "remembers 0");
    expect_ok(lk_guard_reserve_rollback(state, 2));
    take_text(state, "bcde");
    expect_ok(lk_guard_fork(state, &copy));
    expect_error(lk_guard_rollback(copy, 1), LK_ERR_ARGUMENT, "remembers 0");
    expect_error(lk_guard_rollback(state, 3), LK_ERR_ARGUMENT, "remembers 2");
    expect_ok(lk_guard_rollback(state, 2));
    expect_forced(state, 9, "de");
    take_text(state, "de"); /* the spent budget is back */
    assert_true(lk_guard_may_end(state) && lk_guard_may_end(copy));
    lk_guard_release(copy);
    lk_guard_release(state);
    lk_guard_destroy(guard);
    free_tokens(t);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_forced_text),
        cmocka_unit_test(test_forced_text_of_a_schema_beside_a_list),
        cmocka_unit_test(test_rollback_equals_never_having_gone),
        cmocka_unit_test(test_rollback_goes_only_as_far_as_reserved),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
