#include "chat/json_values.h"

#include "chat/jinja/text.h"
#include "format/json.h"

static lk_status copy_string(lk_jinja_run *run, lk_span text, lk_jinja_value *out)
{
    char *copy;
    LK_TRY(lk_jinja_take(run, text.size, 1, &copy));
    *out = lk_jinja_string((lk_span){memcpy(copy, text.data, text.size), text.size}, true);
    return LK_OK;
}

/* From its spelling, since an integer may have any size. */
static lk_status read_number(lk_jinja_run *run, lk_span text, lk_jinja_value *out)
{
    const bool negative = *text.data == '-';
    const size_t size = negative + lk_jinja_read_number(lk_span_from(text, negative), false, out);
    if (out->type != JINJA_HUGE)
        return lk_jinja_sign(run, negative, *out, out);
    out->data = text.data;
    out->size = (uint32_t)size;
    return LK_OK;
}

/* NOLINTBEGIN(misc-no-recursion): LK_JSON_MAX_NESTING deep at the most */
static lk_status convert(lk_jinja_run *run, lk_span text, json_t *json, lk_jinja_value *out)
{
    *out = json_is_boolean(json) ? lk_jinja_boolean(json_is_true(json)) : lk_jinja_of(JINJA_NONE);
    if (json_is_string(json)) {
        LK_TRY(copy_string(run, (lk_span){json_string_value(json), json_string_length(json)}, out));
    } else if (json_is_integer(json)) {
        LK_TRY(read_number(run, lk_span_from(text, (size_t)json_integer_value(json)), out));
    } else if (json_is_array(json)) {
        lk_jinja_value *items;
        LK_TRY(lk_jinja_take(run, json_array_size(json), sizeof *items, &items));
        for (size_t i = 0; i < json_array_size(json); i++)
            LK_TRY(convert(run, text, json_array_get(json, i), &items[i]));
        *out = lk_jinja_sequence(JINJA_LIST, items, json_array_size(json));
    } else if (json_is_object(json)) {
        LK_TRY(lk_jinja_dict_create(run, JINJA_DICT, json_object_size(json), out));
        for (void *at = json_object_iter(json); at; at = json_object_iter_next(json, at)) {
            lk_jinja_value key, value;
            LK_TRY(copy_string(
                run, (lk_span){json_object_iter_key(at), json_object_iter_key_len(at)}, &key));
            LK_TRY(convert(run, text, json_object_iter_value(at), &value));
            LK_TRY(lk_jinja_dict_set(run, out->dict, key, value));
        }
    }
    out->foreign = true;
    return LK_OK;
}
/* NOLINTEND(misc-no-recursion) */

lk_status lk_chat_read_json(lk_jinja_run *run, lk_span text, const char *name, lk_jinja_value *out)
{
    json_t *json;
    json_error_t error;
    lk_status status =
        lk_json_parse(text.data, text.size,
                      JSON_DECODE_ANY | LK_JSON_ANY_STRING | LK_JSON_NUMBER_OFFSETS, &json, &error);
    if (status == LK_ERR_FORMAT)
        return lk_fail(LK_ERR_ARGUMENT, "%s is not JSON: line %d, column %d: %s", name, error.line,
                       error.column, error.text);
    if (status == LK_OK)
        status = convert(run, text, json, out);
    json_decref(json);
    return status;
}
