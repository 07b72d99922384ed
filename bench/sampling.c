/* Choosing from one row of logits that is in cache, on one thread. All contenders read the same
 * row: a second one would push the first out of most CPUs' second-level cache. */
#include "bench.h"
#include "floors.h"
#include "peers.h"
#include "support.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

typedef struct chain {
    const char *name;
    float temperature;
    int32_t top_k;
    float top_p, min_p, typical_p; /* 0: off */
    size_t history;                /* that penalties read */
    size_t guarded_k;
    void (*enter_floor)(bench_case *c, const char *isa, const row *logits);
} chain;

/* clang-format off */
static const chain chains[] = {
    /* name                          temp. top-k top-p  min-p  typ.  history      guarded floor */
    {"greedy",                       0,    0,    0,     0,     0,    0,           0,  floor_enter_max},
    {"top-k+top-p",                  0.8f, 40,   0.95f, 0,     0,    0,           0,  floor_enter_max},
    {"top-k=1000+top-p",             0.8f, 1000, 0.95f, 0,     0,    0,           0,  floor_enter_max},
    {"top-k+top-p+penalties",        0.8f, 40,   0.95f, 0,     0,    ROW_HISTORY, 0,  floor_enter_max},
    {"top-k+top-p+penalties=8000",   0.8f, 40,   0.95f, 0,     0,    8000,        0,  floor_enter_max},
    {"top-k+top-p+penalties=128000", 0.8f, 40,   0.95f, 0,     0,    128000,      0,  floor_enter_max},
    {"min-p",                        1,    0,    0,     0.05f, 0,    0,           0,  floor_enter_exp_sum},
    {"temperature",                  0.8f, 0,    0,     0,     0,    0,           0,  floor_enter_exp_sum},
    {"top-p",                        1,    0,    0.95f, 0,     0,    0,           0,  floor_enter_exp_sum},
    {"typical-p",                    1,    0,    0,     0,     0.9f, 0,           0,  floor_enter_exp_sum},
    {"guarded-top-16",               1,    0,    0,     0,     0,    0,           16, floor_enter_max},
};
/* clang-format on */

/* The row's own history, and then any tokens. The caller frees it. */
static int32_t *make_history(const row *logits, size_t count)
{
    int32_t *history = allocate(count, sizeof *history);
    uint64_t random = 1;
    for (size_t i = 0; i < count; i++)
        history[i] =
            i < ROW_HISTORY ? logits->history[i] : (int32_t)(random_bits(&random) % logits->vocab);
    return history;
}

static sample_task make_task(const chain *ch, const row *logits, row_kind kind)
{
    lk_sample_params p = LK_SAMPLE_PARAMS_INIT;
    p.seed = 1;
    p.temperature = ch->temperature;
    p.top_k = ch->top_k;
    p.top_k_exact = logits->type == LK_TYPE_BF16 && kind != ROWS_MASKED; /* llama.cpp cuts ties */
    p.top_p = ch->top_p > 0 ? ch->top_p : 1;
    p.min_p = ch->min_p;
    p.typical_p = ch->typical_p > 0 ? ch->typical_p : 1;
    if (ch->history) {
        p.repetition_penalty = 1.1f;
        p.frequency_penalty = p.presence_penalty = 0.1f;
        p.history = make_history(logits, ch->history);
        p.history_count = ch->history;
    }
    return (sample_task){logits, p, ch->guarded_k};
}

typedef struct ours {
    lk_sampler *sampler;
    lk_logits logits;
    lk_sample_params params;
    size_t guarded_k;
    int32_t ids[LK_MAX_TOP]; /* the latest result */
} ours;

static void run_sample(void *state, size_t calls)
{
    ours *o = state;
    lk_sample_output output = LK_SAMPLE_OUTPUT_INIT;
    output.tokens = o->ids;
    for (; calls--; o->params.position++)
        must(lk_sample_batch(o->sampler, &o->logits, &o->params, 1, &output));
}

static void run_topk(void *state, size_t calls)
{
    ours *o = state;
    float values[LK_MAX_TOP];
    int32_t best_allowed, best_raw;
    lk_topk_output output = LK_TOPK_OUTPUT_INIT;
    output.k = o->guarded_k;
    output.ids = o->ids;
    output.values = values;
    output.best_allowed = &best_allowed;
    output.best_raw = &best_raw;
    while (calls--)
        must(lk_topk(o->sampler, &o->logits, &output));
}

/* Fills ids[vocab] and probabilities[vocab] with what a draw chooses from; returns the count. */
static size_t get_kept_set(const ours *o, int32_t *ids, float *probabilities)
{
    int32_t token;
    uint32_t count;
    lk_sample_output output = LK_SAMPLE_OUTPUT_INIT;
    output.tokens = &token;
    output.kept_counts = &count;
    output.kept_capacity = o->logits.vocab;
    output.kept_ids = ids;
    output.kept_probs = probabilities;
    must(lk_sample_batch(o->sampler, &o->logits, &o->params, 1, &output));
    return count;
}

