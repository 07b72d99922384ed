/* The ops of a plan. A run gives each op `count` inputs, one for each token of the batch. What an
 * op computes for one input never depends on the others or on their number. Activations are f32
 * [count][size]. A row is a sequence's index in the decoder. */
#ifndef LK_BACKEND_OP_H
#define LK_BACKEND_OP_H

#include "quant/blocks.h"
#include "rules/beam.h"

#include <logitkit/gate_up.h>

/* lk_set_error(), which a plug-in cannot link to. */
typedef void lk_error_fn(const char *format, ...);

typedef struct lk_buffer lk_buffer;

/* A slice of a buffer. An op's operand starts at offset 0. An optional operand is absent
 * when `buffer` is NULL. */
typedef struct lk_memory {
    lk_buffer *buffer;
    size_t offset;
    size_t size;
} lk_memory;

/* Weights in the back end's own layout. Its own struct starts with this one. */
typedef struct lk_matrix {
    lk_type type;
    size_t rows, columns;
    size_t size_bytes; /* as held */
} lk_matrix;

/* An input token's row, and its position in that row's sequence. A run's inputs are in any order.
 * Rows that share a slot hold the same tokens up to it, and one may read what another writes there
 * in the same run. */
typedef struct lk_cursor {
    uint32_t row, position;
} lk_cursor;

/* A page table with one token a page: the KV slot of each position. Rows share a prefix's slots. */
typedef struct lk_slot_table {
    lk_memory slots; /* uint32_t [rows][stride] */
    size_t stride;
} lk_slot_table;

/* One layer's KV cache: keys and values are each [heads][capacity][lk_head_stride()], zeroed. */
typedef struct lk_cache {
    lk_memory keys, values;
    lk_type type; /* F32 or F16 */
    size_t heads, head_size, capacity;
} lk_cache;

#define LK_MAX_HEAD_SIZE 512

/* The head size, padded to a multiple of 16 elements. */
static inline size_t lk_head_stride(const lk_cache *cache)
{
    return (cache->head_size + 15) / 16 * 16;
}

/* The bytes of the keys, and of the values. */
static inline size_t lk_cache_size(const lk_cache *cache)
{
    return cache->heads * cache->capacity * lk_head_stride(cache) * lk_float_size(cache->type);
}

/* out = matrix[token] */
typedef struct lk_embed_op {
    const lk_matrix *matrix;
    lk_memory tokens; /* int32_t [count] */
    lk_memory out;
} lk_embed_op;

/* RMSNorm: out = in / sqrt(mean(in^2) + epsilon) * weight * scale */
typedef struct lk_norm_op {
    lk_memory in, weight, out;
    size_t hidden_size;
    float epsilon, scale;
} lk_norm_op;

#define LK_MATMUL_MATRICES 3

/* out = (or +=) matrix * in + bias. Several matrices, of any types, are stacked (fused QKV). */
typedef struct lk_matmul_op {
    const lk_matrix *matrices[LK_MATMUL_MATRICES]; /* the unused are NULL */
    lk_memory in, out;
    lk_memory bias; /* optional */
    int accumulate;
    lk_precision precision;
} lk_matmul_op;

/* Fused gate/up: out = activation(gate in) * (up in) * alpha, within +-clamp if clamp > 0. */
typedef struct lk_gated_op {
    const lk_matrix *gate;
    const lk_matrix *up; /* NULL: that factor is 1 */
    lk_memory in, out;
    lk_activation activation;
    float alpha, clamp;
    lk_precision precision;
} lk_gated_op;

/* RoPE and KV write. Each input holds its query heads, key heads and value heads. Queries and keys
 * get their RMSNorm and RoPE in place; keys and values go to the cursor's slot. */
typedef struct lk_rope_kv_op {
    lk_memory heads;
    size_t query_heads;
    lk_cache cache;
    lk_slot_table table;
    lk_memory cursors;
    lk_memory query_norm, key_norm; /* optional: float [head_size] */
    float epsilon;
    /* Optional: float [position][2][head_size / 2], cosines then sines. RoPE pairs element i of a
     * head with element i + head_size / 2, as in GPT-NeoX. */
    lk_memory rope_table;
} lk_rope_kv_op;

