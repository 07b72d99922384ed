/* The ops that read matrices, as a model's plan has them: against float64, and among counts. */
#include "backend/arena.h"
#include "base/memory.h"
#include "kernels/exact.h"
#include "support/check.h"
#include "support/weights.h"

enum { INPUTS = 259 }; /* more than a prompt's chunk, and no multiple of anything */

typedef struct layer {
    size_t columns;
    size_t rows[LK_MATMUL_MATRICES]; /* 0 for none */
    lk_type types[LK_MATMUL_MATRICES];
    int gated, any_scale;
} layer;

/* Stacks whose parts end inside a tile, and rows of fewer blocks than threads share and of more. */
static const layer layers[] = {
    {2500, {37, 16, 21}, {LK_TYPE_Q4_K, LK_TYPE_Q5_K, LK_TYPE_Q6_K}, .gated = 0},
    {77, {1, 50, 130}, {LK_TYPE_Q4_0, LK_TYPE_Q5_0, LK_TYPE_Q8_0}, .gated = 0},
    {2049, {20, 33}, {LK_TYPE_F16, LK_TYPE_BF16}, .gated = 0},
    {600, {9, 40}, {LK_TYPE_Q4_K, LK_TYPE_F32}, .gated = 0},
    {4500, {45}, {LK_TYPE_Q6_K}, .gated = 0},
    {300, {9001}, {LK_TYPE_Q4_K}, .gated = 0},
    {2100, {1100, 70, 90}, {LK_TYPE_Q8_0, LK_TYPE_F16, LK_TYPE_Q6_K}, .gated = 0},
    {700, {2203, 2203}, {LK_TYPE_Q4_K, LK_TYPE_Q5_0}, .gated = 1},
    {4200, {4000, 90}, {LK_TYPE_Q4_K, LK_TYPE_Q6_K}, .gated = 0},
    {4400, {120, 120}, {LK_TYPE_Q5_K, LK_TYPE_Q4_K}, .gated = 1},
    {256, {1000, 1000}, {LK_TYPE_Q4_K, LK_TYPE_Q6_K}, .gated = 1},
    {513, {500}, {LK_TYPE_Q5_K}, .gated = 1},
};

/* The least that take a GPU through its kernel for many inputs. The second has the weights that
 * need most shared memory, and enough blocks in a row to fill it again, and to share out the row.
 * The outputs of the third are not aligned. */
static const layer small_layers[] = {
    {256, {6500}, {LK_TYPE_Q4_K}, .gated = 0},
    {2304, {192, 192}, {LK_TYPE_F16, LK_TYPE_Q6_K}, .gated = 1},
    {77, {51, 130}, {LK_TYPE_BF16, LK_TYPE_Q8_0}, .gated = 0},
};

/* Gives a row's blocks scales of one magnitude, from subnormal to the largest of f16. A quarter are
 * 0. */
static void vary_scales(uint64_t *state, lk_type type, uint8_t *row, size_t size)
{
    const float magnitude = ldexpf(65504, -(int)random_below(state, 40));
    const size_t scales = type == LK_TYPE_Q4_K || type == LK_TYPE_Q5_K ? 2 : 1;
    for (uint8_t *block = row; block < row + size; block += lk_type_find(type)->block_size)
        for (size_t i = 0; i < scales; i++)
            put_float(LK_TYPE_F16, block, type == LK_TYPE_Q6_K ? 104 : i,
                      magnitude * (float)random_below(state, 4) / 3);
}

/* Makes a matrix of random weights, and puts their values in values[rows][columns]. */
static lk_matrix *random_matrix(lk_arena *arena, uint64_t *state, lk_type type, size_t rows,
                                size_t columns, int any_scale, float *values)
{
    const size_t row_size = lk_row_size(type, columns);
    uint8_t *bytes = must_alloc(rows, row_size);
    random_weights(state, type, 0, bytes, rows * row_size);
    for (size_t row = 0; row < rows && any_scale; row++)
        vary_scales(state, type, bytes + row * row_size, row_size);
    for (size_t row = 0; row < rows; row++)
        lk_dequantize(type, bytes + row * row_size, columns, values + row * columns);
    lk_matrix *matrix = lk_arena_matrix(arena, type, rows, columns);
    expect_ok(arena->status);
    expect_ok(arena->device->backend->matrix_write(arena->device, matrix, 0, rows, bytes));
    free(bytes);
    return matrix;
}

