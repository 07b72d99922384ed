#include "completion/spelling.h"

#include "base/memory.h"
#include "base/utf8.h"

/* No token spans a line break, so one stands in for what comes before. */
lk_status lk_encode_behind_break(const lk_tokenizer *tokenizer, lk_text text, lk_ids *encoded)
{
    char *joined = lk_alloc(text.size + 1, 1);
    int32_t *lead = NULL;
    size_t skipped = 0;
    if (!joined)
        return LK_ERR_MEMORY;
    *joined = '\n';
    memcpy(joined + 1, text.data, text.size);
    lk_status status = lk_tokenizer_encode(tokenizer, joined, 1, 0, &lead, &skipped);
    if (status == LK_OK)
        status = lk_tokenizer_encode(tokenizer, joined, text.size + 1, 0, &encoded->data,
                                     &encoded->count);
    skipped = lk_min(skipped, encoded->count);
    encoded->count -= skipped;
    if (encoded->count)
        memmove(encoded->data, encoded->data + skipped, encoded->count * sizeof *encoded->data);
    free(lead);
    free(joined);
    return status;
}

lk_status lk_find_whole_token(const lk_tokenizer *tokenizer, lk_span name, int32_t *id)
{
    int32_t *ids;
    size_t count;
    LK_TRY(lk_tokenizer_encode(tokenizer, name.data, name.size, LK_ENCODE_PARSE_SPECIAL, &ids,
                               &count));
    lk_span piece = {0};
    if (count) /* a tokenizer may put a space before it */
        piece.data = lk_tokenizer_piece(tokenizer, ids[count - 1], &piece.size);
    *id = count && lk_span_equals(piece, name) ? ids[count - 1] : -1;
    free(ids);
    return LK_OK;
}

size_t lk_spell_with_tokenizer(void *user, const char *text, size_t size, int32_t *first)
{
    const lk_tokenizer *tokenizer = user;
    const lk_text whole = {text, lk_utf8_valid_size((lk_span){text, size})};
    lk_ids ids = {0};
    if (!whole.size)
        return 0;
    const lk_status status =
        lk_tokenizer_drops_space(tokenizer)
            ? lk_encode_behind_break(tokenizer, whole, &ids)
            : lk_tokenizer_encode(tokenizer, text, whole.size, 0, &ids.data, &ids.count);
    const size_t count = status == LK_OK ? ids.count : 0;
    if (count)
        *first = *ids.data;
    free(ids.data);
    return count;
}

static bool is_text(const lk_tokenizer *tokenizer, int32_t id)
{
    size_t size;
    return lk_tokenizer_piece(tokenizer, id, &size) && size &&
           !lk_tokenizer_is_special(tokenizer, id);
}

int32_t lk_first_disagreement(const lk_tokenizer *a, const lk_tokenizer *b)
{
    const size_t vocab = lk_max(lk_tokenizer_vocab(a), lk_tokenizer_vocab(b));
    for (int32_t id = 0; (size_t)id < vocab; id++) {
        lk_span ours, theirs;
        ours.data = lk_tokenizer_piece(a, id, &ours.size);
        theirs.data = lk_tokenizer_piece(b, id, &theirs.size);
        const bool same = ours.data && theirs.data && lk_span_equals(ours, theirs);
        if (!same && (is_text(a, id) || is_text(b, id)))
            return id;
    }
    return -1;
}
