/* What the tests of the text guards share: vocabularies, sequences, and PCRE2 as the oracle. */
#ifndef TESTS_GUARD_HARNESS_H
#define TESTS_GUARD_HARNESS_H

#include "support/check.h"
#include "support/random.h"

#include <logitkit/text_guard.h>

#include <stdio.h>

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define MAX_TOKENS 1024
#define MAX_PIECE 256

#define MAX_PATTERN 4096
#define ONE_OF(array, seed) (array)[random_below(seed, COUNT(array))]

static inline size_t rounds(size_t quick)
{
    return getenv("LK_FULL") ? 30 * quick : quick;
}

static inline lk_text text_of(const char *string)
{
    return (lk_text){string, strlen(string)};
}

static inline void add_text(char *text, const char *more)
{
    const size_t size = strlen(text);
    snprintf(text + size, MAX_PATTERN - size, "%s", more);
}

/* The id `count` is EOS. */
typedef struct tokens {
    char bytes[MAX_TOKENS][MAX_PIECE];
    lk_text pieces[MAX_TOKENS];
    size_t count;
    lk_vocabulary *vocabulary;
} tokens;

static inline void add_token(tokens *t, const char *bytes, size_t size)
{
    assert_true(t->count + 1 < MAX_TOKENS && size < MAX_PIECE);
    t->pieces[t->count] = (lk_text){memcpy(t->bytes[t->count], bytes, size), size};
    t->count++;
}

/* With `bytes`, the first 256 ids are those. `words` ends with NULL. */
static inline tokens *new_tokens(int bytes, const char *const *words)
{
    tokens *t = must_alloc(1, sizeof *t);
    for (int byte = 0; bytes && byte < 256; byte++)
        add_token(t, &(char){(char)byte}, 1);
    for (; words && *words; words++)
        add_token(t, *words, strlen(*words));
    return t;
}

static inline tokens *index_tokens(tokens *t, uint32_t flags)
{
    expect_ok(lk_vocabulary_create(t->pieces, t->count, flags, &t->vocabulary));
    return t;
}

static inline void free_tokens(tokens *t)
{
    lk_vocabulary_destroy(t->vocabulary);
    free(t);
}

static inline lk_status try_regex(const tokens *t, const char *pattern, size_t cache_bytes,
                                  lk_guard **guard)
{
    lk_text_guard_params params = LK_TEXT_GUARD_PARAMS_INIT;
    params.cache_bytes = cache_bytes;
    return lk_guard_from_regex(t->vocabulary, text_of(pattern), &params, guard);
}

static inline lk_guard *must_regex(const tokens *t, const char *pattern, size_t cache_bytes)
{
    lk_guard *guard;
    if (try_regex(t, pattern, cache_bytes, &guard) != LK_OK)
        FAIL("%s: %s", pattern, lk_last_error());
    return guard;
}

static inline lk_status try_start(const tokens *t, lk_guard *guard, size_t budget,
                                  lk_guard_state **state)
{
    const int32_t eos = (int32_t)t->count;
    const lk_guard_params params = {sizeof params, &guard, 1, t->count + 1, budget, &eos, 1, 0};
    return lk_guard_start(&params, state);
}

static inline lk_guard_state *must_start(const tokens *t, lk_guard *guard, size_t budget)
{
    lk_guard_state *state;
    expect_ok(try_start(t, guard, budget, &state));
    return state;
}

static inline int allows(lk_guard_state *state, size_t token)
{
    size_t index;
    expect_ok(lk_guard_find(state, &(int32_t){(int32_t)token}, 1, &index));
    return !index;
}

/* Byte by byte, for a vocabulary that starts with the bytes. */
static inline int accepts(const lk_guard_state *start, lk_text text)
{
    lk_guard_state *state;
    size_t at = 0;
    expect_ok(lk_guard_fork(start, &state));
    for (; at < text.size && allows(state, (uint8_t)text.data[at]); at++)
        expect_ok(lk_guard_advance(state, (uint8_t)text.data[at]));
    const int accepted = at == text.size && lk_guard_may_end(state);
    lk_guard_release(state);
    return accepted;
}

static inline int has(const uint32_t *mask, size_t token)
{
    return (mask[token / 32] >> token % 32 & 1) != 0;
}

/* Any allowed token but EOS, or `count` if there is none. */
static inline size_t pick(const uint32_t *mask, size_t count, uint64_t *seed)
{
    size_t token = count;
    for (size_t i = 0, seen = 0; i < count; i++)
        if (has(mask, i) && !random_below(seed, ++seen))
            token = i;
    return token;
}

typedef struct oracle {
    pcre2_code *code;
    pcre2_match_data *data;
} oracle;

static inline oracle open_oracle(const char *pattern)
{
    char whole[8192];
    int error;
    size_t offset;
    const int size = snprintf(whole, sizeof whole, "(*LF)(?:%s)\\z", pattern);
    pcre2_code *code = pcre2_compile((PCRE2_SPTR)whole, (size_t)size,
                                     PCRE2_UTF | PCRE2_ANCHORED | PCRE2_DOLLAR_ENDONLY |
                                         PCRE2_NO_AUTO_POSSESS | PCRE2_NO_START_OPTIMIZE,
                                     &error, &offset, NULL);
    if (!code)
        FAIL("PCRE2 refuses %s with error %d", pattern, error);
    return (oracle){code, pcre2_match_data_create(1, NULL)};
}

static inline void close_oracle(oracle o)
{
    pcre2_match_data_free(o.data);
    pcre2_code_free(o.code);
}

/* With PCRE2_PARTIAL_HARD, whether the text starts a match. Invalid UTF-8 never does. */
static inline int matches(oracle o, const char *text, size_t size, uint32_t options)
{
    static int workspace[1 << 16];
    const int result = pcre2_dfa_match(o.code, (PCRE2_SPTR)text, size, 0, options, o.data, NULL,
                                       workspace, COUNT(workspace));
    if (result < PCRE2_ERROR_UTF8_ERR21)
        FAIL("PCRE2 fails with error %d", result);
    return result >= 0 || result == PCRE2_ERROR_PARTIAL;
}

#endif
