/* The adjustments that depend on the history. Each touches only the tokens concerned. */
#include "cpu/scores.h"
#include "device/sequence.h"

static int in_vocab(const lk_scores *scores, int32_t id)
{
    return (size_t)id < scores->vocab;
}

static int history_ends_with(const lk_sample_params *p, const int32_t *ids, size_t count)
{
    for (size_t i = 1; i <= count; i++)
        if (ids[count - i] != p->history[p->history_count - i])
            return 0;
    return 1;
}

/* The token that a sequence names if it matches, else -1. */
static int32_t matched(const lk_sample_params *p, const int32_t *ids, size_t length)
{
    const int matches =
        length == 1 || (length <= p->history_count && history_ends_with(p, ids, length - 1));
    return matches ? ids[length - 1] : -1;
}

static void ban(lk_scores *scores, int32_t id)
{
    if (in_vocab(scores, id)) {
        float *score = lk_scores_edit(scores, (size_t)id);
        *score = lk_score_ban(*score);
    }
}

/* The first pass sums each token's biases in the tally, and the second adds the sums. */
static void add_biases(lk_scores *scores, const lk_sample_params *p)
{
    for (int pass = 0; pass < 2; pass++) {
        const int32_t *ids = p->biased.ids;
        for (size_t i = 0; i < p->biased.count; ids += p->biased.lengths[i++]) {
            const int32_t id = matched(p, ids, p->biased.lengths[i]);
            if (!in_vocab(scores, id))
                continue;
            const float sum = lk_bits_float(scores->tally[id]);
            if (pass == 0) {
                scores->tally[id] = lk_float_bits(sum + p->biases[i]);
            } else {
                float *score = lk_scores_edit(scores, (size_t)id);
                *score = lk_score_add(*score, sum);
                scores->tally[id] = 0;
            }
        }
    }
}

/* A token's tally is twice the times it was generated, plus one for being in the history. */
static void penalize_repeats(lk_scores *scores, const lk_sample_params *p, double origin)
{
    const int repetition = p->repetition_penalty != 1;
    if (!repetition && p->frequency_penalty == 0 && p->presence_penalty == 0)
        return;
    const size_t first = repetition ? 0 : p->prompt_count;
    for (size_t i = first; i < p->history_count; i++) {
        const int32_t id = p->history[i];
        if (in_vocab(scores, id))
            scores->tally[id] = (scores->tally[id] | 1) + (i < p->prompt_count ? 0 : 2);
    }
    for (size_t i = first; i < p->history_count; i++) {
        const int32_t id = p->history[i];
        if (!in_vocab(scores, id) || !scores->tally[id])
            continue;
        const uint32_t generated = scores->tally[id] / 2;
        float *score = lk_scores_edit(scores, (size_t)id);
        scores->tally[id] = 0;
        if (repetition && origin != 0)
            *score = (float)(lk_score_penalize((float)(lk_score_normalize(*score) - origin),
                                               p->repetition_penalty) +
                             origin);
        else if (repetition)
            *score = lk_score_penalize(*score, p->repetition_penalty);
        if (generated && p->frequency_penalty != 0)
            *score = lk_score_add(*score, -((float)generated * p->frequency_penalty));
        if (generated && p->presence_penalty != 0)
            *score = lk_score_add(*score, -p->presence_penalty);
    }
}

static void ban_repeated_ngrams(lk_scores *scores, const lk_sample_params *p)
{
    const size_t size = (size_t)p->no_repeat_ngram;
    for (size_t i = 0; size && i + size <= p->history_count; i++)
        if (history_ends_with(p, p->history + i, size - 1))
            ban(scores, p->history[i + size - 1]);
}

static void ban_sequences(lk_scores *scores, const lk_sample_params *p)
{
    const int32_t *ids = p->banned.ids;
    for (size_t i = 0; i < p->banned.count; ids += p->banned.lengths[i++])
        if (p->banned.lengths[i] > 1 || !lk_is_eos(p, ids[0]))
            ban(scores, matched(p, ids, p->banned.lengths[i]));
}

int lk_penalties_read_history(const lk_sample_params *p)
{
    return p->biased.count || p->banned.count || p->no_repeat_ngram || p->repetition_penalty != 1 ||
           p->frequency_penalty != 0 || p->presence_penalty != 0;
}

void lk_scores_penalize(lk_scores *scores, const lk_sample_params *p, double origin)
{
    add_biases(scores, p);
    penalize_repeats(scores, p, origin);
    ban_repeated_ngrams(scores, p);
    ban_sequences(scores, p);
    if (p->history_count < (size_t)p->min_length || p->position < (uint64_t)p->min_new_tokens)
        for (size_t i = 0; i < p->eos_count; i++)
            ban(scores, p->eos_ids[i]);
}
