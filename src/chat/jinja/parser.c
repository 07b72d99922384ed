#include "chat/jinja/parser.h"

void lk_jinja_explain_token(const lk_jinja_parser *p, const char *expected)
{
    const lk_jinja_token *token = p->token;
    const lk_span found = token->kind == TOKEN_NUMBER   ? LK_SPAN("a number")
                          : token->kind == TOKEN_STRING ? LK_SPAN("a string")
                                                        : lk_jinja_span(token->value);
    lk_jinja_explain(LK_ERR_FORMAT, token->line, "expected %s, but found %.*s", expected,
                     LK_QUOTE(found));
}

lk_status lk_jinja_expect(lk_jinja_parser *p, const char *text)
{
    return lk_jinja_accept(p, text) ? LK_OK : lk_jinja_unexpected(p, text);
}

lk_status lk_jinja_expect_name(lk_jinja_parser *p, lk_jinja_value *name)
{
    if (p->token->kind != TOKEN_NAME)
        return lk_jinja_unexpected(p, "a name");
    *name = p->token++->value;
    return LK_OK;
}

lk_status lk_jinja_nest(lk_jinja_parser *p)
{
    if (++p->nesting > JINJA_MAX_NESTING)
        return lk_jinja_fail(LK_ERR_LIMIT, p->token->line, "%d nested blocks and brackets",
                             JINJA_MAX_NESTING);
    return LK_OK;
}

lk_status lk_jinja_make(lk_jinja_parser *p, lk_jinja_node node, lk_jinja_node **out)
{
    const lk_jinja_node *operands[] = {node.left, node.right, node.test};
    size_t height = 0;
    for (size_t i = 0; i < LK_COUNT(operands); i++)
        height = lk_max(height, operands[i] ? operands[i]->height : 0);
    for (const lk_jinja_node *item = node.list; item; item = item->next, node.count++)
        height = lk_max(height, item->height);
    if (!node.line)
        node.line = p->token[-1].line;
    if (height == JINJA_MAX_HEIGHT)
        return lk_jinja_fail(LK_ERR_LIMIT, node.line, "%d operators in a row", JINJA_MAX_HEIGHT);
    node.height = (uint16_t)(height + 1);
    LK_TRY(lk_jinja_region_take(p->region, sizeof node, out));
    **out = node;
    return LK_OK;
}
