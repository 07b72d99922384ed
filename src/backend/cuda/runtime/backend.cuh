/* What all CUDA files share: the device and its lock, kernel launches, and reductions. */
#ifndef LK_CUDA_RUNTIME_BACKEND_CUH
#define LK_CUDA_RUNTIME_BACKEND_CUH

#include "backend/cuda/runtime/ptx.cuh"

#include <algorithm>
#include <cudaTypedefs.h>
#include <float.h>
#include <iterator>
#include <math.h>
#include <mutex>
#include <new>
#include <stdlib.h>
#include <string.h>

extern "C" {
#include "backend/backend.h"
#include "base/memory.h"
#include "quant/blocks.h"
#include "rules/sequence.h"
}

struct lk_buffer {
    char *data;
};

namespace lk
{

constexpr unsigned WARP = 32, ALL_LANES = 0xffffffff;

/* The shared memory that a block can have on any GPU: the limit of sm_86, sm_89 and sm_120. */
constexpr size_t MIN_SHARED_BYTES = 99 << 10;

struct Gpu {
    unsigned multiprocessors;
    size_t shared_bytes; /* the most that a block can have */
    bool hopper;         /* sm_90 or later: clusters, bulk copies and dependent launch */
    bool wgmma;          /* it runs the code for sm_90a */
};

/* A chain of plans with their numbers of inputs, and its graph once it has been captured. */
struct Chain {
    lk_plan_run runs[LK_MAX_CHAIN]; /* the unused are zero */
    size_t launches;
    bool was_captured; /* if there is no graph, in vain */
    cudaGraphExec_t graph;

    bool operator==(const Chain &other) const
    {
        return memcmp(runs, other.runs, sizeof runs) == 0;
    }
};

struct Transfer {
    char *to;
    const char *from;
    size_t size;
};

/* Copies that one kernel makes at once. They are its arguments, which are limited to 4 KiB. */
struct Transfers {
    Transfer list[160];
    unsigned count;
};

/* The pinned buffer that small writes go through. */
constexpr size_t UPLOAD_BYTES = 1 << 20;

struct Device : lk_device {
    lk_error_fn *set_error; /* the library's, as messages are kept there */
    cudaStream_t stream;
    int index;         /* of the GPU */
    CUcontext context; /* the one that it was opened in */
    PFN_cuCtxGetCurrent_v4000 get_context;
    PFN_cuCtxSetCurrent_v4000 set_context;
    Gpu gpu;
    Chain chains[64];  /* those that ran last, the most recent first */
    Transfers pending; /* not yet launched; see transfers.cu */
    char *uploads;     /* pinned, of UPLOAD_BYTES */
    size_t uploaded;   /* the bytes of it that the GPU may still have to read */
    std::mutex mutex;

    lk_status check(cudaError_t error, const char *doing) const;
    /* The caller of these four holds the lock. */
    lk_status allocate(size_t size, char **data) const;        /* zeroed */
    void release(void *data);                                  /* waits for the stream */
    void flush();                                              /* launches the pending transfers */
    lk_status upload(void *to, const void *from, size_t size); /* `from` may then change */
    lk_status out_of_memory() const; /* reports a failed allocation on the host */
};

/* Held for all work on the device's stream, which may be capturing a graph. It also makes the
 * device's context current, and relaxes the capture mode so that this thread may allocate and wait
 * while others capture. cudaSetDevice() cannot restore the context of a thread that had none. */
class DeviceLock
{
    const std::lock_guard<std::mutex> lock;
    const Device &device;
    CUcontext before = nullptr;
    cudaStreamCaptureMode mode = cudaStreamCaptureModeRelaxed;

  public:
    explicit DeviceLock(Device &d) : lock(d.mutex), device(d)
    {
        d.get_context(&before);
        if (before != d.context)
            d.set_context(d.context);
        cudaThreadExchangeStreamCaptureMode(&mode);
        cudaGetLastError(); /* clears an error that an earlier call could not report */
    }

