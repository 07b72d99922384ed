/* A sequence's logits are the same bits however it is batched, threaded, reordered or rewound.
 * Arguments: model folders to use in place of the tiny ones. */
#include "support/check.h"
#include "support/random.h"

#include <logitkit/model.h>

#include <pthread.h>

enum { MAX_ROWS = 65, MAX_PROMPT = 40, STEPS = 3 };

typedef struct fixture {
    lk_device *device;
    lk_model *model;
    lk_decoder *decoder;
    size_t vocab;
    float *logits; /* [MAX_ROWS][vocab] */
} fixture;

typedef struct sequence {
    int32_t ids[MAX_PROMPT], source[MAX_PROMPT], steps[STEPS];
    size_t count, source_count;
} sequence;

static fixture open_fixture(const char *path, int variant, const char *isa, size_t threads)
{
    fixture f = {.device = open_tested(isa, threads)};
    lk_model_params params = LK_MODEL_PARAMS_INIT;
    params.quantize = variant & 1 ? LK_QUANTIZE_Q4_K : LK_QUANTIZE_NONE;
    params.precision = variant & 2 ? LK_PRECISION_FAST : LK_PRECISION_F32;
    expect_ok(lk_model_load(f.device, path, &params, &f.model));
    expect_ok(lk_model_decoder(f.model, &f.decoder));
    f.vocab = lk_model_get_info(f.model)->vocab;
    f.logits = must_alloc(MAX_ROWS * f.vocab, sizeof(float));
    return f;
}

static void close_fixture(const fixture *f)
{
    free(f->logits);
    lk_decoder_destroy(f->decoder);
    lk_model_destroy(f->model);
    lk_device_close(f->device);
}

static sequence random_sequence(const fixture *f, uint64_t seed)
{
    sequence s = {.count = random_below(&seed, MAX_PROMPT)};
    if (lk_model_get_info(f->model)->start_token >= 0)
        s.source_count = 1 + random_below(&seed, MAX_PROMPT);
    for (size_t i = 0; i < MAX_PROMPT; i++) {
        s.ids[i] = (int32_t)random_below(&seed, f->vocab);
        s.source[i] = (int32_t)random_below(&seed, f->vocab);
        s.steps[i % STEPS] = (int32_t)random_below(&seed, f->vocab);
    }
    return s;
}

static void prefill(const fixture *f, const sequence *sequences, size_t count, size_t copies)
{
    lk_prefix prefixes[MAX_ROWS];
    for (size_t i = 0; i < count; i++)
        prefixes[i] = (lk_prefix){sequences[i].ids, sequences[i].count, sequences[i].source,
                                  sequences[i].source_count};
    expect_ok(lk_decoder_prefill(f->decoder, prefixes, count, copies, STEPS));
}

static void step_row(const fixture *f, uint32_t row, int32_t token)
{
    expect_ok(lk_decoder_step(f->decoder, &row, &token, 1, f->logits));
}

/* [STEPS][vocab]; free() it. */
static float *logits_alone(const fixture *f, const sequence *s)
{
    float *logits = must_alloc(STEPS * f->vocab, sizeof *logits);
    prefill(f, s, 1, 1);
    for (size_t t = 0; t < STEPS; t++) {
        step_row(f, 0, s->steps[t]);
        memcpy(logits + t * f->vocab, f->logits, f->vocab * sizeof *logits);
    }
    for (size_t i = 0; i < STEPS * f->vocab; i++)
        assert_true(isfinite(logits[i]));
    return logits;
}

/* The sequence stands at `place` among `count` rows. Every second other row sits out a step. */
static void expect_in_batch(const fixture *f, const sequence *s, size_t count, size_t place,
                            const float *want)
{
    sequence sequences[MAX_ROWS];
    for (size_t i = 0; i < count; i++)
        sequences[i] = i == place ? *s : random_sequence(f, 100 + i);
    prefill(f, sequences, count, 1);
    for (size_t t = 0; t < STEPS; t++) {
        uint32_t rows[MAX_ROWS];
        int32_t tokens[MAX_ROWS];
        size_t active = 0, at = 0;
        for (size_t i = 0; i < count; i++) {
            if (i != place && t == 1 && i % 2)
                continue;
            at = i == place ? active : at;
            rows[active] = (uint32_t)i;
            tokens[active++] = sequences[i].steps[t];
        }
        expect_ok(lk_decoder_step(f->decoder, rows, tokens, active, f->logits));
        assert_memory_equal(f->logits + at * f->vocab, want + t * f->vocab,
                            f->vocab * sizeof *want);
    }
}

static void logits_do_not_depend_on_the_batch(void **state)
{
    static const size_t counts[] = {1, 3, 9, 65};
    const bool cpu = !getenv("LK_DEVICE"), small = is_small_run();
    for (int variant = 0; variant < 4; variant += small ? 3 : 1) {
        const fixture first = open_fixture(*state, variant, NULL, 1);
        const sequence s = random_sequence(&first, 2);
        float *want = logits_alone(&first, &s);
        close_fixture(&first);
        for (size_t level = 0; lk_isa_name(level) && (cpu || !level); level++) {
            const fixture f = open_fixture(*state, variant, lk_isa_name(level), 2 + level % 2);
            if (small)
                expect_in_batch(&f, &s, 9, 2, want);
            for (size_t i = 0; !small && i < (cpu && !level ? 1 : 4); i++) { /* scalar is slow */
                expect_in_batch(&f, &s, counts[i], counts[i] - 1, want);
                expect_in_batch(&f, &s, counts[i], counts[i] / 4, want);
            }
            close_fixture(&f);
        }
        free(want);
    }
}

