#include "grammar/automaton/dfa.h"

#include <stddef.h>

#define FIRST_OFFSET 2 /* after LK_STATE_UNKNOWN and LK_STATE_DEAD */
#define MAX_WORDS ((size_t)1 << 29)
#define LARGE_WORDS ((size_t)1 << 20)
#define HEADER_WORDS (sizeof(lk_state_data) / sizeof(uint32_t))
#define ITEM_WORDS (sizeof(lk_item) / sizeof(uint32_t))
#define CUT_STEPS 256

/* ---- The arena. ---- */

lk_status lk_dfa_allocate(lk_dfa *dfa, size_t words, uint32_t *offset)
{
    if (dfa->used + words > 2 * MAX_WORDS)
        return lk_fail(LK_ERR_LIMIT, "the guard's live states need more than 4 GiB");
    /* Doubling a large arena would copy for long enough to stall a step. */
    size_t wanted = dfa->used + words;
    if (wanted > dfa->capacity && wanted > LARGE_WORDS)
        wanted = lk_max(wanted, lk_min(16 * wanted, dfa->limit + dfa->limit / 8));
    LK_TRY(lk_reserve(&dfa->arena, &dfa->capacity, wanted, sizeof *dfa->arena));
    *offset = (uint32_t)dfa->used;
    dfa->used += words;
    return LK_OK;
}

static size_t state_words(const lk_dfa *dfa, size_t count)
{
    return HEADER_WORDS + dfa->class_count + ITEM_WORDS * count;
}

/* A sum, so that the members need no sorting. */
static uint32_t hash_of(const lk_item *members, size_t count, uint32_t indent)
{
    uint32_t hash = indent;
    for (size_t i = 0; i < count; i++)
        hash += (uint32_t)lk_hash(NULL, lk_map_key(members[i].stack, members[i].node));
    return hash;
}

static void link_state(lk_dfa *dfa, lk_state state)
{
    lk_state *bucket = &dfa->buckets[lk_dfa_at(dfa, state)->hash & (dfa->bucket_count - 1)];
    lk_dfa_at(dfa, state)->chain = *bucket;
    *bucket = state;
}

/* Makes a state at the arena's end known, with nothing cached for it. */
static void append_state(lk_dfa *dfa, lk_state state)
{
    lk_state_data *data = lk_dfa_at(dfa, state);
    const size_t kept = offsetof(lk_state_data, masks);
    memset((char *)data + kept, 0, sizeof *data - kept + dfa->class_count * sizeof *data->next);
    data->following = 0;
    *(dfa->last ? &lk_dfa_at(dfa, dfa->last)->following : &dfa->first) = state;
    dfa->last = state;
    dfa->state_count++;
    link_state(dfa, state);
}

static lk_status grow_buckets(lk_dfa *dfa)
{
    const size_t count = lk_max(2 * dfa->bucket_count, 256);
    lk_state *buckets = lk_alloc(count, sizeof *buckets);
    if (!buckets)
        return LK_ERR_MEMORY;
    free(dfa->buckets);
    dfa->buckets = buckets;
    dfa->bucket_count = count;
    for (lk_state state = dfa->first; state; state = lk_dfa_at(dfa, state)->following)
        link_state(dfa, state);
    return LK_OK;
}

static int was_found(const lk_dfa *dfa, lk_state state)
{
    for (size_t i = 0; i < dfa->closure.found.count; i++)
        if (!lk_closure_has(&dfa->closure, lk_dfa_members(dfa, state)[i]))
            return 0;
    return 1;
}

static lk_status add_state(lk_dfa *dfa, lk_state_data *data, const lk_item *members,
                           lk_state *state)
{
    if (dfa->state_count >= dfa->bucket_count)
        LK_TRY(grow_buckets(dfa));
    LK_TRY(lk_dfa_allocate(dfa, state_words(dfa, data->count), state));
    *lk_dfa_at(dfa, *state) = *data;
    memcpy(lk_dfa_members(dfa, *state), members, data->count * sizeof *members);
    append_state(dfa, *state);
    return LK_OK;
}

