#include "gpu.h"

#include "../report.h"
#include "../support.h"

#include <stdio.h>
#include <stdlib.h>

/* A GPU slows its clock while shaders compile, and raises it only while it has no pause. */
#define WARM_UP_SECONDS 0.5
#define WARM_UP_PASSES 32 /* between two waits */

typedef struct timed {
    webgpu *gpu;
    webgpu_cycle cycle;
} timed;

void webgpu_evaluate(webgpu *g, const lk_webgpu_work *work, lk_webgpu_array from, void *to,
                     size_t size)
{
    must(lk_webgpu_record(work, wgpu_begin(&g->engine, NULL)));
    wgpu_download(&g->engine, from, to, size);
}

static void record_pass(const timed *t)
{
    webgpu *g = t->gpu;
    for (size_t row = 0; row < t->cycle.rows; row++)
        must(lk_webgpu_sample_set(t->cycle.works[0], row, &t->cycle.params[row]));
    const WGPUComputePassTimestampWrites writes = {g->stamps, 0, 1};
    WGPUComputePassEncoder pass =
        wgpu_begin(&g->engine, &(WGPUComputePassDescriptor){.timestampWrites = &writes});
    for (size_t call = 0; call < CALLS; call++)
        must(lk_webgpu_record(t->cycle.works[call % t->cycle.count], pass));
    wgpu_end_pass(&g->engine);
}

static double time_pass(void *state)
{
    const timed *t = state;
    webgpu *g = t->gpu;
    record_pass(t);
    wgpuCommandEncoderResolveQuerySet(g->engine.encoder, g->stamps, 0, 2, g->times, 0);
    uint64_t ticks[2];
    wgpu_download(&g->engine, (lk_webgpu_array){g->times, 0}, ticks, sizeof ticks);
    const double nanoseconds = wgpuQueueGetTimestampPeriod(g->engine.queue);
    return (double)(ticks[1] - ticks[0]) * nanoseconds * 1e-9 / CALLS;
}

static void destroy_timed(void *state)
{
    timed *t = state;
    for (size_t i = 0; i < t->cycle.count; i++)
        lk_webgpu_work_destroy(t->cycle.works[i]);
    free(t);
}

void webgpu_enter(webgpu *g, bench_case *c, role part, const char *name, webgpu_cycle cycle)
{
    timed *t = allocate(1, sizeof *t);
    *t = (timed){g, cycle};
    for (const double start = now_seconds(); now_seconds() - start < WARM_UP_SECONDS;) {
        for (int i = 1; i < WARM_UP_PASSES; i++) {
            record_pass(t);
            wgpu_submit(&g->engine);
        }
        time_pass(t);
    }
    bench_enter(c, (contender){part, name, NULL, destroy_timed, t, time_pass});
}

void bench_webgpu(const bench *b, const char *isa)
{
    webgpu g = {.bench = b, .label = isa ? isa : "webgpu"};
    lk_device *named = open_device("webgpu", isa, 1);
    puts(lk_device_describe(named));
    lk_device_close(named);
    if (!wgpu_open(&g.engine, isa, true))
        die("the WebGPU device has no timestamps");
    must(lk_webgpu_device_wrap(g.engine.device, &g.device));
    g.stamps = wgpuDeviceCreateQuerySet(
        g.engine.device, &(WGPUQuerySetDescriptor){.type = WGPUQueryType_Timestamp, .count = 2});
    g.times = wgpu_buffer(&g.engine, 2 * sizeof(uint64_t),
                          WGPUBufferUsage_QueryResolve | WGPUBufferUsage_CopySrc);
    report_heading();

    webgpu_bench_sampling(&g);
    webgpu_bench_gate_up(&g);
#ifdef BENCH_MODELS
    webgpu_bench_models(&g, isa);
#endif
#ifdef BENCH_REAL_MODEL
    webgpu_bench_windows(&g);
#endif
    wgpuBufferRelease(g.times);
    wgpuQuerySetRelease(g.stamps);
    lk_device_close(g.device);
    wgpu_close(&g.engine);
}
