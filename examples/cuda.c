/* An engine's sampling step on the GPU: captured once in a graph, and launched for each token. */
#include <logitkit/cuda.h>

#include <cuda_runtime_api.h>
#include <stdio.h>
#include <stdlib.h>

enum { ROWS = 2, VOCAB = 5, STEPS = 4 };

/* What an engine would hold in device memory. */
typedef struct buffers {
    float logits[ROWS][VOCAB];
    float temperatures[ROWS];
    uint64_t seeds[ROWS], positions[ROWS];
    int32_t tokens[ROWS];
} buffers;

static void check(lk_status status)
{
    if (status != LK_OK) {
        fprintf(stderr, "%s\n", lk_last_error());
        exit(1);
    }
}

static void check_cuda(cudaError_t error)
{
    if (error != cudaSuccess) {
        fprintf(stderr, "%s\n", cudaGetErrorString(error));
        exit(1);
    }
}

static cudaGraphExec_t capture(const lk_cuda_queue *queue, buffers *gpu)
{
    lk_logits logits = LK_LOGITS_INIT;
    logits.data = gpu->logits;
    logits.rows = ROWS;
    logits.vocab = VOCAB;
    lk_sample_params shared = LK_SAMPLE_PARAMS_INIT;
    shared.top_p = 0.9f;
    lk_cuda_params params = LK_CUDA_PARAMS_INIT;
    params.shared = &shared;
    params.temperatures = gpu->temperatures; /* these three are read at each launch */
    params.seeds = gpu->seeds;
    params.positions = gpu->positions;
    lk_sample_output output = LK_SAMPLE_OUTPUT_INIT;
    output.tokens = gpu->tokens;

    cudaGraph_t graph;
    cudaGraphExec_t step;
    check_cuda(cudaStreamBeginCapture(queue->stream, cudaStreamCaptureModeGlobal));
    /* The engine's own kernels would write the logits here, and advance the positions. */
    check(lk_cuda_sample_batch(queue, &logits, &params, &output));
    check_cuda(cudaStreamEndCapture(queue->stream, &graph));
    check_cuda(cudaGraphInstantiateWithFlags(&step, graph, 0));
    check_cuda(cudaGraphDestroy(graph));
    return step;
}

int main(void)
{
    lk_device_params device = LK_DEVICE_PARAMS_INIT;
    device.name = "cuda";
    lk_cuda_queue queue = LK_CUDA_QUEUE_INIT;
    cudaStream_t stream;
    buffers *gpu;
    check(lk_device_open(&device, &queue.device));
    check(lk_cuda_workspace_size(queue.device, ROWS, VOCAB, &queue.workspace_bytes));
    check_cuda(cudaMalloc(&queue.workspace, queue.workspace_bytes));
    check_cuda(cudaMalloc((void **)&gpu, sizeof *gpu));
    check_cuda(cudaStreamCreate(&stream));
    queue.stream = stream;
    cudaGraphExec_t step = capture(&queue, gpu);

    buffers host = {.logits = {{1.5f, 0.2f, 3.1f, 2.9f, -1}, {1.5f, 0.2f, 3.1f, 2.9f, -1}},
                    .temperatures = {0, 1}, /* the first row is greedy */
                    .seeds = {1, 42}};
    for (uint64_t position = 0; position < STEPS; position++) {
        host.positions[0] = host.positions[1] = position;
        check_cuda(cudaMemcpyAsync(gpu, &host, sizeof host, cudaMemcpyHostToDevice, stream));
        check_cuda(cudaGraphLaunch(step, stream));
        check_cuda(cudaMemcpyAsync(host.tokens, gpu->tokens, sizeof host.tokens,
                                   cudaMemcpyDeviceToHost, stream));
        check_cuda(cudaStreamSynchronize(stream));
        printf("tokens %d %d\n", host.tokens[0], host.tokens[1]);
    }

    check_cuda(cudaGraphExecDestroy(step));
    check_cuda(cudaStreamDestroy(stream));
    check_cuda(cudaFree(gpu));
    check_cuda(cudaFree(queue.workspace));
    lk_device_close(queue.device);
}
