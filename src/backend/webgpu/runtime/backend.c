/* The WebGPU back end: opening a device, and the table of its calls. */
#include "backend/webgpu/matmul/matrix.h"
#include "backend/webgpu/runtime/ops.h"
#include "backend/webgpu/runtime/readback.h"
#include "base/float_mode.h"

#include <dlfcn.h>
#include <stdio.h>
#include <strings.h>

/* Shaders count words in 32 bits. */
#define LARGEST_BINDING ((uint64_t)2 << 30)

/* Vulkan unloads a driver with its last instance. NVIDIA's takes more of the process's static
 * thread-local storage at each load, and after a few it fails to. So it is made to stay. */
static void keep_driver_loaded(void)
{
    void *driver = dlopen("libGLX_nvidia.so.0", RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);
    if (driver)
        (void)dlclose(driver);
}

static void close_device(lk_device *device)
{
    lk_gpu *gpu = lk_gpu_of(device);
    if (gpu->device) {
        lk_gpu_enter(gpu);
        lk_gpu_drop_commands(gpu);
        lk_pipelines_destroy(gpu);
        lk_readback_release(gpu->reader);
        lk_gpu_release(&gpu->absent[0]);
        lk_gpu_release(&gpu->absent[1]);
        (void)lk_gpu_leave(gpu, LK_ERR_CANCELLED); /* which keeps the last message */
        wgpuQueueRelease(gpu->queue);
        wgpuDeviceRelease(gpu->device);
    }
    if (gpu->instance) {
        keep_driver_loaded();
        wgpuInstanceRelease(gpu->instance);
    }
    pthread_mutex_destroy(&gpu->lock);
    free(gpu);
}

static lk_status begin(size_t threads, lk_error_fn *set_error, lk_gpu **gpu)
{
    if (!(*gpu = calloc(1, sizeof **gpu))) {
        set_error("out of memory");
        return LK_ERR_MEMORY;
    }
    (*gpu)->base.threads = threads;
    (*gpu)->set_error = set_error;
    pthread_mutex_init(&(*gpu)->lock, NULL);
    return LK_OK;
}

static lk_status end(lk_gpu *gpu, lk_status status, lk_device **device)
{
    if (status == LK_OK)
        *device = &gpu->base;
    else
        close_device(&gpu->base);
    return status;
}

/* Some drivers silently end a loop after 65,535 iterations, as lavapipe did until Mesa 23. */
static lk_status check_loops(lk_gpu *gpu)
{
    const uint32_t job[2] = {0, 70000};
    uint32_t iterations = 0;
    lk_plan plan;
    lk_plan_begin(&plan, gpu, 1);
    const lk_operand operands[] = {{"out", lk_plan_memory(&plan, 1, sizeof iterations, NULL)}, {0}};
    lk_plan_add(&plan, &(lk_launch){"loop_check", .operands = operands, LK_JOB(job)});
    const lk_status status = lk_plan_evaluate(&plan, operands->memory, &iterations);
    lk_plan_clear(&plan);
    if (status == LK_OK && iterations != job[1])
        return lk_gpu_fail(gpu, LK_ERR_DEVICE,
                           "the driver of %s ends loops after %u turns; use a later one",
                           gpu->base.description, iterations);
    return status;
}

static lk_status start(lk_gpu *gpu, const char *name, int in_software)
{
    WGPULimits limits = {0};
    gpu->queue = wgpuDeviceGetQueue(gpu->device);
    wgpuDeviceGetLimits(gpu->device, &limits);
    gpu->binding_limit =
        lk_min(lk_min(limits.maxStorageBufferBindingSize, limits.maxBufferSize), LARGEST_BINDING) /
        LK_BINDING_ALIGNMENT * LK_BINDING_ALIGNMENT;
    gpu->subgroups =
        wgpuDeviceHasFeature(gpu->device, (WGPUFeatureName)WGPUNativeFeature_Subgroup) != 0;
    (void)snprintf(gpu->base.description, sizeof gpu->base.description, "%.56s%s, %s", name,
                   in_software ? " in software" : "", gpu->subgroups ? "subgroups" : "portable");

    lk_status status = LK_OK;
    lk_gpu_enter(gpu);
    for (size_t i = 0; i < LK_COUNT(gpu->absent) && status == LK_OK; i++)
        status =
            lk_gpu_allocate(gpu, (size_t)LK_MAX_BINDINGS * LK_BINDING_ALIGNMENT, &gpu->absent[i]);
    return lk_gpu_leave(gpu, status == LK_OK && in_software ? check_loops(gpu) : status);
}

/* wgpu-native calls these two at once. */
static void take_adapter(WGPURequestAdapterStatus status, WGPUAdapter adapter,
                         WGPUStringView message, void *user, void *unused)
{
    (void)message;
    (void)unused;
    *(WGPUAdapter *)user = status == WGPURequestAdapterStatus_Success ? adapter : NULL;
}

static void take_device(WGPURequestDeviceStatus status, WGPUDevice device, WGPUStringView message,
                        void *user, void *unused)
{
    lk_gpu *gpu = user;
    (void)unused;
    if (status == WGPURequestDeviceStatus_Success)
        gpu->device = device;
    else
        gpu->set_error("cannot open the WebGPU device: %.*s", (int)message.length, message.data);
}

