#include "completion/composition.h"

#include "completion/spelling.h"
#include "completion/thinking.h"

/* A guard does not see a special token's name, so such a marker is given by its id. */
static lk_status find_marker(const lk_tokenizer *tokenizer, lk_text text, lk_marker *marker)
{
    int32_t id;
    if (!text.size)
        return lk_fail(LK_ERR_ARGUMENT, "a marker is empty");
    LK_TRY(lk_find_whole_token(tokenizer, (lk_span){text.data, text.size}, &id));
    const bool is_special = id >= 0 && lk_tokenizer_is_special(tokenizer, id);
    *marker = is_special ? (lk_marker){{NULL, 0}, id} : (lk_marker){text, -1};
    return LK_OK;
}

static lk_text text_of(const char *string)
{
    return (lk_text){string, strlen(string)};
}

static lk_status plan_thinking(const lk_completer_params *p, const lk_tokenizer *tokenizer,
                               lk_compose_params *params)
{
    params->think_tokens = p->think_tokens;
    if (p->reply) { /* whose markers are all in the vocabulary */
        const lk_span end = lk_think_end(p);
        params->think_end.text = (lk_text){end.data, end.size};
        params->think_start = text_of(lk_starts_thinking(p) ? "" : p->reply->think_start);
        return end.size ? LK_OK : lk_fail(LK_ERR_ARGUMENT, "a marker is empty");
    }
    lk_think_markers usual;
    bool found;
    LK_TRY(lk_find_think_markers(tokenizer, &usual, &found));
    return find_marker(tokenizer, p->think_end.data ? p->think_end : text_of(usual.end),
                       &params->think_end);
}

lk_status lk_plan_composition(const lk_completer_params *p, const lk_tokenizer *tokenizer,
                              lk_compose_params *params)
{
    *params = (lk_compose_params)LK_COMPOSE_PARAMS_INIT;
    params->banned = p->banned_texts;
    params->banned_count = p->banned_text_count;

    /* In a text that is free throughout, the stream alone looks after the stop strings. */
    params->stop_count = lk_guards_text(p) || lk_thinks(p) ? p->stop_count : 0;
    lk_text *stops = lk_alloc(params->stop_count, sizeof *stops);
    if (!(params->stops = stops))
        return LK_ERR_MEMORY;
    for (size_t i = 0; i < params->stop_count; i++)
        stops[i] = text_of(p->stops[i]);

    if (tokenizer && lk_thinks(p))
        LK_TRY(plan_thinking(p, tokenizer, params));
    if (lk_may_skip_calls(p)) {
        const char *tag = p->reply->form.open_tag;
        params->trigger.text = text_of(*tag ? tag : LK_TOOL_CALL_START);
        params->other_trigger = text_of(*tag ? "" : LK_TYPED_CALL_START);
        params->flags = LK_TRIGGER_ONCE | (*tag ? 0 : LK_TRIGGER_LEADS);
    }
    return tokenizer && p->guard_after.data
               ? find_marker(tokenizer, p->guard_after, &params->trigger)
               : LK_OK;
}

lk_tool_guard_params lk_plan_calls(const lk_completer_params *p)
{
    const lk_reply_format *reply = p->reply;
    lk_tool_guard_params params = LK_TOOL_GUARD_PARAMS_INIT;
    params.tools = reply->tools;
    params.tool_count = reply->tool_count;
    params.arguments_key = reply->form.key;
    params.open_tag = *reply->form.open_tag ? reply->form.open_tag : NULL;
    params.close_tag = *reply->form.close_tag ? reply->form.close_tag : NULL;
    params.answer = reply->must_call ? (lk_text){NULL, 0} : p->schema;
    params.flags = (reply->calls_once ? 0 : LK_TOOLS_PARALLEL) |
                   (lk_may_skip_calls(p) ? LK_TOOLS_TRIGGERED : 0);
    return params;
}

/* A model that sees calls in its history may write another, though it has no tool to call. */
static lk_status ban_calls(lk_text_config *c)
{
    lk_completer_params *p = &c->given;
    if (!(c->own_banned_texts = lk_alloc(p->banned_text_count + 1, sizeof(lk_text))))
        return LK_ERR_MEMORY;
    for (size_t i = 0; i < p->banned_text_count; i++)
        c->own_banned_texts[i] = p->banned_texts[i];
    c->own_banned_texts[p->banned_text_count++] = text_of(p->reply->form.open_tag);
    p->banned_texts = c->own_banned_texts;
    return LK_OK;
}

lk_status lk_config_apply_reply(lk_text_config *c)
{
    const lk_completer_params *p = &c->given;
    const lk_reply_format *reply = p->reply;
    if (!reply)
        return LK_OK;
    const bool thinks = reply->thinking || lk_starts_thinking(p);
    const lk_span markers[LK_REPLY_MARKERS] = {
        lk_span_of(thinks ? reply->think_start : ""), thinks ? lk_think_end(p) : LK_SPAN(""),
        lk_span_of(reply->form.open_tag), lk_span_of(reply->form.close_tag)};
    for (const lk_span *marker = markers; marker < markers + LK_COUNT(markers); marker++) {
        /* Of Gemma's marker "<|channel>thought", only the tag is a token. */
        const size_t size = lk_min(lk_span_find(*marker, LK_SPAN(">")) + 1, marker->size);
        int32_t id = -1;
        if (size)
            LK_TRY(lk_find_whole_token(c->tokenizer, lk_span_cut(*marker, 0, size), &id));
        if (id >= 0 && lk_tokenizer_is_special(c->tokenizer, id))
            c->named_ids[c->named_count++] = id;
    }
    return *reply->form.open_tag && !lk_guards_text(p) ? ban_calls(c) : LK_OK;
}

static bool holds_phrase(const lk_completer_params *p, lk_span choice)
{
    for (size_t i = 0; i < p->banned_text_count; i++)
        if (lk_span_has(choice, (lk_span){p->banned_texts[i].data, p->banned_texts[i].size}))
            return true;
    for (size_t i = 0; i < p->stop_count; i++)
        if (lk_span_has(choice, lk_span_of(p->stops[i])))
            return true;
    return false;
}

lk_status lk_config_drop_choices(lk_text_config *c)
{
    lk_completer_params *p = &c->given;
    if (!lk_classifies(p) || !(p->banned_text_count || p->stop_count))
        return LK_OK;
    if (!(c->own_choices = lk_alloc(p->choice_count, sizeof *c->own_choices)))
        return LK_ERR_MEMORY;
    size_t kept = 0;
    for (const lk_text *choice = p->choices; choice < p->choices + p->choice_count; choice++)
        if (!choice->data || !holds_phrase(p, (lk_span){choice->data, choice->size}))
            c->own_choices[kept++] = *choice;
    if (!kept)
        return lk_fail(LK_ERR_EMPTY, "every choice holds a banned phrase or a stop string");
    p->choices = c->own_choices;
    p->choice_count = kept;
    return LK_OK;
}
