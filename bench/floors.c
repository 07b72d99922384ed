#include "floors.h"

#include "passes.h"
#include "support.h"

#include <assert.h>
#include <math.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

/* Results go unused below. The calls still happen, as they go through this table. */
static const passes *passes_for(const char *isa)
{
#ifdef __x86_64__
    if (strstr(isa, "avx"))
        return strstr(isa, "512") ? &passes_avx512 : &passes_avx2;
#else
    (void)isa;
#endif
    return &passes_baseline;
}

typedef struct row_floor {
    const passes *passes;
    const row *logits;
    float max;
} row_floor;

static row_floor *row_floor_create(const char *isa, const row *logits)
{
    assert(logits->size_bytes % PASS_UNIT_BYTES == 0);
    row_floor *f = allocate(1, sizeof *f);
    *f = (row_floor){passes_for(isa), logits, -INFINITY};
    for (size_t i = 0; i < logits->vocab; i++)
        f->max = fmaxf(f->max, row_logit(logits, i));
    return f;
}

static void run_max(void *state, size_t calls)
{
    const row_floor *f = state;
    while (calls--)
        f->passes->max_f32(f->logits->data, f->logits->size_bytes);
}

static void run_row_read(void *state, size_t calls)
{
    const row_floor *f = state;
    while (calls--)
        f->passes->read(f->logits->data, f->logits->size_bytes, 1, 0);
}

void floor_enter_max(bench_case *c, const char *isa, const row *logits)
{
    row_floor *f = row_floor_create(isa, logits);
    if (logits->type == LK_TYPE_BF16) { /* 16-bit integer maxima cost no more than a read */
        bench_enter(c, (contender){ROLE_FLOOR, "read", run_row_read, free, f, NULL});
        return;
    }
    const float max = f->passes->max_f32(logits->data, logits->size_bytes);
    if (max != f->max)
        bench_disagree(c, "the floor's maximum is %g; expected %g", max, f->max);
    bench_enter(c, (contender){ROLE_FLOOR, "max", run_max, free, f, NULL});
}

static float exp_sum(const row_floor *f)
{
    const row *r = f->logits;
    const size_t piece = (size_t)1 << 20; /* one float sum over more would be too coarse */
    float sum = 0;
    for (size_t at = 0; at < r->size_bytes; at += piece)
        sum += (r->type == LK_TYPE_BF16 ? f->passes->exp_sum_bf16 : f->passes->exp_sum_f32)(
            (const char *)r->data + at, r->size_bytes - at < piece ? r->size_bytes - at : piece,
            f->max);
    return sum;
}

static void run_exp_sum(void *state, size_t calls)
{
    while (calls--)
        exp_sum(state);
}

void floor_enter_exp_sum(bench_case *c, const char *isa, const row *logits)
{
    row_floor *f = row_floor_create(isa, logits);
    double want = 0;
    for (size_t i = 0; i < logits->vocab; i++)
        want += exp((double)row_logit(logits, i) - f->max);
    const double got = exp_sum(f);
    if (!(fabs(got - want) <= 1e-4 * want))
        bench_disagree(c, "the floor's sum is %.7g; expected %.7g", got, want);
    bench_enter(c, (contender){ROLE_FLOOR, "exp and sum", run_exp_sum, free, f, NULL});
}

/* Which of these draws the most from memory depends on the CPU. */
static const struct read_style {
    const char *name;
    size_t streams, ahead_bytes;
} read_styles[] = {
    {"read", 1, 0},    {"read ahead", 1, 4096}, {"read x4", 4, 0}, {"read x4 ahead", 4, 1024},
    {"read x8", 8, 0},
};

#define PIECES_PER_LAYER 8

typedef struct read_floor {
    const passes *passes;
    const struct read_style *style;
    const char *data;
    size_t pieces, piece_bytes, threads;
} read_floor;

/* Threads claim pieces up to end_piece, with no barrier between the layers. All styles share this
 * position, or one would find in cache what another has just read. */
static atomic_size_t next_piece;
static size_t end_piece;

static void *read_pieces(void *state)
{
    const read_floor *f = state;
    for (size_t piece; (piece = atomic_fetch_add(&next_piece, 1)) < end_piece;)
        f->passes->read(f->data + piece % f->pieces * f->piece_bytes, f->piece_bytes,
                        f->style->streams, f->style->ahead_bytes);
    return NULL;
}

/* Threads start once a turn, which is long enough to hide that. */
static void run_read(void *state, size_t calls)
{
    read_floor *f = state;
    atomic_store(&next_piece, end_piece);
    end_piece += calls * PIECES_PER_LAYER;
    const size_t helpers = f->threads - 1;
    pthread_t threads[LK_MAX_THREADS];
    for (size_t i = 0; i < helpers; i++)
        if (pthread_create(&threads[i], NULL, read_pieces, f))
            die("cannot start a thread");
    read_pieces(f);
    for (size_t i = 0; i < helpers; i++)
        pthread_join(threads[i], NULL);
}

void floor_enter_read(bench_case *c, const char *isa, const void *data, size_t layers,
                      size_t layer_bytes, size_t threads)
{
    assert(layer_bytes % (PIECES_PER_LAYER * PASS_UNIT_BYTES) == 0);
    for (size_t i = 0; i < COUNT(read_styles); i++) {
        read_floor *f = allocate(1, sizeof *f);
        *f = (read_floor){.passes = passes_for(isa),
                          .style = &read_styles[i],
                          .data = data,
                          .pieces = layers * PIECES_PER_LAYER,
                          .piece_bytes = layer_bytes / PIECES_PER_LAYER,
                          .threads = threads};
        bench_enter(c, (contender){ROLE_FLOOR, f->style->name, run_read, free, f, NULL});
    }
}
