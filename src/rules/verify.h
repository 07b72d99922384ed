/* Verifying a chain of drafts: the rules that the host and the kernels share. */
#ifndef LK_RULES_VERIFY_H
#define LK_RULES_VERIFY_H

#include "rules/row.h"

#include <logitkit/verify.h>

/* Whether starts[s], for s up to `sequences`, is in order and within the rows. */
LK_HD_INLINE int lk_start_is_valid(const lk_drafts *drafts, size_t s, size_t rows)
{
    const uint32_t start = drafts->starts[s];
    return s ? start >= drafts->starts[s - 1] && start <= rows : start == 0;
}

/* Whether all rows of a sequence would draw with the same random bits. */
LK_HD_INLINE int lk_rows_share_bits(const lk_drafts *drafts, const lk_sample_params *p)
{
    if (!(p->temperature > 0))
        return 0;
    if (p->draw == LK_DRAW_PHILOX)
        return p->subsequence != LK_SUBSEQUENCE_PER_DRAW && !drafts->offsets;
    return p->draw == LK_DRAW_UNIFORM && !drafts->uniforms;
}

/* Turns a sequence's parameters into those of its row behind `accepted` drafts. The caller puts
 * these drafts behind the history. */
LK_HD_INLINE void lk_params_skip_drafts(lk_sample_params *p, const lk_drafts *drafts, size_t row,
                                        size_t accepted)
{
    p->position += accepted;
    p->history_count += accepted;
    if (drafts->uniforms)
        p->uniform = drafts->uniforms[row];
    if (drafts->offsets)
        p->offset = drafts->offsets[row];
}

/* Whether a sequence whose rows stop at `end` goes on after `row` has chosen `token`. */
LK_HD_INLINE int lk_draft_holds(const lk_drafts *drafts, const lk_sample_params *p, size_t row,
                                size_t end, int32_t token)
{
    return row + 1 < end && token >= 0 && token == drafts->inputs[row + 1] && !lk_is_eos(p, token);
}

LK_HD_INLINE void lk_mark_unreached(const lk_sample_output *output, size_t row, lk_status status)
{
    output->tokens[row] = -1;
    if (output->statuses)
        output->statuses[row] = status;
    if (output->logprobs)
        output->logprobs[row] = -INFINITY;
}

#endif
