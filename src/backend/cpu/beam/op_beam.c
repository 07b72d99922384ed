/* The beam search op: each beam's top-k continuations, then the selection of rules/beam.c. */
#include "backend/cpu/runtime/backend.h"
#include "base/memory.h"

/* Row statistics with the penalties. A log-probability is a score less *origin. */
static lk_status logprob_stats(lk_scores *scores, const lk_logits *logits, size_t row,
                               const lk_sample_params *params, uint32_t flags, double *origin)
{
    const int normalize = !(flags & LK_BEAM_LOGPROBS);
    LK_TRY(lk_scores_open(scores, logits, row));
    lk_scores_stats(scores, normalize);
    *origin = normalize && scores->best > LK_BANNED ? scores->raw_max + scores->log_sum : 0;
    scores->modified = 0;
    lk_scores_penalize(scores, params, (lk_counts){0},
                       flags & LK_BEAM_PENALIZE_LOGITS ? 0 : *origin);
    if (scores->modified)
        lk_scores_stats(scores, 0);
    return scores->nan ? LK_ERR_NAN : LK_OK;
}

lk_status lk_row_candidates(lk_workspace *space, const lk_logits *logits, size_t row,
                            const lk_sample_params *given, const lk_search_rules *rules,
                            lk_candidates *candidates)
{
    lk_sample_params params = *given;
    lk_scores *scores = &space->scores;
    lk_shortlist *list = &space->list;
    double origin = 0;
    do
        candidates->status = logprob_stats(scores, logits, row, &params, rules->flags, &origin);
    while (candidates->status == LK_OK && scores->best <= LK_BANNED && scores->view.mask &&
           lk_yield_bans(&params));
    if (candidates->status != LK_OK)
        return LK_OK;
    lk_shortlist_top_k(list, scores, rules->candidates, 1, -INFINITY);
    lk_shortlist_sort(list);
    candidates->count = (uint32_t)list->count;
    for (size_t i = 0; i < list->count; i++) {
        const int32_t token = (int32_t)list->ids[i];
        const float logprob = (float)(lk_key_score(list->keys[i]) - origin);
        candidates->list[i] =
            (lk_candidate){token, logprob, (uint32_t)lk_is_eos(&params, token), 0};
    }
    return LK_OK;
}

lk_needs lk_cpu_beam_needs(const lk_op *op, size_t max_inputs)
{
    (void)max_inputs;
    return (lk_needs){.vocab = op->beam.vocab};
}

/* NULL if the input is no beam. */
static lk_search_header *header_of(const lk_beam_op *op, size_t input)
{
    const uint32_t at = lk_input_sequence(&op->batch, input)->search;
    return at == LK_NO_SEARCH ? NULL
                              : (lk_search_header *)((uint32_t *)lk_address(op->searches) + at);
}

static lk_candidates *candidates_of(const lk_beam_op *op, const lk_search_header *header,
                                    size_t beam)
{
    return lk_candidates_at(&header->rules,
                            (uint32_t *)lk_address(op->candidates) + header->candidates, beam);
}

static void rank_beam(const lk_beam_op *op, const lk_job *job, size_t input)
{
    lk_search_header *header = header_of(op, input);
    if (!header)
        return;
    const lk_search search = lk_search_at(&header->rules, header + 1);
    const lk_sequence *sequence = lk_input_sequence(&op->batch, input);
    const lk_logits logits = lk_input_logits(&op->batch, op->logits, op->vocab, input,
                                             sequence->frontier != LK_UNGUARDED);
    int32_t *words = lk_address(op->batch.words);
    lk_sample_params params = lk_sequence_params(sequence, words);
    if (lk_search_prepare(&search, sequence->beam, &params, words + sequence->history))
        (void)lk_row_candidates(job->sampling, &logits, 0, &params, &header->rules,
                                candidates_of(op, header, sequence->beam));
}

/* A search's first beam selects for all. */
static void select_beams(const lk_beam_op *op, size_t first)
{
    lk_search_header *header = header_of(op, first);
    if (!header || !header->selects || lk_input_sequence(&op->batch, first)->beam)
        return;
    const lk_search search = lk_search_at(&header->rules, header + 1);
    uint32_t parents[LK_MAX_BEAMS] = {0};
    const lk_beam_output output = {
        sizeof output, .tokens = (int32_t *)lk_address(op->tokens) + first, .parents = parents};
    lk_search_advance(&search, 0, candidates_of(op, header, 0), &output, 0);
    for (size_t beam = 0; beam < header->rules.beams; beam++)
        parents[beam] += (uint32_t)first;
    memcpy(op->parents.buffer->data + first * sizeof *parents, parents,
           header->rules.beams * sizeof *parents);
}

void lk_cpu_beam(const lk_op *general, const lk_job *job)
{
    const lk_beam_op *op = &general->beam;
    for (size_t i; lk_worker_take(job->worker, job->inputs, &i);)
        rank_beam(op, job, i);
    if (!op->selects)
        return;
    lk_worker_sync(job->worker);
    for (size_t i; lk_worker_take(job->worker, job->inputs, &i);)
        select_beams(op, i);
}
