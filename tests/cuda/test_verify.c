/* lk_cuda_verify(), against one plain call for each token, on the same GPU and on the CPU. */
#include "batches.h"
#include "sampling/drafted.h"

#include <string.h>

typedef struct verify_call {
    drafted host;
    lk_sample_params shared, *each; /* with the twins of their lists */
    lk_cuda_params params;
    lk_cuda_queue queue;
    lk_logits logits;
    lk_drafts drafts;
    lk_sample_output output;
} verify_call;

static size_t accepted;

static lk_cuda_queue queue_with_room(const drafted *d, size_t max_history)
{
    size_t size;
    CHECK_OK(lk_cuda_verify_workspace_size(gpu, d->drafts.sequences, d->logits.rows,
                                           d->logits.vocab, max_history, &size));
    return sized_queue(0, size);
}

/* Gives each sequence parameters of its own, and the workspace no more room than they need. */
static void prepare(verify_call *c)
{
    const drafted *d = &c->host;
    size_t max_history = 0;
    c->each = scratch(d->drafts.sequences, sizeof *c->each);
    for (size_t s = 0; s < d->drafts.sequences; s++) {
        c->each[s] = params_twin(&d->params[s]);
        if (max_history < d->params[s].history_count)
            max_history = d->params[s].history_count;
    }
    c->params = (lk_cuda_params)LK_CUDA_PARAMS_INIT;
    c->params.rows = twin(c->each);
    c->queue = queue_with_room(d, max_history);
    c->logits = logits_twin(&d->logits);
    c->drafts =
        (lk_drafts){sizeof c->drafts,       d->drafts.sequences,      twin(d->drafts.starts),
                    twin(d->drafts.inputs), twin(d->drafts.uniforms), twin(d->drafts.offsets)};
    c->output = d->got;
    c->output.tokens = twin(d->got.tokens);
#define TWIN(name, width) c->output.name = twin(d->got.name);
    OPTIONAL_ARRAYS(TWIN, d->got)
    (void)twin(d->counts); /* not while a graph is captured */
}

static lk_status enqueue(const verify_call *c)
{
    return lk_cuda_verify(&c->queue, &c->logits, &c->drafts, &c->params, &c->output,
                          twin(c->host.counts));
}

static void fetch(drafted *d)
{
    copy_from_twin(d->counts);
    copy_from_twin(d->got.tokens);
#define FETCH(name, width) copy_from_twin(d->got.name);
    OPTIONAL_ARRAYS(FETCH, d->got)
}

static void drop_sampler(void *sampler)
{
    lk_sampler_destroy(sampler);
}

/* Log-probabilities have the bits of the same device's. All else also has the CPU's. */
static lk_sampler *reference_for(const drafted *d)
{
    if (!d->got.logprobs && !d->got.top_logprobs)
        return cpu_sampler;
    lk_sampler *sampler;
    CHECK_OK(lk_sampler_create(gpu, d->logits.vocab, &sampler));
    at_end(drop_sampler, sampler);
    return sampler;
}

static void graph_case(uint64_t *random)
{
    const bool large = !is_small_run() && current_case() % 4 == 3;
    const size_t sequences = random_between(random, 1, is_small_run() ? 3 : 6),
                 rows = sequences + random_between(random, 2, is_small_run() ? 6 : 40);
    const lk_logits distinct = sized_logits(random, random_type(random), 2,
                                            random_between(random, 2, large ? 140000 : 300));
    verify_call c = {.host = random_pass(random, &distinct, sequences, rows)};
    drafted *d = &c.host;
    const bool shared = current_case() % 3 == 1;
    for (size_t s = 1; shared && s < sequences; s++)
        d->params[s] = d->params[0];
    prepare(&c);
    uint64_t *positions = scratch(sequences, sizeof *positions);
    c.params.positions = twin(positions);
    if (shared) {
        c.params.shared = memcpy(&c.shared, c.each, sizeof c.shared);
        c.params.rows = NULL;
    }
    lk_sampler *sampler = reference_for(d);
    begin_graph(&c.queue);
    CHECK_OK(enqueue(&c));
    cudaGraphExec_t graph = end_graph(&c.queue);

    for (size_t step = 0; step < 3; step++) {
        for (size_t s = 0; s < sequences; s++)
            positions[s] = d->params[s].position += step * s;
        draft_and_decode(random, sampler, d);
        copy_to_twin(positions);
        copy_to_twin(d->drafts.starts);
        copy_to_twin(d->drafts.inputs);
        if (step)
            CUDA(cudaGraphLaunch(graph, c.queue.stream));
        else
            CHECK_OK(enqueue(&c));
        fetch(d);
        accepted += check_verified(step ? "in a graph" : "on a stream", d);
    }
}

