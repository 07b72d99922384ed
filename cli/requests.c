/* `logitkit generate --requests`: JSON Lines in, and JSON Lines out in the same order. One loop
 * reads the lines that the engine has room for, takes a step, and prints what is next in turn. */
#include "commands.h"
#include "lines.h"
#include "prompts.h"
#include "reorder.h"
#include "result.h"
#include "setup.h"

#include <logitkit/json_request.h>

#include <string.h>

/* Unfinished results for each of the engine's rows: one runs, and one is ready to follow it. */
#define RESULTS_PER_ROW 2

typedef struct job job;

/* A line that is being worked on. */
typedef struct line {
    job *job;
    size_t index, number; /* among the requests, from 0, and in the file, from 1 */
    lk_json_request *parsed;
    lk_text_request *request;
    place *places; /* one for each result that it may have */
    size_t place_count;
    bool failed;
    struct line *next;
} line;

struct job {
    const options *o;
    prompts given; /* only for what its chats share */
    line_reader reader;
    runtime runtime;
    lk_text_engine *engine;
    lk_text_request *defaults; /* has no prompt. It checks the options, and keeps their guard */

    line *lines, **tail;
    reorder_buffer order;
    FILE *scratch; /* writes one object to `object` */
    char *object;
    size_t object_size;

    size_t count, failed;
    bool forced, warned;
    outcome state; /* a failure once anything could not be printed */
};

/* ---- Results ---- */

static void name_line(const line *l, char *name, size_t size)
{
    (void)snprintf(name, size, "prompt %zu (line %zu): ", l->index, l->number);
}

static void note_trouble(line *l, const lk_result *result)
{
    char name[80];
    name_line(l, name, sizeof name);
    if (result->message && !l->failed) {
        complain("%s%s", name, result->message);
        l->failed = true;
        l->job->failed++;
    }
    if (result->forced && result->finish == LK_FINISH_LENGTH) {
        complain_of_forced(name);
        l->job->forced = true;
    }
}

static outcome put_result(line *l, const lk_completion *c)
{
    job *j = l->job;
    const lk_json_request *parsed = l->parsed;
    rewind(j->scratch);
    print_result(j->scratch, c, l->index, parsed && parsed->flags & LK_COMPLETE_CHAT,
                 parsed ? parsed->date : NULL, c->result->message);
    fprintf(j->scratch, ",\"ranks\":%zu", c->ranks);
    if (parsed && parsed->id)
        fprintf(j->scratch, ",\"id\":%s", parsed->id);
    fputs("}\n", j->scratch);
    if (fflush(j->scratch) != 0 || ferror(j->scratch))
        return fail("out of memory");
    note_trouble(l, c->result);
    TRY(reorder_close(&j->order, &l->places[c->rank], j->object, j->object_size));
    for (size_t rank = c->ranks; !c->rank && rank < l->place_count; rank++) /* it found fewer */
        TRY(reorder_close(&j->order, &l->places[rank], "", 0));
    return SUCCESS;
}

static int on_completion(void *user, const lk_completion *c)
{
    line *l = user;
    if (c->result->finish != LK_FINISH_NONE && l->job->state == SUCCESS)
        l->job->state = put_result(l, c);
    return 0;
}

/* ---- Lines ---- */

static lk_status add_to_engine(line *l, lk_text text)
{
    const job *j = l->job;
    if (text.size <= LK_MAX_REQUEST_BYTES && memchr(text.data, 0, text.size)) {
        lk_set_error("it holds a zero byte, as UTF-16 does; save the file as UTF-8 text");
        return LK_ERR_FORMAT;
    }
    lk_json_request_params defaults = prompts_defaults(&j->given, j->o);
    defaults.options = j->o->generation;
    const lk_status status =
        lk_json_request_parse(text, j->runtime.tokenizer, &defaults, &l->parsed);
    if (status != LK_OK)
        return status;
    lk_completer_params params = *l->parsed->params;
    params.flags |= LK_COMPLETE_LOGPROBS;
    params.on_completion = on_completion;
    params.user = l;
    return lk_text_engine_add(j->engine, &params, l->parsed->prompt, 1, &l->request);
}

