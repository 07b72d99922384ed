/* A witness is found in bytes, and then spelled in the fewest tokens.
 *
 * A pair's *direct step* is the first byte that brings the guard closer to a match and completes no
 * phrase. Direct steps nearly always lead all the way, and the pairs along them share that way.
 * Where they get stuck, a limited discrepancy search looks for a pair from which they do not: it
 * tries the ways with the fewest other steps first, and counts anew after each obstacle. Its limits
 * are in steps, so what it finds does not depend on what is cached. */
#include "grammar/compose/witness.h"

#define MAX_EXPANSIONS 4096 /* pairs from which one search tries every byte */
#define MAX_VISITS 200000   /* pairs that it takes from its heap */

#define MANY_BYTES 24 /* a name that can go on with so many is taken to have unused ways */

/* The bits of a key in the heap. Each step of a search adds at most one to a level, or
 * takes one. */
#define LEVEL_BITS 22
#define DISTANCE_BITS 21
#define SERIAL_BITS 21 /* for 256 * MAX_EXPANSIONS + MAX_VISITS */
#define FIRST_LEVEL (1u << (LEVEL_BITS - 1))

typedef enum node_kind {
    NEW,
    DIRECT, /* direct steps lead to a match */
    STUCK   /* they do not */
} node_kind;

/* Nodes are numbered from 1, and 0 is none. */
typedef struct lk_pair_node {
    lk_pair pair;
    lk_spelling_step spelling; /* of its direct way */
    uint32_t next;             /* by its direct step */
    uint32_t searched;         /* the count that a search from it came to, or 0 */
    uint32_t search, parent;   /* the latest search that has reached it, and from where */
    uint8_t kind, byte, parent_byte, has_few_names;
} lk_pair_node;

void lk_witnesses_init(lk_witnesses *w, lk_dfa *dfa, const lk_phrases *phrases, int may_stop)
{
    const lk_vocabulary *v = dfa->vocabulary;
    *w = (lk_witnesses){.dfa = dfa, .phrases = phrases, .may_stop = may_stop};
    /* Bytes that are tokens are sure to be spelled, and runs of spaces are the longest tokens. */
    for (unsigned i = 0; i < 2 * 256; i++) {
        const uint8_t byte = (uint8_t)(i + ' ');
        if (v->occurs[byte] && v->is_token[byte] == (i < 256))
            w->order[w->order_count++] = byte;
    }
}

void lk_witnesses_clear(lk_witnesses *w)
{
    free(w->index.buckets);
    w->index = (lk_map){0};
    w->search = 0;
}

void lk_witnesses_free(lk_witnesses *w)
{
    free(w->index.buckets);
    free(w->nodes);
    free(w->heap.entries);
    free(w->way.data);
    free(w->text.data);
    free(w->steps);
}

static int is_match(const lk_witnesses *w, lk_state state)
{
    return state != LK_STATE_DEAD && !lk_dfa_at(w->dfa, state)->distance;
}

/* `stop` with one byte more, or the root if that starts no stop string. */
static lk_phrase_state extend_stop(const lk_phrases *phrases, lk_phrase_state stop, uint8_t byte)
{
    const lk_phrase_state longer = lk_phrases_step(phrases, stop, byte);
    const lk_phrase_node *node = &phrases->nodes[longer];
    return node->starts_stop && node->size > phrases->nodes[stop].size ? longer : LK_PHRASE_ROOT;
}

lk_status lk_pair_step_slowly(const lk_witnesses *w, uint8_t byte, lk_pair *pair)
{
    const lk_phrases *phrases = w->phrases;
    if (lk_pair_has_stopped(w, *pair))
        return LK_OK;
    if (pair->stop != LK_PHRASE_ROOT)
        pair->stop = extend_stop(phrases, pair->stop, byte);
    if (pair->stop == LK_PHRASE_ROOT && w->may_stop && is_match(w, pair->state))
        pair->stop = extend_stop(phrases, LK_PHRASE_ROOT, byte);
    pair->phrase = lk_phrases_step(phrases, pair->phrase, byte);

    const lk_phrase_node *found = &phrases->nodes[pair->phrase];
    if (found->is_banned || found->stop_size) {
        /* The text is cut before the longest stop string, so that must be the one after a match. */
        const int stops = !found->is_banned && found->stop_size == phrases->nodes[pair->stop].size;
        *pair = (lk_pair){LK_STATE_DEAD, LK_PHRASE_ROOT, stops ? pair->stop : LK_PHRASE_ROOT};
        return LK_OK;
    }
    if (pair->state == LK_STATE_DEAD)
        return LK_OK;
    return lk_dfa_step(w->dfa, pair->state, byte, &pair->state);
}

static lk_status check_few_names(const lk_witnesses *w, lk_pair pair, uint8_t *has_few)
{
    *has_few = pair.state != LK_STATE_DEAD && lk_dfa_at(w->dfa, pair.state)->in_name;
    for (size_t i = 0, count = 0; *has_few && i < w->order_count; i++) {
        lk_pair to = pair;
        LK_TRY(lk_pair_step(w, w->order[i], &to));
        *has_few = (count += !lk_pair_is_dead(to)) < MANY_BYTES;
    }
    return LK_OK;
}

