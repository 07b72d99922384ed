/* Knuth's generalisation of Dijkstra's algorithm to grammars, backwards from LK_NFA_MATCH. A node
 * is settled as soon as all that it needs is, so only splits, which have a choice, pass
 * the heap. */
#include "grammar/automaton/shortest.h"

#include "base/utf8.h"
#include "grammar/automaton/heap.h"

#include <stdio.h>

/* The costs rank paths by their detours, then by bytes that are not tokens, ticks and bytes. Among
 * equals a range with letters wins, as long tokens are mostly made of those. */
#define NO_LETTER_COST 1
#define BYTE_COST ((uint64_t)1 << 16)
#define TICK_COST ((uint64_t)1 << 24)
#define NO_TOKEN_COST ((uint64_t)1 << 36)
#define DETOUR_COST ((uint64_t)1 << 58)
#define MAX_COST ((uint64_t)1 << 62)

#define MAX_RANK_STEPS 20000000 /* which only rules that share their nodes can take */

/* LK_NFA_DEAD, whose sources nothing reads, unless the node names a second one. */
static lk_node other_of(const lk_nfa_node *node)
{
    return node->kind == LK_NODE_TERM ? LK_NFA_DEAD : node->other;
}

lk_status lk_reversed_init(lk_reversed *r, const lk_nfa *nfa)
{
    const lk_nfa_node *nodes = nfa->nodes;
    *r = (lk_reversed){0};
    if (!(r->starts = lk_alloc(nfa->count + 2, sizeof *r->starts)) ||
        !(r->sources = lk_alloc(nfa->count, 2 * sizeof *r->sources)))
        return LK_ERR_MEMORY;
    for (size_t i = 0; i < nfa->count; i++) {
        r->starts[nodes[i].next + 2]++;
        r->starts[other_of(&nodes[i]) + 2]++;
    }
    for (size_t i = 2; i < nfa->count + 2; i++)
        r->starts[i] += r->starts[i - 1];
    for (lk_node i = 0; i < nfa->count; i++) {
        r->sources[r->starts[nodes[i].next + 1]++] = i;
        r->sources[r->starts[other_of(&nodes[i]) + 1]++] = i;
    }
    return LK_OK;
}

void lk_reversed_free(lk_reversed *reversed)
{
    free(reversed->starts);
    free(reversed->sources);
}

typedef struct search {
    lk_nfa *nfa;
    lk_shortest *shortest;
    lk_reversed reversed;
    uint64_t *costs;  /* 1 + that of a settled node, or 0 */
    lk_node *settled; /* those whose sources have yet to be offered them */
    size_t count;
    lk_heap splits;                      /* each with the successor that it would take */
    uint16_t occurs[257], is_token[257]; /* prefix sums */
} search;

static void settle(search *s, lk_node node, uint64_t cost, lk_shortest path)
{
    s->costs[node] = cost < MAX_COST ? cost : MAX_COST;
    s->shortest[node] = path;
    s->settled[s->count++] = node;
}

static void offer_byte(search *s, lk_node index)
{
    const lk_nfa_node *node = &s->nfa->nodes[index];
    if (s->occurs[node->high + 1] == s->occurs[node->low])
        return;
    const int is_token = s->is_token[node->high + 1] > s->is_token[node->low];
    const uint64_t cost = (is_token ? BYTE_COST : NO_TOKEN_COST) +
                          (node->low <= 'e' && node->high >= 'e' ? 0 : NO_LETTER_COST);
    lk_shortest path = s->shortest[node->next];
    path.via = path.via == LK_NFA_DEAD ? LK_NFA_DEAD : index;
    path.bytes = lk_distance_add(path.bytes, is_token ? 1 : LK_FAR);
    settle(s, index, s->costs[node->next] + cost, path);
}

static void offer_call(search *s, lk_node index)
{
    const lk_nfa_node *node = &s->nfa->nodes[index];
    const lk_shortest *rule = &s->shortest[node->other];
    if (!s->costs[node->next] || (node->min && !s->costs[node->other]) ||
        (node->kind == LK_NODE_METER && rule->ticks > node->max))
        return;
    lk_shortest path = s->shortest[node->next];
    uint64_t cost = 0;
    if (node->min && rule->via != LK_NFA_MATCH) {
        cost = s->costs[node->other] - 1;
        cost = cost > MAX_COST / node->min ? MAX_COST : cost * node->min;
        path.via = path.via == LK_NFA_DEAD || rule->via == LK_NFA_DEAD ? LK_NFA_DEAD : index;
        path.bytes = lk_distance_add(path.bytes, lk_distance_times(node->min, rule->bytes));
    }
    settle(s, index, s->costs[node->next] + cost, path);
}

