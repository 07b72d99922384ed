/* The embedding lookup and the matmuls. In a matmul the workers first pack the inputs into tiles,
 * then share out the strips of weight rows. A strip comes from memory once for many tiles. */
#include "backend/cpu/matmul/panel.h"
#include "backend/cpu/runtime/backend.h"
#include "base/memory.h"

#include <assert.h>

/* GEMM blocking: a strip meets a batch of inputs in a row, few enough to stay in the L2 cache. */
#define LEAST_BATCH 64
#define BATCH_BYTES ((size_t)384 << 10)

/* The inputs of one kernel call. Each panel reads them all again, so narrow panels take fewer. */
#define MOST_CALL_INPUTS ((size_t)2 * LK_STRIP)

static size_t call_inputs(const lk_job *job)
{
    return lk_round_up(2 * job->kernels->matmul->panel_rows, LK_TILE);
}

static const char *strip_of(const lk_matrix *matrix, size_t strip)
{
    const lk_cpu_matrix *cpu = (const lk_cpu_matrix *)matrix;
    return cpu->strips + strip * cpu->strip_size;
}

lk_needs lk_cpu_embed_needs(const lk_op *op, size_t max_inputs)
{
    (void)max_inputs;
    return (lk_needs){.own = lk_round_up(op->embed.matrix->columns, LK_PAIR) * sizeof(float)};
}

void lk_cpu_embed(const lk_op *op, const lk_job *job)
{
    const lk_matrix *matrix = op->embed.matrix;
    const int32_t *tokens = lk_address(op->embed.tokens);
    float *out = lk_address(op->embed.out);
    for (size_t i; lk_worker_take(job->worker, job->inputs, &i);) {
        const size_t token = (size_t)tokens[i];
        job->kernels->matmul->types[matrix->type].row(strip_of(matrix, token / LK_STRIP),
                                                      matrix->columns, token % LK_STRIP, job->own);
        memcpy(out + i * matrix->columns, job->own, matrix->columns * sizeof *out);
    }
}

/* What the plain and the gated matmul have in common. */
typedef struct matmul {
    const lk_matrix *matrices[LK_MATMUL_MATRICES];
    lk_precision precision;
    size_t columns, groups, batch;
    lk_f32_group *f32; /* the tiles; NULL if no matrix takes that form */
    lk_i8_group *i8;
} matmul;

static int takes_i8(const matmul *mm, const lk_matrix *matrix)
{
    return mm->precision != LK_PRECISION_F32 && !lk_type_is_float(matrix->type);
}

static matmul matmul_of(const lk_op *op)
{
    matmul mm = {0};
    if (op->kind == LK_OP_GATED) {
        mm.matrices[0] = op->gated.gate;
        mm.matrices[1] = op->gated.up;
        mm.precision = op->gated.precision;
    } else {
        memcpy(mm.matrices, op->matmul.matrices, sizeof mm.matrices);
        mm.precision = op->matmul.precision;
    }
    mm.columns = mm.matrices[0]->columns;
    mm.groups = lk_round_up(mm.columns, LK_PAIR) / LK_GROUP;
    return mm;
}

lk_needs lk_cpu_matmul_needs(const lk_op *op, size_t max_inputs)
{
    const size_t size = matmul_of(op).groups * (sizeof(lk_f32_group) + sizeof(lk_i8_group));
    return (lk_needs){.shared = lk_mul(size, max_inputs), .own = size};
}

static void pack_groups(const matmul *mm, const lk_job *job, const float *x, size_t groups,
                        size_t at, size_t stride)
{
    if (mm->i8)
        job->kernels->matmul->quantize(x, groups, mm->i8 + at, stride);
    for (size_t g = 0; mm->f32 && g < groups; g++)
        memcpy(&mm->f32[at + g * stride], x + g * LK_GROUP, sizeof *mm->f32);
}

/* Packs a range of pairs, which are numbered tile by tile. A tile interleaves its inputs, so
 * workers that split it by input would write to the same cache lines. */
static void pack_inputs(const matmul *mm, const lk_job *job, const float *in, lk_share pairs)
{
    const size_t tile_pairs = mm->groups / 2;
    for (size_t count; pairs.first < pairs.end; pairs.first += count) {
        const size_t first = pairs.first / tile_pairs * LK_TILE, pair = pairs.first % tile_pairs;
        const size_t stride = lk_min(LK_TILE, job->inputs - first);
        count = lk_min(pairs.end - pairs.first, tile_pairs - pair);
        const size_t whole = lk_min(count, mm->columns / LK_PAIR - pair);
        for (size_t i = 0; i < stride; i++) {
            const float *x = in + (first + i) * mm->columns + pair * LK_PAIR;
            const size_t at = first * mm->groups + 2 * pair * stride + i;
            pack_groups(mm, job, x, 2 * whole, at, stride);
            if (whole < count) {
                float tail[LK_PAIR] = {0};
                memcpy(tail, x + whole * LK_PAIR, mm->columns % LK_PAIR * sizeof *x);
                pack_groups(mm, job, tail, 2, at + 2 * whole * stride, stride);
            }
        }
    }
}

/* Workers that have batches of their own mostly read what they wrote themselves. */
static size_t batch_of(const matmul *mm, const lk_job *job)
{
    const size_t size = mm->groups * (mm->f32 ? sizeof *mm->f32 : sizeof *mm->i8);
    const size_t share = lk_div_up(job->inputs, lk_worker_count(job->worker));
    const size_t batches = lk_div_up(share * size, BATCH_BYTES);
    return lk_max(LEAST_BATCH, lk_round_up(lk_div_up(share, batches), LK_TILE));
}

