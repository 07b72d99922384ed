#include "gpu.h"

#include "../peers.h"
#include "../report.h"
#include "../support.h"
#include "flashinfer.h"
#include "read.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#define GRAPH_SECONDS 0.5e-3 /* beside which the launch of a graph hardly counts */

void must_cuda(cudaError_t error)
{
    if (error != cudaSuccess)
        die("CUDA: %s", cudaGetErrorString(error));
}

/* The stream is a blocking one, so it waits for what these do on the default stream. */
void *gpu_allocate(size_t count, size_t size)
{
    void *memory;
    must_cuda(cudaMalloc(&memory, count * size));
    must_cuda(cudaMemset(memory, 0, count * size));
    return memory;
}

void *gpu_upload(const void *from, size_t count, size_t size)
{
    void *memory = gpu_allocate(count, size);
    must_cuda(cudaMemcpy(memory, from, count * size, cudaMemcpyHostToDevice));
    return memory;
}

void gpu_free(void *memory)
{
    must_cuda(cudaFree(memory));
}

void gpu_download(void *to, const void *from, size_t count, size_t size)
{
    must_cuda(cudaMemcpy(to, from, count * size, cudaMemcpyDeviceToHost));
}

lk_cuda_queue gpu_queue(const gpu *g, size_t workspace_bytes)
{
    return (lk_cuda_queue){sizeof(lk_cuda_queue), g->device, g->stream,
                           gpu_allocate(workspace_bytes, 1), workspace_bytes};
}

typedef struct graph {
    gpu_work work;
    cudaStream_t stream;
    cudaEvent_t start, end;
    cudaGraphExec_t launch;
    size_t calls;
} graph;

static void capture(graph *p, size_t calls)
{
    cudaGraph_t nodes;
    must_cuda(cudaStreamBeginCapture(p->stream, cudaStreamCaptureModeGlobal));
    for (size_t call = 0; call < calls; call++)
        p->work.enqueue(p->work.state, call);
    must_cuda(cudaStreamEndCapture(p->stream, &nodes));
    must_cuda(cudaGraphInstantiate(&p->launch, nodes, 0));
    must_cuda(cudaGraphDestroy(nodes));
    p->calls = calls;
}

/* The untimed launch refills the cache, and keeps the GPU busy while the timed one is queued. */
static double time_graph(void *state)
{
    const graph *p = state;
    if (p->work.restart)
        p->work.restart(p->work.state);
    must_cuda(cudaGraphLaunch(p->launch, p->stream));
    must_cuda(cudaEventRecord(p->start, p->stream));
    must_cuda(cudaGraphLaunch(p->launch, p->stream));
    must_cuda(cudaEventRecord(p->end, p->stream));
    must_cuda(cudaEventSynchronize(p->end));
    float milliseconds;
    must_cuda(cudaEventElapsedTime(&milliseconds, p->start, p->end));
    return milliseconds * 1e-3 / (double)p->calls;
}

static void destroy_graph(void *state)
{
    graph *p = state;
    must_cuda(cudaGraphExecDestroy(p->launch));
    must_cuda(cudaEventDestroy(p->start));
    must_cuda(cudaEventDestroy(p->end));
    free(p);
}

void gpu_enter(const gpu *g, bench_case *c, role part, const char *name, gpu_work work)
{
    graph *p = allocate(1, sizeof *p);
    *p = (graph){.work = work, .stream = g->stream};
    must_cuda(cudaEventCreate(&p->start));
    must_cuda(cudaEventCreate(&p->end));

    capture(p, work.cycle < 8 ? 8 : work.cycle);
    const size_t wanted = (size_t)ceil(GRAPH_SECONDS / time_graph(p) / (double)work.cycle);
    const size_t most = MAX_GRAPH_CALLS / work.cycle;
    must_cuda(cudaGraphExecDestroy(p->launch));
    capture(p, (wanted < most ? wanted : most) * work.cycle);
    time_graph(p);
    bench_enter(c, (contender){part, name, NULL, destroy_graph, p, time_graph});
}

typedef struct reader {
    read_form form;
    cudaStream_t stream;
    const char *data;
    size_t cycle, size_bytes;
} reader;

static void enqueue_read(const void *state, size_t call)
{
    const reader *r = state;
    must_cuda(
        read_launch(r->form, r->data + call % r->cycle * r->size_bytes, r->size_bytes, r->stream));
}

void gpu_enter_read(const gpu *g, bench_case *c, const void *data, size_t cycle, size_t size_bytes)
{
    static const char *const names[READ_FORMS] = {[READ_SHALLOW] = "read, shallow",
                                                  [READ_DEEP] = "read, deep",
                                                  [READ_LOOPING] = "read, looping"};
    for (read_form form = 0; form < READ_FORMS; form++) {
        const reader r = {form, g->stream, data, cycle, size_bytes};
        gpu_enter(g, c, ROLE_FLOOR, names[form], (gpu_work){enqueue_read, &r, cycle, NULL});
    }
}

void bench_cuda(const bench *b, const char *isa)
{
    gpu g = {.bench = b, .label = isa ? isa : "cuda", .device = open_device("cuda", isa, 0)};
    must_cuda(cudaStreamCreate(&g.stream));
    puts(lk_device_describe(g.device));
    g.flashinfer = flashinfer_open();
    g.has_ggml = peer_ggml_open_cuda();
    report_heading();

    gpu_bench_sampling(&g);
    gpu_bench_beam_step(&g);
    gpu_bench_gate_up(&g);
#ifdef BENCH_MODELS
    gpu_bench_models(&g);
#endif
    must_cuda(cudaStreamDestroy(g.stream));
    lk_device_close(g.device);
}
