/* The guard callbacks over an NFA. The lazy DFA and its cached masks are shared, and each sequence
 * has a matcher. A token is allowed if the distance to a match after it is less than `left`. */
#include "grammar/text_guard.h"

#include "base/fnv.h"
#include "grammar/automaton/masks.h"
#include "grammar/json_schema/unique.h"

#include <logitkit/sample.h>

typedef struct text_guard {
    lk_dfa dfa;
    lk_text_kind kind;
    lk_unique *unique; /* if there are open names */
    uint32_t *mask;    /* scratch space, once it is needed */
    lk_walk walk;
} text_guard;

/* One sequence's state. */
typedef struct matcher {
    lk_pin at;
    uint64_t hash;         /* of plain text */
    lk_json_reader reader; /* of JSON */
} matcher;

static lk_span piece_of(const text_guard *g, int32_t token)
{
    const lk_strings *pieces = &g->dfa.vocabulary->pieces;
    return (size_t)token < pieces->count ? lk_strings_at(pieces, (size_t)token) : LK_SPAN("");
}

/* The state after some text; the matcher stays. `reader`, if not NULL, is fed the
 * accepted bytes. */
static lk_status follow(text_guard *g, const matcher *m, lk_span text, lk_json_reader *reader,
                        lk_state *state)
{
    *state = m->at.state;
    for (size_t i = 0; i < text.size && *state != LK_STATE_DEAD; i++) {
        lk_dfa_flush_if_full(&g->dfa, state, 1);
        const int in_name = (int)lk_dfa_at(&g->dfa, *state)->in_name;
        LK_TRY(lk_dfa_step(&g->dfa, *state, (uint8_t)text.data[i], state));
        if (reader && *state != LK_STATE_DEAD)
            LK_TRY(lk_json_read(reader, (uint8_t)text.data[i], in_name));
    }
    return LK_OK;
}

static lk_status clear_scratch(text_guard *g)
{
    const size_t words = g->dfa.vocabulary->words;
    if (g->mask)
        memset(g->mask, 0, words * sizeof *g->mask);
    return g->mask || (g->mask = lk_alloc(words, sizeof *g->mask)) ? LK_OK : LK_ERR_MEMORY;
}

static lk_status fill_all(text_guard *g, const matcher *m, size_t left, uint32_t *mask)
{
    const uint32_t limit = (uint32_t)left - 1;
    LK_TRY(lk_fill_mask(&g->walk, &m->at, limit, mask));
    if (!g->walk.info.meets_name && !m->reader.walk.node)
        return LK_OK;
    return lk_unique_filter(g->unique, &(lk_unique_query){m->at.state, &m->reader, limit}, mask);
}

static lk_status fill(void *user, void *state, size_t left, size_t vocab, uint32_t *mask)
{
    text_guard *g = user;
    if (LK_MASK_WORDS(vocab) >= g->dfa.vocabulary->words)
        return fill_all(g, state, left, mask);
    LK_TRY(clear_scratch(g));
    LK_TRY(fill_all(g, state, left, g->mask));
    memcpy(mask, g->mask, LK_MASK_WORDS(vocab) * sizeof *mask);
    return LK_OK;
}

static lk_status fill_unbudgeted(void *user, void *state, size_t vocab, uint32_t *mask)
{
    return fill(user, state, LK_MAX_HISTORY, vocab, mask);
}

static lk_status allows(void *user, void *state, size_t left, int32_t token, int *allowed)
{
    text_guard *g = user;
    const matcher *m = state;
    const lk_span piece = piece_of(g, token);
    const uint32_t limit = (uint32_t)left - 1;
    uint32_t distance = LK_FAR;
    lk_state next;
    LK_TRY(follow(g, m, piece, NULL, &next));
    if (piece.size && next != LK_STATE_DEAD)
        LK_TRY(lk_dfa_distance(&g->dfa, next, limit, &distance));
    *allowed = distance <= limit;
    if (!*allowed || !g->unique)
        return LK_OK;
    const lk_unique_query query = {m->at.state, &m->reader, limit};
    return lk_unique_allows(g->unique, &query, (uint32_t)token, allowed);
}

