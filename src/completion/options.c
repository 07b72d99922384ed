/* Takes options by name, as text or as typed values, checks each against its row and keeps it. */
#include "completion/options.h"

#include "base/memory.h"
#include "base/utf8.h"

#include <errno.h>
#include <inttypes.h>
#include <locale.h>
#include <stdio.h>

/* One option's values, in the C type of its row. `items` is NULL until it is given. */
typedef struct value_list {
    void *items;
    char **strings; /* for texts: their copies, which end in a NUL */
    size_t count, capacity, string_capacity;
    bool inherited; /* they belong to other options */
} value_list;

typedef struct entry {
    lk_option option;
    const lk_option_row *row;
    char name[40];
    value_list values;
} entry;

struct lk_options {
    size_t count;
    entry entries[];
};

static void spell(const lk_option_row *row, lk_option_style style, char *out)
{
    const bool flag = style == LK_STYLE_FLAG;
    out = stpcpy(out, flag ? "--" : "");
    for (const char *in = row->name; *in; in++) {
        if (*in == '_' && style == LK_STYLE_CAMEL)
            *out++ = (char)(*++in - 'a' + 'A');
        else
            *out++ = (char)(*in == '_' && flag ? '-' : *in);
    }
    if (flag && row->type == LK_OPTION_TEXTS && out[-1] == 's') /* a flag takes one at a time */
        out[-1] = '\0';
}

lk_status lk_options_create(lk_option_style style, lk_options **options)
{
    LK_TRY(LK_CLEAR(options));
    if ((unsigned)style > LK_STYLE_FLAG)
        return lk_fail(LK_ERR_ARGUMENT, "style is %d; expected an lk_option_style", style);
    lk_options *o = *options = lk_alloc(1, sizeof *o + lk_option_row_count * sizeof(entry));
    if (!o)
        return LK_ERR_MEMORY;
    for (const char *group = NULL; o->count < lk_option_row_count; o->count++) {
        entry *e = &o->entries[o->count];
        const lk_option_row *row = e->row = &lk_option_rows[o->count];
        group = row->group ? row->group : group;
        spell(row, style, e->name);
        e->option = (lk_option){e->name, row->placeholder, row->help, group, row->type};
    }
    return LK_OK;
}

static void release(const value_list *list)
{
    if (list->inherited)
        return;
    for (size_t i = 0; list->strings && i < list->count; i++)
        free(list->strings[i]);
    free(list->strings);
    free(list->items);
}

void lk_options_destroy(lk_options *o)
{
    for (size_t i = 0; o && i < o->count; i++)
        release(&o->entries[i].values);
    free(o);
}

const lk_option *lk_options_row(const lk_options *o, size_t index)
{
    return o && index < o->count ? &o->entries[index].option : NULL;
}

const lk_option *lk_options_find(const lk_options *o, const char *name)
{
    for (size_t i = 0; o && name && i < o->count; i++)
        if (strcmp(o->entries[i].name, name) == 0)
            return &o->entries[i].option;
    return NULL;
}

const void *lk_options_get(const lk_options *o, const char *name, size_t *count)
{
    const entry *e = (const entry *)lk_options_find(o, name);
    if (count)
        *count = e ? e->values.count : 0;
    return e ? e->values.items : NULL;
}

static lk_status find_entry(lk_options *options, const char *name, entry **e)
{
    LK_TRY(LK_NEED(options));
    LK_TRY(LK_NEED(name));
    *e = (entry *)lk_options_find(options, name);
    return *e ? LK_OK : lk_fail(LK_ERR_ARGUMENT, "there is no option %.100s", name);
}

/* ---- Values ---- */

/* Refuses a value, which `format` shows as the user gave it. */
#define refuse(e, format, ...) \
    (lk_set_error("%s is " format, (e)->name, __VA_ARGS__), add_expected((e)->row))

