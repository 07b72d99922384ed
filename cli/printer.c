#include "printer.h"

#include "json.h"
#include "stops.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <unistd.h>

/* One result's output. With --jsonl it holds the text at first, and in the end the object. */
typedef struct draft {
    lk_text_stream *stream;
    FILE *out; /* writes to `bytes`; open from the first token to the last */
    char *bytes;
    size_t size, printed;
    char *text; /* a copy, if later results must differ from it */
    size_t text_size;
    size_t prompt;
    size_t tokens; /* taken in so far */
    double total, score;
    bool has_line, done;
} draft;

/* One prompt's beam results, which come whole and best first. */
typedef struct ranking {
    size_t prompt, count;
    size_t kept;     /* those that have a draft */
    double log_sum;  /* of their probabilities */
    bool incomplete; /* the search failed or was cut short */
} ranking;

struct printer {
    const options *options;
    const settings *settings;
    prompts *prompts;
    const lk_tokenizer *tokenizer;
    lk_text_stream_params stream_params;
    draft *drafts; /* [prompts][settings->shown] */
    size_t count;
    size_t next;     /* the first draft that is not wholly printed */
    ranking ranking; /* the one that is still open */
    size_t ranked;   /* beam results so far, of all prompts */
    bool person;     /* is reading, and gets headings and probabilities */
    outcome state;
};

static const char *const finish_names[] = {
    [LK_FINISH_NONE] = "cancelled",      [LK_FINISH_EOS] = "eos",
    [LK_FINISH_LENGTH] = "length",       [LK_FINISH_STOP] = "stop",
    [LK_FINISH_CANCELLED] = "cancelled", [LK_FINISH_ERROR] = "error",
};

outcome printer_create(const options *o, const settings *s, prompts *list,
                       const lk_tokenizer *tokenizer, printer **created)
{
    printer *p = *created = calloc(1, sizeof *p);
    const size_t count = list->count * s->shown;
    if (!p || !(p->drafts = calloc(count, sizeof *p->drafts)))
        return fail("out of memory");
    p->options = o;
    p->settings = s;
    p->prompts = list;
    p->tokenizer = tokenizer;
    p->stream_params = (lk_text_stream_params)LK_TEXT_STREAM_PARAMS_INIT;
    p->stream_params.stops = o->stops.items;
    p->stream_params.stop_count = o->stops.count;
    p->stream_params.flags =
        (s->continues ? LK_STREAM_CONTINUES : 0) | (options_guard_text(o) ? LK_STREAM_VERBATIM : 0);
    p->count = count;
    p->person = !o->jsonl && !o->quiet && isatty(STDOUT_FILENO);
    return SUCCESS;
}

static void clear_draft(draft *d)
{
    lk_text_stream_destroy(d->stream);
    if (d->out)
        (void)fclose(d->out);
    free(d->bytes);
    free(d->text);
    *d = (draft){0};
}

void printer_destroy(printer *p)
{
    if (!p)
        return;
    for (draft *d = p->drafts; d && d < p->drafts + p->count; d++)
        clear_draft(d);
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

static void add_tokens(const printer *p, draft *d, const lk_result *result)
{
    /* An EOS may be an ordinary token, whose piece is no part of what a guard has matched. */
    const bool hides_eos = result->finish == LK_FINISH_EOS && options_guard_text(p->options);
    for (; d->tokens < result->count - hides_eos; d->tokens++) {
        const int32_t token = result->tokens[d->tokens];
        if (d->stream) {
            size_t size;
            const char *text = lk_text_stream_push(d->stream, token, &size);
            fwrite(text, 1, size, d->out);
        } else if (!p->options->jsonl) {
            fprintf(d->out, "%s%" PRId32, d->tokens ? "," : "", token);
        }
    }
}

/* Leaves the object open. */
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
    fputs(",\"total\":", out);
    print_json_number(out, result->total);
    fprintf(out, ",\"finish\":\"%s\",\"seed\":%" PRIu64, finish_names[result->finish],
            result->seed);
    if (result->finish == LK_FINISH_ERROR) {
        fputs(",\"error\":", out);
        print_json_string(out, result->message, strlen(result->message));
    }
}

