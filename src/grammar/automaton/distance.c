/* A small automaton without calls has exact distances (exact.h). Any other node keeps to its
 * shortest path in bytes, which is a list of byte ranges, and dynamic programming cuts that into
 * the fewest tokens. That takes time only for the text that is still required. A token may run into
 * a call and through it, but not past the end of the rule in which it starts. */
#include "grammar/automaton/distance.h"

#include "grammar/automaton/exact.h"

/* The exact search takes a few milliseconds at most. But where some bytes are not tokens, the
 * shortest path may have no spelling, so that distances decide what is allowed under any budget. */
#define EXACT_STEPS 500000
#define EXACT_STEPS_WITHOUT_BYTES 16000000

/* How much of the trie is tried on a path: a literal text needs a step for each byte. */
#define NODE_STEPS 128
#define SPAN_STEPS 8192

#define WINDOW 128   /* the longest token that is looked for */
#define MAX_CALLS 16 /* that a token may run into */
#define MAX_SPAN 64  /* turns of a repeat in one token */

/* The start of a shortest path, which is spelled out as far as tokens fit it. */
typedef struct window {
    const lk_distances *d;
    lk_node at, repeated; /* `repeated`, unless it is dead, starts again at the path's end */
    lk_node returns[MAX_CALLS];
    size_t depth, size;
    struct {
        uint8_t low, high, ends_turn, ends_token;
        uint32_t distance; /* after this byte */
    } bytes[WINDOW];
} window;

/* Of a node that is counted already. */
static uint32_t along(const lk_distances *d, lk_node node)
{
    const lk_node via = d->shortest[node].via;
    return via == LK_NFA_DEAD ? LK_FAR : d->along[via];
}

/* Adds the path's next byte. Returns 0 if a token cannot go on. */
static int extend(window *w)
{
    const lk_distances *d = w->d;
    const lk_nfa_node *node = &d->nfa->nodes[w->at];
    for (; lk_node_calls(node); node = &d->nfa->nodes[w->at]) {
        if (node->min > 1 || w->depth == MAX_CALLS)
            return 0;
        w->returns[w->depth++] = node->next;
        w->at = d->shortest[node->other].via;
    }
    if (w->at == LK_NFA_MATCH || w->size == WINDOW)
        return 0;
    uint32_t distance = along(d, node->next);
    for (size_t i = 0; i < w->depth; i++)
        distance = lk_distance_add(distance, along(d, w->returns[i]));
    for (w->at = d->shortest[node->next].via; w->at == LK_NFA_MATCH && w->depth;)
        w->at = d->shortest[w->returns[--w->depth]].via;
    w->bytes[w->size].low = node->low;
    w->bytes[w->size].high = node->high;
    w->bytes[w->size].ends_turn = w->at == LK_NFA_MATCH;
    w->bytes[w->size].ends_token = 0;
    w->bytes[w->size++].distance = distance;
    if (w->at == LK_NFA_MATCH && w->repeated != LK_NFA_DEAD)
        w->at = w->repeated;
    return 1;
}

/* Marks where tokens can end that start the path from `via`. */
static void fit_tokens(window *w, const lk_distances *d, lk_node via, int repeats)
{
    const lk_token_trie *trie = &d->vocabulary->forward;
    w->d = d;
    w->at = via;
    w->repeated = repeats ? via : LK_NFA_DEAD;
    w->depth = w->size = 0;
    if (!extend(w))
        return;
    for (size_t byte = w->bytes[0].low; byte <= w->bytes[0].high; byte++)
        w->bytes[0].ends_token |= d->vocabulary->is_token[byte];
    uint32_t ends[WINDOW + 1]; /* of the siblings at each depth */
    ends[0] = (uint32_t)trie->count;
    size_t steps = repeats ? SPAN_STEPS : NODE_STEPS;
    unsigned first = 0;
    for (uint32_t i = lk_trie_seek(trie, w->bytes[0].low, -1); i < trie->count && steps;) {
        const lk_trie_node *node = &trie->nodes[i];
        const uint8_t low = w->bytes[node->depth].low;
        if (node->byte > w->bytes[node->depth].high) {
            i = ends[node->depth];
        } else if (node->byte < low) {
            i = node->depth == 1 ? lk_trie_seek(trie, first, low) : node->end;
        } else {
            steps--;
            first = node->depth ? first : node->byte;
            w->bytes[node->depth].ends_token |= node->is_token;
            ends[node->depth + 1] = node->end;
            i = node->end > i + 1 && (node->depth + 1u < w->size || extend(w)) ? i + 1 : node->end;
        }
    }
}

/* Bit n is set if one token spells n + 1 turns of a rule that is counted already. */
static lk_status find_spans(lk_distances *d, lk_node via, uint64_t *spans)
{
    const lk_map_entry *known = lk_map_find(&d->spans, via, 0);
    if (known) {
        *spans = d->span_sets[known->index];
        return LK_OK;
    }
    window w;
    fit_tokens(&w, d, via, 1);
    *spans = 0;
    for (size_t i = 0, turns = 0; i < w.size && turns < MAX_SPAN; i++)
        if (w.bytes[i].ends_turn)
            *spans |= (uint64_t)w.bytes[i].ends_token << turns++;
    lk_map_entry *entry;
    LK_TRY(lk_reserve(&d->span_sets, &d->span_capacity, d->spans.count + 2, sizeof *spans));
    LK_TRY(lk_map_add(&d->spans, via, 0, &entry));
    d->span_sets[entry->index] = *spans;
    return LK_OK;
}

