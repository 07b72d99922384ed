#include "request.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define COMPLETION_TOKENS 16 /* OpenAI's default for /v1/completions */
#define SPACES " \t\r\n"

typedef struct reader {
    request *request;
    const served_model *model;
    translation translation;
    fault *fault;
} reader;

void request_free(request *r)
{
    for (size_t i = 0; i < r->count; i++) {
        lk_json_request_destroy(r->items[i].parsed);
        buffer_free(&r->items[i].text);
    }
    free(r->items);
    free(r->prompts);
    free(r->score_prompts);
    *r = (request){0};
}

/* ---- Prompts ---- */

static bool decode(const reader *r, const lk_prompt *prompt, buffer *text)
{
    lk_text_stream *stream;
    size_t size;
    if (!went_well(r->fault, lk_text_stream_create(r->model->tokenizer, NULL, &stream)))
        return false;
    for (size_t i = 0; i <= prompt->count; i++) {
        const char *piece = i < prompt->count ? lk_text_stream_push(stream, prompt->ids[i], &size)
                                              : lk_text_stream_finish(stream, &size);
        put_bytes(text, piece, size);
    }
    lk_text_stream_destroy(stream);
    return true;
}

static bool keep_text(const reader *r, const lk_json_member *given, request_prompt *item)
{
    const reply_shape *shape = &r->request->shape;
    if (!given || (!shape->echo && !shape->logprobs))
        return true;
    put_bytes(&item->text, given->string.data, given->string.size);
    return (given->string.data || decode(r, item->parsed->prompt, &item->text)) &&
           (!item->text.failed || out_of_memory(r->fault));
}

/* The engine would refuse it too, but only after its wait, and not with OpenAI's code. */
static bool check_length(const reader *r, const lk_prompt *prompt)
{
    const lk_model_info *info = r->model->info;
    const size_t room = !r->request->shape.only_echo && info->start_token < 0;
    return prompt->count + room <= info->context ||
           refuse(r->fault, 400, "context_length_exceeded",
                  "the prompt has %zu tokens, which leaves no room in the context of %zu",
                  prompt->count, info->context);
}

/* `given` is a text or a list of ids, or NULL in a chat. Only the first prompt gets the other
 * fields, as a schema may be large. */
static bool read_prompt(const reader *r, const lk_json_member *given, size_t index)
{
    request_prompt *item = &r->request->items[index];
    lk_json_request_params plain = LK_JSON_REQUEST_PARAMS_INIT;
    plain.options = r->model->defaults.options;
    const lk_json_request_params *defaults = given ? &plain : &r->model->defaults;
    if (given && !given->string.data && *given->json.data != '[')
        return refuse(
            r->fault, 400, NULL,
            "prompt is %.60s; expected a string, a list of token ids, or a list of either",
            given->json.data);

    buffer json = {0};
    put_format(&json, "{\"%s\":%s", given && !given->string.data ? "ids" : "prompt",
               given ? given->json.data : "null");
    if (!index)
        buffer_copy(&json, &r->translation.fields);
    put(&json, "}");
    const bool parsed =
        json.failed
            ? out_of_memory(r->fault)
            : went_well(r->fault, lk_json_request_parse(buffer_text(&json), r->model->tokenizer,
                                                        defaults, &item->parsed));
    buffer_free(&json);
    if (parsed)
        r->request->prompts[index] = *item->parsed->prompt;
    return parsed && check_length(r, item->parsed->prompt) && keep_text(r, given, item);
}

static bool read_each(const reader *r, const lk_json_member *given, size_t count)
{
    request *q = r->request;
    if (!count || count > MAX_PROMPTS)
        return refuse(r->fault, 400, NULL, "prompt is a list of %zu; expected 1 to %d", count,
                      MAX_PROMPTS);
    if (!(q->items = calloc(count, sizeof *q->items)) ||
        !(q->prompts = calloc(count, sizeof *q->prompts)))
        return out_of_memory(r->fault);
    q->count = count;
    for (size_t i = 0; i < count; i++)
        if (!read_prompt(r, given ? &given[i] : NULL, i))
            return false;
    return true;
}

