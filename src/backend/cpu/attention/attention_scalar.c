/* The scalar definition of the attention kernels. */
#include "backend/cpu/runtime/kernels.h"
#include "backend/cpu/simd/math_scalar.h"

static void to_f16(const float *values, size_t count, uint16_t *out)
{
    for (size_t i = 0; i < count; i++)
        out[i] = lk_float_half(values[i]);
}

static float element(const lk_kv_head *head, size_t position, size_t i)
{
    return lk_float_at(head->type, head->data, head->slots[position] * head->width + i);
}

static void dot_keys(const lk_kv_head *keys, const float *queries, size_t count, float *qk,
                     float *parts)
{
    for (; count; count--, queries += keys->width, qk += LK_QK_STRIDE) {
        for (size_t position = 0; position < keys->length; position++) {
            memset(parts, 0, 16 * sizeof *parts);
            for (size_t i = 0; i < keys->width; i++)
                parts[i % 16] = fmaf(queries[i], element(keys, position, i), parts[i % 16]);
            qk[position] = lk_sum16(parts);
        }
    }
}

static float exponentiate(float *qk, size_t count, float *top)
{
    float parts[16] = {0};
    for (size_t i = 0; i < count; i++)
        *top = lk_greater(qk[i], *top);
    for (size_t i = 0; i < count; i++) {
        qk[i] = lk_exp(qk[i] - *top);
        parts[i % 16] += qk[i];
    }
    return lk_sum16(parts);
}

static void sum_values(const lk_kv_head *values, const float *weights, size_t count, float *out)
{
    for (; count; count--, weights += LK_QK_STRIDE, out += values->width)
        for (size_t i = 0; i < values->width; i++)
            for (size_t position = 0; position < values->length; position++)
                out[i] = fmaf(weights[position], element(values, position, i), out[i]);
}

const lk_attention_kernels lk_attention_scalar = {to_f16, dot_keys, exponentiate, sum_values};
