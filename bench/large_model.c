#include "large_model.h"

#include "support.h"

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

lk_model *large_model_get(large_model *m)
{
    if (m->model)
        return m->model;
    model_random_prompt(m->shape, m->ids, LARGE_PROMPT);
    m->owns_file = !m->path;
    if (m->owns_file)
        m->path = write_nameless_file(m->shape);
    must(lk_model_load(m->device, m->path, NULL, &m->model));

    lk_decoder *decoder;
    m->logits = allocate(m->shape->vocab, sizeof *m->logits);
    must(lk_model_decoder(m->model, &decoder));
    must(lk_decoder_prefill(decoder, &(lk_prefix){.ids = m->ids, .count = LARGE_PROMPT - 1}, 1, 1,
                            1));
    must(lk_decoder_step(decoder, &(uint32_t){0}, &m->ids[LARGE_PROMPT - 1], 1, m->logits));
    lk_decoder_destroy(decoder);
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

void large_model_destroy(large_model *m)
{
    lk_model_destroy(m->model);
    free(m->logits);
    if (m->owns_file)
        free(m->path);
}
