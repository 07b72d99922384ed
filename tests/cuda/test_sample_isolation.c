/* In lk_cuda_sample_batch() a row's result is its own: beside faulty rows, in any batch, in a
 * graph, and beside another stream. */
#include "sample_call.h"

#include <math.h>
#include <pthread.h>
#include <string.h>

/* ---- Faulty rows ---- */

static lk_sequences one_sequence(uint32_t length)
{
    return (lk_sequences){scratch_copy(&(int32_t){0}, 1, 4), scratch_copy(&length, 1, 4), 1};
}

enum { FAULTS = 17 };

static void spoil(lk_sample_params *p, size_t fault)
{
    /* clang-format off */
    switch (fault) {
    case 0: p->temperature = NAN; break;
    case 1: p->top_p = 1.5F; break;
    case 2: p->min_p = -0.1F; break;
    case 3: p->typical_p = NAN; break;
    case 4: p->min_keep = 0; break;
    case 5: p->repetition_penalty = 0; break;
    case 6: p->frequency_penalty = INFINITY; break;
    case 7: p->no_repeat_ngram = -1; break;
    case 8: p->prompt_count = p->history_count + 1; break;
    case 9: p->draw = (lk_draw)4; break;
    case 10: p->order = (lk_order)2; break;
    case 11: p->uniform = 2; break;
    case 12: p->draw = LK_DRAW_MT19937; p->position = LK_MAX_HISTORY + 1; break;
    case 13: p->history = NULL; p->history_count += 3; break;
    case 14: p->eos_count = LK_MAX_HISTORY + 1; break;
    case 15: p->banned = one_sequence(0); break;
    default: p->biased = one_sequence(1); p->biases = scratch_copy(&(float){NAN}, 1, 4); break;
    }
    /* clang-format on */
}

static void faults_case(uint64_t *random)
{
    batch b = random_batch(random, true);
    const size_t rows = b.logits.rows;
    spoil_logits(random, &b.logits);
    lk_sample_params *given = scratch(rows, sizeof *given);
    for (size_t row = 0, fault = current_case(); row < rows; row++) {
        lk_sample_params *p = &b.params[row];
        if (one_in(random, 4))
            spoil(p, fault++ % FAULTS);
        else if (one_in(random, 4))
            p->seed = LK_SEED_RANDOM;
        given[row] = *p;
        /* The CPU would take a seed from the system, so it is given another fault. */
        if (p->seed == LK_SEED_RANDOM && p->temperature > 0 && p->draw != LK_DRAW_UNIFORM)
            p->min_keep = 0;
    }
    call c;
    prepare_call(&c, b, full_output(rows, 3, 5), 0);
    give_rows(&c, given);
    enqueue_call(&c);
    check_call(&c);
}

/* With no other array, the kernel has begun the row by the time that it sees the seed. */
static void unseeded_case(uint64_t *random)
{
    batch b = random_batch(random, true);
    const size_t rows = b.logits.rows;
    b.logits.bias = NULL;
    b.logits.mask_modes = NULL;
    lk_sample_params *values = scratch_copy(b.params, rows, sizeof *values);
    for (size_t row = 0; row < rows; row += 2)
        values[row].seed = LK_SEED_RANDOM;
    lk_sample_params shared = LK_SAMPLE_PARAMS_INIT;
    shared.top_k = (int32_t)PICK(random, 0, 50);
    call c;
    prepare_call(&c, b, full_output(rows, 3, 5), 0);
    give_shared(&c, shared);
    c.params.seeds =
        twin(override_field(&c, offsetof(lk_sample_params, seed), sizeof(uint64_t), values));
    for (size_t row = 0; row < rows; row += 2)
        c.host.params[row].min_keep = 0; /* the CPU's fault, as above */
    enqueue_call(&c);
    check_call(&c);
}

/* If these rows were served, they would all draw with the same bits. */
static void unseeded_batch_case(uint64_t *random)
{
    batch b = random_batch(random, true);
    const size_t rows = b.logits.rows;
    lk_sample_params shared = LK_SAMPLE_PARAMS_INIT;
    shared.draw = current_case() % 2 ? LK_DRAW_PHILOX : LK_DRAW_STABLE;
    call c;
    prepare_call(&c, b, full_output(rows, 3, 5), 0);
    give_shared(&c, shared);
    for (size_t row = 0; row < rows; row++)
        c.host.params[row].min_keep = 0; /* the CPU's fault, as above */
    enqueue_call(&c);
    check_call(&c);
}

