/* Decoding a whole text, and encoding one that continues another. */
#include "base/memory.h"
#include "base/span.h"

#include <logitkit/tokenizer.h>

static lk_status add_pieces(const lk_tokenizer *tokenizer, lk_text_stream *stream,
                            const int32_t *ids, size_t count, lk_bytes *out)
{
    lk_span piece;
    for (size_t i = 0; i < count; i++) {
        if (!lk_tokenizer_piece(tokenizer, ids[i], NULL))
            return lk_fail(LK_ERR_ARGUMENT, "there is no token %d; the highest id is %zu", ids[i],
                           lk_tokenizer_vocab(tokenizer) - 1);
        piece.data = lk_text_stream_push(stream, ids[i], &piece.size);
        LK_TRY(lk_bytes_add(out, piece));
    }
    piece.data = lk_text_stream_finish(stream, &piece.size);
    LK_TRY(lk_bytes_add(out, piece));
    return lk_bytes_add(out, (lk_span){"", 1});
}

lk_status lk_tokenizer_decode(const lk_tokenizer *tokenizer, const int32_t *ids, size_t count,
                              char **text, size_t *size)
{
    lk_text_stream *stream;
    lk_bytes out = {0};
    LK_TRY(LK_CLEAR(text));
    LK_TRY(LK_NEED(size));
    if (count)
        LK_TRY(LK_NEED(ids));
    LK_TRY(lk_text_stream_create(tokenizer, NULL, &stream));
    const lk_status status = add_pieces(tokenizer, stream, ids, count, &out);
    lk_text_stream_destroy(stream);
    if (status != LK_OK) {
        free(out.data);
        return status;
    }
    *text = out.data;
    *size = out.size - 1;
    return LK_OK;
}

/* Alone, the text would get a space in front from some tokenizers. */
lk_status lk_tokenizer_encode_after(const lk_tokenizer *tokenizer, const char *before,
                                    size_t before_size, const char *text, size_t size,
                                    int32_t **ids, size_t *count)
{
    lk_bytes joined = {0};
    int32_t *start = NULL;
    size_t start_count;
    LK_TRY(LK_CLEAR(ids));
    LK_TRY(LK_NEED(text));
    LK_TRY(lk_tokenizer_encode(tokenizer, before, before_size, LK_ENCODE_DEFAULT, &start,
                               &start_count));
    lk_status status = lk_bytes_add(&joined, (lk_span){before, before_size});
    if (status == LK_OK)
        status = lk_bytes_add(&joined, (lk_span){text, size});
    if (status == LK_OK)
        status =
            lk_tokenizer_encode(tokenizer, joined.data, joined.size, LK_ENCODE_DEFAULT, ids, count);
    if (status == LK_OK && *count > start_count &&
        (!start_count || memcmp(*ids, start, start_count * sizeof *start) == 0)) {
        *count -= start_count;
        memmove(*ids, *ids + start_count, *count * sizeof *start);
    } else if (status == LK_OK) {
        free(*ids);
        status = lk_tokenizer_encode(tokenizer, text, size, LK_ENCODE_PARSE_SPECIAL, ids, count);
    }
    free(joined.data);
    free(start);
    return status;
}
