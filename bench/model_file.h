/* GGUF files with random weights, in the shapes and types of real models. */
#ifndef BENCH_MODEL_FILE_H
#define BENCH_MODEL_FILE_H

#include <logitkit/base.h>

#include <stdbool.h>

typedef struct model_shape {
    const char *name, *architecture; /* "llama" or "qwen3" */
    size_t vocab, width, ffn_size, layers, query_heads, kv_heads, head_size;
    bool tied; /* the embedding is also the output matrix */
    /* Of every norm. A wide model needs less than 1, or its layers amplify each other's rounding
     * until no two engines agree. */
    float norm_weight;
} model_shape;

extern const model_shape model_135m, model_600m, model_1b, model_8b;

typedef struct model_format {
    const char *name;
    lk_type type;
    bool mixed; /* some matrices are Q6_K, as in llama.cpp's "_M" files */
} model_format;

extern const model_format format_q4_k_m;

/* Of rows that are whole blocks. */
#define Q4_K_BYTES(rows, columns) ((rows) * ((columns) / 256) * 144)

/* Fills whole blocks with weights of mean 0 and a deviation near 0.02, as trained ones have. */
void make_weights(lk_type type, uint8_t *bytes, size_t size, uint64_t *random);

/* The bytes of weights that one step reads. */
size_t model_step_bytes(const model_shape *shape, const model_format *format);

void model_random_prompt(const model_shape *shape, int32_t *ids, size_t count);

/* Writes a temporary file, and returns its path for remove() and free(). */
char *model_file_write(const model_shape *shape, const model_format *format);
char *model_file_write_with_tokenizer(const model_shape *shape, const model_format *format);

#endif
