/* Building a tokenizer from its description, and looking up its tokens. */
#include "tokenizer/tokenizer.h"

#include "base/utf8.h"

#define MAX_ADDED_SIZE ((size_t)2 << 20) /* in all; a trie takes up to 50 bytes for each byte */

static int is_between(lk_span name, const char *start, const char *end)
{
    return lk_span_starts(name, lk_span_of(start)) && lk_span_ends(name, lk_span_of(end));
}

/* Qwen's and DeepSeek's folders do not call all of their <|name|> special, though they steer the
 * model. DeepSeek's bars are U+FF5C. */
static uint8_t flags_of_name(lk_span name)
{
    if (is_between(name, "<|", "|>") || is_between(name, "<\xef\xbd\x9c", "\xef\xbd\x9c>"))
        return LK_TOKEN_TAG | LK_TOKEN_MARKER;
    return is_between(name, "<", ">") || is_between(name, "[", "]") ? LK_TOKEN_TAG : 0;
}

static lk_status add_token(lk_tokenizer *tokenizer, const lk_tokenizer_spec *spec,
                           const lk_added_spec *token, lk_normalize_scratch *scratch, size_t *total)
{
    lk_vocab *vocab = &tokenizer->vocab;
    const int normalized = token->flags & LK_TOKEN_NORMALIZED;
    lk_span text = token->name;
    if (normalized && text.size <= LK_MAX_TOKEN_SIZE)
        LK_TRY(lk_normalize(&tokenizer->normalizer, scratch, &text));
    if (text.size > LK_MAX_TOKEN_SIZE)
        return lk_fail(LK_ERR_LIMIT, "an added token comes to %zu bytes; the limit is %zu",
                       text.size, LK_MAX_TOKEN_SIZE);
    if ((*total += text.size) > MAX_ADDED_SIZE)
        return lk_fail(LK_ERR_LIMIT, "the added tokens come to over %zu MiB", MAX_ADDED_SIZE >> 20);
    int32_t id = lk_vocab_find(vocab, token->name);
    if (id < 0) {
        id = (int32_t)vocab->names.count;
        LK_TRY(lk_vocab_append(vocab, token->flags & LK_TOKEN_SPECIAL ? token->name : text));
    }
    vocab->flags[id] = token->flags | flags_of_name(token->name);
    if (vocab->flags[id] & (LK_TOKEN_SPECIAL | LK_TOKEN_TAG))
        LK_TRY(lk_trie_add(&tokenizer->tag_names, token->name, id));
    if (lk_span_equals(token->name, spec->bos))
        tokenizer->bos = id;
    return lk_trie_add(normalized ? &tokenizer->added_normalized : &tokenizer->added_raw, text, id);
}

static lk_status add_tokens(lk_tokenizer *tokenizer, const lk_tokenizer_spec *spec)
{
    lk_normalize_scratch scratch = {0};
    lk_status status = LK_OK;
    tokenizer->bos = lk_vocab_find(&tokenizer->vocab, spec->bos);
    for (size_t i = 0, total = 0; i < spec->added_count && status == LK_OK; i++)
        if (spec->added[i].name.size)
            status = add_token(tokenizer, spec, &spec->added[i], &scratch, &total);
    lk_normalize_scratch_free(&scratch);
    return status;
}

static lk_status unspell(lk_algorithm algorithm, lk_span name, lk_bytes *bytes)
{
    if (algorithm == LK_BYTE_BPE)
        return lk_bpe_unspell(name, bytes);
    const int byte = algorithm == LK_SENTENCE_BPE ? lk_bpe_fallback_byte(name) : -1;
    if (byte >= 0)
        return lk_bytes_add(bytes, (lk_span){&(char){(char)byte}, 1});
    return lk_bytes_add_replaced(bytes, name, LK_METASPACE, LK_SPAN(" "));
}

static lk_status make_pieces(lk_tokenizer *tokenizer)
{
    const lk_vocab *vocab = &tokenizer->vocab;
    lk_strings *pieces = &tokenizer->pieces;
    for (size_t id = 0; id < vocab->names.count; id++) {
        const lk_span name = lk_strings_at(&vocab->names, id);
        if (vocab->flags[id] & LK_TOKEN_SPECIAL) {
            LK_TRY(lk_bytes_add(&pieces->bytes, name));
            LK_TRY(lk_trie_add(&tokenizer->special_names, name, (int32_t)id));
        } else {
            LK_TRY(unspell(tokenizer->algorithm, name, &pieces->bytes));
        }
        LK_TRY(lk_strings_add(pieces, LK_SPAN("")));
        tokenizer->longest_piece = lk_max(tokenizer->longest_piece, lk_strings_at(pieces, id).size);
    }
    return LK_OK;
}

