#include "grammar/regex/unicode.h"

#include <utf8proc.h>

#define CASED_END 0x20000    /* later planes have no cased letters */
#define EMPTY_PLANES 0x40000 /* up to the next, nothing is assigned or planned */
#define EMPTY_PLANES_END 0xe0000

void lk_unicode_free(lk_unicode *unicode)
{
    free(unicode->runs.pairs);
    free(unicode->folds.pairs);
}

static lk_status add_pair(lk_code_table *table, int32_t code, int32_t value)
{
    LK_TRY(lk_reserve(&table->pairs, &table->capacity, table->count + 1, sizeof *table->pairs));
    table->pairs[table->count++] = (lk_code_pair){(uint32_t)code, (uint32_t)value};
    return LK_OK;
}

static lk_status find_runs(lk_code_table *runs)
{
    for (int32_t code = 0, last = -1; code <= (int32_t)LK_MAX_CODE; code++) {
        code = code == EMPTY_PLANES + 1 ? EMPTY_PLANES_END : code;
        const int32_t category = (int32_t)utf8proc_category(code);
        if (category != last)
            LK_TRY(add_pair(runs, code, last = category));
    }
    return add_pair(runs, LK_MAX_CODE + 1, 0);
}

lk_status lk_unicode_add_category(lk_unicode *unicode, lk_span name, lk_range_list *list)
{
    const lk_code_table *runs = &unicode->runs;
    int known = 0;
    if (!runs->count)
        LK_TRY(find_runs(&unicode->runs));
    for (size_t i = 0; name.size && i + 1 < runs->count; i++) {
        const lk_code_pair *run = &runs->pairs[i];
        if (!lk_span_starts((lk_span){utf8proc_category_string((int32_t)run->code), 2}, name))
            continue;
        LK_TRY(lk_ranges_add(list, run[0].code, run[1].code - 1));
        known = 1;
    }
    if (!known)
        return lk_fail(LK_ERR_UNSUPPORTED,
                       "the regex uses the property \\p{%.*s}; only general categories such as "
                       "L and Nd are supported",
                       LK_QUOTE(name));
    return LK_OK;
}

static lk_status find_folds(lk_code_table *folds)
{
    for (int32_t code = 0; code < CASED_END; code++) {
        const int32_t fold = utf8proc_tolower(utf8proc_toupper(code));
        const int turkish_i = code == 0x130 || code == 0x131; /* pairs with i only in that locale */
        if (fold != code && !turkish_i)
            LK_TRY(add_pair(folds, code, fold));
    }
    return LK_OK;
}

/* Adds one side of each pair whose other side is in the list. */
static lk_status add_partners(const lk_code_table *folds, int to_fold, lk_range_list *list)
{
    const size_t count = lk_ranges_tidy(list).count;
    if (!count)
        return LK_OK;
    const uint32_t low = list->ranges[0].low, span = list->ranges[count - 1].high - low;
    for (const lk_code_pair *p = folds->pairs; p < folds->pairs + folds->count; p++) {
        const uint32_t from = to_fold ? p->code : p->value, to = to_fold ? p->value : p->code;
        if (from - low <= span && lk_charset_has((lk_charset){list->ranges, count}, from))
            LK_TRY(lk_ranges_add(list, to, to));
    }
    return LK_OK;
}

lk_status lk_unicode_add_cases(lk_unicode *unicode, int widely, lk_range_list *list)
{
    /* The Turkish i, and three pairs that have the same capitals of several letters. */
    lk_code_pair disputed[] = {
        {0x130, 'i'}, {0x131, 'i'}, {0x1fd3, 0x390}, {0x1fe3, 0x3b0}, {0xfb05, 0xfb06}};
    const lk_code_table more = {disputed, widely ? LK_COUNT(disputed) : 0, 0};
    if (!unicode->folds.count)
        LK_TRY(find_folds(&unicode->folds));
    for (int to_fold = 1; to_fold >= 0; to_fold--) {
        LK_TRY(add_partners(&unicode->folds, to_fold, list));
        LK_TRY(add_partners(&more, to_fold, list));
    }
    return LK_OK;
}
