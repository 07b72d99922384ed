/* The transformer's forward pass, built as plans of ops. */
#ifndef LK_MODEL_GRAPH_H
#define LK_MODEL_GRAPH_H

#include "model/model.h"

/* The activations and the KV cache, which the plans share. */
typedef struct lk_graph {
    const lk_model *model;
    const lk_cache *caches; /* [layers] */
    lk_slot_table table;
    lk_memory rope_table;

    /* One of each for every input. */
    lk_memory tokens, cursors;
    lk_memory residual;
    lk_memory normed; /* a sub-layer's input; at the end of a stack, its output */
    lk_memory qkv, attention_out, ffn_hidden;

    /* With an encoder: its inputs, and where a row's source is in the same caches. */
    lk_memory source_tokens, source_cursors;
    lk_slot_table source_table;
    lk_slot_table source_lengths; /* with a stride of 1 */
} lk_graph;

/* Runs sources through the encoder, and fills the caches for cross-attention. An input's whole
 * source must be in the same run. */
lk_plan *lk_graph_encoder(const lk_graph *graph, lk_arena *arena, size_t max_inputs);

/* The decoder, until the last layer's KV cache is filled: all that later positions depend on. */
lk_plan *lk_graph_body(const lk_graph *graph, lk_arena *arena, size_t max_inputs);

/* The rest of it, for the first of those inputs, which so get their logits without a gather. */
lk_plan *lk_graph_head(const lk_graph *graph, lk_arena *arena, size_t max_inputs, lk_memory logits);

#endif
