/* How likely a decoder finds tokens that are given to it. */
#ifndef LOGITKIT_SCORE_H
#define LOGITKIT_SCORE_H

#include "decoder.h"

LK_BEGIN_DECLS

typedef struct lk_score_params {
    size_t size;
    /* What the tokens follow, at least one id: to score a whole text, its first token. If the model
     * has an encoder, this is its input, and the tokens follow the decoder's start token. */
    const int32_t *prompt;
    size_t prompt_count;
    const int32_t *tokens; /* at least one */
    size_t count;
    /* Or NULL. Here `done` counts the log-probabilities written: 0 while a long prompt is read. */
    lk_progress_fn *on_progress;
    void *user;
} lk_score_params;

#define LK_SCORE_PARAMS_INIT                                  \
    {                                                         \
        sizeof(lk_score_params), NULL, 0, NULL, 0, NULL, NULL \
    }

/* Writes logprobs[count]: the natural logarithm of each token's probability after all that precedes
 * it. They are the bits that lk_generate() reports without penalties; a banned token has minus
 * infinity. The runtime and `feed` take many positions at once, and `step` takes one. Drops the
 * rows of lk_decoder_prefill().
 *
 * LK_ERR_LIMIT: the context cannot hold all but the last token. LK_ERR_NAN: a logit was NaN. */
LK_API lk_status lk_score(lk_decoder *decoder, const lk_score_params *params, float *logprobs);

LK_END_DECLS
#endif
