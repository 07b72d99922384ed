#include "sampling/arguments.h"

#include "base/status.h"
#include "quant/blocks.h"

static lk_status check_stride(const char *name, size_t stride, size_t width)
{
    if (stride && stride < width)
        return lk_fail(LK_ERR_ARGUMENT, "%s is %zu; expected 0, or at least %zu", name, stride,
                       width);
    return LK_OK;
}

lk_status lk_check_float_type(const char *name, lk_type type)
{
    if (!lk_type_is_float(type))
        return lk_fail(LK_ERR_ARGUMENT, "%s is %d; expected F32, F16 or BF16", name, (int)type);
    return LK_OK;
}

lk_status lk_logits_adopt(lk_logits *logits, size_t max_vocab, const lk_logits *given)
{
    *logits = (lk_logits)LK_LOGITS_INIT;
    LK_TRY(lk_adopt(logits, given, "lk_logits"));
    LK_TRY(LK_NEED(logits->data));
    LK_TRY(lk_check_count("vocab", logits->vocab, max_vocab));
    LK_TRY(lk_check_float_type("the logits' type", logits->type));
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

lk_status lk_drafts_check_shape(size_t sequences, size_t rows)
{
    if (sequences || rows)
        LK_TRY(lk_check_count("sequences", sequences, INT32_MAX));
    return rows ? lk_check_count("rows", rows, INT32_MAX) : LK_OK;
}

lk_status lk_drafts_adopt(lk_drafts *drafts, const lk_drafts *given, size_t rows,
                          const uint32_t *counts)
{
    *drafts = (lk_drafts)LK_DRAFTS_INIT;
    LK_TRY(lk_adopt(drafts, given, "lk_drafts"));
    LK_TRY(lk_drafts_check_shape(drafts->sequences, rows));
    LK_TRY(LK_NEED(drafts->starts));
    LK_TRY(LK_NEED(drafts->inputs));
    return LK_NEED(counts);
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

lk_status lk_row_check(const lk_logits *logits, size_t row)
{
    const lk_mask_mode mode = lk_row_mask_mode(logits, row);
    if ((unsigned)mode > LK_MASK_ALLOW)
        return lk_fail(LK_ERR_ARGUMENT, "the mask mode is %d; expected an lk_mask_mode", (int)mode);
    return LK_OK;
}
