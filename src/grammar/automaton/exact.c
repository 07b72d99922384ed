/* Breadth-first search backwards from the match; level n holds the nodes at distance n. Each level
 * walks the trie of reversed tokens through a lazy DFA of the reversed NFA. Its state is the set of
 * byte nodes from which the suffix read so far leads into the level. Where a whole token has been
 * read, those nodes belong to the next level. */
#include "grammar/automaton/exact.h"

#include "grammar/automaton/lists.h"

/* Work is counted in steps rather than time, so that the result is the same everywhere. A node of
 * the trie costs 1. */
#define EDGE_STEPS 4
#define MEMBER_STEPS 16
#define TRANSITION_STEPS 16
#define STATE_STEPS 256

#define EMPTY 0 /* the state of no nodes */

typedef struct row {
    uint32_t next[256]; /* 1 + a state, or 0 if that is not known yet */
    int is_settled;
} row;

typedef struct bfs {
    const lk_nfa *nfa;
    lk_reversed reversed;
    uint32_t *distances;
    lk_node *queue; /* the nodes that have a distance, nearest first */
    size_t count;
    size_t begin, end; /* the frontier: those at the distance `level` */
    uint32_t level;
    size_t steps;

    lk_lists states;
    row *rows;
    size_t row_capacity;
    uint32_t *path;        /* the state at each depth of the trie */
    uint32_t *marks, mark; /* a node is visited if its mark is the current one */
    lk_node *pending, *found;
} bfs;

static void settle(bfs *s, lk_node node)
{
    if (s->distances[node] == LK_FAR) {
        s->distances[node] = s->level + 1;
        s->queue[s->count++] = node;
    }
}

static int is_direct_split(const lk_nfa_node *node)
{
    return node->kind == LK_NODE_SPLIT && node->role != LK_ROLE_DETOUR;
}

/* The nodes just settled, and the splits that lead to them, become the frontier. */
static void next_level(bfs *s)
{
    const lk_reversed *r = &s->reversed;
    for (size_t i = s->end; i < s->count; i++)
        for (uint32_t k = r->starts[s->queue[i]]; k < r->starts[s->queue[i] + 1]; k++)
            if (is_direct_split(&s->nfa->nodes[r->sources[k]]))
                settle(s, r->sources[k]);
    s->begin = s->end;
    s->end = s->count;
    s->level++;
}

/* The state of the first `count` nodes in s->found. */
static lk_status intern(bfs *s, size_t count, uint32_t *state)
{
    const size_t known = s->states.count;
    LK_TRY(lk_reserve(&s->rows, &s->row_capacity, known + 1, sizeof *s->rows));
    LK_TRY(lk_lists_add(&s->states, s->found, lk_words_tidy(s->found, count), state));
    if (*state == known)
        memset(&s->rows[known], 0, sizeof *s->rows);
    s->steps += MEMBER_STEPS * count + (*state == known ? STATE_STEPS : TRANSITION_STEPS);
    return LK_OK;
}

/* A transition of the reversed DFA: back over epsilon moves, then back over `byte`. */
static lk_status find_previous(bfs *s, uint32_t from, uint8_t byte)
{
    const lk_reversed *r = &s->reversed;
    lk_byte_run run = {byte, 0, UINT8_MAX};
    size_t pending = s->states.at[from].count, found = 0;
    memcpy(s->pending, lk_lists_words(&s->states, from), pending * sizeof *s->pending);
    s->mark++;
    for (size_t i = 0; i < pending; i++)
        s->marks[s->pending[i]] = s->mark;
    while (pending) {
        const lk_node node = s->pending[--pending];
        s->steps += EDGE_STEPS * (1 + (size_t)(r->starts[node + 1] - r->starts[node]));
        for (uint32_t k = r->starts[node]; k < r->starts[node + 1]; k++) {
            const lk_node index = r->sources[k];
            const lk_nfa_node *source = &s->nfa->nodes[index];
            if (source->kind == LK_NODE_BYTE && lk_run_is_within(&run, source->low, source->high))
                s->found[found++] = index;
            if (is_direct_split(source) && s->marks[index] != s->mark) {
                s->marks[index] = s->mark;
                s->pending[pending++] = index;
            }
        }
    }
    uint32_t to;
    LK_TRY(intern(s, found, &to));
    for (size_t i = run.low; i <= run.high; i++)
        s->rows[from].next[i] = to + 1;
    return LK_OK;
}

/* Settles the nodes from which a token leads to this level, unless the steps run out. */
static lk_status walk_level(bfs *s, const lk_token_trie *trie, size_t max_steps)
{
    memcpy(s->found, s->queue + s->begin, (s->end - s->begin) * sizeof *s->found);
    LK_TRY(intern(s, s->end - s->begin, &s->path[0]));
    for (size_t i = 0; i < trie->count && ++s->steps < max_steps;) {
        const lk_trie_node *node = &trie->nodes[i];
        if (!s->rows[s->path[node->depth]].next[node->byte])
            LK_TRY(find_previous(s, s->path[node->depth], node->byte));
        const uint32_t state = s->rows[s->path[node->depth]].next[node->byte] - 1;
        if (node->is_token && !s->rows[state].is_settled) {
            s->rows[state].is_settled = 1;
            for (size_t k = 0; k < s->states.at[state].count; k++)
                settle(s, lk_lists_words(&s->states, state)[k]);
        }
        s->path[node->depth + 1] = state;
        i = state == EMPTY ? node->end : i + 1;
    }
    return LK_OK;
}

static lk_status search(bfs *s, const lk_vocabulary *vocabulary, size_t max_steps)
{
    const size_t count = s->nfa->count;
    LK_TRY(lk_reversed_init(&s->reversed, s->nfa));
    if (!(s->queue = lk_alloc(count, 4 * sizeof *s->queue)) ||
        !(s->path = lk_alloc(vocabulary->longest + 1, sizeof *s->path)))
        return LK_ERR_MEMORY;
    s->marks = s->queue + count;
    s->pending = s->marks + count;
    s->found = s->pending + count;
    LK_TRY(intern(s, 0, &(uint32_t){EMPTY}));
    settle(s, LK_NFA_MATCH);
    for (next_level(s); s->begin < s->end && s->steps < max_steps; next_level(s))
        LK_TRY(walk_level(s, &vocabulary->backward, max_steps));
    return LK_OK;
}

lk_status lk_count_exactly(const lk_nfa *nfa, const lk_vocabulary *vocabulary, size_t max_steps,
                           uint32_t *distances, int *is_complete)
{
    memset(distances, 0xff, nfa->count * sizeof *distances);
    bfs s = {.nfa = nfa,
             .distances = distances,
             .level = UINT32_MAX, /* the one before 0 */
             .steps = EDGE_STEPS * nfa->count};
    const lk_status status = s.steps < max_steps ? search(&s, vocabulary, max_steps) : LK_OK;
    *is_complete = s.steps < max_steps;
    lk_reversed_free(&s.reversed);
    lk_lists_free(&s.states);
    free(s.queue);
    free(s.rows);
    free(s.path);
    return status;
}
