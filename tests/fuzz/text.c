/* A stop string, and after a NUL a text, for a tokenizer of each kind. */
#include "support.h"

static size_t count_special(const lk_tokenizer *tokenizer, lk_text text)
{
    int32_t *ids;
    size_t count, special = 0;
    if (!succeeds(lk_tokenizer_encode_chat(tokenizer, &(lk_message){"user", text.data, text.size},
                                           1, &ids, &count)))
        return SIZE_MAX;
    for (size_t i = 0; i < count; i++)
        special += lk_tokenizer_is_special(tokenizer, ids[i]) != 0;
    free(ids);
    return special;
}

/* Returns the text, which holds nothing of `stop`; free() it. */
static lk_text decode(const lk_tokenizer *tokenizer, const int32_t *ids, size_t count,
                      const char *stop)
{
    const lk_text_stream_params params = {sizeof params, &stop, .stop_count = stop != NULL};
    lk_text_stream *stream;
    char *text = NULL;
    size_t size = 0;
    REQUIRE(lk_text_stream_create(tokenizer, &params, &stream) == LK_OK);
    for (size_t i = 0, more; i <= count; i++, size += more) {
        const char *piece = i < count ? lk_text_stream_push(stream, ids[i], &more)
                                      : lk_text_stream_finish(stream, &more);
        text = realloc(text, size + more + 1);
        REQUIRE(text && is_utf8(piece, more));
        memcpy(text + size, piece, more + 1);
    }
    lk_text_stream_destroy(stream);
    return (lk_text){text, size};
}

static void try_text(const lk_tokenizer *tokenizer, lk_text text, uint32_t flags, const char *stop)
{
    int32_t *ids;
    size_t count;
    const bool valid = is_utf8(text.data, text.size);
    REQUIRE(succeeds(lk_tokenizer_encode(tokenizer, text.data, text.size, flags, &ids, &count)) ==
            valid);
    if (!valid)
        return;
    const lk_text whole = decode(tokenizer, ids, count, NULL),
                  cut = decode(tokenizer, ids, count, stop);
    if (!stop ||
        !strchr(stop, '<')) { /* otherwise it can name a special token, which has no text */
        const char *found = stop ? memmem(whole.data, whole.size, stop, strlen(stop)) : NULL;
        REQUIRE(cut.size == (found ? (size_t)(found - whole.data) : whole.size));
        REQUIRE(memcmp(cut.data, whole.data, cut.size) == 0);
    }
    REQUIRE(!stop || !memmem(cut.data, cut.size, stop, strlen(stop)));
    REQUIRE(count_special(tokenizer, text) == count_special(tokenizer, (lk_text){"", 0}));
    free((void *)whole.data);
    free((void *)cut.data);
    free(ids);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const char *const paths[] = {TEST_DATA "/text/bpe", TEST_DATA "/text/sentence",
                                        TEST_DATA "/text/unigram"};
    static lk_tokenizer *tokenizers[COUNT(paths)];
    lk_text input = {(const char *)data, size};
    const uint32_t flags = take_byte(&input) & LK_ENCODE_DEFAULT;
    const lk_text stop = take_text(&input);
    char *copy = stop.size && is_utf8(stop.data, stop.size) ? strndup(stop.data, stop.size) : NULL;
    for (size_t i = 0; i < COUNT(paths); i++) {
        REQUIRE(tokenizers[i] || lk_tokenizer_load(paths[i], &tokenizers[i]) == LK_OK);
        try_text(tokenizers[i], input, flags, copy);
    }
    free(copy);
    return 0;
}
