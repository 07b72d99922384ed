/* lk_guard_from_tools(): the frame of a call as NFA nodes, around a rule for each tool's schema. */
#include "grammar/schema.h"
#include "grammar/text_guard.h"

#define MAX_GAP 4 /* bytes of white space beside a tag or between calls: two line breaks */

typedef struct builder {
    lk_build json; /* for white space within the frame */
    lk_nfa *nfa;
    const lk_tool_guard_params *p;
    size_t steps;
} builder;

static lk_node text(const builder *b, const char *string, lk_node next)
{
    return lk_nfa_text(b->nfa, string, strlen(string), next);
}

static lk_node quoted(builder *b, const char *string, lk_node next)
{
    return text(b, "\"", text(b, string, text(b, "\"", lk_build_spaces(&b->json, next))));
}

static lk_node gap(const builder *b, lk_node next)
{
    lk_node entry = next;
    for (size_t i = 0; i < MAX_GAP; i++) {
        const lk_node after = entry;
        entry = next;
        for (const char *blank = " \t\r\n"; *blank; blank++)
            entry = lk_nfa_either(b->nfa, entry, lk_nfa_text(b->nfa, blank, 1, after));
    }
    return entry;
}

/* From the colon after "name" to the end of the arguments. */
static lk_node build_members(builder *b, lk_node next)
{
    lk_node names = LK_NFA_DEAD;
    for (const lk_tool *tool = b->p->tools; tool < b->p->tools + b->p->tool_count; tool++) {
        const lk_node rule =
            lk_schema_rule(b->nfa, tool->parameters, (lk_value_rules){LK_JSON_OBJECT, NULL},
                           b->json.params, &b->steps);
        if (b->nfa->status == LK_OK && rule == LK_NFA_DEAD)
            b->nfa->status = lk_fail(LK_ERR_EMPTY, "no JSON object fits its parameters");
        if (b->nfa->status != LK_OK) {
            lk_set_error("tool \"%.100s\": %s", tool->name, lk_last_error());
            return LK_NFA_DEAD;
        }
        const lk_node value = lk_build_mark(&b->json, ':', lk_nfa_call(b->nfa, rule, next));
        const lk_node rest = lk_build_mark(&b->json, ',', quoted(b, b->p->arguments_key, value));
        names = lk_nfa_either(b->nfa, names, quoted(b, tool->name, rest));
    }
    return lk_build_mark(&b->json, ':', names);
}

/* Without tags, only its keys tell a call from an answer. */
static lk_node build_answer(builder *b)
{
    const lk_tool_guard_params *p = b->p;
    json_t *keys = json_object();
    lk_node rule = LK_NFA_DEAD;
    if (b->nfa->status == LK_OK && (b->nfa->status = lk_json_add_key(keys, "name")) == LK_OK &&
        (b->nfa->status = lk_json_add_key(keys, p->arguments_key)) == LK_OK)
        rule = lk_schema_rule(b->nfa, p->answer,
                              (lk_value_rules){LK_JSON_ANY, p->open_tag ? NULL : keys},
                              b->json.params, &b->steps);
    json_decref(keys);
    if (b->nfa->status == LK_OK && rule == LK_NFA_DEAD)
        b->nfa->status = lk_fail(LK_ERR_EMPTY,
                                 "the answer's schema allows no value, or its objects need the "
                                 "keys of a call, \"name\" and \"%.100s\"",
                                 p->arguments_key);
    return rule;
}

static lk_node build(builder *b)
{
    const lk_tool_guard_params *p = b->p;
    const lk_node again = lk_nfa_hole(b->nfa);
    lk_node end = p->flags & LK_TOOLS_PARALLEL ? gap(b, again) : LK_NFA_MATCH;
    if (p->close_tag)
        end = gap(b, text(b, p->close_tag, end));
    const lk_node members = build_members(b, lk_build_spaces(&b->json, text(b, "}", end)));
    const lk_node object = lk_build_mark(&b->json, '{', quoted(b, "name", members));
    const lk_node call = p->open_tag ? text(b, p->open_tag, gap(b, object)) : object;
    lk_nfa_patch(b->nfa, again, lk_nfa_either(b->nfa, LK_NFA_MATCH, call));
    if (p->flags & LK_TOOLS_TRIGGERED)
        return p->open_tag ? object : members;
    return p->answer.data ? lk_nfa_either(b->nfa, call, build_answer(b)) : call;
}

/* ---- Checks ---- */

static lk_status check_name(const char *what, const char *name)
{
    size_t size = 0;
    while (name && name[size] > ' ' && name[size] < 0x7f && !strchr("\"\\", name[size]))
        size++;
    if (size && !name[size])
        return LK_OK;
    return lk_fail(LK_ERR_ARGUMENT,
                   "%s is \"%.100s\"; expected ASCII without spaces, quotes or backslashes", what,
                   name ? name : "");
}

/* The JSON reader passes over a tag by its angle brackets. */
static lk_status check_tag(const char *what, const char *tag)
{
    if (!tag || (*tag == '<' && strcmp(tag + strcspn(tag, "{>"), ">") == 0))
        return LK_OK;
    return lk_fail(LK_ERR_ARGUMENT, "%s is \"%.100s\"; expected a tag such as <tool_call>", what,
                   tag);
}

static lk_status check(const lk_tool_guard_params *p)
{
    if (p->flags & ~(uint64_t)(LK_TOOLS_PARALLEL | LK_TOOLS_TRIGGERED))
        return lk_fail(LK_ERR_ARGUMENT, "flags has bits that this version does not know");
    LK_TRY(lk_check_count("tool_count", p->tool_count, LK_MAX_TOOLS));
    LK_TRY(LK_NEED(p->tools));
    for (const lk_tool *tool = p->tools; tool < p->tools + p->tool_count; tool++) {
        LK_TRY(check_name("a tool's name", tool->name));
        LK_TRY(LK_NEED(tool->parameters.data));
        for (const lk_tool *earlier = p->tools; earlier < tool; earlier++)
            if (strcmp(earlier->name, tool->name) == 0)
                return lk_fail(LK_ERR_ARGUMENT, "two tools are named \"%.100s\"", tool->name);
    }
    if (p->answer.data && p->flags & LK_TOOLS_TRIGGERED)
        return lk_fail(LK_ERR_ARGUMENT, "an answer cannot follow a trigger");
    LK_TRY(check_name("arguments_key", p->arguments_key));
    LK_TRY(check_tag("open_tag", p->open_tag));
    return check_tag("close_tag", p->close_tag);
}

lk_status lk_guard_from_tools(const lk_vocabulary *vocabulary, const lk_tool_guard_params *given,
                              const lk_text_guard_params *params, lk_guard **guard)
{
    lk_text_guard_params own;
    lk_tool_guard_params p = LK_TOOL_GUARD_PARAMS_INIT;
    LK_TRY(lk_text_guard_begin(vocabulary, params, &own, guard));
    LK_TRY(lk_adopt(&p, given, "lk_tool_guard_params"));
    LK_TRY(check(&p));
    lk_nfa nfa;
    lk_nfa_init(&nfa);
    builder b = {{.logic = &(lk_logic){.nfa = &nfa}, .nfa = &nfa, .params = &own}, &nfa, &p, 0};
    const lk_node first = build(&b);
    return lk_guard_from_nfa(vocabulary, &nfa, first, LK_TEXT_JSON, &own, guard);
}
