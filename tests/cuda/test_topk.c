/* lk_cuda_topk() and lk_cuda_window_step() against the CPU, bit for bit. */
#include "batches.h"

#include <stdio.h>
#include <string.h>

/* The kernels change paths at 80, 128 and 400. */
static size_t random_k(uint64_t *random)
{
    static const size_t bands[][2] = {{2, 80}, {401, LK_MAX_TOP}, {81, 128}, {129, 400}, {1, 16}};
    const size_t *band = bands[current_case() % COUNT(bands)];
    return one_in(random, 3) ? band[random_below(random, 2)]
                             : random_between(random, band[0], band[1]);
}

static lk_topk_output random_topk_output(uint64_t *random, size_t rows)
{
    lk_topk_output out = topk_output(rows, random_k(random));
    if (one_in(random, 3))
        drop_some_arrays(random, &out);
    return out;
}

static lk_topk_output output_twin(const lk_topk_output *output)
{
    lk_topk_output out = *output;
#define TWIN(name, width) out.name = twin(out.name);
    TOPK_ARRAYS(TWIN, out)
    return out;
}

static void check(const lk_logits *logits, const lk_topk_output *got, const lk_topk_output *want)
{
#define FETCH(name, width) copy_from_twin(got->name);
    TOPK_ARRAYS(FETCH, *got)
    for (size_t row = 0; row < logits->rows; row++) {
        const size_t got_row = row, want_row = row;
        char where[256];
        (void)snprintf(where, sizeof where, "%.200s, k %zu", describe(logits, row, NULL), got->k);
        TOPK_ARRAYS(CHECK_ARRAY, *got)
    }
}

static lk_logits guarded_logits(uint64_t *random)
{
    lk_logits logits = random_batch(random, false).logits;
    if (!logits.masks && one_in(random, 2))
        add_masks(random, &logits);
    if (one_in(random, 5))
        spoil_logits(random, &logits);
    return logits;
}

static void topk_case(uint64_t *random)
{
    const lk_logits logits = guarded_logits(random), on_gpu = logits_twin(&logits);
    const lk_topk_output got = random_topk_output(random, logits.rows), output = output_twin(&got);
    const lk_cuda_queue queue = queue_for(0, &logits);
    const bool in_graph = one_in(random, 4);
    if (in_graph)
        begin_graph(&queue);
    CHECK_OK(lk_cuda_topk(&queue, &on_gpu, &output));
    if (in_graph)
        CUDA(cudaGraphLaunch(end_graph(&queue), queue.stream));
    const lk_topk_output want = topk_output(logits.rows, got.k);
    (void)lk_topk(cpu_sampler, &logits, &want);
    check(&logits, &got, &want);
}

static void topk_gives_the_bits_of_the_cpu(void **state)
{
    (void)state;
    run_cases(__func__, gpu_effort(SMALL_SHAPES, 5 * SHAPES, 100 * SHAPES), topk_case);
}

static lk_window random_window(uint64_t *random, const lk_logits *logits)
{
    lk_window window = LK_WINDOW_INIT;
    window.step = random_between(random, 2, 40);
    window.capacity = random_between(random, 1, 9);
    size_t *frontiers = scratch(logits->rows, sizeof *frontiers);
    for (size_t row = 0; row < logits->rows; row++)
        frontiers[row] = window.step - 1 + random_below(random, 3);
    window.frontiers = frontiers;
    window.ring = scratch(logits->rows * window.capacity, sizeof *window.ring);
    for (size_t i = 0; i < logits->rows * window.capacity; i++)
        window.ring[i] = one_in(random, 5) ? -1 : (int32_t)random_below(random, logits->vocab);
    window.tokens = scratch(logits->rows, sizeof *window.tokens);
    return window;
}

static void window_case(uint64_t *random)
{
    const lk_logits logits = guarded_logits(random), on_gpu = logits_twin(&logits);
    const lk_topk_output got = random_topk_output(random, logits.rows), output = output_twin(&got);
    const lk_cuda_queue queue = queue_for(0, &logits);
    uint64_t again = *random;
    const lk_window mine = random_window(random, &logits), its = random_window(&again, &logits);
    const lk_window window = {sizeof window,  its.step,     twin(its.frontiers),
                              twin(its.ring), its.capacity, twin(its.tokens)};
    const bool in_graph = one_in(random, 4);
    if (in_graph)
        begin_graph(&queue);
    CHECK_OK(lk_cuda_window_step(&queue, &on_gpu, &window, &output));
    if (in_graph)
        CUDA(cudaGraphLaunch(end_graph(&queue), queue.stream));
    const lk_topk_output want = topk_output(logits.rows, got.k);
    (void)lk_window_step(cpu_sampler, &logits, &mine, &want);

    check(&logits, &got, &want);
    copy_from_twin(its.ring);
    copy_from_twin(its.tokens);
    for (size_t row = 0, at = 0; row < logits.rows; row++, at += mine.capacity) {
        char where[300];
        (void)snprintf(where, sizeof where, "%.200s, step %zu, frontier %zu",
                       describe(&logits, row, NULL), mine.step, mine.frontiers[row]);
        check_elements(where, row, "ring", its.ring + at, mine.ring + at, mine.capacity, 4);
        check_elements(where, row, "tokens", its.tokens + row, mine.tokens + row, 1, 4);
    }
}

static void the_window_step_gives_the_bits_of_the_cpu(void **state)
{
    (void)state;
    run_cases(__func__, gpu_effort(4, 2 * SHAPES, 30 * SHAPES), window_case);
}

int run_topk_tests(void)
{
    const struct CMUnitTest topk[] = {
        TEST(topk_gives_the_bits_of_the_cpu),
        TEST(the_window_step_gives_the_bits_of_the_cpu),
    };
    return cmocka_run_group_tests(topk, NULL, NULL);
}
