#include "backend/webgpu/runtime/plan.h"

#include "backend/webgpu/runtime/readback.h"

#include <assert.h>

#define PAGE_DISPATCHES 64

typedef struct dispatch {
    const lk_pipeline *pipeline;
    WGPUBindGroup bindings;
    uint32_t inputs_per_group, groups_y;
    size_t min_inputs, max_inputs, first_input, input_count;
} dispatch;

/* Dispatches whose jobs share a uniform buffer. */
typedef struct lk_page {
    struct lk_page *next;
    lk_memory memory;
    size_t count;
    dispatch dispatches[PAGE_DISPATCHES];
    uint32_t jobs[PAGE_DISPATCHES][LK_BINDING_ALIGNMENT / sizeof(uint32_t)];
} page;

typedef struct lk_owned {
    struct lk_owned *next;
    lk_buffer buffer;
} owned;

void lk_plan_begin(lk_plan *plan, lk_gpu *gpu, size_t max_inputs)
{
    *plan = (lk_plan){.gpu = gpu, .max_inputs = max_inputs};
    if (max_inputs > LK_MAX_GROUPS)
        plan->status =
            lk_gpu_fail(gpu, LK_ERR_LIMIT, "this needs %zu rows or tokens at once; WebGPU takes %d",
                        max_inputs, LK_MAX_GROUPS);
}

void lk_plan_clear(lk_plan *plan)
{
    for (page *p; (p = plan->pages); free(p)) {
        plan->pages = p->next;
        for (size_t i = 0; i < p->count; i++)
            wgpuBindGroupRelease(p->dispatches[i].bindings);
    }
    for (owned *o; (o = plan->owned); free(o)) {
        plan->owned = o->next;
        lk_gpu_release(&o->buffer);
    }
}

/* Zeroed. NULL if the plan has failed. */
static void *allocate(lk_plan *plan, size_t size)
{
    void *memory = plan->status == LK_OK ? calloc(1, size) : NULL;
    if (plan->status == LK_OK && !memory)
        plan->status = lk_gpu_no_memory(plan->gpu);
    return memory;
}

lk_memory lk_plan_memory(lk_plan *plan, size_t count, size_t size, const void *data)
{
    owned *added = allocate(plan, sizeof *added);
    if (!added)
        return (lk_memory){0};
    added->next = plan->owned;
    plan->owned = added;
    const lk_memory memory = {&added->buffer, 0, lk_mul(count, size)};
    plan->status = lk_gpu_allocate(plan->gpu, memory.size, &added->buffer);
    if (plan->status == LK_OK && data)
        plan->status = lk_gpu_write(plan->gpu, memory, data);
    return memory;
}

lk_memory lk_plan_scratch(lk_plan *plan, lk_memory *scratch, size_t count, size_t size)
{
    if (scratch->size < lk_mul(count, size))
        *scratch = lk_plan_memory(plan, count, size, NULL);
    return *scratch;
}

static void reserve_dispatch(lk_plan *plan)
{
    if (plan->last_page && plan->last_page->count < PAGE_DISPATCHES)
        return;
    page *added = allocate(plan, sizeof *added);
    if (!added)
        return;
    *(plan->last_page ? &plan->last_page->next : &plan->pages) = added;
    plan->last_page = added;
    added->memory = lk_plan_memory(plan, 1, sizeof added->jobs, NULL);
}

static lk_memory find_operand(const lk_operand *operand, const char *name)
{
    for (; strcmp(operand->name, name) != 0; operand++)
        assert(operand[1].name);
    return operand->memory;
}

static WGPUBindGroup bind(lk_gpu *gpu, const lk_pipeline *pipeline, lk_memory job,
                          const lk_operand *operands)
{
    const lk_shader *shader = pipeline->shader;
    WGPUBindGroupEntry entries[LK_MAX_BINDINGS];
    for (size_t i = 0; i < shader->binding_count; i++) {
        const WGPUBufferBindingType type = shader->bindings[i].type;
        lk_memory m = type == WGPUBufferBindingType_Uniform
                          ? job
                          : find_operand(operands, shader->bindings[i].name);
        if (!m.buffer || !m.size) /* bindings that can be written may not overlap */
            m = (lk_memory){&gpu->absent[type == WGPUBufferBindingType_Storage],
                            i * LK_BINDING_ALIGNMENT, LK_BINDING_ALIGNMENT};
        /* Shaders read whole vectors and structs. */
        const size_t size =
            lk_min(lk_round_up(m.size, LK_BINDING_ALIGNMENT), m.buffer->size - m.offset);
        entries[i] = (WGPUBindGroupEntry){.binding = shader->bindings[i].number,
                                          .buffer = m.buffer->handle,
                                          .offset = m.offset,
                                          .size = size};
    }
    const WGPUBindGroupDescriptor descriptor = {NULL, lk_view(shader->name), pipeline->layout,
                                                shader->binding_count, entries};
    return wgpuDeviceCreateBindGroup(gpu->device, &descriptor);
}

