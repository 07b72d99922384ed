/* The cache of masks, in two levels, as in XGrammar. The tokens that stay inside a rule do not
 * depend on its callers, so they are kept for the state that is *cut* off the stack below that
 * rule, with the *exits*: the places in the token trie where the rule may return. A whole state
 * adds the few tokens that go on from an exit, and keeps those. Where the budget could rule out a
 * token inside the rule, the whole state is walked instead. All these ways give the same mask. */
#include "grammar/automaton/masks.h"

#define NO_RECORD 1u        /* the walk gave up */
#define MAX_CUTS 4          /* that are tried, each further down the stack */
#define ANY_DISTANCE LK_FAR /* the limit inside a rule */

/* In the arena. After it come the exits, and then the tokens or a whole mask. */
typedef struct record {
    lk_mask_info info;
    uint32_t next;              /* the whole state's next record, which is for other limits, or 0 */
    uint32_t base;              /* a record to start from, or 0 */
    uint32_t toggles;           /* its tokens are those that differ from the base's, not more */
    uint32_t exit_count, count; /* `count` is LK_WALK_LISTED for a whole mask */
    uint32_t words[];
} record;

static record *record_at(const lk_dfa *dfa, uint32_t offset)
{
    return (record *)(dfa->arena + offset);
}

/* NOLINTNEXTLINE(misc-no-recursion): a base has no more than three below it. */
static void write_tokens(const lk_dfa *dfa, const record *r, uint32_t *mask)
{
    const uint32_t *words = r->words + r->exit_count;
    if (r->base)
        write_tokens(dfa, record_at(dfa, r->base), mask);
    if (r->count == LK_WALK_LISTED)
        memcpy(mask, words, dfa->vocabulary->words * sizeof *mask);
    for (size_t i = 0; r->count < LK_WALK_LISTED && i < r->count; i++) {
        const uint32_t bit = 1u << words[i] % 32, word = mask[words[i] / 32];
        mask[words[i] / 32] = r->toggles ? word ^ bit : word | bit;
    }
}

/* Puts a walk with an empty mask where the one that made a record ended. */
static void load_record(lk_walk *w, uint32_t offset)
{
    const record *r = record_at(w->dfa, offset);
    write_tokens(w->dfa, r, w->mask);
    w->info = r->info;
    w->exit_count = r->exit_count;
    memcpy(w->exits, r->words, r->exit_count * sizeof *w->exits);
}

/* The record for the walk's limit, or 0. */
static uint32_t find_record(const lk_walk *w, lk_state state)
{
    if (w->limit == ANY_DISTANCE)
        return lk_dfa_at(w->dfa, state)->inside[w->finds_exits];
    uint32_t offset = lk_dfa_at(w->dfa, state)->masks;
    for (const record *r; offset; offset = r->next) {
        r = record_at(w->dfa, offset);
        if (r->info.max_allowed <= w->limit && w->limit < r->info.min_refused)
            break;
    }
    return offset;
}

/* Keeps what a walk has found. If that began with a base, which a flush since `epoch` would have
 * dropped, only the change is kept. */
static lk_status add_record(lk_walk *w, lk_state state, record r, uint64_t epoch, uint32_t *offset)
{
    lk_dfa *dfa = w->dfa;
    const int is_listed = w->count < LK_WALK_LISTED && (!r.base || dfa->epoch == epoch);
    const size_t words = is_listed ? w->count : dfa->vocabulary->words;
    r.info = w->info;
    r.next = lk_dfa_at(dfa, state)->masks;
    r.base = is_listed ? r.base : 0;
    r.exit_count = w->finds_exits ? (uint32_t)w->exit_count : 0;
    r.count = is_listed ? (uint32_t)w->count : LK_WALK_LISTED;
    *offset = NO_RECORD;
    if (!w->gave_up) {
        LK_TRY(lk_dfa_allocate(dfa, sizeof r / sizeof(uint32_t) + r.exit_count + words, offset));
        uint32_t *to = record_at(dfa, *offset)->words;
        *record_at(dfa, *offset) = r;
        memcpy(to, w->exits, r.exit_count * sizeof *to);
        memcpy(to + r.exit_count, is_listed ? w->listed : w->mask, words * sizeof *to);
    }
    lk_state_data *data = lk_dfa_at(dfa, state);
    *(w->limit == ANY_DISTANCE ? &data->inside[w->finds_exits] : &data->masks) = *offset;
    return LK_OK;
}

