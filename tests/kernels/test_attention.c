/* The ops on the cache, through the back end's interface: against float64, and for bits that depend
 * on nothing but the sequence. */
#include "backend/arena.h"
#include "base/memory.h"
#include "support/check.h"
#include "support/random.h"

#define EPSILON 1e-6f
#define REACH 20

/* Row 0 ends in a span. Row 1 is a prompt. Each other row continues a part of row 0 by one step:
 * every second one nearly all of it, so that it reads what row 0 writes in the same run. */
#define SPAN 70
#define PROMPT 37
#define STEPS 21
#define ROWS (2 + STEPS)
#define INPUTS (SPAN + PROMPT + STEPS)

enum {
    NORMS = 1,
    ROTATIONS = 2,
    BIAS = 4,
    LENGTHS = 8,  /* a query also sees the later positions */
    UNSCALED = 16 /* scores reach the hundreds, and values are of many magnitudes */
};

typedef struct shape {
    size_t head_size, kv_heads, group;
    size_t context; /* row 0's positions before its span */
    unsigned flags;
} shape;

/* Tokens are the context, then the inputs. */
typedef struct problem {
    shape shape;
    lk_type type;
    size_t query_heads, token_floats, tokens, out_floats, longest;
    float scale;
    float *heads, *norms, *rope_table, *bias;
    lk_cursor *cursors;
    uint32_t lengths[ROWS];
} problem;

static float *random_floats(uint64_t *state, size_t count, float mean, float spread)
{
    float *x = must_alloc(count, sizeof *x);
    for (size_t i = 0; i < count; i++)
        x[i] = mean + spread * (float)(2 * random_uniform(state) - 1);
    return x;
}

static void place_tokens(problem *p, uint64_t *state)
{
    lk_cursor *at = p->cursors = must_alloc(p->tokens, sizeof *at);
    for (uint32_t i = 0; i < p->longest; i++)
        *at++ = (lk_cursor){0, i};
    for (uint32_t i = 0; i < PROMPT; i++)
        *at++ = (lk_cursor){1, i};
    for (uint32_t row = 2; row < ROWS; row++) {
        const size_t dropped = random_below(state, row % 2 ? p->longest : 4);
        *at++ = (lk_cursor){row, (uint32_t)(p->longest - 1 - dropped)};
    }
    for (size_t i = 0; i < p->tokens; i++)
        p->lengths[p->cursors[i].row] = p->cursors[i].position + 1;
}

static problem random_problem(uint64_t *state, shape s, lk_type type)
{
    const size_t size = s.head_size, half = size / 2;
    problem p = {s, type, .query_heads = s.kv_heads * s.group, .tokens = s.context + INPUTS};
    p.token_floats = (p.query_heads + 2 * s.kv_heads) * size;
    p.out_floats = p.query_heads * size;
    p.longest = s.context + SPAN;
    p.scale = s.flags & UNSCALED ? 1 : 1 / sqrtf((float)size);
    p.heads = random_floats(state, p.tokens * p.token_floats, 0, 3);
    p.norms = random_floats(state, 2 * size, 1.5f, 0.5f);
    p.bias = random_floats(state, p.query_heads * (2 * REACH + 1), 0, 4);
    p.rope_table = must_alloc(p.longest * size, sizeof(float));
    for (size_t i = 0; i < p.longest * half; i++) {
        const double angle = 7 * random_uniform(state);
        p.rope_table[i / half * size + i % half] = (float)cos(angle);
        p.rope_table[i / half * size + half + i % half] = (float)sin(angle);
    }
    for (size_t token = 1; s.flags & UNSCALED && token <= p.tokens; token++) {
        const float gain = ldexpf(1, (int)random_below(state, 20) - 6);
        for (size_t i = 1; i <= s.kv_heads * size; i++)
            p.heads[token * p.token_floats - i] *= gain;
    }
    place_tokens(&p, state);
    return p;
}

static void free_problem(const problem *p)
{
    free(p->heads);
    free(p->norms);
    free(p->rope_table);
    free(p->bias);
    free(p->cursors);
}

static size_t token_at(const problem *p, size_t row, size_t position)
{
    if (row == 1)
        return p->longest + position;
    return row && position + 1 == p->lengths[row] ? p->longest + PROMPT + row - 2 : position;
}

