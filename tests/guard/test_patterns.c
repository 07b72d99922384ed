/* Regex syntax, choices, messages and limits. */
#include "guard/harness.h"

#include "guard/state.h"

#include <utf8proc.h>
#ifdef __GLIBC__
#include <malloc.h>
#endif

#define CACHE (64 << 20)

static int set_up(void **bytes)
{
    *bytes = index_tokens(new_tokens(1, NULL), 0);
    return 0;
}

static int tear_down(void **bytes)
{
    free_tokens(*bytes);
    return 0;
}

/* The two libraries may follow different versions of Unicode, so unassigned codes are left out. */
static void test_classes_equal_pcre2(void **bytes)
{
    static const char *const classes[] = {".",
                                          "(?s).",
                                          "\\w",
                                          "\\D",
                                          "\\s",
                                          "\\p{Lu}",
                                          "[^\\pL\\p{Nd}]",
                                          "\\P{S}",
                                          "(?i)[a-zé]",
                                          "(?i)[^σж]",
                                          "[\\a\\e\\b]",
                                          "[\\x{7ff}-\\x{10000}]"};
    const oracle unassigned = open_oracle("\\p{Cn}");
    for (size_t i = 0; i < COUNT(classes); i++) {
        const oracle o = open_oracle(classes[i]);
        lk_guard *guard = must_regex(*bytes, classes[i], CACHE);
        lk_guard_state *start = must_start(*bytes, guard, 100);
        for (int32_t code = 0; code <= 0x10ffff;
             code += code < 0x2200 || getenv("LK_FULL") ? 1 : 97) {
            char text[4];
            const size_t size = (size_t)utf8proc_encode_char(code, (uint8_t *)text);
            if (utf8proc_category(code) != UTF8PROC_CATEGORY_CN &&
                !matches(unassigned, text, size, 0) &&
                accepts(start, (lk_text){text, size}) != matches(o, text, size, 0))
                FAIL("%s differs at U+%04X", classes[i], (unsigned)code);
        }
        lk_guard_release(start);
        lk_guard_destroy(guard);
        close_oracle(o);
    }
    close_oracle(unassigned);
}

static void test_other_syntax(void **bytes)
{
    static const char *const cases[][3] = {
        /* the pattern, a match, and none */
        {"\\u20ac\\u{1F600}\\ud83d\\ude00\\U0001F600", "€😀😀😀", "€"},
        {"(?<x>a)(?P<y>b)", "ab", "a"},
        {"a{,2}", "aa", "aaa"},
        {"a{x}{", "a{x}{", "a"},
        {"[\\w-.]+", "a-.", "/"},
        {"(?i)a(?-i)b", "Ab", "AB"},
        {"\\Aa\\.\\z", "a.", "ab"},
        {"", "", "a"},
        /* Pydantic's Decimal, without and with max_digits and decimal_places. */
        {"^(?!^[-+.]*$)[+-]?0*\\d*\\.?\\d*$", "-.5", "-."},
        {"^(?!^[-+.]*$)[+-]?0*(?:\\d{0,3}|(?=[\\d.]{1,6}0*$)\\d{0,3}\\.\\d{0,2}0*$)", "123.450",
         "1.234"},
        /* zod's e-mail address and host name. */
        {"^(?!\\.)(?!.*\\.\\.)([A-Za-z0-9_'+\\-\\.]*)[A-Za-z0-9_+-]@([A-Za-z0-9][A-Za-z0-9\\-]*\\.)"
         "+[A-Za-z]{2,}$",
         "a.b@c.de", "a..b@c.de"},
        {"^(?=.{1,253}\\.?$)[a-z0-9](?:[a-z0-9-]{0,61}[a-z0-9])?(?:\\.[a-z0-9](?:[-0-9a-z]{0,61}[0-"
         "9a-z])?)*\\.?$",
         "a-b.c.", "a-.c"},
        {"(?s).*", "\xf4\x8f\xbf\xbf", "\xf4\x90\x80\x80"},
        {"(?s).*", "\xc2\x80", "\xc0\x80"},
        {"(?s).*", "\xed\x9f\xbf", "\xed\xa0\x80"},
        {"(?s).*", "\xe0\xa0\x80", "\xe0\x9f\xbf"},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        lk_guard *guard = must_regex(*bytes, cases[i][0], CACHE);
        lk_guard_state *start = must_start(*bytes, guard, 100);
        if (!accepts(start, text_of(cases[i][1])) || accepts(start, text_of(cases[i][2])))
            FAIL("%s is misread", cases[i][0]);
        lk_guard_release(start);
        lk_guard_destroy(guard);
    }
}

