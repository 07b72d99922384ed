/* Context mixing: the drafters' evidence for each guess goes in, and its probability comes out. The
 * model is a softmax over the guesses and "none of them", and it learns online from every token. */
#ifndef LK_ENGINE_DRAFT_MIXER_H
#define LK_ENGINE_DRAFT_MIXER_H

#include "engine/draft/successors.h"
#include "engine/draft/suffix.h"

/* The kinds of evidence. Those of the tables have one feature for each order. */
enum {
    LK_FEATURE_BIAS,
    LK_FEATURE_FREQUENCY,                                        /* in the task's own tokens */
    LK_FEATURE_SUFFIX,                                           /* it followed the last time */
    LK_FEATURE_SUFFIX_RUN = LK_FEATURE_SUFFIX + LK_ORDERS,       /* and the time before */
    LK_FEATURE_SUFFIX_OTHER = LK_FEATURE_SUFFIX_RUN + LK_ORDERS, /* it followed earlier */
    LK_FEATURE_SUCCESSOR = LK_FEATURE_SUFFIX_OTHER + LK_ORDERS,  /* by its share */
    LK_FEATURE_SURE_SUCCESSOR = LK_FEATURE_SUCCESSOR + LK_SUCCESSOR_ORDERS,
    LK_FEATURE_FORCED =
        LK_FEATURE_SURE_SUCCESSOR + LK_SUCCESSOR_ORDERS, /* it spells a guard's text */
    LK_FEATURE_FORCED_END,     /* the end of that text, which may join what follows in one token */
    LK_FEATURE_MASK,           /* by its share of the choices under this mask... */
    LK_FEATURE_MASK_AND_TOKEN, /* ...and of those that also came after this token */
    LK_FEATURE_MODEL,          /* the draft model chose it */
    LK_FEATURE_SURE_MODEL,     /* by its probability there */
    LK_FEATURES
};

#define LK_MAX_GUESSES 24
#define LK_SURPRISES 32

typedef struct lk_guess {
    int32_t token;
    float probability;
    float features[LK_FEATURES];
} lk_guess;

/* The guesses at the token after one text. */
typedef struct lk_guesses {
    size_t count;
    lk_guess list[LK_MAX_GUESSES];
} lk_guesses;

typedef struct lk_mixer {
    float weights[LK_FEATURES];
    /* The commonest tokens that no drafter had guessed, such as " the", by falling count. They
     * share the probability of "none of them". */
    struct lk_surprise {
        int32_t token;
        float count;
    } surprises[LK_SURPRISES];
    float surprise_count; /* of all such tokens */
} lk_mixer;

void lk_mixer_init(lk_mixer *mixer);

/* Adds to a token's evidence, unless it is new and there is no room. */
void lk_guess_add(lk_guesses *guesses, int32_t token, size_t feature, float value);

/* Adds what the two tables know, the longest n-grams first. */
void lk_guess_from_tables(lk_guesses *guesses, const lk_ngrams *ngrams,
                          const lk_suffix_table *suffixes, const lk_successors *successors);

/* Sets the probabilities, and fills the room that is left with the commonest surprises. */
void lk_mixer_weigh(const lk_mixer *mixer, lk_guesses *guesses);

/* One step of gradient descent on the log loss, for the token that came. */
void lk_mixer_learn(lk_mixer *mixer, const lk_guesses *guesses, int32_t token);

#endif