static outcome turn_into_object(draft *d, const lk_result *result)
{
    TRY(close_bytes(d));
    char *text = d->bytes;
    const size_t size = d->size;
    const outcome opened = open_bytes(d);
    if (opened == SUCCESS)
        print_object(d->out, result, text, size);
    free(text);
    return opened;
}

static void finish_text(draft *d)
{
    if (!d->stream)
        return;
    size_t size;
    const char *text = lk_text_stream_finish(d->stream, &size);
    fwrite(text, 1, size, d->out);
    lk_text_stream_destroy(d->stream);
    d->stream = NULL;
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
    finish_text(d);
    d->total = result.total;
    d->score = result.score;
    /* In a batch, a failure leaves an empty line so that the others keep their places. */
    d->has_line = result.count || (failed && p->count > 1);
    return p->options->jsonl ? turn_into_object(d, &result) : SUCCESS;
}

/* Follows end(). `probability` is NaN if there is none. */
static outcome seal(const printer *p, draft *d, double probability)
{
    if (p->options->jsonl) {
        if (!isnan(probability)) {
            fputs(",\"probability\":", d->out);
            print_json_number(d->out, probability);
        }
        fputc('}', d->out);
    } else if (p->person && !isnan(probability)) {
        fprintf(d->out, "  (%.1f%%)", 100 * probability);
    }
    if (p->options->jsonl || d->has_line)
        fputc('\n', d->out);
    d->done = true;
    return close_bytes(d);
}

static bool has_beams(const printer *p)
{
    return p->settings->params.beams > 1;
}

static void print_heading(const printer *p, const draft *d)
{
    const size_t shown = p->settings->shown, index = d->prompt, place = p->next - index * shown;
    if (shown == 1 || p->settings->weighs) {
        if (!place && p->prompts->count > 1)
            printf("--- prompt %zu ---\n", index);
    } else if (has_beams(p)) {
        printf("--- prompt %zu, rank %zu, score %.3f ---\n", index, place, d->score);
    } else {
        printf("--- prompt %zu, sample %zu ---\n", index, place);
    }
}

/* Prints all that no unfinished result stands in front of. */
static outcome print_ready(printer *p)
{
    for (; p->next < p->count; p->next++) {
        draft *d = &p->drafts[p->next];
        if (!d->done && (!d->out || p->options->jsonl || has_beams(p)))
            break;
        if (d->done && !d->bytes)
            continue;
        if (d->out && fflush(d->out) != 0)
            return fail("out of memory");
        if (p->person && d->size && !d->printed)
            print_heading(p, d);
        d->printed += fwrite(d->bytes + d->printed, 1, d->size - d->printed, stdout);
        if (!d->done || ferror(stdout))
            break;
        free(d->bytes);
        d->bytes = NULL;
    }
    return flush_output();
}

static outcome take_in(const printer *p, draft *d, lk_result *result)
{
    TRY(begin(p, d));
    d->prompt = result->prompt;
    add_tokens(p, d, result);
    if (d->stream && lk_text_stream_stopped(d->stream))
        result->finish = LK_FINISH_STOP;
    return SUCCESS;
}

static outcome update(printer *p, lk_result *result)
{
    draft *d = &p->drafts[result->index];
    TRY(take_in(p, d, result));
    if (result->finish != LK_FINISH_NONE) {
        TRY(end(p, d, *result));
        TRY(seal(p, d, NAN));
    }
    return print_ready(p);
}

static void report_shortfall(const printer *p, const ranking *r)
{
    const settings *s = p->settings;
    if (!r->count || r->kept == s->shown || r->incomplete || p->options->quiet ||
        options_classify(p->options))
        return;
    complain("prompt %zu: found %zu of the %zu results asked for%s", r->prompt, r->kept, s->shown,
             s->params.beams < LK_MAX_BEAMS ? "; a higher --beams may find more" : "");
}

