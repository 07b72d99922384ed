/* GBNF: its syntax, its messages and limits, and recursive rules beside PCRE2's. */
#include "guard/harness.h"

static int set_up(void **vocabulary)
{
    static const char *const words[] = {"((", "))", "()", ")(",  "aa",
                                        "ab", "a)", ",a", "(a,", NULL};
    *vocabulary = index_tokens(new_tokens(1, words), 0);
    return 0;
}

static int tear_down(void **vocabulary)
{
    free_tokens(*vocabulary);
    return 0;
}

static lk_guard *must_grammar(const tokens *t, const char *grammar)
{
    lk_guard *guard;
    if (lk_guard_from_grammar(t->vocabulary, text_of(grammar), NULL, &guard) != LK_OK)
        FAIL("%s: %s", grammar, lk_last_error());
    return guard;
}

static void test_syntax(void **vocabulary)
{
    static const struct {
        const char *grammar, *accepted, *refused;
    } cases[] = {
        {"root ::= \"a\" | \"b\" \"c\"", "bc", "ac"},
        {"\xef\xbb\xbf# a comment\r\nroot ::= a-1 # another\r\n\r\na-1 ::= \"#\"\r\n", "#", ""},
        {"root ::=\n  \"a\" |\n  # between\n  \"b\"\n", "b", "ab"},
        {"root ::= (\n\"a\"\n| \"b\"\n)\t{2}", "ab", "aba"},
        {"root ::= \"\\t\\r\\n\\\\\\\"\\[\\]\\-\\x41\\u00e9\\U0001F355\"", "\t\r\n\\\"[]-Aé🍕", ""},
        {"root ::= \"\\xe9\"", "é", "\xe9"},
        {"root ::= [-a-c^é-ë+-]+", "-b^ê+", "d"},
        {"root ::= [^a-c\\]]", "🍕", "]"},
        {"root ::= [z-a] | [\\uD7FF-\\UFFFFFFFF]", "\xf4\x8f\xbf\xbf", "\xed\xa0\x80"},
        {"root ::= . .", "\n東", "東"},
        {"root ::= \"ab\"+", "abab", "abb"},
        {"root ::= \"a\"{ 2 , } \"b\"{0} \"c\"{0,2}", "aaacc", "aaccc"},
        {"root ::= \"a\"{2}?", "", "a"},
        {"root ::= (\"a\"? \"\")* \"b\" ()", "aab", "aa"},
        {"root ::= \"a\" |", "", "b"},
        {"root ::= \"a\"\nroot ::= \"b\"", "b", "a"},
        {"root ::= \"a\" | never\nnever ::= \"b\" never", "a", "b"},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        lk_guard *guard = must_grammar(*vocabulary, cases[i].grammar);
        lk_guard_state *start = must_start(*vocabulary, guard, 100);
        if (!accepts(start, text_of(cases[i].accepted)) ||
            accepts(start, text_of(cases[i].refused)))
            FAIL("%s", cases[i].grammar);
        lk_guard_release(start);
        lk_guard_destroy(guard);
    }
}

static void expect_refusal(const tokens *t, const char *grammar, lk_status want, const char *words)
{
    lk_guard *guard;
    expect_error(lk_guard_from_grammar(t->vocabulary, text_of(grammar), NULL, &guard), want, words);
    assert_null(guard);
}

static void test_refusals(void **vocabulary)
{
    static const struct {
        const char *grammar;
        lk_status status;
        const char *words;
    } cases[] = {
        {"", LK_ERR_FORMAT, "no rule named 'root'"},
        {"root ::= a\n\na ::= \"é\" b", LK_ERR_FORMAT,
         "line 3, column 11 of the grammar: the rule 'b' is not defined"},
        {"root = \"a\"", LK_ERR_FORMAT, "expected ::="},
        {"root ::= \"a", LK_ERR_FORMAT, "column 10 of the grammar: this string is not closed"},
        {"root ::= [a-", LK_ERR_FORMAT, "this [ is not closed"},
        {"root ::= (\"a\"\nb ::= \"b\"", LK_ERR_FORMAT, "line 1, column 10 of the grammar: this ("},
        {"root ::= 'a'", LK_ERR_FORMAT, "double quotes"},
        {"root ::= []", LK_ERR_FORMAT, "an empty class"},
        {"root ::= [\\d]", LK_ERR_FORMAT, "an unknown escape"},
        {"root ::= \"\\u12\"", LK_ERR_FORMAT, "hexadecimal"},
        {"root ::= \"\\ud800\"", LK_ERR_FORMAT, "surrogate"},
        {"root ::= \"\xff\"", LK_ERR_FORMAT, "not UTF-8"},
        {"root ::= a_b", LK_ERR_FORMAT, "write - for _"},
        {"root ::= \"a\"\n | \"b\"", LK_ERR_FORMAT, "cannot start with |"},
        {"root ::= a |\na ::= \"a\"", LK_ERR_FORMAT, "has not ended"},
        {"root ::= * \"a\"", LK_ERR_FORMAT, "a repeat of nothing"},
        {"root ::= \"a\"{,3}", LK_ERR_FORMAT, "expected a count"},
        {"root ::= \"a\"{3,2}", LK_ERR_FORMAT, "less than the first"},
        {"root ::= \"a\"{3", LK_ERR_FORMAT, "expected }"},
        {"root ::= \"a\"{99999999999}", LK_ERR_LIMIT, "a count above"},
        {"root ::= \"a\"?????", LK_ERR_LIMIT, "repeats of one item"},
        {"root ::= <think>", LK_ERR_UNSUPPORTED, "token references"},
        {"root ::= !<[7]>", LK_ERR_UNSUPPORTED, "token references"},
        {"root ::= sum\nsum ::= sum \"+1\" | \"1\"", LK_ERR_UNSUPPORTED,
         "left recursion, which is not supported: the rule 'sum'"},
        {"root ::= \"a\" x\nx ::= gap (x \"b\"){1,900} | \"c\"\ngap ::= \" \"*", LK_ERR_UNSUPPORTED,
         "the rule 'x'"},
        {"root ::= \"a\" root", LK_ERR_EMPTY, "no text"},
    };
    for (size_t i = 0; i < COUNT(cases); i++)
        expect_refusal(*vocabulary, cases[i].grammar, cases[i].status, cases[i].words);
}

