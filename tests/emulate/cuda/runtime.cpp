/* As much of the CUDA runtime as the back end and its tests call. Work runs at once, unless its
 * stream is capturing. LD_PRELOAD puts this library in the place of NVIDIA's. */
#include "machine.h"

#include <cstdlib>
#include <cstring>
#include <cuda.h>
#include <dlfcn.h>
#include <functional>
#include <map>
#include <mutex>
#include <string_view>
#include <utility>

using namespace emulator;

struct CUgraph_st : std::vector<std::function<void()>> {
};

struct CUgraphExec_st : CUgraph_st {
};

struct CUevent_st {
    bool was_queried; /* since it was recorded */
};

struct CUstream_st {
    cudaGraph_t capture;
};

namespace
{

/* What launches are sized by: an H100's limits, or with LK_EMULATED_GPU=small those of a desktop
 * GPU of sm_120. */
const struct Limits {
    unsigned multiprocessors, cluster;
    size_t shared_bytes;
} limits = [] {
    const char *name = getenv("LK_EMULATED_GPU");
    return name && std::string_view(name) == "small" ? Limits{30, 8, 99 << 10}
                                                     : Limits{132, MAX_CLUSTER, MAX_DYNAMIC_BYTES};
}();

std::mutex busy;
std::map<std::pair<const void *, cudaFuncAttribute>, int> kernel_attributes;
thread_local cudaError_t last_error;
thread_local unsigned captures;
thread_local cudaStreamCaptureMode capture_mode;

cudaError_t report(cudaError_t error)
{
    last_error = error == cudaSuccess ? last_error : error;
    return error;
}

/* For calls that wait or allocate, which a capture does not allow. */
template <class Work> cudaError_t at_once(Work work)
{
    const std::lock_guard lock(busy);
    return report(captures && capture_mode != cudaStreamCaptureModeRelaxed
                      ? cudaErrorStreamCaptureUnsupported
                      : work());
}

cudaError_t submit(cudaStream_t stream, const std::function<void()> &work)
{
    const std::lock_guard lock(busy);
    if (stream && stream->capture)
        stream->capture->push_back(work);
    else
        work();
    return cudaSuccess;
}

/* Kernels overlap only with their neighbours in a stream or graph. */
void settle()
{
    if (machine)
        machine->settled = ++machine->now;
}

bool is_valid(const KernelLaunch &l)
{
    const std::lock_guard lock(busy);
    const size_t threads = size_t{l.block.x} * l.block.y * l.block.z;
    const auto asked =
        (size_t)kernel_attributes[{l.kernel, cudaFuncAttributeMaxDynamicSharedMemorySize}];
    const bool large =
        kernel_attributes[{l.kernel, cudaFuncAttributeNonPortableClusterSizeAllowed}];
    return threads && threads <= MAX_THREADS && l.grid.x && l.grid.y - 1 < 65535 &&
           l.grid.z - 1 < 65535 && l.cluster - 1 < (large ? limits.cluster : 8) &&
           l.grid.x % l.cluster == 0 && l.dynamic_bytes <= (asked ? asked : 48 << 10);
}

} // namespace

cudaError_t emulator::launch(const cudaLaunchConfig_t &config, const void *kernel,
                             void (*body)(const void *), const void *closure, size_t size)
{
    KernelLaunch l = {config.gridDim, config.blockDim, 1,    config.dynamicSmemBytes,
                      false,          kernel,          body, {}};
    l.closure.assign((const char *)closure, (const char *)closure + size);
    for (const auto *a = config.attrs; a < config.attrs + config.numAttrs; a++) {
        if (a->id == cudaLaunchAttributeClusterDimension)
            l.cluster = a->val.clusterDim.x;
        if (a->id == cudaLaunchAttributeProgrammaticStreamSerialization)
            l.starts_early = a->val.programmaticStreamSerializationAllowed;
    }
    return is_valid(l) ? submit(config.stream, [l] { run(l); })
                       : report(cudaErrorInvalidConfiguration);
}

