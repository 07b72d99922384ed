/* The plug-in's entry point and function table: opening a GPU, and its buffers. */
#include "backend/cuda/runtime/backend.cuh"

#include <stdio.h>
#include <strings.h>

using namespace lk;

lk_status Device::check(cudaError_t error, const char *doing) const
{
    if (error == cudaSuccess)
        return LK_OK;
    (void)cudaGetLastError(); /* so that it is reported only once */
    set_error("CUDA failed while %s: %s", doing, cudaGetErrorString(error));
    return error == cudaErrorMemoryAllocation ? LK_ERR_MEMORY : LK_ERR_DEVICE;
}

lk_status Device::allocate(size_t size, char **data) const
{
    char doing[64];
    snprintf(doing, sizeof doing, "allocating %zu bytes on the GPU", size);
    LK_TRY(check(cudaMalloc(data, lk_max(size, 1)), doing));
    return check(cudaMemsetAsync(*data, 0, size, stream), doing);
}

void Device::release(void *data)
{
    flush();
    cudaStreamSynchronize(stream); /* cudaFree() need not wait */
    cudaFree(data);
}

lk_status Device::out_of_memory() const
{
    set_error("out of memory");
    return LK_ERR_MEMORY;
}

/* Loads a kernel and reserves its stack now, so that its first launch need not allocate. */
cudaError_t lk::load_kernel(const void *kernel)
{
    cudaFuncAttributes needs;
    size_t stack;
    cudaError_t error = cudaFuncGetAttributes(&needs, kernel);
    if (error == cudaSuccess)
        error = cudaDeviceGetLimit(&stack, cudaLimitStackSize);
    if (error == cudaSuccess && stack < needs.localSizeBytes)
        error = cudaDeviceSetLimit(cudaLimitStackSize, needs.localSizeBytes);
    return error;
}

namespace
{

void close_device(lk_device *device)
{
    Device &d = of(device);
    if (d.uploads) {
        const DeviceLock lock(d);
        cudaFreeHost(d.uploads);
    }
    if (d.stream)
        cudaStreamDestroy(d.stream);
    delete &d;
}

/* Tells which of the built architectures the GPU runs. Only its bound tells sm_90a from sm_90. */
__global__ __launch_bounds__(HAS_WGMMA ? 2 * WARP : WARP) void probe()
{
}

template <class Function> cudaError_t find_in_driver(const char *name, Function *found)
{
#if CUDART_VERSION >= 12050
    return cudaGetDriverEntryPointByVersion(name, (void **)found, 12000, cudaEnableDefault);
#else
    return cudaGetDriverEntryPoint(name, (void **)found, cudaEnableDefault);
#endif
}

lk_status start(Device &d, const char *isa)
{
    cudaDeviceProp gpu;
    const cudaError_t error = cudaGetDevice(&d.index);
    if (error != cudaSuccess) {
        d.set_error("there is no CUDA device to use: %s",
                    error == cudaErrorInsufficientDriver ? "NVIDIA's driver is missing or too old"
                                                         : cudaGetErrorString(error));
        return LK_ERR_DEVICE;
    }
    LK_TRY(d.check(cudaGetDeviceProperties(&gpu, d.index), "opening the GPU"));
    if (gpu.major < 8) {
        d.set_error("%s is sm_%d%d; expected sm_80 or later", gpu.name, gpu.major, gpu.minor);
        return LK_ERR_DEVICE;
    }
    const bool portable = isa && strcasecmp(isa, "sm_80") == 0;
    if (isa && !portable && (strcasecmp(isa, "sm_90") != 0 || gpu.major < 9)) {
        d.set_error("%s has no instruction set \"%s\"; it has sm_80%s", gpu.name, isa,
                    gpu.major < 9 ? "" : " and sm_90");
        return LK_ERR_DEVICE;
    }
    cudaFuncAttributes built;
    LK_TRY(d.check(cudaFuncGetAttributes(&built, probe), "loading its kernels"));
    d.gpu = {(unsigned)gpu.multiProcessorCount, gpu.sharedMemPerBlockOptin,
             !portable && built.ptxVersion >= 90,
             !portable && built.maxThreadsPerBlock > (int)WARP};
    snprintf(d.description, sizeof d.description, "%.60s, sm_%d", gpu.name, d.gpu.hopper ? 90 : 80);
    for (const auto prepare : {prepare_arrays, prepare_attention, prepare_beam, prepare_gemv_single,
                               prepare_inputs, prepare_kv_cache, prepare_matmul_f32,
                               prepare_matmul_mma, prepare_sample, prepare_topk, prepare_transfers})
        LK_TRY(d.check(prepare(d.gpu), "loading its kernels"));
    LK_TRY(d.check(cudaStreamCreateWithFlags(&d.stream, cudaStreamNonBlocking), "opening the GPU"));
    LK_TRY(d.check(find_in_driver("cuCtxGetCurrent", &d.get_context), "opening the GPU"));
    LK_TRY(d.check(find_in_driver("cuCtxSetCurrent", &d.set_context), "opening the GPU"));
    d.get_context(&d.context);
    const DeviceLock lock(d);
    return d.check(cudaMallocHost(&d.uploads, UPLOAD_BYTES), "opening the GPU");
}

lk_status open_device(const lk_device_params *params, lk_error_fn *set_error, lk_device **out)
{
    Device *device = new (std::nothrow) Device();
    if (!device) {
        set_error("out of memory");
        return LK_ERR_MEMORY;
    }
    device->set_error = set_error;
    device->threads = params->threads;
    const lk_status status = start(*device, params->isa);
    if (status == LK_OK)
        *out = device;
    else
        close_device(device);
    return status;
}

void buffer_destroy(lk_device *device, lk_buffer *buffer)
{
    const DeviceLock lock(of(device));
    if (buffer)
        of(device).release(buffer->data);
    delete buffer;
}

/* As matrix_create() and plan_create(), this leaves what it made for the caller to destroy. */
lk_status buffer_create(lk_device *device, size_t size, lk_buffer **out)
{
    const DeviceLock lock(of(device));
    *out = new (std::nothrow) lk_buffer();
    return *out ? of(device).allocate(size, &(*out)->data) : of(device).out_of_memory();
}

size_t free_memory(lk_device *device)
{
    const DeviceLock lock(of(device));
    size_t free_bytes = 0, total_bytes;
    cudaMemGetInfo(&free_bytes, &total_bytes);
    return free_bytes;
}

} // namespace

extern "C" LK_API const lk_backend *lk_plugin_backend(const char *version)
{
    static const lk_backend backend = {8,     // window
                                       1,     // guarded_window
                                       1024,  // step_tokens
                                       256,   // max_rows
                                       0.035, // draft_cost
                                       &row_calls,
                                       &cuda_calls,
                                       open_device,
                                       close_device,
                                       buffer_create,
                                       buffer_destroy,
                                       write_memory,
                                       read_memory,
                                       copy_memory,
                                       free_memory,
                                       readback_create,
                                       readback_destroy,
                                       readback_start,
                                       readback_finish,
                                       matrix_create,
                                       matrix_destroy,
                                       matrix_write,
                                       plan_create,
                                       plan_destroy,
                                       plans_run};
    return strcmp(version, LK_VERSION) == 0 ? &backend : nullptr;
}
