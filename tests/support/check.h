/* cmocka, and what the tests of the public calls share. */
#ifndef TESTS_SUPPORT_CHECK_H
#define TESTS_SUPPORT_CHECK_H

#include "support/device.h"

#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

/* fail_msg() does not return, which analysers only believe of abort(). */
#define FAIL(...)              \
    do {                       \
        fail_msg(__VA_ARGS__); \
        abort();               \
    } while (0)

static inline void expect_ok(lk_status status)
{
    if (status != LK_OK)
        FAIL("status %d: %s", (int)status, lk_last_error());
}

static inline void expect_error(lk_status status, lk_status want, const char *words)
{
    if (status != want || !strstr(lk_last_error(), words))
        FAIL("got status %d, \"%s\"; want %d, with \"%s\"", (int)status, lk_last_error(), (int)want,
             words);
}

static inline void expect_near(double got, double want, double bound)
{
    if (!(fabs(got - want) <= bound))
        FAIL("got %.9g, want %.9g within %.3g", got, want, bound);
}

/* Zeroed; free() it. */
static inline void *must_alloc(size_t count, size_t size)
{
    void *memory = calloc(count ? count : 1, size);
    if (!memory)
        FAIL("%s", "out of memory");
    return memory;
}

static inline lk_device *open_tested(const char *isa, size_t threads)
{
    const lk_device_params params = tested_device(isa, threads);
    lk_device *device;
    expect_ok(lk_device_open(&params, &device));
    return device;
}

#endif
