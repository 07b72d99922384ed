/* Choosing tokens from rows of 151,936 logits, and from a real model's. */
#include "../rows.h"
#include "../support.h"
#include "gpu.h"

#include <stdlib.h>

enum { VOCAB = 151936, MAX_ROWS = 8, K = 16, LONG_HISTORY = 4096 };

typedef struct variant {
    const char *name;
    row_kind kind;
    float temperature;
    int32_t top_k;
    float top_p, min_p, typical_p; /* 0 for none */
    size_t history;                /* the tokens under a repetition penalty */
    bool guarded;
} variant;

static const variant variants[] = {
    {"masked-top-16", ROWS_PEAKED, .guarded = true},
    {"top-k+top-p", ROWS_PEAKED, 0.8f, 50, .top_p = 0.9f},
    {"top-k+top-p", ROWS_REAL_TYPICAL, 0.8f, 50, .top_p = 0.9f},
    {"top-k+top-p", ROWS_EQUAL, 0.8f, 50, .top_p = 0.9f},
    {"top-200+top-p", ROWS_PEAKED, 0.8f, 200, .top_p = 0.9f},
    {"top-1000+top-p", ROWS_FLAT, 0.8f, 1000, .top_p = 0.9f},
    {"penalties", ROWS_PEAKED, 0.8f, 50, 0.9f, .history = ROW_HISTORY},
    {"penalties-4096", ROWS_PEAKED, 0.8f, 50, 0.9f, .history = LONG_HISTORY},
    {"greedy", ROWS_PEAKED, .temperature = 0},
    {"temperature", ROWS_PEAKED, .temperature = 0.8f},
    {"top-p-alone", ROWS_PEAKED, 1, .top_p = 0.9f},
    {"top-p-alone", ROWS_REAL_TYPICAL, 1, .top_p = 0.9f},
    {"top-p-alone", ROWS_REAL_WIDEST, 1, .top_p = 0.9f},
    {"top-p-alone", ROWS_FLAT, 1, .top_p = 0.9f},
    {"top-p-alone", ROWS_TIED, 1, .top_p = 0.9f},
    {"top-p-alone", ROWS_EQUAL, 1, .top_p = 0.9f},
    {"min-p", ROWS_FLAT, 1, .min_p = 0.05f},
    {"typical-p", ROWS_PEAKED, 1, .typical_p = 0.9f},
    {"typical-p", ROWS_FLAT, 1, .typical_p = 0.9f},
};

typedef struct batch {
    size_t vocab;
    float *logits;   /* [MAX_ROWS][vocab] */
    uint32_t *masks; /* [MAX_ROWS][words] */
    int32_t histories[MAX_ROWS][LONG_HISTORY];
    lk_sample_params params[MAX_ROWS];
} batch;

static batch *make_batch(const variant *v, size_t vocab)
{
    const size_t words = LK_MASK_WORDS(vocab);
    batch *b = allocate(1, sizeof *b);
    b->vocab = vocab;
    b->logits = allocate(MAX_ROWS * vocab, sizeof *b->logits);
    b->masks = allocate(MAX_ROWS * words, sizeof *b->masks);
    for (size_t i = 0; i < MAX_ROWS; i++) {
        row r = row_create(v->kind, vocab, LK_TYPE_F32, 1 + i);
        memcpy(b->logits + i * vocab, r.data, r.size_bytes);
        memcpy(b->masks + i * words, r.mask, words * sizeof *b->masks);
        memcpy(b->histories[i], r.history, sizeof r.history);
        uint64_t random = 1 + i;
        for (size_t at = ROW_HISTORY; at < v->history; at++)
            b->histories[i][at] = (int32_t)(random_bits(&random) % vocab);
        row_destroy(&r);
        lk_sample_params *p = &b->params[i];
        *p = (lk_sample_params)LK_SAMPLE_PARAMS_INIT;
        p->temperature = v->temperature;
        p->top_k = v->top_k;
        p->top_p = v->top_p > 0 ? v->top_p : 1;
        p->min_p = v->min_p;
        p->typical_p = v->typical_p > 0 ? v->typical_p : 1;
        p->seed = 1 + i;
        p->history = b->histories[i];
        p->history_count = v->history;
        p->repetition_penalty = v->history ? 1.1f : 1;
    }
    return b;
}

