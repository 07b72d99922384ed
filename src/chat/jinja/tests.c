/* Tests, as in `value is defined`. */
#include "chat/jinja/builtins.h"

#define BIT(type) (1 << JINJA_##type)
#define NUMBERS (BIT(BOOLEAN) | BIT(INTEGER) | BIT(FLOAT) | BIT(HUGE))
/* An undefined value has Python's methods for these, though some only raise an exception. */
#define SEQUENCES (BIT(UNDEFINED) | BIT(STRING) | BIT(LIST) | BIT(TUPLE) | BIT(RANGE) | BIT(DICT))
#define ITERABLES (SEQUENCES | BIT(VIEW) | BIT(ITERATOR) | BIT(LOOP))
#define CALLABLES (BIT(UNDEFINED) | BIT(LOOP) | BIT(MACRO) | BIT(FUNCTION))

static lk_status has_type(const lk_jinja_call *call, lk_jinja_value *out)
{
    *out = lk_jinja_boolean(call->builtin->variant & 1 << call->self.type);
    return LK_OK;
}

static lk_status is_boolean(const lk_jinja_call *call, lk_jinja_value *out)
{
    const lk_jinja_value self = call->self;
    *out = lk_jinja_boolean(self.type == JINJA_BOOLEAN && self.integer == call->builtin->variant);
    return LK_OK;
}

static lk_status compares(const lk_jinja_call *call, lk_jinja_value *out)
{
    bool holds;
    LK_TRY(lk_jinja_compare(call->run, (lk_jinja_comparison)call->builtin->variant, call->self,
                            call->given[0], &holds));
    *out = lk_jinja_boolean(holds);
    return LK_OK;
}

/* Whether two equal strings or numbers are one object is up to Python's interpreter. */
static lk_status is_same(const lk_jinja_call *call, lk_jinja_value *out)
{
    const lk_jinja_value a = call->self, b = call->given[0];
    if (a.type == b.type && a.type != JINJA_NONE && a.type != JINJA_BOOLEAN &&
        a.type != JINJA_NAMESPACE)
        return lk_jinja_refuse(call->run, "sameas with %s", lk_jinja_type_name(a));
    *out = lk_jinja_boolean(false);
    return a.type == b.type ? compares(call, out) : LK_OK;
}

static lk_status leaves_remainder(const lk_jinja_call *call, lk_jinja_value *out)
{
    const lk_jinja_value divisor =
        *call->builtin->types ? call->given[0] : lk_jinja_integer(2, false);
    bool holds;
    LK_TRY(lk_jinja_operate(call->run, JINJA_MODULO, call->self, divisor, out));
    LK_TRY(lk_jinja_compare(call->run, JINJA_EQUAL, *out,
                            lk_jinja_integer(call->builtin->variant, false), &holds));
    *out = lk_jinja_boolean(holds);
    return LK_OK;
}

const lk_jinja_builtin lk_jinja_tests[] = {{"defined", has_type, ~BIT(UNDEFINED), "", {0}},
                                           {"undefined", has_type, BIT(UNDEFINED), "", {0}},
                                           {"none", has_type, BIT(NONE), "", {0}},
                                           {"boolean", has_type, BIT(BOOLEAN), "", {0}},
                                           {"integer", has_type, BIT(INTEGER) | BIT(HUGE), "", {0}},
                                           {"float", has_type, BIT(FLOAT), "", {0}},
                                           {"number", has_type, NUMBERS, "", {0}},
                                           {"string", has_type, BIT(STRING), "", {0}},
                                           {"mapping", has_type, BIT(DICT), "", {0}},
                                           {"sequence", has_type, SEQUENCES, "", {0}},
                                           {"iterable", has_type, ITERABLES, "", {0}},
                                           {"callable", has_type, CALLABLES, "", {0}},
                                           {"true", is_boolean, true, "", {0}},
                                           {"false", is_boolean, false, "", {0}},
                                           {"sameas", is_same, JINJA_EQUAL, "v", {"other"}},
                                           {"even", leaves_remainder, 0, "", {0}},
                                           {"odd", leaves_remainder, 1, "", {0}},
                                           {"divisibleby", leaves_remainder, 0, "v", {"num"}},
                                           {"in", compares, JINJA_IN, "v", {"seq"}},
                                           {"==", compares, JINJA_EQUAL, "v", {0}},
                                           {"eq", compares, JINJA_EQUAL, "v", {0}},
                                           {"equalto", compares, JINJA_EQUAL, "v", {0}},
                                           {"!=", compares, JINJA_UNEQUAL, "v", {0}},
                                           {"ne", compares, JINJA_UNEQUAL, "v", {0}},
                                           {"<", compares, JINJA_LESS, "v", {0}},
                                           {"lt", compares, JINJA_LESS, "v", {0}},
                                           {"lessthan", compares, JINJA_LESS, "v", {0}},
                                           {"<=", compares, JINJA_AT_MOST, "v", {0}},
                                           {"le", compares, JINJA_AT_MOST, "v", {0}},
                                           {">", compares, JINJA_GREATER, "v", {0}},
                                           {"gt", compares, JINJA_GREATER, "v", {0}},
                                           {"greaterthan", compares, JINJA_GREATER, "v", {0}},
                                           {">=", compares, JINJA_AT_LEAST, "v", {0}},
                                           {"ge", compares, JINJA_AT_LEAST, "v", {0}},
                                           {0}};
