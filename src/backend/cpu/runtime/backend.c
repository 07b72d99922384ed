/* The CPU back end: memory, and plans, each of which runs as one task of the thread pool. */
#include "backend/cpu/runtime/backend.h"

#include "backend/cpu/matmul/panel.h"
#include "base/free_memory.h"
#include "base/memory.h"

#include <stdio.h>

static const struct {
    lk_op_fn *run;
    lk_needs_fn *needs;
} op_table[LK_OP_KINDS] = {
    [LK_OP_EMBED] = {lk_cpu_embed, lk_cpu_embed_needs},
    [LK_OP_NORM] = {lk_cpu_norm, NULL},
    [LK_OP_MATMUL] = {lk_cpu_matmul, lk_cpu_matmul_needs},
    [LK_OP_GATED] = {lk_cpu_gated, lk_cpu_matmul_needs},
    [LK_OP_ROPE_KV] = {lk_cpu_rope_kv, NULL},
    [LK_OP_ATTEND] = {lk_cpu_attend, lk_cpu_attend_needs},
    [LK_OP_REORDER] = {lk_cpu_reorder, lk_cpu_reorder_needs},
    [LK_OP_SAMPLE] = {lk_cpu_sample, lk_cpu_sample_needs},
    [LK_OP_ADVANCE] = {lk_cpu_advance, NULL},
    [LK_OP_BEAM] = {lk_cpu_beam, lk_cpu_beam_needs},
    [LK_OP_SCORE] = {lk_cpu_score, lk_cpu_score_needs},
};

struct lk_plan {
    const lk_kernels *kernels;
    size_t inputs; /* of the run in progress */
    lk_needs needs;
    lk_buffer *scratch; /* the shared part, then each worker's */
    lk_workspace *sampling[LK_MAX_THREADS];
    size_t op_count;
    lk_op ops[];
};

static lk_cpu_device *cpu_of(lk_device *device)
{
    return (lk_cpu_device *)device;
}

static void close_device(lk_device *device)
{
    lk_pool_destroy(device->pool);
    free(device);
}

static lk_status open_device(const lk_device_params *params, lk_error_fn *set_error,
                             lk_device **out)
{
    (void)set_error;
    const lk_kernels *kernels;
    LK_TRY(lk_kernels_find(params->isa, &kernels));
    lk_cpu_device *cpu = lk_alloc(1, sizeof *cpu);
    if (!cpu)
        return LK_ERR_MEMORY;
    cpu->base.threads = params->threads;
    cpu->kernels = kernels;
    (void)snprintf(cpu->base.description, sizeof cpu->base.description, "%s, %zu thread%s",
                   kernels->isa, params->threads, params->threads == 1 ? "" : "s");
    const lk_status status = lk_pool_create(params->threads, &cpu->base.pool);
    if (status == LK_OK)
        *out = &cpu->base;
    else
        close_device(&cpu->base);
    return status;
}

static void buffer_destroy(lk_device *device, lk_buffer *buffer)
{
    (void)device;
    if (buffer)
        lk_pages_free(buffer->data, buffer->size);
    free(buffer);
}

static lk_status buffer_create(lk_device *device, size_t size, lk_buffer **out)
{
    lk_buffer *buffer = lk_alloc(1, sizeof *buffer);
    if (!buffer || !(buffer->data = lk_pages_alloc(size, 0))) {
        buffer_destroy(device, buffer);
        return LK_ERR_MEMORY;
    }
    buffer->size = size;
    *out = buffer;
    return LK_OK;
}

static lk_status write_memory(lk_device *device, lk_memory to, const void *from)
{
    (void)device;
    memcpy(to.buffer->data + to.offset, from, to.size);
    return LK_OK;
}

static lk_status read_memory(lk_device *device, lk_memory from, void *to)
{
    (void)device;
    memcpy(to, from.buffer->data + from.offset, from.size);
    return LK_OK;
}

static lk_status copy_memory(lk_device *device, lk_memory to, lk_memory from, size_t count,
                             size_t size)
{
    (void)device;
    for (size_t i = 0; i < count; i++)
        memcpy((char *)lk_address(to) + i * (to.size / count),
               (const char *)lk_address(from) + i * (from.size / count), size);
    return LK_OK;
}

static size_t free_memory(lk_device *device)
{
    (void)device;
    return lk_free_memory("/proc");
}

/* Runs are over when they return, so a read-back is a plain copy into a block of the heap. */
static lk_status readback_create(lk_device *device, size_t size, lk_readback **readback)
{
    (void)device;
    return (*readback = lk_alloc(size, 1)) ? LK_OK : LK_ERR_MEMORY;
}

static void readback_destroy(lk_device *device, lk_readback *readback)
{
    (void)device;
    free(readback);
}

static lk_status readback_start(lk_device *device, lk_readback *readback, const lk_memory *from,
                                size_t count)
{
    for (size_t i = 0, at = 0; i < count; at += from[i++].size)
        if (from[i].size)
            (void)read_memory(device, from[i], (char *)readback + at);
    return LK_OK;
}

static lk_status readback_finish(lk_device *device, lk_readback *readback, int waits,
                                 const void **data)
{
    (void)device, (void)waits;
    *data = readback;
    return LK_OK;
}

