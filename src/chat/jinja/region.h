/* Region allocation: many small objects that are freed together. Zeroed means empty. */
#ifndef LK_CHAT_JINJA_REGION_H
#define LK_CHAT_JINJA_REGION_H

#include "base/memory.h"

typedef struct lk_jinja_region {
    struct lk_jinja_block *blocks;
    char *next; /* the unused part of a block */
    size_t room;
    size_t size; /* of all blocks */
} lk_jinja_region;

/* Sets the pointer at `place` to `size` bytes, which are not zeroed. */
lk_status lk_jinja_region_take(lk_jinja_region *region, size_t size, void *place);
void lk_jinja_region_free(lk_jinja_region *region);

#endif
