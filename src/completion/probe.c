#include "completion/probe.h"

#include "completion/plain_form.h"

#define NAME "probe_name"
#define PURPOSE "probe_purpose"
#define RESULT "probe_result"
#define ARGUMENTS "{\"probe_key\":\"probe_value\"}"
#define THOUGHT "probe_thought"
#define ANSWER "probe_answer"

#define TOOLS                                                                                \
    "[{\"type\":\"function\",\"function\":{\"name\":\"" NAME "\",\"description\":\"" PURPOSE \
    "\",\"parameters\":{\"type\":\"object\",\"properties\":{\"probe_key\":{\"type\":"        \
    "\"string\",\"description\":\"A key\"}},\"required\":[\"probe_key\"]}}}]"
#define MESSAGE(role, content, rest) "{\"role\":\"" role "\",\"content\":\"" content "\"" rest "}"
#define QUESTION MESSAGE("user", "A question", "")
#define CALL(id)                                                                    \
    "{\"id\":\"" id "\",\"type\":\"function\",\"function\":{\"name\":\"" NAME "\"," \
    "\"arguments\":" ARGUMENTS "}}"
#define CALLS(list)                                                                      \
    "[" QUESTION "," MESSAGE("assistant", "", ",\"tool_calls\":[" list "]") "," MESSAGE( \
        "tool", RESULT, ",\"tool_call_id\":\"probe0001\"") "]"

/* What was rendered, without its white space, which no form depends on. It is empty if the template
 * refuses the conversation. */
typedef struct rendering {
    char *bytes;
    lk_span text;
} rendering;

static lk_status render(const lk_tokenizer *tokenizer, const lk_conversation *real,
                        const char *messages, rendering *out)
{
    lk_conversation probe = *real;
    probe.messages = messages;
    probe.messages_size = strlen(messages);
    probe.tools = real->tools ? TOOLS : NULL;
    probe.tools_size = real->tools ? strlen(TOOLS) : 0;
    size_t size, kept = 0;
    *out = (rendering){NULL, LK_SPAN("")};
    const lk_status status =
        lk_tokenizer_render_conversation(tokenizer, &probe, &out->bytes, &size);
    if (status != LK_OK)
        return status == LK_ERR_MEMORY ? status : LK_OK;
    for (size_t i = 0; i < size; i++)
        if ((uint8_t)out->bytes[i] > ' ')
            out->bytes[kept++] = out->bytes[i];
    out->text = (lk_span){out->bytes, kept};
    return LK_OK;
}

/* Whether the call stands between <TAG> and </TAG>. */
static bool read_tags(lk_span before, lk_span after, lk_call_form *form)
{
    size_t size = 0;
    for (size_t i = 1; !size && i < lk_min(before.size + 1, LK_MAX_TAG_SIZE - 1); i++)
        size = before.data[before.size - i] == '<' ? i : 0;
    const lk_span name = lk_span_from(before, before.size - size + (size > 0)); /* with its > */
    if (!size || lk_span_find(name, LK_SPAN(">")) + 1 != name.size ||
        lk_span_has(name, LK_SPAN("{")) || !lk_span_starts(after, LK_SPAN("</")) ||
        !lk_span_starts(lk_span_from(after, 2), name))
        return false;
    memcpy(form->open_tag, name.data - 1, size);
    memcpy(form->close_tag, after.data, size + 1);
    return true;
}

/* `prompt` is what leads up to any answer. Gives the call as it was rendered, or an empty one. */
static lk_span read_form(lk_span text, lk_span prompt, lk_call_form *form)
{
#define SPELLING(key)                                            \
    {                                                            \
        key, "{\"name\":\"" NAME "\",\"" key "\":" ARGUMENTS "}" \
    }
    static const struct {
        const char *key, *call;
    } spellings[] = {SPELLING("arguments"), SPELLING("parameters")};
    for (size_t i = 0; i < LK_COUNT(spellings); i++) {
        const lk_span call = lk_span_of(spellings[i].call);
        const size_t at = lk_span_find(text, call);
        const lk_span before = lk_span_cut(text, 0, at);
        form->key = spellings[i].key;
        if (at < text.size && (read_tags(before, lk_span_from(text, at + call.size), form) ||
                               lk_span_equals(before, prompt)))
            return call;
    }
    return LK_SPAN("");
}

/* Whether two calls are rendered as the first and then the second, each with its own tags. */
static bool repeats(lk_span text, lk_span call, const lk_call_form *form)
{
    const lk_span parts[] = {call, lk_span_of(form->close_tag), lk_span_of(form->open_tag), call};
    text = lk_span_from(text, lk_span_find(text, call));
    for (size_t i = 0; i < LK_COUNT(parts); i++) {
        if (!lk_span_starts(text, parts[i]))
            return false;
        text = lk_span_from(text, parts[i].size);
    }
    return true;
}

lk_status lk_probe_call_form(const lk_tokenizer *tokenizer, const lk_conversation *real,
                             lk_call_form *form)
{
    static const char *const conversations[] = {"[" QUESTION "]", CALLS(CALL("probe0001")),
                                                CALLS(CALL("probe0001") "," CALL("probe0002"))};
    rendering shown[LK_COUNT(conversations)] = {{0}};
    lk_status status = LK_OK;
    for (size_t i = 0; status == LK_OK && i < LK_COUNT(shown); i++)
        status = render(tokenizer, real, conversations[i], &shown[i]);

    *form = LK_PLAIN_CALL_FORM;
    if (status == LK_OK) {
        const lk_span prompt = shown[0].text, one = shown[1].text, two = shown[2].text;
        lk_call_form found = {.is_native = true};
        const lk_span call = read_form(one, prompt, &found);
        found.is_parallel = repeats(two, call, &found);
        if (call.size && lk_span_has(one, LK_SPAN(RESULT)) &&
            (!real->tools || lk_span_has(prompt, LK_SPAN(PURPOSE))))
            *form = found;
    }
    for (size_t i = 0; i < LK_COUNT(shown); i++)
        free(shown[i].bytes);
    return status;
}

lk_status lk_probe_system(const lk_tokenizer *tokenizer, const lk_conversation *real, bool *shown)
{
    rendering r;
    LK_TRY(render(tokenizer, real, "[" MESSAGE("system", PURPOSE, "") "," QUESTION "]", &r));
    *shown = lk_span_has(r.text, LK_SPAN(PURPOSE));
    free(r.bytes);
    return LK_OK;
}

lk_status lk_probe_thoughts(const lk_tokenizer *tokenizer, const lk_conversation *real,
                            bool *treated)
{
#define EARLIER MESSAGE("assistant", "<think>" THOUGHT "</think>" ANSWER, "")
#define LATEST MESSAGE("assistant", "An answer", ",\"reasoning_content\":\"" RESULT "\"")
    rendering r;
    LK_TRY(render(tokenizer, real, "[" QUESTION "," EARLIER "," QUESTION "," LATEST "]", &r));
    const bool drops =
        lk_span_has(r.text, LK_SPAN(ANSWER)) && !lk_span_has(r.text, LK_SPAN(THOUGHT));
    *treated = drops || lk_span_has(r.text, LK_SPAN(RESULT "</think>"));
    free(r.bytes);
    return LK_OK;
}
