/* Gives a template the variables that transformers' apply_chat_template() does. */
#include "chat/chat.h"

#include "chat/date.h"
#include "chat/jinja/text.h"
#include "chat/json_values.h"

#include <stdio.h>

#define MAX_CONVERSATION_SIZE ((size_t)64 << 20)

static lk_status compile(lk_chat_template *template, lk_span source)
{
    const lk_status status = source.size ? lk_jinja_compile(&template->compiled, source) : LK_OK;
    if (status == LK_ERR_MEMORY)
        return status;
    if (status != LK_OK || !source.size)
        snprintf(template->refusal, sizeof template->refusal, "%s",
                 source.size ? lk_last_error()
                             : "the model has no chat template; give it plain text");
    return LK_OK;
}

lk_status lk_chat_init(lk_chat *chat, const lk_chat_spec *spec)
{
    for (size_t i = 0; i < spec->tokens.count; i++)
        LK_TRY(lk_strings_add(&chat->tokens, lk_strings_at(&spec->tokens, i)));
    chat->has_tool_use = spec->tool_use.size != 0;
    LK_TRY(compile(&chat->plain, spec->plain));
    return compile(&chat->tool_use, spec->tool_use);
}

void lk_chat_free(lk_chat *chat)
{
    lk_jinja_template_free(&chat->plain.compiled);
    lk_jinja_template_free(&chat->tool_use.compiled);
    lk_strings_free(&chat->tokens);
}

static bool reads_clock(const lk_chat_template *template)
{
    return !template->refusal[0] && lk_jinja_reads(&template->compiled, LK_SPAN("strftime_now"));
}

bool lk_chat_uses_today(const lk_chat *chat)
{
    return reads_clock(&chat->plain) || reads_clock(&chat->tool_use);
}

/* A conversation as a template's values. */
typedef struct inputs {
    lk_jinja_value messages, tools, variables; /* the last is a dict; tools may be none */
    const char *date;
    bool generation_prompt;
} inputs;

/* Some templates make a control token of the role, as in '<|' + role + '|>'. These roles may take
 * part in one, so they count as the template's own text. */
static lk_jinja_value trust_role(lk_jinja_value role)
{
    static const char *const roles[] = {"user", "assistant", "system", "developer", "tool"};
    for (size_t i = 0; i < LK_COUNT(roles) && role.type == JINJA_STRING; i++)
        if (lk_span_equals(lk_jinja_span(role), lk_span_of(roles[i])))
            role.foreign = false;
    return role;
}

static lk_status trust_roles(lk_jinja_run *run, lk_jinja_value messages)
{
    for (size_t i = 0; i < messages.size; i++) {
        lk_jinja_dict *message = messages.items[i].dict;
        lk_jinja_value role;
        LK_TRY(lk_jinja_dict_get(run, message, JINJA_TEXT("role"), &role));
        if (role.type != JINJA_STRING)
            return lk_fail(LK_ERR_ARGUMENT, "message %zu has no role", i);
        LK_TRY(lk_jinja_dict_set(run, message, JINJA_TEXT("role"), trust_role(role)));
    }
    return LK_OK;
}

static lk_status set_unless_given(lk_jinja_run *run, lk_jinja_dict *variables, lk_jinja_value name,
                                  lk_jinja_value value)
{
    lk_jinja_value given;
    LK_TRY(lk_jinja_dict_get(run, variables, name, &given));
    return given.type == JINJA_ABSENT ? lk_jinja_dict_set(run, variables, name, value) : LK_OK;
}

static lk_status set_reserved(lk_jinja_run *run, lk_jinja_dict *variables, lk_jinja_value name,
                              lk_jinja_value value)
{
    const size_t count = variables->keys.size;
    LK_TRY(lk_jinja_dict_set(run, variables, name, value));
    if (variables->keys.size == count)
        return lk_fail(LK_ERR_ARGUMENT, "the template's variables may not include %.*s",
                       LK_QUOTE(lk_jinja_span(name)));
    return LK_OK;
}

/* Llama 3.1 and 3.3 read no clock, but have a fixed date unless they are given date_string. */
static lk_status set_date(lk_jinja_run *run, const lk_chat_template *template, const inputs *in)
{
    const bool has_clock = reads_clock(template);
    if (in->date || has_clock)
        LK_TRY(lk_date_read(in->date, &run->now));
    if (!in->date || has_clock)
        return LK_OK;
    lk_jinja_value spelled;
    LK_TRY(lk_jinja_format_time(run, JINJA_TEXT("%d %b %Y"), &spelled));
    return set_unless_given(run, in->variables.dict, JINJA_TEXT("date_string"), spelled);
}

