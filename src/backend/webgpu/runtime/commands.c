/* wgpu-native aborts if it is given invalid commands, or if it is to wait on a device that is lost.
 * So errors are caught in scopes, and looked at before each of those calls. */
#include "backend/webgpu/runtime/gpu.h"

#include <ctype.h>

typedef struct caught {
    WGPUErrorType type;
    char message[LK_MESSAGE_SIZE];
} caught;

/* Keeps the first error, on one line. wgpu-native calls this at once. */
static void take_error(WGPUPopErrorScopeStatus status, WGPUErrorType type, WGPUStringView message,
                       void *user, void *unused)
{
    caught *error = user;
    size_t used = 0;
    (void)unused;
    if (status != WGPUPopErrorScopeStatus_Success || type == WGPUErrorType_NoError ||
        error->type != WGPUErrorType_NoError)
        return;
    error->type = type;
    for (size_t i = 0; i < message.length && message.data[i] && used + 1 < sizeof error->message;
         i++) {
        if (!isspace((unsigned char)message.data[i]))
            error->message[used++] = message.data[i];
        else if (used && error->message[used - 1] != ' ')
            error->message[used++] = ' ';
    }
    error->message[used] = '\0';
}

static void pop_scope(lk_gpu *gpu, caught *error)
{
    wgpuDevicePopErrorScope(gpu->device,
                            (WGPUPopErrorScopeCallbackInfo){NULL, WGPUCallbackMode_AllowSpontaneous,
                                                            take_error, error, NULL});
}

static void open_scopes(lk_gpu *gpu)
{
    wgpuDevicePushErrorScope(gpu->device, WGPUErrorFilter_Validation);
    wgpuDevicePushErrorScope(gpu->device, WGPUErrorFilter_OutOfMemory);
}

static lk_status close_scopes(lk_gpu *gpu, lk_status status)
{
    caught error;
    error.type = WGPUErrorType_NoError;
    pop_scope(gpu, &error);
    pop_scope(gpu, &error);
    if (status != LK_OK)
        return status;
    if (gpu->lost)
        return lk_gpu_fail(gpu, LK_ERR_DEVICE, "the WebGPU device is lost");
    if (error.type == WGPUErrorType_NoError)
        return LK_OK;
    if (error.type == WGPUErrorType_OutOfMemory)
        return lk_gpu_fail(gpu, LK_ERR_MEMORY, "the WebGPU device is out of memory");
    return lk_gpu_fail(gpu, LK_ERR_DEVICE, "WebGPU failed: %s", error.message);
}

void lk_gpu_enter(lk_gpu *gpu)
{
    pthread_mutex_lock(&gpu->lock);
    open_scopes(gpu);
}

lk_status lk_gpu_leave(lk_gpu *gpu, lk_status status)
{
    status = close_scopes(gpu, status);
    pthread_mutex_unlock(&gpu->lock);
    return status;
}

lk_status lk_gpu_check(lk_gpu *gpu)
{
    const lk_status status = close_scopes(gpu, LK_OK);
    open_scopes(gpu);
    return status;
}

/* A wrapped device's loss is told only to the application. So an error is made on purpose: a buffer
 * must have a usage. By WebGPU's rules a lost device reports none; wgpu-native 27 reports the loss
 * in its place. */
void lk_gpu_look_for_loss(lk_gpu *gpu)
{
    if (gpu->instance)
        return;
    caught error;
    error.type = WGPUErrorType_NoError;
    wgpuDevicePushErrorScope(gpu->device, WGPUErrorFilter_Validation);
    wgpuBufferRelease(wgpuDeviceCreateBuffer(gpu->device, &(WGPUBufferDescriptor){.size = 4}));
    pop_scope(gpu, &error);
    gpu->lost |= error.type == WGPUErrorType_NoError || strstr(error.message, "device is lost");
}

static lk_status create_buffer(lk_gpu *gpu, size_t size, WGPUBufferUsage usage, lk_buffer *buffer)
{
    const WGPUBufferDescriptor descriptor = {.usage = usage | WGPUBufferUsage_CopyDst,
                                             .size = size};
    *buffer = (lk_buffer){wgpuDeviceCreateBuffer(gpu->device, &descriptor), size};
    return lk_gpu_check(gpu);
}

