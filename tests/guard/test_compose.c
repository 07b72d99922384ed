/* lk_guard_compose(). Every way through its masks is followed, on small vocabularies, and the texts
 * are judged by PCRE2 and strstr(). */
#include "guard/harness.h"

#define CACHE (64 << 20)
#define TEXT_SIZE 1024
#define MOST_PHRASES 3

/* The token "@" has no bytes for the guard, and shows as "@" in a text. */
typedef struct example {
    const char *regex; /* or NULL */
    const char *banned[MOST_PHRASES], *stops[MOST_PHRASES];
    const char *think_end, *trigger;
    size_t think_tokens;
    const char *expected; /* a pattern for the text, cut before any stop string */
    const char *think_start;
    uint64_t flags;
    const char *other_trigger;
} example;

static size_t list_texts(const char *const *strings, lk_text *texts)
{
    size_t count = 0;
    for (; count < MOST_PHRASES && strings[count]; count++)
        texts[count] = text_of(strings[count]);
    return count;
}

static lk_marker marker_of(const char *text)
{
    if (text && strcmp(text, "@") != 0)
        return (lk_marker){text_of(text), -1};
    return (lk_marker){{NULL, 0}, text ? 0 : -1};
}

static lk_status try_compose(const tokens *t, const example *e, lk_guard *inner, lk_guard **guard)
{
    lk_text banned[MOST_PHRASES], stops[MOST_PHRASES];
    const lk_compose_params params = {sizeof params,
                                      inner,
                                      banned,
                                      list_texts(e->banned, banned),
                                      stops,
                                      list_texts(e->stops, stops),
                                      marker_of(e->think_end),
                                      e->think_end ? e->think_tokens : SIZE_MAX,
                                      marker_of(e->trigger),
                                      text_of(e->think_start ? e->think_start : ""),
                                      text_of(e->other_trigger ? e->other_trigger : ""),
                                      e->flags};
    return lk_guard_compose(t->vocabulary, &params, guard);
}

typedef struct guards {
    lk_guard *inner, *whole;
} guards;

static guards must_compose(const tokens *t, const example *e, size_t cache_bytes)
{
    guards g = {e->regex ? must_regex(t, e->regex, cache_bytes) : NULL, NULL};
    expect_ok(try_compose(t, e, g.inner, &g.whole));
    return g;
}

static void destroy_guards(guards g)
{
    lk_guard_destroy(g.whole);
    lk_guard_destroy(g.inner);
}

static tokens *tokens_with_control(const char *const *words, uint32_t flags)
{
    tokens *t = new_tokens(0, words);
    assert_string_equal(words[0], "@");
    t->pieces[0].size = 0;
    return index_tokens(t, flags);
}

/* ---- Every way ---- */

typedef struct explorer {
    const tokens *t;
    const example *e;
    oracle expected;
    char text[TEXT_SIZE];
    size_t finished;
} explorer;

static void append(explorer *x, size_t token)
{
    const size_t size = strlen(x->text);
    snprintf(x->text + size, TEXT_SIZE - size, "%s", x->t->bytes[token]);
}

/* Copies the text up to its first stop string, and returns whether it has one. Like decoding, the
 * search for phrases does not see "@". */
static int cut_at_stop(const explorer *x, char *cut, char *seen)
{
    size_t places[TEXT_SIZE], size = 0;
    memcpy(cut, x->text, strlen(x->text) + 1);
    *seen = 0;
    for (size_t at = 0; x->text[at]; at++) {
        if (x->text[at] == '@')
            continue;
        places[size] = at;
        seen[size++] = x->text[at];
        seen[size] = 0;
        size_t longest = 0;
        for (const char *const *stop = x->e->stops; *stop; stop++)
            if (strlen(*stop) <= size && strlen(*stop) > longest &&
                !strcmp(seen + size - strlen(*stop), *stop))
                longest = strlen(*stop);
        if (longest) {
            cut[places[size - longest]] = seen[size - longest] = 0;
            return 1;
        }
    }
    return 0;
}