/* The state of the closure of the items that have been visited. */
static lk_status close_state(lk_dfa *dfa, uint32_t indent, lk_state *state)
{
    LK_TRY(lk_closure_run(&dfa->closure));
    const lk_item *members = dfa->closure.found.at;
    const size_t count = dfa->closure.found.count;
    *state = LK_STATE_DEAD;
    if (!count)
        return LK_OK;
    const uint32_t hash = hash_of(members, count, indent);
    for (*state = dfa->buckets[hash & (dfa->bucket_count - 1)]; *state;) {
        const lk_state_data *data = lk_dfa_at(dfa, *state);
        if (data->hash == hash && data->count == count && data->indent == indent &&
            was_found(dfa, *state))
            return LK_OK;
        *state = data->chain;
    }
    lk_state_data data = {.hash = hash,
                          .count = (uint32_t)count,
                          .indent = indent,
                          .distance = LK_FAR,
                          .declared_distance = LK_FAR};
    for (const lk_item *member = members; member < members + count; member++) {
        const uint32_t distance =
            lk_distance_add(dfa->shortest[member->node].bytes, dfa->stacks.at[member->stack].bytes);
        data.distance = (uint32_t)lk_min(data.distance, distance);
        if (dfa->nfa.nodes[member->node].role == LK_ROLE_NAME)
            data.in_name = 1;
        else
            data.declared_distance = (uint32_t)lk_min(data.declared_distance, distance);
    }
    return add_state(dfa, &data, members, state);
}

/* ---- Flushes: a sliding compaction, which allocates nothing and so cannot fail. ---- */

void lk_dfa_pin(lk_dfa *dfa, lk_pin *pin, lk_state state)
{
    *pin = (lk_pin){&dfa->start, dfa->start.after, state};
    pin->before->after = pin->after->before = pin;
}

void lk_dfa_unpin(lk_pin *pin)
{
    pin->before->after = pin->after;
    pin->after->before = pin->before;
}

/* Meanwhile a state's `chain` says whether it survives, and then where. */
static void for_roots(lk_dfa *dfa, lk_state *states, size_t count, int renumbers)
{
    lk_pin *pin = &dfa->start;
    for (size_t i = 0; i <= count || pin != &dfa->start; i++) {
        lk_state *root = i < count ? &states[i] : &pin->state;
        if (*root != LK_STATE_DEAD && renumbers)
            *root = lk_dfa_at(dfa, *root)->chain;
        else if (*root != LK_STATE_DEAD)
            lk_dfa_at(dfa, *root)->chain = 1;
        pin = i < count ? pin : pin->after;
    }
}

static void slide_states(void *user)
{
    lk_dfa *dfa = user;
    lk_state state = dfa->first;
    memset(dfa->buckets, 0, dfa->bucket_count * sizeof *dfa->buckets);
    dfa->first = dfa->last = 0;
    dfa->state_count = 0;
    while (state) {
        lk_state_data *data = lk_dfa_at(dfa, state);
        lk_item *members = lk_dfa_members(dfa, state);
        const lk_state place = data->chain;
        state = data->following;
        if (!place)
            continue;
        for (size_t i = 0; i < data->count; i++)
            members[i].stack = dfa->stacks.at[members[i].stack].survivor;
        data->hash = hash_of(members, data->count, data->indent);
        memmove(dfa->arena + place, data, state_words(dfa, data->count) * sizeof *dfa->arena);
        append_state(dfa, place);
    }
}

static size_t words_in_use(const lk_dfa *dfa)
{
    return dfa->used + dfa->bucket_count + lk_stacks_words(&dfa->stacks);
}