static void verified_drafts_have_the_bits_of_plain_calls(void **state)
{
    (void)state;
    const size_t cases = gpu_effort(6, 60, 1500);
    run_cases(__func__, cases, graph_case);
    assert_true(getenv("LK_CASE") || accepted > cases);
}

/* Two greedy sequences of two rows, whose drafts are right. The first has a penalty. */
static void prepare_pair(verify_call *c)
{
    uint64_t random = 1;
    const float values[3] = {0, 1, 0};
    const lk_logits distinct = single_row(values, COUNT(values));
    drafted *d = &c->host;
    *d = random_pass(&random, &distinct, 2, 4);
    d->logits.masks = NULL;
    d->got = full_output(4, 1, 1);
    d->drafts.starts = scratch_copy((uint32_t[]){0, 2, 4}, 3, sizeof(uint32_t));
    d->drafts.inputs = scratch_copy((int32_t[]){1, 1, 1, 1}, 4, sizeof(int32_t));
    d->params[0] = (lk_sample_params)LK_SAMPLE_PARAMS_INIT;
    d->params[0].temperature = 0;
    d->params[0].history = d->drafts.inputs;
    d->params[0].history_count = 4;
    d->params[1] = d->params[0];
    d->params[0].presence_penalty = 0.5F;
    prepare(c);
}

static void check_first_fails(verify_call *c, lk_status status, uint32_t count_of_second)
{
    CHECK_OK(enqueue(c));
    fetch(&c->host);
    assert_int_equal(c->host.got.tokens[0], -1);
    assert_int_equal(c->host.got.statuses[0], status);
    assert_int_equal(c->host.counts[0], 0);
    assert_int_equal(c->host.counts[1], count_of_second);
}

static void verifying_reports_faults_that_only_the_gpu_sees(void **state)
{
    (void)state;
    verify_call c;
    prepare_pair(&c);
    c.queue = queue_with_room(&c.host, 3);
    check_first_fails(&c, LK_ERR_LIMIT, 2);
    c.queue = queue_with_room(&c.host, 0);
    c.queue.workspace_bytes--;
    assert_int_equal(enqueue(&c), LK_ERR_ARGUMENT);

    prepare_pair(&c);
    c.each[0].temperature = 1;
    c.each[0].draw = LK_DRAW_UNIFORM;
    copy_to_twin(c.each);
    c.drafts.uniforms = NULL;
    check_first_fails(&c, LK_ERR_ARGUMENT, 2);

    prepare_pair(&c);
    c.drafts.starts = twin(scratch_copy((uint32_t[]){0, 9, 4}, 3, sizeof(uint32_t)));
    check_first_fails(&c, LK_ERR_ARGUMENT, 0);
}

int run_cuda_verify_tests(void)
{
    const struct CMUnitTest verify[] = {
        TEST(verified_drafts_have_the_bits_of_plain_calls),
        TEST(verifying_reports_faults_that_only_the_gpu_sees),
    };
    return cmocka_run_group_tests(verify, NULL, NULL);
}
