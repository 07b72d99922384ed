/* The table of rules, and the split of a rule's formula into types and cases. */
#include "grammar/json_schema/build.h"

#define RULE_STEPS 100

/* The branches of an object's union get their own order of names, until there are so many copies of
 * what stands beside the union. Derivatives then enforce the further ones. */
#define MAX_COPIES 16

static lk_node call(lk_build *b, lk_rule rule, lk_node next)
{
    lk_logic *l = b->logic;
    rule.types &=
        rule.formula->some_types | (rule.formula->some_types & LK_JSON_NUMBER ? LK_JSON_NUMBER : 0);
    if (!rule.types || next == LK_NFA_DEAD || !lk_spend(l, 8))
        return LK_NFA_DEAD;
    rule.formula = lk_restrict(l, rule.formula, rule.types);
    if (rule.types < LK_JSON_ARRAY)
        rule.free_depth = 0;
    const uint32_t variant = rule.free_depth << 9 | (uint32_t)rule.is_unique << 8 | rule.types;
    lk_map_entry *entry;
    if (lk_is_never(rule.formula) ||
        !lk_check(l,
                  lk_reserve(&b->rules, &b->rule_capacity, b->rule_ids.count + 1, sizeof rule)) ||
        !lk_check(l, lk_map_add(&b->rule_ids, rule.formula->id, variant, &entry)))
        return LK_NFA_DEAD;
    if (entry->id < 0) {
        rule.entry = lk_nfa_hole(b->nfa);
        entry->id = (int32_t)rule.entry;
        b->rules[entry->index - 1] = rule;
        lk_spend(l, RULE_STEPS);
    }
    return lk_nfa_call(b->nfa, (lk_node)entry->id, next);
}

/* A value that is *free*, of any type and shape, nests up to max_depth. */
lk_node lk_build_value(lk_build *b, lk_formula *f, lk_node next)
{
    lk_rule rule = {f, LK_JSON_ANY, .free_depth = b->rule.free_depth};
    if (b->params->max_depth != LK_JSON_DEPTH_ANY && f->some_types == LK_JSON_ANY &&
        !(f->traits & LK_TRAIT_SHAPES) && rule.free_depth++ >= b->params->max_depth) {
        rule.types &= ~(unsigned)(LK_JSON_ARRAY | LK_JSON_OBJECT);
        b->logic->met_depth = 1;
    }
    return call(b, rule, next);
}

lk_node lk_build_unique(lk_build *b, lk_formula *f, unsigned types, lk_node next)
{
    return call(b, (lk_rule){f, types, .is_unique = 1}, next);
}

static void explain(lk_logic *l, const lk_formula *atom, const char *message)
{
    lk_document_blame(&l->tree->document, (atom->place ? atom->place : l->tree->parts)->json, "%s",
                      message);
    l->is_explained = 1;
}

lk_node lk_build_refuse(lk_build *b, const lk_formula *atom, const char *message)
{
    if (b->nfa->status == LK_OK) {
        b->nfa->status = LK_ERR_UNSUPPORTED;
        explain(b->logic, atom, message);
    }
    return LK_NFA_DEAD;
}

void lk_build_blame(lk_build *b, const lk_formula *atom, const char *message)
{
    if (b->nfa->status == LK_ERR_LIMIT && !b->logic->is_explained)
        explain(b->logic, atom, message);
}

/* A condition or a dependency declares names only where it is met, and a union in
 * several branches. */
static int is_union(const lk_build *b, const lk_formula *f)
{
    size_t declaring = 0;
    EACH_OPERAND (branch, f)
        declaring += ((*branch)->traits & LK_TRAIT_DECLARES) != 0;
    return declaring > (f->traits & LK_TRAIT_NEGATES && f != b->rule.formula);
}

static size_t count_conditions(lk_formula *f)
{
    size_t count = 0;
    lk_formula *part;
    EACH_CONJUNCT (part, f)
        count += part->is.kind == LK_ASSERT_ANY_OF && part->traits & LK_TRAIT_DECLARES;
    return count;
}

/* Whether some branch of a conjunct settles most of the conditions, as when each asks for another
 * value of one property. There are then few cases, while derivatives would have to remember which
 * values the members before that property have ruled out. */
