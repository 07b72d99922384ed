#include "base/float_mode.h"
#include "grammar/json_schema/build.h"
#include "grammar/text_guard.h"

#include <stdio.h>

static lk_status too_large(const lk_logic *logic)
{
    return lk_fail(LK_ERR_LIMIT,
                   "the schema is too large to compile; lower %sthe number of alternatives that it "
                   "combines%s",
                   logic->max_depth != LK_JSON_DEPTH_ANY ? "max_depth or leave it out, or lower "
                                                         : "",
                   logic->negator ? ", or write anyOf in place of oneOf" : "");
}

/* Adds to the automaton's message what may have narrowed the schema to nothing. */
static lk_status explain_empty(const lk_logic *logic)
{
    char cause[LK_MESSAGE_SIZE];
    (void)snprintf(cause, sizeof cause, "%s", lk_last_error());
    const char *depth = logic->met_depth ? " within max_depth" : "";
    if (!logic->negator)
        return lk_fail(LK_ERR_EMPTY, "%s%s", cause, depth);
    return lk_fail_at(&logic->tree->document, logic->negator->json, LK_ERR_EMPTY,
                      "%s%s; to fail a schema, as oneOf, not and if need, a value has to break a "
                      "keyword of its draft other than format, by a declared key",
                      cause, depth);
}

lk_status lk_guard_from_schema(const lk_vocabulary *vocabulary, lk_text schema,
                               const lk_text_guard_params *params, lk_guard **guard)
{
    lk_text_guard_params own;
    LK_TRY(lk_text_guard_begin(vocabulary, params, &own, guard));
    if (schema.size)
        LK_TRY(LK_NEED(schema.data));

    lk_schema_tree tree = {0};
    lk_nfa nfa;
    lk_nfa_init(&nfa);
    lk_logic logic = {.tree = &tree, .max_depth = own.max_depth, .nfa = &nfa};
    lk_node start = LK_NFA_DEAD;
    const lk_float_mode mode = lk_float_mode_enter();
    if (nfa.status == LK_OK && lk_check(&logic, lk_schema_tree_read(&tree, schema)) &&
        lk_check(&logic, lk_logic_init(&logic)))
        start = lk_build_root(&logic, &own);
    lk_float_mode_leave(mode);
    if (nfa.status == LK_ERR_LIMIT && !logic.is_explained)
        (void)too_large(&logic);
    lk_status status = lk_guard_from_nfa(vocabulary, &nfa, start, LK_TEXT_JSON, &own, guard);
    if (status == LK_ERR_EMPTY)
        status = explain_empty(&logic);
    lk_logic_free(&logic);
    lk_schema_tree_free(&tree);
    return status;
}
