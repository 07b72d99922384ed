/* lk_cuda_sample_batch() against the CPU, in every output. */
#include "sample_call.h"

#include <math.h>
#include <string.h>

/* The arrays of lk_cuda_params, and the fields that they replace. */
#define OVERRIDES(X)                            \
    X(temperatures, temperature)                \
    X(top_ks, top_k)                            \
    X(top_ps, top_p)                            \
    X(min_ps, min_p)                            \
    X(seeds, seed)                              \
    X(positions, position)                      \
    X(streams, stream)                          \
    X(typical_ps, typical_p)                    \
    X(repetition_penalties, repetition_penalty) \
    X(frequency_penalties, frequency_penalty)   \
    X(presence_penalties, presence_penalty)     \
    X(no_repeat_ngrams, no_repeat_ngram)

static void give_overrides(uint64_t *random, call *c)
{
    lk_sample_params *values = scratch(c->logits.rows, sizeof *values);
    for (size_t row = 0; row < c->logits.rows; row++) {
        values[row].repetition_penalty = (float)PICK(random, 1, 1, 1.25, 0.75);
        values[row].frequency_penalty = (float)PICK(random, 0, 0, 0.5);
        values[row].presence_penalty = (float)PICK(random, 0, 0, -0.25);
        values[row].no_repeat_ngram = (int32_t)PICK(random, 0, 0, 1, 2);
        vary_for_gpu(random, c->logits.vocab, &values[row]);
    }
#define OVERRIDE(array, field)  \
    if (!one_in(random, 3))     \
        c->params.array = twin( \
            override_field(c, offsetof(lk_sample_params, field), sizeof values->field, values));
    OVERRIDES(OVERRIDE)
}

/* In float64, and so to the specification's own bound. */
static void check_with_reference(const call *c, size_t row)
{
    if (lk_sample_params_check(&c->host.params[row]) != LK_OK)
        return; /* a position from an array can be past MT19937's limit */
    ref_row want = ref_sample(&c->host.logits, row, &c->host.params[row]);
    check_reference(describe_row(c, row), &c->got, row, &want);
    ref_free(&want);
}

static void rows_case(uint64_t *random)
{
    call c;
    prepare_random_call(random, &c, 0);
    give_rows(&c, c.host.params);
    enqueue_call(&c);
    check_call(&c);
    check_with_reference(&c, random_below(random, c.logits.rows));
}

static void sampling_with_a_struct_for_each_row(void **state)
{
    (void)state;
    run_cases(__func__, gpu_effort(SMALL_SHAPES, 4 * SHAPES, 100 * SHAPES), rows_case);
}

static void overrides_case(uint64_t *random)
{
    call c;
    prepare_random_call(random, &c, 0);
    if (one_in(random, 4))
        give_rows(&c, c.host.params);
    else
        give_shared(&c, c.host.params[0]);
    if (c.params.rows || !one_in(random, 3))
        give_overrides(random, &c);
    enqueue_call(&c);
    check_call(&c);
}

static void sampling_with_a_shared_struct_and_arrays(void **state)
{
    (void)state;
    run_cases(__func__, gpu_effort(3, 2 * SHAPES, 50 * SHAPES), overrides_case);
}

static void defaults_case(uint64_t *random)
{
    call c;
    prepare_random_call(random, &c, 0);
    const lk_sample_params *values = scratch_copy(c.host.params, c.logits.rows, sizeof *values);
    give_shared(&c, (lk_sample_params)LK_SAMPLE_PARAMS_INIT);
    c.params.shared = NULL;
    c.params.seeds =
        twin(override_field(&c, offsetof(lk_sample_params, seed), sizeof(uint64_t), values));
    enqueue_call(&c);
    check_call(&c);
}

static void sampling_with_seeds_alone(void **state)
{
    (void)state;
    run_cases(__func__, gpu_effort(1, SMALL_SHAPES, 5 * SHAPES), defaults_case);
}

static void check_f32_rows(const float *values, size_t rows, size_t vocab, lk_sample_params *params,
                           const lk_sample_output *wanted)
{
    const lk_logits logits = {sizeof logits, values, rows, vocab, .type = LK_TYPE_F32};
    call c;
    prepare_call(&c, (batch){logits, params}, output_like(wanted, rows), 0);
    give_rows(&c, params);
    enqueue_call(&c);
    check_call(&c);
}

/* ---- Close calls ---- */

static int32_t token_on_cpu(const float *row, size_t vocab, const lk_sample_params *p)
{
    int32_t token;
    CHECK_OK(lk_sample(cpu_sampler, row, vocab, p, &token));
    return token;
}

