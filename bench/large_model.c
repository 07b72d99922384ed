#include "large_model.h"

#include "support.h"

#include <logitkit/engine.h>

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>

#define ROUNDS 5

/* The file is unlinked at once, so that no crash leaves gigabytes behind. */
static char *write_nameless_file(const model_shape *shape)
{
    char *path = model_file_write(shape, &format_q4_k_m);
    const int file = open(path, O_RDONLY);
    remove(path);
    free(path);
    if (file < 0 || asprintf(&path, "/proc/self/fd/%d", file) < 0)
        die("cannot open the model's file");
    return path;
}

float *large_model_logits(const large_model *m, size_t count)
{
    lk_decoder *decoder;
    float *logits = allocate(m->shape->vocab, sizeof *logits);
    must(lk_model_decoder(m->model, &decoder));
    must(lk_decoder_prefill(decoder, &(lk_prefix){.ids = m->ids, .count = count - 1}, 1, 1, 1));
    must(lk_decoder_step(decoder, &(uint32_t){0}, &m->ids[count - 1], 1, logits));
    lk_decoder_destroy(decoder);
    return logits;
}

lk_model *large_model_get(large_model *m)
{
    if (m->model)
        return m->model;
    model_random_prompt(m->shape, m->ids, COUNT(m->ids));
    m->owns_file = !m->path;
    if (m->owns_file)
        m->path = write_nameless_file(m->shape);
    lk_model_params params = LK_MODEL_PARAMS_INIT;
    params.context = 2 * LARGE_LONG_PROMPT;
    must(lk_model_load(m->device, m->path, &params, &m->model));
    m->logits = large_model_logits(m, LARGE_PROMPT);
    return m->model;
}

typedef struct ours {
    const int32_t *ids;
    lk_decoder *decoder;
    size_t steps; /* without steps, the prompt is timed */
    lk_generate_params params;
} ours;

/* Sets *generated to the tokens, of which a guard may allow fewer than max_tokens. */
static double time_generation(const ours *o, const lk_generate_params *params, size_t *generated)
{
    const lk_prompt prompt = {sizeof prompt, o->ids, .count = LARGE_PROMPT};
    lk_results *results;
    const double start = now_seconds();
    must(lk_generate(o->decoder, &prompt, 1, params, &results));
    const double seconds = now_seconds() - start;
    *generated = lk_results_timings(results)->generated_tokens;
    lk_results_destroy(results);
    return seconds;
}

/* The steps cost what they add to a plain call that yields only the first token. */
static double time_ours(void *state)
{
    const ours *o = state;
    lk_generate_params first = LK_GENERATE_PARAMS_INIT;
    first.max_tokens = 1;
    first.beams = o->params.beams;
    first.flags = LK_GENERATE_NO_REUSE | LK_GENERATE_NO_DRAFTS;
    size_t tokens;
    const double prompt_seconds = time_generation(o, &first, &tokens);
    if (!o->steps)
        return prompt_seconds;
    const double seconds = time_generation(o, &o->params, &tokens);
    if (tokens <= (o->params.guard_count ? o->steps / 2 : o->steps))
        die("the model made %zu of %zu tokens", tokens, 1 + o->steps);
    return (seconds - prompt_seconds) / (double)(tokens - 1);
}

static void destroy_ours(void *state)
{
    ours *o = state;
    lk_decoder_destroy(o->decoder);
    free(o);
}

lk_generate_params large_model_params(size_t steps, size_t beams)
{
    lk_generate_params params = LK_GENERATE_PARAMS_INIT;
    params.max_tokens = 1 + steps;
    params.beams = beams;
    params.flags = LK_GENERATE_NO_REUSE | LK_GENERATE_NO_DRAFTS;
    return params;
}

void large_model_enter_with(bench_case *c, large_model *m, role part, const char *name,
                            size_t steps, lk_generate_params params)
{
    ours *o = allocate(1, sizeof *o);
    *o = (ours){m->ids, NULL, steps, params};
    must(lk_model_decoder(large_model_get(m), &o->decoder));
    c->max_rounds = ROUNDS;
    time_ours(o); /* to warm up */
    bench_enter(c, (contender){part, name, NULL, destroy_ours, o, time_ours});
}

void large_model_enter(bench_case *c, large_model *m, role part, const char *name, size_t steps,
                       size_t beams)
{
    large_model_enter_with(c, m, part, name, steps, large_model_params(steps, beams));
}

typedef struct batch {
    model_task task;
    lk_decoder *decoder;
    lk_engine *engine;
    lk_prompt prompts[];
} batch;

/* With steps, the prompts come from the cache but for their last token, so all start at once. */
static double time_batch(void *state)
{
    const batch *b = state;
    lk_generate_params params = large_model_params(0, 1);
    if (b->task.steps) {
        params.max_tokens = b->task.steps;
        params.flags &= ~(uint64_t)LK_GENERATE_NO_REUSE;
    }
    lk_results *results;
    const double start = now_seconds();
    must(lk_generate(b->decoder, b->prompts, b->task.sequences, &params, &results));
    const double seconds = now_seconds() - start;
    lk_results_destroy(results);
    return seconds / (double)params.max_tokens;
}

static void destroy_batch(void *state)
{
    batch *b = state;
    lk_engine_destroy(b->engine);
    lk_decoder_destroy(b->decoder);
    free(b);
}

/* Each prompt starts one id later, so they share no keys or values. */
void large_model_enter_task(bench_case *c, large_model *m, const model_task *task)
{
    const model_shape *shape = m->shape;
    batch *b = allocate(1, sizeof *b + task->sequences * sizeof *b->prompts);
    b->task = *task;
    for (size_t i = 0; i < task->sequences; i++)
        b->prompts[i] = (lk_prompt){sizeof(lk_prompt), task->ids + i,
                                    .count = task->prompt_count + (task->steps > 0)};
    const size_t token_bytes = 2 * shape->layers * shape->kv_heads * shape->head_size * 2;
    lk_engine_params params = LK_ENGINE_PARAMS_INIT;
    params.max_rows = task->sequences;
    params.cache_bytes =
        task->sequences * (task->prompt_count + 4 * task->steps + 256) * token_bytes;
    must(lk_model_decoder(large_model_get(m), &b->decoder));
    must(lk_engine_create(b->decoder, &params, &b->engine));
    c->max_rounds = ROUNDS;
    for (size_t i = 0; i < 1 + (task->steps > 0); i++) /* to fill the cache, and to warm up */
        time_batch(b);
    bench_enter(c, (contender){ROLE_OURS, "logitkit", NULL, destroy_batch, b, time_batch});
}

void large_model_destroy(large_model *m)
{
    lk_model_destroy(m->model);
    free(m->logits);
    if (m->owns_file)
        free(m->path);
}