/* Tells an unsettled node that `successor` is settled. */
static lk_status offer(search *s, lk_node index, lk_node successor)
{
    const lk_nfa_node *node = &s->nfa->nodes[index];
    lk_shortest path = s->shortest[successor];
    if (node->kind == LK_NODE_BYTE) {
        offer_byte(s, index);
    } else if (lk_node_calls(node)) {
        offer_call(s, index);
    } else if (node->kind == LK_NODE_TICK) {
        path.ticks++;
        settle(s, index, s->costs[successor] + TICK_COST, path);
    } else if (node->role == LK_ROLE_DETOUR) {
        settle(s, index, s->costs[successor] + DETOUR_COST, (lk_shortest){.bytes = LK_FAR});
    } else if (node->next == LK_NFA_DEAD || node->other == LK_NFA_DEAD) {
        settle(s, index, s->costs[successor], path);
    } else {
        return lk_heap_push(&s->splits, (lk_heap_entry){s->costs[successor], index, successor});
    }
    return LK_OK;
}

static lk_status settle_all(search *s, const uint8_t *occurs, const uint8_t *is_token)
{
    for (size_t byte = 0; byte < 256; byte++) {
        s->occurs[byte + 1] = (uint16_t)(s->occurs[byte] + occurs[byte]);
        s->is_token[byte + 1] = (uint16_t)(s->is_token[byte] + is_token[byte]);
    }
    settle(s, LK_NFA_MATCH, 1, (lk_shortest){.via = LK_NFA_MATCH});
    while (s->count || s->splits.count) {
        if (!s->count) {
            const lk_heap_entry split = lk_heap_pop(&s->splits);
            if (!s->costs[split.first])
                settle(s, split.first, split.key, s->shortest[split.second]);
            continue;
        }
        const lk_node node = s->settled[--s->count];
        for (uint32_t k = s->reversed.starts[node]; k < s->reversed.starts[node + 1]; k++)
            if (!s->costs[s->reversed.sources[k]])
                LK_TRY(offer(s, s->reversed.sources[k], node));
    }
    return LK_OK;
}

/* Follows a path of any bytes to its first character with a byte that no token has. A node is
 * settled in `spelled` if the vocabulary has the bytes for it. */
static lk_status name_missing(const search *s, const uint64_t *spelled, const uint8_t *occurs,
                              lk_node at)
{
    char character[4];
    size_t size = 0;
    for (int missing = 0; !missing || size < lk_utf8_size(character[0]);) {
        const lk_node via = s->shortest[at].via;
        const lk_nfa_node *node = &s->nfa->nodes[via];
        if (via == LK_NFA_MATCH || via == LK_NFA_DEAD)
            return lk_fail(LK_ERR_EMPTY, "the vocabulary cannot spell a match");
        at = lk_node_calls(node) && !spelled[node->other] ? node->other : node->next;
        if (lk_node_calls(node))
            continue;
        uint8_t byte = node->high;
        while (byte > node->low && !occurs[byte])
            byte--;
        missing |= !occurs[byte];
        size = size && size < lk_utf8_size(character[0]) ? size : 0;
        character[size++] = (char)byte;
    }
    const lk_span text = {character, size};
    const int32_t code = lk_utf8_next(text, &(size_t){0});
    char name[] = "the control character";
    if (utf8proc_category(code) != UTF8PROC_CATEGORY_CC)
        snprintf(name, sizeof name, "'%.*s'", (int)text.size, text.data);
    return lk_fail(LK_ERR_EMPTY,
                   "the vocabulary cannot spell a match: it has no token with %s (U+%04X)", name,
                   (unsigned)code);
}

static lk_status explain_empty(search *s, const lk_vocabulary *vocabulary, lk_node start)
{
    uint8_t all[256];
    memset(all, 1, sizeof all);
    uint64_t *spelled = s->costs;
    s->costs = lk_alloc(s->nfa->count, sizeof *s->costs);
    lk_status status = s->costs ? settle_all(s, all, all) : LK_ERR_MEMORY;
    if (status == LK_OK && s->shortest[start].via == LK_NFA_DEAD)
        status = lk_fail(LK_ERR_EMPTY, "no text can satisfy the guard");
    else if (status == LK_OK)
        status = name_missing(s, spelled, vocabulary->occurs, start);
    free(spelled);
    return status;
}

