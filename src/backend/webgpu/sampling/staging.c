/* The calls on host memory. Each row is copied to the device with all that it points to, and its
 * result is copied back. */
#include "backend/webgpu/runtime/ops.h"
#include "backend/webgpu/sampling/rows.h"

struct lk_row_workspace {
    lk_gpu *gpu;
    uint32_t *words; /* a row of logits on its way in, and its result on its way out */
};

static size_t word_count(size_t vocab)
{
    return sizeof(lk_row_result) / sizeof(uint32_t) + 2 * (LK_MAX_TOP + vocab);
}

static lk_status create(lk_device *device, size_t max_vocab, lk_row_workspace **space)
{
    lk_gpu *gpu = lk_gpu_of(device);
    if (!(*space = malloc(sizeof **space)))
        return lk_gpu_no_memory(gpu);
    **space = (lk_row_workspace){gpu, calloc(word_count(max_vocab), sizeof(uint32_t))};
    return (*space)->words ? LK_OK : lk_gpu_no_memory(gpu);
}

static void destroy(lk_row_workspace *space)
{
    if (space)
        free(space->words);
    free(space);
}

/* Scatters a list of candidates into a full row, in which the others are LK_ABSENT. */
static lk_status scatter(const lk_row_workspace *s, const lk_logits *logits, size_t row)
{
    memset(s->words, 0xff, logits->vocab * sizeof *s->words);
    for (size_t at = row * logits->stride; at < row * logits->stride + logits->candidates; at++) {
        const size_t id = (size_t)logits->ids[at];
        if (id >= logits->vocab)
            continue;
        if (s->words[id] != LK_ABSENT)
            return lk_gpu_fail(s->gpu, LK_ERR_ARGUMENT, LK_REPEATED_CANDIDATE, id);
        const float logit = lk_float_at(logits->type, logits->data, at);
        s->words[id] = lk_float_bits(isnan(logit) ? NAN : logit);
    }
    return LK_OK;
}

static void put_logits(lk_plan *plan, const lk_row_workspace *s, const lk_logits *logits,
                       size_t row, lk_rows *r, lk_task *task)
{
    const size_t vocab = logits->vocab, word = sizeof(uint32_t);
    r->job.vocab = (uint32_t)vocab;
    r->job.sparse = logits->ids != NULL;
    r->type = r->job.sparse ? LK_TYPE_F32 : logits->type;
    const size_t size = lk_float_size(r->type);
    if (r->job.sparse)
        plan->status = scatter(s, logits, row);
    else
        memcpy(s->words, (const char *)logits->data + row * logits->stride * size, vocab * size);
    r->logits = lk_plan_memory(plan, lk_div_up(vocab * size, word), word, s->words);
    if (logits->bias)
        r->bias = lk_plan_memory(plan, vocab, word, logits->bias + row * logits->bias_stride);
    task->mask_mode = logits->masks ? lk_row_mask_mode(logits, row) : LK_MASK_NONE;
    if (task->mask_mode != LK_MASK_NONE)
        r->masks = lk_plan_memory(plan, LK_MASK_WORDS(vocab), word,
                                  logits->masks + row * logits->mask_stride);
}

/* Leaves the result in s->words; after a failure, that of an empty row. `params` may be NULL. */
static lk_status run(const lk_row_workspace *s, const lk_logits *logits, size_t row,
                     const lk_sample_params *params, lk_rows_job job, uint32_t task_flags,
                     int draws)
{
    lk_plan plan;
    lk_rows r = {.job = job};
    lk_task task = {.flags = task_flags, .top_count = job.top};
    lk_gpu_enter(s->gpu);
    lk_plan_begin(&plan, s->gpu, 1);
    put_logits(&plan, s, logits, row, &r, &task);
    if (!draws && task.mask_mode != LK_MASK_NONE)
        task.flags |= LK_TASK_YIELDS;
    r.penalties =
        params && (lk_reads_history(params) || (params->eos_count && lk_bans_eos(params)));
    if (params)
        r.words = lk_plan_memory(&plan, lk_task_words(params), sizeof(uint32_t), NULL);
    if (params && plan.status == LK_OK)
        plan.status = lk_task_set(s->gpu, &task, params, r.words, 0);
    lk_rows_allocate(&plan, &r, &task);
    (draws ? lk_rows_draw : lk_rows_rank)(&plan, &r);
    const lk_status status = lk_gpu_leave(s->gpu, lk_plan_evaluate(&plan, r.results, s->words));
    lk_plan_clear(&plan);
    if (status == LK_OK)
        return LK_OK;
    *(lk_row_result *)s->words =
        (lk_row_result){.token = -1, .logprob = -INFINITY, .best_raw = -1, .uniform = -1};
    uint32_t *ranked = s->words + sizeof(lk_row_result) / sizeof *ranked;
    for (size_t i = 0; i < 2 * (size_t)job.top; i++)
        ranked[i] = i < job.top ? UINT32_MAX : lk_float_bits(-INFINITY);
    return status;
}

