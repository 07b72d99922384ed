/* A task that decodes greedily or samples. Only the host can ask a guard, so only a guarded task's
 * first step in a window (its frontier) is masked. The later steps are drafts, which the host
 * verifies from their best tokens.
 *
 * A guarded task chooses as if it had no token budget, so that it gives what any larger budget
 * would. Once the budget rules out such a choice, the task is forced: it makes that choice again,
 * and all later ones, with masks that let the text end within the budget. */
#include "base/memory.h"
#include "engine/draft/drafter.h"
#include "guard/state.h"

static lk_status prepare(lk_task *task)
{
    const lk_request *r = task->request;
    LK_TRY(lk_history_update(&task->history, &r->sampling, task->ids, task->id_count));
    return r->guard && !task->guard ? lk_guard_fork(r->guard, &task->guard) : LK_OK;
}

static void release(lk_task *task, int resumes)
{
    lk_tree_destroy(task);
    if (resumes)
        return;
    lk_history_clear(&task->history);
    lk_guard_release(task->guard);
    task->guard = NULL;
}

static void stage(lk_task *task, lk_step *step)
{
    lk_sequence *sequences = lk_step_stage_sequences(step, task);
    sequences->lists_best = lk_task_lists_best(task) || task->request->params.top_logprobs;
    if (sequences->lists_best)
        step->needs |= LK_STEP_DRAFTS | LK_STEP_LOGPROBS;
    if (task->drafted)
        lk_tree_stage(task, step, sequences);
    lk_step_need_samples(step);
    step->needs |= (task->guard && step->window > 1 ? LK_STEP_DRAFTS : 0) |
                   (task->request->params.flags & LK_GENERATE_LOGPROBS ? LK_STEP_LOGPROBS : 0);
}

static int ignores_budget(const lk_task *task)
{
    return lk_guard_can_force(task->guard) && !lk_task_result(task)->result.forced;
}

static lk_status fill_mask(const lk_task *task, lk_guard_state *guard, uint32_t *mask)
{
    return ignores_budget(task) ? lk_guard_fill_unbudgeted(guard, mask)
                                : lk_guard_fill(guard, mask);
}

/* If a draft's mask fails, the task meets that fault when it gets there by itself. */
static lk_status mask(lk_task *task, lk_step *step)
{
    for (size_t i = 1; i <= task->drafted; i++) {
        lk_draft_node *node = &task->draft->nodes[i];
        if (fill_mask(task, node->guard, step->mask) == LK_OK)
            LK_TRY(
                lk_step_write_mask(step, LK_MASKS, task->first_output + node->output, step->mask));
        else
            node->token = -1;
    }
    const lk_status status = fill_mask(task, task->guard, step->mask);
    if (status == LK_OK)
        return lk_step_write_mask(step, LK_MASKS, task->first_output, step->mask);
    lk_task_fail(task, status);
    return LK_OK;
}

/* Advances the guard by `token`, and decides whether the task finishes there. */
static lk_status advance_guard(const lk_task *task, int32_t token, lk_finish *finish)
{
    lk_result *result = &lk_task_result(task)->result;
    const int last = task->generated + 1 == task->request->max_tokens;
    int complete = 0, truncated = 0;
    if (lk_is_eos(&task->request->sampling, token)) {
        *finish = result->forced ? LK_FINISH_LENGTH : LK_FINISH_EOS;
        return LK_OK;
    }
    LK_TRY(lk_guard_advance(task->guard, token));
    if (!last)
        LK_TRY(lk_guard_check_complete(task->guard, &complete));
    if (last || complete)
        LK_TRY(lk_guard_check_truncated(task->guard, &truncated));
    result->forced |= truncated;
    *finish = last || (complete && result->forced) ? LK_FINISH_LENGTH
              : complete                           ? LK_FINISH_STOP
                                                   : LK_FINISH_NONE;
    return LK_OK;
}

static lk_status append(lk_task *task, const lk_step *step, lk_step_result *chosen)
{
    lk_owned_result *owned = lk_task_result(task);
    if (chosen->flags & LK_FLAG_NAN)
        return lk_fail(LK_ERR_NAN, "the model gave a NaN logit at step %zu", task->generated + 1);
    if (chosen->token < 0)
        return lk_fail(LK_ERR_EMPTY, "every token is banned at step %zu", task->generated + 1);
    if (task->guard)
        LK_TRY(advance_guard(task, chosen->token, &chosen->finish));

    const int logprobs = (task->request->params.flags & LK_GENERATE_LOGPROBS) != 0;
    LK_TRY(lk_reserve(&task->ids, &task->id_room, task->id_count + 1, sizeof *task->ids));
    LK_TRY(lk_result_append(owned, chosen, logprobs));
    task->ids[task->id_count++] = chosen->token;
    task->generated++;
    owned->result.finish = chosen->finish;
    lk_step_count_tokens(step, task, 1);
    return LK_OK;
}