static lk_status take_affix(const lk_tokenizer *tokenizer, const lk_affix *given, lk_affix *affix)
{
    for (size_t i = 0; i < given->count; i++)
        if (!lk_tokenizer_piece(tokenizer, given->ids[i], NULL))
            return lk_fail(LK_ERR_FORMAT,
                           "the tokenizer adds id %d to texts, but has no such token",
                           given->ids[i]);
    *affix = *given;
    return LK_OK;
}

static void choose_bos(lk_tokenizer *tokenizer, const lk_tokenizer_spec *spec)
{
    if (tokenizer->bos < 0 && spec->prefix.count)
        tokenizer->bos = spec->prefix.ids[0];
    if (tokenizer->bos < 0 && lk_tokenizer_piece(tokenizer, spec->model_bos, NULL))
        tokenizer->bos = spec->model_bos;
}

static lk_status build(lk_tokenizer *tokenizer, const lk_tokenizer_spec *spec)
{
    tokenizer->algorithm = spec->algorithm;
    tokenizer->strip_first_token = spec->strip_first_token;
    tokenizer->strip_first_space = spec->strip_first_space;
    tokenizer->tidy_spaces = spec->tidy_spaces;
    LK_TRY(lk_vocab_init(&tokenizer->vocab, spec));
    LK_TRY(lk_normalizer_init(&tokenizer->normalizer, spec));
    LK_TRY(lk_splitter_init(&tokenizer->splitter, spec));
    if (spec->algorithm != LK_UNIGRAM)
        LK_TRY(lk_bpe_init(&tokenizer->bpe, &tokenizer->vocab, spec));
    else
        LK_TRY(lk_unigram_init(&tokenizer->unigram, &tokenizer->vocab, spec));
    LK_TRY(add_tokens(tokenizer, spec));
    LK_TRY(make_pieces(tokenizer));
    LK_TRY(take_affix(tokenizer, &spec->prefix, &tokenizer->prefix));
    choose_bos(tokenizer, spec);
    LK_TRY(take_affix(tokenizer, &spec->suffix, &tokenizer->suffix));
    LK_TRY(lk_chat_init(&tokenizer->chat, &spec->chat));
    return lk_tokenizer_learn_turns(tokenizer, &spec->chat);
}

lk_status lk_tokenizer_build(const lk_tokenizer_spec *spec, lk_tokenizer **tokenizer)
{
    *tokenizer = lk_alloc(1, sizeof **tokenizer);
    const lk_status status = *tokenizer ? build(*tokenizer, spec) : LK_ERR_MEMORY;
    if (status != LK_OK) {
        lk_tokenizer_destroy(*tokenizer);
        *tokenizer = NULL;
    }
    return status;
}

void lk_tokenizer_destroy(lk_tokenizer *tokenizer)
{
    if (!tokenizer)
        return;
    lk_vocab_free(&tokenizer->vocab);
    lk_strings_free(&tokenizer->pieces);
    free(tokenizer->special_names.buckets);
    free(tokenizer->added_raw.buckets);
    free(tokenizer->added_normalized.buckets);
    lk_charsmap_free(&tokenizer->normalizer.charsmap);
    lk_splitter_free(&tokenizer->splitter);
    lk_bpe_free(&tokenizer->bpe);
    lk_unigram_free(&tokenizer->unigram);
    lk_chat_free(&tokenizer->chat);
    free(tokenizer->tag_names.buckets);
    free(tokenizer);
}

size_t lk_tokenizer_vocab(const lk_tokenizer *tokenizer)
{
    return tokenizer->pieces.count;
}

static int in_range(const lk_tokenizer *tokenizer, int32_t id)
{
    return id >= 0 && (size_t)id < tokenizer->pieces.count;
}

const char *lk_tokenizer_piece(const lk_tokenizer *tokenizer, int32_t id, size_t *size)
{
    const lk_span piece =
        in_range(tokenizer, id) ? lk_strings_at(&tokenizer->pieces, (size_t)id) : LK_SPAN("");
    if (size)
        *size = piece.size;
    return piece.size ? piece.data : NULL;
}

int lk_tokenizer_is_special(const lk_tokenizer *tokenizer, int32_t id)
{
    return in_range(tokenizer, id) && tokenizer->vocab.flags[id] & LK_TOKEN_SPECIAL;
}

int32_t lk_tokenizer_bos(const lk_tokenizer *tokenizer)
{
    return tokenizer->bos;
}

int lk_tokenizer_drops_space(const lk_tokenizer *tokenizer)
{
    return tokenizer->strip_first_token || tokenizer->strip_first_space;
}
