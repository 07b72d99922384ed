/* Expressions. From the loosest binding to the tightest: if, or, and, not, comparisons, + -, ~,
 * * / // %, **, filters and tests, signs, and then calls, attributes and subscripts. */
#include "chat/jinja/builtins.h"
#include "chat/jinja/parser.h"

/* NOLINTBEGIN(misc-no-recursion): JINJA_MAX_NESTING deep at the most */

static lk_status make_constant(lk_jinja_parser *p, lk_jinja_value value, lk_jinja_node **out)
{
    return lk_jinja_make(p, (lk_jinja_node){.kind = NODE_CONSTANT, .value = value}, out);
}

/* Adjacent strings are one. */
static lk_status parse_strings(lk_jinja_parser *p, lk_jinja_node **out)
{
    size_t size = 0;
    for (const lk_jinja_token *token = p->token; token->kind == TOKEN_STRING; token++)
        size += token->value.size;
    char *data;
    LK_TRY(lk_jinja_region_take(p->region, size, &data));
    for (size_t at = 0; p->token->kind == TOKEN_STRING; at += p->token++->value.size)
        memcpy(data + at, p->token->value.data, p->token->value.size);
    return make_constant(p, lk_jinja_string((lk_span){data, size}, false), out);
}

/* Parses items up to `end`, with commas between them and perhaps after the last. */
static lk_status parse_items(lk_jinja_parser *p, lk_jinja_parse_fn *parse_item, const char *end,
                             lk_jinja_node **list)
{
    while (!lk_jinja_accept(p, end)) {
        LK_TRY(parse_item(p, list));
        while (*list)
            list = &(*list)->next;
        if (!lk_jinja_accept(p, ","))
            return lk_jinja_expect(p, end);
    }
    return LK_OK;
}

static lk_status parse_pair(lk_jinja_parser *p, lk_jinja_node **out)
{
    LK_TRY(lk_jinja_parse_expression(p, out));
    LK_TRY(lk_jinja_expect(p, ":"));
    return lk_jinja_parse_expression(p, &(*out)->next);
}

lk_status lk_jinja_parse_primary(lk_jinja_parser *p, lk_jinja_node **out)
{
    lk_jinja_node node = {.kind = NODE_TUPLE};
    if (p->token->kind == TOKEN_STRING)
        return parse_strings(p, out);
    if (p->token->kind == TOKEN_NUMBER)
        return make_constant(p, p->token++->value, out);
    if (lk_jinja_accept(p, "true") || lk_jinja_accept(p, "True"))
        return make_constant(p, lk_jinja_boolean(true), out);
    if (lk_jinja_accept(p, "false") || lk_jinja_accept(p, "False"))
        return make_constant(p, lk_jinja_boolean(false), out);
    if (lk_jinja_accept(p, "none") || lk_jinja_accept(p, "None"))
        return make_constant(p, lk_jinja_of(JINJA_NONE), out);
    if (p->token->kind == TOKEN_NAME) {
        node = (lk_jinja_node){.kind = NODE_NAME, .value = p->token++->value};
    } else if (lk_jinja_accept(p, "[")) {
        node.kind = NODE_LIST;
        LK_TRY(parse_items(p, lk_jinja_parse_expression, "]", &node.list));
    } else if (lk_jinja_accept(p, "{")) {
        node.kind = NODE_DICT;
        LK_TRY(parse_items(p, parse_pair, "}", &node.list));
    } else if (!lk_jinja_accept(p, "(")) {
        return lk_jinja_unexpected(p, "an expression");
    } else if (!lk_jinja_accept(p, ")")) {
        LK_TRY(lk_jinja_parse_tuple(p, lk_jinja_parse_expression, out));
        return lk_jinja_expect(p, ")");
    }
    return lk_jinja_make(p, node, out);
}

lk_status lk_jinja_parse_tuple(lk_jinja_parser *p, lk_jinja_parse_fn *parse_item,
                               lk_jinja_node **out)
{
    LK_TRY(parse_item(p, out));
    if (!lk_jinja_token_is(p->token, ","))
        return LK_OK;
    for (lk_jinja_node *last = *out; lk_jinja_accept(p, ","); last = last->next) {
        if (lk_jinja_token_is(p->token, ")") || lk_jinja_token_is(p->token, "}}") ||
            lk_jinja_token_is(p->token, "%}"))
            break;
        LK_TRY(parse_item(p, &last->next));
    }
    return lk_jinja_make(p, (lk_jinja_node){.kind = NODE_TUPLE, .list = *out}, out);
}

static lk_status parse_argument(lk_jinja_parser *p, lk_jinja_node **out)
{
    if (lk_jinja_token_is(p->token, "*") || lk_jinja_token_is(p->token, "**"))
        return lk_jinja_fail(LK_ERR_UNSUPPORTED, p->token->line, "* or ** before an argument");
    if (p->token->kind != TOKEN_NAME || !lk_jinja_token_is(p->token + 1, "="))
        return lk_jinja_parse_expression(p, out);
    lk_jinja_node node = {.kind = NODE_ARGUMENT, .value = p->token->value};
    p->token += 2;
    LK_TRY(lk_jinja_parse_expression(p, &node.left));
    return lk_jinja_make(p, node, out);
}

