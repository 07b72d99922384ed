/* Constrained decoding: one sequence's state under its guards. It intersects their token masks, and
 * handles the token budget and the EOS ids for every kind of guard. */
#include "guard/state.h"

#include "base/span.h"

#include <logitkit/sample.h>

struct lk_guard {
    lk_guard_callbacks callbacks;
    uint32_t *mask; /* scratch space for one mask */
    size_t mask_capacity;
};

struct lk_guard_state {
    size_t vocab, left; /* `left` is the budget: the tokens that may still be generated */
    size_t eos_reserve, count;
    lk_guard *guards[LK_MAX_GUARDS];
    void *states[LK_MAX_GUARDS];
    struct {
        void **states; /* [capacity][count]: a ring of those before the last `size` tokens */
        size_t capacity, size, next;
    } history;
    size_t eos_count;
    int32_t eos_ids[]; /* those within the vocabulary */
};

static lk_status check_callbacks(const lk_guard_callbacks *c)
{
    LK_TRY(LK_NEED(c->fill));
    const int given = !!c->start + !!c->fork + !!c->advance + !!c->release;
    if (given % 4)
        return lk_fail(LK_ERR_ARGUMENT,
                       "a guard needs all of start, fork, advance and release, or none");
    return LK_OK;
}

lk_status lk_guard_create(const lk_guard_callbacks *given, lk_guard **guard)
{
    lk_guard_callbacks callbacks = LK_GUARD_CALLBACKS_INIT;
    lk_status status = LK_CLEAR(guard);
    const lk_status adopted = lk_adopt(&callbacks, given, "lk_guard_callbacks");
    if (status == LK_OK)
        status = adopted != LK_OK ? adopted : check_callbacks(&callbacks);
    if (status == LK_OK && !(*guard = lk_alloc(1, sizeof **guard)))
        status = LK_ERR_MEMORY;
    if (status == LK_OK)
        (*guard)->callbacks = callbacks;
    else if (callbacks.destroy)
        callbacks.destroy(callbacks.user);
    return status;
}

const lk_guard_callbacks *lk_guard_get_callbacks(const lk_guard *guard)
{
    return guard ? &guard->callbacks : NULL;
}

void lk_guard_destroy(lk_guard *guard)
{
    if (!guard)
        return;
    if (guard->callbacks.destroy)
        guard->callbacks.destroy(guard->callbacks.user);
    free(guard->mask);
    free(guard);
}

/* Releases a state of each of the first `count` guards. */
static void release_all(const lk_guard_state *state, void *const *states, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        const lk_guard_callbacks *c = &state->guards[i]->callbacks;
        if (c->release)
            c->release(c->user, states[i]);
    }
}

/* Forks each guard's state, or none. */
static lk_status fork_all(const lk_guard_state *state, void **copies)
{
    for (size_t i = 0; i < state->count; i++) {
        const lk_guard_callbacks *c = &state->guards[i]->callbacks;
        copies[i] = NULL;
        const lk_status status = c->fork ? c->fork(c->user, state->states[i], &copies[i]) : LK_OK;
        if (status != LK_OK) {
            release_all(state, copies, i);
            return status;
        }
    }
    return LK_OK;
}

static lk_status remember(lk_guard_state *state)
{
    void *copies[LK_MAX_GUARDS],
        **place = state->history.states + state->history.next * state->count;
    LK_TRY(fork_all(state, copies));
    if (state->history.size == state->history.capacity)
        release_all(state, place, state->count);
    else
        state->history.size++;
    memcpy(place, copies, state->count * sizeof *place);
    state->history.next = (state->history.next + 1) % state->history.capacity;
    return LK_OK;
}

/* Takes the latest states out of the history. */
static void **recall(lk_guard_state *state)
{
    state->history.size--;
    state->history.next = (state->history.next ? state->history.next : state->history.capacity) - 1;
    return state->history.states + state->history.next * state->count;
}

static void forget_history(lk_guard_state *state)
{
    while (state->history.size)
        release_all(state, recall(state), state->count);
    free(state->history.states);
    memset(&state->history, 0, sizeof state->history);
}

