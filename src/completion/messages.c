#include "completion/messages.h"

#include "base/utf8.h"

static lk_status set_text(json_t *object, const char *key, lk_span text)
{
    return lk_json_set(object, key, json_stringn_nocheck(text.data, text.size));
}

/* Adds an empty object to a list, which owns it. */
static lk_status add_object(json_t *list, size_t index, json_t **object)
{
    return lk_allocated(json_array_insert_new(list, index, *object = json_object()) == 0);
}

lk_status lk_message_insert(json_t *list, size_t index, const char *role, lk_span content)
{
    json_t *message;
    LK_TRY(add_object(list, index, &message));
    LK_TRY(set_text(message, "role", lk_span_of(role)));
    return set_text(message, "content", content);
}

/* A string, or a list of parts that are joined as they are. */
static lk_status read_content(const json_t *content, size_t index, bool may_lack, lk_bytes *text)
{
    if (json_is_string(content) || (may_lack && lk_json_is_unused(content)))
        return lk_bytes_add(text, lk_json_span(content));
    size_t done = 0;
    for (const json_t *part; (part = json_array_get(content, done)); done++) {
        const char *type = lk_json_name(json_object_get(part, "type"));
        if (type && strcmp(type, "text") != 0 && strcmp(type, "refusal") != 0)
            return lk_fail(LK_ERR_UNSUPPORTED,
                           "message %zu has a part of the type \"%.60s\"; only text is supported",
                           index, type);
        if (!type || !json_is_string(json_object_get(part, type)))
            break;
        LK_TRY(lk_bytes_add(text, lk_json_span(json_object_get(part, type))));
    }
    if (json_is_array(content) && done == json_array_size(content))
        return LK_OK;
    return lk_fail(LK_ERR_ARGUMENT,
                   "message %zu needs a \"content\": a string, or a list of parts of text", index);
}

/* The API has them as a string, and templates as an object. */
static lk_status read_arguments(json_t *given, size_t index, json_t *function)
{
    json_t *object = NULL;
    const lk_span text = lk_json_span(given);
    if (json_is_object(given))
        object = json_incref(given);
    else if (text.size)
        LK_TRY(lk_allocated(lk_json_parse(text.data, text.size, LK_REQUEST_JSON_FLAGS, &object,
                                          NULL) != LK_ERR_MEMORY));
    else if (json_is_string(given) || lk_json_is_unused(given))
        return lk_json_set(function, "arguments", json_object());
    if (json_is_object(object))
        return lk_json_set(function, "arguments", object);
    json_decref(object);
    return lk_fail(LK_ERR_ARGUMENT,
                   "message %zu has a tool call whose arguments are no JSON object", index);
}

static lk_status read_call(const json_t *given, size_t index, json_t *calls)
{
    json_t *id = json_object_get(given, "id"), *call;
    const json_t *source = json_object_get(given, "function");
    const char *name = lk_json_name(json_object_get(source, "name"));
    if (!name)
        return lk_fail(LK_ERR_ARGUMENT,
                       "message %zu needs \"tool_calls\" that each have a function with a name",
                       index);
    LK_TRY(add_object(calls, json_array_size(calls), &call));
    if (json_is_string(id))
        LK_TRY(lk_json_set(call, "id", json_incref(id)));
    LK_TRY(set_text(call, "type", LK_SPAN("function")));
    LK_TRY(lk_json_set(call, "function", json_object()));
    json_t *function = json_object_get(call, "function");
    LK_TRY(set_text(function, "name", lk_span_of(name)));
    return read_arguments(json_object_get(source, "arguments"), index, function);
}

static lk_status read_calls(const json_t *calls, size_t index, json_t *message)
{
    LK_TRY(lk_json_set(message, "tool_calls", json_array()));
    for (size_t i = 0; i < lk_max(json_array_size(calls), 1); i++) /* no list fails as a call */
        LK_TRY(read_call(json_array_get(calls, i), index, json_object_get(message, "tool_calls")));
    return LK_OK;
}

/* Clients send a reply back with its unused fields, and with their own parse of its content. */
static lk_status read_extra(const char *key, json_t *value, size_t index, json_t *message)
{
    static const char *const skipped[] = {"role", "content", "parsed"};
    static const struct {
        const char *key, *role, *becomes;
    } texts[] = {{"name", NULL, "name"},
                 {"tool_call_id", "tool", "tool_call_id"},
                 {"reasoning_content", "assistant", "reasoning_content"},
                 {"reasoning", "assistant", "reasoning_content"}};
    const json_t *role = json_object_get(message, "role");
    if (lk_json_is_unused(value) || lk_is_listed(key, skipped, LK_COUNT(skipped)))
        return LK_OK;
    if (strcmp(key, "tool_calls") == 0 && lk_json_is(role, "assistant"))
        return read_calls(value, index, message);
    for (size_t i = 0; i < LK_COUNT(texts); i++) {
        if (strcmp(key, texts[i].key) != 0 || (texts[i].role && !lk_json_is(role, texts[i].role)))
            continue;
        if (!json_is_string(value))
            return lk_fail(LK_ERR_ARGUMENT, "the %s of message %zu is no string", key, index);
        return lk_json_set(message, texts[i].becomes, json_incref(value));
    }
    return lk_fail(LK_ERR_UNSUPPORTED, "message %zu has \"%.100s\", which the role %s cannot have",
                   index, key, json_string_value(role));
}

static lk_status read_message(json_t *given, size_t index, lk_messages *m)
{
    static const char *const roles[] = {"system", "user", "assistant", "tool"};
    const char *role = lk_json_name(json_object_get(given, "role")), *key;
    if (role && strcmp(role, "developer") == 0) /* most templates would drop it */
        role = "system";
    if (!role)
        return lk_fail(LK_ERR_ARGUMENT, "message %zu needs a \"role\"", index);
    if (!lk_is_listed(role, roles, LK_COUNT(roles)))
        return lk_fail(LK_ERR_ARGUMENT,
                       "message %zu has the role \"%.60s\"; expected system, developer, user, "
                       "assistant or tool",
                       index, role);

    lk_bytes text = {0};
    lk_status status = read_content(json_object_get(given, "content"), index,
                                    strcmp(role, "assistant") == 0, &text);
    if (status == LK_OK)
        status = lk_message_insert(m->list, index, role, lk_bytes_span(&text));
    free(text.data);
    LK_TRY(status);
    json_t *message = json_array_get(m->list, index), *value;
    json_object_foreach (given, key, value)
        LK_TRY(read_extra(key, value, index, message));
    m->uses_tools |= strcmp(role, "tool") == 0 || json_object_get(message, "tool_calls");
    return LK_OK;
}

lk_status lk_messages_read(const lk_json_field *field, lk_messages *m)
{
    if (!json_array_size(field->value))
        return lk_json_field_refuse(field, "a list of objects with a role and a content");
    LK_TRY(lk_allocated((m->list = json_array()) != NULL));
    for (size_t i = 0; i < json_array_size(field->value); i++)
        LK_TRY(read_message(json_array_get(field->value, i), i, m));
    return LK_OK;
}

lk_status lk_messages_prepend(lk_messages *m, const char *role, lk_span text)
{
    if (lk_utf8_valid_size(text) < text.size)
        return lk_fail(LK_ERR_ARGUMENT, "the %s message is not valid UTF-8", role);
    LK_TRY(lk_allocated(m->list || (m->list = json_array())));
    return lk_message_insert(m->list, 0, role, text);
}

bool lk_messages_have_system(const lk_messages *m)
{
    return lk_json_is(json_object_get(json_array_get(m->list, 0), "role"), "system");
}
