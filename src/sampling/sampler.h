/* A sampler spreads the rows of a batch over its threads, each with its own memory. */
#ifndef LK_SAMPLING_SAMPLER_H
#define LK_SAMPLING_SAMPLER_H

#include "backend/backend.h"

/* Where drafts are put behind a history. It grows on demand. */
typedef struct lk_history_copy {
    int32_t *ids;
    size_t capacity;
} lk_history_copy;

/* The back end's calls, and the memory of the thread that runs a row. */
typedef struct lk_row_worker {
    const lk_row_calls *calls;
    lk_row_workspace *space;
    lk_history_copy *history;
} lk_row_worker;

/* Processes one row, on any of the sampler's threads. */
typedef lk_status lk_row_fn(lk_row_worker worker, const void *call, size_t row);

size_t lk_sampler_max_vocab(const lk_sampler *sampler);

/* Logits with no candidates. Run in place of a faulty row, they give it empty outputs. */
static inline lk_logits lk_no_candidates(const lk_logits *logits)
{
    return (lk_logits){sizeof *logits, logits->data, .vocab = logits->vocab, .ids = logits->data,
                       .type = LK_TYPE_F32};
}

/* Runs `row_fn` on every row, and returns the status of the lowest row that failed. Its message
 * calls a row `noun`. */
lk_status lk_sampler_run_each(lk_sampler *sampler, const char *noun, size_t rows, lk_row_fn *row_fn,
                              const void *call);

static inline lk_status lk_sampler_run(lk_sampler *sampler, size_t rows, lk_row_fn *row_fn,
                                       const void *call)
{
    return lk_sampler_run_each(sampler, "row", rows, row_fn, call);
}

#endif
