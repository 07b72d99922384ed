/* From a JSON object to a prompt's ids and its options. */
#include "completion/conversation.h"

typedef struct request {
    lk_json_request shown;
    lk_prompt prompt;
    lk_ids ids;
    lk_options *options;
    lk_completer_params params;
    lk_tool_list tools;
    lk_reply_format reply;
    char *id;
    char date[LK_DATE_SIZE];
} request;

/* The fields that are no options. Those from MESSAGES on belong to a chat, and may have defaults.
 */
enum {
    PROMPT,
    IDS,
    CHAT,
    DATE,
    ID,
    SYSTEM,
    MESSAGES,
    TOOLS,
    TOOL_CHOICE,
    PARALLEL,
    VARIABLES,
    FIELD_COUNT
};
static const char *const field_names[FIELD_COUNT] = {"prompt",
                                                     "ids",
                                                     "chat",
                                                     "date",
                                                     "id",
                                                     "system",
                                                     "messages",
                                                     "tools",
                                                     "tool_choice",
                                                     "parallel_tool_calls",
                                                     "chat_template_kwargs"};

typedef struct reader {
    request *request;
    const lk_tokenizer *tokenizer;
    lk_json_request_params defaults;
    lk_json_field fields[FIELD_COUNT]; /* `value` is NULL if one is missing or null */
    lk_messages messages;
} reader;

static lk_status read_field(reader *r, const char *name, const json_t *text)
{
    lk_json_field f = {name, {json_string_value(text), json_string_length(text)}, NULL};
    LK_TRY(lk_json_parse(f.text.data, f.text.size, LK_REQUEST_JSON_FLAGS | JSON_DECODE_ANY,
                         &f.value, NULL));
    if (json_is_null(f.value))
        return LK_OK;
    for (size_t i = 0; i < FIELD_COUNT; i++) {
        if (strcmp(name, field_names[i]) == 0) {
            r->fields[i] = f;
            return LK_OK;
        }
    }
    const lk_status status = lk_options_set_json(r->request->options, &f);
    json_decref(f.value);
    return status;
}

/* The defaults do not apply to a request that is plainly no chat. */
static lk_status read_default(reader *r, const lk_json_member *given)
{
    size_t i = MESSAGES;
    while (i < FIELD_COUNT && (!given->name || strcmp(given->name, field_names[i]) != 0))
        i++;
    if (i == FIELD_COUNT || !given->json.data)
        return lk_fail(LK_ERR_ARGUMENT, "fields has one that cannot have a default, or no value");
    lk_json_field *f = &r->fields[i];
    if (f->value || r->fields[IDS].value || json_is_false(r->fields[CHAT].value))
        return LK_OK;
    json_error_t error;
    *f = (lk_json_field){given->name, {given->json.data, given->json.size}, NULL};
    const lk_status status = lk_json_parse(
        f->text.data, f->text.size, LK_REQUEST_JSON_FLAGS | JSON_DECODE_ANY, &f->value, &error);
    return status == LK_ERR_FORMAT ? lk_fail(status, "%s, line %d: %s, in column %d", f->name,
                                             error.line, error.text, error.column)
                                   : status;
}

/* The first field that only a chat can have, or NULL. */
static const char *chat_field(const reader *r)
{
    for (size_t i = SYSTEM; i < FIELD_COUNT; i++)
        if (r->fields[i].value)
            return field_names[i];
    return NULL;
}

/* It is read first, so that a faulty request has it too. NaN and Infinity are no JSON. */
static lk_status read_id(request *q, const json_t *text)
{
    const char *id = json_string_value(text);
    if (!id || strcmp(id, "null") == 0)
        return LK_OK;
    if (*id != '"' && !strchr("0123456789", id[*id == '-']))
        return lk_fail(LK_ERR_ARGUMENT, "id is %.60s; expected a string or a number", id);
    q->shown.id = q->id = strdup(id);
    return lk_allocated(q->id != NULL);
}

