/* Expressions. */
#include "chat/jinja/evaluate.h"

/* NOLINTBEGIN(misc-no-recursion): JINJA_MAX_DEPTH deep at the most */

static lk_status evaluate_all(lk_jinja_run *run, lk_jinja_frame *frame, const lk_jinja_node *node,
                              lk_jinja_value *values)
{
    for (const lk_jinja_node *item = node->list; item; item = item->next)
        LK_TRY(lk_jinja_evaluate(run, frame, item->kind == NODE_ARGUMENT ? item->left : item,
                                 values++));
    return LK_OK;
}

static lk_status evaluate_collection(lk_jinja_run *run, lk_jinja_frame *frame,
                                     const lk_jinja_node *node, lk_jinja_value *out)
{
    lk_jinja_value *items;
    LK_TRY(lk_jinja_take(run, node->count, sizeof *items, &items));
    LK_TRY(evaluate_all(run, frame, node, items));
    if (node->kind != NODE_DICT) {
        *out = lk_jinja_sequence(node->kind == NODE_LIST ? JINJA_LIST : JINJA_TUPLE, items,
                                 node->count);
        return LK_OK;
    }
    LK_TRY(lk_jinja_dict_create(run, JINJA_DICT, node->count / 2, out));
    for (size_t i = 0; i < node->count; i += 2)
        LK_TRY(lk_jinja_dict_set(run, out->dict, items[i], items[i + 1]));
    return LK_OK;
}

/* Calls a macro or function with the node's arguments. */
static lk_status call(lk_jinja_run *run, lk_jinja_frame *frame, const lk_jinja_node *node,
                      lk_jinja_value callee, lk_jinja_value *out)
{
    lk_jinja_value few[JINJA_MAX_PARAMETERS], *values = few;
    if (node->count > LK_COUNT(few))
        LK_TRY(lk_jinja_take(run, node->count, sizeof *values, &values));
    LK_TRY(evaluate_all(run, frame, node, values));
    lk_jinja_arguments arguments = {.values = values, .named = node->list};
    for (; arguments.named && arguments.named->kind != NODE_ARGUMENT; arguments.count++)
        arguments.named = arguments.named->next;
    if (callee.type == JINJA_MACRO)
        return lk_jinja_call_macro(run, callee, &arguments, out);
    if (callee.type != JINJA_FUNCTION)
        return lk_jinja_wrong_type(run, "a call", callee);
    if (!callee.builtin)
        return lk_jinja_refuse(run, "the function \"%.*s\"", LK_QUOTE(lk_jinja_span(*callee.self)));
    return lk_jinja_invoke(run, callee.builtin,
                           callee.self ? *callee.self : lk_jinja_of(JINJA_ABSENT), &arguments, out);
}

static lk_jinja_value bound(const lk_jinja_builtin *builtin, const lk_jinja_value *self)
{
    return (lk_jinja_value){.type = JINJA_FUNCTION, .builtin = builtin, .self = self};
}

static lk_status apply_filter(lk_jinja_run *run, lk_jinja_frame *frame, const lk_jinja_node *node,
                              lk_jinja_value subject, lk_jinja_value *out)
{
    if (!node->builtin)
        return lk_jinja_refuse(run, JINJA_UNKNOWN_FILTER, LK_QUOTE(lk_jinja_span(node->value)));
    return call(run, frame, node, bound(node->builtin, &subject), out);
}

/* Applies a chain of filters whose innermost takes *value. */
static lk_status apply_filters(lk_jinja_run *run, lk_jinja_frame *frame, const lk_jinja_node *node,
                               lk_jinja_value *value)
{
    if (!node)
        return LK_OK;
    LK_TRY(lk_jinja_enter(run));
    LK_TRY(apply_filters(run, frame, node->left, value));
    return lk_jinja_leave(run, apply_filter(run, frame, node, *value, value));
}

static lk_status evaluate_capture(lk_jinja_run *run, lk_jinja_frame *frame,
                                  const lk_jinja_node *node, lk_jinja_value *out)
{
    lk_jinja_output output = {.text = JINJA_TEXT("")};
    LK_TRY(lk_jinja_execute_scope(run, frame, node->body, &output));
    *out = output.text;
    return apply_filters(run, frame, node->left, out);
}

