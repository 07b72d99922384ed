/* lk_guard_compose(): its checks, and the guard callbacks over a sequence of parts. */
#include "base/fnv.h"
#include "base/utf8.h"
#include "grammar/compose/sequence.h"
#include "grammar/text_guard.h"

#include <logitkit/sample.h>

#define MAX_MARKER_SIZE 1024

/* One text's state. */
typedef struct progress {
    lk_place place;
    void *state;   /* of the guard, in its part */
    size_t left;   /* of the budget */
    uint64_t hash; /* of all before that state */
} progress;

static lk_status fill(void *user, void *state, size_t left, size_t vocab, uint32_t *mask)
{
    const progress *p = state;
    return lk_sequence_fill(user, p->place, p->state, left, 1, vocab, mask);
}

/* A text that fills the budget is forced if this allows a token. Free text ends there like any
 * text without a guard, so it allows none. */
static lk_status fill_unbudgeted(void *user, void *state, size_t vocab, uint32_t *mask)
{
    const progress *p = state;
    return lk_sequence_fill(user, p->place, p->state, LK_MAX_HISTORY, p->left > 0, vocab, mask);
}

static lk_status allows(void *user, void *state, size_t left, int32_t token, int *allowed)
{
    const progress *p = state;
    return lk_sequence_allows(user, p->place, p->state, left, token, allowed);
}

static int may_end(void *user, const void *state)
{
    const progress *p = state;
    return lk_sequence_may_end(user, p->place, p->state);
}

static uint64_t text_hash(void *user, const void *state)
{
    const lk_guard_callbacks *guard = &((lk_sequence *)user)->guard;
    const progress *p = state;
    if (!p->state)
        return p->hash;
    const uint64_t match = guard->text_hash(guard->user, p->state);
    return lk_fnv_add(p->hash, (const char *)&match, sizeof match);
}

static void leave_guard(const lk_sequence *s, progress *p)
{
    if (p->state)
        s->guard.release(s->guard.user, p->state);
    p->state = NULL;
}

static lk_status advance(void *user, void *state, int32_t token)
{
    lk_sequence *s = user;
    progress *p = state;
    lk_move move;
    LK_TRY(lk_sequence_follow(s, p->place, p->state, token, &move));
    if (!move.is_allowed || move.need == LK_NO_SPELLING)
        return lk_fail(LK_ERR_ARGUMENT, "the guard does not allow token %d here", token);
    p->place = move.to;
    p->left -= p->left > 0;

    if (move.token < 0 || move.state != p->state) {
        lk_span piece = lk_piece_of(s->vocabulary, token);
        if (!piece.size)
            piece = (lk_span){(const char *)&token, sizeof token};
        piece.size -= lk_piece_of(s->vocabulary, move.token).size;
        p->hash = lk_fnv_add(text_hash(s, p), piece.data, piece.size);
        leave_guard(s, p);
    }
    if (move.token < 0)
        return LK_OK;
    if (!p->state)
        LK_TRY(s->guard.fork(s->guard.user, move.state, &p->state));
    return s->guard.advance(s->guard.user, p->state, move.token);
}

static lk_status forced_text(void *user, void *state, char *text, size_t capacity, size_t *size)
{
    const lk_guard_callbacks *guard = &((lk_sequence *)user)->guard;
    const progress *p = state;
    *size = 0;
    return p->state ? guard->forced_text(guard->user, p->state, text, capacity, size) : LK_OK;
}

static void release(void *user, void *state)
{
    leave_guard(user, state);
    free(state);
}

/* Hands over a copy of `value`, which owns its guard's state. */
static lk_status keep(const lk_sequence *s, progress value, void **state)
{
    if ((*state = lk_alloc(1, sizeof value))) {
        memcpy(*state, &value, sizeof value);
        return LK_OK;
    }
    leave_guard(s, &value);
    return LK_ERR_MEMORY;
}

static lk_status start(void *user, size_t left, void **state)
{
    progress first = {lk_sequence_first_place(user), .left = left, .hash = LK_FNV_EMPTY};
    LK_TRY(lk_sequence_start(user, left, &first.state));
    return keep(user, first, state);
}

static lk_status fork_progress(void *user, const void *state, void **copy)
{
    const lk_sequence *s = user;
    progress value = *(const progress *)state;
    if (value.state)
        LK_TRY(s->guard.fork(s->guard.user, value.state, &value.state));
    return keep(s, value, copy);
}

static void destroy(void *user)
{
    lk_sequence_free(user);
    free(user);
}

/* ---- Checks ---- */

static lk_span span_of(lk_text text)
{
    return (lk_span){text.data, text.size};
}

static lk_status check_text(const char *name, lk_text text)
{
    if (text.size && !text.data)
        return lk_fail(LK_ERR_ARGUMENT, "%s is NULL", name);
    if (lk_utf8_valid_size(span_of(text)) < text.size)
        return lk_fail(LK_ERR_ARGUMENT, "%s is not UTF-8", name);
    return LK_OK;
}

static lk_status check_marker(const lk_vocabulary *vocabulary, const char *name, lk_marker marker)
{
    if (marker.text.size > MAX_MARKER_SIZE)
        return lk_fail(LK_ERR_LIMIT, "%s has more than %d bytes", name, MAX_MARKER_SIZE);
    if (marker.id < -1 || marker.id >= (int64_t)LK_MAX_VOCAB)
        return lk_fail(LK_ERR_ARGUMENT, "the id of %s is %lld; expected a token or -1", name,
                       (long long)marker.id);
    if (!marker.text.size && lk_piece_of(vocabulary, (int32_t)marker.id).size)
        return lk_fail(LK_ERR_ARGUMENT, "%s is a token with bytes; give them as its text", name);
    return check_text(name, marker.text);
}

