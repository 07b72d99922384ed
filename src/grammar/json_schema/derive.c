/* Partial derivatives: from the formula of an array or an object, and one element, to what that
 * element's value must fit and what is left to ask of the others. That one idea enforces required,
 * counts, dependencies, contains, and any logic over them, without trying all
 * their combinations. */
#include "grammar/json_schema/formula.h"

/* ---- What an atom asks of one element. ---- */

/* Whether every validator finds that the name matches a pattern, or else that it does not. */
static int is_sure_of(lk_logic *l, const lk_schema *schema, const char *pattern,
                      lk_polarity polarity, lk_element e)
{
    lk_formula *name = e.name ? lk_string_formula(l, lk_span_of(e.name), LK_HOLDS) : e.names;
    return lk_implies(l, name, lk_pattern_formula(l, schema, pattern, polarity), LK_JSON_STRING);
}

static const json_t *declaration_of(const lk_schema *schema, lk_element e)
{
    return e.name ? json_object_get(schema->declared, e.name) : NULL;
}

/* A schema that holds applies to a name unless it surely does not. One that fails must surely
 * apply.
 */
static lk_formula *member_formula(lk_logic *l, const lk_atom *a, lk_element e)
{
    const lk_schema *schema = a->schema;
    const int fails = a->polarity == LK_FAILS;
    const json_t *declaration = declaration_of(schema, e);
    const size_t first = l->stack.count;
    if (declaration)
        lk_push(l, lk_translate(l, schema->properties.at + json_integer_value(declaration),
                                a->polarity, a->path));
    int is_additional = !declaration;
    const char *pattern;
    json_t *index;
    json_object_foreach (schema->patterns, pattern, index) {
        const int matches = is_sure_of(l, schema, pattern, LK_HOLDS, e);
        const int may_match = matches || !is_sure_of(l, schema, pattern, LK_FAILS, e);
        if (fails ? matches : may_match)
            lk_push(l, lk_translate(l, schema->patterned.at + json_integer_value(index),
                                    a->polarity, a->path));
        is_additional &= fails ? !may_match : !matches;
    }
    if (is_additional)
        lk_push(l, lk_translate(l, schema->additional, a->polarity, a->path));
    return fails ? lk_any(l, first) : lk_all(l, first);
}

static int declares(lk_logic *l, const lk_formula *atom, lk_element e)
{
    if (atom->is.kind != LK_ASSERT_MEMBERS || atom->is.polarity != LK_HOLDS)
        return 0;
    if (atom->is.json || declaration_of(atom->is.schema, e))
        return 1;
    const char *pattern;
    json_t *index;
    json_object_foreach (atom->is.schema->patterns, pattern, index)
        if (is_sure_of(l, atom->is.schema, pattern, LK_HOLDS, e))
            return 1;
    return 0;
}

/* How many first items differ from the later ones, for this atom. */
static size_t prefix_of(const lk_formula *atom)
{
    size_t prefix = 0;
    EACH_OPERAND (evaluator, atom)
        prefix = lk_max(prefix, (*evaluator)->is.schema->prefix.count);
    if (atom->is.kind == LK_ASSERT_UNEVALUATED)
        return prefix;
    return atom->is.json ? json_array_size(atom->is.json) : atom->is.schema->prefix.count;
}

static int is_evaluated(lk_logic *l, const lk_formula *atom, lk_element e)
{
    const int is_item = atom->is.types == LK_JSON_ARRAY;
    EACH_OPERAND (evaluator, atom) {
        const lk_schema *schema = (*evaluator)->is.schema;
        if ((*evaluator)->is.kind == LK_ASSERT_UNEVALUATED ||
            (is_item ? schema->items : schema->additional) || declares(l, *evaluator, e))
            return 1;
    }
    return is_item && atom->is.progress < prefix_of(atom);
}

