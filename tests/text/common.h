/* What the tokenizer tests share. tests/data/text/generate.py makes their data. */
#ifndef LK_TESTS_TEXT_COMMON_H
#define LK_TESTS_TEXT_COMMON_H

#include <logitkit/tokenizer.h>

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#define BPE TEST_DATA "/text/bpe"
#define SENTENCE TEST_DATA "/text/sentence"
#define UNIGRAM TEST_DATA "/text/unigram"
#define COUNT(array) (sizeof(array) / sizeof((array)[0]))

static inline void expect_ok(lk_status status)
{
    if (status != LK_OK)
        fail_msg("status %d: %s", status, lk_last_error());
}

static inline void expect_error(lk_status status, lk_status expected, const char *words)
{
    if (status != expected || !strstr(lk_last_error(), words))
        fail_msg("got status %d, \"%s\"; want %d, \"%s\"", status, lk_last_error(), expected,
                 words);
}

static inline lk_tokenizer *load(const char *folder)
{
    lk_tokenizer *tokenizer;
    expect_ok(lk_tokenizer_load(folder, &tokenizer));
    return tokenizer;
}

static inline int32_t find_piece(const lk_tokenizer *tokenizer, const char *text, size_t size)
{
    for (int32_t id = 0; (size_t)id < lk_tokenizer_vocab(tokenizer); id++) {
        size_t piece_size;
        const char *piece = lk_tokenizer_piece(tokenizer, id, &piece_size);
        if (piece && piece_size == size && memcmp(piece, text, size) == 0)
            return id;
    }
    fail_msg("no token is \"%.*s\"", (int)size, text);
    return -1;
}

#endif