static void note_loss(const WGPUDevice *device, WGPUDeviceLostReason reason, WGPUStringView message,
                      void *user, void *unused)
{
    (void)device;
    (void)reason;
    (void)message;
    (void)unused;
    ((lk_gpu *)user)->lost = 1;
}

/* What no scope catches is an internal error. Without this, wgpu-native would abort. */
static void note_error(const WGPUDevice *device, WGPUErrorType type, WGPUStringView message,
                       void *user, void *unused)
{
    (void)type;
    note_loss(device, WGPUDeviceLostReason_Unknown, message, user, unused);
}

/* The portable device has no feature, and the default limits. The native one has what there is. */
static lk_status open_adapter(lk_gpu *gpu, WGPUAdapter adapter, const char *isa)
{
    const WGPUFeatureName subgroups = (WGPUFeatureName)WGPUNativeFeature_Subgroup;
    const int portable = isa && strcasecmp(isa, "portable") == 0;
    WGPUAdapterInfo info = {0};
    char name[64];
    wgpuAdapterGetInfo(adapter, &info);
    (void)snprintf(name, sizeof name, "%.*s", (int)info.device.length, info.device.data);
    const int in_software = info.adapterType == WGPUAdapterType_CPU;
    wgpuAdapterInfoFreeMembers(info);
    if (isa && !portable && strcasecmp(isa, "native") != 0)
        return lk_gpu_fail(gpu, LK_ERR_DEVICE,
                           "%s has no instruction set \"%s\"; it has portable and native", name,
                           isa);

    WGPULimits limits = {0};
    wgpuAdapterGetLimits(adapter, &limits);
    const WGPUDeviceDescriptor descriptor = {
        .requiredFeatureCount = !portable && wgpuAdapterHasFeature(adapter, subgroups),
        .requiredFeatures = &subgroups,
        .requiredLimits = portable ? NULL : &limits,
        .deviceLostCallbackInfo = {NULL, WGPUCallbackMode_AllowSpontaneous, note_loss, gpu, NULL},
        .uncapturedErrorCallbackInfo = {NULL, note_error, gpu, NULL}};
    wgpuAdapterRequestDevice(adapter, &descriptor,
                             (WGPURequestDeviceCallbackInfo){
                                 NULL, WGPUCallbackMode_AllowSpontaneous, take_device, gpu, NULL});
    return gpu->device ? start(gpu, name, in_software) : LK_ERR_DEVICE;
}

static lk_status open_any(const lk_device_params *params, lk_error_fn *set_error,
                          lk_device **device)
{
    lk_gpu *gpu;
    LK_TRY(begin(params->threads, set_error, &gpu));
    const WGPUInstanceExtras extras = {.chain.sType = (WGPUSType)WGPUSType_InstanceExtras,
                                       .backends = WGPUInstanceBackend_Primary};
    const WGPURequestAdapterOptions options = {.powerPreference =
                                                   WGPUPowerPreference_HighPerformance};
    WGPUAdapter adapter = NULL;
    gpu->instance = wgpuCreateInstance(&(WGPUInstanceDescriptor){.nextInChain = &extras.chain});
    wgpuInstanceRequestAdapter(gpu->instance, &options,
                               (WGPURequestAdapterCallbackInfo){NULL,
                                                                WGPUCallbackMode_AllowSpontaneous,
                                                                take_adapter, &adapter, NULL});
    if (!adapter)
        return end(gpu,
                   lk_gpu_fail(gpu, LK_ERR_DEVICE,
                               "there is no WebGPU device to use: no Vulkan driver has one"),
                   device);
    const lk_status status = open_adapter(gpu, adapter, params->isa);
    wgpuAdapterRelease(adapter);
    return end(gpu, status, device);
}

/* A driver in software starts threads, which take on the caller's floating-point mode. */
static lk_status open_device(const lk_device_params *params, lk_error_fn *set_error,
                             lk_device **device)
{
    const lk_float_mode mode = lk_float_mode_enter();
    const lk_status status = open_any(params, set_error, device);
    lk_float_mode_leave(mode);
    return status;
}

lk_status lk_gpu_wrap(WGPUDevice given, size_t threads, lk_error_fn *set_error, lk_device **device)
{
    lk_gpu *gpu;
    LK_TRY(begin(threads, set_error, &gpu));
    wgpuDeviceAddRef(gpu->device = given);
    return end(gpu, start(gpu, "an engine's WebGPU device", 0), device);
}

static lk_status buffer_create(lk_device *device, size_t size, lk_buffer **buffer)
{
    lk_gpu *gpu = lk_gpu_of(device);
    if (!(*buffer = calloc(1, sizeof **buffer)))
        return lk_gpu_no_memory(gpu);
    lk_gpu_enter(gpu);
    return lk_gpu_leave(gpu, lk_gpu_allocate(gpu, size, *buffer));
}

