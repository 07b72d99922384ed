/* The generation loop. Prompts are checked one by one, and run in groups. */
#include "base/clock.h"
#include "base/memory.h"
#include "decode/group.h"
#include "decode/params.h"
#include "decode/results.h"

typedef struct generation {
    lk_decoder *decoder;
    lk_generate_params params;
    lk_sample_params shared; /* for the prompts that bring no sampling parameters */
    lk_results *results;

    /* The group in progress. */
    lk_request *requests;
    lk_prefix *prefixes;
    size_t request_count, max_requests;
    /* Its rows that still run, each with its next input and latest pick. */
    uint32_t *rows;
    int32_t *tokens;
    lk_pick *picks;
    size_t running;
} generation;

static lk_entry *entry_of(const generation *g, size_t prompt, size_t sample)
{
    return &g->results->entries[prompt * g->params.samples + sample];
}

/* Tells the callback about a result, and does as it says. */
static lk_status report(const generation *g, lk_result *result)
{
    const lk_action action =
        g->params.on_result ? g->params.on_result(g->params.user, result) : LK_ACTION_CONTINUE;
    if (action == LK_ACTION_STOP && result->finish != LK_FINISH_ERROR)
        result->finish = LK_FINISH_STOP;
    return action == LK_ACTION_CANCEL ? lk_fail(LK_ERR_CANCELLED, "generation was cancelled")
                                      : LK_OK;
}

/* ---- Running a group ---- */

static lk_status record(const generation *g, lk_entry *entry, const lk_pick *pick)
{
    const size_t step = entry->result.count + 1;
    if (pick->flags & LK_FLAG_NAN) {
        lk_entry_fail(entry, lk_fail(LK_ERR_NAN, "the model gave a NaN logit at step %zu", step));
    } else if (pick->token < 0) {
        lk_entry_fail(entry, lk_fail(LK_ERR_EMPTY, "every token is banned at step %zu", step));
    } else {
        const int logprobs = (g->params.flags & LK_GENERATE_LOGPROBS) != 0;
        LK_TRY(lk_entry_append(entry, pick->token, logprobs ? &pick->logprob : NULL));
        entry->result.finish = pick->finish;
    }
    return report(g, &entry->result);
}

static lk_status write_inputs(const generation *g)
{
    lk_device *device = g->decoder->arena.device;
    LK_TRY(lk_write(device, g->decoder->rows, g->rows, g->running * sizeof *g->rows));
    return lk_write(device, g->decoder->tokens, g->tokens, g->running * sizeof *g->tokens);
}

/* Takes in a step's picks. Rows that have finished leave the batch, and cost nothing more. */
static lk_status take_picks(generation *g)
{
    const size_t count = g->running, samples = g->params.samples;
    g->running = 0;
    for (size_t i = 0; i < count; i++) {
        const uint32_t row = g->rows[i];
        lk_entry *entry = entry_of(g, g->requests[row / samples].prompt, row % samples);
        g->results->timings.generated_tokens += g->picks[i].finish != LK_FINISH_ERROR;
        LK_TRY(record(g, entry, &g->picks[i]));
        if (entry->result.finish == LK_FINISH_NONE) {
            g->rows[g->running] = row;
            g->tokens[g->running++] = g->picks[i].token;
        }
    }
    return g->running == count ? LK_OK : write_inputs(g);
}

static lk_status run_steps(generation *g, double start)
{
    lk_decoder *decoder = g->decoder;
    lk_device *device = decoder->arena.device;
    lk_batch batch;
    LK_TRY(lk_batch_create(decoder, g->requests, g->request_count, g->params.samples, &batch));
    const int logprobs = (g->params.flags & LK_GENERATE_LOGPROBS) != 0;
    const lk_op ops[] = {
        {LK_OP_SAMPLE, .sample = {batch, decoder->logits, decoder->vocab, logprobs}},
        {LK_OP_ADVANCE, .advance = {batch, decoder->tokens}},
    };
    lk_plan *choose = lk_arena_plan(&decoder->arena, ops, LK_COUNT(ops), decoder->row_count);
    LK_TRY(decoder->arena.status);

    for (g->running = 0; g->running < decoder->row_count; g->running++) {
        const lk_sample_params *p = &g->requests[g->running / g->params.samples].sampling;
        g->rows[g->running] = (uint32_t)g->running;
        g->tokens[g->running] = p->history[p->history_count - 1];
    }
    LK_TRY(write_inputs(g));
    for (size_t step = 0; g->running; step++) {
        LK_TRY(decoder->ops->step(decoder, g->running));
        LK_TRY(lk_run(device, choose, g->running));
        LK_TRY(lk_read(device, batch.picks, g->picks, g->running * sizeof *g->picks));
        if (step == 0)
            g->results->timings.prompt_seconds += lk_seconds() - start;
        LK_TRY(take_picks(g));
    }
    return LK_OK;
}

static void drop_requests(generation *g)
{
    while (g->request_count)
        free(g->requests[--g->request_count].own_history);
}

static lk_status run_group(generation *g)
{
    lk_timings *timings = &g->results->timings;
    for (size_t i = 0; i < g->request_count; i++) {
        g->prefixes[i] = g->requests[i].prefix;
        timings->prompt_tokens +=
            g->prefixes[i].source_count + g->prefixes[i].count + (g->decoder->start_token < 0);
    }
    const double start = lk_seconds();
    LK_TRY(lk_decoder_prefill(g->decoder, g->prefixes, g->request_count, g->params.samples,
                              g->params.max_tokens));
    const double prefilled = lk_seconds();
    const lk_status status = run_steps(g, start);
    timings->generate_seconds += lk_seconds() - prefilled;
    g->decoder->row_count = 0; /* the public calls have not counted these rows' steps */
    drop_requests(g);
    return status;
}

