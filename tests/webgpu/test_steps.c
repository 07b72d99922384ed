/* The ops that choose tokens, on a batch that mixes samples, searches and scored inputs. Each task
 * must get the CPU's tokens, and the bits that it gets alone with the least that the ops offer. */
#include "backend/arena.h"
#include "base/memory.h"
#include "gpu.h"
#include "rules/lists.h"

enum { TASKS = 6, MOST_BEAMS = 4, INPUTS = TASKS * MOST_BEAMS, STEPS = 4, PROMPT = 5 };
enum { VOCAB = 4200, STRIDE = PROMPT + STEPS + 1, SEARCH_WORDS = 256, LIST_WORDS = 512 };

#define ARRAYS(X)                                    \
    X(lk_sequence, sequences, INPUTS)                \
    X(int32_t, words, INPUTS *(STRIDE + 1))          \
    X(uint32_t, masks, INPUTS *LK_MASK_WORDS(VOCAB)) \
    X(lk_step_result, step_results, STEPS *INPUTS)   \
    X(uint32_t, searches, TASKS *SEARCH_WORDS)       \
    X(uint32_t, candidates, TASKS *LIST_WORDS)       \
    X(int32_t, tokens, INPUTS)                       \
    X(uint32_t, parents, INPUTS)                     \
    X(lk_cursor, cursors, INPUTS)                    \
    X(uint32_t, slots, INPUTS *STRIDE)

typedef struct mix {
#define DECLARE(type, name, count) _Alignas(8) type name[count];
    ARRAYS(DECLARE)
    float logits[STEPS][INPUTS][VOCAB];
    size_t inputs, tasks, first[TASKS + 1], max_candidates;
    int drafts, selects;
} mix;

static uint32_t add_search(mix *m, uint64_t *random)
{
    lk_search_header *header = (lk_search_header *)&m->searches[m->tasks * SEARCH_WORDS];
    const uint32_t beams = 2 + (uint32_t)random_below(random, MOST_BEAMS - 1);
    header->rules = (lk_search_rules){1, beams, 2 * beams, .length_penalty = PICK(random, 1, 0.6f)};
    header->rules.flags =
        (uint32_t)PICK(random, 0, LK_BEAM_LOGPROBS, LK_BEAM_NO_POOL, LK_BEAM_PENALIZE_LOGITS);
    header->selects = !one_in(random, 4);
    header->candidates = (uint32_t)m->tasks * LIST_WORDS;
    const lk_search search = lk_search_at(&header->rules, header + 1);
    lk_search_begin(&search, 0, STEPS - random_below(random, 2), 0);
    m->max_candidates = lk_max(m->max_candidates, header->rules.candidates);
    m->selects |= (int)header->selects;
    return beams;
}

/* The tokens below 8 are the likely ones, so penalties and the EOS matter. */
static void add_input(mix *m, uint64_t *random, const lk_sample_params *params)
{
    const size_t i = m->inputs++, base = i * (STRIDE + 1), row = INPUTS - 1 - i;
    lk_sequence *s = &m->sequences[i];
    *s = lk_sequence_make(*params, &m->words[base], base);
    s->history = (uint32_t)base + 1;
    s->max_tokens = STEPS;
    s->step_result = m->parents[i] = (uint32_t)i;
    memcpy(&m->words[s->history], params->history, PROMPT * sizeof *m->words);
    m->cursors[i] = (lk_cursor){(uint32_t)row, PROMPT};
    for (size_t at = 0; at < STRIDE; at++)
        m->slots[row * STRIDE + at] = (uint32_t)random_bits(random);
    for (size_t at = 0; at < LK_MASK_WORDS(VOCAB); at++)
        m->masks[i * LK_MASK_WORDS(VOCAB) + at] = (uint32_t)random_bits(random);
    for (size_t step = 0; step < STEPS; step++)
        for (size_t id = 0; id < VOCAB; id++)
            m->logits[step][i][id] = random_unit(random) * 3 - (id < 8 ? 2.0f : 9.0f);
}

