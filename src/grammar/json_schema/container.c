/* What arrays and objects share: punctuation, and series of elements that are alike. */
#include "grammar/json_schema/build.h"

#include <math.h>

lk_node lk_build_spaces(lk_build *b, lk_node next)
{
    if (b->params->max_spaces == LK_JSON_SPACES_AUTO)
        return lk_nfa_either(b->nfa, next, lk_nfa_space_or_break(b->nfa, next));
    lk_node entry = next;
    for (size_t i = 0; i < b->params->max_spaces && entry != LK_NFA_DEAD && lk_spend(b->logic, 1);
         i++)
        entry = lk_nfa_either(b->nfa, next, lk_nfa_text(b->nfa, " ", 1, entry));
    return entry;
}

lk_node lk_build_mark(lk_build *b, char mark, lk_node next)
{
    return lk_nfa_text(b->nfa, &mark, 1, lk_build_spaces(b, next));
}

lk_node lk_build_after(lk_build *b, lk_node elements, lk_node close)
{
    return lk_build_spaces(b, lk_nfa_either(b->nfa, close, lk_build_mark(b, ',', elements)));
}

/* Only the text can tell whether a unique element is left, so each is behind a detour. */
static lk_node if_left(const lk_series *s, lk_node elements)
{
    return s->is_unique ? lk_nfa_detour(s->b->nfa, elements) : elements;
}

/* What follows the first `before` elements. */
static lk_node after_first(const lk_series *s, lk_limits count, size_t before, lk_node close)
{
    lk_build *b = s->b;
    const lk_node end = lk_build_spaces(b, close);
    if (count.most == before)
        return end;
    const lk_node element = if_left(s, s->element(s, b->logic->always, LK_NFA_MATCH));
    return lk_nfa_count(
        b->nfa, lk_build_after(b, element, LK_NFA_DEAD), lk_repeat_count(count.least - before),
        lk_repeat_count(count.most == SIZE_MAX ? SIZE_MAX : count.most - before), end);
}

/* A match may depend on no detour. So a series that insists on several unique elements sets aside
 * as many *reserves*, and until it has enough, its state says which of those are still free. */
typedef struct reserves {
    lk_formula *values[LK_MAX_UNIQUE_LEAST];
    size_t count;
    lk_formula *others;
} reserves;

static void try_reserve(const lk_series *s, reserves *r, size_t wanted, lk_formula *constant)
{
    lk_logic *l = s->b->logic;
    if (r->count == wanted || !lk_asserts(constant, LK_ASSERT_CONST) ||
        !lk_holds_for(l, r->others, constant) ||
        s->element(s, constant, LK_NFA_MATCH) == LK_NFA_DEAD)
        return;
    lk_atom negation = constant->is;
    negation.polarity = LK_FAILS;
    r->values[r->count++] = constant;
    r->others = lk_both(l, r->others, lk_atom_formula(l, negation));
}

static lk_formula *number_formula(lk_logic *l, const char *text)
{
    return lk_atom_formula(
        l, (lk_atom){LK_ASSERT_CONST, .types = LK_JSON_NUMBER, .text = lk_span_of(text)});
}

/* The integers that are nearest to 0 within the bounds, for ranges that have too few digits. */
static void try_integers(const lk_series *s, reserves *r, size_t wanted)
{
    lk_logic *l = s->b->logic;
    const lk_bounds bounds = lk_bounds_of(l, s->values);
    const double low = ceil(lk_decimal_to_double(&bounds.as[LK_AS_INTEGER].low));
    const double high = floor(lk_decimal_to_double(&bounds.as[LK_AS_INTEGER].high));
    const double first = fmax(low, fmin(0, high - (double)wanted + 1));
    for (size_t i = 0; i < wanted && fabs(first) < 0x1p53; i++) {
        json_t *text = json_sprintf("%lld", (long long)first + (long long)i);
        if (json_array_append_new(l->tree->made, text))
            lk_check(l, lk_schema_out_of_memory());
        else
            try_reserve(s, r, wanted, number_formula(l, json_string_value(text)));
    }
}

#define SIX(before, after)                                                                    \
    before "1" after, before "2" after, before "3" after, before "4" after, before "5" after, \
        before "6" after

/* The candidates are the constants of an enum, digits, letters that may repeat, strings of the
 * usual formats, and integers at a bound. */
