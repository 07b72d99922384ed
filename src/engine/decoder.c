/* What all decoders share: the checks of their input, a step's buffers, and running a step. */
#include "engine/decoder.h"

#include "base/memory.h"

void lk_decoder_destroy(lk_decoder *decoder)
{
    if (!decoder)
        return;
    lk_engine_destroy(decoder->engine);
    lk_decoder_drop_loop(decoder);
    lk_arena_clear(&decoder->arena);
    decoder->ops->destroy(decoder);
}

lk_status lk_decoder_check_ids(const lk_decoder *decoder, const int32_t *ids, size_t count)
{
    if (count)
        LK_TRY(LK_NEED(ids));
    for (size_t i = 0; i < count; i++)
        if ((size_t)ids[i] >= decoder->vocab)
            return lk_fail(LK_ERR_ARGUMENT,
                           "token id %d is outside the vocabulary; expected 0 to %zu", ids[i],
                           decoder->vocab - 1);
    return LK_OK;
}

lk_status lk_decoder_check_prefix(const lk_decoder *decoder, const lk_prefix *prefix)
{
    const size_t longest = lk_max(lk_add(prefix->count, 1), prefix->source_count);
    if (longest > decoder->context)
        return lk_fail(LK_ERR_LIMIT, "the prompt has %zu tokens, but the context holds %zu",
                       longest, decoder->context);
    if (decoder->start_token >= 0 && !prefix->source_count)
        return lk_fail(LK_ERR_ARGUMENT, "the encoder's input is empty");
    if (decoder->start_token < 0 && prefix->source_count)
        return lk_fail(LK_ERR_ARGUMENT, "there is a source, but the model has no encoder");
    LK_TRY(lk_decoder_check_ids(decoder, prefix->source, prefix->source_count));
    return lk_decoder_check_ids(decoder, prefix->ids, prefix->count);
}

lk_status lk_decoder_check_rows(const lk_decoder *decoder, size_t rows)
{
    if (rows > decoder->max_rows)
        return lk_fail(LK_ERR_LIMIT, "%zu rows are to run at once, but the decoder takes %zu", rows,
                       decoder->max_rows);
    return LK_OK;
}

lk_status lk_decoder_check_idle(const lk_decoder *decoder)
{
    const lk_engine_stats *stats = decoder->engine ? lk_engine_get_stats(decoder->engine) : NULL;
    if (stats && (stats->waiting || stats->running))
        return lk_fail(LK_ERR_ARGUMENT, "the decoder's engine has requests");
    return LK_OK;
}

/* Powers of two, so that plans are seldom made again. */
static size_t room_for(size_t count, size_t room)
{
    while (room < count)
        room *= 2;
    return room;
}

static lk_status grow(lk_decoder *decoder, size_t inputs, size_t outputs)
{
    lk_arena *arena = &decoder->arena;
    outputs = room_for(outputs, lk_max(decoder->output_room, 1));
    inputs = room_for(lk_max(inputs, outputs), lk_max(decoder->input_room, 64));
    arena->device = decoder->device;
    lk_arena_clear(arena);
    decoder->epoch++;
    decoder->tokens = lk_arena_memory(arena, inputs, sizeof(int32_t), NULL);
    decoder->cursors = lk_arena_memory(arena, inputs, sizeof(lk_cursor), NULL);
    decoder->parents = lk_arena_memory(arena, outputs, sizeof(uint32_t), NULL);
    decoder->logits = lk_arena_memory(arena, outputs, decoder->vocab * sizeof(float), NULL);
    decoder->input_room = inputs;
    decoder->output_room = outputs;
    return arena->status;
}

lk_status lk_decoder_prepare(lk_decoder *decoder, size_t inputs, size_t outputs)
{
    lk_status status = LK_OK;
    if (lk_max(inputs, 1) > decoder->input_room || outputs > decoder->output_room)
        status = grow(decoder, inputs, outputs);
    if (status == LK_OK && decoder->ops->prepare)
        status = decoder->ops->prepare(decoder);
    if (status != LK_OK) /* so that a smaller step asks for less */
        decoder->input_room = decoder->output_room = 0;
    return status;
}

lk_status lk_decoder_write_inputs(const lk_decoder *decoder, const int32_t *tokens,
                                  const lk_cursor *cursors, size_t count)
{
    LK_TRY(lk_write(decoder->device, decoder->tokens, tokens, count * sizeof *tokens));
    return lk_write(decoder->device, decoder->cursors, cursors, count * sizeof *cursors);
}

lk_status lk_decoder_run(lk_decoder *decoder, size_t inputs, size_t outputs,
                         lk_plan *const *choices, int reorders)
{
    const lk_decoder_ops *ops = decoder->ops;
    lk_plan_run runs[LK_MAX_CHAIN];
    size_t count = 0;
    if (inputs && ops->forward) {
        LK_TRY(ops->forward(decoder, inputs, outputs));
    } else if (inputs) {
        runs[count++] = (lk_plan_run){decoder->body, inputs};
        if (outputs)
            runs[count++] = (lk_plan_run){decoder->head, outputs};
    }
    for (; choices && *choices; choices++)
        runs[count++] = (lk_plan_run){*choices, outputs};
    if (reorders && !ops->reorder)
        runs[count++] = (lk_plan_run){decoder->reorder_plan, outputs};
    if (count)
        LK_TRY(decoder->device->backend->plans_run(decoder->device, runs, count));
    return reorders && ops->reorder ? ops->reorder(decoder, outputs) : LK_OK;
}
