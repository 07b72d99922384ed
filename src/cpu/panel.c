#include "cpu/panel.h"

#include "base/memory.h"
#include "device/backend.h"

#define MAX_BLOCK_WORDS 53

size_t lk_strip_size(lk_type type, size_t columns, size_t panel_rows)
{
    return LK_STRIP *
           (panel_rows == 1 ? lk_row_size(type, columns) : 4 * lk_row_words(type, columns));
}

/* Moves bit 4w + b to 8b + w. */
static uint32_t spread_fifth_bits(uint32_t bits)
{
    uint32_t spread = 0;
    for (unsigned w = 0; w < 8; w++)
        spread |= ((bits >> 4 * w & 15) * 0x204081 & 0x01010101) << w;
    return spread;
}

/* Adds a GGUF block of 32 columns as the `odd` half of one of ours. */
static void join_block(lk_type type, const uint8_t *from, size_t odd, uint32_t *words)
{
    memcpy((char *)words + 2 * odd, from, 2);
    if (type == LK_TYPE_Q4_0) {
        memcpy(words + 1 + 4 * odd, from + 2, 16);
    } else if (type == LK_TYPE_Q5_0) {
        memcpy(words + 1 + odd, from + 2, 4);
        words[1 + odd] = spread_fifth_bits(words[1 + odd]);
        memcpy(words + 3 + 4 * odd, from + 6, 16);
    } else {
        memcpy(words + 1 + 8 * odd, from + 2, 32);
        for (size_t i = 0; i < 8; i++)
            words[1 + 8 * odd + i] ^= 0x80808080;
    }
}

/* The words of the block that starts at column `first` of a row. */
static void read_block(lk_type type, const uint8_t *row, size_t first, size_t columns,
                       uint32_t *words)
{
    const lk_type_info *info = lk_type_find(type);
    const uint8_t *from =
        row + first / (lk_type_is_k(type) ? LK_K_BLOCK : LK_GROUP) * info->block_size;
    if (type == LK_TYPE_Q6_K) {
        memcpy(words, from + 208, 2);
        memcpy(words + 1, from, 208);
    } else if (lk_type_is_k(type)) {
        memcpy(words, from, info->block_size);
    } else {
        words[0] = 0; /* a missing half has scale 0 */
        join_block(type, from, 0, words);
        if (first + LK_GROUP < columns)
            join_block(type, from + info->block_size, 1, words);
    }
}

static void pack_blocks(lk_type type, size_t columns, size_t panel_rows, const uint8_t *row,
                        size_t lane, char *panel)
{
    uint32_t words[MAX_BLOCK_WORDS] = {0};
    size_t left = lk_row_words(type, columns);
    for (size_t first = 0; left; first += lk_block_pairs(type) * LK_PAIR) {
        const size_t count = lk_min(left, lk_block_words(type));
        read_block(type, row, first, columns, words);
        for (size_t half = 0; half < 2; half++)
            memcpy(panel + 2 * (half * panel_rows + lane), (char *)words + 2 * half, 2);
        for (size_t i = 1; i < count; i++)
            memcpy(panel + 4 * (i * panel_rows + lane), words + i, 4);
        panel += 4 * count * panel_rows;
        left -= count;
    }
}

/* `size` is a constant where this is inlined, which makes each copy one move. */
static inline void pack_floats(size_t size, size_t columns, size_t panel_rows, const uint8_t *row,
                               size_t lane, char *panel)
{
    for (size_t i = 0; i < columns; i++)
        memcpy(panel + size * (i * panel_rows + lane), row + size * i, size);
}

void lk_strip_pack(lk_type type, size_t columns, size_t panel_rows, const void *rows, size_t count,
                   void *strip)
{
    const size_t row_size = lk_row_size(type, columns);
    if (panel_rows == 1) {
        memcpy(strip, rows, count * row_size);
        return;
    }
    for (size_t r = 0; r < count; r++) {
        const uint8_t *row = (const uint8_t *)rows + r * row_size;
        const size_t lane = r % panel_rows;
        char *panel = (char *)strip + (r - lane) * 4 * lk_row_words(type, columns);
        if (type == LK_TYPE_F32)
            pack_floats(4, columns, panel_rows, row, lane, panel);
        else if (lk_type_is_float(type))
            pack_floats(2, columns, panel_rows, row, lane, panel);
        else
            pack_blocks(type, columns, panel_rows, row, lane, panel);
    }
}
