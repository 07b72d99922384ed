/* An engine that makes token masks, as the suite of masks drives it. */
#ifndef BENCH_MATCHER_H
#define BENCH_MATCHER_H

#include <logitkit/text_guard.h>
#include <logitkit/tokenizer.h>

#include <stdbool.h>

typedef struct token_table {
    const lk_tokenizer *tokenizer;
    const lk_text *pieces; /* special tokens are empty */
    size_t count;
    int32_t eos;
} token_table;

typedef struct matcher {
    const char *name;
    void *self;
    void (*compile)(void *self, bool is_schema, const char *rule, size_t budget);
    void (*step)(void *self, uint32_t *mask, int32_t token); /* fills the mask, then advances */
    void (*release)(void *self);                             /* what compile() made */
    void (*close)(void *self);
} matcher;

/* False if the peer is missing. If it `forces`, a mask holds only the tokenizer's own token
 * wherever the text has no choice. */
bool peer_llguidance_open(const token_table *tokens, bool forces, matcher *m);

#endif