static outcome add_line(job *j, lk_text text)
{
    line *l = *j->tail = calloc(1, sizeof *l);
    if (!l)
        return fail("out of memory");
    *l = (line){.job = j, .index = j->count++, .number = j->reader.number};
    j->tail = &l->next;
    const lk_status status = add_to_engine(l, text);
    const lk_completer_info *info = l->request ? lk_text_request_get_info(l->request) : NULL;
    l->place_count = info ? info->results : 1;
    if (!(l->places = calloc(l->place_count, sizeof *l->places)))
        return j->state = fail("out of memory");
    for (size_t i = 0; i < l->place_count; i++)
        reorder_open(&j->order, &l->places[i]);

    if (!info) {
        const lk_result error = {
            .finish = LK_FINISH_ERROR, .status = status, .message = lk_last_error()};
        (void)on_completion(l, &(lk_completion){.result = &error, .ranks = 1, .probability = NAN});
    } else if (info->unused_option && !j->warned) {
        complain("line %zu, and any like it: going on without %s, which needs beams", l->number,
                 info->unused_option);
        j->warned = true;
    }
    return j->state;
}

/* Frees the lines that are done, or all. */
static void drop_lines(job *j, bool all)
{
    for (j->tail = &j->lines; *j->tail;) {
        line *l = *j->tail;
        if (!all && l->request && !lk_text_request_done(l->request)) {
            j->tail = &l->next;
            continue;
        }
        *j->tail = l->next;
        lk_text_request_destroy(l->request);
        lk_json_request_destroy(l->parsed);
        free(l->places);
        free(l);
    }
}

/* Waits for a line only if there is nothing else to do. Bad lines leave no place open, so the lines
 * are counted as well. */
static outcome read_lines(job *j)
{
    const size_t room = RESULTS_PER_ROW * lk_text_engine_get_stats(j->engine)->engine->max_rows;
    for (size_t added = 0; added < room && j->order.open < room && !interrupted(); added++) {
        lk_text text;
        TRY(lines_next(&j->reader, !j->lines, &text));
        if (!text.data)
            break;
        TRY(add_line(j, text));
    }
    return SUCCESS;
}

/* ---- The command ---- */

static outcome prepare(job *j, const options *o)
{
    TRY(lines_open(&j->reader, o->requests_file, LK_MAX_REQUEST_BYTES));
    TRY(prompts_read_shared(&j->given, o));
    TRY(prepare_options(o));
    const bool needs_tokenizer = lk_options_traits(o->generation) & LK_OPTIONS_NEED_TOKENIZER;
    TRY(runtime_open(&j->runtime, o, o->chat || needs_tokenizer));
    TRY(runtime_load(&j->runtime, o));
    TRY(open_engine(&j->runtime, o, &j->engine));
    lk_completer_params params = LK_COMPLETER_PARAMS_INIT;
    params.on_completion = on_completion;
    TRY(add_request(j->engine, o, params, NULL, 0, &j->defaults));
    j->scratch = open_memstream(&j->object, &j->object_size);
    return j->scratch ? SUCCESS : fail("out of memory");
}

static outcome run_lines(job *j)
{
    while (!j->reader.ended || j->lines) {
        if (interrupted())
            return check(LK_ERR_CANCELLED);
        TRY(read_lines(j));
        TRY(flush_output());
        TRY(check(lk_text_engine_step(j->engine)));
        TRY(j->state);
        TRY(flush_output());
        drop_lines(j, false);
    }
    return SUCCESS;
}

static outcome serve(job *j, const options *o)
{
    TRY(prepare(j, o));
    const outcome result = run_lines(j);
    /* After an interruption this closes every place, so all that has finished is printed. */
    for (const line *l = j->lines; l; l = l->next)
        lk_text_request_cancel(l->request);
    TRY(result);
    if (!o->quiet) {
        print_work(&j->runtime, j->engine);
        inform("%-10s %zu, of which %zu failed\n", "requests:", j->count, j->failed);
    }
    return j->failed || j->forced ? FAILURE : SUCCESS;
}

outcome run_requests(const options *o)
{
    job j = {.o = o};
    j.tail = &j.lines;
    const outcome result = serve(&j, o);
    drop_lines(&j, true);
    if (j.scratch)
        (void)fclose(j.scratch);
    free(j.object);
    reorder_free(&j.order);
    lk_text_request_destroy(j.defaults);
    lk_text_engine_destroy(j.engine);
    runtime_close(&j.runtime);
    lines_close(&j.reader);
    prompts_free(&j.given);
    return result;
}
