#include "completion/json_field.h"

#define MAX_EXACT 0x1p53 /* doubles below it tell all whole numbers apart */

lk_status lk_json_field_refuse(const lk_json_field *f, const char *expected)
{
    return lk_fail(LK_ERR_ARGUMENT, "%s is %.*s; expected %s", f->name, LK_QUOTE(f->text),
                   expected);
}

typedef struct json_writer {
    lk_bytes *text;
    lk_status status; /* Jansson overlooks a failure within a key */
} json_writer;

static int append_json(const char *bytes, size_t size, void *user)
{
    json_writer *w = user;
    if (w->status == LK_OK)
        w->status = lk_bytes_add(w->text, (lk_span){bytes, size});
    return w->status != LK_OK;
}

/* Whether 15 digits restore all of its numbers. Jansson's 17 write 0.1 as 0.10000000000000001.
 * NOLINTNEXTLINE(misc-no-recursion): as deep as the JSON, whose nesting is limited */
static bool has_short_numbers(const json_t *value)
{
    char digits[32];
    if (json_is_real(value))
        return snprintf(digits, sizeof digits, "%.15g", json_real_value(value)) > 0 &&
               strtod(digits, NULL) == json_real_value(value);
    bool all = true;
    const char *key;
    json_t *member;
    json_object_foreach ((json_t *)value, key, member)
        all &= has_short_numbers(member);
    for (size_t i = 0; i < json_array_size(value); i++)
        all &= has_short_numbers(json_array_get(value, i));
    return all;
}

lk_status lk_json_write(const json_t *value, lk_bytes *text)
{
    json_writer w = {text, LK_OK};
    const size_t flags = JSON_ENCODE_ANY | (has_short_numbers(value) ? JSON_REAL_PRECISION(15) : 0);
    return lk_allocated(json_dump_callback(value, append_json, &w, flags) == 0 &&
                        w.status == LK_OK);
}

/* Also takes 12.0, which is how a data frame writes 12 in a column with gaps. */
static bool read_whole(const json_t *value, int64_t *whole)
{
    const double number = lk_json_number(value);
    if (!json_is_number(value) || !(fabs(number) < MAX_EXACT) || number != floor(number))
        return false;
    *whole = (int64_t)number;
    return true;
}

/* A single value stands for a list of one. */
static size_t item_count(const json_t *value)
{
    return json_is_array(value) ? json_array_size(value) : 1;
}

static const json_t *item_at(const json_t *value, size_t index)
{
    return json_is_array(value) ? json_array_get(value, index) : value;
}

lk_status lk_json_field_ids(const lk_json_field *f, lk_ids *ids)
{
    for (size_t i = 0; i < item_count(f->value); i++) {
        int64_t id;
        if (!read_whole(item_at(f->value, i), &id) || id < 0 || id > INT32_MAX)
            return lk_json_field_refuse(f, "a list of token ids");
        LK_TRY(lk_ids_add(ids, (int32_t)id));
    }
    return LK_OK;
}

static lk_status set_ids(lk_options *o, const lk_json_field *f)
{
    lk_ids ids = {0};
    lk_status status = lk_json_field_ids(f, &ids);
    if (status == LK_OK)
        status = lk_options_set(o, f->name, LK_OPTION_IDS, ids.data, ids.count);
    free(ids.data);
    return status;
}

static lk_status set_texts(lk_options *o, const lk_json_field *f)
{
    const size_t count = item_count(f->value);
    lk_text *texts = lk_alloc(count, sizeof *texts);
    lk_status status = texts ? LK_OK : LK_ERR_MEMORY;
    for (size_t i = 0; status == LK_OK && i < count; i++)
        if (!(texts[i] = lk_json_text(item_at(f->value, i))).data)
            status = lk_json_field_refuse(f, "a string, or a list of strings");
    if (status == LK_OK)
        status = lk_options_set(o, f->name, LK_OPTION_TEXTS, texts, count);
    free(texts);
    return status;
}

static lk_status set_biases(lk_options *o, const lk_json_field *f)
{
    lk_logit_bias *biases = lk_alloc(json_object_size(f->value), sizeof *biases);
    if (!biases)
        return LK_ERR_MEMORY;
    bool good = json_is_object(f->value);
    size_t count = 0;
    const char *key;
    json_t *value;
    json_object_foreach ((json_t *)f->value, key, value) {
        const size_t digits = strspn(key, "0123456789");
        good &= digits && digits < 10 && !key[digits] && json_is_number(value);
        biases[count++] =
            (lk_logit_bias){(int32_t)strtol(key, NULL, 10), (float)lk_json_number(value)};
    }
    const lk_status status =
        good ? lk_options_set(o, f->name, LK_OPTION_BIASES, biases, count)
             : lk_json_field_refuse(f, "an object of token ids and numbers, such as {\"42\": -5}");
    free(biases);
    return status;
}

/* Jansson's integers are too small for a seed, so its digits are read from the text. */
static lk_status set_seed(lk_options *o, const lk_json_field *f)
{
    int64_t seed;
    if (strspn(f->text.data, "0123456789") == f->text.size)
        return lk_options_parse(o, f->name, f->text.data);
    if (!read_whole(f->value, &seed) || seed < 0)
        return lk_json_field_refuse(f, "a whole number from 0 to 18446744073709551614");
    return lk_options_set(o, f->name, LK_OPTION_SEEDS, &(uint64_t){(uint64_t)seed}, 1);
}

/* A word such as true, and a schema, may also be the JSON value itself. */
static lk_status set_text(lk_options *o, const lk_json_field *f, lk_option_type type)
{
    const bool is_schema = strcmp(f->name, lk_options_name(o, LK_FIELD(params.schema))) == 0;
    lk_text text = lk_json_text(f->value);
    if (!text.data && type == LK_OPTION_TEXT && !is_schema)
        return lk_json_field_refuse(f, "a string");
    if (!text.data)
        text = (lk_text){f->text.data, f->text.size};
    return lk_options_set(o, f->name, type, &text, 1);
}

lk_status lk_options_set_json(lk_options *o, const lk_json_field *f)
{
    const lk_option *option = lk_options_find(o, f->name);
    const double number = lk_json_number(f->value);
    int64_t whole;
    if (!option)
        return lk_fail(LK_ERR_ARGUMENT, "there is no option \"%.100s\"", f->name);
    switch (option->type) {
    case LK_OPTION_INTEGER:
        return read_whole(f->value, &whole) ? lk_options_set(o, f->name, option->type, &whole, 1)
                                            : lk_json_field_refuse(f, "a whole number");
    case LK_OPTION_NUMBER:
        return json_is_number(f->value) ? lk_options_set(o, f->name, option->type, &number, 1)
                                        : lk_json_field_refuse(f, "a number");
    case LK_OPTION_TEXTS:
        return set_texts(o, f);
    case LK_OPTION_IDS:
        return set_ids(o, f);
    case LK_OPTION_SEEDS:
        return set_seed(o, f);
    case LK_OPTION_BIASES:
        return set_biases(o, f);
    default:
        return set_text(o, f, option->type);
    }
}
