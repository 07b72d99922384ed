/* Python's ==, < and in, and its stable sort. */
#include "chat/jinja/text.h"

#include <math.h>

/* NOLINTBEGIN(misc-no-recursion): JINJA_MAX_DEPTH deep at the most */

enum { BELOW = -1, SAME, ABOVE, UNORDERED };

static lk_status are_equal(lk_jinja_run *run, lk_jinja_value a, lk_jinja_value b, bool *equal);

/* Exact, though a double does not hold every integer. */
static int order_integer(int64_t integer, double real)
{
    if (isnan(real))
        return UNORDERED;
    if ((double)integer != real)
        return (double)integer < real ? BELOW : ABOVE;
    return real == 0x1p63 ? BELOW : (integer > (int64_t)real) - (integer < (int64_t)real);
}

static lk_status order_numbers(lk_jinja_run *run, lk_jinja_value a, lk_jinja_value b, int *order)
{
    if (a.type == JINJA_HUGE || b.type == JINJA_HUGE)
        return lk_jinja_refuse(run, "a comparison with an integer of over 64 bits");
    if (a.type != JINJA_FLOAT && b.type != JINJA_FLOAT)
        *order = (a.integer > b.integer) - (a.integer < b.integer);
    else if (a.type != JINJA_FLOAT)
        *order = order_integer(a.integer, b.real);
    else if (b.type != JINJA_FLOAT)
        *order = isnan(a.real) ? UNORDERED : -order_integer(b.integer, a.real);
    else
        *order = isunordered(a.real, b.real) ? UNORDERED : (a.real > b.real) - (a.real < b.real);
    return LK_OK;
}

/* Where two sequences first differ, or the size of the shorter one. */
static lk_status find_difference(lk_jinja_run *run, lk_jinja_value a, lk_jinja_value b,
                                 size_t *index)
{
    LK_TRY(lk_jinja_enter(run));
    for (*index = 0; *index < a.size && *index < b.size; ++*index) {
        bool equal;
        LK_TRY(are_equal(run, lk_jinja_at(a, *index), lk_jinja_at(b, *index), &equal));
        if (!equal)
            break;
    }
    return lk_jinja_leave(run, LK_OK);
}

static lk_status are_equal_dicts(lk_jinja_run *run, const lk_jinja_dict *a, const lk_jinja_dict *b,
                                 bool *equal)
{
    LK_TRY(lk_jinja_enter(run));
    *equal = a->keys.size == b->keys.size;
    for (size_t i = 0; i < a->keys.size && *equal && a != b; i++) {
        lk_jinja_value other;
        LK_TRY(lk_jinja_dict_get(run, b, a->keys.items[i], &other));
        LK_TRY(are_equal(run, a->values.items[i], other, equal));
    }
    return lk_jinja_leave(run, LK_OK);
}

static lk_status are_equal(lk_jinja_run *run, lk_jinja_value a, lk_jinja_value b, bool *equal)
{
    *equal = false;
    LK_TRY(lk_jinja_spend(run, 1));
    if (lk_jinja_is_number(a) && lk_jinja_is_number(b)) {
        int order;
        LK_TRY(order_numbers(run, a, b, &order));
        *equal = order == SAME;
        return LK_OK;
    }
    if (a.type != b.type)
        return LK_OK;
    size_t index = 0;
    switch (a.type) {
    case JINJA_UNDEFINED:
    case JINJA_NONE:
        *equal = true;
        return LK_OK;
    case JINJA_STRING:
        *equal = lk_span_equals(lk_jinja_span(a), lk_jinja_span(b));
        return a.size == b.size ? lk_jinja_spend_bytes(run, a.size) : LK_OK;
    case JINJA_LIST:
    case JINJA_TUPLE:
    case JINJA_RANGE:
        if (a.size == b.size)
            LK_TRY(find_difference(run, a, b, &index));
        *equal = a.size == b.size && index == a.size;
        return LK_OK;
    case JINJA_DICT:
        return are_equal_dicts(run, a.dict, b.dict, equal);
    case JINJA_NAMESPACE:
        *equal = a.dict == b.dict;
        return LK_OK;
    default:
        return lk_jinja_refuse(run, "a comparison of %s with another", lk_jinja_type_name(a));
    }
}

