#include "translate.h"

#include <inttypes.h>
#include <logitkit/generate.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct translator {
    const lk_json_members *body;
    const lk_options *defaults;
    translation *out;
    fault *fault;
} translator;

const lk_json_member *find_member(const lk_json_members *object, const char *name)
{
    for (const lk_json_member *m = object->items; m < object->items + object->count; m++)
        if (strcmp(m->name, name) == 0)
            return is_text(m->json, "null") ? NULL : m;
    return NULL;
}

bool refuse_member(fault *f, const lk_json_member *m, const char *expected)
{
    return refuse(f, 400, NULL, "%s is %.60s; expected %s", m->name, m->json.data, expected);
}

static bool pass_as(const translator *t, const char *name, lk_text json)
{
    put(&t->out->fields, ",");
    put_string(&t->out->fields, text_of(name));
    put(&t->out->fields, ":");
    put_bytes(&t->out->fields, json.data, json.size);
    return true;
}

static bool pass(const translator *t, const lk_json_member *m)
{
    return pass_as(t, m->name, m->json);
}

/* ---- Values ---- */

/* NaN for any other kind of value, or for none. */
static double number_of(const lk_json_member *m)
{
    return m && strchr("-0123456789", *m->json.data) ? strtod(m->json.data, NULL) : NAN;
}

static bool read_whole(const translator *t, const lk_json_member *m, size_t low, size_t high,
                       size_t *whole)
{
    const double number = number_of(m);
    char expected[64];
    if (number >= (double)low && number <= (double)high && number == floor(number)) {
        *whole = (size_t)number;
        return true;
    }
    (void)snprintf(expected, sizeof expected, "a whole number from %zu to %zu", low, high);
    return refuse_member(t->fault, m, expected);
}

static bool is_true(const lk_json_member *m)
{
    return m && is_text(m->json, "true");
}

/* `m` may be NULL. */
static bool read_switch(const translator *t, const lk_json_member *m, bool *on)
{
    *on = is_true(m);
    return !m || *on || is_text(m->json, "false") || refuse_member(t->fault, m, "true or false");
}

static bool open_object(const translator *t, const lk_json_member *m, lk_json_members **object)
{
    return *m->json.data == '{' ? went_well(t->fault, lk_json_members_parse(m->json, object))
                                : refuse_member(t->fault, m, "an object");
}

/* ---- The reply's shape ---- */

static bool take_stream(const translator *t, const lk_json_member *m)
{
    return read_switch(t, m, &t->out->shape.stream);
}

static bool take_stream_options(const translator *t, const lk_json_member *m)
{
    lk_json_members *options = NULL;
    const bool good = open_object(t, m, &options) &&
                      read_switch(t, find_member(options, "include_usage"), &t->out->shape.usage);
    lk_json_members_destroy(options);
    return good;
}

static bool take_echo(const translator *t, const lk_json_member *m)
{
    return read_switch(t, m, &t->out->shape.echo) &&
           (!t->out->shape.echo || !t->out->shape.chat ||
            refuse(t->fault, 400, NULL, "echo applies to /v1/completions"));
}

static bool take_top_logprobs(const translator *t, const lk_json_member *m)
{
    reply_shape *shape = &t->out->shape;
    if (!read_whole(t, m, 0, LK_MAX_TOP_LOGPROBS, &shape->top_logprobs))
        return false;
    shape->logprobs |= shape->top_logprobs > 0;
    return pass_as(t, "top_logprobs", m->json);
}

/* A switch in a chat, and else the number of alternatives. */
static bool take_logprobs(const translator *t, const lk_json_member *m)
{
    bool on = true;
    const bool counts = !t->out->shape.chat && !isnan(number_of(m));
    if (counts && find_member(t->body, "top_logprobs"))
        return refuse(t->fault, 400, NULL, "logprobs as a number does not go with top_logprobs");
    const bool good = counts ? take_top_logprobs(t, m) : read_switch(t, m, &on);
    t->out->shape.logprobs |= on;
    return good;
}

