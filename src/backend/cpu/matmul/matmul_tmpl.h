/* The GEMV and GEMM micro-kernels and the gated activation over a vec_<isa>.h, as table MATMUL. */
#include "backend/cpu/matmul/unpack_tmpl.h"
#include "backend/cpu/runtime/kernels.h"
#include "base/memory.h"

/* The inputs that one pass over a panel serves: their sums take half the registers. */
#define PASS_INPUTS (REGISTERS / 4)

/* Inputs that need several passes take a panel in spans of one K block's columns. So its weights
 * stay in the L1 cache, and its scales are unpacked once. For fewer, the span is the whole panel.
 */
#define SPAN_PAIRS (LK_K_BLOCK / LK_PAIR)

/* Up to LANES groups. What there is one of for each group is computed in a lane. */
LK_INLINE void quantize_some(const float *values, size_t groups, lk_i8_group *out, size_t stride)
{
    vf each[LANES];
    LK_UNROLL
    for (size_t g = 0; g < LANES; g++) {
        const float *group = values + lk_min(g, groups - 1) * LK_GROUP;
        each[g] = vf_abs(vf_load(group));
        LK_UNROLL
        for (size_t i = LANES; i < LK_GROUP; i += LANES)
            each[g] = (vf)vu_max((vu)each[g], (vu)vf_abs(vf_load(group + i)));
    }
    const vf tops = vf_fold_each(FOLD_UNSIGNED_MAX, each), factors = 127 / tops;
    const vu usable = (vu)((tops >= LK_I8_LEAST) & (tops <= LK_I8_MOST));

    for (size_t g = 0; g < groups; g++) {
        vu halves[2] = {0};
        LK_UNROLL
        for (size_t i = 0; i < LK_GROUP; i += LANES) {
            const vf rounded = vf_load(values + g * LK_GROUP + i) * factors[g] + LK_ROUNDER;
            const vu quants = ((vu)rounded - lk_float_bits(LK_ROUNDER)) & usable[g];
            vi_store_i8(out[g * stride].quants + i, (vi)quants);
            halves[i / 16] += quants;
        }
        each[g] = (vf)(halves[0] + (halves[1] << 16)); /* each half's sum fits 16 bits */
    }
    const vi both = (vi)vf_fold_each(FOLD_UNSIGNED_SUM, each);
    const vi first = (vi)((vu)both << 16) >> 16, second = (vi)((vu)both - (vu)first) >> 16;
    const vf scales = tops / 127, sums = scales * vf_from_int(first + second);
    const vi negated[3] = {-first - second, -first, -second};
    for (size_t g = 0; g < groups; g++) {
        out[g * stride].scale = scales[g];
        out[g * stride].sum = sums[g];
        for (size_t i = 0; i < 3; i++)
            out[g * stride].negated[i] = negated[i][g];
    }
}

static void quantize(const float *values, size_t groups, lk_i8_group *out, size_t stride)
{
    for (size_t g = 0; g < groups; g += LANES)
        quantize_some(values + g * LK_GROUP, lk_min(LANES, groups - g), out + g * stride, stride);
}

/* One group of a panel: number `odd` of the pair at `words`, the block's pair number `pair`. */
typedef struct group_ref {
    lk_type type;
    const char *words;
    const block_scales *scales;
    size_t pair, odd;
    int memory_bound; /* the pass computes so little that it waits for memory */
} group_ref;

LK_INLINE size_t scale_index(group_ref g, size_t part)
{
    return (2 * g.pair + g.odd) * group_parts(g.type) + part;
}

/* Prefetches for the bytes `first` to `end` from g.words on: every line, in order, and into the
 * second-level cache. Bursts, gaps or the first level's few miss slots each halve the speed when
 * memory is busy. Where memory is the limit the CPU drops some requests, so they are repeated. */
LK_INLINE void prefetch(group_ref g, size_t first, size_t end)
{
    LK_UNROLL
    for (size_t line = first / LK_CACHE_LINE; line < end / LK_CACHE_LINE; line++) {
        const char *at = g.words + line * LK_CACHE_LINE;
        if (g.memory_bound)
            __builtin_prefetch(at + LK_PREFETCH_BYTES, 0, 2);
        __builtin_prefetch(at + LK_PREFETCH_BYTES * 2 / 3, 0, 2);
        if (g.memory_bound)
            __builtin_prefetch(at + LK_PREFETCH_BYTES / 3, 0, 2);
    }
}

