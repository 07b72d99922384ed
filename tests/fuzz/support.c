#include "support.h"

#include "../support/random.h"

#include <dirent.h>
#include <stdio.h>
#include <unistd.h>
#include <utf8proc.h>

void broken(const char *file, int line, const char *condition)
{
    fprintf(stderr, "%s:%d: expected %s; the last error: %s\n", file, line, condition,
            lk_last_error());
    abort();
}

void take_bytes(lk_text *input, void *to, size_t size)
{
    const size_t there = size < input->size ? size : input->size;
    memset(to, 0, size);
    memcpy(to, input->data, there);
    *input = (lk_text){input->data + there, input->size - there};
}

uint8_t take_byte(lk_text *input)
{
    uint8_t byte;
    take_bytes(input, &byte, 1);
    return byte;
}

lk_text take_text(lk_text *input)
{
    const lk_text text = {input->data, strnlen(input->data, input->size)};
    *input = (lk_text){input->data + text.size, input->size - text.size};
    (void)take_byte(input);
    return text;
}

/* ---- Files ---- */

static void remove_folder(void)
{
    DIR *list = opendir(folder());
    for (const struct dirent *entry; list && (entry = readdir(list));)
        (void)unlink(path_of(entry->d_name));
    if (list)
        (void)closedir(list);
    (void)rmdir(folder());
}

const char *folder(void)
{
    static char path[512];
    if (!*path) {
        const char *parent = getenv("TMPDIR");
        (void)snprintf(path, sizeof path, "%s/logitkit-fuzz-XXXXXX", parent ? parent : "/tmp");
        REQUIRE(mkdtemp(path) && atexit(remove_folder) == 0);
    }
    return path;
}

const char *path_of(const char *name)
{
    static char path[1024];
    (void)snprintf(path, sizeof path, "%s/%s", folder(), name);
    return path;
}

void put_file(const char *name, lk_text text, size_t zeros)
{
    (void)unlink(path_of(name));
    if (!text.size)
        return;
    FILE *file = fopen(path_of(name), "wb");
    REQUIRE(file && fwrite(text.data, 1, text.size, file) == text.size && fclose(file) == 0);
    REQUIRE(truncate(path_of(name), (off_t)(text.size + zeros)) == 0);
}

void link_file(const char *name, const char *target)
{
    (void)unlink(path_of(name));
    REQUIRE(symlink(target, path_of(name)) == 0);
}

/* ---- Properties ---- */

bool succeeds(lk_status status)
{
    REQUIRE(status == LK_OK || (*lk_last_error() && !strchr(lk_last_error(), '\n')));
    REQUIRE(status != LK_ERR_MEMORY);
    lk_set_error("%s", "");
    return status == LK_OK;
}

bool is_utf8(const char *text, size_t size)
{
    utf8proc_int32_t point;
    for (utf8proc_ssize_t at = 0, step; (size_t)at < size; at += step)
        if ((step = utf8proc_iterate((const uint8_t *)text + at, (utf8proc_ssize_t)size - at,
                                     &point)) < 1)
            return false;
    return true;
}

static int on_completion(void *user, const lk_completion *c)
{
    const lk_model_info *info = user;
    for (size_t i = 0; i < c->result->count; i++)
        REQUIRE((size_t)c->result->tokens[i] < info->vocab);
    return 0;
}

void try_model(const char *path)
{
    lk_model *model;
    if (!succeeds(lk_model_load(NULL, path, NULL, &model)))
        return;
    const lk_model_info *info = lk_model_get_info(model);
    lk_completer_params params = LK_COMPLETER_PARAMS_INIT;
    params.max_tokens = 3;
    params.beams = info->beams < 4 ? info->beams : 4;
    params.samples = 1;
    params.on_completion = on_completion;
    params.user = (void *)info;
    const lk_prompt prompt = {sizeof prompt, (const int32_t[]){0, 1, 0}, .count = 3};
    lk_completer *completer;
    if (succeeds(lk_completer_create(model, NULL, &params, &completer)))
        (void)succeeds(lk_complete(completer, &prompt, 1));
    lk_completer_destroy(completer);
    lk_model_destroy(model);
}

static void try_ids(const lk_tokenizer *tokenizer, lk_status status, int32_t *ids, size_t count)
{
    if (!succeeds(status))
        return;
    lk_text_stream *stream;
    REQUIRE(lk_text_stream_create(tokenizer, NULL, &stream) == LK_OK);
    for (size_t i = 0, size; i < count + 300; i++) {
        REQUIRE(i >= count || (size_t)ids[i] < lk_tokenizer_vocab(tokenizer));
        const char *text =
            lk_text_stream_push(stream, i < count ? ids[i] : (int32_t)(i - count), &size);
        REQUIRE(is_utf8(text, size));
    }
    lk_text_stream_destroy(stream);
    free(ids);
}