static bool read_prompts(const reader *r)
{
    const lk_json_member *given = r->translation.prompt;
    const char *json = given ? given->json.data : "";
    if (*json != '[' || !strchr("\"[]", json[1 + strspn(json + 1, SPACES)]))
        return read_each(r, given, 1);
    lk_json_members *list;
    const bool good = went_well(r->fault, lk_json_members_parse(given->json, &list)) &&
                      read_each(r, list->items, list->count);
    lk_json_members_destroy(list);
    return good;
}

/* ---- Parameters ---- */

/* OpenAI's limits, where the library's would be 256 tokens. 0 leaves it to the library, under which
 * a guard runs to its end. A max_tokens among the options replaces this. */
static size_t usual_limit(const reader *r, const lk_options *options)
{
    const lk_model_info *info = r->model->info;
    if (lk_options_traits(options) & LK_OPTIONS_GUARD_TEXT)
        return 0;
    if (r->request->shape.chat)
        return info->max_tokens ? 0 : info->context;
    return lk_options_get(options, "think_tokens", NULL) ? 0 : COMPLETION_TOKENS;
}

/* A text's first token is given, and the others are scored behind it. A request must score
 * something, so a lone token is scored behind itself, which the reply leaves out. */
static bool set_up_scoring(const reader *r)
{
    request *q = r->request;
    if (r->model->info->start_token >= 0)
        return refuse(r->fault, 400, NULL,
                      "echo does not go with logprobs here: an encoder's input has none");
    if (!(q->score_prompts = calloc(q->count, sizeof *q->score_prompts)))
        return out_of_memory(r->fault);
    for (size_t i = 0; i < q->count; i++) {
        lk_prompt *p = &q->score_prompts[i];
        if (!q->prompts[i].count)
            return refuse(r->fault, 400, NULL, "prompt is empty, so echo has nothing to score");
        *p = q->prompts[i];
        p->forced = p->ids + (p->count > 1);
        p->forced_count = p->count - (p->count > 1);
        p->count = 1;
    }
    q->score_params = (lk_completer_params)LK_COMPLETER_PARAMS_INIT;
    q->score_params.flags = LK_COMPLETE_SCORE;
    q->score_params.top_logprobs = q->shape.top_logprobs;
    return true;
}

static bool set_up_params(const reader *r)
{
    request *q = r->request;
    const lk_json_request *first = q->items->parsed;
    const int64_t *top = lk_options_get(first->options, "top_logprobs", NULL);
    if (q->shape.logprobs && top) /* it may be the server's default */
        q->shape.top_logprobs = (size_t)*top;
    q->params = *first->params;
    q->params.flags |= q->shape.logprobs ? LK_COMPLETE_LOGPROBS : 0;
    q->params.samples = q->params.n_best = 1; /* whatever the model's num_return_sequences */
    q->params.max_tokens = usual_limit(r, first->options);
    q->compiles =
        r->translation.has_tools || lk_options_traits(first->options) & LK_OPTIONS_GUARD_TEXT;
    return !q->shape.echo || !q->shape.logprobs || set_up_scoring(r);
}

/* A message about a field starts with its name, or quotes it if there is no such option. */
static void name_param(const lk_json_members *body, fault *f)
{
    const char *quote = strchr(f->message, '"');
    const char *name =
        quote && strncmp(f->message, "there is no", 11) == 0 ? quote + 1 : f->message;
    (void)snprintf(f->param, sizeof f->param, "%.*s", (int)strcspn(name, " \"[.:"), name);
    if (!body->count || !body->items->name || !find_member(body, f->param))
        *f->param = '\0';
}

bool request_read(request *q, const served_model *model, bool chat, lk_text json, fault *f)
{
    static const char mark[] = "\xef\xbb\xbf"; /* with which an editor may start a file */
    reader r = {q, model, {.shape.chat = chat}, f};
    lk_json_members *body;
    if (json.size >= strlen(mark) && memcmp(json.data, mark, strlen(mark)) == 0)
        json = (lk_text){json.data + strlen(mark), json.size - strlen(mark)};
    if (!went_well(f, lk_json_members_parse(json, &body)))
        return false;
    bool good = translate(body, model->defaults.options, &r.translation, f);
    q->shape = r.translation.shape;
    good = good && read_prompts(&r) && set_up_params(&r);
    if (!good)
        name_param(body, f);
    buffer_free(&r.translation.fields);
    lk_json_members_destroy(body);
    return good;
}