/* ---- The reference ---- */

static void place_head(const problem *p, const float *weight, size_t position, double *x)
{
    const size_t size = p->shape.head_size, half = size / 2;
    double squares = 0;
    for (size_t i = 0; i < size; i++)
        squares += x[i] * x[i];
    for (size_t i = 0; p->shape.flags & NORMS && i < size; i++)
        x[i] *= weight[i] / sqrt(squares / (double)size + EPSILON);
    const float *turns = p->rope_table + position * size;
    for (size_t i = 0; p->shape.flags & ROTATIONS && i < half; i++) {
        const double a = x[i], b = x[half + i];
        x[i] = a * turns[i] - b * turns[half + i];
        x[half + i] = b * turns[i] + a * turns[half + i];
    }
}

static double *exact_heads(const problem *p)
{
    const size_t size = p->shape.head_size;
    double *heads = must_alloc(p->tokens * p->token_floats, sizeof *heads);
    for (size_t i = 0; i < p->tokens * p->token_floats; i++)
        heads[i] = p->heads[i];
    for (size_t token = 0; token < p->tokens; token++)
        for (size_t h = 0; h < p->query_heads + p->shape.kv_heads; h++)
            place_head(p, p->norms + (h < p->query_heads ? 0 : size), p->cursors[token].position,
                       heads + token * p->token_floats + h * size);
    return heads;
}

/* Rounding moves a score by a few units of the root of its terms' squares, and so its weight by
 * that share. In f16 a weight may also be lost below 2^-25. `scores` is room. */
static void check_query(const problem *p, const double *heads, size_t token, size_t head,
                        const float *got, double *scores)
{
    const shape *s = &p->shape;
    const lk_cursor at = p->cursors[token];
    const size_t size = s->head_size, key_start = (p->query_heads + head / s->group) * size;
    const size_t length = s->flags & LENGTHS ? p->lengths[at.row] : at.position + 1;
    const double unit = p->type == LK_TYPE_F16 ? 0x1p-11 : 0x1p-20;
    const double lost = p->type == LK_TYPE_F16 ? 0x1p-25 : 0;
    const double *query = heads + token * p->token_floats + head * size;
    double top = -INFINITY, spread = 0, total = 0;
    for (size_t j = 0; j < length; j++) {
        const double *key = heads + token_at(p, at.row, j) * p->token_floats + key_start;
        double sum = 0, squares = 0;
        for (size_t i = 0; i < size; i++) {
            sum += query[i] * key[i];
            squares += query[i] * key[i] * query[i] * key[i];
        }
        scores[j] = sum * p->scale;
        if (s->flags & BIAS)
            scores[j] += p->bias[head * (2 * REACH + 1) + lk_relative_index(j, at.position, REACH)];
        top = fmax(top, scores[j]);
        spread = fmax(spread, sqrt(squares) * p->scale);
    }

    double want[LK_MAX_HEAD_SIZE] = {0}, bound[LK_MAX_HEAD_SIZE] = {0};
    for (size_t j = 0; j < length; j++) {
        const double *value =
            heads + token_at(p, at.row, j) * p->token_floats + key_start + s->kv_heads * size;
        const double weight = exp(scores[j] - top), error = weight * unit * (2 + 3 * spread) + lost;
        total += weight;
        for (size_t i = 0; i < size; i++) {
            want[i] += weight * value[i];
            bound[i] += error * (fabs(value[i]) + 0x1p-14);
        }
    }
    for (size_t i = 0; i < size; i++)
        if (!(fabs(got[i] - want[i] / total) <= bound[i] / total))
            FAIL("head size %zu, row %u, position %u, head %zu, component %zu: got %.9g, want %.9g "
                 "within %.3g",
                 size, at.row, at.position, head, i, got[i], want[i] / total, bound[i] / total);
}

static void check_results(const problem *p, const float *out)
{
    double *heads = exact_heads(p), *scores = must_alloc(p->longest, sizeof *scores);
    for (size_t i = 0; i < INPUTS * p->query_heads; i++)
        check_query(p, heads, p->shape.context + i / p->query_heads, i % p->query_heads,
                    out + i * p->shape.head_size, scores);
    free(scores);
    free(heads);
}