static lk_status render(const lk_chat *chat, const inputs *in, lk_chat_prompt *prompt)
{
    const lk_chat_template *template =
        chat->has_tool_use && in->tools.type != JINJA_NONE ? &chat->tool_use : &chat->plain;
    if (template->refusal[0])
        return lk_fail(LK_ERR_UNSUPPORTED, "%s", template->refusal);
    if (!in->messages.size)
        return lk_fail(LK_ERR_ARGUMENT, "a conversation needs at least one message");
    lk_jinja_run *run = &prompt->run;
    lk_jinja_dict *variables = in->variables.dict;
    LK_TRY(trust_roles(run, in->messages));
    LK_TRY(set_reserved(run, variables, JINJA_TEXT("messages"), in->messages));
    LK_TRY(set_reserved(run, variables, JINJA_TEXT("tools"), in->tools));
    LK_TRY(set_reserved(run, variables, JINJA_TEXT("add_generation_prompt"),
                        lk_jinja_boolean(in->generation_prompt)));
    LK_TRY(set_unless_given(run, variables, JINJA_TEXT("documents"), lk_jinja_of(JINJA_NONE)));
    for (size_t i = 0; i < chat->tokens.count; i += 2)
        LK_TRY(set_unless_given(run, variables,
                                lk_jinja_string(lk_strings_at(&chat->tokens, i), false),
                                lk_jinja_string(lk_strings_at(&chat->tokens, i + 1), false)));
    LK_TRY(set_date(run, template, in));

    lk_jinja_value text;
    LK_TRY(lk_jinja_render(run, &template->compiled, variables, &text));
    prompt->text = lk_jinja_span(text);
    prompt->foreign = text.data + text.buffer->capacity;
    return LK_OK;
}

static lk_status start_run(size_t size, lk_chat_prompt *prompt)
{
    if (size > MAX_CONVERSATION_SIZE)
        return lk_fail(LK_ERR_LIMIT, "the conversation has %zu bytes; the limit is %zu MiB", size,
                       MAX_CONVERSATION_SIZE >> 20);
    prompt->run = lk_jinja_run_start(size);
    return LK_OK;
}

static lk_status read_objects(lk_jinja_run *run, lk_span text, const char *name,
                              lk_jinja_value *list)
{
    LK_TRY(lk_chat_read_json(run, text, name, list));
    bool fits = list->type == JINJA_LIST;
    for (size_t i = 0; fits && i < list->size; i++)
        fits = list->items[i].type == JINJA_DICT;
    return fits ? LK_OK : lk_fail(LK_ERR_ARGUMENT, "%s must be a list of objects", name);
}

lk_status lk_chat_render(const lk_chat *chat, const lk_conversation *conversation,
                         lk_chat_prompt *prompt)
{
    const lk_span messages = {conversation->messages, conversation->messages_size},
                  tools = {conversation->tools, conversation->tools_size},
                  variables = {conversation->variables, conversation->variables_size};
    if (conversation->flags & ~(uint64_t)LK_CHAT_GENERATION_PROMPT)
        return lk_fail(LK_ERR_ARGUMENT, "flags is 0x%llx; expected LK_CHAT_ bits",
                       (unsigned long long)conversation->flags);
    LK_TRY(LK_NEED(conversation->messages));
    if ((!tools.data && tools.size) || (!variables.data && variables.size))
        return lk_fail(LK_ERR_ARGUMENT, "tools or variables is NULL, but has a size");
    LK_TRY(start_run(lk_add(messages.size, lk_add(tools.size, variables.size)), prompt));

    lk_jinja_run *run = &prompt->run;
    inputs in = {.tools = lk_jinja_of(JINJA_NONE),
                 .date = conversation->date,
                 .generation_prompt = conversation->flags & LK_CHAT_GENERATION_PROMPT};
    LK_TRY(read_objects(run, messages, "messages", &in.messages));
    if (tools.data)
        LK_TRY(read_objects(run, tools, "tools", &in.tools));
    LK_TRY(variables.data ? lk_chat_read_json(run, variables, "variables", &in.variables)
                          : lk_jinja_dict_create(run, JINJA_DICT, 0, &in.variables));
    if (in.variables.type != JINJA_DICT)
        return lk_fail(LK_ERR_ARGUMENT, "variables must be an object");
    return render(chat, &in, prompt);
}

lk_status lk_chat_render_messages(const lk_chat *chat, const lk_message *messages, size_t count,
                                  const char *date, bool generation_prompt, lk_chat_prompt *prompt)
{
    size_t size = lk_mul(count, sizeof "{'role':'user','content':''}"); /* as much as in JSON */
    for (size_t i = 0; i < count; i++)
        size = lk_add(size, messages[i].text_size);
    LK_TRY(start_run(size, prompt));

    lk_jinja_run *run = &prompt->run;
    inputs in = {lk_jinja_of(JINJA_LIST), lk_jinja_of(JINJA_NONE), {0}, date, generation_prompt};
    for (size_t i = 0; i < count; i++) {
        const lk_span text = {messages[i].text ? messages[i].text : "", messages[i].text_size};
        lk_jinja_value message;
        LK_TRY(lk_jinja_dict_create(run, JINJA_DICT, 2, &message));
        LK_TRY(lk_jinja_dict_set(run, message.dict, JINJA_TEXT("role"),
                                 lk_jinja_string(lk_span_of(messages[i].role), true)));
        LK_TRY(lk_jinja_dict_set(run, message.dict, JINJA_TEXT("content"),
                                 lk_jinja_string(text, true)));
        LK_TRY(lk_jinja_push(run, &in.messages, message));
    }
    LK_TRY(lk_jinja_dict_create(run, JINJA_DICT, 0, &in.variables));
    return render(chat, &in, prompt);
}

void lk_chat_prompt_free(lk_chat_prompt *prompt)
{
    lk_jinja_region_free(&prompt->run.region);
}
