/* ggml's gate/up on its CUDA back end, which is a plug-in. One of its graphs holds many calls; the
 * back end fuses each where it can, and replays them all as a CUDA graph. */
#include "peers.h"
#include "support.h"

#include <ggml-alloc.h>
#include <ggml-backend.h>
#include <stdlib.h>

#define PASSES 3   /* over the layers, in one graph */
#define LAUNCHES 3 /* of a turn, so that the wait at its end hardly counts */

struct peer_weights {
    ggml_backend_t backend;
    struct ggml_context *context;
    ggml_backend_buffer_t buffer;
    struct ggml_tensor **matrices; /* [layers][gate, up] */
};

typedef struct peer {
    ggml_backend_t backend;
    struct ggml_context *context;
    ggml_backend_buffer_t buffer;
    struct ggml_cgraph *graph;
    size_t calls;
} peer;

static struct ggml_context *create_context(size_t tensors)
{
    return ggml_init((struct ggml_init_params){
        .mem_size = tensors * ggml_tensor_overhead() + ggml_graph_overhead(), .no_alloc = true});
}

static ggml_backend_buffer_t allocate_tensors(struct ggml_context *context, ggml_backend_t backend)
{
    ggml_backend_buffer_t buffer = ggml_backend_alloc_ctx_tensors(context, backend);
    if (!buffer)
        die("ggml is out of GPU memory");
    return buffer;
}

peer_weights *peer_ggml_cuda_load(const gate_up_task *task)
{
    const size_t count = 2 * task->layers;
    peer_weights *w = allocate(1, sizeof *w);
    w->backend = ggml_backend_init_by_name("CUDA0", NULL);
    if (!w->backend)
        die("ggml cannot open the GPU");
    w->context = create_context(count);
    w->matrices = allocate(count, sizeof(struct ggml_tensor *));
    for (size_t i = 0; i < count; i++)
        w->matrices[i] = ggml_new_tensor_2d(w->context, GGML_TYPE_Q4_K, (int64_t)task->columns,
                                            (int64_t)task->rows);
    w->buffer = allocate_tensors(w->context, w->backend);
    ggml_backend_buffer_set_usage(w->buffer, GGML_BACKEND_BUFFER_USAGE_WEIGHTS);
    for (size_t i = 0; i < count; i++)
        ggml_backend_tensor_set(w->matrices[i], task->weights + i % 2 * task->matrix_bytes, 0,
                                task->matrix_bytes);
    return w;
}

void peer_ggml_cuda_unload(peer_weights *weights)
{
    if (weights) {
        ggml_backend_buffer_free(weights->buffer);
        ggml_free(weights->context);
        ggml_backend_free(weights->backend);
        free(weights->matrices);
    }
    free(weights);
}

static void compute(const peer *p, int launches)
{
    while (launches--)
        if (ggml_backend_graph_compute_async(p->backend, p->graph) != GGML_STATUS_SUCCESS)
            die("ggml failed to compute its graph");
    ggml_backend_synchronize(p->backend);
}

static double time_turn(void *state)
{
    const peer *p = state;
    compute(p, 1);
    const double start = now_seconds();
    compute(p, LAUNCHES);
    return (now_seconds() - start) / (double)(LAUNCHES * p->calls);
}

static void destroy(void *state)
{
    peer *p = state;
    ggml_backend_buffer_free(p->buffer);
    ggml_free(p->context);
    free(p);
}

void peer_ggml_cuda_enter(bench_case *c, const char *name, const peer_weights *weights,
                          const gate_up_task *task, float *y)
{
    peer *p = allocate(1, sizeof *p);
    p->backend = weights->backend;
    p->calls = PASSES * task->layers;
    p->context = create_context(1 + 3 * p->calls);
    p->graph = ggml_new_graph(p->context);
    struct ggml_tensor *result = NULL,
                       *x = ggml_new_tensor_2d(p->context, GGML_TYPE_F32, (int64_t)task->columns,
                                               (int64_t)task->inputs);
    for (size_t call = 0; call < p->calls; call++) {
        struct ggml_tensor **layer = weights->matrices + 2 * (call % task->layers);
        result = ggml_swiglu_split(p->context, ggml_mul_mat(p->context, layer[0], x),
                                   ggml_mul_mat(p->context, layer[1], x));
        ggml_build_forward_expand(p->graph, result);
    }
    p->buffer = allocate_tensors(p->context, p->backend);
    ggml_backend_tensor_set(x, task->x, 0, ggml_nbytes(x));
    compute(p, 3); /* it captures a graph once it has seen it twice */
    ggml_backend_tensor_get(result, y, 0, ggml_nbytes(result));
    bench_enter(c, (contender){ROLE_PEER, name, NULL, destroy, p, time_turn});
}