static void start_again(lk_walk *w, uint32_t limit, int finds_exits)
{
    memset(w->mask, 0, w->dfa->vocabulary->words * sizeof *w->mask);
    lk_walk_begin(w, limit, finds_exits);
}

/* Loads the record of path[0] into a walk that has just begun, or else makes it. */
/* NOLINTNEXTLINE(misc-no-recursion): a similar state has none in its turn. */
static lk_status get_record(lk_walk *w, uint32_t *offset)
{
    lk_dfa *dfa = w->dfa;
    if ((*offset = find_record(w, w->path[0]))) {
        if (*offset != NO_RECORD)
            load_record(w, *offset);
        return LK_OK;
    }
    lk_state similar;
    uint32_t base = NO_RECORD;
    LK_TRY(lk_walk_find_similar(w, &similar));
    if (similar != LK_STATE_DEAD) {
        lk_pin own;
        lk_dfa_pin(dfa, &own, w->path[0]);
        w->path[0] = similar;
        const lk_status status = get_record(w, &base);
        w->path[1] = w->path[0];
        w->path[0] = own.state;
        lk_dfa_unpin(&own);
        LK_TRY(status);
        if (base == NO_RECORD)
            start_again(w, w->limit, w->finds_exits);
    }
    const uint64_t epoch = dfa->epoch;
    LK_TRY(base == NO_RECORD ? lk_walk_tokens(w) : lk_walk_differences(w));
    const record r = {.base = base == NO_RECORD ? 0 : base, .toggles = base != NO_RECORD};
    return add_record(w, w->path[0], r, epoch, offset);
}

/* The stack that lies `lower` bases below a state's own. */
static lk_call_stack base_of(const lk_dfa *dfa, lk_state state, size_t lower)
{
    lk_call_stack base = lk_dfa_base(dfa, state);
    for (; lower || dfa->stacks.at[base].is_metered; base = dfa->stacks.at[base].base)
        lower -= lower && !dfa->stacks.at[base].is_metered; /* a rule's ticks need its meter */
    return base;
}

/* Loads the record of the tokens that stay inside a rule, and finds the stack below that rule. */
static lk_status get_inside(lk_walk *w, const lk_pin *state, lk_call_stack *base, uint32_t *inside)
{
    lk_dfa *dfa = w->dfa;
    *inside = NO_RECORD;
    for (size_t lower = 0; lower < MAX_CUTS; lower++) {
        *base = base_of(dfa, state->state, lower);
        LK_TRY(lk_dfa_cut(dfa, state->state, *base, &w->path[0]));
        if (w->path[0] == LK_STATE_DEAD)
            break;
        (lower ? start_again : lk_walk_begin)(w, ANY_DISTANCE, *base != LK_STACK_EMPTY);
        LK_TRY(get_record(w, inside));
        *base = base_of(dfa, state->state, lower); /* a flush may have renumbered it */
        if (*inside != NO_RECORD)
            break;
    }
    return LK_OK;
}

/* Adds to the tokens inside a rule, which are all within the limit, those that leave it. */
static lk_status add_exits(lk_walk *w, const lk_pin *state, lk_call_stack base, uint32_t inside)
{
    lk_dfa *dfa = w->dfa;
    const uint64_t epoch = dfa->epoch;
    w->count = 0;
    w->finds_exits = 0;
    w->slice = NULL;
    if (base != LK_STACK_EMPTY) {
        LK_TRY(lk_dfa_return(dfa, base, &w->path[0]));
        w->info.meets_name |= lk_dfa_at(dfa, w->path[0])->in_name;
        LK_TRY(lk_walk_exits(w));
    }
    return add_record(w, state->state, (record){.base = inside}, epoch, &(uint32_t){0});
}

lk_status lk_fill_mask(lk_walk *w, const lk_pin *state, uint32_t limit, uint32_t *mask)
{
    lk_dfa *dfa = w->dfa;
    w->mask = mask;
    lk_walk_begin(w, limit, 0);
    uint32_t offset = find_record(w, state->state);
    if (!offset)
        lk_dfa_flush_if_full(dfa, NULL, 0);
    if (!offset && lk_dfa_at(dfa, state->state)->distance <= limit) {
        lk_call_stack base;
        LK_TRY(get_inside(w, state, &base, &offset));
        w->limit = limit;
        w->info.max_allowed = lk_distance_add(w->info.max_allowed, dfa->stacks.at[base].bytes);
        if (offset != NO_RECORD && w->info.max_allowed <= limit)
            return add_exits(w, state, base, offset);
        start_again(w, limit, 0);
    }
    w->path[0] = state->state;
    return get_record(w, &offset);
}
