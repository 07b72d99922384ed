/* Evaluates formulas for a string or a number that the schema itself wrote. */
#include "grammar/json_schema/formula.h"

#include <math.h>

#define NUMBER_STEPS 64
#define BOUND_STEPS 400
#define CLASS_STEPS 5000 /* for searching Unicode's categories */
#define PARSING_STEPS 24 /* for each term and range of a regex */

static size_t count_classes(lk_span pattern)
{
    size_t count = 0;
    for (size_t i = 1; i < pattern.size; i++)
        count += pattern.data[i - 1] == '\\' && strchr("dpswDPSW", pattern.data[i]);
    return count;
}

static lk_status parse(lk_logic *l, lk_formula *atom)
{
    const lk_text text = {atom->is.text.data, atom->is.text.size};
    uint32_t flags = atom->is.kind == LK_ASSERT_FORMAT ? 0 : LK_REGEX_SCHEMA;
    if (atom->is.polarity == LK_FAILS)
        flags |= LK_REGEX_NEGATED;
    if (!(atom->regex = lk_alloc(1, sizeof *atom->regex)))
        return LK_ERR_MEMORY;
    const lk_status status = lk_regex_parse(text, flags, &l->unicode, atom->regex);
    if (status != LK_OK && atom->place)
        return lk_fail_at(&l->tree->document, atom->place->json, status, "in pattern \"%.*s\": %s",
                          LK_QUOTE(atom->is.text), lk_last_error());
    return status;
}

const lk_regex *lk_regex_of(lk_logic *l, lk_formula *atom)
{
    if (!atom->regex && lk_spend(l, CLASS_STEPS * count_classes(atom->is.text)) &&
        lk_check(l, parse(l, atom)))
        lk_spend(l, PARSING_STEPS * (atom->regex->count + atom->regex->sets.count));
    return lk_spend(l, 0) ? atom->regex : NULL;
}

lk_bounds lk_bounds_of(lk_logic *l, lk_formula *formula)
{
    lk_bounds bounds;
    lk_bounds_open(&bounds);
    lk_formula *atom;
    EACH_CONJUNCT (atom, formula) {
        if (atom->is.kind != LK_ASSERT_BOUND)
            continue;
        const lk_decimal bound = lk_decimal_of(atom->is.text.data);
        if (lk_spend(l, BOUND_STEPS * (1 + (size_t)abs(bound.point) / 16)))
            lk_bounds_add(&bounds, &bound, lk_number_notation(atom->is.text.data),
                          atom->is.bound & LK_BOUND_UPPER ? -1 : 1,
                          (atom->is.bound & LK_BOUND_EXCLUSIVE) != 0);
    }
    return bounds;
}

static int holds_for_string(lk_logic *l, lk_formula *atom, lk_span text)
{
    if (atom->is.kind == LK_ASSERT_CONST)
        return lk_span_equals(atom->is.text, text) != (atom->is.polarity == LK_FAILS);
    if (atom->is.kind == LK_ASSERT_SIZE) {
        size_t characters = 0;
        for (size_t i = 0; i < text.size; i++)
            characters += (text.data[i] & 0xc0) != 0x80;
        return lk_spend(l, text.size / 4) && characters >= atom->is.limits.least &&
               characters <= atom->is.limits.most;
    }
    const lk_regex *regex = lk_regex_of(l, atom);
    int matches = 0;
    return regex && lk_spend(l, (text.size + 8) * (regex->count + 8) / 4) &&
           lk_check(l, lk_regex_matches(regex, text, &matches)) && matches;
}

/* Whether every reader takes a real and an integer of this value for the same number. */
static int is_exact(const lk_decimal *number)
{
    return fabs(lk_decimal_to_double(number)) < 0x1p53;
}

static int holds_for_number(lk_logic *l, lk_formula *atom, const lk_atom *constant)
{
    const lk_decimal number = lk_decimal_of(constant->text.data);
    const lk_notation written = lk_number_notation(constant->text.data);
    const lk_notation notation =
        constant->bound == LK_CONSTANT_AS_INTEGER ? LK_AS_INTEGER : written;
    if (atom->is.kind == LK_ASSERT_INTEGER)
        return written == LK_AS_INTEGER ||
               (notation == LK_AS_INTEGER && lk_decimal_is_whole(&number) && is_exact(&number));
    if (atom->is.kind == LK_ASSERT_BOUND) {
        const lk_bounds bounds = lk_bounds_of(l, atom);
        return lk_interval_has(&bounds.as[notation], &number);
    }
    const lk_decimal other = lk_decimal_of(atom->is.text.data);
    if (atom->is.kind == LK_ASSERT_MULTIPLE)
        return lk_decimal_divides(&other, &number, atom->is.polarity != LK_FAILS);
    if (atom->is.polarity == LK_FAILS)
        return lk_decimal_to_double(&number) != lk_decimal_to_double(&other);
    if (atom->is.bound == LK_CONSTANT_AS_INTEGER && notation != LK_AS_INTEGER)
        return 0;
    return !lk_decimal_compare(&number, &other) &&
           (lk_number_notation(atom->is.text.data) == notation || is_exact(&number));
}

/* NOLINTNEXTLINE(misc-no-recursion): the depth of a formula is limited */
int lk_holds_for(lk_logic *l, lk_formula *f, const lk_formula *constant)
{
    if (f == constant || !(constant->some_types & ~f->all_types))
        return 1;
    if (constant->some_types & ~f->some_types || !lk_spend(l, 1))
        return 0;
    if (f->is.kind == LK_ASSERT_ALL_OF || f->is.kind == LK_ASSERT_ANY_OF) {
        const int decisive = f->is.kind == LK_ASSERT_ANY_OF;
        EACH_OPERAND (operand, f)
            if (lk_holds_for(l, *operand, constant) == decisive)
                return decisive;
        return !decisive;
    }
    if (constant->is.types == LK_JSON_STRING)
        return holds_for_string(l, f, constant->is.text);
    return lk_spend(l, NUMBER_STEPS) && holds_for_number(l, f, &constant->is);
}
