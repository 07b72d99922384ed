/* Numbers and strings under a value's constraints. */
#include "grammar/json_schema/build.h"
#include "grammar/json_schema/product.h"
#include "grammar/json_schema/string.h"

#include <math.h>

#define NUMBER_STEPS 64
#define CLASS_STEPS 3000 /* for searching Unicode's categories */
#define PARSING_STEPS 24 /* for each term and range of a regex */

/* All the escapes take nearly twice the nodes of the plain spelling, for each counted character. */
#define MAX_ESCAPED_LENGTH 1000

/* Whether every reader takes a real and an integer of this value for the same number. */
static int is_exact(const lk_decimal *number)
{
    return fabs(lk_decimal_to_double(number)) < 0x1p53;
}

static lk_node number_literal(lk_build *b, lk_conjunction constraints, const lk_bounds *bounds,
                              lk_node next)
{
    const lk_document *document = &b->tree->document;
    const char *text = lk_document_number(document, constraints.literal);
    const lk_decimal number = lk_decimal_of(text);
    const lk_notation notation = lk_number_notation(text);
    int fits = lk_interval_has(&bounds->as[notation], &number), needs_integer = 0;
    EACH_CONSTRAINT (i, constraints) {
        const lk_schema *schema = b->stack[i].schema;
        if (schema) { /* Up to draft 4, 1.0 is not an integer. */
            needs_integer |=
                schema->scope.drafts & LK_DRAFTS_TO_4 && !(schema->types & LK_JSON_FRACTION);
            continue;
        }
        const char *other_text = lk_document_number(document, b->stack[i].literal);
        const lk_decimal other = lk_decimal_of(other_text);
        fits &= !lk_decimal_compare(&number, &other) &&
                (lk_number_notation(other_text) == notation || is_exact(&number));
    }
    if (!fits)
        return LK_NFA_DEAD;
    if (needs_integer && notation == LK_AS_REAL)
        return lk_nfa_integer(b->nfa, &(lk_interval){number, number},
                              is_exact(&number) ? next : LK_NFA_DEAD);
    return lk_nfa_text(b->nfa, text, lk_number_size(text), next);
}

lk_node lk_build_number(lk_build *b, lk_conjunction constraints, unsigned types, lk_node next)
{
    if (!lk_build_spend(b, NUMBER_STEPS * (size_t)(constraints.end - constraints.first + 1)))
        return LK_NFA_DEAD;
    lk_bounds bounds;
    lk_bounds_open(&bounds);
    EACH_CONSTRAINT (i, constraints) {
        const lk_schema *schema = b->stack[i].schema;
        for (int as = 0; schema && schema->bounds && as < LK_NOTATIONS; as++)
            lk_interval_narrow(&bounds.as[as], &schema->bounds->as[as]);
    }
    if (constraints.literal)
        return number_literal(b, constraints, &bounds, next);
    const lk_node whole = lk_nfa_integer(b->nfa, &bounds.as[LK_AS_INTEGER], next);
    if (!(types & LK_JSON_FRACTION))
        return whole;
    return lk_nfa_either(b->nfa, whole, lk_nfa_real(b->nfa, &bounds.as[LK_AS_REAL], next));
}

lk_node lk_build_quoted(lk_build *b, lk_text text, lk_node next)
{
    lk_bytes quoted = {0};
    lk_node entry = LK_NFA_DEAD;
    if (next != LK_NFA_DEAD && lk_build_spend(b, 8 + text.size) &&
        lk_build_check(b, lk_json_quote(&quoted, (lk_span){text.data, text.size})))
        entry = lk_nfa_text(b->nfa, quoted.data, quoted.size, next);
    free(quoted.data);
    return entry;
}

static size_t count_classes(lk_text pattern)
{
    size_t count = 0;
    for (size_t i = 1; i < pattern.size; i++)
        count += pattern.data[i - 1] == '\\' && strchr("dpswDPSW", pattern.data[i]);
    return count;
}

/* A schema's pattern, or its format. NULL if it has none, or after a failure. */
static const lk_regex *regex_of(lk_build *b, const lk_schema *schema, int is_format)
{
    if (!schema || (is_format ? !schema->format : !schema->pattern) || !lk_build_spend(b, 0))
        return NULL;
    lk_regex *regex = &b->regexes[2 * (schema - b->tree->parts) + is_format];
    if (regex->root)
        return regex;
    const lk_text text = is_format ? (lk_text){schema->format, strlen(schema->format)}
                                   : lk_json_text(schema->pattern);
    if (!is_format)
        lk_build_note(b, schema, "the repeats and classes of pattern", 2);
    if (!lk_build_spend(b, CLASS_STEPS * count_classes(text)))
        return NULL;
    const lk_status status =
        lk_regex_parse(text, is_format ? 0 : LK_REGEX_SCHEMA, &b->unicode, regex);
    if (status != LK_OK)
        lk_build_check(b, lk_fail_at(&b->tree->document, schema->json, status, "in pattern: %s",
                                     lk_last_error()));
    return lk_build_spend(b, PARSING_STEPS * (regex->count + regex->sets.count)) ? regex : NULL;
}

