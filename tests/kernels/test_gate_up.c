/* The public gate/up product, against float64. */
#include "base/memory.h"
#include "kernels/exact.h"
#include "support/check.h"
#include "support/guard.h"
#include "support/weights.h"

#include <logitkit/gate_up.h>

static void run_once(lk_device *device, const lk_gate_up_params *params, const float *x,
                     size_t count, float *y)
{
    lk_gate_up *gate_up;
    expect_ok(lk_gate_up_create(device, params, &gate_up));
    expect_ok(lk_gate_up_run(gate_up, x, count, y));
    lk_gate_up_destroy(gate_up);
}

typedef struct problem {
    lk_gate_up_params params;
    size_t size;
    uint8_t *weights; /* gate, then up, at an odd address */
    float *x, *y;
} problem;

static problem random_problem(uint64_t *state, lk_type type, size_t rows, size_t columns)
{
    problem p = {.params = LK_GATE_UP_PARAMS_INIT, .size = rows * lk_row_size(type, columns)};
    p.weights = guarded_alloc(2 * p.size + 2);
    random_weights(state, type, 0, p.weights + 1, 2 * p.size);
    p.params.gate = p.weights + 1;
    p.params.up = p.weights + 1 + p.size;
    p.params.type = type;
    p.params.rows = rows;
    p.params.columns = columns;
    p.x = must_alloc(LK_MAX_INPUTS * columns, sizeof(float));
    p.y = must_alloc(LK_MAX_INPUTS * rows, sizeof(float));
    for (size_t i = 0; i < LK_MAX_INPUTS * columns; i++)
        p.x[i] = random_normal(state);
    return p;
}

static void free_problem(const problem *p)
{
    guarded_free(p->weights, 2 * p->size + 2);
    free(p->x);
    free(p->y);
}

static bounded row_dot(const problem *p, const void *matrix, size_t row, const float *x)
{
    const size_t columns = p->params.columns;
    float *w = must_alloc(columns, sizeof *w);
    lk_dequantize(p->params.type, (const char *)matrix + row * lk_row_size(p->params.type, columns),
                  columns, w);
    const bounded product = exact_dot(w, x, columns, p->params.precision);
    free(w);
    return product;
}

static double exact_activation(lk_activation kind, double g)
{
    if (kind == LK_ACTIVATION_GELU)
        return g / 2 * (1 + tanh(sqrt(2 / M_PI) * (g + 0.044715 * g * g * g)));
    return kind == LK_ACTIVATION_SILU ? g / (1 + exp(-g)) : fmax(g, 0);
}

static void run_alone(const problem *p, size_t count)
{
    lk_device *device = getenv("LK_DEVICE") ? open_tested(NULL, 1) : NULL;
    run_once(device, &p->params, p->x, count, p->y);
    lk_device_close(device);
}

/* Returns the RMS error, relative to the RMS of the results. */
static double check_against_float64(const problem *p, size_t count)
{
    const lk_gate_up_params *params = &p->params;
    double errors = 0, results = 0;
    run_alone(p, count);
    for (size_t i = 0; i < count * params->rows; i++) {
        const float *x = p->x + i / params->rows * params->columns;
        const bounded gate = row_dot(p, params->gate, i % params->rows, x);
        const bounded up = row_dot(p, params->up, i % params->rows, x);
        const double act = exact_activation(params->activation, gate.value);
        double want = act * up.value * params->alpha;
        /* No activation is steeper than 1.13. */
        const double bound =
            2e-6 * fabs(want) +
            fabsf(params->alpha) *
                (1.13 * gate.bound * (fabs(up.value) + up.bound) + fabs(act) * up.bound);
        if (params->clamp > 0 && params->activation == LK_ACTIVATION_SILU)
            want = fmax(fmin(want, params->clamp), -params->clamp);
        expect_near(p->y[i], want, bound);
        errors += (p->y[i] - want) * (p->y[i] - want);
        results += want * want;
    }
    return sqrt(errors / results);
}

