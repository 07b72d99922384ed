/* Text to token ids: added tokens are cut out, the rest is normalised, more added tokens are cut
 * out, the rest is split into words, and the algorithm spells each word. */
#include "tokenizer/encode.h"

#include "base/utf8.h"

static lk_status add_words(lk_encoder *encoder, lk_span text)
{
    const lk_tokenizer *tokenizer = encoder->tokenizer;
    const lk_strings *words;
    LK_TRY(lk_split(&tokenizer->splitter, &encoder->split, text, !encoder->ids.count, &words));
    for (size_t i = 0; i < words->count; i++) {
        const lk_span word = lk_strings_at(words, i);
        if (word.size > INT32_MAX)
            return lk_fail(LK_ERR_LIMIT, "the text has a word of 2 GiB or more");
        if (tokenizer->algorithm != LK_UNIGRAM)
            LK_TRY(lk_bpe_encode(&tokenizer->bpe, &encoder->bpe, word, encoder->barred,
                                 &encoder->ids));
        else
            LK_TRY(lk_unigram_encode(&tokenizer->unigram, &encoder->unigram, word, encoder->barred,
                                     &encoder->ids));
    }
    return LK_OK;
}

/* Circled and squared letters, which Unicode files as symbols and yet calls alphabetic. */
static int is_enclosed_letter(int32_t code)
{
    return (code >= 0x24b6 && code <= 0x24e9) || (code >= 0x1f130 && code <= 0x1f149) ||
           (code >= 0x1f150 && code <= 0x1f169) || (code >= 0x1f170 && code <= 0x1f189);
}

/* Letters, marks, digits, connectors and the two joiners. */
static int is_word_character(int32_t code)
{
    const utf8proc_category_t category = utf8proc_category(code);
    return (category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_NL) ||
           category == UTF8PROC_CATEGORY_PC || code == 0x200c || code == 0x200d ||
           is_enclosed_letter(code);
}

static int touches_word(lk_span text, size_t start, size_t end)
{
    return (start && is_word_character(lk_utf8_previous(text, &start))) ||
           (end < text.size && is_word_character(lk_utf8_next(text, &end)));
}

/* Finds the leftmost, then longest, token of `trie` at or after *start. */
static int32_t find_added(const lk_map *trie, lk_span text, size_t *start, size_t *end)
{
    for (; trie->count && *start < text.size; ++*start) {
        int32_t id = -1;
        lk_prefixes token = {.text = lk_span_from(text, *start)};
        while (lk_trie_next(trie, &token)) {
            id = token.id;
            *end = *start + token.size;
        }
        if (id >= 0)
            return id;
    }
    return -1;
}

static int32_t find_allowed(const lk_encoder *encoder, const lk_map *trie, lk_span text,
                            size_t *start, size_t *end)
{
    int32_t id;
    while ((id = find_added(trie, text, start, end)) >= 0 &&
           encoder->tokenizer->vocab.flags[id] & encoder->barred)
        *start = *end;
    return id;
}

static int32_t find_raw(const lk_encoder *encoder, lk_span text, size_t *start, size_t *end)
{
    return find_allowed(encoder, &encoder->tokenizer->added_raw, text, start, end);
}

static int32_t find_normalized(const lk_encoder *encoder, lk_span text, size_t *start, size_t *end)
{
    return find_allowed(encoder, &encoder->tokenizer->added_normalized, text, start, end);
}

lk_status lk_encoder_add_around(lk_encoder *encoder, lk_find_fn *find, lk_span text,
                                lk_stage_fn *next)
{
    size_t done = 0, start = 0, end = 0;
    for (int32_t id; (id = find(encoder, text, &start, &end)) >= 0; start = end) {
        const unsigned flags = encoder->tokenizer->vocab.flags[id];
        if (flags & LK_TOKEN_SINGLE_WORD && touches_word(text, start, end))
            continue;
        if (done < start) {
            const lk_span before = lk_span_cut(text, done, start);
            LK_TRY(next(encoder, flags & LK_TOKEN_LSTRIP ? lk_trim_end(before) : before));
        }
        LK_TRY(lk_ids_add(&encoder->ids, id));
        done = flags & LK_TOKEN_RSTRIP
                   ? text.size - lk_trim_start(lk_span_from(text, lk_max(done, end))).size
                   : end;
    }
    return next(encoder, lk_span_from(text, done));
}