lk_status lk_guard_reserve_rollback(lk_guard_state *state, size_t count)
{
    LK_TRY(LK_NEED(state));
    LK_TRY(lk_check_count("count", count, LK_MAX_HISTORY));
    void **states = lk_alloc(count, state->count * sizeof *states);
    if (!states)
        return LK_ERR_MEMORY;
    forget_history(state);
    state->history.states = states;
    state->history.capacity = count;
    return LK_OK;
}

lk_status lk_guard_rollback(lk_guard_state *state, size_t count)
{
    LK_TRY(LK_NEED(state));
    if (count > state->history.size)
        return lk_fail(LK_ERR_ARGUMENT, "count is %zu, but the guard's state remembers %zu tokens",
                       count, state->history.size);
    for (state->left += count; count; count--) {
        release_all(state, state->states, state->count);
        memcpy(state->states, recall(state), state->count * sizeof *state->states);
    }
    return LK_OK;
}

void lk_guard_release(lk_guard_state *state)
{
    if (!state)
        return;
    forget_history(state);
    release_all(state, state->states, state->count);
    free(state);
}

static size_t state_size(size_t eos_count)
{
    return sizeof(lk_guard_state) + eos_count * sizeof(int32_t);
}

static lk_status hand_over(lk_guard_state *state, lk_status status, lk_guard_state **out)
{
    if (status == LK_OK)
        *out = state;
    else
        lk_guard_release(state);
    return status;
}

/* The tokens left to a guard. One that knows a complete text leaves the EOS's reserve. */
static size_t budget_of(const lk_guard_state *state, const lk_guard_callbacks *c)
{
    return state->left - (c->may_end ? lk_min(state->eos_reserve, state->left) : 0);
}

/* Also finds the guards that allow nothing at all, such as a list of ids past the vocabulary. */
static lk_status start_all(lk_guard_state *state, const lk_guard_params *p)
{
    const size_t words = LK_MASK_WORDS(p->vocab);
    for (size_t i = 0; i < p->guard_count; i++, state->count++) {
        lk_guard *guard = state->guards[i] = p->guards[i];
        LK_TRY(LK_NEED(guard));
        LK_TRY(lk_reserve(&guard->mask, &guard->mask_capacity, words, sizeof *guard->mask));
        const lk_guard_callbacks *c = &guard->callbacks;
        if (!budget_of(state, c))
            return lk_fail(LK_ERR_EMPTY, "there is no room for a text and its EOS");
        if (c->start)
            LK_TRY(c->start(c->user, budget_of(state, c), &state->states[i]));
    }
    return lk_guard_fill(state, state->guards[0]->mask);
}

lk_status lk_guard_start(const lk_guard_params *given, lk_guard_state **out)
{
    lk_guard_params p = LK_GUARD_PARAMS_INIT;
    LK_TRY(LK_CLEAR(out));
    LK_TRY(lk_adopt(&p, given, "lk_guard_params"));
    LK_TRY(LK_NEED(p.guards));
    LK_TRY(lk_check_count("guard_count", p.guard_count, LK_MAX_GUARDS));
    LK_TRY(lk_check_count("vocab", p.vocab, LK_MAX_VOCAB));
    LK_TRY(lk_check_count("max_tokens", p.max_tokens, LK_MAX_HISTORY));
    if (p.eos_count) {
        LK_TRY(LK_NEED(p.eos_ids));
        LK_TRY(lk_check_count("eos_count", p.eos_count, LK_MAX_HISTORY));
    }
    lk_guard_state *state = lk_alloc(1, state_size(p.eos_count));
    if (!state)
        return LK_ERR_MEMORY;
    state->vocab = p.vocab;
    state->left = p.max_tokens;
    state->eos_reserve = p.eos_reserve;
    for (size_t i = 0; i < p.eos_count; i++)
        if ((size_t)p.eos_ids[i] < p.vocab)
            state->eos_ids[state->eos_count++] = p.eos_ids[i];
    return hand_over(state, start_all(state, &p), out);
}

