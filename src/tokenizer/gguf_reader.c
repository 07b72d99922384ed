/* Loading the tokenizer in a GGUF file's metadata. The file names a pipeline rather than describing
 * it; each is set up as in the tokenizer.json that such a file is converted from. */
#include "base/utf8.h"
#include "format/file.h"
#include "format/gguf.h"
#include "tokenizer/spec.h"

#include <float.h>
#include <math.h>
#include <stdio.h>

#define KEY(name) "tokenizer.ggml." name
#define MAX_MERGES ((size_t)1 << 22)
#define NO_ID (-1)
#define T5_SENTINELS 100

enum { TYPE_NORMAL = 1, TYPE_UNKNOWN, TYPE_CONTROL, TYPE_USER_DEFINED, TYPE_UNUSED, TYPE_BYTE };

typedef struct reader {
    lk_tokenizer_spec spec;
    lk_gguf *file;
    lk_settings settings;
    lk_span scheme;        /* of the source's Metaspace step; empty if the file does not say */
    size_t added_capacity; /* of spec.added */
    char sentinels[T5_SENTINELS][sizeof "<extra_id_99>"];
} reader;

static lk_status damaged(const reader *in, const char *key, const char *complaint)
{
    return lk_fail(LK_ERR_FORMAT, "%s: %s %s", in->settings.where, key, complaint);
}

static lk_status refuse(const reader *in, const char *key, lk_span value, const char *supported)
{
    if (!value.size)
        value = LK_SPAN("(none)");
    return lk_fail(LK_ERR_UNSUPPORTED, "%s: %s %.*s is not supported; expected %s",
                   in->settings.where, key, LK_QUOTE(value), supported);
}

static lk_status check_utf8(const reader *in, const char *key, lk_span text)
{
    return lk_utf8_valid_size(text) == text.size ? LK_OK
                                                 : damaged(in, key, "holds text that is not UTF-8");
}

static lk_status get_text(reader *in, const char *key, lk_span *text)
{
    text->data = lk_setting_text(&in->settings, key, "");
    text->size = *text->data ? json_string_length(lk_setting(&in->settings, key)) : 0;
    LK_TRY(in->settings.status);
    return check_utf8(in, key, *text);
}

/* A list with a number for each token. */
static lk_status get_column(const reader *in, const char *key, lk_gguf_list *list)
{
    LK_TRY(lk_gguf_numbers(in->file, key, list));
    if (!list->data)
        return damaged(in, key, "is missing, and must have an entry for each token");
    return list->count == in->spec.token_count
               ? LK_OK
               : damaged(in, key, "must have an entry for each token");
}

/* The converter fills the ids between a tokenizer's and a model's with such names, and older ones
 * gave them the type of added tokens. */
static int is_padding(lk_span name, size_t id)
{
    char expected[32];
    return lk_span_starts(name, LK_SPAN("[PAD")) &&
           snprintf(expected, sizeof expected, "[PAD%zu]", id) > 0 &&
           lk_span_equals(name, lk_span_of(expected));
}

static lk_status add_token(reader *in, size_t id, lk_span name, double type)
{
    LK_TRY(check_utf8(in, KEY("tokens"), name));
    if (type == TYPE_UNUSED || (type == TYPE_USER_DEFINED && is_padding(name, id)))
        return LK_OK;
    in->spec.names[id] = name;
    if (type == TYPE_NORMAL || type == TYPE_BYTE)
        return LK_OK;
    if (type != TYPE_UNKNOWN && type != TYPE_CONTROL && type != TYPE_USER_DEFINED)
        return damaged(in, KEY("token_type"), "holds a type other than 1 to 6");
    if (type == TYPE_UNKNOWN && in->spec.algorithm == LK_UNIGRAM)
        in->spec.unknown = name;
    LK_TRY(lk_reserve(&in->spec.added, &in->added_capacity, in->spec.added_count + 1,
                      sizeof *in->spec.added));
    in->spec.added[in->spec.added_count++] =
        (lk_added_spec){name, type == TYPE_USER_DEFINED ? 0 : LK_TOKEN_SPECIAL};
    return LK_OK;
}

static lk_status read_tokens(reader *in)
{
    lk_gguf_list tokens, types;
    LK_TRY(lk_gguf_strings(in->file, KEY("tokens"), &tokens));
    if (!tokens.count)
        return damaged(in, KEY("tokens"), "is missing or empty");
    LK_TRY(lk_spec_make_names(&in->spec, tokens.count));
    LK_TRY(get_column(in, KEY("token_type"), &types));
    const size_t eos = (size_t)lk_setting_int(&in->settings, KEY("eos_token_id"), NO_ID, NO_ID);
    for (size_t id = 0; id < in->spec.token_count; id++) {
        const double type = lk_gguf_number(&types, id); /* some converters got that of EOS wrong */
        LK_TRY(add_token(in, id, lk_gguf_take_string(&tokens),
                         id == eos && type == TYPE_USER_DEFINED ? TYPE_CONTROL : type));
    }
    return LK_OK;
}