static lk_status add_normalized(lk_encoder *encoder, lk_span text)
{
    LK_TRY(lk_normalize(&encoder->tokenizer->normalizer, &encoder->normalize, &text));
    return lk_encoder_add_around(encoder, find_normalized, text, add_words);
}

lk_status lk_encoder_add(lk_encoder *encoder, lk_span text)
{
    return lk_encoder_add_around(encoder, find_raw, text, add_normalized);
}

lk_status lk_text_check(const char *data, size_t size, const char *name, lk_span *text)
{
    if (!data && size)
        return lk_fail(LK_ERR_ARGUMENT, "%s is NULL, but its size is %zu", name, size);
    *text = (lk_span){data ? data : "", size};
    const size_t valid = lk_utf8_valid_size(*text);
    if (valid < size)
        return lk_fail(LK_ERR_ARGUMENT, "%s is not UTF-8: byte %zu is 0x%02x", name, valid,
                       (uint8_t)text->data[valid]);
    return LK_OK;
}

lk_status lk_encoder_finish(lk_encoder *encoder, lk_status status, int32_t **ids, size_t *count)
{
    lk_normalize_scratch_free(&encoder->normalize);
    lk_split_scratch_free(&encoder->split);
    lk_bpe_scratch_free(&encoder->bpe);
    free(encoder->unigram.paths);
    if (status == LK_OK) /* so that even no ids are not NULL */
        status = lk_reserve(&encoder->ids.data, &encoder->ids.capacity, 1, sizeof **ids);
    if (status != LK_OK) {
        free(encoder->ids.data);
        encoder->ids = (lk_ids){0};
    }
    *ids = encoder->ids.data;
    *count = encoder->ids.count;
    return status;
}

/* Whether the text has named the affix's special tokens itself, from position `start` on. */
static int has_affix(const lk_encoder *encoder, const lk_affix *affix, size_t start)
{
    for (size_t i = 0; i < affix->count; i++)
        if (start + i >= encoder->ids.count || encoder->ids.data[start + i] != affix->ids[i] ||
            !lk_tokenizer_is_special(encoder->tokenizer, affix->ids[i]))
            return 0;
    return 1;
}

static lk_status insert_affix(lk_ids *ids, const lk_affix *affix, size_t start)
{
    LK_TRY(lk_reserve(&ids->data, &ids->capacity, ids->count + affix->count, sizeof *ids->data));
    memmove(ids->data + start + affix->count, ids->data + start,
            (ids->count - start) * sizeof *ids->data);
    memcpy(ids->data + start, affix->ids, affix->count * sizeof *ids->data);
    ids->count += affix->count;
    return LK_OK;
}

static lk_status add_affixes(lk_encoder *encoder)
{
    const lk_affix *prefix = &encoder->tokenizer->prefix, *suffix = &encoder->tokenizer->suffix;
    lk_ids *ids = &encoder->ids;
    if (!has_affix(encoder, prefix, 0))
        LK_TRY(insert_affix(ids, prefix, 0));
    const size_t inside = ids->count - prefix->count;
    if (!has_affix(encoder, suffix, ids->count - lk_min(inside, suffix->count)))
        LK_TRY(insert_affix(ids, suffix, ids->count));
    return LK_OK;
}

static lk_status encode(lk_encoder *encoder, const char *data, size_t size, uint32_t flags)
{
    if (flags & ~LK_ENCODE_DEFAULT)
        return lk_fail(LK_ERR_ARGUMENT, "flags is 0x%x; expected LK_ENCODE_ bits", flags);
    lk_span text;
    LK_TRY(lk_text_check(data, size, "the text", &text));
    LK_TRY(lk_encoder_add(encoder, text));
    return flags & LK_ENCODE_ADD_SPECIAL ? add_affixes(encoder) : LK_OK;
}

lk_status lk_tokenizer_encode(const lk_tokenizer *tokenizer, const char *text, size_t size,
                              uint32_t flags, int32_t **ids, size_t *count)
{
    LK_TRY(LK_CLEAR(ids));
    LK_TRY(LK_NEED(count));
    LK_TRY(LK_NEED(tokenizer));
    lk_encoder encoder = {.tokenizer = tokenizer,
                          .barred = flags & LK_ENCODE_PARSE_SPECIAL ? 0 : LK_TOKEN_SPECIAL};
    return lk_encoder_finish(&encoder, encode(&encoder, text, size, flags), ids, count);
}
