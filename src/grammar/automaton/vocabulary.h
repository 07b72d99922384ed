/* The vocabulary, indexed for walks through an automaton: token tries, and llguidance's slices. */
#ifndef LK_GRAMMAR_AUTOMATON_VOCABULARY_H
#define LK_GRAMMAR_AUTOMATON_VOCABULARY_H

#include "base/span.h"

#include <logitkit/text_guard.h>

/* A trie is an array in preorder, so a walk skips a subtree by jumping to `end`. Tokens with the
 * same bytes are siblings. */
typedef struct lk_trie_node {
    uint32_t end;   /* of its subtree */
    uint32_t token; /* 0 if it is none */
    uint16_t depth; /* the bytes before this one */
    uint8_t byte, is_token;
} lk_trie_node;

typedef struct lk_token_trie {
    lk_trie_node *nodes;
    size_t count, capacity;
    uint32_t *starts; /* [256 * 257 + 1]: an index of the first two levels, for lk_trie_seek() */
} lk_token_trie;

/* The first node that comes no earlier than a token of the one byte `first`, if `second` is -1, or
 * else of those two bytes. The last that is given may be 256. */
static inline uint32_t lk_trie_seek(const lk_token_trie *trie, unsigned first, int second)
{
    return trie->starts[257 * first + (unsigned)(second + 1)];
}

/* One UTF-8 form of a class of characters: a range for each byte. */
typedef struct lk_char_form {
    uint8_t size, ranges[4][2];
} lk_char_form;

#define LK_SLICE_LENGTH 32
#define LK_SLICES 5

/* The tokens that consist of up to LK_SLICE_LENGTH characters of one class. Where an automaton
 * treats those characters alike, only a token's length matters, and no walk is needed. */
typedef struct lk_token_slice {
    const lk_char_form *forms;
    size_t form_count;
    uint8_t has_length[LK_SLICE_LENGTH + 1];
    uint32_t *masks;    /* [LK_SLICE_LENGTH + 1][words]: those of at most so many characters */
    lk_token_trie rest; /* all other tokens */
    uint32_t *origins;  /* of each node of `rest` that has children: the same in `forward` */
} lk_token_slice;

struct lk_vocabulary {
    lk_strings pieces;
    size_t words;   /* of a mask */
    size_t longest; /* in bytes */
    uint32_t flags;
    uint8_t occurs[256], is_token[256]; /* of each byte */
    int bytes_suffice;                  /* each byte that occurs is a token */
    lk_ids commas;                      /* the tokens that contain a comma */
    lk_ids quoted_commas;               /* those with a quote before one */
    lk_token_trie forward, backward;    /* the second holds the tokens reversed */
    lk_token_slice slices[LK_SLICES];   /* the widest first */
};

#endif
