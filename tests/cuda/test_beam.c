/* Whole searches with lk_cuda_beam_step(), against lk_beam_step() on the CPU. */
#include "batches.h"
#include "support/weights.h"

#include <stdio.h>

enum { MAX_TOKENS = 14, FAVOURITES = 8, SMALL_SEARCHES = 6 };

static const struct {
    size_t min_beams, max_beams, max_items, min_vocab, max_vocab;
} searches[] = {
    {1, 4, 5, 3, 60},        {2, 6, 2, 30000, 33000},   {9, 32, 3, 20, 3000},
    {256, 256, 1, 20, 600},  {2, 4, 1, 70000, 160000},  {3, 5, 70, 10, 50},
    {33, 255, 3, 100, 3000}, {1, 1, 3, 2, 5000},        {5, 12, 4, 2, 12},
    {4, 16, 3, 100, 1000},   {140, 256, 2, 2100, 5000},
};

/* The arrays of lk_beam_output, and whether each is by row or by item. */
#define BEAM_ARRAYS(X) \
    X(statuses, false) \
    X(tokens, true)    \
    X(parents, true)   \
    X(totals, true)    \
    X(ended, true)     \
    X(done, false)

typedef struct contest {
    lk_beam_params params;
    lk_logits logits;
    int32_t favourites[FAVOURITES]; /* often among the best, and so used as EOS ids and prompts */
    const char *noise;              /* what rows are cut from; NULL if the logits never change */
    size_t noise_count, steps;
    bool ties;
    lk_beam_search *on_cpu, *on_gpu;
    lk_beam_output want, got;
    bool *parted; /* [items]: a near tie has gone the other way, and it is no longer compared */
} contest;

static size_t items_compared, items_parted;

static size_t element_size(const contest *c)
{
    return lk_float_size(c->logits.type);
}

static void random_rules(uint64_t *random, lk_beam_params *p)
{
    p->max_tokens = random_between(random, 1, gpu_effort(3, MAX_TOKENS, MAX_TOKENS));
    p->length_penalty = PICK(random, 1, 1, 0, 0.6F, 2, -1.5F);
    p->early_stopping = (lk_early_stopping)random_below(random, 3);
    if (p->flags & LK_BEAM_LOGPROBS) { /* else part_ways() could not tell a near tie */
        p->diversity_rate = PICK(random, 0, 0, 0, -0.5F, -5, 0.25F);
        p->flags |= one_in(random, 3) ? LK_BEAM_NO_POOL : 0;
    }
    uint32_t *offsets = one_in(random, 3) ? scratch(p->items, sizeof *offsets) : NULL;
    for (size_t i = 0; offsets && i < p->items; i++)
        offsets[i] = (uint32_t)random_below(random, 20);
    p->length_offsets = offsets;
}

static int32_t *favourite_ids(uint64_t *random, const contest *c, size_t count)
{
    int32_t *ids = scratch(count, sizeof *ids);
    for (size_t i = 0; i < count; i++)
        ids[i] = i < FAVOURITES ? c->favourites[random_below(random, FAVOURITES)]
                                : (int32_t)random_below(random, c->logits.vocab);
    return ids;
}

static lk_sample_params likely_sampling(uint64_t *random, const contest *c)
{
    lk_sample_params p = LK_SAMPLE_PARAMS_INIT;
    p.eos_count = random_below(random, one_in(random, 8) ? LK_MAX_BEAM_EOS + 1 : 4);
    p.eos_ids = favourite_ids(random, c, p.eos_count);
    p.history_count = random_below(random, 12);
    p.history = favourite_ids(random, c, p.history_count);
    p.min_new_tokens = one_in(random, 3) ? (int32_t)random_below(random, 5) : 0;
    if (one_in(random, 2)) {
        p.repetition_penalty = PICK(random, 1, 1.3F, 0.8F);
        p.frequency_penalty = PICK(random, 0, 0, 0.5F);
        p.no_repeat_ngram = (int32_t)random_below(random, 4);
    }
    return p;
}

