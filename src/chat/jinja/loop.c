/* `for`, and its variable `loop`. A loop's `if` is evaluated as late as Jinja does it, since it may
 * read what the body has set. */
#include "chat/jinja/evaluate.h"

typedef struct lk_jinja_loop {
    lk_jinja_value items; /* those known to take part */
    size_t index;         /* of the current one */

    const lk_jinja_node *filter; /* the scope of the `if`, or NULL */
    lk_jinja_frame *filter_frame;
    lk_jinja_value candidates;
    size_t tested;
    bool is_testing;

    lk_jinja_frame *frame; /* of the body */
    uint32_t slot_count;   /* that it has room for */
    struct lk_jinja_loop *next_spare;
} lk_jinja_loop;

static lk_status test_next(lk_jinja_run *run, lk_jinja_loop *loop)
{
    if (loop->is_testing)
        return lk_jinja_error(run, "a loop's test looks ahead in that loop");
    const lk_jinja_value item = lk_jinja_at(loop->candidates, loop->tested++);
    lk_jinja_value truth;
    loop->is_testing = true;
    LK_TRY(lk_jinja_assign(run, loop->filter_frame, loop->filter->list, item));
    LK_TRY(lk_jinja_evaluate(run, loop->filter_frame, loop->filter->test, &truth));
    loop->is_testing = false;
    return lk_jinja_is_true(truth) ? lk_jinja_push(run, &loop->items, item) : LK_OK;
}

/* Finds the items up to `index`, if there are that many. */
static lk_status look_ahead(lk_jinja_run *run, lk_jinja_loop *loop, size_t index)
{
    while (loop->items.size <= index && loop->tested < loop->candidates.size)
        LK_TRY(test_next(run, loop));
    return LK_OK;
}

/* Some templates go through all messages for each one. With the storage of finished loops used
 * again, their memory still grows only with the conversation. */
static lk_status create_loop(lk_jinja_run *run, lk_jinja_frame *frame, const lk_jinja_node *node,
                             lk_jinja_loop **out)
{
    lk_jinja_loop loop = {.items = lk_jinja_of(JINJA_LIST), .filter = node->test};
    if ((*out = run->spare_loops)) {
        run->spare_loops = (*out)->next_spare;
        loop.frame = (*out)->frame;
        loop.slot_count = (*out)->slot_count;
    } else {
        LK_TRY(lk_jinja_take(run, 1, sizeof loop, out));
    }
    if (!loop.frame || loop.slot_count < node->body->symbol_count) {
        LK_TRY(lk_jinja_frame_create(run, node->body, frame, &loop.frame));
        loop.slot_count = node->body->symbol_count;
    }
    loop.frame->outer = frame;
    **out = loop;
    return LK_OK;
}

static lk_status start_loop(lk_jinja_run *run, lk_jinja_frame *frame, const lk_jinja_node *node,
                            lk_jinja_loop *loop)
{
    lk_jinja_value subject;
    LK_TRY(lk_jinja_evaluate(run, frame, node->right, &subject));
    LK_TRY(lk_jinja_iterate(run, subject, node->test ? &loop->candidates : &loop->items));
    if (node->test)
        LK_TRY(lk_jinja_frame_create(run, node->test, frame, &loop->filter_frame));
    return look_ahead(run, loop, 0);
}

lk_status lk_jinja_execute_for(lk_jinja_run *run, lk_jinja_frame *frame, const lk_jinja_node *node,
                               lk_jinja_output *output)
{
    const lk_jinja_node *scope = node->body;
    lk_jinja_value self = lk_jinja_of(JINJA_LOOP);
    const uint64_t kept_values = run->kept_values;
    LK_TRY(create_loop(run, frame, node, &self.loop));
    LK_TRY(start_loop(run, frame, node, self.loop));
    lk_jinja_frame *inner = self.loop->frame;
    bool has_finished_one = false; /* unlike Python's else, Jinja's runs unless a turn has ended */
    for (size_t index = 0; index < self.loop->items.size; index++) {
        self.loop->index = index;
        LK_TRY(lk_jinja_frame_reset(run, scope, inner));
        LK_TRY(lk_jinja_assign(run, inner, scope->list, self));
        LK_TRY(
            lk_jinja_assign(run, inner, scope->list->next, lk_jinja_at(self.loop->items, index)));
        LK_TRY(lk_jinja_execute(run, inner, scope->body, output));
        const lk_jinja_flow flow = output->flow;
        output->flow = JINJA_ONWARD;
        has_finished_one |= flow == JINJA_ONWARD;
        if (flow == JINJA_BREAK)
            break;
        LK_TRY(look_ahead(run, self.loop, index + 1));
    }
    if (run->kept_values == kept_values) {
        self.loop->next_spare = run->spare_loops;
        run->spare_loops = self.loop;
    }
    return node->otherwise && !has_finished_one
               ? lk_jinja_execute_scope(run, frame, node->otherwise, output)
               : LK_OK;
}

size_t lk_jinja_loop_index(const lk_jinja_loop *loop)
{
    return loop->index;
}

lk_status lk_jinja_loop_attribute(lk_jinja_run *run, lk_jinja_loop *loop, lk_span name,
                                  lk_jinja_value *out)
{
    /* In the order of how far they look ahead. */
    enum {
        INDEX0,
        INDEX,
        FIRST,
        PREVITEM,
        DEPTH0,
        DEPTH,
        LAST,
        NEXTITEM,
        LENGTH,
        REVINDEX,
        REVINDEX0,
        NONE
    };
    static const char *const names[NONE] = {"index0", "index",    "first",    "previtem",
                                            "depth0", "depth",    "last",     "nextitem",
                                            "length", "revindex", "revindex0"};
    int which = name.size ? 0 : NONE;
    while (which < NONE &&
           (*names[which] != *name.data || !lk_span_equals(name, lk_span_of(names[which]))))
        which++;
    const size_t index = loop->index;
    if (which >= LAST && which < NONE)
        LK_TRY(look_ahead(run, loop, which >= LENGTH ? SIZE_MAX : index + 1));
    const size_t count = loop->items.size;
    const size_t numbers[NONE] = {
        [INDEX0] = index, [INDEX] = index + 1,        [DEPTH] = 1,
        [LENGTH] = count, [REVINDEX] = count - index, [REVINDEX0] = count - index - 1};
    const size_t neighbour = which == PREVITEM ? index - 1 : index + 1;
    if (which == NONE)
        *out = lk_jinja_of(JINJA_ABSENT);
    else if (which == FIRST || which == LAST)
        *out = lk_jinja_boolean(index == (which == FIRST ? 0 : count - 1));
    else if (which == PREVITEM || which == NEXTITEM)
        *out = neighbour < count ? lk_jinja_at(loop->items, neighbour) : lk_jinja_undefined(name);
    else
        *out = lk_jinja_integer((int64_t)numbers[which], false);
    return LK_OK;
}
