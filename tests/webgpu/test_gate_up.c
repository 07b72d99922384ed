/* An engine's gate/up, against the plain call and against the CPU. */
#include "gpu.h"

#include "support/weights.h"

#include <math.h>

static void check_shape(uint64_t *random, lk_gate_up_params params, size_t count)
{
    const size_t size = params.rows * lk_row_size(params.type, params.columns);
    const size_t outputs = count * params.rows,
                 shift = 5 * lk_row_size(params.type, params.columns);
    uint8_t *weights = scratch(size + shift, 1);
    random_weights(random, params.type, 0, weights, size + shift);
    params.gate = weights;
    params.up = weights + shift;
    params.precision = LK_PRECISION_F32;
    params.max_inputs = (uint32_t)count;
    float *x = scratch((count * params.columns + 3) / 4, 4 * sizeof *x);
    for (size_t i = 0; i < count * params.columns; i++)
        x[i] = random_normal(random);
    float *y = scratch(outputs, sizeof *y), *plain = scratch(outputs, sizeof *y),
          *want = scratch(outputs, sizeof *y);

    lk_gate_up *layer;
    CHECK_OK(lk_gate_up_create(NULL, &params, &layer));
    CHECK_OK(lk_gate_up_run(layer, x, count, want));
    lk_gate_up_destroy(layer);
    lk_webgpu_work *work;
    CHECK_OK(lk_gate_up_create(gpu, &params, &layer));
    CHECK_OK(lk_gate_up_run(layer, x, count, plain));
    CHECK_ERROR(lk_webgpu_gate_up_work(layer, twin(y), count, twin(y), &work), LK_ERR_ARGUMENT,
                "share a buffer");
    CHECK_OK(lk_webgpu_gate_up_work(layer, twin(x), count, twin(y), &work));
    lk_gate_up_destroy(layer); /* the work holds on to the weights */
    record(work);
    lk_webgpu_work_destroy(work);
    copy_from_twin(y);

    check_elements("webgpu", 0, "y", y, plain, outputs, sizeof *y);
    float largest = 0;
    for (size_t i = 0; i < outputs; i++)
        largest = fmaxf(largest, fabsf(want[i]));
    for (size_t i = 0; i < outputs; i++)
        CHECK(fabsf(y[i] - want[i]) <= 1e-4F * (params.clamp > 0 ? 10 : largest),
              "y[%zu] is %.9g, want %.9g", i, y[i], want[i]);
}

static void gate_up_case(uint64_t *random)
{
    lk_gate_up_params params = LK_GATE_UP_PARAMS_INIT;
    params.rows = 20 + random_below(random, 200);
    params.columns = current_case() % 2 ? 1 + random_below(random, 1500) : 768;
    params.activation = (lk_activation)(current_case() % 3);
    params.alpha = PICK(random, 1, -0.5F);
    params.clamp = params.activation == LK_ACTIVATION_SILU ? PICK(random, 0, 0.1F) : 0;
    check_shape(random, params, (size_t)PICK(random, 1, 2, 4, 7, LK_MAX_INPUTS));
}

static void gate_up_gives_the_bits_of_the_plain_call(void **state)
{
    (void)state;
    run_cases(__func__, effort(6, 100), gate_up_case);
}

/* With so many rows, LK_MAX_INPUTS inputs take the GEMM, and fewer than 25 the GEMV. */
static void int8_case(uint64_t *random)
{
    static const lk_type types[] = {LK_TYPE_Q6_K, LK_TYPE_Q5_0, LK_TYPE_Q4_K,
                                    LK_TYPE_Q8_0, LK_TYPE_Q5_K, LK_TYPE_Q4_0};
    lk_gate_up_params params = LK_GATE_UP_PARAMS_INIT;
    params.type = types[current_case() % COUNT(types)];
    params.rows = 3200 + random_below(random, 30);
    params.columns = current_case() % 2 ? 1 + random_below(random, 200) : 1100;
    params.precision = LK_PRECISION_FAST;
    const size_t size = params.rows * lk_row_size(params.type, params.columns);
    const size_t outputs = LK_MAX_INPUTS * params.rows;
    uint8_t *weights = scratch(2, size);
    random_weights(random, params.type, 0, weights, 2 * size);
    params.gate = weights;
    params.up = weights + size;
    float *x = scratch(LK_MAX_INPUTS * params.columns, sizeof *x);
    for (size_t i = 0; i < LK_MAX_INPUTS * params.columns; i++)
        x[i] = random_normal(random);
    float *all = scratch(outputs, sizeof *all), *other = scratch(outputs, sizeof *other);

    lk_gate_up *layer;
    CHECK_OK(lk_gate_up_create(gpu, &params, &layer));
    CHECK_OK(lk_gate_up_run(layer, x, LK_MAX_INPUTS, all));
    for (size_t count = 1; count <= 6; count += 5) {
        CHECK_OK(lk_gate_up_run(layer, x, count, other));
        check_elements("webgpu", 0, "y", other, all, count * params.rows, sizeof *all);
    }
    lk_gate_up_destroy(layer);

    /* The CPU rounds the inputs alike, so it is far nearer than the 0.5% that rounding costs. */
    CHECK_OK(lk_gate_up_create(NULL, &params, &layer));
    CHECK_OK(lk_gate_up_run(layer, x, LK_MAX_INPUTS, other));
    lk_gate_up_destroy(layer);
    double errors = 0, squares = 0;
    for (size_t i = 0; i < outputs; i++) {
        errors += ((double)all[i] - other[i]) * ((double)all[i] - other[i]);
        squares += (double)other[i] * other[i];
    }
    CHECK(sqrt(errors / squares) <= 5e-4, "the RMS error is %g", sqrt(errors / squares));
}

static void int8_has_the_same_bits_in_the_gemm_and_the_gemv(void **state)
{
    (void)state;
    run_cases(__func__, effort(2, 12), int8_case);
}

/* Each matrix is 1 MiB and a few rows past what a binding holds. */
static void large_matrices_are_split(void **state)
{
    (void)state;
    if (!effort(0, 1))
        skip();
    uint64_t random = 1;
    lk_gate_up_params params = LK_GATE_UP_PARAMS_INIT;
    params.type = LK_TYPE_F32;
    params.columns = 1024;
    params.rows = 129 * 256 + 5;
    check_shape(&random, params, 2);
}

int run_gate_up_tests(void)
{
    const struct CMUnitTest gate_up[] = {
        TEST(gate_up_gives_the_bits_of_the_plain_call),
        TEST(int8_has_the_same_bits_in_the_gemm_and_the_gemv),
        TEST(large_matrices_are_split),
    };
    return cmocka_run_group_tests(gate_up, NULL, NULL);
}
