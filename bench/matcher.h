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

typedef struct mask_rule {
    bool is_schema;
    const char *text;
    size_t budget; /* which only we keep */
} mask_rule;

static inline bool mask_has(const uint32_t *mask, int32_t token)
{
    return mask[token / 32] >> token % 32 & 1;
}

typedef struct matcher {
    const char *name;
    void *self;
    bool (*compile)(void *self, const mask_rule *rule);
    /* Fills the mask, and then advances if that has the token. */
    bool (*step)(void *self, uint32_t *mask, int32_t token);
    void (*release)(void *self); /* what compile() made, even if it failed */
    void (*close)(void *self);
} matcher;

/* False if the peer is missing. If it `forces`, a mask holds only the tokenizer's own token
 * wherever the text has no choice. */
bool peer_llguidance_open(const token_table *tokens, bool forces, matcher *m);

#endif
