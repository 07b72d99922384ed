/* The GPU under test, and its memory.
 *
 * A test builds its inputs and outputs in scratch() memory, as for the CPU, and hands the GPU their
 * *twins*. A twin starts as a copy, so that of an output is poisoned. It ends where its allocation
 * does, which lets memcheck see an overrun, and is mostly aligned to no more than its element. */
#ifndef TESTS_CUDA_GPU_H
#define TESTS_CUDA_GPU_H

#include "sampling/inputs.h"
#include "sampling/outputs.h"
#include "support/device.h"

#include <logitkit/cuda.h>

#include <cuda_runtime_api.h>

/* Ends the program on an error, as CUDA would fail all that follows. */
#define CUDA(call) check_cuda(call, #call, __FILE__, __LINE__)
void check_cuda(cudaError_t error, const char *call, const char *file, int line);

extern lk_device *gpu;
extern lk_sampler *cpu_sampler; /* the reference, on all threads */

/* False, with a message, if the machine has no GPU. */
bool gpu_open(void);
void gpu_close(void);

/* As effort(), but `small` in a small run. */
size_t gpu_effort(size_t small, size_t quick, size_t full);

/* Calls drop(handle) when the case or test ends. */
void at_end(void (*drop)(void *), void *handle);

/* These take the start of a scratch() block, or NULL. The copies wait for all streams. */
void *twin(const void *memory);
void copy_to_twin(const void *memory);
void copy_from_twin(void *memory);

/* Device memory full of garbage, aligned to just `alignment`. It lasts as scratch() does. */
void *gpu_garbage(size_t size, size_t alignment);

/* A queue on stream 0 or 1, with a workspace of garbage of exactly the size asked for. */
lk_cuda_queue sized_queue(size_t stream, size_t workspace_bytes);
lk_cuda_queue queue_for(size_t stream, const lk_logits *logits);

/* Between these two, work on the queue is recorded and not run, and a call that waits or allocates
 * fails. The graph lasts as scratch() does. */
void begin_graph(const lk_cuda_queue *queue);
cudaGraphExec_t end_graph(const lk_cuda_queue *queue);

/* Each file's tests. They return the number of failures. */
int run_beam_array_tests(void);
int run_beam_tests(void);
int run_cuda_verify_tests(void);
int run_gate_up_tests(void);
int run_memory_tests(void);
int run_million_tests(void);
int run_refusal_tests(void);
int run_sample_isolation_tests(void);
int run_sample_route_tests(void);
int run_sample_tests(void);

#endif
