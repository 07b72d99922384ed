#include "toy.h"

void toy_hash(const int32_t *tokens, size_t count, float logits[VOCAB])
{
    uint64_t random = 0;
    for (size_t i = 0; i < count; i++)
        random = random_bits(&random) + (uint64_t)tokens[i];
    for (size_t i = 0; i < VOCAB; i++)
        logits[i] = 2 * random_normal(&random);
    logits[POISON] = count && tokens[count - 1] == POISON ? NAN : -INFINITY;
}

static lk_status prefill(void *user, const lk_prefix *prefixes, size_t count, size_t copies,
                         size_t max_steps)
{
    toy *m = user;
    (void)max_steps;
    assert_true(count * copies <= MAX_ROWS);
    m->most_rows = count * copies > m->most_rows ? count * copies : m->most_rows;
    for (size_t row = 0; row < count * copies; row++) {
        const lk_prefix *prefix = &prefixes[row / copies];
        m->rows[row].count = m->rows[row].prefix = prefix->count;
        memcpy(m->rows[row].tokens, prefix->ids, prefix->count * sizeof *prefix->ids);
    }
    return LK_OK;
}

static lk_status step(void *user, const uint32_t *rows, const int32_t *tokens, size_t count,
                      const float **logits)
{
    toy *m = user;
    for (size_t i = 0; i < count; i++) {
        toy_row *row = &m->rows[rows[i]];
        assert_true(row->count < CONTEXT);
        row->tokens[row->count++] = tokens[i];
        m->logits_of(row->tokens, row->count, m->logits[i]);
    }
    m->inputs += count;
    *logits = (const float *)m->logits;
    return LK_OK;
}

static lk_status reorder(void *user, const uint32_t *rows, const uint32_t *parents, size_t count)
{
    toy *m = user;
    toy_row moved[MAX_ROWS];
    for (size_t i = 0; i < count; i++)
        moved[i] = m->rows[parents[i]];
    for (size_t i = 0; i < count; i++)
        m->rows[rows[i]] = moved[i];
    return LK_OK;
}

static lk_status rewind_row(void *user, uint32_t index, size_t steps)
{
    toy_row *row = &((toy *)user)->rows[index];
    assert_true(row->prefix + steps < row->count);
    row->count = row->prefix + steps;
    return LK_OK;
}

int open_model(void **state)
{
    toy *m = *state = must_alloc(1, sizeof *m);
    const lk_decoder_callbacks callbacks = {
        sizeof callbacks, m, VOCAB, CONTEXT, -1, prefill, step, reorder, .rewind = rewind_row};
    m->logits_of = toy_hash;
    m->device = open_tested(NULL, 2);
    return (int)lk_decoder_create(m->device, &callbacks, &m->decoder);
}

int close_model(void **state)
{
    lk_decoder_destroy(((toy *)*state)->decoder);
    lk_device_close(((toy *)*state)->device);
    free(*state);
    return 0;
}

lk_prompt prompt_of(const int32_t *tokens, size_t count)
{
    lk_prompt prompt = LK_PROMPT_INIT;
    prompt.ids = tokens;
    prompt.count = count;
    return prompt;
}

void toy_logprobs(toy_fn *logits_of, const int32_t *tokens, size_t count, double logprobs[VOCAB])
{
    float logits[VOCAB];
    double sum = 0;
    logits_of(tokens, count, logits);
    for (size_t i = 0; i < VOCAB; i++)
        sum += exp((double)logits[i]);
    for (size_t i = 0; i < VOCAB; i++)
        logprobs[i] = logits[i] - log(sum);
}

void expect_same_result(const lk_result *got, const lk_result *want)
{
    assert_int_equal(got->finish, want->finish);
    assert_int_equal(got->forced, want->forced);
    assert_int_equal(got->status, want->status);
    assert_int_equal(got->count, want->count);
    assert_true(got->total == want->total && got->score == want->score);
    for (size_t i = 0; i < want->count; i++) {
        assert_int_equal(got->tokens[i], want->tokens[i]);
        assert_true(!want->logprobs || got->logprobs[i] == want->logprobs[i]);
    }
}