/* NOLINTNEXTLINE(misc-no-recursion): the budget bounds it. */
static void explore(explorer *x, lk_guard_state *state, lk_guard_state *uncached, size_t left)
{
    char cut[TEXT_SIZE], seen[TEXT_SIZE];
    const int stopped = cut_at_stop(x, cut, seen);
    if (stopped || !left || lk_guard_may_end(state)) {
        if (!matches(x->expected, cut, strlen(cut), 0))
            FAIL("'%s' does not match %s", x->text, x->e->expected);
        for (const char *const *phrase = x->e->banned; *phrase; phrase++)
            if (strstr(seen, *phrase))
                FAIL("'%s' holds '%s'", x->text, *phrase);
        x->finished++;
    }
    if (stopped || !left)
        return;
    uint32_t mask[2], other[2], unbudgeted[2];
    if (lk_guard_fill(state, mask) != LK_OK)
        FAIL("a dead end after '%s', for %s", x->text, x->e->expected);
    expect_ok(lk_guard_fill(uncached, other));
    expect_ok(lk_guard_fill_unbudgeted(state, unbudgeted));
    const size_t size = strlen(x->text);
    for (size_t token = 0; token < x->t->count; token++) {
        if (has(mask, token) != allows(state, token) || has(mask, token) != has(other, token) ||
            has(mask, token) > has(unbudgeted, token))
            FAIL("masks differ on '%s' after '%s', for %s", x->t->bytes[token], x->text,
                 x->e->expected);
        if (!has(mask, token))
            continue;
        lk_guard_state *forks[2];
        for (size_t i = 0; i < 2; i++) {
            expect_ok(lk_guard_fork(i ? uncached : state, &forks[i]));
            expect_ok(lk_guard_advance(forks[i], (int32_t)token));
        }
        append(x, token);
        explore(x, forks[0], forks[1], left - 1);
        x->text[size] = 0;
        lk_guard_release(forks[0]);
        lk_guard_release(forks[1]);
    }
}

#define FREE "[^@]*"
#define BEFORE(marker) "(?:(?!" marker ")(?s).)*"
#define GAP "[ \\n]{0,4}"
#define LEAD "[ \\n@]*<[ \\n@]*>"

static const example examples[] = {
    {.banned = {"ab", "bb", "c c"}, .expected = "(?s).*"},
    {"[ab]{3}c", .banned = {"ab", "bc"}, .expected = "(aaa|baa|bba)c"},
    {"a|bbc|[ab ]{2,}cc", .banned = {"a", "bc"}, .expected = "[b ]+ cc"},
    {"[abc]+", .stops = {"\n", "bc"}, .expected = "[abc]+"},
    {"ab?\\n?c?", .banned = {"bc"}, .stops = {"\n\n", "b\n\n"}, .expected = "ab?\\n?c?"},
    {.think_end = "<>", .think_tokens = 2, .expected = "(?s).{0,6}<@*>.*"},
    {"ab|c{3}", .think_end = "<>", .think_tokens = 9,
     .expected = BEFORE("<@*>") "<@*>" GAP "(ab|ccc)"},
    {"[ab]c", .banned = {"ac", "\nb"}, .stops = {"\n\n"}, .think_end = "<>", .think_tokens = 1,
     .expected = BEFORE("<@*>") "<@*>" GAP "bc"},
    {"[ab]c", .stops = {"ca"}, .think_end = "@", .think_tokens = 2,
     .expected = FREE "@" GAP "[ab]c"},
    {"a{2}", .think_end = "<<", .expected = "<<" GAP "aa"},
    {"ab?c", .trigger = "<>", .expected = "(?:" BEFORE("<@*>") "<@*>" GAP "ab?c)*" BEFORE("<@*>")},
    {"[ab]c?", .banned = {"ca", "a"}, .stops = {"b\n"}, .trigger = "@",
     .expected = "(?:" FREE "@" GAP "bc?)*" FREE},
    {"c", .think_end = "@", .trigger = "<", .think_tokens = 1,
     .expected = FREE "@(?:[^<]*<" GAP "c)*[^<]*"},
    {"ab?", .stops = {"\n"}, .trigger = "<>", .flags = LK_TRIGGER_ONCE,
     .expected = BEFORE("<@*>") "(?:<@*>" GAP "ab?)?"},
    {"ab?", .trigger = "<>", .flags = LK_TRIGGER_ONCE | LK_TRIGGER_LEADS,
     .expected = LEAD GAP "ab?|(?!" LEAD ")(?s).*"},
    {"ab?", .trigger = "<>", .other_trigger = "c", .flags = LK_TRIGGER_ONCE | LK_TRIGGER_LEADS,
     .expected = "(?:" LEAD "|[ \\n@]*c)" GAP "ab?|(?!" LEAD "|[ \\n@]*c)(?s).*"},
    {"<?a", .think_start = "<>", .think_end = "c", .think_tokens = 9,
     .expected = "(?:<>[^c]*c" GAP ")?<?a"},
    {"b", .think_start = "<>", .think_end = "c", .think_tokens = 9, .trigger = "a",
     .flags = LK_TRIGGER_ONCE | LK_TRIGGER_LEADS,
     .expected = "(?:" LEAD "[^c]*c|(?!" LEAD "))(?:[ \\n@]*a" GAP "b|(?![ \\n@]*a)(?s).*)"},
};

