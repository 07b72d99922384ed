/* Numbers and strings that fit a conjunction of atoms. */
#include "grammar/json_schema/build.h"
#include "grammar/json_schema/spelling.h"

#define RANGE_STEPS 2000
#define REGEX_STEPS 200

/* ---- Numbers. ---- */

static lk_node number_constant(lk_build *b, const lk_atom *constant)
{
    if (constant->bound != LK_CONSTANT_AS_INTEGER ||
        lk_number_notation(constant->text.data) == LK_AS_INTEGER)
        return lk_nfa_text(b->nfa, constant->text.data, constant->text.size, LK_NFA_MATCH);
    const lk_decimal number = lk_decimal_of(constant->text.data);
    return lk_nfa_integer(b->nfa, &(lk_interval){number, number}, LK_NFA_MATCH);
}

static lk_node numbers_within(lk_build *b, lk_bounds bounds, lk_multiples multiples, int is_integer)
{
    lk_interval *whole = &bounds.as[LK_AS_INTEGER], *real = &bounds.as[LK_AS_REAL];
    if (!lk_spend(b->logic, RANGE_STEPS))
        return LK_NFA_DEAD;
    if (multiples.not_of || multiples.of > (is_integer && !multiples.decimals)) {
        lk_interval_narrow(whole, real);
        return lk_nfa_multiples(b->nfa, whole, multiples, !is_integer, LK_NFA_MATCH);
    }
    const lk_node entry = lk_nfa_integer(b->nfa, whole, LK_NFA_MATCH);
    return is_integer ? entry
                      : lk_nfa_either(b->nfa, entry, lk_nfa_real(b->nfa, real, LK_NFA_MATCH));
}

static int compare_numbers(const void *first, const void *second)
{
    const lk_decimal a = lk_decimal_of((*(lk_formula *const *)first)->is.text.data);
    const lk_decimal b = lk_decimal_of((*(lk_formula *const *)second)->is.text.data);
    return lk_decimal_compare(&a, &b);
}

/* The ranges between the excluded numbers, which are on the stack from `first` on. */
static lk_node numbers_except(lk_build *b, lk_bounds bounds, lk_multiples multiples, int is_integer,
                              size_t first)
{
    lk_logic *l = b->logic;
    lk_node entry = LK_NFA_DEAD;
    if (l->stack.count > first)
        qsort(l->stack.at + first, l->stack.count - first, sizeof(lk_formula *), compare_numbers);
    for (size_t i = first; i < l->stack.count && lk_spend(l, 0); i++) {
        const char *text = l->stack.at[i]->is.text.data;
        const lk_decimal excluded = lk_decimal_of(text);
        lk_bounds below = bounds;
        lk_bounds_add(&below, &excluded, lk_number_notation(text), -1, 1);
        lk_bounds_add(&bounds, &excluded, lk_number_notation(text), 1, 1);
        entry = lk_nfa_either(b->nfa, entry, numbers_within(b, below, multiples, is_integer));
    }
    l->stack.count = first;
    return lk_nfa_either(b->nfa, entry, numbers_within(b, bounds, multiples, is_integer));
}

lk_node lk_build_number(lk_build *b, lk_formula *f)
{
    lk_logic *l = b->logic;
    if (lk_asserts(f, LK_ASSERT_CONST))
        return number_constant(b, &f->is);
    int is_integer = !(f->some_types & LK_JSON_FRACTION);
    lk_multiples multiples = {0};
    lk_formula *atom, *multiple = NULL;
    EACH_CONJUNCT (atom, f) {
        is_integer |= atom->is.kind == LK_ASSERT_INTEGER;
        if (!lk_asserts(atom, LK_ASSERT_MULTIPLE))
            continue;
        const lk_decimal divisor = lk_decimal_of(atom->is.text.data);
        multiple = atom;
        if (!lk_multiples_add(&multiples, &divisor, 1))
            return lk_build_refuse(b, atom, "multipleOf is not supported with so many digits");
    }
    if (!(f->some_types & LK_JSON_WHOLE) &&
        !lk_multiples_add(&multiples, &(lk_decimal){1, 1, 1, "1"}, 0))
        return LK_NFA_DEAD;

    const size_t first = l->stack.count;
    int can_fail = 1;
    EACH_CONJUNCT (atom, f) {
        if (atom->is.kind == LK_ASSERT_CONST) {
            lk_push(l, atom);
        } else if (atom->is.polarity == LK_FAILS) {
            const lk_decimal divisor = lk_decimal_of(atom->is.text.data);
            can_fail &= lk_multiples_add(&multiples, &divisor, 0);
        }
    }
    const size_t before = b->nfa->count;
    const lk_node entry = can_fail
                              ? numbers_except(b, lk_bounds_of(l, f), multiples, is_integer, first)
                              : LK_NFA_DEAD;
    l->stack.count = first;
    if (multiple && b->nfa->count - before > LK_NFA_MAX_NODES / 2)
        lk_build_blame(b, multiple, "multipleOf has too many remainders; add bounds, or round it");
    return entry;
}

/* ---- Strings. ---- */