static outcome close_ranking(printer *p)
{
    const ranking r = p->ranking;
    const size_t shown = p->settings->shown;
    const bool weighs = p->settings->weighs && !r.incomplete;
    p->ranking = (ranking){0};
    for (size_t rank = 0; r.count && rank < shown; rank++) {
        draft *d = &p->drafts[r.prompt * shown + rank];
        if (rank < r.kept)
            TRY(seal(p, d, weighs ? exp(d->total - r.log_sum) : NAN));
        d->done = true;
    }
    TRY(print_ready(p));
    report_shortfall(p, &r);
    return SUCCESS;
}

static double log_add(double a, double b)
{
    return fmax(a, b) + log1p(exp(-fabs(a - b)));
}

/* Whether a draft from `first` up to `d` has the same text. */
static outcome find_repeat(const draft *first, draft *d, bool *found)
{
    finish_text(d);
    if (fflush(d->out) != 0 || !(d->text = malloc(d->size + 1)))
        return fail("out of memory");
    memcpy(d->text, d->bytes, d->text_size = d->size);
    for (; first < d && !*found; first++)
        *found = first->text_size == d->size && memcmp(first->text, d->text, d->size) == 0;
    return SUCCESS;
}

static outcome keep(printer *p, lk_result *result)
{
    const settings *s = p->settings;
    draft *first = &p->drafts[result->prompt * s->shown], *d = first + p->ranking.kept;
    if (result->count > s->params.max_tokens) { /* a choice's EOS, which only its total keeps */
        result->count = s->params.max_tokens;
        result->finish = LK_FINISH_LENGTH;
    }
    TRY(take_in(p, d, result));
    bool repeats = false;
    if (p->options->stops.count)
        TRY(find_repeat(first, d, &repeats));
    if (repeats) {
        clear_draft(d);
        return SUCCESS;
    }
    p->ranking.kept++;
    return end(p, d, *result);
}

static outcome add_to_ranking(printer *p, lk_result *result)
{
    ranking *r = &p->ranking;
    if (r->count && r->prompt != result->prompt)
        TRY(close_ranking(p));
    r->prompt = result->prompt;
    r->log_sum = r->count ? log_add(r->log_sum, result->total) : result->total;
    r->incomplete |= result->finish == LK_FINISH_CANCELLED || result->finish == LK_FINISH_ERROR;
    if (r->kept < p->settings->shown)
        TRY(keep(p, result));
    p->ranked++;
    return ++r->count == p->settings->params.n_best ? close_ranking(p) : SUCCESS;
}

static int is_cancelled(void *user)
{
    const printer *p = user;
    return p->state != SUCCESS || interrupted();
}

static lk_action on_result(void *user, const lk_result *result)
{
    printer *p = user;
    lk_result seen = *result;
    if (p->state == SUCCESS)
        p->state = has_beams(p) ? add_to_ranking(p, &seen) : update(p, &seen);
    if (is_cancelled(p))
        return LK_ACTION_CANCEL;
    return seen.finish == LK_FINISH_STOP ? LK_ACTION_STOP : LK_ACTION_CONTINUE;
}

static int ends_at_stop(void *user, size_t index, const int32_t *tokens, size_t count)
{
    printer *p = user;
    bool found = false;
    (void)index;
    if (p->state == SUCCESS)
        p->state = stops_find(p->tokenizer, &p->stream_params, tokens, count, &found);
    return found;
}

void printer_attach(printer *p, lk_generate_params *params)
{
    params->user = p;
    params->on_result = on_result;
    params->cancelled = is_cancelled;
    params->ends = has_beams(p) && p->options->stops.count ? ends_at_stop : NULL;
}

outcome printer_finish(printer *p, const lk_results *results)
{
    TRY(p->state);
    for (size_t i = p->ranked; i < lk_results_count(results); i++) {
        lk_result result = *lk_results_get(results, i);
        if (has_beams(p))
            TRY(add_to_ranking(p, &result));
        else if (!p->drafts[i].done)
            TRY(update(p, &result));
    }
    return close_ranking(p);
}
