#include "decode/sampler.h"

#include "base/blocks.h"
#include "base/float_mode.h"
#include "base/memory.h"
#include "base/pool.h"
#include "decode/params.h"

/* One thread's memory, and the lowest row that failed on it: messages are per thread. */
typedef struct lane {
    lk_row_space *space;
    size_t failed_row;
    lk_status status;
    char message[LK_MESSAGE_SIZE];
} lane;

struct lk_sampler {
    lk_pool *pool; /* NULL: the calling thread alone */
    const lk_row_calls *calls;
    size_t max_vocab;
    size_t lane_count;
    size_t rows; /* these three are the call in progress */
    lk_row_fn *serve;
    const void *call;
    lane lanes[];
};

void lk_mask_from_ids(uint32_t *mask, size_t vocab, const int32_t *ids, size_t count)
{
    memset(mask, 0, LK_MASK_WORDS(vocab) * sizeof *mask);
    for (size_t i = 0; i < count; i++)
        if ((size_t)ids[i] < vocab)
            mask[ids[i] / 32] |= 1u << ids[i] % 32;
}

lk_status lk_sampler_create(lk_device *device, size_t max_vocab, lk_sampler **out)
{
    LK_TRY(LK_CLEAR(out));
    LK_TRY(lk_check_count("max_vocab", max_vocab, LK_MAX_VOCAB));

    const size_t lane_count = device && device->pool ? device->threads : 1;
    lk_sampler *sampler = lk_alloc(1, sizeof *sampler + lane_count * sizeof(lane));
    if (!sampler)
        return LK_ERR_MEMORY;
    sampler->pool = lane_count > 1 ? device->pool : NULL;
    sampler->calls = (device ? device->backend : &lk_cpu_backend)->rows;
    sampler->max_vocab = max_vocab;
    sampler->lane_count = lane_count;
    lk_status status = LK_OK;
    for (size_t i = 0; i < lane_count && status == LK_OK; i++)
        status = sampler->calls->create(device, max_vocab, &sampler->lanes[i].space);
    if (status == LK_OK)
        *out = sampler;
    else
        lk_sampler_destroy(sampler);
    return status;
}

void lk_sampler_destroy(lk_sampler *sampler)
{
    for (size_t i = 0; sampler && i < sampler->lane_count; i++)
        sampler->calls->destroy(sampler->lanes[i].space);
    free(sampler);
}

static void serve_row(const lk_sampler *sampler, lane *own, size_t row)
{
    const lk_status status =
        sampler->serve((lk_server){sampler->calls, own->space}, sampler->call, row);
    if (status != LK_OK && row < own->failed_row) {
        own->failed_row = row;
        own->status = status;
        memcpy(own->message, lk_last_error(), strlen(lk_last_error()) + 1);
    }
}

static void serve_share(void *context, lk_worker *worker)
{
    lk_sampler *sampler = context;
    for (size_t row; lk_worker_take(worker, sampler->rows, &row);)
        serve_row(sampler, &sampler->lanes[lk_worker_index(worker)], row);
}

lk_status lk_sampler_run(lk_sampler *sampler, size_t rows, lk_row_fn *serve, const void *call)
{
    const size_t lanes = rows > 1 ? sampler->lane_count : 1;
    sampler->rows = rows;
    sampler->serve = serve;
    sampler->call = call;
    for (size_t i = 0; i < lanes; i++)
        sampler->lanes[i].failed_row = SIZE_MAX;
    if (lanes > 1) {
        lk_pool_run(sampler->pool, serve_share, sampler);
    } else {
        const lk_float_mode mode = lk_float_mode_enter();
        for (size_t row = 0; row < rows; row++)
            serve_row(sampler, sampler->lanes, row);
        lk_float_mode_leave(mode);
    }

    const lane *first = sampler->lanes;
    for (size_t i = 1; i < lanes; i++)
        if (sampler->lanes[i].failed_row < first->failed_row)
            first = &sampler->lanes[i];
    if (first->failed_row == SIZE_MAX)
        return LK_OK;
    if (rows == 1)
        return first->status;
    return lk_fail(first->status, "row %zu: %s", first->failed_row, first->message);
}

