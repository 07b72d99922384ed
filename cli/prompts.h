/* The inputs of a command, from its arguments, a file or --ids. */
#ifndef CLI_PROMPTS_H
#define CLI_PROMPTS_H

#include "chat_fields.h"

typedef struct prompt {
    char *text;  /* NULL if it came as ids */
    size_t line; /* in its file, from 1; else 0 */
    int32_t *ids;
    size_t count;
    uint64_t seed; /* that its results were drawn with */
    char *error;   /* why it failed, once that has been reported; else NULL */
} prompt;

typedef struct prompts {
    prompt *items;
    size_t count, capacity;
    size_t failed;
    char *system;     /* the system message of their chats, or NULL */
    const char *date; /* of their chat format, once one is encoded; NULL if it needs none */
    char day[LK_DATE_SIZE];
    chat_fields fields;
    lk_json_request *first_chat; /* whose reply format serves them all */
} prompts;

/* `list` starts zeroed. Call prompts_free() whatever the outcome. */
outcome prompts_read(prompts *list, const options *o);
outcome prompts_read_given(prompts *list, const options *o);  /* those of --given and --given-ids */
outcome prompts_read_shared(prompts *list, const options *o); /* only `system` and `fields` */
void prompts_free(prompts *list);

/* What the command line says of any request, but for its options of generation. */
lk_json_request_params prompts_defaults(const prompts *list, const options *o);

/* Parses a list of messages, or a whole request, over those defaults and those options. Destroy
 * *request whatever the status. */
lk_status prompts_parse_chat(prompts *list, const options *o, const lk_tokenizer *tokenizer,
                             const char *json, lk_json_request **request);

/* Gives one of the list's texts its ids, as the options say. */
lk_status prompt_encode(prompts *list, prompt *item, const options *o,
                        const lk_tokenizer *tokenizer);

/* Gives each text its ids. One that cannot be encoded is rejected alone and keeps none; the outcome
 * is a failure only if there is no point in going on. */
outcome prompts_encode(prompts *list, const options *o, const lk_tokenizer *tokenizer);

/* Reports why one prompt failed, unless it has failed before. */
outcome prompts_reject(prompts *list, size_t index, const char *why);

#endif