/* How many terms there are once repeats are written out, which is done whatever the length.
 * NOLINTNEXTLINE(misc-no-recursion): LK_REGEX_MAX_DEPTH bounds it */
static size_t count_terms(const lk_regex *regex, uint32_t index)
{
    const lk_term *term = &regex->terms[index];
    size_t count = 1;
    for (uint32_t child = term->child; child; child = regex->terms[child].sibling)
        count = lk_add(count, count_terms(regex, child));
    if (term->kind == LK_TERM_REPEAT)
        count = lk_mul(count, lk_max(term->max == LK_UNBOUNDED ? term->min : term->max, 1));
    return count;
}

static lk_node matching(lk_build *b, const lk_regex *regex, lk_limits length, lk_node next)
{
    lk_nfa *nfa = b->nfa;
    if (!lk_build_spend(b, lk_add(count_terms(regex, regex->root), regex->sets.count)))
        return LK_NFA_DEAD;
    const lk_node text =
        lk_nfa_regex(nfa, regex, lk_nfa_plain_character, lk_repeat_count(length.least),
                     lk_repeat_count(length.most), lk_nfa_text(nfa, "\"", 1, next));
    return lk_nfa_text(nfa, "\"", 1, text);
}

/* The strings that match all the regexes, and are the literal if there is one. */
static lk_node matching_all(lk_build *b, lk_conjunction constraints, lk_limits length, lk_node next)
{
    lk_nfa scratch, *nfa = b->nfa;
    lk_nfa_init(&scratch);
    scratch.unrolls = 1;
    b->nfa = &scratch;
    lk_node operands[2];
    size_t count = 0;
    if (constraints.literal)
        operands[count++] = lk_build_quoted(b, lk_json_text(constraints.literal), LK_NFA_MATCH);
    EACH_CONSTRAINT (i, constraints)
        for (int is_format = 0; is_format < 2; is_format++) {
            const lk_regex *regex = regex_of(b, b->stack[i].schema, is_format);
            if (!regex)
                continue;
            if (count == 2) {
                operands[0] =
                    lk_nfa_both(&scratch, &scratch, operands[0], operands[1], LK_NFA_MATCH);
                count--;
            }
            operands[count] =
                matching(b, regex, count ? (lk_limits){0, SIZE_MAX} : length, LK_NFA_MATCH);
            count++;
        }
    lk_build_spend(b, 2 * scratch.count);
    b->nfa = nfa;
    nfa->status = scratch.status;
    const lk_node entry =
        count == 2 ? lk_nfa_both(nfa, &scratch, operands[0], operands[1], next) : LK_NFA_DEAD;
    lk_nfa_free(&scratch);
    return entry;
}

static int literal_fits(lk_build *b, lk_conjunction constraints, lk_limits length)
{
    const lk_text text = lk_json_text(constraints.literal);
    size_t characters = 0;
    for (size_t i = 0; i < text.size; i++)
        characters += (text.data[i] & 0xc0) != 0x80;
    EACH_CONSTRAINT (i, constraints)
        if (b->stack[i].literal && (!lk_build_spend(b, text.size / 4) ||
                                    !json_equal(b->stack[i].literal, constraints.literal)))
            return 0;
    return characters >= length.least && characters <= length.most;
}

lk_node lk_build_string(lk_build *b, lk_conjunction constraints, lk_node next)
{
    lk_limits length = {0, SIZE_MAX};
    const lk_regex *regex = NULL;
    size_t regex_count = 0;
    EACH_CONSTRAINT (i, constraints) {
        const lk_schema *schema = b->stack[i].schema;
        if (schema)
            lk_build_limit(b, &length, schema, schema->length, "minLength", "maxLength");
        for (int is_format = 0; is_format < 2; is_format++) {
            const lk_regex *found = regex_of(b, schema, is_format);
            regex = found ? found : regex;
            regex_count += found != NULL;
        }
    }
    if (!lk_build_spend(b, 0) || length.least > length.most ||
        (constraints.literal && !literal_fits(b, constraints, length)))
        return LK_NFA_DEAD;
    if (regex && (constraints.literal || regex_count > 1))
        return matching_all(b, constraints, length, next);
    if (regex)
        return matching(b, regex, length, next);
    if (constraints.literal)
        return lk_build_quoted(b, lk_json_text(constraints.literal), next);

    const size_t counted = length.most == SIZE_MAX ? length.least : length.most;
    const lk_node text = lk_nfa_repeat(
        b->nfa, b->plain || counted > MAX_ESCAPED_LENGTH ? lk_nfa_any_plain : lk_nfa_any_escaped,
        NULL, lk_repeat_count(length.least), lk_repeat_count(length.most),
        lk_nfa_text(b->nfa, "\"", 1, next));
    return lk_nfa_text(b->nfa, "\"", 1, text);
}
