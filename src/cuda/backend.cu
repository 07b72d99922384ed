/* The CUDA back end: memory, and plans as graphs on one stream. */
#include "cuda/backend.cuh"

#include <new>
#include <stdio.h>

using namespace lk;
using Turn = std::lock_guard<std::mutex>;

/* A graph is captured for each number of inputs, and the latest few are kept. */
struct lk_plan {
    lk_op *ops;
    size_t op_count;
    char *scratch;
    RowSpace rows;
    struct Graph {
        size_t inputs;
        cudaGraphExec_t exec;
    } graphs[8];
};

lk_status Device::check(cudaError_t error, const char *doing) const
{
    if (error == cudaSuccess)
        return LK_OK;
    (void)cudaGetLastError(); /* so that it is reported only once */
    set_error("CUDA failed while %s: %s", doing, cudaGetErrorString(error));
    return error == cudaErrorMemoryAllocation ? LK_ERR_MEMORY : LK_ERR_DEVICE;
}

lk_status Device::allocate(size_t size, char **data) const
{
    char doing[64];
    snprintf(doing, sizeof doing, "allocating %zu bytes on the GPU", size);
    LK_TRY(check(cudaMalloc(data, lk_max(size, 1)), doing));
    return check(cudaMemsetAsync(*data, 0, size, stream), doing);
}

