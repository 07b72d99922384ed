/* Many templates hold the ChatML markers and yet render something else: they trim messages, add
 * dates or describe tools. So a template counts as ChatML only if it prints no text outside its
 * tags, and every name and string inside them is one that plain ChatML or Qwen's dialects use. */
#include "text/chat_template.h"

#include <stdio.h>

#define MAX_TEMPLATE_SIZE ((size_t)1 << 20)
#define SYSTEM_START LK_SPAN(LK_CHATML_START "system\n")
#define MESSAGE_END LK_SPAN(LK_CHATML_END "\n")

/* Qwen3's switch, which is off unless a caller of transformers sets it. */
#define THINKING_SWITCH LK_SPAN("enable_thinking is defined and enable_thinking is false")

static const char plain_names[] =
    " add_generation_prompt and arguments content defined elif else endfor endif false first for"
    " function if in index0 is last loop message messages name none not or role set string tojson"
    " tool tool_call tool_calls tools true ";
static const char reasoning_names[] =
    " endswith index last_query_index length lstrip multi_step_tool namespace ns reasoning_content"
    " rstrip split startswith strip ";

/* Strings are made of these, or serve tool calls, which no conversation here has. */
static const char *const string_parts[] = {LK_CHATML_START, LK_CHATML_END, "\n",   "system",
                                           "user",          "assistant",   "role", "content",
                                           "<think>",       "</think>"};

/* The names and strings of a template, in order, each after a byte that tells which it is. */
enum { NAME = 'n', STRING = 's' };

static void refuse(lk_chat_format *format, const char *cause, lk_span what)
{
    if (!format->refusal[0])
        snprintf(format->refusal, sizeof format->refusal,
                 "the model's chat template %s%.*s; plain ChatML is supported, as in SmolLM2 and "
                 "Qwen2 to Qwen3",
                 cause, LK_QUOTE(what));
}

static int is_one_of(char c, const char *set)
{
    return c && strchr(set, c);
}

static int is_letter(char c)
{
    return c == '_' || ((c | 0x20) >= 'a' && (c | 0x20) <= 'z');
}

/* Reads the string whose opening quote is at *at. Escapes other than \n and of a quote leave a
 * backslash, for which the template is refused. */
static lk_status lex_string(lk_span text, size_t *at, lk_strings *items)
{
    const char quote = text.data[(*at)++];
    LK_TRY(lk_bytes_add(&items->bytes, (lk_span){&(char){STRING}, 1}));
    while (*at < text.size && text.data[*at] != quote) {
        char c = text.data[(*at)++];
        if (c == '\r') { /* Jinja reads any line ending as \n */
            if (lk_span_starts(lk_span_from(text, *at), LK_SPAN("\n")))
                continue;
            c = '\n';
        } else if (c == '\\' && *at < text.size && is_one_of(text.data[*at], "n'\"\\")) {
            c = text.data[(*at)++];
            if (c == 'n')
                c = '\n';
        }
        LK_TRY(lk_bytes_add(&items->bytes, (lk_span){&c, 1}));
    }
    *at += *at < text.size;
    return lk_strings_add(items, LK_SPAN(""));
}

static lk_status lex_name(lk_span text, size_t *at, lk_strings *items)
{
    const size_t start = *at;
    if (lk_span_starts(lk_span_from(text, start), THINKING_SWITCH))
        *at += THINKING_SWITCH.size;
    while (*at < text.size &&
           (is_letter(text.data[*at]) || is_one_of(text.data[*at], "0123456789")))
        ++*at;
    LK_TRY(lk_bytes_add(&items->bytes, (lk_span){&(char){NAME}, 1}));
    return lk_strings_add(items, lk_span_cut(text, start, *at));
}

/* Reads the tag that opens at *at. */
static lk_status lex_tag(lk_span text, size_t *at, lk_strings *items)
{
    const char kind = text.data[*at + 1];
    const lk_span close = kind == '{' ? LK_SPAN("}}") : kind == '%' ? LK_SPAN("%}") : LK_SPAN("#}");
    for (*at += 2; *at < text.size;) {
        if (lk_span_starts(lk_span_from(text, *at), close)) {
            *at += close.size;
            break;
        }
        if (kind != '#' && is_one_of(text.data[*at], "'\""))
            LK_TRY(lex_string(text, at, items));
        else if (kind != '#' && is_letter(text.data[*at]))
            LK_TRY(lex_name(text, at, items));
        else
            ++*at;
    }
    return LK_OK;
}

