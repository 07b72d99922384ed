#include "engine/history.h"

#include "base/memory.h"

static size_t longest_of(const lk_sequences *sequences)
{
    size_t longest = 0;
    for (size_t i = 0; i < sequences->count; i++)
        longest = lk_max(longest, sequences->lengths[i]);
    return longest;
}

/* How many of the last tokens are read one by one. */
static size_t tokens_read(const lk_sample_params *p)
{
    if (p->no_repeat_ngram)
        return SIZE_MAX;
    return lk_max(lk_max(longest_of(&p->biased), longest_of(&p->banned)),
                  lk_penalizes_repeats(p) ? p->penalty_window : 0);
}

static lk_status count_token(lk_history *h, int32_t id, int generated)
{
    const size_t before = h->places.count;
    lk_map_entry *place;
    LK_TRY(lk_reserve(&h->counts, &h->count_room, before + 1, sizeof *h->counts));
    LK_TRY(lk_map_add(&h->places, 0, (uint32_t)id, &place));
    if (h->places.count > before)
        h->counts[before] = (lk_token_count){id, 0};
    h->counts[place->index - 1].generated += (uint32_t)generated;
    return LK_OK;
}

lk_status lk_history_update(lk_history *h, const lk_sample_params *p, const int32_t *ids,
                            size_t count)
{
    if (!lk_reads_history(p))
        return LK_OK;
    const int counts = lk_penalizes_repeats(p) && !p->penalty_window;
    for (const size_t end = count - lk_min(tokens_read(p), count); h->dropped < end; h->dropped++) {
        const int generated = h->dropped >= p->history_count;
        if (counts && (generated || p->repetition_penalty != 1))
            LK_TRY(count_token(h, ids[h->dropped], generated));
    }
    return LK_OK;
}

void lk_history_shorten(const lk_history *h, lk_sequence *sequence)
{
    const size_t of_prompt = lk_min(h->dropped, sequence->prompt_count);
    sequence->prompt_count -= (uint32_t)of_prompt;
    sequence->dropped = (uint32_t)(h->dropped - of_prompt);
    sequence->min_length -= (int32_t)lk_min(h->dropped, (size_t)sequence->min_length);
}

void lk_history_clear(lk_history *h)
{
    free(h->counts);
    free(h->places.buckets);
    *h = (lk_history){0};
}