static void a_bad_or_unseeded_row_fails_alone(void **state)
{
    (void)state;
    run_cases(__func__, gpu_effort(4, SHAPES, 20 * SHAPES), faults_case);
    run_cases(__func__, gpu_effort(4, SHAPES, 5 * SHAPES), unseeded_case);
    run_cases(__func__, gpu_effort(2, SHAPES, SHAPES), unseeded_batch_case);
}

/* ---- Batches, graphs and streams ---- */

/* The batch sets the size of a row's cluster, and with it who adds up which tokens. */
static void company_case(uint64_t *random)
{
    static const size_t vocabs[] = {1000, 20011, 50257, 131101}, counts[] = {1, 9, 65, 300};
    const size_t vocab = vocabs[current_case() % COUNT(vocabs)], distinct = 3;
    const lk_type type = vocab > 100000 ? LK_TYPE_BF16 : random_type(random);
    const batch few = sized_batch(random, type, distinct, vocab, true);
    call alone = {0};
    for (size_t i = 0; i < COUNT(counts); i++) {
        const size_t rows = counts[i];
        size_t *order = scratch(rows, sizeof *order);
        lk_sample_params *params = scratch(rows, sizeof *params);
        for (size_t row = 0; row < rows; row++) {
            order[row] = row == rows - 1 ? 0 : random_below(random, distinct);
            params[row] = few.params[order[row]];
        }
        call c;
        prepare_call(&c, (batch){gather_rows(&few.logits, order, rows), params},
                     full_output(rows, 5, 16), 0);
        give_rows(&c, params);
        enqueue_call(&c);
        fetch_call(&c);
        if (rows == 1)
            alone = c;
        for (size_t row = 0; row < rows; row++)
            if (order[row] == 0)
                check_same_bits(describe_row(&c, row), &c.got, row, &alone.got, 0);
    }
}

static void a_row_has_the_same_bits_in_any_batch(void **state)
{
    (void)state;
    run_cases(__func__, gpu_effort(1, 8, 100), company_case);
}

static void graph_case(uint64_t *random)
{
    call c;
    prepare_random_call(random, &c, 0);
    if (one_in(random, 2))
        give_rows(&c, c.host.params);
    else
        give_shared(&c, c.host.params[0]);
    const size_t rows = c.logits.rows;
    uint64_t *seeds = scratch(rows, sizeof *seeds), *positions = scratch(rows, sizeof *positions);
    c.params.seeds = twin(seeds);
    c.params.positions = twin(positions);
    begin_graph(&c.queue);
    enqueue_call(&c);
    cudaGraphExec_t graph = end_graph(&c.queue);
    memset(&c.shared, 0xFF, sizeof c.shared); /* it was only borrowed */

    for (size_t launch = 0; launch < 3; launch++) {
        for (size_t row = 0; row < rows; row++) {
            c.host.params[row].seed = seeds[row] = random_bits(random) >> 1;
            c.host.params[row].position = positions[row] = launch + random_below(random, 50);
        }
        copy_to_twin(seeds);
        copy_to_twin(positions);
        CUDA(cudaGraphLaunch(graph, c.queue.stream));
        check_call(&c);
    }
}

static void a_graph_reads_new_seeds_and_positions(void **state)
{
    (void)state;
    run_cases(__func__, gpu_effort(1, SMALL_SHAPES, 10 * SHAPES), graph_case);
}

/* Returns NULL if all went well. */
static void *enqueue_often(void *given)
{
    const call *c = given;
    for (size_t i = 0; i < 4; i++) /* enough to overlap */
        if (lk_cuda_sample_batch(&c->queue, &c->logits, &c->params, &c->output) != LK_OK)
            return given;
    return NULL;
}

static void streams_case(uint64_t *random)
{
    call c[2];
    for (size_t i = 0; i < 2; i++) {
        prepare_random_call(random, &c[i], i);
        give_rows(&c[i], c[i].host.params);
    }
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, enqueue_often, &c[1]) == 0, "cannot start a thread");
    void *failed[2] = {enqueue_often(&c[0])};
    pthread_join(thread, &failed[1]);
    CHECK(!failed[0] && !failed[1], "a call failed");
    for (size_t i = 0; i < 2; i++)
        check_call(&c[i]);
}

static void two_threads_and_streams_share_a_device(void **state)
{
    (void)state;
    run_cases(__func__, gpu_effort(1, SMALL_SHAPES, 10 * SHAPES), streams_case);
}

int run_sample_isolation_tests(void)
{
    const struct CMUnitTest isolation[] = {
        TEST(a_bad_or_unseeded_row_fails_alone),
        TEST(a_row_has_the_same_bits_in_any_batch),
        TEST(a_graph_reads_new_seeds_and_positions),
        TEST(two_threads_and_streams_share_a_device),
    };
    return cmocka_run_group_tests(isolation, NULL, NULL);
}
