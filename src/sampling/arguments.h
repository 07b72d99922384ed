/* Argument checks for the calls on rows of logits, whether those are in host or GPU memory. */
#ifndef LK_SAMPLING_ARGUMENTS_H
#define LK_SAMPLING_ARGUMENTS_H

#include "backend/cuda_jobs.h"

/* These check the caller's structs, and fill in their defaults and strides. */
lk_status lk_logits_adopt(lk_logits *logits, size_t max_vocab, const lk_logits *given);
lk_status lk_sample_output_adopt(lk_sample_output *output, const lk_sample_output *given);
/* Reads none of the arrays. */
lk_status lk_drafts_adopt(lk_drafts *drafts, const lk_drafts *given, size_t rows,
                          const uint32_t *counts);
lk_status lk_window_adopt(lk_window *window, const lk_window *given);
/* Fills in all of the job but its window. */
lk_status lk_topk_adopt(lk_topk_job *job, size_t max_vocab, const lk_logits *logits,
                        const lk_topk_output *output);

lk_status lk_drafts_check_shape(size_t sequences, size_t rows);
lk_status lk_check_float_type(const char *name, lk_type type);

/* Refuses a bad mask mode. */
lk_status lk_row_check(const lk_logits *logits, size_t row);

#endif
