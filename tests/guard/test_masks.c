/* Masks against PCRE2, on random patterns and vocabularies. */
#include "guard/harness.h"

static const char *const letters[] = {"a", "b", "a", "b", " ", "A", "7", "\n", "\"", "é", "€", "😀"};

/* NOLINTNEXTLINE(misc-no-recursion) */
static void add_pattern(char *pattern, uint64_t *seed, int depth, int anchors)
{
    static const char *const sets[] = {".",        "[ab]",   "[^a]",  "[a-z]",  "[a-z ]",
                                       "\\w",      "\\W",    "\\d",   "\\s",    "\\S",
                                       "\\p{L}",   "\\P{L}", "[é-€]", "[^\"]",  "\\x{e9}",
                                       "[A-Za-z]", "\\x61",  "[]a-]", "[^\\d€]"};
    static const char *const groups[] = {"(", "(?:", "(?i:", "(?s:", "((?i)"};
    static const char *const lookaheads[] = {"(?=", "(?!"};
    static const char *const places[] = {"^", "$", "^", "$", "\\b", "\\B", "(?<=[a€])", "(?<!a)"};
    static const char *const counts[] = {"*", "+", "?", "*?", "{2}", "{0,3}", "{1,2}?", "{2,}"};
    for (size_t items = 1 + random_below(seed, 3); items--;) {
        const size_t kind = random_below(seed, 10);
        if (!kind && anchors) {
            add_text(pattern, ONE_OF(places, seed));
            continue;
        }
        if (kind == 1 && depth && anchors) {
            add_text(pattern, ONE_OF(lookaheads, seed));
            add_pattern(pattern, seed, depth - 1, anchors);
            add_text(pattern, ")");
            continue;
        }
        if (kind < 4 && depth) {
            add_text(pattern, ONE_OF(groups, seed));
            add_pattern(pattern, seed, depth - 1, anchors);
            add_text(pattern, ")");
        } else {
            add_text(pattern, kind % 2 ? ONE_OF(sets, seed) : ONE_OF(letters, seed));
        }
        if (random_below(seed, 2))
            add_text(pattern, ONE_OF(counts, seed));
        if (!random_below(seed, 5))
            add_text(pattern, "|");
    }
}

/* ---- Every sequence of tokens within a small budget. ---- */

#define FEW 9
#define BUDGET 4

typedef struct trial {
    const tokens *tokens;
    const char *pattern;
    oracle oracle;
    int drops_space;
    char text[BUDGET * MAX_PIECE];
} trial;

/* Whether up to `left` tokens complete the text. Where there is a state, checks it. */
/* NOLINTNEXTLINE(misc-no-recursion) */
static int explore(trial *t, lk_guard_state *state, size_t size, size_t left)
{
    const size_t skip = t->drops_space && size && t->text[0] == ' ';
    int viable = matches(t->oracle, t->text + skip, size - skip, 0);
    if (state && lk_guard_may_end(state) != viable)
        FAIL("%s: may_end is wrong after \"%.*s\"", t->pattern, (int)size, t->text);
    uint32_t mask = 0;
    if (state && left && lk_guard_fill(state, &mask) != LK_ERR_EMPTY)
        assert_int_equal(has(&mask, FEW), viable);
    for (size_t token = 0; left && token < FEW; token++) {
        const lk_text piece = t->tokens->pieces[token];
        lk_guard_state *next = NULL;
        if (has(&mask, token)) {
            expect_ok(lk_guard_fork(state, &next));
            expect_ok(lk_guard_advance(next, (int32_t)token));
        }
        memcpy(t->text + size, piece.data, piece.size);
        const int want = piece.size && explore(t, next, size + piece.size, left - 1);
        lk_guard_release(next);
        if (state && (has(&mask, token) != want || allows(state, token) != want))
            FAIL("%s: \"%.*s\" after \"%.*s\" with %zu left: want %d", t->pattern, (int)piece.size,
                 piece.data, (int)size, t->text, left, want);
        viable |= want;
    }
    return viable;
}

/* Short words, some cut in two at any byte, so there are dead ends and empty tokens. */
static tokens *few_tokens(uint64_t *seed)
{
    tokens *t = new_tokens(0, NULL);
    while (t->count < FEW) {
        char word[MAX_PATTERN] = "";
        do
            add_text(word, ONE_OF(letters, seed));
        while (!random_below(seed, 3));
        const size_t size = strlen(word);
        const size_t cut =
            t->count + 1 < FEW && !random_below(seed, 3) ? random_below(seed, size) : size;
        add_token(t, word, cut);
        if (cut < size)
            add_token(t, word + cut, size - cut);
    }
    return t;
}

static void test_budgets_equal_exhaustive_search(void **unused)
{
    (void)unused;
    size_t started = 0;
    for (uint64_t round = 0; round < rounds(600); round++) {
        uint64_t seed = round;
        char pattern[MAX_PATTERN] = "";
        add_pattern(pattern, &seed, 2, 1);
        const uint32_t flags = round % 3 ? 0 : LK_VOCABULARY_DROPS_SPACE;
        tokens *words = index_tokens(few_tokens(&seed), flags);
        trial t = {words, pattern, open_oracle(pattern), flags != 0, ""};
        lk_guard *guard;
        const lk_status created = try_regex(words, pattern, round % 2 ? 0 : 1 << 20, &guard);
        for (size_t budget = BUDGET; budget; budget--) {
            lk_guard_state *state = NULL;
            const lk_status status = guard ? try_start(words, guard, budget, &state) : created;
            if (status != (explore(&t, state, 0, budget) ? LK_OK : LK_ERR_EMPTY))
                FAIL("%s within %zu: status %d, %s", pattern, budget, status, lk_last_error());
            started += status == LK_OK;
            lk_guard_release(state);
        }
        lk_guard_destroy(guard);
        close_oracle(t.oracle);
        free_tokens(words);
    }
    assert_true(started > rounds(600));
}