lk_formula *lk_element_formula(lk_logic *l, const lk_formula *atom, lk_element e)
{
    const lk_atom *a = &atom->is;
    if (!lk_spend(l, 8))
        return l->never;
    if (a->kind == LK_ASSERT_UNEVALUATED)
        return is_evaluated(l, atom, e) ? l->always
                                        : lk_translate(l, a->schema, a->polarity, a->path);
    if (a->json) {
        const json_t *value =
            e.name ? json_object_get(a->json, e.name) : json_array_get(a->json, a->progress);
        if (value)
            return lk_translate_constant(l, value, a->polarity);
        return a->polarity == LK_FAILS ? l->always : l->never;
    }
    if (a->kind == LK_ASSERT_MEMBERS)
        return member_formula(l, a, e);
    const lk_schemas prefix = a->schema->prefix;
    return lk_translate(l, a->progress < prefix.count ? prefix.at + a->progress : a->schema->items,
                        a->polarity, a->path);
}

lk_formula *lk_known_of(lk_logic *l, lk_formula *f, lk_element e)
{
    const size_t first = l->stack.count;
    const lk_assertion_kind kind = e.name || e.names ? LK_ASSERT_MEMBERS : LK_ASSERT_ITEMS;
    lk_formula *atom;
    lk_spend(l, f->count);
    EACH_CONJUNCT (atom, f)
        if (lk_asserts(atom, kind))
            lk_push(l, lk_element_formula(l, atom, e));
    return lk_all(l, first);
}

/* ---- The moves of atoms. ---- */

typedef struct deriver {
    lk_logic *l;
    lk_element element;
    lk_formula *whole;
    lk_formula *known; /* what the whole asks of the value in any case, once that is needed */
} deriver;

static void add_move(lk_logic *l, lk_move move)
{
    if (!lk_is_never(move.value) && !lk_is_never(move.rest) && lk_spend(l, 2) &&
        lk_check(l, lk_reserve(&l->moves, &l->move_capacity, l->move_count + 1, sizeof move)))
        l->moves[l->move_count++] = move;
}

static lk_formula *known_of(deriver *d)
{
    if (!d->known)
        d->known = lk_known_of(d->l, d->whole, d->element);
    return d->known;
}

static int asks_nothing(const lk_schema *schema)
{
    return !schema || json_is_true(schema->json);
}

/* The atom for the elements after this one. One that has no more to say of them is settled. */
static lk_formula *advanced(lk_logic *l, lk_formula *atom, lk_element e)
{
    lk_atom next = atom->is;
    lk_formula *settled = next.polarity == LK_FAILS ? l->never : l->always;
    if (next.types == LK_JSON_ARRAY && next.progress < prefix_of(atom)) {
        next.progress++;
    } else if (next.kind == LK_ASSERT_REQUIRED) {
        if (!e.name || !json_object_get(next.json, e.name))
            return atom;
        if (e.is_absent)
            return next.polarity == LK_FAILS ? l->always : l->never;
        if (!--next.progress)
            return settled;
    } else if (next.kind == LK_ASSERT_MEMBERS && next.schema && !next.schema->patterns &&
               asks_nothing(next.schema->additional) && declaration_of(next.schema, e)) {
        if (!--next.progress)
            return settled;
    } else {
        return atom;
    }
    const size_t first = l->stack.count;
    EACH_OPERAND (evaluator, atom)
        lk_push(l, *evaluator);
    return atom->count ? lk_unevaluated_formula(l, next, first) : lk_atom_formula(l, next);
}

/* An atom that some element must fail: this one does, or else a later one. */
static void fail_here_or_later(deriver *d, lk_formula *atom, lk_formula *later)
{
    lk_logic *l = d->l;
    lk_formula *failure = lk_element_formula(l, atom, d->element);
    if (lk_implies(l, known_of(d), failure, LK_JSON_ANY)) {
        add_move(l, (lk_move){l->always, l->always, 0});
        return;
    }
    add_move(l, (lk_move){l->always, later, 0});
    if (lk_is_never(lk_both(l, d->known, failure)))
        return;
    lk_formula held = {.is = atom->is};
    held.is.polarity = LK_HOLDS;
    if (!lk_implies(l, d->known, lk_element_formula(l, &held, d->element), LK_JSON_ANY))
        add_move(l, (lk_move){failure, l->always, 0});
}

