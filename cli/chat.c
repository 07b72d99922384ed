/* `logitkit chat`: a conversation on one engine, which so reads each turn's tokens only once. */
#include "commands.h"
#include "history.h"
#include "json.h"
#include "lines.h"
#include "prompts.h"
#include "result.h"
#include "setup.h"

#include <string.h>
#include <unistd.h>

#define HELP                                                                            \
    "Ctrl-C stops an answer. End a line with \\ to go on with the next.\n"              \
    "/undo forgets your last message and its answer, /clear forgets all, and /exit or " \
    "Ctrl-D ends.\n"

typedef struct session {
    const options *o;
    bool interactive; /* a person types, and reads */
    prompts given;    /* only for what all turns share: the system message, the tools, the date */
    line_reader reader;
    runtime runtime;
    lk_text_engine *engine;
    history history;

    char *message; /* that is being typed */
    size_t message_size;

    size_t turns;
    size_t thoughts_shown, content_shown; /* of the running answer */
    bool troubled;                        /* an answer failed, or was forced */
    outcome state;                        /* a failure once anything could not be printed */
} session;

/* ---- An answer ---- */

static outcome show_growth(session *s, const lk_completion *c)
{
    if (s->interactive && c->thoughts.size > s->thoughts_shown) {
        TRY(print_faintly(c->thoughts.data + s->thoughts_shown,
                          c->thoughts.size - s->thoughts_shown));
        s->thoughts_shown = c->thoughts.size;
    }
    if (s->thoughts_shown && !s->content_shown && (c->content.size || c->result->finish))
        fputs(c->content.size || c->call_count ? "\n\n" : "", output);
    s->content_shown +=
        fwrite(c->content.data + s->content_shown, 1, c->content.size - s->content_shown, output);
    return SUCCESS;
}

static outcome end_answer(session *s, const lk_completion *c)
{
    const lk_result *result = c->result;
    if (s->o->jsonl)
        print_result(output, c, s->turns, true, s->given.date, result->message);
    else
        print_call_lines(output, c);
    fputs(s->o->jsonl ? "}\n" : "\n", output);
    TRY(flush_output());
    s->troubled |= result->message || result->forced;
    if (result->message)
        complain("%s", result->message);
    else if (result->forced)
        complain_of_forced("");
    else if (result->finish == LK_FINISH_LENGTH && !s->o->quiet)
        complain("the answer reached --max-tokens, or the end of the context");
    if (!result->message && (c->content.size || result->finish != LK_FINISH_CANCELLED))
        return history_add_reply(&s->history, c);
    history_undo(&s->history);
    return SUCCESS;
}

static outcome take_growth(session *s, const lk_completion *c)
{
    if (!s->o->jsonl)
        TRY(show_growth(s, c));
    return c->result->finish ? end_answer(s, c) : flush_output();
}

static int on_completion(void *user, const lk_completion *c)
{
    session *s = user;
    if (s->state == SUCCESS)
        s->state = take_growth(s, c);
    return s->state != SUCCESS;
}

static outcome run_request(session *s, const lk_json_request *parsed)
{
    lk_completer_params params = *parsed->params;
    params.on_completion = on_completion;
    params.user = s;
    lk_text_request *request;
    TRY(add_request(s->engine, s->o, params, parsed->prompt, 1, &request));
    outcome result = SUCCESS;
    if (lk_text_request_get_info(request)->results > 1)
        result = wrong_usage("a chat has one answer a turn; leave out --samples and --n-best");
    s->thoughts_shown = s->content_shown = 0;
    while (result == SUCCESS && !lk_text_request_done(request) && !interrupted())
        result = check(lk_text_engine_step(s->engine));
    if (result == SUCCESS)
        lk_text_request_cancel(request);
    lk_text_request_destroy(request);
    return result == SUCCESS ? s->state : result;
}

static outcome answer(session *s)
{
    const char *messages;
    lk_json_request *parsed;
    TRY(history_json(&s->history, &messages));
    const lk_status status =
        prompts_parse_chat(&s->given, s->o, s->runtime.tokenizer, messages, &parsed);
    const outcome result = status == LK_OK ? run_request(s, parsed) : check(status);
    lk_json_request_destroy(parsed);
    s->turns++;
    return result;
}

/* ---- A message ---- */

