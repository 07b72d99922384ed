/* The WebGPU back end's device, and the commands on its queue. */
#ifndef LK_WEBGPU_GPU_H
#define LK_WEBGPU_GPU_H

#include "backend/backend.h"
#include "base/memory.h"

#include <pthread.h>
#include <stdatomic.h>
#include <wgpu.h>

/* Of the offsets of bindings. No device asks for more. */
#define LK_BINDING_ALIGNMENT 256
#define LK_MAX_BINDINGS 9   /* a uniform, and the 8 storage buffers that all devices allow */
#define LK_MAX_GROUPS 65535 /* along one side of a dispatch */

/* The most that is staged for writes before they are waited for, and for one read. */
#define LK_STAGING_LIMIT ((size_t)64 << 20)

struct lk_buffer {
    WGPUBuffer handle;
    size_t size;
};

typedef struct lk_gpu {
    lk_device base;
    lk_error_fn *set_error;
    WGPUInstance instance; /* NULL if the device is the application's */
    WGPUDevice device;
    WGPUQueue queue;
    size_t binding_limit; /* in bytes */
    int subgroups;

    pthread_mutex_t lock;
    atomic_int lost;
    WGPUCommandEncoder encoder; /* these two hold the commands since the last submission, if any */
    WGPUComputePassEncoder pass;
    int holds_runs;
    int is_idle;         /* no chain of plans has been submitted since a read arrived */
    size_t unsent_size;  /* of the writes since the last wait */
    lk_readback *reader; /* for lk_gpu_read() */
    lk_buffer absent[2]; /* for operands that are not there: to read, and to write */
    struct lk_pipeline *pipelines;
} lk_gpu;

static inline lk_gpu *lk_gpu_of(lk_device *device)
{
    return (lk_gpu *)device;
}

/* As lk_fail(). */
#define lk_gpu_fail(gpu, status, ...) ((gpu)->set_error(__VA_ARGS__), (status))
#define lk_gpu_no_memory(gpu) lk_gpu_fail(gpu, LK_ERR_MEMORY, "out of memory")

static inline WGPUStringView lk_view(const char *text)
{
    return (WGPUStringView){text, WGPU_STRLEN};
}

/* All use of the device lies between these two, which hold its lock. The second returns `status`,
 * or if that is LK_OK any error that WebGPU has reported meanwhile. */
void lk_gpu_enter(lk_gpu *gpu);
lk_status lk_gpu_leave(lk_gpu *gpu, lk_status status);

/* Any error that WebGPU has reported since lk_gpu_enter() or the last check. */
lk_status lk_gpu_check(lk_gpu *gpu);

/* Makes the next check fail if the device is the application's, and lost. */
void lk_gpu_look_for_loss(lk_gpu *gpu);

/* Zeroed: one for storage, and one for the host to map. A failure may leave something to release,
 * and does the device no harm. */
lk_status lk_gpu_allocate(lk_gpu *gpu, size_t size, lk_buffer *buffer);
lk_status lk_gpu_allocate_staging(lk_gpu *gpu, size_t size, lk_buffer *buffer);
void lk_gpu_release(lk_buffer *buffer);

/* The pass that takes the next runs. They are submitted by the next write, copy or read. */
WGPUComputePassEncoder lk_gpu_pass(lk_gpu *gpu);

/* Offsets and sizes are multiples of 4. A copy takes to.size bytes from another buffer, and its
 * caller submits it. */
lk_status lk_gpu_write(lk_gpu *gpu, lk_memory to, const void *from);
void lk_gpu_copy(lk_gpu *gpu, lk_memory to, lk_memory from);

lk_status lk_gpu_submit(lk_gpu *gpu);

/* Lets WebGPU finish the mappings that are due; if `waits`, after all that was submitted. */
lk_status lk_gpu_poll(lk_gpu *gpu, int waits);

/* Drops the commands that have not been submitted. */
void lk_gpu_drop_commands(lk_gpu *gpu);

#endif