static void choose_on_cpu(const variant *v, const batch *b, size_t rows, int32_t *ids)
{
    lk_logits logits = LK_LOGITS_INIT;
    logits.data = b->logits;
    logits.rows = rows;
    logits.vocab = b->vocab;
    logits.masks = v->guarded ? b->masks : NULL;
    logits.mask_stride = LK_MASK_WORDS(b->vocab);
    lk_sampler *sampler;
    must(lk_sampler_create(NULL, b->vocab, &sampler));
    lk_topk_output best = {sizeof best, .k = K};
    lk_sample_output drawn = LK_SAMPLE_OUTPUT_INIT;
    best.ids = drawn.tokens = ids;
    must(v->guarded ? lk_topk(sampler, &logits, &best)
                    : lk_sample_batch(sampler, &logits, b->params, rows, &drawn));
    lk_sampler_destroy(sampler);
}

static void run_case(webgpu *g, const variant *v, size_t rows)
{
    bench_case c;
    if (!bench_begin(g->bench, &c, "sample/%s/%s/rows=%zu/%s", v->name, row_kind_name(v->kind),
                     rows, g->label))
        return;
    const size_t vocab = row_vocab(v->kind, VOCAB), words = LK_MASK_WORDS(vocab);
    if (!vocab)
        return;
    batch *b = make_batch(v, vocab);
    int32_t got[MAX_ROWS * K], want[MAX_ROWS * K];
    const lk_webgpu_array arrays[] = {
        wgpu_upload(&g->engine, b->logits, rows * vocab * sizeof *b->logits, 0),
        wgpu_upload(&g->engine, b->masks, rows * words * sizeof *b->masks, 0),
        wgpu_upload(&g->engine, NULL, sizeof got, 0), wgpu_upload(&g->engine, NULL, sizeof got, 0)};
    lk_webgpu_logits logits = LK_WEBGPU_LOGITS_INIT;
    logits.data = arrays[0];
    logits.rows = rows;
    logits.vocab = vocab;
    lk_webgpu_work *work;
    if (v->guarded) {
        logits.masks = arrays[1];
        logits.mask_stride = words;
        const lk_webgpu_topk_output out = {sizeof out, K, arrays[2], .values = arrays[3]};
        must(lk_webgpu_topk_work(g->device, &logits, NULL, &out, &work));
    } else {
        /* The history grows by a token with each call. */
        const size_t capacity = v->history ? v->history + CALLS : 0;
        const lk_webgpu_sample_output out = {sizeof out, .tokens = arrays[2]};
        must(lk_webgpu_sample_work(g->device, &logits, capacity, &out, &work));
        for (size_t i = 0; i < rows; i++)
            must(lk_webgpu_sample_set(work, i, &b->params[i]));
    }
    const size_t size = rows * (v->guarded ? K : 1) * sizeof *got;
    webgpu_evaluate(g, work, arrays[2], got, size);
    choose_on_cpu(v, b, rows, want);
    if (memcmp(got, want, size) != 0)
        bench_disagree(&c, "the tokens are not the CPU's");
    webgpu_enter(g, &c, ROLE_OURS, "logitkit",
                 (webgpu_cycle){{work}, 1, b->params, v->guarded ? 0 : rows});
    bench_run(g->bench, &c);
    for (size_t i = 0; i < COUNT(arrays); i++)
        wgpuBufferRelease(arrays[i].buffer);
    free(b->masks);
    free(b->logits);
    free(b);
}

void webgpu_bench_sampling(webgpu *g)
{
    for (size_t i = 0; i < COUNT(variants); i++) {
        run_case(g, &variants[i], 1);
        run_case(g, &variants[i], MAX_ROWS);
    }
}
