/* Beam selection on the host, where guards and stop strings can see each hypothesis. The flags
 * LK_GENERATE_GREEDY_FIRST and LK_GENERATE_ANY_EOS, which the devices lack, apply here too. */
#include "base/float_mode.h"
#include "engine/search.h"
#include "guard/state.h"

#include <math.h>

static lk_status fork_and_advance(const lk_searcher *s, lk_backpointer back, lk_guard_state **guard)
{
    LK_TRY(lk_guard_fork(s->beams[back.parent].guard, guard));
    return lk_guard_advance(*guard, back.token);
}

static void check_hypothesis(void *user, size_t item, lk_beam_hypothesis *hyp)
{
    lk_searcher *s = user;
    const lk_generate_params *params = &s->request->params;
    int ends = 0, truncated = 0;
    if (s->request->guard) {
        lk_guard_state *guard;
        lk_status status = fork_and_advance(s, hyp->last, &guard);
        if (status == LK_OK && lk_guard_text_hash(guard, &hyp->text))
            hyp->text += !hyp->text;
        if (status == LK_OK && !hyp->finish)
            status = lk_guard_check_complete(guard, &ends);
        if (status == LK_OK && (ends || hyp->finish == LK_FINISH_LENGTH))
            status = lk_guard_check_truncated(guard, &truncated);
        if (truncated)
            lk_searcher_note_lost(s, hyp->total, hyp->score);
        lk_searcher_fail(s, status);
        lk_guard_release(guard);
    }
    if (!ends && params->ends && hyp->finish != LK_FINISH_EOS) {
        lk_search_trace(&s->state, item, hyp, s->tokens, NULL);
        ends = params->ends(params->user, s->request->prompt, s->tokens, hyp->length);
    }
    if (ends)
        hyp->finish = LK_FINISH_STOP;
}

static void reorder_guards(lk_searcher *s)
{
    const size_t width = s->state.rules.beams;
    lk_guard_state *next[LK_MAX_BEAMS] = {0};
    for (size_t beam = 0; s->request->guard && beam < width; beam++)
        if (lk_search_row_runs(&s->state, beam))
            lk_searcher_fail(s, fork_and_advance(s, s->state.beams[beam].last, &next[beam]));
    s->state.items->done |= s->state.items->status != LK_OK;
    for (size_t beam = 0; beam < width; beam++) {
        lk_guard_release(s->beams[beam].guard);
        s->beams[beam].guard = next[beam];
    }
}

/* The log-sum-exp of a beam's candidates, of which there is at least one. */
static float joint_logprob(const lk_candidates *candidates)
{
    const float best = candidates->list[0].logprob;
    double sum = 0;
    for (size_t i = 0; i < candidates->count; i++)
        sum += exp((double)(candidates->list[i].logprob - best));
    return best + (float)log(sum);
}

/* LK_GENERATE_GREEDY_FIRST: offsets each total before the step. Beam 0 is the greedy one while its
 * total is 0, and stays so as its best logprob is subtracted. The others are renormalised over
 * their candidates without the budget; else only branches after the last token that a guard imposed
 * on the model would survive. */
static void offset_totals(lk_searcher *s)
{
    for (size_t i = 0; i < s->state.rules.beams; i++) {
        lk_beam_hypothesis *beam = &s->state.beams[i];
        const int greedy = i == 0 && beam->total == 0;
        const lk_candidates *candidates =
            lk_searcher_candidates(s, i, !greedy && s->beams[i].narrowed);
        if (!lk_search_row_runs(&s->state, i) || !candidates->count)
            continue;
        const float offset = greedy ? -candidates->list[0].logprob : -joint_logprob(candidates);
        beam->total += offset;
        s->beams[i].ruled_out += offset;
    }
}

/* Totals only fall, so a search is done once no beam beats the last result that is wanted. */
static void stop_if_decided(const lk_searcher *s)
{
    const size_t wanted = s->request->params.n_best;
    lk_search_item *item = s->state.items;
    if (item->finished_count < wanted)
        return;
    float best = -INFINITY;
    for (size_t i = 0; i < s->state.rules.beams; i++)
        best = fmaxf(best, s->state.beams[i].total);
    item->done |= best <= s->state.finished[wanted - 1].score;
}

/* LK_GENERATE_ANY_EOS: folds all EOS candidates into the first, adding their probabilities. */
static void merge_eos(lk_candidates *candidates)
{
    lk_candidate *first = NULL, *kept = candidates->list;
    for (size_t i = 0; i < candidates->count; i++) {
        const lk_candidate *candidate = &candidates->list[i];
        if (candidate->is_eos && first) {
            first->logprob += log1pf(expf(candidate->logprob - first->logprob));
            continue;
        }
        first = candidate->is_eos ? kept : first;
        *kept++ = *candidate;
    }
    candidates->count = (uint32_t)(kept - candidates->list);
}

static void copy_candidates(const lk_searcher *s, const lk_step *step, size_t beam, int unbudgeted)
{
    const size_t size = lk_candidates_size(&s->state.rules);
    const uint32_t *all =
        step->operands[unbudgeted ? LK_UNBUDGETED_CANDIDATES : LK_CANDIDATES].read;
    lk_candidates *own = lk_searcher_candidates(s, beam, unbudgeted);
    memcpy(own, (const char *)(all + s->header->candidates) + beam * size, size);
    if (own->status != LK_OK) /* the list may be that of an earlier step */
        own->count = 0;
}

void lk_searcher_select(lk_task *task, lk_step *step)
{
    lk_searcher *s = task->search;
    const uint64_t flags = s->request->params.flags;
    for (size_t beam = 0; beam < s->state.rules.beams; beam++) {
        if (!lk_search_row_runs(&s->state, beam))
            continue;
        copy_candidates(s, step, beam, 0);
        if (s->beams[beam].narrowed)
            copy_candidates(s, step, beam, 1);
        if (flags & LK_GENERATE_ANY_EOS)
            merge_eos(lk_searcher_candidates(s, beam, 0));
    }
    lk_searcher_find_ruled_out(s);
    if (flags & LK_GENERATE_GREEDY_FIRST)
        offset_totals(s);
    const lk_float_mode mode = lk_float_mode_enter();
    lk_search_select(&s->state, 0, s->candidates, check_hypothesis, s);
    lk_searcher_check_budget(s);
    if (flags & LK_GENERATE_GREEDY_FIRST)
        stop_if_decided(s);
    lk_float_mode_leave(mode);
    reorder_guards(s);
    for (size_t beam = 0; beam < s->state.rules.beams; beam++)
        step->parents[task->first_output + beam] =
            (uint32_t)task->first_output +
            lk_search_backpointer(&s->state, beam, task->generated).parent;
}