static lk_status add_dispatch(lk_gpu *gpu, page *p, const lk_launch *l)
{
    if (l->groups_y > LK_MAX_GROUPS)
        return lk_gpu_fail(gpu, LK_ERR_LIMIT, "a step needs %zu workgroups a row; WebGPU takes %d",
                           l->groups_y, LK_MAX_GROUPS);
    dispatch *d = &p->dispatches[p->count];
    LK_TRY(lk_pipeline_get(gpu, l->shader, l->constants, &d->pipeline));
    assert(l->job_size <= sizeof *p->jobs);
    memcpy(p->jobs[p->count], l->job, l->job_size);
    const lk_memory job = {p->memory.buffer, p->count++ * sizeof *p->jobs, sizeof *p->jobs};
    d->bindings = bind(gpu, d->pipeline, job, l->operands);
    d->inputs_per_group = (uint32_t)lk_max(l->inputs_per_group, 1);
    d->groups_y = (uint32_t)lk_max(l->groups_y, 1);
    d->min_inputs = lk_max(l->min_inputs, l->first_input + 1);
    d->first_input = l->first_input;
    d->input_count = l->input_count ? l->input_count : SIZE_MAX;
    d->max_inputs = l->max_inputs ? l->max_inputs : SIZE_MAX;
    return lk_gpu_check(gpu);
}

void lk_plan_add(lk_plan *plan, const lk_launch *launch)
{
    if (launch->min_inputs > plan->max_inputs)
        return;
    reserve_dispatch(plan);
    if (plan->status == LK_OK)
        plan->status = add_dispatch(plan->gpu, plan->last_page, launch);
}

lk_status lk_plan_prepare(lk_plan *plan, size_t inputs)
{
    LK_TRY(plan->status);
    if (plan->inputs == inputs)
        return LK_OK;
    plan->inputs = 0;
    for (page *p = plan->pages; p; p = p->next) {
        for (size_t i = 0; i < p->count; i++)
            p->jobs[i][0] = (uint32_t)inputs;
        const lk_memory used = {p->memory.buffer, 0, p->count * sizeof *p->jobs};
        LK_TRY(lk_gpu_write(plan->gpu, used, p->jobs));
    }
    LK_TRY(lk_gpu_check(plan->gpu));
    plan->inputs = inputs;
    return LK_OK;
}

static void record_page(const page *p, size_t inputs, WGPUComputePassEncoder pass)
{
    for (const dispatch *d = p->dispatches; d < p->dispatches + p->count; d++) {
        if (inputs < d->min_inputs || inputs > d->max_inputs)
            continue;
        const size_t own = lk_min(inputs - d->first_input, d->input_count);
        wgpuComputePassEncoderSetPipeline(pass, d->pipeline->handle);
        wgpuComputePassEncoderSetBindGroup(pass, 0, d->bindings, 0, NULL);
        wgpuComputePassEncoderDispatchWorkgroups(
            pass, (uint32_t)lk_div_up(own, d->inputs_per_group), d->groups_y, 1);
    }
}

void lk_plan_record(const lk_plan *plan, WGPUComputePassEncoder pass)
{
    for (const page *p = plan->pages; p; p = p->next)
        record_page(p, plan->inputs, pass);
}

lk_status lk_plan_queue(const lk_plan *plan)
{
    for (const page *p = plan->pages; p; p = p->next) {
        record_page(p, plan->inputs, lk_gpu_pass(plan->gpu));
        if (plan->gpu->is_idle && p->next)
            LK_TRY(lk_gpu_submit(plan->gpu));
    }
    return LK_OK;
}

lk_status lk_plan_evaluate(lk_plan *plan, lk_memory from, void *to)
{
    LK_TRY(lk_plan_prepare(plan, plan->max_inputs));
    lk_plan_record(plan, lk_gpu_pass(plan->gpu));
    return lk_gpu_read(plan->gpu, from, to);
}
