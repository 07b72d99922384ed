#include "drafted.h"

#include <math.h>
#include <string.h>

/* Makes it likely that a draft changes a penalty or a ban, or ends a minimum length. */
static void stress_history(uint64_t *random, lk_sample_params *p)
{
    if (one_in(random, 4))
        p->frequency_penalty = 5;
    if (one_in(random, 6))
        p->no_repeat_ngram = 1 + (int32_t)random_below(random, 2);
    if (p->min_length)
        p->min_length += (int32_t)random_below(random, 3);
    if (p->min_new_tokens)
        p->min_new_tokens += (int32_t)random_below(random, 3);
}

drafted random_pass(uint64_t *random, const lk_logits *distinct, size_t sequences, size_t rows)
{
    size_t order[MOST_DRAFTED_ROWS];
    double *uniforms = scratch(rows, sizeof *uniforms);
    uint64_t *offsets = scratch(rows, sizeof *offsets);
    for (size_t row = 0; row < rows; row++) {
        order[row] = random_below(random, distinct->rows);
        uniforms[row] = random_uniform(random);
        offsets[row] = random_bits(random);
    }
    drafted d = {gather_rows(distinct, order, rows), .drafts = LK_DRAFTS_INIT};
    if (one_in(random, 3))
        add_masks(random, &d.logits);
    d.drafts.sequences = sequences;
    d.drafts.starts = scratch(sequences + 1, sizeof(uint32_t));
    d.drafts.inputs = scratch(rows, sizeof(int32_t));
    d.drafts.uniforms = uniforms;
    d.drafts.offsets = offsets;
    d.params = random_params(random, &d.logits);
    for (size_t s = 0; s < sequences; s++)
        stress_history(random, &d.params[s]);
    d.got = random_output(random, &d.logits);
    d.counts = scratch(sequences, sizeof *d.counts);
    return d;
}

static bool ends_text(const lk_sample_params *p, int32_t token)
{
    bool found = false;
    for (size_t i = 0; i < p->eos_count; i++)
        found |= p->eos_ids[i] == token;
    return found;
}

static void decode(uint64_t *random, lk_sampler *sampler, drafted *d, size_t s)
{
    const size_t first = d->drafts.starts[s], end = d->drafts.starts[s + 1];
    const size_t wrong_in_four = (size_t)PICK(random, 0, 0, 1, 4);
    lk_sample_params p = d->params[s];
    int32_t *history = scratch(p.history_count + end - first, sizeof *history);
    if (p.history_count)
        memcpy(history, p.history, p.history_count * sizeof *history);
    p.history = history;
    d->want_counts[s] = 0;
    for (size_t row = first; row < end; row++) {
        const lk_logits logits = gather_rows(&d->logits, &row, 1);
        d->want[row] = output_like(&d->got, 1);
        p.uniform = d->drafts.uniforms[row];
        p.offset = d->drafts.offsets[row];
        const lk_status status = lk_sample_batch(sampler, &logits, &p, 1, &d->want[row]);
        const int32_t token = *d->want[row].tokens;
        const bool wrong = random_below(random, 4) < wrong_in_four;
        if (row + 1 < end) /* also behind an EOS id or a failure, which must end the run */
            ((int32_t *)d->drafts.inputs)[row + 1] = !wrong              ? token
                                                     : one_in(random, 4) ? -1
                                                                         : token + 1;
        d->want_status = d->want_status ? d->want_status : status;
        d->want_counts[s] += status == LK_OK;
        if (status != LK_OK || wrong || ends_text(&p, token))
            return;
        history[p.history_count++] = token;
        p.position++;
    }
}

void draft_and_decode(uint64_t *random, lk_sampler *sampler, drafted *d)
{
    const size_t rows = d->logits.rows, sequences = d->drafts.sequences;
    uint32_t *starts = (uint32_t *)d->drafts.starts;
    for (size_t row = 0; row < rows; row++) {
        ((int32_t *)d->drafts.inputs)[row] = (int32_t)random_below(random, d->logits.vocab);
        d->want[row].tokens = NULL;
    }
    d->want_status = LK_OK;
    starts[0] = 0;
    for (size_t s = 0; s < sequences; s++) {
        const size_t end = starts[s] + random_below(random, 2 * rows / sequences + 2);
        starts[s + 1] = (uint32_t)(end < rows ? end : rows);
        decode(random, sampler, d, s);
    }
}

size_t check_verified(const char *where, const drafted *d)
{
    const lk_sample_output *got = &d->got;
    size_t accepted = 0;
    for (size_t s = 0; s < d->drafts.sequences; s++) {
        CHECK(d->counts[s] == d->want_counts[s], "%s, sequence %zu: %u tokens, want %u", where, s,
              d->counts[s], d->want_counts[s]);
        accepted += d->counts[s] ? d->counts[s] - 1 : 0;
    }
    for (size_t row = 0; row < d->logits.rows; row++)
        if (d->want[row].tokens)
            check_same_bits(where, got, row, &d->want[row], 0);
        else
            CHECK(got->tokens[row] == -1 && (!got->statuses || got->statuses[row] == LK_OK) &&
                      (!got->logprobs || got->logprobs[row] == -INFINITY),
                  "%s, row %zu: it is not reached, but has outputs", where, row);
    return accepted;
}