namespace
{

Device &of(lk_device *device)
{
    return *static_cast<Device *>(device);
}

lk_status out_of_memory(lk_error_fn *set_error)
{
    set_error("out of memory");
    return LK_ERR_MEMORY;
}

void close_device(lk_device *device)
{
    if (of(device).stream)
        cudaStreamDestroy(of(device).stream);
    delete &of(device);
}

lk_status start(Device &d)
{
    int index = 0;
    cudaDeviceProp gpu;
    const cudaError_t error = cudaGetDevice(&index);
    if (error != cudaSuccess) {
        d.set_error("there is no CUDA device to use: %s",
                    error == cudaErrorInsufficientDriver ? "NVIDIA's driver is missing or too old"
                                                         : cudaGetErrorString(error));
        return LK_ERR_DEVICE;
    }
    LK_TRY(d.check(cudaGetDeviceProperties(&gpu, index), "opening the GPU"));
    if (gpu.major < 8) {
        d.set_error("%s is sm_%d%d; expected sm_80 or later", gpu.name, gpu.major, gpu.minor);
        return LK_ERR_DEVICE;
    }
    d.multiprocessors = (size_t)gpu.multiProcessorCount;
    snprintf(d.description, sizeof d.description, "%.60s, sm_%d%d", gpu.name, gpu.major, gpu.minor);
    return d.check(cudaStreamCreateWithFlags(&d.stream, cudaStreamNonBlocking), "opening the GPU");
}

lk_status open_device(const lk_device_params *params, lk_error_fn *set_error, lk_device **out)
{
    Device *device = new (std::nothrow) Device();
    if (!device)
        return out_of_memory(set_error);
    device->set_error = set_error;
    device->threads = params->threads;
    const lk_status status = start(*device);
    if (status == LK_OK)
        *out = device;
    else
        close_device(device);
    return status;
}

void buffer_destroy(lk_device *device, lk_buffer *buffer)
{
    const Turn turn(of(device).turn);
    if (buffer)
        cudaFree(buffer->data);
    delete buffer;
}

/* As matrix_create() and plan_create(), this leaves what it made for the caller to destroy. */
lk_status buffer_create(lk_device *device, size_t size, lk_buffer **out)
{
    const Turn turn(of(device).turn);
    *out = new (std::nothrow) lk_buffer();
    return *out ? of(device).allocate(size, &(*out)->data) : out_of_memory(of(device).set_error);
}

/* From pageable memory the runtime has taken its copy by the time that it returns. */
lk_status upload(Device &d, void *to, const void *from, size_t size)
{
    const Turn turn(d.turn);
    return d.check(cudaMemcpyAsync(to, from, size, cudaMemcpyHostToDevice, d.stream), "writing");
}

lk_status write_memory(lk_device *device, lk_memory to, const void *from)
{
    return upload(of(device), address<char>(to), from, to.size);
}

lk_status read_memory(lk_device *device, lk_memory from, void *to)
{
    Device &d = of(device);
    const Turn turn(d.turn);
    LK_TRY(d.check(
        cudaMemcpyAsync(to, address<char>(from), from.size, cudaMemcpyDeviceToHost, d.stream),
        "running"));
    return d.check(cudaStreamSynchronize(d.stream), "running");
}

void matrix_destroy(lk_device *device, lk_matrix *base)
{
    const Turn turn(of(device).turn);
    Matrix *matrix = static_cast<Matrix *>(base);
    if (matrix)
        cudaFree(matrix->strips);
    delete matrix;
}

lk_status matrix_create(lk_device *device, lk_type type, size_t rows, size_t columns,
                        lk_matrix **out)
{
    const Turn turn(of(device).turn);
    const size_t strip_size = lk_strip_size(type, columns, WARP);
    const size_t size = lk_mul(lk_div_up(rows, LK_STRIP), strip_size);
    Matrix *matrix = new (std::nothrow) Matrix{{type, rows, columns, size}, nullptr, strip_size};
    *out = matrix;
    return matrix ? of(device).allocate(size, &matrix->strips)
                  : out_of_memory(of(device).set_error);
}

lk_status matrix_write(lk_device *device, lk_matrix *base, size_t first, size_t count,
                       const void *rows)
{
    const Matrix &m = *static_cast<Matrix *>(base);
    char *strip = (char *)malloc(m.strip_size);
    lk_status status = strip ? LK_OK : out_of_memory(of(device).set_error);
    for (size_t done = 0; done < count && status == LK_OK; done += LK_STRIP) {
        memset(strip, 0, m.strip_size);
        lk_strip_pack(m.type, m.columns, WARP,
                      (const char *)rows + done * lk_row_size(m.type, m.columns),
                      lk_min(LK_STRIP, count - done), strip);
        status = upload(of(device), m.strips + (first + done) / LK_STRIP * m.strip_size, strip,
                        m.strip_size);
    }
    free(strip);
    return status;
}

void plan_destroy(lk_device *device, lk_plan *plan)
{
    if (!plan)
        return;
    const Turn turn(of(device).turn);
    cudaFree(plan->scratch); /* which waits for the graphs */
    cudaFree(plan->rows.data);
    for (const lk_plan::Graph &graph : plan->graphs)
        if (graph.exec)
            cudaGraphExecDestroy(graph.exec);
    free(plan->ops);
    delete plan;
}

/* For each input: padded activations, or a copy of its slots. */
size_t scratch_of(const lk_op &op)
{
    if (op.kind == LK_OP_REORDER)
        return op.reorder.table.stride * sizeof(uint32_t);
    const lk_matrix *matrix = op.kind == LK_OP_MATMUL  ? op.matmul.matrices[0]
                              : op.kind == LK_OP_GATED ? op.gated.gate
                                                       : nullptr;
    return matrix ? lk_round_up(matrix->columns, LK_PAIR) * sizeof(float) : 0;
}

size_t vocab_of(const lk_op &op)
{
    return op.kind == LK_OP_SAMPLE  ? op.sample.vocab
           : op.kind == LK_OP_BEAM  ? op.beam.vocab
           : op.kind == LK_OP_SCORE ? op.score.vocab
                                    : 0;
}

lk_status plan_create(lk_device *device, const lk_op *ops, size_t op_count, size_t max_inputs,
                      lk_plan **out)
{
    Device &d = of(device);
    const Turn turn(d.turn);
    lk_plan *plan = *out = new (std::nothrow) lk_plan();
    if (!plan || !(plan->ops = (lk_op *)malloc(op_count * sizeof *ops)))
        return out_of_memory(d.set_error);
    memcpy(plan->ops, ops, op_count * sizeof *ops);
    plan->op_count = op_count;

    size_t scratch = 0;
    RowSpace &rows = plan->rows;
    for (size_t i = 0; i < op_count; i++) {
        scratch = lk_max(scratch, scratch_of(ops[i]));
        rows.vocab = lk_max(rows.vocab, lk_round_up(vocab_of(ops[i]), 4));
    }
    rows.blocks = lk_min(max_inputs, d.multiprocessors);
    LK_TRY(d.allocate(lk_mul(scratch, max_inputs), &plan->scratch));
    return d.allocate(rows.blocks * rows.vocab * RowSpace::TOKEN_SIZE, &rows.data);
}

lk_status capture(const Device &d, const lk_plan &plan, size_t inputs, cudaGraphExec_t *exec)
{
    /* In the order of lk_op_kind. */
    static launch_fn *const launchers[LK_OP_KINDS] = {
        launch_embed,  launch_norm,    launch_matmul, launch_gated,   launch_store, launch_attend,
        launch_extend, launch_reorder, launch_sample, launch_advance, launch_beam,  launch_score};
    const Launch launch = {d.stream, (unsigned)inputs, plan.scratch, plan.rows};
    cudaGraph_t graph;
    LK_TRY(d.check(cudaStreamBeginCapture(d.stream, cudaStreamCaptureModeThreadLocal), "planning"));
    for (size_t i = 0; i < plan.op_count; i++)
        launchers[plan.ops[i].kind](plan.ops[i], launch);
    const cudaError_t launched = cudaGetLastError();
    cudaError_t error = cudaStreamEndCapture(d.stream, &graph);
    if (error == cudaSuccess) {
        if (launched == cudaSuccess)
            error = cudaGraphInstantiateWithFlags(exec, graph, 0);
        cudaGraphDestroy(graph);
    }
    return d.check(launched != cudaSuccess ? launched : error, "planning");
}

lk_status plan_run(lk_device *device, lk_plan *plan, size_t inputs)
{
    Device &d = of(device);
    const Turn turn(d.turn);
    lk_plan::Graph &graph = plan->graphs[inputs % LK_COUNT(plan->graphs)];
    if (graph.inputs != inputs) {
        if (graph.exec)
            cudaGraphExecDestroy(graph.exec);
        graph = {};
        LK_TRY(capture(d, *plan, inputs, &graph.exec));
        graph.inputs = inputs;
    }
    return d.check(cudaGraphLaunch(graph.exec, d.stream), "running");
}

} // namespace

extern "C" LK_API const lk_backend *lk_plugin_backend(const char *version)
{
    static const lk_backend backend = {8,
                                       &row_calls,
                                       open_device,
                                       close_device,
                                       buffer_create,
                                       buffer_destroy,
                                       write_memory,
                                       read_memory,
                                       matrix_create,
                                       matrix_destroy,
                                       matrix_write,
                                       plan_create,
                                       plan_destroy,
                                       plan_run};
    return strcmp(version, LK_VERSION) == 0 ? &backend : nullptr;
}