/* Issues the share of the prefetches that goes with the group's columns 4w to 4w + 3. Each pair
 * takes an equal part of a header too, so that the rate is even. */
LK_INLINE void prefetch_share(group_ref g, size_t w)
{
    const size_t extra = lk_header_words(g.type) * WORD_SIZE / lk_block_pairs(g.type);
    const size_t size = lk_round_up(lk_pair_words(g.type) * WORD_SIZE + extra, LK_CACHE_LINE) / 16;
    const size_t turn = 8 * g.odd + w;
    g.words += g.pair * extra;
    if (__builtin_constant_p(turn)) {
        prefetch(g, turn * size, (turn + 1) * size);
    } else {
        g.words += turn * size;
        prefetch(g, 0, lk_round_up(size, LK_CACHE_LINE));
    }
}

/* The weights of the group's column 4w + b. */
LK_INLINE vf weights_at(group_ref g, size_t w, size_t b, size_t v)
{
    if (g.type == LK_TYPE_BF16) {
        const vu both = word_at(g.words, g.odd * LK_GROUP / 2 + 2 * w + b / 2, v);
        return (vf)(b % 2 ? both & 0xffff0000 : both << 16);
    }
    if (lk_type_is_float(g.type))
        return vf_load_as(g.type, g.words, (g.odd * LK_GROUP + 4 * w + b) * PANEL_ROWS + v * LANES);
    const size_t j = scale_index(g, w * group_parts(g.type) / 8);
    const vf scale = g.scales->scale[j][v];
    return vf_fma(byte_of(unpack_quants(g.type, g.words, g.odd, w, v), b), scale,
                  lk_zero_quant(g.type) ? scale * -(float)lk_zero_quant(g.type)
                                        : g.scales->offset[j][v]);
}

LK_INLINE void add_f32(group_ref g, const lk_f32_group *x, size_t count, vf sums[][2])
{
    _Pragma("GCC unroll 1") for (size_t w = 0; w < 8; w++)
    {
        prefetch_share(g, w);
        LK_UNROLL
        for (size_t b = 0; b < 4; b++) {
            const vf weights[2] = {weights_at(g, w, b, 0), weights_at(g, w, b, 1)};
            LK_UNROLL
            for (size_t i = 0; i < count; i++) {
                const vf value = vf_set(x[i].values[4 * w + b]);
                sums[i][0] = vf_fma(weights[0], value, sums[i][0]);
                sums[i][1] = vf_fma(weights[1], value, sums[i][1]);
            }
        }
    }
}

/* Whether the dot product would misread the type's quants unless they lose their offset. */
LK_INLINE int takes_signed(lk_type type)
{
    return DOT_IS_SIGNED && lk_type_bits(type) == 8;
}

/* Adds the words `first` to first + words - 1 of a group times each input to `dots`. A `nibble`
 * below 2 takes only that half of each quant. */
LK_INLINE void dot_words(group_ref g, size_t first, size_t words, size_t nibble,
                         const lk_i8_group *x, size_t count, vi dots[][2])
{
    LK_UNROLL
    for (size_t w = first; w < first + words; w++) {
        vu quants[2];
        group_ref ahead = g;
        /* Compilers would gather a group's prefetches at its start, in a wide panel a burst. */
        if (LANES > 4 && w > first)
            __asm__("" : "+r"(ahead.words) : VECTOR_REGISTER(dots[count - 1][1]));
        if (nibble != 1)
            prefetch_share(ahead, w);
        LK_UNROLL
        for (size_t v = 0; v < 2; v++) {
            quants[v] = unpack_quants(g.type, g.words, g.odd, w, v);
            if (nibble < 2)
                quants[v] = nibbles(quants[v], nibble);
            if (takes_signed(g.type))
                quants[v] ^= 0x80808080;
        }
        LK_UNROLL
        for (size_t i = 0; i < count; i++) {
            LK_UNROLL
            for (size_t v = 0; v < 2; v++) {
                dots[i][v] = vi_dot(dots[i][v], quants[v], x[i].quants, w);
                PIN(dots[i][v]);
            }
        }
    }
}

