/* The table of options, and the values that a user has given. */
#ifndef LK_COMPLETION_OPTIONS_H
#define LK_COMPLETION_OPTIONS_H

#include <logitkit/complete.h>

#include <stdbool.h>

/* All that options can set. */
typedef struct lk_option_fields {
    lk_completer_params params;
    lk_sample_params sampling;
    lk_text_guard_params text_guard;
    const uint64_t *seeds; /* one for all prompts, or one for each */
    size_t seed_count;
} lk_option_fields;

#define LK_FIELD(member) offsetof(lk_option_fields, member)

enum {
    LK_ROW_SAMPLES = 1,         /* giving it turns sampling on */
    LK_ROW_NEEDS_BEAMS = 2,     /* it has no effect without a beam search */
    LK_ROW_MINUS_ONE_OFF = 4,   /* -1 stands for 0, as in other engines */
    LK_ROW_NEGATIVE_OFF = 8,    /* so does any typed value below 0, as in lk_sample_params */
    LK_ROW_ADDS = 16,           /* as text, a value joins those before it */
    LK_ROW_C_STRINGS = 32,      /* its field takes C strings, not lk_text */
    LK_ROW_MAY_BE_EMPTY = 64,   /* as text; for ids that is written "none" */
    LK_ROW_MAY_BE_A_PATH = 128, /* a front end may hold a file's name here, which is not UTF-8 */
    LK_ROW_GUARDS_TEXT = 256    /* it is a guard on the text, of which there is at most one */
};

typedef struct lk_option_row {
    const char *name, *placeholder, *help; /* the name is in snake case */
    const char *group;                     /* on the first row of each */
    size_t offset, size;                   /* of its field; a list's count follows its pointer */
    double low, high;
    const char *expected; /* in a refusal; an integer's follows from the range */
    lk_option_type type;
    unsigned flags; /* of LK_ROW_ bits */
} lk_option_row;

extern const lk_option_row lk_option_rows[];
extern const size_t lk_option_row_count;

/* Lends `o` the defaults of the options that it was not given. Its own guard on the text replaces
 * theirs, of whatever kind. It is not to be changed after that. */
void lk_options_inherit(lk_options *o, const lk_options *defaults);

/* Writes each option that was given to its field. The lists stay those of `o`. */
void lk_options_write(const lk_options *o, lk_option_fields *fields);

/* The caller's name for the option at LK_FIELD(), and whether it was given. `o` may be NULL in the
 * last two. The last finds the first option that was given and has an LK_ROW_ flag, or NULL. */
const char *lk_options_name(const lk_options *o, size_t field);
bool lk_options_given(const lk_options *o, size_t field);
const char *lk_options_given_with(const lk_options *o, unsigned flag);

#endif