/* ---- The device ---- */

static lk_memory floats_if(lk_arena *arena, unsigned wanted, size_t count, const float *data)
{
    return wanted ? lk_arena_memory(arena, count, sizeof *data, data) : (lk_memory){0};
}

/* Tokens get their slots in a random order. */
static lk_slot_table make_table(lk_arena *arena, const problem *p, uint64_t *state, size_t spare)
{
    const size_t stride = p->longest + spare;
    uint32_t *order = must_alloc(p->tokens + spare, sizeof *order);
    uint32_t *slots = must_alloc(ROWS * stride, sizeof *slots);
    for (uint32_t i = 0; i < p->tokens + spare; i++) {
        const size_t other = random_below(state, i + 1);
        order[i] = order[other];
        order[other] = i;
    }
    for (size_t row = 0; row < ROWS; row++)
        for (size_t i = 0; i < p->lengths[row]; i++)
            slots[row * stride + i] = order[token_at(p, row, i)];
    const lk_slot_table table = {lk_arena_memory(arena, ROWS * stride, sizeof *slots, slots),
                                 stride};
    free(slots);
    free(order);
    return table;
}

static lk_rope_kv_op make_store(lk_arena *arena, const problem *p, uint64_t *state, size_t spare)
{
    const shape *s = &p->shape;
    lk_cache cache = {.type = p->type, s->kv_heads, s->head_size, p->tokens + spare};
    cache.keys = lk_arena_memory(arena, 1, lk_cache_size(&cache), NULL);
    cache.values = lk_arena_memory(arena, 1, lk_cache_size(&cache), NULL);
    return (lk_rope_kv_op){
        .heads = lk_arena_memory(arena, p->tokens * p->token_floats, sizeof(float), NULL),
        .query_heads = p->query_heads,
        .cache = cache,
        .table = make_table(arena, p, state, spare),
        .cursors = lk_arena_memory(arena, p->tokens, sizeof(lk_cursor), NULL),
        .query_norm = floats_if(arena, s->flags & NORMS, s->head_size, p->norms),
        .key_norm = floats_if(arena, s->flags & NORMS, s->head_size, p->norms + s->head_size),
        .epsilon = EPSILON,
        .rope_table =
            floats_if(arena, s->flags & ROTATIONS, p->longest * s->head_size, p->rope_table)};
}

static lk_attend_op make_attend(lk_arena *arena, const problem *p, const lk_rope_kv_op *store)
{
    const unsigned flags = p->shape.flags;
    return (lk_attend_op){
        .queries = store->heads,
        .stride = p->token_floats,
        .query_heads = p->query_heads,
        .cache = store->cache,
        .table = store->table,
        .cursors = store->cursors,
        .lengths = flags & LENGTHS ? lk_arena_memory(arena, ROWS, sizeof(uint32_t), p->lengths)
                                   : (lk_memory){0},
        .bias = floats_if(arena, flags & BIAS, p->query_heads * (2 * REACH + 1), p->bias),
        .reach = REACH,
        .scale = p->scale,
        .out = lk_arena_memory(arena, INPUTS * p->out_floats, sizeof(float), NULL)};
}

/* How the inputs are run: so many at once, in a cache and a table that have `spare` places. */
typedef struct split {
    size_t at_once, spare;
    int shuffles; /* the inputs of a run */
    int chains;   /* each op has a plan of its own */
} split;

static void write_input(lk_device *device, const problem *p, const lk_rope_kv_op *store,
                        size_t input, size_t token, size_t count)
{
    const size_t size = p->token_floats * sizeof(float);
    expect_ok(lk_write_at(device, store->heads, input * size, p->heads + token * p->token_floats,
                          count * size));
    expect_ok(lk_write_at(device, store->cursors, input * sizeof(lk_cursor), p->cursors + token,
                          count * sizeof(lk_cursor)));
}

/* The prompt comes first, so that the steps follow the span at once. */
static void order_inputs(uint64_t *state, split how, size_t *order)
{
    for (size_t i = 0; i < INPUTS; i++) {
        const size_t other = how.shuffles ? i - random_below(state, i % how.at_once + 1) : i;
        order[i] = order[other];
        order[other] = i < PROMPT + SPAN ? (i + SPAN) % (PROMPT + SPAN) : i;
    }
}