/* dots = the quants of one part of a group, less the zero quant, times each input. */
LK_INLINE void dot_part(group_ref g, size_t part, const lk_i8_group *x, size_t count, vi dots[][2])
{
    const size_t words = 8 / group_parts(g.type);
    const uint32_t zero = takes_signed(g.type) ? 0 : (uint32_t)lk_zero_quant(g.type);
    LK_UNROLL
    for (size_t i = 0; i < count; i++) {
        vu start = vu_set((uint32_t)x[i].negated[group_parts(g.type) - 1 + part]);
        if (zero)
            PIN(start); /* or the multiply would be scalar, and costly to broadcast */
        dots[i][0] = dots[i][1] = (vi)(start * zero);
    }
#if DOT_IS_WIDE
    dot_words(g, part * words, words, 2, x, count, dots);
#else
    /* A word adds up to 2 * (2^bits - 1) * 127 to a 16-bit sum, which so holds 8 words of 4-bit
     * quants, 4 of 5 bits or 2 of 6. One of 8 bits could overflow, so it goes in as two nibbles. */
    const int split = lk_type_bits(g.type) == 8;
    const size_t run_words = split ? 8 : (size_t)128 >> lk_type_bits(g.type);
    const size_t runs = split ? 2 : words / run_words;
    LK_UNROLL
    for (size_t run = 0; run < runs; run++) {
        vi narrow[PASS_INPUTS][2] = {0};
        dot_words(g, split ? 0 : part * words + run * run_words, run_words, split ? run : 2, x,
                  count, narrow);
        LK_UNROLL
        for (size_t i = 0; i < 2 * count; i++)
            dots[i / 2][i % 2] += vi_dot_widen(narrow[i / 2][i % 2], split && run ? 16 : 1);
    }
#endif
}

LK_INLINE void add_i8(group_ref g, const lk_i8_group *x, size_t count, vf sums[][2])
{
    LK_UNROLL
    for (size_t part = 0; part < group_parts(g.type); part++) {
        const size_t j = scale_index(g, part);
        vi dots[PASS_INPUTS][2];
        dot_part(g, part, x, count, dots);
        LK_UNROLL
        for (size_t i = 0; i < count; i++) {
            LK_UNROLL
            for (size_t v = 0; v < 2; v++) {
                const vf scale = g.scales->scale[j][v] * x[i].scale;
                sums[i][v] = vf_fma(vf_from_int(dots[i][v]), scale, sums[i][v]);
                if (!lk_zero_quant(g.type))
                    sums[i][v] = vf_fma(g.scales->offset[j][v], vf_set(x[i].sum), sums[i][v]);
            }
        }
    }
}

/* Steps `g` over the header of a block. */
LK_INLINE void enter_block(group_ref *g, block_scales *scales)
{
    if (lk_type_is_float(g->type))
        return;
    unpack_scales(g->type, g->words, 0, scales);
    unpack_scales(g->type, g->words, 1, scales);
    g->words += lk_header_words(g->type) * WORD_SIZE;
}

/* Adds a span times `count` of a tile's `stride` inputs to out[count][LK_STRIP]. `at` is the
 * index of the first one's first group. `entered`: the span is one block, with its `scales` ready.
 */
LK_INLINE void pass(group_ref g, block_scales *scales, int entered, int is_i8, size_t count,
                    size_t pairs, const void *tiles, size_t at, size_t stride, float *out)
{
    vf sums[PASS_INPUTS][2];
    LK_UNROLL
    for (size_t i = 0; i < 2 * count; i++)
        sums[i / 2][i % 2] = vf_load(out + i / 2 * LK_STRIP + i % 2 * LANES);
    g.memory_bound = (is_i8 || lk_type_is_float(g.type)) && 2 * count <= lk_type_bits(g.type);
    _Pragma("GCC unroll 1") for (size_t pair = 0; pair < pairs; pair++)
    {
        g.pair = pair % lk_block_pairs(g.type);
        if (!g.pair && !entered)
            enter_block(&g, scales);
        LK_UNROLL
        for (size_t odd = 0; odd < 2; odd++, at += stride) {
            g.odd = odd;
            /* Loading a pair's words again beats spilling them, which compilers would prefer. */
            __asm__ volatile("" : : : "memory");
            if (is_i8)
                add_i8(g, (const lk_i8_group *)tiles + at, count, sums);
            else
                add_f32(g, (const lk_f32_group *)tiles + at, count, sums);
        }
        g.words += lk_pair_words(g.type) * WORD_SIZE;
    }
    LK_UNROLL
    for (size_t i = 0; i < 2 * count; i++)
        vf_store(out + i / 2 * LK_STRIP + i % 2 * LANES, sums[i / 2][i % 2]);
}