static reserves find_reserves(const lk_series *s, size_t wanted)
{
    static const char *const digits[] = {"1", "2", "3", "4", "5", "6", "7", "8", "9", "0"};
    static const char *const runs[] = {"aaaaaaaa", "bbbbbbbb", "cccccccc", "dddddddd",
                                       "eeeeeeee", "ffffffff", "AAAAAAAA", "BBBBBBBB",
                                       "CCCCCCCC", "DDDDDDDD", "EEEEEEEE", "FFFFFFFF"};
    static const char *const formatted[] = {
        SIX("2000-01-0", ""), SIX("00:00:0", "Z"), SIX("2000-01-0", "T00:00:00Z"),
        SIX("P", "D"),        SIX("", "@a.test"),  SIX("http://", ".test"),
        SIX("0.0.0.", ""),    SIX("::", ""),       SIX("00000000-0000-4000-8000-00000000000", ""),
    };
    lk_logic *l = s->b->logic;
    reserves r = {.others = l->always};
    lk_formula *part;
    EACH_CONJUNCT (part, s->values)
        EACH_OPERAND (constant, part)
            try_reserve(s, &r, wanted, *constant);
    for (size_t i = 0; i < LK_COUNT(digits); i++) {
        try_reserve(s, &r, wanted, number_formula(l, digits[i]));
        try_reserve(s, &r, wanted, lk_string_formula(l, lk_span_of(digits[i]), LK_HOLDS));
    }
    for (size_t size = 1; size <= strlen(*runs); size++)
        for (size_t i = 0; i < LK_COUNT(runs); i++)
            try_reserve(s, &r, wanted, lk_string_formula(l, (lk_span){runs[i], size}, LK_HOLDS));
    for (size_t i = 0; i < LK_COUNT(formatted) && r.count < wanted; i++)
        try_reserve(s, &r, wanted, lk_string_formula(l, lk_span_of(formatted[i]), LK_HOLDS));
    if (r.count < wanted)
        try_integers(s, &r, wanted);
    return r;
}

/* As an open name it is remembered, and as a declared one it is known to be new. */
static lk_node reserve(const lk_series *s, lk_formula *value, lk_node next)
{
    lk_series declared = *s;
    declared.is_unique = 0;
    const lk_node open = s->element(s, value, next);
    return lk_nfa_either(s->b->nfa, open, s->element(&declared, value, next));
}

static lk_node series_with_reserves(const lk_series *s, lk_limits count, lk_node close)
{
    lk_build *b = s->b;
    const reserves r = find_reserves(s, lk_min(count.least, LK_MAX_UNIQUE_LEAST));
    if (r.count < count.least)
        return LK_NFA_DEAD;
    /* By the set of reserves that are used: what follows the element at `index`, and
     * that element. */
    lk_node after[1u << LK_MAX_UNIQUE_LEAST] = {0}, elements[1u << LK_MAX_UNIQUE_LEAST] = {0};
    const lk_node rest = after_first(s, count, count.least, close);
    const unsigned sets = 1u << r.count;
    for (size_t index = count.least; index--;) {
        for (unsigned used = 0; used < sets; used++)
            after[used] =
                index + 1 == count.least ? rest : lk_build_after(b, elements[used], LK_NFA_DEAD);
        for (unsigned used = 0; used < sets; used++) {
            elements[used] = if_left(s, s->element(s, r.others, after[used]));
            for (size_t i = 0; i < r.count; i++)
                if (!(used >> i & 1))
                    elements[used] = lk_nfa_either(b->nfa, elements[used],
                                                   reserve(s, r.values[i], after[used | 1u << i]));
        }
    }
    return elements[0];
}

lk_node lk_build_series(const lk_series *s, lk_limits count, lk_node close)
{
    lk_build *b = s->b;
    count.least = lk_max(count.least, 1);
    if (count.least > count.most)
        return LK_NFA_DEAD;
    if (count.least > 1 && s->is_unique)
        return series_with_reserves(s, count, close);
    if (count.least > 1 || count.most != SIZE_MAX)
        return s->element(s, b->logic->always, after_first(s, count, 1, close));
    const lk_node after = lk_nfa_hole(b->nfa), loop = s->element(s, b->logic->always, after);
    lk_nfa_patch(b->nfa, after, lk_build_after(b, if_left(s, loop), close));
    return loop;
}
