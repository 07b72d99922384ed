/* Which options a command needs, and which do not go together. */
#include "chat_fields.h"
#include "file.h"

#include <string.h>
#include <time.h>

static bool any_empty(const id_lists *lists)
{
    for (size_t i = 0; i < lists->count; i++)
        if (!lists->items[i].count)
            return true;
    return false;
}

/* The option that made the input a chat. */
static const char *chat_option(const options *o)
{
    return o->system ? "--system" : chat_field_given(o) ? chat_field_given(o) : "--chat";
}

static outcome check_given(const options *o)
{
    if (o->given_texts.count && o->given_ids.count)
        return wrong_usage("--given and --given-ids do not go together");
    if (o->chat && !o->given_texts.count)
        return wrong_usage("%s needs the user's message: --given TEXT", chat_option(o));
    return any_empty(&o->given_ids) ? wrong_usage("--given-ids is empty") : SUCCESS;
}

static outcome check_standard_input(const options *o)
{
    size_t readers = is_standard_input(o->prompts_file) || is_standard_input(o->text_file) ||
                     is_standard_input(o->requests_file) || is_standard_input(o->messages_file);
    readers += is_standard_input(o->tools_file);
    for (size_t i = 0; i < o->texts.count; i++)
        readers += is_standard_input(o->texts.items[i]);
    for (size_t i = 0; i < o->given_texts.count; i++)
        readers += is_standard_input(o->given_texts.items[i]);
    readers += is_standard_input(o->system) + is_standard_input(o->key_file);
    if (readers > 1)
        return wrong_usage("- is given twice, but standard input can be read only once");
    if (readers && (is_standard_input(o->schema_file) || is_standard_input(o->grammar_file)))
        return wrong_usage("%s and %s cannot both read standard input",
                           o->schema_file ? "--json-schema" : "--grammar",
                           o->requests_file  ? "--requests"
                           : o->prompts_file ? "--prompts"
                           : o->text_file    ? "--file"
                                             : "a prompt");
    return SUCCESS;
}

static outcome check_date(const options *o)
{
    if (!o->date)
        return SUCCESS;
    struct tm day = {0};
    char again[LK_DATE_SIZE] = ""; /* differs if there is no such day, or digits are missing */
    if (strptime(o->date, "%Y-%m-%d", &day) && timegm(&day) != -1)
        (void)strftime(again, sizeof again, "%Y-%m-%d", &day);
    return strcmp(again, o->date) == 0
               ? SUCCESS
               : wrong_usage("--date is \"%.100s\"; expected a day as YYYY-MM-DD", o->date);
}

static outcome check_seeds(const options *o)
{
    size_t seeds;
    (void)lk_options_get(o->generation, "--seed", &seeds);
    return seeds > 1 ? wrong_usage("--requests takes one --seed; a line may have its own")
                     : SUCCESS;
}

static outcome check_server(const options *o)
{
    if (o->texts.count)
        return wrong_usage("serve takes no arguments; its prompts come over HTTP");
    TRY(check_standard_input(o));
    TRY(check_date(o));
    return check_usage(lk_options_check(o->generation, 1));
}

static outcome check_generation(const options *o)
{
    TRY(check_usage(lk_options_check(o->generation, 0)));
    if (o->requests_file)
        return check_seeds(o);
    if ((o->tool_choice || o->one_call) && !o->tools_file && !o->messages_file)
        return wrong_usage("%s needs --tools", chat_field_given(o));
    if (!o->jsonl && lk_options_get(o->generation, "--top-logprobs", NULL))
        return wrong_usage("--top-logprobs needs --jsonl, which prints them");
    if (!o->schema_file && !o->tools_file && !o->messages_file &&
        (lk_options_get(o->generation, "--json-spaces", NULL) ||
         lk_options_get(o->generation, "--json-depth", NULL) ||
         lk_options_get(o->generation, "--json-keys", NULL)))
        return wrong_usage(
            "--json-spaces, --json-depth and --json-keys need a --json-schema or --tools");
    return SUCCESS;
}

static outcome check_conversation(const options *o)
{
    if (o->texts.count)
        return wrong_usage("chat takes no arguments; its messages come from standard input");
    if (is_standard_input(o->system) || is_standard_input(o->tools_file) ||
        is_standard_input(o->schema_file) || is_standard_input(o->grammar_file))
        return wrong_usage("- cannot stand for a file here, as the messages come from it");
    TRY(check_date(o));
    TRY(check_usage(lk_options_check(o->generation, 1)));
    return check_generation(o);
}

outcome check_combination(const options *o, unsigned command, const char *name)
{
    if (command == DEVICES)
        return o->texts.count ? wrong_usage("%s takes no arguments", name) : SUCCESS;
    if (!o->model)
        return wrong_usage("%s needs a model: -m FILE, -m FOLDER or -m owner/model", name);
    if (command == SERVE)
        return check_server(o);
    if (command == CHAT)
        return check_conversation(o);
    const int sources = (o->texts.count > 0) + (o->prompts_file != NULL) + (o->text_file != NULL) +
                        (o->requests_file != NULL) + (o->messages_file != NULL) +
                        (o->ids.count > 0);
    if (sources != 1)
        return wrong_usage(
            "%s needs %s of these: texts as arguments, --prompts FILE, --file FILE%s "
            "or --ids",
            name, sources ? "just one" : "one",
            command == GENERATE   ? ", --messages FILE, --requests FILE"
            : command == TOKENIZE ? ", --messages FILE"
                                  : "");
    TRY(check_standard_input(o));
    if (o->date && !o->chat && !o->requests_file)
        return wrong_usage("--date needs --chat");
    TRY(check_date(o));
    if (command != TOKENIZE && any_empty(&o->ids))
        return wrong_usage("--ids is empty; a prompt needs at least one token");
    if (command == SCORE)
        return check_given(o);
    if (o->ids.count && (o->chat || o->no_special))
        return wrong_usage("%s applies to text, not to --ids",
                           o->chat ? chat_option(o) : "--no-special");
    if (o->chat && o->no_special)
        return wrong_usage("--no-special does not go with a chat, whose format sets the tokens");
    return check_generation(o);
}
