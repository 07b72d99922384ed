#include "grammar/automaton/nfa.h"

#define MAX_COPIED_NODES 256 /* by a repeat that could be counted instead */

void lk_nfa_init(lk_nfa *nfa)
{
    *nfa = (lk_nfa){0};
    lk_nfa_hole(nfa);
    lk_nfa_add(nfa, (lk_nfa_node){.kind = LK_NODE_BYTE, .low = 1, .high = 0}); /* takes no byte */
}

void lk_nfa_free(lk_nfa *nfa)
{
    free(nfa->nodes);
    *nfa = (lk_nfa){0};
}

static int has_room(lk_nfa *nfa, size_t more)
{
    if (nfa->status == LK_OK && more > LK_NFA_MAX_NODES - nfa->count)
        nfa->status =
            lk_fail(LK_ERR_LIMIT, "the guard is too large: it needs more than %u automaton nodes",
                    LK_NFA_MAX_NODES);
    if (nfa->status == LK_OK)
        nfa->status =
            lk_reserve(&nfa->nodes, &nfa->capacity, nfa->count + more, sizeof *nfa->nodes);
    return nfa->status == LK_OK;
}

lk_node lk_nfa_add(lk_nfa *nfa, lk_nfa_node node)
{
    if (!has_room(nfa, 1))
        return LK_NFA_DEAD;
    nfa->nodes[nfa->count] = node;
    nfa->has_calls |= lk_node_calls(&node);
    return (lk_node)nfa->count++;
}

lk_node lk_nfa_range(lk_nfa *nfa, uint8_t low, uint8_t high, lk_node next)
{
    if (next == LK_NFA_DEAD || low > high)
        return LK_NFA_DEAD;
    return lk_nfa_add(nfa, (lk_nfa_node){next, .kind = LK_NODE_BYTE, .low = low, .high = high});
}

lk_node lk_nfa_text(lk_nfa *nfa, const char *text, size_t size, lk_node next)
{
    while (size-- && next != LK_NFA_DEAD)
        next = lk_nfa_range(nfa, (uint8_t)text[size], (uint8_t)text[size], next);
    return next;
}

lk_node lk_nfa_either(lk_nfa *nfa, lk_node first, lk_node second)
{
    if (first == LK_NFA_DEAD || first == second)
        return second;
    if (second == LK_NFA_DEAD)
        return first;
    return lk_nfa_add(nfa, (lk_nfa_node){.next = first, .other = second});
}

lk_node lk_nfa_space_or_break(lk_nfa *nfa, lk_node next)
{
    if (next == LK_NFA_DEAD)
        return LK_NFA_DEAD;
    return lk_nfa_add(nfa, (lk_nfa_node){next, .kind = LK_NODE_BYTE, .low = ' ', .high = ' ',
                                         .role = LK_ROLE_BREAK});
}

lk_node lk_nfa_detour(lk_nfa *nfa, lk_node next)
{
    if (next == LK_NFA_DEAD)
        return LK_NFA_DEAD;
    return lk_nfa_add(nfa, (lk_nfa_node){.next = next, .role = LK_ROLE_DETOUR});
}

void lk_nfa_mark_name(lk_nfa *nfa, size_t first)
{
    for (size_t i = first; i < nfa->count; i++)
        nfa->nodes[i].role = LK_ROLE_NAME;
    nfa->has_names |= first < nfa->count;
}

lk_node lk_nfa_hole(lk_nfa *nfa)
{
    return lk_nfa_add(nfa, (lk_nfa_node){0});
}

void lk_nfa_patch(lk_nfa *nfa, lk_node hole, lk_node target)
{
    if (nfa->status != LK_OK)
        return;
    nfa->nodes[hole].other = nfa->nodes[hole].next;
    nfa->nodes[hole].next = target;
}

lk_node lk_nfa_call(lk_nfa *nfa, lk_node rule, lk_node next)
{
    return lk_nfa_count(nfa, rule, 1, 1, next);
}