/* Grouped-query attention: out = softmax(scale * query . keys + bias) values. */
typedef struct lk_attend_op {
    lk_memory queries; /* float [count][stride] */
    size_t stride, query_heads;
    lk_cache cache;
    lk_slot_table table;
    lk_memory cursors;
    lk_memory lengths; /* optional: uint32_t [rows], the keys to attend to; else causal */
    /* Optional: T5's relative position bias, float [query_heads][2 * reach + 1], indexed by the
     * key's position less the query's, clamped to [-reach, reach]. */
    lk_memory bias;
    size_t reach;
    float scale;
    lk_memory out;
} lk_attend_op;

LK_HD_INLINE size_t lk_relative_index(size_t key, size_t query, size_t reach)
{
    const size_t index = key + reach < query ? 0 : key + reach - query;
    return index < 2 * reach ? index : 2 * reach;
}

/* Reorders beams: gives each input's row the slots that its parent's row had before the cursor. No
 * keys or values move. An input that is its own parent stays as it is. */
typedef struct lk_reorder_op {
    lk_memory cursors;
    lk_memory parents; /* uint32_t [count]: the number of an input, whose cursor is as far */
    lk_slot_table table;
} lk_reorder_op;

/* What each input generates; see rules/sequence.h. The host writes it before a window of steps. */
typedef struct lk_batch {
    lk_memory sequences; /* lk_sequence [count] */
    lk_memory words;     /* int32_t: the token buffer, with all histories and lists */
    lk_memory masks;     /* optional: uint32_t [count][LK_MASK_WORDS(vocab)], of allowed tokens */
    lk_memory step_results; /* lk_step_result [window][count] */
} lk_batch;

/* Samples a step result for each sequence that lk_sequence_samples(). A guarded one is masked at
 * its frontier, where lk_yield_bans() applies. Later steps are drafts, which list their best
 * tokens. */
typedef struct lk_sample_op {
    lk_batch batch;
    lk_memory logits;
    size_t vocab;
    int logprobs;
    int drafts; /* whether a sequence can be past its frontier, or has lists_best */
} lk_sample_op;

/* Moves each cursor to the next position, and does lk_sequence_advance(). */
typedef struct lk_advance_op {
    lk_batch batch;
    lk_memory cursors;
    lk_memory tokens; /* int32_t [count]: the next step's input */
} lk_advance_op;

/* One step of each beam search; see rules/beam.h. A search's beams are consecutive inputs, and
 * other inputs are left alone. A beam's history is its prompt and its traced tokens. A guarded beam
 * is always masked. */
typedef struct lk_beam_op {
    lk_batch batch; /* without step results */
    lk_memory logits;
    size_t vocab;
    lk_memory searches;        /* each an lk_search_header, and then its state */
    lk_memory candidates;      /* lk_candidates, where the headers say */
    size_t max_candidates;     /* the most that any search's beam lists */
    int selects;               /* for the searches whose header says so; else it only ranks */
    lk_memory tokens, parents; /* [count]: the next step's input, and that of LK_OP_REORDER */
} lk_beam_op;

/* out = log_softmax(logits)[token], as in a step result; NaN if any of the input's logits is. */
typedef struct lk_score_op {
    lk_memory logits;
    size_t vocab;
    lk_memory tokens; /* int32_t [count] */
    lk_memory out;    /* float [count] */
} lk_score_op;

typedef enum lk_op_kind {
    LK_OP_EMBED,
    LK_OP_NORM,
    LK_OP_MATMUL,
    LK_OP_GATED,
    LK_OP_ROPE_KV,
    LK_OP_ATTEND,
    LK_OP_REORDER,
    LK_OP_SAMPLE,
    LK_OP_ADVANCE,
    LK_OP_BEAM,
    LK_OP_SCORE,
    LK_OP_KINDS
} lk_op_kind;

typedef struct lk_op {
    lk_op_kind kind;
    union {
        lk_embed_op embed;
        lk_norm_op norm;
        lk_matmul_op matmul;
        lk_gated_op gated;
        lk_rope_kv_op rope_kv;
        lk_attend_op attend;
        lk_reorder_op reorder;
        lk_sample_op sample;
        lk_advance_op advance;
        lk_beam_op beam;
        lk_score_op score;
    };
} lk_op;

#endif