static int goes_on(const lk_task *task)
{
    return !task->ended && !task->request->results->cancelled;
}

/* Finds the rank of the token that a draft step would have chosen under its mask; 0 confirms the
 * draft. Gives LK_MAX_TOP_LOGPROBS if the step must run again as a frontier: none of its best
 * tokens is allowed, it met a NaN that the mask may block, or the budget has ruled out a better
 * token. */
static lk_status verify_draft(const lk_task *task, const lk_step *step,
                              const lk_step_result *chosen, size_t *rank)
{
    *rank = LK_MAX_TOP_LOGPROBS;
    if (chosen->flags & LK_FLAG_NAN)
        return LK_OK;
    LK_TRY(lk_guard_find(task->guard, chosen->best_ids, LK_MAX_TOP_LOGPROBS, rank));
    if (!*rank || *rank == LK_MAX_TOP_LOGPROBS || !ignores_budget(task))
        return LK_OK;
    LK_TRY(lk_guard_fill_unbudgeted(task->guard, step->mask));
    int ruled_out = 0;
    for (size_t i = 0; i < *rank; i++)
        ruled_out |= lk_mask_has(step->mask, chosen->best_ids[i]);
    if (ruled_out)
        *rank = LK_MAX_TOP_LOGPROBS;
    return LK_OK;
}

/* If the budget rules out the frontier's token, marks the task as forced. A model of callbacks then
 * chooses again from the same logits; the runtime takes the step again, so as not to wait. */
static lk_status enforce_budget(lk_task *task, lk_step *step, int32_t token, size_t *refused)
{
    if (!ignores_budget(task) || token < 0)
        return LK_OK;
    LK_TRY(lk_guard_find(task->guard, &token, 1, refused));
    lk_task_result(task)->result.forced = *refused != 0;
    task->chooses_again =
        *refused && step->window == 1 && !task->drafted && step->decoder->ops->forward;
    step->needs |= task->chooses_again ? LK_STEP_CHOOSES_AGAIN : 0;
    return LK_OK;
}

/* Accepts the window's steps up to the first wrong draft, which it corrects if it can. */
static lk_status verify_window(lk_task *task, lk_step *step, const lk_step_result *results)
{
    size_t refused = 0;
    LK_TRY(enforce_budget(task, step, results->token, &refused));
    for (size_t i = 0, rank = 0; i < step->window && !refused && !rank && goes_on(task); i++) {
        lk_step_result chosen = results[i * step->outputs];
        if (i && task->guard) {
            LK_TRY(verify_draft(task, step, &chosen, &rank));
            if (rank == LK_MAX_TOP_LOGPROBS)
                break;
            chosen.token = chosen.best_ids[rank];
            chosen.logprob = chosen.best_logprobs[rank];
        }
        LK_TRY(append(task, step, &chosen));
        lk_task_result(task)->result.passes++;
        if (lk_task_is_guessed_for(task))
            lk_guess_learn(task, i ? SIZE_MAX : 0, &chosen);
        lk_task_report(task);
    }
    return LK_OK;
}

static void count_drafts(const lk_task *task, const lk_step *step, size_t fed, size_t accepted)
{
    lk_timings *const all[] = {step->timings, &task->request->results->timings};
    for (size_t i = 0; i < LK_COUNT(all); i++) {
        all[i]->drafts += fed;
        all[i]->accepted_drafts += accepted;
    }
}

/* Accepts the choice at the root, and that at each draft which guessed the choice before it. */
static lk_status verify_tree(lk_task *task, lk_step *step, const lk_step_result *results)
{
    size_t node = 0, refused = 0;
    count_drafts(task, step, task->drafted, 0);
    if (lk_task_is_guessed_for(task))
        lk_guess_recycle(task, results);
    do {
        lk_step_result chosen = results[task->draft->nodes[node].output];
        LK_TRY(enforce_budget(task, step, chosen.token, &refused));
        if (refused)
            break;
        lk_tree_keep(task, step, node);
        LK_TRY(append(task, step, &chosen));
        lk_task_result(task)->result.passes += !node;
        count_drafts(task, step, 0, node != 0);
        if (lk_task_is_guessed_for(task))
            lk_guess_learn(task, node, &chosen);
        node = lk_tree_child(task->draft, node, chosen.token);
        lk_task_report(task);
    } while (node && goes_on(task));
    return LK_OK;
}

static void take(lk_task *task, lk_step *step)
{
    const lk_step_result *results =
        (const lk_step_result *)step->operands[LK_STEP_RESULTS].read + task->first_output;
    const lk_status status = (task->drafted ? verify_tree : verify_window)(task, step, results);
    if (status != LK_OK)
        lk_task_fail(task, status);
}

const lk_task_kind lk_sampling_kind = {prepare, stage, mask, take, NULL, release};
