#include "commands.h"
#include "runtime.h"
#include "score_output.h"

#include <logitkit/score.h>

#include <stdio.h>
#include <string.h>
#include <sys/param.h>

typedef struct job {
    const options *o;
    runtime runtime;
    prompts texts;
    prompts givens; /* none, one for all texts, or one for each */

    lk_decoder *decoder;
    lk_engine *engine; /* on which lk_score() runs */

    /* The text in progress. */
    score_output scores;
    size_t window_start; /* the first of its tokens that the running call scores */
    int32_t *sequence;   /* the ids of its prompt, then its own */

    double sum; /* these two are over the texts that were scored to their end */
    size_t scored;
} job;

/* Fails as the library does. */
#define refuse(status, ...) (lk_set_error(__VA_ARGS__), (status))

/* ---- Tokens ---- */

static lk_status encode_text(const job *j, const prompt *given, prompt *item)
{
    const lk_tokenizer *tokenizer = j->runtime.tokenizer;
    if (!*item->text)
        return refuse(LK_ERR_ARGUMENT, "the text is empty");
    const bool continues = given && !runtime_has_encoder(&j->runtime);
    if (continues && given->text && !j->o->chat)
        return lk_tokenizer_encode_after(tokenizer, given->text, strlen(given->text), item->text,
                                         strlen(item->text), &item->ids, &item->count);
    const uint32_t flags = !continues   ? LK_ENCODE_DEFAULT
                           : j->o->chat ? 0
                                        : LK_ENCODE_PARSE_SPECIAL;
    return lk_tokenizer_encode(tokenizer, item->text, strlen(item->text), flags, &item->ids,
                               &item->count);
}

/* ---- One text ---- */

static int on_progress(void *user, const char *what, uint64_t done, uint64_t total)
{
    job *j = user;
    (void)what, (void)total;
    j->scores.end = j->window_start + (size_t)done;
    if (!j->o->jsonl)
        score_output_print_rows(&j->scores);
    return flush_output() != SUCCESS || interrupted();
}

/* Scores the text's next `count` tokens. */
static lk_status score_next(job *j, const int32_t *before, size_t before_count, size_t count)
{
    lk_score_params params = LK_SCORE_PARAMS_INIT;
    j->window_start = j->scores.end;
    params.prompt = before;
    params.prompt_count = before_count;
    params.tokens = j->scores.text->ids + j->window_start;
    params.count = count;
    params.on_progress = on_progress;
    params.user = j;
    return lk_score(j->decoder, &params, j->scores.logprobs + j->window_start);
}

/* The sequence has `length` ids, and the text starts at `offset`. */
static lk_status score_windows(job *j, size_t offset, size_t length)
{
    /* A window's last token is predicted but not fed. */
    const size_t context = lk_model_get_info(j->runtime.model)->context, window = context + 1;
    const size_t stride = MIN(j->o->stride, context);
    if (length > window && !stride)
        return refuse(LK_ERR_LIMIT,
                      "the text%s %zu tokens, but the context holds %zu; --stride %zu would score "
                      "it in windows",
                      offset ? " and its prompt have" : " has", length, context, (context + 1) / 2);
    lk_status status = LK_OK;
    for (size_t next; status == LK_OK && (next = offset + j->scores.end) < length;) {
        const size_t end = MIN(next < window ? window : next + stride, length);
        const size_t start = end - MIN(end, window);
        status = score_next(j, j->sequence + start, next - start, end - next);
    }
    return status;
}

static lk_status score_ids(job *j, const prompt *given, const prompt *item)
{
    const size_t offset = given ? given->count : 0;
    if (given && !given->count)
        return refuse(LK_ERR_ARGUMENT, "the prompt has no tokens");
    if (!item->count)
        return refuse(LK_ERR_ARGUMENT, "the text has no tokens");
    if (offset + item->count == 1)
        return refuse(LK_ERR_ARGUMENT,
                      "the text is one token, and nothing precedes it to predict it from; "
                      "--given sets a prompt");
    j->scores.logprobs = calloc(item->count, sizeof *j->scores.logprobs);
    j->sequence = calloc(offset + item->count, sizeof *j->sequence);
    if (!j->scores.logprobs || !j->sequence)
        return refuse(LK_ERR_MEMORY, "out of memory");
    if (given)
        memcpy(j->sequence, given->ids, offset * sizeof *j->sequence);
    memcpy(j->sequence + offset, item->ids, item->count * sizeof *j->sequence);
    j->scores.first = j->scores.end = !given;
    return runtime_has_encoder(&j->runtime) ? score_next(j, j->sequence, offset, item->count)
                                            : score_windows(j, offset, offset + item->count);
}