/* Row `row` of an optional array. */
static void put(void *array, size_t row, const void *from, size_t size)
{
    if (array)
        memcpy((char *)array + row * size, from, size);
}

static void put_ranked(const lk_row_result *result, size_t row, size_t top, int32_t *ids,
                       float *values)
{
    put(ids, row, result->ids, top * sizeof *ids);
    put(values, row, result->ids + top, top * sizeof *values);
}

/* There are `vocab` weights. */
static void put_kept(const uint64_t *weights, size_t vocab, size_t row, const lk_sample_output *out)
{
    const size_t capacity = out->kept_ids || out->kept_probs ? out->kept_capacity : 0;
    uint64_t total = 0;
    uint32_t count = 0;
    for (size_t id = 0; id < vocab; id++) {
        total += weights[id] == LK_NOT_KEPT ? 0 : weights[id];
        count += weights[id] != LK_NOT_KEPT;
    }
    put(out->kept_counts, row, &count, sizeof count);
    for (size_t i = 0, id = 0; i < capacity; i++, id++) {
        while (i < count && weights[id] == LK_NOT_KEPT)
            id++;
        const int32_t token = i < count ? (int32_t)id : -1;
        const float share = i < count ? (float)((double)weights[id] / (double)total) : 0;
        put(out->kept_ids, row * capacity + i, &token, sizeof token);
        put(out->kept_probs, row * capacity + i, &share, sizeof share);
    }
}

static lk_status sample(lk_row_workspace *space, const lk_logits *logits, size_t row,
                        const lk_sample_params *params, lk_mt *mt, const lk_sample_output *out)
{
    const lk_row_result *result = (const lk_row_result *)space->words;
    const size_t top = out->top_ids || out->top_logprobs ? out->top_count : 0;
    const lk_rows_job job = {.wants_raw = out->logprobs || top,
                             .top = (uint32_t)top,
                             .lists_kept = out->kept_counts || out->kept_ids || out->kept_probs};
    (void)mt;
    const lk_status status = run(space, logits, row, params, job, 0, 1);
    out->tokens[row] = result->token;
    put(out->flags, row, &result->flags, sizeof result->flags);
    put(out->uniforms, row, &result->uniform, sizeof result->uniform);
    put(out->logprobs, row, &result->logprob, sizeof result->logprob);
    put_ranked(result, row, top, out->top_ids, out->top_logprobs);
    if (job.lists_kept)
        put_kept((const uint64_t *)(result->ids + 2 * top), result->token < 0 ? 0 : logits->vocab,
                 row, out);
    if (status == LK_OK && result->token < 0)
        return lk_gpu_fail(space->gpu, LK_ERR_EMPTY, LK_EMPTY_ROW);
    return status;
}

static lk_status topk(lk_row_workspace *space, const lk_logits *logits, size_t row,
                      const lk_topk_output *out, int32_t *first_candidate)
{
    const lk_row_result *result = (const lk_row_result *)space->words;
    const lk_rows_job job = {.wants_raw = out->best_raw != NULL, .top = (uint32_t)out->k};
    const lk_status status = run(space, logits, row, NULL, job, 0, 0);
    *first_candidate = result->ids[0];
    put_ranked(result, row, job.top, out->ids, out->values);
    put(out->counts, row, &result->count, sizeof result->count);
    put(out->best_allowed, row, first_candidate, sizeof *first_candidate);
    put(out->best_raw, row, &result->best_raw, sizeof result->best_raw);
    put(out->flags, row, &result->flags, sizeof result->flags);
    return status;
}

static lk_status beam_candidates(lk_row_workspace *space, const lk_logits *logits, size_t row,
                                 const lk_sample_params *params, const lk_search_rules *rules,
                                 lk_candidates *candidates)
{
    const lk_row_result *result = (const lk_row_result *)space->words;
    const uint32_t flags = rules->flags & LK_BEAM_LOGPROBS ? 0 : LK_TASK_NORMALIZES;
    const lk_rows_job job = {.wants_raw = flags != 0, .top = rules->candidates};
    const lk_status status = run(space, logits, row, params, job, flags, 0);
    candidates->status = result->flags & LK_FLAG_NAN ? LK_ERR_NAN : status;
    candidates->count = result->count;
    for (size_t i = 0; i < result->count; i++)
        candidates->list[i] =
            (lk_candidate){result->ids[i], lk_bits_float((uint32_t)result->ids[job.top + i]),
                           (uint32_t)lk_is_eos(params, result->ids[i]), 0};
    return status == LK_ERR_ARGUMENT ? LK_OK : status;
}

const lk_row_calls lk_gpu_row_calls = {create, destroy, sample, topk, beam_candidates};
