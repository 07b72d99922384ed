/* The members that follow an object's keys. Their names fall into classes by the patterns that they
 * match, and each class has its own derivative. */
#include "grammar/json_schema/build.h"

/* An open name may match any of so many patterns at once. Among more, it matches at most one. */
#define MAX_OVERLAPPING 4

typedef struct object {
    lk_build *b;
    lk_logic *l;
    lk_formula *no_key;
    int is_open;
} object;

/* Pushes the patterns that tell open names apart, and returns what all names must fit. */
static lk_formula *push_patterns(const object *o, lk_formula *f, size_t first)
{
    lk_logic *l = o->l;
    lk_formula *names = o->no_key;
    lk_push_atoms(l, f);
    const size_t end = l->stack.count;
    for (size_t i = first; i < end; i++) {
        const lk_atom *atom = &l->stack.at[i]->is;
        if (lk_asserts(l->stack.at[i], LK_ASSERT_NAMES))
            names = lk_both(l, lk_translate(l, atom->schema, atom->polarity, 0), names);
        if (atom->kind != LK_ASSERT_MEMBERS || !atom->schema)
            continue;
        const char *text;
        json_t *unused;
        json_object_foreach (atom->schema->patterns, text, unused) {
            lk_formula *pattern = lk_pattern_formula(l, atom->schema, text, LK_HOLDS);
            size_t at = end;
            while (at < l->stack.count && l->stack.at[at] != pattern && lk_spend(l, 1))
                at++;
            if (at == l->stack.count)
                lk_push(l, pattern);
        }
    }
    for (size_t i = end; i < l->stack.count; i++)
        l->stack.at[first + i - end] = l->stack.at[i];
    l->stack.count -= end - first;
    return names;
}

static lk_node colon_and_value(lk_build *b, lk_formula *value, lk_node next)
{
    return lk_build_spaces(b, lk_build_mark(b, ':', lk_build_value(b, value, next)));
}

typedef struct open_member {
    const object *o;
    lk_formula *formula, *filter;
    lk_node (*follow)(const struct open_member *m, lk_formula *rest); /* may be dead */
    lk_limits count;
    lk_node next;
    int is_declared; /* the filter is one name, which is known to be new */
} open_member;

/* A member whose name fits `names`, which says for each pattern whether it matches. */
static lk_node member_of_class(const open_member *m, lk_formula *names)
{
    lk_build *b = m->o->b;
    lk_logic *l = b->logic;
    lk_node values = LK_NFA_DEAD;
    const size_t first = lk_derive(l, m->formula, (lk_element){.names = names});
    for (size_t i = first; i < l->move_count; i++) {
        const lk_move move = l->moves[i];
        if (move.is_declared || m->o->is_open)
            values = lk_nfa_either(b->nfa, values,
                                   colon_and_value(b, move.value, m->follow(m, move.rest)));
    }
    l->move_count = first;
    names = lk_both(l, names, m->filter);
    if (m->is_declared)
        return lk_build_value(b, names, values);
    return lk_build_unique(b, names, LK_JSON_STRING, values);
}

static lk_node build_open_member(const open_member *m)
{
    lk_logic *l = m->o->l;
    const size_t first = l->stack.count;
    lk_formula *names = push_patterns(m->o, m->formula, first);
    const size_t count = l->stack.count - first;
    const int overlap = count <= MAX_OVERLAPPING;
    lk_node entry = LK_NFA_DEAD;
    for (size_t class = 0; class < (overlap ? 1u << count : count + 1) && lk_spend(l, 32);
         class ++) {
        lk_push(l, names);
        for (size_t i = 0; i < count; i++) {
            const lk_formula *pattern = l->stack.at[first + i];
            const int matches = overlap ? (class >> i & 1) != 0 : class == i + 1;
            lk_push(l, lk_pattern_formula(l, pattern->place, pattern->is.text.data,
                                          matches ? LK_HOLDS : LK_FAILS));
        }
        entry = lk_nfa_either(l->nfa, entry, member_of_class(m, lk_all(l, first + count)));
    }
    l->stack.count = first;
    return entry;
}

static lk_node if_steady(const open_member *m, lk_formula *rest)
{
    return rest == m->formula || rest == m->o->l->always ? m->next : LK_NFA_DEAD;
}

static lk_node steady_member(const lk_series *s, lk_formula *filter, lk_node next)
{
    return build_open_member(&(open_member){s->user, s->formula, filter, if_steady, .next = next,
                                            .is_declared = !s->is_unique});
}

/* Members that leave the formula as it is, which must let the object close. */
static lk_node steady_members(const object *o, lk_formula *f, lk_limits count, lk_node close)
{
    if (!lk_may_close(o->l, f))
        return LK_NFA_DEAD;
    const size_t first = o->l->stack.count;
    const lk_series series = {o->b, steady_member, f, push_patterns(o, f, first), o, 1};
    o->l->stack.count = first;
    return lk_build_series(&series, count, close);
}

/* After an open name that has settled something, such as a negation. */
static lk_node if_settling(const open_member *m, lk_formula *rest)
{
    if (rest == m->formula)
        return LK_NFA_DEAD;
    const object *o = m->o;
    lk_limits count = lk_take_size(o->l, &rest);
    if (m->count.most != SIZE_MAX)
        count.most = lk_min(count.most, m->count.most - 1);
    if (count.least || !lk_may_close(o->l, rest))
        return LK_NFA_DEAD;
    const lk_node more = lk_nfa_detour(o->b->nfa, steady_members(o, rest, count, m->next));
    return lk_build_after(o->b, more, m->next);
}

static int has_choice(lk_formula *f)
{
    lk_formula *part;
    EACH_CONJUNCT (part, f)
        if (part->is.kind == LK_ASSERT_ANY_OF)
            return 1;
    return 0;
}

lk_node lk_build_open_members(lk_build *b, lk_formula *f, lk_formula *no_key, int is_open,
                              lk_node close)
{
    const object *o = &(object){b, b->logic, no_key, is_open};
    const lk_limits count = lk_take_size(o->l, &f);
    const lk_node steady = steady_members(o, f, count, close);
    if (count.least > 1 || !count.most || !(f->traits & LK_TRAIT_NEGATES || has_choice(f)))
        return steady;
    const open_member first = {o, f, o->l->always, if_settling, count, close, 0};
    return lk_nfa_either(o->b->nfa, steady, build_open_member(&first));
}