static void test_every_way_is_valid_and_has_an_end(void **unused)
{
    static const char *const words[] = {"@",  "a",  "b",  "c",   " ",   "\n",  "<",  ">",   "ab",
                                        "cc", " b", "<>", "c\n", ">ab", ">\n", "a<", "<>c", NULL};
    (void)unused;
    tokens *t = tokens_with_control(words, 0);
    for (const example *e = examples; e < examples + COUNT(examples); e++) {
        explorer x = {t, e, open_oracle(e->expected), "", 0};
        const guards cached = must_compose(t, e, CACHE), uncached = must_compose(t, e, 0);
        const size_t most = e->regex && !e->trigger ? 5 : 4;
        for (size_t budget = 1; budget <= most + !!getenv("LK_FULL"); budget++) {
            lk_guard_state *state, *other;
            const lk_status status = try_start(t, cached.whole, budget, &state);
            assert_int_equal(try_start(t, uncached.whole, budget, &other), status);
            if (status == LK_OK)
                explore(&x, state, other, budget);
            else
                expect_error(status, LK_ERR_EMPTY, "the guard needs");
            lk_guard_release(state);
            lk_guard_release(other);
        }
        assert_true(x.finished > 0);
        destroy_guards(cached);
        destroy_guards(uncached);
        close_oracle(x.expected);
    }
    free_tokens(t);
}

/* ---- Nothing more is refused ---- */

static void test_a_ban_leaves_all_other_matches(void **unused)
{
    static const char *const patterns[] = {NULL, "[abc]{2,5}", "(ab|c)+a", "a*b{2}c*|ca?c",
                                           "(a|bc){3}b?"};
    (void)unused;
    tokens *t = index_tokens(new_tokens(1, NULL), 0);
    uint64_t seed = 3;
    for (size_t round = 0; round < rounds(60); round++) {
        char phrases[2][4] = {0};
        for (size_t i = 0; i < 2; i++)
            for (size_t size = 1 + i + random_below(&seed, 2); size--;)
                phrases[i][size] = "abc"[random_below(&seed, 3)];
        const example e = {patterns[round % COUNT(patterns)], .banned = {phrases[0], phrases[1]}};
        const oracle o = open_oracle(e.regex ? e.regex : ".*");
        guards g = {e.regex ? must_regex(t, e.regex, CACHE) : NULL, NULL};
        lk_guard_state *start = NULL;
        if (try_compose(t, &e, g.inner, &g.whole) == LK_OK)
            start = must_start(t, g.whole, 100);
        for (size_t number = 0; number < 1093; number++) { /* all of up to 6 bytes */
            char text[8] = {0};
            for (size_t rest = number, size = 0; rest; rest = (rest - 1) / 3)
                text[size++] = "abc"[(rest - 1) % 3];
            const int is_valid = matches(o, text, strlen(text), 0) && !strstr(text, phrases[0]) &&
                                 !strstr(text, phrases[1]);
            if ((start && accepts(start, text_of(text))) != is_valid)
                FAIL("pattern %zu without %s and %s differs on '%s'", round % COUNT(patterns),
                     phrases[0], phrases[1], text);
        }
        lk_guard_release(start);
        destroy_guards(g);
        close_oracle(o);
    }
    free_tokens(t);
}

/* `pieces` are tokens with a '|' after each. Returns how many are allowed; one more if the text may
 * then end. */
static size_t count_allowed(const tokens *t, const example *e, size_t budget, const char *pieces)
{
    const guards g = must_compose(t, e, CACHE);
    lk_guard_state *state = must_start(t, g.whole, budget);
    size_t count = 0;
    for (; *pieces; count++) {
        const size_t size = strcspn(pieces, "|");
        size_t token = 0;
        while (strlen(t->bytes[token]) != size || strncmp(t->bytes[token], pieces, size) != 0)
            assert_true(++token < t->count);
        if (!allows(state, token))
            break;
        expect_ok(lk_guard_advance(state, (int32_t)token));
        pieces += size + 1;
    }
    count += !*pieces && lk_guard_may_end(state);
    lk_guard_release(state);
    destroy_guards(g);
    return count;
}