static lk_formula *counted(lk_logic *l, const lk_formula *atom)
{
    lk_atom next = atom->is;
    if (!next.limits.most)
        return l->never;
    next.limits.least -= next.limits.least > 0;
    next.limits.most -= next.limits.most != SIZE_MAX;
    return lk_atom_formula(l, next);
}

static void derive_contains(deriver *d, lk_formula *atom)
{
    lk_logic *l = d->l;
    const lk_atom *a = &atom->is;
    lk_formula *other =
        a->limits.most == SIZE_MAX ? l->always : lk_translate(l, a->schema, LK_FAILS, 0);
    add_move(l, (lk_move){lk_translate(l, a->schema, a->polarity, a->path), counted(l, atom), 0});
    add_move(l, (lk_move){other, atom, 0});
}

static void derive_names(deriver *d, lk_formula *atom)
{
    lk_logic *l = d->l;
    const lk_element e = d->element;
    lk_formula *name = e.name ? lk_string_formula(l, lk_span_of(e.name), LK_HOLDS) : e.names;
    const int is_sure =
        lk_implies(l, name, lk_translate(l, atom->is.schema, atom->is.polarity, 0), LK_JSON_STRING);
    if (atom->is.polarity == LK_FAILS)
        add_move(l, (lk_move){l->always, is_sure ? l->always : atom, 0});
    else if (is_sure)
        add_move(l, (lk_move){l->always, atom, 0});
}

static void derive_atom(deriver *d, lk_formula *atom)
{
    lk_logic *l = d->l;
    const lk_element e = d->element;
    const lk_assertion_kind kind = atom->is.kind;
    const int asks_of_values =
        kind == LK_ASSERT_ITEMS || kind == LK_ASSERT_MEMBERS || kind == LK_ASSERT_UNEVALUATED;
    lk_formula *later = asks_of_values || kind == LK_ASSERT_REQUIRED ? advanced(l, atom, e) : atom;
    if (!e.is_absent && asks_of_values && atom->is.polarity == LK_FAILS)
        fail_here_or_later(d, atom, later);
    else if (!e.is_absent && asks_of_values)
        add_move(l, (lk_move){lk_element_formula(l, atom, e), later, declares(l, atom, e)});
    else if (!e.is_absent && kind == LK_ASSERT_SIZE)
        add_move(l, (lk_move){l->always, counted(l, atom), 0});
    else if (!e.is_absent && kind == LK_ASSERT_CONTAINS)
        derive_contains(d, atom);
    else if (!e.is_absent && kind == LK_ASSERT_NAMES)
        derive_names(d, atom);
    else
        add_move(l, (lk_move){l->always, later, 0});
}

/* ---- The moves of conjunctions and disjunctions. ---- */

static int is_among(lk_logic *l, lk_move move, size_t first)
{
    for (size_t i = first; i < l->move_count && lk_spend(l, 1); i++)
        if (l->moves[i].value == move.value && l->moves[i].is_declared >= move.is_declared &&
            (l->moves[i].rest == move.rest || l->moves[i].rest == l->always))
            return 1;
    return 0;
}

/* Replaces the moves from `first` on by each pair of one before `second` and one from it on. */
static void multiply(deriver *d, size_t first, size_t second)
{
    lk_logic *l = d->l;
    const size_t end = l->move_count;
    for (size_t i = first; i < second; i++)
        for (size_t j = second; j < end && lk_spend(l, 4); j++) {
            const lk_move a = l->moves[i], b = l->moves[j];
            lk_move both = {lk_both(l, a.value, b.value), NULL, a.is_declared || b.is_declared};
            if (lk_is_never(both.value))
                continue;
            both.rest = lk_both(l, a.rest, b.rest);
            if (!is_among(l, both, end) && (b.rest == l->always || !lk_is_void(l, both.rest)))
                add_move(l, both);
        }
    if (l->move_count > end)
        memmove(l->moves + first, l->moves + end, (l->move_count - end) * sizeof *l->moves);
    l->move_count = first + (l->move_count - end);
}

