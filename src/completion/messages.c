#include "completion/messages.h"

static bool is_text_part(const json_t *part)
{
    const char *type = json_string_value(json_object_get(part, "type"));
    return type && strcmp(type, "text") == 0 && json_is_string(json_object_get(part, "text"));
}

static lk_span span_of(const json_t *string)
{
    return (lk_span){json_string_value(string), json_string_length(string)};
}

/* A string, or a list of parts that are joined as they are. */
static lk_status read_content(const json_t *content, size_t index, lk_strings *texts)
{
    if (json_is_string(content))
        return lk_strings_add(texts, span_of(content));
    size_t done = 0;
    for (const json_t *part; is_text_part(part = json_array_get(content, done)); done++)
        LK_TRY(lk_bytes_add(&texts->bytes, span_of(json_object_get(part, "text"))));
    if (!json_is_array(content) || done < json_array_size(content))
        return lk_fail(LK_ERR_ARGUMENT,
                       "message %zu needs a \"content\": a string, or a list of parts of text",
                       index);
    return lk_strings_add(texts, LK_SPAN(""));
}

static lk_status read_message(json_t *message, size_t index, lk_messages *list)
{
    const lk_text role = lk_json_text(json_object_get(message, "role"));
    if (!role.data || strlen(role.data) != role.size)
        return lk_fail(LK_ERR_ARGUMENT, "message %zu needs a \"role\": system, user or assistant",
                       index);
    list->items[index].role = role.data;

    /* Clients send a reply back with its unused fields, which are null or empty lists. */
    const char *key;
    json_t *value;
    json_object_foreach (message, key, value) {
        const bool unused =
            json_is_null(value) || (json_is_array(value) && !json_array_size(value));
        if (!unused && strcmp(key, "role") != 0 && strcmp(key, "content") != 0)
            return lk_fail(LK_ERR_UNSUPPORTED,
                           "message %zu has \"%.100s\", which the chat formats cannot hold", index,
                           key);
    }
    return read_content(json_object_get(message, "content"), index, &list->texts);
}

lk_status lk_messages_read(const lk_json_field *field, lk_messages *list)
{
    list->count = json_array_size(field->value);
    if (!list->count)
        return lk_json_field_refuse(field, "a list of objects with a role and a content");
    if (!(list->room = lk_alloc(list->count + 1, sizeof *list->room)))
        return LK_ERR_MEMORY;
    list->items = list->room + 1;
    for (size_t i = 0; i < list->count; i++)
        LK_TRY(read_message(json_array_get(field->value, i), i, list));
    for (size_t i = 0; i < list->count; i++) {
        const lk_span text = lk_strings_at(&list->texts, i);
        list->items[i].text = text.data;
        list->items[i].text_size = text.size;
    }
    return LK_OK;
}

void lk_messages_free(lk_messages *list)
{
    free(list->room);
    lk_strings_free(&list->texts);
}
