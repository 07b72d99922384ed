#include "step_costs.h"

#include "../mask_suite.h"
#include "../support.h"

#include <string.h>

typedef struct drafts {
    const char *shape;
    size_t count, branches;
} drafts;

/* The branches start at the result. Their tokens are fixed, so that a random model rejects them. */
static size_t guess_wrong(void *user, const lk_result *result, int32_t *tokens, int32_t *parents,
                          size_t most)
{
    (void)result;
    const drafts *d = user;
    if (most < d->count)
        die("a pass has room for %zu of %zu drafts", most, d->count);
    for (size_t i = 0; i < d->count; i++) {
        tokens[i] = (int32_t)i;
        parents[i] = i < d->branches ? -1 : (int32_t)(i - d->branches);
    }
    return d->count;
}

static lk_action stop_after_steps(void *user, const lk_result *result)
{
    (void)user;
    if (result->passes != result->count)
        die("a draft was right");
    return result->count > LARGE_STEPS ? LK_ACTION_STOP : LK_ACTION_CONTINUE;
}

/* Drafts do not reach past max_tokens, so a callback ends the sequence before that. */
static lk_generate_params with_drafts(drafts *d)
{
    lk_generate_params params = large_model_params(LARGE_STEPS + d->count, 1);
    params.flags &= ~(uint64_t)LK_GENERATE_NO_DRAFTS;
    params.draft = guess_wrong;
    params.on_result = stop_after_steps;
    params.user = d;
    return params;
}

static void run_draft_case(const gpu *g, large_model *m, drafts d)
{
    bench_case c;
    if (!bench_begin(g->bench, &c, "model/drafts=%zu/%s/%s/%s/%s", d.count, d.shape, m->shape->name,
                     format_q4_k_m.name, g->label))
        return;
    large_model_enter_with(&c, m, ROLE_OURS, "logitkit", LARGE_STEPS, with_drafts(&d));
    large_model_enter(&c, m, ROLE_FLOOR, "no drafts", LARGE_STEPS, 1);
    bench_run(g->bench, &c);
}

/* The bounds keep a random model from staying in one string, or from ending soon. */
static const char schema[] =
    "{\"type\":\"array\",\"minItems\":8,\"items\":{\"type\":\"object\",\"properties\":{"
    "\"name\":{\"type\":\"string\",\"maxLength\":60},\"age\":{\"type\":\"integer\",\"minimum\":0,"
    "\"maximum\":120}},\"required\":[\"name\",\"age\"],\"additionalProperties\":false}}";

/* The model has no tokenizer, so its ids stand for the first tokens of a real one. */
static void run_guard_case(const gpu *g, large_model *m, const char *name, float temperature,
                           size_t beams)
{
    bench_case c;
    mask_suite real = {0};
    if (!bench_begin(g->bench, &c, "model/guarded/%s/%s/%s/%s", name, m->shape->name,
                     format_q4_k_m.name, g->label) ||
        !mask_suite_open(&real))
        return;
    lk_vocabulary *vocabulary;
    lk_guard *guard;
    must(lk_vocabulary_create(real.pieces, m->shape->vocab, 0, &vocabulary));
    must(lk_guard_from_schema(vocabulary, (lk_text){schema, strlen(schema)}, &real.params, &guard));

    lk_sample_params sampling = LK_SAMPLE_PARAMS_INIT;
    sampling.temperature = temperature;
    sampling.seed = 1;
    lk_generate_params params = large_model_params(LARGE_STEPS, beams);
    params.sampling = temperature > 0 ? &sampling : NULL;
    large_model_enter_with(&c, m, ROLE_FLOOR, "no guard", LARGE_STEPS, params);
    params.guards = &guard;
    params.guard_count = 1;
    large_model_enter_with(&c, m, ROLE_OURS, "logitkit", LARGE_STEPS, params);
    bench_run(g->bench, &c);

    lk_guard_destroy(guard);
    lk_vocabulary_destroy(vocabulary);
    mask_suite_close(&real);
}

void gpu_bench_step_costs(const gpu *g, large_model *m)
{
    static const drafts cases[] = {{"chain", 0, 1},  {"chain", 7, 1},  {"tree", 7, 4},
                                   {"chain", 15, 1}, {"chain", 31, 1}, {"tree", 31, 10}};
    for (size_t i = 0; i < COUNT(cases); i++)
        run_draft_case(g, m, cases[i]);
    run_guard_case(g, m, "greedy", 0, 1);
    run_guard_case(g, m, "sampled", 0.7f, 1);
    run_guard_case(g, m, "beams=4", 0, 4);
}
