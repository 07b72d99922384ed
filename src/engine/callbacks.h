/* Decoders over an application's callbacks, whose tokens and logits pass through host memory. */
#ifndef LK_ENGINE_CALLBACKS_H
#define LK_ENGINE_CALLBACKS_H

#include "engine/decoder.h"

/* Each form's own struct starts with this one. */
typedef struct lk_host_decoder {
    lk_decoder base;
    lk_decoder_callbacks callbacks;
    lk_device *own_device;

    /* The device's inputs as last fetched, and scratch space; each [base.input_room]. */
    lk_cursor *cursors;
    int32_t *tokens;
    uint32_t *parents, *rows;
    size_t room;
} lk_host_decoder;

/* These check their form's callbacks, and allocate its struct, with `ops` and the limits set. */
lk_status lk_batch_decoder_create(const lk_decoder_callbacks *callbacks, lk_host_decoder **host);
lk_status lk_row_decoder_create(const lk_decoder_callbacks *callbacks, lk_host_decoder **host);

/* Both forms have these as their `prepare`, and at the end of their `destroy`. */
lk_status lk_host_prepare(lk_decoder *decoder);
void lk_host_destroy(lk_decoder *decoder);

/* Reads the first `count` cursors, and as many words of `from`: the tokens or the parents. */
lk_status lk_host_fetch(lk_host_decoder *host, lk_memory from, void *to, size_t count);

/* Gives the device the logits that a callback has pointed at. */
lk_status lk_host_write_logits(lk_host_decoder *host, const float *logits, size_t outputs);

#endif
