/* The normalisers. Each takes valid UTF-8 and appends valid UTF-8, in linear time. */
#ifndef LK_TEXT_NORMALIZE_H
#define LK_TEXT_NORMALIZE_H

#include "text/span.h"

lk_status lk_nfc(lk_span text, lk_bytes *out);

/* SentencePiece's precompiled table of replacements. */
typedef struct lk_charsmap {
    uint32_t *units; /* a double-array trie, whose values are offsets into `replacements` */
    size_t unit_count;
    lk_bytes replacements; /* each ends with a NUL */
} lk_charsmap;

lk_status lk_charsmap_init(lk_charsmap *map, lk_span table);
void lk_charsmap_free(lk_charsmap *map);
lk_status lk_charsmap_apply(const lk_charsmap *map, lk_span text, lk_bytes *out);

#endif