static lk_status check_fields(const reader *r)
{
    const lk_json_field *f = r->fields;
    const int sources = !!f[PROMPT].value + !!f[MESSAGES].value + !!f[IDS].value;
    if (sources != 1)
        return lk_fail(LK_ERR_ARGUMENT, "a request needs %s of these: prompt, messages or ids",
                       sources ? "just one" : "one");
    static const int strings[] = {PROMPT, SYSTEM, DATE};
    for (const int *i = strings; i < strings + LK_COUNT(strings); i++)
        if (f[*i].value && !json_is_string(f[*i].value))
            return lk_json_field_refuse(&f[*i], "a string");
    if (f[DATE].value && json_string_length(f[DATE].value) != LK_DATE_SIZE - 1)
        return lk_json_field_refuse(&f[DATE], "a day as YYYY-MM-DD");
    if (f[CHAT].value && !json_is_boolean(f[CHAT].value))
        return lk_json_field_refuse(&f[CHAT], "true or false");
    if (f[IDS].value && (json_is_true(f[CHAT].value) || f[SYSTEM].value))
        return lk_fail(LK_ERR_ARGUMENT, "chat and system apply to text, not to ids");
    if (chat_field(r) && (f[IDS].value || json_is_false(f[CHAT].value)))
        return lk_fail(LK_ERR_ARGUMENT, "%s needs a chat, but %s", chat_field(r),
                       f[IDS].value ? "the request has ids" : "chat is false");
    if (f[VARIABLES].value && !json_is_object(f[VARIABLES].value))
        return lk_json_field_refuse(&f[VARIABLES], "an object");
    if (!f[IDS].value && !r->tokenizer)
        return lk_fail(LK_ERR_ARGUMENT, "there is no tokenizer, so a request needs ids");
    return LK_OK;
}

static bool is_chat(const reader *r)
{
    const lk_json_field *f = r->fields;
    if (f[IDS].value || f[CHAT].value)
        return json_is_true(f[CHAT].value);
    return chat_field(r) || r->defaults.system || r->defaults.flags & LK_COMPLETE_CHAT;
}

static lk_status read_messages(const reader *r, lk_messages *messages)
{
    const lk_text text = lk_json_text(r->fields[PROMPT].value);
    LK_TRY(text.data ? lk_messages_prepend(messages, "user", (lk_span){text.data, text.size})
                     : lk_messages_read(&r->fields[MESSAGES], messages));
    const lk_text system = lk_json_text(r->fields[SYSTEM].value);
    if (lk_messages_have_system(messages))
        return system.data
                   ? lk_fail(LK_ERR_ARGUMENT, "system is given twice: as a field, and as a message")
                   : LK_OK;
    if (system.data)
        return lk_messages_prepend(messages, "system", (lk_span){system.data, system.size});
    return r->defaults.system
               ? lk_messages_prepend(messages, "system", lk_span_of(r->defaults.system))
               : LK_OK;
}

static lk_status choose_date(const reader *r, const char **date)
{
    *date = r->fields[DATE].value ? json_string_value(r->fields[DATE].value) : r->defaults.date;
    if (*date || !lk_tokenizer_chat_uses_today(r->tokenizer))
        return LK_OK;
    *date = r->request->date;
    return lk_date_today(r->request->date);
}

static lk_status encode_chat(reader *r)
{
    request *q = r->request;
    const lk_json_field *f = r->fields;
    LK_TRY(read_messages(r, &r->messages));
    LK_TRY(lk_tools_read(&f[TOOLS], &q->tools));
    LK_TRY(lk_tools_choose(&q->tools, &f[TOOL_CHOICE], &f[PARALLEL], &q->reply));
    const char *date;
    LK_TRY(choose_date(r, &date));
    const lk_text *schema = lk_options_get(q->options, "json_schema", NULL);
    const lk_chat_input chat = {.tokenizer = r->tokenizer,
                                .messages = &r->messages,
                                .tools = &q->tools,
                                .tools_json = f[TOOLS].text,
                                .variables = f[VARIABLES].text,
                                .schema = {schema ? schema->data : NULL, schema ? schema->size : 0},
                                .date = date};
    LK_TRY(lk_chat_input_encode(&chat, &q->ids, &q->reply));
    q->shown.date = date ? memmove(q->date, date, LK_DATE_SIZE) : NULL;
    q->shown.flags = q->params.flags = LK_COMPLETE_CHAT;
    q->shown.thinking = q->reply.thinking;
    q->params.reply = &q->reply;
    return LK_OK;
}