static void test_refusals(void **bytes)
{
    static const struct {
        const char *pattern;
        lk_status status;
        const char *words;
    } cases[] = {
        {"(?<!ab)c", LK_ERR_UNSUPPORTED, "lookbehind for anything but one character"},
        {"(a)\\1", LK_ERR_UNSUPPORTED, "backreference"},
        {"a++", LK_ERR_UNSUPPORTED, "possessive"},
        {"a{,}", LK_ERR_UNSUPPORTED, "minimum"},
        {"(?>a)", LK_ERR_UNSUPPORTED, "atomic"},
        {"(?m)a", LK_ERR_UNSUPPORTED, "(?m)"},
        {"[[:alpha:]]", LK_ERR_UNSUPPORTED, "POSIX"},
        {"\\p{Greek}", LK_ERR_UNSUPPORTED, "Greek"},
        {"\\Qa", LK_ERR_UNSUPPORTED, "\\Q"},
        {"(a", LK_ERR_FORMAT, "( without"},
        {"(?i", LK_ERR_FORMAT, "kind of group"},
        {"a)", LK_ERR_FORMAT, ") without"},
        {"[a-", LK_ERR_FORMAT, "[ without"},
        {"[b-a]", LK_ERR_FORMAT, "backwards"},
        {"a**", LK_ERR_FORMAT, "nothing to repeat"},
        {"a{3,2}", LK_ERR_FORMAT, "minimum"},
        {"a\\", LK_ERR_FORMAT, "backslash"},
        {"\\x{110000}", LK_ERR_FORMAT, "U+10FFFF"},
        {"\xff", LK_ERR_FORMAT, "UTF-8"},
        {"a^b", LK_ERR_EMPTY, "no text"},
        {"[^\\s\\S]", LK_ERR_EMPTY, "no text"},
        {"\\ud800", LK_ERR_EMPTY, "no text"},
        {"((a{1000}){1000}){1000}", LK_ERR_LIMIT, "too large"},
        {"a{99999999999999999999}", LK_ERR_LIMIT, "too large"},
        {"(?!.*a.{30}$).*", LK_ERR_LIMIT, "too large"},
        {"a(?=b)", LK_ERR_EMPTY, "no text"},
    };
    lk_guard *guard;
    for (size_t i = 0; i < COUNT(cases); i++) {
        expect_error(try_regex(*bytes, cases[i].pattern, CACHE, &guard), cases[i].status,
                     cases[i].words);
        assert_null(guard);
    }
    char *pattern = must_alloc(100002, 1);
    expect_error(try_regex(*bytes, memset(pattern, '(', 100000), CACHE, &guard), LK_ERR_LIMIT,
                 "100 deep");
    expect_error(try_regex(*bytes, memset(pattern, 'a', 100001), CACHE, &guard), LK_ERR_LIMIT,
                 "100001 bytes");
    for (size_t i = 0; i < 100001; i++)
        pattern[i] = (char)(i < 99999 ? "\\pL"[i % 3] : 0);
    expect_error(try_regex(*bytes, pattern, CACHE, &guard), LK_ERR_LIMIT, "ranges");
    free(pattern);
}

static void test_any_pattern_gets_a_guard_or_a_message(void **bytes)
{
    static const char marks[] = "()[]{}\\^$|?*+-,.:<>P012axuid";
    uint64_t seed = 3;
    for (size_t round = 0; round < rounds(5000); round++) {
        const size_t size = 1 + random_below(&seed, 9);
        char *pattern = must_alloc(size, 1); /* with no NUL to hide an overrun */
        for (size_t i = 0; i < size; i++)
            pattern[i] = marks[random_below(&seed, sizeof marks)];
        lk_guard *guard;
        lk_set_error("%s", "");
        const lk_vocabulary *vocabulary = ((const tokens *)*bytes)->vocabulary;
        if (lk_guard_from_regex(vocabulary, (lk_text){pattern, size}, NULL, &guard) != LK_OK)
            assert_true(!guard && *lk_last_error());
        lk_guard_destroy(guard);
        free(pattern);
    }
}

