/* The generation options. A new one is a row here, which names the field that takes its value. */
#include "base/memory.h"
#include "completion/options.h"

#include <float.h>

#define MAX_JSON_LIMIT 1024

#define FIELD(kind, member)                               \
    .type = LK_OPTION_##kind, .offset = LK_FIELD(member), \
    .size = sizeof(((lk_option_fields *)0)->member)
#define LIST(kind, member) .type = LK_OPTION_##kind, .offset = LK_FIELD(member)
#define IDS(member) \
    LIST(IDS, member), .expected = "token ids with commas between them, such as 1,2,3"
#define INTEGER(member, least, most) FIELD(INTEGER, member), .low = (least), .high = (most)
#define NUMBER(member, least, most, words) \
    FIELD(NUMBER, member), .low = (least), .high = (most), .expected = (words)
#define FINITE(member) NUMBER(member, -FLT_MAX, FLT_MAX, "a number")
#define FILTER(member) NUMBER(member, 0, 1, "a number from 0 to 1"), .flags = LK_ROW_SAMPLES

const lk_option_row lk_option_rows[] = {
    {"max_tokens", "N", "at most N tokens (the model's; 256; guarded: context)",
     INTEGER(params.max_tokens, 1, LK_MAX_HISTORY), .group = "Length"},
    {"min_tokens", "N", "let no EOS or stop string end a text before N tokens",
     INTEGER(sampling.min_new_tokens, 0, LK_MAX_HISTORY)},
    {"eos", "2,5|none", "the tokens that end a text", IDS(sampling.eos_ids),
     .flags = LK_ROW_MAY_BE_EMPTY},
    {"stop", "TEXT", "end before this text; may be repeated", LIST(TEXTS, params.stops),
     .flags = LK_ROW_ADDS | LK_ROW_C_STRINGS},

    {"temperature", "T", "divide the logits by T (1); 0 is greedy",
     NUMBER(sampling.temperature, 0, FLT_MAX, "a number, 0 or more"), .flags = LK_ROW_NEGATIVE_OFF,
     .group = "Sampling (each of these but --seed turns it on)"},
    {"top_k", "K", "keep the K best tokens; 0 and -1 are off",
     INTEGER(sampling.top_k, 0, INT32_MAX),
     .flags = LK_ROW_SAMPLES | LK_ROW_MINUS_ONE_OFF | LK_ROW_NEGATIVE_OFF},
    {"top_p", "P", "keep the best tokens up to probability P; 1 is off", FILTER(sampling.top_p)},
    {"min_p", "P", "keep those P times as likely as the best; 0 is off", FILTER(sampling.min_p)},
    {"typical_p", "P", "keep the most typical ones up to P; 1 is off", FILTER(sampling.typical_p)},
    {"samples", "N", "draw N results for each prompt", INTEGER(params.samples, 1, LK_MAX_ROWS),
     .flags = LK_ROW_SAMPLES},
    {"seed", "S[,S...]", "repeats a text; one for all prompts, or one for each", LIST(SEEDS, seeds),
     .expected = "a whole number from 0 to 18446744073709551614, or one for each prompt with "
                 "commas between them"},

    {"beams", "N", "keep the N best sequences at each step; 1 is off",
     INTEGER(params.beams, 1, LK_MAX_BEAMS), .group = "Beam search"},
    {"n_best", "N", "print the N best results; implies at least N beams",
     INTEGER(params.n_best, 1, LK_MAX_HISTORY)},
    {"length_penalty", "A", "rank by log-probability / length^A (1; under a guard 0)",
     FINITE(params.length_penalty), .flags = LK_ROW_NEEDS_BEAMS},
    {"early_stopping", "false|true|never", "the rule that ends a search (false)",
     FIELD(WORD, params.early_stopping), .flags = LK_ROW_NEEDS_BEAMS},
    {"diversity_rate", "D", "below 0, spread the beams over more parents (0)",
     FINITE(params.diversity_rate), .flags = LK_ROW_NEEDS_BEAMS},

    {"allow_ids", "1,2", "allow only these tokens; EOS only if it is listed",
     IDS(params.allowed_ids), .flags = LK_ROW_ADDS,
     .group = "Guards (give at most one of --choice, --regex, --grammar and --json-schema)"},
    {"ban_ids", "1,2", "never generate these tokens", IDS(params.banned_ids), .flags = LK_ROW_ADDS},
    {"ban_text", "TEXT", "never write this, in any tokens; may be repeated",
     LIST(TEXTS, params.banned_texts), .flags = LK_ROW_ADDS},
    {"choices", "TEXT...", "give the likeliest of these; put the prompt first",
     LIST(TEXTS, params.choices), .flags = LK_ROW_ADDS | LK_ROW_GUARDS_TEXT},
    {"regex", "RE", "the whole text matches this regular expression", FIELD(TEXT, params.regex),
     .flags = LK_ROW_MAY_BE_EMPTY | LK_ROW_GUARDS_TEXT},
    {"grammar", "FILE", "the text follows this GBNF; a file, - or the grammar itself",
     FIELD(TEXT, params.grammar), .flags = LK_ROW_MAY_BE_A_PATH | LK_ROW_GUARDS_TEXT},
    {"json_schema", "FILE", "the text is JSON that fits; a file, - or the schema itself",
     FIELD(TEXT, params.schema), .flags = LK_ROW_MAY_BE_A_PATH | LK_ROW_GUARDS_TEXT},
    {"json_spaces", "N", "JSON on one line, with at most N spaces between two parts",
     INTEGER(text_guard.max_spaces, 0, MAX_JSON_LIMIT)},
    {"json_depth", "N", "how deep a $ref or a value of any type nests (no limit)",
     INTEGER(text_guard.max_depth, 0, MAX_JSON_LIMIT)},
    {"json_keys", "declared|any", "any: also keys that the schema neither declares nor forbids",
     FIELD(WORD, text_guard.undeclared_keys)},
    {"think_tokens", "N", "first think freely for at most N tokens, up to the marker",
     INTEGER(params.think_tokens, 0, LK_MAX_HISTORY)},
    {"think_end", "TEXT", "the marker that ends the thinking (the model's, or </think>)",
     FIELD(TEXT, params.think_end)},
    {"guard_after", "TEXT", "the text is free, but the guard holds after each such marker",
     FIELD(TEXT, params.guard_after)},

    {"repetition_penalty", "R", "weaken tokens seen so far by a factor; 1 is off",
     NUMBER(sampling.repetition_penalty, FLT_MIN, FLT_MAX, "a number above 0"),
     .group = "Penalties (these also apply to greedy decoding and beams)"},
    {"frequency_penalty", "F", "subtract F for each time a token was generated",
     FINITE(sampling.frequency_penalty)},
    {"presence_penalty", "P", "subtract P if a token was generated",
     FINITE(sampling.presence_penalty)},
    {"penalty_window", "N", "those three read only the last N tokens; 0 and -1: all",
     INTEGER(sampling.penalty_window, 0, LK_MAX_HISTORY), .flags = LK_ROW_MINUS_ONE_OFF},
    {"no_repeat_ngram", "N", "let no run of N tokens occur twice; 0 is off",
     INTEGER(sampling.no_repeat_ngram, 0, LK_MAX_HISTORY)},
    {"logit_bias", "ID=X", "add X to that token's logit; may be repeated",
     LIST(BIASES, params.logit_biases), .flags = LK_ROW_ADDS,
     .expected = "a token id and a number that is not infinity, such as 42=-5"},

    {"top_logprobs", "N", "report the N likeliest tokens at each step, up to 20",
     INTEGER(params.top_logprobs, 0, LK_MAX_TOP_LOGPROBS), .group = "Alternatives"},

    {"ignore_settings", "KEY", "go without one that logitkit lacks; may be repeated",
     LIST(TEXTS, params.ignored_settings), .flags = LK_ROW_ADDS | LK_ROW_C_STRINGS,
     .group = "The model's defaults"},
    {"window", "W", "steps for each read from the device (0: its own)",
     INTEGER(params.window, 0, LK_MAX_WINDOW), .group = "Hardware"},
    {"draft", "auto|none", "guess tokens ahead, which changes no result (auto)",
     FIELD(WORD, params.no_drafts)},
};

const size_t lk_option_row_count = LK_COUNT(lk_option_rows);