/* All inputs pass over the `pairs` pairs from number `pair` on. */
LK_INLINE void multiply_span(group_ref g, int is_i8, size_t pair, size_t pairs, size_t row_pairs,
                             const void *tiles, size_t count, float *out)
{
    block_scales scales;
    const int entered = lk_block_pairs(g.type) > 1 && pairs <= SPAN_PAIRS;
    g.scales = &scales;
    if (entered)
        enter_block(&g, &scales);
    for (size_t i = 0; i < count;) {
        const size_t first = i / LK_TILE * LK_TILE, stride = lk_min(LK_TILE, count - first);
        const size_t left = first + stride - i;
        const size_t at = 2 * (first * row_pairs + pair * stride) + i - first;
#define PASS(n) \
    (pass(g, &scales, entered, is_i8, n, pairs, tiles, at, stride, out + i * LK_STRIP), i += (n))
        if (PASS_INPUTS > 4 && left >= PASS_INPUTS)
            PASS(PASS_INPUTS);
        else if (is_i8 && PASS_INPUTS > 6 && left >= 6) /* drafts come in any number */
            PASS(PASS_INPUTS > 6 ? 6 : 4);
        else if (left >= 4)
            PASS(4);
        else if (is_i8 && left == 3)
            PASS(3);
        else if (left >= 2)
            PASS(2);
        else
            PASS(1);
#undef PASS
    }
}

LK_INLINE void matmul(lk_type type, int is_i8, const char *panel, size_t columns, const void *tiles,
                      size_t count, float *out)
{
    const size_t pairs = lk_div_up(columns, LK_PAIR);
    const size_t span_size = lk_row_words(type, (size_t)SPAN_PAIRS * LK_PAIR) * WORD_SIZE;
    const size_t step = count > PASS_INPUTS ? SPAN_PAIRS : pairs;
    for (size_t row = 0; row < LK_STRIP; row += PANEL_ROWS) {
        for (size_t i = 0; i < 2 * count; i++)
            vf_store(out + row + i / 2 * LK_STRIP + i % 2 * LANES, vf_set(0));
        for (size_t pair = 0; pair < pairs; pair += step)
            multiply_span((group_ref){type, .words = panel + pair / SPAN_PAIRS * span_size}, is_i8,
                          pair, lk_min(step, pairs - pair), pairs, tiles, count, out + row);
        panel += lk_row_words(type, columns) * WORD_SIZE;
    }
}

LK_INLINE void read_row(lk_type type, const char *strip, size_t columns, size_t row, float *out)
{
    block_scales scales;
    group_ref g = {type, strip + row / PANEL_ROWS * lk_row_words(type, columns) * WORD_SIZE,
                   .scales = &scales};
    for (size_t pair = 0; pair < lk_div_up(columns, LK_PAIR); pair++) {
        g.pair = pair % lk_block_pairs(type);
        if (!g.pair)
            enter_block(&g, &scales);
        for (size_t w = 0; w < LK_PAIR / 4; w++) {
            g.odd = w / 8;
            LK_UNROLL
            for (size_t b = 0; b < 4; b++)
                *out++ = weights_at(g, w % 8, b, row / LANES % 2)[row % LANES];
        }
        g.words += lk_pair_words(type) * WORD_SIZE;
    }
}

LK_INLINE vf activation(lk_activation kind, vf g)
{
    if (kind == LK_ACTIVATION_RELU)
        return vf_max(vf_set(0), g);
    vf z = g;
    if (kind == LK_ACTIVATION_GELU)
        z = g * vf_fma(g * g, vf_set(LK_GELU_B), vf_set(LK_GELU_A));
    return g / (1 + vf_exp(vf_min(vf_set(LK_EXP_MOST), -z)));
}

static void activate(const lk_gated_op *op, float *gate, const float *up, size_t count)
{
    const float limit = op->clamp > 0 ? op->clamp : INFINITY, alpha = op->alpha;
    const lk_activation kind = op->activation;
    for (size_t i = 0; i < count; i += LANES) {
        const vf factor = up ? vf_load(up + i) : vf_set(1);
        vf_store(gate + i, vf_clamp(activation(kind, vf_load(gate + i)) * factor * alpha, limit));
    }
}

#include "backend/cpu/matmul/matmul_table.h"
