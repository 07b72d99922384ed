/* What tests/kernels/test_transfers.c leaves out: read-backs that do not finish, and allocations
 * that fail. */
#include "backend/arena.h"
#include "gpu.h"
#include "rules/sequence.h"

static void a_read_back_can_start_again_before_it_finishes(void **state)
{
    (void)state;
    const lk_backend *backend = gpu->backend;
    const uint64_t values[] = {1, 2};
    lk_arena arena = {.device = gpu};
    const lk_memory memory = lk_arena_memory(&arena, 1, sizeof values, values);
    const lk_memory halves[] = {lk_slice(memory, 0, 8), lk_slice(memory, 8, 8)};
    lk_readback *readback;
    const void *data;
    CHECK_OK(arena.status);
    CHECK_OK(backend->readback_create(gpu, 8, &readback));
    for (size_t i = 0; i < COUNT(halves); i++)
        CHECK_OK(backend->readback_start(gpu, readback, &halves[i], 1));
    CHECK_OK(backend->readback_finish(gpu, readback, 1, &data));
    assert_memory_equal(data, &values[1], 8);
    backend->readback_destroy(gpu, readback);
    lk_arena_clear(&arena);
}

static void a_failed_allocation_loses_no_queued_work(void **state)
{
    (void)state;
    const size_t too_much = (size_t)3 << 30;
    lk_arena arena = {.device = gpu}, failed = {.device = gpu};
    const lk_sequence finished = {.finish = LK_FINISH_EOS};
    const lk_memory sequences = lk_arena_memory(&arena, 1, sizeof finished, &finished);
    const lk_memory cursors = lk_arena_memory(&arena, 1, sizeof(lk_cursor), NULL);
    const lk_op advance = {LK_OP_ADVANCE,
                           .advance = {{.sequences = sequences}, .cursors = cursors}};
    lk_plan *plan = lk_arena_plan(&arena, &advance, 1, 1);
    CHECK_OK(arena.status);
    CHECK_OK(lk_run(gpu, plan, 1));

    (void)lk_arena_memory(&failed, 1, too_much, NULL);
    CHECK_ERROR(failed.status, LK_ERR_MEMORY, "binds at most");
    lk_arena_clear(&failed);
    failed = (lk_arena){.device = gpu};
    const lk_op score = {LK_OP_SCORE, .score = {sequences, LK_MAX_VOCAB, sequences, cursors}};
    (void)lk_arena_plan(&failed, &score, 1, too_much / LK_MAX_VOCAB / sizeof(float));
    CHECK_ERROR(failed.status, LK_ERR_MEMORY, "binds at most");
    lk_arena_clear(&failed);
    lk_readback *readback = NULL;
    CHECK_ERROR(gpu->backend->readback_create(gpu, too_much, &readback), LK_ERR_MEMORY, "at most");
    gpu->backend->readback_destroy(gpu, readback);

    lk_cursor cursor;
    CHECK_OK(lk_read(gpu, cursors, &cursor, sizeof cursor));
    assert_int_equal(cursor.position, 1);
    lk_arena_clear(&arena);
}

int run_transfer_tests(void)
{
    const struct CMUnitTest transfers[] = {TEST(a_read_back_can_start_again_before_it_finishes),
                                           TEST(a_failed_allocation_loses_no_queued_work)};
    return cmocka_run_group_tests(transfers, NULL, NULL);
}
