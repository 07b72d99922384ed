/* lk_cuda_gate_up_run() against lk_gate_up_run() on the same GPU, which tests/kernels holds to
 * float64. */
#include "batches.h"
#include "support/weights.h"

#include <stdio.h>

static lk_gate_up_params random_gate_up(uint64_t *random)
{
    lk_gate_up_params p = LK_GATE_UP_PARAMS_INIT;
    p.type = all_types[current_case() % COUNT(all_types)];
    p.precision = current_case() % 2 ? LK_PRECISION_F32 : LK_PRECISION_FAST;
    p.rows = random_between(random, 1, gpu_effort(100, 700, 3000));
    p.columns =
        one_in(random, 2) ? 256 * random_between(random, 1, 8) : random_between(random, 1, 1200);
    p.activation = (lk_activation)random_below(random, 3);
    p.alpha = random_normal(random);
    p.clamp = random_normal(random);
    p.max_inputs = one_in(random, 3) ? (uint32_t)random_between(random, 1, 20) : LK_MAX_INPUTS;
    const size_t size = p.rows * lk_row_size(p.type, p.columns);
    uint8_t *weights = scratch(2 * size, 1);
    random_weights(random, p.type, 0, weights, 2 * size);
    p.gate = weights;
    p.up = weights + size;
    return p;
}

static void destroy(void *gate_up)
{
    lk_gate_up_destroy(gate_up);
}

static void check_inputs(uint64_t *random, lk_gate_up *gate_up, const lk_gate_up_params *p,
                         const lk_cuda_queue *queue, size_t count)
{
    float *x = scratch(count * p->columns, sizeof *x);
    float *got = scratch(count * p->rows, sizeof *got);
    float *want = scratch(count * p->rows, sizeof *want);
    float *gpu_x = twin(x), *gpu_y = twin(got);
    cudaGraphExec_t graph = NULL;
    if (one_in(random, 2)) {
        begin_graph(queue);
        CHECK_OK(lk_cuda_gate_up_run(queue, gate_up, gpu_x, count, gpu_y));
        graph = end_graph(queue);
    }
    for (size_t run = 0; run < (graph ? 2 : 1); run++) {
        for (size_t i = 0; i < count * p->columns; i++)
            x[i] = random_unit(random) - 0.5F;
        copy_to_twin(x);
        if (graph)
            CUDA(cudaGraphLaunch(graph, queue->stream));
        else
            CHECK_OK(lk_cuda_gate_up_run(queue, gate_up, gpu_x, count, gpu_y));
        CHECK_OK(lk_gate_up_run(gate_up, x, count, want));
        copy_from_twin(got);
        char where[160];
        (void)snprintf(where, sizeof where,
                       "%s %zu x %zu, precision %d, %zu inputs, x at %p, y at %p, %s %zu",
                       lk_type_find(p->type)->name, p->rows, p->columns, (int)p->precision, count,
                       (void *)gpu_x, (void *)gpu_y, graph ? "launch" : "call", run);
        for (size_t i = 0; i < count; i++)
            check_elements(where, i, "y", got + i * p->rows, want + i * p->rows, p->rows, 4);
    }
}

static void gate_up_case(uint64_t *random)
{
    const lk_gate_up_params p = random_gate_up(random);
    lk_gate_up *gate_up;
    size_t size;
    CHECK_OK(lk_gate_up_create(gpu, &p, &gate_up));
    at_end(destroy, gate_up);
    CHECK_OK(lk_cuda_gate_up_workspace_size(gate_up, &size));
    const lk_cuda_queue queue = sized_queue(current_case() % 2, size);
    const size_t counts[] = {1, random_between(random, 2, 8), random_between(random, 9, 64)};
    for (size_t i = 0; i < COUNT(counts); i++)
        check_inputs(random, gate_up, &p, &queue,
                     counts[i] < p.max_inputs ? counts[i] : p.max_inputs);
    CHECK(lk_cuda_gate_up_run(&queue, gate_up, gpu_garbage(4, 4), p.max_inputs + 1,
                              gpu_garbage(4, 4)) == LK_ERR_ARGUMENT,
          "more than max_inputs were not refused");
}

static void gate_up_gives_the_bits_of_the_plain_call(void **state)
{
    (void)state;
    const size_t kinds = 2 * COUNT(all_types); /* at both precisions */
    run_cases(__func__, gpu_effort(kinds, 2 * kinds, 20 * kinds), gate_up_case);
}

int run_gate_up_tests(void)
{
    const struct CMUnitTest gate_up[] = {TEST(gate_up_gives_the_bits_of_the_plain_call)};
    return cmocka_run_group_tests(gate_up, NULL, NULL);
}
