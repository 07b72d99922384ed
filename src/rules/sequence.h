/* A sequence in generation, in one layout for all back ends. It has no pointers: its history and
 * lists are offsets into the batch's token buffer, an array of 32-bit words. */
#ifndef LK_RULES_SEQUENCE_H
#define LK_RULES_SEQUENCE_H

#include "rules/row.h"

#include <logitkit/generate.h>

/* The fields that lk_sample_params has under the same name. */
/* clang-format off */
#define LK_SEQUENCE_SETTINGS(X)                                                            \
    X(uint64_t, seed) X(uint64_t, subsequence) X(uint64_t, offset)                         \
    X(float, temperature) X(int32_t, top_k) X(int32_t, top_k_exact) X(float, top_p)        \
    X(float, min_p) X(float, typical_p) X(int32_t, min_keep)                               \
    X(float, repetition_penalty) X(float, frequency_penalty) X(float, presence_penalty)    \
    X(int32_t, no_repeat_ngram) X(int32_t, min_length) X(int32_t, min_new_tokens)          \
    X(uint32_t, stream) X(lk_draw, draw) X(lk_order, order)
/* clang-format on */

#define LK_UNGUARDED UINT32_MAX
#define LK_NO_SEARCH UINT32_MAX

typedef struct lk_packed_list {
    uint32_t ids, lengths, count; /* as in lk_sequences, with offsets for pointers */
} lk_packed_list;

typedef struct lk_sequence {
#define LK_DECLARE(type, name) type name;
    LK_SEQUENCE_SETTINGS(LK_DECLARE)
#undef LK_DECLARE
    lk_packed_list biased, banned;
    uint32_t biases;
    uint32_t eos_ids, eos_count;
    /* The history has room for the window. There is none unless lk_reads_history(). It may lack its
     * oldest tokens, which `prompt_count` and `min_length` then leave out too. */
    uint32_t history, prompt_count;
    uint32_t max_tokens;
    uint32_t generated;
    uint32_t penalty_window;
    uint32_t counts, counted; /* the offset and the number of its lk_token_count */
    uint32_t dropped;         /* the generated tokens that the history lacks */
    uint32_t frontier;        /* the step that its mask is for, or LK_UNGUARDED */
    lk_finish finish;
    uint32_t step_result; /* the index of its next one */
    uint32_t search;      /* where its lk_search_header is, in 32-bit words; or LK_NO_SEARCH */
    uint32_t beam;        /* its number in that search */
    uint32_t lists_best;  /* its step results have the best tokens even at the frontier */
} lk_sequence;

/* What a step chose for one input. */
typedef struct lk_step_result {
    int32_t token; /* -1: nothing was left */
    float logprob;
    uint32_t flags;   /* LK_FLAG_ bits */
    lk_finish finish; /* set by LK_OP_ADVANCE */
    /* Only past the frontier, where the host verifies a draft by them, or for lists_best. */
    int32_t best_ids[LK_MAX_TOP_LOGPROBS];
    float best_logprobs[LK_MAX_TOP_LOGPROBS];
} lk_step_result;

/* An input that is only scored counts as finished. */
LK_HD_INLINE int lk_sequence_samples(const lk_sequence *sequence)
{
    return sequence->finish == LK_FINISH_NONE && sequence->search == LK_NO_SEARCH;
}

/* The sequence as the parameters of its next token. */
LK_HD_INLINE lk_sample_params lk_sequence_params(const lk_sequence *sequence, const int32_t *words)
{
    lk_sample_params p = LK_SAMPLE_PARAMS_INIT;
#define LK_COPY(type, name) p.name = sequence->name;
    LK_SEQUENCE_SETTINGS(LK_COPY)
#undef LK_COPY
    const uint32_t *lengths = (const uint32_t *)words;
    const lk_packed_list biased = sequence->biased, banned = sequence->banned;
    p.biased = (lk_sequences){words + biased.ids, lengths + biased.lengths, biased.count};
    p.banned = (lk_sequences){words + banned.ids, lengths + banned.lengths, banned.count};
    p.biases = (const float *)(words + sequence->biases);
    p.eos_ids = words + sequence->eos_ids;
    p.eos_count = sequence->eos_count;
    p.history = words + sequence->history;
    p.prompt_count = sequence->prompt_count;
    p.history_count = p.prompt_count + sequence->generated - sequence->dropped;
    p.position = sequence->generated;
    p.penalty_window = sequence->penalty_window;
    return p;
}

LK_HD_INLINE lk_counts lk_sequence_counts(const lk_sequence *sequence, const int32_t *words)
{
    const lk_counts counts = {(const lk_token_count *)(words + sequence->counts),
                              sequence->counted};
    return counts;
}

/* The output that makes sampling fill in the sequence's next step result. */
LK_HD_INLINE lk_sample_output lk_step_result_output(const lk_sequence *sequence,
                                                    lk_step_result *result, int logprobs)
{
    lk_sample_output output = LK_SAMPLE_OUTPUT_INIT;
    output.tokens = &result->token;
    output.flags = &result->flags;
    output.logprobs = logprobs ? &result->logprob : NULL;
    if (sequence->lists_best || sequence->generated > sequence->frontier) {
        output.top_count = LK_MAX_TOP_LOGPROBS;
        output.top_ids = result->best_ids;
        output.top_logprobs = logprobs ? result->best_logprobs : NULL;
    }
    return output;
}

/* For a sequence that samples, among `count` inputs: takes its step result's token, decides whether
 * that ends it, and makes it the next input. */
LK_HD_INLINE void lk_sequence_advance(lk_sequence *sequence, int32_t *words,
                                      lk_step_result *results, size_t count, int32_t *input)
{
    if (!lk_sequence_samples(sequence))
        return;
    lk_step_result *result = &results[sequence->step_result];
    const lk_sample_params params = lk_sequence_params(sequence, words);
    sequence->step_result += (uint32_t)count;
    if (result->token < 0 || result->flags & LK_FLAG_NAN) {
        sequence->finish = LK_FINISH_ERROR;
    } else {
        if (lk_reads_history(&params))
            words[sequence->history + params.history_count] = result->token;
        sequence->generated++;
        *input = result->token;
        if (lk_is_eos(&params, result->token))
            sequence->finish = LK_FINISH_EOS;
        else if (sequence->generated == sequence->max_tokens)
            sequence->finish = LK_FINISH_LENGTH;
    }
    result->finish = sequence->finish;
}

#endif
