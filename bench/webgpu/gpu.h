/* The cases on a WebGPU device, as an engine records them, timed by the GPU's clock. */
#ifndef BENCH_WEBGPU_GPU_H
#define BENCH_WEBGPU_GPU_H

#include "../../tests/support/wgpu_engine.h"
#include "../bench.h"

#define MAX_CYCLE 8

typedef struct webgpu {
    const bench *bench;
    const char *label; /* the last part of a case's name */
    wgpu_engine engine;
    lk_device *device;
    WGPUQuerySet stamps;
    WGPUBuffer times;
} webgpu;

/* Runs the work once, and reads an output. */
void webgpu_evaluate(webgpu *g, const lk_webgpu_work *work, lk_webgpu_array from, void *to,
                     size_t size);

/* Times those works in turn, and destroys them with the case. */
void webgpu_enter(webgpu *g, bench_case *c, role part, const char *name,
                  lk_webgpu_work *const *works, size_t count);

void webgpu_bench_sampling(webgpu *g);
void webgpu_bench_gate_up(webgpu *g);
void webgpu_bench_windows(webgpu *g); /* only with the runtime and downloads */

#endif
