#include "options.h"

#include "chat_fields.h"
#include "values.h"

#include <stdio.h>
#include <string.h>

#define HELP_COLUMN 28
#define WITH_TEXTS (GENERATE | SCORE | TOKENIZE)
#define WITH_MODEL (WITH_TEXTS | CHAT | SERVE)
#define WITH_ENGINE (GENERATE | SCORE | CHAT | SERVE)
#define GENERATES (GENERATE | CHAT | SERVE)
#define WITH_TOOLS (GENERATE | TOKENIZE | CHAT)

#define FIELD(function, member) .parse = (function), .offset = offsetof(options, member)
#define HEADING(text, bits) .commands = (bits), .help = (text)
#define WHOLE(member, least, most) FIELD(parse_whole, member), .low = (least), .high = (most)
#define LIBRARY_ROWS .commands = GENERATES

static const option table[] = {
    {HEADING("Input", WITH_MODEL)},
    {"model", "MODEL", WITH_MODEL, "a GGUF, a transformers folder, or owner/model[:Q4_K_M]",
     FIELD(parse_name, model), .letter = 'm'},
    {"prompts", "FILE", WITH_TEXTS, "one text a line; - is standard input",
     FIELD(parse_name, prompts_file), .once = true},
    {"ids", "1,2,3", GENERATE, "a prompt as token ids; more may follow", FIELD(add_ids, ids)},
    {"ids", "1,2,3", TOKENIZE, "token ids to turn into text; more may follow", FIELD(add_ids, ids)},
    {"ids", "1,2,3", SCORE, "a text as token ids; more may follow", FIELD(add_ids, ids)},
    {"file", "FILE", WITH_TEXTS, "all of a file as one text; - is standard input",
     FIELD(parse_name, text_file), .once = true},
    {"requests", "FILE", GENERATE, "JSON Lines: a prompt, messages or ids, and options",
     FIELD(parse_name, requests_file), .once = true},
    {"messages", "FILE", GENERATE | TOKENIZE, "a conversation, as OpenAI's API writes it",
     FIELD(parse_name, messages_file), .once = true},
    {"given", "TEXT", SCORE, "the prompt that all texts follow; or one for each",
     FIELD(add_text, given_texts)},
    {"given-ids", "1,2,3", SCORE, "the same, as token ids", FIELD(add_ids, given_ids)},
    {"stride", "N", SCORE, "past the context, score N more tokens a window",
     WHOLE(stride, 1, LK_MAX_HISTORY)},
    {"chat", NULL, SCORE, "the prompt is a user's message, and the text the reply",
     FIELD(parse_switch, chat)},
    {"chat", NULL, GENERATE | TOKENIZE, "put each text in the model's chat format",
     FIELD(parse_switch, chat)},
    {"system", "TEXT", SERVE, "the system message of chats that have none",
     FIELD(parse_text, system)},
    {"system", "TEXT", WITH_TEXTS, "the system message; implies --chat", FIELD(parse_text, system)},
    {"system", "TEXT", CHAT, "the system message", FIELD(parse_text, system)},
    {"date", "YYYY-MM-DD", WITH_MODEL, "for a chat format that holds a date (today, in UTC)",
     FIELD(parse_name, date)},
    {"chat-template-kwargs", "JSON", WITH_TOOLS | SCORE | SERVE,
     "its variables, such as {\"enable_thinking\": false}", FIELD(parse_name, template_settings),
     .once = true},
    {"tools", "FILE", WITH_TOOLS, "that the model may call; a file, - or the list itself",
     FIELD(parse_name, tools_file), .once = true},
    {"tool-choice", "WHICH", WITH_TOOLS, "auto, none, required or a tool's name (auto)",
     FIELD(parse_name, tool_choice)},
    {"no-parallel-tool-calls", NULL, WITH_TOOLS, "at most one call in an answer",
     FIELD(parse_switch, one_call)},
    {"no-special", NULL, TOKENIZE, "add no BOS or EOS token", FIELD(parse_switch, no_special)},

    {HEADING("Server", SERVE)},
    {"host", "ADDRESS", SERVE, "to listen on (127.0.0.1); beyond loopback it needs a key",
     FIELD(parse_name, server.host)},
    {"port", "N", SERVE, "to listen on (8080); 0 takes a free one", WHOLE(server.port, 0, 65535)},
    {"api-key-file", "FILE", SERVE, "holds the key that requests must bring",
     FIELD(parse_name, key_file), .once = true},
    {"allow-origin", "ORIGIN", SERVE, "let its web pages in; * is all; may be repeated",
     FIELD(add_text, origins)},
    {"max-requests", "N", SERVE, "that run or wait; more get 429 (256)",
     WHOLE(server.max_requests, 1, 1 << 16)},
    {"max-connections", "N", SERVE, "that are open; more get 429 (1024)",
     WHOLE(server.max_connections, 1, 1 << 20)},
    {"timeout", "SECONDS", SERVE, "for a request to arrive, or a reader to go on (60)",
     WHOLE(server.timeout_seconds, 1, 86400)},
    {"grace", "SECONDS", SERVE, "for requests to finish after SIGTERM (5)",
     WHOLE(server.grace_seconds, 0, 86400)},

    {LIBRARY_ROWS}, /* but for those on hardware */

    {HEADING("Hardware", WITH_ENGINE)},
    {"device", "NAME", WITH_ENGINE, "one that `logitkit devices` lists (cpu)",
     FIELD(parse_name, device.name)},
    {"threads", "N", WITH_ENGINE, "CPU threads (0: one for each CPU that it may use)",
     WHOLE(device.threads, 0, LK_MAX_THREADS)},
    {"isa", "NAME", WITH_ENGINE, "the CPU's instruction set (the best)",
     FIELD(parse_name, device.isa)},
    {"quantize", "none|q4_k", WITH_ENGINE, "quantise the weights while loading (none)",
     FIELD(parse_word, load.quantize)},
    {"precision", "auto|f32|fast", WITH_ENGINE, "of the matmuls (auto: fast if quantised)",
     FIELD(parse_word, load.precision)},
    {"context", "N", WITH_ENGINE, "the most tokens in a sequence (the model's)",
     WHOLE(load.context, 1, LK_MAX_HISTORY)},
    {"cache-size", "N", WITH_ENGINE, "the KV cache's budget, such as 2G (by free memory)",
     FIELD(parse_size, engine.cache_bytes)},
    {"draft", "MODEL", GENERATES, "also guess with this smaller model of the same tokens",
     FIELD(parse_name, draft_model)},
    {LIBRARY_ROWS},

    {HEADING("Output", WITH_MODEL | DEVICES)},
    {"jsonl", NULL, WITH_TEXTS | CHAT, "print one JSON object for each result",
     FIELD(parse_switch, jsonl)},
    {"quiet", NULL, WITH_MODEL, "print no progress or timings", FIELD(parse_switch, quiet),
     .letter = 'q'},
    {"help", NULL, WITH_MODEL | DEVICES, "print this help", FIELD(parse_switch, help),
     .letter = 'h'},
};