static void test_tokens_at_the_borders(void **unused)
{
    static const char *const words[] = {"@",  "a",     "b",   " ",    "\n", "<",  ">",
                                        "ab", ">\nab", "b\n", "b\na", " a", "<>", NULL};
    static const example thinks = {"ab", .think_end = "<>", .think_tokens = 2},
                         calls = {"ab", .trigger = "<>"}, stops = {"a?b", .stops = {"\n"}},
                         bans = {.banned = {" a", "bb"}},
                         may_think = {"ab", .think_start = "<>", .think_end = "@",
                                      .think_tokens = 9},
                         leads = {"ab", .trigger = "<>",
                                  .flags = LK_TRIGGER_ONCE | LK_TRIGGER_LEADS};
    static const struct {
        const example *e;
        size_t budget;
        const char *pieces;
        size_t count;
    } cases[] = {
        {&thinks, 9, "@|b|<|>\nab|", 5}, /* one token ends the marker, and holds the match */
        {&thinks, 9, "a|b|a|", 2},       /* think_tokens ends the thinking */
        {&thinks, 9, "a|b|<|a|", 3},
        {&thinks, 9, "<|a|<>| a|b|", 6}, /* a false start */
        {&thinks, 3, "a|a|", 1},         /* the budget ends it */
        {&thinks, 9, "a|", 1},           /* it may not end the text */
        {&thinks, 9, "<>|\n|\n| | | |", 5},
        {&calls, 9, "a|<>|ab|b|<|>|a|b|", 9},
        {&calls, 9, "<>|a|a|", 2},
        {&calls, 2, "a|<>|", 1}, /* no room for a call */
        {&may_think, 9, "ab|", 2},
        {&may_think, 9, "<>|b|@|\n|ab|", 6},
        {&may_think, 9, "a|<>|", 1},
        {&may_think, 2, "<>|", 0}, /* no room for the end of the thinking and a match */
        {&leads, 9, "\n|<| |>\nab|", 5},
        {&leads, 9, "<>|ab|b|", 2},
        {&leads, 9, "b|<>|b|", 4},
        {&stops, 9, "a|b\na|", 3},
        {&stops, 9, "b|\n|a|", 2},
        {&stops, 9, "a|\n|", 1},
        {&bans, 9, "b|@|b|", 2},
        {&bans, 9, " a|", 0},
    };
    (void)unused;
    tokens *t = tokens_with_control(words, 0);
    for (size_t i = 0; i < COUNT(cases); i++)
        if (count_allowed(t, cases[i].e, cases[i].budget, cases[i].pieces) != cases[i].count)
            FAIL("case %zu: %s", i, cases[i].pieces);
    free_tokens(t);
    t = tokens_with_control(words, LK_VOCABULARY_DROPS_SPACE);
    assert_int_equal(count_allowed(t, &bans, 9, " a| a|"), 1);
    free_tokens(t);
}

/* ---- Schemas ---- */

/* In each, the shortest way on holds a banned phrase, behind parts that have no end of states. */
static void test_schemas_go_around_phrases(void **unused)
{
    static const struct {
        const char *schema;
        example e;
    } cases[] = {
        {"{\"properties\": {\"s\": {\"type\": \"string\", \"maxLength\": 5000}, \"k\": {\"enum\": "
         "[\"a\", \"a much longer one than that\"]}}, \"required\": [\"s\", \"k\"], \"type\": "
         "\"object\"}",
         {.banned = {"\"a\""}, .expected = "(?s).*\"a much longer one than that\".*"}},
        {"{\"anyOf\": [{\"properties\": {\"v\": {}, \"x\": {}}, \"required\": [\"v\", \"x\"], "
         "\"type\": \"object\"}, "
         "{\"const\": \"the only one that is left over\"}]}",
         {.banned = {"\"x\""}, .expected = "\"the only one that is left over\""}},
        {"{\"type\": \"array\", \"items\": {\"enum\": [0, 1234]}, \"minItems\": 12}",
         {.banned = {"0"}, .stops = {"\n"}, .expected = "\\[( ?1234 ?,?){12,}\\]"}},
        {"{\"type\": \"array\", \"uniqueItems\": true, \"items\": {\"enum\": [\"a\", \"b\", "
         "\"c\"]}}",
         {.banned = {"b", " ", "\n"}, .expected = "\\[(\"[ac]\"|\"a\",\"c\"|\"c\",\"a\")?\\]"}},
        {"{\"type\": \"object\", \"propertyNames\": {\"enum\": [\"a\", \"b\", \"c\"]}, "
         "\"additionalProperties\": {\"const\": 1}}",
         {.banned = {"b", " "},
          .stops = {"\n"},
          .expected = "\\{(\"[ac]\":1|\"a\":1,\"c\":1|\"c\":1,\"a\":1)?\\}"}},
    };
    (void)unused;
    tokens *t = index_tokens(new_tokens(1, (const char *[]){"\":", "\",\"", "}\n", "12", NULL}), 0);
    uint64_t seed = 5;
    for (size_t i = 0; i < COUNT(cases); i++) {
        guards g;
        expect_ok(lk_guard_from_schema(t->vocabulary, text_of(cases[i].schema), NULL, &g.inner));
        expect_ok(try_compose(t, &cases[i].e, g.inner, &g.whole));
        explorer x = {t, &cases[i].e, open_oracle(cases[i].e.expected), "", 0};
        for (size_t round = 0; round < rounds(30); round++) {
            char cut[TEXT_SIZE], seen[TEXT_SIZE];
            size_t left = (i >= 3 ? 2 : 50) + round % 30;
            lk_guard_state *state = must_start(t, g.whole, left);
            memset(x.text, 0, sizeof x.text);
            for (uint32_t mask[LK_MASK_WORDS(MAX_TOKENS)]; left; left--) {
                expect_ok(lk_guard_fill(state, mask));
                const size_t token = pick(mask, t->count, &seed);
                if (token == t->count)
                    break;
                expect_ok(lk_guard_advance(state, (int32_t)token));
                append(&x, token);
            }
            (void)cut_at_stop(&x, cut, seen);
            if (!matches(x.expected, cut, strlen(cut), 0) || !lk_guard_may_end(state))
                FAIL("case %zu gave %s", i, x.text);
            lk_guard_release(state);
        }
        close_oracle(x.expected);
        destroy_guards(g);
    }
    free_tokens(t);
}

