/* The part of a WebGPU engine, for tests and benchmarks. A misuse of WebGPU aborts. */
#ifndef TESTS_SUPPORT_WGPU_ENGINE_H
#define TESTS_SUPPORT_WGPU_ENGINE_H

#include <logitkit/webgpu.h>

#include <stdbool.h>
#include <string.h>
#include <wgpu.h>

typedef struct wgpu_engine {
    WGPUDevice device;
    WGPUQueue queue;
    WGPUCommandEncoder encoder;
    WGPUComputePassEncoder pass;
} wgpu_engine;

#define WGPU_AT_ONCE(Type, callback, user) \
    ((Type){NULL, WGPUCallbackMode_AllowSpontaneous, callback, user, NULL})

/* NOLINTBEGIN(misc-unused-parameters) */
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wunused-parameter"

static inline void wgpu_take_adapter(WGPURequestAdapterStatus status, WGPUAdapter adapter,
                                     WGPUStringView message, void *to, void *unused)
{
    *(WGPUAdapter *)to = adapter;
}

static inline void wgpu_take_device(WGPURequestDeviceStatus status, WGPUDevice device,
                                    WGPUStringView message, void *to, void *unused)
{
    *(WGPUDevice *)to = device;
}

static inline void wgpu_ignore_loss(const WGPUDevice *device, WGPUDeviceLostReason reason,
                                    WGPUStringView message, void *user, void *unused)
{
}

static inline void wgpu_ignore_mapping(WGPUMapAsyncStatus status, WGPUStringView message,
                                       void *user, void *unused)
{
}

#pragma GCC diagnostic pop
/* NOLINTEND(misc-unused-parameters) */

/* A device with the default limits, and with the optional features unless `isa` is "portable".
 * False if there is none. */
static inline bool wgpu_open(wgpu_engine *e, const char *isa, bool timestamps)
{
    const WGPUInstanceExtras extras = {.chain.sType = (WGPUSType)WGPUSType_InstanceExtras,
                                       .backends = WGPUInstanceBackend_Primary};
    WGPUInstance instance =
        wgpuCreateInstance(&(WGPUInstanceDescriptor){.nextInChain = &extras.chain});
    WGPUAdapter adapter = NULL;
    *e = (wgpu_engine){0};
    wgpuInstanceRequestAdapter(
        instance,
        &(WGPURequestAdapterOptions){.powerPreference = WGPUPowerPreference_HighPerformance},
        WGPU_AT_ONCE(WGPURequestAdapterCallbackInfo, wgpu_take_adapter, &adapter));
    if (adapter) {
        const WGPUFeatureName subgroups = (WGPUFeatureName)WGPUNativeFeature_Subgroup;
        WGPUFeatureName features[2] = {WGPUFeatureName_TimestampQuery};
        size_t count = timestamps;
        if ((!isa || strcmp(isa, "portable") != 0) && wgpuAdapterHasFeature(adapter, subgroups))
            features[count++] = subgroups;
        const WGPUDeviceDescriptor descriptor = {
            .requiredFeatureCount = count,
            .requiredFeatures = features,
            .deviceLostCallbackInfo =
                WGPU_AT_ONCE(WGPUDeviceLostCallbackInfo, wgpu_ignore_loss, NULL)};
        wgpuAdapterRequestDevice(
            adapter, &descriptor,
            WGPU_AT_ONCE(WGPURequestDeviceCallbackInfo, wgpu_take_device, &e->device));
        wgpuAdapterRelease(adapter);
    }
    wgpuInstanceRelease(instance);
    e->queue = e->device ? wgpuDeviceGetQueue(e->device) : NULL;
    return e->device != NULL;
}

static inline void wgpu_close(wgpu_engine *e)
{
    wgpuQueueRelease(e->queue);
    wgpuDeviceRelease(e->device);
}

static inline WGPUBuffer wgpu_buffer(const wgpu_engine *e, size_t size, WGPUBufferUsage usage)
{
    return wgpuDeviceCreateBuffer(e->device, &(WGPUBufferDescriptor){.usage = usage, .size = size});
}

/* An array at that offset of a buffer which ends with it. `data` may be NULL. */
static inline lk_webgpu_array wgpu_upload(const wgpu_engine *e, const void *data, size_t size,
                                          size_t offset)
{
    const size_t whole = size / 4 * 4;
    WGPUBuffer buffer =
        wgpu_buffer(e, offset + (size + 3) / 4 * 4,
                    WGPUBufferUsage_Storage | WGPUBufferUsage_CopySrc | WGPUBufferUsage_CopyDst);
    if (data)
        wgpuQueueWriteBuffer(e->queue, buffer, offset, data, whole);
    if (data && whole < size) {
        uint32_t rest = 0;
        memcpy(&rest, (const char *)data + whole, size - whole);
        wgpuQueueWriteBuffer(e->queue, buffer, offset + whole, &rest, sizeof rest);
    }
    return (lk_webgpu_array){buffer, offset};
}

/* `descriptor` may be NULL. */
static inline WGPUComputePassEncoder wgpu_begin(wgpu_engine *e,
                                                const WGPUComputePassDescriptor *descriptor)
{
    e->encoder = wgpuDeviceCreateCommandEncoder(e->device, NULL);
    return e->pass = wgpuCommandEncoderBeginComputePass(e->encoder, descriptor);
}

static inline void wgpu_end_pass(wgpu_engine *e)
{
    wgpuComputePassEncoderEnd(e->pass);
    wgpuComputePassEncoderRelease(e->pass);
    e->pass = NULL;
}

static inline void wgpu_submit(wgpu_engine *e)
{
    WGPUCommandBuffer commands = wgpuCommandEncoderFinish(e->encoder, NULL);
    wgpuQueueSubmit(e->queue, 1, &commands);
    wgpuCommandBufferRelease(commands);
    wgpuCommandEncoderRelease(e->encoder);
    e->encoder = NULL;
}

/* Submits what has been recorded, if anything, and reads. */
static inline void wgpu_download(wgpu_engine *e, lk_webgpu_array from, void *to, size_t size)
{
    if (e->pass)
        wgpu_end_pass(e);
    if (!e->encoder)
        e->encoder = wgpuDeviceCreateCommandEncoder(e->device, NULL);
    WGPUBuffer staging = wgpu_buffer(e, size, WGPUBufferUsage_MapRead | WGPUBufferUsage_CopyDst);
    wgpuCommandEncoderCopyBufferToBuffer(e->encoder, from.buffer, from.offset, staging, 0, size);
    wgpu_submit(e);
    wgpuBufferMapAsync(staging, WGPUMapMode_Read, 0, size,
                       WGPU_AT_ONCE(WGPUBufferMapCallbackInfo, wgpu_ignore_mapping, NULL));
    wgpuDevicePoll(e->device, true, NULL);
    memcpy(to, wgpuBufferGetConstMappedRange(staging, 0, size), size);
    wgpuBufferUnmap(staging);
    wgpuBufferRelease(staging);
}

#endif