lk_status lk_guard_fork(const lk_guard_state *state, lk_guard_state **out)
{
    LK_TRY(LK_CLEAR(out));
    LK_TRY(LK_NEED(state));
    lk_guard_state *copy = lk_alloc(1, state_size(state->eos_count));
    if (!copy)
        return LK_ERR_MEMORY;
    memcpy(copy, state, state_size(state->eos_count));
    memset(&copy->history, 0, sizeof copy->history);
    const lk_status status = fork_all(state, copy->states);
    copy->count = status == LK_OK ? state->count : 0;
    return hand_over(copy, status, out);
}

/* The mask of guard number `index` alone. */
static lk_status fill_one(lk_guard_state *state, size_t index, int budgeted, uint32_t *mask)
{
    const lk_guard_callbacks *c = &state->guards[index]->callbacks;
    memset(mask, 0, LK_MASK_WORDS(state->vocab) * sizeof *mask);
    const size_t left = budget_of(state, c);
    if (!budgeted && c->fill_unbudgeted)
        LK_TRY(c->fill_unbudgeted(c->user, state->states[index], state->vocab, mask));
    else if (left || !budgeted)
        LK_TRY(c->fill(c->user, state->states[index], lk_max(left, 1), state->vocab, mask));
    if (!c->may_end)
        return LK_OK;
    const uint32_t ends = c->may_end(c->user, state->states[index]) != 0;
    for (const int32_t *id = state->eos_ids; id < state->eos_ids + state->eos_count; id++)
        mask[*id / 32] = (mask[*id / 32] & ~(1u << *id % 32)) | ends << *id % 32;
    return LK_OK;
}

static lk_status check_budget(const lk_guard_state *state)
{
    LK_TRY(LK_NEED(state));
    return state->left ? LK_OK : lk_fail(LK_ERR_LIMIT, "the guard's budget of tokens is spent");
}

static lk_status fill_all(lk_guard_state *state, int budgeted, uint32_t *mask)
{
    LK_TRY(LK_NEED(mask));
    const size_t words = LK_MASK_WORDS(state->vocab);
    LK_TRY(fill_one(state, 0, budgeted, mask));
    for (size_t i = 1; i < state->count; i++) {
        const uint32_t *other = state->guards[i]->mask;
        LK_TRY(fill_one(state, i, budgeted, state->guards[i]->mask));
        for (size_t word = 0; word < words; word++)
            mask[word] &= other[word];
    }
    mask[words - 1] &= UINT32_MAX >> (-state->vocab % 32);
    for (size_t word = 0; word < words; word++)
        if (mask[word])
            return LK_OK;
    return lk_fail(LK_ERR_EMPTY, "the guard allows no token");
}

lk_status lk_guard_fill(lk_guard_state *state, uint32_t *mask)
{
    LK_TRY(check_budget(state));
    return fill_all(state, 1, mask);
}

lk_status lk_guard_fill_unbudgeted(lk_guard_state *state, uint32_t *mask)
{
    LK_TRY(LK_NEED(state));
    return fill_all(state, 0, mask);
}

/* Whether one guard allows the token. *filled says whether its scratch mask is already filled. */
static lk_status ask_one(lk_guard_state *state, size_t index, int32_t token, int *filled,
                         int *allowed)
{
    const lk_guard *guard = state->guards[index];
    const lk_guard_callbacks *c = &guard->callbacks;
    if (c->may_end && lk_has_id(state->eos_ids, state->eos_count, token)) {
        *allowed = c->may_end(c->user, state->states[index]);
        return LK_OK;
    }
    if (c->allows && budget_of(state, c))
        return c->allows(c->user, state->states[index], budget_of(state, c), token, allowed);
    if (!*filled)
        LK_TRY(fill_one(state, index, 1, guard->mask));
    *filled = 1;
    *allowed = lk_mask_has(guard->mask, token);
    return LK_OK;
}

