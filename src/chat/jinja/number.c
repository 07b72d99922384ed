/* Spelling and reading numbers. The C library never sees a decimal point, which is the locale's. */
#include "chat/jinja/text.h"

#include <math.h>
#include <stdio.h>

#define MAX_DIGITS 800 /* a double's rounding depends on 768, and on whether any more follow */

/* Finds the shortest digits * 10^exponent that reads as `real`, which is positive. */
static uint64_t shortest_digits(double real, int *exponent)
{
    for (int count = 1;; count++) {
        char text[64];
        snprintf(text, sizeof text, "%.*e", count - 1, real);
        const char *mark = strrchr(text, 'e');
        uint64_t nearest = 0;
        for (const char *c = text; c < mark; c++)
            if (lk_jinja_digit(*c) < 10)
                nearest = 10 * nearest + lk_jinja_digit(*c);
        *exponent = (int)strtol(mark + 1, NULL, 10) - (count - 1);
        /* At a power of two, the gap to the next double is twice that to the one before. */
        for (uint64_t digits = nearest; digits <= nearest + 1; digits++) {
            snprintf(text, sizeof text, "%llue%d", (unsigned long long)digits, *exponent);
            if (strtod(text, NULL) == real || count == 17)
                return digits;
        }
    }
}

lk_span lk_jinja_spell_float(double real, char buffer[JINJA_NUMBER_SIZE])
{
    static const char zeros[] = "0000000000000000";
    if (!isfinite(real))
        return lk_span_of(isnan(real) ? "nan" : real < 0 ? "-inf" : "inf");
    int exponent = 0;
    char digits[24], text[96];
    const int count =
        snprintf(digits, sizeof digits, "%llu",
                 (unsigned long long)(real == 0 ? 0 : shortest_digits(fabs(real), &exponent)));
    const int point = count + exponent;
    const char *sign = signbit(real) ? "-" : "";
    if (point < -3 || point > 16)
        snprintf(text, sizeof text, "%s%c%s%se%+03d", sign, digits[0], count > 1 ? "." : "",
                 digits + 1, point - 1);
    else if (point <= 0)
        snprintf(text, sizeof text, "%s0.%.*s%s", sign, -point, zeros, digits);
    else if (exponent >= 0)
        snprintf(text, sizeof text, "%s%s%.*s.0", sign, digits, exponent, zeros);
    else
        snprintf(text, sizeof text, "%s%.*s.%s", sign, point, digits, digits + point);
    return (lk_span){memcpy(buffer, text, strlen(text) + 1), strlen(text)};
}

unsigned lk_jinja_digit(char character)
{
    const unsigned digit = (unsigned)character - '0', letter = ((unsigned)character | 0x20) - 'a';
    return digit < 10 ? digit : letter < 6 ? 10 + letter : 16;
}

static bool is_digit_at(lk_span text, size_t at)
{
    return at < text.size && lk_jinja_digit(text.data[at]) < 10;
}

static bool is_one_of(lk_span text, size_t at, char first, char second)
{
    return at < text.size && (text.data[at] == first || text.data[at] == second);
}

static size_t skip_digits(lk_span text, size_t at)
{
    while (is_digit_at(text, at))
        at += is_one_of(text, at + 1, '_', '_') && is_digit_at(text, at + 2) ? 2 : 1;
    return at;
}

static bool read_integer(lk_span digits, int64_t *integer)
{
    *integer = 0;
    for (size_t i = 0; i < digits.size; i++)
        if (is_digit_at(digits, i) &&
            (__builtin_mul_overflow(*integer, 10, integer) ||
             __builtin_add_overflow(*integer, lk_jinja_digit(digits.data[i]), integer)))
            return false;
    return true;
}

static double read_real(lk_span mantissa, int64_t exponent)
{
    char text[MAX_DIGITS + JINJA_NUMBER_SIZE] = "0";
    size_t count = 1;
    bool is_fraction = false;
    for (size_t i = 0; i < mantissa.size; i++) {
        const char character = mantissa.data[i];
        is_fraction |= character == '.';
        if (!is_digit_at(mantissa, i))
            continue;
        exponent -= is_fraction;
        if (count == MAX_DIGITS) {
            exponent++;
            if (character != '0')
                text[count - 1] = '1';
        } else if (count > 1 || character != '0') {
            text[count++] = character;
        }
    }
    snprintf(text + count, JINJA_NUMBER_SIZE, "e%lld", (long long)exponent);
    return strtod(text, NULL);
}

size_t lk_jinja_read_number(lk_span text, bool lone_point, lk_jinja_value *number)
{
    const size_t whole = skip_digits(text, 0);
    size_t end = whole;
    if (is_one_of(text, end, '.', '.')) {
        const bool has_fraction = is_digit_at(text, end + 1);
        if (lone_point ? whole || has_fraction : whole && has_fraction)
            end = skip_digits(text, end + 1);
    }
    const lk_span mantissa = lk_span_cut(text, 0, end);
    int64_t exponent = 0;
    const size_t first = end + 1 + is_one_of(text, end + 1, '+', '-');
    if (end && is_one_of(text, end, 'e', 'E') && is_digit_at(text, first)) {
        end = skip_digits(text, first);
        if (!read_integer(lk_span_cut(text, first, end), &exponent) || exponent > UINT32_MAX)
            exponent = UINT32_MAX; /* no text has the digits to make up for it */
        exponent *= text.data[first - 1] == '-' ? -1 : 1;
    }
    *number = lk_jinja_integer(0, false);
    if (end > whole)
        *number = lk_jinja_float(read_real(mantissa, exponent), false);
    else if (!read_integer(mantissa, &number->integer))
        *number = lk_jinja_of(JINJA_HUGE);
    return end;
}