/* Logits as a model gives them, so that a search lasts. */
static void likely_inputs(uint64_t *random, contest *c)
{
    lk_logits *l = &c->logits;
    l->stride = l->vocab + random_below(random, 3);
    l->data = scratch((l->rows - 1) * l->stride + l->vocab, element_size(c));
    if (one_in(random, 3))
        add_masks(random, l);
    c->ties = c->params.flags & LK_BEAM_LOGPROBS && one_in(random, 2);
    c->noise_count = l->vocab + 50000;
    char *noise = scratch(c->noise_count, element_size(c));
    for (size_t i = 0; i < c->noise_count; i++) {
        const float value = 2 * random_normal(random) - 10;
        put_float(l->type, noise, i, c->ties ? roundf(value) : value);
    }
    c->noise = noise;
    for (size_t i = 0; i < FAVOURITES; i++)
        c->favourites[i] = (int32_t)random_below(random, l->vocab);

    c->params.sampling_count = one_in(random, 3) ? 1 : c->params.items;
    lk_sample_params *sampling = scratch(c->params.sampling_count, sizeof *sampling);
    for (size_t i = 0; i < c->params.sampling_count; i++)
        sampling[i] = likely_sampling(random, c);
    c->params.sampling = one_in(random, 10) ? NULL : sampling;
}

static void next_logits(uint64_t *random, const contest *c)
{
    const lk_logits *l = &c->logits;
    const size_t size = element_size(c);
    for (size_t row = 0; c->noise && row < l->rows; row++) {
        char *values = (char *)l->data + row * l->stride * size;
        const size_t start = random_below(random, c->noise_count - l->vocab);
        memcpy(values, c->noise + start * size, l->vocab * size);
        for (size_t i = 0; i < FAVOURITES; i++) {
            const float value = -8 * random_unit(random);
            put_float(l->type, values, (size_t)c->favourites[i], c->ties ? roundf(value) : value);
        }
        if (one_in(random, 40 * c->params.beams))
            put_float(l->type, values, random_below(random, l->vocab), NAN);
    }
    copy_to_twin(l->data);
}

/* Infinities, biases, candidate lists and extreme penalties. */
static void awkward_inputs(uint64_t *random, contest *c)
{
    const batch b = sized_batch(random, c->logits.type, c->logits.rows, c->logits.vocab, true);
    c->logits = b.logits;
    c->params.sampling = b.params;
    c->params.sampling_count = c->params.items;
    if (one_in(random, 4))
        spoil_logits(random, &c->logits);
}

static lk_beam_search *start(const lk_beam_params *params, size_t size)
{
    lk_beam_search *search;
    CHECK_OK(lk_beam_start(params, scratch((size + 7) / 8, 8), size, &search));
    return search;
}

static lk_beam_output beam_output(const lk_beam_params *p)
{
    lk_beam_output out = LK_BEAM_OUTPUT_INIT;
#define ALLOCATE(name, by_row) \
    out.name = scratch(p->items * ((by_row) ? p->beams : 1), sizeof *out.name);
    BEAM_ARRAYS(ALLOCATE)
    return out;
}

static const char *describe_item(const contest *c, size_t item)
{
    static char text[1400];
    const lk_beam_params *p = &c->params;
    const lk_sample_params *sampling = p->sampling ? &p->sampling[item % p->sampling_count] : NULL;
    (void)snprintf(text, sizeof text,
                   "%s\n  %zu beams, flags %u, length penalty %g, diversity %g, early stopping %d"
                   "\n  after step %zu of %zu, item %zu",
                   describe(&c->logits, item * p->beams, sampling), p->beams, p->flags,
                   p->length_penalty, p->diversity_rate, (int)p->early_stopping, c->steps,
                   p->max_tokens, item);
    return text;
}

/* Log-probabilities that the devices compute themselves can each be off by the bound at every
 * step, times the repetition penalty. The bound also covers the rounding of their sum. */
static void check_sum(const contest *c, size_t item, const char *name, size_t index, float got,
                      float want)
{
    const double bound = 2 * 1.3 * (double)c->steps * logprob_bound(want);
    const bool near = !(c->params.flags & LK_BEAM_LOGPROBS) && isfinite(want) &&
                      fabs((double)got - want) <= bound;
    CHECK(near || lk_float_bits(got) == lk_float_bits(want), "%s: %s %zu is %.9g, want %.9g",
          describe_item(c, item), name, index, got, want);
}

