#include "outputs.h"

#include "inputs.h"

#include <float.h>
#include <math.h>
#include <string.h>

/* The optional arrays of `o`, with the elements that each has for one row. */
#define OPTIONAL_ARRAYS(X, o)      \
    X(statuses, 1)                 \
    X(flags, 1)                    \
    X(seeds, 1)                    \
    X(uniforms, 1)                 \
    X(logprobs, 1)                 \
    X(top_ids, (o).top_count)      \
    X(top_logprobs, (o).top_count) \
    X(kept_counts, 1)              \
    X(kept_ids, (o).kept_capacity) \
    X(kept_probs, (o).kept_capacity)

lk_sample_output full_output(size_t rows, size_t top_count, size_t kept_capacity)
{
    lk_sample_output out = LK_SAMPLE_OUTPUT_INIT;
    out.top_count = top_count;
    out.kept_capacity = kept_capacity;
    out.tokens = scratch(rows, sizeof *out.tokens);
#define ALLOCATE(name, width) out.name = scratch(rows * (width), sizeof *out.name);
    OPTIONAL_ARRAYS(ALLOCATE, out)
    return out;
}

lk_sample_output random_output(uint64_t *random, const lk_logits *logits)
{
    const size_t top_count = random_below(random, one_in(random, 10) ? LK_MAX_TOP + 1 : 12);
    const size_t kept_capacity = one_in(random, 3) ? random_below(random, 20) : logits->vocab;
    lk_sample_output out = full_output(logits->rows, top_count, kept_capacity);
    if (one_in(random, 2)) {
#define DROP(name, width) out.name = one_in(random, 3) ? out.name : NULL;
        OPTIONAL_ARRAYS(DROP, out)
    }
    return out;
}

lk_sample_output output_like(const lk_sample_output *model, size_t rows)
{
    lk_sample_output out = *model;
    out.tokens = scratch(rows, sizeof *out.tokens);
#define REPLACE(name, width) out.name = out.name ? scratch(rows * (width), sizeof *out.name) : NULL;
    OPTIONAL_ARRAYS(REPLACE, out)
    return out;
}

void check_same_bits(const char *where, const lk_sample_output *got, size_t got_row,
                     const lk_sample_output *want, size_t want_row)
{
    CHECK(got->tokens[got_row] == want->tokens[want_row], "%s, row %zu: token %d, want %d", where,
          got_row, got->tokens[got_row], want->tokens[want_row]);
#define COMPARE(name, width)                                                                    \
    CHECK(!got->name || !memcmp(got->name + got_row * (width), want->name + want_row * (width), \
                                (width) * sizeof *got->name),                                   \
          "%s, row %zu: " #name " differ", where, got_row);
    OPTIONAL_ARRAYS(COMPARE, *got)
}

static void check_logprob(const char *where, size_t row, float got, double want)
{
    const bool overflows = want < -FLT_MAX && got == -INFINITY;
    CHECK(overflows || (isfinite(want) && fabs(got - want) <= 4e-6 + 2e-7 * fabs(want)),
          "%s, row %zu: log-probability %.9g, want %.9g", where, row, got, want);
}

static void check_alternatives(const char *where, const lk_sample_output *got, size_t row,
                               const ref_row *want)
{
    for (size_t i = 0, at = row * got->top_count; i < got->top_count; i++, at++) {
        const int32_t id = want->token >= 0 && i < want->ranked_count ? want->ranked[i].id : -1;
        CHECK(!got->top_ids || got->top_ids[at] == id,
              "%s, row %zu: alternative %zu is %d, want %d", where, row, i, got->top_ids[at], id);
        if (got->top_logprobs)
            check_logprob(where, row, got->top_logprobs[at],
                          id < 0 ? -INFINITY : ref_logprob(want, id));
    }
}

static void check_kept(const char *where, const lk_sample_output *got, size_t row,
                       const ref_row *want)
{
    CHECK(!got->kept_counts || got->kept_counts[row] == want->kept_count,
          "%s, row %zu: %u kept, want %zu", where, row, got->kept_counts[row], want->kept_count);
    for (size_t i = 0, at = row * got->kept_capacity; i < got->kept_capacity; i++, at++) {
        const bool used = i < want->kept_count;
        const int32_t id = used ? want->kept[i].id : -1;
        const float share = used ? (float)((double)want->kept[i].weight / (double)want->total) : 0;
        CHECK(!got->kept_ids || got->kept_ids[at] == id, "%s, row %zu: kept id %zu is %d, want %d",
              where, row, i, got->kept_ids[at], id);
        CHECK(!got->kept_probs || got->kept_probs[at] == share,
              "%s, row %zu: id %d has probability %a, want %a", where, row, id, got->kept_probs[at],
              share);
    }
}

void check_reference(const char *where, const lk_sample_output *got, size_t row,
                     const ref_row *want)
{
    const lk_status status = want->token < 0 ? LK_ERR_EMPTY : LK_OK;
    CHECK(!got->statuses || got->statuses[row] == status, "%s, row %zu: status %d, want %d (%s)",
          where, row, got->statuses[row], status, lk_last_error());
    CHECK(!got->flags || got->flags[row] == want->flags, "%s, row %zu: flags %u, want %u", where,
          row, got->flags[row], want->flags);
    check_kept(where, got, row, want);
    CHECK(!got->uniforms || got->uniforms[row] == want->uniform, "%s, row %zu: uniform %a, want %a",
          where, row, got->uniforms[row], want->uniform);
    CHECK(got->tokens[row] == want->token, "%s, row %zu: token %d, want %d", where, row,
          got->tokens[row], want->token);
    check_alternatives(where, got, row, want);
    if (got->logprobs)
        check_logprob(where, row, got->logprobs[row], ref_logprob(want, want->token));
}