static float *random_floats(uint64_t *state, size_t count)
{
    float *values = must_alloc(count, sizeof *values);
    for (size_t i = 0; i < count; i++)
        values[i] = random_normal(state);
    return values;
}

/* A norm and the product that reads it. A plain product has a bias, and adds to `start`. */
typedef struct trial {
    const layer *layer;
    lk_precision precision;
    lk_arena arena;
    lk_plan *plan;
    lk_memory in, normed, out;
    size_t width;
    float *weights, *norm, *bias, *x, *start;
} trial;

static void build(trial *t, uint64_t *state)
{
    const layer *l = t->layer;
    const size_t rows = l->rows[0] + l->rows[1] + l->rows[2];
    const lk_matrix *m[LK_MATMUL_MATRICES] = {0};
    t->width = l->gated ? l->rows[0] : rows;
    t->weights = must_alloc(rows * l->columns, sizeof(float));
    for (size_t i = 0, first = 0; i < LK_MATMUL_MATRICES && l->rows[i]; first += l->rows[i++])
        m[i] = random_matrix(&t->arena, state, l->types[i], l->rows[i], l->columns, l->any_scale,
                             t->weights + first * l->columns);
    t->norm = random_floats(state, l->columns);
    t->bias = random_floats(state, t->width);
    t->x = random_floats(state, INPUTS * l->columns);
    t->start = random_floats(state, INPUTS * t->width);
    t->in = lk_arena_memory(&t->arena, INPUTS * l->columns, sizeof(float), NULL);
    t->normed = lk_arena_memory(&t->arena, INPUTS * l->columns, sizeof(float), NULL);
    t->out = lk_arena_memory(&t->arena, INPUTS * t->width, sizeof(float), NULL);
    const lk_memory norm = lk_arena_memory(&t->arena, l->columns, sizeof(float), t->norm);
    const lk_memory bias = lk_arena_memory(&t->arena, t->width, sizeof(float), t->bias);
    const lk_op ops[] = {
        {LK_OP_NORM, .norm = {t->in, norm, t->normed, l->columns, 1e-5f, 2}},
        l->gated
            ? (lk_op){LK_OP_GATED, .gated = {m[0], m[1], t->normed, t->out, LK_ACTIVATION_RELU, 1,
                                             0, t->precision}}
            : (lk_op){LK_OP_MATMUL,
                      .matmul = {{m[0], m[1], m[2]}, t->normed, t->out, bias, 1, t->precision}},
    };
    t->plan = lk_arena_plan(&t->arena, ops, LK_COUNT(ops), INPUTS);
    expect_ok(t->arena.status);
}

static void run_inputs(const trial *t, size_t first, size_t count, float *y)
{
    lk_device *device = t->arena.device;
    const size_t columns = t->layer->columns;
    expect_ok(lk_write(device, t->in, t->x + first * columns, count * columns * sizeof(float)));
    expect_ok(lk_write(device, t->out, t->start + first * t->width, count * t->width * sizeof *y));
    expect_ok(lk_run(device, t->plan, count));
    expect_ok(lk_read(device, t->out, y, count * t->width * sizeof *y));
}

static void check_input(const trial *t, size_t input, const float *normed, const float *y)
{
    const layer *l = t->layer;
    const float *x = t->x + input * l->columns;
    double squares = 0;
    for (size_t i = 0; i < l->columns; i++)
        squares += (double)x[i] * x[i];
    for (size_t i = 0; i < l->columns; i++) {
        const double want = x[i] / sqrt(squares / (double)l->columns + 1e-5) * t->norm[i] * 2;
        expect_near(normed[i], want, 2e-6 * fabs(want));
    }
    for (size_t row = 0; row < t->width; row++) {
        const float *w = t->weights + row * l->columns;
        const bounded sum = exact_dot(w, normed, l->columns, t->precision);
        if (l->gated) {
            const bounded up =
                l->rows[1] ? exact_dot(w + t->width * l->columns, normed, l->columns, t->precision)
                           : (bounded){1, 0};
            const double active = fmax(sum.value, 0);
            expect_near(y[row], active * up.value,
                        sum.bound * (fabs(up.value) + up.bound) + active * up.bound);
        } else {
            expect_near(y[row], sum.value + t->bias[row] + t->start[input * t->width + row],
                        sum.bound + 1e-6);
        }
    }
}