static void meets_its_error_bounds(void **unused)
{
    (void)unused;
    uint64_t state = 1;
    for (size_t trial = 0; trial < 12 * LK_COUNT(all_types); trial++) {
        const size_t rows = 1 + random_below(&state, 70), columns = 1 + random_below(&state, 800);
        problem p = random_problem(&state, all_types[trial % LK_COUNT(all_types)], rows, columns);
        p.params.activation = (lk_activation)random_below(&state, 3);
        p.params.precision = trial % 2 ? LK_PRECISION_F32 : LK_PRECISION_FAST;
        p.params.alpha = random_normal(&state);
        p.params.clamp = random_normal(&state);
        (void)check_against_float64(&p, 1 + random_below(&state, 12));
        free_problem(&p);
    }
}

static void fast_is_within_one_percent(void **unused)
{
    (void)unused;
    uint64_t state = 2;
    problem p = random_problem(&state, LK_TYPE_Q4_K, 256, 2048);
    p.params.precision = LK_PRECISION_FAST;
    const double error = check_against_float64(&p, 8);
    print_message("relative RMS error of y: %.2f%%\n", 100 * error);
    expect_near(error, 0, 0.01);
    free_problem(&p);
}

static void bits_depend_on_nothing_but_the_input(void **unused)
{
    (void)unused;
    enum { ROWS = 75, COLUMNS = 301 };
    uint64_t state = 3;
    problem p = random_problem(&state, LK_TYPE_Q4_K, ROWS, COLUMNS);
    float *y = must_alloc(LK_MAX_INPUTS * ROWS, sizeof *y);
    for (lk_precision precision = LK_PRECISION_F32; precision <= LK_PRECISION_FAST; precision++) {
        p.params.precision = precision;
        lk_device *alone = open_tested(NULL, 1);
        for (size_t i = 0; i < LK_MAX_INPUTS; i++)
            run_once(alone, &p.params, p.x + i * COLUMNS, 1, p.y + i * ROWS);
        lk_device_close(alone);
        for (size_t level = 0; lk_isa_name(level); level++) {
            for (size_t threads = 1; threads <= 5; threads += 2) {
                lk_device *device = open_tested(lk_isa_name(level), threads);
                for (size_t count = 1; count <= LK_MAX_INPUTS; count += level ? 1 : 21) {
                    const size_t first = LK_MAX_INPUTS - count;
                    run_once(device, &p.params, p.x + first * COLUMNS, count, y);
                    assert_memory_equal(y, p.y + first * ROWS, count * ROWS * sizeof *y);
                }
                lk_device_close(device);
            }
        }
    }
    free(y);
    free_problem(&p);
}

/* CUDA's kernel for a single input holds up to 16,384 columns in registers. */
static void a_long_input_has_the_same_bits_alone(void **unused)
{
    (void)unused;
    enum { ROWS = 20 };
    uint64_t state = 4;
    for (size_t columns = 16380; columns <= 16388; columns += 8) {
        problem p = random_problem(&state, LK_TYPE_Q4_K, ROWS, columns);
        float alone[ROWS];
        p.params.precision = LK_PRECISION_FAST;
        run_alone(&p, 1);
        memcpy(alone, p.y, sizeof alone);
        (void)check_against_float64(&p, 2);
        assert_memory_equal(alone, p.y, sizeof alone);
        free_problem(&p);
    }
}

/* With equal gate and up rows and ReLU, y is the square of the product. */
static void expect_dot(lk_type type, const void *row, const float *x, size_t columns, double want)
{
    lk_gate_up_params params = LK_GATE_UP_PARAMS_INIT;
    params.gate = params.up = row;
    params.rows = 1;
    params.columns = columns;
    params.type = type;
    params.activation = LK_ACTIVATION_RELU;
    for (size_t level = 0; lk_isa_name(level); level++) {
        lk_device *device = open_tested(lk_isa_name(level), 1);
        for (params.precision = LK_PRECISION_F32; params.precision <= LK_PRECISION_FAST;
             params.precision++) {
            float y;
            run_once(device, &params, x, 1, &y);
            expect_near(sqrtf(y), want, 1e-6 * want);
        }
        lk_device_close(device);
    }
}