static lk_status check_lead(const char *name, lk_text lead)
{
    LK_TRY(check_text(name, lead));
    int is_fit = lead.size && lead.size <= MAX_MARKER_SIZE;
    for (size_t i = 0; is_fit && i < lead.size; i++)
        is_fit = (uint8_t)lead.data[i] > ' ';
    return is_fit ? LK_OK
                  : lk_fail(LK_ERR_ARGUMENT, "%s must be 1 to %d bytes without white space", name,
                            MAX_MARKER_SIZE);
}

/* Whether writing the marker could complete the phrase, or the phrase could hold the marker. */
static int overlaps(lk_span phrase, lk_span marker)
{
    for (size_t at = 0; marker.size && at < phrase.size; at++) {
        const lk_span end = lk_span_from(phrase, at);
        if (lk_span_starts(marker, end) || lk_span_starts(end, marker))
            return 1;
    }
    return lk_span_has(marker, phrase);
}

static lk_status check_phrases(const lk_compose_params *p, const char *name, const lk_text *phrases,
                               size_t count, size_t *total)
{
    if (count && !phrases)
        return lk_fail(LK_ERR_ARGUMENT, "%s is NULL", name);
    for (size_t i = 0; i < count; i++) {
        const lk_span phrase = span_of(phrases[i]), marker = span_of(p->think_end.text);
        if ((*total = lk_add(*total, phrase.size)) > LK_MAX_PHRASE_BYTES)
            return lk_fail(LK_ERR_LIMIT,
                           "the banned phrases and stop strings of a guard have more than %d bytes",
                           LK_MAX_PHRASE_BYTES);
        LK_TRY(check_text(name, phrases[i]));
        if (!phrase.size)
            return lk_fail(LK_ERR_ARGUMENT, "%s is empty", name);
        if (lk_span_has(phrase, LK_SPAN("\xef\xbf\xbd")))
            return lk_fail(LK_ERR_UNSUPPORTED,
                           "%s holds U+FFFD, which decoding writes for broken characters, so a "
                           "guard cannot see it",
                           name);
        if (overlaps(phrase, marker))
            return lk_fail(LK_ERR_ARGUMENT,
                           "%s, '%.*s', could keep the thinking from ending with '%.*s'", name,
                           LK_QUOTE(phrase), LK_QUOTE(marker));
    }
    return LK_OK;
}

static lk_status check_params(const lk_vocabulary *vocabulary, const lk_compose_params *p)
{
    size_t total = 0;
    LK_TRY(check_marker(vocabulary, "the thinking's marker", p->think_end));
    LK_TRY(check_marker(vocabulary, "the trigger", p->trigger));
    LK_TRY(check_phrases(p, "a banned phrase", p->banned, p->banned_count, &total));
    LK_TRY(check_phrases(p, "a stop string", p->stops, p->stop_count, &total));
    if ((p->think_tokens != SIZE_MAX || p->think_start.size) && !lk_marker_is_given(p->think_end))
        return lk_fail(LK_ERR_ARGUMENT, "think_%s needs think_end",
                       p->think_start.size ? "start" : "tokens");
    if (p->flags & ~(uint64_t)(LK_TRIGGER_ONCE | LK_TRIGGER_LEADS))
        return lk_fail(LK_ERR_ARGUMENT, "flags has bits that this version does not know");
    if (p->think_start.size)
        LK_TRY(check_lead("think_start", p->think_start));
    if (p->flags & LK_TRIGGER_LEADS)
        LK_TRY(check_lead("a trigger that leads", p->trigger.text));
    if (p->other_trigger.size && !(p->flags & LK_TRIGGER_LEADS))
        return lk_fail(LK_ERR_ARGUMENT, "other_trigger needs LK_TRIGGER_LEADS");
    if (p->other_trigger.size)
        LK_TRY(check_lead("other_trigger", p->other_trigger));
    if (!p->guard)
        return lk_marker_is_given(p->trigger) ? lk_fail(LK_ERR_ARGUMENT, "a trigger needs a guard")
                                              : LK_OK;
    const lk_dfa *dfa = lk_text_guard_dfa(lk_guard_get_callbacks(p->guard));
    if (!dfa || dfa->vocabulary != vocabulary)
        return lk_fail(LK_ERR_ARGUMENT, "the guard must be one of choices, a regex, a schema, a "
                                        "grammar or tools, and have the same vocabulary");
    return LK_OK;
}

lk_status lk_guard_compose(const lk_vocabulary *vocabulary, const lk_compose_params *given,
                           lk_guard **guard)
{
    lk_compose_params params = LK_COMPOSE_PARAMS_INIT;
    LK_TRY(LK_CLEAR(guard));
    LK_TRY(LK_NEED(vocabulary));
    LK_TRY(lk_adopt(&params, given, "lk_compose_params"));
    LK_TRY(check_params(vocabulary, &params));
    lk_sequence *s = lk_alloc(1, sizeof *s);
    if (!s)
        return LK_ERR_MEMORY;
    const lk_status status = lk_sequence_init(s, vocabulary, &params);
    if (status != LK_OK) {
        destroy(s);
        return status;
    }
    const int can_force = params.guard || s->thinks;
    const lk_guard_callbacks callbacks = {.size = sizeof callbacks,
                                          .user = s,
                                          .fill = fill,
                                          .start = start,
                                          .fork = fork_progress,
                                          .advance = advance,
                                          .release = release,
                                          .allows = allows,
                                          .may_end = may_end,
                                          .text_hash = text_hash,
                                          .destroy = destroy,
                                          .fill_unbudgeted = can_force ? fill_unbudgeted : NULL,
                                          .forced_text = forced_text};
    return lk_guard_create(&callbacks, guard);
}
