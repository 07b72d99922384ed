/* Copies from the device to the host, through a staging buffer that is mapped asynchronously. */
#include "backend/webgpu/runtime/readback.h"

/* The states of a staging buffer, beside the values of WGPUMapAsyncStatus. */
#define IDLE 0u
#define PENDING UINT32_MAX
#define ABANDONED (UINT32_MAX - 1) /* destroyed while pending: the callback frees it */

#define LEAST_SIZE 8

struct lk_readback {
    lk_buffer staging;
    size_t size; /* of the copy that was started */
    atomic_uint state;
    uint64_t data[];
};

/* Any thread that polls a wrapped device may call this. */
static void take_mapping(WGPUMapAsyncStatus status, WGPUStringView message, void *user,
                         void *unused)
{
    lk_readback *readback = user;
    (void)message;
    (void)unused;
    if (atomic_exchange(&readback->state, status) == ABANDONED)
        free(readback);
}

static lk_status create(lk_gpu *gpu, size_t size, size_t data_size, lk_readback **readback)
{
    if (!(*readback = calloc(1, lk_add(sizeof **readback, data_size))))
        return lk_gpu_no_memory(gpu);
    return lk_gpu_allocate_staging(gpu, lk_max(size, LEAST_SIZE), &(*readback)->staging);
}

void lk_readback_release(lk_readback *readback)
{
    if (!readback)
        return;
    if (readback->state != IDLE)
        wgpuBufferUnmap(readback->staging.handle);
    lk_gpu_release(&readback->staging);
    if (atomic_exchange(&readback->state, ABANDONED) != PENDING)
        free(readback);
}

static lk_status poll_mapping(lk_gpu *gpu, const lk_readback *readback, int waits)
{
    for (int polls = 1; polls && readback->state == PENDING; polls = waits)
        LK_TRY(lk_gpu_poll(gpu, waits));
    return LK_OK;
}

static lk_status start(lk_gpu *gpu, lk_readback *readback, const lk_memory *from, size_t count)
{
    WGPUBuffer staging = readback->staging.handle;
    if (readback->state != IDLE) {
        wgpuBufferUnmap(staging); /* which ends a pending mapping at once */
        LK_TRY(poll_mapping(gpu, readback, 1));
        readback->state = IDLE;
    }
    readback->size = 0;
    for (size_t i = 0; i < count; readback->size += from[i++].size)
        lk_gpu_copy(gpu, (lk_memory){&readback->staging, readback->size, from[i].size}, from[i]);
    /* A mapping waits only for the submissions that use its buffer. */
    if (!readback->size)
        lk_gpu_copy(gpu, (lk_memory){&readback->staging, 0, LEAST_SIZE},
                    (lk_memory){gpu->absent, 0, LEAST_SIZE});
    LK_TRY(lk_gpu_submit(gpu));
    readback->state = PENDING;
    wgpuBufferMapAsync(staging, WGPUMapMode_Read, 0, lk_max(readback->size, LEAST_SIZE),
                       (WGPUBufferMapCallbackInfo){NULL, WGPUCallbackMode_AllowSpontaneous,
                                                   take_mapping, readback, NULL});
    return LK_OK;
}

/* If the copy has arrived, moves it to `to`, which leaves the state IDLE. A mapped range would not
 * outlast the device's loss. */
static lk_status finish(lk_gpu *gpu, lk_readback *readback, int waits, void *to)
{
    LK_TRY(poll_mapping(gpu, readback, waits));
    const unsigned state = readback->state;
    if (state == IDLE || state == PENDING)
        return LK_OK;
    lk_gpu_look_for_loss(gpu);
    LK_TRY(lk_gpu_check(gpu));
    readback->state = IDLE;
    if (state != WGPUMapAsyncStatus_Success)
        return lk_gpu_fail(gpu, LK_ERR_DEVICE, "the WebGPU device could not be read from");
    WGPUBuffer staging = readback->staging.handle;
    if (readback->size)
        memcpy(to, wgpuBufferGetConstMappedRange(staging, 0, readback->size), readback->size);
    wgpuBufferUnmap(staging);
    gpu->unsent_size = 0;
    gpu->is_idle = 1;
    return LK_OK;
}

lk_status lk_gpu_read(lk_gpu *gpu, lk_memory from, void *to)
{
    const size_t most = lk_min(from.size, LK_STAGING_LIMIT);
    if (!gpu->reader || gpu->reader->staging.size < most) {
        lk_readback_release(gpu->reader);
        const lk_status status = create(gpu, lk_min(2 * most, LK_STAGING_LIMIT), 0, &gpu->reader);
        if (status != LK_OK) {
            lk_readback_release(gpu->reader);
            gpu->reader = NULL;
            return status;
        }
    }
    for (size_t done = 0; done < from.size; done += most) {
        const lk_memory piece = {from.buffer, from.offset + done, lk_min(from.size - done, most)};
        LK_TRY(start(gpu, gpu->reader, &piece, 1));
        LK_TRY(finish(gpu, gpu->reader, 1, (char *)to + done));
    }
    return LK_OK;
}

lk_status lk_gpu_readback_create(lk_device *device, size_t size, lk_readback **readback)
{
    lk_gpu *gpu = lk_gpu_of(device);
    lk_gpu_enter(gpu);
    return lk_gpu_leave(gpu, create(gpu, size, size, readback));
}

void lk_gpu_readback_destroy(lk_device *device, lk_readback *readback)
{
    lk_gpu *gpu = lk_gpu_of(device);
    lk_gpu_enter(gpu);
    lk_readback_release(readback);
    (void)lk_gpu_leave(gpu, LK_ERR_CANCELLED); /* which keeps the last message */
}

lk_status lk_gpu_readback_start(lk_device *device, lk_readback *readback, const lk_memory *from,
                                size_t count)
{
    lk_gpu *gpu = lk_gpu_of(device);
    lk_gpu_enter(gpu);
    return lk_gpu_leave(gpu, start(gpu, readback, from, count));
}

lk_status lk_gpu_readback_finish(lk_device *device, lk_readback *readback, int waits,
                                 const void **data)
{
    lk_gpu *gpu = lk_gpu_of(device);
    lk_gpu_enter(gpu);
    const lk_status status = lk_gpu_leave(gpu, finish(gpu, readback, waits, readback->data));
    *data = status == LK_OK && readback->state == IDLE ? readback->data : NULL;
    return status;
}