static lk_status read_text(text_guard *g, matcher *m, lk_span text, int *is_allowed)
{
    const size_t dropped = text.size && text.data[0] == ' ' &&
                           lk_dfa_at(&g->dfa, m->at.state)->indent == LK_BEFORE_TEXT;
    lk_state next;
    LK_TRY(follow(g, m, text, g->kind == LK_TEXT_JSON ? &m->reader : NULL, &next));
    *is_allowed = next != LK_STATE_DEAD && !m->reader.repeats;
    if (*is_allowed)
        m->at.state = next;
    if (g->kind == LK_TEXT_PLAIN)
        m->hash = lk_fnv_add(m->hash, text.data + dropped, text.size - dropped);
    return LK_OK;
}

static lk_status advance(void *user, void *state, int32_t token)
{
    const lk_span piece = piece_of(user, token);
    int is_allowed;
    LK_TRY(read_text(user, state, piece, &is_allowed));
    if (!is_allowed || !piece.size)
        return lk_fail(LK_ERR_ARGUMENT, "the guard does not allow token %d here", token);
    return LK_OK;
}

static lk_status forced_text(void *user, void *state, char *text, size_t capacity, size_t *size)
{
    lk_dfa *dfa = &((text_guard *)user)->dfa;
    lk_state at = ((const matcher *)state)->at.state;
    int byte;
    for (*size = 0; *size < capacity && (byte = lk_dfa_only_byte(dfa, at)) >= 0;) {
        text[(*size)++] = (char)byte;
        lk_dfa_flush_if_full(dfa, &at, 1);
        LK_TRY(lk_dfa_step(dfa, at, (uint8_t)byte, &at));
    }
    return LK_OK;
}

static void release(void *user, void *state)
{
    matcher *m = state;
    (void)user;
    lk_dfa_unpin(&m->at);
    lk_json_reader_free(&m->reader);
    free(m);
}

static lk_status fork_matcher(void *user, const void *state, void **copy)
{
    const matcher *from = state;
    matcher *m = lk_alloc(1, sizeof *m);
    if (!m)
        return LK_ERR_MEMORY;
    lk_dfa_pin(&((text_guard *)user)->dfa, &m->at, from->at.state);
    m->hash = from->hash;
    const lk_status status = lk_json_reader_copy(&m->reader, &from->reader);
    if (status == LK_OK)
        *copy = m;
    else
        release(user, m);
    return status;
}

/* Raises *budget, if need be, until a first token is allowed. LK_FAR: none ever is. */
static lk_status raise_budget(text_guard *g, const matcher *first, uint32_t *budget)
{
    while (*budget != LK_FAR) {
        LK_TRY(clear_scratch(g));
        LK_TRY(fill_all(g, first, *budget, g->mask));
        for (size_t i = 0; i < g->dfa.vocabulary->words; i++)
            if (g->mask[i])
                return LK_OK;
        const uint32_t refused = g->walk.info.min_refused;
        *budget = refused >= LK_FAR - 1 ? LK_FAR : refused + 1;
    }
    return LK_OK;
}

/* The least budget that a text needs, if that is above `enough`, and else any that will do. */
static lk_status find_need(text_guard *g, size_t enough, uint32_t *need)
{
    const lk_state_data *first = lk_dfa_at(&g->dfa, g->dfa.start.state);
    *need = first->distance;
    if (*need && first->indent == LK_BEFORE_TEXT) /* the text itself may start with a space */
        *need = lk_distance_add(*need, g->dfa.vocabulary->is_token[' '] ? 1 : LK_FAR);
    if (*need <= enough)
        return LK_OK;
    matcher m = {0};
    lk_dfa_pin(&g->dfa, &m.at, g->dfa.start.state);
    *need = (uint32_t)lk_max(enough, 1);
    const lk_status status = raise_budget(g, &m, need);
    lk_dfa_unpin(&m.at);
    return status;
}

static lk_status start(void *user, size_t left, void **state)
{
    text_guard *g = user;
    uint32_t need;
    LK_TRY(find_need(g, left, &need));
    if (need == LK_FAR)
        return lk_fail(LK_ERR_EMPTY, "the guard needs more tokens for a match than max_tokens, %zu",
                       left);
    if (need > left)
        return lk_fail(LK_ERR_EMPTY, "the guard needs %u tokens for a match, but max_tokens is %zu",
                       need, left);
    return fork_matcher(g, &(matcher){.at = g->dfa.start, .hash = LK_FNV_EMPTY}, state);
}

