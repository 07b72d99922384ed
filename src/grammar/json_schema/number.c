/* Automata for the JSON numbers within bounds. */
#include "grammar/json_schema/decimal.h"

#include "grammar/json_schema/spelling.h"

/* The most digits on either side of the point, unless a bound needs more. Any double can be written
 * in them, and a model that repeats a digit is stopped. */
#define DIGITS 20
#define MAX_EXPONENT 307 /* unless a bound needs more: every mantissa is finite with it */
#define MAX_WIDTH (2 * LK_DECIMAL_DIGITS + 2)

static int larger(int a, int b)
{
    return a > b ? a : b;
}

static lk_node digit(lk_nfa *nfa, int low, int high, lk_node next)
{
    return low > high ? LK_NFA_DEAD
                      : lk_nfa_range(nfa, (uint8_t)('0' + low), (uint8_t)('0' + high), next);
}

/* How numbers are written. Places are counted from the right, from 1. */
typedef struct layout {
    lk_nfa *nfa;
    int decimals;           /* the most digits after the point */
    int needs_point;        /* if so, a digit follows it */
    lk_node next;           /* after the number */
    int known;              /* entries of `any` */
    lk_node any[MAX_WIDTH]; /* [n]: whatever digits are left after the one in place n + 1 */
} layout;

/* What follows a digit with `left` places to its right: `digits`, or the end if the 0s that this
 * implies are in bounds. */
static lk_node follow(const layout *l, int left, lk_node digits, int zeros_fit)
{
    if (left > l->decimals)
        return digits;
    if (left == l->decimals)
        digits = lk_nfa_text(l->nfa, ".", 1, digits);
    const int may_end = zeros_fit && (left < l->decimals || !l->needs_point);
    return lk_nfa_either(l->nfa, digits, may_end ? l->next : LK_NFA_DEAD);
}

static lk_node any_digits(layout *l, int left)
{
    for (; l->known <= left; l->known++) {
        const lk_node digits = l->known ? digit(l->nfa, 0, 9, l->any[l->known - 1]) : LK_NFA_DEAD;
        l->any[l->known] = follow(l, l->known, digits, 1);
    }
    return l->any[left];
}

/* The digits of a bound, by place. */
typedef struct row {
    uint8_t at[MAX_WIDTH];
    int last; /* to its right all digits are the least restrictive, 0 or 9 */
} row;

static row row_of(const layout *l, const lk_decimal *bound, int width, int loosest)
{
    row r = {.last = width + 1};
    for (int place = width; place > 0; place--) {
        r.at[place] = (uint8_t)(bound ? lk_decimal_digit(bound, bound->point + l->decimals - place)
                                      : loosest);
        if (r.at[place] != loosest)
            r.last = place;
    }
    return r;
}

/* What may follow the digit in `place`, if all so far were those of a bound. */
static lk_node along(layout *l, const row *bound, int place, int is_low)
{
    const int start = bound->last < place ? bound->last : place;
    lk_node rest = any_digits(l, start - 1);
    for (int p = start; p < place; p++) {
        const int d = bound->at[p];
        const lk_node inside =
            digit(l->nfa, is_low ? d + 1 : 0, is_low ? 9 : d - 1, any_digits(l, p - 1));
        rest = follow(l, p, lk_nfa_either(l->nfa, inside, digit(l->nfa, d, d, rest)), !is_low);
    }
    return rest;
}

