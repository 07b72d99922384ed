/* The command line. Its own options (input, hardware, output) are each a field here and a row in
 * options.c. Those of generation go to the library by name. */
#ifndef CLI_OPTIONS_H
#define CLI_OPTIONS_H

#include "console.h"
#include "server/server.h"

#include <logitkit/complete.h>
#include <logitkit/engine.h>

#include <stdbool.h>

/* The commands, as bits. */
enum { GENERATE = 1, TOKENIZE = 2, DEVICES = 4, SCORE = 8, CHAT = 16, SERVE = 32 };

typedef struct text_list {
    const char **items; /* they point into argv */
    size_t count;
} text_list;

typedef struct id_list {
    int32_t *ids;
    size_t count;
} id_list;

typedef struct id_lists {
    id_list *items;
    size_t count;
} id_lists;

typedef struct options {
    const char *model, *draft_model;
    text_list texts;
    const char *prompts_file, *text_file, *requests_file, *messages_file;
    id_lists ids;
    const char *system, *date;
    const char *tools_file, *tool_choice, *template_settings;
    bool chat, no_special, one_call;

    text_list given_texts;
    id_lists given_ids;
    size_t stride;

    lk_options *generation;
    const char *schema_file, *grammar_file; /* the arguments of --json-schema and --grammar */

    lk_model_params load;
    lk_device_params device;
    lk_engine_params engine;

    server_params server; /* without the key and the origins */
    const char *key_file;
    text_list origins;

    bool jsonl, quiet, help;
} options;

/* Parses what follows the command's name. Call options_free() whatever the outcome. */
outcome options_parse(options *o, unsigned command, const char *name, char **arguments);
void options_free(options *o);

void options_print_help(const options *o, unsigned command);

/* Refuses a command that lacks an option, or has some that do not go together. */
outcome check_combination(const options *o, unsigned command, const char *name);

#endif
