/* A token is allowed if the pair after it has a witness that fits the budget. The first token of
 * the text's own witness always does, so there is no dead end. */
#include "grammar/compose/avoid.h"

#include "base/fnv.h"
#include "grammar/compose/new_name.h"
#include "grammar/text_guard.h"

#include <logitkit/sample.h>

#define CACHED_MASKS 64
#define MAX_PAIRS 500000 /* about 50 MB; then all are forgotten */

typedef struct cached_mask {
    lk_pair pair;
    uint32_t longest; /* witness after one of its tokens; it serves any budget above that */
    uint32_t *words;  /* two masks, as walk() fills them */
} cached_mask;

/* One text's state. */
typedef struct avoiding {
    void *matcher; /* the guard's own */
    lk_pair
        pair; /* its `state` only tells whether the text has left the guard, for a stop string */
    uint64_t outside; /* a hash of the tokens since it left */
    /* A witness that came from a search, the last token first. The searches from the pairs along it
     * may not find its rest. */
    lk_ids plan;
} avoiding;

typedef struct avoider {
    const lk_guard_callbacks *guard;
    lk_dfa *dfa;
    lk_witnesses witnesses;
    uint64_t epoch; /* the DFA's, for which the witnesses and masks hold */
    cached_mask masks[CACHED_MASKS];
    lk_pair *path;     /* [longest + 1] */
    uint32_t *scratch; /* three masks */
    lk_name_search names;
    lk_spelling_step *steps; /* of names.text */
    size_t step_capacity;
} avoider;

/* Makes room in the caches. A pair lasts until this is called again, or the guard is. */
static void tidy_up(avoider *a)
{
    lk_dfa_flush_if_full(a->dfa, NULL, 0);
    if (a->epoch == a->dfa->epoch && a->witnesses.index.count < MAX_PAIRS)
        return;
    a->epoch = a->dfa->epoch;
    lk_witnesses_clear(&a->witnesses);
    for (size_t i = 0; i < CACHED_MASKS; i++)
        a->masks[i].pair.state = LK_STATE_UNKNOWN;
}

static int is_inside(const avoiding *s)
{
    return s->pair.state != LK_STATE_DEAD;
}

static lk_pair current_pair(avoider *a, const avoiding *s)
{
    tidy_up(a);
    lk_pair pair = s->pair;
    if (is_inside(s))
        pair.state = lk_text_guard_state(s->matcher);
    return pair;
}

/* The pair after a token. If that is outside the guard, *match is the token's part of the match. */
static lk_status follow(avoider *a, const avoiding *s, int32_t token, lk_pair *pair, lk_span *match)
{
    const lk_span piece = lk_piece_of(a->dfa->vocabulary, token);
    size_t size = 0;
    *pair = current_pair(a, s);
    if (!piece.size || lk_pair_has_stopped(&a->witnesses, *pair))
        *pair = (lk_pair){.state = LK_STATE_DEAD};
    while (size < piece.size && !lk_pair_is_dead(*pair) &&
           !lk_pair_has_stopped(&a->witnesses, *pair))
        LK_TRY(lk_pair_step(&a->witnesses, (uint8_t)piece.data[size++], pair));
    *match =
        lk_span_cut(piece, 0, size - lk_min(size, a->witnesses.phrases->nodes[pair->stop].size));
    return LK_OK;
}

/* The first token of the text's own witness, and how many it has. */
static lk_status own_witness(avoider *a, const avoiding *s, lk_witness *witness)
{
    if (!s->plan.count)
        return lk_witness_find(&a->witnesses, current_pair(a, s), witness);
    *witness = (lk_witness){(uint32_t)s->plan.count, s->plan.data[s->plan.count - 1], 0};
    return LK_OK;
}

static lk_status spell_text(avoider *a)
{
    const lk_span text = lk_bytes_span(&a->names.text);
    LK_TRY(lk_reserve(&a->steps, &a->step_capacity, text.size + 1, sizeof *a->steps));
    a->steps[text.size] = (lk_spelling_step){0, -1};
    lk_spell(a->dfa->vocabulary, text, text.size, a->steps);
    return LK_OK;
}

/* The witness of the pair that a token leads to. Where there are few names, it is one with a new
 * name, which is then in a->steps; its count is no lower than that of the pair's own. */
