#include "inputs.h"

#include <float.h>
#include <math.h>
#include <string.h>

static size_t element_size(const lk_logits *logits)
{
    return logits->type == LK_TYPE_F32 ? 4 : 2;
}

static size_t row_width(const lk_logits *logits)
{
    return logits->ids ? logits->candidates : logits->vocab;
}

static size_t random_vocab(uint64_t *random)
{
    if (one_in(random, 400))
        return LK_MAX_VOCAB - (one_in(random, 2) ? 0 : random_below(random, 400000));
    if (one_in(random, 4)) /* around a power of two */
        return ((size_t)2 << random_below(random, 11)) + random_below(random, 3) - 1;
    return 1 + random_below(random, one_in(random, 30) ? 40000 : one_in(random, 2) ? 1500 : 70);
}

static float special_value(uint64_t *random)
{
    return PICK(random, NAN, -NAN, INFINITY, -INFINITY, -INFINITY, 0, -0.0F, FLT_MAX, -FLT_MAX,
                FLT_MIN, -FLT_MIN, 1e-40F, -1e-40F, -5e29F, -4.9999997e29F, -1e30F, 6e29F, 65504);
}

typedef enum shape { NORMAL, PEAKED, EQUAL, TIES, RISING, FALLING, COMB, BITS, SHAPES } shape;

static float shaped_value(uint64_t *random, shape kind, size_t i, size_t count)
{
    switch (kind) {
    case PEAKED:
        return one_in(random, 1 + count / 8) ? 6 + 4 * random_unit(random) : random_normal(random);
    case EQUAL:
        return 1;
    case TIES:
        return roundf(2 * random_normal(random));
    case RISING:
        return (float)i / (float)count;
    case FALLING:
        return -logf((float)i + 1);
    case COMB: /* the best tokens all fall into one SIMD lane */
        return random_unit(random) + (i % 64 == 5 ? 4.0F : 0);
    case BITS: {
        const uint32_t bits = (uint32_t)random_bits(random);
        float value;
        memcpy(&value, &bits, sizeof value);
        return value;
    }
    default:
        return random_normal(random);
    }
}

static void fill_values(uint64_t *random, float *values, size_t count)
{
    const shape kind = (shape)random_below(random, SHAPES);
    const float scale = one_in(random, 5) ? PICK(random, 1e-38F, 3e-38F, 1e-6F, 1e4F, 3e29F, 1e38F)
                                          : PICK(random, 0.1F, 1, 1, 2, 3, 12);
    const float offset = one_in(random, 5) ? PICK(random, -20, 20, -3e4F, 1e7F, -1e7F, -4e29F) : 0;
    for (size_t i = 0; i < count; i++)
        values[i] = shaped_value(random, kind, i, count) * scale + offset;
    if (one_in(random, 8)) {
        const float filler = PICK(random, -INFINITY, -INFINITY, -1e30F, NAN);
        const size_t spacing = 2 + random_below(random, count);
        for (size_t i = 0; i < count; i++)
            values[i] = one_in(random, spacing) ? values[i] : filler;
    }
    for (size_t n = one_in(random, 4) ? 1 + random_below(random, 5) : 0; n; n--) {
        const size_t place = one_in(random, 4) ? count - 1 : random_below(random, count);
        values[place] = special_value(random);
    }
}

/* Rounds towards zero; any nearby value would serve. */
static uint16_t to_half(float value, lk_type type)
{
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    if (type == LK_TYPE_BF16)
        return (uint16_t)(bits >> 16);
    const uint32_t sign = bits >> 16 & 0x8000;
    if (!(fabsf(value) < 65536))
        return (uint16_t)(sign | (isnan(value) ? 0x7C01 : 0x7C00));
    if (fabsf(value) < 0x1p-14F)
        return (uint16_t)(sign | (uint32_t)(fabsf(value) * 0x1p24F));
    return (uint16_t)(sign | (((bits & 0x7FFFFFFF) >> 13) - (112 << 10)));
}

/* Rows with gaps end at the last row's last element. The gaps hold NaN, to show if they
 * are read. */
static void *strided(size_t rows, size_t stride, size_t width, size_t size)
{
    const size_t count = (rows - 1) * stride + width;
    return memset(scratch(count, size), 0xFF, count * size);
}

static void add_data(uint64_t *random, lk_logits *logits, size_t stride)
{
    const size_t width = row_width(logits);
    void *data = strided(logits->rows, stride, width, element_size(logits));
    float *values = zeroed(width, sizeof *values);
    for (size_t row = 0; row < logits->rows; row++) {
        if (row == 0 || !one_in(random, 8))
            fill_values(random, values, width);
        if (logits->type == LK_TYPE_F32)
            memcpy((float *)data + row * stride, values, width * sizeof *values);
        else
            for (size_t i = 0; i < width; i++)
                ((uint16_t *)data)[row * stride + i] = to_half(values[i], logits->type);
    }
    free(values);
    logits->data = data;
}

