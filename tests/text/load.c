/* Folders that are damaged, or need what logitkit lacks: each is a good one with one edit. */
#include "text/common.h"

#include <stdio.h>
#include <unistd.h>

#define TOKENIZER "tokenizer.json"
#define CONFIG "tokenizer_config.json"
#define NFC "{\"type\":\"NFC\"}"
#define DIGITS "{\"type\":\"Digits\",\"individual_digits\":true}"
#define SPLIT(pattern) \
    "{\"type\":\"Split\",\"behavior\":\"Isolated\",\"pattern\":{\"Regex\":\"" pattern "\"}}"
#define AFFIX(ids)                                                                               \
    "\"post_processor\":{\"type\":\"TemplateProcessing\",\"single\":[{\"SpecialToken\":{\"id\":" \
    "\"x\"}},{\"Sequence\":{}}],\"special_tokens\":{\"x\":{\"ids\":" ids "}}}"

typedef struct edit {
    const char *folder, *file, *before, *after;
    const char *words; /* of the message */
} edit;

static void join(char path[4096], const char *folder, const char *name)
{
    assert_in_range(snprintf(path, 4096, "%s/%s", folder, name), 1, 4095);
}

static void copy_file(const edit *change, const char *name, const char *folder)
{
    char path[4096], text[16384] = {0};
    join(path, change->folder, name);
    FILE *file = fopen(path, "rb");
    assert_non_null(file);
    assert_in_range(fread(text, 1, sizeof text - 1, file), 1, sizeof text - 2);
    fclose(file);

    join(path, folder, name);
    file = fopen(path, "wb");
    assert_non_null(file);
    const char *at = strstr(text, change->before);
    if (strcmp(name, change->file) != 0)
        fputs(text, file);
    else if (at)
        fprintf(file, "%.*s%s%s", (int)(at - text), text, change->after,
                at + strlen(change->before));
    else
        fail_msg("%s lacks %s", name, change->before);
    fclose(file);
}

/* Loads the edited folder, and encodes a conversation with it. */
static lk_status try_edit(const edit *change)
{
    static const char *const names[] = {TOKENIZER, CONFIG};
    char folder[] = "tokenizer-XXXXXX", path[4096];
    assert_non_null(mkdtemp(folder));
    for (size_t i = 0; i < COUNT(names); i++)
        copy_file(change, names[i], folder);
    lk_tokenizer *tokenizer;
    lk_status status = lk_tokenizer_load(folder, &tokenizer);
    for (size_t i = 0; i < COUNT(names); i++) {
        join(path, folder, names[i]);
        unlink(path);
    }
    rmdir(folder);

    assert_int_equal(tokenizer != NULL, status == LK_OK);
    if (tokenizer) {
        const char text[] = "aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa!b";
        int32_t *ids;
        size_t count;
        status = lk_tokenizer_encode_chat(tokenizer, &(lk_message){"user", text, sizeof text - 1},
                                          1, &ids, &count);
        free(ids);
    }
    lk_tokenizer_destroy(tokenizer);
    return status;
}

static void check_edits(const edit *edits, size_t count, lk_status expected)
{
    for (size_t i = 0; i < count; i++)
        expect_error(try_edit(&edits[i]), expected, edits[i].words);
}

static void what_we_lack_is_named(void **state)
{
    (void)state;
    static const edit edits[] = {
        {SENTENCE, TOKENIZER, "\"String\":\" \"", "\"String\":\"``\"", "Replace of ``"},
        {SENTENCE, TOKENIZER, "\"normalizers\":[", "\"normalizers\":[" NFC "," NFC ",",
         "second normalizer NFC"},
        {UNIGRAM, TOKENIZER, "\"always\"", "\"last\"", "prepend_scheme last"},
        {UNIGRAM, TOKENIZER, "\"always\"", "\"first\"", "first, after other steps"},
        {SENTENCE, TOKENIZER, "<0x7F>", "<del>", "without the token <0x7F>"},
        {BPE, TOKENIZER, "\"BPE\"", "\"WordPiece\"", "WordPiece"},
        {BPE, TOKENIZER, "\"byte_fallback\":false", "\"byte_fallback\":true",
         "ByteLevel and byte_fallback"},
        {BPE, TOKENIZER, "\"dropout\":null", "\"dropout\":0.1", "dropout"},
        {BPE, TOKENIZER, "NFC", "NFKC", "normalizer NFKC"},
        {BPE, TOKENIZER, "Digits", "Punctuation", "pre-tokenizer Punctuation"},
        {BPE, TOKENIZER, "ByteLevel", "Digits", "BPE without ByteLevel"},
        {BPE, TOKENIZER, "\"decoder\":{\"type\":\"Byte", "\"decoder\":{\"type\":\"Word",
         "WordLevel"},
        {BPE, TOKENIZER, "\"post_processor\":null", "\"post_processor\":{\"type\":\"Bert\"}",
         "Bert"},
        {BPE, TOKENIZER, DIGITS, SPLIT("("), "parenthesis"},
        {BPE, TOKENIZER, DIGITS, SPLIT("a*"), "empty text"},
        {BPE, TOKENIZER, DIGITS, SPLIT("\\\\h"), "escape"},
        {BPE, TOKENIZER, DIGITS, SPLIT("\\\\p{Han}"), "escape"},
        {BPE, TOKENIZER, DIGITS, SPLIT("[a-z&&[^b]]"), "character classes"},
    };
    check_edits(edits, COUNT(edits), LK_ERR_UNSUPPORTED);
}

