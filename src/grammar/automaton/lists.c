#include "grammar/automaton/lists.h"

#include "base/map.h"

static void link_list(lk_lists *lists, uint32_t number)
{
    uint32_t *bucket = &lists->buckets[lists->at[number].hash & (lists->bucket_count - 1)];
    lists->at[number].chain = *bucket;
    *bucket = number + 1;
}

static lk_status grow_buckets(lk_lists *lists)
{
    const size_t count = lk_max(2 * lists->bucket_count, 32);
    uint32_t *buckets = lk_alloc(count, sizeof *buckets);
    if (!buckets)
        return LK_ERR_MEMORY;
    free(lists->buckets);
    lists->buckets = buckets;
    lists->bucket_count = count;
    for (uint32_t i = 0; i < lists->count; i++)
        link_list(lists, i);
    return LK_OK;
}

lk_status lk_lists_add(lk_lists *lists, const uint32_t *words, size_t count, uint32_t *number)
{
    uint64_t hash = count;
    for (size_t i = 0; i < count; i++)
        hash = lk_hash(NULL, hash ^ words[i]);
    for (uint32_t link = lists->count ? lists->buckets[hash & (lists->bucket_count - 1)] : 0; link;
         link = lists->at[*number].chain) {
        const lk_list *list = &lists->at[ *number = link - 1];
        if (list->hash == (uint32_t)hash && list->count == count &&
            (!count || !memcmp(lists->words + list->first, words, count * sizeof *words)))
            return LK_OK;
    }
    if (lists->word_count + count >= UINT32_MAX / sizeof *words)
        return lk_fail(LK_ERR_LIMIT, "the guard's live states need more than 4 GiB");
    if (lists->count >= lists->bucket_count)
        LK_TRY(grow_buckets(lists));
    LK_TRY(lk_reserve(&lists->at, &lists->capacity, lists->count + 1, sizeof *lists->at));
    LK_TRY(lk_reserve(&lists->words, &lists->word_capacity, lists->word_count + count + 1,
                      sizeof *words));
    if (count)
        memmove(lists->words + lists->word_count, words, count * sizeof *words);
    *number = (uint32_t)lists->count++;
    lists->at[*number] = (lk_list){(uint32_t)lists->word_count, (uint32_t)count, (uint32_t)hash, 0};
    lists->word_count += count;
    link_list(lists, *number);
    return LK_OK;
}

void lk_lists_rewind(lk_lists *lists)
{
    if (lists->count)
        memset(lists->buckets, 0, lists->bucket_count * sizeof *lists->buckets);
    lists->count = lists->word_count = 0;
}

void lk_lists_free(lk_lists *lists)
{
    free(lists->words);
    free(lists->at);
    free(lists->buckets);
}

static int compare_words(const void *first, const void *second)
{
    const uint32_t a = *(const uint32_t *)first, b = *(const uint32_t *)second;
    return (a > b) - (a < b);
}

size_t lk_words_tidy(uint32_t *words, size_t count)
{
    size_t kept = 0;
    if (count > 1)
        qsort(words, count, sizeof *words, compare_words);
    for (size_t i = 0; i < count; i++)
        if (!kept || words[i] != words[kept - 1])
            words[kept++] = words[i];
    return kept;
}
