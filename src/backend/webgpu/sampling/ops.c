/* Dispatches for the ops that take logits: sampling, advancing, the beam step and scoring. */
#include "backend/webgpu/runtime/ops.h"
#include "backend/webgpu/sampling/rows.h"

#include <assert.h>

static_assert(sizeof(lk_beam_hypothesis) == 40 && sizeof(lk_search_header) == 40 &&
                  offsetof(lk_search_header, candidates) == 32,
              "as beam/parts/search.wgsl has them");

/* The operands of the shaders that include parts/batch.wgsl. */
typedef struct step {
    lk_batch batch;
    lk_rows rows;
    lk_memory searches, candidates, tokens, parents, cursors;
} step;

static void add(lk_plan *plan, const step *s, const char *shader)
{
    const lk_operand operands[] = {{"sequences", s->batch.sequences},
                                   {"pool", s->batch.words},
                                   {"step_results", s->batch.step_results},
                                   {"tasks", s->rows.tasks},
                                   {"results", s->rows.results},
                                   {"searches", s->searches},
                                   {"candidates", s->candidates},
                                   {"tokens", s->tokens},
                                   {"parents", s->parents},
                                   {"cursors", s->cursors},
                                   {0}};
    lk_plan_add(plan, &(lk_launch){shader, .operands = operands, LK_JOB(s->rows.job)});
}

static lk_rows rows_of(const lk_batch *batch, lk_memory logits, size_t vocab)
{
    return (lk_rows){logits,
                     .masks = batch->masks,
                     .words = batch->words,
                     .type = LK_TYPE_F32,
                     .penalties = batch->words.buffer != NULL,
                     .job = {.vocab = (uint32_t)vocab, .logit_stride = (uint32_t)vocab}};
}

void lk_add_sample(lk_plan *plan, const lk_op *general)
{
    const lk_sample_op *op = &general->sample;
    step s = {op->batch, .rows = rows_of(&op->batch, op->logits, op->vocab)};
    s.rows.job.top = op->drafts ? LK_MAX_TOP_LOGPROBS : 0;
    s.rows.job.wants_raw = op->logprobs || op->drafts;
    lk_rows_allocate(plan, &s.rows, NULL);
    add(plan, &s, "make_tasks");
    lk_rows_draw(plan, &s.rows);
    add(plan, &s, "step_result");
}

void lk_add_advance(lk_plan *plan, const lk_op *general)
{
    const lk_advance_op *op = &general->advance;
    add(plan, &(step){op->batch, .tokens = op->tokens, .cursors = op->cursors}, "advance");
}

void lk_add_beam(lk_plan *plan, const lk_op *general)
{
    const lk_beam_op *op = &general->beam;
    step s = {op->batch,
              rows_of(&op->batch, op->logits, op->vocab),
              .searches = op->searches,
              .candidates = op->candidates,
              .tokens = op->tokens,
              .parents = op->parents};
    s.rows.job.top = (uint32_t)op->max_candidates;
    s.rows.job.wants_raw = s.rows.job.takes_beams = 1;
    lk_rows_allocate(plan, &s.rows, NULL);
    add(plan, &s, "make_tasks");
    lk_rows_rank(plan, &s.rows);
    add(plan, &s, "candidates");
    if (op->selects)
        add(plan, &s, "select");
}

void lk_add_score(lk_plan *plan, const lk_op *general)
{
    const lk_score_op *op = &general->score;
    lk_rows rows = rows_of(&(lk_batch){0}, op->logits, op->vocab);
    rows.job.wants_raw = 1;
    lk_rows_allocate(plan, &rows, NULL);
    lk_rows_score(plan, &rows, op->tokens, op->out);
}
