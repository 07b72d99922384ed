/* Python's indices and slices, which count a string's characters. */
#include "chat/jinja/builtins.h"

#include "chat/jinja/text.h"

uint64_t lk_jinja_range_size(int64_t start, int64_t stop, int64_t step)
{
    if (step > 0)
        return start < stop ? ((uint64_t)stop - (uint64_t)start - 1) / (uint64_t)step + 1 : 0;
    return start > stop ? ((uint64_t)start - (uint64_t)stop - 1) / (0 - (uint64_t)step) + 1 : 0;
}

/* Walks from the end that the index counts from, so a short way costs little in a long text.
 * *at is the offset of that character, or of the end where the walk stopped. */
static lk_status find_character(lk_jinja_run *run, lk_span text, int64_t index, size_t *at,
                                bool *exists)
{
    *at = index < 0 ? text.size : 0;
    const size_t start = *at;
    for (; index < 0 && *at; index++)
        (void)lk_utf8_previous(text, at);
    for (; index > 0 && *at < text.size; index--)
        *at += lk_utf8_size(text.data[*at]);
    *exists = !index && *at < text.size;
    return lk_jinja_spend(run, (start ? start - *at : *at) / 4);
}

lk_status lk_jinja_index(lk_jinja_run *run, lk_jinja_value whole, int64_t index,
                         lk_jinja_value *out)
{
    *out = lk_jinja_of(JINJA_ABSENT);
    if (whole.type == JINJA_STRING) {
        size_t at;
        bool exists;
        LK_TRY(find_character(run, lk_jinja_span(whole), index, &at, &exists));
        if (exists)
            *out = lk_jinja_cut(whole, at, at + lk_utf8_size(whole.data[at]));
        return LK_OK;
    }
    index += index < 0 ? whole.size : 0;
    if (index >= 0 && index < whole.size)
        *out = lk_jinja_at(whole, (size_t)index);
    return LK_OK;
}

static lk_status cut_string(lk_jinja_run *run, lk_jinja_value string,
                            const lk_jinja_value bounds[2], lk_jinja_value *out)
{
    size_t offsets[2] = {0, string.size};
    bool exists;
    for (size_t i = 0; i < 2; i++)
        if (lk_jinja_is_given(bounds[i]))
            LK_TRY(find_character(run, lk_jinja_span(string), bounds[i].integer, &offsets[i],
                                  &exists));
    *out = lk_jinja_cut(string, offsets[0], lk_max(offsets[0], offsets[1]));
    return LK_OK;
}

static int64_t clamp_bound(lk_jinja_value bound, int64_t size, bool backwards, bool is_start)
{
    const int64_t low = backwards ? -1 : 0, high = low + size;
    if (!lk_jinja_is_given(bound))
        return is_start == backwards ? high : low;
    const int64_t index = bound.integer + (bound.integer < 0 ? size : 0);
    return index < low ? low : index > high ? high : index;
}

static lk_status slice_items(lk_jinja_run *run, lk_jinja_value whole,
                             const lk_jinja_value bounds[2], int64_t step, lk_jinja_value *out)
{
    const int64_t start = clamp_bound(bounds[0], whole.size, step < 0, true);
    const size_t count = (size_t)lk_jinja_range_size(
        start, clamp_bound(bounds[1], whole.size, step < 0, false), step);
    *out = whole;
    out->size = (uint32_t)count;
    if (!count)
        return LK_OK;
    if (whole.type == JINJA_RANGE) { /* which is computed modulo 2^64 */
        out->integer = lk_jinja_at(whole, (size_t)start).integer;
        out->step = (int64_t)((uint64_t)whole.step * (uint64_t)step);
    } else if (step == 1) {
        out->items += start;
    } else {
        *out = lk_jinja_of(whole.type);
        for (size_t i = 0; i < count; i++)
            LK_TRY(lk_jinja_push(run, out, whole.items[start + (int64_t)i * step]));
    }
    return LK_OK;
}

lk_status lk_jinja_slice(lk_jinja_run *run, lk_jinja_value whole, const lk_jinja_value bounds[3],
                         lk_jinja_value *out)
{
    if (whole.type < JINJA_STRING || whole.type > JINJA_RANGE)
        return lk_jinja_wrong_type(run, "a slice", whole);
    for (size_t i = 0; i < 3; i++)
        if (lk_jinja_is_given(bounds[i]) && !lk_jinja_is_whole(bounds[i]))
            return lk_jinja_wrong_type(run, "a slice's bound", bounds[i]);
    const int64_t step = lk_jinja_is_given(bounds[2]) ? bounds[2].integer : 1;
    if (!step)
        return lk_jinja_error(run, "a slice has a step of 0");
    if (whole.type != JINJA_STRING)
        return slice_items(run, whole, bounds, step, out);
    if (step == 1)
        return cut_string(run, whole, bounds, out);

    lk_jinja_value characters;
    LK_TRY(lk_jinja_iterate(run, whole, &characters));
    LK_TRY(slice_items(run, characters, bounds, step, &characters));
    *out = lk_jinja_cut(whole, 0, 0);
    for (size_t i = 0; i < characters.size; i++)
        LK_TRY(lk_jinja_append(run, out, characters.items[i]));
    return LK_OK;
}

lk_status lk_jinja_reverse(lk_jinja_run *run, lk_jinja_value whole, lk_jinja_value *out)
{
    return lk_jinja_slice(run, whole, (lk_jinja_value[3]){[2] = lk_jinja_integer(-1, false)}, out);
}
