/* Text completion for a program that lives long, such as a server: the engine of engine.h with the
 * options, defaults, stop strings, guards and ranked choices of complete.h. Requests with different
 * options share its steps, its prefixes and its compiled guards, and none of that changes a result.
 * Link liblogitkit-model.
 *
 *     lk_text_engine_add(engine, &params, &prompt, 1, &request);
 *     while (!lk_text_request_done(request) && lk_text_engine_step(engine) == LK_OK)
 *         continue;
 */
#ifndef LOGITKIT_TEXT_ENGINE_H
#define LOGITKIT_TEXT_ENGINE_H

#include "complete.h"
#include "engine.h"

LK_BEGIN_DECLS

/* Use a text engine and its requests from one thread at a time, except for
 * lk_text_engine_prepare(). */
typedef struct lk_text_engine lk_text_engine;

/* Prompts that share their parameters. */
typedef struct lk_text_request lk_text_request;

typedef struct lk_text_engine_params {
    size_t size;
    const lk_engine_params *engine; /* or NULL. Its `spell` is by default the tokenizer's */
    /* How many compiled guards are kept while no request uses them. The one that has been unused
     * for longest goes first. Each holds up to its `cache_bytes`, and the vocabulary's index. */
    size_t idle_guards;

    /* Or NULL: a smaller model that drafts, in place of the `draft_model` of `engine`. It must
     * outlive the text engine, and has a KV cache of its own with the same budget. It is refused
     * unless each id that is text to either tokenizer is the same text to the other; or, if a
     * tokenizer is NULL, unless the models have as many tokens. */
    const lk_model *draft_model;
    const lk_tokenizer *draft_tokenizer; /* read only by lk_text_engine_create() */
} lk_text_engine_params;

#define LK_TEXT_ENGINE_PARAMS_INIT                          \
    {                                                       \
        sizeof(lk_text_engine_params), NULL, 16, NULL, NULL \
    }

/* `tokenizer` and `params` may be NULL. The model and the tokenizer must outlive the text engine,
 * and that must outlive its requests. */
LK_API lk_status lk_text_engine_create(const lk_model *model, const lk_tokenizer *tokenizer,
                                       const lk_text_engine_params *params,
                                       lk_text_engine **engine);
LK_API void lk_text_engine_destroy(lk_text_engine *engine);

/* Queues a request, or refuses its parameters as lk_completer_create() would. All that `params` and
 * the prompts point to must outlive it. With no prompts it is done at once, which checks the
 * parameters and compiles their guard.
 *
 * Requests take turns to start a prompt, which takes memory only from then on. A bad one fails
 * alone, and its results say why. The callbacks run in the four calls below, and in
 * lk_text_request_cancel(). They may add requests, but not step, cancel or destroy; one that
 * returns nonzero cancels its own request. `cancelled` is asked only once a prompt has started. */
LK_API lk_status lk_text_engine_add(lk_text_engine *engine, const lk_completer_params *params,
                                    const lk_prompt *prompts, size_t count,
                                    lk_text_request **request);

/* The two halves of lk_text_engine_add(), so that a costly guard holds up no other request. The
 * first compiles it. Any number of threads may call that at once, also while another steps, and may
 * destroy a request that has not started. The second queues the request, or refuses a budget that
 * is too small for its guard. Either way the request is the caller's to destroy. */
LK_API lk_status lk_text_engine_prepare(lk_text_engine *engine, const lk_completer_params *params,
                                        const lk_prompt *prompts, size_t count,
                                        lk_text_request **request);
LK_API lk_status lk_text_engine_start(lk_text_engine *engine, lk_text_request *request);

/* As lk_engine_submit() and its kin. */
LK_API lk_status lk_text_engine_submit(lk_text_engine *engine);
LK_API lk_status lk_text_engine_collect(lk_text_engine *engine);
LK_API lk_status lk_text_engine_try_collect(lk_text_engine *engine, int *collected);
LK_API lk_status lk_text_engine_step(lk_text_engine *engine);

/* The text engine owns these figures, and may add fields at the end. */
typedef struct lk_text_engine_stats {
    size_t requests;     /* that are not done. It is idle if there are none */
    size_t compilations; /* of a guard or a vocabulary's index, as the cache did not have it */
    const lk_engine_stats *engine;
} lk_text_engine_stats;

LK_API const lk_text_engine_stats *lk_text_engine_get_stats(lk_text_engine *engine);

LK_API const lk_completer_info *lk_text_request_get_info(const lk_text_request *request);

/* Nonzero once each of its results has had its last call. */
LK_API int lk_text_request_done(const lk_text_request *request);

/* Fails, with a message, if the request was cancelled, or else as its first prompt that failed. */
LK_API lk_status lk_text_request_status(const lk_text_request *request);

/* Makes the last call for each result that has not had it. Those that were still running, or had
 * not started, have LK_FINISH_CANCELLED. */
LK_API void lk_text_request_cancel(lk_text_request *request);

/* Cancels it without a callback. */
LK_API void lk_text_request_destroy(lk_text_request *request);

LK_END_DECLS
#endif
