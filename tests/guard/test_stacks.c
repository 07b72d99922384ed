/* Calls, counted repeats and limits on lengths, against PCRE2. Their masks are put together from
 * cached parts, so each is also compared with what the guard says of every token alone. */
#include "guard/harness.h"

#define LARGE_CACHE (64 << 20)
#define MAX_TEXT 8192
#define RULES 4

typedef lk_status compiler(const lk_vocabulary *, lk_text, const lk_text_guard_params *,
                           lk_guard **);

/* The bytes, and words of up to `longest` of these letters. */
static tokens *words_of(const char *const *letters, size_t count, size_t longest, uint64_t seed)
{
    tokens *t = new_tokens(1, NULL);
    while (t->count < 500) {
        char word[MAX_PATTERN] = "";
        const size_t variety = 1 + random_below(&seed, count);
        for (size_t n = 2 + random_below(&seed, random_below(&seed, 4) ? 3 : longest - 1); n--;)
            add_text(word, letters[random_below(&seed, variety)]);
        add_token(t, word, strlen(word));
    }
    return index_tokens(t, 0);
}

/* One rule, in a guard that keeps all that it learns and in one that keeps next to nothing. */
typedef struct pair {
    const tokens *tokens;
    const char *rule;
    lk_guard *guards[2];
    char text[MAX_TEXT];
    size_t size;
} pair;

static lk_status compile_pair(pair *p, compiler *compile)
{
    lk_text_guard_params params = LK_TEXT_GUARD_PARAMS_INIT;
    const lk_status status =
        compile(p->tokens->vocabulary, text_of(p->rule), &params, &p->guards[0]);
    params.cache_bytes = 0;
    assert_int_equal(compile(p->tokens->vocabulary, text_of(p->rule), &params, &p->guards[1]),
                     status);
    return status;
}

static void destroy_pair(const pair *p)
{
    lk_guard_destroy(p->guards[0]);
    lk_guard_destroy(p->guards[1]);
}

/* What the message says, which must be just enough. */
static size_t least_budget(const tokens *t, lk_guard *guard)
{
    lk_guard_state *state;
    size_t least = 1;
    if (try_start(t, guard, 1, &state) != LK_OK) {
        least = strtoul(lk_last_error() + strlen("the guard needs "), NULL, 10);
        expect_error(try_start(t, guard, least - 1, &state), LK_ERR_EMPTY, "needs");
        state = must_start(t, guard, least);
    }
    lk_guard_release(state);
    return least;
}

/* Leaves a random text in p->text, which must end within the budget. It stops once it is complete
 * after `steps` tokens. */
static void walk(pair *p, size_t budget, size_t steps, uint64_t *seed)
{
    const tokens *t = p->tokens;
    lk_guard_state *states[] = {must_start(t, p->guards[0], budget),
                                must_start(t, p->guards[1], budget)};
    p->size = 0;
    for (size_t step = 0; step < budget && (step < steps || !lk_guard_may_end(states[0])); step++) {
        uint32_t masks[2][LK_MASK_WORDS(MAX_TOKENS)] = {{0}};
        if (lk_guard_fill(states[0], masks[0]) || lk_guard_fill(states[1], masks[1]))
            FAIL("%s after \"%.*s\": %s", p->rule, (int)p->size, p->text, lk_last_error());
        for (size_t i = 0; i < t->count; i++)
            if (has(masks[0], i) != has(masks[1], i) || has(masks[0], i) != allows(states[0], i))
                FAIL("%s: token %zu after \"%.*s\"", p->rule, i, (int)p->size, p->text);
        const size_t token = pick(masks[0], t->count, seed);
        if (token == t->count)
            break;
        assert_true(p->size + t->pieces[token].size <= MAX_TEXT);
        memcpy(p->text + p->size, t->pieces[token].data, t->pieces[token].size);
        p->size += t->pieces[token].size;
        expect_ok(lk_guard_advance(states[0], (int32_t)token));
        expect_ok(lk_guard_advance(states[1], (int32_t)token));
    }
    assert_true(lk_guard_may_end(states[0]) && lk_guard_may_end(states[1]));
    lk_guard_release(states[0]);
    lk_guard_release(states[1]);
}

/* ---- Random grammars, most of them ambiguous. ---- */

typedef struct grammar {
    char gbnf[MAX_PATTERN], pcre[MAX_PATTERN];
} grammar;

static void add_both(grammar *g, const char *gbnf, const char *pcre)
{
    add_text(g->gbnf, gbnf);
    add_text(g->pcre, pcre);
}