static void what_a_chat_template_lacks_is_named(void **state)
{
    (void)state;
    static const edit edits[] = {
        {BPE, CONFIG, "{% endfor %}", "{% endfor %}{% include 'a' %}", "the tag \"include\""},
        {BPE, CONFIG, "{% endfor %}", "", "expected endfor"},
        {SENTENCE, CONFIG, "| trim", "| wordwrap", "\"wordwrap\""},
        {BPE, CONFIG, "message.content", "message.content.zfill(3)", "\"zfill\""},
    };
    check_edits(edits, COUNT(edits), LK_ERR_UNSUPPORTED);
}

static void damage_is_named(void **state)
{
    (void)state;
    static const edit edits[] = {
        {BPE, TOKENIZER, "]]}}", "]", "not valid JSON"},
        {BPE, TOKENIZER, "\"model\"", "\"other\"", "no model"},
        {BPE, TOKENIZER, "\"!\":2", "\"!\":-2", "whole number"},
        {BPE, TOKENIZER, "\"!\":2", "\"!\":3", "same id"},
        {BPE, TOKENIZER, "\"merges\":[", "\"merges\":[\"ab\",", "not a pair"},
        {BPE, TOKENIZER, "\"merges\":[", "\"merges\":[\"q q\",", "lacks \"qq\""},
        {BPE, TOKENIZER, "\"content\":\"<think>\"", "\"content\":1", "no content"},
        {BPE, TOKENIZER, "\"post_processor\":null", AFFIX("[9999]"), "id 9999"},
        {UNIGRAM, TOKENIZER, "[\"<pad>\",0.0]", "[\"<pad>\"]", "a name and a score"},
        {UNIGRAM, TOKENIZER, "charsmap\":\"", "charsmap\":\"*", "base64"},
        {UNIGRAM, TOKENIZER, "charsmap\":\"", "charsmap\":\"AAAAAQAA", "charsmap is damaged"},
    };
    check_edits(edits, COUNT(edits), LK_ERR_FORMAT);
}

static void limits_are_named(void **state)
{
    (void)state;
    char name[2050] = {0};
    memset(name, 'x', sizeof name - 1);
    const edit edits[] = {
        {BPE, TOKENIZER, "\"!\":2", "\"!\":2000000000", "the limit is 524288"},
        {BPE, TOKENIZER, "<think>", name, "the limit is 2048"},
        {BPE, TOKENIZER, "\"post_processor\":null", AFFIX("[0,0,0,0,0,0,0,0,0]"), "more than 8"},
        {BPE, TOKENIZER, DIGITS, SPLIT("(a|aa)+b"), "backtracks"},
    };
    check_edits(edits, COUNT(edits), LK_ERR_LIMIT);
}

static void a_missing_file_is_named(void **state)
{
    (void)state;
    lk_tokenizer *tokenizer;
    expect_error(lk_tokenizer_load(TEST_DATA "/text", &tokenizer), LK_ERR_NOT_FOUND, TOKENIZER);
    assert_null(tokenizer);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(what_we_lack_is_named),
        cmocka_unit_test(what_a_chat_template_lacks_is_named),
        cmocka_unit_test(damage_is_named),
        cmocka_unit_test(limits_are_named),
        cmocka_unit_test(a_missing_file_is_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