/* Whether Jinja, set up as in transformers, prints any of the text between two tags. */
static int is_printed(lk_span before, lk_span gap, lk_span after)
{
    size_t lines = 0;
    for (size_t i = 0; i < gap.size; i++) {
        if (!is_one_of(gap.data[i], " \t\r\n"))
            return 1;
        lines += gap.data[i] == '\n';
    }
    if (!gap.size || (before.size > 2 && before.data[before.size - 3] == '-') ||
        (after.size > 2 && after.data[2] == '-'))
        return 0;
    /* Gone are the line ending after a block or at the very end, and a block's indent. */
    const int after_block = before.size && !lk_span_ends(before, LK_SPAN("}}"));
    const int before_block = after.size && after.data[1] != '{';
    const int indented = gap.data[gap.size - 1] != '\n';
    return lines != 1 || !is_one_of(gap.data[0], "\r\n") || (after.size && !after_block) ||
           (indented && !before_block);
}

static lk_status lex(lk_chat_format *format, lk_span text, lk_strings *items)
{
    for (size_t at = 0; at < text.size;) {
        const size_t start = at;
        while (at < text.size &&
               !(text.data[at] == '{' && at + 1 < text.size && is_one_of(text.data[at + 1], "{%#")))
            at++;
        const lk_span gap = lk_span_cut(text, start, at);
        if (is_printed(lk_span_cut(text, 0, start), gap, lk_span_from(text, at)))
            refuse(format, "has text outside its tags: ", gap);
        if (at < text.size)
            LK_TRY(lex_tag(text, &at, items));
    }
    return LK_OK;
}

/* Gives item `index` if it is of that kind. */
static int get_item(const lk_strings *items, size_t index, char kind, lk_span *item)
{
    const lk_span tagged = lk_strings_at(items, index);
    *item = lk_span_from(tagged, 1);
    return tagged.data[0] == kind;
}

static int is_listed(const char *list, lk_span name)
{
    for (lk_span rest = lk_span_of(list + 1); rest.size;) {
        const size_t size = lk_span_find(rest, LK_SPAN(" "));
        if (lk_span_equals(lk_span_cut(rest, 0, size), name))
            return 1;
        rest = lk_span_from(rest, size + 1);
    }
    return 0;
}

static int is_made_of_parts(lk_span string)
{
    for (size_t i = 0; i < LK_COUNT(string_parts) && string.size;) {
        const lk_span part = lk_span_of(string_parts[i++]);
        if (lk_span_starts(string, part)) {
            string = lk_span_from(string, part.size);
            i = 0;
        }
    }
    return !string.size;
}

/* Gives the text of a string that is a whole system message. */
static int get_system_text(lk_span string, lk_span *text)
{
    if (!lk_span_starts(string, SYSTEM_START) || !lk_span_ends(string, MESSAGE_END))
        return 0;
    *text = lk_span_cut(string, SYSTEM_START.size, string.size - MESSAGE_END.size);
    return !lk_span_has(*text, LK_SPAN("<|")) && !lk_span_has(*text, LK_SPAN("\\"));
}

static lk_status find_features(lk_chat_format *format, const lk_strings *items)
{
    int in_opening = 0, ends_lines = 0;
    lk_span previous = LK_SPAN("");
    for (size_t i = 0; i < items->count; i++) {
        lk_span item, text;
        if (get_item(items, i, NAME, &item)) {
            format->starts_with_bos |= i == 0 && lk_span_equals(item, LK_SPAN("bos_token"));
            format->reasons |= lk_span_equals(item, LK_SPAN("last_query_index"));
            in_opening = lk_span_equals(item, LK_SPAN("add_generation_prompt"));
            continue;
        }
        if (in_opening) {
            LK_TRY(lk_bytes_add(&format->opening, item));
        } else if (!format->has_default_system && get_system_text(item, &text)) {
            format->has_default_system = 1;
            LK_TRY(lk_bytes_add(&format->default_system, text));
        } else {
            ends_lines |= lk_span_starts(item, MESSAGE_END) ||
                          (lk_span_equals(previous, LK_SPAN(LK_CHATML_END)) &&
                           lk_span_equals(item, LK_SPAN("\n")));
        }
        previous = item;
    }
    if (!ends_lines)
        refuse(format, "does not end messages with a line of ", LK_SPAN(LK_CHATML_END));
    return LK_OK;
}