/* Beams stand in the order of their totals. Where those are near and the tokens differ, two
 * candidates were within the error of each other. */
static bool part_ways(const contest *c, size_t item)
{
    const size_t width = c->params.beams, first = item * width;
    if (c->params.flags & LK_BEAM_LOGPROBS)
        return false;
    for (size_t row = first; row < first + width; row++)
        check_sum(c, item, "the total of row", row, c->got.totals[row], c->want.totals[row]);
    memcpy(c->got.totals + first, c->want.totals + first, width * sizeof(float));
    return memcmp(c->got.tokens + first, c->want.tokens + first, width * sizeof(int32_t)) != 0 ||
           memcmp(c->got.parents + first, c->want.parents + first, width * sizeof(uint32_t)) != 0;
}

static void check_step(const contest *c)
{
#define FETCH(name, by_row) copy_from_twin(c->got.name);
    BEAM_ARRAYS(FETCH)
    const lk_beam_output *got = &c->got, *want = &c->want;
    for (size_t item = 0; item < c->params.items; item++) {
        if (c->parted[item] || (c->parted[item] = part_ways(c, item)))
            continue;
        const char *where = describe_item(c, item);
#define COMPARE(name, by_row)                                                                 \
    for (size_t n = (by_row) ? c->params.beams : 1, at = item * n; at < (item + 1) * n; at++) \
        check_elements(where, at, #name, got->name + at, want->name + at, 1, sizeof *got->name);
        BEAM_ARRAYS(COMPARE)
    }
}

static void check_hypotheses(const contest *c, size_t item)
{
    const size_t count = lk_beam_count(c->on_cpu, item);
    CHECK(lk_beam_count(c->on_gpu, item) == count, "%s: %zu hypotheses, want %zu",
          describe_item(c, item), lk_beam_count(c->on_gpu, item), count);
    /* Nearly equal scores may swap their ranks. */
    for (size_t rank = 0; rank < count; rank++) {
        int32_t tokens[2][MAX_TOKENS];
        float logprobs[2][MAX_TOKENS];
        lk_hypothesis got = {sizeof got, tokens[0], .logprobs = logprobs[0]};
        lk_hypothesis want = {sizeof want, tokens[1], .logprobs = logprobs[1]};
        CHECK_OK(lk_beam_get(c->on_gpu, item, rank, &got));
        CHECK_OK(lk_beam_get(c->on_cpu, item, rank, &want));
        const bool same = got.count == want.count && got.running == want.running &&
                          got.row == want.row &&
                          !memcmp(got.tokens, want.tokens, want.count * sizeof *want.tokens);
        if (c->params.flags & LK_BEAM_LOGPROBS) {
            CHECK(same, "%s: rank %zu has %zu tokens from row %u, want other ones: %zu from row %u",
                  describe_item(c, item), rank, got.count, got.row, want.count, want.row);
            check_sum(c, item, "the score of rank", rank, got.score, want.score);
        } else {
            CHECK(fabsf(got.score - want.score) <= 1e-4F * (1 + fabsf(want.score)),
                  "%s: rank %zu has the score %.9g, want %.9g", describe_item(c, item), rank,
                  got.score, want.score);
        }
        if (same)
            check_sum(c, item, "the total of rank", rank, got.total, want.total);
        for (size_t i = 0; same && i < want.count; i++)
            check_sum(c, item, "log-probability", i, got.logprobs[i], want.logprobs[i]);
    }
}

static void read_and_check(const contest *c, const lk_cuda_queue *queue, const void *state)
{
    CHECK_OK(lk_cuda_beam_read(queue, state, c->on_gpu));
    CUDA(cudaStreamSynchronize(queue->stream));
    for (size_t item = 0; item < c->params.items; item++)
        if (!c->parted[item])
            check_hypotheses(c, item);
}

static void run_search(uint64_t *random, contest *c)
{
    size_t size;
    CHECK_OK(lk_beam_workspace_size(&c->params, &size));
    c->on_cpu = start(&c->params, size);
    c->on_gpu = start(&c->params, size);
    c->want = beam_output(&c->params);
    c->got = beam_output(&c->params);
    c->parted = memset(scratch(c->params.items, sizeof(bool)), 0, c->params.items * sizeof(bool));
    lk_beam_output output = c->got;
#define TWIN(name, by_row) output.name = twin(output.name);
    BEAM_ARRAYS(TWIN)
    const lk_logits logits = logits_twin(&c->logits);
    const lk_cuda_queue queue = queue_for(0, &logits), bare = sized_queue(0, 0);
    void *state = gpu_garbage(size, 8);
    CHECK_OK(lk_cuda_beam_write(&bare, c->on_gpu, state));

    cudaGraphExec_t graph = NULL;
    if (one_in(random, 3)) {
        CUDA(cudaStreamSynchronize(queue.stream));
        begin_graph(&queue);
        CHECK_OK(lk_cuda_beam_step(&queue, c->on_gpu, state, &logits, &output));
        graph = end_graph(&queue);
    }
    while (c->steps <= c->params.max_tokens) { /* the last step finds all items done */
        next_logits(random, c);
        if (graph)
            CUDA(cudaGraphLaunch(graph, queue.stream));
        else
            CHECK_OK(lk_cuda_beam_step(&queue, c->on_gpu, state, &logits, &output));
        (void)lk_beam_step(cpu_sampler, c->on_cpu, &c->logits, &c->want);
        c->steps++;
        check_step(c);
        if (c->steps > c->params.max_tokens || one_in(random, 5))
            read_and_check(c, &bare, state);
    }
    items_compared += c->params.items;
    for (size_t item = 0; item < c->params.items; item++)
        items_parted += c->parted[item];
}

static void search_case(uint64_t *random, uint32_t flags, void (*inputs)(uint64_t *, contest *))
{
    const size_t i = current_case() % COUNT(searches);
    contest c = {LK_BEAM_PARAMS_INIT, LK_LOGITS_INIT, .steps = 0};
    c.params.flags = flags;
    c.params.beams = random_between(random, searches[i].min_beams, searches[i].max_beams);
    c.params.items = random_between(random, (searches[i].max_items + 1) / 2, searches[i].max_items);
    random_rules(random, &c.params);
    c.logits.type = random_type(random);
    c.logits.rows = c.params.items * c.params.beams;
    c.logits.vocab = random_between(random, searches[i].min_vocab, searches[i].max_vocab);
    inputs(random, &c);
    run_search(random, &c);
}

static void logprobs_case(uint64_t *random)
{
    search_case(random, LK_BEAM_LOGPROBS, likely_inputs);
}

static void awkward_case(uint64_t *random)
{
    search_case(random, LK_BEAM_LOGPROBS, awkward_inputs);
}

static void logits_case(uint64_t *random)
{
    search_case(random, 0, likely_inputs);
}

static void beams_on_logprobs_give_the_bits_of_the_cpu(void **state)
{
    (void)state;
    run_cases(__func__, gpu_effort(SMALL_SEARCHES, 6 * COUNT(searches), 2000), logprobs_case);
}

static void beams_on_awkward_rows_give_the_bits_of_the_cpu(void **state)
{
    (void)state;
    run_cases(__func__, gpu_effort(1, 2 * COUNT(searches), 500), awkward_case);
}

static void beams_on_logits_are_near_those_of_the_cpu(void **state)
{
    (void)state;
    items_compared = items_parted = 0;
    run_cases(__func__, gpu_effort(3, 3 * COUNT(searches), 100), logits_case);
    print_message("%zu of %zu items parted at a near tie\n", items_parted, items_compared);
    assert_true(items_parted <= 2 + items_compared / 4);
}

int run_beam_tests(void)
{
    const struct CMUnitTest beam[] = {
        TEST(beams_on_logprobs_give_the_bits_of_the_cpu),
        TEST(beams_on_awkward_rows_give_the_bits_of_the_cpu),
        TEST(beams_on_logits_are_near_those_of_the_cpu),
    };
    return cmocka_run_group_tests(beam, NULL, NULL);
}