static lk_status read_scores(reader *in)
{
    lk_gguf_list list;
    LK_TRY(get_column(in, KEY("scores"), &list));
    in->spec.scores = lk_alloc(list.count, sizeof *in->spec.scores);
    if (!in->spec.scores)
        return LK_ERR_MEMORY;
    for (size_t id = 0; id < list.count; id++) {
        in->spec.scores[id] = lk_gguf_number(&list, id);
        if (!(fabs(in->spec.scores[id]) <= FLT_MAX))
            return damaged(in, KEY("scores"), "holds a score that is not finite");
    }
    return LK_OK;
}

static lk_status read_merges(reader *in)
{
    lk_gguf_list list;
    LK_TRY(lk_gguf_strings(in->file, KEY("merges"), &list));
    if (list.count > MAX_MERGES)
        return lk_fail(LK_ERR_LIMIT, "the tokenizer has %zu merges; the limit is %zu", list.count,
                       MAX_MERGES);
    in->spec.merge_count = list.count;
    in->spec.merges = lk_alloc(list.count, sizeof *in->spec.merges);
    if (!in->spec.merges)
        return LK_ERR_MEMORY;
    for (size_t i = 0; i < in->spec.merge_count; i++)
        if (!lk_merge_parse(lk_gguf_take_string(&list), &in->spec.merges[i]))
            return damaged(in, KEY("merges"), "holds a merge that is not a pair of tokens");
    return list.data ? LK_OK : damaged(in, KEY("merges"), "is missing");
}

/* Takes the BOS or the EOS, and puts it into `affix` if the flag under `flag_key` says so. */
static lk_status read_affix(reader *in, const char *id_key, int32_t usual_id, const char *flag_key,
                            int usually_added, lk_affix *affix)
{
    affix->ids[0] = lk_setting_int(&in->settings, id_key, NO_ID, usual_id);
    affix->count = (size_t)lk_setting_flag(&in->settings, flag_key, usually_added);
    LK_TRY(in->settings.status);
    return affix->count && affix->ids[0] == NO_ID ? damaged(in, id_key, "is missing") : LK_OK;
}

/* What a file that does not say means. */
typedef struct usual_ends {
    int32_t bos, eos;
    int adds_bos, adds_eos;
} usual_ends;

/* Gives the chat template the token of this id, if there is one. */
static lk_status name_token(reader *in, const char *variable, int32_t id)
{
    return (size_t)id < in->spec.token_count
               ? lk_spec_name_token(&in->spec, lk_span_of(variable), in->spec.names[id])
               : LK_OK;
}

static lk_status name_tokens(reader *in)
{
    static const char *const roles[][2] = {{"unk_token", KEY("unknown_token_id")},
                                           {"pad_token", KEY("padding_token_id")},
                                           {"sep_token", KEY("seperator_token_id")}, /* sic */
                                           {"mask_token", KEY("mask_token_id")}};
    LK_TRY(name_token(in, "bos_token", in->spec.prefix.ids[0]));
    LK_TRY(name_token(in, "eos_token", in->spec.suffix.ids[0]));
    for (size_t i = 0; i < LK_COUNT(roles); i++)
        LK_TRY(name_token(in, roles[i][0],
                          lk_json_id(lk_setting(&in->settings, roles[i][1]), LK_MAX_TOKENS)));
    return LK_OK;
}

static lk_status read_ends(reader *in, usual_ends usual)
{
    lk_tokenizer_spec *spec = &in->spec;
    LK_TRY(read_affix(in, KEY("bos_token_id"), usual.bos, KEY("add_bos_token"), usual.adds_bos,
                      &spec->prefix));
    if ((size_t)spec->prefix.ids[0] < spec->token_count)
        spec->bos = spec->names[spec->prefix.ids[0]];
    LK_TRY(read_affix(in, KEY("eos_token_id"), usual.eos, KEY("add_eos_token"), usual.adds_eos,
                      &spec->suffix));
    return name_tokens(in);
}

static void add_split(lk_tokenizer_spec *spec, lk_split_kind kind, const char *pattern)
{
    spec->splits[spec->split_count++] = (lk_split_spec){kind, lk_span_of(pattern)};
}

static void add_normalizer(lk_tokenizer_spec *spec, lk_normalize_kind kind)
{
    spec->normalizer.kinds[spec->normalizer.count++] = kind;
}