/* A rule calls itself, or an earlier one, only after a letter: so none is left-recursive. */
static void add_branch(grammar *g, size_t rule, uint64_t *seed)
{
    static const char *const sets[] = {"[a]", "[b]", "[q]", "[ab]", "[a-z]"};
    static const char *const counts[] = {"*",       "+",       "?",    "{2}",
                                         "{0,200}", "{2,150}", "{3,}", "{4,5}"};
    int has_letter = 0;
    for (size_t items = 1 + random_below(seed, 3); items--;) {
        const size_t callee = random_below(seed, RULES);
        const int calls = random_below(seed, 2) && (has_letter || callee > rule);
        const char *set = ONE_OF(sets, seed),
                   *count = random_below(seed, 3) ? "" : ONE_OF(counts, seed);
        char gbnf[16], pcre[16];
        snprintf(gbnf, sizeof gbnf, " r%zu", callee);
        snprintf(pcre, sizeof pcre, "(?:(?%zu))", callee + 1);
        add_both(g, calls ? gbnf : " ", calls ? pcre : set);
        add_both(g, calls ? "" : set, "");
        add_both(g, count, count);
        has_letter |= !calls && !*count;
    }
}

static void make_grammar(grammar *g, uint64_t *seed)
{
    *g = (grammar){"root ::= r0\n", "(?1)(?(DEFINE)"};
    for (size_t rule = 0; rule < RULES; rule++) {
        char name[16];
        snprintf(name, sizeof name, "r%zu ::=", rule);
        add_both(g, name, "(");
        add_branch(g, rule, seed);
        while (random_below(seed, 2)) {
            add_both(g, " |", "|");
            if (random_below(seed, 5))
                add_branch(g, rule, seed);
            else
                add_both(g, " \"\"", "");
        }
        add_both(g, "\n", ")");
    }
    add_text(g->pcre, ")");
}

/* PCRE2 must backtrack to follow calls. The result is -1 if that takes it too long. */
static int backtracks(oracle o, const char *text, size_t size)
{
    pcre2_match_context *context = pcre2_match_context_create(NULL);
    pcre2_set_match_limit(context, 5000);
    const int result = pcre2_match(o.code, (PCRE2_SPTR)text, size, 0, 0, o.data, context);
    pcre2_match_context_free(context);
    return result >= 0 ? 1 : result == PCRE2_ERROR_NOMATCH ? 0 : -1;
}

/* Every text of up to five of three letters. Returns how many PCRE2 has judged. */
static size_t check_short_texts(const pair *p, oracle o)
{
    lk_guard_state *start = p->guards[1] ? must_start(p->tokens, p->guards[1], 1 << 20) : NULL;
    size_t judged = 0;
    for (size_t number = 0; number < 364; number++) {
        char text[8];
        size_t size = 0;
        for (size_t rest = number; rest--; rest /= 3)
            text[size++] = "abq"[rest % 3];
        const int want = backtracks(o, text, size);
        if (want >= 0 && want != (start && accepts(start, (lk_text){text, size})))
            FAIL("%s on \"%.*s\": want %d", p->rule, (int)size, text, want);
        judged += want >= 0;
    }
    lk_guard_release(start);
    return judged;
}

static void test_random_grammars(void **unused)
{
    (void)unused;
    tokens *t = words_of((const char *[]){"a", "b", "q"}, 3, 6, 1);
    size_t judged = 0;
    for (uint64_t round = 0; round < rounds(60); round++) {
        uint64_t seed = round;
        grammar g;
        make_grammar(&g, &seed);
        const oracle o = open_oracle(g.pcre);
        pair p = {t, g.gbnf, .size = 0};
        const lk_status status = compile_pair(&p, lk_guard_from_grammar);
        if (status != LK_OK && status != LK_ERR_EMPTY)
            FAIL("%s: %s", g.gbnf, lk_last_error());
        judged += check_short_texts(&p, o);
        for (size_t slack = 0; status == LK_OK && slack < 20; slack = 4 * slack + 1) {
            walk(&p, least_budget(t, p.guards[0]) + slack, 8, &seed);
            if (!backtracks(o, p.text, p.size))
                FAIL("%s does not match \"%.*s\"", g.gbnf, (int)p.size, p.text);
        }
        destroy_pair(&p);
        close_oracle(o);
    }
    assert_true(judged > 300 * rounds(60));
    free_tokens(t);
}