void lk_dfa_flush_if_full(lk_dfa *dfa, lk_state *states, size_t count)
{
    /* Waiting for twice what survived the last flush keeps a tiny cache from thrashing. */
    if (words_in_use(dfa) <= lk_max(dfa->limit, 2 * dfa->kept))
        return;
    for (lk_state state = dfa->first; state; state = lk_dfa_at(dfa, state)->following)
        lk_dfa_at(dfa, state)->chain = 0;
    for_roots(dfa, states, count, 0);
    dfa->used = FIRST_OFFSET;
    for (lk_state state = dfa->first; state; state = lk_dfa_at(dfa, state)->following) {
        lk_state_data *data = lk_dfa_at(dfa, state);
        if (!data->chain)
            continue;
        data->chain = (lk_state)dfa->used;
        dfa->used += state_words(dfa, data->count);
        for (size_t i = 0; i < data->count; i++)
            dfa->stacks.at[lk_dfa_members(dfa, state)[i].stack].survivor = 1;
    }
    for_roots(dfa, states, count, 1);
    lk_stacks_collect(&dfa->stacks, slide_states, dfa);
    dfa->kept = words_in_use(dfa);
    dfa->epoch++;
}

/* ---- Transitions. ---- */

static void find_classes(lk_dfa *dfa)
{
    uint8_t starts[257] = {1, ['\t'] = 1, ['\n'] = 1, ['\n' + 1] = 1, [' '] = 1, [' ' + 1] = 1};
    for (const lk_nfa_node *node = dfa->nfa.nodes; node < dfa->nfa.nodes + dfa->nfa.count; node++)
        starts[node->low] = starts[node->high + 1] = 1;
    for (unsigned byte = 0; byte < 256; byte++) {
        if (starts[byte])
            dfa->firsts[dfa->class_count++] = (uint8_t)byte;
        dfa->classes[byte] = (uint8_t)(dfa->class_count - 1);
    }
}

static lk_status enter(lk_dfa *dfa, lk_item item, uint32_t indent, lk_state *state)
{
    lk_closure_begin(&dfa->closure);
    LK_TRY(lk_closure_visit(&dfa->closure, item));
    return close_state(dfa, indent, state);
}

lk_status lk_dfa_init(lk_dfa *dfa, lk_nfa *nfa, lk_node start, const lk_vocabulary *vocabulary,
                      size_t cache_bytes)
{
    *dfa = (lk_dfa){.nfa = *nfa,
                    .vocabulary = vocabulary,
                    .used = FIRST_OFFSET,
                    .limit = lk_min(cache_bytes / sizeof *dfa->arena, MAX_WORDS),
                    .start = {&dfa->start, &dfa->start, LK_STATE_DEAD}};
    *nfa = (lk_nfa){0};
    if (!(dfa->shortest = lk_alloc(dfa->nfa.count, sizeof *dfa->shortest)))
        return LK_ERR_MEMORY;
    LK_TRY(lk_find_shortest(&dfa->nfa, vocabulary, start, dfa->shortest));
    find_classes(dfa);
    dfa->distances =
        (lk_distances){.nfa = &dfa->nfa, .vocabulary = vocabulary, .shortest = dfa->shortest};
    LK_TRY(lk_stacks_init(&dfa->stacks, &dfa->distances));
    LK_TRY(lk_closure_init(&dfa->closure, &dfa->stacks));
    LK_TRY(grow_buckets(dfa));
    const uint32_t indent = vocabulary->flags & LK_VOCABULARY_DROPS_SPACE ? LK_BEFORE_TEXT : 0;
    return enter(dfa, (lk_item){start, LK_STACK_EMPTY}, indent, &dfa->start.state);
}

void lk_dfa_free(lk_dfa *dfa)
{
    lk_closure_free(&dfa->closure);
    lk_stacks_free(&dfa->stacks);
    lk_distances_free(&dfa->distances);
    lk_nfa_free(&dfa->nfa);
    free(dfa->shortest);
    free(dfa->arena);
    free(dfa->buckets);
}

