/* Sizes as users write them. */
#include "base/status.h"

#include <logitkit/options.h>

#include <strings.h>

/* The power of 1,024 that a unit stands for, or -1. */
static int unit_power(const char *unit)
{
    static const char letters[] = "KkMmGgTt";
    const char *letter = *unit ? strchr(letters, *unit) : NULL;
    if (letter)
        unit += 1 + (unit[1] == 'i' && unit[2]);
    if (*unit && strcasecmp(unit, "B") != 0)
        return -1;
    return letter ? 1 + (int)(letter - letters) / 2 : 0;
}

lk_status lk_size_parse(const char *name, const char *text, size_t *bytes)
{
    LK_TRY(LK_NEED(name));
    LK_TRY(LK_NEED(text));
    LK_TRY(LK_NEED(bytes));
    double value = 0, divisor = 1;
    const char *at = text;
    for (int in_fraction = 0; (*at >= '0' && *at <= '9') || (*at == '.' && !in_fraction); at++) {
        divisor *= in_fraction ? 10 : 1;
        in_fraction |= *at == '.';
        value = *at == '.' ? value : 10 * value + (*at - '0');
    }
    const int power = unit_power(at + (*at == ' '));
    value = power < 0 ? 0 : value / divisor * (double)(UINT64_C(1) << 10 * power);
    if (!(value >= 1 && value < (double)SIZE_MAX))
        return lk_fail(LK_ERR_ARGUMENT,
                       "%s is \"%.100s\"; expected a number of bytes above 0, such as 500M or 1.5G",
                       name, text);
    *bytes = (size_t)value;
    return LK_OK;
}