void try_tokenizer(const char *path)
{
    static const char text[] =
        " The <s>caf\xc3\xa9's  123 e\xcc\x81\n\xe6\x9d\xb1 \xf0\x9f\x8d\x95</s> ";
    lk_tokenizer *tokenizer;
    if (!succeeds(lk_tokenizer_load(path, &tokenizer)))
        return;
    int32_t *ids = NULL;
    size_t count = 0;
    lk_status status =
        lk_tokenizer_encode(tokenizer, text, sizeof text - 1, LK_ENCODE_DEFAULT, &ids, &count);
    try_ids(tokenizer, status, ids, count);
    const lk_message messages[] = {
        {"system", "a", 1}, {"user", text, sizeof text - 1}, {"assistant", "", 0}};
    status = lk_tokenizer_encode_chat(tokenizer, messages, COUNT(messages), &ids, &count);
    try_ids(tokenizer, status, ids, count);
    lk_tokenizer_destroy(tokenizer);
}

/* ---- Guards ---- */

static const char *const words[] = {"true", "null",     "\":", "\",\"", "ab",
                                    "10",   "\xc3\xa9", "}]",  ""};
enum { VOCAB = 256 + COUNT(words), EOS = VOCAB - 1, MAX_TOKENS = 40, LONGEST_PIECE = 4 };

static lk_text piece(size_t id)
{
    static char bytes[256];
    bytes[id % 256] = (char)(id % 256);
    return id < 256 ? (lk_text){&bytes[id], 1}
                    : (lk_text){words[id - 256], strlen(words[id - 256])};
}

/* Any walk through the masks must end in a complete text, within the budget. */
static void walk(lk_guard_state *state, size_t budget, uint64_t random, void (*judge)(lk_text text))
{
    char text[MAX_TOKENS * LONGEST_PIECE];
    size_t size = 0;
    for (; budget; budget--) {
        uint32_t mask[LK_MASK_WORDS(VOCAB)];
        REQUIRE(lk_guard_fill(state, mask) == LK_OK);
        int32_t order[VOCAB];
        size_t first = VOCAB, found;
        for (size_t i = VOCAB, start = random_below(&random, VOCAB); i--;) {
            order[i] = (int32_t)((start + i) % VOCAB);
            first = mask[order[i] / 32] >> order[i] % 32 & 1 ? i : first;
        }
        REQUIRE(lk_guard_find(state, order, VOCAB, &found) == LK_OK && found == first &&
                first < VOCAB);
        if (order[first] == EOS)
            break;
        REQUIRE(lk_guard_advance(state, order[first]) == LK_OK);
        const lk_text bytes = piece((size_t)order[first]);
        memcpy(text + size, bytes.data, bytes.size);
        size += bytes.size;
    }
    REQUIRE(lk_guard_may_end(state));
    if (judge)
        judge((lk_text){text, size});
    else
        REQUIRE(is_utf8(text, size));
}

void try_guard(compile_fn *compile, lk_text pattern, void (*judge)(lk_text text))
{
    static lk_vocabulary *vocabulary;
    if (!vocabulary) {
        lk_text pieces[VOCAB];
        for (size_t id = 0; id < VOCAB; id++)
            pieces[id] = piece(id);
        REQUIRE(lk_vocabulary_create(pieces, VOCAB, 0, &vocabulary) == LK_OK);
    }
    lk_text_guard_params limits = LK_TEXT_GUARD_PARAMS_INIT;
    limits.cache_bytes = pattern.size % 2 ? 1 << 14 : 1 << 22;
    limits.max_depth = pattern.size % 3 ? LK_JSON_DEPTH_ANY : 2;
    limits.undeclared_keys = pattern.size % 5 < 2;
    lk_guard *guard;
    if (!succeeds(compile(vocabulary, pattern, &limits, &guard)))
        return;
    for (size_t budget = MAX_TOKENS; budget; budget /= 6) {
        const lk_guard_params params = {sizeof params, &guard,          1, VOCAB,
                                        budget,        &(int32_t){EOS}, 1, 0};
        lk_guard_state *state;
        if (succeeds(lk_guard_start(&params, &state)))
            walk(state, budget, pattern.size + budget, judge);
        lk_guard_release(state);
    }
    lk_guard_destroy(guard);
}
