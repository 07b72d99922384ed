/* As in llguidance, a mask is a walk of the token trie through the DFA that skips a subtree at a
 * dead state. If the state treats all characters of a slice alike, the slice's tokens come from its
 * precomputed masks, and only the other tokens are walked. */
#include "grammar/automaton/walk.h"

#define MIXED UINT32_MAX /* in after_slice: its characters lead to different states */

void lk_walk_begin(lk_walk *w, uint32_t limit, int finds_exits)
{
    w->limit = limit;
    w->info = (lk_mask_info){.min_refused = LK_FAR};
    w->count = 0;
    w->finds_exits = finds_exits;
    w->gave_up = 0;
    w->exit_count = 0;
    w->slice = NULL;
}

/* Whether a token may end in this state. */
static lk_status admit(lk_walk *w, lk_state state, uint32_t *admitted)
{
    uint32_t distance;
    LK_TRY(lk_dfa_distance(w->dfa, state, w->limit, &distance));
    *admitted = distance <= w->limit;
    if (*admitted)
        w->info.max_allowed = (uint32_t)lk_max(w->info.max_allowed, distance);
    else
        w->info.min_refused = (uint32_t)lk_min(w->info.min_refused, distance);
    return LK_OK;
}

/* Finds the transition from path[depth], and keeps the path through a flush. */
static lk_status step(lk_walk *w, size_t depth, uint8_t byte, lk_state *to)
{
    lk_dfa_flush_if_full(w->dfa, w->path, depth + 1);
    return lk_dfa_step(w->dfa, w->path[depth], byte, to);
}

static const lk_token_trie *trie_of(const lk_walk *w)
{
    return w->slice ? &w->slice->rest : &w->dfa->vocabulary->forward;
}

/* The node to go on from after one whose byte is dead, in the trie's first two levels. Those are
 * wide and their nodes lie far apart, so all the dead bytes that follow are skipped. */
static size_t skip_dead(const lk_walk *w, lk_state from, const lk_trie_node *node, unsigned first)
{
    const lk_dfa *dfa = w->dfa;
    const lk_state *next = lk_dfa_at(dfa, from)->next;
    size_t class = dfa->classes[node->byte] + 1u;
    while (class < dfa->class_count && next[class] == LK_STATE_DEAD)
        class ++;
    const unsigned byte = class < dfa->class_count ? dfa->firsts[class] : 256;
    return node->depth ? lk_trie_seek(trie_of(w), first, (int)byte)
                       : lk_trie_seek(trie_of(w), byte, -1);
}

static void add_exit(lk_walk *w, size_t index, uint32_t indent)
{
    w->gave_up |= w->exit_count == LK_WALK_EXITS || indent;
    if (!w->gave_up)
        w->exits[w->exit_count++] = w->slice ? w->slice->origins[index] : (uint32_t)index;
}

/* The end of a token that may be too far from a match, or a place where the rule may return. */
static lk_status check_node(lk_walk *w, size_t index, lk_state state, uint32_t *bit)
{
    const lk_state_data *data = lk_dfa_at(w->dfa, state);
    if (data->distance)
        return *bit ? admit(w, state, bit) : LK_OK;
    if (trie_of(w)->nodes[index].end > index + 1)
        add_exit(w, index, data->indent);
    return LK_OK;
}

/* Walks the siblings from node `i` up to `end`, and all below them. Unless they are roots, `first`
 * is their parent's byte. */
static lk_status walk_nodes(lk_walk *w, size_t i, size_t end, unsigned first)
{
    const lk_dfa *dfa = w->dfa;
    const lk_trie_node *nodes = trie_of(w)->nodes;
    const size_t top = i < end ? nodes[i].depth : 0;
    const uint32_t least = (uint32_t)w->finds_exits; /* of the distances that need no check */
    lk_state *restrict path = w->path;
    uint32_t *restrict mask = w->mask;
    uint32_t most = w->info.max_allowed, meets_name = lk_dfa_at(dfa, path[0])->in_name;
    size_t count = w->count;
    while (i < end) {
        const lk_trie_node *node = &nodes[i];
        const size_t depth = node->depth - top;
        const lk_state state = lk_dfa_at(dfa, path[depth])->next[dfa->classes[node->byte]];
        if (state == LK_STATE_DEAD) {
            i = node->depth > 1 ? node->end : skip_dead(w, path[depth], node, first);
            continue;
        }
        if (state == LK_STATE_UNKNOWN) {
            LK_TRY(step(w, depth, node->byte, &(lk_state){0}));
            continue;
        }
        const lk_state_data *data = lk_dfa_at(dfa, state);
        uint32_t bit = node->is_token;
        meets_name |= data->in_name;
        if (data->distance > most || data->distance < least) {
            uint32_t checked = bit;
            LK_TRY(check_node(w, i, state, &checked));
            bit = checked;
            most = w->info.max_allowed;
            end = w->gave_up ? 0 : end;
        }
        mask[node->token / 32] |= bit << node->token % 32;
        if (count < LK_WALK_LISTED) {
            w->listed[count] = node->token;
            count += bit;
        }
        if (!node->depth)
            first = node->byte;
        path[depth + 1] = state;
        i++;
    }
    w->count = count;
    w->info.meets_name |= meets_name;
    return LK_OK;
}