/* ---- Refusals ---- */

static void test_refusals(void **unused)
{
    static const struct {
        example e;
        lk_status status;
        const char *words;
    } cases[] = {
        {{.banned = {""}}, LK_ERR_ARGUMENT, "a banned phrase is empty"},
        {{.stops = {"\xff"}}, LK_ERR_ARGUMENT, "a stop string is not UTF-8"},
        {{.banned = {"a\xef\xbf\xbd"}}, LK_ERR_UNSUPPORTED, "U+FFFD"},
        {{.banned = {"b"}, .think_end = "aba"}, LK_ERR_ARGUMENT, "could keep the thinking from"},
        {{.stops = {"ba"}, .think_end = "ab"}, LK_ERR_ARGUMENT, "a stop string, 'ba', could keep"},
        {{.think_end = "az"}, LK_ERR_EMPTY, "cannot spell 'az'"},
        {{.trigger = "a"}, LK_ERR_ARGUMENT, "a trigger needs a guard"},
        {{"a+b+", .banned = {"ab"}}, LK_ERR_EMPTY, "without a banned phrase"},
        {{"a{70000}", .banned = {"b"}}, LK_ERR_LIMIT, "shortest match may have 65536 bytes"},
        {{"b", .banned = {"ab"}, .think_end = "@"}, LK_ERR_EMPTY, "after the thinking"},
    };
    (void)unused;
    tokens *t = tokens_with_control((const char *[]){"@", "a", "b", NULL}, 0);
    lk_guard *guard, *list;
    for (size_t i = 0; i < COUNT(cases); i++) {
        lk_guard *inner = cases[i].e.regex ? must_regex(t, cases[i].e.regex, CACHE) : NULL;
        expect_error(try_compose(t, &cases[i].e, inner, &guard), cases[i].status, cases[i].words);
        assert_null(guard);
        lk_guard_destroy(inner);
    }
    expect_ok(lk_guard_from_ids(LK_MASK_BAN, NULL, 0, &list));
    expect_error(try_compose(t, &(example){0}, list, &guard), LK_ERR_ARGUMENT, "same vocabulary");
    lk_guard_destroy(list);

    char *longest = memset(must_alloc(65002, 1), 'a', 65000);
    expect_ok(try_compose(t, &(example){.banned = {longest}}, NULL, &guard));
    lk_guard_destroy(guard);
    expect_error(try_compose(t, &(example){.banned = {longest, "b"}}, NULL, &guard), LK_ERR_LIMIT,
                 "65000 bytes");
    free(longest);
    free_tokens(t);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_every_way_is_valid_and_has_an_end),
        cmocka_unit_test(test_a_ban_leaves_all_other_matches),
        cmocka_unit_test(test_tokens_at_the_borders),
        cmocka_unit_test(test_schemas_go_around_phrases),
        cmocka_unit_test(test_refusals),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
