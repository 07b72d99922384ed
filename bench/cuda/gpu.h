/* What the CUDA suites share: one stream, device memory, and contenders timed as graphs. */
#ifndef BENCH_CUDA_GPU_H
#define BENCH_CUDA_GPU_H

#include "../bench.h"
#include "flashinfer_plugin.h"

#include <cuda_runtime_api.h>
#include <logitkit/cuda.h>

/* Data that is to come from memory cycles through this much, several times any L2 cache. */
#define PAST_CACHE_BYTES ((size_t)360 << 20)
#define MAX_GRAPH_CALLS 128

typedef struct gpu {
    const bench *bench;
    const char *label; /* ends each case's name: the instruction set if one was asked for */
    lk_device *device;
    cudaStream_t stream;
    bool has_ggml;
    flashinfer_fn *flashinfer; /* or NULL */
} gpu;

void must_cuda(cudaError_t error);

/* Zeroed device memory, and a copy of host memory. Both are for gpu_free(). */
void *gpu_allocate(size_t count, size_t size);
void *gpu_upload(const void *from, size_t count, size_t size);
void gpu_free(void *memory);
/* Waits for all work, and copies. */
void gpu_download(void *to, const void *from, size_t count, size_t size);

/* The caller frees its workspace. */
lk_cuda_queue gpu_queue(const gpu *g, size_t workspace_bytes);

/* Work that a graph repeats. */
typedef struct gpu_work {
    void (*enqueue)(const void *state, size_t call); /* on the stream; calls count from 0 */
    const void *state;
    size_t cycle; /* a graph holds a multiple of this many calls; at most MAX_GRAPH_CALLS */
    /* Or NULL. Comes before each turn, which makes up to 2 * MAX_GRAPH_CALLS calls. Only this needs
     * `state` once the work is entered. */
    void (*restart)(const void *state);
} gpu_work;

void gpu_enter(const gpu *g, bench_case *c, role part, const char *name, gpu_work work);

/* The floor: each call reads the next of data[cycle][size_bytes], a multiple of 16. */
void gpu_enter_read(const gpu *g, bench_case *c, const void *data, size_t cycle, size_t size_bytes);

void gpu_bench_sampling(const gpu *g);
void gpu_bench_beam_step(const gpu *g);
void gpu_bench_gate_up(const gpu *g);
void gpu_bench_models(const gpu *g); /* only with the runtime */

#endif
