#include "outputs.h"

#include "inputs.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>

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

lk_topk_output topk_output(size_t rows, size_t k)
{
    lk_topk_output out = LK_TOPK_OUTPUT_INIT;
    out.k = k;
    TOPK_ARRAYS(ALLOCATE, out)
    return out;
}

void drop_some_arrays(uint64_t *random, lk_topk_output *out)
{
    uint64_t keep = random_bits(random);
#define DROP_HALF(name, width)               \
    out->name = keep & 1 ? out->name : NULL; \
    keep >>= 1;
    TOPK_ARRAYS(DROP_HALF, *out)
}

void check_elements(const char *where, size_t row, const char *name, const void *got,
                    const void *want, size_t count, size_t size)
{
    if (!memcmp(got, want, count * size))
        return;
    for (size_t i = 0; i < count; i++) {
        uint64_t have = 0, need = 0;
        memcpy(&have, (const char *)got + i * size, size);
        memcpy(&need, (const char *)want + i * size, size);
        CHECK(have == need,
              "%s, row %zu: %s[%zu] is %" PRIu64 " (0x%" PRIx64 "), want %" PRIu64 " (0x%" PRIx64
              ")",
              where, row, name, i, have, have, need, need);
    }
}

void check_same_bits(const char *where, const lk_sample_output *got, size_t got_row,
                     const lk_sample_output *want, size_t want_row)
{
    OPTIONAL_ARRAYS(CHECK_ARRAY, *got)
    CHECK(got->tokens[got_row] == want->tokens[want_row], "%s, row %zu: token %d, want %d", where,
          got_row, got->tokens[got_row], want->tokens[want_row]);
}

double logprob_bound(double logprob)
{
    return 4e-6 + 2e-7 * fabs(logprob);
}

static void check_logprob(const char *where, size_t row, float got, double want)
{
    const bool overflows = want < -FLT_MAX && got == -INFINITY;
    CHECK(overflows || (isfinite(want) && fabs(got - want) <= logprob_bound(want)),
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
