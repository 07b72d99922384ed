#include "completion/reply_reader.h"

#include "base/fnv.h"

typedef struct reading {
    lk_reply_reader *r;
    const lk_completer_params *p;
    const lk_prompt *prompt;
    const lk_result *result;
    lk_span text;
    bool has_ended; /* of its own accord, so that the start of a marker is just text */
} reading;

typedef enum match { MATCH_NO, MATCH_MAYBE, MATCH_YES } match;

static size_t skip_blanks(lk_span text, size_t at)
{
    while (at < text.size && lk_is_blank(text.data[at]))
        at++;
    return at;
}

/* Moves *at past `expected`, whose bytes may each have white space before them. */
static match take(const reading *g, const char *expected, size_t *at)
{
    for (; *expected; expected++, ++*at) {
        if ((*at = skip_blanks(g->text, *at)) == g->text.size)
            return g->has_ended ? MATCH_NO : MATCH_MAYBE;
        if (g->text.data[*at] != *expected)
            return MATCH_NO;
    }
    return MATCH_YES;
}

/* Extends a range up to a marker or what may become one, without the white space before that.
 * Returns whether the reader has passed the marker. */
static bool read_until(const reading *g, lk_span marker, lk_range *range)
{
    for (lk_reply_reader *r = g->r; r->at < g->text.size; r->at++) {
        const lk_span rest = lk_span_from(g->text, r->at);
        if (lk_span_starts(rest, marker)) {
            r->at += marker.size;
            return true;
        }
        if (!g->has_ended && lk_span_starts(marker, rest))
            break;
        if (!lk_is_blank(*rest.data))
            range->end = r->at + 1;
    }
    return false;
}

/* ---- Thoughts ---- */

/* A model may repeat the marker with which the prompt has opened its thinking. */
static void read_start(const reading *g)
{
    const lk_reply_format *reply = g->p->reply;
    const bool is_open = lk_starts_thinking(g->p);
    size_t at = 0;
    const match opens = is_open || reply->thinking ? take(g, reply->think_start, &at) : MATCH_NO;
    if (opens == MATCH_MAYBE)
        return;
    g->r->at = opens == MATCH_YES ? at : 0;
    g->r->part = opens == MATCH_YES || is_open ? LK_REPLY_THOUGHTS : LK_REPLY_ANSWER;
}

static void read_thoughts(const reading *g)
{
    lk_reply_reader *r = g->r;
    if (!r->thoughts.end)
        r->thoughts.start = r->at = skip_blanks(g->text, r->at);
    if (read_until(g, lk_think_end(g->p), &r->thoughts))
        r->part = LK_REPLY_ANSWER;
}

/* ---- Calls ---- */

/* Moves *at from a call's start to its arguments. */
static match take_head(const reading *g, size_t *at, const lk_tool **tool)
{
    const lk_reply_format *reply = g->p->reply;
    const size_t start = *at;
    match m = take(g, LK_TOOL_CALL_START ":\"", at);
    if (m == MATCH_NO) {
        *at = start;
        m = take(g, LK_TYPED_CALL_START ":\"", at);
    }
    if (m != MATCH_YES)
        return m;
    const lk_span rest = lk_span_from(g->text, *at);
    m = MATCH_NO;
    for (size_t i = 0; m != MATCH_YES && i < reply->tool_count; i++) {
        const lk_span name = lk_span_of((*tool = &reply->tools[i])->name);
        if (lk_span_starts(rest, name) && rest.size > name.size && rest.data[name.size] == '"')
            m = MATCH_YES;
        else if (!g->has_ended && lk_span_starts(name, rest))
            m = MATCH_MAYBE;
    }
    if (m != MATCH_YES)
        return m;
    *at += strlen((*tool)->name);
    const char *const parts[] = {"\",\"", reply->form.key, "\":{"};
    for (size_t i = 0; m == MATCH_YES && i < LK_COUNT(parts); i++)
        m = take(g, parts[i], at);
    return m;
}

static void make_id(const reading *g, char id[LK_CALL_ID_SIZE])
{
    static const char digits[] = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
    const uint64_t facts[] = {g->result->seed, g->result->rank};
    uint64_t hash = lk_fnv_add(LK_FNV_EMPTY, (const char *)g->prompt->ids,
                               g->prompt->count * sizeof *g->prompt->ids);
    hash = lk_fnv_add(hash, (const char *)facts, sizeof facts);
    hash = lk_fnv_add(hash, g->text.data, g->r->at);
    for (size_t i = 0; i + 1 < LK_CALL_ID_SIZE; i++, hash /= sizeof digits - 1)
        id[i] = digits[hash % (sizeof digits - 1)];
    id[LK_CALL_ID_SIZE - 1] = '\0';
}

/* A call counts as whole only once the text has gone on to another, or has ended, without being
 * forced. Until then the budget could have shaped it. */
