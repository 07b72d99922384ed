/* The logits processors that all back ends share: masks, penalties and bans, for one row. */
#ifndef LK_RULES_ROW_H
#define LK_RULES_ROW_H

#include "rules/mt19937.h"
#include "rules/philox.h"
#include "rules/score.h"

#include <logitkit/topk.h>

#define LK_EMPTY_ROW "no token is left to choose: all are masked, banned or NaN"
#define LK_REPEATED_CANDIDATE "candidate id %zu is listed twice"

LK_HD_INLINE lk_mask_mode lk_row_mask_mode(const lk_logits *logits, size_t row)
{
    return logits->mask_modes ? logits->mask_modes[row] : logits->mask_mode;
}

/* Whether the row's mask applies at this step. A window without frontiers means no window. */
LK_HD_INLINE int lk_window_masks(const lk_window *window, size_t row)
{
    return !window->frontiers || window->step == window->frontiers[row];
}

/* Sets the row's next input: a verified token from the ring, or else this step's best candidate. */
LK_HD_INLINE void lk_window_record(const lk_window *window, size_t row, int32_t first_candidate)
{
    if (!window->frontiers)
        return;
    int32_t *token = &window->ring[row * window->capacity + window->step % window->capacity];
    if (window->step >= window->frontiers[row])
        *token = first_candidate;
    window->tokens[row] = *token < 0 ? 0 : *token;
}

LK_HD_INLINE int lk_is_eos(const lk_sample_params *params, int32_t token)
{
    for (size_t i = 0; i < params->eos_count; i++)
        if (params->eos_ids[i] == token)
            return 1;
    return 0;
}

LK_HD_INLINE int lk_bans_eos(const lk_sample_params *p)
{
    return p->history_count < (size_t)p->min_length || p->position < (uint64_t)p->min_new_tokens;
}

LK_HD_INLINE int lk_history_ends_with(const lk_sample_params *p, const int32_t *ids, size_t count)
{
    for (size_t i = 1; i <= count; i++)
        if (ids[count - i] != p->history[p->history_count - i])
            return 0;
    return 1;
}

/* The last id of a biased or banned sequence, if the history ends with its other ids; else -1. */
LK_HD_INLINE int32_t lk_sequence_match(const lk_sample_params *p, const int32_t *ids, size_t length)
{
    const int matches =
        length == 1 || (length <= p->history_count && lk_history_ends_with(p, ids, length - 1));
    return matches ? ids[length - 1] : -1;
}

LK_HD_INLINE int lk_penalizes_repeats(const lk_sample_params *p)
{
    return p->repetition_penalty != 1 || p->frequency_penalty != 0 || p->presence_penalty != 0;
}

/* The first token of the history that those penalties read. */
LK_HD_INLINE size_t lk_penalty_start(const lk_sample_params *p)
{
    const size_t window = p->penalty_window;
    return window && window < p->history_count ? p->history_count - window : 0;
}

typedef struct lk_token_count {
    int32_t id;
    uint32_t generated; /* 0 if it stands only in the prompt */
} lk_token_count;

/* For those penalties, what has been dropped from the start of a history. Its ids are distinct, but
 * may recur in the history. */
typedef struct lk_counts {
    const lk_token_count *tokens;
    size_t count;
} lk_counts;

/* The penalties add up these terms by id: the counts, then each token that they read. */
LK_HD_INLINE size_t lk_penalty_terms(const lk_sample_params *p, lk_counts counts)
{
    return counts.count + p->history_count - lk_penalty_start(p);
}

LK_HD_INLINE lk_token_count lk_penalty_term(const lk_sample_params *p, lk_counts counts, size_t i)
{
    if (i < counts.count)
        return counts.tokens[i];
    const size_t at = lk_penalty_start(p) + i - counts.count;
    const lk_token_count term = {p->history[at], at >= p->prompt_count};
    return term;
}

/* Whether penalties or bans read the history's tokens. If not, only its length matters. */
LK_HD_INLINE int lk_reads_history(const lk_sample_params *p)
{
    return p->biased.count || p->banned.count || p->no_repeat_ngram || lk_penalizes_repeats(p);
}

/* Penalises a token of the history, which was generated `generated` times. The repetition penalty
 * scales the distance from `origin`: 0 in sampling, and for beams the row's log-sum-exp. */
LK_HD_INLINE float lk_penalize_repeat(const lk_sample_params *p, float score, uint32_t generated,
                                      double origin)
{
    const float penalty = p->repetition_penalty;
    if (penalty != 1 && origin != 0)
        score = (float)(lk_score_penalize((float)(lk_score_normalize(score) - origin), penalty) +
                        origin);
    else if (penalty != 1)
        score = lk_score_penalize(score, penalty);
    if (generated && p->frequency_penalty != 0)
        score = lk_score_add(score, -((float)generated * p->frequency_penalty));
    if (generated && p->presence_penalty != 0)
        score = lk_score_add(score, -p->presence_penalty);
    return score;
}

/* For when the bans leave no token that the mask allows. Lifts the n-gram ban or, if there is none,
 * the ban on an early EOS. Returns 0 if there was no ban to lift. */
LK_HD_INLINE int lk_yield_bans(lk_sample_params *p)
{
    const int any = p->no_repeat_ngram || p->min_length || p->min_new_tokens;
    if (!p->no_repeat_ngram)
        p->min_length = p->min_new_tokens = 0;
    p->no_repeat_ngram = 0;
    return any;
}

/* The uniform number of an inverse CDF, or -1 for the stable draw. */
LK_HD_INLINE double lk_draw_uniform(const lk_sample_params *p, lk_mt *mt)
{
    if (p->draw == LK_DRAW_PHILOX) {
        const uint64_t subsequence = p->subsequence == LK_SUBSEQUENCE_PER_DRAW
                                         ? p->position + ((uint64_t)p->stream << 32)
                                         : p->subsequence;
        return lk_word_uniform(lk_philox(p->seed, p->offset, subsequence).words[0]);
    }
    if (p->draw == LK_DRAW_MT19937)
        return lk_mt_uniform(
            lk_mt_output(mt, p->seed + p->stream * (uint64_t)0x9E3779B97F4A7C15, p->position));
    return p->draw == LK_DRAW_UNIFORM ? p->uniform : -1;
}

#endif