/* Whether only a few holes lie before the rule's end, so that a call before them is a tail call. */
static int is_return(const lk_nfa_node *nodes, lk_node at)
{
    for (int i = 0; i < 16 && nodes[at].kind == LK_NODE_SPLIT && nodes[at].other == LK_NFA_DEAD;
         i++)
        at = nodes[at].next;
    return at == LK_NFA_MATCH;
}

static void prune(const search *s)
{
    for (size_t i = 0; i < s->nfa->count; i++) {
        lk_nfa_node *node = &s->nfa->nodes[i];
        if (!s->costs[i]) {
            *node = (lk_nfa_node){0};
            s->shortest[i].bytes = LK_FAR;
        } else if (lk_node_calls(node)) {
            node->min = s->shortest[node->other].via == LK_NFA_MATCH ? 0 : node->min;
            node->next = is_return(s->nfa->nodes, node->next) ? LK_NFA_MATCH : node->next;
        }
    }
}

/* ---- Ranks: the order in which a depth-first search of first calls finishes the rules ---- */

#define OPEN UINT32_MAX /* the rank of a rule that the search is in */

typedef struct ranker {
    const lk_nfa_node *nodes;
    lk_shortest *shortest;
    lk_node *marks; /* the last rule that reached each node */
    lk_ids rules, pending;
    size_t steps;
} ranker;

/* Pushes the unranked rules that `rule` can call before it takes a byte. */
static lk_status push_first_calls(ranker *r, lk_node rule)
{
    LK_TRY(lk_ids_add(&r->pending, (int32_t)rule));
    while (r->pending.count) {
        const lk_node index = (lk_node)r->pending.data[--r->pending.count];
        const lk_nfa_node *node = &r->nodes[index];
        if (index == LK_NFA_DEAD || node->kind == LK_NODE_BYTE || r->marks[index] == rule)
            continue;
        if (++r->steps > MAX_RANK_STEPS)
            return lk_fail(LK_ERR_LIMIT, "the guard is too large: its rules have too many starts");
        r->marks[index] = rule;
        if (!node->min)
            LK_TRY(lk_ids_add(&r->pending, (int32_t)node->next));
        if (!lk_node_calls(node))
            LK_TRY(lk_ids_add(&r->pending, (int32_t)node->other));
        else if (r->shortest[node->other].rank == OPEN)
            return lk_fail(LK_ERR_UNSUPPORTED, "a rule is left-recursive, which is not supported");
        else
            LK_TRY(lk_ids_add(&r->rules, (int32_t)node->other));
    }
    return LK_OK;
}

static lk_status rank_rules(ranker *r, size_t node_count)
{
    uint32_t rank = 0;
    for (size_t i = 0; i < node_count; i++) {
        if (lk_node_calls(&r->nodes[i]))
            LK_TRY(lk_ids_add(&r->rules, (int32_t)r->nodes[i].other));
        while (r->rules.count) {
            const lk_node rule = (lk_node)r->rules.data[r->rules.count - 1];
            uint32_t *own = &r->shortest[rule].rank;
            if (!*own) {
                *own = OPEN;
                LK_TRY(push_first_calls(r, rule));
                continue;
            }
            *own = *own == OPEN ? ++rank : *own;
            r->rules.count--;
        }
    }
    return LK_OK;
}

static lk_status find_all(search *s, const lk_vocabulary *vocabulary, lk_node start)
{
    const size_t count = s->nfa->count;
    LK_TRY(lk_reversed_init(&s->reversed, s->nfa));
    if (!(s->costs = lk_alloc(count, sizeof *s->costs)) ||
        !(s->settled = lk_alloc(count, sizeof *s->settled)))
        return LK_ERR_MEMORY;
    LK_TRY(settle_all(s, vocabulary->occurs, vocabulary->is_token));
    if (s->shortest[start].via == LK_NFA_DEAD)
        return explain_empty(s, vocabulary, start);
    prune(s);
    ranker r = {s->nfa->nodes, s->shortest,
                .marks = memset(s->settled, 0, count * sizeof(lk_node))};
    const lk_status status = rank_rules(&r, count);
    free(r.rules.data);
    free(r.pending.data);
    return status;
}

lk_status lk_find_shortest(lk_nfa *nfa, const lk_vocabulary *vocabulary, lk_node start,
                           lk_shortest *shortest)
{
    search s = {.nfa = nfa, .shortest = shortest};
    const lk_status status = find_all(&s, vocabulary, start);
    lk_reversed_free(&s.reversed);
    free(s.costs);
    free(s.settled);
    free(s.splits.entries);
    return status;
}
