#include "gpu.h"

#include <stdio.h>
#include <string.h>

lk_device *gpu;
lk_sampler *cpu_sampler;

static lk_device *cpu;
static cudaStream_t streams[2];

void check_cuda(cudaError_t error, const char *call, const char *file, int line)
{
    if (error == cudaSuccess)
        return;
    print_error("%s:%d: %s: %s\n", file, line, call, cudaGetErrorString(error));
    harness_end_test(NULL);
    exit(1);
}

bool gpu_open(void)
{
    int count = 0;
    const cudaError_t error = cudaGetDeviceCount(&count);
    if (error != cudaSuccess) {
        print_message("skipped: there is no GPU to use: %s\n", cudaGetErrorString(error));
        return false;
    }
    lk_device_params params = LK_DEVICE_PARAMS_INIT;
    CHECK_OK(lk_device_open(&params, &cpu));
    CHECK_OK(lk_sampler_create(cpu, LK_MAX_VOCAB, &cpu_sampler));
    params.name = "cuda";
    params.isa = getenv("LK_ISA");
    if (lk_device_open(&params, &gpu) != LK_OK) {
        print_error("%s\n", lk_last_error());
        exit(1);
    }
    print_message("%s, against %s\n", lk_device_describe(gpu), lk_device_describe(cpu));
    /* These do not wait for the default stream, so work that strays there is late. */
    for (size_t i = 0; i < COUNT(streams); i++)
        CUDA(cudaStreamCreateWithFlags(&streams[i], cudaStreamNonBlocking));
    return true;
}

void gpu_close(void)
{
    for (size_t i = 0; i < COUNT(streams); i++)
        CUDA(cudaStreamDestroy(streams[i]));
    lk_device_close(gpu);
    lk_sampler_destroy(cpu_sampler);
    lk_device_close(cpu);
}

size_t gpu_effort(size_t small, size_t quick, size_t full)
{
    return is_small_run() ? small : effort(quick, full);
}

void at_end(void (*drop)(void *), void *handle)
{
    scratch_block *owner = find_scratch(scratch(0, 1));
    owner->twin = handle;
    owner->free_twin = drop;
}

/* cudaMalloc() aligns to this, so a twin that starts less far in tells where its
 * allocation does. */
#define ALLOCATION_ALIGNMENT 256

static void free_twin(void *memory)
{
    (void)cudaFree((char *)memory - (uintptr_t)memory % ALLOCATION_ALIGNMENT);
}

static void allocate(scratch_block *block, size_t size, size_t skew)
{
    void *memory;
    CUDA(cudaMalloc(&memory, skew + size ? skew + size : 1));
    block->twin = (char *)memory + skew;
    block->free_twin = free_twin;
}

static void copy(void *to, const void *from, size_t size, enum cudaMemcpyKind kind)
{
    CUDA(cudaDeviceSynchronize());
    CUDA(cudaMemcpy(to, from, size, kind));
    CUDA(cudaDeviceSynchronize());
}

void *twin(const void *memory)
{
    if (!memory)
        return NULL;
    scratch_block *block = find_scratch(memory);
    if (!block->twin) {
        uint64_t random = current_case() + (block->count << 20);
        const size_t element = block->size < 8 ? block->size : 8;
        const size_t skew = one_in(&random, 3) ? 0 : element * random_below(&random, 8);
        allocate(block, block->count * block->size, skew);
        copy_to_twin(memory);
    }
    return block->twin;
}

void copy_to_twin(const void *memory)
{
    const scratch_block *block = memory ? find_scratch(memory) : NULL;
    if (block && block->twin)
        copy(block->twin, memory, block->count * block->size, cudaMemcpyHostToDevice);
}

void copy_from_twin(void *memory)
{
    const scratch_block *block = memory ? find_scratch(memory) : NULL;
    if (block)
        copy(memory, twin(memory), block->count * block->size, cudaMemcpyDeviceToHost);
}

void *gpu_garbage(size_t size, size_t alignment)
{
    static const int bytes[] = {0xFF, 0x7F, 0x01, 0xA5, 0x42};
    scratch_block *owner = find_scratch(scratch(0, 1));
    allocate(owner, size, alignment);
    CUDA(cudaMemset(owner->twin, bytes[current_case() % COUNT(bytes)], size));
    CUDA(cudaDeviceSynchronize());
    return owner->twin;
}

lk_cuda_queue sized_queue(size_t stream, size_t workspace_bytes)
{
    lk_cuda_queue queue = LK_CUDA_QUEUE_INIT;
    queue.device = gpu;
    queue.stream = streams[stream];
    queue.workspace = workspace_bytes ? gpu_garbage(workspace_bytes, 16) : NULL;
    queue.workspace_bytes = workspace_bytes;
    return queue;
}

lk_cuda_queue queue_for(size_t stream, const lk_logits *logits)
{
    size_t size;
    CHECK_OK(lk_cuda_workspace_size(gpu, logits->rows, logits->vocab, &size));
    return sized_queue(stream, size);
}

/* Ends a capture that a failed check has left open. */
static void drop_capture(void *stream)
{
    enum cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
    cudaGraph_t graph;
    (void)cudaStreamIsCapturing(stream, &status);
    if (status != cudaStreamCaptureStatusNone)
        (void)cudaStreamEndCapture(stream, &graph);
}

static void drop_graph(void *exec)
{
    (void)cudaGraphExecDestroy(exec);
}

void begin_graph(const lk_cuda_queue *queue)
{
    CUDA(cudaStreamBeginCapture(queue->stream, cudaStreamCaptureModeGlobal));
    at_end(drop_capture, queue->stream);
}

cudaGraphExec_t end_graph(const lk_cuda_queue *queue)
{
    cudaGraph_t graph;
    cudaGraphExec_t exec;
    CUDA(cudaStreamEndCapture(queue->stream, &graph));
    CUDA(cudaGraphInstantiateWithFlags(&exec, graph, 0));
    CUDA(cudaGraphDestroy(graph));
    at_end(drop_graph, exec);
    return exec;
}