_Static_assert(LK_QUANTIZE_NONE == 0 && LK_QUANTIZE_Q4_K == 1 && LK_PRECISION_AUTO == 0 &&
                   LK_PRECISION_F32 == 1 && LK_PRECISION_FAST == 2,
               "parse_word() numbers the words from 0");

static const option *find(unsigned command, const char *flag)
{
    for (const option *row = table; row < table + COUNT(table); row++)
        if (row->name && row->commands & command &&
            (flag[1] == '-' ? strcmp(flag + 2, row->name) == 0
                            : flag[1] == row->letter && !flag[2]))
            return row;
    return NULL;
}

/* Parses the option at **cursor, and leaves *cursor on the last argument that it took. *flag gets
 * its long name, without the dashes. */
static outcome parse_option(options *o, unsigned command, const char *name, char ***cursor,
                            const char **flag)
{
    const char *argument = **cursor;
    const size_t size = strcspn(argument, "=");
    char written[64];
    (void)snprintf(written, sizeof written, "%.*s", (int)size, argument);
    const option *own = find(command, written);
    const lk_option *shared = command & GENERATES ? lk_options_find(o->generation, written) : NULL;
    if (!own && !shared)
        return wrong_usage("%s has no option %.100s; %s", name, argument,
                           strchr(argument, ' ') ? "put -- before a text that starts with a dash"
                                                 : "--help lists them");
    *flag = own ? own->name : shared->name + 2;
    const char *placeholder = own ? own->placeholder : shared->placeholder;
    const char *text = argument[size] ? argument + size + 1 : NULL;
    if (text && !placeholder)
        return wrong_usage("--%s takes no value", *flag);
    if (!text && placeholder && !(text = *++*cursor))
        return wrong_usage("--%s needs a value: %s", *flag, placeholder);
    if (strcmp(*flag, "json-schema") == 0)
        o->schema_file = text;
    if (strcmp(*flag, "grammar") == 0)
        o->grammar_file = text;
    if (own && shared) { /* --draft: a word goes to the library, and all else names a model */
        o->draft_model = NULL;
        if (lk_options_parse(o->generation, written, text) == LK_OK)
            return SUCCESS;
        TRY(check(lk_options_parse(o->generation, written, "auto")));
    }
    if (!own)
        return check_usage(lk_options_parse(o->generation, written, text));
    void *field = (char *)o + own->offset;
    if (own->once && *(const char **)field)
        return wrong_usage("--%s is given twice; expected just one", *flag);
    return own->parse(own, text, field);
}

/* The bare words right behind a --choice. They count among the texts until all is parsed. */
typedef struct loose_words {
    text_list words;
    bool are_choices;  /* a text came before them or follows "--", or the command takes none */
    bool follow_first; /* one is behind the first --choice, as if that took a list */
} loose_words;

