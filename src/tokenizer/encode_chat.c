/* Conversations as ids. Control tokens are looked for only in the template's own part of the
 * prompt, and what lies between them is encoded with all control tokens barred. */
#include "tokenizer/encode.h"

typedef struct chat_encoder {
    lk_encoder encoder;
    const char *foreign; /* for each byte of the prompt */
} chat_encoder;

/* The longest control token at `start` that has no foreign byte, or -1. */
static int32_t match_control(const chat_encoder *chat, lk_span text, size_t start, size_t *end)
{
    const lk_tokenizer *tokenizer = chat->encoder.tokenizer;
    int32_t id = -1;
    lk_prefixes token = {.text = lk_span_from(text, start)};
    while (lk_trie_next(&tokenizer->tag_names, &token) &&
           !memchr(chat->foreign + start, 1, token.size)) {
        if (tokenizer->vocab.flags[token.id] & LK_TOKEN_CONTROL) {
            id = token.id;
            *end = start + token.size;
        }
    }
    return id;
}

static int32_t find_control(const lk_encoder *encoder, lk_span text, size_t *start, size_t *end)
{
    const chat_encoder *chat = (const chat_encoder *)encoder;
    for (const char *own; (own = memchr(chat->foreign + *start, 0, text.size - *start)); ++*start) {
        *start = (size_t)(own - chat->foreign);
        const int32_t id = match_control(chat, text, *start, end);
        if (id >= 0)
            return id;
    }
    return -1;
}

/* Frees the prompt, of which `status` tells whether it was rendered. */
static lk_status encode_prompt(const lk_tokenizer *tokenizer, lk_status status,
                               lk_chat_prompt *prompt, int32_t **ids, size_t *count)
{
    chat_encoder chat = {{.tokenizer = tokenizer, .barred = LK_TOKEN_CONTROL}, prompt->foreign};
    if (status == LK_OK)
        status = lk_encoder_add_around(&chat.encoder, find_control, prompt->text, lk_encoder_add);
    lk_chat_prompt_free(prompt);
    return lk_encoder_finish(&chat.encoder, status, ids, count);
}

static lk_status render(const lk_tokenizer *tokenizer, const lk_conversation *conversation,
                        lk_chat_prompt *prompt)
{
    LK_TRY(LK_NEED(tokenizer));
    LK_TRY(LK_NEED(conversation));
    lk_conversation own = LK_CONVERSATION_INIT;
    LK_TRY(lk_adopt(&own, conversation, "lk_conversation"));
    return lk_chat_render(&tokenizer->chat, &own, prompt);
}

lk_status lk_tokenizer_encode_conversation(const lk_tokenizer *tokenizer,
                                           const lk_conversation *conversation, int32_t **ids,
                                           size_t *count)
{
    LK_TRY(LK_CLEAR(ids));
    LK_TRY(LK_NEED(count));
    lk_chat_prompt prompt = {0};
    const lk_status status = render(tokenizer, conversation, &prompt);
    return encode_prompt(tokenizer, status, &prompt, ids, count);
}

lk_status lk_tokenizer_render_conversation(const lk_tokenizer *tokenizer,
                                           const lk_conversation *conversation, char **text,
                                           size_t *size)
{
    LK_TRY(LK_CLEAR(text));
    LK_TRY(LK_NEED(size));
    lk_chat_prompt prompt = {0};
    lk_bytes copy = {0};
    lk_status status = render(tokenizer, conversation, &prompt);
    if (status == LK_OK)
        status = lk_bytes_add(&copy, prompt.text);
    lk_chat_prompt_free(&prompt);
    *text = copy.data;
    *size = copy.size;
    return status;
}

static lk_status render_messages(const lk_tokenizer *tokenizer, const lk_message *messages,
                                 size_t count, const lk_chat_params *params, lk_chat_prompt *prompt)
{
    LK_TRY(LK_NEED(tokenizer));
    lk_chat_params own = LK_CHAT_PARAMS_INIT;
    LK_TRY(lk_adopt(&own, params, "lk_chat_params"));
    if (!messages)
        count = 0;
    for (size_t i = 0; i < count; i++) {
        const char *role = messages[i].role ? messages[i].role : "";
        if (strcmp(role, "user") != 0 && strcmp(role, "system") != 0 &&
            strcmp(role, "assistant") != 0)
            return lk_fail(LK_ERR_ARGUMENT,
                           "message %zu has the role \"%.60s\"; expected system, user or assistant",
                           i, role);
        lk_span text;
        LK_TRY(lk_text_check(messages[i].text, messages[i].text_size, "a message's text", &text));
    }
    return lk_chat_render_messages(&tokenizer->chat, messages, count, own.date, true, prompt);
}

lk_status lk_tokenizer_encode_chat_with(const lk_tokenizer *tokenizer, const lk_message *messages,
                                        size_t message_count, const lk_chat_params *params,
                                        int32_t **ids, size_t *count)
{
    LK_TRY(LK_CLEAR(ids));
    LK_TRY(LK_NEED(count));
    lk_chat_prompt prompt = {0};
    const lk_status status = render_messages(tokenizer, messages, message_count, params, &prompt);
    return encode_prompt(tokenizer, status, &prompt, ids, count);
}

lk_status lk_tokenizer_encode_chat(const lk_tokenizer *tokenizer, const lk_message *messages,
                                   size_t message_count, int32_t **ids, size_t *count)
{
    return lk_tokenizer_encode_chat_with(tokenizer, messages, message_count, NULL, ids, count);
}

int lk_tokenizer_chat_uses_today(const lk_tokenizer *tokenizer)
{
    return lk_chat_uses_today(&tokenizer->chat);
}

int32_t lk_tokenizer_turn_end(const lk_tokenizer *tokenizer)
{
    return tokenizer->turn_end;
}
