/* Sequence biases, repetition penalties and bans. Each touches only the tokens concerned. */
#include "backend/cpu/sampling/scores.h"
#include "base/memory.h"

static int in_vocab(const lk_scores *scores, int32_t id)
{
    return (size_t)id < scores->vocab;
}

static void ban(lk_scores *scores, int32_t id)
{
    if (in_vocab(scores, id)) {
        float *score = lk_scores_modify(scores, (size_t)id);
        *score = lk_score_ban(*score);
    }
}

/* The first pass sums each token's biases in the tally, and the second adds the sums. */
static void add_biases(lk_scores *scores, const lk_sample_params *p)
{
    for (int pass = 0; pass < 2; pass++) {
        const int32_t *ids = p->biased.ids;
        for (size_t i = 0; i < p->biased.count; ids += p->biased.lengths[i++]) {
            const int32_t id = lk_sequence_match(p, ids, p->biased.lengths[i]);
            if (!in_vocab(scores, id))
                continue;
            const float sum = lk_bits_float(scores->tally[id]);
            if (pass == 0) {
                scores->tally[id] = lk_float_bits(sum + p->biases[i]);
            } else {
                float *score = lk_scores_modify(scores, (size_t)id);
                *score = lk_score_add(*score, sum);
                scores->tally[id] = 0;
            }
        }
    }
}

/* A token's `repeats` are 1 and the times that it was generated. What passes a byte goes to its
 * tally. Returns whether any did. */
static inline int count_repeat(const lk_scores *scores, lk_token_count term)
{
    if (!in_vocab(scores, term.id))
        return 0;
    const uint32_t id = (uint32_t)term.id, before = scores->repeats[id];
    const uint32_t repeats = before + !before + term.generated;
    scores->has_repeats[id / LK_CHUNK] = 1;
    scores->repeats[id] = (uint8_t)(repeats <= UINT8_MAX ? repeats : UINT8_MAX);
    if (__builtin_expect(repeats <= UINT8_MAX, 1))
        return 0;
    scores->tally[id] += repeats - UINT8_MAX;
    return 1;
}

/* The kernel takes counts of a byte and an origin of 0. This does the other tokens, one by one. */
static void penalize_singly(lk_scores *scores, const lk_sample_params *p, lk_counts counts,
                            double origin)
{
    for (size_t i = 0, terms = lk_penalty_terms(p, counts); i < terms; i++) {
        const int32_t id = lk_penalty_term(p, counts, i).id;
        if (!in_vocab(scores, id) || !scores->repeats[id] || (origin == 0 && !scores->tally[id]))
            continue;
        float *score = lk_scores_modify(scores, (size_t)id);
        *score = lk_penalize_repeat(p, *score, scores->repeats[id] - 1 + scores->tally[id], origin);
        scores->tally[id] = scores->repeats[id] = 0;
    }
}

static void penalize_repeats(lk_scores *scores, const lk_sample_params *p, lk_counts counts,
                             double origin)
{
    /* Copies, as a store of a byte could change anything that a pointer leads to. */
    const lk_scores s = {.vocab = scores->vocab,
                         .tally = scores->tally,
                         .repeats = scores->repeats,
                         .has_repeats = scores->has_repeats};
    const lk_sample_params params = *p;
    const size_t first =
        lk_max(lk_penalty_start(p), p->repetition_penalty != 1 ? 0 : p->prompt_count);
    int overflows = 0;
    for (size_t i = 0; i < counts.count; i++)
        overflows |= count_repeat(&s, counts.tokens[i]);
    for (size_t i = first; i < params.history_count; i++)
        overflows |=
            count_repeat(&s, (lk_token_count){params.history[i], i >= params.prompt_count});
    if (overflows || origin != 0)
        penalize_singly(scores, p, counts, origin);
    for (size_t chunk = 0; chunk < scores->chunks; chunk++) {
        if (!s.has_repeats[chunk])
            continue;
        uint8_t *repeats = s.repeats + chunk * LK_CHUNK;
        if (origin == 0)
            scores->kernels->penalize(lk_scores_modify(scores, chunk * LK_CHUNK), repeats, p);
        memset(repeats, 0, LK_CHUNK);
        s.has_repeats[chunk] = 0;
    }
}

static void ban_repeated_ngrams(lk_scores *scores, const lk_sample_params *p)
{
    const size_t size = (size_t)p->no_repeat_ngram;
    for (size_t i = 0; size && i + size <= p->history_count; i++)
        if (lk_history_ends_with(p, p->history + i, size - 1))
            ban(scores, p->history[i + size - 1]);
}

static void ban_sequences(lk_scores *scores, const lk_sample_params *p)
{
    const int32_t *ids = p->banned.ids;
    for (size_t i = 0; i < p->banned.count; ids += p->banned.lengths[i++])
        if (p->banned.lengths[i] > 1 || !lk_is_eos(p, ids[0]))
            ban(scores, lk_sequence_match(p, ids, p->banned.lengths[i]));
}

void lk_scores_penalize(lk_scores *scores, const lk_sample_params *p, lk_counts counts,
                        double origin)
{
    add_biases(scores, p);
    if (lk_penalizes_repeats(p))
        penalize_repeats(scores, p, counts, origin);
    ban_repeated_ngrams(scores, p);
    ban_sequences(scores, p);
    if (lk_bans_eos(p))
        for (size_t i = 0; i < p->eos_count; i++)
            ban(scores, p->eos_ids[i]);
}