lk_status lk_walk_exits(lk_walk *w)
{
    for (size_t i = 0; i < w->exit_count; i++) {
        const lk_trie_node *exit = &trie_of(w)->nodes[w->exits[i]];
        LK_TRY(walk_nodes(w, w->exits[i] + 1, exit->end, exit->byte));
    }
    return LK_OK;
}

/* ---- Slices. ---- */

/* Follows the bytes of `form` from number `at` on. *after becomes their one end state, or MIXED. */
/* NOLINTNEXTLINE(misc-no-recursion): as deep as a character is long. */
static lk_status follow_form(lk_dfa *dfa, lk_state state, const lk_char_form *form, size_t at,
                             lk_state *after)
{
    if (at == form->size || at == LK_COUNT(form->ranges) || state == LK_STATE_DEAD) {
        *after = *after == LK_STATE_UNKNOWN || *after == state ? state : MIXED;
        return LK_OK;
    }
    if (at && !lk_dfa_at(dfa, state)->distance) { /* a rule could return within the character */
        *after = MIXED;
        return LK_OK;
    }
    lk_state next, last = LK_STATE_UNKNOWN;
    const size_t end = dfa->classes[form->ranges[at][1]];
    for (size_t i = dfa->classes[form->ranges[at][0]]; i <= end && *after != MIXED; i++) {
        LK_TRY(lk_dfa_step(dfa, state, dfa->firsts[i], &next));
        if (next != last)
            LK_TRY(follow_form(dfa, next, form, at + 1, after));
        last = next;
    }
    return LK_OK;
}

static lk_status after_slice(lk_dfa *dfa, lk_state state, size_t index, lk_state *after)
{
    const lk_token_slice *slice = &dfa->vocabulary->slices[index];
    if ((*after = lk_dfa_at(dfa, state)->after_slice[index]) != LK_STATE_UNKNOWN)
        return LK_OK;
    for (size_t i = 0; i < slice->form_count && *after != MIXED; i++)
        LK_TRY(follow_form(dfa, state, &slice->forms[i], 0, after));
    lk_dfa_at(dfa, state)->after_slice[index] = *after;
    return LK_OK;
}

/* The masks are cumulative by length, so the XOR of two gives the lengths between them. */
static void add_lengths(lk_walk *w, const lk_token_slice *slice, size_t above, size_t up_to)
{
    const size_t words = w->dfa->vocabulary->words;
    const uint32_t *shorter = slice->masks + above * words, *all = slice->masks + up_to * words;
    uint32_t *restrict mask = w->mask;
    for (size_t i = 0; up_to > above && i < words; i++)
        mask[i] |= all[i] ^ shorter[i];
    w->count = LK_WALK_LISTED;
}

/* Adds a slice's tokens, if only their length matters. Otherwise *length is 0. */
static lk_status add_by_length(lk_walk *w, size_t index, size_t *length)
{
    const lk_token_slice *slice = &w->dfa->vocabulary->slices[index];
    lk_state states[LK_SLICE_LENGTH + 1] = {w->path[0]}, after = LK_STATE_DEAD;
    int returns = 0;
    for (*length = 0; *length < LK_SLICE_LENGTH; states[++*length] = after) {
        lk_dfa_flush_if_full(w->dfa, states, *length + 1);
        w->path[0] = states[0];
        LK_TRY(after_slice(w->dfa, states[*length], index, &after));
        if (after == MIXED || after == LK_STATE_DEAD)
            break;
        returns |= !lk_dfa_at(w->dfa, after)->distance;
    }
    w->gave_up = w->finds_exits && returns && after == LK_STATE_DEAD;
    if (after == MIXED || w->gave_up)
        *length = 0;
    for (size_t i = 1, above = 0; i <= *length; i++) {
        uint32_t admitted = 1;
        if (slice->has_length[i])
            LK_TRY(admit(w, states[i], &admitted));
        w->info.meets_name |= lk_dfa_at(w->dfa, states[i])->in_name;
        if (!admitted || i == *length)
            add_lengths(w, slice, above, i - !admitted);
        above = admitted ? above : i;
    }
    return LK_OK;
}

