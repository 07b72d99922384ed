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

/* Adds a term to the `count` repeats, and returns their new number. A listed token's score has
 * moved to the list, and left its index there in the row. A score's bits may look like an index,
 * but never like one that leads back to its own id. */
static inline uint32_t add_repeat(lk_scores *scores, lk_repeats r, uint32_t count,
                                  lk_token_count term)
{
    const uint32_t id = (uint32_t)term.id;
    if (!in_vocab(scores, term.id))
        return count;
    float *score =
        scores->copied[id / LK_CHUNK] ? scores->copies + id : lk_scores_modify(scores, id);
    const uint32_t index = lk_float_bits(*score);
    if (index < count && r.ids[index] == id) {
        r.generated[index] += term.generated;
        return count;
    }
    r.ids[count] = id;
    r.generated[count] = term.generated;
    r.scores[count] = *score;
    *score = lk_bits_float(count);
    return count + 1;
}

static inline int is_below(const lk_logits_view *view, size_t vocab, int32_t id, float floor)
{
    return floor > -INFINITY && (size_t)id < vocab && lk_view_raw(view, (size_t)id) < floor;
}

static void penalize_repeats(lk_scores *scores, const lk_sample_params *p, lk_counts counts,
                             double origin)
{
    const lk_repeats r = scores->repeats;
    const lk_logits_view view = scores->view;
    const float floor = scores->floor;
    const int32_t *history = p->history;
    const size_t prompt_count = p->prompt_count, end = p->history_count, vocab = scores->vocab;
    uint32_t count = 0;
    for (size_t i = 0; i < counts.count; i++)
        if (!is_below(&view, vocab, counts.tokens[i].id, floor))
            count = add_repeat(scores, r, count, counts.tokens[i]);
    for (size_t i = lk_max(lk_penalty_start(p), p->repetition_penalty != 1 ? 0 : prompt_count);
         i < end; i++)
        if (!is_below(&view, vocab, history[i], floor))
            count = add_repeat(scores, r, count, (lk_token_count){history[i], i >= prompt_count});
    if (origin == 0)
        scores->kernels->penalize(r.scores, r.generated, count, p);
    for (size_t i = 0; origin != 0 && i < count; i++)
        r.scores[i] = lk_penalize_repeat(p, r.scores[i], r.generated[i], origin);
    for (size_t i = 0; i < count; i++)
        scores->copies[r.ids[i]] = r.scores[i];
    scores->modified |= count != 0;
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