static lk_status read_normalizer(reader *in, int usually_nfc)
{
    static const char *const lacking[] = {KEY("normalizer.lowercase"),
                                          KEY("normalizer.strip_accents")};
    for (size_t i = 0; i < LK_COUNT(lacking); i++)
        if (lk_setting_flag(&in->settings, lacking[i], 0))
            return refuse(in, lacking[i], LK_SPAN("true"), "false");
    if (lk_setting_flag(&in->settings, KEY("normalizer.nfc"), usually_nfc))
        add_normalizer(&in->spec, LK_NORMALIZE_NFC);
    return in->settings.status;
}

static int has_scheme(const reader *in, const char *scheme)
{
    return lk_span_equals(in->scheme, lk_span_of(scheme));
}

static int adds_space(reader *in)
{
    return lk_setting_flag(&in->settings, KEY("add_space_prefix"), 1) && !has_scheme(in, "never");
}

static lk_split_kind prefix_split(const reader *in)
{
    return has_scheme(in, "first") ? LK_SPLIT_PREFIX_FIRST : LK_SPLIT_PREFIX_META;
}

static lk_status read_byte_bpe(reader *in)
{
    static const struct {
        const char *name, *pattern;
        int splits_digits, is_nfc, is_llama3;
    } kinds[] = {{"gpt-2", LK_PATTERN_GPT2, .is_llama3 = 0},
                 {"smollm", LK_PATTERN_GPT2, .splits_digits = 1},
                 {"qwen2", LK_PATTERN_QWEN2, .is_nfc = 1},
                 {"llama-bpe", LK_PATTERN_LLAMA3, .is_llama3 = 1},
                 {"llama-v3", LK_PATTERN_LLAMA3, .is_llama3 = 1},
                 {"llama3", LK_PATTERN_LLAMA3, .is_llama3 = 1}};
    lk_span name;
    LK_TRY(get_text(in, KEY("pre"), &name));
    size_t i = 0;
    while (i < LK_COUNT(kinds) && !lk_span_equals(name, lk_span_of(kinds[i].name)))
        i++;
    if (i == LK_COUNT(kinds))
        return refuse(in, KEY("pre"), name, "gpt-2, llama-bpe, qwen2 or smollm");
    if (in->scheme.size)
        return refuse(in, KEY("metaspace.prepend_scheme"), in->scheme, "none with byte-level BPE");

    lk_tokenizer_spec *spec = &in->spec;
    spec->algorithm = LK_BYTE_BPE;
    LK_TRY(read_normalizer(in, kinds[i].is_nfc));
    spec->ignore_merges = kinds[i].is_llama3;
    if (kinds[i].splits_digits)
        add_split(spec, LK_SPLIT_AROUND, LK_PATTERN_DIGIT);
    if (lk_setting_flag(&in->settings, KEY("add_space_prefix"), 0) && !kinds[i].is_llama3)
        add_split(spec, LK_SPLIT_PREFIX_SPACE, "");
    add_split(spec, LK_SPLIT_AROUND, kinds[i].pattern);
    LK_TRY(read_tokens(in));
    LK_TRY(read_merges(in));
    return read_ends(in, (usual_ends){NO_ID, NO_ID, .adds_bos = kinds[i].is_llama3});
}

/* For a folder without tokenizer.model, the converter gives all tokens the score -1000. */
static int scores_are_blank(const lk_tokenizer_spec *spec)
{
    size_t blank = 0;
    for (size_t id = 0; id < spec->token_count; id++)
        blank += spec->scores[id] == -1000;
    return blank == spec->token_count;
}

static lk_status read_sentence_bpe(reader *in)
{
    lk_tokenizer_spec *spec = &in->spec;
    spec->algorithm = LK_SENTENCE_BPE;
    LK_TRY(read_normalizer(in, 0));
    if (lk_setting_flag(&in->settings, KEY("remove_extra_whitespaces"), 0))
        return refuse(in, KEY("remove_extra_whitespaces"), LK_SPAN("true"), "false with BPE");
    spec->strip_first_space = adds_space(in);
    if (spec->strip_first_space && in->scheme.size)
        add_split(spec, prefix_split(in), "");
    else if (spec->strip_first_space) /* as SentencePiece and Llama 2 do, so " a" keeps its space */
        add_normalizer(spec, LK_NORMALIZE_PREPEND);
    add_split(spec, LK_SPLIT_SPELL_SPACES, "");
    LK_TRY(read_tokens(in));
    LK_TRY(read_scores(in));
    if (scores_are_blank(spec)) {
        free(spec->scores);
        spec->scores = NULL;
        LK_TRY(read_merges(in));
    }
    return read_ends(in, (usual_ends){.bos = 1, .eos = 2, .adds_bos = 1});
}

/* The first T5's tokenizer.json cuts at white space and puts a space before every word. Later ones
 * squeeze the spaces instead, which leaves the start of a text to the scheme. */
