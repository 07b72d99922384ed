/* The scalar definition of the matmul kernels and the gated activation, on rows in GGUF layout. */
#include "backend/cpu/matmul/panel.h"
#include "backend/cpu/runtime/kernels.h"
#include "backend/cpu/simd/math_scalar.h"
#include "base/memory.h"

static void quantize(const float *values, size_t groups, lk_i8_group *out, size_t stride)
{
    for (; groups; groups--, values += LK_GROUP, out += stride) {
        uint32_t top_bits = 0; /* as integers, so that NaN is the largest */
        for (size_t i = 0; i < LK_GROUP; i++)
            top_bits = (uint32_t)lk_max(top_bits, lk_float_bits(fabsf(values[i])));
        const float top = lk_bits_float(top_bits);
        const int usable = top >= LK_I8_LEAST && top <= LK_I8_MOST;

        int sums[2] = {0, 0};
        for (size_t i = 0; i < LK_GROUP; i++) {
            out->quants[i] = (int8_t)(usable ? rintf(values[i] * (127 / top)) : 0);
            sums[i / 16] += out->quants[i];
        }
        out->scale = top / 127;
        out->sum = out->scale * (float)(sums[0] + sums[1]);
        out->negated[0] = -sums[0] - sums[1];
        out->negated[1] = -sums[0];
        out->negated[2] = -sums[1];
    }
}

/* Adds the group at column `first` of a row to sums[input * LK_STRIP]. */
static void add_f32(lk_type type, const char *row, size_t first, size_t columns,
                    const lk_f32_group *inputs, size_t count, float *sums)
{
    float weights[LK_GROUP];
    const size_t width = lk_min(LK_GROUP, columns - first);
    if (lk_type_is_float(type)) {
        lk_dequantize(type, row + first * lk_float_size(type), width, weights);
    } else {
        lk_group group;
        lk_group_decode(type, row, first / LK_GROUP, &group);
        for (size_t i = 0; i < width; i++)
            weights[i] = lk_group_value(&group, i);
    }
    for (size_t input = 0; input < count; input++, sums += LK_STRIP)
        for (size_t i = 0; i < width; i++)
            *sums = fmaf(weights[i], inputs[input].values[i], *sums);
}

static void add_i8(lk_type type, const char *row, size_t first, const lk_i8_group *inputs,
                   size_t count, float *sums)
{
    const size_t parts = type == LK_TYPE_Q6_K ? 2 : 1, width = LK_GROUP / parts;
    lk_group group;
    lk_group_decode(type, row, first / LK_GROUP, &group);
    for (const lk_i8_group *x = inputs; x < inputs + count; x++, sums += LK_STRIP) {
        for (size_t part = 0; part < parts; part++) {
            int dot = 0;
            for (size_t i = part * width; i < (part + 1) * width; i++)
                dot += (group.quants[i] - lk_zero_quant(type)) * x->quants[i];
            *sums = fmaf((float)dot, group.scale[part] * x->scale, *sums);
            if (!lk_zero_quant(type))
                *sums = fmaf(group.offset[part], x->sum, *sums);
        }
    }
}

static void matmul(lk_type type, int is_i8, const char *strip, size_t columns, const void *tiles,
                   size_t count, float *out)
{
    const size_t groups = lk_round_up(columns, LK_PAIR) / LK_GROUP;
    memset(out, 0, count * LK_STRIP * sizeof *out);
    for (size_t r = 0; r < LK_STRIP; r++, strip += lk_row_size(type, columns)) {
        for (size_t input = 0; input < count; input += LK_TILE) {
            const size_t stride = lk_min(LK_TILE, count - input);
            float *sums = out + input * LK_STRIP + r;
            for (size_t first = 0; first < columns; first += LK_GROUP) {
                const size_t at = input * groups + first / LK_GROUP * stride;
                if (is_i8)
                    add_i8(type, strip, first, (const lk_i8_group *)tiles + at, stride, sums);
                else
                    add_f32(type, strip, first, columns, (const lk_f32_group *)tiles + at, stride,
                            sums);
            }
        }
    }
}

static void read_row(lk_type type, const char *strip, size_t columns, size_t row, float *out)
{
    lk_dequantize(type, strip + row * lk_row_size(type, columns), columns, out);
}

static float activation(lk_activation kind, float g)
{
    if (kind == LK_ACTIVATION_RELU)
        return lk_greater(0, g);
    const float z = kind == LK_ACTIVATION_GELU ? g * fmaf(g * g, LK_GELU_B, LK_GELU_A) : g;
    return g / (1 + lk_exp(lk_lesser(LK_EXP_MOST, -z)));
}

static void activate(const lk_gated_op *op, float *gate, const float *up, size_t count)
{
    const float limit = op->clamp > 0 ? op->clamp : INFINITY;
    for (size_t i = 0; i < count; i++) {
        const float y = activation(op->activation, gate[i]) * (up ? up[i] : 1) * op->alpha;
        gate[i] = lk_lesser(limit, lk_greater(-limit, y));
    }
}

#define MATMUL lk_matmul_scalar
#define PANEL_ROWS 1
#include "backend/cpu/matmul/matmul_table.h"