/* The two differ in one float, and in their tokens. Moves them together until they are neighbours,
 * and returns whether they could be. */
static bool close_in(const float *row, size_t vocab, lk_sample_params pair[2], size_t offset)
{
    float *low = (float *)((char *)&pair[0] + offset), *high = (float *)((char *)&pair[1] + offset);
    const int32_t token = token_on_cpu(row, vocab, &pair[0]);
    if (token_on_cpu(row, vocab, &pair[1]) == token)
        return false;
    while (nextafterf(*low, *high) != *high) {
        const float before = *low;
        *low += (*high - *low) / 2;
        if (token_on_cpu(row, vocab, &pair[0]) != token) {
            *high = *low;
            *low = before;
        }
    }
    return true;
}

/* The kernels try estimates first, which must not decide these rows. In a flat row, top-p keeps
 * more tokens than a list holds. */
static void close_case(uint64_t *random)
{
    const size_t vocab = 2049 + random_below(random, is_small_run() ? 18000 : 138000);
    const size_t rows = is_small_run() ? 6 : 2 * random_between(random, 3, 40);
    const float origin = (float)PICK(random, 0, 20, -100, 1000);
    static const size_t heads[] = {100, 0, 1000};
    float *values = scratch(rows * vocab, sizeof *values);
    for (size_t id = 0; id < vocab; id++)
        values[id] = origin + (float)random_below(random, 4000) / 1000;
    for (size_t rank = 1; rank <= heads[current_case() % COUNT(heads)]; rank++)
        values[random_below(random, vocab)] = origin + 18 - 1.5F * logf((float)rank);
    for (size_t row = 1; row < rows; row++)
        memcpy(values + row * vocab, values, vocab * sizeof *values);

    static const size_t offsets[] = {offsetof(lk_sample_params, temperature),
                                     offsetof(lk_sample_params, top_p),
                                     offsetof(lk_sample_params, min_p)};
    static const float ranges[][2] = {{0.6F, 1.6F}, {0.6F, 0.97F}, {0.0005F, 0.1F}};
    lk_sample_params *params = scratch(rows, sizeof *params);
    for (size_t row = 0; row < rows;) {
        const size_t field = row / 2 % COUNT(offsets);
        const uint64_t seed = random_bits(random) >> 1;
        const float top_p = field == 0 ? PICK(random, 1, 0.9F) : 1;
        const int32_t top_k = field == 1 ? (int32_t)PICK(random, 0, 0, 200, 1000, 3000) : 0;
        for (size_t side = 0; side < 2; side++) {
            params[row + side] = (lk_sample_params)LK_SAMPLE_PARAMS_INIT;
            params[row + side].top_p = top_p;
            params[row + side].top_k = top_k;
            params[row + side].seed = seed;
            memcpy((char *)&params[row + side] + offsets[field], &ranges[field][side],
                   sizeof(float));
        }
        if (!close_in(values, vocab, params + row, offsets[field]))
            continue;
        if (field == 1 && one_in(random, 2)) { /* the cutoff is clear, and its one token decides */
            params[row].top_p -= 4e-5F;
            params[row + 1].top_p += 4e-5F;
        }
        row += 2;
    }

    const lk_sample_output bare = LK_SAMPLE_OUTPUT_INIT;
    check_f32_rows(values, rows, vocab, params, &bare);
}

static void close_calls_fall_as_on_the_cpu(void **state)
{
    (void)state;
    run_cases(__func__, gpu_effort(3, 30, 200), close_case);
}

/* ---- Rows that keep many tokens ---- */

/* Normal scores, in turn wide, so narrow that the bracket needs a second round, capped, coarse, or
 * wholly flat. Some have a few tokens above it. */
static void fill_flat_row(uint64_t *random, size_t kind, float *row, size_t vocab)
{
    static const struct {
        float step, cap;
        size_t levels;
    } kinds[] = {{0.004F, 99, 1000}, {1e-5F, 99, 1000}, {0.004F, 8, 1000}, {1, 3, 3}, {0, 99, 1}};
    kind %= COUNT(kinds);
    const float origin = PICK(random, 0, -6, 1000);
    for (size_t id = 0; id < vocab; id++) {
        size_t level = 0;
        for (int i = 0; i < 3; i++)
            level += random_below(random, kinds[kind].levels);
        row[id] = origin + fminf((float)level * kinds[kind].step, kinds[kind].cap);
    }
    if (one_in(random, 3))
        for (size_t id = random_below(random, 9000); id < vocab; id += 9000)
            row[id] = origin + 13;
}

