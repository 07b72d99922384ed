#include "model_file.h"

#include "support.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define ALIGNMENT 32
#define MAX_TENSORS 512
#define PIECE_ROWS 128

const model_shape model_135m = {"135M", "llama", 49152, 768, 2048, 16, 12, 4, 64, true, 1};
const model_shape model_600m = {"600M", "qwen3", 151936, 1024, 3072, 28, 16, 8, 128, true, 1};
const model_shape model_1b = {"1B", "llama", 128256, 2048, 8192, 16, 32, 8, 64, true, 0.5f};
const model_shape model_8b = {"8B", "llama", 128256, 4096, 14336, 32, 32, 8, 128, false, 0.5f};
const model_format format_q4_k_m = {"Q4_K_M", LK_TYPE_Q4_K, true};

/* A block is random bits, but for `halves` at byte `at`. A float keeps only its sign
 * and fraction. */
static const struct block {
    size_t values, size, at, half_count;
    uint16_t halves[2];
} blocks[] = {
    [LK_TYPE_F32] = {1, 4, 2, 0, {0x3c80, 0x807f}},
    [LK_TYPE_F16] = {1, 2, 0, 0, {0x2400, 0x83ff}},
    [LK_TYPE_BF16] = {1, 2, 0, 0, {0x3c80, 0x807f}},
    [LK_TYPE_Q4_0] = {32, 18, 0, 1, {0x1c00}},
    [LK_TYPE_Q5_0] = {32, 22, 0, 1, {0x1800}},
    [LK_TYPE_Q8_0] = {32, 34, 0, 1, {0x0c00}},
    [LK_TYPE_Q4_K] = {256, 144, 0, 2, {0x0800, 0x1380}}, /* 2^-13, and 7.5 times that */
    [LK_TYPE_Q5_K] = {256, 176, 0, 2, {0x0400, 0x13c0}}, /* 2^-14, and 15.5 times that */
    [LK_TYPE_Q6_K] = {256, 210, 208, 1, {0x0100}},
};

static void shape_block(const struct block *b, uint8_t *block)
{
    uint16_t halves[2];
    memcpy(&halves[0], block + b->at, sizeof *halves);
    if (!b->half_count)
        halves[0] = b->halves[0] | (halves[0] & b->halves[1]);
    else /* a random sign, as the quants are not quite centred */
        for (size_t i = b->half_count; i--;)
            halves[i] = b->halves[i] | (b->half_count == 1 ? halves[0] & 0x8000 : 0);
    memcpy(block + b->at, halves, (b->half_count == 2 ? 2 : 1) * sizeof *halves);
    for (size_t i = 4; b->half_count == 2 && i < 8; i++) { /* each 6-bit min equals its scale */
        block[4 + i] = block[i];
        block[8 + i] = (uint8_t)((block[8 + i] & 15) * 0x11);
    }
}

void make_weights(lk_type type, uint8_t *bytes, size_t size, uint64_t *random)
{
    const size_t whole = size - size % sizeof(uint64_t);
    for (size_t at = 0; at < whole; at += sizeof(uint64_t))
        memcpy(bytes + at, &(uint64_t){random_bits(random)}, sizeof(uint64_t));
    if (whole < size)
        memcpy(bytes + whole, &(uint64_t){random_bits(random)}, size - whole);
    for (size_t at = 0; at < size; at += blocks[type].size)
        shape_block(&blocks[type], bytes + at);
}

typedef struct tensor {
    char name[64];
    lk_type type;
    size_t rows, columns; /* no rows: a norm */
} tensor;

static size_t tensor_size(const tensor *t)
{
    return (t->rows ? t->rows : 1) * t->columns / blocks[t->type].values * blocks[t->type].size;
}

