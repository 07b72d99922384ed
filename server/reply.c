#include "reply.h"

#include "http.h"

#include <inttypes.h>
#include <stdlib.h>
#include <time.h>

struct choice {
    /* How much of its result has been written. `arguments` are those of the last such call. */
    size_t content, thoughts, calls, arguments, tokens;
    size_t offset; /* of its next token, in characters from the prompt's start */
    bool begun;
    buffer whole; /* its object, unless the reply is a stream */
};

bool reply_open(reply *r, const request *q, const served_model *model, size_t results, fault *f)
{
    const reply_shape *shape = &q->shape;
    *r = (reply){q, model, .fault = f};
    if (q->count * results > MAX_CHOICES)
        return refuse(f, 400, NULL, "the reply would have %zu choices; expected at most %d",
                      q->count * results, MAX_CHOICES);
    if (!(r->choices = calloc(q->count * results, sizeof *r->choices)) ||
        (q->score_prompts && !(r->scores = calloc(q->count, sizeof *r->scores))))
        return out_of_memory(f);
    r->choice_count = q->count * results;

    uint64_t id[2];
    evutil_secure_rng_get_bytes(id, sizeof id);
    put_format(&r->start,
               "%s{\"id\":\"%scmpl-%016" PRIx64 "%016" PRIx64
               "\",\"object\":\"%s\",\"created\":%lld,"
               "\"system_fingerprint\":\"logitkit-%s-",
               shape->stream ? "data: " : "", shape->chat ? "chat" : "", id[0], id[1],
               !shape->chat    ? "text_completion"
               : shape->stream ? "chat.completion.chunk"
                               : "chat.completion",
               (long long)time(NULL), lk_version());
    put_escaped(&r->start, text_of(model->device));
    put(&r->start, "\",\"model\":");
    put_string(&r->start, text_of(model->name));
    if (q->items->parsed->date)
        put_format(&r->start, ",\"date\":\"%s\"", q->items->parsed->date);
    put(&r->start, ",\"choices\":[");
    return true;
}

void reply_free(reply *r)
{
    for (size_t i = 0; i < r->choice_count; i++)
        buffer_free(&r->choices[i].whole);
    for (size_t i = 0; r->scores && i < r->request->count; i++)
        logprob_lists_free(&r->scores[i]);
    free(r->choices);
    free(r->scores);
    buffer_free(&r->start);
    buffer_free(&r->out);
    *r = (reply){0};
}

/* ---- The parts of a choice ---- */

/* Clients tell a choice's prompt by this, so a search that finds fewer than it may leaves a gap. */
static size_t index_of(const reply *r, const lk_completion *c)
{
    return c->result->prompt * (r->choice_count / r->request->count) + c->rank;
}

/* The part of a text past *written, which moves to its end. */
static lk_text take_rest(lk_text text, size_t *written)
{
    const lk_text rest = {text.size ? text.data + *written : "", text.size - *written};
    *written = text.size;
    return rest;
}

static bool has_new_calls(const choice *k, const lk_completion *c)
{
    return c->call_count > k->calls ||
           (k->calls && c->calls[k->calls - 1].arguments.size > k->arguments);
}

static void put_calls(buffer *b, choice *k, const lk_completion *c, bool stream)
{
    const char *before = ",\"tool_calls\":[";
    for (size_t i = k->calls ? k->calls - 1 : 0; i < c->call_count; i++) {
        const lk_tool_call *call = &c->calls[i];
        const bool is_new = i >= k->calls;
        k->arguments = is_new ? 0 : k->arguments;
        if (!is_new && call->arguments.size == k->arguments)
            continue;
        put_format(b, stream ? "%s{\"index\":%zu," : "%s{", before, i);
        if (is_new) {
            put_format(b, "\"id\":\"%s\",\"type\":\"function\",\"function\":{\"name\":", call->id);
            put_string(b, text_of(call->name));
        }
        put(b, is_new ? ",\"arguments\":" : "\"function\":{\"arguments\":");
        put_string(b, take_rest(call->arguments, &k->arguments));
        put(b, "}}");
        before = ",";
    }
    k->calls = c->call_count;
    put(b, "]");
}