/* ---- Walks with many tokens, some of them long. ---- */

static tokens *many_tokens(uint64_t *seed)
{
    tokens *t = new_tokens(1, NULL);
    while (t->count < 700) {
        char word[MAX_PATTERN] = "";
        const size_t variety = 1 + random_below(seed, COUNT(letters));
        for (size_t n = 1 + random_below(seed, random_below(seed, 4) ? 5 : 40); n--;)
            add_text(word, letters[random_below(seed, variety)]);
        add_token(t, word, strlen(word));
    }
    return index_tokens(t, 0);
}

static void check_partial_matches(const tokens *t, const char *pattern, uint64_t *seed)
{
    const oracle o = open_oracle(pattern);
    lk_guard *guard = must_regex(t, pattern, 1 << 20);
    lk_guard_state *state = must_start(t, guard, 10000);
    char text[8 * MAX_PIECE];
    for (size_t step = 0, size = 0; step < 6; step++) {
        uint32_t mask[LK_MASK_WORDS(MAX_TOKENS)];
        expect_ok(lk_guard_fill(state, mask));
        assert_int_equal(has(mask, t->count), matches(o, text, size, 0));
        memset(mask + 128 / 32, 0, 128 / 8); /* PCRE2 takes only whole characters */
        for (size_t i = 0; i < t->count; i = i == 127 ? 256 : i + 1) {
            const size_t end = size + t->pieces[i].size;
            memcpy(text + size, t->pieces[i].data, end - size);
            const int want = matches(o, text, end, PCRE2_PARTIAL_HARD);
            if (has(mask, i) != want || allows(state, i) != want)
                FAIL("%s on \"%.*s\": want %d", pattern, (int)end, text, want);
        }
        const size_t token = pick(mask, t->count, seed);
        if (token == t->count)
            break;
        memcpy(text + size, t->pieces[token].data, t->pieces[token].size);
        size += t->pieces[token].size;
        expect_ok(lk_guard_advance(state, (int32_t)token));
    }
    lk_guard_release(state);
    lk_guard_destroy(guard);
    close_oracle(o);
}

static void test_masks_equal_partial_matches(void **unused)
{
    static const char *const counted[] = {".{0,40}",        "[^\"]{3,33}\"",   "[a-z]{31}7",
                                          "[a-z ]{0,50}\n", "[A-Za-z]{2,32}é", "[A-Za-z ]{35,}"};
    (void)unused;
    uint64_t seed = 1;
    tokens *t = many_tokens(&seed);
    for (size_t round = 0; round < rounds(150); round++) {
        char pattern[MAX_PATTERN] = "";
        add_pattern(pattern, &seed, 1, 0);
        check_partial_matches(t, round % 4 ? pattern : ONE_OF(counted, &seed), &seed);
    }
    free_tokens(t);
}

/* Also with guards so large that their distances are only bounds. */
static void test_any_cache_gives_the_same_masks_and_a_match(void **unused)
{
    static const char *const patterns[] = {
        "(a|b)*a(a|b){30}",    ".*a.{12}",     "[^\"]{60,90}\"(true|false)", "[a-z ]{70}\\d{9}",
        "(\\w{1,9} ){8}\\w+€", ".{0,3000}ab7", ".{0,9000}a.{0,900}\n.{40}"};
    (void)unused;
    uint64_t seed = 2;
    tokens *t = many_tokens(&seed);
    for (size_t i = 0; i < COUNT(patterns); i++) {
        const oracle o = open_oracle(patterns[i]);
        lk_guard *large = must_regex(t, patterns[i], 64 << 20);
        lk_guard *tiny = must_regex(t, patterns[i], 3000);
        lk_guard_state *states[2];
        size_t least = 1;
        while (try_start(t, large, least, &states[0]) == LK_ERR_EMPTY)
            least++;
        lk_guard_release(states[0]);
        for (size_t round = rounds(3); round--;) {
            const size_t budget = least + round % 3 * 9;
            char text[100 * MAX_PIECE];
            size_t size = 0;
            states[0] = must_start(t, large, budget);
            states[1] = must_start(t, tiny, budget);
            for (size_t step = 0; step < budget; step++) {
                uint32_t masks[2][LK_MASK_WORDS(MAX_TOKENS)] = {{0}};
                expect_ok(lk_guard_fill(states[0], masks[0]));
                expect_ok(lk_guard_fill(states[1], masks[1]));
                assert_memory_equal(masks[0], masks[1], sizeof masks[0]);
                const size_t token = pick(masks[0], t->count, &seed);
                if (token == t->count)
                    break;
                expect_ok(lk_guard_advance(states[0], (int32_t)token));
                expect_ok(lk_guard_advance(states[1], (int32_t)token));
                memcpy(text + size, t->pieces[token].data, t->pieces[token].size);
                size += t->pieces[token].size;
            }
            if (!matches(o, text, size, 0))
                FAIL("%s does not match \"%.*s\"", patterns[i], (int)size, text);
            lk_guard_release(states[0]);
            lk_guard_release(states[1]);
        }
        lk_guard_destroy(large);
        lk_guard_destroy(tiny);
        close_oracle(o);
    }
    free_tokens(t);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_budgets_equal_exhaustive_search),
        cmocka_unit_test(test_masks_equal_partial_matches),
        cmocka_unit_test(test_any_cache_gives_the_same_masks_and_a_match),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
