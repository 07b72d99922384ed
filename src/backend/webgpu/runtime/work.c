/* The calls of logitkit/webgpu.h. A *work* is a plan on an application's own buffers. */
#include "backend/webgpu/runtime/ops.h"
#include "backend/webgpu/sampling/rows.h"

#include <inttypes.h>
#include <stddef.h>

#define WORD sizeof(uint32_t)
#define MAX_ARRAYS 16
#define OUTPUTS 6
#define PER_ROW UINT32_MAX /* as a mask mode */

typedef struct work {
    lk_webgpu_work base;
    lk_plan plan;
    lk_rows rows;
    lk_task blank; /* what all rows' tasks start from */
    size_t mask_stride, capacity;

    /* These matter only while the plan is made. */
    lk_buffer arrays[MAX_ARRAYS];
    size_t array_count;
    lk_memory mask_modes, steps, frontiers, ring, tokens;
    size_t ring_capacity;
} work;

/* Takes the device's lock, which finish() releases. NULL if there is no memory. */
static work *begin(lk_device *device, size_t inputs, lk_webgpu_work **out)
{
    work *w = calloc(1, sizeof *w);
    if (!w)
        return NULL;
    w->base.device = device;
    *out = &w->base;
    lk_gpu_enter(lk_gpu_of(device));
    lk_gpu_look_for_loss(lk_gpu_of(device));
    lk_plan_begin(&w->plan, lk_gpu_of(device), inputs);
    return w;
}

static lk_status finish(work *w)
{
    return lk_gpu_leave(w->plan.gpu, lk_plan_prepare(&w->plan, w->plan.max_inputs));
}

static lk_status check_array(const lk_gpu *gpu, const char *name, lk_webgpu_array array,
                             size_t size)
{
    const uint64_t buffer_size = wgpuBufferGetSize(array.buffer);
    if (!(wgpuBufferGetUsage(array.buffer) & WGPUBufferUsage_Storage))
        return lk_gpu_fail(gpu, LK_ERR_ARGUMENT, "the buffer of %s lacks the storage usage", name);
    if (array.offset % LK_BINDING_ALIGNMENT)
        return lk_gpu_fail(gpu, LK_ERR_ARGUMENT,
                           "the offset of %s is %" PRIu64 "; expected a multiple of %d", name,
                           array.offset, LK_BINDING_ALIGNMENT);
    if (array.offset > buffer_size || size > buffer_size - array.offset)
        return lk_gpu_fail(gpu, LK_ERR_ARGUMENT,
                           "%s takes %zu bytes from offset %" PRIu64
                           ", but its buffer has %" PRIu64,
                           name, size, array.offset, buffer_size);
    if (size > gpu->binding_limit)
        return lk_gpu_fail(gpu, LK_ERR_LIMIT,
                           "%s takes %zu bytes, but the device binds at most %zu", name, size,
                           gpu->binding_limit);
    return LK_OK;
}

/* An array of `width` elements for each input, `stride` apart. */
static lk_memory take_strided(work *w, const char *name, lk_webgpu_array array, size_t width,
                              size_t stride, size_t element_size)
{
    if (!array.buffer || !width || w->plan.status != LK_OK)
        return (lk_memory){0};
    const size_t count = lk_add(lk_mul(w->plan.max_inputs - 1, stride), width);
    const size_t size = lk_mul(lk_div_up(lk_mul(count, element_size), WORD), WORD);
    w->plan.status = check_array(w->plan.gpu, name, array, size);
    lk_buffer *buffer = &w->arrays[w->array_count++];
    *buffer = (lk_buffer){array.buffer, array.offset + size};
    return (lk_memory){buffer, array.offset, size};
}

static lk_memory take(work *w, const char *name, lk_webgpu_array array, size_t words)
{
    return take_strided(w, name, array, words, words, WORD);
}

static void add(work *w, const char *shader)
{
    const uint32_t job[] = {0, w->rows.job.result_words,
                            w->mask_modes.buffer ? PER_ROW : w->blank.mask_mode,
                            (uint32_t)w->ring_capacity};
    const lk_operand operands[] = {{"tasks", w->rows.tasks},
                                   {"results", w->rows.results},
                                   {"pool", w->rows.words},
                                   {"mask_modes", w->mask_modes},
                                   {"steps", w->steps},
                                   {"frontiers", w->frontiers},
                                   {"ring", w->ring},
                                   {"tokens", w->tokens},
                                   {0}};
    lk_plan_add(&w->plan, &(lk_launch){shader, .operands = operands, LK_JOB(job)});
}

