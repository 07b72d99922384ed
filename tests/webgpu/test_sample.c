/* An engine's sampling against the CPU's. */
#include "gpu.h"

#include "rules/row.h"

#include <math.h>

static size_t rows_compared, large_rows_compared;

static size_t words_of(const lk_sequences *list)
{
    size_t words = list->count;
    for (size_t i = 0; i < list->count; i++)
        words += list->lengths[i];
    return words;
}

/* Gives each history room for the steps. Returns the capacity that the rows need. */
static size_t make_room(lk_sample_params *params, size_t rows, size_t steps)
{
    size_t capacity = 0;
    for (lk_sample_params *p = params; p < params + rows; p++) {
        int32_t *history = scratch(p->history_count + steps, sizeof *history);
        for (size_t i = 0; i < p->history_count; i++)
            history[i] = p->history[i];
        p->history = history;
        const size_t words = p->eos_count + words_of(&p->biased) + p->biased.count +
                             words_of(&p->banned) +
                             (lk_reads_history(p) ? p->history_count + steps : 0);
        capacity = words > capacity ? words : capacity;
    }
    return capacity;
}

static void check_logprobs(const float *got, const float *want, size_t count)
{
    for (size_t i = 0; got && i < count; i++)
        CHECK(got[i] == want[i] || fabs((double)got[i] - want[i]) <= 2 * logprob_bound(want[i]),
              "log-probability %zu is %.9g, want %.9g", i, got[i], want[i]);
}

static void check_step(const lk_logits *logits, lk_sample_output got, const lk_sample_output *want)
{
    void *const arrays[] = {got.tokens,   got.statuses, got.flags,
                            got.logprobs, got.top_ids,  got.top_logprobs};
    for (size_t i = 0; i < COUNT(arrays); i++)
        copy_from_twin(arrays[i]);
    check_logprobs(got.logprobs, want->logprobs, logits->rows);
    check_logprobs(got.top_logprobs, want->top_logprobs, logits->rows * got.top_count);
    got.logprobs = got.top_logprobs = NULL;
    for (size_t row = 0; row < logits->rows; row++)
        check_same_bits("webgpu", &got, row, want, row);
}

/* Takes that many steps on the same logits. Only the first and the last are read. */
static void check_steps(const lk_logits *logits, lk_sample_params *params, lk_sample_output got,
                        size_t steps)
{
    got.seeds = NULL;
    got.uniforms = NULL;
    got.kept_counts = NULL;
    got.kept_ids = NULL;
    got.kept_probs = NULL;
    const lk_sample_output want = output_like(&got, logits->rows);
    const lk_webgpu_logits on_gpu = logits_twin(logits);
    const lk_webgpu_sample_output output = {
        sizeof output,      twin(got.tokens), twin(got.statuses), twin(got.flags),
        twin(got.logprobs), got.top_count,    twin(got.top_ids),  twin(got.top_logprobs)};
    lk_webgpu_work *work;
    CHECK_OK(lk_webgpu_sample_work(gpu, &on_gpu, make_room(params, logits->rows, steps), &output,
                                   &work));
    for (size_t row = 0; row < logits->rows; row++)
        CHECK_OK(lk_webgpu_sample_set(work, row, &params[row]));

    for (size_t step = 0; step < steps; step++) {
        record(work);
        (void)lk_sample_batch(cpu_sampler, logits, params, logits->rows, &want);
        if (step + 1 == steps)
            lk_webgpu_work_destroy(work); /* before its runs are submitted */
        if (!step || step + 1 == steps)
            check_step(logits, got, &want);
        for (size_t row = 0; row < logits->rows; row++) {
            if (want.tokens[row] >= 0) {
                ((int32_t *)params[row].history)[params[row].history_count++] = want.tokens[row];
                params[row].position++;
            }
        }
    }
    rows_compared += logits->rows;
    large_rows_compared += logits->vocab >= 32000 ? logits->rows : 0;
}

static void random_case(uint64_t *random)
{
    const lk_logits logits = dense_logits(random, 40);
    check_steps(&logits, random_params(random, &logits), random_output(random, &logits),
                one_in(random, 4) ? 4 : 1);
}

