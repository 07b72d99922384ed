/* The engine: continuous batching on a decoder. Requests join, finish and are cancelled at any
 * step, and each gives the tokens and log-probabilities that it would give alone, bit for bit, if
 * the decoder's logits do not depend on the batch. The runtime's do not. docs/engine.md has more.
 *
 *     lk_engine_add(engine, &prompt, &params, &request);
 *     while (!lk_request_done(request) && lk_engine_step(engine) == LK_OK)
 *         continue;
 */
#ifndef LOGITKIT_ENGINE_H
#define LOGITKIT_ENGINE_H

#include "generate.h"

LK_BEGIN_DECLS

/* Use an engine, its decoder and its requests from one thread at a time. */
typedef struct lk_engine lk_engine;

/* One prompt with its parameters, and its results. */
typedef struct lk_request lk_request;

/* Writes the first token of a text, as the tokenizer would spell it in the middle of another.
 * Returns the number of all its tokens, which is 0 if it cannot tell. */
typedef size_t lk_spell_fn(void *user, const char *text, size_t size, int32_t *first);

/* None of these changes a result. 0 takes what suits the device. */
typedef struct lk_engine_params {
    size_t size;
    /* The most bytes of the runtime's KV cache, which are taken as they are used. By default that
     * is a share of the free memory, and less of it is kept for prefixes that no request uses. */
    size_t cache_bytes;
    /* Sequences and beams in one step. A wide search can exceed it: on the runtime one starts once
     * half of them are free, and on a decoder of callbacks once it fits or would run alone. */
    size_t max_rows;
    size_t step_tokens; /* tokens in one step: one for each row, and the rest for prompts */

    /* Or NULL: a smaller model with the same tokens, which drafts. It serves this engine alone, and
     * must outlive it. lk_engine_submit() waits for its steps. */
    lk_decoder *draft_model;
    lk_spell_fn *spell; /* or NULL. With it, the text that a guard forces becomes drafts */
    void *spell_user;
    double draft_cost; /* of a further token, as a share of a step of one, up to 1; 0: measure it */
} lk_engine_params;

#define LK_ENGINE_PARAMS_INIT                                  \
    {                                                          \
        sizeof(lk_engine_params), 0, 0, 0, NULL, NULL, NULL, 0 \
    }

/* A decoder has one engine, which must not outlive it. lk_generate() and lk_score() run on that
 * engine, beside its other requests; if there is none, they make one with the defaults, and this
 * call replaces it. `params` may be NULL. */
LK_API lk_status lk_engine_create(lk_decoder *decoder, const lk_engine_params *params,
                                  lk_engine **engine);
/* Cancels the requests that are not done. They remain the caller's to destroy. */
LK_API void lk_engine_destroy(lk_engine *engine);

/* Queues a request, or refuses it as lk_generate() would. The prompt and the sampling parameters
 * are copied. The guards and `user` must last until the request is done. `params` may be NULL;
 * its `batch_rows` must be 0, and its `cancelled` is asked after each step that the request has a
 * part in. on_result and `cancelled` may add, cancel and destroy requests, their own included.
 * LK_ACTION_CANCEL cancels that request alone. */
LK_API lk_status lk_engine_add(lk_engine *engine, const lk_prompt *prompt,
                               const lk_generate_params *params, lk_request **request);

/* Queues the next step on the device, or a window of them. It does nothing if there is no request,
 * or if the last step has not been collected. */
LK_API lk_status lk_engine_submit(lk_engine *engine);

/* Waits for the submitted step, if there is one, and gives its tokens to the requests. */
LK_API lk_status lk_engine_collect(lk_engine *engine);

/* The same, but if the device is still at work it sets *collected to 0 and returns at once. */
LK_API lk_status lk_engine_try_collect(lk_engine *engine, int *collected);

/* Submits and collects.
 *
 * These four calls run the requests' callbacks. A request's own fault, a lack of memory included,
 * ends only that request, and its results say why. So they fail only if the device or a decoder's
 * callback does. The requests then stay, and start again from their tokens at the next step. */
LK_API lk_status lk_engine_step(lk_engine *engine);

/* The engine owns these figures, and may add fields at the end. A request counts as one sequence
 * for each of its samples, or as one for its search. */
typedef struct lk_engine_stats {
    size_t waiting, running;   /* sequences. The engine is idle if both are 0 */
    size_t max_rows;           /* as in the parameters, never 0 */
    size_t cache_bytes;        /* taken so far; 0 for a decoder of callbacks */
    size_t preemptions;        /* times that a sequence was put back to wait, for lack of room */
    double host_seconds;       /* of scheduling and collecting, without the model and the waits */
    const lk_timings *timings; /* sums since the engine was made */
} lk_engine_stats;

LK_API const lk_engine_stats *lk_engine_get_stats(const lk_engine *engine);

/* Nonzero once all of its results have ended, which is so by the last call of on_result. */
LK_API int lk_request_done(const lk_request *request);

/* Its results, as far as they have come, for lk_results_count() and lk_results_get(). A search has
 * none until it is done. The timings count only its tokens. They last as long as the request. */
LK_API const lk_results *lk_request_results(const lk_request *request);

/* Ends the results that still run with LK_FINISH_CANCELLED, at once and without a callback. The
 * rows and the cache are free for the next step. */
LK_API void lk_request_cancel(lk_request *request);

/* Cancels it first. */
LK_API void lk_request_destroy(lk_request *request);

LK_END_DECLS
#endif
