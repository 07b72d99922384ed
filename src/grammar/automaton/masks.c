/* The cache of masks, in two levels, as in XGrammar. The tokens that stay inside a rule do not
 * depend on its callers, so they are kept for the state that is *cut* off the stack below that
 * rule, with the *exits*: the places in the token trie where the rule may return. A whole state
 * adds the few tokens that go on from an exit, and keeps those. Where the budget could rule out a
 * token inside the rule, the whole state is walked instead. All these ways give the same mask. */
#include "grammar/automaton/masks.h"

#define NO_RECORD 1u /* in `inside`: the walk gave up */
#define MAX_CUTS 4   /* that are tried, each further down the stack */

/* In the arena. After it come the exits, and then the tokens or a whole mask. */
typedef struct record {
    lk_mask_info info;
    uint32_t next;              /* the whole state's next record, which is for other limits, or 0 */
    uint32_t inside;            /* a record whose tokens are allowed too, or 0 */
    uint32_t trie;              /* of the exits: 1 + a slice for its `rest`, or 0 */
    uint32_t exit_count, count; /* `count` is LK_WALK_LISTED for a whole mask */
    uint32_t words[];
} record;

static record *record_at(const lk_dfa *dfa, uint32_t offset)
{
    return (record *)(dfa->arena + offset);
}

/* A whole mask replaces what `mask` holds, so that comes first. */
static void add_tokens(const lk_dfa *dfa, const record *r, uint32_t *mask)
{
    const uint32_t *words = r->words + r->exit_count;
    if (r->count == LK_WALK_LISTED)
        memcpy(mask, words, dfa->vocabulary->words * sizeof *mask);
    for (size_t i = 0; r->count < LK_WALK_LISTED && i < r->count; i++)
        mask[words[i] / 32] |= 1u << words[i] % 32;
}

/* Keeps what a walk has found. */
static lk_status add_record(lk_walk *w, uint32_t *offset)
{
    const lk_vocabulary *vocabulary = w->dfa->vocabulary;
    const int is_listed = w->count < LK_WALK_LISTED;
    const size_t exits = w->finds_exits ? w->exit_count : 0;
    const size_t words = is_listed ? w->count : vocabulary->words;
    LK_TRY(lk_dfa_allocate(w->dfa, sizeof(record) / sizeof(uint32_t) + exits + words, offset));
    record *r = record_at(w->dfa, *offset);
    *r = (record){w->info, .exit_count = (uint32_t)exits,
                  .count = (uint32_t)lk_min(w->count, LK_WALK_LISTED)};
    for (uint32_t i = 0; i < LK_SLICES; i++)
        r->trie = w->trie == &vocabulary->slices[i].rest ? i + 1 : r->trie;
    memcpy(r->words, w->exits, exits * sizeof *r->words);
    memcpy(r->words + exits, is_listed ? w->listed : w->mask, words * sizeof *r->words);
    return LK_OK;
}

static lk_status add_whole_record(lk_walk *w, lk_state state, uint32_t inside)
{
    uint32_t offset;
    LK_TRY(add_record(w, &offset));
    record_at(w->dfa, offset)->inside = w->count < LK_WALK_LISTED ? inside : 0;
    record_at(w->dfa, offset)->next = lk_dfa_at(w->dfa, state)->masks;
    lk_dfa_at(w->dfa, state)->masks = offset;
    return LK_OK;
}

/* The stack that lies `lower` bases below a state's own. */
static lk_stack base_of(const lk_dfa *dfa, lk_state state, size_t lower)
{
    lk_stack base = lk_dfa_base(dfa, state);
    for (; lower || dfa->stacks.at[base].is_metered; base = dfa->stacks.at[base].base)
        lower -= lower && !dfa->stacks.at[base].is_metered; /* a rule's ticks need its meter */
    return base;
}