static void read_unigram_spaces(reader *in)
{
    lk_tokenizer_spec *spec = &in->spec;
    const int squeezes = lk_setting_flag(&in->settings, KEY("remove_extra_whitespaces"), 1);
    spec->strip_first_token = adds_space(in);
    if (squeezes && spec->strip_first_token && !has_scheme(in, "first")) {
        add_split(spec, LK_SPLIT_DROP, LK_PATTERN_SPACES);
    } else if (squeezes) {
        add_normalizer(spec, LK_NORMALIZE_TRIM_END);
        add_normalizer(spec, LK_NORMALIZE_RUNS_TO_META);
    }
    if (spec->strip_first_token)
        add_split(spec, prefix_split(in), "");
    add_split(spec, LK_SPLIT_METASPACE, "");
}

/* T5's <extra_id_99> down to <extra_id_0> follow its SentencePiece vocabulary. The converter reads
 * only that vocabulary, and leaves their ids unused. */
static lk_status restore_sentinels(reader *in)
{
    size_t first = 0;
    for (size_t id = 0; id < in->spec.token_count; id++) {
        if (lk_span_has(in->spec.names[id], LK_SPAN("<extra_id_")))
            return LK_OK;
        first = in->spec.names[id].size ? id + 1 : first;
    }
    if (first + T5_SENTINELS > in->spec.token_count)
        return LK_OK;
    for (unsigned n = 0; n < T5_SENTINELS; n++) {
        snprintf(in->sentinels[n], sizeof in->sentinels[n], "<extra_id_%u>", n);
        LK_TRY(add_token(in, first + T5_SENTINELS - 1 - n, lk_span_of(in->sentinels[n]),
                         TYPE_CONTROL));
    }
    return LK_OK;
}

static lk_status read_unigram(reader *in)
{
    lk_tokenizer_spec *spec = &in->spec;
    lk_gguf_list charsmap;
    LK_TRY(lk_gguf_numbers(in->file, KEY("precompiled_charsmap"), &charsmap));
    if (charsmap.count && !lk_gguf_is_bytes(&charsmap))
        return damaged(in, KEY("precompiled_charsmap"), "is not a list of bytes");
    spec->algorithm = LK_UNIGRAM;
    spec->fuse_unknown = 1;
    LK_TRY(read_normalizer(in, 0));
    if (charsmap.count)
        add_normalizer(spec, LK_NORMALIZE_CHARSMAP);
    spec->charsmap = (lk_span){charsmap.data, charsmap.count};
    spec->tidy_spaces = lk_setting_flag(&in->settings, KEY("clean_spaces"), 0);
    read_unigram_spaces(in);
    LK_TRY(read_tokens(in));
    LK_TRY(restore_sentinels(in));
    if (!spec->unknown.size)
        return damaged(in, KEY("token_type"), "marks no token as the unknown one");
    LK_TRY(read_scores(in));
    return read_ends(in, (usual_ends){.bos = NO_ID, .eos = 1, .adds_eos = 1});
}

static lk_status read_file(reader *in, const char *path)
{
    LK_TRY(lk_gguf_open(path, &in->file));
    in->settings = lk_gguf_settings(in->file);
    lk_span model;
    LK_TRY(get_text(in, KEY("model"), &model));
    if (!model.size || lk_span_equals(model, LK_SPAN("none")) ||
        lk_span_equals(model, LK_SPAN("no_vocab")))
        return lk_fail(LK_ERR_NOT_FOUND, "%s holds no tokenizer", path);
    LK_TRY(get_text(in, "tokenizer.chat_template", &in->spec.chat.plain));
    LK_TRY(get_text(in, "tokenizer.chat_template.tool_use", &in->spec.chat.tool_use));
    LK_TRY(get_text(in, KEY("metaspace.prepend_scheme"), &in->scheme));
    if (!lk_is_prepend_scheme(in->scheme))
        return refuse(in, KEY("metaspace.prepend_scheme"), in->scheme, LK_PREPEND_SCHEMES);
    if (lk_span_equals(model, LK_SPAN("gpt2")))
        return read_byte_bpe(in);
    if (lk_span_equals(model, LK_SPAN("llama")))
        return read_sentence_bpe(in);
    if (lk_span_equals(model, LK_SPAN("t5")))
        return read_unigram(in);
    return refuse(in, KEY("model"), model,
                  "gpt2 (byte-level BPE), llama (SentencePiece BPE) or t5 (Unigram)");
}

lk_status lk_tokenizer_load_gguf(const char *path, lk_tokenizer **tokenizer)
{
    reader in = {.spec.model_bos = NO_ID};
    lk_status status = read_file(&in, path);
    if (status == LK_OK)
        status = lk_tokenizer_build(&in.spec, tokenizer);
    lk_gguf_close(in.file);
    lk_spec_free(&in.spec);
    return status;
}
