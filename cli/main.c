#include "commands.h"

#include <signal.h>
#include <stdio.h>
#include <string.h>

typedef struct command {
    const char *name;
    unsigned bit;
    outcome (*run)(const options *o);
    const char *summary, *arguments, *details;
} command;

static const command commands[] = {
    {"generate", GENERATE, run_generate, "Continue or answer prompts",
     " -m MODEL [OPTION...] (PROMPT... | --prompts FILE | --file FILE | --ids 1,2,3\n"
     "                                  | --messages FILE | --requests FILE)",
     "Several prompts run as one batch, and each gives what it gives alone. The prompt -\n"
     "is standard input. Defaults come from the model's generation_config.json; without\n"
     "any, decoding is greedy. "
     "Text goes to standard output, and progress and timings\n"
     "to standard error.\n\n"
     "Examples:\n"
     "  logitkit generate -m HuggingFaceTB/SmolLM2-135M-Instruct --chat \"Why is ice "
     "slippery?\"\n"
     "  logitkit generate -m google/flan-t5-small --n-best 3 \"translate to German: Thanks\"\n"
     "  logitkit generate -m google/flan-t5-small \"I love it\" --choice good bad\n"},
    {"serve", SERVE, run_serve, "Answer requests of OpenAI's API over HTTP",
     " -m MODEL [OPTION...]",
     "It has /v1/chat/completions, /v1/completions, /v1/models, /health and /metrics.\n"
     "Options of generation are the defaults of its requests.\n\n"
     "Example:\n"
     "  logitkit serve -m HuggingFaceTB/SmolLM2-135M-Instruct --port 8080\n"},
    {"score", SCORE, run_score, "Give the log-probabilities and perplexity of texts",
     " -m MODEL [OPTION...] (TEXT... | --prompts FILE | --file FILE | --ids 1,2,3)",
     "Prints each token's log-probability, given all before it. Without a prompt, a\n"
     "text's first token has none. T5 needs a prompt, which is the source.\n\n"
     "Example:\n"
     "  logitkit score -m HuggingFaceTB/SmolLM2-135M-Instruct --given \"Ice is\" \" cold\" "
     "\" hot\"\n"},
    {"chat", CHAT, run_chat, "Hold a conversation", " -m MODEL [OPTION...]",
     "Each line of standard input is a message. On a terminal, Ctrl-C stops an answer,\n"
     "and /help lists the commands. After a tool call, the next line is its result.\n\n"
     "Example:\n"
     "  logitkit chat -m HuggingFaceTB/SmolLM2-135M-Instruct --system \"Be brief.\"\n"},
    {"tokenize", TOKENIZE, run_tokenize, "Turn texts into token ids, or ids into text",
     " -m MODEL [OPTION...] (TEXT... | --prompts FILE | --file FILE | --ids 1,2,3)",
     "Prints a line for each input. Of a model on the hub it fetches only the tokenizer.\n"},
    {"devices", DEVICES, run_devices, "List the devices and instruction sets", "",
     "The names are those that the other commands take for --device and --isa.\n"},
};

static void print_overview(FILE *out)
{
    fputs("Usage: logitkit COMMAND [OPTION...]\n\nCommands:\n", out);
    for (size_t i = 0; i < COUNT(commands); i++)
        fprintf(out, "  %-10s %s\n", commands[i].name, commands[i].summary);
    fputs("\n`logitkit COMMAND --help` lists its options, and `logitkit --version` the version.\n"
          "The exit code is 0 on success, 2 for wrong usage and 1 otherwise.\n",
          out);
}

static outcome run_command(const command *c, char **arguments)
{
    options o;
    outcome result = options_parse(&o, c->bit, c->name, arguments);
    if (result == SUCCESS && o.help) {
        fprintf(output, "Usage: logitkit %s%s\n\n%s.\n%s", c->name, c->arguments, c->summary,
                c->details);
        options_print_help(&o, c->bit);
    } else if (result == SUCCESS) {
        result = check_combination(&o, c->bit, c->name);
        if (result == SUCCESS)
            result = c->run(&o);
    }
    options_free(&o);
    return result;
}

static outcome dispatch(const char *word, char **arguments)
{
    for (size_t i = 0; i < COUNT(commands); i++)
        if (strcmp(word, commands[i].name) == 0)
            return run_command(&commands[i], arguments);
    if (strcmp(word, "--version") == 0)
        fprintf(output, "logitkit %s\n", lk_version());
    else if (strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0 || strcmp(word, "help") == 0)
        print_overview(output);
    else
        return wrong_usage("there is no command %.100s; --help lists them", word);
    return SUCCESS;
}

int main(int argc, char **argv)
{
    if (argc < 2) {
        print_overview(stderr);
        return WRONG_USAGE;
    }
    /* A closed pipe and a file size limit become failed writes, like a full disk. */
    (void)signal(SIGPIPE, SIG_IGN);
    (void)signal(SIGXFSZ, SIG_IGN);
    if (output_open() != SUCCESS)
        return FAILURE;
    const outcome result = dispatch(argv[1], argv + 2), flushed = flush_output();
    output_close();
    return (int)(result != SUCCESS ? result : flushed);
}
