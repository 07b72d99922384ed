/* Verifying drafts (speculative decoding) in a loop of your own. The tokens are those of plain
 * decoding, bit for bit, greedy or sampled. docs/drafts.md has an example. */
#ifndef LOGITKIT_VERIFY_H
#define LOGITKIT_VERIFY_H

#include "sample.h"

LK_BEGIN_DECLS

/* What a forward pass was fed: each sequence's last token and then its drafts, one sequence after
 * the other. Each of these tokens has a row of logits, with its own bias and mask. */
typedef struct lk_drafts {
    size_t size;
    size_t sequences;

    /* [sequences + 1]: a sequence has the rows from its start up to the next one's, which may be
     * none. The first is 0. Rows from the last on are padding. */
    const uint32_t *starts;

    /* [rows]: the token that each row was fed. A sequence's first is not read. A draft outside the
     * vocabulary, such as -1, is a wrong one. */
    const int32_t *inputs;

    /* Each is [rows], and replaces that field of the parameters; or NULL. Draws that do not take
     * their random bits from the position need them: LK_DRAW_UNIFORM the first, and LK_DRAW_PHILOX
     * with a fixed subsequence the second. */
    const double *uniforms;
    const uint64_t *offsets;
} lk_drafts;

#define LK_DRAFTS_INIT                               \
    {                                                \
        sizeof(lk_drafts), 0, NULL, NULL, NULL, NULL \
    }

/* Samples each sequence's rows in turn, and stops behind an EOS id or a token that is not the next
 * draft. `params` has one entry for each sequence, or one for all, as for the sequence's first row.
 * Its row i is sampled at position + i, with i drafts added to the history.
 *
 * The outputs go by row. Sequence s gets counts[s] tokens, from tokens[starts[s]] on: the accepted
 * drafts and one more. A row that fails ends its sequence and is not counted; the first such
 * sequence's status is returned. Rows that are not reached get the token -1, LK_OK and the
 * log-probability minus infinity, and their other outputs mean nothing.
 *
 * The sampler keeps room for a copy of the longest history so far; nothing else is allocated. */
LK_API lk_status lk_verify(lk_sampler *sampler, const lk_logits *logits, const lk_drafts *drafts,
                           const lk_sample_params *params, size_t params_count,
                           const lk_sample_output *output, uint32_t *counts);

LK_END_DECLS
#endif
