/* Interned lists of words: equal lists get the same number, counted from 0. Zeroed means empty. */
#ifndef LK_GRAMMAR_AUTOMATON_LISTS_H
#define LK_GRAMMAR_AUTOMATON_LISTS_H

#include "base/memory.h"

typedef struct lk_list {
    uint32_t first, count; /* in `words` */
    uint32_t hash, chain;  /* `chain` is 1 + the next list of the bucket, or 0 */
} lk_list;

typedef struct lk_lists {
    uint32_t *words;
    size_t word_count, word_capacity;
    lk_list *at;
    size_t count, capacity;
    uint32_t *buckets;
    size_t bucket_count;
} lk_lists;

/* A failure leaves the lists as they were. */
lk_status lk_lists_add(lk_lists *lists, const uint32_t *words, size_t count, uint32_t *number);

/* The pointer lasts until a list is added. */
static inline uint32_t *lk_lists_words(const lk_lists *lists, uint32_t number)
{
    return lists->words + lists->at[number].first;
}

/* Forgets the lists but leaves their memory as it is. Some of them can then be added again, in
 * their old order and from where they lie, and that cannot fail. */
void lk_lists_rewind(lk_lists *lists);
void lk_lists_free(lk_lists *lists);

/* Sorts words and drops repeats. Returns how many are left. */
size_t lk_words_tidy(uint32_t *words, size_t count);

#endif