static lk_status witness_after(avoider *a, const avoiding *s, int32_t token, lk_pair pair,
                               lk_witness *witness)
{
    int found;
    LK_TRY(lk_witness_find(&a->witnesses, pair, witness));
    if (!witness->has_few_names)
        return LK_OK;
    LK_TRY(lk_find_new_name(&a->names, &a->witnesses, a->guard, s->matcher,
                            lk_piece_of(a->dfa->vocabulary, token), pair, &found));
    if (found)
        LK_TRY(spell_text(a));
    witness->count = found ? (uint32_t)lk_max(witness->count, a->steps[0].count) : LK_NO_SPELLING;
    witness->first = -1;
    return LK_OK;
}

/* ---- Masks ---- */

static lk_status allows(void *user, void *state, size_t left, int32_t token, int *allowed)
{
    avoider *a = user;
    const avoiding *s = state;
    lk_witness own, after;
    lk_pair pair;
    lk_span match;
    LK_TRY(own_witness(a, s, &own));
    LK_TRY(follow(a, s, token, &pair, &match));
    LK_TRY(witness_after(a, s, token, pair, &after));
    const int is_own = token == own.first && own.count <= left;
    *allowed = is_own || after.count < left;

    /* The automaton does not know which names an object has used, so its guard has a say. */
    const int leaves = pair.state == LK_STATE_DEAD;
    if (!*allowed || !a->dfa->nfa.has_names || (leaves && !match.size))
        return LK_OK;
    const lk_guard_callbacks *g = a->guard;
    LK_TRY(g->allows(g->user, s->matcher, is_own ? LK_MAX_HISTORY : left, token, allowed));
    if (*allowed || !leaves)
        return LK_OK;
    void *copy;
    LK_TRY(g->fork(g->user, s->matcher, &copy));
    const lk_status status = lk_text_guard_read(g, copy, match, allowed);
    g->release(g->user, copy);
    return status;
}

/* Fills two zeroed masks: the tokens after which a witness has fewer than `left`, and those after
 * which it has few names. *longest is the most tokens that any witness has. */
static lk_status walk(avoider *a, lk_pair from, size_t left, uint32_t *mask, uint32_t *longest)
{
    const lk_token_trie *trie = &a->dfa->vocabulary->forward;
    lk_pair last = {.state = LK_STATE_DEAD};
    lk_witness witness = {LK_NO_SPELLING, -1, 0};
    uint32_t *few = mask + a->dfa->vocabulary->words;
    a->path[0] = from;
    *longest = 0;
    for (size_t i = 0; i < trie->count;) {
        const lk_trie_node node = trie->nodes[i];
        lk_pair pair = a->path[node.depth];
        LK_TRY(lk_pair_step(&a->witnesses, node.byte, &pair));
        if (lk_pair_is_dead(pair)) {
            i = node.end;
            continue;
        }
        if (node.is_token && !lk_pair_equals(pair, last)) {
            LK_TRY(lk_witness_find(&a->witnesses, last = pair, &witness));
            if (witness.count != LK_NO_SPELLING)
                *longest = (uint32_t)lk_max(*longest, witness.count);
        }
        mask[node.token / 32] |= (uint32_t)(node.is_token && witness.count < left)
                                 << node.token % 32;
        if (node.is_token && witness.has_few_names)
            few[node.token / 32] |= 1u << node.token % 32;
        a->path[node.depth + 1] = pair;
        i++;
    }
    return LK_OK;
}

static lk_status fill_by_witnesses(avoider *a, lk_pair pair, size_t left, uint32_t *mask)
{
    const size_t words = 2 * a->dfa->vocabulary->words;
    cached_mask *cached =
        &a->masks[lk_hash(NULL, lk_map_key(pair.state, lk_pair_phrases(pair))) % CACHED_MASKS];
    if (lk_pair_equals(cached->pair, pair) && cached->longest < left) {
        memcpy(mask, cached->words, words * sizeof *mask);
        return LK_OK;
    }
    uint32_t longest;
    LK_TRY(walk(a, pair, left, memset(mask, 0, words * sizeof *mask), &longest));
    if (longest >= left)
        return LK_OK;
    if (!cached->words && !(cached->words = lk_alloc(words, sizeof *mask)))
        return LK_ERR_MEMORY;
    *cached = (cached_mask){pair, longest, memcpy(cached->words, mask, words * sizeof *mask)};
    return LK_OK;
}

/* Asks allows() about the tokens of `mask` that the guard's own mask lacks, or that leave few
 * names. */
