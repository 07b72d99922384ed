/* Python's operators on numbers, strings and lists. */
#include "chat/jinja/text.h"

#include <math.h>

const char *const lk_jinja_symbols[JINJA_OPERATORS] = {"+", "-", "*", "/", "//", "%", "**", "~"};

static lk_status too_large(const lk_jinja_run *run)
{
    return lk_jinja_refuse(run, "arithmetic on an integer of over 64 bits");
}

static bool power_overflows(int64_t base, int64_t exponent, int64_t *result)
{
    for (*result = 1; exponent; exponent /= 2)
        if ((exponent % 2 && __builtin_mul_overflow(*result, base, result)) ||
            (exponent > 1 && __builtin_mul_overflow(base, base, &base)))
            return true;
    return false;
}

/* A quotient is rounded down, so a remainder has the divisor's sign. */
static bool overflows(lk_jinja_operator operation, int64_t a, int64_t b, int64_t *result)
{
    switch (operation) {
    case JINJA_ADD:
        return __builtin_add_overflow(a, b, result);
    case JINJA_SUBTRACT:
        return __builtin_sub_overflow(a, b, result);
    case JINJA_MULTIPLY:
        return __builtin_mul_overflow(a, b, result);
    case JINJA_POWER:
        return power_overflows(a, b, result);
    default:
        if (a == INT64_MIN && b == -1)
            return true;
        const bool rounds = a % b != 0 && (a < 0) != (b < 0);
        *result = operation == JINJA_MODULO ? a % b + (rounds ? b : 0) : a / b - rounds;
        return false;
    }
}

static double operate_on_floats(lk_jinja_operator operation, double a, double b)
{
    switch (operation) {
    case JINJA_ADD:
        return a + b;
    case JINJA_SUBTRACT:
        return a - b;
    case JINJA_MULTIPLY:
        return a * b;
    case JINJA_DIVIDE:
        return a / b;
    case JINJA_POWER:
        return pow(a, b);
    default:
        break;
    }
    const double rest = fmod(a, b);
    const bool rounds = rest != 0 && (rest < 0) != (b < 0);
    if (operation == JINJA_MODULO)
        return rest == 0 ? copysign(0, b) : rest + (rounds ? b : 0);
    const double quotient = round((a - rest) / b - rounds);
    return quotient == 0 ? copysign(0, a / b) : quotient;
}

static double real_of(lk_jinja_value number)
{
    return number.type == JINJA_FLOAT ? number.real : (double)number.integer;
}

static lk_status operate_on_numbers(const lk_jinja_run *run, lk_jinja_operator operation,
                                    lk_jinja_value a, lk_jinja_value b, lk_jinja_value *out)
{
    if (a.type == JINJA_HUGE || b.type == JINJA_HUGE)
        return too_large(run);
    if (operation >= JINJA_DIVIDE && operation <= JINJA_MODULO && !lk_jinja_is_true(b))
        return lk_jinja_error(run, "division by zero");
    const bool whole = lk_jinja_is_whole(a) && lk_jinja_is_whole(b),
               foreign = a.foreign || b.foreign;
    if (whole && operation != JINJA_DIVIDE && (operation != JINJA_POWER || b.integer >= 0)) {
        *out = lk_jinja_integer(0, foreign);
        return overflows(operation, a.integer, b.integer, &out->integer) ? too_large(run) : LK_OK;
    }
    if (whole && fmax(fabs(real_of(a)), fabs(real_of(b))) >= 0x1p53) /* Python rounds only once */
        return lk_jinja_refuse(run, "a division of integers of over 53 bits");
    *out = lk_jinja_float(operate_on_floats(operation, real_of(a), real_of(b)), foreign);
    if (operation == JINJA_POWER && !isfinite(out->real))
        return lk_jinja_refuse(run, "a power that is no finite real number");
    return LK_OK;
}

static lk_status extend(lk_jinja_run *run, lk_jinja_value *whole, lk_jinja_value more)
{
    if (whole->type == JINJA_STRING)
        return lk_jinja_append(run, whole, more);
    LK_TRY(lk_jinja_reserve(run, whole, more.size));
    for (size_t i = 0; i < more.size; i++)
        LK_TRY(lk_jinja_push(run, whole, more.items[i]));
    return LK_OK;
}

static bool can_extend(lk_jinja_value value)
{
    return value.type == JINJA_STRING || lk_jinja_is_list_or_tuple(value);
}

static lk_status repeat(lk_jinja_run *run, lk_jinja_value part, int64_t times, lk_jinja_value *out)
{
    *out = part.type == JINJA_STRING ? JINJA_TEXT("") : lk_jinja_of(part.type);
    out->foreign = part.foreign;
    for (int64_t i = 0; i < times && part.size; i++)
        LK_TRY(extend(run, out, part));
    out->is_markup = part.is_markup;
    return LK_OK;
}

/* What is added to markup is escaped for HTML, even though templates run without autoescaping. */
static lk_status add_sequences(lk_jinja_run *run, lk_jinja_value a, lk_jinja_value b,
                               lk_jinja_value *out)
{
    if (a.is_markup || b.is_markup) {
        LK_TRY(lk_jinja_escape_html(run, a, &a));
        LK_TRY(lk_jinja_escape_html(run, b, &b));
    }
    *out = a;
    return extend(run, out, b);
}

lk_status lk_jinja_operate(lk_jinja_run *run, lk_jinja_operator operation, lk_jinja_value left,
                           lk_jinja_value right, lk_jinja_value *out)
{
    if (operation == JINJA_CONCATENATE) {
        *out = JINJA_TEXT("");
        LK_TRY(lk_jinja_print(run, out, left));
        return lk_jinja_print(run, out, right);
    }
    if (lk_jinja_is_number(left) && lk_jinja_is_number(right))
        return operate_on_numbers(run, operation, left, right, out);
    if (operation == JINJA_ADD && left.type == right.type && can_extend(left))
        return add_sequences(run, left, right, out);
    if (operation == JINJA_MULTIPLY && can_extend(left) && lk_jinja_is_whole(right))
        return repeat(run, left, right.integer, out);
    if (operation == JINJA_MULTIPLY && can_extend(right) && lk_jinja_is_whole(left))
        return repeat(run, right, left.integer, out);
    if (operation == JINJA_MODULO && left.type == JINJA_STRING)
        return lk_jinja_format_percent(run, left, right, out);
    if (left.type == JINJA_UNDEFINED || right.type == JINJA_UNDEFINED)
        return lk_jinja_wrong_type(run, lk_jinja_symbols[operation],
                                   left.type == JINJA_UNDEFINED ? left : right);
    return lk_jinja_error(run, "%s cannot take %s and %s", lk_jinja_symbols[operation],
                          lk_jinja_type_name(left), lk_jinja_type_name(right));
}

lk_status lk_jinja_sign(lk_jinja_run *run, bool negate, lk_jinja_value value, lk_jinja_value *out)
{
    if (!lk_jinja_is_number(value))
        return lk_jinja_wrong_type(run, "a sign", value);
    return operate_on_numbers(run, JINJA_MULTIPLY, value, lk_jinja_integer(negate ? -1 : 1, false),
                              out);
}