static float *run(lk_device *device, const problem *p, uint64_t *state, split how)
{
    lk_arena arena = {.device = device};
    const lk_rope_kv_op store = make_store(&arena, p, state, how.spare);
    const lk_op ops[] = {{LK_OP_ROPE_KV, .rope_kv = store},
                         {LK_OP_ATTEND, .attend = make_attend(&arena, p, &store)}};
    lk_plan *fill = lk_arena_plan(&arena, ops, 1, p->tokens);
    lk_plan *attend = lk_arena_plan(&arena, ops + how.chains, how.chains ? 1 : 2, how.at_once);
    expect_ok(arena.status);

    const size_t known = p->shape.flags & LENGTHS ? p->tokens : p->shape.context;
    if (known) {
        write_input(device, p, &store, 0, 0, known);
        expect_ok(lk_run(device, fill, known));
    }
    size_t order[INPUTS] = {0};
    order_inputs(state, how, order);
    const size_t size = p->out_floats * sizeof(float);
    float *out = must_alloc(INPUTS, size), *got = must_alloc(how.at_once, size);
    for (size_t first = 0; first < INPUTS; first += how.at_once) {
        const size_t count = lk_min(how.at_once, INPUTS - first);
        const lk_plan_run chain[] = {{fill, count}, {attend, count}};
        for (size_t i = 0; i < count; i++)
            write_input(device, p, &store, i, p->shape.context + order[first + i], 1);
        expect_ok(how.chains ? device->backend->plans_run(device, chain, LK_COUNT(chain))
                             : lk_run(device, attend, count));
        expect_ok(lk_read(device, ops[1].attend.out, got, count * size));
        for (size_t i = 0; i < count; i++)
            memcpy(out + order[first + i] * p->out_floats, got + i * p->out_floats, size);
    }
    lk_arena_clear(&arena);
    free(got);
    return out;
}

static void check_shapes(lk_device *device, const shape *shapes, size_t count)
{
    static const split splits[] = {
        {1, 0, 0, 0}, {10, 1, 1, 1}, {3, 2500, 0, 1}, {31, 300, 1, 0}, {65, 64, 1, 0}};
    const size_t split_count = is_small_run() ? 2 : LK_COUNT(splits);
    uint64_t state = 1;
    for (size_t i = 0; i < 2 * count; i++) {
        const problem p = random_problem(&state, shapes[i / 2], i % 2 ? LK_TYPE_F16 : LK_TYPE_F32);
        float *whole = run(device, &p, &state, (split){.at_once = INPUTS});
        check_results(&p, whole);
        for (size_t j = 0; j < split_count; j++) {
            float *parts = run(device, &p, &state, splits[j]);
            if (memcmp(parts, whole, INPUTS * p.out_floats * sizeof *whole) != 0)
                FAIL("shape %zu, %s: the bits differ with %zu inputs at once", i / 2,
                     i % 2 ? "f16" : "f32", splits[j].at_once);
            free(parts);
        }
        free(whole);
        free_problem(&p);
    }
}

#define CHECK_SHAPES(device, ...)                       \
    do {                                                \
        const shape shapes[] = {__VA_ARGS__};           \
        check_shapes(device, shapes, LK_COUNT(shapes)); \
    } while (0)

/* Enough for a GPU to spread a row over several blocks, and then to take its widest blocks. */
static void takes_a_few_tiles(void **device)
{
    CHECK_SHAPES(*device, {64, 1, 2, 130, ROTATIONS}, {16, 1, 34, 0, ROTATIONS});
}

static void takes_any_head_size(void **device)
{
    CHECK_SHAPES(*device, {2, 1, 1, 0, ROTATIONS}, {7, 2, 1, 30, NORMS}, {64, 3, 3, 100, ROTATIONS},
                 {80, 1, 2, 250, NORMS | ROTATIONS}, {100, 1, 2, 70, NORMS | ROTATIONS},
                 {128, 9, 4, 30, ROTATIONS}, {200, 1, 2, 130, NORMS | ROTATIONS},
                 {LK_MAX_HEAD_SIZE, 1, 1, 150, ROTATIONS});
}

