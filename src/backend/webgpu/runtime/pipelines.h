/* The embedded shaders, and the pipelines that a device makes of them when they are
 * first needed. */
#ifndef LK_WEBGPU_PIPELINES_H
#define LK_WEBGPU_PIPELINES_H

#include "backend/webgpu/runtime/gpu.h"

#define LK_MAX_CONSTANTS 5

typedef struct lk_shader {
    const char *name;
    const char *plain, *with_subgroups;
    size_t constant_count; /* their ids count from 0 */
    size_t binding_count;
    struct {
        const char *name;
        uint32_t number;
        WGPUBufferBindingType type;
    } bindings[LK_MAX_BINDINGS];
} lk_shader;

/* embed.cmake writes this. The last has no name. */
extern const lk_shader lk_shaders[];

typedef struct lk_pipeline {
    struct lk_pipeline *next;
    const lk_shader *shader;
    uint32_t constants[LK_MAX_CONSTANTS];
    WGPUBindGroupLayout layout;
    WGPUComputePipeline handle;
} lk_pipeline;

/* It lasts as long as the device. */
lk_status lk_pipeline_get(lk_gpu *gpu, const char *name, const uint32_t constants[LK_MAX_CONSTANTS],
                          const lk_pipeline **pipeline);

void lk_pipelines_destroy(lk_gpu *gpu);

#endif
