/* Generating text with a model of the runtime: lk_generate() together with the model's defaults,
 * stop strings, guards and ranked choices. This is what `logitkit generate` runs, and docs/cli.md
 * has the rules. text_engine.h runs requests with different parameters side by side. Link
 * liblogitkit-model. */
#ifndef LOGITKIT_COMPLETE_H
#define LOGITKIT_COMPLETE_H

#include "model.h"
#include "options.h"
#include "tokenizer.h"

#include <math.h>

LK_BEGIN_DECLS

/* A call of a tool, as far as it has come. */
typedef struct lk_tool_call {
    const char *id;   /* nine letters and digits, which depend only on the request and the result */
    const char *name; /* of one of the tools */
    lk_text arguments; /* a JSON object that fits its schema, or the start of one */
    /* Nonzero once they are complete. A call that the budget may have shaped, or that was cut
     * short, never is. Its arguments lack at least their last brace, so they do not parse. */
    size_t whole;
} lk_tool_call;

/* One result, as far as it has come. The library may add fields at the end. */
typedef struct lk_completion {
    const lk_result *result;
    size_t rank;      /* among its prompt's results... */
    size_t ranks;     /* ...which are this many. A search may find fewer than were asked for */
    const char *text; /* UTF-8, without any part of a stop string; empty without a tokenizer */
    size_t text_size;
    double probability; /* a ranked choice's share of all; else NaN */

    /* The parts of a chat's reply, without their markers and the white space beside those. Each
     * only grows, by whole characters, and no NUL need follow it. Without a reply format the
     * content is the text. */
    lk_text content, thoughts;
    const lk_tool_call *calls; /* only the last one still grows */
    size_t call_count;
} lk_completion;

/* Called on the caller's thread whenever a result has grown, and a last time with `finish` set,
 * also after an error. Beams have only that last call, in order. Nonzero ends the whole call. */
typedef int lk_completion_fn(void *user, const lk_completion *completion);

#define LK_COMPLETE_LOGPROBS 1u /* as LK_GENERATE_LOGPROBS */
/* The prompts are chats: a result starts a text of its own. If the EOS ids are the model's own
 * list, the token that ends a turn in its chat template joins them. */
#define LK_COMPLETE_CHAT 2u
#define LK_COMPLETE_SCORE \
    4u /* as LK_GENERATE_SCORE: only `top_logprobs` and the callbacks are read */

/* How a chat's reply marks its thoughts and calls tools. It comes from json_request.h. */
typedef struct lk_reply_format lk_reply_format;

/* All that this points to must outlive the completer. */
typedef struct lk_completer_params {
    size_t size;
    const lk_sample_params *sampling; /* NULL: those of lk_model_get_sampling() */

    /* As in lk_generate_params, but 0, NaN or -1 takes the model's default. With 0 beams the search
     * is also as wide as n_best needs, and choices are all ranked, however many they are. Give 1 to
     * rule a search out. Under a guard on the text the default limit is the context, the default
     * length penalty is 0, and a list of JSON values has LK_GENERATE_GREEDY_FIRST unless one of the
     * three rules of ranking is given. */
    size_t max_tokens, samples, beams, n_best, window;
    float length_penalty, diversity_rate;
    int32_t early_stopping; /* an lk_early_stopping */
    uint32_t flags;         /* of LK_COMPLETE_ bits */

    const int32_t *allowed_ids; /* if there are any, only these */
    size_t allowed_count;
    const int32_t *banned_ids;
    size_t banned_count;

    /* These need a tokenizer, and replace the model's stop strings. Give at most one of `choices`,
     * `regex`, `schema` and `grammar`. Under those, a stop string can only follow a whole match. */
    const char *const *stops;
    size_t stop_count;
    const lk_text *choices;
    size_t choice_count;
    lk_text regex, schema;                  /* unused if `data` is NULL */
    const lk_text_guard_params *text_guard; /* or NULL */

    lk_completion_fn *on_completion;
    int (*cancelled)(void *user); /* or NULL; as in lk_generate_params */
    void *user;

    /* Keys of the model's generation settings to go without: max_length, stop_strings, or those
     * that logitkit lacks, which are otherwise refused if they would change a result. */
    const char *const *ignored_settings;
    size_t ignored_count;

    /* Or NULL. Each option that was given replaces the field of the same meaning, and counts as the
     * user's wish even where it equals the model's default. */
    const lk_options *options;

    /* As in lk_compose_params; a text is unused if `data` is NULL. A marker that is the name of a
     * special token stands for that token. The text starts with thinking if think_tokens is not
     * SIZE_MAX, which the default max_tokens then grows by, or if think_end is given. */
    lk_text grammar; /* GBNF */
    const lk_text *banned_texts;
    size_t banned_text_count;
    size_t think_tokens;
    lk_text think_end; /* by default the model's own, or else </think> */
    lk_text guard_after;

    size_t no_drafts; /* nonzero: as LK_GENERATE_NO_DRAFTS */

    size_t top_logprobs;               /* as in lk_generate_params */
    const lk_logit_bias *logit_biases; /* they join the biases of `sampling` */
    size_t logit_bias_count;

    const lk_reply_format *reply; /* or NULL; that of the prompts, as docs/chat.md describes */
} lk_completer_params;

#define LK_COMPLETER_PARAMS_INIT                                                                 \
    {                                                                                            \
        sizeof(lk_completer_params), NULL, 0, 0, 0, 0, 0, NAN, 0, -1, 0, NULL, 0, NULL, 0, NULL, \
            0, NULL, 0, {NULL, 0}, {NULL, 0}, NULL, NULL, NULL, NULL, NULL, 0, NULL, {NULL, 0},  \
            NULL, 0, SIZE_MAX, {NULL, 0}, {NULL, 0}, 0, 0, NULL, 0, NULL                         \
    }

/* What the parameters and the model's defaults came to. The library may add fields at the end. */
typedef struct lk_completer_info {
    size_t results;            /* the most for each prompt */
    size_t beams;              /* 1: no search */
    int32_t draws;             /* nonzero if it samples */
    int32_t weighs;            /* nonzero if results are choices with a probability */
    const char *unused_option; /* one for beams, if the model turned out to want none; or NULL */
} lk_completer_info;

/* Holds an engine and the guards, whose caches serve all of its calls. */
typedef struct lk_completer lk_completer;

/* `tokenizer` may be NULL. Both it and the model must outlive the completer. Fails as the calls of
 * text_guard.h do if the model's tokens cannot satisfy the guard within max_tokens. */
LK_API lk_status lk_completer_create(const lk_model *model, const lk_tokenizer *tokenizer,
                                     const lk_completer_params *params, lk_completer **completer);
LK_API void lk_completer_destroy(lk_completer *completer);

LK_API const lk_completer_info *lk_completer_get_info(const lk_completer *completer);

/* Fails as lk_generate() does, so a bad prompt fails alone. An empty prompt stands for the model's
 * BOS, if it has one and no encoder. */
LK_API lk_status lk_complete(lk_completer *completer, const lk_prompt *prompts, size_t count);

/* Those of the latest lk_complete(), or NULL if that started nothing. */
LK_API const lk_timings *lk_completer_timings(const lk_completer *completer);

LK_END_DECLS
#endif
