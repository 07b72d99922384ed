/* Each allocation of a guarded generation fails in turn. The linker sends them here. */
#include "guard/harness.h"

static size_t allocations, failing;

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names. */
void *__real_calloc(size_t count, size_t size);
void *__real_realloc(void *memory, size_t size);

void *__wrap_calloc(size_t count, size_t size)
{
    return ++allocations == failing ? NULL : __real_calloc(count, size);
}

void *__wrap_realloc(void *memory, size_t size)
{
    return ++allocations == failing ? NULL : __real_realloc(memory, size);
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

typedef struct example {
    lk_status (*compile)(const lk_vocabulary *, lk_text, const lk_text_guard_params *, lk_guard **);
    const char *rule;
    size_t count;
    int32_t ids[16];
    const char *banned, *think_end; /* or NULL */
} example;

/* 256 is the token "abc". */
static const example examples[] = {
    {lk_guard_from_regex, "(?i)a", 1, {'A'}, NULL, NULL},
    {lk_guard_from_regex, "[^\\d]{5,9}(a|é)*$", 3, {256, 256, 256}, NULL, NULL},
    {lk_guard_from_grammar,
     "root ::= \"(\" root \")\" | [0] | \"abc\"+",
     7,
     {'x', '<', '>', ' ', '(', 256, ')'},
     "0",
     "<>"},
    {lk_guard_from_regex, "(?!.*d)(?<!x)[a-c]{6}", 2, {256, 256}, NULL, NULL},
    {lk_guard_from_regex, "((abc|d){2,900}e){1,900}", 3, {256, 256, 'e'}, NULL, NULL},
    {lk_guard_from_schema,
     "{\"oneOf\": [{\"patternProperties\": {\"b\": {\"$ref\": \"#a\"}}, \"required\": [\"abc\"]}, "
     "{\"not\": {\"type\": \"object\"}}], \"$defs\": {\"a\": {\"$anchor\": \"a\", \"uniqueItems\": "
     "true, \"items\": {\"multipleOf\": 2}}}}",
     11,
     {'{', '"', 256, '"', ':', '[', '2', ',', '4', ']', '}'},
     NULL,
     NULL},
    {lk_guard_from_schema,
     "{\"propertyNames\": {\"enum\": [\"abc\", \"abcabc\"]}, \"additionalProperties\": {\"const\": "
     "1}}",
     14,
     {'{', '"', 256, '"', ':', '1', ',', '"', 256, 256, '"', ':', '1', '}'},
     "2",
     NULL},
};

/* Each token is taken on a fork, taken back, and taken again. */
static lk_status follow(const tokens *t, lk_guard *guard, const example *e, uint32_t *sum)
{
    lk_guard_state *state = NULL;
    lk_status status = try_start(t, guard, e->count, &state);
    *sum = 0;
    for (size_t step = 0; step < e->count && status == LK_OK; step++) {
        uint32_t mask[LK_MASK_WORDS(MAX_TOKENS)] = {0};
        lk_guard_state *parent = state;
        status = lk_guard_fork(parent, &state);
        lk_guard_release(parent);
        if (status != LK_OK || (status = lk_guard_reserve_rollback(state, 1)) != LK_OK ||
            (status = lk_guard_advance(state, e->ids[step])) != LK_OK)
            break;
        const size_t before = allocations;
        expect_ok(lk_guard_rollback(state, 1));
        assert_int_equal(allocations, before);
        if ((status = lk_guard_fill(state, mask)) == LK_OK)
            status = lk_guard_advance(state, e->ids[step]);
        for (size_t i = 0; i < COUNT(mask); i++)
            *sum = 31 * *sum + mask[i];
    }
    lk_guard_release(state);
    return status;
}

/* *sum hashes the masks of a sequence that comes after the failure, if there is a guard by then. */
static lk_status generate(const tokens *t, const example *e, size_t cache_bytes, uint32_t *sum)
{
    lk_text_guard_params params = LK_TEXT_GUARD_PARAMS_INIT;
    params.cache_bytes = cache_bytes;
    lk_guard *guard = NULL, *composed = NULL;
    lk_status status = e->compile(t->vocabulary, text_of(e->rule), &params, &guard);
    if (status == LK_OK && e->banned) {
        const lk_text banned = text_of(e->banned);
        lk_compose_params parts = LK_COMPOSE_PARAMS_INIT;
        parts.guard = guard;
        parts.banned = &banned;
        parts.banned_count = 1;
        parts.think_end.text = text_of(e->think_end ? e->think_end : "");
        status = lk_guard_compose(t->vocabulary, &parts, &composed);
    }
    if (status == LK_OK) {
        status = follow(t, composed ? composed : guard, e, sum);
        if (status != LK_OK)
            expect_ok(follow(t, composed ? composed : guard, e, sum));
    }
    lk_guard_destroy(composed);
    lk_guard_destroy(guard);
    return status;
}

static void test_each_allocation_may_fail(void **unused)
{
    (void)unused;
    tokens *t = new_tokens(1, (const char *[]){"abc", NULL});
    allocations = 0;
    index_tokens(t, LK_VOCABULARY_DROPS_SPACE);
    for (failing = allocations; failing; failing--) {
        lk_vocabulary *vocabulary;
        allocations = 0;
        expect_error(lk_vocabulary_create(t->pieces, t->count, 0, &vocabulary), LK_ERR_MEMORY,
                     "out of memory");
    }
    for (size_t i = 0; i < 2 * COUNT(examples); i++) {
        const example *e = &examples[i / 2];
        const size_t cache_bytes = i % 2 * 100000;
        allocations = failing = 0;
        uint32_t want = 0;
        expect_ok(generate(t, e, cache_bytes, &want));
        assert_true(allocations > 0);
        for (failing = allocations; failing; failing--) {
            allocations = 0;
            uint32_t sum = want;
            expect_error(generate(t, e, cache_bytes, &sum), LK_ERR_MEMORY, "out of memory");
            assert_int_equal(sum, want);
        }
    }
    free_tokens(t);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_each_allocation_may_fail)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
