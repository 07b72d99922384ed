#include "result.h"

#include "json.h"
#include "output.h"

#include <inttypes.h>

static const char *const finish_names[] = {
    [LK_FINISH_NONE] = "cancelled",      [LK_FINISH_EOS] = "eos",
    [LK_FINISH_LENGTH] = "length",       [LK_FINISH_STOP] = "stop",
    [LK_FINISH_CANCELLED] = "cancelled", [LK_FINISH_ERROR] = "error",
};

/* For each token, a list of [id, log-probability]. */
static void print_alternatives(FILE *out, const lk_result *result)
{
    fputs(",\"top_logprobs\":[", out);
    for (size_t i = 0, at = 0; i < result->count; i++, at += result->top_count) {
        fputs(i ? ",[" : "[", out);
        for (size_t j = 0; j < result->top_count && result->top_ids[at + j] >= 0; j++) {
            fprintf(out, "%s[%" PRId32 ",", j ? "," : "", result->top_ids[at + j]);
            print_json_number(out, result->top_logprobs[at + j]);
            fputc(']', out);
        }
        fputc(']', out);
    }
    fputc(']', out);
}

void print_tool_calls(FILE *out, const lk_tool_call *calls, size_t count)
{
    fputs(",\"tool_calls\":[", out);
    for (size_t i = 0; i < count; i++) {
        fprintf(
            out,
            "%s{\"id\":\"%s\",\"type\":\"function\",\"function\":{\"name\":\"%s\",\"arguments\":",
            i ? "," : "", calls[i].id, calls[i].name);
        print_json_string(out, calls[i].arguments.data, calls[i].arguments.size);
        fputs("}}", out);
    }
    fputc(']', out);
}

/* A line break in JSON is always white space between two of its parts. */
void print_call_lines(FILE *out, const lk_completion *c)
{
    for (size_t i = 0; i < c->call_count; i++) {
        const lk_text arguments = c->calls[i].arguments;
        fprintf(out, "%s{\"name\": \"%s\", \"arguments\": ", i || c->content.size ? "\n" : "",
                c->calls[i].name);
        for (size_t at = 0; at < arguments.size; at++)
            fputc(arguments.data[at] == '\n' ? ' ' : arguments.data[at], out);
        fputs(c->calls[i].whole ? "}" : "", out);
    }
}

static void print_reply(FILE *out, const lk_completion *c)
{
    fputs(",\"content\":", out);
    print_json_string(out, c->content.data, c->content.size);
    fputs(",\"thoughts\":", out);
    print_json_string(out, c->thoughts.data, c->thoughts.size);
    print_tool_calls(out, c->calls, c->call_count);
}

void print_result(FILE *out, const lk_completion *c, size_t prompt, bool is_chat, const char *date,
                  const char *error)
{
    const lk_result *result = c->result;
    print_json_start(out, prompt, c->text, c->text_size, result->tokens, result->count);
    fputs(",\"logprobs\":[", out);
    for (size_t i = 0; i < result->count; i++) {
        fputs(i ? "," : "", out);
        print_json_number(out, result->logprobs[i]);
    }
    fputc(']', out);
    if (result->top_count)
        print_alternatives(out, result);
    fputs(",\"score\":", out);
    print_json_number(out, result->score);
    fputs(",\"total\":", out);
    print_json_number(out, result->total);
    fprintf(out, ",\"finish\":\"%s\",\"seed\":%" PRIu64, finish_names[result->finish],
            result->seed);
    fprintf(out, ",\"rank\":%zu,\"forced\":%s", c->rank, result->forced ? "true" : "false");
    fprintf(out, ",\"cached\":%zu,\"passes\":%zu", result->cached, result->passes);
    if (is_chat)
        print_reply(out, c);
    print_json_field(out, "date", date);
    print_json_field(out, "error", error);
    if (!isnan(c->probability)) {
        fputs(",\"probability\":", out);
        print_json_number(out, c->probability);
    }
}

void complain_of_forced(const char *which)
{
    complain("%sthe token limit forced the result's ending, so its content may be cut or invented; "
             "raise --max-tokens, or --context if that is full",
             which);
}