static lk_status check_stride(const char *name, size_t stride, size_t width)
{
    if (stride && stride < width)
        return lk_fail(LK_ERR_ARGUMENT, "%s is %zu; expected 0, or at least %zu", name, stride,
                       width);
    return LK_OK;
}

lk_status lk_sampler_limit(const lk_sampler *sampler, size_t *max_vocab)
{
    LK_TRY(LK_NEED(sampler));
    *max_vocab = sampler->max_vocab;
    return LK_OK;
}

lk_status lk_logits_adopt(lk_logits *logits, size_t max_vocab, const lk_logits *given)
{
    *logits = (lk_logits)LK_LOGITS_INIT;
    LK_TRY(lk_adopt(logits, given, "lk_logits"));
    LK_TRY(LK_NEED(logits->data));
    LK_TRY(lk_check_count("vocab", logits->vocab, max_vocab));
    if (!lk_type_is_float(logits->type))
        return lk_fail(LK_ERR_ARGUMENT, "the logits' type is %d; expected F32, F16 or BF16",
                       (int)logits->type);
    const size_t width = logits->ids ? logits->candidates : logits->vocab;
    LK_TRY(check_stride("stride", logits->stride, width));
    LK_TRY(check_stride("bias_stride", logits->bias_stride, logits->vocab));
    LK_TRY(check_stride("mask_stride", logits->mask_stride, LK_MASK_WORDS(logits->vocab)));
    if (!logits->stride)
        logits->stride = width;
    return LK_OK;
}

lk_status lk_sample_output_adopt(lk_sample_output *output, const lk_sample_output *given)
{
    *output = (lk_sample_output)LK_SAMPLE_OUTPUT_INIT;
    LK_TRY(lk_adopt(output, given, "lk_sample_output"));
    LK_TRY(LK_NEED(output->tokens));
    return output->top_count ? lk_check_count("top_count", output->top_count, LK_MAX_TOP) : LK_OK;
}

lk_status lk_sample_call_init(lk_sample_call *call, const lk_sampler *sampler,
                              const lk_logits *logits, const lk_sample_output *output)
{
    LK_TRY(LK_NEED(sampler));
    LK_TRY(lk_logits_adopt(&call->logits, sampler->max_vocab, logits));
    return lk_sample_output_adopt(&call->output, output);
}

lk_status lk_row_check(const lk_logits *logits, size_t row)
{
    const lk_mask_mode mode = lk_row_mask_mode(logits, row);
    if ((unsigned)mode > LK_MASK_ALLOW)
        return lk_fail(LK_ERR_ARGUMENT, "the mask mode is %d; expected an lk_mask_mode", (int)mode);
    return LK_OK;
}

/* Serving these in place of a faulty row writes the outputs of one that has failed. */
static lk_logits no_candidates(const lk_logits *logits)
{
    return (lk_logits){sizeof *logits, logits->data, .vocab = logits->vocab, .ids = logits->data,
                       .type = LK_TYPE_F32};
}

lk_status lk_sample_call_row(const lk_sample_call *call, lk_server server, size_t row,
                             lk_status status, const lk_sample_params *params, lk_mt *mt)
{
    const int valid = status == LK_OK;
    call->output.tokens[row] = -1; /* should the device fail */
    if (valid && (status = lk_row_check(&call->logits, row)) == LK_OK) {
        status = server.calls->sample(server.space, &call->logits, row, params, mt, &call->output);
    } else {
        char message[LK_MESSAGE_SIZE];
        memcpy(message, lk_last_error(), strlen(lk_last_error()) + 1);
        const lk_logits none = no_candidates(&call->logits);
        (void)server.calls->sample(server.space, &none, row,
                                   &(lk_sample_params)LK_SAMPLE_PARAMS_INIT, NULL, &call->output);
        lk_set_error("%s", message);
    }
    if (call->output.statuses)
        call->output.statuses[row] = status;
    if (call->output.seeds)
        call->output.seeds[row] = valid ? params->seed : LK_SEED_RANDOM;
    return status;
}

