#include "completion/composition.h"

#include "base/span.h"

/* How models close their thinking. The first serves a model that has none of them as a token. */
static const char *const think_ends[] = {"</think>", "[/THINK]", "<channel|>", "<|END_THINKING|>",
                                         "</mm:think>"};

/* *id is the one token whose whole name this is, or -1. */
static lk_status find_token(const lk_tokenizer *tokenizer, lk_text name, int32_t *id)
{
    int32_t *ids;
    size_t count;
    LK_TRY(lk_tokenizer_encode(tokenizer, name.data, name.size, LK_ENCODE_PARSE_SPECIAL, &ids,
                               &count));
    lk_span piece = {0};
    if (count) /* a tokenizer may put a space before it */
        piece.data = lk_tokenizer_piece(tokenizer, ids[count - 1], &piece.size);
    *id = count && lk_span_equals(piece, (lk_span){name.data, name.size}) ? ids[count - 1] : -1;
    free(ids);
    return LK_OK;
}

/* A guard does not see a special token's name, so such a marker is given by its id. */
static lk_status find_marker(const lk_tokenizer *tokenizer, lk_text text, lk_marker *marker)
{
    int32_t id;
    if (!text.size)
        return lk_fail(LK_ERR_ARGUMENT, "a marker is empty");
    LK_TRY(find_token(tokenizer, text, &id));
    const bool is_special = id >= 0 && lk_tokenizer_is_special(tokenizer, id);
    *marker = is_special ? (lk_marker){{NULL, 0}, id} : (lk_marker){text, -1};
    return LK_OK;
}

static lk_status find_think_end(const lk_tokenizer *tokenizer, lk_text text, lk_marker *marker)
{
    for (size_t i = 0; !text.data && i < LK_COUNT(think_ends); i++) {
        const lk_text usual = {think_ends[i], strlen(think_ends[i])};
        int32_t id;
        LK_TRY(find_token(tokenizer, usual, &id));
        text = id < 0 ? text : usual;
    }
    return find_marker(tokenizer, text.data ? text : (lk_text){*think_ends, strlen(*think_ends)},
                       marker);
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
        stops[i] = (lk_text){p->stops[i], strlen(p->stops[i])};

    if (tokenizer && lk_thinks(p)) {
        params->think_tokens = p->think_tokens;
        LK_TRY(find_think_end(tokenizer, p->think_end, &params->think_end));
    }
    return tokenizer && p->guard_after.data
               ? find_marker(tokenizer, p->guard_after, &params->trigger)
               : LK_OK;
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
