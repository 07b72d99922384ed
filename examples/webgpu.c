/* An engine's own device and buffers: four sampling steps in one submission, and one read. */
#include <logitkit/webgpu.h>

#include <stdio.h>
#include <stdlib.h>
#include <wgpu.h>

enum { ROWS = 2, VOCAB = 5, STEPS = 4 };

static void check(lk_status status)
{
    if (status != LK_OK) {
        fprintf(stderr, "%s\n", lk_last_error());
        exit(1);
    }
}

/* ---- What an engine has already. wgpu-native calls these at once. ---- */

static void on_device(WGPURequestDeviceStatus status, WGPUDevice device, WGPUStringView message,
                      void *to, void *unused)
{
    (void)status, (void)message, (void)unused;
    *(WGPUDevice *)to = device;
}

static void on_adapter(WGPURequestAdapterStatus status, WGPUAdapter adapter, WGPUStringView message,
                       void *to, void *unused)
{
    (void)message, (void)unused;
    if (status != WGPURequestAdapterStatus_Success)
        return;
    wgpuAdapterRequestDevice(
        adapter, NULL, (WGPURequestDeviceCallbackInfo){.callback = on_device, .userdata1 = to});
    wgpuAdapterRelease(adapter);
}

static void on_mapped(WGPUMapAsyncStatus status, WGPUStringView message, void *user, void *unused)
{
    (void)status, (void)message, (void)user, (void)unused;
}

static WGPUBuffer make_buffer(WGPUDevice gpu, size_t size, WGPUBufferUsage usage)
{
    return wgpuDeviceCreateBuffer(gpu, &(WGPUBufferDescriptor){.usage = usage, .size = size});
}

/* ---- What it adds ---- */

static lk_webgpu_work *prepare(lk_device *device, WGPUBuffer logit_buffer, WGPUBuffer tokens)
{
    lk_webgpu_logits logits = LK_WEBGPU_LOGITS_INIT;
    logits.data.buffer = logit_buffer;
    logits.rows = ROWS;
    logits.vocab = VOCAB;
    lk_webgpu_sample_output output = LK_WEBGPU_SAMPLE_OUTPUT_INIT;
    output.tokens.buffer = tokens;
    lk_webgpu_work *work;
    check(lk_webgpu_sample_work(device, &logits, STEPS, &output, &work)); /* room for a history */

    lk_sample_params greedy = LK_SAMPLE_PARAMS_INIT, sampled = LK_SAMPLE_PARAMS_INIT;
    greedy.temperature = 0;
    greedy.no_repeat_ngram = 1; /* so the tokens come in their rank order */
    sampled.top_p = 0.9f;
    sampled.seed = 42;
    check(lk_webgpu_sample_set(work, 0, &greedy));
    check(lk_webgpu_sample_set(work, 1, &sampled));
    return work;
}

int main(void)
{
    WGPUInstance instance = wgpuCreateInstance(NULL);
    WGPUDevice gpu = NULL;
    wgpuInstanceRequestAdapter(
        instance, NULL,
        (WGPURequestAdapterCallbackInfo){.callback = on_adapter, .userdata1 = &gpu});
    if (!gpu) {
        fputs("there is no WebGPU device\n", stderr);
        return 1;
    }
    WGPUQueue queue = wgpuDeviceGetQueue(gpu);
    const float values[ROWS][VOCAB] = {{1.5f, 0.2f, 3.1f, 2.9f, -1}, {1.5f, 0.2f, 3.1f, 2.9f, -1}};
    const size_t size = ROWS * sizeof(int32_t);
    WGPUBuffer logits =
        make_buffer(gpu, sizeof values, WGPUBufferUsage_Storage | WGPUBufferUsage_CopyDst);
    WGPUBuffer tokens = make_buffer(gpu, size, WGPUBufferUsage_Storage | WGPUBufferUsage_CopySrc);
    WGPUBuffer host =
        make_buffer(gpu, STEPS * size, WGPUBufferUsage_MapRead | WGPUBufferUsage_CopyDst);
    wgpuQueueWriteBuffer(queue, logits, 0, values, sizeof values);

    lk_device *device;
    check(lk_webgpu_device_wrap(gpu, &device));
    lk_webgpu_work *work = prepare(device, logits, tokens);
    WGPUCommandEncoder encoder = wgpuDeviceCreateCommandEncoder(gpu, NULL);
    for (size_t step = 0; step < STEPS; step++) {
        WGPUComputePassEncoder pass = wgpuCommandEncoderBeginComputePass(encoder, NULL);
        /* The engine's own shaders would take the tokens here, and write the logits. */
        check(lk_webgpu_record(work, pass));
        wgpuComputePassEncoderEnd(pass);
        wgpuComputePassEncoderRelease(pass);
        wgpuCommandEncoderCopyBufferToBuffer(encoder, tokens, 0, host, step * size, size);
    }
    WGPUCommandBuffer commands = wgpuCommandEncoderFinish(encoder, NULL);
    wgpuQueueSubmit(queue, 1, &commands);

    wgpuBufferMapAsync(host, WGPUMapMode_Read, 0, STEPS * size,
                       (WGPUBufferMapCallbackInfo){.callback = on_mapped});
    wgpuDevicePoll(gpu, 1, NULL);
    const int32_t *drawn = wgpuBufferGetConstMappedRange(host, 0, STEPS * size);
    for (size_t step = 0; step < STEPS; step++)
        printf("tokens %d %d\n", drawn[step * ROWS], drawn[step * ROWS + 1]);

    lk_webgpu_work_destroy(work);
    lk_device_close(device);
    wgpuCommandBufferRelease(commands);
    wgpuCommandEncoderRelease(encoder);
    wgpuBufferRelease(host);
    wgpuBufferRelease(tokens);
    wgpuBufferRelease(logits);
    wgpuQueueRelease(queue);
    wgpuDeviceRelease(gpu);
    wgpuInstanceRelease(instance);
}