static lk_status add_expected(const lk_option_row *row)
{
    if (row->type == LK_OPTION_INTEGER)
        return lk_fail(LK_ERR_ARGUMENT, "%s; expected a whole number from %.0f to %.0f",
                       lk_last_error(), row->low, row->high);
    return lk_fail(LK_ERR_ARGUMENT, "%s; expected %s", lk_last_error(),
                   row->expected ? row->expected : row->placeholder);
}

static bool in_range(const lk_option_row *row, double value)
{
    return value >= row->low && value <= row->high; /* NaN fails */
}

/* The position of a word in "a|b|c", which is its number in the field's enumeration; or -1. */
static int32_t word_index(const char *words, lk_text word)
{
    for (int32_t index = 0; *words; index++) {
        const size_t size = strcspn(words, "|");
        if (size == word.size && memcmp(words, word.data, size) == 0)
            return index;
        words += size + (words[size] == '|');
    }
    return -1;
}

static lk_status append(value_list *list, const void *item, size_t size)
{
    LK_TRY(lk_reserve(&list->items, &list->capacity, list->count + 1, size));
    memcpy((char *)list->items + list->count++ * size, item, size);
    return LK_OK;
}

static lk_status append_text(const entry *e, value_list *list, lk_text text)
{
    LK_TRY(LK_NEED(text.data));
    if (e->row->type == LK_OPTION_WORD && word_index(e->row->placeholder, text) < 0)
        return refuse(e, "\"%.*s\"", (int)lk_min(text.size, 100), text.data);
    if (e->row->flags & LK_ROW_C_STRINGS && memchr(text.data, 0, text.size))
        return lk_fail(LK_ERR_ARGUMENT, "a string in %s holds a NUL", e->name);
    LK_TRY(lk_reserve(&list->strings, &list->string_capacity, list->count + 1, sizeof(char *)));
    char *copy = list->strings[list->count] = lk_alloc(lk_add(text.size, 1), 1);
    if (!copy)
        return LK_ERR_MEMORY;
    text.data = memcpy(copy, text.data, text.size);
    const lk_status status = append(list, &text, sizeof text);
    if (status != LK_OK)
        free(copy);
    return status;
}

static lk_status append_bias(const entry *e, value_list *list, lk_logit_bias b)
{
    return b.id >= 0 && b.bias < INFINITY ? append(list, &b, sizeof b)
                                          : refuse(e, "%" PRId32 "=%g", b.id, (double)b.bias);
}

static lk_status append_typed(const entry *e, value_list *list, const void *values, size_t i)
{
    const lk_option_row *row = e->row;
    const bool negative_off = row->flags & LK_ROW_NEGATIVE_OFF;
    if (row->type == LK_OPTION_INTEGER) {
        int64_t n = *(const int64_t *)values;
        if ((n < 0 && negative_off) || (n == -1 && row->flags & LK_ROW_MINUS_ONE_OFF))
            n = 0;
        return in_range(row, (double)n) ? append(list, &n, sizeof n) : refuse(e, "%" PRId64, n);
    }
    if (row->type == LK_OPTION_NUMBER) {
        const double given = *(const double *)values,
                     x = given < 0 && negative_off ? 0 : (float)given;
        return in_range(row, x) ? append(list, &x, sizeof x) : refuse(e, "%g", given);
    }
    if (row->type == LK_OPTION_SEEDS) {
        const uint64_t seed = ((const uint64_t *)values)[i];
        return seed != LK_SEED_RANDOM ? append(list, &seed, sizeof seed)
                                      : refuse(e, "%" PRIu64, seed);
    }
    if (row->type == LK_OPTION_BIASES)
        return append_bias(e, list, ((const lk_logit_bias *)values)[i]);
    return row->type == LK_OPTION_IDS ? append(list, (const int32_t *)values + i, sizeof(int32_t))
                                      : append_text(e, list, ((const lk_text *)values)[i]);
}

