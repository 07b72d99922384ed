#include "grammar/schema.h"

#include "base/float_mode.h"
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

static int requires_all(lk_formula *f, const json_t *names)
{
    int all = 1;
    const char *name;
    json_t *unused;
    json_object_foreach ((json_t *)names, name, unused) {
        int found = 0;
        lk_formula *atom;
        EACH_CONJUNCT (atom, f)
            found |= lk_asserts(atom, LK_ASSERT_REQUIRED) && json_object_get(atom->is.json, name);
        all &= found;
    }
    return all;
}

static lk_formula *narrow(lk_logic *l, lk_formula *f, const json_t *not_with)
{
    if (!not_with)
        return f;
    if (requires_all(f, not_with)) /* so that its objects are not left out in silence */
        return l->never;
    lk_formula *others = lk_types(l, LK_JSON_ANY & ~(unsigned)LK_JSON_OBJECT);
    return lk_both(l, f, lk_either(l, others, lk_names_formula(l, not_with, LK_FAILS)));
}

/* Fills the logic's tree. */
static lk_node compile(lk_logic *logic, lk_schema_tree *tree, lk_text schema, lk_value_rules rules,
                       const lk_text_guard_params *params)
{
    lk_node start = LK_NFA_DEAD;
    if (logic->nfa->status != LK_OK)
        return start;
    const lk_float_mode mode = lk_float_mode_enter();
    if (lk_check(logic, lk_schema_tree_read(tree, schema)) &&
        lk_check(logic, lk_logic_init(logic))) {
        lk_formula *root = lk_translate(logic, tree->parts, LK_HOLDS, 0);
        start = lk_build_root(logic, narrow(logic, root, rules.not_with), rules.types, params);
    }
    lk_float_mode_leave(mode);
    if (logic->nfa->status == LK_ERR_LIMIT && !logic->is_explained)
        (void)too_large(logic);
    return start;
}

lk_node lk_schema_rule(lk_nfa *nfa, lk_text schema, lk_value_rules rules,
                       const lk_text_guard_params *params, size_t *steps)
{
    lk_schema_tree tree = {0};
    lk_logic logic = {.tree = &tree, .max_depth = params->max_depth, .nfa = nfa, .steps = *steps};
    const lk_node rule = compile(&logic, &tree, schema, rules, params);
    *steps = logic.steps;
    lk_logic_free(&logic);
    lk_schema_tree_free(&tree);
    return rule;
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
    const lk_node start = compile(&logic, &tree, schema, (lk_value_rules){LK_JSON_ANY, NULL}, &own);
    lk_status status = lk_guard_from_nfa(vocabulary, &nfa, start, LK_TEXT_JSON, &own, guard);
    if (status == LK_ERR_EMPTY)
        status = explain_empty(&logic);
    lk_logic_free(&logic);
    lk_schema_tree_free(&tree);
    return status;
}