static lk_status score_text(job *j, size_t index)
{
    prompt *item = &j->texts.items[index];
    prompt *given = j->givens.count ? &j->givens.items[index % j->givens.count] : NULL;
    lk_status status = interrupted() ? LK_ERR_CANCELLED : LK_OK;
    if (status == LK_OK && given && !given->ids)
        status = prompt_encode(&j->givens, given, j->o, j->runtime.tokenizer);
    if (status == LK_OK && item->text)
        status = encode_text(j, given, item);
    return status == LK_OK ? score_ids(j, given, item) : status;
}

/* Fails only if there is no point in going on to the next text. */
static outcome finish_text(job *j, size_t index, lk_status status)
{
    const score_output *s = &j->scores;
    const bool own_fault =
        status == LK_ERR_ARGUMENT || status == LK_ERR_LIMIT || status == LK_ERR_NAN;
    if (own_fault)
        TRY(prompts_reject(&j->texts, index, lk_last_error()));
    else if (status != LK_OK && status != LK_ERR_CANCELLED)
        return check(status);

    if (j->o->jsonl)
        score_output_print_json(s, index, j->givens.date,
                                status == LK_ERR_CANCELLED ? "interrupted" : s->text->error);
    else if (!own_fault && s->end > s->first)
        print_perplexity(status == LK_OK ? "" : "so far: ", score_output_sum(s), s->end - s->first);
    if (!j->o->jsonl && j->texts.count > 1)
        fputc('\n', output);
    if (status == LK_OK) {
        j->sum += score_output_sum(s);
        j->scored += s->end - s->first;
    }
    TRY(flush_output());
    return own_fault ? SUCCESS : check(status);
}

/* ---- The command ---- */

static outcome prepare(job *j)
{
    const options *o = j->o;
    TRY(prompts_read(&j->texts, o));
    TRY(prompts_read_given(&j->givens, o));
    if (j->givens.count > 1 && j->givens.count != j->texts.count)
        return wrong_usage("there are %zu prompts for %zu text%s; expected one, or one for each",
                           j->givens.count, j->texts.count, j->texts.count == 1 ? "" : "s");
    TRY(runtime_open(&j->runtime, o, !o->ids.count || o->given_texts.count));
    TRY(runtime_load(&j->runtime, o));
    if (runtime_has_encoder(&j->runtime) && !j->givens.count)
        return fail("this model scores a text given a source; set one with --given");
    if (runtime_has_encoder(&j->runtime) && o->stride)
        return fail("--stride needs a model without an encoder; --context sets a longer context");
    TRY(check(lk_model_decoder(j->runtime.model, &j->decoder)));
    return check(lk_engine_create(j->decoder, &o->engine, &j->engine));
}

static outcome score(job *j)
{
    TRY(prepare(j));
    const double start = now();
    for (size_t i = 0; i < j->texts.count; i++) {
        j->scores = (score_output){.text = &j->texts.items[i], .tokenizer = j->runtime.tokenizer};
        j->sequence = NULL;
        const outcome result = finish_text(j, i, score_text(j, i));
        free(j->scores.logprobs);
        free(j->sequence);
        TRY(result);
    }
    if (j->scored && j->texts.count > 1 && !j->o->jsonl)
        print_perplexity("in all: ", j->sum, j->scored);
    TRY(flush_output());
    if (j->scored && !j->o->quiet) {
        print_model(&j->runtime);
        print_rate("scored:", j->scored, now() - start);
        print_date(j->givens.date);
    }
    return j->texts.failed ? FAILURE : SUCCESS;
}

outcome run_score(const options *o)
{
    job j = {.o = o};
    const outcome result = score(&j);
    lk_engine_destroy(j.engine);
    lk_decoder_destroy(j.decoder);
    runtime_close(&j.runtime);
    prompts_free(&j.texts);
    prompts_free(&j.givens);
    return result;
}
