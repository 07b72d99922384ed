/* The single beam step and its utilities, driven as an engine would. */
#include "support/guard.h"
#include "toy.h"

enum { ITEMS = 2, BEAMS = 5, ROWS = ITEMS * BEAMS, STEPS = 12 };

static const int32_t prompts[ITEMS][3] = {{3, 1, 4}, {9, 2}},
                     eos_ids[ITEMS][6] = {{7, 8, 9, 10, 11, 12}, {20, 21, 22}};

typedef struct engine {
    lk_sample_params sampling[ITEMS];
    lk_beam_params params;
    void *workspace;
    size_t size;
    lk_beam_search *search;
    lk_device *device;
    lk_sampler *sampler;
    toy_row rows[ROWS];
    size_t steps;
    int32_t tokens[STEPS][ROWS];
    uint32_t parents[STEPS][ROWS];
    float totals[ROWS];
    uint8_t ended[ROWS], done[ITEMS];
} engine;

static void engine_init(engine *e)
{
    *e = (engine){{LK_SAMPLE_PARAMS_INIT, LK_SAMPLE_PARAMS_INIT}, LK_BEAM_PARAMS_INIT, .steps = 0};
    for (size_t i = 0; i < ITEMS; i++) {
        e->sampling[i].history = prompts[i];
        e->sampling[i].history_count = 3 - i;
        e->sampling[i].eos_ids = eos_ids[i];
        e->sampling[i].eos_count = 6 - 3 * i;
    }
    e->params.items = e->params.sampling_count = ITEMS;
    e->params.sampling = e->sampling;
    e->params.beams = BEAMS;
    e->params.max_tokens = STEPS;
}

static void engine_start(engine *e)
{
    e->device = open_tested(NULL, 2);
    expect_ok(lk_sampler_create(e->device, VOCAB, &e->sampler));
    expect_ok(lk_beam_workspace_size(&e->params, &e->size));
    e->size += -e->size % 8;
    e->workspace = memset(guarded_alloc(e->size), 0xff, e->size);
    expect_error(lk_beam_start(&e->params, e->workspace, e->size - 8, &e->search), LK_ERR_ARGUMENT,
                 "workspace");
    expect_ok(lk_beam_start(&e->params, e->workspace, e->size, &e->search));
    for (size_t row = 0; row < ROWS; row++) {
        e->rows[row].count = 3 - row / BEAMS;
        memcpy(e->rows[row].tokens, prompts[row / BEAMS], sizeof *prompts);
        e->ended[row] = row % BEAMS > 0;
        e->totals[row] = row % BEAMS ? -INFINITY : 0;
    }
}

static void engine_step(engine *e)
{
    float data[ROWS][VOCAB];
    for (size_t row = 0; row < ROWS; row++) {
        double logprobs[VOCAB];
        toy_hash(e->rows[row].tokens, e->rows[row].count, data[row]);
        toy_logprobs(toy_hash, e->rows[row].tokens, e->rows[row].count, logprobs);
        for (size_t i = 0; i < VOCAB; i++)
            data[row][i] = e->ended[row]                        ? NAN
                           : e->params.flags & LK_BEAM_LOGPROBS ? (float)logprobs[i]
                                                                : data[row][i];
    }
    const lk_logits logits = {sizeof logits, data, ROWS, VOCAB, .type = LK_TYPE_F32};
    const lk_beam_output out = {
        sizeof out, e->tokens[e->steps], e->parents[e->steps], e->totals, e->ended, e->done, NULL};
    expect_ok(lk_beam_step(e->sampler, e->search, &logits, &out));
    e->steps++;
    toy_row old[ROWS];
    memcpy(old, e->rows, sizeof old);
    for (size_t row = 0; row < ROWS; row++) {
        e->rows[row] = old[out.parents[row]];
        e->rows[row].tokens[e->rows[row].count++] = out.tokens[row];
    }
}

static void engine_end(engine *e)
{
    guarded_free(e->workspace, e->size);
    lk_sampler_destroy(e->sampler);
    lk_device_close(e->device);
}