static lk_status find_node(lk_witnesses *w, lk_pair pair, uint32_t *node)
{
    const lk_map_entry *known = lk_map_find(&w->index, pair.state, lk_pair_phrases(pair));
    if (known) {
        *node = known->index;
        return LK_OK;
    }
    lk_pair_node created = {.pair = pair};
    lk_map_entry *entry;
    LK_TRY(check_few_names(w, pair, &created.has_few_names));
    LK_TRY(lk_reserve(&w->nodes, &w->node_capacity, w->index.count + 2, sizeof created));
    LK_TRY(lk_map_add(&w->index, pair.state, lk_pair_phrases(pair), &entry));
    w->nodes[ *node = entry->index] = created;
    return LK_OK;
}

/* In bytes. Where single bytes cannot spell a match, the count of tokens is the next best guide. */
static lk_status distance_of(const lk_witnesses *w, lk_pair pair, uint32_t *distance)
{
    *distance = pair.state == LK_STATE_DEAD ? 0 : lk_dfa_at(w->dfa, pair.state)->distance;
    if (*distance != LK_FAR)
        return LK_OK;
    LK_TRY(lk_dfa_distance(w->dfa, pair.state, 0, distance));
    *distance = lk_distance_add(*distance, 1u << (DISTANCE_BITS - 1));
    return LK_OK;
}

/* ---- Direct steps ---- */

static int is_end(const lk_witnesses *w, lk_pair pair)
{
    return lk_pair_has_stopped(w, pair) || is_match(w, pair.state);
}

/* Sets the node's `next` and `byte`, if it has a direct step. Outside the guard, any byte that
 * goes on with the stop string is one. */
static lk_status find_direct_step(lk_witnesses *w, uint32_t node)
{
    const lk_pair from = w->nodes[node].pair;
    uint32_t distance, after, next;
    LK_TRY(distance_of(w, from, &distance));
    for (size_t i = 0; i < w->order_count; i++) {
        lk_pair to = from;
        LK_TRY(lk_pair_step(w, w->order[i], &to));
        if (lk_pair_is_dead(to))
            continue;
        LK_TRY(distance_of(w, to, &after));
        if (from.state != LK_STATE_DEAD && (to.state == LK_STATE_DEAD || after >= distance))
            continue;
        LK_TRY(find_node(w, to, &next));
        w->nodes[node].next = next;
        w->nodes[node].byte = w->order[i];
        break;
    }
    return LK_OK;
}

static lk_status add_byte(lk_witnesses *w, uint8_t byte)
{
    return lk_bytes_add(&w->text, (lk_span){(const char *)&byte, 1});
}

/* Spells w->text, which leads to the direct node `tail`, and at most `most` bytes from there. */
static lk_status spell(lk_witnesses *w, uint32_t tail, size_t most)
{
    const size_t count = w->text.size;
    for (;; tail = w->nodes[tail].next) {
        LK_TRY(lk_reserve(&w->steps, &w->step_capacity, w->text.size + 1, sizeof *w->steps));
        w->steps[w->text.size] = w->nodes[tail].spelling;
        if (!w->nodes[tail].next || !most--)
            break;
        LK_TRY(add_byte(w, w->nodes[tail].byte));
    }
    lk_spell(w->dfa->vocabulary, lk_bytes_span(&w->text), count, w->steps);
    return LK_OK;
}

/* Follows direct steps from a node until it is known where they lead. */
static lk_status classify(lk_witnesses *w, uint32_t node)
{
    w->way.count = w->text.size = 0;
    for (; node && w->nodes[node].kind == NEW; node = w->nodes[node].next) {
        if (is_end(w, w->nodes[node].pair)) {
            w->nodes[node].kind = DIRECT;
            w->nodes[node].spelling = (lk_spelling_step){0, -1};
            break;
        }
        LK_TRY(find_direct_step(w, node));
        LK_TRY(lk_ids_add(&w->way, (int32_t)node));
        LK_TRY(add_byte(w, w->nodes[node].byte));
    }
    const int is_direct = node && w->nodes[node].kind == DIRECT;
    if (is_direct && w->way.count)
        LK_TRY(spell(w, node, w->dfa->vocabulary->longest));
    for (size_t i = 0; i < w->way.count; i++) {
        lk_pair_node *passed = &w->nodes[w->way.data[i]];
        passed->kind = is_direct ? DIRECT : STUCK;
        passed->spelling = is_direct ? w->steps[i] : (lk_spelling_step){LK_NO_SPELLING, -1};
    }
    return LK_OK;
}

/* ---- The search ---- */

typedef struct search {
    lk_witnesses *w;
    uint32_t nearest, lowest; /* the least distance and level so far */
    uint32_t serial;
} search;