/* Here a token that a shortest text needs may be missing, yet none that is allowed may be a dead
 * end. */
static void test_random_grammars_without_byte_tokens(void **unused)
{
    static const char *const words[] = {"a",  "b",  "q",  "aa", "ab",  "ba",
                                        "bq", "qa", "qq", "eb", "abq", "bbb"};
    (void)unused;
    size_t walked = 0;
    for (uint64_t round = 0; round < rounds(200); round++) {
        uint64_t seed = round;
        tokens *t = new_tokens(0, NULL);
        while (t->count < 7) {
            const char *word = ONE_OF(words, &seed);
            add_token(t, word, strlen(word));
        }
        grammar g;
        make_grammar(&g, &seed);
        pair p = {index_tokens(t, 0), g.gbnf, .size = 0};
        const lk_status status = compile_pair(&p, lk_guard_from_grammar);
        for (size_t slack = 0; status == LK_OK && slack < 20; slack = 4 * slack + 1, walked++)
            walk(&p, least_budget(t, p.guards[0]) + slack, 8, &seed);
        destroy_pair(&p);
        free_tokens(t);
    }
    assert_true(walked > rounds(200));
}

/* A stack for each reading would be 3 to the power of the depth. */
static void test_ambiguity_does_not_multiply_stacks(void **unused)
{
    enum { DEPTH = 3000 };
    (void)unused;
    tokens *t = index_tokens(new_tokens(1, NULL), 0);
    pair p = {
        t, "root ::= term \"+\" root | term \"-\" root | term\nterm ::= \"(\" root \")\" | [0-9]",
        .size = 0};
    expect_ok(compile_pair(&p, lk_guard_from_grammar));
    memset(p.text, '(', DEPTH);
    p.text[DEPTH] = '1';
    memset(p.text + DEPTH + 1, ')', DEPTH);
    for (size_t i = 0; i < 2; i++) {
        lk_guard_state *exact = must_start(t, p.guards[i], 2 * DEPTH + 1);
        lk_guard_state *short_one = must_start(t, p.guards[i], 2 * (size_t)DEPTH);
        assert_true(accepts(exact, (lk_text){p.text, 2 * DEPTH + 1}));
        assert_false(accepts(short_one, (lk_text){p.text, 2 * DEPTH + 1}));
        lk_guard_release(exact);
        lk_guard_release(short_one);
    }
    destroy_pair(&p);
    free_tokens(t);
}

/* Each "a" may or may not add a turn to each of the counts. */
static void test_too_many_readings_fail_one_sequence(void **unused)
{
    (void)unused;
    tokens *t = index_tokens(new_tokens(1, NULL), 0);
    lk_guard *guard = must_regex(t, "b+|((a|aa){300,}|a){700}", LARGE_CACHE);
    lk_guard_state *other = must_start(t, guard, 100000), *state = must_start(t, guard, 100000);
    lk_status status = LK_OK;
    expect_ok(lk_guard_advance(other, 'b'));
    for (size_t i = 0; i < 5000 && status == LK_OK; i++)
        status = lk_guard_advance(state, 'a');
    expect_error(status, LK_ERR_LIMIT, "too ambiguous");
    lk_guard_release(state);
    assert_true(accepts(other, text_of("bb")) && !accepts(other, text_of("a")));
    lk_guard_release(other);
    lk_guard_destroy(guard);
    free_tokens(t);
}

/* ---- Counts. ---- */

/* The texts run up against the greatest counts, unless the budget is the least that will do.
 * Cutting a letter off one, or doubling it, then tries both sides of a limit. */
static void check_counts(const tokens *t, compiler *compile, const char *rule, const char *pattern)
{
    const oracle o = open_oracle(pattern);
    pair p = {t, rule, .size = 0};
    uint64_t seed = strlen(rule);
    expect_ok(compile_pair(&p, compile));
    lk_guard_state *start = must_start(t, p.guards[0], 1 << 20);
    for (size_t round = 0; round < rounds(2); round++) {
        walk(&p, least_budget(t, p.guards[0]) + round % 2 * (400 + round), SIZE_MAX, &seed);
        if (!matches(o, p.text, p.size, 0))
            FAIL("%s does not match \"%.*s\"", rule, (int)p.size, p.text);
        const size_t middle = (p.size + 1) / 2, rest = p.size - middle;
        for (size_t longer = 0; longer < 2; longer++) {
            char text[MAX_TEXT + 1];
            const size_t head = longer && rest ? middle + 1 : middle - 1;
            memcpy(text, p.text, head);
            memcpy(text + head, p.text + middle, rest);
            if (accepts(start, (lk_text){text, head + rest}) != matches(o, text, head + rest, 0))
                FAIL("%s is wrong about \"%.*s\"", rule, (int)(head + rest), text);
        }
    }
    lk_guard_release(start);
    destroy_pair(&p);
    close_oracle(o);
}

