/* Output arrays, and checks of what the library wrote to them. */
#ifndef TESTS_SAMPLING_OUTPUTS_H
#define TESTS_SAMPLING_OUTPUTS_H

#include "harness.h"
#include "reference.h"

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

#define TOPK_ARRAYS(X, o) \
    X(counts, 1)          \
    X(flags, 1)           \
    X(ids, (o).k)         \
    X(values, (o).k)      \
    X(best_allowed, 1)    \
    X(best_raw, 1)

/* For those lists: compares row `got_row` of the output `got` with row `want_row` of `want`. */
#define CHECK_ARRAY(name, width)                                             \
    if (got->name)                                                           \
        check_elements(where, got_row, #name, got->name + got_row * (width), \
                       want->name + want_row * (width), width, sizeof *got->name);

/* Every array, in scratch() memory. */
lk_sample_output full_output(size_t rows, size_t top_count, size_t kept_capacity);

/* The same with random capacities, and with a random choice of the optional arrays. */
lk_sample_output random_output(uint64_t *random, const lk_logits *logits);

/* Fresh arrays in the places where `model` has them. */
lk_sample_output output_like(const lk_sample_output *model, size_t rows);

lk_topk_output topk_output(size_t rows, size_t k);
void drop_some_arrays(uint64_t *random, lk_topk_output *out);

/* The error that the specification allows. */
double logprob_bound(double logprob);

/* Compares the bits of `count` elements of up to 8 bytes. */
void check_elements(const char *where, size_t row, const char *name, const void *got,
                    const void *want, size_t count, size_t size);

/* These check the arrays that are there. `where` is for the message. */
void check_reference(const char *where, const lk_sample_output *got, size_t row,
                     const ref_row *want);
void check_same_bits(const char *where, const lk_sample_output *got, size_t got_row,
                     const lk_sample_output *want, size_t want_row);

#endif