static void check_layer(lk_device *device, const layer *l, lk_precision precision)
{
    static const size_t counts[] = {1, 2, 9, 3, 8, 17, 32, 64, 65, 256};
    uint64_t state = l->columns;
    trial t = {l, precision, .arena.device = device};
    build(&t, &state);
    float *all = must_alloc(INPUTS * t.width, sizeof *all);
    float *some = must_alloc(INPUTS * t.width, sizeof *some);
    float *normed = must_alloc(INPUTS * l->columns, sizeof *normed);
    run_inputs(&t, 0, INPUTS, all);
    expect_ok(lk_read(device, t.normed, normed, INPUTS * l->columns * sizeof *normed));
    for (size_t i = 0; i < INPUTS; i += 86)
        check_input(&t, i, normed + i * l->columns, all + i * t.width);
    for (size_t i = 0; i < (is_small_run() ? 3 : LK_COUNT(counts)); i++) {
        const size_t first = INPUTS - counts[i];
        run_inputs(&t, first, counts[i], some);
        if (memcmp((char *)some, all + first * t.width, counts[i] * t.width * sizeof *some) != 0)
            FAIL("%zu columns, precision %d: %zu inputs differ from the same among %d", l->columns,
                 (int)precision, counts[i], INPUTS);
    }
    lk_arena_clear(&t.arena);
    float *const owned[] = {all, some, normed, t.weights, t.norm, t.bias, t.x, t.start};
    for (size_t i = 0; i < LK_COUNT(owned); i++)
        free(owned[i]);
}

static void matmuls_are_right_and_the_same_at_every_count(void **unused)
{
    (void)unused;
    lk_device *device = open_tested(NULL, 2);
    for (size_t i = 0; i < LK_COUNT(small_layers); i++)
        check_layer(device, &small_layers[i], LK_PRECISION_FAST);
    for (size_t i = 0; i < LK_COUNT(layers) && !is_small_run(); i++) {
        check_layer(device, &layers[i], LK_PRECISION_F32);
        check_layer(device, &layers[i], LK_PRECISION_FAST);
    }
    lk_device_close(device);
}

/* Enough rows for a GPU's kernel for many inputs, which has code for each type. */
static void every_type_is_right_with_scales_of_any_magnitude(void **unused)
{
    (void)unused;
    lk_device *device = open_tested(NULL, 2);
    for (size_t i = 0; i < LK_COUNT(all_types); i++) {
        const layer l = {600,
                         {is_small_run() ? 16 : 500},
                         {all_types[i]},
                         .any_scale = !lk_type_is_float(all_types[i])};
        check_layer(device, &l, LK_PRECISION_FAST);
    }
    lk_device_close(device);
}

static void an_embedding_is_its_dequantised_row(void **unused)
{
    (void)unused;
    enum { ROWS = 43, COLUMNS = 4403 };
    uint64_t state = 1;
    lk_arena arena = {.device = open_tested(NULL, 1)};
    float *want = must_alloc(ROWS * COLUMNS, sizeof *want);
    float *got = must_alloc(ROWS * COLUMNS, sizeof *got);
    int32_t tokens[ROWS];
    for (int32_t i = 0; i < ROWS; i++)
        tokens[i] = ROWS - 1 - i;
    for (size_t type = 0; type < LK_COUNT(all_types); type++) {
        lk_op op = {.kind = LK_OP_EMBED};
        op.embed.matrix = random_matrix(&arena, &state, all_types[type], ROWS, COLUMNS, 0, want);
        op.embed.tokens = lk_arena_memory(&arena, ROWS, sizeof *tokens, tokens);
        op.embed.out = lk_arena_memory(&arena, ROWS * COLUMNS, sizeof *got, NULL);
        lk_plan *plan = lk_arena_plan(&arena, &op, 1, ROWS);
        expect_ok(arena.status);
        expect_ok(lk_run(arena.device, plan, ROWS));
        expect_ok(lk_read(arena.device, op.embed.out, got, sizeof *got * ROWS * COLUMNS));
        for (size_t i = 0; i < (size_t)ROWS * COLUMNS; i++)
            expect_near(got[i], want[(size_t)tokens[i / COLUMNS] * COLUMNS + i % COLUMNS], 0);
        lk_arena_clear(&arena);
    }
    free(want);
    free(got);
    lk_device_close(arena.device);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(matmuls_are_right_and_the_same_at_every_count),
        cmocka_unit_test(every_type_is_right_with_scales_of_any_magnitude),
        cmocka_unit_test(an_embedding_is_its_dequantised_row),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