lk_node lk_build_quoted(lk_build *b, lk_span text, lk_node next)
{
    lk_bytes quoted = {0};
    lk_node entry = LK_NFA_DEAD;
    if (next != LK_NFA_DEAD && lk_spend(b->logic, 8 + text.size) &&
        lk_check(b->logic, lk_json_quote(&quoted, text)))
        entry = lk_nfa_text(b->nfa, quoted.data, quoted.size, next);
    free(quoted.data);
    return entry;
}

/* What a string must be, apart from its length. */
typedef struct string_terms {
    const lk_regex **regexes; /* with room for one more */
    lk_span *excluded;
    size_t regex_count, excluded_count;
    const lk_formula *pattern; /* the last */
} string_terms;

static lk_status write_alternatives(const string_terms *t, lk_bytes *pattern)
{
    LK_TRY(lk_bytes_add(pattern, LK_SPAN("^(?:")));
    for (size_t i = 0; i < t->excluded_count; i++) {
        const lk_span text = t->excluded[i];
        if (i)
            LK_TRY(lk_bytes_add(pattern, LK_SPAN("|")));
        for (size_t at = 0; at < text.size; at++) {
            if (text.data[at] && strchr("$()*+.?[\\]^{|}", text.data[at]))
                LK_TRY(lk_bytes_add(pattern, LK_SPAN("\\")));
            LK_TRY(lk_bytes_add(pattern, lk_span_cut(text, at, at + 1)));
        }
    }
    return lk_bytes_add(pattern, LK_SPAN(")$"));
}

/* The excluded strings become one more regex. */
static lk_node matching(lk_build *b, string_terms *t, lk_limits length)
{
    lk_logic *l = b->logic;
    lk_bytes pattern = {0};
    lk_regex others = {0};
    if (t->excluded_count && lk_check(l, write_alternatives(t, &pattern)) &&
        lk_check(l, lk_regex_parse((lk_text){pattern.data, pattern.size},
                                   LK_REGEX_SCHEMA | LK_REGEX_NEGATED, &l->unicode, &others)))
        t->regexes[t->regex_count++] = &others;
    const size_t before = b->nfa->count;
    lk_node entry = lk_nfa_text(b->nfa, "\"", 1, LK_NFA_MATCH);
    if (lk_spend(l, REGEX_STEPS * (t->regex_count + pattern.size))) {
        entry = lk_nfa_regexes(b->nfa, t->regexes, t->regex_count, lk_nfa_plain_character,
                               lk_repeat_count(length.least), lk_repeat_count(length.most), entry);
        if (t->pattern)
            lk_build_blame(b, t->pattern,
                           "the automaton is too large with this pattern or format; lower its "
                           "repeats or minLength");
    }
    lk_spend(l, 4 * (b->nfa->count - before));
    lk_regex_free(&others);
    free(pattern.data);
    return entry;
}

/* What follows the opening quote. */
static lk_node string_body(lk_build *b, lk_formula *f, string_terms *t)
{
    lk_logic *l = b->logic;
    const size_t first = l->stack.count;
    lk_formula *atom;
    EACH_CONJUNCT (atom, f)
        if (atom->is.kind != LK_ASSERT_CONST)
            lk_push(l, atom);
    lk_formula *others = lk_all(l, first);
    EACH_CONJUNCT (atom, f) {
        if (atom->is.kind == LK_ASSERT_PATTERN || atom->is.kind == LK_ASSERT_FORMAT) {
            t->regexes[t->regex_count++] = lk_regex_of(l, atom);
            t->pattern = atom;
        } else if (atom->is.kind == LK_ASSERT_CONST &&
                   (others == l->always ||
                    lk_holds_for(l, others, lk_string_formula(l, atom->is.text, LK_HOLDS)))) {
            t->excluded[t->excluded_count++] = atom->is.text;
        }
    }
    const lk_limits length = lk_take_size(l, &f);
    if (!lk_spend(l, 0) || length.least > length.most)
        return LK_NFA_DEAD;
    if (t->regex_count || (t->excluded_count && others != l->always))
        return matching(b, t, length);
    if (t->excluded_count)
        return lk_nfa_text_except(b->nfa, t->excluded, t->excluded_count, LK_NFA_MATCH);
    return lk_nfa_repeat(b->nfa, lk_nfa_any_escaped, NULL, lk_repeat_count(length.least),
                         lk_repeat_count(length.most), lk_nfa_text(b->nfa, "\"", 1, LK_NFA_MATCH));
}

lk_node lk_build_string(lk_build *b, lk_formula *f)
{
    if (lk_asserts(f, LK_ASSERT_CONST))
        return lk_build_quoted(b, f->is.text, LK_NFA_MATCH);
    const size_t room = lk_conjunct_count(f) + 1;
    string_terms terms = {lk_alloc(room, sizeof(const lk_regex *)),
                          .excluded = lk_alloc(room, sizeof(lk_span))};
    lk_node body = LK_NFA_DEAD;
    if (terms.regexes && terms.excluded)
        body = string_body(b, f, &terms);
    else
        lk_check(b->logic, LK_ERR_MEMORY);
    free(terms.regexes);
    free(terms.excluded);
    return lk_nfa_text(b->nfa, "\"", 1, body);
}