static lk_status encode(reader *r)
{
    lk_ids *ids = &r->request->ids;
    const lk_text text = lk_json_text(r->fields[PROMPT].value);
    if (is_chat(r))
        return encode_chat(r);
    if (r->fields[DATE].value)
        return lk_fail(LK_ERR_ARGUMENT, "date applies to a chat");
    if (text.data)
        return lk_tokenizer_encode(r->tokenizer, text.data, text.size, LK_ENCODE_DEFAULT,
                                   &ids->data, &ids->count);
    return json_array_size(r->fields[IDS].value)
               ? lk_json_field_ids(&r->fields[IDS], ids)
               : lk_json_field_refuse(&r->fields[IDS], "a list of at least one token id");
}

/* The object's values are the texts of its fields. */
static lk_status read_request(reader *r, json_t *object)
{
    request *q = r->request;
    LK_TRY(read_id(q, json_object_get(object, field_names[ID])));
    LK_TRY(lk_options_create(LK_STYLE_SNAKE, &q->options));
    const char *name;
    json_t *text;
    json_object_foreach (object, name, text)
        LK_TRY(read_field(r, name, text));
    for (size_t i = 0; i < r->defaults.field_count; i++)
        LK_TRY(read_default(r, &r->defaults.fields[i]));
    LK_TRY(check_fields(r));
    if (r->defaults.options)
        lk_options_inherit(q->options, r->defaults.options);
    LK_TRY(lk_options_check(q->options, 1));
    q->params = (lk_completer_params)LK_COMPLETER_PARAMS_INIT;
    LK_TRY(encode(r));
    q->prompt = (lk_prompt)LK_PROMPT_INIT;
    q->prompt.ids = q->ids.data;
    q->prompt.count = q->ids.count;
    q->shown.prompt = &q->prompt;
    q->shown.options = q->params.options = q->options;
    q->shown.params = &q->params;
    return LK_OK;
}

static lk_status parse_object(lk_text json, json_t **object)
{
    json_error_t error;
    LK_TRY(LK_NEED(json.data));
    if (json.size > LK_MAX_REQUEST_BYTES)
        return lk_fail(LK_ERR_LIMIT, "a request may have at most %d MiB",
                       LK_MAX_REQUEST_BYTES >> 20);
    const size_t flags = LK_REQUEST_JSON_FLAGS | JSON_DECODE_ANY | LK_JSON_MEMBER_TEXTS;
    const lk_status status = lk_json_parse(json.data, json.size, flags, object, &error);
    if (status == LK_ERR_FORMAT)
        return lk_fail(status, "invalid JSON at byte %d: %s", error.position + 1, error.text);
    if (status != LK_OK || json_is_object(*object))
        return status;
    json_decref(*object);
    return lk_fail(LK_ERR_FORMAT, "expected a JSON object, such as {\"prompt\": \"Hello\"}");
}

lk_status lk_json_request_parse(lk_text json, const lk_tokenizer *tokenizer,
                                const lk_json_request_params *params, lk_json_request **out)
{
    reader r = {.tokenizer = tokenizer, .defaults = LK_JSON_REQUEST_PARAMS_INIT};
    json_t *object;
    LK_TRY(LK_CLEAR(out));
    LK_TRY(lk_adopt(&r.defaults, params, "lk_json_request_params"));
    if (r.defaults.flags & ~(uint64_t)LK_COMPLETE_CHAT)
        return lk_fail(LK_ERR_ARGUMENT, "flags has bits that this version does not know");
    if (r.defaults.field_count)
        LK_TRY(LK_NEED(r.defaults.fields));
    LK_TRY(parse_object(json, &object));
    r.request = lk_alloc(1, sizeof *r.request);
    const lk_status status = r.request ? read_request(&r, object) : LK_ERR_MEMORY;
    for (size_t i = 0; i < FIELD_COUNT; i++)
        json_decref(r.fields[i].value);
    json_decref(r.messages.list);
    json_decref(object);
    *out = (lk_json_request *)r.request;
    return status;
}

void lk_json_request_destroy(lk_json_request *shown)
{
    request *q = (request *)shown;
    if (!q)
        return;
    lk_options_destroy(q->options);
    lk_tools_free(&q->tools);
    free(q->ids.data);
    free(q->id);
    free(q);
}
