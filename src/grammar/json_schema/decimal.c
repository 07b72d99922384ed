#include "grammar/json_schema/decimal.h"

#include <float.h>
#include <math.h>
#include <stdio.h>

#define LARGEST "1.7976931348623157e308"
#define FAR_EXPONENT 1000000

static size_t count_digits(const char *text)
{
    return strspn(text, "0123456789");
}

size_t lk_number_size(const char *text)
{
    size_t size = *text == '-';
    const size_t whole = count_digits(text + size);
    if (!whole || (whole > 1 && text[size] == '0'))
        return 0;
    size += whole;
    if (text[size] == '.' && count_digits(text + size + 1))
        size += 1 + count_digits(text + size + 1);
    if (text[size] == 'e' || text[size] == 'E') {
        const size_t start = size + 1 + (text[size + 1] == '+' || text[size + 1] == '-');
        if (count_digits(text + start))
            size = start + count_digits(text + start);
    }
    return size;
}

lk_notation lk_number_notation(const char *text)
{
    text += *text == '-';
    return count_digits(text) == lk_number_size(text) ? LK_AS_INTEGER : LK_AS_REAL;
}

int lk_decimal_read(const char *text, lk_decimal *number)
{
    const char *end = text + lk_number_size(text);
    *number = (lk_decimal){.sign = *text == '-' ? -1 : 1};
    text += *text == '-';
    number->point = (int)count_digits(text);
    for (int zeros = 0; text < end && *text != 'e' && *text != 'E'; text++) {
        if (*text == '0' && !number->count) {
            number->point--;
        } else if (*text == '0') {
            zeros++;
        } else if (*text != '.') {
            if (number->count + zeros >= LK_DECIMAL_DIGITS)
                return 0;
            for (; zeros; zeros--)
                number->digits[number->count++] = '0';
            number->digits[number->count++] = *text;
        }
    }
    const long exponent = text < end ? strtol(text + 1, NULL, 10) : 0;
    if (exponent > FAR_EXPONENT || exponent < -FAR_EXPONENT)
        return 0;
    number->point += (int)exponent;
    if (!number->count)
        number->sign = number->point = 0;
    return number->point <= DBL_MAX_10_EXP || isfinite(lk_decimal_to_double(number));
}

lk_decimal lk_decimal_of(const char *text)
{
    lk_decimal number;
    (void)lk_decimal_read(text, &number);
    return number;
}

/* Neither this nor from_double() spells a decimal point, which depends on the locale. */
double lk_decimal_to_double(const lk_decimal *number)
{
    char text[LK_DECIMAL_DIGITS + 16];
    (void)snprintf(text, sizeof text, "0%.*se%d", number->count, number->digits,
                   number->point - number->count);
    return number->sign * strtod(text, NULL);
}

int lk_decimal_rounds_to_whole(const lk_decimal *number)
{
    const double value = lk_decimal_to_double(number);
    return value == floor(value);
}

static lk_decimal from_double(double value, int digits)
{
    char text[64], *kept = text;
    (void)snprintf(text, sizeof text, "%.*e", digits - 1, value);
    for (const char *c = text; *c; c++)
        if (strchr("0123456789+-e", *c))
            *kept++ = *c;
    *kept = 0;
    char *exponent = strchr(text, 'e') + 1;
    (void)snprintf(exponent, 12, "%d", (int)strtol(exponent, NULL, 10) - (digits - 1));
    return lk_decimal_of(text);
}

/* From here on doubles are whole, and they skip integers. */
static int is_large(double value)
{
    return fabs(value) >= 0x1p53;
}

/* A decimal that rounds to `value`: a large one exactly, and otherwise a short one. */
static lk_decimal spell(double value)
{
    if (is_large(value)) {
        char text[LK_DECIMAL_DIGITS];
        (void)snprintf(text, sizeof text, "%.0f", value);
        return lk_decimal_of(text);
    }
    lk_decimal number = from_double(value, DBL_DIG);
    for (int digits = DBL_DIG + 1; lk_decimal_to_double(&number) != value; digits++)
        number = from_double(value, digits);
    return number;
}

int lk_decimal_compare(const lk_decimal *a, const lk_decimal *b)
{
    if (a->sign != b->sign)
        return a->sign < b->sign ? -1 : 1;
    int order = a->point - b->point;
    for (int i = 0; !order && (i < a->count || i < b->count); i++)
        order = lk_decimal_digit(a, i) - lk_decimal_digit(b, i);
    return a->sign * ((order > 0) - (order < 0));
}

void lk_decimal_round(lk_decimal *number, int places, int direction)
{
    int kept = number->point + places;
    if (!number->sign || number->count <= kept)
        return;
    const int grows = number->sign == direction;
    if (kept <= 0)
        number->point = -places;
    while (kept > 0 && number->digits[kept - 1] == (grows ? '9' : '0'))
        kept--;
    if (kept > 0) {
        number->count = kept;
        number->digits[kept - 1] = (char)(number->digits[kept - 1] + grows);
    } else if (grows) {
        *number = (lk_decimal){number->sign, number->point + 1, 1, "1"};
    } else {
        *number = (lk_decimal){0};
    }
}

lk_interval lk_interval_of(const char *low, const char *high)
{
    return (lk_interval){lk_decimal_of(low), lk_decimal_of(high)};
}

static void tighten(lk_interval *interval, const lk_decimal *bound, int direction)
{
    lk_decimal *end = direction > 0 ? &interval->low : &interval->high;
    if (lk_decimal_compare(bound, end) == direction)
        *end = *bound;
}

void lk_interval_narrow(lk_interval *interval, const lk_interval *other)
{
    tighten(interval, &other->low, 1);
    tighten(interval, &other->high, -1);
}

void lk_bounds_open(lk_bounds *bounds)
{
    bounds->as[LK_AS_INTEGER] = bounds->as[LK_AS_REAL] = lk_interval_of("-" LARGEST, LARGEST);
}

/* A bound that admits only numbers that round to something beyond `value`. */
static lk_decimal beyond(double value, int direction)
{
    const double next = nextafter(value, direction * HUGE_VAL);
    return isfinite(next) ? spell(next) : (lk_decimal){direction, DBL_MAX_10_EXP + 2, 1, "1"};
}

/* Rounding keeps the order, so an inclusive bound survives it when both sides are rounded. More is
 * needed only where a reader rounds one side, which changes nothing unless that is large. */
void lk_bounds_add(lk_bounds *bounds, const lk_decimal *bound, lk_notation notation, int direction,
                   int exclusive)
{
    const double rounded = lk_decimal_to_double(bound);
    lk_decimal end = exclusive ? beyond(rounded, direction) : *bound;
    for (int as = 0; as < LK_NOTATIONS; as++)
        tighten(&bounds->as[as], &end, direction);
    if (exclusive || !is_large(rounded))
        return;
    end = spell(rounded);
    if (notation == LK_AS_REAL) {
        tighten(&bounds->as[LK_AS_INTEGER], &end, direction);
    } else if (lk_decimal_compare(bound, &end) == direction) {
        end = beyond(rounded, direction);
        tighten(&bounds->as[LK_AS_REAL], &end, direction);
    }
}