static int settles_others(lk_logic *l, lk_formula *f, size_t index)
{
    const size_t count = count_conditions(f);
    EACH_OPERAND (branch, lk_conjunct(f, index))
        if (count > 2 && (*branch)->traits & LK_TRAIT_DECLARES &&
            count_conditions(lk_prune(l, lk_replace(l, f, index, *branch), LK_JSON_OBJECT)) <=
                count / 2)
            return 1;
    return 0;
}

static lk_node build_case(lk_build *b, lk_formula *f)
{
    switch (b->rule.types) {
    case LK_JSON_STRING:
        return lk_build_string(b, f);
    case LK_JSON_ARRAY:
        return lk_build_array(b, f);
    case LK_JSON_OBJECT:
        return lk_is_void(b->logic, f) ? LK_NFA_DEAD : lk_build_object(b, f);
    default:
        return lk_build_number(b, f);
    }
}

/* Expands the formula to disjunctive normal form, depth first.
 * NOLINTNEXTLINE(misc-no-recursion): `depth` bounds it */
static lk_node build_cases(lk_build *b, lk_formula *f, size_t copies, unsigned depth)
{
    lk_logic *l = b->logic;
    if (b->rule.types >= LK_JSON_ARRAY)
        f = lk_prune(l, f, b->rule.types);
    if (!(f->some_types & b->rule.types) ||
        !lk_spend(l, depth > LK_SCHEMA_MAX_NESTING ? SIZE_MAX : 8 + f->count))
        return LK_NFA_DEAD;
    lk_formula *part;
    EACH_CONJUNCT (part, f) {
        if (part->is.kind != LK_ASSERT_ANY_OF)
            continue;
        size_t more = copies;
        if (b->rule.types == LK_JSON_OBJECT && !settles_others(l, f, part_index)) {
            if (copies > MAX_COPIES || !is_union(b, part))
                continue;
            more = lk_conjunct_count(f) > 1 ? lk_mul(copies, part->count) : copies;
        }
        lk_node entry = LK_NFA_DEAD;
        EACH_OPERAND (branch, part) {
            lk_formula *chosen = lk_replace(l, f, part_index, *branch);
            entry = lk_nfa_either(b->nfa, entry, build_cases(b, chosen, more, depth + 1));
        }
        return entry;
    }
    return build_case(b, f);
}

static lk_node build_word(lk_build *b, unsigned type, const char *word)
{
    if (!(b->rule.types & b->rule.formula->all_types & type))
        return LK_NFA_DEAD;
    return lk_nfa_text(b->nfa, word, strlen(word), LK_NFA_MATCH);
}

/* A rule of several types calls one for each, so that all plain strings, say, share their masks. */
static lk_node build_rule(lk_build *b)
{
    static const unsigned kinds[] = {LK_JSON_NUMBER, LK_JSON_STRING, LK_JSON_ARRAY, LK_JSON_OBJECT};
    lk_node entry = build_word(b, LK_JSON_NULL, "null");
    entry = lk_nfa_either(b->nfa, entry, build_word(b, LK_JSON_TRUE, "true"));
    entry = lk_nfa_either(b->nfa, entry, build_word(b, LK_JSON_FALSE, "false"));
    for (size_t i = 0; i < LK_COUNT(kinds); i++) {
        if (b->rule.types == kinds[i])
            return build_cases(b, b->rule.formula, 1, 0);
        lk_rule one = b->rule;
        one.types &= kinds[i];
        entry = lk_nfa_either(b->nfa, entry, call(b, one, LK_NFA_MATCH));
    }
    return entry;
}

lk_node lk_build_root(lk_logic *l, lk_formula *f, unsigned types,
                      const lk_text_guard_params *params)
{
    lk_build b = {.logic = l, .nfa = l->nfa, .params = params};
    const lk_node root = types == LK_JSON_ANY
                             ? lk_build_value(&b, f, LK_NFA_MATCH)
                             : call(&b, (lk_rule){f, types, 0, 0, 0}, LK_NFA_MATCH);
    for (size_t i = 0; i < b.rule_ids.count && lk_spend(l, 0); i++) {
        const size_t first = b.nfa->count;
        b.rule = b.rules[i];
        lk_nfa_patch(b.nfa, b.rule.entry, build_rule(&b));
        if (b.rule.is_unique)
            lk_nfa_mark_name(b.nfa, first);
    }
    free(b.rules);
    free(b.rule_ids.buckets);
    return root;
}
