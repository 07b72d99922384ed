/* Which route of the sampling kernel serves which row, and in how many passes. Tokens are the same
 * on all routes, so only these tests show that a row has become slow. */
#include "sample_call.h"

#include <math.h>

enum { VOCAB = 40000, PEAK = 300, HISTORY = 3000 };

/* As Route in outputs.cuh. */
enum { FEW_TOKENS = 1, ESTIMATES, EXACT };

typedef enum row_kind { PEAKED, FLAT, PLATEAU, MASKED } row_kind;

typedef struct expectation {
    row_kind kind;
    float temperature;
    int32_t top_k;
    float top_p, min_p, typical_p, repetition_penalty;
    unsigned route, passes;
} expectation;

/* clang-format off */
static const expectation expectations[] = {
    /*        temp. top-k top-p min-p  typ.  rep. */
    {PEAKED,  0,    0,    1,    0,     1,    1,    FEW_TOKENS, 1},
    {PEAKED,  0.8F, 50,   0.9F, 0,     1,    1,    FEW_TOKENS, 1},
    {PEAKED,  0.8F, 1024, 0.9F, 0,     1,    1,    FEW_TOKENS, 1},
    {PEAKED,  0.6F, 9000, 0.9F, 0,     1,    1,    FEW_TOKENS, 1},
    {FLAT,    0.8F, 100,  1,    0,     1,    1,    FEW_TOKENS, 1},
    {PEAKED,  0.8F, 50,   0.9F, 0,     1,    1.1F, FEW_TOKENS, 1},
    {MASKED,  0.8F, 50,   0.9F, 0,     1,    1,    FEW_TOKENS, 1},
    {PEAKED,  1,    0,    0.9F, 0,     1,    1,    FEW_TOKENS, 1},
    {PEAKED,  1,    0,    1,    0.05F, 1,    1,    FEW_TOKENS, 1},
    {PEAKED,  0.8F, 0,    1,    0,     1,    1,    ESTIMATES,  1},
    {PEAKED,  0.8F, VOCAB, 1,   0,     1,    1,    ESTIMATES,  1},
    {FLAT,    1,    0,    0.9F, 0,     1,    1,    ESTIMATES,  1},
    {FLAT,    0.8F, 1024, 0.9F, 0,     1,    1,    EXACT,      1},
    {FLAT,    1,    0,    1,    0.05F, 1,    1,    EXACT,      1},
    {PEAKED,  1,    0,    1,    0,     0.9F, 1,    EXACT,      2},
    {PLATEAU, 0.8F, 50,   0.9F, 0,     1,    1,    EXACT,      2},
    {FLAT,    0.8F, 9000, 1,    0,     1,    1,    EXACT,      3},
    {FLAT,    1,    0,    1,    0,     0.9F, 1,    EXACT,      4},
};
/* clang-format on */

static void fill_row(uint64_t *random, row_kind kind, float *row)
{
    for (size_t id = 0; id < VOCAB; id++) {
        float noise = -6;
        for (int i = 0; i < 3; i++)
            noise += (float)random_below(random, 4000) / 1000;
        row[id] = kind == MASKED ? -1e9F : kind == PLATEAU ? fminf(noise, 2) : noise;
    }
    for (size_t rank = 1; rank <= (kind == PEAKED ? PEAK : kind == MASKED ? 5 : 0); rank++)
        row[random_below(random, VOCAB)] = 18 - 1.5F * logf((float)rank);
    if (kind == FLAT) /* so that min-p keeps hundreds */
        row[random_below(random, VOCAB)] = 7.5F;
}

static void each_row_takes_its_route(void **state)
{
    (void)state;
    const size_t rows = COUNT(expectations);
    uint64_t random = 1;
    float *values = scratch(rows * VOCAB, sizeof *values);
    int32_t *history = scratch(HISTORY, sizeof *history);
    for (size_t i = 0; i < HISTORY; i++)
        history[i] = (int32_t)random_below(&random, VOCAB);
    lk_sample_params *params = scratch(rows, sizeof *params);
    for (size_t row = 0; row < rows; row++) {
        const expectation *e = &expectations[row];
        fill_row(&random, e->kind, values + row * VOCAB);
        lk_sample_params *p = &params[row];
        *p = (lk_sample_params)LK_SAMPLE_PARAMS_INIT;
        p->temperature = e->temperature;
        p->top_k = e->top_k;
        p->top_p = e->top_p;
        p->min_p = e->min_p;
        p->typical_p = e->typical_p;
        p->repetition_penalty = e->repetition_penalty;
        p->history = history;
        p->history_count = HISTORY;
        p->seed = row;
    }
    const lk_logits logits = {sizeof logits, values, rows, VOCAB, .type = LK_TYPE_F32};
    const lk_sample_output bare = LK_SAMPLE_OUTPUT_INIT;
    call c;
    prepare_call(&c, (batch){logits, params}, output_like(&bare, rows), 0);
    give_rows(&c, params);
    enqueue_call(&c);
    check_call(&c);
    for (size_t row = 0; row < rows; row++) {
        uint32_t word;
        const char *end = (char *)c.queue.workspace + (row + 1) * (c.queue.workspace_bytes / rows);
        CUDA(cudaMemcpy(&word, end - sizeof word, sizeof word, cudaMemcpyDeviceToHost));
        CHECK(word == (expectations[row].passes << 8 | expectations[row].route),
              "row %zu took route %u in %u passes, want %u in %u", row, word & 0xff, word >> 8,
              expectations[row].route, expectations[row].passes);
    }
}

int run_sample_route_tests(void)
{
    const struct CMUnitTest routes[] = {TEST(each_row_takes_its_route)};
    return cmocka_run_group_tests(routes, NULL, NULL);
}