/* ---- Checking prompts ---- */

static lk_status adopt_sampling(lk_sample_params *sampling, const lk_sample_params *given)
{
    LK_TRY(lk_params_adopt(sampling, given));
    if (!given)
        sampling->temperature = 0;
    if (sampling->draw == LK_DRAW_UNIFORM)
        return lk_fail(LK_ERR_ARGUMENT,
                       "LK_DRAW_UNIFORM gives one number, and generation needs one a token");
    if (!lk_params_use_seed(sampling) && sampling->seed == LK_SEED_RANDOM)
        sampling->seed = 0;
    return lk_seed_resolve(&sampling->seed);
}

static lk_status make_request(const generation *g, const lk_prompt *given, lk_request *request)
{
    const lk_decoder *decoder = g->decoder;
    lk_prompt prompt = LK_PROMPT_INIT;
    LK_TRY(lk_adopt(&prompt, given, "lk_prompt"));
    if (!prompt.count)
        return lk_fail(LK_ERR_ARGUMENT, "the prompt is empty");
    LK_TRY(lk_decoder_check_ids(decoder, prompt.ids, prompt.count));
    LK_TRY(lk_decoder_check_ids(decoder, prompt.forced, prompt.forced_count));
    request->sampling = g->shared;
    if (prompt.sampling)
        LK_TRY(adopt_sampling(&request->sampling, prompt.sampling));

    if (decoder->start_token < 0) {
        if (prompt.forced_count)
            return lk_fail(LK_ERR_ARGUMENT, "forced tokens need a model with an encoder");
        request->prefix = (lk_prefix){prompt.ids, prompt.count - 1, NULL, 0};
    } else {
        int32_t *history = request->own_history =
            lk_alloc(prompt.forced_count + 1, sizeof *history);
        if (!history)
            return LK_ERR_MEMORY;
        history[0] = decoder->start_token;
        for (size_t i = 0; i < prompt.forced_count; i++)
            history[i + 1] = prompt.forced[i];
        request->prefix = (lk_prefix){history, prompt.forced_count, prompt.ids, prompt.count};
    }
    request->sampling.history = request->prefix.ids;
    request->sampling.history_count = request->prefix.count + 1;
    return lk_decoder_check_prefix(decoder, &request->prefix);
}

/* Adds a prompt to the group, or fails its results. */
static lk_status admit(generation *g, const lk_prompt *prompt, size_t index)
{
    lk_request request = {.prompt = index};
    const lk_status status = make_request(g, prompt, &request);
    for (size_t sample = 0; sample < g->params.samples; sample++) {
        if (status == LK_OK)
            entry_of(g, index, sample)->result.seed = request.sampling.seed;
        else
            lk_entry_fail(entry_of(g, index, sample), status);
    }
    if (status == LK_OK) {
        g->requests[g->request_count++] = request;
        return LK_OK;
    }
    free(request.own_history);
    for (size_t sample = 0; sample < g->params.samples; sample++)
        LK_TRY(report(g, &entry_of(g, index, sample)->result));
    return LK_OK;
}

static lk_status run_prompts(generation *g, const lk_prompt *prompts, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        LK_TRY(admit(g, lk_sized_at(prompts, i), i));
        if (g->request_count == g->max_requests)
            LK_TRY(run_group(g));
    }
    return g->request_count ? run_group(g) : LK_OK;
}

static lk_status set_up(generation *g, size_t count, const lk_generate_params *given)
{
    lk_generate_params *params = &g->params;
    LK_TRY(lk_adopt(params, given, "lk_generate_params"));
    LK_TRY(lk_check_count("max_tokens", params->max_tokens, LK_MAX_HISTORY));
    LK_TRY(lk_check_count("samples", params->samples, LK_MAX_ROWS));
    LK_TRY(lk_check_count("batch_rows", params->batch_rows, LK_MAX_ROWS));
    if (params->flags & ~(uint64_t)LK_GENERATE_LOGPROBS)
        return lk_fail(LK_ERR_ARGUMENT, "flags has bits that this version does not know");
    LK_TRY(adopt_sampling(&g->shared, params->sampling));

    g->max_requests = lk_max(lk_min(params->batch_rows / params->samples, count), 1);
    const size_t rows = g->max_requests * params->samples;
    const int allocated = (g->requests = lk_alloc(g->max_requests, sizeof *g->requests)) &&
                          (g->prefixes = lk_alloc(g->max_requests, sizeof *g->prefixes)) &&
                          (g->rows = lk_alloc(rows, sizeof *g->rows)) &&
                          (g->tokens = lk_alloc(rows, sizeof *g->tokens)) &&
                          (g->picks = lk_alloc(rows, sizeof *g->picks)) &&
                          (g->results = lk_results_create(count, params->samples));
    return allocated ? LK_OK : LK_ERR_MEMORY;
}

lk_status lk_generate(lk_decoder *decoder, const lk_prompt *prompts, size_t count,
                      const lk_generate_params *params, lk_results **results)
{
    LK_TRY(LK_CLEAR(results));
    LK_TRY(LK_NEED(decoder));
    if (count) {
        LK_TRY(LK_NEED(prompts));
        LK_TRY(lk_check_size(sizeof *prompts, prompts, "lk_prompt"));
    }
    generation g = {.decoder = decoder, .params = LK_GENERATE_PARAMS_INIT};
    lk_status status = set_up(&g, count, params);
    if (status == LK_OK)
        status = lk_results_close(g.results, run_prompts(&g, prompts, count));
    *results = g.results;
    drop_requests(&g);
    free(g.requests);
    free(g.prefixes);
    free(g.rows);
    free(g.tokens);
    free(g.picks);
    return status;
}
