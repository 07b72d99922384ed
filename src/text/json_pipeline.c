/* The stages of tokenizer.json around the algorithm, and what each class puts in their place. */
#include "text/json_reader.h"

#include "text/utf8.h"

#define WHITE_SPACE LK_SPAN(LK_PATTERN_SPACES)

typedef lk_status part_fn(lk_json_reader *reader, const json_t *part);

/* Reads a stage, which is null, one part, or a Sequence that lists its parts under `list_key`. */
static lk_status read_stage(lk_json_reader *reader, const char *key, const char *list_key,
                            part_fn *read_part)
{
    const json_t *stage = json_object_get(reader->file, key);
    if (!stage || json_is_null(stage))
        return LK_OK;
    if (!lk_json_is(stage, "type", "Sequence"))
        return read_part(reader, stage);
    const json_t *parts = json_object_get(stage, list_key);
    for (size_t i = 0; i < json_array_size(parts); i++)
        LK_TRY(read_part(reader, json_array_get(parts, i)));
    return LK_OK;
}

static lk_status read_charsmap(lk_json_reader *reader, const json_t *part)
{
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    const lk_span text = lk_json_text(part, "precompiled_charsmap");
    char *bytes = reader->charsmap = lk_alloc(text.size, 1);
    if (!bytes)
        return LK_ERR_MEMORY;
    size_t size = 0;
    uint32_t bits = 0;
    for (size_t i = 0; i < text.size && text.data[i] != '='; i++) {
        const char *digit = memchr(digits, text.data[i], sizeof digits - 1);
        if (!digit)
            return lk_json_damaged("the precompiled charsmap is not base64");
        bits = bits << 6 | (uint32_t)(digit - digits);
        if (i % 4)
            bytes[size++] = (char)(bits >> (6 - i % 4 * 2));
    }
    reader->spec.normalizer = LK_NORMALIZE_CHARSMAP;
    reader->spec.charsmap = (lk_span){bytes, size};
    return LK_OK;
}

static int is_replace(const json_t *part, lk_span before, lk_span after)
{
    return lk_json_is(part, "type", "Replace") &&
           lk_span_equals(lk_json_text(json_object_get(part, "pattern"), "String"), before) &&
           lk_span_equals(lk_json_text(part, "content"), after);
}

static lk_status read_normalizer(lk_json_reader *reader, const json_t *part)
{
    const int is_first = reader->spec.normalizer == LK_NORMALIZE_NONE;
    if (is_first && lk_json_is(part, "type", "Precompiled"))
        return read_charsmap(reader, part);
    if (reader->class == LK_CLASS_T5) /* it takes the charsmap alone */
        return LK_OK;
    if (is_first && lk_json_is(part, "type", "NFC"))
        reader->spec.normalizer = LK_NORMALIZE_NFC;
    else if (is_first && is_replace(part, LK_SPAN(" "), LK_METASPACE))
        reader->spec.normalizer = LK_NORMALIZE_SPACES;
    else
        return lk_json_refuse("normalizer", lk_json_text(part, "type"),
                              "one of NFC, Precompiled and Llama 2's Prepend and Replace");
    return LK_OK;
}

static lk_status read_normalizers(lk_json_reader *reader)
{
    const json_t *parts =
        json_object_get(json_object_get(reader->file, "normalizer"), "normalizers");
    const json_t *first = json_array_get(parts, 0);
    if (json_array_size(parts) != 2 || !lk_json_is(first, "type", "Prepend") ||
        !lk_span_equals(lk_json_text(first, "prepend"), LK_METASPACE) ||
        !is_replace(json_array_get(parts, 1), LK_SPAN(" "), LK_METASPACE))
        return read_stage(reader, "normalizer", "normalizers", read_normalizer);
    reader->spec.normalizer = LK_NORMALIZE_PREFIXED_SPACES;
    return LK_OK;
}

static lk_status add_split(lk_tokenizer_spec *spec, lk_split_kind kind, lk_span pattern)
{
    if (spec->split_count == LK_MAX_SPLITS)
        return lk_fail(LK_ERR_LIMIT, "the tokenizer's pre-tokenizer has more than %d steps",
                       LK_MAX_SPLITS);
    spec->splits[spec->split_count++] = (lk_split_spec){kind, pattern};
    return LK_OK;
}

static lk_status add_byte_level(lk_tokenizer_spec *spec, int add_prefix_space, int use_regex)
{
    if (add_prefix_space)
        LK_TRY(add_split(spec, LK_SPLIT_PREFIX_SPACE, LK_SPAN("")));
    return use_regex ? add_split(spec, LK_SPLIT_AROUND, LK_SPAN(LK_PATTERN_GPT2)) : LK_OK;
}

static lk_status add_metaspace(lk_tokenizer_spec *spec, int prepend, int only_first, int split)
{
    if (prepend)
        LK_TRY(add_split(spec, only_first ? LK_SPLIT_PREFIX_FIRST : LK_SPLIT_PREFIX_META,
                         LK_SPAN("")));
    return add_split(spec, split ? LK_SPLIT_METASPACE : LK_SPLIT_SPELL_SPACES, LK_SPAN(""));
}

