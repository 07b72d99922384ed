#include "backend/webgpu/runtime/pipelines.h"

#include <assert.h>

static WGPUBindGroupLayout make_layout(const lk_gpu *gpu, const lk_shader *shader)
{
    WGPUBindGroupLayoutEntry entries[LK_MAX_BINDINGS];
    for (size_t i = 0; i < shader->binding_count; i++)
        entries[i] = (WGPUBindGroupLayoutEntry){.binding = shader->bindings[i].number,
                                                .visibility = WGPUShaderStage_Compute,
                                                .buffer.type = shader->bindings[i].type};
    const WGPUBindGroupLayoutDescriptor descriptor = {.entryCount = shader->binding_count,
                                                      .entries = entries};
    return wgpuDeviceCreateBindGroupLayout(gpu->device, &descriptor);
}

static void compile(const lk_gpu *gpu, lk_pipeline *p)
{
    static const char *const ids[LK_MAX_CONSTANTS] = {"0", "1", "2", "3", "4"};
    const lk_shader *shader = p->shader;
    const WGPUShaderSourceWGSL source = {
        {NULL, WGPUSType_ShaderSourceWGSL},
        lk_view(gpu->subgroups ? shader->with_subgroups : shader->plain)};
    WGPUShaderModule module = wgpuDeviceCreateShaderModule(
        gpu->device, &(WGPUShaderModuleDescriptor){&source.chain, lk_view(shader->name)});
    p->layout = make_layout(gpu, shader);
    WGPUPipelineLayout layout = wgpuDeviceCreatePipelineLayout(
        gpu->device,
        &(WGPUPipelineLayoutDescriptor){.bindGroupLayoutCount = 1, .bindGroupLayouts = &p->layout});

    WGPUConstantEntry constants[LK_MAX_CONSTANTS];
    for (size_t i = 0; i < LK_MAX_CONSTANTS; i++)
        constants[i] = (WGPUConstantEntry){NULL, lk_view(ids[i]), p->constants[i]};
    const WGPUComputePipelineDescriptor descriptor = {
        .label = lk_view(shader->name),
        .layout = layout,
        .compute = {NULL, module, lk_view("main"), shader->constant_count, constants}};
    p->handle = wgpuDeviceCreateComputePipeline(gpu->device, &descriptor);
    wgpuPipelineLayoutRelease(layout);
    wgpuShaderModuleRelease(module);
}

static void destroy_first(lk_gpu *gpu)
{
    lk_pipeline *first = gpu->pipelines;
    gpu->pipelines = first->next;
    wgpuComputePipelineRelease(first->handle);
    wgpuBindGroupLayoutRelease(first->layout);
    free(first);
}

lk_status lk_pipeline_get(lk_gpu *gpu, const char *name, const uint32_t constants[LK_MAX_CONSTANTS],
                          const lk_pipeline **pipeline)
{
    const lk_shader *shader = lk_shaders;
    for (; strcmp(shader->name, name) != 0; shader++)
        assert(shader[1].name);
    const size_t size = shader->constant_count * sizeof *constants;
    for (*pipeline = gpu->pipelines; *pipeline; *pipeline = (*pipeline)->next)
        if ((*pipeline)->shader == shader && memcmp((*pipeline)->constants, constants, size) == 0)
            return LK_OK;

    lk_pipeline *added = calloc(1, sizeof *added);
    if (!added)
        return lk_gpu_no_memory(gpu);
    *added = (lk_pipeline){.next = gpu->pipelines, .shader = shader};
    memcpy(added->constants, constants, size);
    gpu->pipelines = added;
    compile(gpu, added);
    const lk_status status = lk_gpu_check(gpu);
    if (status == LK_OK)
        *pipeline = added;
    else
        destroy_first(gpu);
    return status;
}

void lk_pipelines_destroy(lk_gpu *gpu)
{
    while (gpu->pipelines)
        destroy_first(gpu);
}
