/* Output arrays, and checks of what the library wrote to them. */
#ifndef TESTS_SAMPLING_OUTPUTS_H
#define TESTS_SAMPLING_OUTPUTS_H

#include "harness.h"
#include "reference.h"

/* Every array, in scratch() memory. */
lk_sample_output full_output(size_t rows, size_t top_count, size_t kept_capacity);

/* The same with random capacities, and with a random choice of the optional arrays. */
lk_sample_output random_output(uint64_t *random, const lk_logits *logits);

/* Fresh arrays in the places where `model` has them. */
lk_sample_output output_like(const lk_sample_output *model, size_t rows);

/* These check the arrays that are there. `where` is for the message. */
void check_reference(const char *where, const lk_sample_output *got, size_t row,
                     const ref_row *want);
void check_same_bits(const char *where, const lk_sample_output *got, size_t got_row,
                     const lk_sample_output *want, size_t want_row);

#endif
