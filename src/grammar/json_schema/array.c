/* Arrays. The states of the automaton are the derivatives of the formula, until one asks the same
 * of all further items: those are a series. */
#include "grammar/json_schema/build.h"

/* Unique items out of so few values are enforced by the states, which say what has been used. */
#define MAX_OPTIONS 8

typedef struct state {
    lk_formula *formula;
    unsigned used; /* options */
    lk_node items; /* a hole, for one or more */
    lk_node after; /* the item that led here */
} state;

typedef struct array {
    lk_build *b;
    lk_node close;
    const lk_formula *unique; /* the atom */
    unsigned unique_types;    /* of the items, unless there are options */
    lk_formula *options[MAX_OPTIONS];
    size_t option_count;
    state *states;
    size_t capacity;
    lk_map known;
} array;

static lk_node close_if_met(const array *a, const lk_formula *f)
{
    return lk_may_close(a->b->logic, f) ? a->close : LK_NFA_DEAD;
}

static state reach(array *a, lk_formula *f, unsigned used)
{
    lk_logic *l = a->b->logic;
    lk_map_entry *entry;
    if (!lk_check(l, lk_reserve(&a->states, &a->capacity, a->known.count + 1, sizeof *a->states)) ||
        !lk_check(l, lk_map_add(&a->known, f->id, used, &entry)))
        return (state){0};
    state *s = &a->states[entry->index - 1];
    if (entry->id < 0) {
        entry->id = 0;
        *s = (state){f, used, .items = lk_nfa_hole(a->b->nfa)};
        s->after = lk_build_after(a->b, s->items, close_if_met(a, f));
    }
    return *s;
}

static lk_node item(const lk_series *s, lk_formula *filter, lk_node next)
{
    const array *a = s->user;
    lk_formula *value = lk_both(s->b->logic, s->values, filter);
    return s->is_unique ? lk_build_unique(s->b, value, a->unique_types, next)
                        : lk_build_value(s->b, value, next);
}

/* What the formula asks of every further item, if that is all it asks. Otherwise NULL. */
static lk_formula *steady_value(lk_logic *l, lk_formula *f)
{
    const size_t first = lk_derive(l, f, (lk_element){0}), count = l->move_count - first;
    l->move_count = first;
    if (count > 1 || (count && l->moves[first].rest != f))
        return NULL;
    return count && lk_may_close(l, f) ? l->moves[first].value : l->never;
}

static lk_node build_items(array *a, state at)
{
    lk_build *b = a->b;
    lk_logic *l = b->logic;
    lk_formula *unsized = at.formula;
    const lk_limits count = lk_take_size(l, &unsized);
    lk_formula *value = a->option_count ? NULL : steady_value(l, unsized);
    if (value)
        return lk_build_series(&(lk_series){b, item, .values = value, .user = a}, count, a->close);
    lk_node entry = LK_NFA_DEAD;
    const size_t first = lk_derive(l, at.formula, (lk_element){0});
    for (size_t i = first; i < l->move_count; i++) {
        const lk_move move = l->moves[i];
        if (!a->option_count)
            entry = lk_nfa_either(b->nfa, entry,
                                  lk_build_value(b, move.value, reach(a, move.rest, 0).after));
        for (size_t j = 0; j < a->option_count; j++) {
            value = at.used >> j & 1 ? l->never : lk_both(l, a->options[j], move.value);
            if (!lk_is_never(value))
                entry = lk_nfa_either(
                    b->nfa, entry,
                    lk_build_value(b, value, reach(a, move.rest, at.used | 1u << j).after));
        }
    }
    l->move_count = first;
    return entry;
}

/* ---- uniqueItems. ---- */

static int add_option(array *a, lk_formula *option)
{
    for (size_t i = 0; i < a->option_count; i++) {
        lk_atom negation = a->options[i]->is;
        negation.polarity = LK_FAILS;
        if (a->options[i] == option ||
            (option->is.kind == LK_ASSERT_CONST && negation.kind == LK_ASSERT_CONST &&
             !lk_holds_for(a->b->logic, lk_atom_formula(a->b->logic, negation), option)))
            return 1;
    }
    if (a->option_count == MAX_OPTIONS)
        return 0;
    a->options[a->option_count++] = option;
    return 1;
}

/* Adds the values that may fit. Returns 0 if they are too many, or are not constants.
 * NOLINTNEXTLINE(misc-no-recursion): the depth of a formula is limited */
