/* Random passes with drafts, and what plain decoding chooses at their rows. */
#ifndef TESTS_SAMPLING_DRAFTED_H
#define TESTS_SAMPLING_DRAFTED_H

#include "inputs.h"
#include "outputs.h"

#define MOST_DRAFTED_ROWS 48

typedef struct drafted {
    lk_logits logits;
    lk_drafts drafts;
    lk_sample_params *params; /* [sequences] */
    lk_sample_output got;     /* these two are for the call under test */
    uint32_t *counts;

    lk_sample_output want[MOST_DRAFTED_ROWS]; /* one row each; no tokens where it is not reached */
    uint32_t want_counts[MOST_DRAFTED_ROWS];
    lk_status want_status;
} drafted;

/* Its rows repeat those of `distinct`, so that a sequence's drafts meet its penalties. */
drafted random_pass(uint64_t *random, const lk_logits *distinct, size_t sequences, size_t rows);

/* Shares out the rows anew, and decodes each sequence with one plain call for each token. Its
 * drafts are all right, all wrong or random. */
void draft_and_decode(uint64_t *random, lk_sampler *sampler, drafted *d);

/* Returns the number of drafts that were accepted. */
size_t check_verified(const char *where, const drafted *d);

#endif