/* In a GEMV each worker packs the one input for itself, which costs less than a barrier. */
static matmul prepare(const lk_op *op, const lk_job *job, const float *in)
{
    matmul mm = matmul_of(op);
    lk_f32_group *tiles = job->inputs == 1 ? job->own : job->shared;
    for (size_t m = 0; m < LK_MATMUL_MATRICES && mm.matrices[m]; m++) {
        if (takes_i8(&mm, mm.matrices[m]))
            mm.i8 = (lk_i8_group *)(tiles + job->inputs * mm.groups);
        else
            mm.f32 = tiles;
    }
    mm.batch = batch_of(&mm, job);
    const size_t pairs = lk_div_up(job->inputs, LK_TILE) * mm.groups / 2;
    if (job->inputs == 1) {
        pack_inputs(&mm, job, in, (lk_share){0, pairs});
        return mm;
    }
    pack_inputs(&mm, job, in, lk_worker_share(job->worker, pairs));
    lk_worker_sync(job->worker);
    return mm;
}

/* out[count][LK_STRIP], for the tiles from input `first` on. */
static void multiply(const matmul *mm, const lk_job *job, const lk_matrix *matrix, size_t strip,
                     size_t first, size_t count, float *out)
{
    const lk_type_kernels *kernels = &job->kernels->matmul->types[matrix->type];
    if (takes_i8(mm, matrix))
        kernels->i8(strip_of(matrix, strip), mm->columns, mm->i8 + first * mm->groups, count, out);
    else
        kernels->f32(strip_of(matrix, strip), mm->columns, mm->f32 + first * mm->groups, count,
                     out);
}

/* One strip and one batch of inputs. */
typedef struct work_item {
    size_t strip, first, end;
} work_item;

static int take_work(const matmul *mm, const lk_job *job, size_t strips, work_item *out)
{
    size_t item;
    assert(strips);
    if (!lk_worker_take(job->worker, strips * lk_div_up(job->inputs, mm->batch), &item))
        return 0;
    out->strip = item % strips;
    out->first = item / strips * mm->batch;
    out->end = lk_min(out->first + mm->batch, job->inputs);
    return 1;
}

static inline void store_sums(float *restrict to, const float *restrict sums,
                              const float *restrict bias, int accumulate, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        const float sum = bias ? sums[i] + bias[i] : sums[i];
        to[i] = accumulate ? sum + to[i] : sum;
    }
}

static void epilogue(float *to, const float *sums, const float *bias, int accumulate, size_t count)
{
    if (count == LK_STRIP) /* as a constant */
        store_sums(to, sums, bias, accumulate, LK_STRIP);
    else
        store_sums(to, sums, bias, accumulate, count);
}

void lk_cpu_matmul(const lk_op *op, const lk_job *job)
{
    const matmul mm = prepare(op, job, lk_address(op->matmul.in));
    const float *bias = lk_address(op->matmul.bias);
    float *out = lk_address(op->matmul.out);
    size_t strips = 0, width = 0;
    for (size_t m = 0; m < LK_MATMUL_MATRICES && mm.matrices[m]; m++) {
        strips += lk_div_up(mm.matrices[m]->rows, LK_STRIP);
        width += mm.matrices[m]->rows;
    }

    for (work_item work; take_work(&mm, job, strips, &work);) {
        const lk_matrix *const *matrix = mm.matrices;
        size_t column = 0;
        for (; work.strip * LK_STRIP >= (*matrix)->rows; matrix++) {
            work.strip -= lk_div_up((*matrix)->rows, LK_STRIP);
            column += (*matrix)->rows;
            assert(matrix[1]);
        }
        const size_t rows = lk_min(LK_STRIP, (*matrix)->rows - work.strip * LK_STRIP);
        column += work.strip * LK_STRIP;

        for (size_t first = work.first; first < work.end; first += call_inputs(job)) {
            _Alignas(LK_CACHE_LINE) float sums[MOST_CALL_INPUTS][LK_STRIP];
            const size_t count = lk_min(call_inputs(job), work.end - first);
            multiply(&mm, job, *matrix, work.strip, first, count, (float *)sums);
            for (size_t i = 0; i < count; i++)
                epilogue(out + (first + i) * width + column, sums[i], bias ? bias + column : NULL,
                         op->matmul.accumulate, rows);
        }
    }
}

void lk_cpu_gated(const lk_op *op, const lk_job *job)
{
    const lk_gated_op *gated = &op->gated;
    const matmul mm = prepare(op, job, lk_address(gated->in));
    const size_t width = gated->gate->rows;
    float *out = lk_address(gated->out);

    for (work_item work; take_work(&mm, job, lk_div_up(width, LK_STRIP), &work);) {
        const size_t column = work.strip * LK_STRIP;
        for (size_t first = work.first; first < work.end; first += call_inputs(job)) {
            _Alignas(LK_CACHE_LINE) float gate[MOST_CALL_INPUTS * LK_STRIP],
                up[MOST_CALL_INPUTS * LK_STRIP];
            const size_t count = lk_min(call_inputs(job), work.end - first);
            multiply(&mm, job, gated->gate, work.strip, first, count, gate);
            if (gated->up)
                multiply(&mm, job, gated->up, work.strip, first, count, up);
            job->kernels->matmul->activate(gated, gate, gated->up ? up : NULL, count * LK_STRIP);
            for (size_t i = 0; i < count; i++)
                epilogue(out + (first + i) * width + column, gate + i * LK_STRIP, NULL, 0,
                         lk_min(LK_STRIP, width - column));
        }
    }
}