static lk_status check_size(const lk_gpu *gpu, size_t size)
{
    if (size <= gpu->binding_limit)
        return LK_OK;
    return lk_gpu_fail(gpu, LK_ERR_MEMORY,
                       "this needs a buffer of %zu bytes, but the WebGPU device binds at most %zu; "
                       "use fewer rows or tokens",
                       size, gpu->binding_limit);
}

lk_status lk_gpu_allocate(lk_gpu *gpu, size_t size, lk_buffer *buffer)
{
    LK_TRY(check_size(gpu, size));
    /* A binding must hold at least one element of its array. */
    return create_buffer(
        gpu, lk_round_up(lk_max(size, 1), LK_BINDING_ALIGNMENT),
        WGPUBufferUsage_Storage | WGPUBufferUsage_Uniform | WGPUBufferUsage_CopySrc, buffer);
}

lk_status lk_gpu_allocate_staging(lk_gpu *gpu, size_t size, lk_buffer *buffer)
{
    LK_TRY(check_size(gpu, size));
    return create_buffer(gpu, lk_round_up(size, 8), WGPUBufferUsage_MapRead, buffer);
}

void lk_gpu_release(lk_buffer *buffer)
{
    if (buffer->handle)
        wgpuBufferRelease(buffer->handle);
    *buffer = (lk_buffer){0};
}

static WGPUCommandEncoder encoder_of(lk_gpu *gpu)
{
    if (!gpu->encoder)
        gpu->encoder = wgpuDeviceCreateCommandEncoder(gpu->device, NULL);
    return gpu->encoder;
}

WGPUComputePassEncoder lk_gpu_pass(lk_gpu *gpu)
{
    gpu->holds_runs = 1;
    if (!gpu->pass)
        gpu->pass = wgpuCommandEncoderBeginComputePass(encoder_of(gpu), NULL);
    return gpu->pass;
}

static void end_pass(lk_gpu *gpu)
{
    if (!gpu->pass)
        return;
    wgpuComputePassEncoderEnd(gpu->pass);
    wgpuComputePassEncoderRelease(gpu->pass);
    gpu->pass = NULL;
}

void lk_gpu_drop_commands(lk_gpu *gpu)
{
    end_pass(gpu);
    if (gpu->encoder)
        wgpuCommandEncoderRelease(gpu->encoder);
    gpu->encoder = NULL;
    gpu->holds_runs = 0;
}

lk_status lk_gpu_submit(lk_gpu *gpu)
{
    const int held_runs = gpu->holds_runs;
    end_pass(gpu);
    WGPUCommandBuffer commands = wgpuCommandEncoderFinish(encoder_of(gpu), NULL);
    lk_gpu_drop_commands(gpu);
    lk_gpu_look_for_loss(gpu);
    const lk_status status = lk_gpu_check(gpu);
    if (status == LK_OK)
        wgpuQueueSubmit(gpu->queue, 1, &commands);
    else /* The lost runs may be another thread's, which must not read stale results. */
        gpu->lost |= held_runs;
    wgpuCommandBufferRelease(commands);
    return status;
}

lk_status lk_gpu_poll(lk_gpu *gpu, int waits)
{
    lk_gpu_look_for_loss(gpu);
    LK_TRY(lk_gpu_check(gpu));
    wgpuDevicePoll(gpu->device, waits != 0, NULL);
    return LK_OK;
}

lk_status lk_gpu_write(lk_gpu *gpu, lk_memory to, const void *from)
{
    /* A write would overtake the commands that are not submitted. */
    if (to.size && gpu->encoder)
        LK_TRY(lk_gpu_submit(gpu));
    for (size_t done = 0, size; done < to.size; done += size) {
        if (gpu->unsent_size >= LK_STAGING_LIMIT) {
            LK_TRY(lk_gpu_submit(gpu));
            LK_TRY(lk_gpu_poll(gpu, 1));
            gpu->unsent_size = 0;
        }
        size = lk_min(to.size - done, LK_STAGING_LIMIT);
        wgpuQueueWriteBuffer(gpu->queue, to.buffer->handle, to.offset + done,
                             (const char *)from + done, size);
        gpu->unsent_size += size;
    }
    return LK_OK;
}

void lk_gpu_copy(lk_gpu *gpu, lk_memory to, lk_memory from)
{
    if (!to.size)
        return;
    end_pass(gpu);
    wgpuCommandEncoderCopyBufferToBuffer(encoder_of(gpu), from.buffer->handle, from.offset,
                                         to.buffer->handle, to.offset, to.size);
}
