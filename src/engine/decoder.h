/* The inside of lk_decoder, the abstract model. It has rows, each a sequence's tokens in a KV cache
 * that it manages, and runs ragged batches of them. The inputs and logits stay on the device, so a
 * step, the choice of its tokens and the next step can be queued without waiting in between. */
#ifndef LK_ENGINE_DECODER_H
#define LK_ENGINE_DECODER_H

#include "backend/arena.h"

#include <logitkit/engine.h>

/* What a row starts with. The arrays last until the next step starts, or the row is closed. */
typedef struct lk_opening {
    lk_prefix prefix;  /* the tokens whose logits are not wanted, which a cache may have */
    size_t width;      /* this row and those that will be forked from it, for a search */
    size_t max_length; /* that it can reach */
    int reorders;      /* they are sure to be reordered */
    int reuses;        /* else it takes nothing from the cache */
    int copies_last;   /* it has the same prefix as the row that was opened before it */

    /* The decoder sets these. The row has `length` tokens by the time that the next step runs. Of
     * those and of the source, `cached` were found, and the decoder reads the rest in `start`. */
    size_t length, cached;
} lk_opening;

/* Arguments are already checked. The caller gives a new row the lowest number that is free.
 * `open`, `fork` and `reserve` allocate all that the rows need. They return
 * LK_ERR_LIMIT or LK_ERR_MEMORY, with a message, if there is no room beside the other rows; the row
 * is to be closed then too, unless a reservation is given up. */
typedef struct lk_decoder_ops {
    lk_status (*open)(lk_decoder *decoder, uint32_t row, lk_opening *opening);
    /* Opens a row with the source and the first `length` tokens of `parent`, which has no more. */
    lk_status (*fork)(lk_decoder *decoder, uint32_t row, uint32_t parent, size_t length);
    /* Makes room for the row's first `length` tokens. It never gives room back. */
    lk_status (*reserve)(lk_decoder *decoder, uint32_t row, size_t length);
    /* Or NULL. The row has these first `length` tokens, or gets them in the next step, and they
     * will not change, so other rows may reuse them. `ids` lasts only for this call. */
    void (*record)(lk_decoder *decoder, uint32_t row, const int32_t *ids, size_t length);
    void (*close)(lk_decoder *decoder, uint32_t row); /* also one that is not open */
    /* Or NULL. Forgets what was recorded, as a step did not run after all. */
    void (*forget)(lk_decoder *decoder);

    /* Or NULL. Allocates what the next step needs, once the decoder's buffers are large enough. */
    lk_status (*prepare)(lk_decoder *decoder);
    /* Or NULL. Reads what `open` has left to it, before a step. */
    lk_status (*start)(lk_decoder *decoder);
    /* Runs the inputs, and writes the logits of the first `outputs`. A row's inputs have the
     * positions after those that it has, rising but for its outputs, which are its last. */
    lk_status (*forward)(lk_decoder *decoder, size_t inputs, size_t outputs);
    /* As LK_OP_REORDER. */
    lk_status (*reorder)(lk_decoder *decoder, size_t count);
    /* Takes back all but the first `length` tokens of a row, which has more. */
    lk_status (*rewind)(lk_decoder *decoder, uint32_t row, size_t length);

    /* Both or neither, for a tree of drafts. The first makes a row that is not open, for the next
     * step alone, of the first `first` positions of `parent` and then those that are listed. The
     * second exchanges two positions of a row that are not recorded, the lower one first. */
    lk_status (*branch)(lk_decoder *decoder, uint32_t row, uint32_t parent, size_t first,
                        const uint32_t *positions, size_t count);
    void (*swap)(lk_decoder *decoder, uint32_t row, size_t position, size_t other);

    /* Or NULL. With no row open: drops the cache, and limits it to `bytes`; 0 is the default. */
    void (*limit_cache)(lk_decoder *decoder, size_t bytes);
    void (*destroy)(lk_decoder *decoder);
} lk_decoder_ops;

/* An implementation's own struct starts with this one, and fills in the first part. */
struct lk_decoder {
    const lk_decoder_ops *ops;
    lk_device *device;
    size_t vocab, context;
    int32_t start_token; /* -1 unless there is an encoder */
    /* The most that it takes. With a max_inputs of 0 the rows run in static batches: they start
     * together, read their whole prefix in `start`, and take one token a step. */
    size_t max_rows, max_inputs;
    int rewinds;        /* else `rewind` fails */
    int exact;          /* as in lk_decoder_callbacks */
    size_t cache_bytes; /* taken so far */

    /* A decoder without `forward` and `reorder` has these plans, which `prepare` sets: for the
     * inputs, for the outputs, and for a reorder. */
    lk_plan *body, *head, *reorder_plan;

    /* A step's inputs and logits. lk_decoder_prepare() replaces them as they grow. */
    lk_arena arena;
    size_t input_room, output_room;
    uint64_t epoch;    /* counts those times, as plans must then be made again */
    lk_memory tokens;  /* int32_t [input_room] */
    lk_memory cursors; /* lk_cursor [input_room] */
    lk_memory parents; /* uint32_t [output_room] */
    lk_memory logits;  /* float [output_room][vocab] */

    int alone; /* the open rows are all one task's, or an own loop's, so none can give way */
    lk_engine *engine;        /* or NULL */
    struct lk_own_loop *loop; /* the rows of lk_decoder_prefill(), or NULL */
};

/* Allocates all that a step of that size needs. */
lk_status lk_decoder_prepare(lk_decoder *decoder, size_t inputs, size_t outputs);

/* Runs what `open` has left to do. */
static inline lk_status lk_decoder_start(lk_decoder *decoder)
{
    return decoder->ops->start ? decoder->ops->start(decoder) : LK_OK;
}

lk_status lk_decoder_write_inputs(const lk_decoder *decoder, const int32_t *tokens,
                                  const lk_cursor *cursors, size_t count);

/* Runs the forward pass unless `inputs` is 0, then the plans of `choices` on the outputs, then a
 * reorder if `reorders`; as one submission if possible. `choices` is NULL, or ends with NULL. */
lk_status lk_decoder_run(lk_decoder *decoder, size_t inputs, size_t outputs,
                         lk_plan *const *choices, int reorders);

/* Closes the rows of lk_decoder_prefill(). */
void lk_decoder_drop_loop(lk_decoder *decoder);

/* The tokens in a step, unless the caller says otherwise. */
static inline size_t lk_decoder_step_tokens(const lk_decoder *decoder)
{
    if (!decoder->max_inputs)
        return SIZE_MAX;
    return decoder->ops->forward ? decoder->max_inputs : decoder->device->backend->step_tokens;
}

/* Fails if its engine has requests. */
lk_status lk_decoder_check_idle(const lk_decoder *decoder);

/* LK_ERR_LIMIT if it cannot run that many rows at once. */
lk_status lk_decoder_check_rows(const lk_decoder *decoder, size_t rows);

/* What lk_decoder_prefill() asks of each prefix. */
lk_status lk_decoder_check_prefix(const lk_decoder *decoder, const lk_prefix *prefix);

lk_status lk_decoder_check_ids(const lk_decoder *decoder, const int32_t *ids, size_t count);

#endif