static outcome assign_loose_words(options *o, const loose_words *loose)
{
    if (!loose->are_choices && !o->prompts_file && !o->text_file && !o->requests_file &&
        !o->messages_file && !o->ids.count) {
        if (loose->follow_first && o->texts.count > 1)
            return wrong_usage("\"%.100s\" may be a choice or a prompt; write --choice A B -- "
                               "PROMPT, or --choice A --choice B PROMPT",
                               loose->words.items[0]);
        return SUCCESS;
    }
    const text_list texts = o->texts;
    o->texts.count = 0;
    for (size_t i = 0, next = 0; i < texts.count; i++) {
        if (next < loose->words.count && texts.items[i] == loose->words.items[next])
            TRY(check_usage(
                lk_options_parse(o->generation, "--choice", loose->words.items[next++])));
        else
            o->texts.items[o->texts.count++] = texts.items[i];
    }
    return SUCCESS;
}

/* `last` is the option that only bare words have followed so far, or empty. */
static outcome add_bare_word(options *o, const char *last, const char *word, loose_words *loose)
{
    if (strcmp(last, "ids") == 0)
        return add_ids(find(GENERATE, "--ids"), word, &o->ids);
    if (strcmp(last, "choice") == 0) {
        size_t choices;
        (void)lk_options_get(o->generation, "--choice", &choices);
        loose->are_choices |= !loose->words.count && o->texts.count;
        loose->follow_first |= choices == 1;
        loose->words.items[loose->words.count++] = word;
    }
    o->texts.items[o->texts.count++] = word;
    return SUCCESS;
}

static outcome parse_arguments(options *o, unsigned command, const char *name, char **arguments,
                               loose_words *loose)
{
    const char *last = "";
    bool texts_only = false;
    for (; *arguments && !o->help; arguments++) {
        const char *argument = *arguments;
        loose->are_choices |= texts_only;
        if (texts_only || argument[0] != '-' || !argument[1])
            TRY(add_bare_word(o, texts_only ? "" : last, argument, loose));
        else if (strcmp(argument, "--") == 0)
            texts_only = true;
        else
            TRY(parse_option(o, command, name, &arguments, &last));
    }
    return o->help || !loose->words.count ? SUCCESS : assign_loose_words(o, loose);
}

outcome options_parse(options *o, unsigned command, const char *name, char **arguments)
{
    size_t room = 1;
    while (arguments[room - 1])
        room++;
    *o = (options){.texts.items = calloc(room, sizeof *o->texts.items),
                   .ids.items = calloc(room, sizeof *o->ids.items),
                   .given_texts.items = calloc(room, sizeof *o->given_texts.items),
                   .given_ids.items = calloc(room, sizeof *o->given_ids.items),
                   .origins.items = calloc(room, sizeof *o->origins.items),
                   .server = SERVER_PARAMS_INIT,
                   .load = LK_MODEL_PARAMS_INIT,
                   .device = LK_DEVICE_PARAMS_INIT,
                   .engine = LK_ENGINE_PARAMS_INIT};
    if (!o->texts.items || !o->ids.items || !o->given_texts.items || !o->given_ids.items ||
        !o->origins.items)
        return fail("out of memory");
    TRY(check(lk_options_create(LK_STYLE_FLAG, &o->generation)));

    loose_words loose = {.are_choices = (command & (CHAT | SERVE)) != 0,
                         .words.items = calloc(room, sizeof *loose.words.items)};
    const outcome parsed = loose.words.items ? parse_arguments(o, command, name, arguments, &loose)
                                             : fail("out of memory");
    free(loose.words.items);
    TRY(parsed);
    o->chat |= command == CHAT || o->system || o->messages_file || chat_field_given(o);
    return SUCCESS;
}

static void id_lists_free(const id_lists *lists)
{
    for (size_t i = 0; i < lists->count; i++)
        free(lists->items[i].ids);
    free(lists->items);
}

void options_free(options *o)
{
    id_lists_free(&o->ids);
    id_lists_free(&o->given_ids);
    free(o->given_texts.items);
    free(o->texts.items);
    free(o->origins.items);
    lk_options_destroy(o->generation);
}

static void print_row(char letter, const char *name, const char *placeholder, const char *help)
{
    int width = letter ? fprintf(output, "  -%c, ", letter) : fprintf(output, "  ");
    width += fprintf(output, "--%s %s", name, placeholder ? placeholder : "");
    fprintf(output, "%*s %s\n", width < HELP_COLUMN ? HELP_COLUMN - width : 0, "", help);
}

void options_print_help(const options *o, unsigned command)
{
    const char *group = "";
    const lk_option *shared;
    size_t next = 0; /* of the library's rows */
    for (const option *row = table; row < table + COUNT(table); row++) {
        if (!(row->commands & command))
            continue;
        if (row->name)
            print_row(row->letter, row->name, row->placeholder, row->help);
        else if (row->help)
            fprintf(output, "\n%s:\n", group = row->help);
        /* The library's rows run up to the heading that comes next here. */
        for (; !row->help && (shared = lk_options_row(o->generation, next)) &&
               strcmp(shared->group, row[1].help) != 0;
             next++) {
            if (strcmp(shared->group, group) != 0)
                fprintf(output, "\n%s:\n", group = shared->group);
            print_row(0, shared->name + 2, shared->placeholder, shared->help);
        }
    }
}
