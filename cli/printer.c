#include "printer.h"

#include "result.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <unistd.h>

/* One result's output. */
typedef struct result_buffer {
    FILE *out; /* writes to `bytes`; open from the first token to the last */
    char *bytes;
    size_t size, printed;
    size_t taken;    /* bytes of its content, or ids */
    size_t thoughts; /* bytes of those that a person has been shown */
    double score;
    bool done, forced;
} result_buffer;

outcome printer_open(printer *p)
{
    const size_t count = p->prompts->count * p->info->results;
    if (!(p->buffers = calloc(count, sizeof *p->buffers)))
        return fail("out of memory");
    p->count = count;
    p->interactive = !p->options->jsonl && !p->options->quiet && isatty(STDOUT_FILENO);
    return SUCCESS;
}

void printer_close(printer *p)
{
    for (size_t i = 0; i < p->count; i++) {
        if (p->buffers[i].out)
            (void)fclose(p->buffers[i].out);
        free(p->buffers[i].bytes);
    }
    free(p->buffers);
}

static void add_text(const printer *p, result_buffer *b, const lk_completion *c)
{
    if (p->interactive && c->thoughts.size > b->thoughts) {
        fputs(b->thoughts ? "" : "--- thoughts ---\n", b->out);
        b->thoughts +=
            fwrite(c->thoughts.data + b->thoughts, 1, c->thoughts.size - b->thoughts, b->out);
    }
    if (b->thoughts && !b->taken && (c->content.size || (c->call_count && c->result->finish)))
        fputs("\n--- answer ---\n", b->out);
    if (!p->prints_ids)
        b->taken += fwrite(c->content.data + b->taken, 1, c->content.size - b->taken, b->out);
    for (; p->prints_ids && b->taken < c->result->count; b->taken++)
        fprintf(b->out, "%s%" PRId32, b->taken ? "," : "", c->result->tokens[b->taken]);
}

static outcome end(printer *p, result_buffer *b, const lk_completion *c)
{
    const lk_result *result = c->result;
    const char *error = result->finish == LK_FINISH_ERROR ? result->message : NULL;
    if (error) {
        /* A text that could not be encoded ran as a faulty prompt, but has a better reason. */
        const prompt *source = &p->prompts->items[result->prompt];
        if (source->error && !source->count)
            error = source->error;
        TRY(prompts_reject(p->prompts, result->prompt, error));
    }
    if (p->options->jsonl) {
        print_result(b->out, c, result->prompt, p->options->chat, p->prompts->date, error);
        fputs("}\n", b->out);
    } else {
        print_call_lines(b->out, c);
        if (p->interactive && !isnan(c->probability))
            fprintf(b->out, "  (%.1f%%)", 100 * c->probability);
        /* In a batch, a failure leaves an empty line so that the others keep their lines. */
        if (result->count || (error && p->count > 1))
            fputc('\n', b->out);
    }
    p->cut_short |= result->finish == LK_FINISH_CANCELLED;
    b->score = result->score;
    b->done = true;
    b->forced = result->forced && result->finish == LK_FINISH_LENGTH;
    const bool failed = ferror(b->out), closed = fclose(b->out) == 0;
    b->out = NULL;
    return closed && !failed && b->bytes ? SUCCESS : fail("out of memory");
}

static void print_heading(const printer *p, const result_buffer *b)
{
    const size_t each = p->info->results, index = p->next / each, rank = p->next % each;
    if (each == 1 || p->info->weighs) {
        if (!rank && p->prompts->count > 1)
            fprintf(output, "--- prompt %zu ---\n", index);
    } else if (p->info->beams > 1) {
        fprintf(output, "--- prompt %zu, rank %zu, score %.3f ---\n", index, rank, b->score);
    } else {
        fprintf(output, "--- prompt %zu, sample %zu ---\n", index, rank);
    }
}

/* Right after the result itself. */
static outcome note_forced(printer *p)
{
    const size_t each = p->info->results;
    char which[64] = "";
    if (each > 1)
        (void)snprintf(which, sizeof which, "prompt %zu, rank %zu: ", p->next / each,
                       p->next % each);
    else if (p->count > 1)
        (void)snprintf(which, sizeof which, "prompt %zu: ", p->next);
    TRY(flush_output());
    complain_of_forced(which);
    p->forced = true;
    return SUCCESS;
}

/* Prints all that no unfinished result stands in front of. */
static outcome print_ready(printer *p)
{
    for (; p->next < p->count; p->next++) {
        result_buffer *b = &p->buffers[p->next];
        if (!b->done && !b->out)
            break;
        if (b->done && !b->bytes)
            continue;
        if (b->out && fflush(b->out) != 0)
            return fail("out of memory");
        if (p->interactive && b->size && !b->printed)
            print_heading(p, b);
        b->printed += fwrite(b->bytes + b->printed, 1, b->size - b->printed, output);
        if (!b->done || ferror(output))
            break;
        free(b->bytes);
        b->bytes = NULL;
        if (b->forced)
            TRY(note_forced(p));
    }
    return flush_output();
}

/* Skips the buffers that a prompt's results leave empty. */
static void note_shortfall(printer *p, result_buffer *first, const lk_completion *last)
{
    const size_t asked = p->info->results, index = last->result->prompt;
    for (size_t rank = last->ranks; rank < asked; rank++)
        first[rank].done = true;
    if (p->cut_short || interrupted() || p->prompts->items[index].error || p->options->quiet ||
        lk_options_traits(p->options->generation) & LK_OPTIONS_CLASSIFY)
        return;
    complain("prompt %zu: found %zu of the %zu results asked for%s", index, last->ranks, asked,
             p->info->beams < LK_MAX_BEAMS ? "; a higher --beams may find more" : "");
}

static outcome update(printer *p, const lk_completion *c)
{
    result_buffer *first = &p->buffers[c->result->prompt * p->info->results], *b = first + c->rank;
    p->prompts->items[c->result->prompt].seed = c->result->seed;
    if (!b->out && !(b->out = open_memstream(&b->bytes, &b->size)))
        return fail("out of memory");
    if (!p->options->jsonl)
        add_text(p, b, c);
    if (c->result->finish != LK_FINISH_NONE)
        TRY(end(p, b, c));
    TRY(print_ready(p));
    if (c->rank + 1 == c->ranks && c->ranks < p->info->results) {
        note_shortfall(p, first, c);
        return print_ready(p);
    }
    return SUCCESS;
}

static int on_completion(void *user, const lk_completion *c)
{
    printer *p = user;
    if (p->state == SUCCESS)
        p->state = update(p, c);
    return p->state != SUCCESS;
}

static int is_cancelled(void *user)
{
    (void)user;
    return interrupted();
}

void printer_attach(printer *p, lk_completer_params *params)
{
    params->user = p;
    params->on_completion = on_completion;
    params->cancelled = is_cancelled;
}
