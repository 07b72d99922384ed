#include "setup.h"

#include "file.h"

#include <string.h>
#include <unistd.h>

/* The option of the guard on the text, and the file that holds that guard, if one does. */
typedef struct guard_source {
    const char *option, *file;
} guard_source;

/* A schema or a grammar may stand in place of its file's name, but an existing path wins. */
static guard_source source_of(const options *o)
{
    const char *schema = o->schema_file, *grammar = o->grammar_file;
    const char *value = schema ? schema : grammar;
    if (!value)
        return (guard_source){
            lk_options_get(o->generation, "--regex", NULL) ? "--regex" : "--choice", NULL};
    const bool is_inline =
        schema ? schema[strspn(schema, " \t\r\n")] == '{' : strstr(grammar, "::=") != NULL;
    return (guard_source){schema ? "--json-schema" : "--grammar",
                          is_inline && access(value, F_OK) != 0 ? NULL : value};
}

/* Reports the library's last error as one of the guard on the text, if there is one. */
static outcome blame_guard(const options *o, outcome result)
{
    const char *error = lk_last_error();
    if (!(lk_options_traits(o->generation) & LK_OPTIONS_GUARD_TEXT)) {
        complain("%s", error);
        return result;
    }
    const guard_source given = source_of(o);
    const char *source = given.file ? file_name(given.file) : given.option;
    const bool classifies = lk_options_traits(o->generation) & LK_OPTIONS_CLASSIFY;
    complain(classifies && *error == '"' ? "%s %s" : "%s: %s", source, error);
    return result;
}

/* Replaces the name of a guard's file with its text. */
static outcome read_guard(const options *o, guard_source source)
{
    char *bytes = NULL;
    outcome result = file_read(source.file, &bytes);
    if (result == SUCCESS) {
        const char *start = bytes + byte_order_mark_size(bytes);
        const lk_text text = {start, strlen(start)};
        result = check(lk_options_set(o->generation, source.option, LK_OPTION_TEXT, &text, 1));
    }
    free(bytes);
    return result;
}

outcome prepare_options(const options *o)
{
    const guard_source source = source_of(o);
    if (source.file)
        TRY(read_guard(o, source));
    const lk_status status = lk_options_check_pattern(o->generation);
    const bool is_usage = !o->schema_file && !o->grammar_file && status != LK_ERR_MEMORY;
    if (status != LK_OK)
        return blame_guard(o, is_usage ? WRONG_USAGE : FAILURE);
    return SUCCESS;
}

outcome open_engine(const runtime *r, const options *o, lk_text_engine **engine)
{
    lk_text_engine_params params = LK_TEXT_ENGINE_PARAMS_INIT;
    params.engine = &o->engine;
    params.draft_model = r->draft_model;
    params.draft_tokenizer = r->draft_tokenizer;
    return check(lk_text_engine_create(r->model, r->tokenizer, &params, engine));
}

outcome add_request(lk_text_engine *engine, const options *o, lk_completer_params params,
                    const lk_prompt *inputs, size_t count, lk_text_request **request)
{
    params.options = params.options ? params.options : o->generation;
    params.flags = (o->jsonl ? LK_COMPLETE_LOGPROBS : 0) | (o->chat ? LK_COMPLETE_CHAT : 0);
    const lk_status status = lk_text_engine_add(engine, &params, inputs, count, request);
    if (o->tools_file || o->messages_file) /* they may have guards that have not been compiled */
        return check(status);
    if (status == LK_ERR_UNSUPPORTED) /* the pattern has compiled before, so it is a setting */
        return fail("%s (--ignore-setting)", lk_last_error());
    return status != LK_OK && status != LK_ERR_ARGUMENT ? blame_guard(o, FAILURE) : check(status);
}

void print_work(const runtime *r, lk_text_engine *engine)
{
    const lk_timings *timings = lk_text_engine_get_stats(engine)->engine->timings;
    print_model(r);
    print_rate("prompt:", timings->prompt_tokens, timings->prompt_seconds);
    inform("%-10s %zu token%s of prompts, not read again\n", "cached:", timings->cached_tokens,
           timings->cached_tokens == 1 ? "" : "s");
    print_rate("generated:", timings->generated_tokens, timings->generate_seconds);
    if (timings->drafts)
        inform("%-10s %zu fed, %zu accepted\n", "drafts:", timings->drafts,
               timings->accepted_drafts);
    if (timings->generated_tokens)
        inform("%-10s %zu read-backs, %.2f a token\n", "device:", timings->read_backs,
               (double)timings->read_backs / (double)timings->generated_tokens);
}