/* What follows the opening bracket of a call. */
static lk_status parse_arguments(lk_jinja_parser *p, lk_jinja_node **list)
{
    LK_TRY(parse_items(p, parse_argument, ")", list));
    for (const lk_jinja_node *node = *list; node && node->next; node = node->next)
        if (node->kind == NODE_ARGUMENT && node->next->kind != NODE_ARGUMENT)
            return lk_jinja_fail(LK_ERR_FORMAT, node->line,
                                 "a named argument comes before another");
    return LK_OK;
}

static lk_status parse_bound(lk_jinja_parser *p, lk_jinja_node **out)
{
    if (lk_jinja_token_is(p->token, ":") || lk_jinja_token_is(p->token, "]"))
        return make_constant(p, lk_jinja_of(JINJA_NONE), out);
    return lk_jinja_parse_expression(p, out);
}

static lk_status parse_subscript(lk_jinja_parser *p, lk_jinja_node *node)
{
    if (lk_jinja_token_is(p->token, "]"))
        return lk_jinja_unexpected(p, "a subscript");
    lk_jinja_node *first;
    LK_TRY(parse_bound(p, &first));
    if (lk_jinja_accept(p, ":")) {
        node->kind = NODE_SLICE;
        node->list = first;
        LK_TRY(parse_bound(p, &first->next));
        (void)lk_jinja_accept(p, ":");
        LK_TRY(parse_bound(p, &first->next->next));
    } else {
        node->right = first;
    }
    return lk_jinja_expect(p, "]");
}

static lk_status parse_call(lk_jinja_parser *p, lk_jinja_node **subject)
{
    lk_jinja_node node = {.kind = NODE_CALL, .left = *subject};
    LK_TRY(parse_arguments(p, &node.list));
    return lk_jinja_make(p, node, subject);
}

static lk_status parse_postfixes(lk_jinja_parser *p, lk_jinja_node **subject)
{
    for (;;) {
        lk_jinja_node node = {.kind = NODE_ITEM, .left = *subject};
        if (lk_jinja_accept(p, "(")) {
            LK_TRY(parse_call(p, subject));
            continue;
        }
        if (lk_jinja_accept(p, "[")) {
            LK_TRY(parse_subscript(p, &node));
        } else if (!lk_jinja_accept(p, ".")) {
            return LK_OK;
        } else if (p->token->value.type == JINJA_INTEGER) {
            LK_TRY(lk_jinja_parse_primary(p, &node.right));
        } else {
            node.kind = NODE_ATTRIBUTE;
            LK_TRY(lk_jinja_expect_name(p, &node.value));
        }
        LK_TRY(lk_jinja_make(p, node, subject));
    }
}

lk_status lk_jinja_parse_filter(lk_jinja_parser *p, lk_jinja_node **subject)
{
    lk_jinja_node node = {.kind = NODE_FILTER, .left = *subject};
    LK_TRY(lk_jinja_expect_name(p, &node.value));
    node.builtin = lk_jinja_find_filter(lk_jinja_span(node.value));
    if (lk_jinja_accept(p, "("))
        LK_TRY(parse_arguments(p, &node.list));
    return lk_jinja_make(p, node, subject);
}

/* A test's only argument needs no brackets. */
static bool starts_argument(const lk_jinja_token *token)
{
    if (token->kind == TOKEN_SYMBOL)
        return lk_jinja_token_is(token, "[") || lk_jinja_token_is(token, "{");
    return !lk_jinja_token_is(token, "else") && !lk_jinja_token_is(token, "or") &&
           !lk_jinja_token_is(token, "and");
}

static lk_status parse_test(lk_jinja_parser *p, lk_jinja_node **subject)
{
    const bool negated = lk_jinja_accept(p, "not");
    lk_jinja_node node = {.kind = NODE_FILTER, .left = *subject};
    LK_TRY(lk_jinja_expect_name(p, &node.value));
    node.builtin = lk_jinja_find_builtin(lk_jinja_tests, lk_jinja_span(node.value));
    if (lk_jinja_accept(p, "(")) {
        LK_TRY(parse_arguments(p, &node.list));
    } else if (starts_argument(p->token)) {
        LK_TRY(lk_jinja_parse_primary(p, &node.list));
        LK_TRY(parse_postfixes(p, &node.list));
    }
    LK_TRY(lk_jinja_make(p, node, subject));
    return negated ? lk_jinja_make(p, (lk_jinja_node){.kind = NODE_NOT, .left = *subject}, subject)
                   : LK_OK;
}

static lk_status parse_prefixed(lk_jinja_parser *p, lk_jinja_node node,
                                lk_jinja_parse_fn *parse_operand, lk_jinja_node **out)
{
    LK_TRY(lk_jinja_nest(p));
    LK_TRY(parse_operand(p, &node.left));
    p->nesting--;
    return lk_jinja_make(p, node, out);
}