static lk_status check_names(avoider *a, avoiding *s, size_t left, uint32_t *mask)
{
    const size_t words = a->dfa->vocabulary->words;
    const uint32_t *few = mask + words;
    uint32_t *own = memset(mask + 2 * words, 0, words * sizeof *own);
    LK_TRY(a->guard->fill(a->guard->user, s->matcher, left, 32 * words, own));
    for (size_t token = 0; token < 32 * words; token++) {
        const uint32_t doubtful = mask[token / 32] & (few[token / 32] | ~own[token / 32]);
        const uint32_t bit = 1u << token % 32;
        int allowed = 1;
        if (!doubtful)
            token |= 31;
        else if (doubtful & bit)
            LK_TRY(allows(a, s, left, (int32_t)token, &allowed));
        mask[token / 32] &= allowed ? UINT32_MAX : ~bit;
    }
    return LK_OK;
}

static lk_status fill(void *user, void *state, size_t left, size_t vocab, uint32_t *mask)
{
    avoider *a = user;
    avoiding *s = state;
    lk_witness own;
    if (lk_pair_has_stopped(&a->witnesses, s->pair))
        return LK_OK;
    LK_TRY(own_witness(a, s, &own));
    LK_TRY(fill_by_witnesses(a, current_pair(a, s), left, a->scratch));
    if (own.first >= 0 && own.count <= left)
        a->scratch[own.first / 32] |= 1u << own.first % 32;
    if (a->dfa->nfa.has_names && is_inside(s))
        LK_TRY(check_names(a, s, left, a->scratch));
    const size_t words = lk_min(LK_MASK_WORDS(vocab), a->dfa->vocabulary->words);
    memcpy(mask, a->scratch, words * sizeof *mask);
    return LK_OK;
}

/* ---- States ---- */

/* The state keeps its plan only if that is shorter than the pair's witness. */
static lk_status move_to(avoider *a, avoiding *s, lk_pair pair, lk_witness witness)
{
    s->pair = pair;
    if (s->plan.count && s->plan.count < witness.count)
        return LK_OK;
    s->plan.count = 0;
    if (!witness.count || witness.first >= 0)
        return LK_OK;
    if (!witness.has_few_names) {
        a->names.text.size = 0;
        LK_TRY(lk_witness_add_text(&a->witnesses, pair, &a->names.text));
        LK_TRY(spell_text(a));
    }
    size_t count = a->steps[0].count;
    LK_TRY(lk_reserve(&s->plan.data, &s->plan.capacity, count, sizeof *s->plan.data));
    s->plan.count = count;
    for (size_t at = 0; count--; at += lk_piece_of(a->dfa->vocabulary, a->steps[at].token).size)
        s->plan.data[count] = a->steps[at].token;
    return LK_OK;
}

static lk_status advance(void *user, void *state, int32_t token)
{
    avoider *a = user;
    avoiding *s = state;
    lk_witness witness;
    lk_pair pair;
    lk_span match;
    LK_TRY(follow(a, s, token, &pair, &match));
    LK_TRY(witness_after(a, s, token, pair, &witness));
    const int as_planned = s->plan.count && s->plan.data[s->plan.count - 1] == token;
    s->plan.count = as_planned ? s->plan.count - 1 : 0;
    if (!as_planned && witness.count == LK_NO_SPELLING)
        return lk_fail(LK_ERR_ARGUMENT, "the guard does not allow token %d here", token);
    LK_TRY(move_to(a, s, pair, witness));
    if (is_inside(s))
        return a->guard->advance(a->guard->user, s->matcher, token);
    s->outside = lk_fnv_add(s->outside, (const char *)&token, sizeof token);
    return LK_OK;
}

static void release(void *user, void *state)
{
    avoider *a = user;
    avoiding *s = state;
    if (s->matcher)
        a->guard->release(a->guard->user, s->matcher);
    free(s->plan.data);
    free(s);
}

static lk_status hand_over(avoider *a, avoiding *s, lk_status status, void **state)
{
    if (status == LK_OK)
        *state = s;
    else
        release(a, s);
    return status;
}

static lk_pair first_pair(avoider *a, lk_phrase_state after)
{
    tidy_up(a);
    return (lk_pair){a->dfa->start.state, after, LK_PHRASE_ROOT};
}

lk_status lk_avoid_need(void *user, lk_phrase_state after, uint32_t *need)
{
    avoider *a = user;
    lk_witness witness;
    LK_TRY(lk_witness_find(&a->witnesses, first_pair(a, after), &witness));
    *need = witness.count;
    return LK_OK;
}

