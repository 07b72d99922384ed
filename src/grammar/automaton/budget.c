/* A DFA state's distance in tokens, in three degrees. Each is safe, and is worked out only if the
 * one before it is above the limit, so the verdict is always that of the last.
 *
 * 1. The count of one-byte tokens, which every state has.
 * 2. The least sum along a stack (distance.h).
 * 3. That sum lets no token run past a return, though `"}]` may be one. It matters when a text just
 *    fits, so near the end the state's shortest text is cut into tokens as a whole. */
#include "grammar/automaton/dfa.h"

#define ENDING_BYTES 48 /* how near that is */
#define ENDING_FRAMES 4

enum { BY_BYTES, BY_SUM, BY_ENDING };

static lk_status count_sum(lk_dfa *dfa, lk_state state)
{
    lk_state_data *data = lk_dfa_at(dfa, state);
    if (data->counted != BY_BYTES)
        return LK_OK;
    data->tokens = data->distance;
    data->declared_tokens = data->declared_distance;
    for (size_t i = 0; i < data->count; i++) {
        const lk_item member = lk_dfa_members(dfa, state)[i];
        uint32_t tokens;
        LK_TRY(lk_stack_tokens(&dfa->stacks, member.node, member.stack, &tokens));
        data->tokens = (uint32_t)lk_min(data->tokens, tokens);
        if (dfa->nfa.nodes[member.node].role != LK_ROLE_NAME)
            data->declared_tokens = (uint32_t)lk_min(data->declared_tokens, tokens);
    }
    data->counted = BY_SUM;
    return LK_OK;
}

/* The lowest byte that is a token and begins a shortest text. It depends on the state alone, so the
 * state after it has the rest of the same ending. */
static uint8_t next_byte(const lk_dfa *dfa, lk_state state)
{
    const lk_state_data *data = lk_dfa_at(dfa, state);
    const lk_item *members = lk_dfa_members(dfa, state);
    uint8_t least = UINT8_MAX;
    for (const lk_item *m = members; m < members + data->count; m++) {
        const lk_nfa_node *node = &dfa->nfa.nodes[m->node];
        if (lk_distance_add(dfa->shortest[m->node].bytes, dfa->stacks.at[m->stack].bytes) !=
            data->distance)
            continue;
        uint8_t byte = node->low;
        while (byte < node->high && !dfa->vocabulary->is_token[byte])
            byte++;
        least = (uint8_t)lk_min(least, byte);
    }
    return least;
}

/* Lowers the first state's distance by each token that starts the text. */
static void fit_ending(const lk_dfa *dfa, const lk_state *states, const uint8_t *text, size_t size)
{
    const lk_token_trie *trie = &dfa->vocabulary->forward;
    lk_state_data *data = lk_dfa_at(dfa, states[0]);
    data->counted = BY_ENDING;
    size_t depth = 0, end = trie->count;
    for (size_t i = size ? lk_trie_seek(trie, text[0], -1) : end; i < end && depth < size;) {
        const lk_trie_node *node = &trie->nodes[i];
        if (node->byte > text[depth])
            break;
        if (node->byte == text[depth] && node->is_token)
            data->tokens =
                (uint32_t)lk_min(data->tokens, lk_dfa_at(dfa, states[depth + 1])->tokens + 1);
        if (node->byte < text[depth] || node->end == i + 1) {
            i = node->end;
            continue;
        }
        end = node->end;
        i = ++depth == 1 && size > 1 ? lk_trie_seek(trie, text[0], text[1]) : i + 1;
    }
}

/* An ending stops before an open name, which the DFA cannot tell to be new, and before a state of
 * many readings, as each byte from there would make another. */
static int may_be_in_ending(const lk_dfa *dfa, lk_state state)
{
    const lk_state_data *data = lk_dfa_at(dfa, state);
    for (size_t i = 0; i < data->count; i++)
        if (lk_stack_size(&dfa->stacks, lk_dfa_members(dfa, state)[i].stack) > ENDING_FRAMES)
            return 0;
    return !data->in_name;
}

static lk_status count_ending(lk_dfa *dfa, lk_state state)
{
    lk_state states[ENDING_BYTES + 1] = {state};
    uint8_t text[ENDING_BYTES];
    size_t size = 0;
    for (; lk_dfa_at(dfa, states[size])->distance; size++) {
        text[size] = next_byte(dfa, states[size]);
        LK_TRY(lk_dfa_step(dfa, states[size], text[size], &states[size + 1]));
        const lk_state_data *next = lk_dfa_at(dfa, states[size + 1]);
        if (!may_be_in_ending(dfa, states[size + 1]) ||
            next->distance >= lk_dfa_at(dfa, states[size])->distance)
            break;
    }
    for (size_t i = size + 1; i--;) {
        LK_TRY(count_sum(dfa, states[i]));
        if (lk_dfa_at(dfa, states[i])->counted != BY_ENDING)
            fit_ending(dfa, states + i, text + i, size - i);
    }
    return LK_OK;
}

static int is_settled(const lk_dfa *dfa, uint32_t bytes, uint32_t limit)
{
    return bytes <= limit || (bytes == LK_FAR && dfa->vocabulary->bytes_suffice);
}

lk_status lk_dfa_distance(lk_dfa *dfa, lk_state state, uint32_t limit, uint32_t *distance)
{
    const lk_state_data *data = lk_dfa_at(dfa, state);
    if (is_settled(dfa, *distance = data->distance, limit))
        return LK_OK;
    LK_TRY(count_sum(dfa, state));
    if (data->tokens > limit && data->counted == BY_SUM && data->distance <= ENDING_BYTES &&
        dfa->nfa.has_calls && may_be_in_ending(dfa, state))
        LK_TRY(count_ending(dfa, state));
    *distance = lk_dfa_at(dfa, state)->tokens;
    return LK_OK;
}

lk_status lk_dfa_declared_distance(lk_dfa *dfa, lk_state state, uint32_t limit, uint32_t *distance)
{
    if (is_settled(dfa, *distance = lk_dfa_at(dfa, state)->declared_distance, limit))
        return LK_OK;
    LK_TRY(count_sum(dfa, state));
    *distance = lk_dfa_at(dfa, state)->declared_tokens;
    return LK_OK;
}
