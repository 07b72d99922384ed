/* Greedy generation with a real model, by the window and the guard. The time is that of a token, by
 * the host's clock. How often a draft holds depends on the model, so random weights would
 * not do. */
#include "../real_model.h"
#include "../support.h"
#include "gpu.h"

#include <logitkit/model.h>
#include <logitkit/text_guard.h>
#include <logitkit/tokenizer.h>

#include <stdio.h>
#include <stdlib.h>

#define BANNED 1000 /* tokens: every 20th from id 1,000 on */

static const char schema[] =
    "{\"type\": \"object\", \"required\": [\"city\", \"country\", \"population\", \"summary\"],"
    " \"properties\": {\"city\": {\"type\": \"string\"}, \"country\": {\"type\": \"string\"},"
    " \"population\": {\"type\": \"integer\"}, \"summary\": {\"type\": \"string\"}}}";

static const char *const requests[] = {
    "Describe the history of Lisbon.", "Describe the food of Kyoto.",
    "Describe Nairobi as JSON, with its country, population and a summary.",
    "Describe Oslo as JSON, with its country, population and a summary."};

enum { NO_GUARD, BAN_LIST, SCHEMA, GUARDS, PROMPTS = COUNT(requests) };

/* What the cases share. The first that runs makes it. */
typedef struct suite {
    lk_model *model;
    lk_decoder *decoder;
    lk_prompt prompts[PROMPTS];
    lk_vocabulary *vocabulary;
    lk_guard *guards[GUARDS];
    lk_generate_params params;
    lk_sample_params sampling;
    double read_backs; /* a token, in the last turn */
} suite;

static void make_guards(suite *s, const lk_tokenizer *tokenizer)
{
    int32_t banned[BANNED];
    for (int32_t i = 0; i < BANNED; i++)
        banned[i] = 1000 + 20 * i;
    must(lk_guard_from_ids(LK_MASK_BAN, banned, BANNED, &s->guards[BAN_LIST]));

    const size_t vocab = lk_model_get_info(s->model)->vocab;
    lk_text *pieces = allocate(vocab, sizeof *pieces);
    for (size_t id = 0; id < vocab && id < lk_tokenizer_vocab(tokenizer); id++)
        if (!lk_tokenizer_is_special(tokenizer, (int32_t)id))
            pieces[id].data = lk_tokenizer_piece(tokenizer, (int32_t)id, &pieces[id].size);
    must(lk_vocabulary_create(pieces, vocab, 0, &s->vocabulary));
    must(lk_guard_from_schema(s->vocabulary, (lk_text){schema, sizeof schema - 1}, NULL,
                              &s->guards[SCHEMA]));
    free(pieces);
}

static bool load(suite *s, lk_device *device)
{
    char *path = real_model_path("window/");
    if (!path)
        return false;
    lk_tokenizer *tokenizer;
    must(lk_model_load(device, path, NULL, &s->model));
    must(lk_tokenizer_load(path, &tokenizer));
    must(lk_model_decoder(s->model, &s->decoder));
    for (size_t i = 0; i < PROMPTS; i++) {
        const lk_message message = {"user", requests[i], strlen(requests[i])};
        int32_t *ids;
        s->prompts[i] = (lk_prompt)LK_PROMPT_INIT;
        must(lk_tokenizer_encode_chat(tokenizer, &message, 1, &ids, &s->prompts[i].count));
        s->prompts[i].ids = ids;
    }
    make_guards(s, tokenizer);
    lk_tokenizer_destroy(tokenizer);
    free(path);

    s->sampling = (lk_sample_params)LK_SAMPLE_PARAMS_INIT;
    must(lk_model_get_sampling(s->model, &s->sampling));
    s->sampling.temperature = 0;
    s->params = (lk_generate_params)LK_GENERATE_PARAMS_INIT;
    s->params.sampling = &s->sampling;
    s->params.max_tokens = 64;
    s->params.batch_rows = 1;
    s->params.flags = LK_GENERATE_NO_REUSE | LK_GENERATE_NO_DRAFTS;
    return true;
}

static double time_call(const suite *s, const lk_generate_params *params, lk_timings *timings)
{
    lk_results *results;
    const double start = now_seconds();
    must(lk_generate(s->decoder, s->prompts, PROMPTS, params, &results));
    const double seconds = now_seconds() - start;
    *timings = *lk_results_timings(results);
    lk_results_destroy(results);
    return seconds;
}

/* The tokens cost what they add to a call that yields only each prompt's first. lk_timings would
 * give the prompt most of a first window's time, as that has most of its tokens. */
static double time_tokens(void *state)
{
    suite *s = state;
    lk_generate_params first = s->params;
    first.max_tokens = 1;
    first.guard_count = 0;
    lk_timings timings;
    const double prompt_seconds = time_call(s, &first, &timings);
    const double seconds = time_call(s, &s->params, &timings);
    s->read_backs = (double)timings.read_backs / (double)timings.generated_tokens;
    return (seconds - prompt_seconds) / (double)(timings.generated_tokens - PROMPTS);
}

void webgpu_bench_windows(webgpu *g)
{
    static const char *const names[GUARDS] = {"no-guard", "ban-list", "json-schema"};
    suite s = {0};
    for (size_t guard = 0; guard < GUARDS; guard++) {
        for (size_t window = 1; window <= 16; window *= 2) {
            bench_case c;
            if (!bench_begin(g->bench, &c, "window/%s/W=%zu/%s", names[guard], window, g->label))
                continue;
            if (!s.model && !load(&s, g->device))
                return;
            s.params.window = window;
            s.params.guards = &s.guards[guard];
            s.params.guard_count = guard != NO_GUARD;
            c.max_rounds = 3;
            bench_enter(&c, (contender){ROLE_OURS, "logitkit", .state = &s, .time = time_tokens});
            bench_run(g->bench, &c);
            printf("    %.3f read-backs a token\n", s.read_backs);
        }
    }
    for (size_t i = 0; i < PROMPTS; i++)
        free((void *)s.prompts[i].ids);
    for (size_t i = 0; i < GUARDS; i++)
        lk_guard_destroy(s.guards[i]);
    lk_vocabulary_destroy(s.vocabulary);
    lk_decoder_destroy(s.decoder);
    lk_model_destroy(s.model);
}
