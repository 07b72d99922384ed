/* The device under test. */
#ifndef TESTS_SUPPORT_DEVICE_H
#define TESTS_SUPPORT_DEVICE_H

#include <logitkit/device.h>

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

/* The device that LK_DEVICE names, at the instruction set that LK_ISA names. Else the CPU, at
 * `isa`. */
static inline lk_device_params tested_device(const char *isa, size_t threads)
{
    lk_device_params params = LK_DEVICE_PARAMS_INIT;
    params.name = getenv("LK_DEVICE");
    params.isa = params.name ? getenv("LK_ISA") : isa;
    params.threads = threads;
    return params;
}

/* LK_SMALL=1 asks for the few cases that a GPU's sanitizers can afford. */
static inline bool is_small_run(void)
{
    const char *setting = getenv("LK_SMALL");
    return setting && !strcmp(setting, "1");
}

#endif