/* The numbers with `whole` digits before the point. A bound is NULL if it has more or fewer. */
static lk_node of_width(layout *l, int whole, const lk_decimal *least, const lk_decimal *most)
{
    const int width = whole + l->decimals;
    row low = row_of(l, least, width, 0);
    const row high = row_of(l, most, width, 9);
    if (!least) {
        low.at[width] = 1;
        low.last = width;
    }
    int place = width; /* the first in which they differ, or else the last */
    while (place > 1 && low.at[place] == high.at[place])
        place--;

    int first = low.at[place], last = high.at[place];
    lk_node entry = LK_NFA_DEAD;
    if (low.last < place) {
        entry = digit(l->nfa, first, first, along(l, &low, place, 1));
        first++;
    }
    if (high.last < place) {
        entry = lk_nfa_either(l->nfa, entry, digit(l->nfa, last, last, along(l, &high, place, 0)));
        last--;
    }
    entry = lk_nfa_either(l->nfa, entry, digit(l->nfa, first, last, any_digits(l, place - 1)));
    for (; place < width; place++)
        entry = digit(l->nfa, low.at[place + 1], low.at[place + 1],
                      follow(l, place, entry, low.last > place));
    return entry;
}

/* Numbers from 0 up, without an exponent. */
static lk_node positional(lk_nfa *nfa, lk_interval range, int decimals, int needs_point,
                          lk_node next)
{
    lk_decimal_round(&range.low, decimals, 1);
    lk_decimal_round(&range.high, decimals, -1);
    if (lk_interval_is_empty(&range))
        return LK_NFA_DEAD;
    layout l = {.nfa = nfa, .decimals = decimals, .needs_point = needs_point, .next = next};
    const int first = larger(range.low.point, 1), last = larger(range.high.point, 1);
    lk_node entry = LK_NFA_DEAD;
    for (int whole = first; whole <= last; whole++)
        entry = lk_nfa_either(nfa, entry,
                              of_width(&l, whole, whole == first ? &range.low : NULL,
                                       whole == last ? &range.high : NULL));
    return entry;
}

static lk_decimal nines(int count, int point)
{
    lk_decimal number = {.sign = 1, .point = point, .count = count};
    memset(number.digits, '9', (size_t)count);
    return number;
}

static lk_decimal power_of_ten(int exponent)
{
    return (lk_decimal){1, exponent + 1, 1, "1"};
}

static lk_decimal decimal_of(int value)
{
    const char text[] = {(char)('0' + value / 100), (char)('0' + value / 10 % 10),
                         (char)('0' + value % 10), 0};
    return lk_decimal_of(text + (value < 100) + (value < 10));
}

/* printf() writes two digits or more. */
static lk_node exponent_digits(lk_nfa *nfa, int low, int high, lk_node next)
{
    if (low > high)
        return LK_NFA_DEAD;
    const lk_interval range = {decimal_of(low), decimal_of(high)};
    const lk_node padded = digit(nfa, 0, 0, digit(nfa, low, high < 9 ? high : 9, next));
    return lk_nfa_either(nfa, padded, positional(nfa, range, 0, 0, next));
}

static lk_node exponent(lk_nfa *nfa, int low, int high, lk_node next)
{
    const lk_node up = exponent_digits(nfa, larger(low, 0), high, next);
    const lk_node down = exponent_digits(nfa, larger(-high, 1), -low, next);
    const lk_node plus = lk_nfa_either(nfa, up, lk_nfa_text(nfa, "+", 1, up));
    return lk_nfa_ranges(nfa, "eeEE", lk_nfa_either(nfa, plus, lk_nfa_text(nfa, "-", 1, down)));
}

static int is_unbounded(const lk_interval *range)
{
    lk_bounds all;
    lk_bounds_open(&all);
    return !lk_decimal_compare(&range->high, &all.as[LK_AS_REAL].high);
}

