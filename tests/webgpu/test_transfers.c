/* The back end's writes, copies and read-backs, and allocations that fail. */
#include "backend/arena.h"
#include "gpu.h"

static const uint32_t *await(lk_readback *readback, int waits)
{
    const void *data = NULL;
    while (!data)
        CHECK_OK(gpu->backend->readback_finish(gpu, readback, waits, &data));
    return data;
}

static void transfers_take_effect_in_order(void **state)
{
    (void)state;
    const lk_backend *backend = gpu->backend;
    lk_arena arena = {.device = gpu};
    lk_readback *readback;
    const lk_memory small = lk_arena_memory(&arena, 4, 4, (const uint32_t[]){1, 2, 3, 4});
    const lk_memory large = lk_arena_memory(&arena, 6, 4, NULL);
    CHECK_OK(arena.status);
    CHECK_OK(backend->readback_create(gpu, 40, &readback));
    const lk_memory slices[] = {large, {0}, lk_slice(small, 8, 8)};
    for (int waits = 0; waits < 2; waits++) {
        CHECK_OK(lk_write(gpu, small, (const uint32_t[]){1, 2, 3, 4}, 16));
        CHECK_OK(backend->copy(gpu, large, small, 2, 8));
        CHECK_OK(lk_write_at(gpu, small, 12, &(uint32_t){5}, 4));
        CHECK_OK(backend->readback_start(gpu, readback, slices, COUNT(slices)));
        CHECK_OK(lk_write_at(gpu, small, 8, &(uint32_t){6}, 4));
        const uint32_t want[] = {1, 2, 0, 3, 4, 0, 3, 5};
        assert_memory_equal(await(readback, waits), want, sizeof want);
        assert_memory_equal(await(readback, waits), want, sizeof want);
    }

    /* One that is not finished can start again, or be destroyed. */
    CHECK_OK(backend->readback_start(gpu, readback, slices, 1));
    CHECK_OK(backend->readback_start(gpu, readback, &slices[2], 1));
    assert_memory_equal(await(readback, 1), ((const uint32_t[]){6, 5}), 8);
    CHECK_OK(backend->readback_start(gpu, readback, NULL, 0));
    (void)await(readback, 0);
    CHECK_OK(backend->readback_start(gpu, readback, slices, 1));
    backend->readback_destroy(gpu, readback);
    uint32_t first;
    CHECK_OK(lk_read(gpu, small, &first, sizeof first));
    assert_int_equal(first, 1);
    lk_arena_clear(&arena);
}

static void a_failed_allocation_loses_no_queued_work(void **state)
{
    (void)state;
    const size_t too_much = (size_t)3 << 30;
    lk_arena arena = {.device = gpu}, failed = {.device = gpu};
    const lk_memory from = lk_arena_memory(&arena, 1, 4, &(uint32_t){7});
    const lk_memory to = lk_arena_memory(&arena, 1, 4, NULL);
    CHECK_OK(arena.status);
    CHECK_OK(gpu->backend->copy(gpu, to, from, 1, 4));

    (void)lk_arena_memory(&failed, 1, too_much, NULL);
    CHECK_ERROR(failed.status, LK_ERR_MEMORY, "binds at most");
    lk_arena_clear(&failed);
    failed = (lk_arena){.device = gpu};
    const lk_op score = {LK_OP_SCORE, .score = {from, LK_MAX_VOCAB, from, to}};
    (void)lk_arena_plan(&failed, &score, 1, too_much / LK_MAX_VOCAB / sizeof(float));
    CHECK_ERROR(failed.status, LK_ERR_MEMORY, "binds at most");
    lk_arena_clear(&failed);
    lk_readback *readback = NULL;
    CHECK_ERROR(gpu->backend->readback_create(gpu, too_much, &readback), LK_ERR_MEMORY, "at most");
    gpu->backend->readback_destroy(gpu, readback);

    uint32_t value;
    CHECK_OK(lk_read(gpu, to, &value, sizeof value));
    assert_int_equal(value, 7);
    lk_arena_clear(&arena);
}

int run_transfer_tests(void)
{
    const struct CMUnitTest transfers[] = {TEST(transfers_take_effect_in_order),
                                           TEST(a_failed_allocation_loses_no_queued_work)};
    return cmocka_run_group_tests(transfers, NULL, NULL);
}
