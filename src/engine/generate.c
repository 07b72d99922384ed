/* lk_generate(): a loop that feeds prompts to the decoder's engine as it has room for them. */
#include "base/memory.h"
#include "engine/engine.h"

/* A faulty prompt fails only its own results. */
static void add(lk_engine *e, const lk_prompt *prompt, const lk_generate_params *params,
                lk_results *results, size_t index)
{
    lk_request *request;
    const lk_status status = lk_request_make(e->decoder, prompt, params, &request);
    if (status == LK_OK) {
        request->results = results;
        request->prompt = index;
        request->params.cancelled = NULL; /* the loop asks once for all */
        lk_engine_queue(e, request);
        return;
    }
    lk_owned_result *owned = lk_results_at(results, index, 0);
    for (size_t i = 0; i < params->samples; i++)
        lk_result_fail(&owned[i], status);
    lk_request_trim(request);
    for (size_t i = 0; i < params->samples; i++)
        lk_results_report(results, &owned[i].result, params);
}

static lk_status run(lk_engine *e, const lk_prompt *prompts, size_t count,
                     const lk_generate_params *params, lk_results *results)
{
    for (size_t next = 0; !results->cancelled;) {
        for (; next < count && e->stats.waiting < e->stats.max_rows && !results->cancelled; next++)
            add(e, lk_sized_at(prompts, next), params, results, next);
        if (results->cancelled)
            break;
        if (next == count && !results->unfinished)
            return LK_OK;
        LK_TRY(lk_engine_step(e));
        if (params->cancelled && (next < count || results->unfinished))
            results->cancelled |= params->cancelled(params->user) != 0;
    }
    return lk_fail(LK_ERR_CANCELLED, "generation was cancelled");
}

lk_status lk_generate(lk_decoder *decoder, const lk_prompt *prompts, size_t count,
                      const lk_generate_params *given, lk_results **results)
{
    lk_generate_params params;
    lk_engine *e;
    LK_TRY(LK_CLEAR(results));
    LK_TRY(LK_NEED(decoder));
    if (count) {
        LK_TRY(LK_NEED(prompts));
        LK_TRY(lk_check_size(sizeof *prompts, prompts, "lk_prompt"));
    }
    LK_TRY(lk_request_params(&params, given));
    LK_TRY(lk_engine_enter(decoder, &e));
    if (!(*results = lk_results_create(count, &params)))
        return LK_ERR_MEMORY;

    const size_t max_rows = e->stats.max_rows;
    const lk_timings before = e->timings;
    if (params.batch_rows)
        e->stats.max_rows = lk_min(params.batch_rows, decoder->max_rows);
    const lk_status status =
        lk_engine_leave(e, *results, run(e, prompts, count, &params, *results));
    e->stats.max_rows = max_rows;

    lk_timings *timings = &(*results)->timings;
    timings->prompt_seconds = e->timings.prompt_seconds - before.prompt_seconds;
    timings->generate_seconds = e->timings.generate_seconds - before.generate_seconds;
    timings->steps = e->timings.steps - before.steps;
    timings->read_backs = e->timings.read_backs - before.read_backs;
    return lk_results_close(*results, status);
}