lk_status lk_avoid_start(void *user, lk_phrase_state after, size_t left, void **state)
{
    avoider *a = user;
    const lk_pair pair = first_pair(a, after);
    lk_witness witness;
    LK_TRY(lk_witness_find(&a->witnesses, pair, &witness));
    if (lk_pair_is_too_far(&a->witnesses, pair))
        return lk_fail(
            LK_ERR_LIMIT,
            "beside banned phrases or stop strings, a guard's shortest match may have %d bytes",
            LK_MAX_WITNESS);
    if (witness.count == LK_NO_SPELLING)
        return lk_fail(LK_ERR_EMPTY,
                       "found no text that satisfies the guard without a banned phrase or a stop "
                       "string in it");
    if (witness.count > left)
        return lk_fail(LK_ERR_EMPTY, "the guard needs %u tokens for a match, but max_tokens is %zu",
                       witness.count, left);
    witness.has_few_names = 0; /* none has been used */
    avoiding *s = lk_alloc(1, sizeof *s);
    if (!s)
        return LK_ERR_MEMORY;
    lk_status status = move_to(a, s, pair, witness);
    if (status == LK_OK)
        status = a->guard->start(a->guard->user, LK_MAX_HISTORY, &s->matcher);
    return hand_over(a, s, status, state);
}

static lk_status fork_state(void *user, const void *state, void **copy)
{
    avoider *a = user;
    const avoiding *from = state;
    avoiding *s = lk_alloc(1, sizeof *s);
    if (!s)
        return LK_ERR_MEMORY;
    s->pair = from->pair;
    s->outside = from->outside;
    lk_status status = a->guard->fork(a->guard->user, from->matcher, &s->matcher);
    for (size_t i = 0; i < from->plan.count && status == LK_OK; i++)
        status = lk_ids_add(&s->plan, from->plan.data[i]);
    return hand_over(a, s, status, copy);
}

static int may_end(void *user, const void *state)
{
    const avoider *a = user;
    const avoiding *s = state;
    return is_inside(s) ? a->guard->may_end(a->guard->user, s->matcher)
                        : lk_pair_has_stopped(&a->witnesses, s->pair);
}

static uint64_t text_hash(void *user, const void *state)
{
    const avoider *a = user;
    const avoiding *s = state;
    return a->guard->text_hash(a->guard->user, s->matcher) ^ s->outside;
}

static lk_status forced_text(void *user, void *state, char *text, size_t capacity, size_t *size)
{
    const avoider *a = user;
    const avoiding *s = state;
    *size = 0;
    if (s->pair.stop != LK_PHRASE_ROOT)
        return LK_OK;
    return a->guard->forced_text(a->guard->user, s->matcher, text, capacity, size);
}

static void destroy(void *user)
{
    avoider *a = user;
    for (size_t i = 0; i < CACHED_MASKS; i++)
        free(a->masks[i].words);
    lk_witnesses_free(&a->witnesses);
    free(a->names.prefixes);
    free(a->names.text.data);
    free(a->steps);
    free(a->path);
    free(a->scratch);
    free(a);
}

lk_status lk_avoid_create(const lk_guard_callbacks *guard, const lk_phrases *phrases, int may_stop,
                          lk_guard_callbacks *wrapper)
{
    avoider *a = lk_alloc(1, sizeof *a);
    if (!a)
        return LK_ERR_MEMORY;
    a->guard = guard;
    a->dfa = lk_text_guard_dfa(guard);
    a->epoch = a->dfa->epoch;
    lk_witnesses_init(&a->witnesses, a->dfa, phrases, may_stop);
    if (!(a->path = lk_alloc(a->dfa->vocabulary->longest + 1, sizeof *a->path)) ||
        !(a->scratch = lk_alloc(3 * a->dfa->vocabulary->words, sizeof *a->scratch))) {
        destroy(a);
        return LK_ERR_MEMORY;
    }
    *wrapper = (lk_guard_callbacks){.size = sizeof *wrapper,
                                    .user = a,
                                    .fill = fill,
                                    .fork = fork_state,
                                    .advance = advance,
                                    .release = release,
                                    .allows = allows,
                                    .may_end = may_end,
                                    .text_hash = text_hash,
                                    .destroy = destroy,
                                    .forced_text = forced_text};
    return LK_OK;
}
