/* Without a GPU to use. This runs on any machine, as it hides those that there are. */
#include "support/check.h"

#include <logitkit/cuda.h>

static void opening_says_what_is_missing(void **state)
{
    (void)state;
    lk_device_params params = LK_DEVICE_PARAMS_INIT;
    lk_device *device;
    params.name = "cuda";
    for (int attempt = 0; attempt < 2; attempt++) {
        expect_error(lk_device_open(&params, &device), LK_ERR_DEVICE,
                     "there is no CUDA device to use: ");
        assert_null(device);
    }
}

static void the_cpu_does_not_stand_in(void **state)
{
    (void)state;
    lk_cuda_queue queue = LK_CUDA_QUEUE_INIT;
    int32_t length = 1, tiled = 0;
    size_t size;
    expect_ok(lk_device_open(NULL, &queue.device));
    expect_error(lk_cuda_workspace_size(queue.device, 1, 1, &size), LK_ERR_ARGUMENT, "device");
    expect_error(lk_cuda_beam_tile_lengths(&queue, &length, 1, 1, &tiled), LK_ERR_ARGUMENT,
                 "device");
    assert_int_equal(tiled, 0);
    lk_device_close(queue.device);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(opening_says_what_is_missing),
        cmocka_unit_test(the_cpu_does_not_stand_in),
    };
    return setenv("CUDA_VISIBLE_DEVICES", "", 1) || cmocka_run_group_tests(tests, NULL, NULL);
}