/* For a Metaspace pre-tokenizer or decoder. Older files have add_prefix_space for the scheme. */
static int prepends(const json_t *part)
{
    return lk_json_flag(part, "add_prefix_space", 1) &&
           !lk_json_is(part, "prepend_scheme", "never");
}

static lk_status check_replacement(const json_t *part)
{
    const lk_span replacement = lk_json_text(part, "replacement");
    return lk_span_equals(replacement, LK_METASPACE)
               ? LK_OK
               : lk_json_refuse("Metaspace replacement", replacement, "U+2581");
}

static lk_status read_metaspace(lk_tokenizer_spec *spec, const json_t *part)
{
    LK_TRY(check_replacement(part));
    const int only_first = lk_json_is(part, "prepend_scheme", "first");
    if (only_first && (spec->split_count || spec->normalizer == LK_NORMALIZE_CHARSMAP))
        return lk_json_refuse("Metaspace prepend_scheme", LK_SPAN("first, after other steps,"),
                              "always or never");
    return add_metaspace(spec, prepends(part), only_first, lk_json_flag(part, "split", 1));
}

static lk_status read_split(lk_tokenizer_spec *spec, const json_t *part)
{
    const lk_span pattern = lk_json_text(json_object_get(part, "pattern"), "Regex");
    const int isolated = lk_json_is(part, "behavior", "Isolated");
    if (!pattern.size)
        return lk_json_refuse("Split", LK_SPAN("at a String"), "a Regex");
    if (!isolated && !lk_json_is(part, "behavior", "Removed"))
        return lk_json_refuse("Split behavior", lk_json_text(part, "behavior"),
                              "Isolated or Removed");
    if (!isolated && lk_json_flag(part, "invert", 0))
        return lk_json_refuse("Split behavior", LK_SPAN("Removed with invert"), "Isolated");
    return add_split(spec, isolated ? LK_SPLIT_AROUND : LK_SPLIT_DROP, pattern);
}

static lk_status read_pre_tokenizer(lk_json_reader *reader, const json_t *part)
{
    lk_tokenizer_spec *spec = &reader->spec;
    if (reader->spells_bytes)
        return lk_json_refuse("pre-tokenizer after ByteLevel,", lk_json_text(part, "type"),
                              "ByteLevel to come last");
    if (lk_json_is(part, "type", "ByteLevel")) {
        reader->spells_bytes = 1;
        return add_byte_level(spec, lk_json_flag(part, "add_prefix_space", 1),
                              lk_json_flag(part, "use_regex", 1));
    }
    if (lk_json_is(part, "type", "Digits"))
        return add_split(spec, LK_SPLIT_AROUND,
                         lk_json_flag(part, "individual_digits", 0) ? LK_SPAN("\\p{N}")
                                                                    : LK_SPAN("\\p{N}+"));
    if (lk_json_is(part, "type", "WhitespaceSplit"))
        return add_split(spec, LK_SPLIT_DROP, WHITE_SPACE);
    if (lk_json_is(part, "type", "Split"))
        return read_split(spec, part);
    if (lk_json_is(part, "type", "Metaspace"))
        return read_metaspace(spec, part);
    return lk_json_refuse("pre-tokenizer", lk_json_text(part, "type"),
                          "ByteLevel, Digits, Metaspace, Split or WhitespaceSplit");
}

static lk_status add_to_affix(lk_affix *affix, const json_t *ids)
{
    if (!json_is_array(ids))
        return lk_json_damaged("the post-processor lacks the ids of a token");
    for (size_t i = 0; i < json_array_size(ids); i++) {
        int64_t id;
        if (!lk_json_whole(json_array_get(ids, i), 0, INT32_MAX, &id))
            return lk_json_damaged("an id of the post-processor is not a whole number from 0");
        if (affix->count == LK_MAX_AFFIX)
            return lk_fail(LK_ERR_LIMIT, "the tokenizer adds more than %d tokens on one side",
                           LK_MAX_AFFIX);
        affix->ids[affix->count++] = (int32_t)id;
    }
    return LK_OK;
}

static lk_status read_post_processor(lk_json_reader *reader, const json_t *part)
{
    lk_tokenizer_spec *spec = &reader->spec;
    if (lk_json_is(part, "type", "ByteLevel")) /* it changes only offsets */
        return LK_OK;
    if (!lk_json_is(part, "type", "TemplateProcessing") || spec->prefix.count || spec->suffix.count)
        return lk_json_refuse("post-processor", lk_json_text(part, "type"),
                              "ByteLevel or one TemplateProcessing");
    const json_t *items = json_object_get(part, "single");
    size_t texts = 0;
    for (size_t i = 0; i < json_array_size(items); i++) {
        const json_t *item = json_array_get(items, i);
        if (json_object_get(item, "Sequence")) {
            texts++;
            continue;
        }
        const lk_span name = lk_json_text(json_object_get(item, "SpecialToken"), "id");
        const json_t *token =
            json_object_getn(json_object_get(part, "special_tokens"), name.data, name.size);
        LK_TRY(add_to_affix(texts ? &spec->suffix : &spec->prefix, json_object_get(token, "ids")));
    }
    return texts == 1 ? LK_OK : lk_json_damaged("the post-processor must hold the text once");
}