static int is_known_string(const lk_chat_format *format, lk_span string)
{
    lk_span text = string;
    const int is_system = get_system_text(string, &text);
    if (format->has_default_system && lk_span_equals(text, lk_bytes_span(&format->default_system)))
        return 1;
    if (is_system || (lk_span_has(string, LK_SPAN("</think>")) && !format->reasons))
        return 0;
    return is_made_of_parts(string) || lk_span_equals(string, LK_SPAN("tool")) ||
           lk_span_has(string, LK_SPAN("tool_call>")) ||
           lk_span_has(string, LK_SPAN("tool_response>")) ||
           lk_span_has(string, LK_SPAN("<tools>")) || lk_span_has(string, LK_SPAN("\"arguments\""));
}

static int is_known_name(const lk_chat_format *format, lk_span name)
{
    return is_listed(plain_names, name) ||
           (format->reasons &&
            (is_listed(reasoning_names, name) || lk_span_equals(name, THINKING_SWITCH)));
}

static lk_status recognise(lk_chat_format *format, lk_span template, lk_strings *items)
{
    LK_TRY(lex(format, template, items));
    LK_TRY(find_features(format, items));
    for (size_t i = 0; i < items->count; i++) {
        if (i == 0 && format->starts_with_bos)
            continue;
        lk_span item;
        const int is_name = get_item(items, i, NAME, &item);
        if (!(is_name ? is_known_name(format, item) : is_known_string(format, item)))
            refuse(format,
                   is_name ? "extends ChatML with the name " : "extends ChatML with the text ",
                   item);
    }

    const lk_span start = LK_SPAN(LK_CHATML_START);
    lk_bytes *opening = &format->opening;
    if (!lk_span_starts(lk_bytes_span(opening), LK_SPAN(LK_CHATML_START "assistant\n"))) {
        refuse(format, "does not open the answer with ", LK_SPAN(LK_CHATML_START "assistant"));
        return LK_OK;
    }
    opening->size -= start.size;
    memmove(opening->data, opening->data + start.size, opening->size + 1);
    return LK_OK;
}

/* Other formats, by a string that gives each away. */
static const char *name_other_format(lk_span template)
{
    static const char *const formats[][2] = {{"<|start_header_id|>", "Llama 3's"},
                                             {"<<SYS>>", "Llama 2's"},
                                             {"[INST]", "Mistral's"},
                                             {"<start_of_turn>", "Gemma's"},
                                             {"<|assistant|>", "Zephyr's or Phi's"}};
    for (size_t i = 0; i < LK_COUNT(formats); i++)
        if (lk_span_has(template, lk_span_of(formats[i][0])))
            return formats[i][1];
    return "unknown";
}

lk_status lk_chat_format_init(lk_chat_format *format, lk_span template)
{
    lk_strings items = {0};
    lk_status status = LK_OK;
    if (!template.size)
        snprintf(format->refusal, sizeof format->refusal,
                 "the model has no chat template; give it plain text");
    else if (template.size > MAX_TEMPLATE_SIZE)
        refuse(format, "is larger than ", LK_SPAN("1 MiB"));
    else if (!lk_span_has(template, LK_SPAN(LK_CHATML_START)))
        refuse(format, "has a format that is ", lk_span_of(name_other_format(template)));
    else
        status = recognise(format, template, &items);
    lk_strings_free(&items);
    return status;
}

void lk_chat_format_free(lk_chat_format *format)
{
    free(format->default_system.data);
    free(format->opening.data);
}
