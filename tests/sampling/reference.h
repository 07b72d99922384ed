/* docs/specification.md, transcribed as plainly as possible. It shares no code with the library:
 * it sorts where the library selects, and adds up every sum afresh. Parameters must be valid. */
#ifndef TESTS_SAMPLING_REFERENCE_H
#define TESTS_SAMPLING_REFERENCE_H

#include <logitkit/logitkit.h>

#include <stdbool.h>

typedef struct ref_token {
    int32_t id;
    float score;
    bool masked;
    uint32_t gap_q25;
    uint32_t distance_q25;
    uint64_t weight;
} ref_token;

typedef struct ref_row {
    ref_token *ranked; /* the tokens that are not banned, masked ones included, in rank order */
    size_t ranked_count;
    ref_token *kept; /* by rising id */
    size_t kept_count;
    uint64_t total; /* of the kept weights */
    double log_sum; /* ln of the sum of exp(score - the first score) over `ranked` */
    uint32_t flags;
    int32_t best_raw; /* as guarded top-k reports it, if there were no parameters */
    int32_t token;    /* ref_sample() only: -1 if nothing is left */
    double uniform;   /* ref_sample() only: -1 without an inverse CDF */
} ref_row;

/* Scores and ranks a row; with NULL parameters, as guarded top-k does. */
ref_row ref_rank(const lk_logits *logits, size_t row, const lk_sample_params *params);

/* The same, then filters and draws. */
ref_row ref_sample(const lk_logits *logits, size_t row, const lk_sample_params *params);

void ref_free(ref_row *row);

/* Compares two ref_tokens for qsort(). */
int ref_by_rank(const void *left, const void *right);

/* The float64 log-probability of a token, which may be banned. */
double ref_logprob(const ref_row *row, int32_t id);

/* The 64 bits that decide `bit` of the id in a stable draw, and an inverse CDF's uniform. */
uint64_t ref_stable_bits(const lk_sample_params *params, unsigned bit);
double ref_uniform(const lk_sample_params *params);

#endif