/* Filters keep more tokens than a list holds. Their count shows an off-by-one cutoff. */
static void flat_case(uint64_t *random)
{
    const size_t vocab = random_between(random, 9000, is_small_run() ? 20000 : 270000);
    const size_t rows = is_small_run() ? 5 : (size_t)PICK(random, 5, 10, 10, 40);
    float *values = scratch(rows * vocab, sizeof *values);
    lk_sample_params *params = scratch(rows, sizeof *params);
    for (size_t row = 0; row < rows; row++) {
        fill_flat_row(random, row, values + row * vocab, vocab);
        params[row] = (lk_sample_params)LK_SAMPLE_PARAMS_INIT;
        params[row].seed = random_bits(random) >> 1;
        params[row].temperature = PICK(random, 0.7F, 1, 3);
        params[row].top_p = PICK(random, 0.2F, 0.5F, 0.9F, 0.9F, 0.9999F);
        params[row].top_k = row % 5 < 2 ? 0 : (int32_t)PICK(random, 0, 3, 50);
        params[row].top_k_exact = one_in(random, 3);
    }
    lk_sample_output wanted = LK_SAMPLE_OUTPUT_INIT;
    wanted.kept_counts = current_case() % 2 ? NULL : scratch(rows, sizeof *wanted.kept_counts);
    check_f32_rows(values, rows, vocab, params, &wanted);
}

static void flat_rows_have_the_cutoffs_of_the_cpu(void **state)
{
    (void)state;
    run_cases(__func__, gpu_effort(3, 12, 200), flat_case);
}

/* Top-k or min-p leaves hundreds of tokens. In every third case the best ones have the lowest ids,
 * as a tokenizer's have, and every other row has a long history. */
static void hundreds_case(uint64_t *random)
{
    const size_t vocab = random_between(random, 9000, is_small_run() ? 70000 : 270000);
    const size_t rows = is_small_run() ? 5 : (size_t)PICK(random, 5, 10, 40, 140);
    float *values = scratch(rows * vocab, sizeof *values);
    lk_sample_params *params = scratch(rows, sizeof *params);
    for (size_t row = 0; row < rows; row++) {
        float *own = values + row * vocab;
        fill_flat_row(random, one_in(random, 2) ? 0 : row, own, vocab);
        for (size_t id = 0; current_case() % 3 == 2 && id < 4000; id++)
            own[id] += 6;
        lk_sample_params *p = &params[row];
        *p = (lk_sample_params)LK_SAMPLE_PARAMS_INIT;
        p->seed = random_bits(random) >> 1;
        p->draw = one_in(random, 3) ? LK_DRAW_PHILOX : LK_DRAW_STABLE;
        p->temperature = PICK(random, 0.03F, 0.7F, 1, 1, 3);
        p->top_k = row % 5 == 4 ? 0 : (int32_t)random_between(random, 100, 1700);
        p->top_k_exact = one_in(random, 3);
        p->top_p = p->top_k ? PICK(random, 1, 0.5F, 0.9F, 0.9999F) : 1;
        p->min_p = p->top_k ? PICK(random, 0, 0, 0.3F) : PICK(random, 0.1F, 0.3F, 0.5F);
        p->history_count = row % 2 ? random_between(random, 900, 6000) : 0;
        p->prompt_count = p->history_count / 2;
        p->penalty_window = one_in(random, 3) ? 2000 : 0;
        p->repetition_penalty = 1.1F;
        p->frequency_penalty = -0.5F; /* so that the history's tokens are among the best */
        int32_t *history = scratch(p->history_count, sizeof *history);
        for (size_t i = 0; i < p->history_count; i++)
            history[i] = (int32_t)random_below(random, i % 2 ? vocab : 500);
        p->history = history;
    }
    const lk_sample_output bare = LK_SAMPLE_OUTPUT_INIT;
    check_f32_rows(values, rows, vocab, params, &bare);
}

static void hundreds_of_tokens_are_drawn_from_as_on_the_cpu(void **state)
{
    (void)state;
    run_cases(__func__, gpu_effort(3, 18, 300), hundreds_case);
}

int run_sample_tests(void)
{
    const struct CMUnitTest sample[] = {
        TEST(sampling_with_a_struct_for_each_row),
        TEST(sampling_with_a_shared_struct_and_arrays),
        TEST(sampling_with_seeds_alone),
        TEST(close_calls_fall_as_on_the_cpu),
        TEST(flat_rows_have_the_cutoffs_of_the_cpu),
        TEST(hundreds_of_tokens_are_drawn_from_as_on_the_cpu),
    };
    return cmocka_run_group_tests(sample, NULL, NULL);
}