static void rows_can_be_reordered_and_rewound(void **state)
{
    const fixture f = open_fixture(*state, 3, NULL, 2);
    const sequence s[] = {random_sequence(&f, 7), random_sequence(&f, 8)};
    const size_t size = f.vocab * sizeof(float);
    const int32_t *right = s[1].steps, wrong = right[0] ? 0 : 1;
    float *want = logits_alone(&f, &s[1]);

    prefill(&f, s, 2, 3);
    const uint32_t rows[] = {3, 4, 5};
    expect_ok(lk_decoder_step(f.decoder, rows, (int32_t[]){wrong, wrong, right[0]}, 3, f.logits));
    assert_memory_equal(f.logits + 2 * f.vocab, want, size);
    expect_ok(lk_decoder_reorder(f.decoder, rows, (uint32_t[]){5, 5, 3}, 3));
    expect_ok(
        lk_decoder_step(f.decoder, rows, (int32_t[]){right[1], wrong, right[1]}, 3, f.logits));
    assert_memory_equal(f.logits, want + f.vocab, size);
    assert_memory_not_equal(f.logits + 2 * f.vocab, want + f.vocab, size);

    step_row(&f, 4, wrong);
    expect_error(lk_decoder_step(f.decoder, &rows[1], &wrong, 1, f.logits), LK_ERR_LIMIT,
                 "all of its 3 steps");
    expect_error(lk_decoder_rewind(f.decoder, 4, 0), LK_ERR_ARGUMENT, "expected 1 to 3");
    expect_ok(lk_decoder_rewind(f.decoder, 4, 1));
    for (size_t t = 1; t < STEPS; t++) {
        step_row(&f, 4, right[t]);
        assert_memory_equal(f.logits, want + t * f.vocab, size);
    }

    expect_error(lk_decoder_reorder(f.decoder, rows, (uint32_t[]){0}, 1), LK_ERR_ARGUMENT,
                 "cannot continue");
    expect_error(lk_decoder_step(f.decoder, (uint32_t[]){6}, &wrong, 1, f.logits), LK_ERR_ARGUMENT,
                 "no row 6");
    expect_error(lk_decoder_step(f.decoder, (uint32_t[]){1, 1}, right, 2, f.logits),
                 LK_ERR_ARGUMENT, "rising");
    expect_error(lk_decoder_step(f.decoder, rows, (int32_t[]){-1}, 1, f.logits), LK_ERR_ARGUMENT,
                 "vocabulary");
    free(want);
    close_fixture(&f);
}

typedef struct sharer {
    fixture f;
    float *logits;
} sharer;

static void *share(void *argument)
{
    sharer *s = argument;
    const sequence own = random_sequence(&s->f, 9);
    s->logits = logits_alone(&s->f, &own);
    return NULL;
}

static void threads_may_share_a_model(void **state)
{
    sharer first = {.f = open_fixture(*state, 3, NULL, 2)}, second = first;
    second.f.logits = first.f.logits + first.f.vocab;
    expect_ok(lk_model_decoder(first.f.model, &second.f.decoder));
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, share, &second), 0);
    share(&first);
    pthread_join(thread, NULL);
    assert_memory_equal(first.logits, second.logits, STEPS * first.f.vocab * sizeof(float));
    free(first.logits);
    free(second.logits);
    lk_decoder_destroy(second.f.decoder);
    close_fixture(&first.f);
}

typedef struct progress {
    uint64_t done, total;
    int cancels;
} progress;

static int watch(void *user, const char *what, uint64_t done, uint64_t total)
{
    progress *p = user;
    assert_string_equal(what, "quantising");
    assert_in_range(done, p->done, total);
    p->done = done;
    p->total = total;
    return p->cancels;
}

static void quantising_reports_progress_and_can_be_cancelled(void **state)
{
    lk_model *model;
    lk_model_params params = LK_MODEL_PARAMS_INIT;
    progress whole = {0}, cut = {.cancels = 1};
    params.quantize = LK_QUANTIZE_Q4_K;
    params.on_progress = watch;
    params.user = &whole;
    lk_device *device = open_tested(NULL, 3);
    expect_ok(lk_model_load(device, *state, &params, &model));
    assert_true(whole.total && whole.done == whole.total);
    lk_model_destroy(model);
    lk_device_close(device);

    params.user = &cut;
    expect_error(lk_model_load(NULL, *state, &params, &model), LK_ERR_CANCELLED, "cancelled");
    assert_true(cut.done < cut.total);
}

int main(int argc, char **argv)
{
    static char *tiny[] = {TEST_DATA "/vectors/models/llama", TEST_DATA "/vectors/models/t5", NULL};
    int failed = 0;
    if (is_small_run())
        cmocka_set_test_filter("logits_*");
    for (char **path = argc > 1 ? argv + 1 : tiny; *path; path++) {
        const struct CMUnitTest tests[] = {
            cmocka_unit_test_prestate(logits_do_not_depend_on_the_batch, *path),
            cmocka_unit_test_prestate(rows_can_be_reordered_and_rewound, *path),
            cmocka_unit_test_prestate(threads_may_share_a_model, *path),
            cmocka_unit_test_prestate(quantising_reports_progress_and_can_be_cancelled, *path),
        };
        print_message("%s\n", *path);
        failed += cmocka_run_group_tests(tests, NULL, NULL);
    }
    return failed;
}
