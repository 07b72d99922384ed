/* The attention kernels over a vec_<isa>.h, as the table ATTENTION. */
#include "backend/cpu/runtime/kernels.h"
#include "base/memory.h"

static void to_f16(const float *values, size_t count, uint16_t *out)
{
    for (size_t i = 0; i < count; i += LANES)
        vf_store_f16(out + i, vf_clamp(vf_load(values + i), LK_HALF_MAX));
}

/* Calls `function` with the head's type and the number of queries as constants. */
#define SPECIALISE_TYPE(function, head, count, ...)                                   \
    ((head)->type == LK_TYPE_F32 ? function(LK_TYPE_F32, count, *(head), __VA_ARGS__) \
                                 : function(LK_TYPE_F16, count, *(head), __VA_ARGS__))
#define SPECIALISE(function, head, count, ...)                        \
    ((count) == 1   ? SPECIALISE_TYPE(function, head, 1, __VA_ARGS__) \
     : (count) == 2 ? SPECIALISE_TYPE(function, head, 2, __VA_ARGS__) \
     : (count) == 3 ? SPECIALISE_TYPE(function, head, 3, __VA_ARGS__) \
                    : SPECIALISE_TYPE(function, head, 4, __VA_ARGS__))

/* A row's pages lie anywhere, so the hardware cannot foresee them. */
#define PREFETCH_POSITIONS 32

LK_INLINE void prefetch_ahead(lk_type type, const lk_kv_head *head, size_t position)
{
    const size_t size = head->width * lk_float_size(type);
    const char *vector =
        (const char *)head->data +
        head->slots[lk_min(position + PREFETCH_POSITIONS, head->length - 1)] * size;
    for (size_t at = 0; at < size; at += LK_CACHE_LINE)
        __builtin_prefetch(vector + at);
}

/* The keys that share each load of a query: their sums take half the registers. */
#define KEYS_AT_ONCE (REGISTERS / 2 / LK_QUERIES / PARTS)

/* Leaves a vector for each query and key, whose lanes are yet to be summed. */
LK_INLINE void dot_some_keys(lk_type type, size_t count, lk_kv_head keys, size_t position,
                             const float *queries, vf lanes[][LANES])
{
    vf sums[KEYS_AT_ONCE][LK_QUERIES][PARTS] = {0};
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

LK_INLINE void dot_keys_as(lk_type type, size_t count, lk_kv_head keys, const float *queries,
                           float *qk, size_t stride)
{
    for (size_t first = 0; first < keys.length; first += LANES) {
        vf lanes[LK_QUERIES][LANES];
        _Pragma("GCC unroll 1") for (size_t i = 0; i < LANES; i += KEYS_AT_ONCE)
            dot_some_keys(type, count, keys, first + i, queries, lanes);
        _Pragma("GCC unroll 1") for (size_t q = 0; q < count; q++)
        {
            const vf sums = vf_sum_each(lanes[q]);
            if (first + LANES <= keys.length)
                vf_store(qk + q * stride + first, sums);
            else
                memcpy(qk + q * stride + first, &sums, (keys.length - first) * sizeof *qk);
        }
    }
}

static void dot_keys(const lk_kv_head *keys, const float *queries, size_t count, float *qk,
                     size_t stride)
{
    SPECIALISE(dot_keys_as, keys, count, queries, qk, stride);
}

static float exponentiate(float *qk, size_t count)
{
    vf tops = vf_set(-INFINITY), parts[PARTS] = {0};
    for (size_t i = 0; i < count; i += LANES)
        tops = vf_max(vf_load(qk + i), tops);
    float top = tops[0];
    for (size_t lane = 1; lane < LANES; lane++)
        top = lk_greater(tops[lane], top);

    for (size_t i = 0; i < count; i += 16) {
        LK_UNROLL
        for (size_t part = 0; part < PARTS; part++) {
            const vf weight = vf_exp(vf_load(qk + i + part * LANES) - top);
            vf_store(qk + i + part * LANES, weight);
            parts[part] += weight;
        }
    }
    return vf_sum16(parts);
}

#define SUM_VECTORS 8

/* The weighted sum of `vectors` vectors of each value, from component `first` on. */
LK_INLINE void sum_columns(lk_type type, size_t count, size_t vectors, const lk_kv_head *values,
                           size_t first, const float *weights, size_t stride, float *out)
{
    vf sums[LK_QUERIES][SUM_VECTORS] = {0};
    for (size_t position = 0; position < values->length; position++) {
        const size_t start = values->slots[position] * values->width + first;
        if (!first)
            prefetch_ahead(type, values, position);
        LK_UNROLL
        for (size_t v = 0; v < vectors; v++) {
            const vf value = vf_load_as(type, values->data, start + v * LANES);
            LK_UNROLL
            for (size_t q = 0; q < count; q++)
                sums[q][v] = vf_fma(vf_set(weights[q * stride + position]), value, sums[q][v]);
        }
    }
    LK_UNROLL
    for (size_t q = 0; q < count; q++) {
        LK_UNROLL
        for (size_t v = 0; v < vectors; v++)
            vf_store(out + q * values->width + first + v * LANES, sums[q][v]);
    }
}

LK_INLINE void sum_values_as(lk_type type, size_t count, lk_kv_head values, const float *weights,
                             size_t stride, float *out)
{
    /* Half the registers hold sums, of at most the 64 components that a small head has. */
    const size_t fitting = REGISTERS / 2 / (count == 3 ? 4 : count);
    const size_t most = 64 / LANES < SUM_VECTORS ? 64 / LANES : SUM_VECTORS;
    const size_t vectors = fitting < most ? fitting : most;
    size_t first = 0;
    for (; first + vectors * LANES <= values.width; first += vectors * LANES)
        sum_columns(type, count, vectors, &values, first, weights, stride, out);
    for (; first < values.width; first += 16)
        sum_columns(type, count, PARTS, &values, first, weights, stride, out);
}

static void sum_values(const lk_kv_head *values, const float *weights, size_t count, size_t stride,
                       float *out)
{
    SPECIALISE(sum_values_as, values, count, weights, stride, out);
}

const lk_attention_kernels ATTENTION = {to_f16, dot_keys, exponentiate, sum_values};