lk_status lk_guard_find(lk_guard_state *state, const int32_t *tokens, size_t count, size_t *index)
{
    int filled[LK_MAX_GUARDS] = {0};
    LK_TRY(check_budget(state));
    LK_TRY(LK_NEED(tokens));
    LK_TRY(LK_NEED(index));
    for (*index = 0; *index < count; ++*index) {
        int allowed = (size_t)tokens[*index] < state->vocab;
        for (size_t i = 0; allowed && i < state->count; i++)
            LK_TRY(ask_one(state, i, tokens[*index], &filled[i], &allowed));
        if (allowed)
            break;
    }
    return LK_OK;
}

lk_status lk_guard_advance(lk_guard_state *state, int32_t token)
{
    LK_TRY(check_budget(state));
    if ((size_t)token >= state->vocab)
        return lk_fail(LK_ERR_ARGUMENT, "token id %d is outside the vocabulary", token);
    if (state->history.capacity)
        LK_TRY(remember(state));
    for (size_t i = 0; i < state->count; i++) {
        const lk_guard_callbacks *c = &state->guards[i]->callbacks;
        if (c->advance && !(c->may_end && lk_has_id(state->eos_ids, state->eos_count, token)))
            LK_TRY(c->advance(c->user, state->states[i], token));
    }
    state->left--;
    return LK_OK;
}

lk_status lk_guard_forced_text(lk_guard_state *state, char *text, size_t capacity, size_t *size)
{
    LK_TRY(LK_NEED(state));
    LK_TRY(LK_NEED(text));
    LK_TRY(LK_NEED(size));
    *size = 0;
    for (size_t i = 0; i < state->count && !*size; i++) {
        const lk_guard_callbacks *c = &state->guards[i]->callbacks;
        if (c->forced_text)
            LK_TRY(c->forced_text(c->user, state->states[i], text, capacity, size));
    }
    return LK_OK;
}

int lk_guard_may_end(const lk_guard_state *state)
{
    int complete = 0;
    for (size_t i = 0; state && i < state->count; i++) {
        const lk_guard_callbacks *c = &state->guards[i]->callbacks;
        if (c->may_end && !(complete = c->may_end(c->user, state->states[i])))
            break;
    }
    return complete;
}

int lk_guard_text_hash(const lk_guard_state *state, uint64_t *hash)
{
    for (size_t i = 0; i < state->count; i++) {
        const lk_guard_callbacks *c = &state->guards[i]->callbacks;
        if (c->text_hash) {
            *hash = c->text_hash(c->user, state->states[i]);
            return 1;
        }
    }
    return 0;
}

int lk_guard_can_force(const lk_guard_state *state)
{
    for (size_t i = 0; state && i < state->count; i++)
        if (state->guards[i]->callbacks.fill_unbudgeted)
            return 1;
    return 0;
}

lk_status lk_guard_check_truncated(lk_guard_state *state, int *truncated)
{
    uint32_t *mask = state->guards[0]->mask;
    *truncated = 0;
    if (!lk_guard_can_force(state))
        return LK_OK;
    const lk_status status = lk_guard_fill_unbudgeted(state, mask);
    if (status != LK_OK)
        return status == LK_ERR_EMPTY ? LK_OK : status;
    for (const int32_t *id = state->eos_ids; id < state->eos_ids + state->eos_count; id++)
        mask[*id / 32] &= ~(1u << *id % 32);
    for (size_t word = 0; word < LK_MASK_WORDS(state->vocab); word++)
        *truncated |= mask[word] != 0;
    return LK_OK;
}

lk_status lk_guard_check_complete(lk_guard_state *state, int *complete)
{
    size_t eos;
    *complete = 0;
    if (!lk_guard_may_end(state))
        return LK_OK;
    LK_TRY(lk_guard_find(state, state->eos_ids, state->eos_count, &eos));
    if (eos < state->eos_count)
        return LK_OK;
    const lk_status status = lk_guard_fill(state, state->guards[0]->mask);
    *complete = status == LK_ERR_EMPTY;
    return *complete ? LK_OK : status;
}