/* Finds the record of the tokens that stay above `base`, and leaves the mask zeroed. */
static lk_status find_inside(lk_walk *w, lk_state state, lk_stack base, uint32_t *offset)
{
    lk_dfa *dfa = w->dfa;
    const int returns = base != LK_STACK_EMPTY;
    LK_TRY(lk_dfa_cut(dfa, state, base, &w->path[0]));
    *offset = w->path[0] == LK_STATE_DEAD ? NO_RECORD : lk_dfa_at(dfa, w->path[0])->inside[returns];
    if (*offset)
        return LK_OK;
    *offset = NO_RECORD;
    lk_walk_begin(w, LK_FAR, returns);
    LK_TRY(lk_walk_tokens(w));
    if (!w->gave_up)
        LK_TRY(add_record(w, offset));
    lk_dfa_at(dfa, w->path[0])->inside[returns] = *offset;
    for (size_t i = 0; w->count < LK_WALK_LISTED && i < w->count; i++)
        w->mask[w->listed[i] / 32] = 0;
    if (w->count >= LK_WALK_LISTED)
        memset(w->mask, 0, dfa->vocabulary->words * sizeof *w->mask);
    return LK_OK;
}

/* Adds the tokens inside a rule, which are all within the limit, and those that leave it. */
static lk_status fill_from_inside(lk_walk *w, const lk_pin *state, lk_stack base, uint32_t inside)
{
    lk_dfa *dfa = w->dfa;
    const record *r = record_at(dfa, inside);
    const uint64_t epoch = dfa->epoch;
    add_tokens(dfa, r, w->mask);
    w->info.max_allowed = lk_distance_add(r->info.max_allowed, dfa->stacks.at[base].bytes);
    w->info.meets_name = r->info.meets_name;
    w->trie = r->trie ? &dfa->vocabulary->slices[r->trie - 1].rest : &dfa->vocabulary->forward;
    w->exit_count = r->exit_count;
    memcpy(w->exits, r->words, r->exit_count * sizeof *w->exits);
    if (base != LK_STACK_EMPTY) {
        LK_TRY(lk_dfa_return(dfa, base, &w->path[0]));
        w->info.meets_name |= lk_dfa_at(dfa, w->path[0])->in_name;
        LK_TRY(lk_walk_exits(w));
    }
    return dfa->epoch == epoch ? add_whole_record(w, state->state, inside) : LK_OK;
}

static lk_status compute_mask(lk_walk *w, const lk_pin *state, uint32_t limit)
{
    lk_dfa *dfa = w->dfa;
    uint32_t inside = NO_RECORD;
    lk_stack base = LK_STACK_EMPTY;
    for (size_t lower = 0; lower < MAX_CUTS && lk_dfa_at(dfa, state->state)->distance <= limit;
         lower++) {
        LK_TRY(find_inside(w, state->state, base_of(dfa, state->state, lower), &inside));
        base = base_of(dfa, state->state, lower); /* a flush may have renumbered it */
        if (inside != NO_RECORD || base == LK_STACK_EMPTY)
            break;
    }
    lk_walk_begin(w, limit, 0);
    if (inside != NO_RECORD && lk_distance_add(record_at(dfa, inside)->info.max_allowed,
                                               dfa->stacks.at[base].bytes) <= limit)
        return fill_from_inside(w, state, base, inside);
    w->path[0] = state->state;
    LK_TRY(lk_walk_tokens(w));
    return add_whole_record(w, state->state, 0);
}

lk_status lk_fill_mask(lk_walk *w, const lk_pin *state, uint32_t limit, uint32_t *mask)
{
    lk_dfa *dfa = w->dfa;
    for (uint32_t offset = lk_dfa_at(dfa, state->state)->masks; offset;) {
        const record *r = record_at(dfa, offset);
        offset = r->next;
        if (limit < r->info.max_allowed || limit >= r->info.min_refused)
            continue;
        if (r->inside)
            add_tokens(dfa, record_at(dfa, r->inside), mask);
        add_tokens(dfa, r, mask);
        w->info = r->info;
        return LK_OK;
    }
    lk_dfa_flush_if_full(dfa, NULL, 0);
    w->mask = mask;
    return compute_mask(w, state, limit);
}