static void add_task(mix *m, uint64_t seed)
{
    uint64_t *random = &seed;
    lk_sample_params p = LK_SAMPLE_PARAMS_INIT;
    p.seed = seed >> 1;
    p.temperature = PICK(random, 0, 0.7f);
    p.top_k = (int32_t)PICK(random, 0, 20);
    p.repetition_penalty = PICK(random, 1, 1.5f, 1.5f);
    p.history = (const int32_t[PROMPT]){1, 2, 3, 1, 4};
    p.history_count = p.prompt_count = PROMPT;
    p.eos_ids = &(int32_t){7};
    p.eos_count = 1;
    const bool searches = one_in(random, 2), guarded = one_in(random, 3);
    const bool lists_best = !searches && one_in(random, 2);
    const uint32_t count = searches ? add_search(m, random) : 1;
    for (uint32_t beam = 0; beam < count; beam++) {
        lk_sequence *s = &m->sequences[m->inputs];
        add_input(m, random, &p);
        s->frontier = guarded ? 0 : LK_UNGUARDED;
        s->search = searches ? (uint32_t)m->tasks * SEARCH_WORDS : LK_NO_SEARCH;
        s->beam = beam;
        s->lists_best = lists_best;
        s->finish = !searches && one_in(random, 5) ? LK_FINISH_LENGTH : LK_FINISH_NONE;
    }
    m->drafts |= lists_best || (guarded && !searches);
    m->first[++m->tasks] = m->inputs;
}

static void run_steps(lk_device *device, mix *m, int logprobs)
{
    lk_arena arena = {.device = device};
#define UPLOAD(type, name, count) \
    const lk_memory name = lk_arena_memory(&arena, count, sizeof(type), m->name);
    ARRAYS(UPLOAD)
    const lk_memory logits = lk_arena_memory(&arena, 1, sizeof *m->logits, NULL);
    const lk_batch batch = {sequences, words, masks, step_results};
    const lk_op ops[] = {{LK_OP_SAMPLE, .sample = {batch, logits, VOCAB, logprobs, m->drafts}},
                         {LK_OP_BEAM, .beam = {batch, logits, VOCAB, searches, candidates,
                                               m->max_candidates, m->selects, tokens, parents}},
                         {LK_OP_ADVANCE, .advance = {batch, cursors, tokens}},
                         {LK_OP_REORDER, .reorder = {cursors, parents, {slots, STRIDE}}}};
    lk_plan_run runs[COUNT(ops)];
    for (size_t i = 0; i < COUNT(ops); i++)
        runs[i] = (lk_plan_run){lk_arena_plan(&arena, &ops[i], 1, INPUTS), m->inputs};
    CHECK_OK(arena.status);
    for (size_t step = 0; step < STEPS; step++) {
        CHECK_OK(lk_write(device, logits, m->logits[step], logits.size));
        CHECK_OK(device->backend->plans_run(device, runs, COUNT(runs)));
    }
#define DOWNLOAD(type, name, count) CHECK_OK(lk_read(device, name, m->name, sizeof m->name));
    ARRAYS(DOWNLOAD)
    lk_arena_clear(&arena);
}

/* All that a task's steps left, without what depends on its place in the batch. */
typedef struct outcome {
    size_t int_count, float_count;
    int64_t ints[256];
    float floats[256];
} outcome;

static void note(outcome *o, int64_t value)
{
    o->ints[o->int_count++] = value;
}

static void note_token(outcome *o, int32_t token, float logprob)
{
    note(o, token);
    o->floats[o->float_count++] = logprob;
}

