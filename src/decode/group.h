/* A group of prompts that generate together, and its state on the device. */
#ifndef LK_DECODE_GROUP_H
#define LK_DECODE_GROUP_H

#include "decode/decoder.h"
#include "device/sequence.h"

/* A checked prompt. Its sampling parameters hold the decoder's input as their history. */
typedef struct lk_request {
    size_t prompt;
    lk_sample_params sampling;
    lk_prefix prefix;
    int32_t *own_history; /* if it had to be put together */
} lk_request;

/* Puts `copies` sequences for each request on the decoder's device, which has been prefilled with
 * them. They last until its next prefill. */
lk_status lk_batch_create(lk_decoder *decoder, const lk_request *requests, size_t count,
                          size_t copies, lk_batch *batch);

#endif
