/* Guards in sequence: thinking, free text and a guard's matches, with markers between them. */
#ifndef LK_GRAMMAR_COMPOSE_SEQUENCE_H
#define LK_GRAMMAR_COMPOSE_SEQUENCE_H

#include "grammar/compose/phrases.h"
#include "grammar/compose/spelling.h"

typedef enum lk_part {
    LK_PART_THINKING,
    LK_PART_FREE,
    LK_PART_GAP, /* after a marker, while the guard has taken nothing */
    LK_PART_GUARD
} lk_part;

#define LK_FREE_PARTS 2 /* the first two */

/* A *lead* is a marker that counts only at the start of free text, with any white space in it. */
enum { LK_LEAD_THINKING, LK_LEAD_TRIGGER, LK_LEAD_OTHER_TRIGGER, LK_LEADS };

/* Where a text stands, apart from the state of the guard. */
typedef struct lk_place {
    lk_part part;
    lk_phrase_state phrase, marker;
    uint32_t length; /* of the part so far: the thinking in tokens, free text and a gap in bytes */
    uint16_t leads[LK_LEADS]; /* 0 if one cannot come any more; else 1 + its bytes so far */
} lk_place;

typedef struct lk_free_part {
    lk_phrases marker; /* as its one banned phrase */
    int32_t marker_id; /* or -1 */
    size_t marker_size;
    /* From the root states, the `plain` tokens are allowed and leave the marker's automaton at its
     * root. The `marked` ones may be a part of the marker, and the rest hold a phrase. */
    uint32_t *plain; /* [words] */
    lk_ids marked;
} lk_free_part;

/* How the guard starts after a text that leaves the phrases in some state. */
typedef struct lk_guard_entry {
    void *state;   /* NULL if no match can follow */
    uint32_t need; /* the fewest tokens that it asks for, or LK_NO_SPELLING */
    int is_known;
} lk_guard_entry;

typedef struct lk_sequence {
    const lk_vocabulary *vocabulary;
    lk_phrases phrases;
    lk_free_part free[LK_FREE_PARTS];
    int thinks, has_trigger;
    int resumes; /* free text may follow a match */
    lk_bytes leads[LK_LEADS];
    int32_t think_token; /* that is all of the thinking's lead, or -1 */

    size_t think_tokens;
    lk_spelling_step *closing; /* [marker_size + 1]: the rest of the thinking's marker */
    uint32_t reserve;          /* the tokens that must be left after that marker */

    lk_guard_callbacks guard; /* `fill` is NULL if there is none */
    int avoids;               /* it is avoid.h's, and the sequence owns it */
    lk_guard_entry *entries;  /* [phrases.count] */

    struct lk_trie_step *path; /* [longest + 1] */
    uint32_t *scratch;
    size_t scratch_capacity;
} lk_sequence;

static inline int lk_marker_is_given(lk_marker marker)
{
    return marker.text.size || marker.id >= 0;
}

/* `s` starts zeroed, and `params` have been checked. Free it even if this fails. */
lk_status lk_sequence_init(lk_sequence *s, const lk_vocabulary *vocabulary,
                           const lk_compose_params *params);
void lk_sequence_free(lk_sequence *s);

lk_place lk_sequence_first_place(const lk_sequence *s);

/* *state is that of the guard if the text starts with it, and else NULL. */
lk_status lk_sequence_start(lk_sequence *s, size_t left, void **state);

/* What a token does, whatever the budget. */
typedef struct lk_move {
    int is_allowed;
    lk_place to;
    /* If it ends in the guard's part, the guard is to take `token`, its end, from `state`. */
    void *state;
    int32_t token;
    uint32_t need; /* or else this many tokens must be left after it */
} lk_move;

/* In these, `state` is the guard's state in LK_PART_GUARD. */
lk_status lk_sequence_follow(lk_sequence *s, lk_place from, void *state, int32_t token,
                             lk_move *move);
lk_status lk_sequence_allows(lk_sequence *s, lk_place from, void *state, size_t left, int32_t token,
                             int *allowed);
int lk_sequence_may_end(const lk_sequence *s, lk_place at, const void *state);

/* As a guard's fill(). Without `frees`, no token stays in free text or starts it. */
lk_status lk_sequence_fill(lk_sequence *s, lk_place from, void *state, size_t left, int frees,
                           size_t vocab, uint32_t *mask);

#endif
