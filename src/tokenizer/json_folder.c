/* Loading a folder: the tokenizer's vocabulary and its configuration. */
#include "tokenizer/json_reader.h"

#define ALGORITHMS "BPE or Unigram"

static lk_status read_bpe_names(lk_json_reader *reader, json_t *vocab)
{
    size_t count = 0;
    int64_t id = 0;
    for (void *at = json_object_iter(vocab); at; at = json_object_iter_next(vocab, at)) {
        if (!lk_json_whole(json_object_iter_value(at), 0, INT32_MAX, &id))
            return lk_json_damaged("a token's id is not a whole number from 0");
        count = lk_max(count, (size_t)id + 1);
    }
    LK_TRY(lk_spec_make_names(&reader->spec, count));
    for (void *at = json_object_iter(vocab); at; at = json_object_iter_next(vocab, at)) {
        lk_span *name = &reader->spec.names[(size_t)json_number_value(json_object_iter_value(at))];
        if (name->size)
            return lk_json_damaged("two tokens have the same id");
        *name = (lk_span){json_object_iter_key(at), json_object_iter_key_len(at)};
    }
    return LK_OK;
}

/* A merge is "left right" or ["left", "right"]. */
static lk_status read_merges(lk_json_reader *reader, const json_t *merges)
{
    if (!json_is_array(merges))
        return lk_json_damaged("the merges are not a list");
    lk_tokenizer_spec *spec = &reader->spec;
    spec->merge_count = json_array_size(merges);
    spec->merges = lk_alloc(json_array_size(merges), sizeof(lk_merge_spec));
    if (!spec->merges)
        return LK_ERR_MEMORY;
    for (size_t i = 0; i < spec->merge_count; i++) {
        const json_t *merge = json_array_get(merges, i);
        if (json_array_size(merge) == 2)
            spec->merges[i] = (lk_merge_spec){lk_json_span(json_array_get(merge, 0)),
                                              lk_json_span(json_array_get(merge, 1))};
        else if (!lk_merge_parse(lk_json_span(merge), &spec->merges[i]))
            return lk_json_damaged("a merge is not a pair of tokens");
    }
    return LK_OK;
}

static lk_status read_bpe(lk_json_reader *reader, const json_t *model)
{
    lk_tokenizer_spec *spec = &reader->spec;
    const char *option = NULL;
    if (json_number_value(json_object_get(model, "dropout")) != 0)
        option = "dropout";
    else if (lk_json_text(model, "continuing_subword_prefix").size)
        option = "continuing_subword_prefix";
    else if (lk_json_text(model, "end_of_word_suffix").size)
        option = "end_of_word_suffix";
    if (option)
        return lk_json_refuse("BPE option", lk_span_of(option), "plain " ALGORITHMS);
    spec->algorithm = lk_json_flag(model, "byte_fallback", 0) ? LK_SENTENCE_BPE : LK_BYTE_BPE;
    spec->unknown = lk_json_text(model, "unk_token");
    spec->fuse_unknown = lk_json_flag(model, "fuse_unk", 0);
    spec->ignore_merges = lk_json_flag(model, "ignore_merges", 0);
    LK_TRY(read_bpe_names(reader, json_object_get(model, "vocab")));
    return read_merges(reader, json_object_get(model, "merges"));
}

