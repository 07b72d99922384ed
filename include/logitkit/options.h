/* Generation options by name, for front ends. One table has each option's type, range and help. A
 * front end passes on what its user wrote, and gives the result in lk_completer_params. The rest
 * comes from the model. docs/cli.md describes the options. Link liblogitkit-model. */
#ifndef LOGITKIT_OPTIONS_H
#define LOGITKIT_OPTIONS_H

#include "text_guard.h"

LK_BEGIN_DECLS

/* How the caller spells names, in all calls and messages. */
typedef enum lk_option_style {
    LK_STYLE_SNAKE = 0, /* top_p, choices */
    LK_STYLE_CAMEL = 1, /* topP, choices */
    LK_STYLE_FLAG = 2   /* --top-p, --choice */
} lk_option_style;

/* With the C type of a value. Those from LK_OPTION_TEXTS on are lists. */
typedef enum lk_option_type {
    LK_OPTION_INTEGER = 0, /* int64_t */
    LK_OPTION_NUMBER = 1,  /* double */
    LK_OPTION_WORD = 2,    /* lk_text: one of those that `placeholder` lists, as in "a|b" */
    LK_OPTION_TEXT = 3,    /* lk_text */
    LK_OPTION_TEXTS = 4,   /* lk_text */
    LK_OPTION_IDS = 5,     /* int32_t */
    LK_OPTION_SEEDS = 6,   /* uint64_t */
    LK_OPTION_BIASES = 7   /* lk_logit_bias */
} lk_option_type;

typedef struct lk_logit_bias {
    int32_t id;
    float bias; /* added to that token's logit; minus infinity bans it */
} lk_logit_bias;

/* A row of the table. The library may add fields at the end. */
typedef struct lk_option {
    const char *name;
    const char *placeholder, *help, *group; /* for --help: its value, its line and its heading */
    lk_option_type type;
} lk_option;

/* The options that a user has given. Threads may share it while none sets an option. */
typedef struct lk_options lk_options;

LK_API lk_status lk_options_create(lk_option_style style, lk_options **options);
LK_API void lk_options_destroy(lk_options *options);

/* NULL past the last row, or if there is no such option. A row lasts as long as `options`. */
LK_API const lk_option *lk_options_row(const lk_options *options, size_t index);
LK_API const lk_option *lk_options_find(const lk_options *options, const char *name);

/* Replaces an option with a copy of `count` values, which is 1 unless it is a list. `type` must be
 * its row's. After a failure, here and in lk_options_parse(), the option is as it was. */
LK_API lk_status lk_options_set(lk_options *options, const char *name, lk_option_type type,
                                const void *values, size_t count);

/* Sets an option from text, as a command line does: ids and seeds have commas between them, a stop
 * string, a choice or the ids of a guard join those before, and a second pattern is refused. */
LK_API lk_status lk_options_parse(lk_options *options, const char *name, const char *text);

/* An option's values, until it is set again, or NULL if it was not given. `count` may be NULL. */
LK_API const void *lk_options_get(const lk_options *options, const char *name, size_t *count);

/* These need no model, so a mistake can show before one is loaded. The first refuses options that
 * do not go together; `prompts` is their number, or 0 if unknown. The second compiles the regex or
 * the schema or grammar, if there is one, and fails as the calls of text_guard.h do. */
LK_API lk_status lk_options_check(const lk_options *options, size_t prompts);
LK_API lk_status lk_options_check_pattern(const lk_options *options);

#define LK_OPTIONS_NEED_TOKENIZER 1u /* there are stop strings, or rules about the text */
#define LK_OPTIONS_GUARD_TEXT 2u     /* there are choices, a regex, a schema or a grammar */
#define LK_OPTIONS_CLASSIFY 4u       /* every choice is ranked */

/* What the options ask for, as those bits. */
LK_API uint32_t lk_options_traits(const lk_options *options);

/* Reads a size such as 4096, 500M or 1.5GiB. K, M, G and T are powers of 1,024, with or without a B
 * or an iB. `name` is the setting's, for the message. */
LK_API lk_status lk_size_parse(const char *name, const char *text, size_t *bytes);

LK_END_DECLS
#endif