static void expect_as_generate(const toy *m, const engine *e, size_t item, uint32_t offset)
{
    const lk_prompt prompt = prompt_of(prompts[item], 3 - item);
    lk_generate_params params = LK_GENERATE_PARAMS_INIT;
    params.sampling = &e->sampling[item];
    params.max_tokens = STEPS;
    params.n_best = params.beams = BEAMS;
    params.length_offset = offset;
    lk_results *results;
    expect_ok(lk_generate(m->decoder, &prompt, 1, &params, &results));
    assert_int_equal(lk_beam_count(e->search, item), lk_results_count(results));
    for (size_t rank = 0; rank < lk_results_count(results); rank++) {
        const lk_result *want = lk_results_get(results, rank);
        lk_hypothesis got = {sizeof got, (int32_t[STEPS]){0}, .logprobs = (float[STEPS]){0}};
        expect_ok(lk_beam_get(e->search, item, rank, &got));
        assert_int_equal(got.count, want->count);
        assert_memory_equal(got.tokens, want->tokens, got.count * sizeof *got.tokens);
        assert_false(got.running);
        expect_near(got.logprobs[got.count - 1], want->logprobs[got.count - 1], 1e-5);
        expect_near(got.score, want->total / (double)(got.count + offset), 1e-5);
    }
    lk_results_destroy(results);
}

static void steps_give_what_generate_does(void **state)
{
    static const uint32_t offsets[ITEMS] = {0, 4};
    for (uint32_t flags = 0; flags <= LK_BEAM_LOGPROBS; flags++) {
        engine e;
        engine_init(&e);
        e.params.flags = flags;
        e.params.length_offsets = offsets;
        e.sampling[0].no_repeat_ngram = 1;
        e.sampling[1].repetition_penalty = 1.4f;
        engine_start(&e);
        while (!e.done[0] || !e.done[1])
            engine_step(&e);
        for (size_t item = 0; item < ITEMS; item++)
            expect_as_generate(*state, &e, item, offsets[item]);
        expect_error(lk_beam_get(e.search, 0, BEAMS, &(lk_hypothesis)LK_HYPOTHESIS_INIT),
                     LK_ERR_ARGUMENT, "rank");
        engine_end(&e);
    }
}

/* ---- A step by sorting all candidates, in float64, for the first item. ---- */

typedef struct candidate {
    double key, total;
    int32_t token;
    uint32_t parent;
} candidate;

static int best_first(const void *a, const void *b)
{
    const double x = ((const candidate *)a)->key, y = ((const candidate *)b)->key;
    return (x < y) - (x > y);
}

static int is_eos(int32_t token)
{
    return token >= 7 && token <= 12;
}

/* The running beams to come, or without a pool all of them. */
static size_t list_candidates(const engine *e, candidate *all)
{
    const int pooled = !(e->params.flags & LK_BEAM_NO_POOL);
    size_t count = 0;
    for (uint32_t row = 0; row < BEAMS; row++) {
        const toy_row *r = &e->rows[row];
        size_t length = 1;
        while (length <= e->steps && !is_eos(r->tokens[2 + length]))
            length++;
        if (e->ended[row] && e->totals[row] > -INFINITY)
            all[count++] = (candidate){e->totals[row] / (double)length, e->totals[row],
                                       r->tokens[r->count - 1], row};
        if (e->ended[row])
            continue;
        candidate own[VOCAB];
        double logprobs[VOCAB];
        toy_logprobs(toy_hash, r->tokens, r->count, logprobs);
        for (int32_t id = 0; id < VOCAB; id++)
            own[id] = (candidate){logprobs[id], e->totals[row] + logprobs[id], id, row};
        qsort(own, VOCAB, sizeof *own, best_first);
        for (size_t rank = 0, end = count + BEAMS; count < end; rank++) {
            own[rank].key =
                (own[rank].total + e->params.diversity_rate * (double)rank) / (double)length;
            if (!pooled || !is_eos(own[rank].token))
                all[count++] = own[rank];
        }
    }
    qsort(all, count, sizeof *all, best_first);
    return count;
}

static void diversity_and_no_pool_follow_their_rules(void **state)
{
    (void)state;
    static const float rates[] = {0, -0.5f, -5, 0.4f};
    for (size_t i = 0; i < 2 * COUNT(rates); i++) {
        engine e;
        engine_init(&e);
        e.params.diversity_rate = rates[i / 2];
        e.params.flags = i % 2 ? LK_BEAM_NO_POOL : 0;
        e.params.early_stopping = LK_EARLY_STOPPING_NEVER;
        engine_start(&e);
        while (!e.done[0] && e.steps + 1 < STEPS) {
            candidate want[BEAMS * BEAMS];
            assert_true(list_candidates(&e, want) >= BEAMS);
            engine_step(&e);
            for (size_t row = 0; row < BEAMS; row++) {
                assert_int_equal(e.tokens[e.steps - 1][row], want[row].token);
                assert_int_equal(e.parents[e.steps - 1][row], want[row].parent);
                expect_near(e.totals[row], want[row].total, 1e-5);
            }
        }
        lk_hypothesis best = {sizeof best, .tokens = (int32_t[STEPS]){0}};
        expect_ok(lk_beam_get(e.search, 0, 0, &best));
        assert_int_equal(best.running, !is_eos(best.tokens[best.count - 1]));
        expect_near(best.score, best.total / (double)best.count, 1e-6);
        engine_end(&e);
    }
}

