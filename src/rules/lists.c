#include "rules/lists.h"

size_t lk_params_list_words(const lk_sample_params *p)
{
    return p->eos_count + lk_sequences_id_count(&p->biased) + 2 * p->biased.count +
           lk_sequences_id_count(&p->banned) + p->banned.count;
}

static const void *move(int32_t **words, const void *list, size_t count)
{
    int32_t *copy = *words;
    if (count)
        memcpy(copy, list, count * sizeof *copy);
    *words += count;
    return copy;
}

static void move_sequences(int32_t **words, lk_sequences *sequences)
{
    sequences->ids = move(words, sequences->ids, lk_sequences_id_count(sequences));
    sequences->lengths = move(words, sequences->lengths, sequences->count);
}

void lk_params_move_lists(lk_sample_params *p, int32_t *words)
{
    p->eos_ids = move(&words, p->eos_ids, p->eos_count);
    p->biases = move(&words, p->biases, p->biased.count);
    move_sequences(&words, &p->biased);
    move_sequences(&words, &p->banned);
}

static uint32_t offset_of(const void *list, const int32_t *start, size_t base)
{
    return (uint32_t)(base + (size_t)((const int32_t *)list - start));
}

lk_sequence lk_sequence_make(lk_sample_params params, int32_t *words, size_t base)
{
    const lk_sample_params *p = &params;
    lk_params_move_lists(&params, words);
    lk_sequence sequence = {0};
#define COPY(type, name) sequence.name = p->name;
    LK_SEQUENCE_SETTINGS(COPY)
#undef COPY
    sequence.biased =
        (lk_packed_list){offset_of(p->biased.ids, words, base),
                         offset_of(p->biased.lengths, words, base), (uint32_t)p->biased.count};
    sequence.banned =
        (lk_packed_list){offset_of(p->banned.ids, words, base),
                         offset_of(p->banned.lengths, words, base), (uint32_t)p->banned.count};
    sequence.biases = offset_of(p->biases, words, base);
    sequence.eos_ids = offset_of(p->eos_ids, words, base);
    sequence.eos_count = (uint32_t)p->eos_count;
    sequence.penalty_window = (uint32_t)lk_min(p->penalty_window, UINT32_MAX);
    sequence.frontier = LK_UNGUARDED;
    sequence.search = LK_NO_SEARCH;
    sequence.prompt_count = (uint32_t)p->history_count;
    return sequence;
}
