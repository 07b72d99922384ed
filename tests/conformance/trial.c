#include "trial.h"

/* Kept apart from the clean-up, so that no local variable lives across the jump. */
static verdict attempt(trial *t, family_fn *check)
{
    if (setjmp(t->end))
        return FAILED;
    check(t);
    return PASSED;
}

verdict trial_run(trial *t, family_fn *check)
{
    const verdict result = attempt(t, check);
    lk_results_destroy(t->results);
    lk_decoder_destroy(t->decoder);
    lk_model_destroy(t->model);
    lk_gate_up_destroy(t->gate_up);
    lk_arena_clear(&t->arena);
    for (size_t i = 0; i < t->block_count; i++)
        free(t->blocks[i]);
    free(t->blocks);
    return result;
}

void trial_fail(trial *t)
{
    longjmp(t->end, 1);
}

void require_near(trial *t, const char *what, size_t index, double got, double want, double bound)
{
    REQUIRE(t, fabs(got - want) <= bound, "%s[%zu] is %.9g; want %.9g within %g", what, index, got,
            want, bound);
}

void *trial_alloc(trial *t, size_t count, size_t size)
{
    REQUIRE_OK(t, lk_reserve(&t->blocks, &t->block_capacity, t->block_count + 1, sizeof(void *)));
    void *memory = lk_alloc(count, size);
    if (!memory)
        trial_fail(t);
    return t->blocks[t->block_count++] = memory;
}