static lk_status open_call(const reading *g, const lk_tool *tool, size_t at)
{
    lk_reply_reader *r = g->r;
    if (r->count && g->result->forced) {
        r->part = LK_REPLY_CUT;
        return LK_OK;
    }
    LK_TRY(lk_reserve(&r->calls, &r->capacity, r->count + 1, sizeof *r->calls));
    LK_TRY(lk_reserve(&r->shown, &r->shown_capacity, r->count + 1, sizeof *r->shown));
    if (r->count)
        r->calls[r->count - 1].is_whole = true;
    lk_read_call *call = &r->calls[r->count++];
    *call = (lk_read_call){.name = tool->name, .arguments = {at - 1, at}};
    r->at = at;
    r->depth = 1;
    r->part = LK_REPLY_ARGUMENTS;
    make_id(g, call->id);
    return LK_OK;
}

/* What lies between two calls has no opening brace. */
static lk_status read_before_call(const reading *g)
{
    const lk_tool *tool;
    size_t at = g->r->at += lk_span_find(lk_span_from(g->text, g->r->at), LK_SPAN("{"));
    return take_head(g, &at, &tool) == MATCH_YES ? open_call(g, tool, at) : LK_OK;
}

static void read_arguments(const reading *g)
{
    lk_reply_reader *r = g->r;
    while (r->depth && r->at < g->text.size) {
        const char c = g->text.data[r->at];
        if (!r->in_string)
            r->depth = r->depth + (c == '{') - (c == '}');
        r->in_string ^= c == '"' && !r->after_backslash;
        r->after_backslash = c == '\\' && !r->after_backslash;
        r->calls[r->count - 1].arguments.end = r->at++ + (r->depth > 0);
    }
    if (!r->depth)
        r->part = LK_REPLY_BEFORE_CALL;
}

/* ---- The answer ---- */

/* Without tags, and beside a schema, a call can only be all of the answer. */
static bool calls_amid_content(const lk_completer_params *p)
{
    return lk_may_skip_calls(p) && *p->reply->form.open_tag;
}

static lk_status read_answer(const reading *g)
{
    lk_reply_reader *r = g->r;
    const lk_reply_format *reply = g->p->reply;
    if (r->at && (r->at = skip_blanks(g->text, r->at)) == g->text.size) /* after thoughts */
        return LK_OK;
    match calls = MATCH_NO;
    const lk_tool *tool = NULL;
    size_t at = r->at;
    if (reply->tool_count && !calls_amid_content(g->p) &&
        (calls = take(g, reply->form.open_tag, &at)) == MATCH_YES)
        calls = take_head(g, &at, &tool);
    if (calls == MATCH_NO) {
        r->content = (lk_range){r->at, r->at};
        r->part = LK_REPLY_CONTENT;
    }
    return calls == MATCH_YES ? open_call(g, tool, at) : LK_OK;
}

static void read_content(const reading *g)
{
    lk_reply_reader *r = g->r;
    const bool may_call = calls_amid_content(g->p);
    if (may_call && read_until(g, lk_span_of(g->p->reply->form.open_tag), &r->content))
        r->part = LK_REPLY_BEFORE_CALL;
    else if (!may_call || g->has_ended)
        r->content.end = g->text.size;
}

static lk_status read_part(const reading *g)
{
    switch (g->r->part) {
    case LK_REPLY_START:
        read_start(g);
        break;
    case LK_REPLY_THOUGHTS:
        read_thoughts(g);
        break;
    case LK_REPLY_ANSWER:
        return read_answer(g);
    case LK_REPLY_CONTENT:
        read_content(g);
        break;
    case LK_REPLY_BEFORE_CALL:
        return read_before_call(g);
    case LK_REPLY_ARGUMENTS:
        read_arguments(g);
        break;
    case LK_REPLY_CUT:
        break;
    }
    return LK_OK;
}

lk_status lk_reply_read(lk_reply_reader *r, const lk_text_config *c, const lk_prompt *prompt,
                        const lk_result *result, lk_span text)
{
    const bool has_ended = result->finish == LK_FINISH_EOS || result->finish == LK_FINISH_STOP;
    const reading g = {r, &c->given, prompt, result, text, has_ended};
    for (lk_reply_part before = LK_REPLY_CUT; before != r->part;) {
        before = r->part;
        LK_TRY(read_part(&g));
    }
    if (r->count && r->part == LK_REPLY_BEFORE_CALL && !result->forced &&
        (has_ended || result->finish == LK_FINISH_LENGTH))
        r->calls[r->count - 1].is_whole = true;
    return LK_OK;
}

static lk_text cut(const lk_completion *c, lk_range range)
{
    return range.end > range.start ? (lk_text){c->text + range.start, range.end - range.start}
                                   : (lk_text){"", 0};
}

void lk_reply_show(const lk_reply_reader *r, lk_completion *c)
{
    c->thoughts = cut(c, r->thoughts);
    c->content = cut(c, r->content);
    for (size_t i = 0; i < r->count; i++) {
        const lk_read_call *call = &r->calls[i];
        r->shown[i] = (lk_tool_call){call->id, call->name, cut(c, call->arguments), call->is_whole};
        r->shown[i].arguments.size += call->is_whole;
    }
    c->calls = r->shown;
    c->call_count = r->count;
}

void lk_reply_reader_free(lk_reply_reader *r)
{
    free(r->calls);
    free(r->shown);
}
