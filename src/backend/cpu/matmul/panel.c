#include "backend/cpu/matmul/panel.h"

#include "backend/backend.h"
#include "base/memory.h"

#define QUAD 4 /* rows that are packed together */

/* For functions that are inlined with their type or size as a constant. */
#define SPECIALISED static inline __attribute__((always_inline))

/* The same word of each of those rows. */
typedef uint32_t quad __attribute__((vector_size(4 * QUAD)));

/* One block of those rows, and its place in their panel. */
typedef struct block {
    const uint8_t *from[QUAD];
    char *to; /* the start of the block, for all rows */
    size_t lane, panel_rows;
} block;

size_t lk_strip_size(lk_type type, size_t columns, size_t panel_rows)
{
    return LK_STRIP *
           (panel_rows == 1 ? lk_row_size(type, columns) : 4 * lk_row_words(type, columns));
}

/* The `size` bytes at that offset, up to a word. */
SPECIALISED quad read_word(const block *b, size_t offset, size_t size)
{
    uint32_t words[QUAD] = {0};
    for (size_t r = 0; r < QUAD; r++)
        memcpy(&words[r], b->from[r] + offset, size);
    return (quad){words[0], words[1], words[2], words[3]};
}

SPECIALISED quad zip(quad a, quad b, int first)
{
    return (quad){a[first], b[first], a[first + 1], b[first + 1]};
}

/* `count` is a multiple of QUAD, as this transposes squares. */
SPECIALISED void read_words(const block *b, size_t offset, size_t count, quad *words)
{
    for (size_t w = 0; w < count; w += QUAD) {
        quad rows[QUAD];
        for (size_t r = 0; r < QUAD; r++)
            memcpy(&rows[r], b->from[r] + offset + 4 * w, sizeof *rows);
        const quad lows[2] = {zip(rows[0], rows[2], 0), zip(rows[1], rows[3], 0)};
        const quad highs[2] = {zip(rows[0], rows[2], 2), zip(rows[1], rows[3], 2)};
        words[w] = zip(lows[0], lows[1], 0);
        words[w + 1] = zip(lows[0], lows[1], 2);
        words[w + 2] = zip(highs[0], highs[1], 0);
        words[w + 3] = zip(highs[0], highs[1], 2);
    }
}

SPECIALISED void write_word(const block *b, size_t index, quad word)
{
    memcpy(b->to + 4 * (index * b->panel_rows + b->lane), &word, sizeof word);
}

/* One half of the header's first word. */
SPECIALISED void copy_half(const block *b, size_t offset, size_t half)
{
    for (size_t r = 0; r < QUAD; r++)
        memcpy(b->to + 2 * (half * b->panel_rows + b->lane + r), b->from[r] + offset, 2);
}

static quad nibbles(quad word, size_t which)
{
    return word >> (uint32_t)(4 * which) & 0x0f0f0f0f;
}

/* `high` has the further bits of each word of nibbles, at the bottom of its bytes. */
SPECIALISED void write_pair(lk_type type, const block *b, size_t pair, const quad low[8],
                            const quad high[8])
{
    const size_t first = lk_header_words(type) + pair * lk_pair_words(type);
    const size_t extra = lk_type_bits(type) - 4;
    quad fields = {0};
    for (size_t w = 0; w < 8; w++) {
        write_word(b, first + lk_nibble_word(type, w), low[w]);
        if (!extra)
            continue;
        const uint32_t shift = (uint32_t)(2 * w * extra % 8);
        fields = shift ? fields | high[w] << shift : high[w];
        write_word(b, first + lk_high_word(type, w), fields);
    }
}

/* From one or two GGUF blocks of 32 columns, which have that size. */
SPECIALISED void pack_groups(lk_type type, const block *b, size_t groups, size_t size)
{
    quad low[8] = {0}, high[8] = {0}, words[8];
    for (size_t odd = 0; odd < groups; odd++) {
        copy_half(b, odd * size, odd);
        if (type == LK_TYPE_Q8_0) {
            read_words(b, odd * size + 2, 8, words);
            for (size_t w = 0; w < 8; w++)
                write_word(b, 1 + 8 * odd + w, words[w] ^ 0x80808080);
            continue;
        }
        read_words(b, (odd + 1) * size - 16, 4, words);
        const quad bits = read_word(b, odd * size + 2, 4);
        for (size_t w = 0; w < 8; w++) {
            low[w] |= nibbles(words[w % 4], w / 4) << (uint32_t)(4 * odd);
            if (type == LK_TYPE_Q5_0)
                high[w] |= ((bits >> (uint32_t)(4 * w) & 15) * 0x204081 & 0x01010101)
                           << (uint32_t)odd;
        }
    }
    if (type != LK_TYPE_Q8_0)
        write_pair(type, b, 0, low, high);
}

SPECIALISED void pack_k_pair(lk_type type, const block *b, size_t pair)
{
    quad low[16], high[8];
    if (type == LK_TYPE_Q6_K) {
        read_words(b, 64 * (pair / 2), 16, low);
        read_words(b, 128 + 32 * (pair / 2), 8, high);
        for (size_t w = 0; w < 8; w++) {
            low[w] = nibbles(low[w], pair % 2) | nibbles(low[8 + w], pair % 2) << 4;
            high[w] = nibbles(high[w], pair % 2);
        }
    } else if (type == LK_TYPE_Q5_K) {
        read_words(b, 48 + 32 * pair, 8, low);
        read_words(b, 16, 8, high);
        for (size_t w = 0; w < 8; w++)
            high[w] = high[w] >> (uint32_t)(2 * pair) & 0x03030303;
    } else {
        read_words(b, 16 + 32 * pair, 8, low);
    }
    write_pair(type, b, pair, low, high);
}