/* WebGPU keeps what runs still need. */
static void buffer_destroy(lk_device *device, lk_buffer *buffer)
{
    (void)device;
    if (buffer)
        lk_gpu_release(buffer);
    free(buffer);
}

static lk_status write_memory(lk_device *device, lk_memory to, const void *from)
{
    lk_gpu *gpu = lk_gpu_of(device);
    lk_gpu_enter(gpu);
    return lk_gpu_leave(gpu, lk_gpu_write(gpu, to, from));
}

static lk_status read_memory(lk_device *device, lk_memory from, void *to)
{
    lk_gpu *gpu = lk_gpu_of(device);
    lk_gpu_enter(gpu);
    return lk_gpu_leave(gpu, lk_gpu_read(gpu, from, to));
}

/* It is submitted at once, as a source that is then destroyed stays in memory until it has run. */
static lk_status copy_memory(lk_device *device, lk_memory to, lk_memory from, size_t count,
                             size_t size)
{
    lk_gpu *gpu = lk_gpu_of(device);
    lk_gpu_enter(gpu);
    for (size_t i = 0; i < count; i++)
        lk_gpu_copy(gpu, (lk_memory){to.buffer, to.offset + i * (to.size / count), size},
                    (lk_memory){from.buffer, from.offset + i * (from.size / count), size});
    return lk_gpu_leave(gpu, lk_gpu_submit(gpu));
}

/* WebGPU tells neither how much memory a device has, nor how much of it is free. */
static size_t free_memory(lk_device *device)
{
    (void)device;
    return SIZE_MAX;
}

static lk_status plan_create(lk_device *device, const lk_op *ops, size_t op_count,
                             size_t max_inputs, lk_plan **plan)
{
    static lk_add_fn *const adders[LK_OP_KINDS] = {
        [LK_OP_EMBED] = lk_add_embed,     [LK_OP_NORM] = lk_add_norm,
        [LK_OP_MATMUL] = lk_add_product,  [LK_OP_GATED] = lk_add_product,
        [LK_OP_ROPE_KV] = lk_add_rope_kv, [LK_OP_ATTEND] = lk_add_attend,
        [LK_OP_REORDER] = lk_add_reorder, [LK_OP_SAMPLE] = lk_add_sample,
        [LK_OP_ADVANCE] = lk_add_advance, [LK_OP_BEAM] = lk_add_beam,
        [LK_OP_SCORE] = lk_add_score};
    lk_gpu *gpu = lk_gpu_of(device);
    if (!(*plan = malloc(sizeof **plan)))
        return lk_gpu_no_memory(gpu);
    lk_gpu_enter(gpu);
    lk_plan_begin(*plan, gpu, max_inputs);
    for (size_t i = 0; i < op_count; i++) {
        (*plan)->next = i + 1 < op_count ? &ops[i + 1] : NULL;
        adders[ops[i].kind](*plan, &ops[i]);
    }
    return lk_gpu_leave(gpu, (*plan)->status);
}

static void plan_destroy(lk_device *device, lk_plan *plan)
{
    (void)device;
    if (plan)
        lk_plan_clear(plan);
    free(plan);
}

/* Each chain is submitted at once, so that the device runs it while the host encodes the next. */
static lk_status queue_runs(lk_gpu *gpu, const lk_plan_run *runs, size_t count)
{
    for (size_t i = 0; i < count; i++)
        LK_TRY(lk_plan_prepare(runs[i].plan, runs[i].inputs));
    for (size_t i = 0; i < count; i++)
        LK_TRY(lk_plan_queue(runs[i].plan));
    gpu->is_idle = 0;
    return lk_gpu_submit(gpu);
}

static lk_status plans_run(lk_device *device, const lk_plan_run *runs, size_t count)
{
    lk_gpu *gpu = lk_gpu_of(device);
    lk_gpu_enter(gpu);
    return lk_gpu_leave(gpu, queue_runs(gpu, runs, count));
}

LK_API const lk_backend *lk_plugin_backend(const char *version)
{
    static const lk_backend backend = {.window = 8,
                                       .guarded_window = 2,
                                       .step_tokens = 512,
                                       .max_rows = 64,
                                       .draft_cost = 0.15,
                                       .rows = &lk_gpu_row_calls,
                                       .open = open_device,
                                       .close = close_device,
                                       .buffer_create = buffer_create,
                                       .buffer_destroy = buffer_destroy,
                                       .write = write_memory,
                                       .read = read_memory,
                                       .copy = copy_memory,
                                       .free_memory = free_memory,
                                       .readback_create = lk_gpu_readback_create,
                                       .readback_destroy = lk_gpu_readback_destroy,
                                       .readback_start = lk_gpu_readback_start,
                                       .readback_finish = lk_gpu_readback_finish,
                                       .matrix_create = lk_gpu_matrix_create,
                                       .matrix_destroy = lk_gpu_matrix_destroy,
                                       .matrix_write = lk_gpu_matrix_write,
                                       .plan_create = plan_create,
                                       .plan_destroy = plan_destroy,
                                       .plans_run = plans_run,
                                       .webgpu = &lk_gpu_api_calls};
    return strcmp(version, LK_VERSION) == 0 ? &backend : NULL;
}
