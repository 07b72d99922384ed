/* Dicts that keep the order of insertion. Large ones have a hash table with linear probing. */
#include "chat/jinja/value.h"

#include "base/map.h"

#define MAX_UNHASHED 8

lk_status lk_jinja_dict_create(lk_jinja_run *run, lk_jinja_type type, size_t count,
                               lk_jinja_value *out)
{
    *out = lk_jinja_of(type);
    LK_TRY(lk_jinja_take(run, 1, sizeof *out->dict, &out->dict));
    *out->dict =
        (lk_jinja_dict){.keys = lk_jinja_of(JINJA_LIST), .values = lk_jinja_of(JINJA_LIST)};
    LK_TRY(lk_jinja_reserve(run, &out->dict->keys, count));
    return lk_jinja_reserve(run, &out->dict->values, count);
}

/* Equal keys have equal hashes, 1 and 1.0 too. */
static lk_status first_bucket(lk_jinja_run *run, const lk_jinja_dict *dict, lk_jinja_value key,
                              size_t *at)
{
    uint64_t hash = 0;
    if (key.type == JINJA_STRING) {
        LK_TRY(lk_jinja_spend(run, key.size));
        for (size_t i = 0; i < key.size; i++)
            hash = lk_hash(dict, hash + (uint8_t)key.data[i]);
    } else if (lk_jinja_is_whole(key) || key.type == JINJA_FLOAT) {
        const double number = (key.type == JINJA_FLOAT ? key.real : (double)key.integer) + 0.0;
        memcpy(&hash, &number, sizeof hash);
    }
    *at = (size_t)lk_hash(dict, hash) & (dict->bucket_count - 1);
    return LK_OK;
}

static lk_status is_key(lk_jinja_run *run, const lk_jinja_value *own, lk_jinja_value key,
                        bool *same)
{
    *same = false;
    if (key.type == JINJA_STRING && own->size != key.size)
        return lk_jinja_spend(run, 1);
    return lk_jinja_compare(run, JINJA_EQUAL, *own, key, same);
}

/* Python has no hash for these, nor for a tuple that holds one. */
static lk_status check_key(lk_jinja_run *run, lk_jinja_value key) /* NOLINT(misc-no-recursion) */
{
    if (key.type == JINJA_LIST || key.type == JINJA_DICT || key.type == JINJA_VIEW)
        return lk_jinja_wrong_type(run, "a dict's key", key);
    for (size_t i = 0; key.type == JINJA_TUPLE && i < key.size; i++) {
        LK_TRY(lk_jinja_enter(run));
        LK_TRY(lk_jinja_leave(run, check_key(run, key.items[i])));
    }
    return LK_OK;
}

/* *index is the count of keys if there is no such key. */
static lk_status find(lk_jinja_run *run, const lk_jinja_dict *dict, lk_jinja_value key,
                      size_t *index)
{
    if (key.type != JINJA_STRING)
        LK_TRY(check_key(run, key));
    bool same = false;
    if (!dict->bucket_count) {
        for (*index = 0; *index < dict->keys.size; ++*index) {
            LK_TRY(is_key(run, &dict->keys.items[*index], key, &same));
            if (same)
                break;
        }
        return LK_OK;
    }
    size_t at;
    LK_TRY(first_bucket(run, dict, key, &at));
    for (; dict->buckets[at] && !same; at = (at + 1) & (dict->bucket_count - 1)) {
        *index = dict->buckets[at] - 1;
        LK_TRY(is_key(run, &dict->keys.items[*index], key, &same));
    }
    if (!same)
        *index = dict->keys.size;
    return LK_OK;
}

lk_status lk_jinja_dict_get(lk_jinja_run *run, const lk_jinja_dict *dict, lk_jinja_value key,
                            lk_jinja_value *out)
{
    size_t index;
    LK_TRY(find(run, dict, key, &index));
    *out = index < dict->keys.size ? dict->values.items[index] : lk_jinja_of(JINJA_ABSENT);
    return LK_OK;
}

/* Enters the last key into the table, or all keys into a larger one. */
static lk_status hash_keys(lk_jinja_run *run, lk_jinja_dict *dict)
{
    size_t index = dict->keys.size - 1;
    if (2 * (size_t)dict->keys.size > dict->bucket_count) {
        dict->bucket_count = lk_max(2 * dict->bucket_count, 4 * MAX_UNHASHED);
        LK_TRY(lk_jinja_take(run, dict->bucket_count, sizeof *dict->buckets, &dict->buckets));
        memset(dict->buckets, 0, dict->bucket_count * sizeof *dict->buckets);
        index = 0;
    }
    for (size_t at; index < dict->keys.size; index++) {
        LK_TRY(first_bucket(run, dict, dict->keys.items[index], &at));
        for (; dict->buckets[at]; at = (at + 1) & (dict->bucket_count - 1))
            LK_TRY(lk_jinja_spend(run, 1));
        dict->buckets[at] = (uint32_t)index + 1;
    }
    return LK_OK;
}

lk_status lk_jinja_dict_set(lk_jinja_run *run, lk_jinja_dict *dict, lk_jinja_value key,
                            lk_jinja_value value)
{
    size_t index;
    LK_TRY(find(run, dict, key, &index));
    if (index < dict->keys.size) {
        ((lk_jinja_value *)dict->values.items)[index] = value; /* the dict owns that list */
        return LK_OK;
    }
    LK_TRY(lk_jinja_push(run, &dict->keys, key));
    LK_TRY(lk_jinja_push(run, &dict->values, value));
    return dict->keys.size > MAX_UNHASHED ? hash_keys(run, dict) : LK_OK;
}

lk_status lk_jinja_dict_items(lk_jinja_run *run, const lk_jinja_dict *dict, lk_jinja_value *out)
{
    const size_t count = dict->keys.size;
    lk_jinja_value *tuples;
    LK_TRY(lk_jinja_take(run, 3 * count, sizeof *tuples, &tuples));
    for (size_t i = 0; i < count; i++) {
        lk_jinja_value *pair = tuples + count + 2 * i;
        pair[0] = dict->keys.items[i];
        pair[1] = dict->values.items[i];
        tuples[i] = lk_jinja_sequence(JINJA_TUPLE, pair, 2);
    }
    *out = lk_jinja_sequence(JINJA_LIST, tuples, count);
    return lk_jinja_spend(run, count);
}
