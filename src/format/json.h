/* JSON text to Jansson's values. Jansson's own parser is not to be called: version 2.14 overruns a
 * buffer when memory runs out, and no version reads all that Python writes. */
#ifndef LK_FORMAT_JSON_H
#define LK_FORMAT_JSON_H

#include "base/span.h"

#include <jansson.h>
#include <math.h>

#define LK_JSON_MAX_NESTING 256

/* Flags, beside Jansson's JSON_REJECT_DUPLICATES, JSON_DECODE_ANY, JSON_DECODE_INT_AS_REAL and
 * JSON_ALLOW_NUL. */
enum {
    /* Also Infinity, -Infinity, NaN and numbers of any size, as reals: see lk_json_number(). */
    LK_JSON_ANY_NUMBER = 0x100,
    /* Also \u0000, even in a key, and half a surrogate pair, which becomes U+FFFD. */
    LK_JSON_ANY_STRING = 0x200,
    /* A number is not converted. It becomes an integer that holds its offset in the text. */
    LK_JSON_NUMBER_OFFSETS = 0x400,
    /* Each member of the outermost value is checked, and becomes a string that holds its text. */
    LK_JSON_MEMBER_TEXTS = 0x800,
};

/* LK_ERR_FORMAT leaves the message to the caller, and fills `error` unless that is NULL. Lines and
 * columns count from 1, and columns count characters. *root is NULL after any failure. */
lk_status lk_json_parse(const char *text, size_t size, size_t flags, json_t **root,
                        json_error_t *error);

/* The status of a call that can fail only for lack of memory, and sets no message. */
static inline lk_status lk_allocated(int succeeded)
{
    return succeeded ? LK_OK : lk_fail(LK_ERR_MEMORY, "out of memory");
}

/* Empty unless `value` is a string. */
static inline lk_span lk_json_span(const json_t *value)
{
    return json_is_string(value) ? (lk_span){json_string_value(value), json_string_length(value)}
                                 : LK_SPAN("");
}

/* Adds to an object that serves as a set of names. */
static inline lk_status lk_json_add_key(json_t *set, const char *name)
{
    return lk_allocated(json_object_set_new(set, name, json_true()) == 0);
}

/* Jansson's reals are finite, so the largest doubles stand in for the others. They are far outside
 * the range of a float and of any integer, and a reader that checks a range refuses them. */
#define LK_JSON_INFINITY 0x1.fffffffffffffp1023
#define LK_JSON_NAN 0x1.ffffffffffffep1023

/* json_number_value() that gives the infinities and NaN back. */
static inline double lk_json_number(const json_t *value)
{
    const double number = json_number_value(value);
    if (fabs(number) == LK_JSON_INFINITY)
        return copysign(INFINITY, number);
    return number == LK_JSON_NAN ? NAN : number;
}

/* json_real() that takes them. */
static inline json_t *lk_json_real(double number)
{
    if (isnan(number))
        return json_real(LK_JSON_NAN);
    return json_real(fabs(number) < LK_JSON_NAN ? number : copysign(LK_JSON_INFINITY, number));
}

#endif