static lk_task task_of(const work *w, size_t row)
{
    lk_task task = w->blank;
    task.mask = (uint32_t)(row * w->mask_stride);
    return task;
}

/* Allocates the rows' memory, and adds the passes that come before row_stats. */
static void begin_rows(work *w, const lk_webgpu_logits *l)
{
    lk_rows *r = &w->rows;
    r->type = l->type;
    r->job.vocab = (uint32_t)l->vocab;
    r->job.logit_stride = (uint32_t)l->stride;
    r->job.bias_stride = (uint32_t)l->bias_stride;
    r->logits = take_strided(w, "data", l->data, l->vocab, l->stride, lk_float_size(l->type));
    r->bias = take_strided(w, "bias", l->bias, l->vocab, l->bias_stride, WORD);
    r->masks = take_strided(w, "masks", l->masks, LK_MASK_WORDS(l->vocab), l->mask_stride, WORD);
    w->mask_modes = take(w, "mask_modes", l->mask_modes, l->masks.buffer != NULL);
    w->mask_stride = l->mask_stride;
    w->blank.mask_mode = l->masks.buffer ? l->mask_mode : LK_MASK_NONE;
    w->blank.top_count = r->job.top;

    lk_task *tasks = malloc(l->rows * sizeof *tasks);
    if (!tasks)
        w->plan.status = lk_gpu_no_memory(w->plan.gpu);
    for (size_t row = 0; tasks && row < l->rows; row++)
        tasks[row] = task_of(w, row);
    lk_rows_allocate(&w->plan, r, tasks);
    free(tasks);
    if (w->mask_modes.buffer || (w->ring_capacity && r->masks.buffer))
        add(w, "choose_masks");
}

typedef struct output {
    const char *name;
    lk_webgpu_array array;
    size_t offset, words; /* in a row's result */
} output;

#define AT(field) offsetof(lk_row_result, field)

static void deliver(work *w, const output outputs[OUTPUTS])
{
    static const char *const names[OUTPUTS] = {"out0", "out1", "out2", "out3", "out4", "out5"};
    uint32_t job[1 + OUTPUTS][4] = {{0, w->rows.job.result_words}};
    lk_operand operands[OUTPUTS + 2] = {[OUTPUTS] = {"results", w->rows.results}};
    int any = 0;
    for (size_t i = 0; i < OUTPUTS; i++) {
        const output *o = &outputs[i];
        operands[i] = (lk_operand){names[i], take(w, o->name, o->array, o->words)};
        job[1 + i][0] = (uint32_t)(o->offset / WORD);
        job[1 + i][1] = o->array.buffer ? (uint32_t)o->words : 0;
        any |= o->array.buffer != NULL;
    }
    if (any)
        lk_plan_add(&w->plan, &(lk_launch){"deliver", .operands = operands, LK_JOB(job),
                                           .groups_y = OUTPUTS});
}

static lk_status topk(lk_device *device, const lk_webgpu_logits *logits,
                      const lk_webgpu_window *window, const lk_webgpu_topk_output *out,
                      lk_webgpu_work **made)
{
    work *w = begin(device, logits->rows, made);
    if (!w)
        return lk_gpu_no_memory(lk_gpu_of(device));
    w->rows.job = (lk_rows_job){.wants_raw = out->best_raw.buffer != NULL, .top = (uint32_t)out->k};
    w->ring_capacity = window->capacity;
    w->steps = take(w, "steps", window->steps, 1);
    w->frontiers = take(w, "frontiers", window->frontiers, 1);
    w->ring = take(w, "ring", window->ring, window->capacity);
    w->tokens = take(w, "tokens", window->tokens, 1);
    begin_rows(w, logits);
    lk_rows_rank(&w->plan, &w->rows);
    deliver(w, (output[OUTPUTS]){{"ids", out->ids, AT(ids), out->k},
                                 {"values", out->values, AT(ids) + out->k * WORD, out->k},
                                 {"counts", out->counts, AT(count), 1},
                                 {"best_allowed", out->best_allowed, AT(ids), 1},
                                 {"best_raw", out->best_raw, AT(best_raw), 1},
                                 {"flags", out->flags, AT(flags), 1}});
    if (window->capacity)
        add(w, "record");
    return finish(w);
}

