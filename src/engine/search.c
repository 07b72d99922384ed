/* A task that searches with beams. The device ranks each beam's tokens, and as a rule also selects
 * the next beams, for a window of steps at a time. If guards or the caller must see each
 * hypothesis, the host selects after every step, by the same rules. A search that loses its rows
 * starts again. */
#include "engine/search.h"

#include "guard/state.h"
#include "sampling/beam_step.h"

#include <math.h>

/* The header and the state after that many steps. */
static size_t size_after(const lk_request *r, size_t steps)
{
    return lk_add(sizeof(lk_search_header), lk_search_size(&r->rules, steps));
}

static void release(lk_task *task, int resumes)
{
    lk_searcher *s = task->search;
    if (resumes)
        task->generated = 0;
    if (!s)
        return;
    for (size_t beam = 0; beam < lk_task_width(task); beam++)
        lk_guard_release(s->beams[beam].guard);
    free(s->header);
    free(s->message);
    free(s->candidates);
    free(s->tokens);
    free(s);
    task->search = NULL;
}

static lk_status make_room(lk_searcher *s, size_t steps)
{
    const lk_request *r = s->request;
    LK_TRY(lk_reserve(&s->header, &s->header_room, size_after(r, steps), 1));
    s->state = lk_search_at(&r->rules, s->header + 1);
    return r->params.ends ? lk_reserve(&s->tokens, &s->token_room, steps, sizeof *s->tokens)
                          : LK_OK;
}

static lk_status begin(lk_task *task)
{
    const lk_request *r = task->request;
    const size_t width = lk_task_width(task);
    lk_searcher *s = task->search = lk_alloc(1, sizeof *s + width * sizeof(lk_host_beam));
    if (!s)
        return LK_ERR_MEMORY;
    s->request = r;
    s->lost_total = s->lost_score = -INFINITY;
    LK_TRY(make_room(s, r->window));
    memset(s->header, 0, size_after(r, 0));
    *s->header = (lk_search_header){r->rules, .selects = !r->host_selects};
    lk_search_begin(&s->state, 0, r->max_tokens, r->params.length_offset);
    if (r->host_selects && !(s->candidates = lk_alloc(2 * width, lk_candidates_size(&r->rules))))
        return LK_ERR_MEMORY;
    return r->guard ? lk_guard_fork(r->guard, &s->beams->guard) : LK_OK;
}

static lk_status prepare(lk_task *task)
{
    if (task->search)
        return make_room(task->search, task->generated + task->request->window);
    const lk_status status = begin(task);
    if (status != LK_OK)
        release(task, 1);
    return status;
}

static void stage(lk_task *task, lk_step *step)
{
    const lk_request *r = task->request;
    lk_searcher *s = task->search;
    const size_t width = lk_task_width(task);
    s->header->candidates =
        lk_step_take(step, LK_CANDIDATES, width * lk_candidates_size(&r->rules));
    s->staged = lk_step_stage(step, LK_SEARCHES, size_after(r, task->generated + step->window),
                              s->header, size_after(r, task->generated));
    lk_sequence *sequences = lk_step_stage_sequences(step, task);
    for (size_t beam = 0; beam < width; beam++) {
        sequences[beam].search = s->staged;
        sequences[beam].beam = (uint32_t)beam;
        if (task->generated)
            step->tokens[task->first_output + beam] = s->state.beams[beam].last.token;
    }
    step->max_candidates = lk_max(step->max_candidates, r->rules.candidates);
    step->needs |= r->host_selects ? LK_STEP_HOST_SELECTS : LK_STEP_DEVICE_SELECTS;

    /* The second ranking takes in all searches, so its operands are as large as the first's. */
    lk_step_operand *o = step->operands;
    if (lk_guard_can_force(r->guard))
        o[LK_UNBUDGETED_MASKS].size = o[LK_MASKS].size;
    if (o[LK_UNBUDGETED_MASKS].size)
        o[LK_UNBUDGETED_CANDIDATES].size = o[LK_CANDIDATES].size;
}

static lk_status fill_result(const lk_searcher *s, const lk_beam_hypothesis *hyp,
                             lk_owned_result *owned)
{
    LK_TRY(lk_result_resize(owned, hyp->length));
    lk_search_trace(&s->state, 0, hyp, owned->tokens, owned->logprobs);
    float total = 0; /* not hyp->total, which LK_GENERATE_GREEDY_FIRST offsets */
    for (size_t i = 0; i < hyp->length; i++)
        total += owned->logprobs[i];
    owned->result.passes = hyp->length;
    owned->result.total = total;
    owned->result.score = hyp->score;
    owned->result.forced = s->lost_total >= hyp->total || s->lost_score >= hyp->score;
    /* What an unfinished search has found so far must not pass for its answer. */
    owned->result.finish = !hyp->finish || !s->state.items->done ? LK_FINISH_CANCELLED
                           : owned->result.forced                ? LK_FINISH_LENGTH
                                                                 : hyp->finish;
    return LK_OK;
}

static lk_status fill_results(const lk_task *task, size_t most)
{
    lk_beam_hypothesis ranked[LK_MAX_BEAMS];
    lk_owned_result *owned = lk_task_result(task);
    const size_t count = task->search ? lk_search_rank(&task->search->state, 0, ranked) : 0;
    lk_status status = LK_OK;
    for (size_t i = 0; i < lk_min(count, most) && status == LK_OK; i++)
        status = fill_result(task->search, &ranked[i], &owned[i]);
    for (size_t i = 0; status != LK_OK && i < most; i++) /* a short list must not pass for all */
        owned[i].result.finish = LK_FINISH_NONE;
    return status;
}

static void conclude(lk_task *task, size_t count)
{
    (void)fill_results(task, count); /* its finish says that it is not whole */
}

static void take(lk_task *task, lk_step *step)
{
    const lk_request *r = task->request;
    const lk_searcher *s = task->search;
    const lk_search_item *item = s->state.items;
    task->generated += step->window;
    if (r->host_selects)
        lk_searcher_select(task, step);
    else
        memcpy(s->header, (const uint32_t *)step->operands[LK_SEARCHES].read + s->staged,
               size_after(r, task->generated));
    if (!item->done)
        return;

    lk_step_count_tokens(step, task, item->steps);
    const lk_status status = item->status == LK_OK ? fill_results(task, r->params.n_best)
                             : s->message          ? lk_fail(item->status, "%s", s->message)
                                                   : lk_search_status(item);
    if (status == LK_OK)
        lk_task_report(task);
    else
        lk_task_fail(task, status);
}

const lk_task_kind lk_search_kind = {prepare, stage,    lk_searcher_write_masks,
                                     take,    conclude, release};