/* As peer_llama_enter_sampler(). */
static size_t enter_ours(bench_case *c, lk_sampler *sampler, const sample_task *task,
                         kept_token *kept)
{
    const row *r = task->logits;
    ours *o = allocate(1, sizeof *o);
    *o = (ours){sampler, LK_LOGITS_INIT, task->params, task->guarded_k, {0}};
    o->logits.data = r->data;
    o->logits.type = r->type;
    o->logits.vocab = r->vocab;
    o->logits.masks = task->guarded_k ? r->mask : NULL;
    const contender entry = {ROLE_OURS, "logitkit", task->guarded_k ? run_topk : run_sample,
                             free,      o,          NULL};
    entry.run(o, 1);

    int32_t *ids = allocate(r->vocab, sizeof *ids);
    float *probabilities = allocate(r->vocab, sizeof *probabilities);
    size_t count = task->guarded_k ? task->guarded_k : 1;
    if (task->guarded_k || task->params.temperature <= 0)
        memcpy(ids, o->ids, count * sizeof *ids);
    else
        count = get_kept_set(o, ids, probabilities);
    for (size_t i = 0; i < count; i++) {
        const float logit = (size_t)ids[i] < r->vocab ? row_logit(r, (size_t)ids[i]) : -INFINITY;
        kept[i] = (kept_token){ids[i], logit, probabilities[i]};
    }
    free(ids);
    free(probabilities);
    bench_enter(c, entry);
    return count;
}

static int compare_best_first(const void *left, const void *right)
{
    const kept_token *a = left, *b = right;
    if (a->logit != b->logit)
        return a->logit < b->logit ? 1 : -1;
    return (a->probability < b->probability) - (a->probability > b->probability);
}

/* Tokens with equal logits stand in for each other, as llama.cpp cuts ties in no fixed order. Its
 * top-p or typical-p over a whole row adds up floats, so there alone the sets may end at different
 * ranks. */
static void check_kept(bench_case *c, const sample_task *task, kept_token *got, size_t got_count,
                       kept_token *want, size_t want_count)
{
    const bool cut_may_move =
        (task->params.top_p < 1 || task->params.typical_p < 1) && task->params.top_k <= 0;
    if (got_count != want_count && !cut_may_move) {
        bench_disagree(c, "we keep %zu tokens, the peer %zu", got_count, want_count);
        return;
    }
    qsort(got, got_count, sizeof *got, compare_best_first);
    qsort(want, want_count, sizeof *want, compare_best_first);
    double distance = 0; /* total variation */
    for (size_t i = 0; i < got_count || i < want_count; i++) {
        if (i < got_count && i < want_count && got[i].logit != want[i].logit) {
            bench_disagree(c, "rank %zu is token %d, for the peer %d", i, got[i].id, want[i].id);
            return;
        }
        const double p = i < got_count ? got[i].probability : 0;
        const double q = i < want_count ? want[i].probability : 0;
        distance += fabs(p - q) / 2;
    }
    if (!(distance <= (cut_may_move ? 5e-3 : 1e-5)))
        bench_disagree(c, "our %zu probabilities and the peer's %zu are %.2g apart", got_count,
                       want_count, distance);
}

static void run_case(const bench *b, const char *isa, const chain *ch, lk_type type, row_kind kind,
                     size_t vocab)
{
    char size[32] = "";
    if (vocab)
        snprintf(size, sizeof size, "%zu/", vocab);
    bench_case c;
    if (!bench_begin(b, &c, "sample/%s/%s/%s%s/%s", ch->name, row_kind_name(kind), size,
                     type == LK_TYPE_F32 ? "f32" : "bf16", isa) ||
        !row_vocab(kind, vocab))
        return;
    row logits = row_create(kind, row_vocab(kind, vocab), type, 1);

    const sample_task task = make_task(ch, &logits, kind);
    lk_device *device = open_cpu(isa, 1);
    lk_sampler *sampler;
    must(lk_sampler_create(device, logits.vocab, &sampler));

    kept_token *got = allocate(logits.vocab, sizeof *got),
               *want = allocate(logits.vocab, sizeof *want);
    const size_t got_count = enter_ours(&c, sampler, &task, got);
    /* llama.cpp's typical-p takes 0 log 0 for NaN, and then keeps every token. */
    const size_t want_count =
        kind == ROWS_MASKED && ch->typical_p > 0 ? 0 : peer_llama_enter_sampler(&c, &task, want);
    if (want_count)
        check_kept(&c, &task, got, got_count, want, want_count);
    ch->enter_floor(&c, isa, &logits);
    bench_run(b, &c);

    free(got);
    free(want);
    free((void *)task.params.history);
    lk_sampler_destroy(sampler);
    lk_device_close(device);
    row_destroy(&logits);
}

static void run_row(const bench *b, const char *isa, row_kind kind, size_t vocab)
{
    static const lk_type types[] = {LK_TYPE_F32, LK_TYPE_BF16};
    for (size_t t = 0; t < COUNT(types); t++)
        for (size_t i = 0; i < COUNT(chains); i++)
            run_case(b, isa, &chains[i], types[t], kind, vocab);
}

void bench_sampling(const bench *b, const char *isa)
{
    run_row(b, isa, ROWS_PEAKED, USUAL_VOCAB);
    run_row(b, isa, ROWS_FLAT, USUAL_VOCAB);
}

void bench_other_rows(const bench *b, const char *isa)
{
    static const size_t sizes[] = {32000, 262144};
    for (size_t i = 0; i < COUNT(sizes); i++) {
        run_row(b, isa, ROWS_PEAKED, sizes[i]);
        run_row(b, isa, ROWS_FLAT, sizes[i]);
    }
    run_row(b, isa, ROWS_WIDE, USUAL_VOCAB);
    run_row(b, isa, ROWS_MASKED, USUAL_VOCAB);
    run_row(b, isa, ROWS_REAL_TYPICAL, 0);
    run_row(b, isa, ROWS_REAL_WIDEST, 0);
}
