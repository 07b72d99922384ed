#include "harness.h"

void check_quantize(run *r)
{
    const size_t groups = 1 + below(r, 40), stride = 1 + below(r, LK_TILE);
    float *values =
        floats(r, groups * LK_GROUP, ldexpf(1, (int)below(r, 250) - 130), below(r, 3) == 0);
    if (below(r, 4) == 0) /* halves, which round to even */
        for (size_t i = 0; i < LK_GROUP; i++)
            values[i] = i ? (float)below(r, 200) - 100.5f : 127;
    lk_i8_group *out = buffer(r, (groups - 1) * stride + 1, sizeof *out);
    r->kernels->matmul->quantize(values, groups, out, stride);
    for (size_t g = 0; g < groups; g++, out += g < groups ? stride : 0) {
        record_words(r, out->quants, sizeof out->quants);
        record_floats(r, (float[]){out->scale, out->sum}, 2);
        record_words(r, out->negated, sizeof out->negated);
    }
}

/* One strip in the level's own layout. */
static const void *random_strip(run *r, lk_type type, size_t rows, size_t columns, int extreme)
{
    const size_t size = rows * lk_row_size(type, columns);
    uint8_t *bytes = buffer(r, size, 1);
    random_weights(&r->random, type, extreme, bytes, size);

    const lk_backend *backend = r->device->backend;
    lk_matrix *matrix;
    if (backend->matrix_create(r->device, type, rows, columns, &matrix) != LK_OK ||
        backend->matrix_write(r->device, matrix, 0, rows, bytes) != LK_OK)
        abort();
    const lk_cpu_matrix *packed = (const lk_cpu_matrix *)matrix;
    void *strip = memcpy(buffer(r, packed->strip_size, 1), packed->strips, packed->strip_size);
    backend->matrix_destroy(r->device, matrix);
    return strip;
}

/* The extreme trials have the largest quants and inputs, where 16-bit sums would saturate. */
void check_matmul(run *r)
{
    const lk_type type = all_types[below(r, LK_COUNT(all_types))];
    const size_t columns = 1 + below(r, 600), count = 1 + below(r, below(r, 4) ? LK_TILE : 20);
    const size_t groups = lk_round_up(columns, 64) / LK_GROUP;
    const int extreme = below(r, 6) == 0;
    const void *strip = random_strip(r, type, 1 + below(r, LK_STRIP), columns, extreme);

    lk_f32_group *f32 = buffer(r, groups * count, sizeof *f32);
    lk_i8_group *i8 = buffer(r, groups * count, sizeof *i8);
    for (size_t input = 0; input < count; input++) {
        const size_t first = input / LK_TILE * LK_TILE, stride = lk_min(LK_TILE, count - first);
        lk_f32_group *own = f32 + first * groups + input - first;
        for (size_t i = 0; i < columns; i++)
            own[i / LK_GROUP * stride].values[i % LK_GROUP] =
                extreme ? (input % 2 ? 3.0f : -3.0f) : random_normal(&r->random);
    }
    for (size_t g = 0; g < groups * count; g++)
        r->kernels->matmul->quantize(f32[g].values, 1, &i8[g], 1);

    const lk_type_kernels *kernels = &r->kernels->matmul->types[type];
    float *out = buffer(r, count * LK_STRIP, sizeof *out);
    kernels->f32(strip, columns, f32, count, out);
    record_floats(r, out, count * LK_STRIP);
    if (kernels->i8) {
        kernels->i8(strip, columns, i8, count, out);
        record_floats(r, out, count * LK_STRIP);
    }
}

void check_row(run *r)
{
    const lk_type type = all_types[below(r, LK_COUNT(all_types))];
    const size_t columns = 1 + below(r, 600);
    const void *strip = random_strip(r, type, LK_STRIP, columns, 0);
    float *out = buffer(r, lk_round_up(columns, 64), sizeof *out);
    for (size_t row = 0; row < LK_STRIP; row++) {
        r->kernels->matmul->types[type].row(strip, columns, row, out);
        record_floats(r, out, columns);
    }
}

void check_activate(run *r)
{
    const size_t count = 16 * (1 + below(r, 16));
    lk_gated_op op = {.activation = (lk_activation)below(r, 3)};
    op.alpha = random_normal(&r->random);
    op.clamp = random_normal(&r->random);
    float *gate = floats(r, count, ldexpf(1, (int)below(r, 9)), 1);
    r->kernels->matmul->activate(&op, gate, below(r, 4) ? floats(r, count, 1, 1) : NULL, count);
    record_floats(r, gate, count);
}
