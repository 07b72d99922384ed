/* From a JSON object to a prompt's ids and its options. */
#include "completion/messages.h"

#include <logitkit/json_request.h>

typedef struct request {
    lk_json_request shown;
    lk_prompt prompt;
    lk_ids ids;
    lk_options *options;
    char *id;
    char date[LK_DATE_SIZE];
} request;

/* The fields that are no options. */
enum { PROMPT, MESSAGES, IDS, CHAT, SYSTEM, DATE, ID, FIELD_COUNT };
static const char *const field_names[FIELD_COUNT] = {"prompt", "messages", "ids", "chat",
                                                     "system", "date",     "id"};

typedef struct reader {
    request *request;
    const lk_tokenizer *tokenizer;
    lk_json_request_params defaults;
    lk_json_field fields[FIELD_COUNT]; /* `value` is NULL if one is missing or null */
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
    if (json_is_false(f[CHAT].value) && (f[MESSAGES].value || f[SYSTEM].value))
        return lk_fail(LK_ERR_ARGUMENT, "%s needs a chat, but chat is false",
                       f[SYSTEM].value ? "system" : "messages");
    if (!f[IDS].value && !r->tokenizer)
        return lk_fail(LK_ERR_ARGUMENT, "there is no tokenizer, so a request needs ids");
    return LK_OK;
}

static bool is_chat(const reader *r)
{
    const lk_json_field *f = r->fields;
    if (f[IDS].value || f[CHAT].value)
        return json_is_true(f[CHAT].value);
    return f[MESSAGES].value || f[SYSTEM].value || r->defaults.system ||
           r->defaults.flags & LK_COMPLETE_CHAT;
}

/* `messages` has room for a system message before it. */
static lk_status encode_chat(const reader *r, lk_message *messages, size_t count)
{
    request *q = r->request;
    lk_text system = lk_json_text(r->fields[SYSTEM].value);
    const bool has_system = strcmp(messages->role, "system") == 0;
    if (system.data && has_system)
        return lk_fail(LK_ERR_ARGUMENT, "system is given twice: as a field, and as a message");
    if (!system.data && !has_system && r->defaults.system)
        system = (lk_text){r->defaults.system, strlen(r->defaults.system)};
    if (system.data) {
        *--messages = (lk_message){"system", system.data, system.size};
        count++;
    }

    lk_chat_params params = LK_CHAT_PARAMS_INIT;
    params.date =
        r->fields[DATE].value ? json_string_value(r->fields[DATE].value) : r->defaults.date;
    if (!params.date && lk_tokenizer_chat_uses_today(r->tokenizer)) {
        LK_TRY(lk_date_today(q->date));
        params.date = q->date;
    }
    LK_TRY(lk_tokenizer_encode_chat_with(r->tokenizer, messages, count, &params, &q->ids.data,
                                         &q->ids.count));
    q->shown.date = params.date ? memmove(q->date, params.date, LK_DATE_SIZE) : NULL;
    q->shown.flags = LK_COMPLETE_CHAT;
    return LK_OK;
}

static lk_status encode(const reader *r)
{
    lk_ids *ids = &r->request->ids;
    const lk_text text = lk_json_text(r->fields[PROMPT].value);
    if (r->fields[MESSAGES].value) {
        lk_messages messages = {0};
        lk_status status = lk_messages_read(&r->fields[MESSAGES], &messages);
        if (status == LK_OK)
            status = encode_chat(r, messages.items, messages.count);
        lk_messages_free(&messages);
        return status;
    }
    if (is_chat(r)) {
        lk_message messages[] = {{0}, {"user", text.data, text.size}};
        return encode_chat(r, &messages[1], 1);
    }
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
    LK_TRY(check_fields(r));
    if (r->defaults.options)
        lk_options_inherit(q->options, r->defaults.options);
    LK_TRY(lk_options_check(q->options, 1));
    LK_TRY(encode(r));
    q->prompt = (lk_prompt)LK_PROMPT_INIT;
    q->prompt.ids = q->ids.data;
    q->prompt.count = q->ids.count;
    q->shown.prompt = &q->prompt;
    q->shown.options = q->options;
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
    LK_TRY(parse_object(json, &object));
    r.request = lk_alloc(1, sizeof *r.request);
    const lk_status status = r.request ? read_request(&r, object) : LK_ERR_MEMORY;
    for (size_t i = 0; i < FIELD_COUNT; i++)
        json_decref(r.fields[i].value);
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
    free(q->ids.data);
    free(q->id);
    free(q);
}
