/* Writes, reads, copies and read-backs. A step needs many small ones, so they are gathered, and one
 * kernel makes them all, straight from or to pinned host memory. Writes stay pending until other
 * work needs the stream. */
#include "backend/cuda/runtime/backend.cuh"

struct lk_readback {
    char *data; /* pinned */
    cudaEvent_t done;
};

namespace lk
{
namespace
{

constexpr unsigned THREADS = 256;

/* A larger write goes through the driver and a copy engine. */
constexpr size_t MAX_GATHERED_BYTES = UPLOAD_BYTES / 4;

template <class Word> __device__ void copy_words(const Transfer &t)
{
    for (size_t i = (size_t)blockIdx.y * THREADS + threadIdx.x; i < t.size / sizeof(Word);
         i += (size_t)gridDim.y * THREADS)
        ((Word *)t.to)[i] = ((const Word *)t.from)[i];
}

/* The blocks along y share transfer blockIdx.x. */
__global__ void transfer(const __grid_constant__ Transfers all)
{
    const Transfer t = all.list[blockIdx.x];
    const uintptr_t bits = (uintptr_t)t.to | (uintptr_t)t.from | t.size;
    if (bits % sizeof(uint4) == 0)
        copy_words<uint4>(t);
    else if (bits % sizeof(uint32_t) == 0)
        copy_words<uint32_t>(t);
    else
        copy_words<char>(t);
    publish();
}

/* It must not touch what a pending one writes. */
void add(Device &d, Transfer t)
{
    if (d.pending.count == std::size(d.pending.list))
        d.flush();
    if (t.size)
        d.pending.list[d.pending.count++] = t;
}

bool is_pending(const Transfers &all, const char *to, size_t size)
{
    return std::any_of(all.list, all.list + all.count, [&](const Transfer &t) {
        return (uintptr_t)to < (uintptr_t)t.to + t.size && (uintptr_t)t.to < (uintptr_t)to + size;
    });
}

lk_status gather_write(Device &d, char *to, const void *from, size_t size)
{
    if (d.uploaded + size > UPLOAD_BYTES) {
        d.flush();
        LK_TRY(d.check(cudaStreamSynchronize(d.stream), "writing"));
        d.uploaded = 0;
    } else if (is_pending(d.pending, to, size)) {
        d.flush();
    }
    add(d, {to, (const char *)memcpy(d.uploads + d.uploaded, from, size), size});
    d.uploaded += lk_round_up(size, sizeof(uint4));
    return d.check(cudaGetLastError(), "writing");
}

} // namespace

cudaError_t prepare_transfers(const Gpu &)
{
    return load_kernels(transfer);
}

/* Errors await cudaGetLastError(). */
void Device::flush()
{
    if (!pending.count)
        return;
    size_t largest = 0;
    for (unsigned i = 0; i < pending.count; i++)
        largest = lk_max(largest, pending.list[i].size);
    /* A thread for each word, as a trip to the host is long, up to 8 blocks an SM. */
    const size_t blocks = lk_min(lk_div_up(largest, THREADS * sizeof(uint32_t)),
                                 lk_div_up(8 * gpu.multiprocessors, pending.count));
    /* Not a programmatic dependent, as only a plain launch is sure to see what the host wrote. */
    enqueue(transfer, {{pending.count, (unsigned)blocks}, THREADS}, {stream}, pending);
    pending.count = 0;
}

/* cudaMemcpyAsync() has read a pageable source when it returns, but not a pinned one, so that case
 * waits. A source on the GPU (a callback's logits) needs no wait, as the caller reads from the
 * device before it changes them. */
lk_status Device::upload(void *to, const void *from, size_t size)
{
    cudaPointerAttributes source;
    LK_TRY(check(cudaPointerGetAttributes(&source, from), "writing"));
    flush();
    cudaMemcpyAsync(to, from, size, cudaMemcpyDefault, stream);
    if (source.type == cudaMemoryTypeHost || source.type == cudaMemoryTypeManaged)
        cudaStreamSynchronize(stream);
    return check(cudaGetLastError(), "writing");
}

lk_status write_memory(lk_device *device, lk_memory to, const void *from)
{
    Device &d = of(device);
    const DeviceLock lock(d);
    if (!to.size)
        return LK_OK;
    cudaPointerAttributes source;
    LK_TRY(d.check(cudaPointerGetAttributes(&source, from), "writing"));
    return source.type == cudaMemoryTypeUnregistered && to.size <= MAX_GATHERED_BYTES
               ? gather_write(d, address<char>(to), from, to.size)
               : d.upload(address<char>(to), from, to.size);
}

lk_status read_memory(lk_device *device, lk_memory from, void *to)
{
    Device &d = of(device);
    const DeviceLock lock(d);
    d.flush();
    cudaMemcpyAsync(to, address<char>(from), from.size, cudaMemcpyDeviceToHost, d.stream);
    cudaStreamSynchronize(d.stream);
    return d.check(cudaGetLastError(), "running");
}

lk_status copy_memory(lk_device *device, lk_memory to, lk_memory from, size_t count, size_t size)
{
    Device &d = of(device);
    const DeviceLock lock(d);
    d.flush();
    for (size_t i = 0; i < count; i++)
        add(d, {address<char>(to) + i * (to.size / count),
                address<char>(from) + i * (from.size / count), size});
    d.flush();
    return d.check(cudaGetLastError(), "copying");
}

lk_status readback_create(lk_device *device, size_t size, lk_readback **out)
{
    Device &d = of(device);
    const DeviceLock lock(d);
    lk_readback *readback = *out = new (std::nothrow) lk_readback();
    if (!readback)
        return d.out_of_memory();
    const char *const doing = "allocating host memory for the GPU";
    LK_TRY(d.check(cudaMallocHost(&readback->data, lk_max(size, 1)), doing));
    return d.check(cudaEventCreateWithFlags(&readback->done, cudaEventDisableTiming), doing);
}

void readback_destroy(lk_device *device, lk_readback *readback)
{
    if (!readback)
        return;
    const DeviceLock lock(of(device));
    if (readback->done) {
        cudaEventSynchronize(readback->done);
        cudaEventDestroy(readback->done);
    }
    cudaFreeHost(readback->data);
    delete readback;
}

lk_status readback_start(lk_device *device, lk_readback *readback, const lk_memory *from,
                         size_t count)
{
    Device &d = of(device);
    const DeviceLock lock(d);
    d.flush();
    for (size_t i = 0, at = 0; i < count; at += from[i++].size)
        add(d, {readback->data + at, address<char>(from[i]), from[i].size});
    d.flush();
    cudaEventRecord(readback->done, d.stream);
    return d.check(cudaGetLastError(), "running");
}

lk_status readback_finish(lk_device *device, lk_readback *readback, int waits, const void **data)
{
    Device &d = of(device);
    const DeviceLock lock(d);
    const cudaError_t error = (waits ? cudaEventSynchronize : cudaEventQuery)(readback->done);
    *data = error == cudaSuccess ? readback->data : nullptr;
    return error == cudaErrorNotReady ? LK_OK : d.check(error, "running");
}

} // namespace lk
