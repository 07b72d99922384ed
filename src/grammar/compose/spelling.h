/* Spelling a text in the vocabulary's tokens. */
#ifndef LK_GRAMMAR_COMPOSE_SPELLING_H
#define LK_GRAMMAR_COMPOSE_SPELLING_H

#include "grammar/automaton/vocabulary.h"

#define LK_NO_SPELLING UINT32_MAX

/* A token that is exactly `text`, or -1. */
int32_t lk_find_token(const lk_vocabulary *vocabulary, lk_span text);

typedef struct lk_spelling_step {
    uint32_t count; /* the fewest tokens from here to the end, or LK_NO_SPELLING */
    int32_t token;  /* the first of them */
} lk_spelling_step;

/* steps[text.size + 1] has one for each place in the text. This fills the first `count` from the
 * others. */
void lk_spell(const lk_vocabulary *vocabulary, lk_span text, size_t count, lk_spelling_step *steps);

/* Empty for an id past the vocabulary. */
static inline lk_span lk_piece_of(const lk_vocabulary *vocabulary, int32_t token)
{
    const lk_strings *pieces = &vocabulary->pieces;
    return (size_t)token < pieces->count ? lk_strings_at(pieces, (size_t)token) : LK_SPAN("");
}

#endif