lk_node lk_head_of(const lk_distances *d, lk_node rule)
{
    const lk_nfa_node *nodes = d->nfa->nodes;
    lk_node at = d->shortest[rule].via;
    for (size_t i = 0; i < MAX_CALLS && nodes[at].kind == LK_NODE_CALL && nodes[at].max == 1 &&
                       nodes[at].next == LK_NFA_MATCH;
         i++)
        at = d->shortest[nodes[at].other].via;
    return nodes[at].kind == LK_NODE_BYTE ? at : LK_NFA_DEAD;
}

/* Greedily takes the token with most turns. The rule is counted already. */
static lk_status count_turns(lk_distances *d, lk_node rule, uint32_t turns, uint32_t *tokens)
{
    uint64_t spans = 0;
    if (turns && lk_head_of(d, rule) != LK_NFA_DEAD)
        LK_TRY(find_spans(d, d->shortest[rule].via, &spans));
    *tokens = 0;
    for (uint32_t span = MAX_SPAN; span && spans; span--)
        if (spans >> (span - 1) & 1) {
            *tokens += turns / span;
            turns %= span;
        }
    *tokens = lk_distance_add(*tokens, lk_distance_times(turns, along(d, rule)));
    return LK_OK;
}

/* Counts a byte node or a call, once all the rest of its path is counted. */
static lk_status count_node(lk_distances *d, lk_node index)
{
    const lk_nfa_node *node = &d->nfa->nodes[index];
    uint32_t tokens = LK_FAR;
    if (lk_node_calls(node)) {
        LK_TRY(count_turns(d, node->other, node->min - 1, &tokens));
        tokens =
            lk_distance_add(tokens, lk_distance_add(along(d, node->other), along(d, node->next)));
    } else {
        window w;
        fit_tokens(&w, d, index, 0);
        for (size_t i = 0; i < w.size; i++)
            if (w.bytes[i].ends_token)
                tokens = (uint32_t)lk_min(tokens, lk_distance_add(w.bytes[i].distance, 1));
    }
    d->along[index] = tokens;
    return LK_OK;
}

static lk_status push_if_uncounted(lk_distances *d, lk_node node)
{
    const lk_node via = d->shortest[node].via;
    return via == LK_NFA_MATCH || along(d, node) ? LK_OK : lk_ids_add(&d->pending, (int32_t)via);
}

static lk_status count_path(lk_distances *d, lk_node start)
{
    d->pending.count = 0;
    LK_TRY(push_if_uncounted(d, start));
    while (d->pending.count) {
        const size_t count = d->pending.count;
        const lk_node index = (lk_node)d->pending.data[count - 1];
        LK_TRY(push_if_uncounted(d, d->nfa->nodes[index].next));
        LK_TRY(push_if_uncounted(d, d->nfa->nodes[index].other));
        if (d->pending.count == count && !d->along[index])
            LK_TRY(count_node(d, index));
        d->pending.count -= d->pending.count == count;
    }
    return LK_OK;
}

static lk_status begin(lk_distances *d)
{
    if (d->along)
        return LK_OK;
    const lk_nfa *nfa = d->nfa;
    uint32_t *counts = lk_alloc(nfa->count, (nfa->has_calls ? 1 : 2) * sizeof *counts);
    lk_status status = counts ? LK_OK : LK_ERR_MEMORY;
    if (status == LK_OK && !nfa->has_calls) {
        const size_t steps = d->vocabulary->bytes_suffice ? EXACT_STEPS : EXACT_STEPS_WITHOUT_BYTES;
        d->exact = counts + nfa->count;
        status = lk_count_exactly(nfa, d->vocabulary, steps, d->exact, &d->is_exact);
    }
    if (status == LK_OK)
        d->along = counts;
    else
        free(counts);
    return status;
}

lk_status lk_distance_of_node(lk_distances *d, lk_node node, uint32_t *tokens)
{
    LK_TRY(begin(d));
    if (d->exact && (d->is_exact || d->exact[node] != LK_FAR)) {
        *tokens = d->exact[node];
        return LK_OK;
    }
    LK_TRY(count_path(d, node));
    *tokens = along(d, node);
    return LK_OK;
}

lk_status lk_distance_of_turns(lk_distances *d, lk_node rule, uint32_t turns, int at_head,
                               uint32_t *tokens)
{
    *tokens = 0;
    if (!turns)
        return LK_OK;
    LK_TRY(begin(d));
    LK_TRY(count_path(d, rule));
    LK_TRY(count_turns(d, rule, turns - !at_head, tokens));
    *tokens = lk_distance_add(*tokens, at_head ? 0 : along(d, rule));
    return LK_OK;
}

void lk_distances_free(lk_distances *d)
{
    free(d->along);
    free(d->spans.buckets);
    free(d->span_sets);
    free(d->pending.data);
}
