/* Usage: test_kernels [CHECK SEED], which replays one trial. */
#include "harness.h"

#include "support/guard.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>

#include <cmocka.h>

typedef struct check {
    const char *name;
    check_fn *function;
    uint64_t first_seed, trials;
} check;

void *buffer(run *r, size_t count, size_t size)
{
    assert_true(r->buffer_count < MAX_BUFFERS);
    r->buffers[r->buffer_count].size = count * size;
    return r->buffers[r->buffer_count++].memory = guarded_alloc(count * size);
}

float *floats(run *r, size_t count, float scale, int wild)
{
    static const float odd[] = {0,       -0.0f,    1e-40f,   -1e-40f,   FLT_MIN,
                                1,       65520,    -5e29f,   -4e29f,    3e38f,
                                FLT_MAX, -FLT_MAX, INFINITY, -INFINITY, NAN};
    float *values = buffer(r, count, sizeof *values);
    const size_t rarity = (size_t)2 << below(r, 9);
    for (size_t i = 0; i < count; i++)
        values[i] = wild && !below(r, rarity) ? odd[below(r, LK_COUNT(odd))]
                                              : scale * random_normal(&r->random);
    return values;
}

void *narrowed(run *r, lk_type type, const float *values, size_t count)
{
    void *array = buffer(r, count, lk_float_size(type));
    for (size_t i = 0; i < count; i++) {
        put_float(type, array, i, values[i]);
        if (type == LK_TYPE_F16 && isinf(values[i])) /* which put_float() would limit */
            ((uint16_t *)array)[i]++;
    }
    return array;
}

void record_words(run *r, const void *words, size_t size)
{
    assert_int_equal(lk_reserve(&r->record, &r->record_capacity, r->record_count + size / 4, 4),
                     LK_OK);
    memcpy(r->record + r->record_count, words, size);
    r->record_count += size / 4;
}

void record_floats(run *r, const float *values, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        const float value = isnan(values[i]) ? NAN : values[i] + 0.0f;
        record_words(r, &value, sizeof value);
    }
}

static void perform(run *r, const check *c, uint64_t seed)
{
    r->random = seed;
    r->record_count = 0;
    c->function(r);
    for (; r->buffer_count; r->buffer_count--)
        guarded_free(r->buffers[r->buffer_count - 1].memory, r->buffers[r->buffer_count - 1].size);
    assert_true(r->record_count > 0);
}

static void compare(const run *got, const run *want, const check *c, uint64_t seed)
{
    assert_int_equal(got->record_count, want->record_count);
    for (size_t i = 0; i < want->record_count; i++)
        if (got->record[i] != want->record[i])
            fail_msg("%s, word %zu: got %08x (%a), want %08x (%a). Replay: test_kernels %s %llu",
                     got->kernels->isa, i, got->record[i], lk_bits_float(got->record[i]),
                     want->record[i], lk_bits_float(want->record[i]), c->name,
                     (unsigned long long)seed);
}

static void run_check(void **state)
{
    const check *c = *state;
    run runs[8] = {0};
    size_t levels = 0;
    if (!lk_isa_name(1))
        skip();
    for (const char *isa; (isa = lk_isa_name(levels)); levels++) {
        lk_device_params params = LK_DEVICE_PARAMS_INIT;
        params.isa = isa;
        params.threads = 1;
        assert_int_equal(lk_device_open(&params, &runs[levels].device), LK_OK);
        runs[levels].kernels = ((lk_cpu_device *)runs[levels].device)->kernels;
    }
    for (uint64_t seed = c->first_seed; seed < c->first_seed + c->trials; seed++) {
        for (size_t level = 0; level < levels; level++) {
            perform(&runs[level], c, seed);
            compare(&runs[level], &runs[0], c, seed);
        }
    }
    while (levels--) {
        free(runs[levels].record);
        lk_device_close(runs[levels].device);
    }
}

int main(int argc, char **argv)
{
    static check checks[] = {
        {"stats", check_stats, 0, 800},
        {"load", check_load, 0, 400},
        {"penalize", check_penalize, 0, 400},
        {"fold", check_fold, 0, 100},
        {"mark", check_mark, 0, 100},
        {"weights", check_weights, 0, 1000},
        {"quantize", check_quantize, 0, 300},
        {"matmul", check_matmul, 0, 800},
        {"row", check_row, 0, 100},
        {"activate", check_activate, 0, 200},
        {"to_f16", check_to_f16, 0, 200},
        {"attention", check_attention, 0, 300},
        {"approx_mass", check_approx_mass, 0, 300},
    };
    struct CMUnitTest tests[LK_COUNT(checks)];
    for (size_t i = 0; i < LK_COUNT(checks); i++) {
        if (argc == 3) {
            checks[i].first_seed = strtoull(argv[2], NULL, 10);
            checks[i].trials = 1;
        } else if (getenv("LK_FULL")) {
            checks[i].trials *= 20;
        }
        tests[i] = (struct CMUnitTest){checks[i].name, run_check, NULL, NULL, &checks[i]};
    }
    if (argc == 3)
        cmocka_set_test_filter(argv[1]);
    for (size_t i = 1; lk_isa_name(i); i++)
        printf("checking %s against scalar\n", lk_isa_name(i));
    return cmocka_run_group_tests(tests, NULL, NULL);
}
