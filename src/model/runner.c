/* The model runner: keeps the graph's activations and plans as large as the steps need, and runs
 * the encoder on new sources. */
#include "model/runner.h"

#include "base/float_mode.h"
#include "base/memory.h"
#include "model/positions.h"
#include "quant/blocks.h"

static lk_status fit_rope_table(lk_graph *g, lk_device *device)
{
    const lk_config *c = &g->model->config;
    const size_t count = g->table.stride, size = c->head_size * sizeof(float);
    if (c->buckets || count * size <= g->rope_table.size)
        return LK_OK;
    float *table = lk_alloc(count, size);
    if (!table)
        return LK_ERR_MEMORY;
    const lk_float_mode mode = lk_float_mode_enter();
    lk_rope_table(c, count, table);
    lk_float_mode_leave(mode);
    lk_status status = lk_memory_replace(device, &g->rope_table, count * size);
    if (status == LK_OK && (status = lk_write(device, g->rope_table, table, count * size)) != LK_OK)
        lk_memory_free(device, &g->rope_table);
    free(table);
    return status;
}

static void make_plans(lk_runner *runner)
{
    lk_decoder *decoder = &runner->base;
    lk_graph *g = &runner->graph;
    lk_arena *arena = &runner->arena;
    const lk_config *c = &g->model->config;
    /* A source is read in one run, beside other short ones. */
    const size_t sources =
        c->encoder_layers ? lk_max(g->source_table.stride, arena->device->backend->step_tokens) : 0;
    const size_t n = lk_max(decoder->input_room, sources), head = c->head_size * sizeof(float);
    g->tokens = decoder->tokens;
    g->cursors = decoder->cursors;
    g->residual = lk_arena_memory(arena, n, c->hidden_size * sizeof(float), NULL);
    g->normed = lk_arena_memory(arena, n, c->hidden_size * sizeof(float), NULL);
    g->qkv = lk_arena_memory(arena, n, (c->query_heads + 2 * c->kv_heads) * head, NULL);
    g->attention_out = lk_arena_memory(arena, n, c->query_heads * head, NULL);
    g->ffn_hidden = lk_arena_memory(arena, n, c->ffn_size * sizeof(float), NULL);
    if (sources) {
        g->source_tokens = lk_arena_memory(arena, sources, sizeof(int32_t), NULL);
        g->source_cursors = lk_arena_memory(arena, sources, sizeof(lk_cursor), NULL);
        runner->encoder = lk_graph_encoder(g, arena, sources);
    }
    if (!g->table.stride) /* no row has a token yet */
        return;
    const lk_op reorder = {LK_OP_REORDER, .reorder = {g->cursors, decoder->parents, g->table}};
    decoder->body = lk_graph_body(g, arena, decoder->input_room);
    decoder->head = lk_graph_head(g, arena, decoder->output_room, decoder->logits);
    decoder->reorder_plan = lk_arena_plan(arena, &reorder, 1, decoder->output_room);
}

static lk_status prepare(lk_decoder *decoder)
{
    lk_runner *runner = (lk_runner *)decoder;
    const uint64_t epochs = decoder->epoch + runner->kv.epoch + runner->table_epoch;
    decoder->cache_bytes = lk_kv_pages_bytes(&runner->kv);
    if (runner->epochs == epochs)
        return LK_OK;
    lk_arena_clear(&runner->arena);
    LK_TRY(fit_rope_table(&runner->graph, decoder->device));
    make_plans(runner);
    LK_TRY(runner->arena.status);
    const size_t room = runner->graph.source_tokens.size / sizeof(int32_t);
    LK_TRY(lk_reserve(&runner->tokens, &runner->token_room, room, sizeof *runner->tokens));
    LK_TRY(lk_reserve(&runner->cursors, &runner->cursor_room, room, sizeof *runner->cursors));
    runner->epochs = epochs;
    return LK_OK;
}

