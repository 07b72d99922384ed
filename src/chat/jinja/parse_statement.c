/* Statements: if, for, set, macro, filter, break, continue, and transformers' generation. */
#include "chat/jinja/parser.h"

/* NOLINTBEGIN(misc-no-recursion): JINJA_MAX_NESTING deep at the most */
static lk_status parse_body(lk_jinja_parser *p, lk_jinja_node **body);

/* Takes the start of the tag that continues or ends a block. */
static bool accept_tag(lk_jinja_parser *p, const char *word)
{
    const bool found = lk_jinja_token_is(p->token, "{%") && lk_jinja_token_is(p->token + 1, word);
    p->token += found ? 2 : 0;
    return found;
}

static lk_status expect_tag(lk_jinja_parser *p, const char *word)
{
    (void)lk_jinja_accept(p, "{%");
    return lk_jinja_expect(p, word);
}

/* The end of a tag, and the statements up to the next tag of the same block. */
static lk_status parse_block(lk_jinja_parser *p, lk_jinja_node **body)
{
    (void)lk_jinja_accept(p, ":");
    LK_TRY(lk_jinja_expect(p, "%}"));
    LK_TRY(lk_jinja_nest(p));
    LK_TRY(parse_body(p, body));
    p->nesting--;
    return LK_OK;
}

static lk_status parse_scope(lk_jinja_parser *p, lk_jinja_node *parameters, bool in_loop,
                             lk_jinja_node **out)
{
    lk_jinja_node scope = {.kind = NODE_SCOPE, .list = parameters};
    const bool was_in_loop = p->in_loop;
    p->in_loop = in_loop;
    LK_TRY(parse_block(p, &scope.body));
    p->in_loop = was_in_loop;
    return lk_jinja_make(p, scope, out);
}

static lk_status parse_if(lk_jinja_parser *p, lk_jinja_node *node)
{
    lk_jinja_node **end = &node->list;
    bool has_test = true;
    do {
        lk_jinja_node branch = {.kind = NODE_BRANCH};
        if (has_test)
            LK_TRY(lk_jinja_parse_tuple(p, lk_jinja_parse_or, &branch.test));
        LK_TRY(parse_block(p, &branch.body));
        LK_TRY(lk_jinja_make(p, branch, end));
        end = &(*end)->next;
    } while (has_test && ((has_test = accept_tag(p, "elif")) || accept_tag(p, "else")));
    node->kind = NODE_IF;
    return expect_tag(p, "endif");
}

static bool is_target(const lk_jinja_node *node)
{
    for (const lk_jinja_node *item = node->list; item; item = item->next)
        if (!is_target(item))
            return false;
    return node->kind == NODE_NAME || node->kind == NODE_TUPLE;
}

static lk_status parse_target(lk_jinja_parser *p, lk_jinja_node **out)
{
    LK_TRY(lk_jinja_parse_primary(p, out));
    return is_target(*out) ? LK_OK
                           : lk_jinja_fail(LK_ERR_FORMAT, (*out)->line, "only a name can be set");
}

/* `set` can also assign to a namespace's attribute. */
static lk_status parse_set_target(lk_jinja_parser *p, lk_jinja_node **out)
{
    LK_TRY(parse_target(p, out));
    if ((*out)->kind != NODE_NAME || !lk_jinja_accept(p, "."))
        return LK_OK;
    lk_jinja_node node = {.kind = NODE_ATTRIBUTE, .left = *out};
    LK_TRY(lk_jinja_expect_name(p, &node.value));
    return lk_jinja_make(p, node, out);
}

/* The body's parameters are `loop` and the target. The test has a scope and a target of its own. */
static lk_status parse_for(lk_jinja_parser *p, lk_jinja_node *node)
{
    lk_jinja_node *loop, filter = {.kind = NODE_SCOPE};
    lk_jinja_parser again = *p;
    LK_TRY(
        lk_jinja_make(p, (lk_jinja_node){.kind = NODE_NAME, .value = JINJA_TEXT("loop")}, &loop));
    LK_TRY(lk_jinja_parse_tuple(p, parse_target, &loop->next));
    LK_TRY(lk_jinja_expect(p, "in"));
    LK_TRY(lk_jinja_parse_tuple(p, lk_jinja_parse_or, &node->right));
    if (lk_jinja_accept(p, "if")) {
        LK_TRY(lk_jinja_parse_tuple(&again, parse_target, &filter.list));
        LK_TRY(lk_jinja_parse_expression(p, &filter.test));
        LK_TRY(lk_jinja_make(p, filter, &node->test));
    }
    if (lk_jinja_accept(p, "recursive"))
        return lk_jinja_fail(LK_ERR_UNSUPPORTED, node->line, "a recursive loop");
    LK_TRY(parse_scope(p, loop, true, &node->body));
    if (accept_tag(p, "else"))
        LK_TRY(parse_scope(p, NULL, p->in_loop, &node->otherwise));
    node->kind = NODE_FOR;
    return expect_tag(p, "endfor");
}

/* `filters` are those that have been parsed already, or NULL. */
static lk_status parse_capture(lk_jinja_parser *p, lk_jinja_node *filters, const char *end,
                               lk_jinja_node **out)
{
    lk_jinja_node node = {.kind = NODE_CAPTURE, .left = filters};
    while (lk_jinja_accept(p, "|"))
        LK_TRY(lk_jinja_parse_filter(p, &node.left));
    LK_TRY(parse_scope(p, NULL, false, &node.body));
    LK_TRY(expect_tag(p, end));
    return lk_jinja_make(p, node, out);
}

