#include "chat_fields.h"

#include "file.h"
#include "json.h"

#include <string.h>
#include <unistd.h>

const char *chat_field_given(const options *o)
{
    return o->tools_file          ? "--tools"
           : o->tool_choice       ? "--tool-choice"
           : o->one_call          ? "--no-parallel-tool-calls"
           : o->template_settings ? "--chat-template-kwargs"
                                  : NULL;
}

void chat_fields_add(chat_fields *fields, const char *name, const char *json)
{
    json += byte_order_mark_size(json);
    fields->items[fields->count++] = (lk_json_member){.name = name, .json = {json, strlen(json)}};
}

/* A list may stand in place of its file's name, but an existing path wins. */
static outcome read_tools(chat_fields *fields, const char *given)
{
    if (given[strspn(given, " \t\r\n")] != '[' || access(given, F_OK) == 0)
        TRY(file_read(given, &fields->tools));
    chat_fields_add(fields, "tools", fields->tools ? fields->tools : given);
    return SUCCESS;
}

static outcome read_tool_choice(chat_fields *fields, const char *word)
{
    const bool is_name =
        strcmp(word, "auto") != 0 && strcmp(word, "none") != 0 && strcmp(word, "required") != 0;
    size_t size;
    FILE *out = open_memstream(&fields->tool_choice, &size);
    if (!out)
        return fail("out of memory");
    fputs(is_name ? "{\"type\":\"function\",\"function\":{\"name\":" : "", out);
    print_json_string(out, word, strlen(word));
    fputs(is_name ? "}}" : "", out);
    if (fclose(out) != 0 || !fields->tool_choice)
        return fail("out of memory");
    chat_fields_add(fields, "tool_choice", fields->tool_choice);
    return SUCCESS;
}

outcome chat_fields_read(chat_fields *fields, const options *o)
{
    if (o->tools_file)
        TRY(read_tools(fields, o->tools_file));
    if (o->tool_choice)
        TRY(read_tool_choice(fields, o->tool_choice));
    if (o->one_call)
        chat_fields_add(fields, "parallel_tool_calls", "false");
    if (o->template_settings)
        chat_fields_add(fields, "chat_template_kwargs", o->template_settings);
    return SUCCESS;
}

void chat_fields_free(chat_fields *fields)
{
    free(fields->tools);
    free(fields->tool_choice);
}