/* On a terminal, lines that arrive together were pasted, and are one message. */
static outcome copy_lines(session *s, FILE *to)
{
    size_t last = 0;
    for (bool waits = true; !interrupted();) {
        lk_text line;
        TRY(lines_next(&s->reader, waits, &line));
        if (!line.data && (!waits || s->reader.ended))
            break;
        if (!line.data)
            continue;
        for (size_t i = last ? last : s->reader.number; i < s->reader.number; i++)
            fputc('\n', to);
        last = s->reader.number;
        waits = s->interactive && line.data[line.size - 1] == '\\';
        fwrite(line.data, 1, line.size - waits, to);
        if (!s->interactive)
            break;
    }
    return SUCCESS;
}

static outcome read_message(session *s)
{
    const char *tool = history_awaits(&s->history);
    if (s->interactive)
        fprintf(output, "\n%s%s> ", tool ? tool : "", tool ? " returns" : "");
    TRY(flush_output());
    free(s->message);
    s->message = NULL;
    FILE *to = open_memstream(&s->message, &s->message_size);
    if (!to)
        return fail("out of memory");
    const outcome result = copy_lines(s, to);
    return (fclose(to) == 0 && s->message) || result != SUCCESS ? result : fail("out of memory");
}

/* From a pipe, every line is a message. */
static bool is_command(const session *s, const char *name)
{
    return s->interactive && strcmp(s->message, name) == 0;
}

static outcome take_message(session *s)
{
    if (is_command(s, "/help")) {
        fputs(HELP, output);
    } else if (is_command(s, "/undo")) {
        history_undo(&s->history);
    } else if (is_command(s, "/clear")) {
        history_clear(&s->history);
    } else if (strlen(s->message) < s->message_size || !is_utf8(s->message)) {
        complain("line %zu is not UTF-8 text", s->reader.number);
        s->troubled = true;
    } else {
        history_add_input(&s->history, s->message, s->message_size);
        return history_awaits(&s->history) ? SUCCESS : answer(s);
    }
    return SUCCESS;
}

/* ---- The command ---- */

static outcome prepare(session *s, const options *o)
{
    TRY(lines_open(&s->reader, "-", LK_MAX_REQUEST_BYTES));
    TRY(history_open(&s->history));
    TRY(prompts_read_shared(&s->given, o));
    TRY(prepare_options(o));
    if (!lk_options_get(o->generation, "--max-tokens", NULL))
        TRY(check(lk_options_set(o->generation, "--max-tokens", LK_OPTION_INTEGER,
                                 &(int64_t){LK_MAX_HISTORY}, 1)));
    TRY(runtime_open(&s->runtime, o, true));

    /* A faulty tool or template shows before the weights are fetched, and before anybody types. */
    lk_json_request *trial;
    const lk_status status = prompts_parse_chat(&s->given, o, s->runtime.tokenizer,
                                                "[{\"role\":\"user\",\"content\":\"Hi\"}]", &trial);
    lk_json_request_destroy(trial);
    TRY(check(status));
    TRY(runtime_load(&s->runtime, o));
    return open_engine(&s->runtime, o, &s->engine);
}

static outcome converse(session *s, const options *o)
{
    TRY(prepare(s, o));
    if (s->interactive && !o->quiet)
        TRY(print_faintly(HELP, strlen(HELP)));
    for (;;) {
        TRY(read_message(s));
        if (!interrupted() && (!s->message_size || is_command(s, "/exit")))
            break;
        if (!interrupted())
            TRY(take_message(s));
        if (interrupted() && (!s->interactive || terminated()))
            return check(LK_ERR_CANCELLED);
        forget_interrupt();
    }
    fputs(s->interactive && !s->message_size ? "\n" : "", output);
    TRY(flush_output());
    if (!o->quiet && s->turns) {
        print_work(&s->runtime, s->engine);
        print_date(s->given.date);
    }
    return s->troubled && !s->interactive ? FAILURE : SUCCESS;
}

outcome run_chat(const options *o)
{
    session s = {.o = o, .interactive = !o->jsonl && isatty(STDIN_FILENO) && isatty(STDOUT_FILENO)};
    const outcome result = converse(&s, o);
    free(s.message);
    history_close(&s.history);
    lk_text_engine_destroy(s.engine);
    runtime_close(&s.runtime);
    lines_close(&s.reader);
    prompts_free(&s.given);
    return result;
}
