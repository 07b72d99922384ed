/* What a tokenizer consists of. */
#ifndef LK_TOKENIZER_TOKENIZER_H
#define LK_TOKENIZER_TOKENIZER_H

#include "chat/chat.h"
#include "tokenizer/bpe.h"
#include "tokenizer/normalize.h"
#include "tokenizer/split.h"
#include "tokenizer/unigram.h"

struct lk_tokenizer {
    lk_vocab vocab;
    lk_strings pieces; /* by id: what each token decodes to */
    size_t longest_piece;
    lk_map special_names; /* a trie of the special tokens' pieces */

    lk_map added_raw, added_normalized; /* tries */
    lk_normalizer normalizer;
    lk_splitter splitter;
    lk_algorithm algorithm;
    lk_bpe bpe;
    lk_unigram unigram;
    lk_affix prefix, suffix;
    int32_t bos; /* -1 if there is none */

    int strip_first_token, strip_first_space, tidy_spaces;

    lk_chat chat;
    lk_map tag_names; /* a trie of the tags and special tokens, which a template may name */
    int32_t turn_end; /* -1 if there is none */
};

/* Sets turn_end, and makes markers of the tags that the chat template uses. */
lk_status lk_tokenizer_learn_turns(lk_tokenizer *tokenizer, const lk_chat_spec *spec);

#endif