/* `want` ends with -1. */
static void expect_allowed(lk_guard_state *state, const int *want)
{
    uint32_t mask[LK_MASK_WORDS(MAX_TOKENS)] = {0}, wanted[LK_MASK_WORDS(MAX_TOKENS)] = {0};
    for (; *want >= 0; want++)
        wanted[*want / 32] |= 1u << *want % 32;
    expect_ok(lk_guard_fill(state, mask));
    assert_memory_equal(mask, wanted, sizeof mask);
}

static void test_split_character_and_shorter_match(void **bytes)
{
    lk_guard *guard = must_regex(*bytes, "€ab?", CACHE);
    lk_guard_state *state = must_start(*bytes, guard, 100);
    for (const char *byte = "€a"; *byte; byte++) {
        expect_allowed(state, (int[]){(uint8_t)*byte, -1});
        expect_ok(lk_guard_advance(state, (uint8_t)*byte));
    }
    expect_allowed(state, (int[]){'b', 256, -1});
    expect_error(lk_guard_advance(state, 'c'), LK_ERR_ARGUMENT, "does not allow token 99");
    lk_guard_release(state);
    lk_guard_destroy(guard);
}

static void test_vocabulary_that_cannot_spell(void **unused)
{
    (void)unused;
    tokens *t = index_tokens(new_tokens(0, (const char *[]){"ab", "c", NULL}), 0);
    lk_guard *guard;
    expect_error(try_regex(t, "c\\{ab", CACHE, &guard), LK_ERR_EMPTY, "'{' (U+007B)");
    expect_error(try_regex(t, "c+€", CACHE, &guard), LK_ERR_EMPTY, "'€' (U+20AC)");
    expect_error(try_regex(t, "\\n", CACHE, &guard), LK_ERR_EMPTY, "character (U+000A)");
    expect_error(try_regex(t, "ba", CACHE, &guard), LK_ERR_EMPTY, "cannot spell");
    guard = must_regex(t, "(ab){3}", CACHE);
    lk_guard_state *state;
    expect_error(try_start(t, guard, 2, &state), LK_ERR_EMPTY, "needs 3 tokens");
    lk_guard_destroy(guard);
    free_tokens(t);
}

/* The counted repeat makes it too large for exact distances. */
static void test_large_guard_still_counts_long_tokens(void **unused)
{
    (void)unused;
    tokens *t = new_tokens(1, (const char *[]){"abcdefghij", "€", "€€", "é€😀", NULL});
    lk_guard *guard = must_regex(index_tokens(t, 0), ".{100,30000}", CACHE);
    lk_guard_state *state = must_start(t, guard, 25); /* 10 at best, and 100 by bytes */
    assert_true(allows(state, 256));
    lk_guard_release(state);
    lk_guard_destroy(guard);
    free_tokens(t);
}

static void test_choices(void **unused)
{
    enum { CHOICES = 20000 };
    (void)unused;
    tokens *t = index_tokens(new_tokens(1, (const char *[]){"item 19998.", NULL}), 0);
    char(*texts)[16] = must_alloc(CHOICES, sizeof *texts);
    lk_text *choices = must_alloc(CHOICES, sizeof *choices);
    for (int i = 0; i < CHOICES; i++)
        choices[i] = (lk_text){texts[i], (size_t)snprintf(texts[i], 16, "item %d.", 2 * i)};
    lk_guard *guard;
    expect_ok(lk_guard_from_choices(t->vocabulary, choices, CHOICES, NULL, &guard));
    lk_guard_state *state = must_start(t, guard, 1);
    expect_allowed(state, (int[]){256, -1});
    lk_guard_release(state);
    state = must_start(t, guard, 100);
    for (int i = 0; i < 3 * CHOICES; i += 7) {
        char text[24];
        snprintf(text, sizeof text, "item %d.", i);
        assert_int_equal(accepts(state, text_of(text)), i % 2 == 0 && i < 2 * CHOICES);
    }
    lk_guard_release(state);
    lk_guard_destroy(guard);
    choices[1] = text_of("\xe2\x82");
    expect_error(lk_guard_from_choices(t->vocabulary, choices, 2, NULL, &guard), LK_ERR_FORMAT,
                 "choice 1");
    expect_error(lk_guard_from_choices(t->vocabulary, choices, 0, NULL, &guard), LK_ERR_EMPTY,
                 "no choices");
    free(choices);
    free(texts);
    free_tokens(t);
}

