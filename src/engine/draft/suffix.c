#include "engine/draft/suffix.h"

#include "base/memory.h"

/* By the check alone, so that a table can grow without its tokens. */
static lk_suffix *bucket_of(const lk_suffix_table *table, uint32_t check)
{
    size_t at = lk_hash(table->buckets, check) & (table->capacity - 1);
    while (table->buckets[at].check && table->buckets[at].check != check)
        at = (at + 1) & (table->capacity - 1);
    return &table->buckets[at];
}

static lk_status make_room(lk_suffix_table *table, size_t count)
{
    lk_suffix_table grown = *table;
    grown.capacity = lk_max(table->capacity, 16);
    while (grown.capacity / 4 * 3 < count)
        grown.capacity *= 2;
    if (grown.capacity == table->capacity)
        return LK_OK;
    if (!(grown.buckets = lk_alloc(grown.capacity, sizeof *grown.buckets)))
        return LK_ERR_MEMORY;
    for (size_t i = 0; i < table->capacity; i++)
        if (table->buckets[i].check)
            *bucket_of(&grown, table->buckets[i].check) = table->buckets[i];
    free(table->buckets);
    *table = grown;
    return LK_OK;
}

lk_status lk_suffix_update(lk_suffix_table *table, const int32_t *ids, size_t count)
{
    LK_TRY(make_room(table, table->used + (count - table->length) * LK_ORDERS));
    for (; table->length < count; table->length++) {
        const lk_ngrams ngrams = lk_last_ngrams(ids, table->length);
        const int32_t token = ids[table->length];
        for (size_t i = 0; i < ngrams.count; i++) {
            const uint32_t check = lk_ngram_check(ngrams.hashes[i]);
            lk_suffix *s = bucket_of(table, check);
            table->used += !s->check;
            if (!s->check || s->token != token)
                *s = (lk_suffix){check, token, s->check ? s->token : -1, 0, s->count};
            s->run = (uint16_t)lk_min(s->run + 1u, UINT16_MAX);
            s->count = (uint16_t)lk_min(s->count + 1u, UINT16_MAX);
        }
    }
    return LK_OK;
}

const lk_suffix *lk_suffix_find(const lk_suffix_table *table, uint64_t hash)
{
    const lk_suffix *s = table->capacity ? bucket_of(table, lk_ngram_check(hash)) : NULL;
    return s && s->check ? s : NULL;
}