static lk_status parse_signed(lk_jinja_parser *p, lk_jinja_node **out)
{
    const bool negates = lk_jinja_accept(p, "-");
    if (negates || lk_jinja_accept(p, "+"))
        return parse_prefixed(p, (lk_jinja_node){.kind = NODE_SIGN, .operation = negates},
                              parse_signed, out);
    LK_TRY(lk_jinja_parse_primary(p, out));
    return parse_postfixes(p, out);
}

static lk_status parse_filtered(lk_jinja_parser *p, lk_jinja_node **out)
{
    LK_TRY(parse_signed(p, out));
    for (;;) {
        if (lk_jinja_accept(p, "|"))
            LK_TRY(lk_jinja_parse_filter(p, out));
        else if (lk_jinja_accept(p, "is"))
            LK_TRY(parse_test(p, out));
        else if (lk_jinja_accept(p, "("))
            LK_TRY(parse_call(p, out));
        else
            return LK_OK;
    }
}

/* Precedence climbing: takes the operators from `level` up. All associate to the left. */
static lk_status parse_arithmetic(lk_jinja_parser *p, int level, lk_jinja_node **out)
{
    static const int levels[JINJA_OPERATORS] = {
        [JINJA_CONCATENATE] = 1,  [JINJA_MULTIPLY] = 2, [JINJA_DIVIDE] = 2,
        [JINJA_FLOOR_DIVIDE] = 2, [JINJA_MODULO] = 2,   [JINJA_POWER] = 3};
    LK_TRY(parse_filtered(p, out));
    for (;;) {
        lk_jinja_node node = {.kind = NODE_OPERATOR, .left = *out};
        while (node.operation < JINJA_OPERATORS &&
               (levels[node.operation] < level ||
                !lk_jinja_accept(p, lk_jinja_symbols[node.operation])))
            node.operation++;
        if (node.operation == JINJA_OPERATORS)
            return LK_OK;
        LK_TRY(parse_arithmetic(p, levels[node.operation] + 1, &node.right));
        LK_TRY(lk_jinja_make(p, node, out));
    }
}

static bool accept_comparison(lk_jinja_parser *p, uint8_t *comparison)
{
    static const char *const symbols[JINJA_NOT_IN] = {"==", "!=", "<", "<=", ">", ">=", "in"};
    for (*comparison = 0; *comparison < JINJA_NOT_IN; ++*comparison)
        if (lk_jinja_accept(p, symbols[*comparison]))
            return true;
    if (!lk_jinja_token_is(p->token, "not") || !lk_jinja_token_is(p->token + 1, "in"))
        return false;
    p->token += 2;
    return true;
}

static lk_status parse_not(lk_jinja_parser *p, lk_jinja_node **out)
{
    if (lk_jinja_accept(p, "not"))
        return parse_prefixed(p, (lk_jinja_node){.kind = NODE_NOT}, parse_not, out);
    LK_TRY(parse_arithmetic(p, 0, out));
    lk_jinja_node *links = NULL, link = {.kind = NODE_LINK};
    for (lk_jinja_node **end = &links; accept_comparison(p, &link.operation); end = &(*end)->next) {
        LK_TRY(parse_arithmetic(p, 0, &link.right));
        LK_TRY(lk_jinja_make(p, link, end));
    }
    return links ? lk_jinja_make(
                       p, (lk_jinja_node){.kind = NODE_COMPARE, .left = *out, .list = links}, out)
                 : LK_OK;
}

static lk_status parse_logic(lk_jinja_parser *p, lk_jinja_kind kind,
                             lk_jinja_parse_fn *parse_operand, lk_jinja_node **out)
{
    LK_TRY(parse_operand(p, out));
    while (lk_jinja_accept(p, kind == NODE_AND ? "and" : "or")) {
        lk_jinja_node node = {.kind = (uint8_t)kind, .left = *out};
        LK_TRY(parse_operand(p, &node.right));
        LK_TRY(lk_jinja_make(p, node, out));
    }
    return LK_OK;
}

static lk_status parse_and(lk_jinja_parser *p, lk_jinja_node **out)
{
    return parse_logic(p, NODE_AND, parse_not, out);
}

lk_status lk_jinja_parse_or(lk_jinja_parser *p, lk_jinja_node **out)
{
    return parse_logic(p, NODE_OR, parse_and, out);
}

lk_status lk_jinja_parse_expression(lk_jinja_parser *p, lk_jinja_node **out)
{
    LK_TRY(lk_jinja_nest(p));
    LK_TRY(lk_jinja_parse_or(p, out));
    while (lk_jinja_accept(p, "if")) {
        lk_jinja_node node = {.kind = NODE_CONDITIONAL, .left = *out};
        LK_TRY(lk_jinja_parse_or(p, &node.test));
        if (lk_jinja_accept(p, "else"))
            LK_TRY(lk_jinja_parse_expression(p, &node.right));
        LK_TRY(lk_jinja_make(p, node, out));
    }
    p->nesting--;
    return LK_OK;
}
/* NOLINTEND(misc-no-recursion) */