/* NOLINTBEGIN(misc-no-recursion): the depth of a formula is limited */

static void derive(deriver *d, lk_formula *f);

/* Operands with a single move are joined at once, and the others one by one. */
static void derive_all(deriver *d, const lk_formula *f)
{
    lk_logic *l = d->l;
    const size_t first = l->move_count, values = l->stack.count;
    lk_ids forks = {0};
    lk_move joined = {0};
    for (size_t i = 0; i < f->count; i++) {
        const size_t own = l->move_count;
        derive(d, f->operands[i]);
        if (l->move_count == own) {
            l->move_count = first;
            free(forks.data);
            return;
        }
        if (l->move_count > own + 1 && lk_check(l, lk_ids_add(&forks, (int32_t)i)))
            l->move_count = own;
    }
    for (size_t i = first; i < l->move_count; i++) {
        lk_push(l, l->moves[i].value);
        joined.is_declared |= l->moves[i].is_declared;
    }
    joined.value = lk_all(l, values);
    for (size_t i = first; i < l->move_count; i++)
        lk_push(l, l->moves[i].rest);
    joined.rest = lk_all(l, values);
    l->move_count = first;
    add_move(l, joined);
    for (size_t i = 0; i < forks.count && l->move_count > first; i++) {
        const size_t second = l->move_count;
        derive(d, f->operands[forks.data[i]]);
        multiply(d, first, second);
    }
    free(forks.data);
}

/* The moves that ask nothing of the value are joined, so that no choice is made before it
 * must be. */
static void derive_any(deriver *d, const lk_formula *f)
{
    lk_logic *l = d->l;
    const size_t first = l->move_count, rests = l->stack.count;
    EACH_OPERAND (operand, f)
        derive(d, *operand);
    const size_t end = l->move_count;
    l->move_count = first;
    for (size_t i = first; i < end; i++)
        if (l->moves[i].value == l->always && !l->moves[i].is_declared)
            lk_push(l, l->moves[i].rest);
        else
            l->moves[l->move_count++] = l->moves[i];
    const lk_move joined = {l->always, lk_any(l, rests), 0};
    if (joined.rest == l->always && !(f->traits & LK_TRAIT_DECLARES))
        l->move_count = first;
    add_move(l, joined);
}

static void derive(deriver *d, lk_formula *f)
{
    if (!lk_spend(d->l, 4))
        return;
    if (f->is.kind == LK_ASSERT_ALL_OF)
        derive_all(d, f);
    else if (f->is.kind == LK_ASSERT_ANY_OF)
        derive_any(d, f);
    else
        derive_atom(d, f);
}

int lk_may_close(lk_logic *l, const lk_formula *f)
{
    if (!lk_spend(l, 1) || lk_is_never(f))
        return 0;
    if (f->is.kind == LK_ASSERT_ALL_OF || f->is.kind == LK_ASSERT_ANY_OF) {
        const int decisive = f->is.kind == LK_ASSERT_ANY_OF;
        EACH_OPERAND (operand, f)
            if (lk_may_close(l, *operand) == decisive)
                return decisive;
        return !decisive;
    }
    if (f->is.kind == LK_ASSERT_REQUIRED)
        return f->is.polarity == LK_FAILS;
    return f->is.polarity != LK_FAILS && !f->is.limits.least;
}

/* NOLINTEND(misc-no-recursion) */

size_t lk_derive(lk_logic *l, lk_formula *f, lk_element element)
{
    const size_t first = l->move_count;
    derive(&(deriver){l, element, f, NULL}, f);
    return first;
}

lk_formula *lk_without(lk_logic *l, lk_formula *f, const char *name)
{
    const size_t first = lk_derive(l, f, (lk_element){name, .is_absent = 1});
    lk_formula *rest = l->move_count > first ? l->moves[first].rest : l->never;
    l->move_count = first;
    return rest;
}
