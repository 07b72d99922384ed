/* The cases on a WebGPU device, as an engine records them, timed by the GPU's clock. */
#ifndef BENCH_WEBGPU_GPU_H
#define BENCH_WEBGPU_GPU_H

#include "../../tests/support/wgpu_engine.h"
#include "../bench.h"

#define MAX_CYCLE 8
#define CALLS 48 /* in one timed pass */

typedef struct webgpu {
    const bench *bench;
    const char *label; /* the last part of a case's name */
    wgpu_engine engine;
    lk_device *device;
    WGPUQuerySet stamps;
    WGPUBuffer times;
    bool has_ggml; /* its Vulkan back end is loaded */
} webgpu;

/* Runs the work once, and reads an output. */
void webgpu_evaluate(webgpu *g, const lk_webgpu_work *work, lk_webgpu_array from, void *to,
                     size_t size);

/* Works that are timed in turn, and destroyed with the case. */
typedef struct webgpu_cycle {
    lk_webgpu_work *works[MAX_CYCLE];
    size_t count;
    const lk_sample_params *params; /* [rows], from which the first work starts each pass */
    size_t rows;
} webgpu_cycle;

void webgpu_enter(webgpu *g, bench_case *c, role part, const char *name, webgpu_cycle cycle);

void webgpu_bench_sampling(webgpu *g);
void webgpu_bench_gate_up(webgpu *g);
void webgpu_bench_models(webgpu *g, const char *isa); /* only with the runtime */
void webgpu_bench_windows(webgpu *g);                 /* only with the runtime and downloads */

#endif