static void sums_may_pass_the_range_of_f16(void **unused)
{
    (void)unused;
    float x[256];
    uint8_t block[144];
    for (size_t i = 0; i < 256; i++)
        x[i] = 3000;
    put_float(LK_TYPE_F16, block, 0, 1.0f / 256);
    put_float(LK_TYPE_F16, block, 1, 1.0f / 256);
    memset(block + 4, 0x01, 8); /* all scales and mins are 1 */
    memset(block + 12, 0x11, 4);
    memset(block + 16, 0x22, 128);
    expect_dot(LK_TYPE_Q4_K, block, x, 256, 3000);

    const float inputs[] = {200, 200};
    for (size_t t = 0; t < 3; t++) {
        put_float(all_types[t], block, 0, 170);
        put_float(all_types[t], block, 1, 170);
        expect_dot(all_types[t], block, inputs, 2, 68000);
    }
    put_float(LK_TYPE_F16, block, 0, 2);
    block[2] = block[3] = 85;
    expect_dot(LK_TYPE_Q8_0, block, inputs, 2, 68000);
}

static void inputs_may_have_any_magnitude(void **unused)
{
    (void)unused;
    static const float factors[] = {1e-15f, 1e-6f, 1, 1e5f, 1e15f};
    enum { COLUMNS = 700 };
    uint64_t state = 6;
    for (size_t t = 0; t < LK_COUNT(all_types); t++) {
        problem p = random_problem(&state, all_types[t], 20, COLUMNS);
        p.params.precision = LK_PRECISION_FAST;
        for (size_t i = 0; i < LK_COUNT(factors) * COLUMNS; i++)
            p.x[i] *= factors[i / COLUMNS] * (i % 311 ? 1 : 1e3f);
        (void)check_against_float64(&p, LK_COUNT(factors));
        free_problem(&p);
    }
}

static void a_nan_spoils_only_its_own_input(void **unused)
{
    (void)unused;
    uint64_t state = 4;
    problem p = random_problem(&state, LK_TYPE_Q4_K, 5, 300);
    p.x[300 + 77] = NAN;
    run_alone(&p, 3);
    for (size_t i = 0; i < 15; i++)
        assert_int_equal(isnan(p.y[i]) != 0, i / 5 == 1);
    free_problem(&p);
}

static void refuses_bad_arguments(void **unused)
{
    (void)unused;
    uint64_t state = 5;
    problem p = random_problem(&state, LK_TYPE_Q4_K, 1, 1);
    lk_gate_up *gate_up;
#define REFUSES(field, value, status)                                                \
    do {                                                                             \
        lk_gate_up_params bad = p.params;                                            \
        bad.field = value;                                                           \
        expect_error(lk_gate_up_create(NULL, &bad, &gate_up), status, #field " is"); \
        assert_null(gate_up);                                                        \
    } while (0)
    REFUSES(size, 0, LK_ERR_ARGUMENT);
    REFUSES(up, NULL, LK_ERR_ARGUMENT);
    REFUSES(rows, 0, LK_ERR_ARGUMENT);
    REFUSES(columns, LK_MAX_EXTENT + 1, LK_ERR_ARGUMENT);
    REFUSES(type, (lk_type)3, LK_ERR_UNSUPPORTED);
    REFUSES(activation, (lk_activation)9, LK_ERR_ARGUMENT);
    REFUSES(precision, (lk_precision)9, LK_ERR_ARGUMENT);
    REFUSES(alpha, NAN, LK_ERR_ARGUMENT);
    REFUSES(clamp, NAN, LK_ERR_ARGUMENT);
    REFUSES(max_inputs, LK_MAX_INPUTS + 1, LK_ERR_ARGUMENT);
    expect_ok(lk_gate_up_create(NULL, &p.params, &gate_up));
    expect_error(lk_gate_up_run(gate_up, p.x, 0, p.y), LK_ERR_ARGUMENT, "count is 0");
    expect_error(lk_gate_up_run(gate_up, p.x, 65, p.y), LK_ERR_ARGUMENT, "expected 1 to 64");
    lk_gate_up_destroy(gate_up);
    free_problem(&p);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(meets_its_error_bounds),
        cmocka_unit_test(fast_is_within_one_percent),
        cmocka_unit_test(bits_depend_on_nothing_but_the_input),
        cmocka_unit_test(a_long_input_has_the_same_bits_alone),
        cmocka_unit_test(sums_may_pass_the_range_of_f16),
        cmocka_unit_test(inputs_may_have_any_magnitude),
        cmocka_unit_test(a_nan_spoils_only_its_own_input),
        cmocka_unit_test(refuses_bad_arguments),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
