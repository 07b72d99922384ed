/* Opening a device by name. */
#include "base/memory.h"
#include "base/pool.h"
#include "device/plugin.h"

#include <strings.h>

/* All but the first are plug-ins. */
static const char *const names[] = {
    "cpu",
#ifdef LK_CUDA
    "cuda",
#endif
};

const char *lk_device_name(size_t index)
{
    return index < LK_COUNT(names) ? names[index] : NULL;
}

static lk_status open_listed(size_t index, const lk_device_params *params, lk_device **device)
{
    const lk_backend *backend = &lk_cpu_backend;
    lk_status status = LK_OK;
#ifdef LK_CUDA
    if (index)
        status = lk_plugin_load(names[index], &backend);
#else
    (void)index;
#endif
    if (status == LK_OK)
        status = backend->open(params, lk_set_error, device);
    if (status == LK_OK)
        (*device)->backend = backend;
    return status;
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
    for (size_t i = 0; i < LK_COUNT(names); i++)
        if (!params.name || strcasecmp(params.name, names[i]) == 0)
            return open_listed(i, &params, device);
    return lk_fail(LK_ERR_DEVICE, "this build has no device \"%s\"; it has %s", params.name,
                   LK_COUNT(names) > 1 ? "cpu and cuda" : "cpu");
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
