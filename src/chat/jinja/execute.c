/* Statements, frames and macros. */
#include "chat/jinja/evaluate.h"

#include "chat/jinja/text.h"

lk_status lk_jinja_frame_create(lk_jinja_run *run, const lk_jinja_node *scope,
                                lk_jinja_frame *outer, lk_jinja_frame **frame)
{
    LK_TRY(lk_jinja_take(run, 1, sizeof **frame + scope->symbol_count * sizeof(lk_jinja_value),
                         frame));
    (*frame)->outer = outer;
    return lk_jinja_frame_reset(run, scope, *frame);
}

lk_status lk_jinja_frame_reset(lk_jinja_run *run, const lk_jinja_node *scope, lk_jinja_frame *frame)
{
    for (const lk_jinja_symbol *symbol = scope->symbols; symbol; symbol = symbol->next)
        frame->slots[symbol->slot] = symbol->inherits ? *lk_jinja_variable(frame, symbol->outer)
                                                      : lk_jinja_undefined(symbol->name);
    return lk_jinja_spend(run, 1 + scope->symbol_count / 4);
}

/* NOLINTBEGIN(misc-no-recursion): JINJA_MAX_DEPTH deep at the most */
lk_status lk_jinja_assign(lk_jinja_run *run, lk_jinja_frame *frame, const lk_jinja_node *target,
                          lk_jinja_value value)
{
    if (target->kind == NODE_NAME) {
        *lk_jinja_variable(frame, target->place) = value;
        return lk_jinja_spend(run, 1);
    }
    if (target->kind == NODE_ATTRIBUTE) {
        const lk_jinja_value owner = *lk_jinja_variable(frame, target->left->place);
        run->kept_values += value.type > JINJA_STRING;
        return owner.type == JINJA_NAMESPACE
                   ? lk_jinja_dict_set(run, owner.dict, target->value, value)
                   : lk_jinja_wrong_type(run, "setting an attribute", owner);
    }
    LK_TRY(lk_jinja_iterate(run, value, &value));
    if (value.size != target->count)
        return lk_jinja_error(run, "%u values cannot be given to %u names", value.size,
                              target->count);
    size_t index = 0;
    for (const lk_jinja_node *item = target->list; item; item = item->next)
        LK_TRY(lk_jinja_assign(run, frame, item, lk_jinja_at(value, index++)));
    return LK_OK;
}

static lk_status execute_if(lk_jinja_run *run, lk_jinja_frame *frame, const lk_jinja_node *branch,
                            lk_jinja_output *output)
{
    for (lk_jinja_value truth; branch && branch->test; branch = branch->next) {
        LK_TRY(lk_jinja_evaluate(run, frame, branch->test, &truth));
        if (lk_jinja_is_true(truth))
            break;
    }
    return branch ? lk_jinja_execute(run, frame, branch->body, output) : LK_OK;
}

static lk_status execute_one(lk_jinja_run *run, lk_jinja_frame *frame, const lk_jinja_node *node,
                             lk_jinja_output *output)
{
    lk_jinja_value value;
    run->line = node->line;
    switch (node->kind) {
    case NODE_PRINT:
        LK_TRY(lk_jinja_evaluate(run, frame, node->left, &value));
        return lk_jinja_print(run, &output->text, value);
    case NODE_IF:
        return execute_if(run, frame, node->list, output);
    case NODE_FOR:
        return lk_jinja_execute_for(run, frame, node, output);
    case NODE_SET:
        LK_TRY(lk_jinja_evaluate(run, frame, node->right, &value));
        return lk_jinja_assign(run, frame, node->left, value);
    case NODE_MACRO:
        value = (lk_jinja_value){.type = JINJA_MACRO, .macro = node, .closure = frame};
        return lk_jinja_assign(run, frame, node->left, value);
    default:
        output->flow = node->kind == NODE_BREAK ? JINJA_BREAK : JINJA_CONTINUE;
        return LK_OK;
    }
}

lk_status lk_jinja_execute(lk_jinja_run *run, lk_jinja_frame *frame, const lk_jinja_node *body,
                           lk_jinja_output *output)
{
    LK_TRY(lk_jinja_enter(run));
    for (; body && output->flow == JINJA_ONWARD; body = body->next)
        LK_TRY(execute_one(run, frame, body, output));
    return lk_jinja_leave(run, LK_OK);
}
/* NOLINTEND(misc-no-recursion) */

lk_status lk_jinja_execute_scope(lk_jinja_run *run, lk_jinja_frame *outer,
                                 const lk_jinja_node *scope, lk_jinja_output *output)
{
    lk_jinja_frame *frame;
    LK_TRY(lk_jinja_frame_create(run, scope, outer, &frame));
    return lk_jinja_execute(run, frame, scope->body, output);
}

static lk_status pass_arguments(lk_jinja_run *run, const lk_jinja_node *macro,
                                const lk_jinja_arguments *arguments, lk_jinja_frame *frame)
{
    const size_t given = lk_jinja_argument_count(arguments);
    size_t index = 0, used = 0;
    for (const lk_jinja_node *p = macro->body->list; p; p = p->next, index++) {
        const lk_span name = lk_jinja_span(p->left->value);
        const lk_jinja_value *value = lk_jinja_find_argument(arguments, index, name);
        *lk_jinja_variable(frame, p->left->place) = value ? *value : lk_jinja_undefined(name);
        used += value != NULL;
        LK_TRY(lk_jinja_spend(run, 1 + given));
    }
    if (used < given)
        return lk_jinja_error(run, "the macro \"%.*s\" does not take these arguments",
                              LK_QUOTE(lk_jinja_span(macro->left->value)));
    return LK_OK;
}

lk_status lk_jinja_call_macro(lk_jinja_run *run, lk_jinja_value macro,
                              const lk_jinja_arguments *arguments, lk_jinja_value *out)
{
    const lk_jinja_node *scope = macro.macro->body;
    const uint32_t line = run->line;
    lk_jinja_frame *frame;
    LK_TRY(lk_jinja_frame_create(run, scope, macro.closure, &frame));
    LK_TRY(pass_arguments(run, macro.macro, arguments, frame));
    size_t index = 0;
    /* The defaults come last, as they may read the other parameters. */
    for (const lk_jinja_node *p = scope->list; p; p = p->next, index++) {
        if (p->right && !lk_jinja_find_argument(arguments, index, lk_jinja_span(p->left->value))) {
            LK_TRY(lk_jinja_evaluate(run, frame, p->right, out));
            LK_TRY(lk_jinja_assign(run, frame, p->left, *out));
        }
    }
    lk_jinja_output output = {.text = JINJA_TEXT("")};
    LK_TRY(lk_jinja_execute(run, frame, scope->body, &output));
    *out = output.text;
    run->line = line;
    return LK_OK;
}