/* Hands out the emulated back end for the real one. */
void *dlopen(const char *path, int flags) noexcept
{
    const bool is_cuda = path && std::string_view(basename(path)) == "liblogitkit-cuda.so";
    return ((decltype(&dlopen))dlsym(RTLD_NEXT, "dlopen"))(is_cuda ? EMULATED : path, flags);
}

/* ---- Errors and the device ---- */

cudaError_t cudaGetLastError()
{
    return std::exchange(last_error, cudaSuccess);
}

const char *cudaGetErrorString(cudaError_t error)
{
    switch (error) {
    case cudaErrorMemoryAllocation:
        return "out of memory";
    case cudaErrorInvalidConfiguration:
        return "the launch has an invalid shape";
    case cudaErrorStreamCaptureUnsupported:
        return "a capture does not allow that";
    default:
        return "invalid argument";
    }
}

cudaError_t cudaGetDeviceCount(int *count)
{
    *count = 1;
    return cudaSuccess;
}

cudaError_t cudaGetDevice(int *device)
{
    *device = 0;
    return cudaSuccess;
}

/* There is one context, so the calls that get and set it have nothing to do. */
cudaError_t cudaGetDriverEntryPointByVersion(const char *, void **funcPtr, unsigned,
                                             unsigned long long, cudaDriverEntryPointQueryResult *)
{
    *funcPtr = (void *)+[](void *) { return CUDA_SUCCESS; };
    return cudaSuccess;
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp *prop, int)
{
    *prop = {};
    strcpy(prop->name, "an emulated GPU");
    prop->major = 9;
    prop->multiProcessorCount = (int)limits.multiprocessors;
    prop->sharedMemPerBlockOptin = limits.shared_bytes;
    return cudaSuccess;
}

cudaError_t cudaDeviceGetLimit(size_t *pValue, cudaLimit)
{
    *pValue = STACK_BYTES;
    return cudaSuccess;
}

cudaError_t cudaDeviceSetLimit(cudaLimit, size_t value)
{
    return report(value > STACK_BYTES ? cudaErrorInvalidValue : cudaSuccess);
}

cudaError_t cudaFuncGetAttributes(cudaFuncAttributes *attr, const void *)
{
    *attr = {};
    attr->ptxVersion = 90;
    /* Which tells the back end that the small GPU, like sm_120, has no wgmma. */
    attr->maxThreadsPerBlock = int(limits.shared_bytes == MAX_DYNAMIC_BYTES ? MAX_THREADS : LANES);
    return cudaSuccess;
}

cudaError_t cudaFuncSetAttribute(const void *func, cudaFuncAttribute attr, int value)
{
    const std::lock_guard lock(busy);
    kernel_attributes[{func, attr}] = value;
    return report((size_t)value > limits.shared_bytes ? cudaErrorInvalidValue : cudaSuccess);
}

cudaError_t cudaOccupancyMaxPotentialClusterSize(int *clusterSize, const void *,
                                                 const cudaLaunchConfig_t *)
{
    *clusterSize = (int)limits.cluster;
    return cudaSuccess;
}

/* ---- Memory ---- */

cudaError_t cudaMalloc(void **devPtr, size_t size)
{
    return at_once([&] {
        *devPtr = allocate(size);
        return *devPtr ? cudaSuccess : cudaErrorMemoryAllocation;
    });
}

cudaError_t cudaFree(void *devPtr)
{
    return at_once(
        [&] { return !devPtr || release(devPtr) ? cudaSuccess : cudaErrorInvalidValue; });
}

cudaError_t cudaHostAlloc(void **pHost, size_t size, unsigned)
{
    return at_once([&] {
        *pHost = pin(size);
        return *pHost ? cudaSuccess : cudaErrorMemoryAllocation;
    });
}

cudaError_t cudaFreeHost(void *ptr)
{
    return at_once([&] { return unpin(ptr), cudaSuccess; });
}

cudaError_t cudaMemGetInfo(size_t *free, size_t *total)
{
    const std::lock_guard lock(busy);
    *free = free_bytes();
    *total = MEMORY_BYTES;
    return cudaSuccess;
}

