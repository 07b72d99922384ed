/* What the two halves of the recursive-descent parser share. */
#ifndef LK_CHAT_JINJA_PARSER_H
#define LK_CHAT_JINJA_PARSER_H

#include "chat/jinja/lexer.h"
#include "chat/jinja/syntax.h"

/* Of blocks and brackets, and of an expression's tree, where each + of a sum adds a level. */
#define JINJA_MAX_NESTING 100
#define JINJA_MAX_HEIGHT 400

typedef struct lk_jinja_parser {
    lk_jinja_region *region;
    const lk_jinja_token *token; /* the next one */
    unsigned nesting;
    bool in_loop;
} lk_jinja_parser;

/* Whether the token is this symbol or keyword. */
static inline bool lk_jinja_token_is(const lk_jinja_token *token, const char *text)
{
    return (token->kind == TOKEN_SYMBOL || token->kind == TOKEN_NAME) &&
           *token->value.data == *text &&
           lk_span_equals(lk_jinja_span(token->value), lk_span_of(text));
}

static inline bool lk_jinja_accept(lk_jinja_parser *p, const char *text)
{
    const bool found = lk_jinja_token_is(p->token, text);
    p->token += found;
    return found;
}

/* parser.c */

void lk_jinja_explain_token(const lk_jinja_parser *p, const char *expected);
#define lk_jinja_unexpected(p, expected) \
    (lk_jinja_explain_token(p, expected), (lk_status)LK_ERR_FORMAT)

lk_status lk_jinja_expect(lk_jinja_parser *p, const char *text);
lk_status lk_jinja_expect_name(lk_jinja_parser *p, lk_jinja_value *name);

/* Goes one level down; take `nesting` back afterwards. */
lk_status lk_jinja_nest(lk_jinja_parser *p);

/* Copies a node whose children are complete into the tree. */
lk_status lk_jinja_make(lk_jinja_parser *p, lk_jinja_node node, lk_jinja_node **out);

/* parse_expression.c */

lk_status lk_jinja_parse_expression(lk_jinja_parser *p, lk_jinja_node **out);
lk_status lk_jinja_parse_primary(lk_jinja_parser *p, lk_jinja_node **out);

/* An expression without `if`. */
lk_status lk_jinja_parse_or(lk_jinja_parser *p, lk_jinja_node **out);

/* One item, or a tuple of them without brackets. */
typedef lk_status lk_jinja_parse_fn(lk_jinja_parser *p, lk_jinja_node **out);
lk_status lk_jinja_parse_tuple(lk_jinja_parser *p, lk_jinja_parse_fn *parse_item,
                               lk_jinja_node **out);

/* Applies the filter after a | to *subject, which may be NULL. */
lk_status lk_jinja_parse_filter(lk_jinja_parser *p, lk_jinja_node **subject);

#endif
