/* The generation loop: prompts in, token sequences out, on any decoder. */
#ifndef LOGITKIT_GENERATE_H
#define LOGITKIT_GENERATE_H

#include "decoder.h"
#include "sample.h"

LK_BEGIN_DECLS

typedef struct lk_prompt {
    size_t size;
    const int32_t *ids; /* at least one. If the model has an encoder, this is its input */
    size_t count;
    const int32_t *forced; /* only with an encoder: the decoder's input after its start token */
    size_t forced_count;
    const lk_sample_params *sampling; /* NULL: those of lk_generate_params */
} lk_prompt;

#define LK_PROMPT_INIT                            \
    {                                             \
        sizeof(lk_prompt), NULL, 0, NULL, 0, NULL \
    }

typedef enum lk_finish {
    LK_FINISH_NONE = 0,      /* still running */
    LK_FINISH_EOS = 1,       /* its last token is one of eos_ids */
    LK_FINISH_LENGTH = 2,    /* it reached max_tokens, or the end of the context */
    LK_FINISH_STOP = 3,      /* the callback stopped it */
    LK_FINISH_CANCELLED = 4, /* the call ended first */
    LK_FINISH_ERROR = 5      /* see `status` and `message` */
} lk_finish;

/* One generated sequence. The library owns it, and may add fields at the end. */
typedef struct lk_result {
    size_t index;          /* among the results */
    size_t prompt;         /* the index of its prompt */
    const int32_t *tokens; /* [count]: those generated, EOS included */
    const float *logprobs; /* [count] as in lk_sample_output, if asked for; else NULL */
    size_t count;
    double score;  /* the sum of `logprobs` */
    uint64_t seed; /* repeats this result; 0 if it was greedy and none was given */
    lk_finish finish;
    lk_status status;
    const char *message; /* NULL unless `status` is an error */
} lk_result;

typedef enum lk_action {
    LK_ACTION_CONTINUE = 0,
    LK_ACTION_STOP = 1,  /* end this sequence with LK_FINISH_STOP, even if it had just ended */
    LK_ACTION_CANCEL = 2 /* end the call */
} lk_action;

/* Called on the caller's thread when a result has gained a token, or has failed and gained none.
 * `finish` is already set if this is the last call for it. */
typedef lk_action lk_result_fn(void *user, const lk_result *result);

typedef struct lk_generate_params {
    size_t size;
    /* NULL: greedy, with no EOS. The loop sets history, prompt_count and position. All prompts that
     * use these share one seed, so each yields what it would alone. LK_DRAW_UNIFORM is refused. */
    const lk_sample_params *sampling;
    size_t max_tokens; /* to generate for each result; 1 to LK_MAX_HISTORY */
    size_t samples;    /* results for each prompt, 1 to LK_MAX_ROWS; the j-th adds j to `stream` */
    size_t batch_rows; /* prompts run in groups of about this many rows, which bounds the memory */
    lk_result_fn *on_result; /* or NULL */
    void *user;
    uint64_t flags; /* of LK_GENERATE_ bits */
} lk_generate_params;

#define LK_GENERATE_LOGPROBS 1u /* fill `logprobs` and `score` */

#define LK_GENERATE_PARAMS_INIT                                     \
    {                                                               \
        sizeof(lk_generate_params), NULL, 256, 1, 64, NULL, NULL, 0 \
    }

typedef struct lk_results lk_results;

/* Figures for a whole call. The library owns them, and may add fields at the end. The first step
 * feeds a prompt's last token and yields the first new one, so both times include it. */
typedef struct lk_timings {
    size_t prompt_tokens;
    double prompt_seconds;
    size_t generated_tokens;
    double generate_seconds;
} lk_timings;

/* Generates for each prompt. One that is empty, past the context or has bad parameters fails alone,
 * as does a sequence that meets a NaN or runs out of tokens to choose from: its result says why,
 * the others go on, and the first such status is returned.
 *
 * *results is NULL only if nothing was started. Otherwise it holds all that was generated, also
 * after an error or LK_ERR_CANCELLED, and the caller destroys it. */
LK_API lk_status lk_generate(lk_decoder *decoder, const lk_prompt *prompts, size_t count,
                             const lk_generate_params *params, lk_results **results);

/* Results stand in prompt order. lk_results_get() returns NULL past the last. */
LK_API size_t lk_results_count(const lk_results *results);
LK_API const lk_result *lk_results_get(const lk_results *results, size_t index);
LK_API const lk_timings *lk_results_timings(const lk_results *results);
LK_API void lk_results_destroy(lk_results *results);

LK_END_DECLS
#endif
