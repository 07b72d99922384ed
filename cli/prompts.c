#include "prompts.h"

#include "file.h"
#include "json.h"

#include <string.h>

/* Returns a new zeroed prompt at the end, or NULL. */
static prompt *append(prompts *list)
{
    if (list->count == list->capacity) {
        const size_t capacity = 2 * list->capacity + 16;
        prompt *items = realloc(list->items, capacity * sizeof *items);
        if (!items)
            return NULL;
        list->items = items;
        list->capacity = capacity;
    }
    list->items[list->count] = (prompt){0};
    return &list->items[list->count++];
}

static outcome add_text(prompts *list, const char *text, size_t size, size_t line)
{
    prompt *item = append(list);
    if (!item || !(item->text = strndup(text, size)))
        return fail("out of memory");
    item->line = line;
    return SUCCESS;
}

static outcome add_id_lists(prompts *list, const id_lists *lists)
{
    for (size_t i = 0; i < lists->count; i++) {
        const id_list *given = &lists->items[i];
        prompt *item = append(list);
        if (!item || !(item->ids = calloc(given->count + 1, sizeof *item->ids)))
            return fail("out of memory");
        memcpy(item->ids, given->ids, given->count * sizeof *item->ids);
        item->count = given->count;
    }
    return SUCCESS;
}

/* Lines end with LF, CRLF or CR. Those that hold only white space are no prompts. */
static outcome add_lines(prompts *list, const char *text)
{
    for (size_t line = 1; *text; line++) {
        text += byte_order_mark_size(text); /* on any line, since files get concatenated */
        const size_t size = strcspn(text, "\r\n");
        if (strspn(text, " \t") < size)
            TRY(add_text(list, text, size, line));
        text += size;
        text += *text == '\r';
        text += *text == '\n';
    }
    return SUCCESS;
}

/* The same endings all become LF. */
static outcome add_whole(prompts *list, const char *text)
{
    text += byte_order_mark_size(text);
    TRY(add_text(list, text, strlen(text), 0));
    char *to = list->items[list->count - 1].text;
    for (; *text; text++)
        if (*text != '\r')
            *to++ = *text;
        else if (text[1] != '\n')
            *to++ = '\n';
    *to = '\0';
    return SUCCESS;
}

typedef outcome add_fn(prompts *list, const char *text);

static outcome read_file(prompts *list, const char *path, add_fn *add)
{
    char *text;
    const size_t before = list->count;
    outcome result = file_read(path, &text);
    if (result == SUCCESS && *text)
        result = add(list, text);
    free(text);
    if (result == SUCCESS && list->count == before)
        return fail("%s holds no %s", file_name(path), add == add_lines ? "prompts" : "text");
    return result;
}

static outcome add_arguments(prompts *list, const text_list *texts, const id_lists *ids)
{
    for (size_t i = 0; i < texts->count; i++) {
        const char *text = texts->items[i];
        TRY(is_standard_input(text) ? read_file(list, text, add_whole)
                                    : add_text(list, text, strlen(text), 0));
    }
    return add_id_lists(list, ids);
}

outcome prompts_read_shared(prompts *list, const options *o)
{
    prompts one = {0};
    const text_list texts = {(const char *[]){o->system}, o->system != NULL};
    const outcome result = add_arguments(&one, &texts, &(id_lists){0});
    list->system = one.count ? one.items->text : NULL;
    free(one.items);
    return result == SUCCESS ? chat_fields_read(&list->fields, o) : result;
}

outcome prompts_read(prompts *list, const options *o)
{
    TRY(add_arguments(list, &o->texts, &o->ids));
    if (!o->given_texts.count)
        TRY(prompts_read_shared(list, o));
    if (o->text_file || o->messages_file)
        return read_file(list, o->text_file ? o->text_file : o->messages_file, add_whole);
    return o->prompts_file ? read_file(list, o->prompts_file, add_lines) : SUCCESS;
}

outcome prompts_read_given(prompts *list, const options *o)
{
    TRY(add_arguments(list, &o->given_texts, &o->given_ids));
    return prompts_read_shared(list, o);
}

void prompts_free(prompts *list)
{
    for (size_t i = 0; i < list->count; i++) {
        free(list->items[i].text);
        free(list->items[i].ids);
        free(list->items[i].error);
    }
    free(list->items);
    free(list->system);
    chat_fields_free(&list->fields);
    lk_json_request_destroy(list->first_chat);
}

outcome prompts_reject(prompts *list, size_t index, const char *why)
{
    prompt *item = &list->items[index];
    if (item->error)
        return SUCCESS;
    if (!(item->error = strdup(why)))
        return fail("out of memory");
    list->failed++;
    if (item->line)
        complain("prompt %zu (line %zu): %s", index, item->line, why);
    else if (list->count > 1)
        complain("prompt %zu: %s", index, why);
    else
        complain("%s", why);
    return SUCCESS;
}