lk_status lk_walk_tokens(lk_walk *w)
{
    lk_state letter; /* every slice has it */
    LK_TRY(step(w, 0, 'q', &letter));
    for (size_t i = 0; letter != LK_STATE_DEAD && i < LK_SLICES && !w->slice && !w->gave_up; i++) {
        size_t length;
        LK_TRY(add_by_length(w, i, &length));
        w->slice = length ? &w->dfa->vocabulary->slices[i] : NULL;
    }
    return w->gave_up ? LK_OK : walk_nodes(w, 0, trie_of(w)->count, 0);
}

/* ---- Differences from a similar state. ---- */

lk_status lk_walk_find_similar(lk_walk *w, lk_state *similar)
{
    static const char letters[] = "qxz"; /* which begin no word */
    lk_state state = w->path[0], after;
    *similar = LK_STATE_DEAD;
    for (const char *letter = letters; *letter && state != LK_STATE_DEAD; letter++)
        LK_TRY(lk_dfa_step(w->dfa, state, (uint8_t)*letter, &state));
    if (state == LK_STATE_DEAD || state == w->path[0])
        return LK_OK;
    for (const char *letter = letters; *letter; letter++) {
        LK_TRY(lk_dfa_step(w->dfa, state, (uint8_t)*letter, &after));
        if (after != state)
            return LK_OK;
    }
    LK_TRY(after_slice(w->dfa, w->path[0], 0, &after));
    *similar = after == MIXED || after == state ? state : LK_STATE_DEAD;
    return LK_OK;
}

static void set_token(lk_walk *w, const lk_trie_node *node, uint32_t is_allowed)
{
    uint32_t *word = &w->mask[node->token / 32];
    const uint32_t changes = node->is_token & ((*word >> node->token % 32) ^ is_allowed);
    *word ^= changes << node->token % 32;
    w->listed[w->count % LK_WALK_LISTED] = node->token;
    w->count += changes;
}

/* Steps both states at one depth of the path. */
static lk_status step_pair(lk_walk *w, size_t depth, uint8_t byte)
{
    lk_state *pair = w->path + 2 * depth;
    const lk_state own = lk_dfa_at(w->dfa, pair[0])->next[w->dfa->classes[byte]];
    if (own == LK_STATE_UNKNOWN)
        lk_dfa_flush_if_full(w->dfa, w->path, 2 * depth + 2);
    pair[3] = LK_STATE_DEAD;
    if (pair[1] != LK_STATE_DEAD)
        LK_TRY(lk_dfa_step(w->dfa, pair[1], byte, &pair[3]));
    return lk_dfa_step(w->dfa, pair[0], byte, &pair[2]);
}

lk_status lk_walk_differences(lk_walk *w)
{
    const lk_token_trie *trie = &w->dfa->vocabulary->forward;
    const uint32_t *old = w->old_exits, *old_end = old + w->exit_count;
    memcpy(w->old_exits, w->exits, w->exit_count * sizeof *w->exits);
    w->exit_count = w->count = 0;
    w->slice = NULL;
    w->info.meets_name |= lk_dfa_at(w->dfa, w->path[0])->in_name;
    for (size_t i = 0; i < trie->count && !w->gave_up;) {
        const lk_trie_node *node = &trie->nodes[i];
        LK_TRY(step_pair(w, node->depth, node->byte));
        const lk_state *pair = w->path + 2 * (node->depth + (size_t)1);
        const int is_same = pair[0] == pair[1];
        const size_t end = is_same || pair[0] == LK_STATE_DEAD ? node->end : i + 1;
        uint32_t admitted = 0;
        for (; old < old_end && *old < end; old++)
            if (is_same)
                add_exit(w, *old, 0);
        if (!is_same && pair[0] != LK_STATE_DEAD) {
            const lk_state_data *data = lk_dfa_at(w->dfa, pair[0]);
            w->info.meets_name |= data->in_name;
            if (!data->distance && w->finds_exits && node->end > i + 1)
                add_exit(w, i, data->indent);
            if (node->is_token)
                LK_TRY(admit(w, pair[0], &admitted));
        }
        for (; !is_same && i < end; i++)
            set_token(w, &trie->nodes[i], admitted);
        i = end;
    }
    return LK_OK;
}
