/* Reads and read-backs. Each submits what is queued when it starts. */
#ifndef LK_WEBGPU_READBACK_H
#define LK_WEBGPU_READBACK_H

#include "backend/webgpu/runtime/gpu.h"

/* These two need the device's lock. The read's offset and size are multiples of 4. */
lk_status lk_gpu_read(lk_gpu *gpu, lk_memory from, void *to);
void lk_readback_release(lk_readback *readback);

/* As in lk_backend. */
lk_status lk_gpu_readback_create(lk_device *device, size_t size, lk_readback **readback);
void lk_gpu_readback_destroy(lk_device *device, lk_readback *readback);
lk_status lk_gpu_readback_start(lk_device *device, lk_readback *readback, const lk_memory *from,
                                size_t count);
lk_status lk_gpu_readback_finish(lk_device *device, lk_readback *readback, int waits,
                                 const void **data);

#endif
