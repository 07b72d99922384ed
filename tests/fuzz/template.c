/* A chat template, and after a NUL each its messages, tools and variables. */
#include "support.h"

#include "chat/chat.h"

#define MARK '`'

/* By the character itself, or by an escape in hexadecimal or octal. */
static bool may_spell_mark(lk_span source)
{
    return memchr(source.data, MARK, source.size) || lk_span_has(source, LK_SPAN("60")) ||
           lk_span_has(source, LK_SPAN("140"));
}

static void try_conversation(const lk_chat *chat, lk_span source, const lk_conversation *given)
{
    lk_chat_prompt prompt = {0};
    const lk_status status = lk_chat_render(chat, given, &prompt);
    if (succeeds(status)) {
        REQUIRE(is_utf8(prompt.text.data, prompt.text.size));
        REQUIRE(prompt.run.depth == 0);
        const bool is_foreign = !may_spell_mark(source);
        for (size_t i = 0; i < prompt.text.size && is_foreign; i++)
            REQUIRE(prompt.text.data[i] != MARK || prompt.foreign[i] == 1);
    }
    lk_chat_prompt_free(&prompt);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const char usual[] = "[{\"role\": \"user\", \"content\": \" a`\\u00e9`B \\n`\"}]";
    lk_text input = {(const char *)data, size};
    const lk_text text = take_text(&input), messages = take_text(&input), tools = take_text(&input),
                  variables = take_text(&input);
    const lk_chat_spec spec = {.plain = {text.data, text.size}};
    if (!is_utf8(text.data, text.size))
        return 0;
    const lk_conversation given = {.size = sizeof given,
                                   .messages = messages.size ? messages.data : usual,
                                   .messages_size = messages.size ? messages.size : strlen(usual),
                                   .tools = tools.size ? tools.data : NULL,
                                   .tools_size = tools.size,
                                   .variables = variables.size ? variables.data : NULL,
                                   .variables_size = variables.size,
                                   .date = "2025-03-07",
                                   .flags = size & LK_CHAT_GENERATION_PROMPT};
    lk_chat chat = {0};
    REQUIRE(lk_chat_init(&chat, &spec) == LK_OK);
    try_conversation(&chat, spec.plain, &given);
    lk_chat_free(&chat);
    return 0;
}
