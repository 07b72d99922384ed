#include "decode/results.h"

#include "base/memory.h"

lk_results *lk_results_create(size_t prompts, size_t each)
{
    const size_t count = lk_mul(prompts, each);
    lk_results *results = lk_alloc(1, lk_add(sizeof *results, lk_mul(count, sizeof(lk_entry))));
    if (!results)
        return NULL;
    results->count = count;
    for (size_t i = 0; i < count; i++)
        results->entries[i].result = (lk_result){.index = i, .prompt = i / each};
    return results;
}

lk_status lk_entry_append(lk_entry *entry, int32_t token, const float *logprob)
{
    lk_result *result = &entry->result;
    const size_t room = lk_max(result->count + 1, 64);
    LK_TRY(lk_reserve(&entry->tokens, &entry->token_capacity, room, sizeof token));
    result->tokens = entry->tokens;
    if (logprob) {
        LK_TRY(lk_reserve(&entry->logprobs, &entry->logprob_capacity, room, sizeof *logprob));
        result->logprobs = entry->logprobs;
        entry->logprobs[result->count] = *logprob;
        result->score += *logprob;
    }
    entry->tokens[result->count++] = token;
    return LK_OK;
}

void lk_entry_fail(lk_entry *entry, lk_status status)
{
    entry->message = strdup(lk_last_error());
    entry->result.message = entry->message ? entry->message : "out of memory";
    entry->result.status = status;
    entry->result.finish = LK_FINISH_ERROR;
}

lk_status lk_results_close(lk_results *results, lk_status status)
{
    for (size_t i = 0; i < results->count; i++) {
        lk_result *result = &results->entries[i].result;
        if (result->finish == LK_FINISH_NONE)
            result->finish = LK_FINISH_CANCELLED;
        if (status != LK_OK || result->status == LK_OK)
            continue;
        if (results->entries[results->count - 1].result.prompt == 0)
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
    return index < lk_results_count(results) ? &results->entries[index].result : NULL;
}

const lk_timings *lk_results_timings(const lk_results *results)
{
    return &results->timings;
}

void lk_results_destroy(lk_results *results)
{
    for (size_t i = 0; i < lk_results_count(results); i++) {
        free(results->entries[i].tokens);
        free(results->entries[i].logprobs);
        free(results->entries[i].message);
    }
    free(results);
}