static lk_status find_order(lk_jinja_run *run, lk_jinja_value a, lk_jinja_value b, int *order)
{
    if (lk_jinja_is_number(a) && lk_jinja_is_number(b))
        return order_numbers(run, a, b, order);
    if (a.type != b.type || (a.type != JINJA_STRING && !lk_jinja_is_list_or_tuple(a)))
        return lk_jinja_error(run, "%s and %s have no order", lk_jinja_type_name(a),
                              lk_jinja_type_name(b));
    const size_t shared = lk_min(a.size, b.size);
    *order = (a.size > b.size) - (a.size < b.size);
    if (a.type == JINJA_STRING) { /* the order of UTF-8 is that of the characters */
        const int difference = shared ? memcmp(a.data, b.data, shared) : 0;
        if (difference)
            *order = difference < 0 ? BELOW : ABOVE;
        return lk_jinja_spend_bytes(run, shared);
    }
    size_t index;
    LK_TRY(find_difference(run, a, b, &index));
    if (index == shared)
        return LK_OK;
    LK_TRY(lk_jinja_enter(run));
    return lk_jinja_leave(run, find_order(run, a.items[index], b.items[index], order));
}

static lk_status contains(lk_jinja_run *run, lk_jinja_value whole, lk_jinja_value part, bool *found)
{
    *found = false;
    if (whole.type == JINJA_STRING) {
        size_t at;
        if (part.type != JINJA_STRING)
            return lk_jinja_wrong_type(run, "a search in a string", part);
        LK_TRY(lk_jinja_find(run, lk_jinja_span(whole), 0, lk_jinja_span(part), &at));
        *found = at != SIZE_MAX;
        return LK_OK;
    }
    lk_jinja_value items;
    if (whole.type == JINJA_DICT) {
        LK_TRY(lk_jinja_dict_get(run, whole.dict, part, &items));
        *found = items.type != JINJA_ABSENT;
        return LK_OK;
    }
    if (whole.type == JINJA_VIEW && part.type > JINJA_STRING) /* keys() would take its hash */
        return lk_jinja_refuse(run, "a search for %s in a view", lk_jinja_type_name(part));
    LK_TRY(lk_jinja_iterate(run, whole, &items));
    for (size_t i = 0; i < items.size && !*found; i++)
        LK_TRY(are_equal(run, lk_jinja_at(items, i), part, found));
    return LK_OK;
}

lk_status lk_jinja_compare(lk_jinja_run *run, lk_jinja_comparison comparison, lk_jinja_value left,
                           lk_jinja_value right, bool *holds)
{
    int order;
    switch (comparison) {
    case JINJA_EQUAL:
    case JINJA_UNEQUAL:
        LK_TRY(are_equal(run, left, right, holds));
        *holds ^= comparison == JINJA_UNEQUAL;
        return LK_OK;
    case JINJA_IN:
    case JINJA_NOT_IN:
        LK_TRY(contains(run, right, left, holds));
        *holds ^= comparison == JINJA_NOT_IN;
        return LK_OK;
    default:
        LK_TRY(find_order(run, left, right, &order));
        *holds = order == (comparison <= JINJA_AT_MOST ? BELOW : ABOVE) ||
                 (order == SAME && (comparison == JINJA_AT_MOST || comparison == JINJA_AT_LEAST));
        return LK_OK;
    }
}
/* NOLINTEND(misc-no-recursion) */

/* One pass of a merge sort: joins the sorted runs of `width` indices in pairs. */
static lk_status merge(lk_jinja_run *run, const lk_jinja_value *keys, lk_jinja_comparison before,
                       const uint32_t *from, uint32_t *to, size_t count, size_t width)
{
    for (size_t start = 0; start < count; start += 2 * width) {
        const size_t middle = lk_min(start + width, count), end = lk_min(middle + width, count);
        for (size_t left = start, right = middle, at = start; at < end; at++) {
            bool takes_right = left == middle;
            if (left < middle && right < end)
                LK_TRY(lk_jinja_compare(run, before, keys[from[right]], keys[from[left]],
                                        &takes_right));
            to[at] = from[takes_right ? right++ : left++];
        }
    }
    return lk_jinja_spend(run, count);
}

lk_status lk_jinja_sort(lk_jinja_run *run, lk_jinja_value items, const lk_jinja_value *keys,
                        bool reverse, lk_jinja_value *out)
{
    const size_t count = items.size;
    uint32_t *order;
    LK_TRY(lk_jinja_take(run, 2 * count, sizeof *order, &order));
    uint32_t *spare = order + count;
    for (uint32_t i = 0; i < count; i++)
        order[i] = i;
    for (size_t width = 1; width < count; width *= 2) {
        LK_TRY(merge(run, keys, reverse ? JINJA_GREATER : JINJA_LESS, order, spare, count, width));
        uint32_t *const merged = spare;
        spare = order;
        order = merged;
    }
    *out = lk_jinja_of(JINJA_LIST);
    for (size_t i = 0; i < count; i++)
        LK_TRY(lk_jinja_push(run, out, lk_jinja_at(items, order[i])));
    return LK_OK;
}
