#include "engine/results.h"

#include "base/memory.h"

lk_results *lk_results_create(size_t prompts, const lk_generate_params *params)
{
    const size_t per_prompt = params->samples * params->n_best, count = lk_mul(prompts, per_prompt);
    lk_results *results =
        lk_alloc(1, lk_add(sizeof *results, lk_mul(count, sizeof(lk_owned_result))));
    if (!results)
        return NULL;
    results->sparse = params->beams > 1;
    results->count = results->sparse ? 0 : count;
    results->room = count;
    results->per_prompt = per_prompt;
    for (size_t i = 0; i < count; i++)
        results->owned[i].result = (lk_result){.index = i,
                                               .prompt = i / per_prompt,
                                               .rank = (uint32_t)(i % per_prompt),
                                               .top_count = params->top_logprobs};
    return results;
}

lk_result *lk_results_next(lk_results *results)
{
    for (; results->sparse && results->visited < results->room; results->visited++) {
        const lk_owned_result owned = results->owned[results->visited];
        if (!owned.result.finish && !owned.result.rank)
            break;
        if (!owned.result.finish)
            continue;
        results->owned[results->visited++] = (lk_owned_result){0};
        lk_owned_result *place = &results->owned[results->count];
        *place = owned;
        place->result.index = results->count++;
        return &place->result;
    }
    return NULL;
}

static lk_action tell(lk_results *results, const lk_result *result,
                      const lk_generate_params *params)
{
    if (results->cancelled || !params->on_result)
        return LK_ACTION_CONTINUE;
    const lk_action action = params->on_result(params->user, result);
    results->cancelled |= action == LK_ACTION_CANCEL;
    return action;
}

void lk_results_report(lk_results *results, lk_result *result, const lk_generate_params *params)
{
    if (!results->sparse) {
        if (tell(results, result, params) == LK_ACTION_STOP && result->finish != LK_FINISH_ERROR)
            result->finish = LK_FINISH_STOP;
        return;
    }
    size_t told = results->count;
    while (lk_results_next(results))
        continue;
    for (const size_t end = results->count; told < end; told++)
        tell(results, &results->owned[told].result, params);
}

static lk_status reserve(lk_owned_result *owned, size_t count, int logprobs)
{
    LK_TRY(lk_reserve(&owned->tokens, &owned->token_capacity, count, sizeof *owned->tokens));
    owned->result.tokens = owned->tokens;
    if (logprobs)
        LK_TRY(
            lk_reserve(&owned->logprobs, &owned->logprob_capacity, count, sizeof *owned->logprobs));
    owned->result.logprobs = owned->logprobs;
    if (!(count *= owned->result.top_count))
        return LK_OK;
    LK_TRY(lk_reserve(&owned->top_ids, &owned->top_id_capacity, count, sizeof(int32_t)));
    owned->result.top_ids = owned->top_ids;
    LK_TRY(lk_reserve(&owned->top_logprobs, &owned->top_logprob_capacity, count, sizeof(float)));
    owned->result.top_logprobs = owned->top_logprobs;
    return LK_OK;
}

lk_status lk_result_resize(lk_owned_result *owned, size_t count)
{
    const lk_status status = reserve(owned, count, 1);
    owned->result.count = status == LK_OK ? count : 0;
    return status;
}

lk_status lk_result_append(lk_owned_result *owned, const lk_step_result *chosen, int logprobs)
{
    lk_result *result = &owned->result;
    LK_TRY(reserve(owned, lk_max(result->count + 1, 64), logprobs));
    if (logprobs) {
        owned->logprobs[result->count] = chosen->logprob;
        result->score = result->total += chosen->logprob;
    }
    for (size_t i = 0; i < result->top_count; i++) {
        owned->top_ids[result->count * result->top_count + i] = chosen->best_ids[i];
        owned->top_logprobs[result->count * result->top_count + i] = chosen->best_logprobs[i];
    }
    owned->tokens[result->count++] = chosen->token;
    return LK_OK;
}

void lk_result_fail(lk_owned_result *owned, lk_status status)
{
    owned->message = strdup(lk_last_error());
    owned->result.message = owned->message ? owned->message : "out of memory";
    owned->result.status = status;
    owned->result.finish = LK_FINISH_ERROR;
}

lk_status lk_results_close(lk_results *results, lk_status status)
{
    for (size_t i = results->visited; i < results->room; i++) {
        lk_result *result = &results->owned[i].result;
        if (!result->finish && !(results->sparse && result->rank))
            result->finish = LK_FINISH_CANCELLED;
    }
    while (lk_results_next(results))
        continue;
    for (size_t i = 0; i < results->count; i++) {
        const lk_result *result = &results->owned[i].result;
        if (status != LK_OK || result->status == LK_OK)
            continue;
        if (results->owned[results->count - 1].result.prompt == 0)
            status = lk_fail(result->status, "%s", result->message);
        else
            status = lk_fail(result->status, "prompt %zu: %s", result->prompt, result->message);
    }
    return status;
}

size_t lk_results_count(const lk_results *results)
{
    return results ? results->count : 0;
}

const lk_result *lk_results_get(const lk_results *results, size_t index)
{
    return index < lk_results_count(results) ? &results->owned[index].result : NULL;
}

const lk_timings *lk_results_timings(const lk_results *results)
{
    return &results->timings;
}

void lk_results_destroy(lk_results *results)
{
    for (size_t i = 0; results && i < results->room; i++) {
        free(results->owned[i].tokens);
        free(results->owned[i].logprobs);
        free(results->owned[i].top_ids);
        free(results->owned[i].top_logprobs);
        free(results->owned[i].message);
    }
    free(results);
}