/* Makes `list` the option's if all went well, and else drops it. */
static lk_status replace(entry *e, value_list list, lk_status status)
{
    if (status == LK_OK && !list.items && !(list.items = lk_alloc(1, 1))) /* given, but empty */
        status = LK_ERR_MEMORY;
    release(status == LK_OK ? &e->values : &list);
    if (status == LK_OK)
        e->values = list;
    return status;
}

lk_status lk_options_set(lk_options *options, const char *name, lk_option_type type,
                         const void *values, size_t count)
{
    entry *e;
    LK_TRY(find_entry(options, name, &e));
    if (type != e->row->type || (type < LK_OPTION_TEXTS && count != 1))
        return lk_fail(LK_ERR_ARGUMENT, "%s has another type or number of values", name);
    value_list list = {0};
    lk_status status = count ? LK_NEED(values) : LK_OK;
    for (size_t i = 0; status == LK_OK && i < count; i++)
        status = append_typed(e, &list, values, i);
    return replace(e, list, status);
}

/* ---- Values as text ---- */

/* Integers with commas between them. strtoull() alone would accept spaces and a minus sign. */
static lk_status parse_integers(const entry *e, value_list *list, const char *text)
{
    const lk_option_row *row = e->row;
    const bool ids = row->type == LK_OPTION_IDS, one = row->type == LK_OPTION_INTEGER;
    if (ids && (!*text || (row->flags & LK_ROW_MAY_BE_EMPTY && strcmp(text, "none") == 0)))
        return LK_OK;
    const char *next = row->flags & LK_ROW_MINUS_ONE_OFF && strcmp(text, "-1") == 0 ? "0" : text;
    for (char *end; *next >= '0' && *next <= '9'; next = end + 1 + strspn(end + 1, " ")) {
        errno = 0;
        const uint64_t n = strtoull(next, &end, 10);
        const int32_t id = (int32_t)n;
        if (errno || (one ? !in_range(row, (double)n) : n > (ids ? INT32_MAX : LK_SEED_RANDOM - 1)))
            break;
        LK_TRY(ids ? append(list, &id, sizeof id) : append(list, &n, sizeof n));
        if (!*end)
            return LK_OK;
        if (one || *end != ',')
            break;
    }
    return refuse(e, "\"%.100s\"", text);
}

/* The decimal point is a full stop, whatever locale the program has set. */
static lk_status read_float(const char *text, char **end, float *x)
{
    locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    if (!plain)
        return lk_fail(LK_ERR_MEMORY, "out of memory");
    locale_t before = uselocale(plain);
    *x = strtof(text, end);
    freelocale(uselocale(before));
    return LK_OK;
}

static lk_status parse_number(const entry *e, value_list *list, const char *text)
{
    char *end;
    float x;
    LK_TRY(read_float(text, &end, &x));
    const bool good = end != text && !*end && in_range(e->row, x);
    return good ? append(list, &(double){x}, sizeof(double)) : refuse(e, "\"%.100s\"", text);
}

/* ID=X, with commas between several. */
static lk_status parse_biases(const entry *e, value_list *list, const char *text)
{
    char *sign, *end;
    for (const char *next = text; *next >= '0' && *next <= '9';
         next = end + 1 + strspn(end + 1, " ")) {
        const uint64_t id = strtoull(next, &sign, 10);
        float bias;
        if (id > INT32_MAX || *sign != '=')
            break;
        LK_TRY(read_float(sign + 1, &end, &bias));
        if (end == sign + 1 || (*end && *end != ','))
            break;
        LK_TRY(append_bias(e, list, (lk_logit_bias){(int32_t)id, bias}));
        if (!*end)
            return LK_OK;
    }
    return refuse(e, "\"%.100s\"", text);
}