static void test_counts_and_lengths(void **unused)
{
    static const char *const patterns[] = {
        "[a-q]{300}",         "[a-q ]{140,290}é",    "(a|b|ab|q){200,260}",
        "([abq]{1,150} ){3}", "(a?b?){0,200}q",      "[^a]{150,}a",
        "(?!ab|qq).*(ab|é )", "((ab|é){130}q){2,3}", "(([ab]{140})+q){2}"};
    static const char *const schemas[][2] = {
        {"{\"type\":\"string\",\"pattern\":\"^[a-q]+é[ab]*$\",\"maxLength\":200}",
         "\"(?=.{0,200}\")[a-q]+é[ab]*\""},
        {"{\"type\":\"string\",\"pattern\":\"^(ab|é|q)*$\",\"minLength\":9,\"maxLength\":70}",
         "\"(?=.{9,70}\")(ab|é|q)*\""},
        {"{\"type\":\"string\",\"pattern\":\"^[a-q]*(ab|é)$\",\"maxLength\":1}", "\"é\""},
    };
    (void)unused;
    tokens *t = words_of((const char *[]){"a", "b", "q", " ", "é", "\""}, 6, 20, 2);
    for (size_t i = 0; i < COUNT(patterns); i++)
        check_counts(t, lk_guard_from_regex, patterns[i], patterns[i]);
    check_counts(t, lk_guard_from_grammar,
                 "root ::= one{150,300}\none ::= two\ntwo ::= [a-q] | \"é\"", "[a-qé]{150,300}");
    check_counts(t, lk_guard_from_grammar, "root ::= (one \" \"?){140}\none ::= [a-q]",
                 "([a-q] ?){140}");
    /* After most letters it no longer matters how the rule began. */
    check_counts(t, lk_guard_from_grammar,
                 "root ::= (word \" \"){2,3} \"b\"\nword ::= \"\\\"\" ([^a\"] | \"a\" [^b\"]) "
                 "[^\"]* \"\\\"\" | \"ab\"",
                 "((\"([^a\"]|a[^b\"])[^\"]*\"|ab) ){2,3}b");
    for (size_t i = 0; i < COUNT(schemas); i++)
        check_counts(t, lk_guard_from_schema, schemas[i][0], schemas[i][1]);
    free_tokens(t);
}

static void test_long_tokens_shorten_a_long_minimum(void **unused)
{
    (void)unused;
    tokens *t = index_tokens(new_tokens(1, (const char *[]){"abcdefghij", "abc", NULL}), 0);
    pair p = {t, "{\"type\":\"string\",\"minLength\":2000,\"maxLength\":2000000000}", .size = 0};
    expect_ok(compile_pair(&p, lk_guard_from_schema));
    assert_in_range(least_budget(t, p.guards[0]), 202, 206); /* 200 tokens and the quotes at best */
    destroy_pair(&p);
    free_tokens(t);
}

static void test_last_token_may_close_several_rules(void **unused)
{
    (void)unused;
    tokens *t = index_tokens(new_tokens(1, (const char *[]){"]]]", NULL}), 0);
    pair p = {t, "root ::= \"[\" root \"]\" | [a-z]+", .size = 0};
    expect_ok(compile_pair(&p, lk_guard_from_grammar));
    lk_guard_state *state = must_start(t, p.guards[0], 6);
    for (const char *c = "[[[ab"; *c; c++) {
        assert_true(allows(state, (uint8_t)*c));
        expect_ok(lk_guard_advance(state, (uint8_t)*c));
    }
    assert_true(allows(state, 256) && !allows(state, ']'));
    lk_guard_release(state);
    destroy_pair(&p);
    free_tokens(t);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_random_grammars),
        cmocka_unit_test(test_random_grammars_without_byte_tokens),
        cmocka_unit_test(test_ambiguity_does_not_multiply_stacks),
        cmocka_unit_test(test_too_many_readings_fail_one_sequence),
        cmocka_unit_test(test_counts_and_lengths),
        cmocka_unit_test(test_long_tokens_shorten_a_long_minimum),
        cmocka_unit_test(test_last_token_may_close_several_rules),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
