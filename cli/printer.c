#include "printer.h"

#include "json.h"

#include <inttypes.h>
#include <string.h>
#include <unistd.h>

/* One result's output. With --jsonl it holds the text at first, and in the end the object. */
typedef struct draft {
    lk_text_stream *stream;
    FILE *out; /* writes to `bytes`; open from the first token to the last */
    char *bytes;
    size_t size, printed;
    bool done;
} draft;

struct printer {
    const options *options;
    prompts *prompts;
    const lk_tokenizer *tokenizer;
    lk_text_stream_params stream_params;
    draft *drafts;
    size_t count;
    size_t next;   /* the first result that is not wholly printed */
    bool headings; /* a person is reading several texts */
    outcome state;
};

static const char *const finish_names[] = {
    [LK_FINISH_NONE] = "cancelled",      [LK_FINISH_EOS] = "eos",
    [LK_FINISH_LENGTH] = "length",       [LK_FINISH_STOP] = "stop",
    [LK_FINISH_CANCELLED] = "cancelled", [LK_FINISH_ERROR] = "error",
};

outcome printer_create(const options *o, prompts *list, const lk_tokenizer *tokenizer,
                       bool continues, printer **created)
{
    printer *p = *created = calloc(1, sizeof *p);
    const size_t count = list->count * o->generate.samples;
    if (!p || !(p->drafts = calloc(count, sizeof *p->drafts)))
        return fail("out of memory");
    p->options = o;
    p->prompts = list;
    p->tokenizer = tokenizer;
    p->stream_params = (lk_text_stream_params)LK_TEXT_STREAM_PARAMS_INIT;
    p->stream_params.stops = o->stops.items;
    p->stream_params.stop_count = o->stops.count;
    p->stream_params.flags = continues ? LK_STREAM_CONTINUES : 0;
    p->count = count;
    p->headings = count > 1 && !o->jsonl && !o->quiet && isatty(STDOUT_FILENO);
    return SUCCESS;
}

void printer_destroy(printer *p)
{
    if (!p)
        return;
    for (draft *d = p->drafts; d && d < p->drafts + p->count; d++) {
        lk_text_stream_destroy(d->stream);
        if (d->out)
            (void)fclose(d->out);
        free(d->bytes);
    }
    free(p->drafts);
    free(p);
}

static outcome open_bytes(draft *d)
{
    d->bytes = NULL;
    d->out = open_memstream(&d->bytes, &d->size);
    return d->out ? SUCCESS : fail("out of memory");
}

static outcome close_bytes(draft *d)
{
    const bool failed = ferror(d->out), closed = fclose(d->out) == 0;
    d->out = NULL;
    return closed && !failed && d->bytes ? SUCCESS : fail("out of memory");
}

static outcome begin(const printer *p, draft *d)
{
    if (d->out)
        return SUCCESS;
    if (p->tokenizer)
        TRY(check(lk_text_stream_create(p->tokenizer, &p->stream_params, &d->stream)));
    return open_bytes(d);
}

static void add_token(const printer *p, draft *d, const lk_result *result)
{
    const int32_t token = result->tokens[result->count - 1];
    if (d->stream) {
        size_t size;
        const char *text = lk_text_stream_push(d->stream, token, &size);
        fwrite(text, 1, size, d->out);
    } else if (!p->options->jsonl) {
        fprintf(d->out, "%s%" PRId32, result->count > 1 ? "," : "", token);
    }
}

static void print_object(FILE *out, const lk_result *result, const char *text, size_t size)
{
    print_json_start(out, result->prompt, text, size, result->tokens, result->count);
    fputs(",\"logprobs\":[", out);
    for (size_t i = 0; i < result->count; i++) {
        fputs(i ? "," : "", out);
        print_json_number(out, result->logprobs[i]);
    }
    fputs("],\"score\":", out);
    print_json_number(out, result->score);
    fprintf(out, ",\"finish\":\"%s\",\"seed\":%" PRIu64, finish_names[result->finish],
            result->seed);
    if (result->finish == LK_FINISH_ERROR) {
        fputs(",\"error\":", out);
        print_json_string(out, result->message, strlen(result->message));
    }
    fputs("}\n", out);
}

static outcome turn_into_object(draft *d, const lk_result *result)
{
    char *text = d->bytes;
    const size_t size = d->size;
    const outcome opened = open_bytes(d);
    if (opened == SUCCESS)
        print_object(d->out, result, text, size);
    free(text);
    return opened == SUCCESS ? close_bytes(d) : opened;
}

static outcome end(printer *p, draft *d, lk_result result)
{
    const bool failed = result.finish == LK_FINISH_ERROR;
    if (failed) {
        /* A text that could not be encoded ran as an empty prompt, but has a better reason. */
        const prompt *source = &p->prompts->items[result.prompt];
        if (source->error && !source->count)
            result.message = source->error;
        TRY(prompts_reject(p->prompts, result.prompt, result.message));
    }
    if (d->stream) {
        size_t size;
        const char *text = lk_text_stream_finish(d->stream, &size);
        fwrite(text, 1, size, d->out);
        lk_text_stream_destroy(d->stream);
        d->stream = NULL;
    }
    /* In a batch, a failure leaves an empty line so that the others keep their places. */
    if (!p->options->jsonl && (result.count || (failed && p->count > 1)))
        fputc('\n', d->out);
    TRY(close_bytes(d));
    d->done = true;
    return p->options->jsonl ? turn_into_object(d, &result) : SUCCESS;
}

static void print_heading(const printer *p)
{
    const size_t samples = p->options->generate.samples;
    if (samples > 1)
        printf("--- prompt %zu, sample %zu ---\n", p->next / samples, p->next % samples);
    else
        printf("--- prompt %zu ---\n", p->next);
}

/* Prints all that no unfinished result stands in front of. */
static outcome print_ready(printer *p)
{
    for (; p->next < p->count; p->next++) {
        draft *d = &p->drafts[p->next];
        if (!d->done && (!d->out || p->options->jsonl))
            break;
        if (d->out && fflush(d->out) != 0)
            return fail("out of memory");
        if (p->headings && d->size && !d->printed)
            print_heading(p);
        d->printed += fwrite(d->bytes + d->printed, 1, d->size - d->printed, stdout);
        if (!d->done || ferror(stdout))
            break;
        free(d->bytes);
        d->bytes = NULL;
    }
    return flush_output();
}

static outcome update(printer *p, lk_result *result, bool gained)
{
    draft *d = &p->drafts[result->index];
    TRY(begin(p, d));
    if (gained)
        add_token(p, d, result);
    if (d->stream && lk_text_stream_stopped(d->stream))
        result->finish = LK_FINISH_STOP;
    if (result->finish != LK_FINISH_NONE)
        TRY(end(p, d, *result));
    return print_ready(p);
}

lk_action printer_on_result(void *user, const lk_result *result)
{
    printer *p = user;
    lk_result seen = *result;
    if (p->state == SUCCESS)
        p->state = update(p, &seen, result->finish != LK_FINISH_ERROR);
    if (p->state != SUCCESS || interrupted())
        return LK_ACTION_CANCEL;
    return seen.finish == LK_FINISH_STOP ? LK_ACTION_STOP : LK_ACTION_CONTINUE;
}

outcome printer_finish(printer *p, const lk_results *results)
{
    TRY(p->state);
    for (size_t i = 0; i < lk_results_count(results); i++) {
        lk_result result = *lk_results_get(results, i);
        if (!p->drafts[i].done)
            TRY(update(p, &result, false));
    }
    return SUCCESS;
}