lk_json_request_params prompts_defaults(const prompts *list, const options *o)
{
    lk_json_request_params defaults = LK_JSON_REQUEST_PARAMS_INIT;
    defaults.system = list->system;
    defaults.date = o->date;
    defaults.flags = o->chat ? LK_COMPLETE_CHAT : 0;
    defaults.fields = list->fields.items;
    defaults.field_count = list->fields.count;
    return defaults;
}

/* The day is read once, so that all chats of a run have the one that is reported. */
static lk_status parse(prompts *list, lk_json_request_params defaults,
                       const lk_tokenizer *tokenizer, const char *json, lk_json_request **request)
{
    defaults.date = list->date ? list->date : defaults.date;
    const lk_status status =
        lk_json_request_parse((lk_text){json, strlen(json)}, tokenizer, &defaults, request);
    if (status == LK_OK && (*request)->date)
        list->date = memcpy(list->day, (*request)->date, LK_DATE_SIZE);
    return status;
}

lk_status prompts_parse_chat(prompts *list, const options *o, const lk_tokenizer *tokenizer,
                             const char *json, lk_json_request **request)
{
    lk_json_request_params defaults = prompts_defaults(list, o);
    defaults.options = o->generation;
    if (json[strspn(json, " \t\n")] == '{')
        return parse(list, defaults, tokenizer, json, request);
    chat_fields fields = list->fields;
    chat_fields_add(&fields, "messages", json);
    defaults.fields = fields.items;
    defaults.field_count = fields.count;
    return parse(list, defaults, tokenizer, "{}", request);
}

static lk_status refuse(lk_status status, const char *why)
{
    lk_set_error("%s", why);
    return status;
}

static lk_status parse_question(prompts *list, const options *o, const lk_tokenizer *tokenizer,
                                const char *text, lk_json_request **request)
{
    if (!is_utf8(text))
        return refuse(LK_ERR_ARGUMENT, "a message's text is not valid UTF-8");
    char *json = NULL;
    size_t size;
    FILE *out = open_memstream(&json, &size);
    if (out) {
        fputs("{\"prompt\":", out);
        print_json_string(out, text, strlen(text));
        fputc('}', out);
    }
    const lk_status status = out && fclose(out) == 0 && json
                                 ? parse(list, prompts_defaults(list, o), tokenizer, json, request)
                                 : refuse(LK_ERR_MEMORY, "out of memory");
    free(json);
    return status;
}

static lk_status take_ids(const prompts *list, const lk_json_request *request, prompt *item)
{
    if (list->first_chat && request->thinking != list->first_chat->thinking)
        return refuse(LK_ERR_ARGUMENT, "the chat template opens or closes its thinking, unlike the "
                                       "first prompt's; give such prompts with --requests");
    if (!(item->ids = calloc(request->prompt->count + 1, sizeof *item->ids)))
        return refuse(LK_ERR_MEMORY, "out of memory");
    for (; item->count < request->prompt->count; item->count++)
        item->ids[item->count] = request->prompt->ids[item->count];
    return LK_OK;
}

lk_status prompt_encode(prompts *list, prompt *item, const options *o,
                        const lk_tokenizer *tokenizer)
{
    if (!o->chat)
        return lk_tokenizer_encode(tokenizer, item->text, strlen(item->text),
                                   o->no_special ? LK_ENCODE_PARSE_SPECIAL : LK_ENCODE_DEFAULT,
                                   &item->ids, &item->count);
    lk_json_request *request = NULL;
    lk_status status = (o->messages_file ? prompts_parse_chat : parse_question)(
        list, o, tokenizer, item->text, &request);
    if (status == LK_OK)
        status = take_ids(list, request, item);
    if (status == LK_OK && !list->first_chat)
        list->first_chat = request;
    else
        lk_json_request_destroy(request);
    return status;
}

outcome prompts_encode(prompts *list, const options *o, const lk_tokenizer *tokenizer)
{
    for (size_t i = 0; i < list->count; i++) {
        prompt *item = &list->items[i];
        if (!item->text)
            continue;
        const lk_status status =
            interrupted() ? LK_ERR_CANCELLED : prompt_encode(list, item, o, tokenizer);
        if (status == LK_ERR_ARGUMENT || status == LK_ERR_LIMIT)
            TRY(prompts_reject(list, i, lk_last_error()));
        else
            TRY(check(status));
    }
    return list->failed < list->count ? SUCCESS : FAILURE;
}
