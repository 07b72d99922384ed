/* The utilities around a beam search, against those of the host. */
#include "batches.h"

#include <stdio.h>
#include <string.h>

static void *random_array(uint64_t *random, size_t count, size_t size)
{
    unsigned char *bytes = scratch(count, size);
    for (size_t i = 0; i < count * size; i++)
        bytes[i] = (unsigned char)random_bits(random);
    return bytes;
}

static lk_ids_shape random_shape(uint64_t *random)
{
    lk_ids_shape shape = {random_between(random, 1, 40), 1, 1};
    shape.items += random_below(random, 6);
    shape.beams += random_below(random, one_in(random, 4) ? LK_MAX_BEAMS : 9);
    return shape;
}

static void check_array(const char *what, lk_ids_shape shape, void *got, const void *want)
{
    char where[128];
    (void)snprintf(where, sizeof where, "%s, %zu steps, %zu items, %zu beams", what, shape.steps,
                   shape.items, shape.beams);
    copy_from_twin(got);
    const scratch_block *block = find_scratch(got);
    check_elements(where, 0, "the array", got, want, block->count, block->size);
}

static void tile_case(uint64_t *random)
{
    const lk_cuda_queue queue = sized_queue(0, 0);
    const lk_ids_shape s = random_shape(random);
    const lk_type type = random_type(random);
    const size_t size = lk_float_size(type), rows = s.items * s.beams;
    const size_t count = one_in(random, 2) ? 64 * s.steps : random_between(random, 1, 3000);
    const void *from = random_array(random, s.items * count, size);
    void *got = scratch(rows * count, size), *want = scratch(rows * count, size);
    CHECK_OK(lk_cuda_beam_tile(&queue, type, twin(from), s.items, count, s.beams, twin(got)));
    CHECK_OK(lk_beam_tile(type, from, s.items, count, s.beams, want));
    check_array("tile", s, got, want);

    from = random_array(random, s.items, sizeof(int32_t));
    got = scratch(rows, sizeof(int32_t));
    want = scratch(rows, sizeof(int32_t));
    CHECK_OK(lk_cuda_beam_tile_lengths(&queue, twin(from), s.items, s.beams, twin(got)));
    CHECK_OK(lk_beam_tile_lengths(from, s.items, s.beams, want));
    check_array("tile_lengths", s, got, want);
}

static void beam_tiles_are_those_of_the_host(void **state)
{
    (void)state;
    run_cases(__func__, gpu_effort(3, 20, 500), tile_case);
}

/* Random ids, and how each side is told of them. Pointers take the items in reverse. */
typedef struct ids {
    int32_t *array;
    void *on_cpu, *on_gpu;
} ids;

static void *addressed(int32_t *array, lk_ids_shape shape, lk_ids_layout layout)
{
    if (layout != LK_IDS_POINTERS)
        return array;
    int32_t **pointers = scratch(shape.items, sizeof *pointers);
    for (size_t i = 0; i < shape.items; i++)
        pointers[i] = array + (shape.items - 1 - i) * shape.beams * shape.steps;
    return pointers;
}

static ids random_ids(uint64_t *random, lk_ids_shape shape, lk_ids_layout layout)
{
    int32_t *array = random_array(random, shape.steps * shape.items * shape.beams, sizeof *array);
    void *on_gpu = addressed(twin(array), shape, layout);
    return (ids){array, addressed(array, shape, layout),
                 layout == LK_IDS_POINTERS ? twin(on_gpu) : on_gpu};
}

static void convert_case(uint64_t *random)
{
    const lk_cuda_queue queue = sized_queue(0, 0);
    const lk_ids_shape s = random_shape(random);
    const lk_ids_layout a = (lk_ids_layout)(current_case() % 3);
    const lk_ids_layout b = (lk_ids_layout)(current_case() / 3 % 3);
    const ids from = random_ids(random, s, a);
    const ids got = random_ids(random, s, b), want = random_ids(random, s, b);
    CHECK_OK(lk_cuda_beam_convert(&queue, s, a, from.on_gpu, b, got.on_gpu));
    CHECK_OK(lk_beam_convert(s, a, from.on_cpu, b, want.on_cpu));
    check_array("convert", s, got.array, want.array);
}

static void beam_layouts_convert_as_on_the_host(void **state)
{
    (void)state;
    run_cases(__func__, gpu_effort(9, 27, 450), convert_case);
}

static void trace_case(uint64_t *random)
{
    const lk_cuda_queue queue = sized_queue(0, 0);
    const lk_ids_shape s = random_shape(random);
    const lk_ids_layout layout = (lk_ids_layout)(current_case() % 3);
    const size_t rows = s.items * s.beams;
    const int32_t *tokens = random_array(random, s.steps * rows, sizeof *tokens);
    uint32_t *parents = scratch(s.steps * rows, sizeof *parents);
    for (size_t i = 0; i < s.steps * rows; i++)
        parents[i] = (uint32_t)(i % rows / s.beams * s.beams + random_below(random, s.beams));
    const ids got = random_ids(random, s, layout), want = random_ids(random, s, layout);
    CHECK_OK(lk_cuda_beam_trace(&queue, s, twin(tokens), twin(parents), layout, got.on_gpu));
    CHECK_OK(lk_beam_trace(s, tokens, parents, layout, want.on_cpu));
    check_array("trace", s, got.array, want.array);
}

static void beam_traces_are_those_of_the_host(void **state)
{
    (void)state;
    run_cases(__func__, gpu_effort(3, 21, 450), trace_case);
}

static void a_beam_trace_ends_at_a_foreign_parent(void **state)
{
    (void)state;
    const lk_cuda_queue queue = sized_queue(0, 0);
    const lk_ids_shape shape = {3, 3, 1};
    const int32_t *tokens = scratch_copy((int32_t[]){1, 2, 3, 4, 5, 6, 7, 8, 9}, 9, 4);
    const uint32_t *parents = scratch_copy((uint32_t[]){0, 1, 2, 1, 1, 2, 0, 1, UINT32_MAX}, 9, 4);
    int32_t *got = scratch(9, sizeof *got);
    CHECK_OK(lk_cuda_beam_trace(&queue, shape, twin(tokens), twin(parents), LK_IDS_BATCH_MAJOR,
                                twin(got)));
    check_array("trace", shape, got, (int32_t[]){-1, 4, 7, 2, 5, 8, -1, -1, 9});
}

int run_beam_array_tests(void)
{
    const struct CMUnitTest beam_arrays[] = {
        TEST(beam_tiles_are_those_of_the_host),
        TEST(beam_layouts_convert_as_on_the_host),
        TEST(beam_traces_are_those_of_the_host),
        TEST(a_beam_trace_ends_at_a_foreign_parent),
    };
    return cmocka_run_group_tests(beam_arrays, NULL, NULL);
}
