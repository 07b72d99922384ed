/* Opening a device by name. */
#include "base/memory.h"
#include "base/pool.h"
#include "device/backend.h"

#include <strings.h>

extern const lk_backend lk_cpu_backend;

static const lk_backend *const backends[] = {&lk_cpu_backend};

const char *lk_device_name(size_t index)
{
    return index < LK_COUNT(backends) ? backends[index]->name : NULL;
}

lk_status lk_device_open(const lk_device_params *given, lk_device **device)
{
    lk_device_params params = LK_DEVICE_PARAMS_INIT;
    LK_TRY(LK_CLEAR(device));
    LK_TRY(lk_adopt(&params, given, "lk_device_params"));
    if (params.threads > LK_MAX_THREADS)
        return lk_fail(LK_ERR_ARGUMENT, "threads is %zu; expected at most %d", params.threads,
                       LK_MAX_THREADS);
    if (!params.threads)
        params.threads = lk_min(lk_cpu_count(), LK_MAX_THREADS);
    for (size_t i = 0; i < LK_COUNT(backends); i++)
        if (!params.name || strcasecmp(params.name, backends[i]->name) == 0)
            return backends[i]->open(&params, device);
    return lk_fail(LK_ERR_DEVICE, "this build has no device \"%s\"; it has cpu", params.name);
}

void lk_device_close(lk_device *device)
{
    if (device)
        device->backend->close(device);
}

const char *lk_device_describe(const lk_device *device)
{
    return device->description;
}