static int may_end(void *user, const void *state)
{
    return !lk_dfa_at(&((text_guard *)user)->dfa, ((const matcher *)state)->at.state)->distance;
}

static uint64_t text_hash(void *user, const void *state)
{
    const text_guard *g = user;
    const matcher *m = state;
    return g->kind == LK_TEXT_JSON ? lk_json_hash(&m->reader) : m->hash;
}

static void destroy(void *user)
{
    text_guard *g = user;
    lk_dfa_free(&g->dfa);
    lk_unique_destroy(g->unique);
    free(g->walk.path);
    free(g->mask);
    free(g);
}

static lk_status set_up(text_guard *g)
{
    const lk_vocabulary *vocabulary = g->dfa.vocabulary;
    const uint32_t bytes = lk_dfa_at(&g->dfa, g->dfa.start.state)->distance;
    if (bytes != LK_FAR && bytes >= LK_MAX_HISTORY)
        return lk_fail(LK_ERR_LIMIT,
                       "the guard is too large: its shortest match has %d bytes or more",
                       LK_MAX_HISTORY);
    if (g->dfa.nfa.has_names)
        LK_TRY(lk_unique_create(&g->dfa, vocabulary, &g->unique));
    g->walk.dfa = &g->dfa;
    if (!(g->walk.path = lk_alloc(2 * (vocabulary->longest + 1), sizeof *g->walk.path)))
        return LK_ERR_MEMORY;
    uint32_t need;
    LK_TRY(find_need(g, LK_MAX_HISTORY, &need));
    if (need <= LK_MAX_HISTORY)
        return LK_OK;
    if (g->dfa.distances.is_exact || !g->dfa.distances.along)
        return lk_fail(LK_ERR_EMPTY,
                       "the vocabulary cannot spell a match: no tokens add up to one");
    return lk_fail(LK_ERR_LIMIT, "found no way to spell a match with this vocabulary, and the "
                                 "guard is too large to try them all");
}

lk_status lk_text_guard_begin(const lk_vocabulary *vocabulary, const lk_text_guard_params *given,
                              lk_text_guard_params *params, lk_guard **guard)
{
    *params = (lk_text_guard_params)LK_TEXT_GUARD_PARAMS_INIT;
    LK_TRY(LK_CLEAR(guard));
    LK_TRY(LK_NEED(vocabulary));
    return lk_adopt(params, given, "lk_text_guard_params");
}

lk_status lk_guard_from_nfa(const lk_vocabulary *vocabulary, lk_nfa *nfa, lk_node first,
                            lk_text_kind kind, const lk_text_guard_params *params, lk_guard **guard)
{
    text_guard *g = nfa->status == LK_OK ? lk_alloc(1, sizeof *g) : NULL;
    if (!g) {
        const lk_status status = nfa->status == LK_OK ? LK_ERR_MEMORY : nfa->status;
        lk_nfa_free(nfa);
        return status;
    }
    g->kind = kind;
    lk_status status = lk_dfa_init(&g->dfa, nfa, first, vocabulary, params->cache_bytes);
    if (status == LK_OK)
        status = set_up(g);
    if (status != LK_OK) {
        destroy(g);
        return status;
    }
    const lk_guard_callbacks callbacks = {.size = sizeof callbacks,
                                          .user = g,
                                          .fill = fill,
                                          .start = start,
                                          .fork = fork_matcher,
                                          .advance = advance,
                                          .release = release,
                                          .allows = allows,
                                          .may_end = may_end,
                                          .text_hash = text_hash,
                                          .destroy = destroy,
                                          .fill_unbudgeted = fill_unbudgeted,
                                          .forced_text = forced_text};
    return lk_guard_create(&callbacks, guard);
}

lk_dfa *lk_text_guard_dfa(const lk_guard_callbacks *callbacks)
{
    return callbacks->fill == fill ? &((text_guard *)callbacks->user)->dfa : NULL;
}

lk_state lk_text_guard_state(const void *state)
{
    return ((const matcher *)state)->at.state;
}

lk_status lk_text_guard_read(const lk_guard_callbacks *callbacks, void *state, lk_span text,
                             int *is_allowed)
{
    return read_text(callbacks->user, state, text, is_allowed);
}