static uint64_t hash_of(const tokens *t, lk_guard *guard, const int32_t *ids)
{
    lk_guard_state *state = must_start(t, guard, 100);
    uint64_t hash;
    for (; *ids >= 0; ids++)
        expect_ok(lk_guard_advance(state, *ids));
    assert_true(lk_guard_text_hash(state, &hash));
    lk_guard_release(state);
    return hash;
}

static void test_hash_follows_the_text(void **unused)
{
    (void)unused;
    tokens *t = new_tokens(1, (const char *[]){"ab", " a", NULL});
    lk_guard *guard = must_regex(index_tokens(t, LK_VOCABULARY_DROPS_SPACE), ".*", CACHE);
    const uint64_t hash = hash_of(t, guard, (int32_t[]){256, -1});
    assert_true(hash == hash_of(t, guard, (int32_t[]){'a', 'b', -1}));
    assert_true(hash == hash_of(t, guard, (int32_t[]){257, 'b', -1}));
    assert_true(hash != hash_of(t, guard, (int32_t[]){' ', 257, 'b', -1}));
    assert_true(hash != hash_of(t, guard, (int32_t[]){'b', 'a', -1}));
    lk_guard_destroy(guard);
    free_tokens(t);
}

static void test_model_with_fewer_tokens(void **bytes)
{
    lk_guard *guard = must_regex(*bytes, "[0-1a]", CACHE);
    const lk_guard_params params = {sizeof params, &guard, 1, '1', 5, NULL, 0, 0};
    lk_guard_state *state;
    expect_ok(lk_guard_start(&params, &state));
    expect_allowed(state, (int[]){'0', -1});
    lk_guard_release(state);
    lk_guard_destroy(guard);
}

/* Each step finds new states: over 10 MB of them in all. */
static void test_exploding_dfa_stays_within_its_cache(void **bytes)
{
#if defined __GLIBC__ && (__GLIBC__ > 2 || __GLIBC_MINOR__ >= 33)
    const struct mallinfo2 before = mallinfo2();
    lk_guard *guard = must_regex(*bytes, "(a|b)*a(a|b){30}", 100000);
    lk_guard_state *state = must_start(*bytes, guard, 200000);
    uint64_t seed = 4, history = 0;
    for (size_t step = 0; step < 100000; step++) {
        history = history << 1 | random_below(&seed, 2);
        expect_ok(lk_guard_advance(state, history & 1 ? 'a' : 'b'));
        expect_allowed(state, (int[]){'a', 'b', history >> 30 & 1 ? 256 : -1, -1});
    }
    const struct mallinfo2 after = mallinfo2();
    assert_true(after.uordblks + after.hblkhd < before.uordblks + before.hblkhd + 300000);
    lk_guard_release(state);
    lk_guard_destroy(guard);
#else
    (void)bytes;
    skip();
#endif
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_classes_equal_pcre2),
        cmocka_unit_test(test_other_syntax),
        cmocka_unit_test(test_refusals),
        cmocka_unit_test(test_any_pattern_gets_a_guard_or_a_message),
        cmocka_unit_test(test_split_character_and_shorter_match),
        cmocka_unit_test(test_vocabulary_that_cannot_spell),
        cmocka_unit_test(test_large_guard_still_counts_long_tokens),
        cmocka_unit_test(test_choices),
        cmocka_unit_test(test_hash_follows_the_text),
        cmocka_unit_test(test_model_with_fewer_tokens),
        cmocka_unit_test(test_exploding_dfa_stays_within_its_cache),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