static void put_message(buffer *b, choice *k, const lk_completion *c, bool stream)
{
    const lk_text content = take_rest(c->content, &k->content);
    const lk_text thoughts = take_rest(c->thoughts, &k->thoughts);
    put(b, stream ? "\"delta\":{\"content\":"
                  : "\"message\":{\"role\":\"assistant\",\"refusal\":null,\"content\":");
    if (content.size || (!stream && !c->call_count))
        put_string(b, content);
    else
        put(b, "null");
    if (thoughts.size) {
        put(b, ",\"reasoning_content\":");
        put_string(b, thoughts);
    }
    if (has_new_calls(k, c))
        put_calls(b, k, c, stream);
    put(b, "}");
}

/* OpenAI gives no log-probability for the EOS, which a forced result may end with as well. */
static size_t shown_tokens(const reply *r, const lk_result *result)
{
    const bool has_eos =
        result->finish == LK_FINISH_EOS ||
        (result->forced && result->finish && result->count &&
         lk_tokenizer_is_special(r->model->tokenizer, result->tokens[result->count - 1]));
    return result->count - has_eos;
}

static void put_logprobs(const reply *r, buffer *b, choice *k, const lk_result *result)
{
    const size_t first = k->tokens, end = shown_tokens(r, result);
    logprob_lists lists = {0};
    k->tokens = end;
    put(b, ",\"logprobs\":");
    if (!r->request->shape.logprobs) {
        put(b, "null");
    } else if (r->request->shape.chat) {
        put_chat_logprobs(b, r->model->tokenizer, result, first, end);
    } else {
        if (!k->begun)
            k->offset = character_count(buffer_text(&r->request->items[result->prompt].text));
        if (!k->begun && r->scores)
            logprob_lists_copy(&lists, &r->scores[result->prompt]);
        logprob_lists_add(&lists, r->model->tokenizer, result, first, end, &k->offset);
        put_logprob_lists(b, &lists);
        logprob_lists_free(&lists);
    }
}

static bool has_news(const reply *r, const choice *k, const lk_completion *c)
{
    const reply_shape *shape = &r->request->shape;
    if (shape->logprobs && shown_tokens(r, c->result) > k->tokens)
        return true;
    return shape->chat ? c->content.size > k->content || c->thoughts.size > k->thoughts ||
                             has_new_calls(k, c)
                       : c->text_size > k->content || (shape->echo && !k->begun);
}

/* Opens a choice's object with what is new in its result. */
static void put_news(const reply *r, buffer *b, choice *k, const lk_completion *c)
{
    const reply_shape *shape = &r->request->shape;
    put_format(b, "{\"index\":%zu,", index_of(r, c));
    if (shape->chat) {
        put_message(b, k, c, shape->stream);
    } else {
        put(b, "\"text\":\"");
        if (shape->echo && !k->begun)
            put_escaped(b, buffer_text(&r->request->items[c->result->prompt].text));
        put_escaped(b, take_rest((lk_text){c->text, c->text_size}, &k->content));
        put(b, "\"");
    }
    put_logprobs(r, b, k, c->result);
    k->begun = true;
}

/* Closes it, with our own fields after OpenAI's. */
static void put_ending(buffer *b, const lk_completion *c)
{
    const lk_result *result = c->result;
    put_format(b, ",\"finish_reason\":\"%s\",\"forced\":%s,\"seed\":%" PRIu64,
               result->finish == LK_FINISH_LENGTH ? "length"
               : c->call_count                    ? "tool_calls"
                                                  : "stop",
               result->forced ? "true" : "false", result->seed);
    if (result->logprobs) {
        put(b, ",\"score\":");
        put_logprob(b, result->score);
    }
    if (!isnan(c->probability))
        put_format(b, ",\"probability\":%.9g", c->probability);
    put(b, "}");
}

/* ---- Streams ---- */

static void end_event(reply *r)
{
    put(&r->out, r->request->shape.usage ? "],\"usage\":null}\n\n" : "]}\n\n");
}

/* OpenAI's client needs the choices to appear in the order of their indices. */
static void open_choices(reply *r, size_t index)
{
    for (; r->request->shape.chat && r->opened <= index; r->opened++) {
        buffer_copy(&r->out, &r->start);
        put_format(&r->out,
                   "{\"index\":%zu,\"delta\":{\"role\":\"assistant\",\"content\":\"\"},"
                   "\"logprobs\":null,\"finish_reason\":null}",
                   r->opened);
        end_event(r);
    }
}

