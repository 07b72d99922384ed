#include "completion/conversation.h"

#include "completion/plain_form.h"
#include "completion/probe.h"
#include "completion/thinking.h"

static lk_status encode(const lk_chat_input *chat, lk_conversation conversation,
                        const json_t *messages, lk_ids *prompt)
{
    lk_bytes text = {0};
    lk_status status = lk_json_write(messages, &text);
    conversation.messages = text.data;
    conversation.messages_size = text.size;
    if (status == LK_OK)
        status = lk_tokenizer_encode_conversation(chat->tokenizer, &conversation, &prompt->data,
                                                  &prompt->count);
    free(text.data);
    return status;
}

static lk_status encode_plain(const lk_chat_input *chat, lk_conversation conversation,
                              lk_ids *prompt)
{
    const bool describes = conversation.tools;
    bool shows_system = true;
    conversation.tools = NULL;
    conversation.tools_size = 0;
    if (describes)
        LK_TRY(lk_probe_system(chat->tokenizer, &conversation, &shows_system));

    json_t *flat;
    lk_status status = lk_plain_form_write(chat->messages, describes ? chat->tools : NULL,
                                           chat->schema, shows_system, &flat);
    if (status == LK_OK)
        status = encode(chat, conversation, flat, prompt);
    json_decref(flat);
    return status;
}

/* A template may refuse what the API allows: Hermes's a tool without a description, and Llama 3's
 * two calls in one message. The plain form holds those too. */
static lk_status encode_with_tools(const lk_chat_input *chat, const lk_conversation *conversation,
                                   lk_ids *prompt, lk_call_form *form)
{
    LK_TRY(lk_probe_call_form(chat->tokenizer, conversation, form));
    if (form->is_native) {
        const lk_status status = encode(chat, *conversation, chat->messages->list, prompt);
        if (status != LK_ERR_ARGUMENT)
            return status;
        *form = LK_PLAIN_CALL_FORM;
    }
    return encode_plain(chat, *conversation, prompt);
}

lk_status lk_chat_input_encode(const lk_chat_input *chat, lk_ids *prompt, lk_reply_format *reply)
{
    lk_conversation conversation = LK_CONVERSATION_INIT;
    conversation.variables = chat->variables.data;
    conversation.variables_size = chat->variables.size;
    conversation.date = chat->date;
    if (reply->tool_count) { /* a model that may call none is not told of them */
        conversation.tools = chat->tools_json.data;
        conversation.tools_size = chat->tools_json.size;
    }
    if (chat->tools->count || chat->messages->uses_tools)
        LK_TRY(encode_with_tools(chat, &conversation, prompt, &reply->form));
    else
        LK_TRY(encode(chat, conversation, chat->messages->list, prompt));
    reply->calls_once |= !reply->form.is_parallel;
    return lk_learn_thinking(chat->tokenizer, &conversation, prompt, reply);
}
