/* Generation: prompts in, token sequences out, on any decoder. engine.h takes them one by one. */
#ifndef LOGITKIT_GENERATE_H
#define LOGITKIT_GENERATE_H

#include "beam.h"
#include "decoder.h"
#include "guard.h"

LK_BEGIN_DECLS

typedef struct lk_prompt {
    size_t size;
    const int32_t *ids; /* at least one. If the model has an encoder, this is its input */
    size_t count;
    /* With an encoder, the decoder's input after its start token. Or see LK_GENERATE_SCORE. */
    const int32_t *forced;
    size_t forced_count;
    const lk_sample_params *sampling; /* NULL: those of lk_generate_params */
    lk_guard *const *guards;          /* likewise */
    size_t guard_count;
    const uint64_t *seed; /* replaces that of its sampling parameters; or NULL */
} lk_prompt;

#define LK_PROMPT_INIT                                           \
    {                                                            \
        sizeof(lk_prompt), NULL, 0, NULL, 0, NULL, NULL, 0, NULL \
    }

typedef enum lk_finish {
    LK_FINISH_NONE = 0,      /* still running */
    LK_FINISH_EOS = 1,       /* its last token is one of eos_ids */
    LK_FINISH_LENGTH = 2,    /* it reached max_tokens or the end of the context, or is forced */
    LK_FINISH_STOP = 3,      /* a callback stopped it, or its text is complete and has no EOS */
    LK_FINISH_CANCELLED = 4, /* it was cancelled, or the call ended first */
    LK_FINISH_ERROR = 5      /* see `status` and `message` */
} lk_finish;

/* One generated sequence. The library owns it, and may add fields at the end. */
typedef struct lk_result {
    size_t index;          /* among the results */
    size_t prompt;         /* the index of its prompt */
    const int32_t *tokens; /* [count]: those generated, EOS included */
    const float *logprobs; /* [count] as in lk_sample_output, if asked for; else NULL */
    size_t count;
    double total;  /* the sum of `logprobs` */
    double score;  /* with beams, total / count^length_penalty; else the total */
    uint64_t seed; /* repeats this result; 0 if it was greedy and none was given */
    lk_finish finish;
    lk_status status;
    const char *message; /* NULL unless `status` is an error */
    uint32_t rank;       /* among its prompt's results */
    /* Nonzero if the budget of tokens ruled out a token that would have been chosen without it;
     * with beams, a candidate that might have beaten this result. The text satisfies its guard, but
     * may be cut or invented. `finish` is then LK_FINISH_LENGTH, even after an EOS. */
    int32_t forced;
    size_t cached; /* tokens of its prompt that were found in the cache, and not read again */
    size_t passes; /* forward passes that gave it tokens; with drafts, fewer than `count` */
    /* [count][top_count]: the alternatives to each token, as in lk_sample_output; or NULL. */
    size_t top_count;
    const int32_t *top_ids;
    const float *top_logprobs;
} lk_result;

typedef enum lk_action {
    LK_ACTION_CONTINUE = 0,
    LK_ACTION_STOP = 1,  /* end this sequence with LK_FINISH_STOP, even if it had just ended */
    LK_ACTION_CANCEL = 2 /* end the call */
} lk_action;

/* Called on the caller's thread when a result has gained a token, or has failed and gained none.
 * `finish` is already set if this is the last call for it. With beams there is only that last call,
 * in the order of the results, and LK_ACTION_STOP means nothing. */
typedef lk_action lk_result_fn(void *user, const lk_result *result);

/* With beams: nonzero if a candidate with these generated tokens ends here, as at an EOS. */
typedef int lk_ends_fn(void *user, size_t prompt, const int32_t *tokens, size_t count);

#define LK_MAX_DRAFTS 31 /* of one sequence in one step */

/* Guesses up to `most` tokens that will follow a result, and returns their number. A guess follows
 * the one that its parent numbers, or for -1 the result; `parents` starts as a chain. Any guess is
 * safe, as it is taken only where it equals the model's own choice. It may not call the engine. */
typedef size_t lk_draft_fn(void *user, const lk_result *result, int32_t *tokens, int32_t *parents,
                           size_t most);

#define LK_MAX_WINDOW 256
#define LK_MAX_TOP_LOGPROBS 20

