#include "completion/plain_form.h"

/* ---- What the model is told ---- */

/* Writes the JSON anew on one line, so that neither a file's indentation nor a client's escapes
 * change the prompt. A text that is no JSON is left for its guard to refuse. */
static lk_status add_line(lk_bytes *text, lk_span json)
{
    json_t *value;
    lk_status status =
        lk_json_parse(json.data, json.size,
                      JSON_DECODE_ANY | LK_JSON_ANY_NUMBER | LK_JSON_ANY_STRING, &value, NULL);
    if (status == LK_OK)
        status = lk_json_write(value, text);
    json_decref(value);
    return status == LK_ERR_MEMORY ? status : lk_bytes_add(text, LK_SPAN("\n"));
}

static lk_status describe(const lk_tool_list *list, lk_bytes *text)
{
    LK_TRY(lk_bytes_add(text, LK_SPAN("You can call these functions:\n")));
    for (size_t i = 0; i < list->count; i++)
        LK_TRY(add_line(text, lk_strings_at(&list->definitions, i)));
    /* Without the example, a model of 360M parameters answers from its imagination. */
    return lk_bytes_add(
        text, LK_SPAN("\nTo call one, reply with only its JSON. When you have its result, or no "
                      "function fits, reply in plain text. For example, with a function "
                      "get_price:\n\n"
                      "User: How much is a pear?\n"
                      "Assistant: {\"name\": \"get_price\", \"arguments\": {\"item\": \"pear\"}}\n"
                      "User: The function get_price returned:\n{\"cents\": 40}\n"
                      "Assistant: A pear costs 40 cents."));
}

/* Without this, such a model repeats its call. */
static lk_status remind(lk_span schema, lk_bytes *text)
{
    LK_TRY(
        lk_bytes_add(text, LK_SPAN("\n\nUnless you need another function, give the answer as ")));
    if (!schema.data)
        return lk_bytes_add(text, LK_SPAN("a sentence."));
    LK_TRY(lk_bytes_add(text, LK_SPAN("JSON that fits this schema:\n")));
    return add_line(text, schema);
}

/* ---- The messages ---- */

typedef struct flattener {
    json_t *flat;
    json_t *names;       /* of the functions that were called, by the calls' ids */
    lk_span description; /* until a message of the role `described` has taken it */
    const char *described;
    lk_span schema; /* of the answer, unless `data` is NULL */
    lk_bytes text;  /* of the next message */
} flattener;

static lk_status start_part(flattener *f, lk_span separator)
{
    return f->text.size ? lk_bytes_add(&f->text, separator) : LK_OK;
}

static lk_status put_call(flattener *f, const json_t *call)
{
    const json_t *function = json_object_get(call, "function");
    const char *id = lk_json_name(json_object_get(call, "id"));
    if (id)
        LK_TRY(lk_json_set(f->names, id, json_incref(json_object_get(function, "name"))));
    LK_TRY(start_part(f, LK_SPAN("\n")));
    return lk_json_write(function, &f->text);
}

static lk_status put_result_heading(flattener *f, const json_t *message)
{
    const json_t *name =
        json_object_get(f->names, lk_json_span(json_object_get(message, "tool_call_id")).data);
    name = name ? name : json_object_get(message, "name");
    LK_TRY(lk_bytes_add(&f->text, LK_SPAN("The function ")));
    LK_TRY(lk_bytes_add(&f->text, lk_json_span(name)));
    return lk_bytes_add(&f->text, name ? LK_SPAN(" returned:\n") : LK_SPAN("returned:\n"));
}

/* The description follows a system message, and precedes a user's. */
static lk_status put_message(flattener *f, const json_t *message, const char *role)
{
    const json_t *calls = json_object_get(message, "tool_calls");
    const lk_span content = lk_json_span(json_object_get(message, "content"));
    const lk_span description = strcmp(role, f->described) == 0 ? f->description : LK_SPAN("");
    f->description.size -= description.size;
    if (description.size && strcmp(role, "system") == 0) {
        LK_TRY(lk_bytes_add(&f->text, content));
        LK_TRY(start_part(f, LK_SPAN("\n\n")));
        return lk_bytes_add(&f->text, description);
    }
    LK_TRY(lk_bytes_add(&f->text, description));
    LK_TRY(start_part(f, LK_SPAN("\n\n")));
    if (lk_json_is(json_object_get(message, "role"), "tool"))
        LK_TRY(put_result_heading(f, message));
    LK_TRY(lk_bytes_add(&f->text, content));
    for (size_t i = 0; i < json_array_size(calls); i++)
        LK_TRY(put_call(f, json_array_get(calls, i)));
    return LK_OK;
}

static bool has_role(const json_t *list, size_t index, const char *role)
{
    return lk_json_is(json_object_get(json_array_get(list, index), "role"), role);
}

static lk_status copy_member(const json_t *from, const char *key, json_t *to)
{
    json_t *value = json_object_get(from, key);
    return value ? lk_json_set(to, key, json_incref(value)) : LK_OK;
}

static lk_status flatten(flattener *f, const json_t *list, bool shows_system)
{
    f->described = shows_system ? "system" : "user";
    if (f->description.size && shows_system && !has_role(list, 0, "system")) {
        LK_TRY(lk_message_insert(f->flat, 0, "system", f->description));
        f->description.size = 0;
    }
    for (size_t i = 0; i < json_array_size(list); i++) {
        const json_t *message = json_array_get(list, i);
        const bool is_result = has_role(list, i, "tool");
        const char *role = is_result ? "user" : json_string_value(json_object_get(message, "role"));
        LK_TRY(put_message(f, message, role));
        if (is_result && (has_role(list, i + 1, "tool") || has_role(list, i + 1, "user")))
            continue; /* many templates insist that the roles take turns */
        if (is_result)
            LK_TRY(remind(f->schema, &f->text));
        const size_t index = json_array_size(f->flat);
        LK_TRY(lk_message_insert(f->flat, index, role, lk_bytes_span(&f->text)));
        LK_TRY(copy_member(message, "reasoning_content", json_array_get(f->flat, index)));
        if (!is_result)
            LK_TRY(copy_member(message, "name", json_array_get(f->flat, index)));
        f->text.size = 0;
    }
    return f->description.size
               ? lk_fail(LK_ERR_ARGUMENT, "with this model, tools need a message from the user")
               : LK_OK;
}

lk_status lk_plain_form_write(const lk_messages *messages, const lk_tool_list *tools,
                              lk_span schema, bool shows_system, json_t **flat)
{
    lk_bytes description = {0};
    flattener f = { *flat = json_array(), json_object(), .schema = schema};
    lk_status status = lk_allocated(f.flat && f.names);
    if (status == LK_OK && tools)
        status = describe(tools, &description);
    f.description = lk_bytes_span(&description);
    if (status == LK_OK)
        status = flatten(&f, messages->list, shows_system);
    json_decref(f.names);
    free(f.text.data);
    free(description.data);
    return status;
}
