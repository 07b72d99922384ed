/* Watching a text for stop strings, with an Aho-Corasick automaton. The time is linear in the
 * text, however many and long they are. */
#ifndef LK_TEXT_STOPS_H
#define LK_TEXT_STOPS_H

#include "text/map.h"

#define LK_MAX_STOPS_SIZE ((size_t)1 << 20) /* all of them together */

typedef struct lk_stops {
    lk_strings strings;
    lk_map trie;
    struct lk_stop_node *nodes;
    size_t longest;
    uint32_t node; /* the end of the text that could still become a stop string, and is held */
    int found;
} lk_stops;

/* `stops` starts zeroed. */
lk_status lk_stops_init(lk_stops *stops, const char *const *strings, size_t count);
void lk_stops_free(lk_stops *stops);

/* Writes what is now sure to lie before any stop string, and returns its size, which is at most
 * text.size + longest. With `last`, nothing stays held. */
size_t lk_stops_filter(lk_stops *stops, lk_span text, int last, char *out);

#endif