/* ---- Options ---- */

static bool take_prompt(const translator *t, const lk_json_member *m)
{
    t->out->prompt = m;
    return !t->out->shape.chat ||
           refuse(t->fault, 400, NULL, "prompt applies to /v1/completions; a chat has messages");
}

static bool take_messages(const translator *t, const lk_json_member *m)
{
    return t->out->shape.chat
               ? pass(t, m)
               : refuse(t->fault, 400, NULL, "%s applies to /v1/chat/completions", m->name);
}

static bool take_tools(const translator *t, const lk_json_member *m)
{
    t->out->has_tools = true;
    return take_messages(t, m);
}

/* Where both are given, the newer name wins. */
static bool take_max_tokens(const translator *t, const lk_json_member *m)
{
    const lk_json_member *newer = find_member(t->body, "max_completion_tokens");
    size_t most;
    if (newer && newer != m)
        return true;
    if (!read_whole(t, m, !is_true(find_member(t->body, "echo")), LK_MAX_HISTORY, &most))
        return false;
    t->out->shape.only_echo = !most;
    return !most || pass_as(t, "max_tokens", m->json);
}

static bool is_above_one_by_default(const translator *t, const char *flag)
{
    const int64_t *value = lk_options_get(t->defaults, flag, NULL);
    return value && *value > 1;
}

static bool searches(const translator *t)
{
    const lk_json_member *own = find_member(t->body, "beams");
    return own ? number_of(own) > 1
               : is_above_one_by_default(t, "--beams") || is_above_one_by_default(t, "--n-best");
}

/* Many clients send n = 1 unasked, which must not turn sampling on as `samples` would. So it is
 * passed only where it replaces a default. */
static bool take_n(const translator *t, const lk_json_member *m)
{
    const bool ranks = searches(t);
    const char *name = ranks ? "n_best" : "samples";
    size_t n;
    if (!read_whole(t, m, 1, MAX_SAMPLES, &n))
        return false;
    if (find_member(t->body, name))
        return n == 1 ||
               refuse(t->fault, 400, NULL, "n stands for %s here; give just one of them", name);
    return (n == 1 && !is_above_one_by_default(t, ranks ? "--n-best" : "--samples")) ||
           pass_as(t, name, m->json);
}

static bool take_samples(const translator *t, const lk_json_member *m)
{
    size_t samples;
    return read_whole(t, m, 1, MAX_SAMPLES, &samples) && pass(t, m);
}

static bool take_best_of(const translator *t, const lk_json_member *m)
{
    return number_of(m) == 1 || number_of(m) == number_of(find_member(t->body, "n")) ||
           refuse_member(t->fault, m, "1 or n; beams searches for the best results");
}

/* OpenAI's seeds have a sign. The bits of -1 are those of LK_SEED_RANDOM, as other servers have it.
 */
static bool take_seed(const translator *t, const lk_json_member *m)
{
    const char *text = m->json.data;
    char bits[24];
    if (*text != '-' || text[1 + strspn(text + 1, "0123456789")] || number_of(m) < -0x1p63)
        return pass(t, m);
    const uint64_t seed = (uint64_t)strtoll(text, NULL, 10);
    (void)snprintf(bits, sizeof bits, "%" PRIu64, seed);
    return seed == LK_SEED_RANDOM || pass_as(t, m->name, text_of(bits));
}

/* A schema always holds, so `strict` changes nothing. */
static bool take_schema(const translator *t, const lk_json_member *m)
{
    lk_json_members *wrapper = NULL;
    if (!open_object(t, m, &wrapper))
        return false;
    const lk_json_member *schema = find_member(wrapper, "schema");
    const bool good = schema ? pass_as(t, "json_schema", schema->json)
                             : refuse(t->fault, 400, NULL, "response_format has no schema");
    lk_json_members_destroy(wrapper);
    return good;
}