static void note_search(outcome *o, mix *m, lk_search_header *header)
{
    const lk_search search = lk_search_at(&header->rules, header + 1);
    const lk_candidates *list = (const lk_candidates *)&m->candidates[header->candidates];
    lk_beam_hypothesis ranked[MOST_BEAMS];
    note(o, search.items->done);
    for (size_t i = 0; i < search.items->steps * (size_t)search.rules.beams; i++) {
        note(o, search.backpointers[i].parent);
        note_token(o, search.backpointers[i].token, search.backpointers[i].logprob);
    }
    for (size_t i = 0, count = lk_search_rank(&search, 0, ranked); i < count; i++)
        note_token(o, ranked[i].last.token, ranked[i].score);
    for (size_t i = 0; !header->selects && i < list->count; i++)
        note_token(o, list->list[i].token, list->list[i].logprob);
}

static outcome outcome_of(mix *m, size_t task)
{
    outcome o = {0};
    for (size_t i = m->first[task]; i < m->first[task + 1]; i++) {
        note(&o, m->tokens[i]);
        note(&o, m->cursors[i].position);
        for (size_t at = 0; at < STRIDE; at++)
            note(&o, m->slots[(size_t)m->cursors[i].row * STRIDE + at]);
    }
    const lk_sequence *s = &m->sequences[m->first[task]];
    if (s->search != LK_NO_SEARCH)
        note_search(&o, m, (lk_search_header *)&m->searches[s->search]);
    for (size_t step = 0; step < s->generated; step++) {
        const lk_step_result *result = &m->step_results[step * m->inputs + m->first[task]];
        note(&o, result->finish);
        note_token(&o, result->token, result->logprob);
        for (size_t rank = 0; (s->lists_best || step > s->frontier) && rank < LK_MAX_TOP_LOGPROBS;
             rank++)
            note_token(&o, result->best_ids[rank], result->best_logprobs[rank]);
    }
    return o;
}

static void check_task(mix *got, size_t task, outcome want, float bound, const char *other)
{
    const outcome o = outcome_of(got, task);
    CHECK(o.int_count == want.int_count && !memcmp(o.ints, want.ints, sizeof o.ints),
          "task %zu has other tokens or slots than %s", task, other);
    for (size_t i = 0; i < o.float_count; i++)
        CHECK(fabsf(o.floats[i] - want.floats[i]) <= bound, "task %zu: value %zu is %a, but %a %s",
              task, i, o.floats[i], want.floats[i], other);
}

static mix *run_mix(lk_device *device, const uint64_t *seeds, size_t count, int logprobs)
{
    mix *m = memset(scratch(1, sizeof *m), 0, sizeof *m);
    for (size_t i = 0; i < count; i++)
        add_task(m, seeds[i]);
    run_steps(device, m, logprobs);
    return m;
}

static void mix_case(uint64_t *random)
{
    lk_device *cpu = NULL, *own;
    uint64_t seeds[TASKS];
    for (size_t i = 0; i < TASKS; i++)
        seeds[i] = random_bits(random);
    CHECK_OK(lk_device_or_own(&cpu, &own));
    mix *want = run_mix(cpu, seeds, TASKS, 1);
    lk_device_close(own);

    mix *got = run_mix(gpu, seeds, TASKS, 1), *bare = run_mix(gpu, seeds, TASKS, 0);
    for (size_t i = 0; i < TASKS; i++) {
        check_task(got, i, outcome_of(want, i), 1e-5f, "on the CPU");
        check_task(got, i, outcome_of(run_mix(gpu, &seeds[i], 1, 1), 0), 0, "alone");
        check_task(bare, i, outcome_of(got, i), INFINITY, "with log-probabilities");
    }
}

static void tasks_that_share_a_step_get_their_own_results(void **state)
{
    (void)state;
    run_cases(__func__, effort(2, 12), mix_case);
}

int run_step_tests(void)
{
    const struct CMUnitTest steps[] = {TEST(tasks_that_share_a_step_get_their_own_results)};
    return cmocka_run_group_tests(steps, NULL, NULL);
}
