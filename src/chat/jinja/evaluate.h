/* The interpreter, which walks the syntax tree. */
#ifndef LK_CHAT_JINJA_EVALUATE_H
#define LK_CHAT_JINJA_EVALUATE_H

#include "chat/jinja/builtins.h"
#include "chat/jinja/syntax.h"

/* The variables of a scope. */
typedef struct lk_jinja_frame {
    struct lk_jinja_frame *outer;
    lk_jinja_value slots[];
} lk_jinja_frame;

static inline lk_jinja_value *lk_jinja_variable(lk_jinja_frame *frame, lk_jinja_place place)
{
    for (uint32_t i = 0; i < place.hops; i++)
        frame = frame->outer;
    return &frame->slots[place.slot];
}

typedef enum lk_jinja_flow { JINJA_ONWARD, JINJA_BREAK, JINJA_CONTINUE } lk_jinja_flow;

/* What statements have printed, and how they ended. */
typedef struct lk_jinja_output {
    lk_jinja_value text;
    lk_jinja_flow flow;
} lk_jinja_output;

/* evaluate.c */

lk_status lk_jinja_evaluate(lk_jinja_run *run, lk_jinja_frame *frame, const lk_jinja_node *node,
                            lk_jinja_value *out);

/* execute.c */

lk_status lk_jinja_frame_create(lk_jinja_run *run, const lk_jinja_node *scope,
                                lk_jinja_frame *outer, lk_jinja_frame **frame);

/* Gives the variables their first values again. */
lk_status lk_jinja_frame_reset(lk_jinja_run *run, const lk_jinja_node *scope,
                               lk_jinja_frame *frame);

lk_status lk_jinja_assign(lk_jinja_run *run, lk_jinja_frame *frame, const lk_jinja_node *target,
                          lk_jinja_value value);
lk_status lk_jinja_execute(lk_jinja_run *run, lk_jinja_frame *frame, const lk_jinja_node *body,
                           lk_jinja_output *output);

/* Runs a scope that has no parameters. */
lk_status lk_jinja_execute_scope(lk_jinja_run *run, lk_jinja_frame *outer,
                                 const lk_jinja_node *scope, lk_jinja_output *output);

lk_status lk_jinja_call_macro(lk_jinja_run *run, lk_jinja_value macro,
                              const lk_jinja_arguments *arguments, lk_jinja_value *out);

/* loop.c */

lk_status lk_jinja_execute_for(lk_jinja_run *run, lk_jinja_frame *frame, const lk_jinja_node *node,
                               lk_jinja_output *output);

#endif