static lk_status sample(lk_device *device, const lk_webgpu_logits *logits, size_t capacity,
                        const lk_webgpu_sample_output *out, lk_webgpu_work **made)
{
    work *w = begin(device, logits->rows, made);
    if (!w)
        return lk_gpu_no_memory(lk_gpu_of(device));
    const size_t top = out->top_ids.buffer || out->top_logprobs.buffer ? out->top_count : 0;
    w->base.sequences = logits->rows;
    w->capacity = capacity;
    w->blank.status = w->blank.fault = LK_ERR_ARGUMENT;
    w->rows = (lk_rows){.words = lk_plan_memory(&w->plan, logits->rows, capacity * WORD, NULL),
                        .penalties = capacity != 0,
                        .job = {.wants_raw = out->logprobs.buffer || top, .top = (uint32_t)top}};
    begin_rows(w, logits);
    lk_rows_draw(&w->plan, &w->rows);
    deliver(w, (output[OUTPUTS]){{"tokens", out->tokens, AT(token), 1},
                                 {"statuses", out->statuses, AT(status), 1},
                                 {"flags", out->flags, AT(flags), 1},
                                 {"logprobs", out->logprobs, AT(logprob), 1},
                                 {"top_ids", out->top_ids, AT(ids), top},
                                 {"top_logprobs", out->top_logprobs, AT(ids) + top * WORD, top}});
    add(w, "append");
    return finish(w);
}

static lk_status write_task(work *w, size_t row, const lk_sample_params *p)
{
    lk_gpu *gpu = w->plan.gpu;
    lk_task task = task_of(w, row);
    const size_t words = lk_task_words(p), least = lk_max(words, lk_reads_history(p) != 0);
    if (least > w->capacity)
        return lk_gpu_fail(gpu, LK_ERR_LIMIT,
                           "the row's lists and history need a capacity of %zu, but it is %zu",
                           least, w->capacity);
    LK_TRY(lk_task_set(gpu, &task, p, w->rows.words, row * w->capacity));
    task.status = task.fault = LK_OK;
    if (lk_reads_history(p))
        task.sequence.max_tokens = task.sequence.generated + (uint32_t)(w->capacity - words);
    return lk_gpu_write(gpu, (lk_memory){w->rows.tasks.buffer, row * sizeof task, sizeof task},
                        &task);
}

static lk_status set(lk_webgpu_work *base, size_t row, const lk_sample_params *params)
{
    work *w = (work *)base;
    lk_gpu_enter(w->plan.gpu);
    lk_gpu_look_for_loss(w->plan.gpu);
    w->plan.gpu->unsent_size = 0; /* the application submits, and is not waited for */
    return lk_gpu_leave(w->plan.gpu, write_task(w, row, params));
}

static lk_status gated(lk_device *device, const lk_gated_op *given, lk_webgpu_array x, size_t count,
                       lk_webgpu_array y, lk_webgpu_work **made)
{
    if (x.buffer == y.buffer)
        return lk_gpu_fail(lk_gpu_of(device), LK_ERR_ARGUMENT,
                           "x and y share a buffer, which WebGPU cannot both read and write");
    work *w = begin(device, count, made);
    if (!w)
        return lk_gpu_no_memory(lk_gpu_of(device));
    lk_op op = {LK_OP_GATED, .gated = *given};
    op.gated.in = take_strided(w, "x", x, lk_round_up(count * given->gate->columns, 4), 0, WORD);
    op.gated.out = take(w, "y", y, given->gate->rows);
    lk_add_product(&w->plan, &op);
    return finish(w);
}

static void record(const lk_webgpu_work *base, WGPUComputePassEncoder pass)
{
    lk_plan_record(&((const work *)base)->plan, pass);
}

static void destroy(lk_webgpu_work *base)
{
    lk_plan_clear(&((work *)base)->plan);
    free(base);
}

const lk_webgpu_calls lk_gpu_api_calls = {lk_gpu_wrap, topk, sample, set, gated, record, destroy};
