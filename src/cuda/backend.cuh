/* The CUDA back end's own structs, and the functions that launch its ops. */
#ifndef LK_CUDA_BACKEND_CUH
#define LK_CUDA_BACKEND_CUH

#include <cuda_runtime.h>

#include <float.h>
#include <math.h>
#include <mutex>
#include <stdlib.h>
#include <string.h>

extern "C" {
#include "base/memory.h"
#include "device/backend.h"
#include "device/panel.h"
#include "device/sequence.h"
}

struct lk_buffer {
    char *data;
};

namespace lk
{

constexpr unsigned WARP = 32, ALL_LANES = 0xffffffff;

struct Device : lk_device {
    lk_error_fn *set_error; /* the library's, as messages are kept there */
    cudaStream_t stream;
    size_t multiprocessors;
    std::mutex turn; /* held for all work on the stream, which may be capturing */

    /* Turns the runtime's result into a status and a message. */
    lk_status check(cudaError_t error, const char *doing) const;
    /* Zeroed. The caller holds the turn. */
    lk_status allocate(size_t size, char **data) const;
};

/* Strips of device/panel.h, with a warp's lanes as their rows. */
struct Matrix : lk_matrix {
    char *strips;
    size_t strip_size;
};

/* NULL for an absent operand. */
template <class T> T *address(lk_memory memory)
{
    return memory.buffer ? (T *)(memory.buffer->data + memory.offset) : nullptr;
}

/* The memory of the blocks that work on rows of logits. Each has its own part. */
struct RowSpace {
    char *data;
    size_t vocab; /* a multiple of 4 */
    size_t blocks;

    static constexpr size_t TOKEN_SIZE = 24;
};

/* What an op is launched with. Scratch does not outlast it. */
struct Launch {
    cudaStream_t stream;
    unsigned inputs;
    char *scratch;
    RowSpace rows;
};

using launch_fn = void(const lk_op &op, const Launch &launch);
launch_fn launch_embed, launch_norm, launch_matmul, launch_gated, launch_store, launch_attend,
    launch_extend, launch_reorder, launch_sample, launch_advance, launch_beam, launch_score;

/* One row of logits that has been copied to the device, with all pointers there. */
struct RowJob {
    enum Kind { SAMPLE, TOPK, OFFER } kind;
    lk_logits logits;
    lk_sample_params params;
    lk_sample_output sampled;
    lk_topk_output ranked;
    lk_search_rules rules;
    lk_offers *offers;
    struct Outcome {
        lk_status status;
        int32_t first_candidate;
        int32_t repeated_id; /* of a candidate list; else -1 */
    } * outcome;
};

void launch_row(const RowJob &job, const Launch &launch);

extern const lk_row_calls row_calls;

/* Every thread gets the result, which does not depend on timing. Blocks are whole warps. */
template <class T, class Combine> __device__ T block_reduce(T value, Combine combine)
{
    __shared__ T partial[WARP];
    for (unsigned step = WARP / 2; step; step /= 2)
        value = combine(value, __shfl_xor_sync(ALL_LANES, value, step));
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
    return block_reduce(value, [](T a, T b) { return a + b; });
}

template <class T> __device__ T block_max(T value)
{
    return block_reduce(value, [](T a, T b) { return a > b ? a : b; });
}

} // namespace lk

#define EACH_OF_BLOCK(i, count) for (size_t i = threadIdx.x; i < (count); i += blockDim.x)

#endif
