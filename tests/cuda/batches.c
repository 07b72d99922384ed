#include "batches.h"

#include "rules/row.h"

#include <assert.h>
#include <inttypes.h>
#include <stdio.h>

/* A row goes to a cluster of up to 8 blocks: one for each 16,384 tokens, but at most 4, 2 and 1
 * past 16, 33 and 132 rows. Past 264 rows, blocks loop. */
static const struct {
    size_t min_rows, max_rows, min_vocab, max_vocab;
} shapes[SHAPES] = {
    {1, 12, 1, 130},          {12, 32, 130, 2100},     {8, 16, 2000, 16384},
    {6, 12, 16385, 32768},    {6, 12, 49153, 65536},   {6, 12, 114689, 160000},
    {265, 300, 1, 600},       {33, 140, 1, 3000},      {1, 1, 32000, 160000},
    {1, 3, 500000, 524288},   {28, 40, 65537, 140000}, {56, 72, 32769, 70000},
    {120, 140, 16385, 34000}, {255, 600, 2000, 9000},
};

size_t random_between(uint64_t *random, size_t low, size_t high)
{
    return low + random_below(random, high - low + 1);
}

void *scratch_copy(const void *values, size_t count, size_t size)
{
    return memcpy(scratch(count, size), values, count * size);
}

void vary_for_gpu(uint64_t *random, size_t vocab, lk_sample_params *params)
{
    vary_params(random, vocab, params);
    if (one_in(random, 8))
        params->top_k =
            (int32_t)PICK(random, 80, 128, 256, 1024, 2048) - 1 + (int32_t)random_below(random, 3);
    else if (one_in(random, 8))
        params->top_k = (int32_t)random_between(random, 60, one_in(random, 2) ? 500 : 2500);
}

batch sized_batch(uint64_t *random, lk_type type, size_t rows, size_t vocab, bool with_params)
{
    const size_t affordable = 3 + 400000 / vocab, distinct = rows < affordable ? rows : affordable;
    assert(distinct > 0);
    batch b = {sized_logits(random, type, distinct, vocab), NULL};
    const lk_sample_params *params = with_params ? random_params(random, &b.logits) : NULL;
    size_t *order = scratch(rows, sizeof *order);
    for (size_t row = 0; row < rows; row++)
        order[row] = row < distinct ? row : random_below(random, distinct);
    if (rows > distinct)
        b.logits = gather_rows(&b.logits, order, rows);
    b.params = params ? scratch(rows, sizeof *params) : NULL;
    for (size_t row = 0; params && row < rows; row++) {
        b.params[row] = params[order[row]];
        vary_for_gpu(random, vocab, &b.params[row]);
    }
    return b;
}

batch random_batch(uint64_t *random, bool with_params)
{
    const size_t i = current_case() % SHAPES;
    const lk_type type = random_type(random);
    const size_t most = is_small_run() && i ? shapes[i].min_rows : shapes[i].max_rows;
    const size_t rows = random_between(random, shapes[i].min_rows, most);
    const size_t low = shapes[i].min_vocab, high = shapes[i].max_vocab;
    const size_t edge = one_in(random, 2) ? low : high;
    const size_t vocab = one_in(random, 4) ? edge : random_between(random, low, high);
    return sized_batch(random, type, rows, vocab, with_params);
}

void spoil_logits(uint64_t *random, lk_logits *logits)
{
    const size_t stride = logits->stride ? logits->stride : logits->candidates;
    lk_mask_mode *modes = scratch(logits->rows, sizeof *modes);
    for (size_t row = 0; row < logits->rows; row++) {
        modes[row] = (lk_mask_mode)(one_in(random, 10) ? 3 : random_below(random, 3));
        if (logits->ids && one_in(random, 5)) {
            int32_t *ids = (int32_t *)logits->ids + row * stride;
            ids[logits->candidates - 1] = ids[random_below(random, logits->candidates)];
        }
    }
    logits->mask_modes = modes;
}

lk_logits logits_twin(const lk_logits *logits)
{
    lk_logits out = *logits;
    out.data = twin(out.data);
    out.ids = twin(out.ids);
    out.bias = twin(out.bias);
    out.masks = twin(out.masks);
    out.mask_modes = twin(out.mask_modes);
    return out;
}

static lk_sequences sequences_twin(lk_sequences sequences)
{
    return (lk_sequences){twin(sequences.ids), twin(sequences.lengths), sequences.count};
}

lk_sample_params params_twin(const lk_sample_params *params)
{
    lk_sample_params out = *params;
    out.history = twin(out.history);
    out.eos_ids = twin(out.eos_ids);
    out.biased = sequences_twin(out.biased);
    out.biases = twin(out.biases);
    out.banned = sequences_twin(out.banned);
    return out;
}

const char *describe(const lk_logits *l, size_t row, const lk_sample_params *p)
{
    static char text[1024];
    const char *type = lk_type_find(l->type)->name;
    const lk_mask_mode mode = lk_row_mask_mode(l, row);
    const int used =
        snprintf(text, sizeof text, "%s %zu x %zu, stride %zu, %zu candidates, %s, mask mode %d",
                 type, l->rows, l->vocab, l->stride, l->candidates, l->bias ? "bias" : "no bias",
                 l->masks ? (int)mode : 0);
    if (p)
        (void)snprintf(
            text + used, sizeof text - (size_t)used,
            "\n  temperature %.9g, top_k %d%s, top_p %.9g, min_p %.9g, typical_p %.9g, min_keep %d"
            "\n  draw %d, order %d, uniform %.17g, seed %" PRIu64 ", position %" PRIu64
            "\n  history %zu, penalties %g %g %g, ngram %d, min_length %d, min_new_tokens %d, "
            "%zu EOS, %zu biased, %zu banned",
            p->temperature, p->top_k, p->top_k_exact ? " exact" : "", p->top_p, p->min_p,
            p->typical_p, p->min_keep, (int)p->draw, (int)p->order, p->uniform, p->seed,
            p->position, p->history_count, p->repetition_penalty, p->frequency_penalty,
            p->presence_penalty, p->no_repeat_ngram, p->min_length, p->min_new_tokens, p->eos_count,
            p->biased.count, p->banned.count);
    return text;
}
