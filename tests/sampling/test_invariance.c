/* What must not change a single bit of a row's results. */
#include "inputs.h"
#include "outputs.h"
#include "support/device.h"

#include <fenv.h>

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

#define MAX_ROWS 40

static size_t rows_compared;

static void sample(const engine *e, const lk_logits *logits, const lk_sample_params *params,
                   const lk_sample_output *out)
{
    const lk_status status = lk_sample_batch(e->sampler, logits, params, logits->rows, out);
    CHECK(status == LK_OK || status == LK_ERR_EMPTY, "%s: %s", e->name, lk_last_error());
}

static void shuffle(uint64_t *random, size_t *order, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        const size_t other = random_below(random, i + 1);
        order[i] = i;
        order[i] = order[other];
        order[other] = i;
    }
}

static void placement_case(uint64_t *random)
{
    const lk_logits logits = random_logits(random, MAX_ROWS);
    const lk_sample_params *params = random_params(random, &logits);
    const lk_sample_output want = random_output(random, &logits);
    sample(&engines[0], &logits, params, &want);

    const lk_sample_output bare = LK_SAMPLE_OUTPUT_INIT;
    for (size_t i = 0; i < engine_count; i++) {
        /* Every row in a new place, and then the first few of them once more. */
        size_t order[2 * MAX_ROWS];
        lk_sample_params moved[2 * MAX_ROWS];
        const size_t count = logits.rows + random_below(random, logits.rows / 4 + 1);
        shuffle(random, order, logits.rows);
        for (size_t row = 0; row < count; row++) {
            order[row] = order[row % logits.rows];
            moved[row] = params[order[row]];
        }
        const lk_logits batch = gather_rows(&logits, order, count);
        const lk_sample_output got = output_like(one_in(random, 2) ? &want : &bare, count);
        sample(&engines[i], &batch, moved, &got);
        for (size_t row = 0; row < count; row++)
            check_same_bits(engines[i].name, &got, row, &want, order[row]);
    }
    rows_compared += logits.rows;
}

static void isa_threads_and_batch_position_change_nothing(void **state)
{
    (void)state;
    run_cases(__func__, effort(150, 6000), placement_case);
    print_message("%zu rows agree on %zu engines\n", rows_compared, engine_count);
    assert_true(!runs_every_case() || rows_compared >= effort(2000, 100000));
}

static lk_sampler *cpu_sampler;

/* Only log-probabilities may differ between devices. */
static void device_case(uint64_t *random)
{
    const lk_logits logits = random_logits(random, MAX_ROWS);
    const lk_sample_params *params = random_params(random, &logits);
    lk_sample_output want = random_output(random, &logits);
    want.logprobs = want.top_logprobs = NULL;
    const lk_sample_output got = output_like(&want, logits.rows);
    sample(&(engine){.name = "cpu", .sampler = cpu_sampler}, &logits, params, &want);
    sample(&engines[0], &logits, params, &got);
    for (size_t row = 0; row < logits.rows; row++)
        check_same_bits(engines[0].name, &got, row, &want, row);
    rows_compared += logits.rows;
}

static void the_device_gives_the_tokens_of_the_cpu(void **state)
{
    (void)state;
    if (!getenv("LK_DEVICE"))
        skip();
    rows_compared = 0;
    CHECK_OK(lk_sampler_create(NULL, LK_MAX_VOCAB, &cpu_sampler));
    run_cases(__func__, effort(1000, 60000), device_case);
    lk_sampler_destroy(cpu_sampler);
    print_message("%zu rows agree with the CPU\n", rows_compared);
    assert_true(!runs_every_case() || rows_compared >= effort(10000, 1000000));
}

/* The control bits of the floating-point unit. */
static uint64_t get_controls(void)
{
#if defined(__x86_64__)
    return _mm_getcsr() & 0xFFC0;
#elif defined(__aarch64__)
    uint64_t controls;
    __asm__ volatile("mrs %0, fpcr" : "=r"(controls));
    return controls;
#else
    return (uint64_t)fegetround();
#endif
}

static void flush_subnormals(void)
{
#if defined(__x86_64__)
    _mm_setcsr(_mm_getcsr() | 0x8040); /* FTZ and DAZ */
#elif defined(__aarch64__)
    __asm__ volatile("msr fpcr, %0" : : "r"(get_controls() | 1U << 24));
#endif
}

static void float_mode_case(uint64_t *random)
{
    static const int roundings[] = {FE_TONEAREST, FE_UPWARD, FE_DOWNWARD, FE_TOWARDZERO};
    const lk_logits logits = random_logits(random, 8);
    const lk_sample_params *params = random_params(random, &logits);
    const lk_sample_output want = random_output(random, &logits);
    const lk_sample_output got = output_like(&want, logits.rows);
    lk_topk_output top[2] = {LK_TOPK_OUTPUT_INIT, LK_TOPK_OUTPUT_INIT};
    for (size_t i = 0; i < 2; i++)
        top[i].values = scratch(logits.rows * top[i].k, sizeof(float));
    sample(&engines[0], &logits, params, &want);
    CHECK_OK(lk_topk(engines[0].sampler, &logits, &top[0]));

    const char *isa = lk_isa_name(random_below(random, engine_count / 2));
    const lk_device_params setup = tested_device(isa, 1 + random_below(random, 2));
    const int rounding = roundings[random_below(random, COUNT(roundings))];
    const bool flush = rounding == FE_TONEAREST || one_in(random, 2);

    /* The device is opened in this mode, so that its threads inherit it. Nothing may fail the test
     * before the mode is restored. */
    fenv_t saved;
    fegetenv(&saved);
    fesetround(rounding);
    if (flush)
        flush_subnormals();
    const uint64_t before = get_controls();
    lk_device *device = NULL;
    lk_sampler *sampler = NULL;
    const bool ready =
        !lk_device_open(&setup, &device) && !lk_sampler_create(device, logits.vocab, &sampler);
    if (ready) {
        lk_sample_batch(sampler, &logits, params, logits.rows, &got);
        lk_topk(sampler, &logits, &top[1]);
    }
    const uint64_t after = get_controls();
    fesetenv(&saved);
    lk_sampler_destroy(sampler);
    lk_device_close(device);

    CHECK(ready, "%s", lk_last_error());
    CHECK(after == before, "the caller's floating-point mode was not restored");
    for (size_t row = 0; row < logits.rows; row++)
        check_same_bits(setup.name ? setup.name : isa, &got, row, &want, row);
    assert_memory_equal(top[1].values, top[0].values, logits.rows * top[0].k * sizeof(float));
}

static void the_floating_point_mode_changes_nothing(void **state)
{
    (void)state;
    run_cases(__func__, effort(300, 5000), float_mode_case);
}

int run_invariance_tests(void)
{
    const struct CMUnitTest invariance[] = {
        TEST(isa_threads_and_batch_position_change_nothing),
        TEST(the_device_gives_the_tokens_of_the_cpu),
        TEST(the_floating_point_mode_changes_nothing),
    };
    return cmocka_run_group_tests(invariance, NULL, NULL);
}
