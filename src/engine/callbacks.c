/* lk_decoder_create(), and what both forms of callbacks share. */
#include "engine/callbacks.h"

#include "base/memory.h"

static void free_inputs(lk_host_decoder *host)
{
    free(host->cursors);
    free(host->tokens);
    free(host->parents);
    free(host->rows);
}

lk_status lk_host_prepare(lk_decoder *decoder)
{
    lk_host_decoder *host = (lk_host_decoder *)decoder;
    const size_t room = decoder->input_room;
    if (room <= host->room)
        return LK_OK;
    free_inputs(host);
    host->cursors = lk_alloc(room, sizeof *host->cursors);
    host->tokens = lk_alloc(room, sizeof *host->tokens);
    host->parents = lk_alloc(room, sizeof *host->parents);
    host->rows = lk_alloc(room, sizeof *host->rows);
    host->room = host->cursors && host->tokens && host->parents && host->rows ? room : 0;
    return host->room ? LK_OK : LK_ERR_MEMORY;
}

void lk_host_destroy(lk_decoder *decoder)
{
    lk_host_decoder *host = (lk_host_decoder *)decoder;
    if (host->callbacks.destroy)
        host->callbacks.destroy(host->callbacks.user);
    lk_device_close(host->own_device);
    free_inputs(host);
    free(host);
}

lk_status lk_host_fetch(lk_host_decoder *host, lk_memory from, void *to, size_t count)
{
    lk_device *device = host->base.device;
    LK_TRY(lk_read(device, host->base.cursors, host->cursors, count * sizeof *host->cursors));
    return lk_read(device, from, to, count * sizeof(uint32_t));
}

lk_status lk_host_write_logits(lk_host_decoder *host, const float *logits, size_t outputs)
{
    const lk_decoder *decoder = &host->base;
    if (!outputs)
        return LK_OK;
    if (!logits)
        return lk_fail(LK_ERR_ARGUMENT, "the %s callback gave no logits",
                       host->callbacks.feed ? "feed" : "step");
    return lk_write(decoder->device, decoder->logits, logits,
                    outputs * decoder->vocab * sizeof *logits);
}

static lk_status create(lk_device *device, const lk_decoder_callbacks *callbacks,
                        lk_host_decoder **host)
{
    LK_TRY(lk_check_count("vocab", callbacks->vocab, LK_MAX_VOCAB));
    LK_TRY(lk_check_count("context", callbacks->context, LK_MAX_HISTORY));
    if (callbacks->start_token < -1 || callbacks->start_token >= (int64_t)callbacks->vocab)
        return lk_fail(LK_ERR_ARGUMENT, "start_token is %lld; expected -1 or a token id",
                       (long long)callbacks->start_token);
    LK_TRY((callbacks->feed ? lk_row_decoder_create : lk_batch_decoder_create)(callbacks, host));
    lk_decoder *decoder = &(*host)->base;
    decoder->vocab = callbacks->vocab;
    decoder->context = callbacks->context;
    decoder->start_token = (int32_t)callbacks->start_token;
    decoder->exact = callbacks->exact != 0;
    decoder->device = device;
    return lk_device_or_own(&decoder->device, &(*host)->own_device);
}

lk_status lk_decoder_create(lk_device *device, const lk_decoder_callbacks *given,
                            lk_decoder **decoder)
{
    lk_decoder_callbacks callbacks = LK_DECODER_CALLBACKS_INIT;
    lk_host_decoder *host = NULL;
    LK_TRY(LK_CLEAR(decoder));
    LK_TRY(lk_adopt(&callbacks, given, "lk_decoder_callbacks"));
    const lk_status status = create(device, &callbacks, &host);
    if (status == LK_OK) {
        host->callbacks = callbacks;
        *decoder = &host->base;
    } else if (host) {
        host->callbacks.destroy = NULL;
        host->base.ops->destroy(&host->base);
    }
    return status;
}