static void takes_any_group(void **device)
{
    CHECK_SHAPES(*device, {16, 140, 1, 10, 0}, {96, 2, 7, 100, ROTATIONS}, {32, 1, 16, 200, BIAS},
                 {24, 2, 19, 70, NORMS | BIAS}, {72, 1, 71, 5, ROTATIONS});
}

static void takes_long_rows(void **device)
{
    CHECK_SHAPES(*device, {128, 1, 4, 990, NORMS | ROTATIONS}, {48, 1, 2, 4200, ROTATIONS},
                 {272, 1, 1, 2030, 0}, {24, 1, 34, 1030, BIAS});
}

static void takes_bias_lengths_and_large_scores(void **device)
{
    CHECK_SHAPES(*device, {64, 2, 1, 100, BIAS | UNSCALED}, {128, 1, 3, 40, UNSCALED},
                 {64, 3, 1, 1100, BIAS | LENGTHS | UNSCALED}, {40, 2, 2, 60, LENGTHS});
}

/* ---- Slots ---- */

#define TABLE_ROWS 70
#define TABLE_STRIDE 450

/* Each four inputs are the beams of a search, and the rows are in another order. */
static void reorder_moves_all_rows_at_once(void **device)
{
    static uint32_t before[TABLE_ROWS][TABLE_STRIDE], want[TABLE_ROWS][TABLE_STRIDE],
        got[TABLE_ROWS][TABLE_STRIDE];
    uint64_t state = 3;
    for (uint32_t count = 4; count <= TABLE_ROWS; count *= 4) {
        for (size_t i = 0; i < (size_t)TABLE_ROWS * TABLE_STRIDE; i++)
            before[i / TABLE_STRIDE][i % TABLE_STRIDE] = (uint32_t)random_bits(&state);
        memcpy(want, before, sizeof want);
        lk_cursor cursors[TABLE_ROWS];
        uint32_t parents[TABLE_ROWS];
        for (uint32_t i = 0; i < count; i++) {
            cursors[i].row = (3 * i + 2) % TABLE_ROWS;
            cursors[i].position =
                i % 4 ? cursors[i - 1].position : (uint32_t)random_below(&state, TABLE_STRIDE + 1);
        }
        for (uint32_t i = 0; i < count; i++) {
            parents[i] = i - i % 4 + (uint32_t)random_below(&state, 4);
            memcpy(want[cursors[i].row], before[cursors[parents[i]].row],
                   cursors[i].position * sizeof(uint32_t));
        }
        lk_arena arena = {.device = *device};
        const lk_slot_table table = {lk_arena_memory(&arena, 1, sizeof before, before),
                                     TABLE_STRIDE};
        const lk_op op = {LK_OP_REORDER,
                          .reorder = {lk_arena_memory(&arena, count, sizeof *cursors, cursors),
                                      lk_arena_memory(&arena, count, sizeof *parents, parents),
                                      table}};
        lk_plan *plan = lk_arena_plan(&arena, &op, 1, count);
        expect_ok(arena.status);
        expect_ok(lk_run(*device, plan, count));
        expect_ok(lk_read(*device, table.slots, got, sizeof got));
        assert_memory_equal(got, want, sizeof got);
        lk_arena_clear(&arena);
    }
}

/* An argument is a pattern for the tests to run. */
int main(int argc, char **argv)
{
    lk_device *device = open_tested(NULL, 2);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_prestate(takes_a_few_tiles, device),
        cmocka_unit_test_prestate(takes_any_head_size, device),
        cmocka_unit_test_prestate(takes_any_group, device),
        cmocka_unit_test_prestate(takes_long_rows, device),
        cmocka_unit_test_prestate(takes_bias_lengths_and_large_scores, device),
        cmocka_unit_test_prestate(reorder_moves_all_rows_at_once, device),
    };
    if (argc > 1 || is_small_run())
        cmocka_set_test_filter(argc > 1 ? argv[1] : "takes_a_few_tiles");
    const int failed = cmocka_run_group_tests(tests, NULL, NULL);
    lk_device_close(device);
    return failed;
}