static void random_rows_get_the_tokens_of_the_cpu(void **state)
{
    (void)state;
    run_cases(__func__, effort(40, 560), random_case);
    print_message("%zu rows agree with the CPU, %zu of them with 32,000 logits or more\n",
                  rows_compared, large_rows_compared);
    assert_true(!runs_every_case() || rows_compared >= effort(200, 10000));
}

/* Filters keep more tokens than a list holds, of a bell that is wide, narrow, coarse or flat. */
static void crowded_case(uint64_t *random)
{
    enum { ROWS = 4 };
    static const float steps[ROWS] = {0.004F, 1e-5F, 1, 0};
    const size_t vocab = current_case() % 8 ? 9000 + random_below(random, 150000) : LK_MAX_VOCAB;
    float *values = scratch(ROWS * vocab, sizeof *values);
    lk_sample_params *params = scratch(ROWS, sizeof *params);
    for (size_t row = 0; row < ROWS; row++) {
        const size_t levels = steps[row] < 1 ? 1000 : 3;
        for (size_t id = 0; id < vocab; id++)
            values[row * vocab + id] =
                steps[row] * (float)(random_below(random, levels) + random_below(random, levels));
        params[row] = (lk_sample_params)LK_SAMPLE_PARAMS_INIT;
        params[row].seed = random_bits(random) >> 1;
        vary_params(random, vocab, &params[row]);
    }
    lk_logits logits = single_row(values, vocab);
    logits.rows = ROWS;
    check_steps(&logits, params, full_output(ROWS, current_case() % 2 * 300, 0), 1);
}

static void crowded_rows_are_cut_as_on_the_cpu(void **state)
{
    (void)state;
    run_cases(__func__, effort(3, 100), crowded_case);
}

/* Each setting that takes the buckets, or whose ties do, on rows that are hard on their splitters:
 * a bell, a bell in a few levels, a few tokens over a level floor, and a plateau of adjacent ids.
 */
static void bucket_case(uint64_t *random)
{
    enum { KINDS = 4, SETTINGS = 8, ROWS = KINDS * SETTINGS };
    const size_t vocab = 4097 + random_below(random, current_case() % 4 == 3 ? 200000 : 20000);
    float *values = scratch(ROWS * vocab, sizeof *values);
    lk_sample_params *params = scratch(ROWS, sizeof *params);
    for (size_t row = 0; row < ROWS; row++) {
        const size_t plateau = random_below(random, vocab), setting = row / KINDS;
        for (size_t id = 0; id < vocab; id++) {
            const float x = random_normal(random);
            const float kinds[KINDS] = {x, roundf(2 * x), id % 1999 == 7 ? x : -1e9F,
                                        id - plateau < 700 ? 12 : x};
            values[row * vocab + id] = kinds[row % KINDS];
        }
        lk_sample_params *p = &params[row];
        *p = (lk_sample_params)LK_SAMPLE_PARAMS_INIT;
        p->seed = random_bits(random) >> 1;
        p->temperature = setting == 7 ? 0 : PICK(random, 0.7F, 1, 3);
        p->top_k = setting < 2 ? (int32_t)PICK(random, 50, 129, 300, 3000, 100000) : 0;
        p->top_k_exact = setting == 1;
        p->top_p = setting % 2 ? 1 : PICK(random, 0.3F, 0.9F, 0.999F);
        p->min_p = setting == 3 || setting == 4 ? PICK(random, 0.001F, 0.1F) : 0;
        p->typical_p = setting == 5 || setting == 6 ? PICK(random, 0.2F, 0.9F) : 1;
        p->min_keep = (int32_t)PICK(random, 1, 1, 1, 2000);
        p->draw = one_in(random, 2) ? LK_DRAW_STABLE : LK_DRAW_PHILOX;
        p->order = one_in(random, 2) ? LK_ORDER_ID : LK_ORDER_RANK;
    }
    lk_logits logits = single_row(values, vocab);
    logits.rows = ROWS;
    check_steps(&logits, params, full_output(ROWS, 0, 0), 1);
}

static void buckets_change_no_token(void **state)
{
    (void)state;
    run_cases(__func__, effort(2, 40), bucket_case);
}

int run_sample_tests(void)
{
    const struct CMUnitTest sample[] = {
        TEST(random_rows_get_the_tokens_of_the_cpu),
        TEST(crowded_rows_are_cut_as_on_the_cpu),
        TEST(buckets_change_no_token),
    };
    return cmocka_run_group_tests(sample, NULL, NULL);
}
