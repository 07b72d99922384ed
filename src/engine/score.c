/* Teacher forcing: a task whose tokens are all known, and which wants their log-probabilities. */
#include "base/memory.h"
#include "engine/engine.h"

#include <logitkit/score.h>

#include <math.h>

/* The alternatives to a token are those that greedy decoding would list in its place. */
static void stage_alternatives(const lk_task *task, lk_step *step)
{
    lk_sequence *sequences = lk_step_stage_sequences(step, task);
    sequences->lists_best = 1;
    for (uint32_t i = 1; i < task->outputs; i++) {
        sequences[i] = *sequences;
        sequences[i].step_result += i;
    }
    lk_step_need_samples(step);
    step->needs |= LK_STEP_DRAFTS | LK_STEP_LOGPROBS;
}

/* The op scores all outputs, so the other tasks' have the token 0. */
static void stage(lk_task *task, lk_step *step)
{
    const lk_step_operand *targets = &step->operands[LK_TARGETS];
    if (!targets->size) {
        lk_step_take(step, LK_TARGETS, step->outputs * sizeof(int32_t));
        lk_step_take(step, LK_SCORES, step->outputs * sizeof(float));
        if (step->status == LK_OK)
            memset(targets->staged, 0, targets->size);
    }
    if (step->status == LK_OK)
        memcpy((int32_t *)targets->staged + task->first_output,
               task->request->ids + lk_task_wanted(task) + 1, task->outputs * sizeof(int32_t));
    if (task->request->params.top_logprobs)
        stage_alternatives(task, step);
}

static lk_status append(lk_task *task, const lk_step *step, size_t output)
{
    lk_step_result scored;
    if (task->request->params.top_logprobs)
        scored = ((const lk_step_result *)step->operands[LK_STEP_RESULTS].read)[output];
    scored.token = task->request->ids[lk_task_wanted(task) + 1];
    scored.logprob = ((const float *)step->operands[LK_SCORES].read)[output];
    if (isnan(scored.logprob))
        return lk_fail(LK_ERR_NAN, "the model gave a NaN logit at step %zu", task->generated + 1);
    lk_owned_result *owned = lk_task_result(task);
    LK_TRY(lk_result_append(owned, &scored, 1));
    if (++task->generated == task->request->max_tokens)
        owned->result.finish = LK_FINISH_LENGTH;
    return LK_OK;
}

static void take(lk_task *task, lk_step *step)
{
    lk_status status = LK_OK;
    for (size_t i = 0; i < task->outputs && status == LK_OK; i++)
        status = append(task, step, task->first_output + i);
    if (status == LK_OK)
        lk_task_report(task);
    else
        lk_task_fail(task, status);
}

const lk_task_kind lk_scoring_kind = {.stage = stage, .take = take};

static lk_status run(lk_engine *e, const lk_score_params *p, const lk_results *results,
                     float *logprobs)
{
    const lk_result *result = lk_results_get(results, 0);
    for (size_t done = 0; !result->finish;) {
        LK_TRY(lk_engine_step(e));
        for (; done < result->count; done++)
            logprobs[done] = result->logprobs[done];
        if (result->status != LK_OK)
            return lk_fail(result->status, "%s", result->message);
        if (p->on_progress && p->on_progress(p->user, "scoring", done, p->count))
            return lk_fail(LK_ERR_CANCELLED, "scoring was cancelled");
    }
    return LK_OK;
}

lk_status lk_score(lk_decoder *decoder, const lk_score_params *params, float *logprobs)
{
    lk_score_params p = LK_SCORE_PARAMS_INIT;
    lk_generate_params scoring = LK_GENERATE_PARAMS_INIT;
    lk_prompt prompt = LK_PROMPT_INIT;
    lk_engine *e;
    lk_request *request;
    LK_TRY(LK_NEED(decoder));
    LK_TRY(LK_NEED(params));
    LK_TRY(LK_NEED(logprobs));
    LK_TRY(lk_adopt(&p, params, "lk_score_params"));
    LK_TRY(lk_engine_enter(decoder, &e));
    prompt.ids = p.prompt;
    prompt.count = p.prompt_count;
    prompt.forced = p.tokens;
    prompt.forced_count = p.count;
    scoring.flags = LK_GENERATE_SCORE;
    LK_TRY(lk_engine_add(e, &prompt, &scoring, &request));
    const lk_status status = run(e, &p, request->results, logprobs);
    lk_request_destroy(request);
    return status;
}
