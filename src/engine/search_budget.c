/* A search's masks, and the results that the token budget may have changed. Where the budget
 * narrows a beam's mask, the device also ranks its tokens without it. A candidate that would then
 * have become a beam is lost, and each result that a lost one might have beaten is marked as
 * forced. */
#include "engine/search.h"
#include "guard/state.h"

#include <math.h>

lk_status lk_searcher_write_masks(lk_task *task, lk_step *step)
{
    lk_searcher *s = task->search;
    const size_t size = LK_MASK_WORDS(step->decoder->vocab) * sizeof *step->mask;
    for (size_t i = 0, output = task->first_output; i < s->state.rules.beams; i++, output++) {
        lk_host_beam *beam = &s->beams[i];
        beam->narrowed = 0;
        if (!lk_search_row_runs(&s->state, i))
            continue;
        lk_searcher_check_mask(s, lk_guard_fill(beam->guard, step->mask));
        LK_TRY(lk_step_write_mask(step, LK_MASKS, output, step->mask));
        if (!lk_guard_can_force(beam->guard))
            continue;
        lk_searcher_check_mask(s, lk_guard_fill_unbudgeted(beam->guard, step->other_mask));
        if (!(beam->narrowed = memcmp(step->mask, step->other_mask, size) != 0))
            continue;
        step->needs |= LK_STEP_UNBUDGETED;
        LK_TRY(lk_step_write_mask(step, LK_UNBUDGETED_MASKS, output, step->other_mask));
    }
    return LK_OK;
}

void lk_searcher_note_lost(lk_searcher *s, float total, float score)
{
    s->lost_total = fmaxf(s->lost_total, total);
    s->lost_score = fmaxf(s->lost_score, score);
}

/* The total log-probability of a beam's best candidate that its budget rules out. */
static float best_ruled_out(lk_searcher *s, size_t beam)
{
    const lk_candidates *candidates = lk_searcher_candidates(s, beam, 1);
    for (size_t i = 0, refused = 0; i < candidates->count; i++) {
        lk_searcher_check_mask(
            s, lk_guard_find(s->beams[beam].guard, &candidates->list[i].token, 1, &refused));
        if (refused)
            return s->state.beams[beam].total + candidates->list[i].logprob;
    }
    return -INFINITY;
}

void lk_searcher_find_ruled_out(lk_searcher *s)
{
    for (size_t i = 0; i < s->state.rules.beams; i++)
        s->beams[i].ruled_out = s->beams[i].narrowed ? best_ruled_out(s, i) : -INFINITY;
}

/* A candidate counts if it is no worse than the worst new beam, or the last beam repeats a text. */
void lk_searcher_check_budget(lk_searcher *s)
{
    const lk_search_rules *rules = &s->state.rules;
    const lk_search_item *item = s->state.items;
    const lk_beam_hypothesis *beams = s->state.beams, *last = &beams[rules->beams - 1];
    float best = -INFINITY, worst = INFINITY;
    for (size_t i = 0; i < rules->beams; i++) {
        const int repeated = last->text && &beams[i] != last && beams[i].text == last->text;
        best = fmaxf(best, s->beams[i].ruled_out);
        worst = fminf(worst, repeated ? -INFINITY : beams[i].total);
    }
    if (best >= worst)
        lk_searcher_note_lost(s, best, (float)(best / lk_search_divisor(rules, item, item->steps)));
}
