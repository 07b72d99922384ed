/* Finding phrases in a text, byte by byte: an Aho-Corasick automaton as a full table. A state is
 * the longest end of the text that starts a phrase. */
#ifndef LK_GRAMMAR_COMPOSE_PHRASES_H
#define LK_GRAMMAR_COMPOSE_PHRASES_H

#include "base/span.h"

#include <logitkit/text_guard.h>

#define LK_MAX_PHRASE_BYTES 65000 /* in all, so that a state has 16 bits */

typedef uint16_t lk_phrase_state;

#define LK_PHRASE_ROOT 0
#define LK_PHRASE_DROPS_SPACE 1 /* like the root, but it does not see a first space */

typedef struct lk_phrase_node {
    uint16_t size;       /* in bytes */
    uint16_t stop_size;  /* of the longest stop string that ends here, or 0 */
    uint8_t is_banned;   /* a banned phrase ends here */
    uint8_t starts_stop; /* its bytes are the start of a stop string, or all of one */
} lk_phrase_node;

typedef struct lk_phrases {
    lk_phrase_node *nodes;
    lk_phrase_state *next; /* [count][class_count] */
    size_t count, class_count;
    uint8_t classes[256]; /* 0 for the bytes that no phrase has */
} lk_phrases;

/* The phrases are UTF-8, not empty, and within the limit. Free `phrases` even if this fails. */
lk_status lk_phrases_init(lk_phrases *phrases, const lk_text *banned, size_t banned_count,
                          const lk_text *stops, size_t stop_count);
void lk_phrases_free(lk_phrases *phrases);

static inline lk_phrase_state lk_phrases_step(const lk_phrases *phrases, lk_phrase_state state,
                                              uint8_t byte)
{
    return phrases->next[state * phrases->class_count + phrases->classes[byte]];
}

/* Whether a phrase of either kind ends here. */
static inline int lk_phrases_found(const lk_phrases *phrases, lk_phrase_state state)
{
    return phrases->nodes[state].is_banned || phrases->nodes[state].stop_size;
}

static inline lk_phrase_state lk_phrases_read(const lk_phrases *phrases, lk_phrase_state state,
                                              lk_span text)
{
    for (size_t i = 0; i < text.size; i++)
        state = lk_phrases_step(phrases, state, (uint8_t)text.data[i]);
    return state;
}

#endif
