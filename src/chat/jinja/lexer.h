/* Cuts a template into tokens, and removes the white space that Jinja does with trim_blocks and
 * lstrip_blocks. */
#ifndef LK_CHAT_JINJA_LEXER_H
#define LK_CHAT_JINJA_LEXER_H

#include "chat/jinja/value.h"

typedef enum lk_jinja_token_kind {
    TOKEN_END,    /* of the template */
    TOKEN_TEXT,   /* what stands outside the tags */
    TOKEN_SYMBOL, /* an operator, a bracket, or one of {{ }} {% %} */
    TOKEN_NAME,   /* or a keyword */
    TOKEN_STRING,
    TOKEN_NUMBER
} lk_jinja_token_kind;

typedef struct lk_jinja_token {
    lk_jinja_token_kind kind;
    uint32_t line;
    lk_jinja_value value; /* a number, or else a string */
} lk_jinja_token;

typedef struct lk_jinja_tokens {
    lk_jinja_token *data; /* ends with TOKEN_END; free() it */
    size_t count, capacity;
} lk_jinja_tokens;

/* The tokens' texts go into `region`. */
lk_status lk_jinja_lex(lk_jinja_region *region, lk_span source, lk_jinja_tokens *tokens);

/* literal.c: each reads the literal at the start of `text`, and gives the size of its spelling. */
lk_status lk_jinja_lex_string(lk_jinja_region *region, lk_span text, lk_jinja_token *token,
                              size_t *size);
lk_status lk_jinja_lex_number(lk_span text, bool follows_point, lk_jinja_token *token,
                              size_t *size);

#endif
