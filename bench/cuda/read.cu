#include "read.h"

#include <algorithm>
#include <cstdint>

namespace
{

constexpr unsigned THREADS = 256;

__device__ unsigned sink;

template <unsigned LOADS> __global__ void read_once(const uint4 *data, size_t count)
{
    unsigned bits = 0;
    for (size_t at = size_t{blockIdx.x} * LOADS * THREADS + threadIdx.x; at < count;
         at += size_t{gridDim.x} * LOADS * THREADS) {
        uint4 words[LOADS];
#pragma unroll
        for (size_t i = 0; i < LOADS; i++) /* a branch here could make each wait for the last */
            words[i] = __ldg(data + min(at + i * THREADS, count - 1));
        for (const uint4 &w : words)
            bits ^= w.x ^ w.y ^ w.z ^ w.w;
    }
    if (bits == 0x9e3779b9) /* rare, but the compiler has to keep the loads */
        sink = bits;
}

template <unsigned LOADS>
cudaError_t launch(const void *data, size_t size_bytes, size_t max_blocks, cudaStream_t stream)
{
    const size_t count = size_bytes / sizeof(uint4), tile = size_t{LOADS} * THREADS;
    const auto blocks = static_cast<unsigned>(std::min((count + tile - 1) / tile, max_blocks));
    const cudaLaunchConfig_t config = {blocks, THREADS, 0, stream, nullptr, 0};
    return cudaLaunchKernelEx(&config, read_once<LOADS>, static_cast<const uint4 *>(data), count);
}

} // namespace

cudaError_t read_launch(read_form form, const void *data, size_t size_bytes, cudaStream_t stream)
{
    if (form == READ_SHALLOW)
        return launch<2>(data, size_bytes, SIZE_MAX, stream);
    if (form == READ_DEEP)
        return launch<8>(data, size_bytes, SIZE_MAX, stream);
    int multiprocessors = 0; /* after an error the launch fails too */
    cudaDeviceGetAttribute(&multiprocessors, cudaDevAttrMultiProcessorCount, 0);
    return launch<4>(data, size_bytes, 4 * static_cast<size_t>(multiprocessors), stream);
}