static int add_options(array *a, lk_formula *f)
{
    lk_logic *l = a->b->logic;
    if (!lk_spend(l, 1))
        return 0;
    if (lk_asserts(f, LK_ASSERT_CONST))
        return add_option(a, f);
    if (f->some_types <= (LK_JSON_NULL | LK_JSON_BOOLEAN)) {
        for (unsigned type = LK_JSON_NULL; type <= LK_JSON_FALSE; type <<= 1)
            if (f->some_types & type && !add_option(a, lk_types(l, type)))
                return 0;
        return 1;
    }
    const size_t before = a->option_count;
    const int needs_all = f->is.kind == LK_ASSERT_ANY_OF;
    EACH_OPERAND (operand, f) {
        if (add_options(a, *operand) != needs_all)
            return !needs_all;
        if (!needs_all)
            a->option_count = before;
    }
    return needs_all;
}

/* Strings and integers that unique.h keeps apart. Each has one spelling there, so 0 has no sign. */
static lk_node unique_series(array *a, lk_formula *f)
{
    lk_build *b = a->b;
    lk_logic *l = b->logic;
    const lk_limits count = lk_take_size(l, &f);
    lk_formula *value = steady_value(l, f);
    if (!value)
        return lk_build_refuse(b, a->unique,
                               "uniqueItems is not supported beside a tuple or contains, unless "
                               "the items are a short enum");
    if (lk_is_never(value))
        return LK_NFA_DEAD;
    a->unique_types = LK_JSON_STRING | LK_JSON_NUMBER;
    if (!(value->some_types & LK_JSON_STRING) &&
        (value->some_types & LK_JSON_NUMBER) != LK_JSON_WHOLE)
        return lk_build_refuse(b, a->unique,
                               "uniqueItems is not supported for these items; expected strings, "
                               "integers or a short enum");
    lk_atom zero = {LK_ASSERT_CONST, .types = LK_JSON_NUMBER, .text = LK_SPAN("0")};
    const size_t first = l->stack.count;
    lk_push(l, value);
    lk_push(l, lk_types(l, LK_JSON_STRING | LK_JSON_WHOLE));
    lk_push(l, lk_atom_formula(l, (lk_atom){LK_ASSERT_INTEGER, .types = LK_JSON_NUMBER}));
    lk_formula *is_zero = lk_atom_formula(l, zero);
    zero.polarity = LK_FAILS;
    lk_push(l, lk_either(l, is_zero, lk_atom_formula(l, zero)));
    const lk_node items = lk_build_series(
        &(lk_series){b, item, .values = lk_all(l, first), .user = a, .is_unique = 1}, count,
        a->close);
    if (items == LK_NFA_DEAD && count.least > 1 && count.least <= count.most)
        return lk_build_refuse(b, a->unique,
                               "uniqueItems is not supported with this minItems; it may be up to "
                               "6, for an enum or plain items");
    return items;
}

/* Takes uniqueItems out of the formula, and keeps it if there can be two items. */
static lk_formula *take_unique(array *a, lk_formula *f)
{
    lk_logic *l = a->b->logic;
    const size_t first = l->stack.count;
    lk_formula *atom;
    EACH_CONJUNCT (atom, f)
        if (atom->is.kind == LK_ASSERT_UNIQUE)
            a->unique = atom;
        else
            lk_push(l, atom);
    f = atom = lk_all(l, first);
    if (lk_take_size(l, &atom).most < 2)
        a->unique = NULL;
    return f;
}

/* The options of every place in a tuple, and of the items after it. */
static int find_options(array *a, lk_formula *f)
{
    lk_logic *l = a->b->logic;
    const size_t first = l->stack.count;
    lk_formula *atom;
    EACH_CONJUNCT (atom, f)
        if (lk_asserts(atom, LK_ASSERT_ITEMS))
            lk_push(l, atom);
    lk_formula *items = lk_all(l, first);
    for (lk_formula *before = NULL; items != before;) {
        const size_t move = lk_derive(l, before = items, (lk_element){0});
        if (l->move_count == move)
            break;
        l->move_count = move;
        items = l->moves[move].rest;
        if (!add_options(a, l->moves[move].value))
            a->option_count = 0;
        if (!a->option_count)
            break;
    }
    return a->option_count > 0;
}

lk_node lk_build_array(lk_build *b, lk_formula *f)
{
    array a = {b, .close = lk_nfa_text(b->nfa, "]", 1, LK_NFA_MATCH)};
    f = take_unique(&a, f);
    const lk_node items =
        a.unique && !find_options(&a, f) ? unique_series(&a, f) : reach(&a, f, 0).items;
    for (size_t i = 0; i < a.known.count && lk_spend(b->logic, 32); i++) {
        const state at = a.states[i];
        lk_nfa_patch(b->nfa, at.items, build_items(&a, at));
    }
    free(a.states);
    free(a.known.buckets);
    return lk_build_mark(b, '[', lk_nfa_either(b->nfa, items, close_if_met(&a, f)));
}