static bool read_format(const translator *t, const lk_json_member *m, const lk_json_members *format)
{
    const lk_json_member *type = find_member(format, "type"),
                         *schema = find_member(format, "schema");
    const lk_json_member *wrapper = find_member(format, "json_schema");
    const lk_text kind = type ? type->string : (lk_text){0};
    if (is_text(kind, "text") && !schema && !wrapper)
        return true;
    if (find_member(t->body, "json_schema"))
        return refuse(t->fault, 400, NULL, "response_format does not go with json_schema");
    if (is_text(kind, "json_schema") && wrapper && !schema)
        return take_schema(t, wrapper);
    if (is_text(kind, "json_object") && !wrapper)
        return pass_as(t, "json_schema", schema ? schema->json : text_of("{\"type\":\"object\"}"));
    return refuse_member(t->fault, m,
                         "the type text, json_object, or json_schema with a json_schema beside it");
}

static bool take_response_format(const translator *t, const lk_json_member *m)
{
    lk_json_members *format = NULL;
    const bool good = open_object(t, m, &format) && read_format(t, m, format);
    lk_json_members_destroy(format);
    return good;
}

/* ---- What logitkit lacks ---- */

static bool take_suffix(const translator *t, const lk_json_member *m)
{
    return is_text(m->string, "") || refuse(t->fault, 400, NULL, "suffix is not supported");
}

static bool take_modalities(const translator *t, const lk_json_member *m)
{
    lk_json_members *list = NULL;
    const bool good = *m->json.data == '[' && lk_json_members_parse(m->json, &list) == LK_OK &&
                      list->count == 1 && is_text(list->items->string, "text");
    lk_json_members_destroy(list);
    return good || refuse_member(t->fault, m, "[\"text\"]");
}

static bool take_ids(const translator *t, const lk_json_member *m)
{
    return refuse_member(t->fault, m, "token ids as the prompt of /v1/completions");
}

static const struct {
    const char *name;
    bool (*take)(const translator *t, const lk_json_member *m); /* NULL: it changes no result */
} fields[] = {
    {"prompt", take_prompt},
    {"messages", take_messages},
    {"chat", take_messages},
    {"system", take_messages},
    {"tools", take_tools},
    {"tool_choice", take_messages},
    {"parallel_tool_calls", take_messages},
    {"chat_template_kwargs", take_messages},
    {"stream", take_stream},
    {"stream_options", take_stream_options},
    {"echo", take_echo},
    {"logprobs", take_logprobs},
    {"top_logprobs", take_top_logprobs},
    {"max_tokens", take_max_tokens},
    {"max_completion_tokens", take_max_tokens},
    {"n", take_n},
    {"samples", take_samples},
    {"best_of", take_best_of},
    {"seed", take_seed},
    {"response_format", take_response_format},
    {"suffix", take_suffix},
    {"modalities", take_modalities},
    {"ids", take_ids},
    {"model", NULL},
    {"user", NULL},
    {"safety_identifier", NULL},
    {"metadata", NULL},
    {"store", NULL},
    {"service_tier", NULL},
    {"prediction", NULL},
    {"prompt_cache_key", NULL},
    {"prompt_cache_options", NULL},
    {"prompt_cache_retention", NULL},
};

static bool take(const translator *t, const lk_json_member *m)
{
    for (size_t i = 0; i < COUNT(fields); i++)
        if (strcmp(m->name, fields[i].name) == 0)
            return !fields[i].take || fields[i].take(t, m);
    return pass(t, m);
}

bool translate(const lk_json_members *body, const lk_options *defaults, translation *out, fault *f)
{
    const translator t = {body, defaults, out, f};
    const char *input = out->shape.chat ? "messages" : "prompt";
    if (body->count && !body->items->name)
        return refuse(f, 400, NULL, "the body is a list; expected a JSON object");
    for (const lk_json_member *m = body->items; m < body->items + body->count; m++)
        if (!is_text(m->json, "null") && !take(&t, m))
            return false;
    if (!find_member(body, input))
        return refuse(f, 400, "missing_required_parameter", "%s is missing", input);
    return !out->fields.failed || out_of_memory(f);
}
