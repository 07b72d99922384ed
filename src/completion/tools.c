#include "completion/tools.h"

#include <logitkit/json_members.h>

#define NO_PARAMETERS LK_SPAN("{\"type\": \"object\", \"additionalProperties\": false}")

static lk_status check_tool(const json_t *tool, size_t index)
{
    const json_t *type = json_object_get(tool, "type");
    const json_t *function = json_object_get(tool, "function");
    const json_t *parameters = json_object_get(function, "parameters");
    if (json_is_string(type) && !lk_json_is(type, "function"))
        return lk_fail(LK_ERR_UNSUPPORTED, "tool %zu has the type \"%.60s\"; expected function",
                       index, json_string_value(type));
    if (!lk_json_name(json_object_get(function, "name")))
        return lk_fail(LK_ERR_ARGUMENT,
                       "tool %zu has no name; expected {\"type\": \"function\", \"function\": "
                       "{\"name\": ..., \"parameters\": ...}}",
                       index);
    if (!lk_json_is_unused(parameters) && !json_is_object(parameters))
        return lk_fail(LK_ERR_ARGUMENT, "the parameters of tool %zu are no JSON Schema", index);
    const char *key;
    json_t *value;
    json_object_foreach ((json_t *)function, key, value)
        if (strcmp(key, "input_schema") == 0 || strcmp(key, "inputSchema") == 0)
            return lk_fail(LK_ERR_ARGUMENT, "tool %zu has \"%s\"; expected \"parameters\"", index,
                           key);
    return LK_OK;
}

/* Adds the text of an object's member as it was written, as a schema's numbers must not be rounded.
 * `otherwise` stands in for one that is no object itself. */
static lk_status add_member(lk_strings *texts, lk_span object, const char *name, lk_span otherwise)
{
    lk_json_members *members;
    LK_TRY(lk_json_members_parse((lk_text){object.data, object.size}, &members));
    for (const lk_json_member *m = members->items; m < members->items + members->count; m++)
        if (strcmp(m->name, name) == 0 && *m->json.data == '{')
            otherwise = (lk_span){m->json.data, m->json.size};
    const lk_status status = lk_strings_add(texts, otherwise);
    lk_json_members_destroy(members);
    return status;
}

static lk_status add_tool(lk_tool_list *list, const json_t *tool, lk_text text, size_t index)
{
    LK_TRY(check_tool(tool, index));
    const char *name = lk_json_name(json_object_get(json_object_get(tool, "function"), "name"));
    LK_TRY(
        add_member(&list->definitions, (lk_span){text.data, text.size}, "function", LK_SPAN("")));
    LK_TRY(lk_strings_add(&list->texts, lk_span_of(name)));
    return add_member(&list->texts, lk_strings_at(&list->definitions, index), "parameters",
                      NO_PARAMETERS);
}

lk_status lk_tools_read(const lk_json_field *tools, lk_tool_list *list)
{
    const size_t count = json_array_size(tools->value);
    if (tools->value && !json_is_array(tools->value))
        return lk_json_field_refuse(tools, "a list of tools");
    if (!count)
        return LK_OK;
    if (count > LK_MAX_TOOLS)
        return lk_fail(LK_ERR_LIMIT, "there are %zu tools; the most is %d", count, LK_MAX_TOOLS);
    lk_json_members *texts;
    LK_TRY(lk_json_members_parse((lk_text){tools->text.data, tools->text.size}, &texts));
    lk_status status = LK_OK;
    for (size_t i = 0; status == LK_OK && i < count; i++)
        status = add_tool(list, json_array_get(tools->value, i), texts->items[i].json, i);
    lk_json_members_destroy(texts);
    LK_TRY(status);

    if (!(list->items = lk_alloc(count, sizeof *list->items)))
        return LK_ERR_MEMORY;
    for (size_t i = 0; i < count; i++) {
        const lk_span schema = lk_strings_at(&list->texts, 2 * i + 1);
        list->items[i] =
            (lk_tool){lk_strings_at(&list->texts, 2 * i).data, {schema.data, schema.size}};
    }
    list->count = count;
    return LK_OK;
}

void lk_tools_free(lk_tool_list *list)
{
    free(list->items);
    lk_strings_free(&list->texts);
    lk_strings_free(&list->definitions);
}

static lk_status choose_one(const lk_tool_list *list, const char *name, lk_reply_format *reply)
{
    reply->tool_count = 0;
    for (size_t i = 0; i < list->count; i++) {
        if (strcmp(list->items[i].name, name) != 0)
            continue;
        if (reply->tool_count++)
            return lk_fail(LK_ERR_ARGUMENT, "two tools are named \"%.100s\"", name);
        reply->tools = &list->items[i];
    }
    reply->must_call = reply->calls_once = true;
    return reply->tool_count
               ? LK_OK
               : lk_fail(LK_ERR_ARGUMENT, "tool_choice names \"%.100s\", which is not among tools",
                         name);
}

lk_status lk_tools_choose(const lk_tool_list *list, const lk_json_field *choice,
                          const lk_json_field *parallel, lk_reply_format *reply)
{
    if (parallel->value && !json_is_boolean(parallel->value))
        return lk_json_field_refuse(parallel, "true or false");
    reply->calls_once = json_is_false(parallel->value);
    reply->tools = list->items;
    reply->tool_count = lk_json_is(choice->value, "none") ? 0 : list->count;
    reply->must_call = lk_json_is(choice->value, "required");
    if (reply->must_call && !list->count)
        return lk_fail(LK_ERR_ARGUMENT, "tool_choice is \"required\", but there are no tools");
    if (!choice->value || reply->must_call || lk_json_is(choice->value, "auto") ||
        lk_json_is(choice->value, "none"))
        return LK_OK;
    const char *name =
        lk_json_name(json_object_get(json_object_get(choice->value, "function"), "name"));
    return name ? choose_one(list, name, reply)
                : lk_json_field_refuse(choice, "\"auto\", \"none\", \"required\" or {\"type\": "
                                               "\"function\", \"function\": {\"name\": ...}}");
}