static void add_events(reply *r, choice *k, const lk_completion *c)
{
    open_choices(r, index_of(r, c));
    if (has_news(r, k, c)) {
        buffer_copy(&r->out, &r->start);
        put_news(r, &r->out, k, c);
        put(&r->out, ",\"finish_reason\":null}");
        end_event(r);
    }
    if (c->result->finish != LK_FINISH_NONE) {
        buffer_copy(&r->out, &r->start);
        put_format(&r->out, "{\"index\":%zu,%s,\"logprobs\":null", index_of(r, c),
                   r->request->shape.chat ? "\"delta\":{}" : "\"text\":\"\"");
        put_ending(&r->out, c);
        end_event(r);
    }
}

/* ---- Results ---- */

static bool is_sound(const reply *r, const lk_result *result)
{
    if (result->status == LK_OK)
        return !r->fault->status;
    const int status = http_status_of(result->status);
    return r->request->count == 1
               ? refuse(r->fault, status, NULL, "%s", result->message)
               : refuse(r->fault, status, NULL, "prompt %zu: %s", result->prompt, result->message);
}

static bool has_room(const reply *r)
{
    if (r->out.failed)
        return out_of_memory(r->fault);
    return r->held_bytes + r->out.size <= MAX_REPLY_BYTES ||
           refuse(r->fault, 400, NULL, "the reply would have over %d MiB; ask for less",
                  MAX_REPLY_BYTES >> 20);
}

int reply_add_completion(void *user, const lk_completion *c)
{
    reply *r = user;
    const lk_result *result = c->result;
    const bool ends = result->finish != LK_FINISH_NONE;
    choice *k = &r->choices[index_of(r, c)];
    if (!is_sound(r, result))
        return 1;
    if (r->request->shape.stream) {
        add_events(r, k, c);
    } else if (ends) {
        put_news(r, &k->whole, k, c);
        put_ending(&k->whole, c);
        r->held_bytes += k->whole.size;
    }
    r->generated_tokens += ends ? result->count : 0;
    r->cached_tokens += ends && !c->rank && !r->scores ? result->cached : 0;
    return !has_room(r);
}

int reply_add_score(void *user, const lk_completion *c)
{
    reply *r = user;
    const size_t prompt = c->result->prompt;
    logprob_lists *lists = &r->scores[prompt];
    if (!is_sound(r, c->result))
        return 1;
    if (c->result->finish == LK_FINISH_NONE)
        return 0;
    logprob_lists_add_prompt(lists, r->model->tokenizer,
                             buffer_text(&r->request->items[prompt].text),
                             &r->request->prompts[prompt], c->result);
    r->held_bytes += lists->tokens.size + lists->logprobs.size + lists->alternatives.size;
    return !has_room(r);
}

/* With max_tokens 0 nothing was generated, and each choice is just its prompt. */
static void add_echoes(reply *r)
{
    const size_t ranks = r->choice_count / r->request->count;
    for (size_t i = 0; i < r->choice_count; i++) {
        const lk_result result = {.prompt = i / ranks, .finish = LK_FINISH_LENGTH};
        (void)reply_add_completion(
            r, &(lk_completion){.result = &result, .rank = i % ranks, .probability = NAN});
    }
}

static void put_usage(reply *r)
{
    size_t prompt_tokens = 0;
    for (size_t i = 0; i < r->request->count; i++)
        prompt_tokens += r->request->prompts[i].count;
    put_format(&r->out,
               "],\"usage\":{\"prompt_tokens\":%zu,\"completion_tokens\":%zu,\"total_tokens\":%zu,"
               "\"prompt_tokens_details\":{\"cached_tokens\":%zu}}}\n",
               prompt_tokens, r->generated_tokens, prompt_tokens + r->generated_tokens,
               r->cached_tokens);
}

void reply_finish(reply *r)
{
    const reply_shape *shape = &r->request->shape;
    if (shape->only_echo)
        add_echoes(r);
    if (!shape->stream || shape->usage) {
        buffer_copy(&r->out, &r->start);
        for (size_t i = 0; i < r->choice_count; i++) { /* a search may find fewer than it may */
            put(&r->out, i && r->choices[i].whole.size ? "," : "");
            buffer_move(&r->out, &r->choices[i].whole);
        }
        put_usage(r);
    }
    if (shape->stream)
        put(&r->out, shape->usage ? "\ndata: [DONE]\n\n" : "data: [DONE]\n\n");
    r->held_bytes = 0;
    (void)has_room(r);
}