/* Takes a step from the node `parent`. The level rises with each step that is not direct. */
static lk_status reach(search *s, uint32_t parent, uint64_t level, uint8_t byte, uint32_t node)
{
    lk_pair_node *reached = &s->w->nodes[node];
    uint32_t distance;
    if (reached->search == s->w->search)
        return LK_OK;
    reached->search = s->w->search;
    reached->parent = parent;
    reached->parent_byte = byte;
    LK_TRY(distance_of(s->w, reached->pair, &distance));
    if (distance < s->nearest) {
        s->nearest = distance;
        if (level > s->lowest) /* an obstacle has been passed */
            level = --s->lowest;
    }
    const uint64_t key = level << DISTANCE_BITS | lk_min(distance, (1u << DISTANCE_BITS) - 1);
    return lk_heap_push(&s->w->heap, (lk_heap_entry){key << SERIAL_BITS | s->serial++, node, 0});
}

static lk_status expand(search *s, uint32_t parent, uint64_t level)
{
    lk_witnesses *w = s->w;
    lk_pair last = {LK_STATE_DEAD, LK_PHRASE_ROOT, LK_PHRASE_ROOT};
    for (size_t i = 0; i < w->order_count; i++) {
        lk_pair to = w->nodes[parent].pair;
        uint32_t node;
        LK_TRY(lk_pair_step(w, w->order[i], &to));
        if (lk_pair_is_dead(to) || lk_pair_equals(to, last) || lk_pair_is_too_far(w, to))
            continue;
        LK_TRY(find_node(w, last = to, &node));
        LK_TRY(reach(s, parent, level, w->order[i], node));
    }
    return LK_OK;
}

/* *found is a node whose direct way is spelled, and whose parents lead back to `first`; or 0. A
 * node is in the heap twice: for its direct step, and then a level higher for all its others. */
static lk_status search_from(lk_witnesses *w, uint32_t first, uint32_t *found)
{
    const unsigned level_shift = DISTANCE_BITS + SERIAL_BITS;
    search s = {w, LK_FAR, FIRST_LEVEL, 0};
    w->search++;
    w->heap.count = 0;
    *found = 0;
    LK_TRY(reach(&s, 0, FIRST_LEVEL, 0, first));
    for (size_t visits = 0, expansions = 0;
         w->heap.count && visits < MAX_VISITS && expansions < MAX_EXPANSIONS; visits++) {
        const lk_heap_entry open = lk_heap_pop(&w->heap);
        if (open.second) {
            expansions++;
            LK_TRY(expand(&s, open.first, open.key >> level_shift));
            continue;
        }
        LK_TRY(classify(w, open.first));
        const lk_pair_node node = w->nodes[open.first];
        if (node.spelling.count != LK_NO_SPELLING) {
            *found = open.first;
            break;
        }
        if (node.next)
            LK_TRY(reach(&s, open.first, open.key >> level_shift, node.byte, node.next));
        LK_TRY(lk_heap_push(&w->heap,
                            (lk_heap_entry){open.key + (1ull << level_shift), open.first, 1}));
    }
    return LK_OK;
}

/* Fills w->text and w->steps for the node's witness, as far as `most` bytes into its
 * direct part. */
static lk_status search_and_spell(lk_witnesses *w, uint32_t node, size_t most, uint32_t *count)
{
    uint32_t found;
    *count = LK_NO_SPELLING;
    LK_TRY(search_from(w, node, &found));
    if (!found)
        return LK_OK;
    w->text.size = 0;
    for (uint32_t at = found; at != node; at = w->nodes[at].parent)
        LK_TRY(add_byte(w, 0));
    for (uint32_t at = found, i = (uint32_t)w->text.size; i; at = w->nodes[at].parent)
        w->text.data[--i] = (char)w->nodes[at].parent_byte;
    LK_TRY(spell(w, found, most));
    *count = w->steps[0].count;
    return LK_OK;
}

lk_status lk_witness_find(lk_witnesses *w, lk_pair pair, lk_witness *witness)
{
    uint32_t node;
    *witness = (lk_witness){LK_NO_SPELLING, -1, 0};
    if (lk_pair_is_dead(pair) || lk_pair_is_too_far(w, pair))
        return LK_OK;
    LK_TRY(find_node(w, pair, &node));
    LK_TRY(classify(w, node));
    const lk_pair_node known = w->nodes[node];
    witness->has_few_names = known.has_few_names;
    if (known.spelling.count != LK_NO_SPELLING) {
        witness->count = known.spelling.count;
        witness->first = known.spelling.token;
    } else if (known.searched) {
        witness->count = known.searched;
    } else {
        LK_TRY(search_and_spell(w, node, w->dfa->vocabulary->longest, &witness->count));
        w->nodes[node].searched = witness->count;
    }
    return LK_OK;
}

lk_status lk_witness_add_text(lk_witnesses *w, lk_pair pair, lk_bytes *text)
{
    uint32_t node, count;
    LK_TRY(find_node(w, pair, &node));
    LK_TRY(search_and_spell(w, node, SIZE_MAX, &count));
    return lk_bytes_add(text, lk_bytes_span(&w->text));
}
