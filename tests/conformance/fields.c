/* Reading a case's fields and tensors. Whatever is missing or has the wrong shape fails
 * the case. */
#include "trial.h"

double to_number(trial *t, const json_t *value)
{
    REQUIRE(t, json_is_number(value), "the case lacks a number");
    return json_number_value(value);
}

int32_t to_int(trial *t, const json_t *value)
{
    int64_t number;
    REQUIRE(t, lk_json_whole(value, INT32_MIN, INT32_MAX, &number), "the case lacks an integer");
    return (int32_t)number;
}

id_list to_ids(trial *t, const json_t *list)
{
    REQUIRE(t, json_is_array(list), "the case lacks a list of ids");
    int32_t *ids = trial_alloc(t, json_array_size(list), sizeof *ids);
    for (size_t i = 0; i < json_array_size(list); i++)
        ids[i] = to_int(t, json_array_get(list, i));
    return (id_list){ids, json_array_size(list)};
}

static const json_t *get(trial *t, const char *key, json_type type)
{
    const json_t *value = json_object_get(t->json, key);
    REQUIRE(t, value && json_typeof(value) == type, "%s is missing or has the wrong type", key);
    return value;
}

const char *get_string(trial *t, const char *key)
{
    return json_string_value(get(t, key, JSON_STRING));
}

size_t get_choice(trial *t, const char *key, const char *const *names)
{
    for (size_t i = 0; names[i]; i++)
        if (!strcmp(names[i], get_string(t, key)))
            return i;
    FAIL(t, "unknown %s %s", key, get_string(t, key));
}

bool get_flag(trial *t, const char *key)
{
    return !json_is_false(json_object_get(t->json, key)) && get(t, key, JSON_TRUE);
}

int32_t get_int(trial *t, const char *key)
{
    return to_int(t, get(t, key, JSON_REAL));
}

size_t get_count(trial *t, const char *key)
{
    const int32_t count = get_int(t, key);
    REQUIRE(t, count > 0, "%s is %d", key, count);
    return (size_t)count;
}

float get_float(trial *t, const char *key)
{
    return (float)json_number_value(get(t, key, JSON_REAL));
}

const json_t *get_list(trial *t, const char *key)
{
    return get(t, key, JSON_ARRAY);
}

id_list get_ids(trial *t, const char *key)
{
    return to_ids(t, get_list(t, key));
}

lk_sample_params get_penalties(trial *t)
{
    const id_list eos = get_ids(t, "eos_ids");
    lk_sample_params p = LK_SAMPLE_PARAMS_INIT;
    p.eos_ids = eos.ids;
    p.eos_count = eos.count;
    p.repetition_penalty = get_float(t, "repetition_penalty");
    p.no_repeat_ngram = get_int(t, "no_repeat_ngram_size");
    p.min_length = get_int(t, "min_length");
    return p;
}

static lk_tensor find_tensor(trial *t, const char *name, const char *dtype)
{
    lk_tensor tensor;
    REQUIRE(t, lk_safetensors_find(t->arrays, name, &tensor), "there is no tensor %s", name);
    REQUIRE(t, !dtype || !strcmp(tensor.type_name, dtype), "%s is %s; want %s", name,
            tensor.type_name, dtype);
    return tensor;
}

static const void *read_bytes(trial *t, const lk_tensor *tensor, size_t first, size_t size)
{
    void *data = trial_alloc(t, size, 1);
    REQUIRE_OK(t, lk_tensor_read(tensor, first, size, data));
    return data;
}

array named_array(trial *t, const char *name, const char *dtype, size_t rows, size_t columns)
{
    const lk_tensor tensor = find_tensor(t, name, dtype);
    array a = {.dtype = tensor.type_name, .rows = 1, .columns = 1};
    for (size_t i = 0; i < tensor.rank; i++) {
        a.rows = lk_mul(a.rows, a.columns);
        a.columns = tensor.shape[i];
    }
    /* The digits of a type's name are its bits. */
    const size_t element = strtoul(a.dtype + strcspn(a.dtype, "123456789"), NULL, 10) / 8;
    REQUIRE(t, tensor.size && tensor.size == lk_mul(lk_mul(a.rows, a.columns), element),
            "%s is empty, or its size does not fit its shape", name);
    REQUIRE(t, (rows == ANY || a.rows == rows) && (columns == ANY || a.columns == columns),
            "%s has the wrong shape, %zu x %zu", name, a.rows, a.columns);
    a.data = read_bytes(t, &tensor, 0, tensor.size);
    return a;
}

const uint32_t *named_words(trial *t, const char *name, size_t first, size_t count)
{
    const lk_tensor tensor = find_tensor(t, name, "U32");
    REQUIRE(t, lk_add(first, count) <= tensor.size / sizeof(uint32_t), "%s is too short", name);
    return read_bytes(t, &tensor, first * sizeof(uint32_t), count * sizeof(uint32_t));
}

array get_array(trial *t, const char *key, const char *dtype, size_t rows, size_t columns)
{
    return named_array(t, get_string(t, key), dtype, rows, columns);
}

lk_logits to_row(trial *t, const json_t *name)
{
    const char *key = json_string_value(name);
    REQUIRE(t, key, "a row of logits is not named");
    const array row = named_array(t, key, NULL, 1, get_count(t, "vocab"));
    lk_logits logits = LK_LOGITS_INIT;
    logits.data = row.data;
    logits.vocab = row.columns;
    logits.type = strcmp(row.dtype, "BF16") ? LK_TYPE_F32 : LK_TYPE_BF16;
    REQUIRE(t, logits.type == LK_TYPE_BF16 || !strcmp(row.dtype, "F32"), "%s is %s", key,
            row.dtype);
    return logits;
}
