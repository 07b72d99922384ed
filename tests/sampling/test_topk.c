/* Guarded top-k against the reference's ranking. */
#include "inputs.h"
#include "outputs.h"

#include <math.h>

static void check_row(const char *where, const lk_topk_output *got, size_t row, const ref_row *want)
{
    size_t count = 0;
    for (size_t i = 0, next = 0, at = row * got->k; i < got->k; i++, next++, at++) {
        while (next < want->ranked_count && want->ranked[next].masked)
            next++;
        const ref_token none = {.id = -1, .score = -INFINITY};
        const ref_token *token = next < want->ranked_count ? &want->ranked[next] : &none;
        count += token != &none;
        CHECK(!got->ids || got->ids[at] == token->id, "%s, row %zu: id %zu is %d, want %d", where,
              row, i, got->ids[at], token->id);
        if (got->values)
            assert_memory_equal(&got->values[at], &token->score, sizeof(float));
        if (got->best_allowed && i == 0)
            assert_int_equal(got->best_allowed[row], token->id);
    }
    if (got->counts)
        assert_int_equal(got->counts[row], count);
    if (got->flags)
        assert_int_equal(got->flags[row], want->flags);
    CHECK(!got->best_raw || got->best_raw[row] == want->best_raw,
          "%s, row %zu: best_raw %d, want %d", where, row, got->best_raw[row], want->best_raw);
}

static void topk_case(uint64_t *random)
{
    ref_row want[6];
    const lk_logits logits = random_logits(random, COUNT(want));
    const size_t k =
        one_in(random, 2) ? 16 : 1 + random_below(random, one_in(random, 4) ? LK_MAX_TOP : 40);
    for (size_t row = 0; row < logits.rows; row++)
        want[row] = ref_rank(&logits, row, NULL);
    for (size_t i = 0; i < engine_count; i++) {
        lk_topk_output out = topk_output(logits.rows, k);
        if (one_in(random, 3))
            drop_some_arrays(random, &out);
        CHECK_OK(lk_topk(engines[i].sampler, &logits, &out));
        for (size_t row = 0; row < logits.rows; row++)
            check_row(engines[i].name, &out, row, &want[row]);
    }
    for (size_t row = 0; row < logits.rows; row++)
        ref_free(&want[row]);
}

static void topk_matches_the_reference(void **state)
{
    (void)state;
    run_cases(__func__, effort(400, 15000), topk_case);
}

static void topk_gives_the_specified_example(void **state)
{
    (void)state;
    lk_logits logits = single_row((const float[]){2, NAN, 5, 2, -INFINITY}, 5);
    uint32_t *mask = scratch(1, sizeof *mask);
    lk_mask_from_ids(mask, 5, (const int32_t[]){-1, 2, 5, 32, 2, INT32_MAX}, 6);
    assert_int_equal(*mask, 1 << 2);
    logits.masks = mask;
    logits.mask_mode = LK_MASK_BAN;
    const lk_topk_output out = topk_output(1, 3);
    CHECK_OK(lk_topk(engines[0].sampler, &logits, &out));
    assert_memory_equal(out.ids, ((const int32_t[]){0, 3, -1}), 3 * sizeof(int32_t));
    assert_int_equal(out.best_allowed[0], 0);
    assert_int_equal(out.best_raw[0], 2);
    assert_int_equal(out.flags[0], LK_FLAG_NAN);
}

static void a_bad_topk_row_fails_alone(void **state)
{
    (void)state;
    lk_logits logits = single_row((const float[]){1, 2, 1, 2, 1, 2}, 9);
    logits.rows = 3;
    logits.candidates = 2;
    logits.ids = (const int32_t[]){4, 4, 8, 3, 0, 1};
    logits.masks = (const uint32_t[]){0};
    logits.mask_modes = (const lk_mask_mode[]){LK_MASK_BAN, LK_MASK_BAN, (lk_mask_mode)3};
    for (size_t i = 0; i < engine_count; i++) {
        const lk_topk_output out = topk_output(3, 1);
        assert_int_equal(lk_topk(engines[i].sampler, &logits, &out), LK_ERR_ARGUMENT);
        assert_memory_equal(out.ids, ((const int32_t[]){-1, 3, -1}), 3 * sizeof(int32_t));
        assert_memory_equal(out.best_allowed, out.ids, 3 * sizeof(int32_t));
        assert_memory_equal(out.counts, ((const uint32_t[]){0, 1, 0}), 3 * sizeof(uint32_t));
    }
}

int run_topk_tests(void)
{
    const struct CMUnitTest topk[] = {
        TEST(topk_gives_the_specified_example),
        TEST(topk_matches_the_reference),
        TEST(a_bad_topk_row_fails_alone),
    };
    return cmocka_run_group_tests(topk, NULL, NULL);
}