static size_t list_tensors(const model_shape *s, const model_format *f, tensor *list)
{
    const size_t wide = s->query_heads * s->head_size, narrow = s->kv_heads * s->head_size;
    const lk_type better = f->mixed ? LK_TYPE_Q6_K : f->type;
    size_t count = 0;
    list[count++] = (tensor){"token_embd.weight", s->tied ? better : f->type, s->vocab, s->width};
    if (!s->tied)
        list[count++] = (tensor){"output.weight", better, s->vocab, s->width};
    list[count++] = (tensor){"output_norm.weight", LK_TYPE_F32, 0, s->width};
    for (size_t i = 0, n = s->layers; i < n; i++) {
        const lk_type some = i < n / 8 || i >= 7 * n / 8 || (i - n / 8) % 3 == 2 ? better : f->type;
        const tensor layer[] = {{"attn_norm", LK_TYPE_F32, 0, s->width},
                                {"attn_q", f->type, wide, s->width},
                                {"attn_k", f->type, narrow, s->width},
                                {"attn_v", some, narrow, s->width},
                                {"attn_output", f->type, s->width, wide},
                                {"ffn_norm", LK_TYPE_F32, 0, s->width},
                                {"ffn_gate", f->type, s->ffn_size, s->width},
                                {"ffn_up", f->type, s->ffn_size, s->width},
                                {"ffn_down", some, s->width, s->ffn_size},
                                {"attn_q_norm", LK_TYPE_F32, 0, s->head_size},
                                {"attn_k_norm", LK_TYPE_F32, 0, s->head_size}};
        for (size_t j = 0; j < (strcmp(s->architecture, "qwen3") ? 9 : 11); j++, count++) {
            list[count] = layer[j];
            snprintf(list[count].name, sizeof list->name, "blk.%zu.%.16s.weight", i, layer[j].name);
        }
    }
    return count;
}

size_t model_step_bytes(const model_shape *shape, const model_format *format)
{
    tensor *list = allocate(MAX_TENSORS, sizeof *list);
    const size_t count = list_tensors(shape, format, list);
    size_t bytes = 0;
    for (size_t i = shape->tied ? 0 : 1; i < count; i++) /* the embedding stands first */
        bytes += tensor_size(&list[i]);
    free(list);
    return bytes;
}

void model_random_prompt(const model_shape *shape, int32_t *ids, size_t count)
{
    uint64_t random = 1;
    for (size_t i = 0; i < count; i++)
        ids[i] = (int32_t)(random_bits(&random) % shape->vocab);
}

static void put(FILE *file, uint64_t value, size_t size)
{
    fwrite(&value, size, 1, file);
}

static void put_string(FILE *file, const char *prefix, const char *text)
{
    put(file, strlen(prefix) + strlen(text), 8);
    fprintf(file, "%s%s", prefix, text);
}

enum { U32 = 4, I32 = 5, F32 = 6, STRING = 8, ARRAY = 9 }; /* GGUF's kinds of value */

static void start_list(FILE *file, const char *key, uint32_t kind, size_t count)
{
    put_string(file, "tokenizer.ggml.", key);
    put(file, ARRAY, 4);
    put(file, kind, 4);
    put(file, count, 8);
}

#define TOKENIZER_KEYS 3

/* SentencePiece's: three special tokens, the bytes, and then made-up words. */
static void put_tokenizer(FILE *file, size_t vocab)
{
    enum { NORMAL = 1, UNKNOWN = 2, CONTROL = 3, BYTE = 6, SPECIALS = 3, WORDS = SPECIALS + 256 };
    static const char *const specials[SPECIALS] = {"<unk>", "<s>", "</s>"};
    start_list(file, "tokens", STRING, vocab);
    for (size_t id = 0; id < vocab; id++) {
        char name[32];
        snprintf(name, sizeof name, id < WORDS ? "<0x%02zX>" : "\xe2\x96\x81w%zu", id - SPECIALS);
        put_string(file, "", id < SPECIALS ? specials[id] : name);
    }
    start_list(file, "token_type", I32, vocab);
    for (size_t id = 0; id < vocab; id++)
        put(file, !id ? UNKNOWN : id < SPECIALS ? CONTROL : id < WORDS ? BYTE : NORMAL, 4);
    start_list(file, "scores", F32, vocab);
    for (size_t id = 0; id < vocab; id++)
        put(file, 0, 4);
}

