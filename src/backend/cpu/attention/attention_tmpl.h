/* The attention kernels over a vec_<isa>.h, as the table ATTENTION. */
#include "backend/cpu/runtime/kernels.h"
#include "base/memory.h"

static void to_f16(const float *values, size_t count, uint16_t *out)
{
    for (size_t i = 0; i < count; i += LANES)
        vf_store_f16(out + i, vf_clamp(vf_load(values + i), LK_HALF_MAX));
}

/* Up to this many queries meet keys as the cache holds them. For more, a transpose pays. */
#define FEW_QUERIES 4

/* The queries of a register tile. With four vectors each, they take 3/4 of the registers. */
#define TILE_QUERIES (REGISTERS * 3 / 16)

/* Calls `function` with the head's type as a constant. */
#define SPECIALISE(function, head, ...)                                        \
    ((head)->type == LK_TYPE_F32 ? function(LK_TYPE_F32, *(head), __VA_ARGS__) \
                                 : function(LK_TYPE_F16, *(head), __VA_ARGS__))

LK_INLINE void prefetch_ahead(lk_type type, const lk_kv_head *head, size_t position)
{
    if (position + LK_KV_PREFETCH < head->length)
        lk_kv_prefetch(type, head, position + LK_KV_PREFETCH);
}

/* The keys that share each load of a query: their sums take half the registers. */
#define KEYS_AT_ONCE (REGISTERS / 2 / FEW_QUERIES / PARTS)

/* Leaves a vector for each query and key, whose lanes are yet to be summed. */
LK_INLINE void dot_some_keys(lk_type type, size_t count, lk_kv_head keys, size_t position,
                             const float *queries, vf lanes[][LANES])
{
    vf sums[KEYS_AT_ONCE][FEW_QUERIES][PARTS] = {0};
    size_t starts[KEYS_AT_ONCE];
    LK_UNROLL
    for (size_t k = 0; k < KEYS_AT_ONCE; k++) {
        starts[k] = keys.slots[lk_min(position + k, keys.length - 1)] * keys.width;
        prefetch_ahead(type, &keys, position + k);
    }
    for (size_t i = 0; i < keys.width; i += 16) {
        LK_UNROLL
        for (size_t n = 0; n < (size_t)PARTS * KEYS_AT_ONCE; n++) {
            const size_t part = n / KEYS_AT_ONCE, k = n % KEYS_AT_ONCE, at = i + part * LANES;
            const vf key = vf_load_as(type, keys.data, starts[k] + at);
            LK_UNROLL
            for (size_t q = 0; q < count; q++)
                sums[k][q][part] =
                    vf_fma(vf_load(queries + q * keys.width + at), key, sums[k][q][part]);
        }
    }
    LK_UNROLL
    for (size_t n = 0; n < count * KEYS_AT_ONCE; n++)
        lanes[n % count][position % LANES + n / count] = vf_fold_parts(sums[n / count][n % count]);
}

LK_INLINE void dot_few(lk_type type, lk_kv_head keys, size_t count, const float *queries, float *qk)
{
    for (size_t first = 0; first < keys.length; first += LANES) {
        vf lanes[FEW_QUERIES][LANES];
        _Pragma("GCC unroll 1") for (size_t i = 0; i < LANES; i += KEYS_AT_ONCE)
            dot_some_keys(type, count, keys, first + i, queries, lanes);
        _Pragma("GCC unroll 1") for (size_t q = 0; q < count; q++)
            vf_store(qk + q * LK_QK_STRIDE + first, vf_fold_each(FOLD_FLOAT_SUM, lanes[q]));
    }
}