/* Numbers above 0, with one digit from 1 to 9 before the point, and an exponent. */
static lk_node scientific(lk_nfa *nfa, lk_interval range, int decimals, lk_node next)
{
    const lk_interval mantissas = {power_of_ten(0), nines(decimals + 1, 1)};
    if (!range.high.sign)
        return LK_NFA_DEAD;
    if (!range.low.sign || range.low.point <= -MAX_EXPONENT) {
        if (range.high.point > -MAX_EXPONENT)
            range.low = power_of_ten(-MAX_EXPONENT);
        else /* the least that does not round to 0 */
            lk_interval_narrow(&range, &(lk_interval){lk_decimal_of("5e-324"), range.high});
    }
    if (is_unbounded(&range) && range.low.point <= MAX_EXPONENT)
        range.high = nines(decimals + 1, MAX_EXPONENT + 1);
    if (lk_interval_is_empty(&range))
        return LK_NFA_DEAD;

    /* Only the first and the last exponent can restrict the mantissa. */
    int first = range.low.point - 1, last = range.high.point - 1;
    range.low.point = range.high.point = 1;
    if (first == last)
        return positional(nfa, range, decimals, 0, exponent(nfa, first, last, next));
    lk_node entry = LK_NFA_DEAD;
    if (lk_decimal_compare(&range.low, &mantissas.low)) {
        const lk_interval part = {range.low, mantissas.high};
        entry = positional(nfa, part, decimals, 0, exponent(nfa, first, first, next));
        first++;
    }
    if (lk_decimal_compare(&range.high, &mantissas.high)) {
        const lk_interval part = {mantissas.low, range.high};
        const lk_node top = positional(nfa, part, decimals, 0, exponent(nfa, last, last, next));
        entry = lk_nfa_either(nfa, entry, top);
        last--;
    }
    const lk_node middle = exponent(nfa, first, last, next);
    return lk_nfa_either(nfa, entry, positional(nfa, mantissas, decimals, 0, middle));
}

static lk_node unsigned_integer(lk_nfa *nfa, lk_interval range, lk_node next)
{
    const int digits = larger(DIGITS, range.low.point + 1);
    if (is_unbounded(&range) && digits < range.high.point)
        range.high = nines(digits, digits);
    return positional(nfa, range, 0, 0, next);
}

static lk_node unsigned_real(lk_nfa *nfa, lk_interval range, lk_node next)
{
    /* Only in a narrow range can all the digits of the bounds be needed. */
    lk_interval coarse = range;
    lk_decimal_round(&coarse.low, DIGITS + 1 - range.low.point, 1);
    const int decimals =
        lk_interval_is_empty(&coarse) ? larger(DIGITS, range.low.count - 1) : DIGITS;
    const lk_node entry = scientific(nfa, range, decimals, next);
    if (range.high.point > DIGITS)
        range.high = nines(2 * DIGITS, DIGITS);
    return lk_nfa_either(nfa, entry, positional(nfa, range, DIGITS, 1, next));
}

typedef lk_node magnitudes(lk_nfa *nfa, lk_interval range, lk_node next);

/* Zero may have a minus sign if the range reaches below it. */
static lk_node with_sign(lk_nfa *nfa, const lk_interval *range, magnitudes *build, lk_node next)
{
    if (lk_interval_is_empty(range))
        return LK_NFA_DEAD;
    lk_interval up = *range, down = {range->high, range->low};
    down.low.sign = -down.low.sign;
    down.high.sign = -down.high.sign;
    if (up.low.sign < 0)
        up.low = (lk_decimal){0};
    if (down.low.sign < 0)
        down.low = (lk_decimal){0};

    const lk_node positive = up.high.sign < 0 ? LK_NFA_DEAD : build(nfa, up, next);
    if (down.high.sign <= 0)
        return positive;
    const int is_symmetric = !lk_decimal_compare(&up.high, &down.high);
    const lk_node negative = is_symmetric ? positive : build(nfa, down, next);
    return lk_nfa_either(nfa, positive, lk_nfa_text(nfa, "-", 1, negative));
}

lk_node lk_nfa_integer(lk_nfa *nfa, const lk_interval *interval, lk_node next)
{
    return with_sign(nfa, interval, unsigned_integer, next);
}

lk_node lk_nfa_real(lk_nfa *nfa, const lk_interval *interval, lk_node next)
{
    return with_sign(nfa, interval, unsigned_real, next);
}