static int is_byte(lk_byte_run *run, uint8_t byte)
{
    return lk_run_is_within(run, byte, byte);
}

lk_status lk_dfa_find_next(lk_dfa *dfa, lk_state from, uint8_t byte, lk_state *to)
{
    const lk_item *members = lk_dfa_members(dfa, from);
    const uint32_t count = lk_dfa_at(dfa, from)->count, before = lk_dfa_at(dfa, from)->indent;
    const int is_first = before == LK_BEFORE_TEXT;
    lk_byte_run run = {byte, 0, UINT8_MAX};
    /* A dropped space, or a space or tab of the indentation, leaves the members as they are. */
    const int stays = before && (is_byte(&run, ' ') || (!is_first && is_byte(&run, '\t')));
    uint32_t indent = stays && !is_first ? before - 1 : 0;
    lk_closure_begin(&dfa->closure);
    for (const lk_item *member = members; member < members + count; member++) {
        const lk_nfa_node *node = &dfa->nfa.nodes[member->node];
        const int breaks = !stays && node->role == LK_ROLE_BREAK && is_byte(&run, '\n');
        if (breaks)
            indent = LK_MAX_INDENT;
        if (stays)
            LK_TRY(lk_closure_visit(&dfa->closure, *member));
        else if (breaks || lk_run_is_within(&run, node->low, node->high))
            LK_TRY(lk_closure_visit(&dfa->closure, (lk_item){node->next, member->stack}));
    }
    LK_TRY(close_state(dfa, indent, to));
    lk_state *next = lk_dfa_at(dfa, from)->next;
    for (size_t i = dfa->classes[run.low]; i <= dfa->classes[run.high]; i++)
        next[i] = *to;
    if (stays && !is_first)
        next[dfa->classes[' ']] = next[dfa->classes['\t']] = *to;
    return LK_OK;
}

int lk_dfa_only_byte(const lk_dfa *dfa, lk_state state)
{
    const lk_item *members = lk_dfa_members(dfa, state);
    const uint8_t byte = dfa->nfa.nodes[members[0].node].low;
    for (size_t i = 0; i < lk_dfa_at(dfa, state)->count; i++) {
        const lk_nfa_node *node = &dfa->nfa.nodes[members[i].node];
        if (node->low != byte || node->high != byte || node->role == LK_ROLE_BREAK)
            return -1;
    }
    return lk_dfa_at(dfa, state)->indent ? -1 : byte;
}

lk_call_stack lk_dfa_base(const lk_dfa *dfa, lk_state state)
{
    const lk_item *members = lk_dfa_members(dfa, state);
    lk_call_stack base = members[0].stack;
    for (size_t i = 1; i < lk_dfa_at(dfa, state)->count && base != LK_STACK_EMPTY; i++)
        base = lk_stack_common_base(&dfa->stacks, base, members[i].stack);
    return base;
}

lk_status lk_dfa_cut(lk_dfa *dfa, lk_state state, lk_call_stack base, lk_state *top)
{
    const lk_item *members = lk_dfa_members(dfa, state);
    size_t steps = CUT_STEPS;
    lk_call_stack cut = LK_STACK_EMPTY;
    lk_closure_begin(&dfa->closure);
    for (size_t i = 0; i < lk_dfa_at(dfa, state)->count && steps; i++) {
        if (!i || members[i].stack != members[i - 1].stack)
            LK_TRY(lk_stack_cut(&dfa->stacks, members[i].stack, base, &steps, &cut));
        LK_TRY(lk_closure_visit(&dfa->closure, (lk_item){members[i].node, cut}));
    }
    *top = LK_STATE_DEAD;
    return steps ? close_state(dfa, lk_dfa_at(dfa, state)->indent, top) : LK_OK;
}

lk_status lk_dfa_return(lk_dfa *dfa, lk_call_stack stack, lk_state *state)
{
    return enter(dfa, (lk_item){LK_NFA_MATCH, stack}, 0, state);
}