typedef struct lk_generate_params {
    size_t size;
    /* NULL: greedy, with no EOS. The loop sets history, prompt_count and position. With a seed,
     * each prompt yields what it would alone; with LK_SEED_RANDOM, each gets a seed of its own.
     * LK_DRAW_UNIFORM is refused. */
    const lk_sample_params *sampling;
    size_t max_tokens; /* to generate for each result; 1 to LK_MAX_HISTORY */
    size_t samples;    /* results for each prompt, 1 to LK_MAX_ROWS; the j-th adds j to `stream` */
    size_t batch_rows; /* for this call, in place of the engine's max_rows; or 0 */
    lk_result_fn *on_result; /* or NULL */
    void *user;
    uint64_t flags; /* of LK_GENERATE_ bits */

    lk_guard *const *guards; /* a token must pass them all */
    size_t guard_count;      /* 0 to LK_MAX_GUARDS */

    /* The most steps between two reads from the device, up to LK_MAX_WINDOW; 0: what suits the
     * device. It never changes a result. Sampling and beams take 1 under a guard, as do beams with
     * `ends`, and greedy decoding under a guard if the decoder cannot rewind. */
    size_t window;
    /* Or NULL. Asked after each step, also within a long prompt; nonzero ends the call. */
    int (*cancelled)(void *user);

    /* Above 1: beam search, with the fields of lk_beam_params. It uses no filter and no random
     * number, always has log-probabilities, and needs `samples` to be 1. */
    size_t beams;
    size_t n_best;    /* the most results for each prompt, 1 to `beams` */
    lk_ends_fn *ends; /* or NULL */
    float length_penalty, diversity_rate;
    lk_early_stopping early_stopping;
    uint32_t length_offset;

    /* The most tokens of a prompt and its result together, as in transformers; with an encoder, of
     * the decoder's input and the result. A prompt that leaves no room fails. 0: no such limit. */
    size_t max_length;

    lk_draft_fn *draft; /* or NULL: in place of the engine's drafters. Beams have no drafts */

    /* Alternatives to each token, up to LK_MAX_TOP_LOGPROBS. Any imply LK_GENERATE_LOGPROBS. Beams
     * have none. */
    size_t top_logprobs;
} lk_generate_params;

#define LK_GENERATE_LOGPROBS 1u   /* fill `logprobs`, `total` and `score` */
#define LK_GENERATE_NORMALIZED 2u /* with beams: the decoder gives log-probabilities */
/* With beams: the first result is the greedy one, whose score is 0. Another starts, where it
 * leaves that one, with its token's log-probability less that of the token that it passed over. It
 * then adds each token's log-probability among the best that the guards allow, of which there are
 * at least twice `beams`. The length penalty and the diversity rate must be 0, and early_stopping
 * does not apply. The repetition penalty acts on the decoder's output, as without beams. */
#define LK_GENERATE_GREEDY_FIRST 4u
/* With beams: the EOS ids among a beam's best tokens are one candidate, with the likeliest of those
 * ids and the sum of their probabilities. */
#define LK_GENERATE_ANY_EOS 8u
#define LK_GENERATE_RESERVE_EOS 16u /* a guarded text leaves the last token free for an EOS */
#define LK_GENERATE_NO_REUSE 32u    /* read the whole prompt, whatever the cache holds */
#define LK_GENERATE_NO_DRAFTS 64u   /* one token a pass; see docs/drafts.md */
/* Drafts also on a decoder of callbacks that is not `exact`, where they can change a token. */
#define LK_GENERATE_INEXACT_DRAFTS 128u
/* Generates nothing. A prompt's one result has its `forced` ids as tokens, with the
 * log-probabilities that lk_score() gives them after its `ids`. Sampling parameters, guards and
 * limits of length are not read; `beams` and `samples` must be 1. */
#define LK_GENERATE_SCORE 256u

#define LK_GENERATE_PARAMS_INIT                                                                   \
    {                                                                                             \
        sizeof(lk_generate_params), NULL, 256, 1, 0, NULL, NULL, 0, NULL, 0, 0, NULL, 1, 1, NULL, \
            1, 0, LK_EARLY_STOPPING_FALSE, 0, 0, NULL, 0                                          \
    }

typedef struct lk_results lk_results;

/* Figures for a whole call. The library owns them, and may add fields at the end. A step's time is
 * shared out by its tokens. A prompt's last token yields the first new one, so it counts both as
 * read and as generated. */
typedef struct lk_timings {
    size_t prompt_tokens; /* those that were read, some perhaps again after a preemption */
    double prompt_seconds;
    size_t generated_tokens; /* a beam search counts one for each step */
    double generate_seconds;
    size_t steps;         /* of the model, each for all rows that run; wrong drafts included */
    size_t read_backs;    /* times that the loop waited for the device */
    size_t cached_tokens; /* of prompts, which the cache spared */
    size_t drafts, accepted_drafts; /* guessed tokens that were fed, and those that were right */
} lk_timings;

/* Generates for each prompt. One that is empty, past the context or has bad parameters fails alone,
 * as does a sequence that meets a NaN or runs out of tokens to choose from: its result says why,
 * the others go on, and the first such status is returned.
 *
 * *results is NULL only if nothing was started. Otherwise it holds all that was generated, also
 * after an error or LK_ERR_CANCELLED, and the caller destroys it. */
LK_API lk_status lk_generate(lk_decoder *decoder, const lk_prompt *prompts, size_t count,
                             const lk_generate_params *params, lk_results **results);

/* Results stand in prompt order, and a beam search's best first. It may find fewer than n_best, and
 * if it is cut short its running beams compete. lk_results_get() returns NULL past the last. */
LK_API size_t lk_results_count(const lk_results *results);
LK_API const lk_result *lk_results_get(const lk_results *results, size_t index);
LK_API const lk_timings *lk_results_timings(const lk_results *results);
LK_API void lk_results_destroy(lk_results *results);

LK_END_DECLS
#endif
