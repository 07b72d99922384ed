#include "chat/jinja/region.h"

#define BLOCK_SIZE ((size_t)32 << 10)

typedef struct lk_jinja_block {
    struct lk_jinja_block *next;
    int64_t data[];
} lk_jinja_block;

/* So that the sanitizer sees an access past the end of any object. */
#ifdef __SANITIZE_ADDRESS__
#define SHARED_SIZE 0
#elif defined(__has_feature)
#define SHARED_SIZE (__has_feature(address_sanitizer) ? 0 : BLOCK_SIZE / 8)
#else
#define SHARED_SIZE (BLOCK_SIZE / 8)
#endif

static lk_status add_block(lk_jinja_region *region, size_t size, char **data)
{
    lk_jinja_block *block = NULL;
    size_t capacity = 0;
    LK_TRY(lk_reserve(&block, &capacity, lk_add(sizeof *block, size), 1));
    block->next = region->blocks;
    region->blocks = block;
    region->size += capacity;
    *data = (char *)block->data;
    return LK_OK;
}

lk_status lk_jinja_region_take(lk_jinja_region *region, size_t size, void *place)
{
    char *data;
    if (size + 1 > SHARED_SIZE) {
        LK_TRY(add_block(region, size, &data));
    } else {
        size = lk_round_up(size, sizeof(int64_t));
        if (region->room <= size) {
            LK_TRY(add_block(region, BLOCK_SIZE, &region->next));
            region->room = BLOCK_SIZE;
        }
        data = region->next;
        region->next += size;
        region->room -= size;
    }
    memcpy(place, &data, sizeof data);
    return LK_OK;
}

void lk_jinja_region_free(lk_jinja_region *region)
{
    for (lk_jinja_block *block = region->blocks, *next; block; block = next) {
        next = block->next;
        free(block);
    }
}
