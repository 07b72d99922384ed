#include "grammar/compose/phrases.h"

static void add_class(lk_phrases *p, uint8_t byte)
{
    if (!p->classes[byte]) /* UTF-8 has fewer than 255 different bytes */
        p->classes[byte] = (uint8_t)p->class_count++;
}

/* Gives their bytes classes, and counts them. */
static size_t add_classes(lk_phrases *p, const lk_text *texts, size_t count)
{
    size_t size = 0;
    for (size_t i = 0; i < count; size += texts[i++].size)
        for (size_t at = 0; at < texts[i].size; at++)
            add_class(p, (uint8_t)texts[i].data[at]);
    return size;
}

static lk_phrase_state *row_of(const lk_phrases *p, size_t state)
{
    return p->next + state * p->class_count;
}

/* So far the table is a trie, in which the root stands for a missing edge. */
static lk_phrase_node *insert(lk_phrases *p, lk_text text, int is_stop)
{
    lk_phrase_state state = LK_PHRASE_ROOT;
    for (size_t at = 0; at < text.size; at++) {
        lk_phrase_state *edge = &row_of(p, state)[p->classes[(uint8_t)text.data[at]]];
        if (*edge == LK_PHRASE_ROOT)
            *edge = (lk_phrase_state)p->count++;
        state = *edge;
        p->nodes[state].size = (uint16_t)(at + 1);
        p->nodes[state].starts_stop |= (uint8_t)is_stop;
    }
    return &p->nodes[state];
}

/* Breadth first, each state takes what it lacks from its longest proper end, its fallback. */
static void fill_table(const lk_phrases *p, lk_phrase_state *queue, lk_phrase_state *fallbacks)
{
    for (size_t head = 0, tail = 1; head < tail; head++) {
        const lk_phrase_state state = queue[head];
        const lk_phrase_node *shorter = &p->nodes[fallbacks[state]];
        lk_phrase_node *node = &p->nodes[state];
        node->is_banned |= shorter->is_banned;
        node->stop_size = (uint16_t)lk_max(node->stop_size, shorter->stop_size);
        lk_phrase_state *row = row_of(p, state);
        for (size_t i = 0; i < p->class_count; i++) {
            const lk_phrase_state fallback = head ? row_of(p, fallbacks[state])[i] : LK_PHRASE_ROOT;
            if (row[i] == LK_PHRASE_ROOT)
                row[i] = fallback;
            else
                fallbacks[queue[tail++] = row[i]] = fallback;
        }
    }
    lk_phrase_state *first = row_of(p, LK_PHRASE_DROPS_SPACE);
    memcpy(first, row_of(p, LK_PHRASE_ROOT), p->class_count * sizeof *first);
    first[p->classes[' ']] = LK_PHRASE_ROOT;
}

lk_status lk_phrases_init(lk_phrases *p, const lk_text *banned, size_t banned_count,
                          const lk_text *stops, size_t stop_count)
{
    *p = (lk_phrases){.count = LK_PHRASE_DROPS_SPACE + 1, .class_count = 1};
    add_class(p, ' ');
    size_t most = p->count + add_classes(p, banned, banned_count);
    most += add_classes(p, stops, stop_count);
    lk_phrase_state *scratch = NULL;
    if (!(p->nodes = lk_alloc(most, sizeof *p->nodes)) ||
        !(p->next = lk_alloc(most * p->class_count, sizeof *p->next)) ||
        !(scratch = lk_alloc(2 * most, sizeof *scratch)))
        return LK_ERR_MEMORY;
    for (size_t i = 0; i < banned_count; i++)
        insert(p, banned[i], 0)->is_banned = 1;
    for (size_t i = 0; i < stop_count; i++)
        insert(p, stops[i], 1)->stop_size = (uint16_t)stops[i].size;
    fill_table(p, scratch, scratch + most);
    free(scratch);
    return LK_OK;
}

void lk_phrases_free(lk_phrases *p)
{
    free(p->nodes);
    free(p->next);
}