    ~DeviceLock()
    {
        cudaThreadExchangeStreamCaptureMode(&mode);
        if (before != device.context)
            device.set_context(before);
    }
};

inline Device &of(lk_device *device)
{
    return *static_cast<Device *>(device);
}

/* NULL for an absent operand. */
template <class T> T *address(lk_memory memory)
{
    return memory.buffer ? (T *)(memory.buffer->data + memory.offset) : nullptr;
}

/* The clusters of a sampling kernel: one a row, up to two an SM, as an SM holds two blocks. Each
 * has row_scratch_size() bytes of scratch: a float and a 32-bit count for every token. */
inline size_t cluster_count(size_t rows, const Gpu &gpu)
{
    return lk_min(rows, 2 * gpu.multiprocessors);
}

__host__ __device__ inline size_t row_scratch_size(size_t vocab)
{
    return 8 * lk_round_up(vocab, 4);
}

/* What an op is launched with. All ops of a plan share `scratch`, so none may keep data there. */
struct Launch {
    cudaStream_t stream;
    unsigned inputs; /* the tokens, or rows of logits, of this run */
    char *scratch;
    Gpu gpu;
    const lk_op *previous, *next; /* with the same inputs, for ops that fuse; or NULL */
};

struct Shape {
    dim3 grid, block;
    size_t shared_bytes = 0;
    unsigned cluster = 1; /* blocks along x; more only on Hopper */
};

/* Launches a kernel, on Hopper as a programmatic dependent. Errors await cudaGetLastError(). */
template <class... Parameters, class... Arguments>
void enqueue(void (*kernel)(Parameters...), Shape shape, const Launch &l, Arguments... arguments)
{
    cudaLaunchAttribute attributes[2] = {{cudaLaunchAttributeProgrammaticStreamSerialization},
                                         {cudaLaunchAttributeClusterDimension}};
    attributes[0].val.programmaticStreamSerializationAllowed = 1;
    attributes[1].val.clusterDim = {shape.cluster, 1, 1};
    const unsigned count = !l.gpu.hopper ? 0 : shape.cluster > 1 ? 2 : 1;
    const cudaLaunchConfig_t config = {shape.grid, shape.block, shape.shared_bytes,
                                       l.stream,   attributes,  count};
    (void)cudaLaunchKernelEx(&config, kernel, arguments...);
}

using launch_fn = void(const lk_op &op, const Launch &launch);
launch_fn launch_embed, launch_norm, launch_matmul, launch_gated, launch_rope_kv, launch_attend,
    launch_reorder, launch_sample, launch_advance, launch_beam, launch_score;

/* These run when a device opens. They raise kernels' limits of shared memory, and load those that
 * an engine's stream can launch, as loading may wait and allocate. */
using prepare_fn = cudaError_t(const Gpu &gpu);
prepare_fn prepare_arrays, prepare_attention, prepare_beam, prepare_gemv_single, prepare_inputs,
    prepare_kv_cache, prepare_matmul_f32, prepare_matmul_mma, prepare_sample, prepare_topk,
    prepare_transfers;

cudaError_t load_kernel(const void *kernel);

template <class... Kernels> cudaError_t load_kernels(Kernels... kernels)
{
    for (const void *kernel : {(const void *)kernels...})
        if (const cudaError_t error = load_kernel(kernel))
            return error;
    return cudaSuccess;
}

/* Kernels overlap on an SM only if they have the same shared memory carveout, so all ask for the
 * largest. */
template <class Kernel> cudaError_t allow_shared_memory(Kernel kernel, size_t bytes)
{
    const cudaError_t error = cudaFuncSetAttribute(
        kernel, cudaFuncAttributePreferredSharedMemoryCarveout, cudaSharedmemCarveoutMaxShared);
    return error || !bytes ? error
                           : cudaFuncSetAttribute(
                                 kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, (int)bytes);
}

/* The bytes of scratch that an op needs for up to that many inputs; 0 for ops of other kinds. */
size_t scratch_of(const lk_op &op, size_t inputs, const Gpu &gpu); /* any kind */
size_t matmul_scratch(const lk_op &op, size_t inputs);
size_t attention_scratch(const lk_op &general, size_t inputs, const Gpu &gpu);

lk_status write_memory(lk_device *device, lk_memory to, const void *from);
lk_status read_memory(lk_device *device, lk_memory from, void *to);
lk_status copy_memory(lk_device *device, lk_memory to, lk_memory from, size_t count, size_t size);

lk_status readback_create(lk_device *device, size_t size, lk_readback **out);
void readback_destroy(lk_device *device, lk_readback *readback);
lk_status readback_start(lk_device *device, lk_readback *readback, const lk_memory *from,
                         size_t count);
lk_status readback_finish(lk_device *device, lk_readback *readback, int waits, const void **data);

lk_status matrix_create(lk_device *device, lk_type type, size_t rows, size_t columns,
                        lk_matrix **out);
void matrix_destroy(lk_device *device, lk_matrix *base);
lk_status matrix_write(lk_device *device, lk_matrix *base, size_t first, size_t count,
                       const void *rows);

lk_status plan_create(lk_device *device, const lk_op *ops, size_t op_count, size_t max_inputs,
                      lk_plan **out);
void plan_destroy(lk_device *device, lk_plan *plan);
lk_status plans_run(lk_device *device, const lk_plan_run *runs, size_t count);

extern const lk_row_calls row_calls;
extern const lk_cuda_calls cuda_calls;

/* Ends a kernel whose writes later ones may read without waiting, as they do cursors and slots. The
 * whole block calls it. */
__device__ inline void publish()
{
    __threadfence();
    __syncthreads();
    launch_dependents();
}

__device__ inline unsigned lowest_bit(unsigned bits)
{
    return (unsigned)__ffs((int)bits) - 1;
}

struct Sum {
    template <class T> __device__ T operator()(T a, T b) const
    {
        return a + b;
    }
};

struct Max {
    template <class T> __device__ T operator()(T a, T b) const
    {
        return a > b ? a : b;
    }
};

/* Reduces each four neighbouring lanes, which hold one row of an MMA fragment. */
template <class T, class Combine> __device__ T quad_reduce(T value, Combine combine)
{
    value = combine(value, __shfl_xor_sync(ALL_LANES, value, 1));
    return combine(value, __shfl_xor_sync(ALL_LANES, value, 2));
}

template <class T, class Combine> __device__ T warp_reduce(T value, Combine combine)
{
    for (unsigned step = WARP / 2; step; step /= 2)
        value = combine(value, __shfl_xor_sync(ALL_LANES, value, step));
    return value;
}

/* Every thread gets the result, which does not depend on timing. Blocks are whole warps. */
template <class T, class Combine> __device__ T block_reduce(T value, Combine combine)
{
    __shared__ T partial[WARP];
    value = warp_reduce(value, combine);
    __syncthreads();
    if (threadIdx.x % WARP == 0)
        partial[threadIdx.x / WARP] = value;
    __syncthreads();
    value = partial[0];
    for (unsigned warp = 1; warp < blockDim.x / WARP; warp++)
        value = combine(value, partial[warp]);
    return value;
}

template <class T> __device__ T block_sum(T value)
{
    return block_reduce(value, Sum());
}

template <class T> __device__ T block_max(T value)
{
    return block_reduce(value, Max());
}

} // namespace lk

#define EACH_OF_BLOCK(i, count) for (size_t i = threadIdx.x; i < (count); i += blockDim.x)

#endif