static void put_head(FILE *file, const model_shape *s, size_t tensor_count, bool has_tokenizer)
{
    const struct {
        const char *key;
        uint32_t kind;
        size_t value;
    } numbers[] = {{".vocab_size", U32, s->vocab},
                   {".context_length", U32, 4096},
                   {".embedding_length", U32, s->width},
                   {".feed_forward_length", U32, s->ffn_size},
                   {".block_count", U32, s->layers},
                   {".attention.head_count", U32, s->query_heads},
                   {".attention.head_count_kv", U32, s->kv_heads},
                   {".attention.key_length", U32, s->head_size},
                   {".attention.value_length", U32, s->head_size},
                   {".attention.layer_norm_rms_epsilon", F32, 0x3727c5ac /* 1e-5 */}};
    const char *const strings[][2] = {{"general.architecture", s->architecture},
                                      {"tokenizer.ggml.model", has_tokenizer ? "llama" : "none"}};
    fputs("GGUF", file);
    put(file, 3, 4);
    put(file, tensor_count, 8);
    put(file, COUNT(strings) + COUNT(numbers) + (has_tokenizer ? TOKENIZER_KEYS : 0), 8);
    for (size_t i = 0; i < COUNT(strings); i++) {
        put_string(file, "", strings[i][0]);
        put(file, STRING, 4);
        put_string(file, "", strings[i][1]);
    }
    for (size_t i = 0; i < COUNT(numbers); i++) {
        put_string(file, s->architecture, numbers[i].key);
        put(file, numbers[i].kind, 4);
        put(file, numbers[i].value, 4);
    }
    if (has_tokenizer)
        put_tokenizer(file, s->vocab);
}

/* In pieces that stay in cache. A matrix's rows are a multiple of those of a piece. */
static void put_values(FILE *file, const tensor *t, float norm_weight, uint64_t *random)
{
    const size_t pieces = t->rows ? t->rows / PIECE_ROWS : 1, size = tensor_size(t) / pieces;
    float *data = allocate(size, 1);
    for (size_t i = 0; !t->rows && i < t->columns; i++)
        data[i] = norm_weight;
    for (size_t i = 0; i < pieces; i++) {
        if (t->rows)
            make_weights(t->type, (uint8_t *)data, size, random);
        fwrite(data, size, 1, file);
    }
    free(data);
}

/* Every size is a multiple of the alignment, as the widths are multiples of 256. */
static void put_tensors(FILE *file, const tensor *list, size_t count, float norm_weight)
{
    uint64_t offset = 0, random = 1;
    for (const tensor *t = list; t < list + count; offset += tensor_size(t++)) {
        put_string(file, "", t->name);
        put(file, t->rows ? 2 : 1, 4);
        put(file, t->columns, 8);
        if (t->rows)
            put(file, t->rows, 8);
        put(file, t->type, 4);
        put(file, offset, 8);
    }
    while (ftell(file) % ALIGNMENT && !ferror(file))
        fputc(0, file);
    for (const tensor *t = list; t < list + count; t++)
        put_values(file, t, norm_weight, &random);
}

static char *write_file(const model_shape *shape, const model_format *format, bool has_tokenizer)
{
    char *path = strdup(BENCH_FOLDER "/bench-model-XXXXXX");
    FILE *file = path ? fdopen(mkstemp(path), "wb") : NULL;
    if (!file)
        die("cannot create a model in " BENCH_FOLDER ": %s", strerror(errno));
    tensor *list = allocate(MAX_TENSORS, sizeof *list);
    const size_t count = list_tensors(shape, format, list);
    put_head(file, shape, count, has_tokenizer);
    put_tensors(file, list, count, shape->norm_weight);
    free(list);
    if (ferror(file) || fclose(file)) {
        remove(path);
        die("cannot write %s", path);
    }
    return path;
}

char *model_file_write(const model_shape *shape, const model_format *format)
{
    return write_file(shape, format, false);
}

char *model_file_write_with_tokenizer(const model_shape *shape, const model_format *format)
{
    return write_file(shape, format, true);
}