static void test_large_grammars(void **vocabulary)
{
    enum { RULES = 50000, TOO_LARGE = (4 << 20) + 1 };
    char *text = must_alloc(TOO_LARGE + 1, 1), *end = text + sprintf(text, "root ::= r0\n");
    for (int i = 0; i < RULES; i++)
        end += sprintf(end, "r%d ::= r%d \"b\"?\n", i, i + 1);
    sprintf(end, "r%d ::= \"a\"{2,1000000}", RULES);
    lk_guard *guard = must_grammar(*vocabulary, text);
    lk_guard_state *start = must_start(*vocabulary, guard, 100);
    assert_true(accepts(start, text_of("aaab")) && !accepts(start, text_of("ab")));
    lk_guard_release(start);
    lk_guard_destroy(guard);

    memset(text + sprintf(text, "root ::= "), '(', 300);
    expect_refusal(*vocabulary, text, LK_ERR_LIMIT, "256 deep");
    memset(text, ' ', TOO_LARGE);
    expect_refusal(*vocabulary, text, LK_ERR_LIMIT, "4 MiB");
    free(text);
}

/* Each grammar, and its texts as a recursive pattern. All are over the bytes of "(),ab". */
static const char *const languages[][2] = {
    {"root ::= (\"(\" root \")\")*", "((?:\\((?1)\\))*)"},
    {"root ::= \"a\" | \"(\" root (\",\" root){1,2} \")\"", "(a|\\((?1)(?:,(?1)){1,2}\\))"},
    {"root ::= \"a\" root \"a\" | \"b\" root \"b\" | [ab]?", "(a(?1)a|b(?1)b|[ab]?)"},
    {"root ::= x x \"b\"\nx ::= \"a\" x | \"a\" | \"(\" x x \")\"",
     "(a(?1)|a|\\((?1)(?1)\\))(?1)b"},
};

static int backtracks_to_match(oracle o, const char *text, size_t size)
{
    return pcre2_match(o.code, (PCRE2_SPTR)text, size, 0, 0, o.data, NULL) >= 0;
}

static void test_short_texts_equal_pcre2(void **vocabulary)
{
    for (size_t i = 0; i < COUNT(languages); i++) {
        const oracle o = open_oracle(languages[i][1]);
        lk_guard *guard = must_grammar(*vocabulary, languages[i][0]);
        lk_guard_state *start = must_start(*vocabulary, guard, 100);
        for (size_t number = 0; number < 20000; number++) { /* all of up to 6 bytes */
            char text[8];
            size_t size = 0;
            for (size_t rest = number; rest; rest = (rest - 1) / 5)
                text[size++] = "(),ab"[(rest - 1) % 5];
            if (accepts(start, (lk_text){text, size}) != backtracks_to_match(o, text, size))
                FAIL("%s differs on '%.*s'", languages[i][0], (int)size, text);
        }
        lk_guard_release(start);
        lk_guard_destroy(guard);
        close_oracle(o);
    }
}

static void test_walks_end_within_the_budget(void **vocabulary)
{
    const tokens *t = *vocabulary;
    uint64_t seed = 1;
    for (size_t i = 0; i < COUNT(languages); i++) {
        const oracle o = open_oracle(languages[i][1]);
        lk_guard *guard = must_grammar(t, languages[i][0]);
        for (size_t round = 0; round < rounds(100); round++) {
            char text[16 * 3];
            size_t size = 0, left = 3 + round % 13;
            lk_guard_state *state = must_start(t, guard, left);
            for (uint32_t mask[LK_MASK_WORDS(MAX_TOKENS)]; left; left--) {
                expect_ok(lk_guard_fill(state, mask));
                const size_t token = pick(mask, t->count, &seed);
                if (token == t->count)
                    break;
                expect_ok(lk_guard_advance(state, (int32_t)token));
                memcpy(text + size, t->pieces[token].data, t->pieces[token].size);
                size += t->pieces[token].size;
            }
            if (!backtracks_to_match(o, text, size))
                FAIL("%s gave '%.*s'", languages[i][0], (int)size, text);
            lk_guard_release(state);
        }
        lk_guard_destroy(guard);
        close_oracle(o);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_syntax),
        cmocka_unit_test(test_refusals),
        cmocka_unit_test(test_large_grammars),
        cmocka_unit_test(test_short_texts_equal_pcre2),
        cmocka_unit_test(test_walks_end_within_the_budget),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