static void add_ids(uint64_t *random, lk_logits *logits, size_t stride)
{
    int32_t *ids = strided(logits->rows, stride, logits->candidates, sizeof *ids);
    int32_t *unused = zeroed(logits->vocab, sizeof *unused);
    for (size_t i = 0; i < logits->vocab; i++)
        unused[i] = (int32_t)i;
    const int32_t outside[] = {-1, -1, (int32_t)logits->vocab, INT32_MAX, INT32_MIN};
    for (size_t row = 0; row < logits->rows; row++) {
        for (size_t i = 0, left = logits->vocab; i < logits->candidates; i++) {
            int32_t *id = &ids[row * stride + i];
            if (!left || one_in(random, 12)) {
                *id = outside[random_below(random, COUNT(outside))];
                continue;
            }
            const size_t pick = random_below(random, left--);
            *id = unused[pick];
            unused[pick] = unused[left];
            unused[left] = *id;
        }
    }
    free(unused);
    logits->ids = ids;
}

static void add_bias(uint64_t *random, lk_logits *logits)
{
    logits->bias_stride = one_in(random, 2) ? 0 : logits->vocab + random_below(random, 3);
    float *bias = strided(logits->rows, logits->bias_stride, logits->vocab, sizeof *bias);
    for (size_t row = 0; row < (logits->bias_stride ? logits->rows : 1); row++)
        fill_values(random, bias + row * logits->bias_stride, logits->vocab);
    logits->bias = bias;
}

void add_masks(uint64_t *random, lk_logits *logits)
{
    const size_t words = LK_MASK_WORDS(logits->vocab);
    logits->mask_stride = one_in(random, 3) ? 0 : words + random_below(random, 3);
    uint32_t *masks = strided(logits->rows, logits->mask_stride, words, sizeof *masks);
    for (size_t row = 0; row < (logits->mask_stride ? logits->rows : 1); row++) {
        const size_t spacing = 1 + random_below(random, one_in(random, 2) ? 4 : 32 * words);
        const uint32_t flip = one_in(random, 2) ? UINT32_MAX : 0;
        for (size_t i = 0; i < words; i++) {
            uint32_t word = 0;
            for (unsigned bit = 0; bit < 32; bit++)
                word |= (uint32_t)one_in(random, spacing) << bit;
            masks[row * logits->mask_stride + i] = word ^ flip;
        }
    }
    logits->masks = masks;
    logits->mask_mode = (lk_mask_mode)random_below(random, 3);
    if (one_in(random, 2)) {
        lk_mask_mode *modes = scratch(logits->rows, sizeof *modes);
        for (size_t row = 0; row < logits->rows; row++)
            modes[row] = (lk_mask_mode)random_below(random, 3);
        logits->mask_modes = modes;
    }
}

lk_type random_type(uint64_t *random)
{
    static const lk_type types[] = {LK_TYPE_F32, LK_TYPE_F32, LK_TYPE_F16, LK_TYPE_BF16};
    return types[random_below(random, COUNT(types))];
}

lk_logits sized_logits(uint64_t *random, lk_type type, size_t rows, size_t vocab)
{
    lk_logits logits = LK_LOGITS_INIT;
    logits.type = type;
    logits.vocab = vocab;
    logits.rows = rows;
    if (one_in(random, 6))
        logits.candidates = 1 + random_below(random, one_in(random, 2) ? logits.vocab : 50);
    const size_t width = logits.candidates ? logits.candidates : logits.vocab;
    logits.stride = one_in(random, 2) ? 0 : width + random_below(random, 20);
    const size_t stride = logits.stride ? logits.stride : width;
    if (logits.candidates)
        add_ids(random, &logits, stride);
    add_data(random, &logits, stride);
    if (one_in(random, 4))
        add_bias(random, &logits);
    if (one_in(random, 3))
        add_masks(random, &logits);
    return logits;
}

lk_logits random_logits(uint64_t *random, size_t max_rows)
{
    const lk_type type = random_type(random);
    const size_t vocab = random_vocab(random);
    const size_t most = vocab > 40000 ? 1 : vocab > 4000 && max_rows > 2 ? 2 : max_rows;
    const size_t rows = 1 + random_below(random, most);
    return sized_logits(random, type, rows, vocab);
}

static const void *gather(const void *rows, size_t stride, size_t width, size_t size,
                          const size_t *order, size_t count)
{
    if (!rows)
        return NULL;
    char *out = scratch(count * width, size);
    for (size_t i = 0; i < count; i++)
        memcpy(out + i * width * size, (const char *)rows + order[i] * stride * size, width * size);
    return out;
}

lk_logits gather_rows(const lk_logits *logits, const size_t *order, size_t count)
{
    const size_t width = row_width(logits);
    const size_t stride = logits->stride ? logits->stride : width;
    lk_logits out = *logits;
    out.rows = count;
    out.stride = 0;
    out.bias_stride = logits->vocab;
    out.mask_stride = LK_MASK_WORDS(logits->vocab);
    out.data = gather(logits->data, stride, width, element_size(logits), order, count);
    out.ids = gather(logits->ids, stride, width, sizeof(int32_t), order, count);
    out.bias = gather(logits->bias, logits->bias_stride, out.vocab, sizeof(float), order, count);
    out.masks =
        gather(logits->masks, logits->mask_stride, out.mask_stride, sizeof(uint32_t), order, count);
    out.mask_modes = gather(logits->mask_modes, 1, 1, sizeof(lk_mask_mode), order, count);
    return out;
}

lk_logits single_row(const float *values, size_t vocab)
{
    lk_logits logits = LK_LOGITS_INIT;
    logits.data = values;
    logits.vocab = vocab;
    return logits;
}
