/* A folder's chat templates, and the variables by which they name its special tokens. */
#include "tokenizer/json_reader.h"

#include "base/utf8.h"

/* Leaves the template empty if there is no such file. */
static lk_status read_file(const char *folder, const char *name, char **text, lk_span *template)
{
    const lk_status status = lk_text_load(folder, name, text, &template->size);
    *template = status == LK_OK ? (lk_span){*text, template->size} : LK_SPAN("");
    if (lk_utf8_valid_size(*template) < template->size)
        return lk_fail(LK_ERR_FORMAT, "%s/%s is not UTF-8", folder, name);
    return status == LK_ERR_NOT_FOUND ? LK_OK : status;
}

/* The configuration holds a template, or a list of named ones. */
static lk_span find_named(const json_t *given, const char *name)
{
    lk_span template = lk_json_text(given, name);
    for (size_t i = 0; i < json_array_size(given); i++)
        if (lk_json_is(json_array_get(given, i), "name", name))
            template = lk_json_text(json_array_get(given, i), "template");
    return template;
}

static lk_status name_tokens(lk_tokenizer_spec *spec, json_t *tokens, lk_span suffix)
{
    for (void *at = json_object_iter(tokens); at; at = json_object_iter_next(tokens, at)) {
        const lk_span key = {json_object_iter_key(at), json_object_iter_key_len(at)};
        if (lk_span_ends(key, suffix))
            LK_TRY(lk_spec_name_token(spec, key, lk_json_token_name(json_object_iter_value(at))));
    }
    return LK_OK;
}

/* As in transformers, any file of a template hides all templates of the configuration. */
lk_status lk_json_read_chat(lk_json_reader *reader, const char *folder)
{
    lk_chat_spec *chat = &reader->spec.chat;
    LK_TRY(read_file(folder, "chat_template.jinja", &reader->chat_template, &chat->plain));
    LK_TRY(read_file(folder, "additional_chat_templates/tool_use.jinja", &reader->tool_template,
                     &chat->tool_use));
    if (!reader->chat_template && !reader->tool_template) {
        const json_t *given = json_object_get(reader->config, "chat_template");
        chat->plain = json_is_string(given) ? lk_json_span(given) : find_named(given, "default");
        chat->tool_use = find_named(given, "tool_use");
    }
    LK_TRY(name_tokens(&reader->spec, json_object_get(reader->config, "extra_special_tokens"),
                       LK_SPAN("")));
    return name_tokens(&reader->spec, reader->config, LK_SPAN("_token"));
}