/* A method that is called at once needs no lasting copy of its object. */
static lk_status evaluate_call(lk_jinja_run *run, lk_jinja_frame *frame, const lk_jinja_node *node,
                               lk_jinja_value *out)
{
    const lk_jinja_node *left = node->left;
    lk_jinja_value self, callee;
    if (left->kind != NODE_ATTRIBUTE) {
        LK_TRY(lk_jinja_evaluate(run, frame, left, &callee));
        return call(run, frame, node, callee, out);
    }
    LK_TRY(lk_jinja_evaluate(run, frame, left->left, &self));
    callee = bound(lk_jinja_find_method(self, lk_jinja_span(left->value)), &self);
    if (!callee.builtin)
        LK_TRY(lk_jinja_get_attribute(run, self, left->value, &callee));
    return call(run, frame, node, callee, out);
}

/* a < b < c means a < b and b < c. */
static lk_status compare_chain(lk_jinja_run *run, lk_jinja_frame *frame, const lk_jinja_node *link,
                               lk_jinja_value left, lk_jinja_value *out)
{
    bool holds = true;
    for (lk_jinja_value right; link && holds; link = link->next, left = right) {
        LK_TRY(lk_jinja_evaluate(run, frame, link->right, &right));
        LK_TRY(lk_jinja_compare(run, link->operation, left, right, &holds));
    }
    *out = lk_jinja_boolean(holds);
    return LK_OK;
}

static lk_status evaluate_slice(lk_jinja_run *run, lk_jinja_frame *frame, const lk_jinja_node *node,
                                lk_jinja_value whole, lk_jinja_value *out)
{
    lk_jinja_value bounds[3];
    LK_TRY(evaluate_all(run, frame, node, bounds));
    return lk_jinja_slice(run, whole, bounds, out);
}

/* The nodes that start by evaluating their left. */
static lk_status evaluate_operation(lk_jinja_run *run, lk_jinja_frame *frame,
                                    const lk_jinja_node *node, lk_jinja_value *out)
{
    lk_jinja_value left, right;
    LK_TRY(lk_jinja_evaluate(run, frame, node->left, &left));
    switch (node->kind) {
    case NODE_ATTRIBUTE:
        return lk_jinja_get_attribute(run, left, node->value, out);
    case NODE_SLICE:
        return evaluate_slice(run, frame, node, left, out);
    case NODE_FILTER:
        return apply_filter(run, frame, node, left, out);
    case NODE_NOT:
        *out = lk_jinja_boolean(!lk_jinja_is_true(left));
        return LK_OK;
    case NODE_SIGN:
        return lk_jinja_sign(run, node->operation, left, out);
    case NODE_AND:
    case NODE_OR:
        *out = left;
        return lk_jinja_is_true(left) == (node->kind == NODE_OR)
                   ? LK_OK
                   : lk_jinja_evaluate(run, frame, node->right, out);
    case NODE_COMPARE:
        return compare_chain(run, frame, node->list, left, out);
    default:
        LK_TRY(lk_jinja_evaluate(run, frame, node->right, &right));
        return node->kind == NODE_ITEM ? lk_jinja_get_item(run, left, right, out)
                                       : lk_jinja_operate(run, node->operation, left, right, out);
    }
}

static lk_status evaluate_compound(lk_jinja_run *run, lk_jinja_frame *frame,
                                   const lk_jinja_node *node, lk_jinja_value *out)
{
    switch (node->kind) {
    case NODE_LIST:
    case NODE_TUPLE:
    case NODE_DICT:
        return evaluate_collection(run, frame, node, out);
    case NODE_CALL:
        return evaluate_call(run, frame, node, out);
    case NODE_CAPTURE:
        return evaluate_capture(run, frame, node, out);
    case NODE_CONDITIONAL:
        LK_TRY(lk_jinja_evaluate(run, frame, node->test, out));
        node = lk_jinja_is_true(*out) ? node->left : node->right;
        *out = lk_jinja_undefined(LK_SPAN(""));
        return node ? lk_jinja_evaluate(run, frame, node, out) : LK_OK;
    default:
        return evaluate_operation(run, frame, node, out);
    }
}

lk_status lk_jinja_evaluate(lk_jinja_run *run, lk_jinja_frame *frame, const lk_jinja_node *node,
                            lk_jinja_value *out)
{
    if (node->kind == NODE_CONSTANT || node->kind == NODE_NAME) {
        *out = node->kind == NODE_NAME ? *lk_jinja_variable(frame, node->place) : node->value;
        return lk_jinja_spend(run, 1);
    }
    run->line = node->line;
    LK_TRY(lk_jinja_enter(run));
    return lk_jinja_leave(run, evaluate_compound(run, frame, node, out));
}
/* NOLINTEND(misc-no-recursion) */