/* tile[i] = component i of the 2 * LANES keys from `first` on. */
LK_INLINE void transpose_keys(lk_type type, lk_kv_head keys, size_t first, vf tile[][2])
{
    for (size_t v = 0; v < 2; v++, first += LANES) {
        size_t starts[LANES];
        for (size_t k = 0; k < LANES; k++) {
            starts[k] = keys.slots[lk_min(first + k, keys.length - 1)] * keys.width;
            prefetch_ahead(type, &keys, first + k);
        }
        for (size_t i = 0; i < keys.width; i += LANES) {
            vf square[LANES];
            LK_UNROLL
            for (size_t k = 0; k < LANES; k++)
                square[k] = vf_load_as(type, keys.data, starts[k] + i);
            vf_transpose(square);
            LK_UNROLL
            for (size_t k = 0; k < LANES; k++)
                tile[i + k][v] = square[k];
        }
    }
}

/* out = parts `part` and part + 8 of each dot product, added as lk_sum16() begins. */
LK_INLINE void dot_two_parts(size_t count, size_t width, const vf *tile, const float *queries,
                             vf out[][2])
{
    vf sums[2][TILE_QUERIES][2];
    LK_UNROLL
    for (size_t n = 0; n < 4 * count; n++) {
        const size_t half = n / 2 / count, q = n / 2 % count, v = n % 2;
        sums[half][q][v] = tile[16 * half + v] * queries[q * width + 8 * half];
    }
    for (size_t i = 16; i < width; i += 16) {
        LK_UNROLL
        for (size_t n = 0; n < 4 * count; n++) {
            const size_t half = n / 2 / count, q = n / 2 % count, v = n % 2, at = i + 8 * half;
            sums[half][q][v] =
                vf_fma(tile[2 * at + v], vf_set(queries[q * width + at]), sums[half][q][v]);
        }
    }
    LK_UNROLL
    for (size_t n = 0; n < 2 * count; n++)
        out[n / 2][n % 2] = sums[0][n / 2][n % 2] + sums[1][n / 2][n % 2];
}

/* A lane is a key, so the tree of lk_sum16() adds whole vectors. */
LK_INLINE void dot_tile(size_t count, size_t width, const vf *tile, const float *queries, float *qk)
{
    vf parts[8][TILE_QUERIES][2];
    _Pragma("GCC unroll 1") for (size_t part = 0; part < 8; part++)
        dot_two_parts(count, width, tile + 2 * part, queries + part, parts[part]);
    LK_UNROLL
    for (size_t n = 0; n < 2 * count; n++) {
        const size_t q = n / 2, v = n % 2;
        const vf even = (parts[0][q][v] + parts[4][q][v]) + (parts[2][q][v] + parts[6][q][v]);
        const vf odd = (parts[1][q][v] + parts[5][q][v]) + (parts[3][q][v] + parts[7][q][v]);
        vf_store(qk + q * LK_QK_STRIDE + v * LANES, even + odd);
    }
}

LK_INLINE void dot_tiles(size_t width, const vf *tile, const float *queries, size_t count,
                         float *qk)
{
    size_t q = 0;
    for (; q + TILE_QUERIES <= count; q += TILE_QUERIES)
        dot_tile(TILE_QUERIES, width, tile, queries + q * width, qk + q * LK_QK_STRIDE);
    for (; q + 2 <= count; q += 2)
        dot_tile(2, width, tile, queries + q * width, qk + q * LK_QK_STRIDE);
    if (q < count)
        dot_tile(1, width, tile, queries + q * width, qk + q * LK_QK_STRIDE);
}

static void dot_many(const lk_kv_head *keys, const float *queries, size_t count, float *qk,
                     void *tile)
{
    for (size_t first = 0; first < keys->length; first += (size_t)2 * LANES) {
        SPECIALISE(transpose_keys, keys, first, tile);
        if (keys->width == 64)
            dot_tiles(64, tile, queries, count, qk + first);
        else
            dot_tiles(keys->width, tile, queries, count, qk + first);
    }
}

static void dot_keys(const lk_kv_head *keys, const float *queries, size_t count, float *qk,
                     float *scratch)
{
    if (count == 1)
        SPECIALISE(dot_few, keys, 1, queries, qk);
    else if (count == 2)
        SPECIALISE(dot_few, keys, 2, queries, qk);
    else if (count == 3)
        SPECIALISE(dot_few, keys, 3, queries, qk);
    else if (count == FEW_QUERIES)
        SPECIALISE(dot_few, keys, FEW_QUERIES, queries, qk);
    else
        dot_many(keys, queries, count, qk, scratch);
}

