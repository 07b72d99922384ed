/* The abstract model that generation drives: rows of tokens in, logits out. The runtime makes one
 * with lk_model_decoder(); any other engine does with lk_decoder_create(). */
#ifndef LOGITKIT_DECODER_H
#define LOGITKIT_DECODER_H

#include "device.h"

LK_BEGIN_DECLS

#define LK_MAX_ROWS 65536 /* that a decoder holds at once */

/* A model together with the state of the sequences in progress, such as their KV cache. */
typedef struct lk_decoder lk_decoder;

/* What a sequence has seen before its first step. Every logit comes from a step, so a prompt's last
 * token is not part of the prefix: the first step feeds it. */
typedef struct lk_prefix {
    const int32_t *ids;    /* the decoder's input */
    size_t count;          /* may be 0 */
    const int32_t *source; /* the encoder's input, if there is an encoder */
    size_t source_count;
} lk_prefix;

/* An application's own model. A callback that fails calls lk_set_error(). It has one of two forms.
 * With `prefill` and `step`, rows start together, and the next ones wait until all have ended. With
 * `feed` and `clear`, rows come and go at any step. */
typedef struct lk_decoder_callbacks {
    size_t size;
    void *user;
    size_t vocab;
    size_t context;      /* the most tokens that a row, or an encoder, can be fed */
    int64_t start_token; /* an encoder-decoder model's first decoder input; else -1 */

    /* As lk_decoder_prefill(). */
    lk_status (*prefill)(void *user, const lk_prefix *prefixes, size_t count, size_t copies,
                         size_t max_steps);
    /* As lk_decoder_step(), but points *logits at memory of its own, valid until its next call.
     * If tokens are chosen on CUDA, that may be memory of the GPU, whose writes have finished. */
    lk_status (*step)(void *user, const uint32_t *rows, const int32_t *tokens, size_t count,
                      const float **logits);
    /* As lk_decoder_reorder() and lk_decoder_rewind(). NULL if the model cannot do that. */
    lk_status (*reorder)(void *user, const uint32_t *rows, const uint32_t *parents, size_t count);
    lk_status (*rewind)(void *user, uint32_t row, size_t steps);
    void (*destroy)(void *user); /* or NULL. Called by lk_decoder_destroy() alone */

    /* The second form, which has no encoder and leaves the four calls above NULL. Its rows are
     * numbered from 0, and start empty.
     *
     * Appends each tokens[i] to row rows[i], which may be listed many times. Points *logits, as
     * `step` does, at the logits of the last `outputs` of them, which may be none.
     * LK_ERR_LIMIT says that the cache is full, and that all rows are as they were. The library
     * then makes room and goes on. After any other failure it clears the listed rows. */
    lk_status (*feed)(void *user, const uint32_t *rows, const int32_t *tokens, size_t count,
                      size_t outputs, const float **logits);
    void (*clear)(void *user, uint32_t row);
    /* Or NULL. Keeps a row's first `length` tokens, which are at least 1 and may be all. With it, a
     * row keeps its tokens when its request ends, and a later request can go on from them. It is
     * called before each such use. If it fails then, the row is cleared and reads them again. */
    lk_status (*trim)(void *user, uint32_t row, size_t length);
    /* Or NULL. Gives an empty row the first `length` tokens of another; without `trim`, all of
     * them. Beams need it. With both, requests share a prefix while they run, and a request whose
     * copy fails reads that prefix itself. */
    lk_status (*copy)(void *user, uint32_t row, uint32_t from, size_t length);
    size_t max_rows;   /* 1 to LK_MAX_ROWS */
    size_t max_inputs; /* the most tokens in one call of `feed`; at least max_rows */
    /* The most tokens of all rows together, where a copy shares its tokens with the original; or 0
     * for no such limit. Requests wait, or are read again later, to stay within it. */
    size_t cache_tokens;
    /* Nonzero if a token's logits have the same bits in any batch, and in any call. Shortcuts then
     * change no result, so with `trim` the engine drafts, and keeps prefixes between calls of
     * lk_generate(). */
    uint64_t exact;
} lk_decoder_callbacks;

#define LK_DECODER_CALLBACKS_INIT                                                               \
    {                                                                                           \
        sizeof(lk_decoder_callbacks), NULL, 0, 0, -1, NULL, NULL, NULL, NULL, NULL, NULL, NULL, \
            NULL, NULL, 0, 0, 0, 0                                                              \
    }

/* Tokens are chosen on `device`. */
LK_API lk_status lk_decoder_create(lk_device *device, const lk_decoder_callbacks *callbacks,
                                   lk_decoder **decoder);
LK_API void lk_decoder_destroy(lk_decoder *decoder);

/* The calls below are for those who write their own loop. They reuse no prefix. They are refused
 * while the decoder's engine has requests, and its next step drops their rows. */

/* Drops all earlier rows and starts count * copies new ones: row r continues prefixes[r / copies].
 * Each may then take `max_steps` steps, or as many as the context has room for.
 * LK_ERR_LIMIT: a prefix leaves no room for a step. */
LK_API lk_status lk_decoder_prefill(lk_decoder *decoder, const lk_prefix *prefixes, size_t count,
                                    size_t copies, size_t max_steps);

/* Feeds tokens[i] to row rows[i], and writes logits[count][vocab]. Rows are listed in rising order;
 * the others wait. */
LK_API lk_status lk_decoder_step(lk_decoder *decoder, const uint32_t *rows, const int32_t *tokens,
                                 size_t count, float *logits);

/* Makes each rows[i] continue what row parents[i] held, all at once. A row's parent has the same
 * prefix and has taken as many steps. The runtime moves integers for this, not keys or values. */
LK_API lk_status lk_decoder_reorder(lk_decoder *decoder, const uint32_t *rows,
                                    const uint32_t *parents, size_t count);

/* Takes a row back to where it stood after `steps` steps. Steps up to the latest reorder may be
 * shared with other rows, and cannot be taken back. */
LK_API lk_status lk_decoder_rewind(lk_decoder *decoder, uint32_t row, size_t steps);

LK_END_DECLS
#endif
