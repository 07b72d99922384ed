/* One encoding in progress. Set `tokenizer` and `barred`, and zero the rest. */
#ifndef LK_TOKENIZER_ENCODE_H
#define LK_TOKENIZER_ENCODE_H

#include "tokenizer/tokenizer.h"

typedef struct lk_encoder {
    const lk_tokenizer *tokenizer;
    unsigned barred; /* text becomes no token that has one of these LK_TOKEN_ flags */
    lk_ids ids;
    lk_normalize_scratch normalize;
    lk_split_scratch split;
    lk_bpe_scratch bpe;
    lk_unigram_scratch unigram;
} lk_encoder;

/* Takes a caller's text, which must be UTF-8. `name` is for the message. */
lk_status lk_text_check(const char *data, size_t size, const char *name, lk_span *text);

/* Appends the tokens of such a text. */
lk_status lk_encoder_add(lk_encoder *encoder, lk_span text);

/* Finds the next token to cut out of a text, from *start on, and sets its place. -1 if none. */
typedef int32_t lk_find_fn(const lk_encoder *encoder, lk_span text, size_t *start, size_t *end);
typedef lk_status lk_stage_fn(lk_encoder *encoder, lk_span text);

/* Appends the tokens that `find` gives, and passes what lies between them to `next`. */
lk_status lk_encoder_add_around(lk_encoder *encoder, lk_find_fn *find, lk_span text,
                                lk_stage_fn *next);

/* Frees the encoder and returns `status`. If that is LK_OK, the caller gets the ids. */
lk_status lk_encoder_finish(lk_encoder *encoder, lk_status status, int32_t **ids, size_t *count);

#endif
