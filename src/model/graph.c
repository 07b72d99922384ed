#include "model/graph.h"

#include "base/memory.h"

#include <math.h>

typedef struct builder {
    const lk_graph *g;
    const lk_config *config;
    lk_arena *arena;
    lk_op *ops;
    size_t count, capacity;
} builder;

/* Where one attention keeps its keys and values, and which of them a query sees. */
typedef struct kv_view {
    lk_cache cache;
    lk_slot_table table;
    lk_memory lengths, position_bias, rope_table;
} kv_view;

static builder begin(const lk_graph *graph, lk_arena *arena)
{
    return (builder){.g = graph, .config = &graph->model->config, .arena = arena};
}

static void add(builder *b, lk_op op)
{
    if (b->arena->status == LK_OK)
        b->arena->status = lk_reserve(&b->ops, &b->capacity, b->count + 1, sizeof op);
    if (b->arena->status == LK_OK)
        b->ops[b->count++] = op;
}

static lk_plan *end(builder *b, size_t max_inputs)
{
    lk_plan *plan = lk_arena_plan(b->arena, b->ops, b->count, max_inputs);
    free(b->ops);
    return plan;
}

static kv_view source_view(const lk_graph *g, size_t layer)
{
    return (kv_view){g->caches[layer], g->source_table, .lengths = g->source_lengths.slots};
}

static kv_view decoder_view(const lk_graph *g, size_t layer)
{
    return (kv_view){g->caches[layer], g->table, .position_bias = g->model->decoder.position_bias,
                     .rope_table = g->rope_table};
}

static void embed(builder *b)
{
    add(b, (lk_op){LK_OP_EMBED, .embed = {b->g->model->embedding, b->g->tokens, b->g->residual}});
}

static void norm(builder *b, lk_memory weight, float scale)
{
    add(b, (lk_op){LK_OP_NORM, .norm = {b->g->residual, weight, b->g->normed,
                                        b->config->hidden_size, b->config->epsilon, scale}});
}

static void matmul(builder *b, lk_matmul_op op)
{
    op.precision = b->g->model->info.precision;
    add(b, (lk_op){LK_OP_MATMUL, .matmul = op});
}

static void write_kv(builder *b, const lk_attention *a, const kv_view *v, size_t query_heads)
{
    add(b, (lk_op){LK_OP_ROPE_KV, .rope_kv = {.heads = b->g->qkv,
                                              .query_heads = query_heads,
                                              .cache = v->cache,
                                              .table = v->table,
                                              .cursors = b->g->cursors,
                                              .query_norm = a->query_norm,
                                              .key_norm = a->key_norm,
                                              .epsilon = b->config->epsilon,
                                              .rope_table = v->rope_table}});
}

/* Attention and its output projection. Each input has `stride_heads` heads, queries first. */
static void attend(builder *b, const lk_attention *a, const kv_view *v, size_t stride_heads)
{
    const lk_graph *g = b->g;
    const lk_config *c = b->config;
    const float scale = c->family == LK_FAMILY_T5 ? 1 : (float)(1 / sqrt((double)c->head_size));
    add(b, (lk_op){LK_OP_ATTEND, .attend = {.queries = g->qkv,
                                            .stride = stride_heads * c->head_size,
                                            .query_heads = c->query_heads,
                                            .cache = v->cache,
                                            .table = v->table,
                                            .cursors = g->cursors,
                                            .lengths = v->lengths,
                                            .bias = v->position_bias,
                                            .reach = c->bucket_reach,
                                            .scale = scale,
                                            .out = g->attention_out}});
    matmul(b,
           (lk_matmul_op){{a->out}, g->attention_out, g->residual, a->out_bias, .accumulate = 1});
}

/* Norm, QKV projection, RoPE and KV write: all of a layer that later positions depend on. */
static void fill_cache(builder *b, const lk_layer *layer, const kv_view *v)
{
    const lk_attention *a = &layer->self;
    norm(b, a->norm, 1);
    matmul(b,
           (lk_matmul_op){{a->query, a->key, a->value}, b->g->normed, b->g->qkv, .bias = a->bias});
    write_kv(b, a, v, b->config->query_heads);
}

static void finish_layer(builder *b, const lk_layer *layer, const kv_view *v, size_t index)
{
    const lk_graph *g = b->g;
    const lk_config *c = b->config;
    attend(b, &layer->self, v, c->query_heads + 2 * c->kv_heads);
    if (layer->cross.query) {
        const kv_view source = source_view(g, index);
        norm(b, layer->cross.norm, 1);
        matmul(b, (lk_matmul_op){{layer->cross.query}, g->normed, .out = g->qkv});
        attend(b, &layer->cross, &source, c->query_heads);
    }
    norm(b, layer->ffn_norm, 1);
    add(b, (lk_op){LK_OP_GATED,
                   .gated = {layer->gate, layer->up, g->normed, g->ffn_hidden, c->activation,
                             .alpha = 1, .precision = g->model->info.precision}});
    matmul(b, (lk_matmul_op){{layer->down}, g->ffn_hidden, g->residual, .accumulate = 1});
}

/* The encoder's own attention borrows the source's slots in the first cache, until its last ops. */
lk_plan *lk_graph_encoder(const lk_graph *graph, lk_arena *arena, size_t max_inputs)
{
    const lk_stack *encoder = &graph->model->encoder, *decoder = &graph->model->decoder;
    lk_graph g = *graph;
    g.tokens = g.source_tokens;
    g.cursors = g.source_cursors;
    builder b = begin(&g, arena);
    kv_view own = source_view(&g, 0);
    own.position_bias = encoder->position_bias;
    embed(&b);
    for (size_t i = 0; i < encoder->count; i++) {
        fill_cache(&b, &encoder->layers[i], &own);
        finish_layer(&b, &encoder->layers[i], &own, i);
    }
    norm(&b, encoder->norm, 1);
    for (size_t i = 0; i < decoder->count; i++) {
        const lk_attention *a = &decoder->layers[i].cross;
        const kv_view source = source_view(&g, i);
        matmul(&b, (lk_matmul_op){{a->key, a->value}, g.normed, .out = g.qkv});
        write_kv(&b, a, &source, 0);
    }
    return end(&b, max_inputs);
}

lk_plan *lk_graph_body(const lk_graph *g, lk_arena *arena, size_t max_inputs)
{
    const lk_stack *stack = &g->model->decoder;
    builder b = begin(g, arena);
    embed(&b);
    for (size_t i = 0; i < stack->count; i++) {
        const kv_view v = decoder_view(g, i);
        fill_cache(&b, &stack->layers[i], &v);
        if (i + 1 < stack->count)
            finish_layer(&b, &stack->layers[i], &v, i);
    }
    return end(&b, max_inputs);
}

lk_plan *lk_graph_head(const lk_graph *g, lk_arena *arena, size_t max_inputs, lk_memory logits)
{
    const lk_stack *stack = &g->model->decoder;
    const size_t last = stack->count - 1;
    const kv_view v = decoder_view(g, last);
    builder b = begin(g, arena);
    finish_layer(&b, &stack->layers[last], &v, last);
    norm(&b, stack->norm, b.config->output_scale);
    matmul(&b, (lk_matmul_op){{g->model->output}, g->normed, .out = logits});
    return end(&b, max_inputs);
}