SPECIALISED void pack_k_block(lk_type type, const block *b, size_t pairs)
{
    const int is_q6 = type == LK_TYPE_Q6_K;
    quad head[4];
    read_words(b, is_q6 ? 192 : 0, 4, head);
    copy_half(b, is_q6 ? 208 : 0, 0);
    if (!is_q6)
        copy_half(b, 2, 1);
    for (size_t w = !is_q6; w < 4; w++)
        write_word(b, w + (size_t)is_q6, head[w]);
    for (size_t pair = 0; pair < pairs; pair++)
        pack_k_pair(type, b, pair);
}

/* Up to a panel of rows. */
SPECIALISED void pack_blocks(lk_type type, size_t columns, size_t panel_rows, const uint8_t *rows,
                             size_t count, char *panel)
{
    static const uint8_t missing[LK_K_BLOCK]; /* longer than any block or pair */
    const lk_type_info *info = lk_type_find(type);
    const size_t pairs = lk_block_pairs(type), row_size = lk_row_size(type, columns);
    const size_t step = pairs * LK_PAIR / info->block_values * info->block_size;
    for (size_t first = 0; first < columns; first += pairs * LK_PAIR, rows += step) {
        const size_t left = lk_min(columns - first, pairs * LK_PAIR);
        block b = {.panel_rows = panel_rows};
        for (b.to = panel; b.lane < count; b.lane += QUAD) {
            for (size_t r = 0; r < QUAD; r++)
                b.from[r] = b.lane + r < count ? rows + (b.lane + r) * row_size : missing;
            if (pairs == 1)
                pack_groups(type, &b, lk_div_up(left, LK_GROUP), info->block_size);
            else
                pack_k_block(type, &b, lk_div_up(left, LK_PAIR));
        }
        panel += 4 * (lk_header_words(type) + pairs * lk_pair_words(type)) * panel_rows;
    }
}

/* Transposes four words of each row, from byte `at` on, in units of `unit` bytes. */
SPECIALISED void transpose_floats(size_t unit, const block *b, size_t at)
{
    quad words[QUAD];
    read_words(b, at, QUAD, words);
    for (size_t w = 0; unit == 4 && w < QUAD; w++)
        write_word(b, at / 4 + w, words[w]);
    for (size_t w = 0; unit == 2 && w < QUAD; w += 2) {
        /* The rows' even columns are the words' low halves, and their odd columns the high ones. */
        const quad first = {words[w][0], words[w][2], words[w + 1][0], words[w + 1][2]};
        const quad second = {words[w][1], words[w][3], words[w + 1][1], words[w + 1][3]};
        const quad halves[2] = {(first & 0xffff) | second << 16,
                                first >> 16 | (second & 0xffff0000)};
        for (size_t i = 0; i < 4; i++)
            memcpy(b->to + 2 * ((at / 2 + 2 * w + i) * b->panel_rows + b->lane),
                   (const char *)&halves[i % 2] + i / 2 * 2 * QUAD, (size_t)2 * QUAD);
    }
}

SPECIALISED void pack_floats(size_t unit, size_t row_size, size_t panel_rows, const uint8_t *rows,
                             size_t count, char *panel)
{
    enum { RUN = 2 * LK_CACHE_LINE }; /* bytes of each row that are read together */
    const size_t whole_rows = count / QUAD * QUAD, whole_size = row_size / RUN * RUN;
    for (size_t first = 0; first < whole_size; first += RUN) {
        for (block b = {.to = panel, .panel_rows = panel_rows}; b.lane < whole_rows;
             b.lane += QUAD) {
            for (size_t r = 0; r < QUAD; r++)
                b.from[r] = rows + (b.lane + r) * row_size;
            for (size_t at = first; at < first + RUN; at += sizeof(quad))
                transpose_floats(unit, &b, at);
        }
    }
    for (size_t lane = 0; lane < count; lane++, rows += row_size)
        for (size_t at = lane < whole_rows ? whole_size : 0; at < row_size; at += 2)
            memcpy(panel + unit * (at / unit * panel_rows + lane) + at % unit, rows + at, 2);
}

static void pack_panel(lk_type type, size_t columns, size_t panel_rows, const uint8_t *rows,
                       size_t count, char *panel)
{
    switch (type) {
#define BLOCKS(T)                                                          \
    case LK_TYPE_##T:                                                      \
        pack_blocks(LK_TYPE_##T, columns, panel_rows, rows, count, panel); \
        break;
        LK_BLOCK_TYPES(BLOCKS)
#undef BLOCKS
    case LK_TYPE_F16:
        pack_floats(2, lk_row_size(type, columns), panel_rows, rows, count, panel);
        break;
    default:
        pack_floats(4, lk_row_size(type, columns), panel_rows, rows, count, panel);
    }
}

void lk_strip_pack(lk_type type, size_t columns, size_t panel_rows, const void *rows, size_t count,
                   void *strip)
{
    const size_t row_size = lk_row_size(type, columns);
    if (panel_rows == 1) {
        memcpy(strip, rows, count * row_size);
        return;
    }
    for (size_t r = 0; r < count; r += panel_rows)
        pack_panel(type, columns, panel_rows, (const uint8_t *)rows + r * row_size,
                   lk_min(panel_rows, count - r),
                   (char *)strip + r * 4 * lk_row_words(type, columns));
}
