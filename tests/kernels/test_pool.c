#include "base/pool.h"
#include "support/check.h"

#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

enum { PHASES = 60 };

typedef struct tally {
    int taken[PHASES][PHASES], shared[PHASES][PHASES]; /* phase p has p items */
    atomic_int faults;
} tally;

static void take_all(void *context, lk_worker *worker)
{
    tally *t = context;
    for (size_t phase = 0; phase < PHASES; phase++) {
        if (phase % 20 == lk_worker_index(worker)) /* long enough for the others to fall asleep */
            usleep(1000);
        const lk_share share = lk_worker_share(worker, phase);
        for (size_t item = share.first; item < share.end; item++)
            t->shared[phase][item]++;
        for (size_t item; lk_worker_take(worker, phase, &item);)
            t->taken[phase][item]++;
        lk_worker_sync(worker);
        for (size_t item = 0; item < PHASES; item++)
            t->faults +=
                t->taken[phase][item] != (item < phase) || t->shared[phase][item] != (item < phase);
    }
}

static void each_item_is_done_once_before_its_phase_ends(void **unused)
{
    (void)unused;
    for (size_t threads = 1; threads <= 9; threads += threads < 3 ? 1 : 6) {
        lk_pool *pool;
        expect_ok(lk_pool_create(threads, &pool));
        for (int round = 0; round < 3; round++) {
            tally t = {0};
            lk_pool_run(pool, take_all, &t);
            assert_int_equal(t.faults, 0);
            assert_int_equal(t.taken[PHASES - 1][PHASES - 2], 1);
        }
        lk_pool_destroy(pool);
    }
}

static void devices_refuse_what_they_lack(void **unused)
{
    (void)unused;
    lk_device *device;
    lk_device_params params = LK_DEVICE_PARAMS_INIT;
    params.name = "abacus";
    expect_error(lk_device_open(&params, &device), LK_ERR_DEVICE, "no device \"abacus\"");
    params.name = "cpu";
    params.isa = "mmx";
    expect_error(lk_device_open(&params, &device), LK_ERR_DEVICE, "it has scalar");
    params.threads = LK_MAX_THREADS + 1;
    expect_error(lk_device_open(&params, &device), LK_ERR_ARGUMENT, "threads is");
    assert_null(device);
}

#ifdef CPU_SET
static void threads_beyond_the_cpus_are_not_started(void **unused)
{
    (void)unused;
    cpu_set_t all, one;
    assert_int_equal(sched_getaffinity(0, sizeof all, &all), 0);
    CPU_ZERO(&one);
    CPU_SET((size_t)sched_getcpu(), &one);
    assert_int_equal(sched_setaffinity(0, sizeof one, &one), 0);
    for (size_t threads = 0; threads <= 64; threads += 16) {
        lk_device *device;
        const lk_device_params params = {sizeof params, "cpu", "scalar", threads};
        expect_ok(lk_device_open(&params, &device));
        assert_string_equal(lk_device_describe(device), "scalar, 1 thread");
        lk_device_close(device);
    }
    assert_int_equal(sched_setaffinity(0, sizeof all, &all), 0);
}
#endif

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_item_is_done_once_before_its_phase_ends),
        cmocka_unit_test(devices_refuse_what_they_lack),
#ifdef CPU_SET
        cmocka_unit_test(threads_beyond_the_cpus_are_not_started),
#endif
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