static void equal_totals_rank_by_beam_then_id(void **state)
{
    (void)state;
    engine e;
    engine_init(&e);
    e.params.sampling = NULL;
    engine_start(&e);
    const uint16_t zeros[ROWS][3] = {{0}};
    const lk_logits logits = {sizeof logits, zeros, ROWS, 3, .type = LK_TYPE_BF16};
    const lk_beam_output out = {sizeof out, e.tokens[0], .parents = e.parents[0]};
    expect_ok(lk_beam_step(e.sampler, e.search, &logits, &out));
    assert_memory_equal(out.tokens, ((int32_t[]){0, 1, 2, 0, 0}), BEAMS * sizeof(int32_t));
    assert_memory_equal(out.parents, ((uint32_t[]){0, 0, 0, 3, 4}), BEAMS * sizeof(int32_t));
    expect_ok(lk_beam_step(e.sampler, e.search, &logits, &out));
    assert_memory_equal(out.tokens + BEAMS, ((int32_t[]){0, 1, 2, 0, 1}), BEAMS * sizeof(int32_t));
    assert_memory_equal(out.parents + BEAMS, ((uint32_t[]){5, 5, 5, 6, 6}),
                        BEAMS * sizeof(int32_t));
    engine_end(&e);
}

static void traces_and_layouts_give_the_rows(void **state)
{
    (void)state;
    engine e;
    engine_init(&e);
    engine_start(&e);
    while (e.steps < 3)
        engine_step(&e);
    const lk_ids_shape shape = {3, ITEMS, BEAMS};
    int32_t by_step[3][ROWS], by_row[ROWS][3], apart[ITEMS][BEAMS][3];
    int32_t *pointers[] = {(int32_t *)apart[1], (int32_t *)apart[0]};
    expect_ok(lk_beam_trace(shape, (int32_t *)e.tokens, (uint32_t *)e.parents, LK_IDS_STEP_MAJOR,
                            by_step));
    expect_ok(lk_beam_convert(shape, LK_IDS_STEP_MAJOR, by_step, LK_IDS_POINTERS, pointers));
    expect_ok(lk_beam_convert(shape, LK_IDS_POINTERS, pointers, LK_IDS_BATCH_MAJOR, by_row));
    for (size_t row = 0; row < ROWS; row++) {
        for (size_t step = 0; step < 3; step++) {
            const int32_t want = e.rows[row].tokens[3 - row / BEAMS + step];
            assert_int_equal(by_step[step][row], want);
            assert_int_equal(apart[1 - row / BEAMS][row % BEAMS][step], want);
            assert_int_equal(by_row[row][step], want);
        }
    }
    e.parents[1][0] = BEAMS;
    expect_error(lk_beam_trace(shape, (int32_t *)e.tokens, (uint32_t *)e.parents,
                               LK_IDS_BATCH_MAJOR, by_row),
                 LK_ERR_ARGUMENT, "another item");
    engine_end(&e);

    uint16_t halves[8];
    int32_t lengths[4];
    expect_ok(lk_beam_tile(LK_TYPE_F16, (uint16_t[]){1, 2, 3, 4}, 2, 2, 2, halves));
    expect_ok(lk_beam_tile_lengths((int32_t[]){5, 6}, 2, 2, lengths));
    assert_memory_equal(halves, ((uint16_t[]){1, 2, 1, 2, 3, 4, 3, 4}), sizeof halves);
    assert_memory_equal(lengths, ((int32_t[]){5, 5, 6, 6}), sizeof lengths);
    expect_error(lk_beam_tile(LK_TYPE_Q4_K, halves, 1, 1, 1, lengths), LK_ERR_ARGUMENT, "type");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TOY_TEST(steps_give_what_generate_does),
        cmocka_unit_test(diversity_and_no_pool_follow_their_rules),
        cmocka_unit_test(equal_totals_rank_by_beam_then_id),
        cmocka_unit_test(traces_and_layouts_give_the_rows),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
