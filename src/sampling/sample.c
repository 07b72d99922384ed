#include "sampling/sample.h"

#include "base/status.h"
#include "sampling/arguments.h"
#include "sampling/params.h"

lk_status lk_sample_call_init(lk_sample_call *call, const lk_sampler *sampler,
                              const lk_logits *logits, const lk_sample_output *output)
{
    LK_TRY(LK_NEED(sampler));
    LK_TRY(lk_logits_adopt(&call->logits, lk_sampler_max_vocab(sampler), logits));
    return lk_sample_output_adopt(&call->output, output);
}

lk_status lk_sample_call_row(const lk_sample_call *call, lk_row_worker worker, size_t row,
                             lk_status status, const lk_sample_params *params, lk_mt *mt)
{
    const int valid = status == LK_OK;
    call->output.tokens[row] = -1; /* should the device fail */
    if (valid && (status = lk_row_check(&call->logits, row)) == LK_OK) {
        status = worker.calls->sample(worker.space, &call->logits, row, params, mt, &call->output);
    } else {
        char message[LK_MESSAGE_SIZE];
        lk_error_save(message);
        const lk_logits none = lk_no_candidates(&call->logits);
        (void)worker.calls->sample(worker.space, &none, row,
                                   &(lk_sample_params)LK_SAMPLE_PARAMS_INIT, NULL, &call->output);
        lk_set_error("%s", message);
    }
    if (call->output.statuses)
        call->output.statuses[row] = status;
    if (call->output.seeds)
        call->output.seeds[row] = valid ? params->seed : LK_SEED_RANDOM;
    return status;
}

lk_status lk_sample_call_take_params(lk_sample_call *call, const lk_sample_params *params,
                                     size_t params_count, size_t count, const char *noun)
{
    LK_TRY(LK_NEED(params));
    if (params_count != 1 && params_count != count)
        return lk_fail(LK_ERR_ARGUMENT, "params_count is %zu; expected 1, or the %zu %s",
                       params_count, count, noun);
    if (params_count > 1) /* the first one's size is the array's stride */
        LK_TRY(lk_check_size(sizeof *params, params, "lk_sample_params"));
    call->source = params;
    call->shared = params_count == 1;
    return LK_OK;
}

lk_status lk_sample_call_params(const lk_sample_call *call, size_t index, lk_sample_params *params)
{
    LK_TRY(lk_params_adopt(params, call->shared ? call->source : lk_sized_at(call->source, index)));
    return lk_params_use_seed(params) ? lk_seed_resolve(&params->seed) : LK_OK;
}

static lk_status sample_row(lk_row_worker worker, const void *call, size_t row)
{
    lk_sample_params params;
    const lk_status status = lk_sample_call_params(call, row, &params);
    return lk_sample_call_row(call, worker, row, status, &params, NULL);
}

lk_status lk_sample_batch(lk_sampler *sampler, const lk_logits *logits,
                          const lk_sample_params *params, size_t params_count,
                          const lk_sample_output *output)
{
    lk_sample_call call;
    LK_TRY(lk_sample_call_init(&call, sampler, logits, output));
    LK_TRY(lk_sample_call_take_params(&call, params, params_count, call.logits.rows, "rows"));
    return lk_sampler_run(sampler, call.logits.rows, sample_row, &call);
}

lk_status lk_sample(lk_sampler *sampler, const float *logits, size_t vocab,
                    const lk_sample_params *params, int32_t *token)
{
    lk_logits row = LK_LOGITS_INIT;
    lk_sample_output output = LK_SAMPLE_OUTPUT_INIT;
    LK_TRY(LK_NEED(token));
    *token = -1;
    row.data = logits;
    row.vocab = vocab;
    output.tokens = token;
    return lk_sample_batch(sampler, &row, params, 1, &output);
}