cudaError_t cudaPointerGetAttributes(cudaPointerAttributes *attributes, const void *ptr)
{
    const std::lock_guard lock(busy);
    *attributes = {};
    attributes->type = is_allocated(ptr, 1) ? cudaMemoryTypeDevice
                       : is_pinned(ptr, 1)  ? cudaMemoryTypeHost
                                            : cudaMemoryTypeUnregistered;
    return cudaSuccess;
}

cudaError_t cudaMemcpyAsync(void *dst, const void *src, size_t count, cudaMemcpyKind kind,
                            cudaStream_t stream)
{
    const bool up = is_allocated(dst, count), down = is_allocated(src, count);
    if (count && !(kind == cudaMemcpyHostToDevice   ? up
                   : kind == cudaMemcpyDeviceToHost ? down
                                                    : up || down))
        return report(cudaErrorInvalidValue);
    return submit(stream, [=] {
        settle();
        memcpy(dst, src, count);
    });
}

cudaError_t cudaMemcpy(void *dst, const void *src, size_t count, cudaMemcpyKind kind)
{
    return cudaMemcpyAsync(dst, src, count, kind, nullptr);
}

cudaError_t cudaMemsetAsync(void *devPtr, int value, size_t count, cudaStream_t stream)
{
    if (count && !is_allocated(devPtr, count))
        return report(cudaErrorInvalidValue);
    return submit(stream, [=] {
        settle();
        memset(devPtr, value, count);
    });
}

cudaError_t cudaMemset(void *devPtr, int value, size_t count)
{
    return cudaMemsetAsync(devPtr, value, count, nullptr);
}

/* ---- Streams, events and graphs ---- */

cudaError_t cudaStreamCreateWithFlags(cudaStream_t *pStream, unsigned)
{
    *pStream = new CUstream_st();
    return cudaSuccess;
}

cudaError_t cudaStreamCreate(cudaStream_t *pStream)
{
    return cudaStreamCreateWithFlags(pStream, 0);
}

cudaError_t cudaStreamDestroy(cudaStream_t stream)
{
    delete stream;
    return cudaSuccess;
}

cudaError_t cudaDeviceSynchronize()
{
    return at_once([] { return settle(), cudaSuccess; });
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream)
{
    return stream && stream->capture ? report(cudaErrorStreamCaptureUnsupported)
                                     : cudaDeviceSynchronize();
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t *event, unsigned)
{
    *event = new CUevent_st{true};
    return cudaSuccess;
}

cudaError_t cudaEventDestroy(cudaEvent_t event)
{
    delete event;
    return cudaSuccess;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t)
{
    event->was_queried = false;
    return cudaSuccess;
}

/* The work is done, but the first query denies it, so that callers meet both answers. */
cudaError_t cudaEventQuery(cudaEvent_t event)
{
    return std::exchange(event->was_queried, true) ? cudaSuccess : cudaErrorNotReady;
}

cudaError_t cudaEventSynchronize(cudaEvent_t event)
{
    event->was_queried = true;
    return cudaDeviceSynchronize();
}

cudaError_t cudaThreadExchangeStreamCaptureMode(cudaStreamCaptureMode *mode)
{
    std::swap(*mode, capture_mode);
    return cudaSuccess;
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode)
{
    stream->capture = new CUgraph_st();
    captures++;
    return cudaSuccess;
}

cudaError_t cudaStreamIsCapturing(cudaStream_t stream, cudaStreamCaptureStatus *pCaptureStatus)
{
    *pCaptureStatus = stream->capture ? cudaStreamCaptureStatusActive : cudaStreamCaptureStatusNone;
    return cudaSuccess;
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t *pGraph)
{
    *pGraph = std::exchange(stream->capture, nullptr);
    captures--;
    return cudaSuccess;
}

cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t *pGraphExec, cudaGraph_t graph,
                                          unsigned long long)
{
    *pGraphExec = new CUgraphExec_st{*graph};
    return cudaSuccess;
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t graphExec, cudaStream_t stream)
{
    return submit(stream, [graphExec] {
        settle();
        for (const auto &work : *graphExec)
            work();
    });
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph)
{
    delete graph;
    return cudaSuccess;
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t graphExec)
{
    delete graphExec;
    return cudaSuccess;
}