static lk_status sample_row(const lk_sample_call *call, lk_server server, size_t row,
                            const lk_sample_params *given)
{
    lk_sample_params params;
    lk_status status = lk_params_adopt(&params, given);
    if (status == LK_OK && lk_params_use_seed(&params))
        status = lk_seed_resolve(&params.seed);
    return lk_sample_call_row(call, server, row, status, &params, NULL);
}

static lk_status serve_shared(lk_server server, const void *context, size_t row)
{
    const lk_sample_call *call = context;
    return sample_row(call, server, row, call->source);
}

static lk_status serve_own(lk_server server, const void *context, size_t row)
{
    const lk_sample_call *call = context;
    return sample_row(call, server, row, lk_sized_at(call->source, row));
}

lk_status lk_sample_batch(lk_sampler *sampler, const lk_logits *logits,
                          const lk_sample_params *params, size_t params_count,
                          const lk_sample_output *output)
{
    lk_sample_call call;
    LK_TRY(lk_sample_call_init(&call, sampler, logits, output));
    LK_TRY(LK_NEED(params));
    if (params_count != 1 && params_count != call.logits.rows)
        return lk_fail(LK_ERR_ARGUMENT, "params_count is %zu; expected 1, or the %zu rows",
                       params_count, call.logits.rows);
    if (params_count > 1) /* the first one's size is the array's stride */
        LK_TRY(lk_check_size(sizeof *params, params, "lk_sample_params"));
    call.source = params;
    return lk_sampler_run(sampler, call.logits.rows, params_count == 1 ? serve_shared : serve_own,
                          &call);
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

static lk_status serve_topk(lk_server server, const void *context, size_t row)
{
    const lk_topk_job *call = context;
    const lk_window *window = &call->window;
    const lk_status checked = lk_row_check(&call->logits, row);
    lk_logits logits = checked == LK_OK ? call->logits : no_candidates(&call->logits);
    if (!lk_window_masks(window, row))
        logits.masks = NULL;
    int32_t first;
    const lk_status status = server.calls->topk(server.space, &logits, row, &call->output, &first);
    lk_window_record(window, row, first);
    return checked != LK_OK ? checked : status;
}

lk_status lk_topk_adopt(lk_topk_job *job, size_t max_vocab, const lk_logits *logits,
                        const lk_topk_output *output)
{
    job->output = (lk_topk_output)LK_TOPK_OUTPUT_INIT;
    LK_TRY(lk_logits_adopt(&job->logits, max_vocab, logits));
    LK_TRY(lk_adopt(&job->output, output, "lk_topk_output"));
    return lk_check_count("k", job->output.k, LK_MAX_TOP);
}

lk_status lk_window_adopt(lk_window *window, const lk_window *given)
{
    *window = (lk_window)LK_WINDOW_INIT;
    LK_TRY(lk_adopt(window, given, "lk_window"));
    LK_TRY(LK_NEED(window->frontiers));
    LK_TRY(LK_NEED(window->ring));
    LK_TRY(LK_NEED(window->tokens));
    return lk_check_count("capacity", window->capacity, LK_MAX_HISTORY);
}

static lk_status run_topk(lk_sampler *sampler, lk_topk_job *job, const lk_logits *logits,
                          const lk_topk_output *output)
{
    LK_TRY(LK_NEED(sampler));
    LK_TRY(lk_topk_adopt(job, sampler->max_vocab, logits, output));
    return lk_sampler_run(sampler, job->logits.rows, serve_topk, job);
}

lk_status lk_topk(lk_sampler *sampler, const lk_logits *logits, const lk_topk_output *output)
{
    LK_TRY(LK_NEED(output));
    return run_topk(sampler, &(lk_topk_job){.window = LK_WINDOW_INIT}, logits, output);
}

lk_status lk_window_step(lk_sampler *sampler, const lk_logits *logits, const lk_window *window,
                         const lk_topk_output *output)
{
    lk_topk_job job;
    LK_TRY(lk_window_adopt(&job.window, window));
    return run_topk(sampler, &job, logits, output);
}