lk_node lk_nfa_count(lk_nfa *nfa, lk_node rule, uint32_t min, uint32_t max, lk_node next)
{
    if (next == LK_NFA_DEAD || min > max || (min && rule == LK_NFA_DEAD))
        return LK_NFA_DEAD;
    if (!max || rule == LK_NFA_DEAD || rule == LK_NFA_MATCH)
        return next;
    return lk_nfa_add(nfa, (lk_nfa_node){next, rule, LK_NODE_CALL, .min = min, .max = max});
}

lk_node lk_nfa_meter(lk_nfa *nfa, lk_node rule, uint32_t max, lk_node next)
{
    if (next == LK_NFA_DEAD || rule == LK_NFA_DEAD)
        return LK_NFA_DEAD;
    max = (uint32_t)lk_min(max, LK_UNBOUNDED - 1); /* a frame holds one more */
    return lk_nfa_add(nfa, (lk_nfa_node){next, rule, LK_NODE_METER, .min = 1, .max = max});
}

lk_node lk_nfa_tick(lk_nfa *nfa, lk_node next)
{
    if (next == LK_NFA_DEAD)
        return LK_NFA_DEAD;
    return lk_nfa_add(nfa, (lk_nfa_node){next, .kind = LK_NODE_TICK});
}

static lk_node relocate(lk_node node, lk_nfa_piece piece, lk_node shift, lk_node next)
{
    if (node == piece.exit)
        return next;
    return node > piece.exit && node < piece.end ? node + shift : node;
}

lk_node lk_nfa_copy(lk_nfa *nfa, lk_nfa_piece piece, lk_node next)
{
    if (!has_room(nfa, piece.end - piece.exit - 1))
        return LK_NFA_DEAD;
    const lk_node shift = (lk_node)nfa->count - piece.exit - 1;
    for (lk_node i = piece.exit + 1; i < piece.end; i++) {
        lk_nfa_node node = nfa->nodes[i];
        node.next = relocate(node.next, piece, shift, next);
        if (node.kind == LK_NODE_SPLIT)
            node.other = relocate(node.other, piece, shift, next);
        nfa->nodes[nfa->count++] = node;
    }
    return relocate(piece.entry, piece, shift, next);
}

lk_node lk_nfa_repeat_piece(lk_nfa *nfa, lk_nfa_piece piece, uint32_t min, uint32_t max,
                            int may_count, lk_node next)
{
    if (piece.entry == piece.exit || !max)
        return next;
    if (piece.entry == LK_NFA_DEAD)
        return min ? LK_NFA_DEAD : next;
    const size_t copies = lk_max(max == LK_UNBOUNDED ? min : max, 1) - 1;
    if (may_count && lk_mul(copies, piece.end - piece.exit) > MAX_COPIED_NODES) {
        lk_nfa_patch(nfa, piece.exit, LK_NFA_MATCH);
        return lk_nfa_count(nfa, piece.entry, min, max, next);
    }

    /* The piece itself is the last turn. */
    lk_nfa_patch(nfa, piece.exit, next);
    if (max == LK_UNBOUNDED) {
        lk_nfa_patch(nfa, piece.exit, piece.entry);
        if (!min)
            return piece.exit;
        max = min;
    }
    lk_node entry = piece.entry;
    for (uint32_t before = max - 1; nfa->status == LK_OK; before--) {
        if (before >= min)
            entry = lk_nfa_either(nfa, entry, next);
        if (!before)
            return entry;
        entry = lk_nfa_copy(nfa, piece, entry);
    }
    return LK_NFA_DEAD;
}

lk_node lk_nfa_repeat(lk_nfa *nfa, lk_nfa_builder *build, void *user, uint32_t min, uint32_t max,
                      lk_node next)
{
    if (min > max)
        return LK_NFA_DEAD;
    if (!max)
        return next;
    lk_nfa_piece piece = {.exit = lk_nfa_hole(nfa)};
    piece.entry = build(nfa, user, piece.exit);
    piece.end = (lk_node)nfa->count;
    return lk_nfa_repeat_piece(nfa, piece, min, max, 1, next);
}