static lk_status read_unigram(lk_json_reader *reader, const json_t *model)
{
    lk_tokenizer_spec *spec = &reader->spec;
    const json_t *vocab = json_object_get(model, "vocab");
    spec->algorithm = LK_UNIGRAM;
    spec->fuse_unknown = 1;
    LK_TRY(lk_spec_make_names(&reader->spec, json_array_size(vocab)));
    spec->scores = lk_alloc(spec->token_count, sizeof *spec->scores);
    if (!spec->scores)
        return LK_ERR_MEMORY;
    for (size_t id = 0; id < spec->token_count; id++) {
        const json_t *name = json_array_get(json_array_get(vocab, id), 0);
        const json_t *score = json_array_get(json_array_get(vocab, id), 1);
        if (!json_is_string(name) || !json_is_number(score) || !isfinite(lk_json_number(score)))
            return lk_json_damaged("a token is not a pair of a name and a score");
        spec->names[id] = lk_json_span(name);
        spec->scores[id] = json_number_value(score);
    }

    int64_t unknown;
    if (lk_json_flag(model, "byte_fallback", 0))
        return lk_json_refuse("Unigram option", LK_SPAN("byte_fallback"), "plain " ALGORITHMS);
    if (!lk_json_whole(json_object_get(model, "unk_id"), 0, INT32_MAX, &unknown))
        return lk_json_refuse("Unigram", LK_SPAN("without unk_id"), "one with it");
    if ((size_t)unknown >= spec->token_count)
        return lk_json_damaged("the unknown token's id is past the vocabulary");
    spec->unknown = spec->names[unknown];
    return LK_OK;
}

static lk_status read_algorithm(lk_json_reader *reader)
{
    const json_t *model = json_object_get(reader->file, "model");
    if (!json_is_object(model))
        return lk_json_damaged("it has no model");
    lk_span type = lk_json_text(model, "type");
    if (!type.size && json_object_get(model, "merges")) /* older files give no type */
        type = LK_SPAN("BPE");
    else if (!type.size && json_is_array(json_object_get(model, "vocab")))
        type = LK_SPAN("Unigram");

    const int is_bpe = lk_span_equals(type, LK_SPAN("BPE"));
    if (!is_bpe && !lk_span_equals(type, LK_SPAN("Unigram")))
        return lk_json_refuse("model", type, ALGORITHMS);
    return is_bpe ? read_bpe(reader, model) : read_unigram(reader, model);
}

/* BPE keeps a text's own spaces, so tidying would damage it. transformers asks for a second key. */
static void read_tidying(lk_json_reader *reader)
{
    static const char for_bpe[] =
        "clean_up_tokenization_spaces_for_bpe_even_though_it_will_corrupt_output";
    reader->spec.tidy_spaces =
        lk_json_flag(reader->config, "clean_up_tokenization_spaces", 0) &&
        (reader->spec.algorithm == LK_UNIGRAM || lk_json_flag(reader->config, for_bpe, 0));
}

/* GPT-2 and Qwen name their BOS only in the model's configuration. */
static lk_status read_model_bos(lk_json_reader *reader, const char *folder)
{
    json_t *config;
    LK_TRY(lk_json_load_optional(folder, "config.json", &config));
    reader->spec.model_bos = lk_json_id(json_object_get(config, "bos_token_id"), LK_MAX_TOKENS);
    json_decref(config);
    return LK_OK;
}

static lk_status read_folder(lk_json_reader *reader, const char *folder)
{
    LK_TRY(lk_json_load(folder, "tokenizer.json", &reader->file));
    LK_TRY(lk_json_load_optional(folder, "tokenizer_config.json", &reader->config));
    LK_TRY(read_algorithm(reader));
    LK_TRY(lk_json_read_added(reader, folder));
    LK_TRY(lk_json_read_pipeline(reader));
    read_tidying(reader);
    LK_TRY(read_model_bos(reader, folder));
    return lk_json_read_chat(reader, folder);
}

lk_status lk_tokenizer_load_folder(const char *folder, lk_tokenizer **tokenizer)
{
    lk_json_reader reader = {0};
    lk_status status = read_folder(&reader, folder);
    if (status == LK_OK)
        status = lk_tokenizer_build(&reader.spec, tokenizer);
    json_decref(reader.file);
    json_decref(reader.config);
    json_decref(reader.added_flags);
    lk_spec_free(&reader.spec);
    free(reader.charsmap);
    free(reader.chat_template);
    free(reader.tool_template);
    return status;
}