static lk_status parse_set(lk_jinja_parser *p, lk_jinja_node *node)
{
    node->kind = NODE_SET;
    LK_TRY(lk_jinja_parse_tuple(p, parse_set_target, &node->left));
    return lk_jinja_accept(p, "=")
               ? lk_jinja_parse_tuple(p, lk_jinja_parse_expression, &node->right)
               : parse_capture(p, NULL, "endset", &node->right);
}

static lk_status parse_name(lk_jinja_parser *p, lk_jinja_node **out)
{
    LK_TRY(parse_target(p, out));
    return (*out)->kind == NODE_NAME ? LK_OK : lk_jinja_unexpected(p, "a name");
}

static lk_status parse_macro(lk_jinja_parser *p, lk_jinja_node *node)
{
    lk_jinja_node *parameters = NULL;
    if (p->token->kind != TOKEN_NAME)
        return lk_jinja_unexpected(p, "a name");
    LK_TRY(parse_name(p, &node->left));
    LK_TRY(lk_jinja_expect(p, "("));
    bool has_default = false;
    for (lk_jinja_node **end = &parameters; !lk_jinja_accept(p, ")"); end = &(*end)->next) {
        lk_jinja_node parameter = {.kind = NODE_ARGUMENT};
        if (end != &parameters)
            LK_TRY(lk_jinja_expect(p, ","));
        LK_TRY(parse_name(p, &parameter.left));
        has_default |= lk_jinja_token_is(p->token, "=");
        if (has_default) {
            LK_TRY(lk_jinja_expect(p, "="));
            LK_TRY(lk_jinja_parse_expression(p, &parameter.right));
        }
        LK_TRY(lk_jinja_make(p, parameter, end));
    }
    LK_TRY(parse_scope(p, parameters, false, &node->body));
    node->kind = NODE_MACRO;
    return expect_tag(p, "endmacro");
}

static lk_status parse_statement(lk_jinja_parser *p, lk_jinja_node *node)
{
    lk_jinja_node *filter = NULL;
    if (lk_jinja_accept(p, "if"))
        return parse_if(p, node);
    if (lk_jinja_accept(p, "for"))
        return parse_for(p, node);
    if (lk_jinja_accept(p, "set"))
        return parse_set(p, node);
    if (lk_jinja_accept(p, "macro"))
        return parse_macro(p, node);
    if (lk_jinja_accept(p, "generation")) /* it marks the assistant's text for training */
        return parse_capture(p, NULL, "endgeneration", &node->left);
    if (lk_jinja_accept(p, "filter")) {
        LK_TRY(lk_jinja_parse_filter(p, &filter));
        return parse_capture(p, filter, "endfilter", &node->left);
    }
    lk_jinja_value name;
    LK_TRY(lk_jinja_expect_name(p, &name));
    const bool breaks = lk_jinja_token_is(p->token - 1, "break");
    if (!breaks && !lk_jinja_token_is(p->token - 1, "continue"))
        return lk_jinja_fail(LK_ERR_UNSUPPORTED, node->line, "the tag \"%.*s\"",
                             LK_QUOTE(lk_jinja_span(name)));
    node->kind = breaks ? NODE_BREAK : NODE_CONTINUE;
    return p->in_loop ? LK_OK
                      : lk_jinja_fail(LK_ERR_UNSUPPORTED, node->line,
                                      "break or continue outside a loop, or inside a block in it");
}

static bool ends_body(const lk_jinja_token *token)
{
    if (!lk_jinja_token_is(token, "{%"))
        return token->kind == TOKEN_END;
    return lk_jinja_token_is(++token, "else") || lk_jinja_token_is(token, "elif") ||
           (token->kind == TOKEN_NAME &&
            lk_span_starts(lk_jinja_span(token->value), LK_SPAN("end")));
}

static lk_status parse_body(lk_jinja_parser *p, lk_jinja_node **body)
{
    for (; !ends_body(p->token); body = &(*body)->next) {
        lk_jinja_node node = {.kind = NODE_PRINT, .line = p->token->line};
        if (lk_jinja_accept(p, "{%")) {
            LK_TRY(parse_statement(p, &node));
            LK_TRY(lk_jinja_expect(p, "%}"));
        } else if (lk_jinja_accept(p, "{{")) {
            LK_TRY(lk_jinja_parse_tuple(p, lk_jinja_parse_expression, &node.left));
            LK_TRY(lk_jinja_expect(p, "}}"));
        } else {
            const lk_jinja_node text = {.kind = NODE_CONSTANT, .value = p->token++->value};
            LK_TRY(lk_jinja_make(p, text, &node.left));
        }
        LK_TRY(lk_jinja_make(p, node, body));
    }
    return LK_OK;
}
/* NOLINTEND(misc-no-recursion) */

static lk_status parse_template(lk_jinja_parser *p, lk_jinja_node **root)
{
    lk_jinja_node scope = {.kind = NODE_SCOPE, .line = 1};
    LK_TRY(parse_body(p, &scope.body));
    if (lk_jinja_accept(p, "{%"))
        return lk_jinja_unexpected(p, "a statement");
    return lk_jinja_make(p, scope, root);
}

lk_status lk_jinja_parse(lk_jinja_region *region, lk_span source, lk_jinja_node **root)
{
    lk_jinja_tokens tokens = {0};
    lk_status status = lk_jinja_lex(region, source, &tokens);
    if (status == LK_OK)
        status = parse_template(&(lk_jinja_parser){.region = region, .token = tokens.data}, root);
    free(tokens.data);
    return status;
}
