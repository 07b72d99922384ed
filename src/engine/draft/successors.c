#include "engine/draft/successors.h"

#include "base/memory.h"

#define NEW_SHARE 0.35f /* the weight of the latest list in an n-gram's mean */

const lk_successors *lk_successors_find(const lk_successors *table, uint64_t hash)
{
    const lk_successors *s = &table[hash % LK_SUCCESSOR_BUCKETS];
    return s->check == lk_ngram_check(hash) ? s : NULL;
}

/* The token takes the last place if it has none and outweighs that, and then moves up. */
static void add_share(lk_successors *s, int32_t token, unsigned share)
{
    size_t at = 0;
    while (at < LK_SUCCESSORS - 1 && s->shares[at] && s->tokens[at] != token)
        at++;
    if (s->tokens[at] == token)
        share = (unsigned)lk_min(share + s->shares[at], UINT16_MAX);
    if (share <= s->shares[at])
        return;
    for (; at && s->shares[at - 1] < share; at--) {
        s->tokens[at] = s->tokens[at - 1];
        s->shares[at] = s->shares[at - 1];
    }
    s->tokens[at] = token;
    s->shares[at] = (uint16_t)share;
}

void lk_successors_add(lk_successors *table, uint64_t hash, const int32_t *tokens,
                       const float *probabilities, size_t count)
{
    lk_successors *s = &table[hash % LK_SUCCESSOR_BUCKETS];
    const float weight = lk_successors_find(table, hash) ? NEW_SHARE : 1;
    s->check = lk_ngram_check(hash);
    for (size_t i = 0; i < LK_SUCCESSORS; i++)
        s->shares[i] = (uint16_t)((float)s->shares[i] * (1 - weight));
    for (size_t i = 0; i < count; i++)
        add_share(s, tokens[i], (unsigned)(probabilities[i] * weight * UINT16_MAX));
}