static lk_status encode(const lk_runner *runner, size_t count)
{
    lk_device *device = runner->base.device;
    const lk_graph *g = &runner->graph;
    if (!count)
        return LK_OK;
    LK_TRY(lk_write(device, g->source_tokens, runner->tokens, count * sizeof(int32_t)));
    LK_TRY(lk_write(device, g->source_cursors, runner->cursors, count * sizeof(lk_cursor)));
    return lk_run(device, runner->encoder, count);
}

static lk_status read_sources(lk_decoder *decoder)
{
    const lk_runner *runner = (lk_runner *)decoder;
    const size_t room = runner->graph.source_tokens.size / sizeof(int32_t);
    size_t count = 0;
    for (uint32_t row = 0; room && row < runner->row_count; row++) {
        lk_runner_row *r = &runner->rows[row];
        if (!r->unread_source)
            continue;
        if (count + r->source_count > room) {
            LK_TRY(encode(runner, count));
            count = 0;
        }
        for (uint32_t position = 0; position < r->source_count; position++, count++) {
            runner->tokens[count] = r->unread_source[position];
            runner->cursors[count] = (lk_cursor){row, position};
        }
        r->unread_source = NULL;
    }
    return encode(runner, count);
}

/* The next step's cursor says where a row goes on, and it writes over what was there. */
static lk_status rewind_row(lk_decoder *decoder, uint32_t row, size_t length)
{
    (void)decoder, (void)row, (void)length;
    return LK_OK;
}

static void forget(lk_decoder *decoder)
{
    lk_kv_forget(&((lk_runner *)decoder)->kv);
}

static void limit_cache(lk_decoder *decoder, size_t bytes)
{
    lk_kv_pages_reset(&((lk_runner *)decoder)->kv, bytes);
    decoder->cache_bytes = 0;
}

static void destroy(lk_decoder *decoder)
{
    lk_runner *runner = (lk_runner *)decoder;
    lk_graph *g = &runner->graph;
    lk_arena_clear(&runner->arena);
    lk_kv_pages_reset(&runner->kv, 0);
    lk_memory_free(decoder->device, &g->table.slots);
    lk_memory_free(decoder->device, &g->source_table.slots);
    lk_memory_free(decoder->device, &g->source_lengths.slots);
    lk_memory_free(decoder->device, &g->rope_table);
    free(runner->rows);
    free(runner->tokens);
    free(runner->cursors);
    free(runner);
}

static const lk_decoder_ops ops = {.open = lk_runner_open,
                                   .fork = lk_runner_fork,
                                   .reserve = lk_runner_reserve,
                                   .record = lk_runner_record,
                                   .close = lk_runner_close,
                                   .forget = forget,
                                   .prepare = prepare,
                                   .start = read_sources,
                                   .rewind = rewind_row,
                                   .branch = lk_runner_branch,
                                   .swap = lk_runner_swap,
                                   .limit_cache = limit_cache,
                                   .destroy = destroy};

lk_status lk_model_decoder(const lk_model *model, lk_decoder **decoder)
{
    LK_TRY(LK_CLEAR(decoder));
    LK_TRY(LK_NEED(model));
    const lk_config *c = &model->config;
    lk_device *device = model->arena.device;
    lk_runner *runner = lk_alloc(1, sizeof *runner + c->layers * sizeof(lk_cache));
    if (!runner)
        return LK_ERR_MEMORY;
    runner->base = (lk_decoder){.ops = &ops,
                                .device = device,
                                .vocab = model->info.vocab,
                                .context = model->info.context,
                                .start_token = model->info.start_token,
                                .max_rows = LK_MAX_ROWS,
                                .max_inputs = LK_MAX_ROWS,
                                .rewinds = 1,
                                .exact = 1};
    const lk_type type = model->info.precision == LK_PRECISION_F32 ? LK_TYPE_F32 : LK_TYPE_F16;
    for (size_t i = 0; i < c->layers; i++)
        runner->caches[i] = (lk_cache){.type = type, c->kv_heads, c->head_size, 0};
    runner->kv = (lk_kv_pages){device, runner->caches, .layer_count = c->layers};
    runner->graph = (lk_graph){model, .caches = runner->caches};
    runner->arena.device = device;
    *decoder = &runner->base;
    return LK_OK;
}
