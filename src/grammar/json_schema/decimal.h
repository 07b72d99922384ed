/* Exact decimal numbers, and the ranges that a schema's bounds leave. */
#ifndef LK_GRAMMAR_JSON_SCHEMA_DECIMAL_H
#define LK_GRAMMAR_JSON_SCHEMA_DECIMAL_H

#include "grammar/automaton/nfa.h"

#define LK_DECIMAL_DIGITS 320 /* enough for any whole double */

/* sign * 0.digits * 10^point. The digits neither start nor end with a 0, and zero has none. */
typedef struct lk_decimal {
    int sign, point, count;
    char digits[LK_DECIMAL_DIGITS];
} lk_decimal;

/* Readers such as Python's keep integers exact and round all other numbers, so it matters how a
 * number is written. */
typedef enum lk_notation { LK_AS_INTEGER, LK_AS_REAL, LK_NOTATIONS } lk_notation;

/* Both ends are included. */
typedef struct lk_interval {
    lk_decimal low, high;
} lk_interval;

static inline int lk_is_digit(char c)
{
    return c >= '0' && c <= '9';
}

static inline int lk_starts_number(char c)
{
    return c == '-' || lk_is_digit(c);
}

static inline int lk_continues_number(char c)
{
    return lk_starts_number(c) || c == '.' || c == 'e' || c == 'E' || c == '+';
}

/* The size of the JSON number that starts `text`, or 0. A NUL must follow the text. */
size_t lk_number_size(const char *text);
lk_notation lk_number_notation(const char *text);

/* Reads such a number. Returns 0 if it has too many digits, or is beyond the largest double. */
int lk_decimal_read(const char *text, lk_decimal *number);
lk_decimal lk_decimal_of(const char *text); /* of a text that is known to fit */
double lk_decimal_to_double(const lk_decimal *number);
int lk_decimal_compare(const lk_decimal *a, const lk_decimal *b);

/* Rounds to `places` after the point: upwards if `direction` is 1, and downwards if it is -1. */
void lk_decimal_round(lk_decimal *number, int places, int direction);

/* The digit at `index`, counted from the first, or the 0 that is implied there. */
static inline int lk_decimal_digit(const lk_decimal *number, int index)
{
    return index >= 0 && index < number->count ? number->digits[index] - '0' : 0;
}

static inline int lk_decimal_is_whole(const lk_decimal *number)
{
    return number->count <= number->point;
}

int lk_decimal_rounds_to_whole(const lk_decimal *number); /* as a double */

lk_interval lk_interval_of(const char *low, const char *high);
void lk_interval_narrow(lk_interval *interval, const lk_interval *other);

static inline int lk_interval_is_empty(const lk_interval *interval)
{
    return lk_decimal_compare(&interval->low, &interval->high) > 0;
}

static inline int lk_interval_has(const lk_interval *interval, const lk_decimal *number)
{
    return lk_decimal_compare(&interval->low, number) <= 0 &&
           lk_decimal_compare(number, &interval->high) <= 0;
}

/* The numbers that are in bounds for every reader, whether it rounds all to double, none, or those
 * that are spelled as reals. */
typedef struct lk_bounds {
    lk_interval as[LK_NOTATIONS];
} lk_bounds;

/* All that is finite as a double. */
void lk_bounds_open(lk_bounds *bounds);

/* Adds a minimum if `direction` is 1, and a maximum if it is -1. */
void lk_bounds_add(lk_bounds *bounds, const lk_decimal *bound, lk_notation notation, int direction,
                   int exclusive);

/* Automata for the JSON numbers in an interval (number.c). An integer has no point or exponent; a
 * real has one or both. */
lk_node lk_nfa_integer(lk_nfa *nfa, const lk_interval *interval, lk_node next);
lk_node lk_nfa_real(lk_nfa *nfa, const lk_interval *interval, lk_node next);

/* The numbers that are multiples of one divisor, and not of another (multiple.c). The divisors are
 * in units of 10^-decimals. */
typedef struct lk_multiples {
    int decimals;
    uint64_t of, not_of; /* 0 for none */
} lk_multiples;

/* Adds a positive divisor that the numbers must have, or else must lack. Returns 0 if that takes
 * too many digits, or they already lack another. */
int lk_multiples_add(lk_multiples *multiples, const lk_decimal *divisor, int must_divide);

/* Those in an interval that have up to 15 digits, which every double keeps, and no exponent. */
lk_node lk_nfa_multiples(lk_nfa *nfa, const lk_interval *interval, lk_multiples multiples,
                         int allows_point, lk_node next);

/* Whether every reader finds that the divisor divides the number, or else that it does not. */
int lk_decimal_divides(const lk_decimal *divisor, const lk_decimal *number, int expected);

#endif