static lk_status read_sentence_decoder(lk_tokenizer_spec *spec, const json_t *decoder)
{
    const json_t *parts = json_object_get(decoder, "decoders"), *strip = json_array_get(parts, 3);
    spec->strip_first_space = lk_json_is(strip, "type", "Strip") &&
                              lk_json_is(strip, "content", " ") &&
                              json_number_value(json_object_get(strip, "start")) == 1 &&
                              json_number_value(json_object_get(strip, "stop")) == 0;
    if (json_array_size(parts) == (spec->strip_first_space ? 4 : 3) &&
        is_replace(json_array_get(parts, 0), LK_METASPACE, LK_SPAN(" ")) &&
        lk_json_is(json_array_get(parts, 1), "type", "ByteFallback") &&
        lk_json_is(json_array_get(parts, 2), "type", "Fuse"))
        return LK_OK;
    return lk_json_refuse(
        "decoder", lk_json_text(decoder, "type"),
        "Llama 2's with byte_fallback: Replace, ByteFallback, Fuse and perhaps Strip");
}

static lk_status read_decoder(lk_json_reader *reader)
{
    const json_t *decoder = json_object_get(reader->file, "decoder");
    if (reader->spec.algorithm == LK_SENTENCE_BPE)
        return read_sentence_decoder(&reader->spec, decoder);
    const int is_bpe = reader->spec.algorithm == LK_BYTE_BPE;
    if (!lk_json_is(decoder, "type", is_bpe ? "ByteLevel" : "Metaspace"))
        return lk_json_refuse("decoder", lk_json_text(decoder, "type"),
                              "ByteLevel with BPE, or Metaspace with Unigram");
    reader->spec.strip_first_token = !is_bpe && prepends(decoder);
    return is_bpe ? LK_OK : check_replacement(decoder);
}

static lk_status read_generic(lk_json_reader *reader)
{
    static const char *const misfits[] = {[LK_BYTE_BPE] = "BPE without ByteLevel or byte_fallback",
                                          [LK_SENTENCE_BPE] =
                                              "BPE with ByteLevel and byte_fallback",
                                          [LK_UNIGRAM] = "Unigram with ByteLevel"};
    LK_TRY(read_normalizers(reader));
    LK_TRY(read_stage(reader, "pre_tokenizer", "pretokenizers", read_pre_tokenizer));
    if (reader->spells_bytes != (reader->spec.algorithm == LK_BYTE_BPE))
        return lk_json_refuse("model", lk_span_of(misfits[reader->spec.algorithm]),
                              "byte-level BPE, SentencePiece BPE or plain Unigram");
    return read_decoder(reader);
}

static lk_status set_up_t5(lk_json_reader *reader)
{
    lk_tokenizer_spec *spec = &reader->spec;
    LK_TRY(read_stage(reader, "normalizer", "normalizers", read_normalizer));
    LK_TRY(add_split(spec, LK_SPLIT_DROP, WHITE_SPACE));
    LK_TRY(add_metaspace(spec, 1, 0, 1));
    spec->strip_first_token = 1;

    const lk_span eos = lk_json_token_name(json_object_get(reader->config, "eos_token"));
    for (size_t id = 0; id < spec->token_count; id++)
        if (lk_span_equals(spec->names[id], eos))
            spec->suffix = (lk_affix){{(int32_t)id}, 1};
    return spec->suffix.count ? LK_OK : lk_json_damaged("the vocabulary lacks the eos_token");
}

lk_status lk_json_read_pipeline(lk_json_reader *reader)
{
    lk_tokenizer_spec *spec = &reader->spec;
    const int add_prefix_space = lk_json_flag(reader->config, "add_prefix_space", 0);
    spec->tidy_spaces = spec->algorithm == LK_UNIGRAM && /* transformers ignores it for BPE */
                        lk_json_flag(reader->config, "clean_up_tokenization_spaces", 0);
    switch (reader->class) {
    case LK_CLASS_GENERIC:
        LK_TRY(read_generic(reader));
        break;
    case LK_CLASS_GPT2:
        LK_TRY(add_byte_level(spec, add_prefix_space, 1));
        break;
    case LK_CLASS_QWEN2:
        spec->normalizer = LK_NORMALIZE_NFC;
        LK_TRY(add_split(spec, LK_SPLIT_AROUND, LK_SPAN(LK_PATTERN_QWEN2)));
        LK_TRY(add_byte_level(spec, add_prefix_space, 0));
        break;
    case LK_CLASS_LLAMA:
        spec->strip_first_space = lk_json_flag(reader->config, "add_prefix_space", 1);
        LK_TRY(add_metaspace(spec, spec->strip_first_space,
                             !lk_json_flag(reader->config, "legacy", 0), 0));
        break;
    case LK_CLASS_T5:
        return set_up_t5(reader);
    }
    return read_stage(reader, "post_processor", "processors", read_post_processor);
}
