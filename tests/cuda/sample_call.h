/* A call of lk_cuda_sample_batch(), and its check against the CPU in every output. */
#ifndef TESTS_CUDA_SAMPLE_CALL_H
#define TESTS_CUDA_SAMPLE_CALL_H

#include "batches.h"

/* The CPU takes `host`, and the GPU the fields from `queue` on. */
typedef struct call {
    batch host;
    lk_sample_output got; /* where the GPU's output is copied to */
    lk_cuda_queue queue;
    lk_logits logits;
    lk_cuda_params params;
    lk_sample_params shared;
    lk_sample_output output;
} call;

void prepare_call(call *c, batch host, lk_sample_output got, size_t stream);
/* Some have few outputs, which may take a shorter path. */
void prepare_random_call(uint64_t *random, call *c, size_t stream);

/* The call gets its parameters from one of these. */
void give_rows(call *c, const lk_sample_params *params);
void give_shared(call *c, lk_sample_params shared);
/* Moves a field of the rows to an array, with new values. */
void *override_field(call *c, size_t offset, size_t size, const lk_sample_params *values);

void enqueue_call(const call *c);
void fetch_call(call *c); /* fills `got` */
void check_call(call *c); /* fetches it too */

/* For messages. It lasts until the next call. */
const char *describe_row(const call *c, size_t row);

#endif