static lk_status parse_into(const entry *e, value_list *list, const char *text)
{
    const lk_option_type type = e->row->type;
    const size_t size = strlen(text);
    if (type == LK_OPTION_NUMBER)
        return parse_number(e, list, text);
    if (type == LK_OPTION_BIASES)
        return parse_biases(e, list, text);
    if (type == LK_OPTION_INTEGER || type == LK_OPTION_IDS || type == LK_OPTION_SEEDS)
        return parse_integers(e, list, text);
    if (type == LK_OPTION_TEXT && e->values.items) /* a second would look like an addition */
        return lk_fail(LK_ERR_ARGUMENT, "%s is given twice; expected just one", e->name);
    if (type != LK_OPTION_WORD && !size && !(e->row->flags & LK_ROW_MAY_BE_EMPTY))
        return lk_fail(LK_ERR_ARGUMENT, "%s is empty", e->name);
    if (!(e->row->flags & LK_ROW_MAY_BE_A_PATH) && lk_utf8_valid_size((lk_span){text, size}) < size)
        return lk_fail(LK_ERR_ARGUMENT, "%s is not valid UTF-8", e->name);
    return append_text(e, list, (lk_text){text, size});
}

lk_status lk_options_parse(lk_options *options, const char *name, const char *text)
{
    entry *e;
    LK_TRY(find_entry(options, name, &e));
    LK_TRY(LK_NEED(text));
    value_list fresh = {0};
    const size_t before = e->values.count;
    const bool adds = e->row->flags & LK_ROW_ADDS && e->values.items;
    const lk_status status = parse_into(e, adds ? &e->values : &fresh, text);
    if (status != LK_OK)
        e->values.count = before;
    return adds ? status : replace(e, fresh, status);
}

/* ---- For a request's configuration ---- */

void lk_options_inherit(lk_options *o, const lk_options *defaults)
{
    const unsigned replaced = lk_options_given_with(o, LK_ROW_GUARDS_TEXT) ? LK_ROW_GUARDS_TEXT : 0;
    for (size_t i = 0; i < o->count; i++) {
        entry *e = &o->entries[i];
        if (e->values.items || e->row->flags & replaced)
            continue;
        e->values = defaults->entries[i].values;
        e->values.inherited = true;
    }
}

static void write_field(const lk_option_row *row, const value_list *list, char *field)
{
    if (row->type >= LK_OPTION_TEXTS) {
        const void *items = row->flags & LK_ROW_C_STRINGS ? (void *)list->strings : list->items;
        memcpy(field, &items, sizeof items);
        *(size_t *)(field + sizeof items) = list->count;
    } else if (row->type == LK_OPTION_NUMBER) {
        *(float *)field = (float)*(const double *)list->items;
    } else if (row->type == LK_OPTION_WORD && row->size != sizeof(int32_t)) {
        *(size_t *)field = (size_t)word_index(row->placeholder, *(const lk_text *)list->items);
    } else if (row->type == LK_OPTION_WORD) {
        *(int32_t *)field = word_index(row->placeholder, *(const lk_text *)list->items);
    } else if (row->size == sizeof(int32_t)) {
        *(int32_t *)field = (int32_t)(*(const int64_t *)list->items);
    } else {
        memcpy(field, list->items, row->size);
    }
}

void lk_options_write(const lk_options *o, lk_option_fields *fields)
{
    for (const entry *e = o->entries; e < o->entries + o->count; e++)
        if (e->values.items)
            write_field(e->row, &e->values, (char *)fields + e->row->offset);
}

static const entry *entry_of(const lk_options *o, size_t field)
{
    const entry *e = o->entries;
    while (e->row->offset != field)
        e++;
    return e;
}

const char *lk_options_name(const lk_options *o, size_t field)
{
    return entry_of(o, field)->name;
}

bool lk_options_given(const lk_options *o, size_t field)
{
    return o && entry_of(o, field)->values.items;
}

const char *lk_options_given_with(const lk_options *o, unsigned flag)
{
    for (size_t i = 0; o && i < o->count; i++)
        if (o->entries[i].values.items && o->entries[i].row->flags & flag)
            return o->entries[i].name;
    return NULL;
}
