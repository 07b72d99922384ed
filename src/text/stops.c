#include "text/stops.h"

#include "text/utf8.h"

typedef struct lk_stop_node {
    lk_span text;      /* the start of a stop string that leads here */
    uint32_t fallback; /* the node of the longest proper end of that text */
    uint32_t match;    /* the size of the longest stop string that ends it, or 0 */
} lk_stop_node;

/* A stop string on its way down the trie. */
typedef struct cursor {
    lk_span text;
    uint32_t node;
} cursor;

static uint32_t advance(const lk_stops *stops, uint32_t node, char byte)
{
    for (;; node = stops->nodes[node].fallback) {
        const lk_entry *edge = lk_map_find(&stops->trie, node, (uint8_t)byte);
        if (edge || !node)
            return edge ? edge->index : 0;
    }
}

/* Grows the trie level by level, since a node's fallback lies on an earlier one. */
static lk_status grow(lk_stops *stops, cursor *cursors, size_t count)
{
    for (size_t depth = 1; count; depth++) {
        size_t longer = 0;
        for (size_t i = 0; i < count; i++) {
            const cursor at = cursors[i];
            const char byte = at.text.data[depth - 1];
            lk_entry *edge;
            LK_TRY(lk_map_add(&stops->trie, at.node, (uint8_t)byte, &edge));
            lk_stop_node *node = &stops->nodes[edge->index];
            if (!node->text.size) {
                node->text = lk_span_cut(at.text, 0, depth);
                node->fallback = at.node ? advance(stops, stops->nodes[at.node].fallback, byte) : 0;
                node->match = stops->nodes[node->fallback].match;
            }
            if (depth == at.text.size)
                node->match = (uint32_t)depth;
            else
                cursors[longer++] = (cursor){at.text, edge->index};
        }
        count = longer;
    }
    return LK_OK;
}

lk_status lk_stops_init(lk_stops *stops, const char *const *strings, size_t count)
{
    size_t total = 0;
    for (size_t i = 0; i < count; i++) {
        const lk_span text = lk_span_of(strings && strings[i] ? strings[i] : "");
        if (!text.size || lk_utf8_valid_size(text) < text.size)
            return lk_fail(LK_ERR_ARGUMENT, "stop string %zu is %s", i,
                           text.size ? "not UTF-8" : "empty");
        total += text.size;
        if (total > LK_MAX_STOPS_SIZE)
            return lk_fail(LK_ERR_LIMIT, "the stop strings take more than %zu MiB",
                           LK_MAX_STOPS_SIZE >> 20);
        stops->longest = lk_max(stops->longest, text.size);
        LK_TRY(lk_strings_add(&stops->strings, text));
    }

    stops->nodes = lk_alloc(total + 1, sizeof *stops->nodes);
    cursor *cursors = lk_alloc(count, sizeof *cursors);
    lk_status status = LK_ERR_MEMORY;
    if (stops->nodes && cursors) {
        stops->nodes[0].text = LK_SPAN("");
        for (size_t i = 0; i < count; i++)
            cursors[i].text = lk_strings_at(&stops->strings, i);
        status = grow(stops, cursors, count);
    }
    free(cursors);
    return status;
}

void lk_stops_free(lk_stops *stops)
{
    lk_strings_free(&stops->strings);
    free(stops->trie.slots);
    free(stops->nodes);
}

size_t lk_stops_filter(lk_stops *stops, lk_span text, int last, char *out)
{
    const lk_span held = stops->nodes[stops->node].text;
    size_t taken = 0;
    while (taken < text.size && !stops->found) {
        stops->node = advance(stops, stops->node, text.data[taken++]);
        stops->found = stops->nodes[stops->node].match != 0;
    }

    const lk_stop_node *node = &stops->nodes[stops->node];
    const size_t kept = stops->found ? node->match : last ? 0 : node->text.size;
    const size_t size = held.size + taken - kept, from_held = lk_min(size, held.size);
    memcpy(out, held.data, from_held);
    memcpy(out + from_held, text.data, size - from_held);
    if (stops->found || last)
        stops->node = 0;
    return size;
}
