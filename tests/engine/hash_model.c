#include "hash_model.h"

enum { MAX_BATCH = 256 }; /* rows of the first form, which cannot state a limit */

typedef struct hash_row {
    int32_t tokens[2 * HASH_CONTEXT]; /* the source, then the decoder's input */
    uint32_t cells[2 * HASH_CONTEXT]; /* a number for each token, which its copies share */
    size_t count, source_count, prefix;
} hash_row;

struct hash_model {
    hash_row rows[MAX_BATCH], moved[MAX_BATCH];
    float logits[MAX_BATCH][VOCAB];
    size_t cache_tokens, calls_to_failure;
    uint32_t cells;
    unsigned abilities;
};

size_t hash_model_fail_at(hash_model *model, size_t call)
{
    const size_t left = model->calls_to_failure;
    model->calls_to_failure = call;
    return left;
}

/* Comes after a call's work, as a real model may fail halfway. */
static lk_status outcome(hash_model *m, const uint32_t *rows, size_t count)
{
    if (!m->calls_to_failure || --m->calls_to_failure)
        return LK_OK;
    for (size_t i = 0; i < count; i++)
        if (m->rows[rows[i]].count)
            m->rows[rows[i]].tokens[m->rows[rows[i]].count - 1] = POISON;
    lk_set_error("the model has a bad day");
    return LK_ERR_IO;
}

static void append(hash_model *m, hash_row *row, int32_t token)
{
    assert_in_range(token, 0, VOCAB - 1);
    assert_true(row->count - row->source_count < HASH_CONTEXT);
    row->cells[row->count] = m->cells++;
    row->tokens[row->count++] = token;
}

static void append_all(hash_model *m, const uint32_t *rows, const int32_t *tokens, size_t count,
                       size_t outputs)
{
    for (size_t i = 0; i < count; i++) {
        assert_true(rows[i] < (m->abilities & HASH_FEEDS ? HASH_ROWS : MAX_BATCH));
        hash_row *row = &m->rows[rows[i]];
        append(m, row, tokens[i]);
        if (i + outputs >= count)
            toy_hash(row->tokens, row->count, m->logits[i + outputs - count]);
    }
}

static lk_status prefill(void *user, const lk_prefix *prefixes, size_t count, size_t copies,
                         size_t max_steps)
{
    hash_model *m = user;
    assert_true(count * copies <= MAX_BATCH && max_steps > 0);
    for (size_t r = 0; r < count * copies; r++) {
        const lk_prefix *prefix = &prefixes[r / copies];
        hash_row *row = &m->rows[r];
        row->count = row->source_count = 0;
        for (size_t i = 0; i < prefix->source_count; i++)
            append(m, row, prefix->source[i]);
        row->source_count = row->count;
        for (size_t i = 0; i < prefix->count; i++)
            append(m, row, prefix->ids[i]);
        row->prefix = row->count;
    }
    return outcome(m, &(uint32_t){0}, 1);
}

static lk_status step(void *user, const uint32_t *rows, const int32_t *tokens, size_t count,
                      const float **logits)
{
    hash_model *m = user;
    for (size_t i = 1; i < count; i++)
        assert_true(rows[i - 1] < rows[i]);
    append_all(m, rows, tokens, count, count);
    *logits = m->logits[0];
    return outcome(m, rows, count);
}

static lk_status reorder(void *user, const uint32_t *rows, const uint32_t *parents, size_t count)
{
    hash_model *m = user;
    for (size_t i = 0; i < count; i++) {
        assert_int_equal(m->rows[parents[i]].count, m->rows[rows[i]].count);
        m->moved[i] = m->rows[parents[i]];
    }
    for (size_t i = 0; i < count; i++)
        m->rows[rows[i]] = m->moved[i];
    return outcome(m, rows, count);
}

static lk_status rewind_row(void *user, uint32_t row, size_t steps)
{
    hash_model *m = user;
    assert_true(m->rows[row].prefix + steps <= m->rows[row].count);
    m->rows[row].count = m->rows[row].prefix + steps;
    return outcome(m, &row, 1);
}

/* Copies keep their position, so a cell can only recur in its own column. */
static size_t cells_in_use(const hash_model *m)
{
    size_t count = 0;
    for (size_t r = 0; r < HASH_ROWS; r++)
        for (size_t at = 0; at < m->rows[r].count; at++) {
            size_t first = 0;
            while (at >= m->rows[first].count || m->rows[first].cells[at] != m->rows[r].cells[at])
                first++;
            count += first == r;
        }
    return count;
}

static lk_status feed(void *user, const uint32_t *rows, const int32_t *tokens, size_t count,
                      size_t outputs, const float **logits)
{
    hash_model *m = user;
    assert_in_range(count, outputs ? outputs : 1, HASH_INPUTS);
    append_all(m, rows, tokens, count, outputs);
    if (m->cache_tokens)
        assert_in_range(cells_in_use(m), 1, m->cache_tokens);
    *logits = m->logits[0];
    return outcome(m, rows, count);
}

static void clear(void *user, uint32_t row)
{
    assert_true(row < HASH_ROWS);
    ((hash_model *)user)->rows[row].count = 0;
}

static lk_status trim(void *user, uint32_t row, size_t length)
{
    hash_model *m = user;
    assert_true(row < HASH_ROWS && length <= m->rows[row].count);
    m->rows[row].count = length;
    return outcome(m, &row, 1);
}

static lk_status copy(void *user, uint32_t row, uint32_t from, size_t length)
{
    hash_model *m = user;
    assert_true(row < HASH_ROWS && from < HASH_ROWS && m->rows[row].count == 0);
    assert_in_range(m->rows[from].count, length, m->abilities & HASH_TRIMS ? HASH_CONTEXT : length);
    m->rows[row] = m->rows[from];
    m->rows[row].count = length;
    return outcome(m, &row, 1);
}

hash_model *hash_model_open(lk_device *device, unsigned abilities, size_t cache_tokens,
                            lk_decoder **decoder)
{
    hash_model *m = must_alloc(1, sizeof *m);
    m->abilities = abilities;
    lk_decoder_callbacks c = LK_DECODER_CALLBACKS_INIT;
    c.user = m;
    c.vocab = VOCAB;
    c.context = HASH_CONTEXT;
    c.start_token = abilities & HASH_ENCODES ? 0 : -1;
    c.destroy = free;
    if (abilities & HASH_FEEDS) {
        c.feed = feed;
        c.clear = clear;
        c.trim = abilities & HASH_TRIMS ? trim : NULL;
        c.copy = abilities & HASH_COPIES ? copy : NULL;
        c.max_rows = HASH_ROWS;
        c.max_inputs = HASH_INPUTS;
        c.exact = 1;
        c.cache_tokens = m->cache_tokens = cache_tokens;
    } else {
        c.prefill = prefill;
        c.step = step;
        c.reorder = abilities & HASH_COPIES ? reorder : NULL;
        c.rewind = abilities & HASH_TRIMS ? rewind_row : NULL;
    }
    expect_ok(lk_decoder_create(device, &c, decoder));
    return m;
}