static float exponentiate(float *qk, size_t count, float *top)
{
    vf tops = vf_set(*top), parts[PARTS] = {0};
    for (size_t i = 0; i < count; i += LANES)
        tops = vf_max(vf_load(qk + i), tops);
    LK_UNROLL
    for (int left = LANES; left > 1; left /= 2)
        tops = vf_max(vf_unzip(tops, tops, 1, 0), vf_unzip(tops, tops, 1, 1));
    *top = tops[0];

    _Pragma("GCC unroll 2") for (size_t i = 0; i < count; i += 16)
    {
        LK_UNROLL
        for (size_t part = 0; part < PARTS; part++) {
            const vf weight = vf_exp(vf_load(qk + i + part * LANES) - tops);
            vf_store(qk + i + part * LANES, weight);
            parts[part] += weight;
        }
    }
    return vf_sum16(parts);
}

#define SUM_VECTORS 8
#define MOST_SUMMED 6 /* queries */

/* Adds the weighted sum of `vectors` vectors of each value, from component `first` on. */
LK_INLINE void sum_columns(lk_type type, size_t count, size_t vectors, const lk_kv_head *values,
                           size_t first, int prefetches, const float *weights, float *out)
{
    vf sums[MOST_SUMMED][SUM_VECTORS];
    LK_UNROLL
    for (size_t n = 0; n < count * vectors; n++)
        sums[n / vectors][n % vectors] =
            vf_load(out + n / vectors * values->width + first + n % vectors * LANES);
    for (size_t position = 0; position < values->length; position++) {
        const size_t start = values->slots[position] * values->width + first;
        if (prefetches)
            prefetch_ahead(type, values, position);
        vf value[SUM_VECTORS];
        LK_UNROLL
        for (size_t n = 0; n < count * vectors; n++) {
            const size_t q = n / vectors, v = n % vectors;
            if (!q)
                value[v] = vf_load_as(type, values->data, start + v * LANES);
            sums[q][v] = vf_fma(vf_set(weights[q * LK_QK_STRIDE + position]), value[v], sums[q][v]);
        }
    }
    LK_UNROLL
    for (size_t n = 0; n < count * vectors; n++)
        vf_store(out + n / vectors * values->width + first + n % vectors * LANES,
                 sums[n / vectors][n % vectors]);
}

LK_INLINE void sum_tile(lk_type type, lk_kv_head values, size_t count, int prefetches,
                        const float *weights, float *out)
{
    /* About half the registers hold sums, of at most the 64 components that a small head has. */
    const size_t fitting = REGISTERS / 2 / (count >= 3 ? 4 : count);
    const size_t most = 64 / LANES < SUM_VECTORS ? 64 / LANES : SUM_VECTORS;
    const size_t vectors = fitting < most ? fitting : most;
    size_t first = 0;
    for (; first + vectors * LANES <= values.width; first += vectors * LANES)
        sum_columns(type, count, vectors, &values, first, prefetches && !first, weights, out);
    for (; first < values.width; first += 16)
        sum_columns(type, count, PARTS, &values, first, prefetches && !first, weights, out);
}

static void sum_values(const lk_kv_head *values, const float *weights, size_t count, float *out)
{
    for (size_t q = 0, left = count; left; left = count - q) {
#define TILE(n)                                                                                \
    (SPECIALISE(sum_tile, values, n, !q, weights + q * LK_QK_STRIDE, out + q * values->width), \
     q += (n))
        if (left >= MOST_SUMMED && left != 8)
            TILE(MOST_SUMMED);
        else if (left >= 4)
            TILE(4);
        else if (left == 3)
            TILE(3);
        else if (left == 2)
            TILE(2);
        else
            TILE(1);
#undef TILE
    }
}

const lk_attention_kernels ATTENTION = {to_f16, dot_keys, exponentiate, sum_values};
