/* GGUF files with random weights, in the shapes and types of real models. */
#ifndef BENCH_MODEL_FILE_H
#define BENCH_MODEL_FILE_H

#include <logitkit/base.h>

#include <stdbool.h>

typedef struct model_shape {
    const char *name, *architecture; /* "llama" or "qwen3"; the embedding is tied */
    size_t vocab, width, inner_width, layers, query_heads, cache_heads, head_size;
} model_shape;

extern const model_shape model_135m, model_600m;

typedef struct model_format {
    const char *name;
    lk_type type;
    bool mixed; /* some matrices are Q6_K, as in llama.cpp's "_M" files */
} model_format;

extern const model_format format_q4_k_m;

/* Fills whole blocks with weights of mean 0 and a deviation near 0.02, as trained ones have. */
void make_weights(lk_type type, uint8_t *bytes, size_t size, uint64_t *random);

/* Writes a temporary file, and returns its path for remove() and free(). */
char *model_file_write(const model_shape *shape, const model_format *format);

#endif