static void matrix_destroy(lk_device *device, lk_matrix *matrix)
{
    (void)device;
    if (matrix)
        lk_pages_free(((lk_cpu_matrix *)matrix)->strips, matrix->size_bytes);
    free(matrix);
}

static lk_status matrix_create(lk_device *device, lk_type type, size_t rows, size_t columns,
                               lk_matrix **out)
{
    const size_t strip_size =
        lk_strip_size(type, columns, cpu_of(device)->kernels->matmul->panel_rows);
    const size_t size = lk_add(lk_mul(lk_div_up(rows, LK_STRIP), strip_size), LK_PREFETCH_BYTES);
    lk_cpu_matrix *matrix = lk_alloc(1, sizeof *matrix);
    if (!matrix || !(matrix->strips = lk_pages_alloc(size, 1))) {
        free(matrix);
        return LK_ERR_MEMORY;
    }
    matrix->base = (lk_matrix){type, rows, columns, size};
    matrix->strip_size = strip_size;
    *out = &matrix->base;
    return LK_OK;
}

static lk_status matrix_write(lk_device *device, lk_matrix *base, size_t first, size_t count,
                              const void *rows)
{
    const lk_cpu_matrix *matrix = (const lk_cpu_matrix *)base;
    for (size_t done = 0; done < count; done += LK_STRIP)
        lk_strip_pack(base->type, base->columns, cpu_of(device)->kernels->matmul->panel_rows,
                      (const char *)rows + done * lk_row_size(base->type, base->columns),
                      lk_min(LK_STRIP, count - done),
                      matrix->strips + (first + done) / LK_STRIP * matrix->strip_size);
    return LK_OK;
}

static void plan_destroy(lk_device *device, lk_plan *plan)
{
    if (!plan)
        return;
    for (size_t i = 0; i < device->threads; i++)
        lk_workspace_destroy(plan->sampling[i]);
    buffer_destroy(device, plan->scratch);
    free(plan);
}

static lk_needs needs_of(const lk_op *ops, size_t op_count, size_t max_inputs)
{
    lk_needs most = {0, 0, 0};
    for (size_t i = 0; i < op_count; i++) {
        if (!op_table[ops[i].kind].needs)
            continue;
        const lk_needs needs = op_table[ops[i].kind].needs(&ops[i], max_inputs);
        most.shared = lk_max(most.shared, lk_round_up(needs.shared, LK_CACHE_LINE));
        most.own = lk_max(most.own, lk_round_up(needs.own, LK_CACHE_LINE));
        most.vocab = lk_max(most.vocab, needs.vocab);
    }
    return most;
}

static lk_status plan_create(lk_device *device, const lk_op *ops, size_t op_count,
                             size_t max_inputs, lk_plan **out)
{
    lk_plan *plan = lk_alloc(1, sizeof *plan + op_count * sizeof *ops);
    if (!plan)
        return LK_ERR_MEMORY;
    plan->kernels = cpu_of(device)->kernels;
    plan->needs = needs_of(ops, op_count, max_inputs);
    plan->op_count = op_count;
    memcpy(plan->ops, ops, op_count * sizeof *ops);

    lk_status status =
        buffer_create(device, lk_add(plan->needs.shared, lk_mul(plan->needs.own, device->threads)),
                      &plan->scratch);
    for (size_t i = 0; plan->needs.vocab && i < device->threads && status == LK_OK; i++)
        status = lk_workspace_create(device, plan->needs.vocab, &plan->sampling[i]);
    if (status == LK_OK)
        *out = plan;
    else
        plan_destroy(device, plan);
    return status;
}

static void run_ops(void *context, lk_worker *worker)
{
    const lk_plan *plan = context;
    const size_t index = lk_worker_index(worker);
    char *scratch = plan->scratch->data;
    const lk_job job = {plan->kernels,
                        worker,
                        plan->inputs,
                        scratch,
                        scratch + plan->needs.shared + index * plan->needs.own,
                        plan->sampling[index]};
    for (size_t i = 0; i < plan->op_count; i++) {
        if (i)
            lk_worker_sync(worker);
        op_table[plan->ops[i].kind].run(&plan->ops[i], &job);
    }
}

static lk_status plans_run(lk_device *device, const lk_plan_run *runs, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        runs[i].plan->inputs = runs[i].inputs;
        lk_pool_run(device->pool, run_ops, runs[i].plan);
    }
    return LK_OK;
}

static const lk_row_calls row_calls = {lk_workspace_create, lk_workspace_destroy, lk_row_sample,
                                       lk_row_topk, lk_row_candidates};

const lk_backend lk_cpu_backend = {
    .window = 1,
    .guarded_window = 1,
    .step_tokens = 256,
    .max_rows = 64,
    .draft_cost = 0.12,
    .rows = &row_calls,
    .open = open_device,
    .close = close_device,
    .buffer_create = buffer_create,
    .buffer_destroy = buffer_destroy,
    .write = write_memory,
    .read = read_memory,
    .copy = copy_memory,
    .free_memory = free_memory,
    .readback_create = readback_create,
    .readback_destroy = readback_destroy,
    .readback_start = readback_start,
    .readback_finish = readback_finish,
    .matrix_create = matrix_create,
    .matrix_destroy = matrix_destroy,
    .matrix_write = matrix_write,
    .plan_create = plan_create,
    .plan_destroy = plan_destroy,
    .plans_run = plans_run,
};
