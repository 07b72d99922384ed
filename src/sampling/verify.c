/* Verifying drafts on logits in host memory: a sequence's rows are sampled one after the other. */
#include "rules/verify.h"
#include "base/memory.h"
#include "sampling/arguments.h"
#include "sampling/params.h"
#include "sampling/sample.h"

typedef struct verify_call {
    lk_sample_call rows;
    lk_drafts drafts;
    uint32_t *counts;
} verify_call;

static lk_status adopt_sequence(const verify_call *call, size_t sequence, lk_sample_params *params)
{
    LK_TRY(lk_sample_call_params(&call->rows, sequence, params));
    if (lk_rows_share_bits(&call->drafts, params))
        return lk_fail(LK_ERR_ARGUMENT, "the drafts have no %s, so all rows would draw alike",
                       params->draw == LK_DRAW_UNIFORM ? "uniforms" : "offsets");
    return LK_OK;
}

/* Makes the worker's history that of `params`, with room for `more` tokens. */
static lk_status copy_history(lk_history_copy *copy, lk_sample_params *params, size_t more)
{
    const size_t count = params->history_count;
    LK_TRY(lk_reserve(&copy->ids, &copy->capacity, count + more, sizeof *copy->ids));
    if (count)
        memcpy(copy->ids, params->history, count * sizeof *copy->ids);
    params->history = copy->ids;
    return LK_OK;
}

static lk_status verify_sequence(lk_row_worker worker, const void *context, size_t sequence)
{
    const verify_call *call = context;
    const lk_drafts *drafts = &call->drafts;
    const size_t first = drafts->starts[sequence], end = drafts->starts[sequence + 1];
    call->counts[sequence] = 0;
    if (first == end)
        return LK_OK;

    lk_sample_params params;
    lk_mt mt = {0};
    lk_status status = adopt_sequence(call, sequence, &params);
    for (size_t row = first;; row++) {
        const size_t accepted = row - first;
        if (accepted == 1)
            status = copy_history(worker.history, &params, end - row);
        lk_sample_params own = params;
        if (status == LK_OK) {
            if (accepted)
                worker.history->ids[params.history_count + accepted - 1] = drafts->inputs[row];
            lk_params_skip_drafts(&own, drafts, row, accepted);
            status = lk_sample_params_check(&own);
        }
        LK_TRY(lk_sample_call_row(&call->rows, worker, row, status, &own, &mt));
        call->counts[sequence]++;
        if (!lk_draft_holds(drafts, &own, row, end, call->rows.output.tokens[row]))
            return LK_OK;
    }
}

lk_status lk_verify(lk_sampler *sampler, const lk_logits *logits, const lk_drafts *drafts,
                    const lk_sample_params *params, size_t params_count,
                    const lk_sample_output *output, uint32_t *counts)
{
    verify_call call;
    call.counts = counts;
    LK_TRY(lk_sample_call_init(&call.rows, sampler, logits, output));
    const size_t rows = call.rows.logits.rows;
    LK_TRY(lk_drafts_adopt(&call.drafts, drafts, rows, counts));
    const size_t sequences = call.drafts.sequences;
    LK_TRY(lk_sample_call_take_params(&call.rows, params, params_count, sequences, "sequences"));
    for (size_t s = 0; s <= sequences; s++)
        if (!lk_start_is_valid(&call.drafts, s, rows))
            return lk_fail(LK_ERR_ARGUMENT, "starts[%zu] is %u; expected %u to %zu", s,
                           call.drafts.starts[s], s ? call.drafts.starts[s - 1] : 0, s ? rows : 0);
    for (size_t row = 0; row < rows; row++)
        lk_mark_unreached(&call.rows.output, row, LK_OK);
    return lk_sampler_run_each(sampler, "sequence", sequences, verify_sequence, &call);
}
